"""Every test here runs against every front end."""

import pytest
from langchain.agents import create_agent
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from turnkeep import MemoryNodes, MemoryState, Policy, build_graph
from turnkeep.middleware import MemoryMiddleware


def own_graph(nodes, memory):
    graph = StateGraph(MemoryState).add_sequence([nodes.trim, nodes.summarize, nodes.recall, nodes.respond])
    graph.add_node(nodes.remember).add_node("tools", ToolNode(nodes.tools))
    graph.add_edge(START, "trim").add_edge("tools", "respond")
    graph.add_conditional_edges("respond", tools_condition, {"tools": "tools", END: "remember"})
    return graph.compile(memory.checkpointer, store=memory.store)


@pytest.fixture(params=["graph", "middleware", "nodes"])
def build(request):
    def build(model, memory, *, tools=(), memory_model=None, policy=None, **sizes):
        policy = policy or Policy(**sizes)
        if request.param == "graph":
            return build_graph(model, memory, tools=tools, policy=policy, memory_model=memory_model)
        if request.param == "nodes":
            return own_graph(MemoryNodes(model, memory, tools=tools, policy=policy, memory_model=memory_model), memory)
        middleware = MemoryMiddleware(memory, policy=policy, memory_model=memory_model)
        return create_agent(model, tools, middleware=[middleware], checkpointer=memory.checkpointer, store=memory.store)

    return build
