"""A text goes from every shape that a message or a graph's state can take, and the types survive."""

import json
from collections import OrderedDict, deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Any, NamedTuple

import numpy as np
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, SecretStr
from typing_extensions import TypedDict

from tests.fakes import config
from tests.forgetting.stored import everything_in
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.forgetting.redaction import Redaction


class Pair(NamedTuple):
    name: str
    phone: int


@dataclass(frozen=True, slots=True)
class Card:
    id: str


class Profile(BaseModel):
    name: str
    password: SecretStr


def cut(value, *texts):
    return Redaction(TextMatcher(texts or ["Zoe", "13812345678", "1990-03-04"])).state(value)


@pytest.mark.parametrize(
    ("value", "left"),
    [
        (Pair("Zoe", 13812345678), Pair("[…]", 0)),
        (Card("Zoe"), Card("[…]")),
        (Profile(name="Zoe L", password="Zoe"), Profile(name="[…] L", password="[…]")),
        ({"Zoe": 1, "ZOE": 2, 13812345678: 3, 0: 4}, {"[…]": 1, "[…] ": 2, -1: 3, 0: 4}),
        ({"id": "Zoe", "type": "Zoe", "status": "Zoe"}, {"id": "[…]", "type": "[…]", "status": "[…]"}),
        (OrderedDict(a="Zoe"), OrderedDict(a="[…]")),
        (deque(["Zoe", "Al"], 5), deque(["[…]", "Al"], 5)),
        (frozenset(["Zoe"]), frozenset(["[…]"])),
        (b"hi Zoe", "hi […]".encode()),
        (PurePosixPath("/home/zoe/a"), PurePosixPath("/home/[…]/a")),
        (13812345678.0, 0.0),
        (Decimal(13812345678), Decimal(0)),
        (date(1990, 3, 4), date.min),
        (Send("zoe", {"to": "Zoe"}), Send("zoe", {"to": "[…]"})),
        ('{"phone": 13812345678, "n": 7}', '{"phone": 0, "n": 7}'),
        (("user", "I am Zoe"), ("user", "I am […]")),
    ],
)
def test_a_value_keeps_its_type(value, left):
    assert cut(value) == left and type(cut(value)) is type(value)
    assert cut(value, "Quentin") is value


def test_arrays_are_opened_and_what_cannot_be_opened_goes_whole():
    assert cut(np.array(["Zoe", "Alan"])).tolist() == ["[…]", "Alan"]
    assert cut([slice("Zoe"), slice("Al")]) == [None, slice("Al")]


def test_a_counter_stays_but_a_tools_argument_goes():
    call = AIMessage("", tool_calls=[{"name": "save", "args": {"age": 42}, "id": "42"}])
    left = cut({"step": 42, "messages": [call]}, "42")
    assert left["step"] == 42 and left["messages"][0].tool_calls == [{**call.tool_calls[0], "args": {"age": 0}}]


@pytest.mark.parametrize("text", ["text", "content", "lookup", "tool_call", "name", "openai", "c"])
def test_a_message_keeps_its_shape_whatever_is_forgotten(text):
    calls, metadata = [{"name": "lookup", "args": {}, "id": "c"}], {"model_name": "m", "model_provider": "openai"}
    message = AIMessage([{"type": "text", "text": f"a {text}"}], tool_calls=calls, response_metadata=metadata)
    assert cut(message, text) == message.model_copy(update={"content": [{"type": "text", "text": "a […]"}]})


def test_every_field_of_a_stored_message_is_reached(memory, url):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        HumanMessage([{"type": "text", "text": "I am Zo"}, image, {"type": "text", "text": "e, hi"}], name="Zoe"),
        HumanMessage([{"type": "text", "text": "Ask Zoe"}, {"type": "text", "text": "today"}]),
        AIMessage("a", additional_kwargs={"id": "Zoe", "Zoe": 1}, response_metadata={"status": "Zoe called"}),
        ToolMessage(json.dumps({"log": "x\nZoe"}), tool_call_id="c", artifact={"id": "Zoe", "zoe": [1]}),
        HumanMessage("data:image/png;base64,AAAA shows Zoe"),
    ]
    memory.add("mei", "t1", messages)
    assert len(memory.forget("mei", text="Zoe").messages) == 5
    assert "zoe" not in everything_in(url).lower()
    first, second, _, result, _ = memory.history("mei", "t1")
    assert first.text == "I am […][…], hi" and first.content[1] == image and second.text == "Ask […]today"
    assert json.loads(result.text) == {"log": "x\n[…]"}


SAID = {"type": "text", "text": "Hello Zoe"}
OTHER = {"type": "thinking", "thinking": "A greeting.", "signature": "s2"}


@pytest.mark.parametrize(
    "block",
    [
        {"type": "thinking", "thinking": "She is Zoe", "signature": "s1"},
        {"type": "reasoning", "reasoning": "She is Zoe", "extras": {"signature": "s1"}},
        {"type": "reasoning_content", "reasoning_content": {"text": "She is Zoe", "signature": "s1"}},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Zoe"}], "encrypted_content": "s1"},
        {"type": "reasoning", "summary": [], "encrypted_content": "s1"},
        {"type": "redacted_thinking", "data": "s1"},
        {"type": "reasoning.encrypted", "data": "s1"},
    ],
)
def test_signed_or_encrypted_reasoning_goes_whole(block):
    extras = {"reasoning_details": [block, OTHER], "reasoning": block, "refusal": "no"}
    left = cut(message := AIMessage([block, OTHER, SAID], additional_kwargs=extras))
    assert left.content == [OTHER, {"type": "text", "text": "Hello […]"}]
    assert left.additional_kwargs == {"reasoning_details": [OTHER], "refusal": "no"}
    assert cut(message, "Quentin") is message


def merged(files, writes):
    return {name: text for each in (files, *writes) for name, text in each.items()}


class Workspace(TypedDict, total=False):
    files: Annotated[dict, DeltaChannel(merged, snapshot_frequency=3)]
    contact: Any
    summary: str


def test_snapshots_subgraphs_interrupts_and_run_metadata_are_reached(memory, url):
    def ask(state):
        return {"summary": interrupt({"id": "zx884213"})} if len(state["files"]) > 7 else {}

    inner = StateGraph(Workspace).add_node(ask).add_edge(START, "ask").compile(checkpointer=True)
    graph = StateGraph(Workspace).add_node("inner", inner).add_edge(START, "inner").compile(memory.checkpointer)
    for number in range(8):
        update = {"files": {f"{number}.txt": f"line {number}\nzx884213"}, "contact": Pair("zx884213", 5551234)}
        graph.invoke(update, {**config(note="for zx884213"), "metadata": {"zx884213": "key"}})
    memory.forget("mei", text="zx884213")
    assert "zx884213" not in everything_in(url)
    state = graph.invoke(Command(resume="go on"), config())
    assert state["files"] == {f"{number}.txt": f"line {number}\n[…]" for number in range(8)}
    assert state["contact"] == Pair("[…]", 5551234) and state["summary"] == "go on"
