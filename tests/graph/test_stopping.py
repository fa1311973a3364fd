"""Runs that are stopped, paused or repeated."""

import gc
import subprocess
import sys
import time

import pytest
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from tests.fakes import StrictModel, calling, config, say, script, texts
from turnkeep import TurnkeepError, build_graph
from turnkeep.graph import compiled
from turnkeep.memory import services_of
from turnkeep.stores import leases


def read_until(stream, node):
    next(update for update in stream if node in update)
    return stream


def test_a_reply_is_archived_before_its_reader_can_stop(memory):
    graph = build_graph(StrictModel(), memory)
    read_until(graph.stream({"messages": "hi"}, config()), "respond").close()
    assert texts(memory.history("mei", "t1")) == ["hi", "ok"]


def test_a_paused_stream_that_was_overtaken_writes_nothing_more(memory, monkeypatch):
    monkeypatch.setattr(leases, "IDLE_SECONDS", 0.1)
    graph = build_graph(StrictModel(reply=lambda messages: f"re {messages[-1].text}"), memory, memory_model=None)
    stream = read_until(graph.stream({"messages": "code zx884213"}, config()), "recall")
    memory.forget("mei", text="zx884213")
    say(graph, "second")
    with pytest.raises(TurnkeepError, match="another turn took"):
        list(stream)
    assert texts(memory.history("mei", "t1")) == ["code […]", "second", "re second"]
    assert "zx884213" not in repr(list(memory.checkpointer.list(None)))


def test_a_slow_reader_that_nobody_overtakes_finishes(memory, monkeypatch):
    monkeypatch.setattr(leases, "IDLE_SECONDS", 0.1)
    graph = build_graph(StrictModel(), memory)
    stream = read_until(graph.stream({"messages": "hi"}, config()), "trim")
    time.sleep(1.5)
    list(stream)
    assert texts(graph.get_state(config()).values["messages"]) == ["hi", "ok"]


def test_collecting_a_stream_while_holding_the_database_does_not_deadlock(memory, monkeypatch):
    monkeypatch.setattr(compiled, "_CLOSING_SECONDS", 0.1)
    graph = build_graph(StrictModel(), memory)
    cycle = [read_until(graph.stream({"messages": "first"}, config()), "trim")]
    cycle.append(cycle)
    with services_of(memory).db.transaction():
        services_of(memory).threads.lock_user("mei")
        del cycle
        gc.collect()
    assert say(graph, "second") == "ok"


def test_a_script_exits_quietly_with_a_stream_half_read(path):
    code = f"""from turnkeep import Memory, build_graph
stream = build_graph(None, Memory({path!r}, embeddings=None)).stream({{"messages": "hi"}}, {config()!r})
next(stream)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("then", [Command(resume="yes"), {"messages": "never mind"}], ids=["resume", "move on"])
def test_a_finished_call_counts_once_when_its_sibling_interrupts(memory, then):
    paid = []

    @tool
    def act(what: str) -> str:
        """Pay or ask."""
        paid.extend([what] * (what == "pay"))
        return "PAID" if what == "pay" else interrupt("Sure?")

    model = StrictModel(reply=script(calling("act", {"what": "pay"}, {"what": "ask"})))
    graph = build_graph(model, memory, tools=[act], memory_model=None)
    graph.invoke({"messages": "Go"}, config())
    graph.invoke(then, config())
    assert paid == ["pay"] and model.requests[-1][3].text == "PAID"
    assert texts(memory.history("mei", "t1")).count("PAID") == 1


def test_retrying_an_answered_message_by_id_changes_nothing(memory):
    model, question = StrictModel(), {"messages": {"id": "q", "role": "user", "content": "hi"}}
    graph = build_graph(model, memory, memory_model=None)
    assert graph.invoke(question, config()) == graph.invoke(question, config())
    assert len(model.requests) == 1 and texts(memory.history("mei", "t1")) == ["hi", "ok"]
