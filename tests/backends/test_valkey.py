"""An application's own checkpointer: the ValkeySaver of langgraph-checkpoint-aws, on a real Valkey with no modules."""

import asyncio
import base64
import re
import uuid
from contextlib import suppress

import pytest
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from tests.backends.servers import driver, server
from tests.fakes import StrictModel, calling, config, say, script, texts
from turnkeep import Memory, OwnershipError, Policy, build_graph
from turnkeep.memory import services_of

pytestmark = pytest.mark.services


@pytest.fixture
def thread():
    """Tests share the server, so each has a thread id of its own."""
    return uuid.uuid4().hex


@pytest.fixture
def saver(thread):
    with driver("langgraph_checkpoint_aws").ValkeySaver.from_conn_string(server("VALKEY")) as saver:
        yield saver
        for key in saver.client.keys(f"*{thread}*"):
            saver.client.delete(key)


@pytest.fixture
def memory(url, saver):
    with Memory(url, embeddings=None, checkpointer=saver) as memory:
        yield memory


def stored(saver, thread):
    """All that Valkey holds of a thread, with the saver's base64 undone."""
    keys = [key for key in saver.client.keys(f"*{thread}*") if saver.client.type(key) == b"string"]
    values = [saver.client.get(key) for key in keys]
    for encoded in re.findall(rb"[A-Za-z0-9+/]{16,}=*", b" ".join(values)):
        with suppress(ValueError):
            values.append(base64.b64decode(encoded))
    return b"\n".join(values)


def test_a_conversation_goes_on_with_its_state_in_valkey(url, saver, thread):
    model = StrictModel(limit=700)
    for turn in range(8):
        with Memory(url, embeddings=None, checkpointer=saver) as memory:
            graph = build_graph(model, memory, memory_model=None, policy=Policy(max_prompt_tokens=700))
            given = {"messages": [("user", f"Call me Captain. Note {turn}. " + "Some more words. " * 30)]}
            asyncio.run(graph.ainvoke(given, config(thread))) if turn % 2 else graph.invoke(given, config(thread))
            assert len(memory.history("mei", thread)) == 2 * turn + 2
            assert not services_of(memory).db.query("SELECT 1 FROM checkpoints")
    assert "Captain" in model.requests[-1][0].text and b"Note 7" in stored(saver, thread)


def test_a_thread_still_belongs_to_its_user(memory, thread):
    say(graph := build_graph(StrictModel(), memory, memory_model=None), "Hello", thread)
    with pytest.raises(OwnershipError):
        graph.get_state(config(thread, "li"))


def test_forgetting_reaches_valkey_and_keeps_a_waiting_interrupt(memory, saver, thread):
    @tool
    def confirm() -> str:
        """Ask the user."""
        return interrupt("Sure?")

    def graph(model):
        return build_graph(model, memory, tools=[confirm], memory_model=None)

    say(graph(StrictModel()), "The garden code is zebra4711", thread)
    say(graph(StrictModel(reply=script(calling("confirm", {})))), "Book it", thread)
    assert b"zebra4711" in stored(saver, thread)
    memory.forget("mei", text="zebra4711")
    assert b"zebra4711" not in stored(saver, thread)
    window = texts(graph(StrictModel()).invoke(Command(resume="yes"), config(thread))["messages"])
    assert (window[0], window[-2:]) == ("The garden code is […]", ["yes", "ok"])
    memory.forget("mei", everything=True)
    assert saver.client.keys(f"*{thread}*") == []


def test_the_archive_restores_a_window_that_valkey_let_expire(memory, saver, thread):
    say(graph := build_graph(model := StrictModel(), memory, memory_model=None), "The garden is green", thread)
    saver.client.delete(*saver.client.keys(f"*{thread}*"))
    say(graph, "And now?", thread)
    assert texts(model.requests[-1])[1:3] == ["The garden is green", "ok"]
