"""Which commands send a user's messages to the model to be read for facts, and when."""

import io
import json
import sys

import pytest

from tests.fakes import StrictModel, say
from tests.providers.server import KEY, Failure, Provider, Reply, Rules
from turnkeep import Memory, build_graph
from turnkeep.cli import main

BEES = {"message": 1, "quote": "my bees", "text": "Keeps bees", "kind": "about"}


@pytest.fixture
def provider(monkeypatch):
    def answer(body):
        return Reply(json.dumps({"facts": [BEES]})) if "response_format" in body else Reply()

    with Provider(answer=answer) as provider:
        for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY, "MODEL_NAME": "m"}.items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
def run(path, provider, capsys, monkeypatch, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"role": "user", "content": "How do my bees survive winter?"}]))

    def run(command, *flags, typed="", terminal=False):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        monkeypatch.setattr(sys.stdin, "isatty", lambda: terminal)
        return main([command, "--db", path, "--user", "mei", *flags]), *capsys.readouterr()

    return run


def test_learn_gives_an_estimate_and_sends_nothing_until_it_is_agreed(run, provider, monkeypatch):
    for command in (["import", "a.json", "--no-embed"], ["facts"], ["profile"], ["export"]):
        assert run(*command)[0] == 0
    status, out, errors = run("learn", typed="y\n")
    assert status == 1 and "give --yes" in errors
    assert "1 message of mei" in out and "1 request and" in out and f"m at {provider.url.split('/')[2]}." in out
    status, out, _ = run("learn", typed="n\n", terminal=True)
    assert status == 1 and "Nothing was sent." in out and not provider.requests
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, out, errors = run("learn", typed="y\n", terminal=True)
    assert status == 0 and "Read 1 message." in out and "Reading" in errors
    assert "about  Keeps bees" in run("facts")[1]
    assert "Nothing to read" in run("learn")[1] and len(provider.requests) == 1


def test_learn_says_why_the_model_failed_and_goes_on_later(run, provider):
    run("import", "a.json", "--no-embed")
    provider.script = [Failure(401)] * 3
    status, _, errors = run("learn", "--yes")
    assert status == 1 and "1 of 1 message left" in errors and "OPENAI_API_KEY" in errors and KEY not in errors
    assert run("learn", "--yes")[0] == 0 and "Keeps bees" in run("facts")[1]


def test_learn_sends_no_other_user_or_space(run, provider, path):
    with Memory(path, embeddings=None) as memory:
        graph = build_graph(StrictModel(), memory)  # whose model is gone before it has read these
        say(graph, "A walrus came by", user="other", thread="t1")
        say(graph, "A walrus came by", thread="t2", space="zoo")
        say(graph, "A walrus came by", thread="t3", private=True)
    run("import", "a.json", "--no-embed")
    assert run("learn", "--yes")[0] == 0
    assert "my bees" in str(provider.requests) and "walrus" not in str(provider.requests)


def test_learn_keeps_to_the_configured_budget(run, provider, path, monkeypatch):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "t1", [("user", f"Hive {number} is doing well this year. " * 10) for number in range(40)])
    monkeypatch.setenv("TURNKEEP_MAX_PROMPT_TOKENS", "2000")
    provider.rules = Rules(window=2000)
    assert run("learn", "--yes")[0] == 0 and len(provider.requests) > 1 and not provider.refusals


def test_an_import_learns_on_request(run):
    status, _, errors = run("import", "a.json", "--learn")
    assert status == 1 and "give --yes" in errors
    status, out, errors = run("import", "a.json", "--learn", "--yes", "--no-embed", "--json")
    assert (status, json.loads(out)["added"]) == (0, 1) and "The text goes to m" in errors
    assert "Keeps bees" in run("facts")[1]


def test_a_chat_has_its_own_messages_read_before_it_exits(run, provider, path):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "old", [("user", "A walrus came by")])
    assert run("chat", typed="How do my bees survive winter?\n")[0] == 0
    assert "Keeps bees" in run("facts")[1] and "walrus" not in str(provider.requests[-1])


def test_what_a_chat_could_not_have_read_is_read_by_the_next(run, provider):
    provider.script = [Reply(), Failure(401)]
    status, _, errors = run("chat", typed="How do my bees survive winter?\n")
    assert status == 0 and "left for the next chat" in errors and "Keeps bees" not in run("facts")[1]
    assert run("chat", typed="Hello\n")[0] == 0 and "Keeps bees" in run("facts")[1]


def test_a_chat_with_no_memory_model_sends_only_its_turns(run, provider):
    assert run("chat", "--memory-by", "rules", typed="I keep my bees on the roof\n")[0] == 0
    assert len(provider.requests) == 1
