"""Deep nesting is refused with a UsageError, and what is within the limit works."""

from typing import Any

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.types import Command
from pydantic import BaseModel

from turnkeep import Memory, UsageError, build_graph

CONFIG = {"configurable": {"thread_id": "t", "user_id": "mei"}}


class SdkMessage(BaseModel):
    role: str = "assistant"
    extra: Any


def nested(depth):
    value = "walrus"
    for _ in range(depth):
        value = {"a": value}
    return value


def call(arguments):
    return {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}


MESSAGES = {
    "additional_kwargs": lambda n: HumanMessage("hi", additional_kwargs=nested(n)),
    "response_metadata": lambda n: AIMessage("hi", response_metadata=nested(n)),
    "block": lambda n: HumanMessage([{"type": "text", "text": "hi", "extras": nested(n)}]),
    "arguments": lambda n: AIMessage("", tool_calls=[{"id": "c", "name": "f", "args": nested(n)}]),
    "artifact": lambda n: ToolMessage("hi", tool_call_id="c", artifact=nested(n)),
    "dict": lambda n: {"role": "user", "content": "hi", "metadata": nested(n)},
    "tuple": lambda n: ("user", [{"type": "text", "text": "hi", "extras": nested(n)}]),
    "arguments as text": lambda n: {"role": "assistant", "tool_calls": [call('{"a":' * n + "1" + "}" * n)]},
    "sdk": lambda n: SdkMessage(extra=nested(n)),
}


@pytest.mark.parametrize("depth", [101, 3000])
@pytest.mark.parametrize(
    "shape",
    [*MESSAGES.values(), lambda n: HumanMessage("hi", additional_kwargs={"created_at": nested(n)})],
    ids=[*MESSAGES, "time"],
)
def test_a_deep_message_is_refused(memory, shape, depth):
    for attempt in (
        lambda: memory.add("mei", "t", [shape(depth)]),
        lambda: memory.turn("mei", "t", [shape(depth)]),
        lambda: build_graph(None, memory).invoke({"messages": [shape(depth)]}, CONFIG),
    ):
        with pytest.raises(UsageError, match="message 1: it is nested more than 100"):
            attempt()
    assert memory.threads("mei") == []


def test_deep_values_and_those_that_hold_themselves_are_refused(memory):
    memory.add("mei", "t", "hi")
    loop = {}
    loop["left"] = loop["right"] = [loop]
    for value in (nested(3000), loop):
        with pytest.raises(UsageError, match="flatten"):
            memory.set_preference("mei", "tastes", value)
        with pytest.raises(UsageError, match="flatten"):
            memory.set_preference("mei", "timezone", value)
        with pytest.raises(UsageError, match="flatten"):
            build_graph(None, memory).invoke(Command(resume=value), CONFIG)
        with pytest.raises(UsageError, match="flatten"):
            memory.store.put(Memory.namespace("mei", "prefs"), "tastes", value)
        with pytest.raises(UsageError, match="flatten"):
            memory.update_thread("mei", "t", metadata=value)
        with pytest.raises(UsageError, match="flatten"):
            memory.add("mei", "t", HumanMessage("hi", additional_kwargs=value))


@pytest.mark.parametrize("shape", MESSAGES.values(), ids=MESSAGES)
def test_what_is_within_the_limit_can_be_answered_and_forgotten(memory, shape):
    memory.set_preference("mei", "tastes", nested(99))
    build_graph(None, memory).invoke({"messages": ["First", shape(96), "Last"]}, CONFIG)
    memory.forget("mei", text="walrus")
    assert len(memory.history("mei", "t")) >= 3
    assert "walrus" not in str([dict(message) for message in memory.history("mei", "t")])
