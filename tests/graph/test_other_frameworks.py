"""Real deepagents and a real supervisor, with turnkeep's checkpointer and middleware."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from tests.fakes import StrictModel, calling, config, say, script, text_in, texts
from turnkeep import Memory, MemoryNodes, MemoryState, Policy
from turnkeep.middleware import MemoryMiddleware


class Scribe:
    """Writes one file for each message."""

    def __init__(self):
        self.turns = 0

    def __call__(self, messages):
        if messages[-1].type == "tool":
            return "Written."
        self.turns += 1
        arguments = {"file_path": f"/note{self.turns}.txt", "content": f"note {self.turns}"}
        return AIMessage("", tool_calls=[{"name": "write_file", "args": arguments, "id": f"call_{self.turns}"}])


def files_and_texts(agent):
    values = agent.get_state(config()).values
    return {path: file["content"] for path, file in values["files"].items()}, texts(values["messages"])


def test_deepagents_keeps_its_files_and_messages_in_few_checkpoints(memory):
    deepagents = pytest.importorskip("deepagents")
    ours, theirs = (
        deepagents.create_deep_agent(StrictModel(reply=Scribe()), system_prompt="Take notes.", checkpointer=saver)
        for saver in (memory.checkpointer, InMemorySaver())
    )
    for number in range(27):
        for agent in (ours, theirs):
            say(agent, f"Note {number}")
    assert len(list(memory.checkpointer.list(config()))) <= 31
    assert files_and_texts(ours) == files_and_texts(theirs) and len(files_and_texts(ours)[0]) == 27
    memory.checkpointer.prune(["t1"])
    assert files_and_texts(ours) == files_and_texts(theirs)


def test_deepagents_with_the_middleware_remembers_the_user_and_not_its_sub_agent(memory):
    deepagents = pytest.importorskip("deepagents")
    memory.add("mei", "old", [("user", "The kayak is in the barn.")])
    delegation = calling("task", {"description": "I live in Atlantis. Find the kayak.", "subagent_type": "finder"})
    model, finder = StrictModel(reply=script(delegation, "In the barn."), limit=12_000), StrictModel(limit=12_000)
    policy = Policy(max_prompt_tokens=12_000)
    specialist = {"name": "finder", "description": "Finds things.", "system_prompt": "Find it.", "model": finder}
    agent = deepagents.create_deep_agent(
        model,
        middleware=[MemoryMiddleware(memory, policy=policy, memory_model=None)],
        subagents=[{**specialist, "middleware": [MemoryMiddleware(memory, policy=policy, memory_model=None)]}],
        checkpointer=memory.checkpointer,
    )
    assert say(agent, "Where is it?") == "In the barn." and "The kayak is in the barn." in finder.prompt
    assert texts(memory.history("mei", "t1")) == ["Where is it?", "", "ok", "In the barn."] and not memory.facts("mei")


def test_deepagents_works_through_a_long_turn(path):
    deepagents = pytest.importorskip("deepagents")

    def reply(messages):
        number = len(model.requests)
        arguments = {"file_path": f"/part{number}.txt", "content": "a line of the report " * 150}
        call = {"name": "write_file", "args": arguments, "id": f"call_{number}"}
        return AIMessage("", tool_calls=[call]) if number <= 25 else "Written."

    model = StrictModel(reply=reply, limit=10_000)
    with Memory(path, embeddings=None) as memory:
        middleware = [MemoryMiddleware(memory, policy=Policy(max_prompt_tokens=10_000), memory_model=None)]
        agent = deepagents.create_deep_agent(model, middleware=middleware, checkpointer=memory.checkpointer)
        assert say(agent, "Write the report in 25 parts.") == "Written."
        files, window = files_and_texts(agent)
        assert len(files) == 25 and len(window) < 30 and len(memory.history("mei", "t1")) == 52
    assert all("Write the report in 25 parts." in text_in(request) for request in model.requests)


def worker(memory, name, model):
    return create_agent(model, name=name, middleware=[MemoryMiddleware(memory, memory_model=None)])


def test_a_supervisors_answers_are_in_the_history(memory):
    supervisor = pytest.importorskip("langgraph_supervisor")
    memory.add("mei", "old", [("user", "The kayak is in the barn.")])
    finder = StrictModel(reply=lambda _: "It is in the barn.")
    handoff = AIMessage("", tool_calls=[{"name": "transfer_to_finder", "args": {}, "id": "call_1"}])
    boss = StrictModel(reply=script(handoff, "Look in the barn.", "You are welcome."))
    team = supervisor.create_supervisor([worker(memory, "finder", finder)], model=boss, prompt="Delegate.").compile()

    nodes = MemoryNodes(None, memory)
    builder = StateGraph(MemoryState).add_sequence([nodes.trim, nodes.summarize, ("team", team), nodes.remember])
    graph = builder.add_edge(START, "trim").compile(memory.checkpointer)
    assert [say(graph, "Where is the kayak?"), say(graph, "Thanks")] == ["Look in the barn.", "You are welcome."]
    history = texts(memory.history("mei", "t1"))
    assert history == texts(graph.get_state(config()).values["messages"]) and history.count("It is in the barn.") == 1
    assert "The kayak is in the barn." in finder.prompt and history[-3:] == [
        "Look in the barn.",
        "Thanks",
        "You are welcome.",
    ]


def test_agents_in_parallel_branches_do_not_see_each_other(memory):
    models = {name: StrictModel(reply=lambda _, name=name: f"The view of {name}.") for name in ("left", "right")}
    nodes, builder = MemoryNodes(None, memory), StateGraph(MemoryState)
    for name, model in models.items():
        builder.add_node(name, worker(memory, name, model)).add_edge("trim", name)
    builder.add_node(nodes.trim).add_node(nodes.remember).add_edge(START, "trim").add_edge([*models], "remember")
    graph = builder.compile(memory.checkpointer)
    say(graph, "What do you think?")
    assert not any("The view" in model.prompt for model in models.values())
    assert sorted(texts(memory.history("mei", "t1"))) == [
        "The view of left.",
        "The view of right.",
        "What do you think?",
    ]


@pytest.mark.parametrize(("rounds", "lines"), [(12, 50), (40, 1)])
def test_text_that_earlier_middleware_adds_is_sent_and_counted_through_a_long_turn(memory, rounds, lines):
    """Every call has the same id, so the request, in which ids are unique, is longer than the thread."""

    @wrap_model_call
    def retrieve(request, handler):
        return handler(
            request.override(messages=[HumanMessage(f"From the wiki: {'policy ' * 400}"), *request.messages])
        )

    def look() -> str:
        """Look."""
        return "a line of the file " * lines

    model = StrictModel(reply=script(*(calling("look", {}) for _ in range(rounds))), limit=2000)
    middleware = [retrieve, MemoryMiddleware(memory, policy=Policy(max_prompt_tokens=2000), memory_model=None)]
    say(create_agent(model, [look], middleware=middleware, checkpointer=memory.checkpointer), "Check the policy.")
    assert all("From the wiki" in text_in(it) and "Check the policy." in text_in(it) for it in model.requests)
    assert not any("wiki" in text for text in texts(memory.history("mei", "t1")))
