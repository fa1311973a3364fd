"""Every test here runs against every front end, but one marked `langgraph` needs a graph's own features."""

from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from tests.fakes import tokens
from turnkeep import MemoryNodes, MemoryState, Policy, build_graph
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


def pytest_generate_tests(metafunc):
    if "build" in metafunc.fixturenames:
        has_no_graph = [] if metafunc.definition.get_closest_marker("langgraph") else ["sdk"]
        metafunc.parametrize("build", ["graph", "middleware", "nodes", *has_no_graph], indirect=True)


@pytest.fixture
def build(request):
    def build(model, memory, *, tools=(), memory_model=None, policy=None, **sizes):
        policy = policy or Policy(**sizes)
        if request.param == "graph":
            return build_graph(model, memory, tools=tools, policy=policy, memory_model=memory_model)
        if request.param == "sdk":
            return SdkLoop(model, memory, tools, policy=policy, memory_model=memory_model)
        if request.param == "nodes":
            return own_graph(MemoryNodes(model, memory, tools=tools, policy=policy, memory_model=memory_model), memory)
        middleware = MemoryMiddleware(memory, policy=policy, memory_model=memory_model)
        return create_agent(model, tools, middleware=[middleware], checkpointer=memory.checkpointer, store=memory.store)

    return build
