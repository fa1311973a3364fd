"""Ctrl-C in a process that lives on, and keeps the traceback as a notebook does, leaves nothing locked."""

import asyncio
import os
import random
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool

import turnkeep
from tests.fakes import StrictModel, calling, config, say, script, texts
from turnkeep import Memory, MemoryNodes
from turnkeep.interrupts import uninterrupted
from turnkeep.memory import services_of
from turnkeep.turn.sdk import SdkTurn
from turnkeep.waiting import within

GO = {"messages": [("user", "Go")]}
PACKAGE = str(Path(turnkeep.__file__).parent) + os.sep
WAYS = {
    "invoke": lambda agent, thread: agent.invoke(GO, config(thread)),
    "ainvoke": lambda agent, thread: asyncio.run(agent.ainvoke(GO, config(thread))),
    "stream": lambda agent, thread: list(agent.stream(GO, config(thread), stream_mode="messages")),
}


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A background job starts with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def press():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def is_free(memory, thread="t1"):
    """Asked from another thread, which a lock or a transaction that was left open would hold up or mislead."""
    return not within(30, lambda: services_of(memory).leases.holder(f"turn:{thread}"))


def goes_on(agent, memory, thread="t1"):
    assert is_free(memory, thread) and say(agent, "Next", thread) == "ok"
    return within(30, lambda: texts(memory.history("mei", thread))[-2:]) == ["Next", "ok"]


def acting(build, memory, act=lambda: "done"):
    model = StrictModel(reply=lambda messages: calling("act", {}) if messages[-1].text.endswith("Go") else "ok")
    return build(model, memory, tools=[tool("act", description="Act.")(act)])


def interrupt():
    raise KeyboardInterrupt


@contextmanager
def pressing_at(step):
    """Press Ctrl-C at one of the points in turnkeep where Python looks for signals. Yields the points passed."""
    passed = []

    def count(frame, event, argument):
        if event not in ("call", "c_return") or (event, frame.f_code) == ("call", SdkTurn.__exit__.__code__):
            return  # no code can guard the step from a `with` block into its `__exit__`
        while frame.f_code.co_filename.endswith("contextlib.py"):
            frame = frame.f_back
        if frame.f_code.co_filename.startswith(PACKAGE):
            passed.append(frame.f_code.co_name)
            if len(passed) == step:
                signal.raise_signal(signal.SIGINT)

    sys.setprofile(count)
    try:
        yield passed
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
@pytest.mark.parametrize("place", ["model", "tool"])
def test_in_the_model_or_a_tool(build, memory, way, place):
    model = StrictModel(reply=script(KeyboardInterrupt()))
    agent = acting(build, memory, interrupt) if place == "tool" else build(model, memory)
    with pytest.raises(KeyboardInterrupt) as kept:
        WAYS[way](agent, "t1")
    assert goes_on(agent, memory) and kept.tb


def test_in_a_node_that_is_called_outside_a_graph(memory):
    nodes = MemoryNodes(StrictModel(reply=script(KeyboardInterrupt())), memory, memory_model=None)
    with pytest.raises(KeyboardInterrupt) as kept:
        nodes.respond({"messages": [HumanMessage("Go", id="1")]}, config())
    assert is_free(memory) and kept.tb


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Python drops one in a finalizer
@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_at_random_points(build, memory, way):
    agent, chance, kept = acting(build, memory), random.Random(0), []
    WAYS[way](agent, "first")
    with pressing_at(None) as points:
        WAYS[way](agent, "counted")
    ending = range(len(points) * 19 // 20 - 4, len(points))
    for number, step in enumerate([*chance.sample(range(1, len(points)), 8), *chance.sample(ending, 4)]):
        try:
            with pressing_at(step):
                WAYS[way](agent, f"t{number}")
        except KeyboardInterrupt as error:
            kept.append(error)
        assert goes_on(agent, memory, f"t{number}"), points[step - 1]
    assert kept


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_at_every_point_of_a_transaction(memory):
    db, kept = services_of(memory).db, []

    def write(name):
        with db.transaction():
            db.query("INSERT INTO leases (holder, name, expires_at) VALUES ('me', ?, 0)", name)

    with pressing_at(None) as points:
        write("counted")
    for step in range(1, len(points) + 1):
        try:
            with pressing_at(step):
                write(f"stopped {step}")
        except KeyboardInterrupt as error:
            kept.append(error)
        write(name := f"turn:{step}")
        assert not is_free(memory, step), name
    assert kept


@pytest.mark.langgraph
def test_it_stops_a_reply_that_streams_in_another_thread(build, memory):
    words = []

    class Long(StrictModel):
        def _stream(self, messages, stop=None, run_manager=None, **options):
            for number in range(1000):
                if number == 3:
                    press()
                time.sleep(0.01)
                words.append(number)
                yield ChatGenerationChunk(message=AIMessageChunk("word "))

    agent = build(Long(), memory)
    with pytest.raises(KeyboardInterrupt):
        WAYS["stream"](agent, "t1")
    assert len(words) < 1000 and memory.history("mei", "t1")[-1].response_metadata["turnkeep_cut"]
    assert goes_on(agent, memory)


def test_a_turn_that_was_closed_while_it_waited_never_takes_the_thread(memory):
    """A second Ctrl-C ends a stream without waiting for the node in its other thread."""
    late = services_of(memory).new_turn("t1", {"user_id": "mei"})
    with memory.turn("mei", "t1", "First"):
        next(waiting := late.thread.hold())
        late.close()
    with pytest.raises(turnkeep.TurnkeepError):
        next(waiting)
    assert is_free(memory)


def test_a_turn_whose_event_loop_was_stopped_gives_way(build, memory, monkeypatch):
    """As under `run_until_complete`, where Ctrl-C leaves the task as it is."""
    monkeypatch.setattr("turnkeep.stores.leases.IDLE_SECONDS", 0)
    monkeypatch.setattr("turnkeep.stores.leases._BEAT_SECONDS", 0.02)

    class Hanging(StrictModel):
        async def _agenerate(self, *request, **options):
            asyncio.get_running_loop().call_soon(interrupt)
            await asyncio.Event().wait()

    agent = build(Hanging(), memory)
    with asyncio.Runner() as runner:
        with pytest.raises(KeyboardInterrupt):
            runner.get_loop().run_until_complete(agent.ainvoke(GO, config()))
        assert within(30, lambda: say(agent, "Next")) == "ok"
    assert texts(memory.history("mei", "t1"))[-2:] == ["Next", "ok"]


def test_a_long_wait_for_the_database_is_still_stopped(path, monkeypatch):
    monkeypatch.setattr("turnkeep.interrupts._PATIENCE_SECONDS", 0.05)
    with Memory(path, embeddings=None) as memory, closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(KeyboardInterrupt) as raised, uninterrupted():
            signal.raise_signal(signal.SIGINT)
            memory.add("mei", "t1", [HumanMessage("Stopped")])
        assert raised.value.__context__ is None  # it did not run into the database's own time limit
        other.rollback()
        memory.add("mei", "t1", [HumanMessage("Next")])
        assert texts(memory.history("mei", "t1")) == ["Next"]


def test_the_applications_own_handler_is_left_alone():
    heard = []
    before = signal.signal(signal.SIGINT, lambda *received: heard.append(True))
    with uninterrupted():
        signal.raise_signal(signal.SIGINT)
        assert heard
    signal.signal(signal.SIGINT, before)
