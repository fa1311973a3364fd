"""Every test here runs against every front end, but one marked `langgraph` needs a graph's own features.

Over HTTP it runs against a server in this process, and against two other processes that take its requests in turn.
"""

from contextlib import closing
from dataclasses import replace
from functools import partial

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tests.fakes import tokens
from tests.promises.over_http import Host, HttpLoop, other_processes
from tests.server.serving import KEY
from turnkeep import Memory, MemoryNodes, MemoryState, Policy, build_graph
from turnkeep.middleware import MemoryMiddleware
from turnkeep.policy import policy_for_run


def own_graph(nodes, memory):
    graph = StateGraph(MemoryState).add_sequence([nodes.trim, nodes.summarize, nodes.recall, nodes.respond])
    graph.add_node(nodes.remember).add_node("tools", ToolNode(nodes.tools))
    graph.add_edge(START, "trim").add_edge("tools", "respond")
    graph.add_conditional_edges("respond", tools_condition, {"tools": "tools", END: "remember"})
    return graph.compile(memory.checkpointer, store=memory.store)


class SdkLoop:
    """The tool loop that a user of `Memory.turn` writes, behind the `invoke` and `ainvoke` of a graph."""

    def __init__(self, model, memory, tools, **options):
        tools = [each if isinstance(each, BaseTool) else tool(each) for each in tools]
        self.schemas = [convert_to_openai_tool(each) for each in tools]
        self.model, self.tools = model.bind(tools=self.schemas), {each.name: each for each in tools}
        self.memory, self.options = memory, options

    def open(self, given, config):
        ids = ensure_config(config)["configurable"]
        place = {name: ids[name] for name in ("space", "private") if name in ids}
        options = {**self.options, "policy": replace(policy_for_run(self.options["policy"], ids), token_counter=tokens)}
        return self.memory.turn(
            ids["user_id"], ids["thread_id"], given["messages"], tools=self.schemas, **place, **options
        )

    def invoke(self, given, config=None):
        with self.open(given, config) as turn:
            while True:
                turn.add(reply := self.model.invoke(turn.messages))
                if not reply.tool_calls:
                    return {"messages": [reply]}
                turn.add(*(self.tools[call["name"]].invoke(call, config) for call in reply.tool_calls))

    async def ainvoke(self, given, config=None):
        async with self.open(given, config) as turn:
            while True:
                turn.add(reply := await self.model.ainvoke(turn.messages))
                if not reply.tool_calls:
                    return {"messages": [reply]}
                turn.add(*[await self.tools[call["name"]].ainvoke(call, config) for call in reply.tool_calls])


NOT_OVER_HTTP = (
    # There, system messages are their request's prompt, and the thread keeps none. See tests/server.
    "test_random_conversations",
    "test_a_threads_system_messages_join_the_first_and_outlast_cuts",
    "test_a_failed_input_of_several_messages_is_kept_once",
    "test_only_what_is_new_is_added",
    "test_a_client_need_not_know_of_tool_rounds_and_may_change_its_system_message",
    # A client's tool runs between two requests, so no turn is inside another.
    "test_a_sub_agent_answers_within_its_budget_and_is_not_the_user",
    "test_a_sub_agents_long_turn_keeps_its_task_and_stores_nothing",
    "test_an_agent_on_another_thread_is_stored_in_the_place_of_the_turn_that_called_it",
    # The model shares the caller's event loop, or the input is of a Python type. See tests/server.
    "test_waiting_turns_hold_no_threads",
    "test_cancelling_a_run_cancels_its_request",
    "test_a_bad_space_or_flag_is_refused",
    # Ctrl-C reaches the client, and the server sees a disconnect. See tests/server.
    "test_in_the_model_or_a_tool",
    "test_at_random_points",
    "test_a_turn_whose_event_loop_was_stopped_gives_way",
)
NOT_IN_OTHER_PROCESSES = (
    # They give their Memory options, or their model an async form, which cannot follow to another process.
    "test_a_backlog_whose_model_is_gone_goes_to_the_memorys_own_or_nowhere",
    "test_expired_threads_and_facts_are_never_shown",
    "test_a_private_thread_that_expires_is_still_private_and_in_its_space",
    "test_async_turns_on_different_threads_do_not_queue_for_a_small_pool",
    "test_an_async_only_model_answers_and_summarises",
)


def pytest_generate_tests(metafunc):
    if "build" not in metafunc.fixturenames:
        return
    ends, name = ["graph", "middleware", "nodes"], metafunc.function.__name__
    if not metafunc.definition.get_closest_marker("langgraph"):
        ends.append("sdk")
        if name not in NOT_OVER_HTTP:
            ends.append("http")
            if name not in NOT_IN_OTHER_PROCESSES and "url" in metafunc.fixturenames:
                ends.append(pytest.param("two_servers", marks=pytest.mark.services))
    metafunc.parametrize("build", ends, indirect=True)


@pytest.fixture(scope="session")
def client():
    with openai.OpenAI(base_url="http://127.0.0.1/unset", api_key=KEY, max_retries=0) as client:
        yield client


@pytest.fixture(scope="session")
def host():
    with closing(Host()) as host:
        yield host


@pytest.fixture(scope="session")
def other_hosts():
    with other_processes(2) as found:
        yield found


@pytest.fixture
def http(host):
    yield lambda memory, model, **options: [host.mount(memory, model, **options)]
    host.clear()


@pytest.fixture
def two_servers(other_hosts, url, monkeypatch):
    """Two more processes open the test's database. `flush` waits for their backlogs too."""
    (hosts, relayed), flush = other_hosts, Memory.flush
    monkeypatch.setattr(Memory, "flush", lambda memory: all([*(host.flush() for host in hosts), flush(memory)]))

    def mount(memory, model, memory_model, policy):
        return [host.mount(url, relayed(model), memory_model=relayed(memory_model), policy=policy) for host in hosts]

    yield mount
    for host in hosts:
        host.clear()


@pytest.fixture
def build(request):
    def build(model, memory, *, tools=(), memory_model=None, policy=None, **sizes):
        policy = policy or Policy(**sizes)
        if request.param == "graph":
            return build_graph(model, memory, tools=tools, policy=policy, memory_model=memory_model)
        if request.param == "sdk":
            return SdkLoop(model, memory, tools, policy=policy, memory_model=memory_model)
        if request.param in ("http", "two_servers"):
            mount = partial(request.getfixturevalue(request.param), memory, model, memory_model=memory_model)
            return HttpLoop(request.getfixturevalue("client"), mount, model, tools, policy)
        if request.param == "nodes":
            return own_graph(MemoryNodes(model, memory, tools=tools, policy=policy, memory_model=memory_model), memory)
        middleware = MemoryMiddleware(memory, policy=policy, memory_model=memory_model)
        return create_agent(model, tools, middleware=[middleware], checkpointer=memory.checkpointer, store=memory.store)

    return build
