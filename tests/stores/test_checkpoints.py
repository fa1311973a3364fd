"""Any graph has the same state on turnkeep's checkpointer as on `InMemorySaver`, which deletes nothing."""

import asyncio
import operator
import os
import subprocess
import sys
from random import Random
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Overwrite, interrupt

from tests.fakes import config
from turnkeep import Memory


def extended(items, writes):
    return [*items, *(item for write in writes for item in write)]


class Shared(TypedDict, total=False):
    turn: int
    seen: Annotated[list, operator.add]


class Private(Shared, total=False):
    often: Annotated[list, DeltaChannel(extended, snapshot_frequency=4)]
    seldom: Annotated[list, DeltaChannel(extended, snapshot_frequency=1000)]
    plain: Annotated[list, operator.add]


def random_node(random, name):
    """Writes to a few channels on some turns, and reports all that it read, so that lost state shows in the root's."""
    seed = random.random()

    def node(state):
        dice = Random(f"{seed} {state['turn']}")
        mark = f"{name}{state['turn']}"
        if dice.random() < 0.08:
            mark += interrupt(name)
        update = {channel: [mark] for channel in ("often", "seldom", "plain") if dice.random() < 0.6}
        if name.endswith("last") and dice.random() < 0.1:
            update["often"] = Overwrite([mark])
        read = [state.get(channel, []) for channel in ("often", "seldom", "plain")]
        return {**update, "seen": [hash(repr(read))]}

    return node


def random_graph(random, name="", depth=0):
    """Parallel branches, of which some are subgraphs that run only on a few turns."""
    builder = StateGraph(Private)
    builder.add_node("last", random_node(random, f"{name}last")).add_edge("last", END)
    periods = {f"{name}{letter}": random.choice([1, 1, 2, 9]) for letter in "abc"[: random.randint(1, 3 - depth)]}
    for branch in periods:
        if depth < 2 and random.random() < 0.5:
            inner = random_graph(random, branch, depth + 1).compile(checkpointer=random.choice([True, True, None]))
            builder.add_node(branch, calling(inner))
        else:
            builder.add_node(branch, random_node(random, branch))
        builder.add_edge(branch, "last")
    return builder.add_conditional_edges(
        START, lambda state: [branch for branch, period in periods.items() if state["turn"] % period == 0] or "last"
    )


def calling(inner):
    return lambda state: {"seen": inner.invoke({"turn": state["turn"]})["seen"][-1:]}


def act(graph, dice, turn):
    """Runs, resumes, edits or forks the thread, and returns the values of its newest checkpoint."""
    durability, choice = dice.choice(["sync", "async", "exit"]), dice.random()
    state = graph.get_state(config())
    if state.interrupts:
        graph.invoke(Command(resume={each.id: "!" for each in state.interrupts}), config(), durability=durability)
    elif choice < 0.1 and turn:
        graph.update_state(config(), {"seldom": ["edit"], "often": ["edit"]}, as_node="last")
    elif choice < 0.25 and len(history := list(graph.get_state_history(config(), limit=2))) == 2:
        graph.invoke({"turn": turn}, history[1].config, durability=durability)
    else:
        graph.invoke({"turn": turn}, config(), durability=durability)
    return graph.get_state(config()).values


@pytest.mark.parametrize("seed", range(int(os.environ.get("TURNKEEP_TEST_GRAPHS", "5"))))
def test_a_random_graph_has_the_same_states_as_on_a_saver_that_keeps_all(url, seed):
    random = Random(seed)
    builder, keep = random_graph(random), random.choice([2, 3, 6])
    with Memory(url, embeddings=None, keep_checkpoints=keep) as memory:
        ours, theirs = builder.compile(memory.checkpointer), builder.compile(InMemorySaver())
        for turn in range(20):
            assert act(ours, Random(f"{seed} {turn}"), turn) == act(theirs, Random(f"{seed} {turn}"), turn)
        kept = [state.values for state in ours.get_state_history(config())]
        assert kept == [state.values for state in theirs.get_state_history(config(), limit=len(kept))]
        assert keep <= len(kept) <= keep * 3 // 2 + 1


@pytest.mark.parametrize("seed", range(100, 100 + int(os.environ.get("TURNKEEP_TEST_GRAPHS", "3"))))
@pytest.mark.parametrize("foreign", [None, InMemorySaver])
def test_pruning_and_copying_leave_the_latest_state_whole(url, seed, foreign):
    builder = random_graph(Random(seed))
    with Memory(url, embeddings=None, checkpointer=foreign and foreign()) as memory:
        ours, theirs = builder.compile(memory.checkpointer), builder.compile(InMemorySaver())
        for turn in range(12):
            for graph in (ours, theirs):
                waiting = graph.get_state(config()).interrupts
                graph.invoke(
                    Command(resume={each.id: "!" for each in waiting}) if waiting else {"turn": turn}, config()
                )
            if turn % 3 == 2:
                memory.checkpointer.prune(["t1"])
                assert len(list(ours.get_state_history(config()))) == 1
            assert ours.get_state(config()).values == theirs.get_state(config()).values
        memory.checkpointer.copy_thread("t1", "t2")
        assert asyncio.run(ours.aget_state(config("t2"))).values == theirs.get_state(config()).values


def test_a_subgraph_keeps_its_state_however_long_it_idles(url):
    inner = StateGraph(Private).add_node("note", lambda state: {"seldom": [1], "seen": [len(state["seldom"])]})
    outer = StateGraph(Shared).add_node("inner", calling(inner.add_edge(START, "note").compile(checkpointer=True)))
    outer.add_conditional_edges(START, lambda state: "inner" if state["turn"] else END)
    with Memory(url, embeddings=None, keep_checkpoints=3) as memory:
        graph = outer.compile(memory.checkpointer)
        for turn in [1] * 15 + [0] * 8 + [1]:
            result = graph.invoke({"turn": turn}, config())
        assert result["seen"] == list(range(16))
        assert len(list(memory.checkpointer.list(config()))) < 12


STRICT = """
import sys
from typing import Annotated, TypedDict
from langgraph.channels import DeltaChannel
from langgraph.graph import START, StateGraph
from pydantic import BaseModel
from turnkeep import Memory

class Plan(BaseModel):
    step: int

class State(TypedDict):
    note: str
    plan: Plan
    plans: Annotated[list[Plan], DeltaChannel(lambda old, writes: old + [it for each in writes for it in each])]

with Memory(sys.argv[1], embeddings=None, keep_checkpoints=2) as memory:
    builder = StateGraph(State).add_node("keep", lambda state: {"plans": [state["plan"]]}).add_edge(START, "keep")
    graph, config = builder.compile(memory.checkpointer), {"configurable": {"thread_id": "t1", "user_id": "mei"}}
    for step in range(4):
        graph.invoke({"plan": Plan(step=step), "note": "heliotrope"}, config)
    memory.checkpointer.prune(["t1"])
    memory.forget("mei", text="heliotrope")
    values = graph.get_state(config).values
    assert values == {"note": "[…]", "plan": Plan(step=3), "plans": [Plan(step=step) for step in range(4)]}, values
"""


def test_a_strict_serializer_gives_back_the_types_of_the_state(url):
    environment = {**os.environ, "LANGGRAPH_STRICT_MSGPACK": "true"}
    run = subprocess.run([sys.executable, "-c", STRICT, url], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
