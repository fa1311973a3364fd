"""Providers' own tools, deferred tools, wide rounds, structured replies and the default budget."""

import copy
import dataclasses
import pickle
import re
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field

from tests.fakes import StrictModel, calling, config, say, script
from turnkeep import Policy, UsageError, build_graph
from turnkeep.middleware import MemoryMiddleware

PROVIDERS_TOOLS = [
    {"type": "web_search_20250305", "name": "web_search", "max_uses": 3},
    {"google_search": {}},
    {"type": "mcp_toolset", "mcp_server_name": "files"},
]
DESCRIPTION = "Looks up one kind of record in the company's systems. " * 12


class Hosting(StrictModel):
    """Takes any tool, and counts none."""

    bound: list = Field(default_factory=list)

    def bind_tools(self, tools, **options):
        self.bound[:] = tools
        return self


def send_email(to: str) -> str:
    """Send an email."""
    return f"Sent to {to}."


@pytest.mark.langgraph
@pytest.mark.parametrize("own", [[], [send_email]])
def test_a_providers_tools_reach_the_model(build, memory, own):
    model = Hosting(reply=script(*[calling("send_email", {"to": "jo"})] * len(own)))
    assert say(build(model, memory, tools=[*PROVIDERS_TOOLS, *own]), "Hello") == "ok"
    assert [tool for tool in model.bound if isinstance(tool, dict)] == PROVIDERS_TOOLS
    assert ("Sent to jo." in model.prompt) == bool(own)


@pytest.mark.parametrize("own", [[], [send_email]])
def test_which_agents_with_a_providers_tools_can_read_back(memory, own):
    tools, in_graph, in_agent = [*PROVIDERS_TOOLS, *own], Hosting(), Hosting()
    build_graph(in_graph, memory, tools=tools)
    say(create_agent(in_agent, tools, middleware=[MemoryMiddleware(memory, memory_model=None)]), "Hello")
    assert ("read_message" in [getattr(tool, "name", None) for tool in in_graph.bound]) == bool(own)
    assert "read_message" in [getattr(tool, "name", None) for tool in in_agent.bound]


@pytest.mark.langgraph
def test_deferred_tools_take_no_room(build, memory):
    options = {"description": DESCRIPTION, "extras": {"defer_loading": True}}
    tools = [StructuredTool.from_function(send_email, name=f"tool_{n}", **options) for n in range(120)]
    model = Hosting(reply=script(calling("tool_7", {"to": "jo"})))
    assert say(build(model, memory, tools=tools), "Hello") == "ok"
    assert "Sent to jo." in model.prompt and len(model.bound) == 121


def test_a_deferred_tool_is_counted_once_it_is_found(memory):
    schema = {"description": DESCRIPTION, "input_schema": {"type": "object"}, "defer_loading": True}
    tools = [*PROVIDERS_TOOLS, *({"name": f"tool_{n}", **schema} for n in range(120))]
    with memory.turn("mei", "t1", "Hello", tools=tools) as turn:
        turn.add(calling("search_tools", {}, {}))
        found = [{"type": "tool_reference", "tool_name": f"tool_{n}"} for n in range(25)]
        turn.add(ToolMessage(found, tool_call_id="call_0"))
        turn.add(ToolMessage("word " * 4000, tool_call_id="call_1"))
        assert "characters omitted" in str(turn.messages[-1])


def test_a_namespaces_deferred_tools_count_once_found_and_are_named_if_too_many(memory):
    schema = {"type": "function", "description": DESCRIPTION, "parameters": {"type": "object"}, "defer_loading": True}
    members = [{"name": f"tool_{n}", **schema} for n in range(120)]
    tools = [{"type": "namespace", "name": "crm", "description": "Customers.", "tools": members}]
    with memory.turn("mei", "t1", "Hello", tools=tools, format="responses") as turn:
        assert "Hello" in str(turn.request)
        found = [{"type": "tool_reference", "tool_name": f"tool_{n}"} for n in range(100)]
        turn.add(calling("search_tools", {}), ToolMessage(found, tool_call_id="call_0"))
        with pytest.raises(UsageError, match=r"tools that were found \(tool_0, .* and 95 more\)"):
            _ = turn.request
    with memory.turn("mei", "t1", "Never mind", tools=tools, format="responses") as turn:
        assert "Never mind" in str(turn.request)


@pytest.mark.parametrize("calls", [200, 1000])
def test_the_model_sees_that_each_of_many_parallel_calls_ran(build, memory, calls):
    wide = calling("send_email", *({"to": f"user{n}@example.com"} for n in range(calls)))
    model = StrictModel(limit=8000, reply=script(wide))
    say(build(model, memory, tools=[send_email]), "Write to everyone.")
    result = model.requests[-1][-1].text
    assert f"you made {calls} calls" in result and "Each one ran" in result
    assert set(map(str, range(calls))) <= set(re.findall(r"\d+", result))


def test_a_wide_round_names_the_calls_that_failed(memory):
    with memory.turn("mei", "t1", "Write to everyone.") as turn:
        turn.add(calling("send_email", *({"to": f"user{n}"} for n in range(300))))
        for_each = ({"tool_call_id": f"call_{n}", "status": "error" if n == 77 else "success"} for n in range(300))
        turn.add([ToolMessage("No." if each["status"] == "error" else "Sent.", **each) for each in for_each])
        result = turn.messages[-1]["content"]
    assert "1 failed" in result and 'send_email failed with {"to": "user77"} -> No.' in result


def test_a_wide_round_shows_as_many_results_as_fit(memory):
    with memory.turn("mei", "t1", "Check all.") as turn:
        turn.add(calling("price", *({"item": n} for n in range(400))))
        turn.add([ToolMessage(f"the price of this is {n} euros today", tool_call_id=f"call_{n}") for n in range(400)])
        result = turn.messages[-1]["content"]
    assert 200 < result.count("euros today") < 400
    assert "Each one ran" in result and set(map(str, range(400))) <= set(re.findall(r"\d+", result))


class City(BaseModel):
    name: str


@pytest.mark.parametrize(
    ("strategy", "reply"),
    [
        (ProviderStrategy(City), AIMessage('{"name": "Leeds"}')),
        (ToolStrategy(City), calling("City", {"name": "Leeds"})),
        (City, AIMessage('{"name": "Leeds"}')),
    ],
)
@pytest.mark.parametrize("has_checkpointer", [True, False])
def test_a_repeated_question_returns_its_structured_reply(memory, strategy, reply, has_checkpointer):
    model, middleware = Hosting(reply=lambda _: reply.model_copy()), MemoryMiddleware(memory, memory_model=None)
    checkpointer = memory.checkpointer if has_checkpointer else None
    agent = create_agent(model, response_format=strategy, middleware=[middleware], checkpointer=checkpointer)
    limited = {**config(), "recursion_limit": 20}
    first, again = (agent.invoke({"messages": [HumanMessage("Where?", id="q1")]}, limited) for _ in range(2))
    assert first["structured_response"] == again["structured_response"] == City(name="Leeds")
    assert len(model.requests) == 1 and len(memory.history("mei", "t1")) == len(first["messages"])
    agent.invoke({"messages": [HumanMessage("And then?", id="q2")]}, limited)
    assert len(model.requests) == 2


@pytest.mark.langgraph
@pytest.mark.parametrize(("window", "limit"), [(4096, 3072), (1_000_000, 8000)])
def test_the_default_budget_keeps_within_the_models_window(build, memory, window, limit):
    model = StrictModel(limit=limit, profile={"max_input_tokens": window})
    say(build(model, memory), "word " * 20_000)
    assert model.prompt.count("word") > limit // 3


@pytest.mark.parametrize(
    "copied",
    [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it)), lambda it: Policy(**dataclasses.asdict(it))],
)
@pytest.mark.parametrize("given", [{}, {"max_prompt_tokens": 8000}])
def test_a_copied_policy_knows_whether_its_budget_was_given(memory, copied, given):
    class OnOllama(StrictModel):
        openai_api_base: str = "http://localhost:11434/v1"  # only read, never called

    say(build_graph(model := OnOllama(), memory, policy=copied(Policy(**given)), memory_model=None), "word " * 20_000)
    assert (model.prompt.count("word") > 3000) == bool(given)


@pytest.mark.parametrize("has_checkpointer", [True, False])
@pytest.mark.parametrize("ids", [[None] * 3, ["q1", "q2", "q3"]])
@pytest.mark.parametrize("is_structured", [True, False])
def test_the_same_words_after_a_final_result_are_a_new_question(memory, is_structured, ids, has_checkpointer):
    name, field = ("City", "name") if is_structured else ("send_email", "to")
    agent = create_agent(
        Hosting(reply=script(*(calling(name, {field: place}) for place in ("Leeds", "York", "Hull")))),
        [StructuredTool.from_function(send_email, return_direct=True)],
        response_format=ToolStrategy(City) if is_structured else None,
        middleware=[MemoryMiddleware(memory, memory_model=None)],
        checkpointer=memory.checkpointer if has_checkpointer else None,
    )
    for id, place in zip(ids, ("Leeds", "York", "Hull"), strict=True):
        state = agent.invoke({"messages": [HumanMessage("Next", id=id)]}, config())
        assert place in state["messages"][-1].text
        assert state.get("structured_response") == (City(name=place) if is_structured else None)
    assert [message.type for message in memory.history("mei", "t1")] == ["human", "ai", "tool"] * 3


@pytest.mark.parametrize(("fails", "copies"), [(False, 2), (True, 1)])
def test_a_block_that_ends_in_a_result_is_retried_only_if_it_failed(memory, fails, copies):
    with suppress(ConnectionError), memory.turn("mei", "t1", "Next") as turn:
        turn.add(calling("send_email", {"to": "jo"}), ToolMessage("Sent.", tool_call_id="call_0"))
        if fails:
            raise ConnectionError
    with memory.turn("mei", "t1", "Next") as turn:
        turn.add(AIMessage("ok"))
    assert [message.text for message in memory.history("mei", "t1")].count("Next") == copies
