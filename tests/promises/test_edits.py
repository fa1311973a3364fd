"""Interrupts, forks and edits work, and what was edited away no longer stands."""

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from tests.fakes import StrictModel, calling, config, say, script, texts
from turnkeep import Memory


def recalled(memory, query):
    return memory.recall("mei", query, max_tokens=500).text


def as_mei(snapshot):
    return {"configurable": {**snapshot.config["configurable"], "user_id": "mei"}}


@pytest.mark.langgraph
def test_an_interrupt_resumes_after_a_restart_with_what_was_recalled(build, url):
    @tool
    def book() -> str:
        """Book a table."""
        return f"booked: {interrupt('Sure?')}"

    model = StrictModel(reply=script(calling("book", {})))
    with Memory(url, embeddings=None) as memory:
        memory.add("mei", "old", [("user", "The best table is by the aquarium.")])
        assert "__interrupt__" in build(model, memory, tools=[book]).invoke({"messages": "Book a table"}, config())
    with Memory(url, embeddings=None) as memory:
        build(model, memory, tools=[book]).invoke(Command(resume="yes"), config())
        assert texts(memory.history("mei", "t1")) == ["Book a table", "", "booked: yes", "ok"]
    assert "aquarium" in model.prompt


@pytest.mark.langgraph
def test_a_fork_retires_the_other_branch_until_it_is_taken_up_again(build, memory):
    agent = build(StrictModel(), memory)
    say(agent, "Hello")
    before = agent.get_state(config())
    say(agent, "I live in Oslo.")
    oslo = agent.get_state(config())
    agent.invoke({"messages": [("user", "I keep bees.")]}, as_mei(before))
    assert texts(memory.history("mei", "t1")) == ["Hello", "ok", "I keep bees.", "ok"]
    assert "Oslo" not in recalled(memory, "Oslo") + str(memory.facts("mei"))

    agent.invoke({"messages": [("user", "Back again")]}, as_mei(oslo))
    assert texts(memory.history("mei", "t1"))[::2] == ["Hello", "I live in Oslo.", "Back again"]
    assert "Oslo" in recalled(memory, "Oslo") and "Oslo" in str(memory.facts("mei"))
    assert "bees" not in recalled(memory, "bees")


@pytest.mark.langgraph
def test_a_reply_is_regenerated_from_the_step_before_it(build, memory):
    agent = build(StrictModel(reply=script("a walrus", "a heron")), memory)
    agent.invoke({"messages": [("user", "Name an animal")]}, config(), durability="sync")
    step = next(state for state in agent.get_state_history(config()) if state.next in (("respond",), ("model",)))
    agent.invoke(None, as_mei(step))
    assert texts(memory.history("mei", "t1")) == ["Name an animal", "a heron"]
    assert "walrus" not in recalled(memory, "walrus")


@pytest.mark.langgraph
def test_update_state_edits_and_removes_at_once(build, memory):
    model = StrictModel(reply=script("Fjords!"))
    agent = build(model, memory)
    question, reply = agent.invoke({"messages": [("user", "I live in Oslo.")]}, config())["messages"]
    agent.update_state(
        config(), {"messages": [HumanMessage("I live in Lima.", id=question.id), RemoveMessage(reply.id)]}
    )
    assert texts(memory.history("mei", "t1")) == ["I live in Lima."]
    assert [fact.text for fact in memory.facts("mei", history=True)] == ["I live in Lima"]
    say(agent, "Oslo fjords or Lima?", "t2")
    assert "live in Lima" in model.prompt and "live in Oslo" not in model.prompt and "Fjords!" not in model.prompt


@pytest.mark.langgraph
def test_a_fork_from_before_a_cut_drops_the_summary_of_the_other_branch(build, memory):
    model = StrictModel()
    agent = build(model, memory, max_turns=1)
    say(agent, "Start here.")
    start = agent.get_state(config())
    say(agent, "The walrus is blue.")
    agent.invoke({"messages": [("user", "More."), ("assistant", "ok"), ("user", "And more.")]}, config())
    assert "walrus" in memory.threads("mei")[0].summary
    agent.invoke({"messages": [("user", "What colour is it?")]}, as_mei(start))
    assert "walrus" not in model.prompt + recalled(memory, "walrus") and "Start here." in model.prompt


@pytest.mark.langgraph
def test_clearing_the_window_from_a_run_loses_nothing(build, memory):
    model = StrictModel()
    agent = build(model, memory, summarize=False, recall=False)
    say(agent, "one")
    agent.invoke({"messages": [RemoveMessage("__remove_all__"), ("user", "two")]}, config())
    assert texts(model.requests[-1][1:]) == ["two"]
    assert texts(memory.history("mei", "t1")) == ["one", "ok", "two", "ok"]


@pytest.mark.langgraph
def test_sending_the_whole_transcript_again_with_its_ids_adds_no_copies(build, memory):
    agent = build(StrictModel(), memory, max_turns=1)
    for number in range(5):
        agent.invoke({"messages": [*memory.history("mei", "t1"), ("user", f"m{number}")]}, config())
    assert texts(memory.history("mei", "t1"))[::2] == ["m0", "m1", "m2", "m3", "m4"]
    assert len(agent.get_state(config()).values["messages"]) == 4


@pytest.mark.langgraph
def test_only_recent_checkpoints_are_kept(build, url):
    with Memory(url, embeddings=None, keep_checkpoints=3) as memory:
        agent = build(StrictModel(), memory)
        for number in range(6):
            say(agent, f"m{number}")
        assert len(list(agent.get_state_history(config()))) == 3
        assert len(agent.get_state(config()).values["messages"]) == 12


@pytest.mark.langgraph
def test_switching_between_branches_that_were_cut_restores_each_whole(build, url):
    with Memory(url, embeddings=None, keep_checkpoints=200) as memory:
        agent, tips = build(StrictModel(), memory, max_turns=2), {}
        say(agent, "root")
        root = agent.get_state(config())
        for branch in "ab":
            agent.invoke({"messages": f"{branch}0"}, as_mei(root))
            for number in range(1, 6):
                say(agent, f"{branch}{number}")
            tips[branch] = agent.get_state(config())
        for branch in "ab":
            agent.invoke({"messages": f"{branch}6"}, as_mei(tips[branch]))
            assert texts(memory.history("mei", "t1"))[::2] == ["root", *(f"{branch}{number}" for number in range(7))]
