"""The operator's commands."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
import time_machine

from tests.fakes import eventually
from tests.learning.telling import current, tell
from tests.providers.server import KEY, Failure, Provider, Reply
from turnkeep import Memory
from turnkeep.cli import main
from turnkeep.stores.sqlite import has_wal_reset_race

BEES = Reply(json.dumps({"facts": [{"message": 1, "quote": "my bees", "text": "Keeps bees", "kind": "about"}]}))


@pytest.fixture
def provider(monkeypatch):
    with Provider(answer=lambda body: BEES) as provider:
        for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY, "MODEL_NAME": "m"}.items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
def run(url, capsys):
    return lambda *words: (main([*words, "--db", url]), "".join(capsys.readouterr()))


@contextmanager
def worker(url):
    with subprocess.Popen([sys.executable, "-m", "turnkeep", "work", "--db", url]) as process:
        try:
            yield process
        finally:
            process.kill()


def one_request(memory, provider, user="mei"):
    with memory.turn(user, f"{user}-t", "How do my bees survive?", memory_model=provider.model()) as turn:
        turn.add({"role": "assistant", "content": "They huddle."})


def test_users_spaces_and_stats(memory, run):
    assert run("users") == (0, "No users.\n")
    memory.add("mei", "a", [("user", "hello")], space="work")
    memory.add("bob\x1b[2J", "b", [("user", "hello")])
    listed = run("users")[1]
    assert "\x1b" not in listed and listed.index("bob") < listed.index("mei")
    assert "--before" in run("users", "--limit", "1")[1]
    assert [user["id"] for user in json.loads(run("users", "--json", "--before", "bob\x1b[2J")[1])] == ["mei"]
    assert run("spaces", "--user", "mei") == (0, "work\n")
    assert json.loads(run("stats", "--json")[1])["messages"] == 2
    assert run("stats", "--user", "mei")[1].split()[:4] == ["threads", "1", "messages", "1"]


def test_work_does_what_a_process_for_each_request_leaves(url, provider, run):
    with Memory(url, embeddings=None, workers=0) as memory:
        one_request(memory, provider)
    assert not provider.requests
    status, out = run("work", "--once")
    assert status == 0 and provider.url.split("/")[2] in out
    with Memory(url, embeddings=None) as memory:
        assert current(memory) == ["Keeps bees"] and len(provider.requests) == 1


@pytest.mark.parametrize(("model", "is_read"), [("m", True), ("another", False)])
def test_a_living_process_keeps_its_turns_text_from_any_other_model(url, provider, run, monkeypatch, model, is_read):
    monkeypatch.setenv("MODEL_NAME", model)
    with Memory(url, embeddings=None, workers=0) as memory:
        with memory.turn("mei", "t", "my bees", memory_model=provider.model(model="m")):
            pass
        assert run("work", "--once")[0] == 0 and not provider.requests
        with time_machine.travel(time.time() + 30):
            assert run("work", "--once")[0] == 0
        assert current(memory) == ["Keeps bees"] * is_read and len(provider.requests) == is_read


def test_workers_share_the_backlog_and_take_up_what_a_dead_one_held(url, provider):
    users, released = [f"u{number}" for number in range(6)], threading.Event()
    provider.answer = lambda body: released.wait(120) and BEES
    with Memory(url, embeddings=None, workers=0, memory_model=provider.model()) as memory, ExitStack() as stack:
        with time_machine.travel(time.time() - 60):
            for user in users:
                tell(memory, "my bees", user=user)
        with worker(url):
            assert eventually(lambda: len(provider.requests) == 6)
        released.set()
        workers = [stack.enter_context(worker(url)) for _ in range(2)]
        assert eventually(lambda: not memory.stats().backlog)
        assert [current(memory, user) for user in users] == [["Keeps bees"]] * 6 and len(provider.requests) == 12
        assert all(process.poll() is None for process in workers)


def test_doctor_reports_the_backlog_and_what_was_set_aside(url, provider, run):
    provider.answer = lambda body: Failure(400) if "bees" in json.dumps(body) else Reply()
    with Memory(url, embeddings=None, workers=0) as memory:
        one_request(memory, provider)
    status, out = run("doctor")
    assert status == 0 and "items waiting: " in out
    assert [run("work", "--once")[0] for _ in range(2)] == [1, 0]
    status, out = run("doctor")
    assert status == 1 and "set aside, as a model kept failing on them: 1;" in out
    run("work", "--once", "--retry")
    assert run("doctor")[0] == 1
    provider.answer = lambda body: BEES
    assert run("work", "--once", "--retry")[0] == run("doctor")[0] == 0
    assert "Keeps bees" in run("facts", "--user", "mei")[1]


@pytest.mark.parametrize(("version", "is_named"), [((3, 51, 2), True), ((3, 51, 3), False)])
def test_doctor_names_sqlites_wal_reset_race(path, capsys, monkeypatch, version, is_named):
    Memory(path, embeddings=None).close()
    monkeypatch.setattr("sqlite3.sqlite_version_info", version)
    assert main(["doctor", "--db", path]) == 0 and ("WAL-reset" in capsys.readouterr().out) == is_named


def test_the_series_that_got_sqlites_fix():
    versions = [(3, 40, 1), (3, 44, 5), (3, 44, 6), (3, 45, 0), (3, 50, 6), (3, 50, 7), (3, 53, 0)]
    assert [it for it in versions if not has_wal_reset_race(it)] == [(3, 44, 6), (3, 50, 7), (3, 53, 0)]
