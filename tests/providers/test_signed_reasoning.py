"""The real ChatAnthropic and ChatOpenAI, through whole threads, against servers that check every signature."""

import json
from contextlib import ExitStack

import anthropic
import openai
import pytest
from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.types import Command, interrupt

from tests.fakes import config, say
from tests.providers.signing import Claude, Gemini, OpenRouter, Responses
from turnkeep import Memory, Policy, build_graph
from turnkeep.middleware import MemoryMiddleware

MARK = {"cache_control": {"type": "ephemeral"}}


@tool
def look(query: str) -> str:
    """Look something up."""
    return "a line of the file " * 60


@pytest.fixture
def memory(path):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "old", [("user", "The kayak is in the barn."), ("user", "The violin needs new strings.")])
        yield memory


@pytest.fixture(params=["graph", "middleware"])
def build(request):
    def build(model, memory, *, tools=(), **sizes):
        options = {"policy": Policy(**sizes), "memory_model": None}
        if request.param == "graph":
            return build_graph(model, memory, tools=tools, **options)
        return create_agent(
            model, tools, middleware=[MemoryMiddleware(memory, **options)], checkpointer=memory.checkpointer
        )

    return build


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield stack.enter_context


def sent(request, field):
    return json.dumps(request).count(f'"{field}": ')


def test_the_server_refuses_thinking_after_a_changed_question(start):
    model = start(Claude()).model()
    reply = model.invoke("Hello")
    model.invoke([HumanMessage("Hello"), reply, HumanMessage("Again")])
    with pytest.raises(anthropic.BadRequestError, match="signature"):
        model.invoke([HumanMessage("Hullo"), reply, HumanMessage("Again")])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Claude, {}),
        (Claude, {"streaming": True}),
        (Claude, {"output_version": "v1"}),
        (OpenRouter, {}),
        (OpenRouter, {"streaming": True}),
    ],
)
def test_thinking_goes_back_until_what_it_followed_changes(build, memory, start, kind, settings):
    server = start(kind(rounds=2))
    agent = build(server.model(**settings), memory, tools=[look])
    for text in ("Hello", "Where is the kayak?", "Thanks"):
        assert say(agent, text) == "Done."
    memory.set_preference("mei", "style", "brief")
    say(agent, "Bye")
    assert "barn" in json.dumps(server.requests[3]) and not server.refusals
    # The third turn drops the second's recalled text, and the fourth has a new system message.
    assert [sent(request, "signature") for request in server.requests] == [0, 1, 2, 3, 4, 5, 3, 4, 5, 0, 1, 2]


@pytest.mark.parametrize(
    ("kind", "settings", "field"),
    [
        (Claude, {}, "signature"),
        (OpenRouter, {"streaming": True}, "signature"),
        (Responses, {}, "encrypted_content"),
        (Responses, {"output_version": "v1"}, "encrypted_content"),
        (Gemini, {}, "thought_signature"),
        (Gemini, {"streaming": True}, "thought_signature"),
    ],
)
def test_a_long_turn_is_never_refused(build, memory, start, kind, settings, field):
    server = start(kind(rounds=16))
    agent = build(server.model(**settings), memory, tools=[look], max_prompt_tokens=4000)
    assert say(agent, "Where is the kayak?") == "Done."
    with_reasoning = sum(bool(sent(request, field)) for request in server.requests[1:])
    assert not server.refusals and "<summary>" in json.dumps(server.requests[-1])
    assert with_reasoning >= 13 if field == "signature" else with_reasoning == 16


@pytest.mark.parametrize(("kind", "field"), [(Gemini, "thought_signature"), (OpenRouter, "signature")])
def test_a_long_turn_through_the_sdk_is_never_refused(memory, start, kind, field):
    server, tools = start(kind(rounds=16)), [convert_to_openai_tool(look)]
    client = openai.OpenAI(base_url=server.url, api_key="key")
    with memory.turn("mei", "t1", "Where is the kayak?", tools=tools, policy=Policy(max_prompt_tokens=4000)) as turn:
        for _ in range(17):
            reply = client.chat.completions.create(model="any", messages=turn.messages, tools=tools).choices[0].message
            results = [
                look.invoke({**call.model_dump(), "type": "tool_call", "args": {"query": ""}})
                for call in reply.tool_calls or ()
            ]
            turn.add(reply, *results)
    assert reply.content == "Done." and "<summary>" in json.dumps(server.requests[-1])
    assert all("Where is the kayak?" in request["messages"][1]["content"] for request in server.requests)
    assert sum(bool(sent(request, field)) for request in server.requests) >= 13


def test_a_resumed_round_has_its_thinking(build, memory, start):
    @tool("look")
    def approved(query: str) -> str:
        """Look something up, if allowed."""
        return interrupt("May I?")

    server = start(Claude(rounds=1))
    say(build(server.model(), memory, tools=[approved]), "Where is the kayak?")
    build(server.model(), memory, tools=[approved]).invoke(Command(resume="yes"), config())
    assert [sent(request, "signature") for request in server.requests] == [0, 1] and not server.refusals


@pytest.mark.parametrize(("kind", "field"), [(Claude, "signature"), (Responses, "encrypted_content")])
def test_reasoning_that_cannot_fit_is_left_out_whole(build, memory, start, kind, field):
    server = start(kind(rounds=1, thought="a long deliberation " * 1500))
    agent = build(server.model(), memory, tools=[look], max_prompt_tokens=2000)
    assert [say(agent, "Hello"), say(agent, "Again")] == ["Done."] * 2 and not server.refusals
    assert not any(sent(request, field) or "deliberation" in json.dumps(request) for request in server.requests)


@pytest.mark.parametrize(
    ("kind", "kept"), [(Responses, '"id": "fc_1"'), (Gemini, "thought_signature"), (Claude, "signature")]
)
def test_a_call_with_shortened_arguments_keeps_its_reasoning(build, memory, start, kind, kept):
    server = start(kind(rounds=1, arguments="a long argument " * 1500))
    say(build(server.model(), memory, tools=[look], max_prompt_tokens=2000), "Hello")
    last = json.dumps(server.requests[-1])
    assert kept in last and "[shortened" in last and last.count("a long argument") < 500 and not server.refusals


def test_a_reply_of_reasoning_alone_is_not_sent_back(build, memory, start):
    server = start(Responses())
    agent, server.only_reasons = build(server.model(), memory), True
    say(agent, "Hello")
    server.only_reasons = False
    assert say(agent, "Hello?") == "Done." and not sent(server.requests[-1], "encrypted_content")


def test_a_previous_response_id_does_not_bypass_the_prompt(build, memory, start):
    server = start(Responses())
    agent = build(server.model(use_previous_response_id=True, use_responses_api=None), memory)
    for text in ("Hello", "Where is the kayak?"):
        say(agent, text)
    last = server.requests[-1]
    assert "previous_response_id" not in last and last["input"][0]["role"] == "system" and "barn" in json.dumps(last)


def test_system_blocks_and_cache_marks_are_kept(memory, start):
    server = start(Claude(rounds=1))
    blocks = [{"type": "text", "text": "Be kind."}, {"type": "text", "text": "A long manual.", **MARK}]
    middleware = [AnthropicPromptCachingMiddleware(), MemoryMiddleware(memory, policy=Policy(), memory_model=None)]
    agent = create_agent(server.model(), [look], system_prompt=SystemMessage(blocks), middleware=middleware)
    memory.set_preference("mei", "style", "brief")
    say(agent, "Hello")
    for request in server.requests:
        first, second, ours = request["system"]
        assert first == blocks[0] and second["text"] == "A long manual." and "cache_control" in second
        assert "brief" in ours["text"]
    assert sent(server.requests[-1], "signature") == 1 and not server.refusals


def test_the_cache_mark_of_a_threads_own_system_message_is_kept(build, memory, start):
    server, manual = start(Claude()), {"type": "text", "text": "A long manual.", **MARK}
    build(server.model(), memory).invoke({"messages": [SystemMessage([manual]), ("user", "Hello")]}, config())
    assert manual in server.requests[0]["system"]
