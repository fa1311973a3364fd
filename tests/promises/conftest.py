"""Every test here runs against both front ends."""

import pytest
from langchain.agents import create_agent

from turnkeep import Policy, build_graph
from turnkeep.middleware import MemoryMiddleware


@pytest.fixture(params=["graph", "middleware"])
def build(request):
    def build(model, memory, *, tools=(), memory_model=None, policy=None, **sizes):
        policy = policy or Policy(**sizes)
        if request.param == "graph":
            return build_graph(model, memory, tools=tools, policy=policy, memory_model=memory_model)
        middleware = MemoryMiddleware(memory, policy=policy, memory_model=memory_model)
        return create_agent(model, tools, middleware=[middleware], checkpointer=memory.checkpointer, store=memory.store)

    return build
