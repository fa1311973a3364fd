import io
import json
import sys

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from tests.fakes import StrictModel, bytes_of, say, script, texts
from tests.providers.server import KEY, Failure, Provider
from turnkeep import Memory, build_graph
from turnkeep.cli import main
from turnkeep.memory import services_of
from turnkeep.models import embeddings
from turnkeep.models.embeddings import embedder_for


@pytest.fixture
def run(path, capsys, monkeypatch):
    monkeypatch.setattr(embeddings, "default_embedder", lambda _: embedder_for(DeterministicFakeEmbedding(size=8)))
    with Memory(path, embeddings=None) as memory:
        said = [("user", "I live in Oslo. The walrus is \x1b[31mred."), ("assistant", "Noted")]
        memory.add("mei", "t1", said)

    def run(command, *flags, typed=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        user = [] if command in ("doctor", "backup") else ["--user", "mei"]
        status = main([command, "--db", path, *user, *flags])
        out, errors = capsys.readouterr()
        assert "\x1b" not in out + errors
        return status, json.loads(out) if "--json" in flags else out, errors

    return run


def test_listings_as_text_and_as_json(run):
    assert "2 messages  I live in Oslo." in run("threads")[1]
    assert run("threads", "--json")[1][0]["message_count"] == 2
    assert "    Noted" in run("history", "t1")[1]
    assert [each["role"] for each in run("history", "--json")[1]] == ["user", "assistant"]
    assert "\x1b[31m" in run("history", "--thread", "t1", "--json")[1][0]["content"]
    best = run("search", "walrus", "--json")[1][0]
    assert f"{best['score']:.2f}" in run("search", "walrus")[1].splitlines()[0] and "walrus" in best["text"]


def test_a_fact_is_corrected_and_a_preference_set(run):
    (oslo,) = run("facts", "--json")[1]
    assert [
        each["text"] for each in run("facts", "--add", "I live in Lima", "--replaces", oslo["id"], "--json")[1]
    ] == ["I live in Lima"]
    assert "about  I live in Oslo  (ended " in run("facts", "--history")[1]
    run("prefs", "--set", "nickname", "老周")
    assert run("prefs", "--set", "interests", '["go"]', "--json")[1] == {"interests": ["go"], "nickname": "老周"}
    assert run("prefs", "--unset", "interests")[1] == "nickname: 老周\n"


def test_a_fact_has_a_kind_and_a_last_day_which_a_correction_keeps(run):
    def added(text, *flags):
        return next(fact for fact in run("facts", "--add", text, *flags, "--json")[1] if fact["text"] == text)

    run("prefs", "--set", "timezone", "Asia/Shanghai")
    trip = added("Trip to Lima", "--kind", "plan", "--until", "2099-03-01")
    assert (trip["kind"], trip["valid_until"]) == ("plan", "2099-03-01T15:59:59+00:00")
    trip = added("Trip to Quito", "--replaces", trip["id"])
    assert "plan   Trip to Quito  (until 2099-03-01)" in run("facts")[1]
    trip = added("Trip to Cusco", "--replaces", trip["id"], "--until", "never")
    assert (trip["kind"], trip["valid_until"]) == ("plan", None)
    _, out, errors = run("facts", "--add", "I have a cold", "--until", "2020-01-31")
    assert "a cold" not in out and "--history" in errors
    assert "I have a cold  (until 2020-01-31, lapsed)" in run("facts", "--history")[1]


def test_profile_prints_what_a_model_gets(run, path):
    run("facts", "--add", "Never use \x1b[31mtabs", "--kind", "instruction")
    assert "tabs" in run("profile")[1]
    run("facts", "--add", "Penicillin gives me a rash", "--kind", "safety", "--space", "clinic")
    with Memory(path, embeddings=None) as memory:
        assert run("profile", "--space", "clinic")[1] == memory.profile("mei", space="clinic") + "\n"
    assert run("profile", "--user", "other") == (0, "", "No profile yet.\n")


def test_forget_shows_what_will_go_and_asks(run, path):
    status, out, errors = run("forget", "Oslo")
    assert status == 1 and "I live in […]" in out and "Erase 1 message, 1 fact" in errors and b"Oslo" in bytes_of(path)
    assert run("forget", "Oslo", typed="y\n")[0] == 0 and b"Oslo" not in bytes_of(path)
    assert "Erased 2 messages, 1 thread." in run("forget", "--everything", "--yes")[1]


@pytest.mark.parametrize(
    ("flags", "typed", "left"),
    [([], "n\ny\n", 1), ([], "y\ny\n", 0), ([], "y\nn\n", 2), (["--yes"], "", 1), (["--yes", "--related"], "", 0)],
)
def test_forget_lists_related_messages_and_deletes_them_only_when_told(run, path, flags, typed, left):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "t2", [{"id": "m", "role": "user", "content": "Try zx884213"}, ("assistant", "zx884213?")])
        _, out, errors = run("forget", "--message", "m", *flags, typed=typed)
        assert "related    t2: zx884213?" in out and ("hidden from models" in out) != ("--related" in flags)
        assert ("Erase 2 messages" in errors) == typed.startswith("y")
        assert len(memory.history("mei", "t2")) == left


def test_forget_says_that_deleting_a_thread_leaves_related_messages_alone(run, path):
    with Memory(path, embeddings=None) as memory:
        say(build_graph(StrictModel(reply=script("In Oslo.")), memory, memory_model=None), "Where do I live?", "t2")
    out = run("forget", "--thread", "t1", "--yes")[1]
    assert "related    t2: In Oslo." in out and "kept as they are" in out


def test_forget_names_near_matches_and_facts_that_return(run, path):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "t2", [("user", "Romeo says hello")])
    moved = {"message": 1, "quote": "I moved to Rome", "text": "Lives in Rome", "kind": "about", "replaces": ["F1"]}
    model = StrictModel(reply=lambda _: json.dumps({"facts": [moved]}))
    with Memory(path, embeddings=None, memory_model=model) as memory:
        memory.add("mei", "t3", [("user", "I moved to Rome")])
        memory.flush()
    out = run("forget", "Rome", "--yes")[1]
    assert "Romeo (only a near match)" in out and "I live in Oslo (an earlier fact, current again)" in out
    assert "Romeo (only a near match)" in run("forget", "Rome")[1]


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        (["history", "nope"], "turnkeep threads"),
        (["forget"], "exactly one of"),
        (["facts", "--replaces", "x"], "--add"),
        (["facts", "--kind", "plan"], "--add"),
        (["facts", "--add", "Trip", "--until", "Friday"], "like 2027-03-01"),
        (["facts", "--add", "Trip", "--until", "9999-12-31"], "2027"),
        (["learn", "--yes"], "set OPENAI_API_KEY"),
        (["import", "a.json", "--learn", "--yes"], "set OPENAI_API_KEY"),
        (["prefs", "--set", "timezone", "Mars"], "Asia/Shanghai"),
        (["threads", "--db", "typo.db"], "check --db"),
        (["backup", "memory.db"], "new file"),
    ],
)
def test_an_error_is_one_line_with_a_cure(run, command, cure):
    status, out, errors = run(*command)
    assert (status, out, errors.count("\n")) == (1, "", 1) and cure in errors


@pytest.mark.parametrize(
    "command",
    [
        ["chat", "-c", "--thread", "t"],
        ["prefs", "--set", "a", "b", "--unset", "a"],
        ["search"],
        ["threads", "--js"],
        ["no"],
    ],
)
def test_a_mistyped_command_is_one_line_and_status_2(run, command):
    status, out, errors = run(*command)
    assert (status, out, errors.count("\n")) == (2, "", 1) and "--help`" in errors


def test_an_argument_may_begin_with_a_dash(run, path):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "-100123", [("user", "Today - buy milk")])
    assert run("history", "-100123", "--json")[1] == run("history", "--thread", "-100123", "--json")[1]
    assert "Today […]" in run("forget", "- buy milk", "--yes")[1]


def test_backup_copies_a_file_that_is_in_use(run, path):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "t2", [("user", "still in the WAL")])
        assert run("backup", "copy.db")[0] == 0
    with Memory("copy.db", embeddings=None) as copy:
        assert texts(copy.history("mei", "t2")) == ["still in the WAL"]


def test_doctor_finds_and_mends_a_broken_index(run, path):
    assert run("doctor")[0] == 0
    with Memory(path, embeddings=None) as memory:
        services_of(memory).db.query("DELETE FROM passages")
    status, out, _ = run("doctor")
    assert status == 1 and "2 messages are not indexed" in out
    assert run("doctor", "--rebuild")[0] == 0 and "walrus" in run("search", "walrus")[1]


def test_doctor_calls_the_endpoint(run, monkeypatch):
    with Provider() as provider:
        for name, value in {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY, "MODEL_NAME": "m"}.items():
            monkeypatch.setenv(name, value)
        assert "m answers" in run("doctor")[1]
        provider.script = [Failure(401)]
        status, out, _ = run("doctor")
    assert status == 1 and "FAILED  model" in out and KEY not in out


def test_an_import_embeds_with_progress_and_doctor_tells_what_is_owed(run, tmp_path, monkeypatch):
    for name in ("a", "b"):
        said = [{"role": "user", "content": f"{name} note {number}"} for number in range(23)]
        (tmp_path / f"{name}.json").write_text(json.dumps(said))
    assert run("import", "a.json", "--no-embed")[0] == 0
    assert "passages still to embed: 26" in run("doctor")[1]  # 25 messages and a fact
    assert "still to embed" not in run("doctor", "--embed")[1]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status, _, errors = run("import", "b.json")
    assert status == 0 and "Embedding" in errors
    assert "still to embed" not in run("doctor")[1]


def test_an_import_succeeds_though_its_embedding_fails(run, tmp_path, monkeypatch):
    monkeypatch.setattr(DeterministicFakeEmbedding, "embed_documents", lambda self, texts: [])
    (tmp_path / "a.json").write_text(json.dumps([{"role": "user", "content": "a narwhal"}]))
    status, _, errors = run("import", "a.json", "--json")
    assert status == 0 and "passages left to embed: 4" in errors
    assert "narwhal" in run("search", "narwhal")[1]
