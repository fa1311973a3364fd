"""An application's history, from real LangGraph savers."""

import asyncio
import json
import operator
import sqlite3
from contextlib import closing
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages

from tests.backends.servers import administer, driver, fresh_postgres, schema_of, server
from tests.fakes import StrictModel, say, texts
from turnkeep import Memory, StorageError, UsageError, build_graph
from turnkeep.cli import main


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


class Deltas(TypedDict):
    messages: Annotated[
        list, DeltaChannel(lambda state, writes: reduce(add_messages, writes, state), snapshot_frequency=3)
    ]


@pytest.fixture
def memory(path):
    with Memory(path, embeddings=None) as memory:
        yield memory


@pytest.fixture(params=["sqlite", "in memory", pytest.param("postgres", marks=pytest.mark.services)])
def saver(request):
    if request.param == "in memory":
        yield InMemorySaver()
    elif request.param == "sqlite":
        with SqliteSaver.from_conn_string("app.db") as saver:
            yield saver
    else:
        Saver = driver("langgraph.checkpoint.postgres").PostgresSaver
        with fresh_postgres() as url, Saver.from_conn_string(server("POSTGRES")) as saver:
            administer(f"CREATE SCHEMA {schema_of(url)}")
            saver.conn.execute(f"SET search_path = {schema_of(url)}")
            saver.setup()
            yield saver


def app(saver, state=MessagesState):
    return (
        StateGraph(state)
        .add_node("reply", lambda _: {"messages": [AIMessage("ok")]})
        .add_edge(START, "reply")
        .compile(saver)
    )


def talk(graph, thread, user, *said, **options):
    config = {"configurable": {"thread_id": thread, **({"user_id": user} if user else {})}}
    for text in said:
        graph.invoke({"messages": [("user", text)]}, config, **options)
    return config


def test_threads_arrive_with_their_owners_and_times_once(memory, saver):
    graph = app(saver)
    config = talk(graph, "t1", "mei", "我对花生过敏", "Thanks")
    talk(graph, "t2", "bo", "I play the oboe")
    talk(graph, "lost", None, "Whose am I?")
    talk(graph, "shared", "mei", "Mine")
    talk(graph, "shared", "bo", "No, mine")
    report = memory.import_checkpoints(saver)
    assert (report.format, report.threads, report.added, report.unowned) == ("langgraph", 2, 6, ("lost", "shared"))
    assert report.skipped == {"thread with no owner": 1, "thread with several users": 1}
    first_held = {len(state.values["messages"]): state.created_at for state in graph.get_state_history(config)}
    for number, message in enumerate(memory.history("mei", "t1"), start=1):
        written, saved = map(datetime.fromisoformat, (message.additional_kwargs["created_at"], first_held[number]))
        assert abs(written - saved).total_seconds() < 1e-5
    assert (
        "花生" in memory.recall("mei", "花生", max_tokens=200).text
        and not memory.recall("bo", "花生", max_tokens=200).hits
    )

    memory.forget("mei", text="花生")
    talk(graph, "t1", "mei", "Later")
    again = memory.import_checkpoints(saver, user_of={"lost": "li"}.get)
    assert (again.added, again.already_there, again.unowned) == (4, 6, ("shared",))
    assert texts(memory.history("mei", "t1")) == ["我对[…]过敏", "ok", "Thanks", "ok", "Later", "ok"]
    assert [thread.id for thread in memory.threads("li")] == ["lost"]


def test_a_thread_goes_to_its_authenticated_user_and_not_to_the_one_claimed(memory, saver):
    ids = {"thread_id": "t1", "user_id": "mei", "langgraph_auth_user_id": "eve"}
    app(saver).invoke({"messages": [("user", "hi")]}, {"configurable": ids})
    memory.import_checkpoints(saver, user_of=lambda _: "mei")
    assert (len(memory.threads("eve")), len(memory.threads("mei"))) == (1, 0)


def test_user_of_wins_over_a_tracing_tag(memory, saver):
    for thread in ("t1", "t2"):
        run = {"configurable": {"thread_id": thread, "user_id": "eve"}, "metadata": {"user_id": "mei"}}
        app(saver).invoke({"messages": [("user", "hi")]}, run)
    memory.import_checkpoints(saver, user_of={"t1": "eve"}.get)
    assert [[thread.id for thread in memory.threads(user)] for user in ("eve", "mei")] == [["t1"], ["t2"]]


def places(memory):
    threads = (thread for space in (None, "clinic") for thread in memory.threads("mei", space=space))
    return {thread.id: (thread.space, thread.private) for thread in threads}


@pytest.mark.parametrize("source", ["metadata", "database", "neither"])
def test_threads_that_ran_on_turnkeep_keep_their_places_or_are_private(memory, source, caplog):
    begun = {"plain": (None, False), "gift": (None, True), "visit": ("clinic", False), "scan": ("clinic", True)}
    with Memory("other.db", embeddings=None, checkpointer=(saver := InMemorySaver())) as other:
        graph = build_graph(StrictModel(), other, memory_model=None)
        for thread, (space, private) in begun.items():
            talk(graph, thread, "mei", f"My {thread} is a walrus", context={"space": space, "private": private})
        for saved in list(saver.list(None)):  # as this release or an earlier one writes them
            space, private = begun[saved.config["configurable"]["thread_id"]]
            told = {"turnkeep_space": space or "", "turnkeep_private": private}
            metadata = {key: value for key, value in saved.metadata.items() if key not in told}
            place = saved.parent_config or {"configurable": {**saved.config["configurable"], "checkpoint_id": None}}
            saver.put(place, saved.checkpoint, metadata | (told if source == "metadata" else {}), {})
        assert other.import_checkpoints(saver).skipped == {"thread that already runs on this memory": 4}
        assert places(other) == begun
        memory.import_checkpoints(other.checkpointer if source == "database" else saver)
    assert places(memory) == (dict.fromkeys(begun, (None, True)) if source == "neither" else begun)
    assert ("imported as private" in caplog.text) == (source == "neither")
    recalled = {hit.thread_id for hit in memory.recall("mei", "walrus", max_tokens=500).hits}
    assert recalled == (set() if source == "neither" else {"plain"})


def test_a_private_thread_that_merges_into_an_ordinary_one_is_private(memory):
    with Memory("other.db", embeddings=None) as other:
        graph = build_graph(StrictModel(), other, memory_model=None)
        talk(graph, "t1", "mei", "I am allergic to walrus", "Walrus again", context={"private": True})
        memory.add("mei", "t1", other.history("mei", "t1")[:2])
        assert memory.facts("mei") and memory.import_checkpoints(other.checkpointer).added == 2
    assert places(memory) == {"t1": (None, True)}
    assert not memory.facts("mei") and not memory.recall("mei", "walrus", max_tokens=500).hits


def test_checkpoints_that_turnkeep_wrote_name_the_runs_user_whatever_was_tagged_or_forgotten(memory):
    with Memory("other.db", embeddings=None, checkpointer=(saver := InMemorySaver())) as other:
        run = {"configurable": {"thread_id": "t1", "user_id": "eve"}, "metadata": {"user_id": "mei"}}
        app(other.checkpointer).invoke({"messages": [("user", "I am Eve")]}, run)
        other.forget("eve", text="Eve")
    memory.import_checkpoints(saver)
    assert texts(memory.history("eve", "t1")) == ["I am […]", "ok"] and not memory.threads("mei")


@pytest.mark.parametrize(("user", "context"), [("eve", None), ("", {"user_id": "eve"})])
def test_a_thread_of_build_graph_goes_to_its_user_and_not_to_a_tracing_tag(memory, user, context):
    with Memory("other.db", embeddings=None, checkpointer=(saver := InMemorySaver())) as other:
        run = {"configurable": {"thread_id": "t1", "user_id": user}, "metadata": {"user_id": "mei"}}
        build_graph(StrictModel(), other, memory_model=None).invoke({"messages": "hi"}, run, context=context)
    memory.import_checkpoints(saver)
    assert (len(memory.threads("eve")), len(memory.threads("mei"))) == (1, 0)


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("state", [MessagesState, Appended, Deltas])
def test_any_kind_of_messages_channel_is_read(memory, saver, state, durability):
    talk(app(saver, state), "t1", "mei", "hi", "hi", "three", "four", durability=durability)
    assert [memory.import_checkpoints(saver).added for _ in range(2)] == [8, 0]
    assert texts(memory.history("mei", "t1"))[::2] == ["hi", "hi", "three", "four"]


@pytest.mark.parametrize(("removed", "lost"), [([0, 1], []), ([1, 2], []), ([2], [2]), ([4, 5], [4, 5])])
def test_trimmed_messages_are_history_and_deleted_ones_are_not(memory, removed, lost):
    config = talk(graph := app(saver := InMemorySaver()), "t1", "mei", "one", "two", "three")
    messages = graph.get_state(config).values["messages"]
    summary = HumanMessage("The user is a pirate", additional_kwargs={"lc_source": "summarization"})
    graph.update_state(config, {"messages": [*(RemoveMessage(messages[number].id) for number in removed), summary]})
    memory.import_checkpoints(saver)
    kept = [message.id for number, message in enumerate(messages) if number not in lost]
    assert [message.id for message in memory.history("mei", "t1")] == kept


@pytest.mark.parametrize("imported_before", [False, True])
def test_only_the_last_branch_is_read(memory, imported_before):
    config = talk(graph := app(saver := InMemorySaver()), "t1", "mei", "one")
    fork = {"configurable": {**graph.get_state(config).config["configurable"], "user_id": "mei"}}
    talk(graph, "t1", "mei", "abandoned")
    if imported_before:
        memory.import_checkpoints(saver)
    graph.invoke({"messages": [("user", "edited")]}, fork)
    memory.import_checkpoints(saver)
    assert texts(memory.history("mei", "t1")) == ["one", "ok", "edited", "ok"]


def test_the_application_goes_on_with_its_saver_and_forgetting_reaches_it(path, saver):
    talk(app(saver), "t1", "mei", "The code is zebra4711")
    with Memory(path, embeddings=None, checkpointer=saver) as memory:
        memory.import_checkpoints(saver)
        say(build_graph(StrictModel(), memory, memory_model=None), "Hello")
        assert memory.import_checkpoints(saver).added == 0
        assert texts(memory.history("mei", "t1")) == ["The code is zebra4711", "ok", "Hello", "ok"]
        memory.forget("mei", text="zebra4711")
    assert "zebra4711" not in str(list(saver.list(None)))


def test_a_thread_that_cannot_be_read_costs_no_other(memory, caplog):
    graph = app(saver := InMemorySaver(), Appended)
    graph.invoke({"messages": [{"speaker": "me"}]}, {"configurable": {"thread_id": "odd", "user_id": "mei"}})
    talk(graph, "t1", "mei", "hi")
    report = memory.import_checkpoints(saver)
    assert (report.added, report.skipped) == (2, {"entry that could not be read": 1}) and "'odd'" in caplog.text


def test_wrong_arguments_name_the_cure(memory):
    async def on_the_loop():
        async with AsyncSqliteSaver.from_conn_string("app.db") as saver:
            with pytest.raises(UsageError, match="to_thread"):
                memory.import_checkpoints(saver)
            assert (await asyncio.to_thread(memory.import_checkpoints, saver)).added == 2

    with SqliteSaver.from_conn_string("app.db") as closed:
        talk(app(closed), "t1", "mei", "hi")
    asyncio.run(on_the_loop())
    with pytest.raises(UsageError, match="with SqliteSaver"):
        memory.import_checkpoints("app.db")
    with pytest.raises(UsageError, match="function"):
        memory.import_checkpoints(InMemorySaver(), user_of={"t1": "mei"})
    with pytest.raises(StorageError, match="open"):
        memory.import_checkpoints(closed)
    with pytest.raises(UsageError, match="import_checkpoints"):
        memory.import_file("mei", "app.db")


def test_the_command_reads_a_savers_file_and_never_writes_to_it(path, capsys):
    def imported(*flags):
        files = {file: file.read_bytes() for file in Path("app").iterdir() if not file.name.endswith("-shm")}
        assert main(["import", "app/a #1.db", "--db", path, "--json", "--no-embed", *flags]) == 0
        assert files == {file: file.read_bytes() for file in Path("app").iterdir() if not file.name.endswith("-shm")}
        return json.loads(capsys.readouterr().out)

    Path("app").mkdir()
    with SqliteSaver.from_conn_string("app/a #1.db") as saver:
        talk(app(saver), "lost", None, "Whose am I?")
        assert main(["import", "app/a #1.db", "--db", path]) == 1 and "--user" in capsys.readouterr().err
        talk(app(saver), "t1", "mei", "still in the log")
        assert imported()["unowned"] == ["lost"]
        for user in ("mei", "bo"):
            talk(app(saver), "shared", user, "Mine")
        saver.conn.execute("ALTER TABLE writes DROP COLUMN task_path")  # as older savers wrote it
    assert imported("--user", "li")["added"] == 2
    with Memory(path, embeddings=None) as memory:
        assert [[thread.id for thread in memory.threads(user)] for user in ("mei", "li")] == [["t1"], ["lost"]]


def test_the_command_names_other_databases(memory, path, capsys):
    with closing(sqlite3.connect("notes.db")) as notes:
        notes.execute("CREATE TABLE notes (text)")
    for file, cause in {"notes.db": "no LangGraph checkpoints", path: "turnkeep export"}.items():
        assert main(["import", file]) == 1 and cause in capsys.readouterr().err
