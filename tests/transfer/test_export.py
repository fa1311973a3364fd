import io
import json
import os
import stat
from datetime import timedelta

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.transfer.samples import chat, exported, lines, texts_of, threads_of
from turnkeep import Memory, Policy, build_graph
from turnkeep.errors import StorageError, UsageError
from turnkeep.learning.records import LearnedRecords
from turnkeep.memory import services_of


def say(memory, text, user="mei", thread="live"):
    graph = build_graph(
        FakeListChatModel(responses=["Noted."]), memory, policy=Policy(max_prompt_tokens=1000), memory_model=None
    )
    return graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": thread, "user_id": user}})


@pytest.fixture
def backup(memory, tmp_path):
    """The export of a user who has one of everything."""
    picture = [{"type": "text", "text": "a line\u2028break"}, {"type": "image", "url": "a.png"}]
    call = {"name": "f", "args": {"n": 1}, "id": "1"}
    rich = [SystemMessage("Be brief"), HumanMessage(picture), AIMessage("", tool_calls=[call])]
    memory.add("mei", "rich", [*rich, ToolMessage("ok", tool_call_id="1", id="result", artifact=[1.5])])
    memory.add(
        "mei", "facts", chat("我住在苏州", "好", "以后叫我老周", "好", "the code is zx775533", created_at="2024-01-01")
    )
    memory.add("mei", "facts", chat("我搬到成都了"))
    for number in range(6):
        say(memory, f"Chapter {number} is about the harbour. " * 25)
    memory.forget("mei", text="zx775533")
    memory.forget("mei", message_id="result")
    with services_of(memory).db.transaction():
        thread = services_of(memory).threads.by_id("facts")
        reply = list(services_of(memory).archive.active(thread.key))[1]
        services_of(memory).writer.amend(thread, [reply._replace(text="好的")], None)
    memory.store.put((*memory.namespace("mei", "notes"), "2024"), "trip", {"city": "Oslo"})
    memory.add("mei2", "theirs", chat("private"))
    memory.store.put(memory.namespace("mei2", "prefs"), "nickname", {"data": "private"})
    exported(memory, tmp_path / "backup")
    return tmp_path / "backup"


@pytest.fixture
def other():
    with Memory(":memory:", embeddings=None) as other:
        yield other


def records_in(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_an_export_holds_all_of_one_user_and_nothing_else(backup):
    records = records_in(backup)
    assert (records[0], records[-1]) == (
        {"type": "turnkeep-export", "version": 3},
        {"type": "end", "records": len(records) - 2},
    )
    assert {record["type"] for record in records[1:-1]} == {"thread", "message", "shown", "learned", "item"}
    assert {record.get("status") for record in records} == {None, "standing", "retired", "erased"}
    assert any(record.get("redacted") for record in records)
    assert any(record.get("window_after") and record["summary"] for record in records)
    assert [word for word in ("private", "zx775533") if word in str(records)] == []
    assert os.name != "posix" or stat.S_IMODE(backup.stat().st_mode) == 0o600


@pytest.mark.parametrize("user", ["mei", "bo@example.com"])
def test_restoring_gives_an_equal_export_and_twice_changes_nothing(backup, other, tmp_path, user):
    other.add("someone", "earlier", chat("so that the keys differ"))
    first, second = (other.import_file(user, backup) for _ in range(2))
    assert (first.format, first.threads, first.skipped) == ("turnkeep", 3, {})
    assert (second.added, second.already_there, second.skipped) == (0, first.added, {})
    assert exported(other, tmp_path / "again", user) == backup.read_text(encoding="utf-8")


def test_a_copy_for_another_user_of_the_same_database_differs_only_in_thread_ids(memory, backup, tmp_path):
    memory.import_file("bo", backup)
    assert memory.import_file("bo", backup).added == 0
    copy = exported(memory, tmp_path / "copy", "bo")
    for theirs, mine in zip(threads_of(memory, "bo"), threads_of(memory), strict=True):
        assert theirs.id != mine.id
        copy = copy.replace(theirs.id, mine.id)
    assert copy == backup.read_text(encoding="utf-8") == exported(memory, tmp_path / "after")


@pytest.mark.parametrize("same_database", [False, True])
def test_what_each_reply_was_shown_is_restored(memory, other, tmp_path, same_database):
    def shown(memory, user):
        context = memory.context(user, next(each.id for each in memory.threads(user) if each.id.startswith("live")))
        hits = [(hit.thread_id.split("~")[0], hit.message_id, hit.text, hit.score) for hit in context.hits]
        assert {hit.thread_id for hit in context.hits} <= {thread.id for thread in memory.threads(user)}
        return context.budget, context.parts, hits, [fact.text for fact in context.facts]

    say(memory, "Hello")  # so that the hit is in a later thread
    memory.add("mei", "later", chat("The harbour ferry leaves from pier nine", "Noted"))
    memory.add_fact("mei", "Mei takes the harbour ferry to work")
    say(memory, "Which pier does the harbour ferry leave from?")
    assert all(before := shown(memory, "mei"))
    memory.export("mei", tmp_path / "out")
    target = memory if same_database else other
    target.add("someone", "earlier", chat("so that the keys differ"))
    target.import_file("bo", tmp_path / "out")
    assert shown(target, "bo") == before


def test_nested_records_and_unknown_fields_are_restored_and_only_the_exports_threads_are_named(backup, other, tmp_path):
    other.add("someone", "theirs", chat("private", id="m"))
    records = records_in(backup)
    position, shown = next((at, each) for at, each in enumerate(records) if each["type"] == "shown")
    hits = [["summary", "facts", None, 0, 4, 0.5], ["message", "rich", "result", 0, 2, 0.4]]
    data = shown["data"] = {**shown["data"], "nested": [{**shown["data"], "hits": hits}], "novel": [1]}
    prying = {**shown, "data": {**data, "hits": [["message", "theirs", "m", 0, 7, 1.0]]}}
    backup.write_text(lines([*records[:position], prying, *records[position + 1 :]]), encoding="utf-8")
    other.import_file("mei", backup)
    other.export("mei", tmp_path / "again")
    assert records_in(tmp_path / "again") == records
    assert other.context("mei", "live", shown["message_id"]).hits == ()


def test_a_restored_thread_goes_on_where_it_was(memory, backup, other):
    other.import_file("mei", backup)
    assert other.recall("mei", "harbour", max_tokens=500).text == memory.recall("mei", "harbour", max_tokens=500).text
    here, there = ([message.content for message in say(each, "And then?")["messages"]] for each in (memory, other))
    assert there == here
    assert 2 < len(there) < len(other.history("mei", "live"))


def test_restoring_leaves_newer_data_as_it_is(memory, backup, tmp_path):
    for number in range(3):
        say(memory, f"Appendix {number} is about the lighthouse. " * 25)
    say(memory, "以后叫我小周。我搬到杭州了")
    memory.forget("mei", text="Chapter 5")
    newer = exported(memory, tmp_path / "newer")
    report = memory.import_file("mei", backup)
    assert (report.added, report.skipped) == (0, {"preference or item that is different here": 1})
    assert exported(memory, tmp_path / "after") == newer


def test_a_later_export_adds_what_came_since(memory, backup, other, tmp_path):
    other.import_file("mei", backup)
    say(memory, "One more thing")
    exported(memory, backup)
    assert other.import_file("mei", backup).added == 2
    assert texts_of(other) == texts_of(memory)


def test_a_damaged_or_newer_export_restores_nothing(backup, other):
    header, thread, message, *rest = records = records_in(backup)
    shown = next(record for record in records if record["type"] == "shown")
    damaged = {
        "from a newer turnkeep .version 4": [{**header, "version": 4}, {"type": "novel"}],
        "stops before its end record": records[:-1],
        r"had \d+ records but \d+ are here": [header, thread, *rest],
        "line 3.*wrong created_at": [header, thread, {**message, "created_at": "soon"}, *rest],
        "line 3.*wrong extra": [header, thread, {**message, "extra": {"content": 5}}, *rest],
        "line 2.*only JSON values": [header, {**thread, "metadata": {"a": float("nan")}}, message, *rest],
        "line 3.*wrong data.hits": [header, thread, {**shown, "data": {**shown["data"], "hits": [["message", 7]]}}],
        "before its thread": [header, message, thread, *rest],
        "one export at a time": records * 2,
    }
    for cause, changed in damaged.items():
        backup.write_text(lines(changed), encoding="utf-8")
        with pytest.raises(UsageError, match=f"{cause}.*Nothing was imported"):
            other.import_file("mei", backup)
    assert services_of(other).threads.partition("mei") is None


def test_titles_and_metadata_are_restored(memory, other, tmp_path):
    memory.add("mei", "t", chat("hello"))
    memory.update_thread("mei", "t", title="苏州", metadata={"pinned": True, "tags": ["旅行"]})
    memory.export("mei", tmp_path / "out")
    other.import_file("mei", tmp_path / "out")
    assert [(thread.title, thread.metadata) for thread in other.threads("mei")] == [
        ("苏州", {"pinned": True, "tags": ["旅行"]})
    ]


@pytest.mark.parametrize("how", [{"mode": "wb"}, {"mode": "w", "encoding": "utf-8"}, {"mode": "w", "encoding": "gbk"}])
def test_an_export_goes_to_an_open_file_which_stays_open(memory, backup, tmp_path, how):
    with open(tmp_path / "out", **how) as file:
        memory.export("mei", file)
        assert not file.closed
    assert records_in(tmp_path / "out") == records_in(backup)


def test_an_export_refuses_what_it_cannot_write_to(memory, backup):
    (closed := io.StringIO()).close()
    with backup.open() as read_only:
        for wrong in (closed, read_only, None, 3):
            with pytest.raises(UsageError, match="open for writing"):
                memory.export("mei", wrong)


def test_expired_threads_are_not_exported(tmp_path):
    with Memory(":memory:", embeddings=None, thread_ttl=timedelta(days=30)) as memory:
        memory.add("mei", "old", chat("stale", created_at="2020-01-01"))
        memory.add("mei", "new", chat("fresh"))
        text = exported(memory, tmp_path / "out")
    assert "fresh" in text
    assert "stale" not in text


def test_an_export_never_replaces_a_database(tmp_path):
    Memory(tmp_path / "other.db", embeddings=None).close()
    with Memory(tmp_path / "memory.db", embeddings=None) as memory:
        memory.add("mei", "t", chat("hello"))
        (tmp_path / "link").symlink_to(tmp_path / "memory.db")
        for name in ("memory.db", "memory.db-wal", "link", "other.db"):
            with pytest.raises(UsageError, match="is a database"):
                exported(memory, tmp_path / name)
        assert texts_of(memory) == [["hello"]]


def test_a_failed_export_leaves_the_earlier_file(memory, tmp_path, monkeypatch):
    def fail(records, partition, space):
        raise OSError(28, "No space left on device")

    memory.add("mei", "t", chat("hello"))
    (folder := tmp_path / "exports").mkdir()
    earlier = exported(memory, folder / "out")
    monkeypatch.setattr(LearnedRecords, "dump", fail)
    with pytest.raises(StorageError, match="No space left"):
        exported(memory, folder / "out")
    assert [file.read_text(encoding="utf-8") for file in folder.iterdir()] == [earlier]
