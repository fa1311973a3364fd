"""A large forget goes in steps. Nobody sees it half done, others get in between, and any process can finish it."""

import asyncio
import io
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage

from tests.fakes import StrictModel, calling, config, say, script, summarising, text_in, texts
from tests.forgetting.stored import everything_in, tables_in
from turnkeep import Memory, Policy, StorageError, build_graph
from turnkeep.archive import late_indexing
from turnkeep.cli import main
from turnkeep.forgetting import run, steps
from turnkeep.memory import services_of
from turnkeep.stores.sqlite import SqliteDatabase

SECRET = "zebra4711"
LONG_AGO = (datetime.now(UTC) - timedelta(100)).isoformat()


class Crash(BaseException):
    pass


@pytest.fixture
def at_pause(monkeypatch):
    """Makes steps as short as they can be. Give it a function to call in each pause, when all is committed."""
    monkeypatch.setattr(steps, "STEP_SECONDS", -1)
    monkeypatch.setattr(run, "_PAGE", 1)
    monkeypatch.setattr(late_indexing, "_BATCH_ROWS", 2)

    def calling_in_pauses(action):
        monkeypatch.setattr(steps, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: action()))

    calling_in_pauses(lambda: None)
    return calling_in_pauses


def opened(url, **options):
    return Memory(url, embeddings=None, workers=0, purge_within=timedelta(hours=1), **options)


def fill(memory, user="mei"):
    """The secret is in a message, a fact, a preference, a title, a summary, a checkpoint, a reply and a space."""
    said = [
        {"role": "user", "id": "m1", "content": f"Remember that the code is {SECRET}", "created_at": LONG_AGO},
        {"role": "assistant", "content": f"Noted: {SECRET}.", "created_at": LONG_AGO},
        {"role": "user", "content": f"I like {SECRET}.", "created_at": LONG_AGO},
    ]
    memory.add(user, f"{user}-old", said)
    memory.add_fact(user, f"The code is {SECRET}")  # a learned fact would withhold it
    memory.add(user, f"{user}-work", [("user", f"Call me {SECRET}"), ("user", "I live in Leeds.")], space="work")
    memory.update_thread(user, f"{user}-work", title=f"About {SECRET}")
    model = StrictModel(reply=script(f"It is {SECRET}.", f"Yes, {SECRET}."))
    summarizer = StrictModel(reply=summarising(f"They spoke at some length of a code, which is {SECRET}."))
    graph = build_graph(model, memory, memory_model=summarizer, policy=Policy(max_turns=1, learn=False))
    for question in ("What is the code?", "Are you sure?", "Thanks."):
        say(graph, question, f"{user}-chat", user)


def all_of(memory, user="mei"):
    """What there is of a user, in a form that is the same for any user who said the same."""
    threads = sorted((each for space in ("", "work") for each in memory.threads(user, space=space)), key=lambda t: t.id)
    db, saver = services_of(memory).db, memory.checkpointer
    rows = "FROM messages m JOIN threads t ON t.key = thread JOIN users u ON u.key = user_key WHERE user_id = ?"
    indexed = "SELECT count(*) FROM passages WHERE message = m.key"
    states = [each.checkpoint["channel_values"] for each in saver.list(config(f"{user}-chat", user))]
    return {
        "threads": [(thread.title, thread.summary) for thread in threads],
        "messages": db.query(f"SELECT text, status, hidden, ({indexed}) {rows} ORDER BY m.key", user),
        "facts": [[(it.text, it.quote) for it in memory.facts(user, history=True, space=s)] for s in ("", "work")],
        "preferences": memory.preferences(user),
        "states": [(texts(state.get("messages", ())), state.get("summary")) for state in states],
        "exists": services_of(memory).threads.spaces(user),
    }


def crash(at_pause, after, forget):
    """Stop a forget dead in one of its pauses. False if it had fewer."""
    pauses = itertools.count()

    def die():
        if next(pauses) == after:
            raise Crash

    at_pause(die)
    try:
        forget()
    except Crash:
        return True
    finally:
        at_pause(lambda: None)
    return False


FORGETS = {
    "text": lambda memory, user: memory.forget(user, text=SECRET),
    "fact": lambda memory, user: memory.forget(user, fact_id=memory.facts(user)[0].id),
    "message": lambda memory, user: memory.forget(user, message_id="m1"),
    "related": lambda memory, user: memory.forget(user, thread_id=f"{user}-old", related=True),
    "space": lambda memory, user: memory.forget(user, space="work"),
    "everything": lambda memory, user: memory.forget(user, everything=True),
    "expiry": lambda memory, user: memory.threads(user),
}


@pytest.mark.parametrize("kind", FORGETS)
def test_a_forget_that_dies_in_any_pause_ends_as_one_that_did_not(url, at_pause, monkeypatch, kind):
    options = {"thread_ttl": timedelta(90)} if kind == "expiry" else {}
    with opened(url) as other, opened(url, **options) as memory:
        fill(other, "bystander"), fill(other, "whole")
        untouched = all_of(other, "bystander")
        with monkeypatch.context() as patch:
            patch.setattr(steps, "STEP_SECONDS", 60)
            FORGETS[kind](memory, "whole")
        assert (expected := all_of(other, "whole")) != untouched
        seen = []
        fill(other, "counted")
        at_pause(lambda: seen.append(tables_in_progress(other)))
        FORGETS[kind](memory, "counted")
        pauses = [number for number, state in enumerate(seen) if number == 0 or state != seen[number - 1]]
        assert len(pauses) > 1 and all_of(other, "counted") == expected

        for after in pauses:
            fill(other, user := f"user{after}")
            assert crash(at_pause, after, lambda user=user: FORGETS[kind](memory, user))
            assert services_of(other).threads.being_erased()
            assert all_of(other, user) == expected, f"after {after} pauses"
        assert all_of(other, "bystander") == untouched
        assert not services_of(other).threads.being_erased() and not tables_in(url)["leases"]


def tables_in_progress(memory):
    """Enough to tell whether a step has written anything."""
    tables = ("users", "threads", "messages", "statements", "preference_changes", "store", "checkpoints")
    return [services_of(memory).db.query(f"SELECT * FROM {table}") for table in tables]


def exported(memory):
    memory.export("mei", out := io.StringIO())
    return out.getvalue()


def requested(memory):
    with memory.turn("mei", "new", "What is the code?") as turn:
        return turn.request


READERS = {
    "history": lambda memory: memory.history("mei", "mei-chat"),
    "recall": lambda memory: memory.recall("mei", "What is the code?", max_tokens=500),
    "threads": lambda memory: memory.threads("mei", space="work"),
    "facts": lambda memory: memory.facts("mei"),
    "profile": lambda memory: memory.profile("mei"),
    "export": exported,
    "turn": requested,
    "item": lambda memory: memory.store.get(memory.namespace("mei", "prefs"), "interests"),
    "all items": lambda memory: memory.store.search(()),
    "checkpoint": lambda memory: memory.checkpointer.get_tuple({"configurable": {"thread_id": "mei-chat"}}),
    "all checkpoints": lambda memory: list(memory.checkpointer.list(None)),
}


@pytest.mark.parametrize("reader", READERS)
def test_no_reader_gets_the_text_after_the_first_commit(url, at_pause, reader):
    with opened(url) as memory, opened(url) as other:
        fill(memory)
        assert SECRET in repr(READERS[reader](other))
        assert crash(at_pause, 0, lambda: memory.forget("mei", text=SECRET))
        assert SECRET in str(tables_in(url)["messages"])
        assert SECRET not in repr(READERS[reader](other))
        assert other.flush() and SECRET not in everything_in(url)


def test_doctor_finishes_it(url, at_pause, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", "none")
    with opened(url) as memory:
        fill(memory)
        assert crash(at_pause, 0, lambda: memory.forget("mei", text=SECRET))
    assert main(["doctor", "--db", url]) == 0 and SECRET not in everything_in(url)


def test_the_record_holds_no_text_and_the_backlog_finishes_it(url, at_pause):
    with opened(url) as memory:
        fill(memory)
        assert crash(at_pause, 0, lambda: memory.forget("mei", text=SECRET))
        [plan] = services_of(memory).db.query("SELECT erasure_plan FROM users WHERE erasure IS NOT NULL")[0]
        assert "zebra" not in plan
    salt = json.loads(plan)["sealed_text"][0]
    with Memory(url, embeddings=None) as memory:
        memory.add("li", "theirs", [("user", "Hello")])
        deadline = time.monotonic() + 60
        while services_of(memory).threads.being_erased():
            assert time.monotonic() < deadline
            time.sleep(0.02)
        assert memory.flush()
        assert SECRET not in (stored := everything_in(url)) and salt not in stored


def test_the_memory_model_is_not_sent_what_is_being_erased(url, at_pause):
    model = StrictModel(reply=lambda messages: '{"facts": []}')
    with opened(url, memory_model=model) as memory:
        memory.add("mei", "t1", [("user", f"My ferry's code is {SECRET}.")])
        assert crash(at_pause, 0, lambda: memory.forget("mei", text=SECRET))
        services_of(memory).backlog.finish(services_of(memory).extraction, 1)
    assert "ferry" in text_in(model.requests[0]) and SECRET not in repr(model.requests)


@contextmanager
def forget_in_a_pause(memory, at_pause):
    """A forget that stays in its first pause until the block ends."""
    is_paused, go_on = threading.Event(), threading.Event()
    at_pause(lambda: is_paused.set() or go_on.wait(60))
    with ThreadPoolExecutor(1) as pool:
        forgetting = pool.submit(memory.forget, "mei", text=SECRET)
        try:
            assert is_paused.wait(60)
            yield forgetting
        finally:
            go_on.set()


def test_other_users_go_on_while_this_ones_calls_wait(url, at_pause):
    url += "&pool_size=2" * ("://" in url)
    with opened(url) as memory, opened(url) as elsewhere, ThreadPoolExecutor(4) as pool:
        fill(memory)
        with forget_in_a_pause(memory, at_pause) as forgetting:
            reading = pool.submit(memory.history, "mei", "mei-old")
            writing = [pool.submit(memory.add, "mei", f"t{n}", [("user", f"Again, {SECRET}")]) for n in range(3)]
            for each in (memory, elsewhere) * 3:
                assert say(build_graph(StrictModel(), each, memory_model=None), "Hello", "theirs", "li") == "ok"
            assert not any(each.done() for each in (reading, *writing))
        assert len(forgetting.result().messages) == 6 and SECRET not in repr(reading.result())
        assert [each.result() for each in writing] and texts(memory.history("mei", "t0")) == [f"Again, {SECRET}"]


def test_a_users_waiting_async_turns_take_no_thread_from_the_others(url, at_pause):
    async def turn(thread):
        async with memory.turn("mei", thread, "Hello"):
            pass

    async def main():
        with forget_in_a_pause(memory, at_pause):
            turns = (turn(f"t{number}") for number in range(9))
            runs = (graph.ainvoke({"messages": "Hello"}, config(f"g{number}")) for number in range(3))
            waiting = [asyncio.ensure_future(each) for each in (*turns, *runs)]
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
            for _ in range(3):
                await asyncio.wait_for(graph.ainvoke({"messages": "Hello"}, config("theirs", "li")), 30)
            assert not any(each.done() for each in waiting)
        await asyncio.gather(*waiting)

    with opened(url) as memory:
        memory.add("mei", "old", [("user", SECRET)])
        graph = build_graph(StrictModel(), memory, memory_model=None)
        asyncio.run(main())


def test_a_running_turn_sends_its_model_nothing_that_is_being_erased(url, at_pause):
    def look_up() -> str:
        """Look the code up."""
        assert crash(at_pause, 0, lambda: memory.forget("mei", text=SECRET))
        return f"Found {SECRET}"

    with opened(url) as memory:
        model = StrictModel(reply=script(calling("look_up", {}), AIMessage(f"It is {SECRET}")))
        say(build_graph(model, memory, tools=[look_up], memory_model=None), f"Is it {SECRET}?")
        assert SECRET not in text_in(model.requests[1])
        assert memory.flush() and SECRET not in everything_in(url)


def test_a_runner_that_stalls_gives_way(url, at_pause):
    with opened(url) as memory, opened(url) as other:
        fill(memory)
        with forget_in_a_pause(memory, at_pause) as forgetting:
            at_pause(lambda: None)
            services_of(other).db.query("DELETE FROM leases")  # as if it had run out
            assert SECRET not in exported(other)
            other.add("mei", "later", [("user", SECRET)])
        with pytest.raises(StorageError, match="another is finishing"):
            forgetting.result()
        assert texts(other.history("mei", "later")) == [SECRET]


@pytest.mark.parametrize("kind", [kind for kind in FORGETS if kind != "expiry"])
def test_a_preview_needs_no_lock_on_the_file_and_says_what_the_forget_does(path, at_pause, kind):
    with opened(path) as memory:
        fill(memory)
        other, before = SqliteDatabase(path), tables_in(path)
        previewing = SimpleNamespace(facts=memory.facts, forget=lambda *a, **b: memory.forget(*a, **b, dry_run=True))
        with other.transaction():
            preview = FORGETS[kind](previewing, "mei")
        other.close()
        assert tables_in(path) == before
        assert preview and preview == FORGETS[kind](memory, "mei")


def test_ten_times_the_spaces_take_ten_times_the_rows(path, monkeypatch):
    def rows_read(spaces):
        with opened(f"{path}{spaces}") as memory:
            for number in range(spaces):
                memory.add("mei", f"t{number}", [("user", f"Call me Mei{number}. See {SECRET}")], space=f"s{number}")
            db, counts = services_of(memory).db, []
            query = db.query
            monkeypatch.setattr(db, "query", lambda *sql: (counts.append(1 + len(rows := query(*sql))), rows)[1])
            assert len(memory.forget("mei", text=SECRET).messages) == spaces
            return sum(counts)

    monkeypatch.setattr(steps, "STEP_SECONDS", 60)
    assert rows_read(100) < 11 * rows_read(10)
