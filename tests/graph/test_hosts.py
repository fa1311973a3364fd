"""Living in someone else's application: its tools, state, middleware, older threads, forks and clock."""

import sqlite3
import subprocess
import sys
import threading
from types import SimpleNamespace
from typing import NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

from tests.fakes import StrictModel, calling, config, request_tokens, say, script, texts
from turnkeep import Memory, MemoryNodes, MemoryState, OwnershipError, Policy, UsageError, build_graph
from turnkeep.memory import services_of
from turnkeep.middleware import MemoryMiddleware


def agent_with(model, memory, *before, policy=None, **options):
    middleware = MemoryMiddleware(memory, policy=policy or Policy(), memory_model=None)
    return create_agent(model, middleware=[*before, middleware], checkpointer=memory.checkpointer, **options)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("front", ["graph", "middleware"])
def test_the_applications_own_read_message_tool_is_left_alone(memory, front):
    tools = [tool("read_message", description="Read mail.")(lambda: "Dear Mei " * 3000)]
    model = StrictModel(reply=script(calling("read_message", {})))
    say(
        build_graph(model, memory, tools=tools) if front == "graph" else agent_with(model, memory, tools=tools), "Mail?"
    )
    assert "Dear Mei" in model.prompt and "read_message(" not in model.prompt


def test_the_applications_own_summary_key_is_left_alone(memory):
    class Ticket(AgentState):
        summary: NotRequired[str]

    class Case(MemoryState):
        summary: str

    model, policy = StrictModel(), Policy(max_turns=0, recall=False)
    nodes = MemoryNodes(model, memory, policy=policy, memory_model=None)
    steps = StateGraph(Case).add_sequence([nodes.trim, nodes.summarize, nodes.recall, nodes.respond, nodes.remember])
    own_graph = steps.add_edge(START, "trim").compile(memory.checkpointer)
    for thread, graph in enumerate([agent_with(model, memory, policy=policy, state_schema=Ticket), own_graph]):
        graph.invoke({"messages": "The printer jams.", "summary": "Ticket 7"}, config(thread))
        assert graph.invoke({"messages": "Well?"}, config(thread))["summary"] == "Ticket 7"
        assert "printer" in model.requests[-1][0].text and "Ticket 7" not in model.prompt


def test_what_earlier_middleware_adds_to_a_request_is_sent_and_counted_but_not_stored(memory):
    @wrap_model_call
    def retrieve(request, handler):
        *earlier, question = request.messages
        found = question.model_copy(update={"content": f"Manual: hold the red key. {question.text}"})
        added = [SystemMessage("Cite the manual."), HumanMessage("Page 4. " * 300)]
        return handler(request.override(messages=[*earlier, *added, found]))

    model = StrictModel(limit=1500)
    agent = agent_with(model, memory, retrieve, policy=Policy(max_prompt_tokens=1500))
    for _ in range(2):
        say(agent, "How do I reset it?")
    assert all(text in model.prompt for text in ("red key", "Cite the manual.", "Page 4."))
    assert texts(memory.history("mei", "t1")) == ["How do I reset it?", "ok"] * 2


def test_an_approval_that_other_middleware_asks_for_does_not_hold_the_thread(memory):
    model, tools = StrictModel(reply=script(calling("pay", {}))), [tool("pay", description="Pay.")(lambda: "PAID")]
    agent = agent_with(model, memory, HumanInTheLoopMiddleware({"pay": True}), tools=tools)
    assert "__interrupt__" in agent.invoke({"messages": "Pay"}, config())
    assert not services_of(memory).db.query("SELECT 1 FROM leases WHERE name = 'turn:t1'")
    assert say(agent, "Never mind") == "ok" and "PAID" not in model.prompt


@pytest.mark.parametrize("user", [None, ""])
def test_an_empty_user_is_not_the_application(memory, user):
    graph = build_graph(StrictModel(), memory)
    say(graph, "private")
    with pytest.raises(UsageError, match="user_id is missing"):
        graph.get_state(config(user=user))
    with pytest.raises(UsageError, match="user_id is missing"):
        graph.update_state(config(user=user), {"messages": [("user", "hi")]})
    assert texts(graph.get_state({"configurable": {"thread_id": "t1"}}).values["messages"]) == ["private", "ok"]


def test_a_thread_from_before_turnkeep_belongs_to_the_user_in_its_checkpoints(path):
    saver = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    say(create_agent(StrictModel(), system_prompt="Hi.", checkpointer=saver), "private", user="alice")
    with Memory(path, embeddings=None, checkpointer=saver) as memory:
        for agent in (agent_with(StrictModel(), memory), build_graph(StrictModel(), memory)):
            with pytest.raises(OwnershipError):
                next(agent.stream({"messages": "hi"}, config(user="bob"), stream_mode="values"))
        with pytest.raises(OwnershipError):
            memory.add("bob", "t1", ["hi"])
        say(agent_with(StrictModel(), memory), "again", user="alice")
        assert texts(memory.history("alice", "t1")) == ["private", "ok", "again", "ok"]


@pytest.mark.services
@pytest.mark.parametrize(
    "run",
    [
        config(user="mei", langgraph_auth_user=SimpleNamespace(identity="eve")),
        {**config(user="eve"), "metadata": {"user_id": "mei"}},
    ],
    ids=["claimed by a client", "given for tracing"],
)
def test_another_name_in_a_runs_first_checkpoint_does_not_take_its_thread(postgres, run):
    """LangGraph saves that checkpoint in the background, so a node may read it before it can see the thread's owner."""
    saved, read = threading.Event(), threading.Event()

    class SlowSaver(InMemorySaver):
        def put(self, *arguments):
            place = super().put(*arguments)
            saved.set()
            read.wait(1)  # a node that waits for the user's lock reads nothing meanwhile
            return place

        def list(self, *arguments, **options):
            if found := [*super().list(*arguments, **options)]:
                read.set()
            return iter(found)

    def wait(state):
        assert saved.wait(30)

    with Memory(postgres, embeddings=None, checkpointer=SlowSaver()) as memory:
        nodes = MemoryNodes(StrictModel(), memory, memory_model=None)
        graph = StateGraph(MemoryState).add_sequence([wait, nodes.respond]).add_edge(START, "wait")
        graph.compile(memory.checkpointer).invoke({"messages": [("user", "hi")]}, run)
        assert texts(memory.history("eve", "t1")) == ["hi", "ok"] and not memory.threads("mei")


@pytest.mark.parametrize(
    ("error", "budget"), [("prompt is too long", 8000), ("maximum context length is 4000 tokens", 3000)]
)
def test_only_a_limit_that_the_provider_states_is_shared(memory, error, budget):
    graph = build_graph(StrictModel(reply=script(RuntimeError(error))), memory, memory_model=None)
    say(graph, "word " * 300)
    say(graph, "hi", "t2", "other")
    assert memory.context("other", "t2").budget == budget


class OllamaByUrl(StrictModel):
    openai_api_base: str = "http://localhost:11434/v1"


class ChatOllama(StrictModel):
    num_ctx: int | None = None

    @property
    def _llm_type(self):
        return "chat-ollama"


@pytest.mark.parametrize(
    ("model", "policy", "budget"),
    [
        (OllamaByUrl(), Policy(), 3000),
        (ChatOllama(), Policy.buffer(), 3000),
        (ChatOllama(num_ctx=32768), Policy(), 8000),
        (ChatOllama(), Policy(max_prompt_tokens=8000), 8000),
        (StrictModel(), Policy(), 8000),
    ],
)
def test_ollamas_window_lowers_a_budget_that_was_not_given(memory, model, policy, budget):
    say(build_graph(model, memory, policy=policy, memory_model=None), "word " * 9000)
    assert budget * 0.5 < request_tokens(model.requests[-1]) <= memory.context("mei", "t1").budget == budget


def test_compact_summarises_under_a_policy_that_does_not(memory):
    model = StrictModel()
    graph = build_graph(model, memory, policy=Policy.buffer(), memory_model=None)
    for text in ("The kayak is in the barn.", "two"):
        say(graph, text)
    assert "barn" in graph.compact(config())
    say(graph, "three")
    assert "barn" in model.requests[-1][0].text and texts(model.requests[-1][1:]) == ["two", "ok", "three"]


def test_feedback_on_a_message_reaches_the_history(memory):
    graph = build_graph(StrictModel(), memory)
    reply = graph.invoke({"messages": "hi"}, config())["messages"][-1]
    graph.update_state(config(), {"messages": [reply.model_copy(update={"additional_kwargs": {"stars": 5}})]})
    say(graph, "more")
    assert memory.history("mei", "t1")[1].additional_kwargs["stars"] == 5


def test_added_messages_go_to_the_memory_model_unless_told_otherwise(url):
    reader = StrictModel(reply=lambda _: '{"facts": []}')
    with Memory(url, embeddings=None, memory_model=reader) as memory:
        memory.add("mei", "t1", ["My diary is about walruses."], extract=False)
        memory.add("mei", "t2", ["My blog is about herons."])
        memory.flush()
    assert "herons" in reader.prompt and "walruses" not in str(reader.requests)


def test_a_forked_child_runs_async_turns_and_keeps_them_after_its_parent_closes(path):
    python(f"""import asyncio, os
from turnkeep import Memory, build_graph
def say(memory, text):
    asyncio.run(build_graph(None, memory).ainvoke({{"messages": text}}, {config()!r}))
memory, (closed, tell) = Memory({path!r}, embeddings=None), os.pipe()
say(memory, "parent")
if not (child := os.fork()):
    os.read(closed, 1)
    say(memory, "inherited")
    say(Memory({path!r}, embeddings=None), "new")
    os._exit(0)
memory.close()
os.write(tell, b"x")
assert os.waitpid(child, 0)[1] == 0""")
    with Memory(path, embeddings=None) as memory:
        assert texts(memory.history("mei", "t1"))[::2] == ["parent", "inherited", "new"]


def test_order_follows_what_was_written_when_the_clock_goes_back(path):
    python(f"""import time
time.time, time.time_ns = (lambda now=time.time: now() + 300), (lambda now=time.time_ns: now() + 300 * 10**9)
from turnkeep import Memory, build_graph
with Memory({path!r}, embeddings=None) as memory:
    build_graph(None, memory).invoke({{"messages": "I live in Oslo."}}, {config()!r})""")
    with Memory(path, embeddings=None) as memory:
        graph = build_graph(StrictModel(), memory, memory_model=None)
        graph.invoke({"messages": "I live in Lima."}, config(), interrupt_before=["respond"])
        graph.invoke(None, config())
        assert texts(memory.history("mei", "t1"))[2:] == ["I live in Lima.", "ok"]
        assert [fact.text for fact in memory.facts("mei")] == ["I live in Oslo", "I live in Lima"]
