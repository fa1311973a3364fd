"""Pins the private names of LangGraph that turnkeep relies on."""

import asyncio
import time

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from turnkeep.langgraph_private import ERROR_CHANNEL, GraphRun, ambient_config, context_of, sort_new_checkpoints_after


@pytest.mark.parametrize("is_async", [False, True])
def test_a_node_reaches_its_run_and_hears_of_its_end(is_async):
    events = []

    class End(BaseCallbackHandler):
        def on_chain_error(self, error, *, run_id, **more):
            events.append(run_id)

    def node(state):
        run = GraphRun.current()
        events.extend([context_of(ambient_config()), "messages" in run.channels, run.id])
        assert run.input == {"messages": []}
        run.add_handler(End(), inherit=False)
        run.before_exit(lambda: events.append("exit"))
        raise KeyError

    saver, config = InMemorySaver(), {"configurable": {"thread_id": "t"}}
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(saver)
    with pytest.raises(KeyError):
        run = (graph.ainvoke if is_async else graph.invoke)({"messages": []}, config, context={"user_id": "mei"})
        asyncio.run(run)
    assert events == [{"user_id": "mei"}, True, events[2], "exit", events[2]]
    assert [channel for _, channel, _ in saver.get_tuple(config).pending_writes] == [ERROR_CHANNEL]
    assert GraphRun.current() is None


def test_new_checkpoint_ids_can_be_made_to_sort_after_one_from_the_future():
    now = uuid6()
    later = f"{int(now.hex[:8], 16) + 1:08x}{str(now)[8:]}"
    time.sleep(0.001)
    assert str(uuid6()) < later
    sort_new_checkpoints_after(later)
    assert str(uuid6()) > later
