"""An agent that is called from a tool reads the user's memory, and writes nothing as the user."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from tests.fakes import StrictModel, calling, config, say, script, texts

TASK = {"messages": [("user", "I live in Ravenmoor. Where is the kayak? " + "Look everywhere. " * 400)]}
PASSED_ON = {"nothing": lambda given: None, "its config": lambda given: given, "the ids": lambda given: config()}


@pytest.mark.parametrize("passed", PASSED_ON)
@pytest.mark.parametrize("is_async", [False, True])
def test_a_sub_agent_answers_within_its_budget_and_is_not_the_user(build, memory, passed, is_async):
    memory.add("mei", "old", [("user", "The kayak is in the barn."), ("user", "I am allergic to sesame.")])
    inner_model = StrictModel(reply=lambda _: "In the barn", limit=1200)
    inner = build(inner_model, memory, max_prompt_tokens=1200)

    def delegate(config: RunnableConfig) -> str:
        return inner.invoke(TASK, PASSED_ON[passed](config))["messages"][-1].text

    async def adelegate(config: RunnableConfig) -> str:
        return (await inner.ainvoke(TASK, PASSED_ON[passed](config)))["messages"][-1].text

    helper = tool("delegate", description="Ask a helper.")(adelegate if is_async else delegate)
    outer = build(StrictModel(reply=script(calling("delegate", {}))), memory, tools=[helper])
    question = {"messages": [("user", "Find it")]}
    asyncio.run(outer.ainvoke(question, config())) if is_async else outer.invoke(question, config())
    say(outer, "Thanks")

    assert "is in the barn" in inner_model.prompt and "sesame" in inner_model.prompt
    assert texts(memory.history("mei", "t1")) == ["Find it", "", "In the barn", "ok", "Thanks", "ok"]
    assert "Ravenmoor" not in str(memory.facts("mei")) + memory.recall("mei", "Ravenmoor", max_tokens=500).text


@pytest.mark.langgraph
def test_a_sub_agent_that_interrupts_is_still_not_the_user_when_it_resumes(build, memory):
    ask = tool("ask", description="Ask.")(lambda: interrupt("Sure?"))
    inner = build(StrictModel(reply=script(calling("ask", {}), "done")), memory, tools=[ask])
    helper = tool("delegate", description="Ask a helper.")(lambda: inner.invoke(TASK)["messages"][-1].text)
    outer = build(StrictModel(reply=script(calling("delegate", {}))), memory, tools=[helper])
    assert "__interrupt__" in outer.invoke({"messages": "Go"}, config())
    outer.invoke(Command(resume="yes"), config())
    assert texts(memory.history("mei", "t1")) == ["Go", "", "done", "ok"]


def test_async_tools_that_run_turns_of_their_own_all_finish(build, memory):
    inner = build(StrictModel(), memory, recall=False, learn=False)

    @tool
    async def delegate(number: int, config: RunnableConfig) -> str:
        """Ask a helper."""
        user = config["configurable"]["user_id"]
        ids = {"user_id": user, "thread_id": f"{user}-{number}"}
        return (await inner.ainvoke({"messages": "Work"}, {"configurable": ids}))["messages"][-1].text

    def reply(messages):
        return calling("delegate", *({"number": n} for n in range(8))) if messages[-1].type == "human" else "done"

    outer = build(StrictModel(reply=reply), memory, tools=[delegate], recall=False, learn=False)

    async def main():
        await asyncio.gather(*(outer.ainvoke({"messages": "Go"}, config(f"t{n}", f"u{n}")) for n in range(32)))

    asyncio.run(main())
    assert [len(memory.threads(f"u{n}")) for n in range(32)] == [9] * 32


@pytest.mark.langgraph
def test_a_sub_agent_of_a_turn_with_no_graph_leaves_no_state_for_the_next_turn(build, memory):
    agent = build(StrictModel(), memory)
    with memory.turn("mei", "t1", "Find it") as turn:
        turn.add(reply := calling("delegate", {}))
        say(agent, "I live in Ravenmoor.")
        turn.add({"role": "tool", "tool_call_id": reply.tool_calls[0]["id"], "content": "found"})
    say(agent, "Thanks")
    assert texts(memory.history("mei", "t1")) == ["Find it", "", "found", "Thanks", "ok"]


def delegating(build, memory, passed_on):
    inner = build(StrictModel(reply=lambda _: "In the barn"), memory)

    @tool
    def delegate(config: RunnableConfig) -> str:
        """Ask a helper."""
        return inner.invoke({"messages": "Where is the kayak?"}, passed_on(config))["messages"][-1].text

    return build(StrictModel(reply=script(calling("delegate", {}))), memory, tools=[delegate])


ON_ANOTHER_THREAD = {
    "its config": lambda given: {**given, "configurable": {**given["configurable"], "thread_id": "side"}},
    "the ids": lambda given: config("side"),
}


@pytest.mark.parametrize("passed", ON_ANOTHER_THREAD)
@pytest.mark.parametrize("place", [{}, {"private": True}, {"space": "clinic"}], ids=str)
def test_an_agent_on_another_thread_is_stored_in_the_place_of_the_turn_that_called_it(build, memory, passed, place):
    with memory.turn("mei", "t1", "Hello", **place) as turn:
        turn.add({"role": "assistant", "content": "Hi"})
    say(delegating(build, memory, ON_ANOTHER_THREAD[passed]), "Find it")
    assert texts(memory.history("mei", "side")) == ["Where is the kayak?", "In the barn"]
    side = next(thread for thread in memory.threads("mei", space=place.get("space")) if thread.id == "side")
    assert side.private == ("private" in place)
    assert bool(memory.recall("mei", "kayak", max_tokens=200).hits) == (not place)


@pytest.mark.langgraph
def test_an_agent_on_another_thread_is_stored_under_an_agent_with_no_memory(build, memory):
    inner = build(StrictModel(), memory)

    @tool
    def delegate(config: RunnableConfig) -> str:
        """Ask a helper."""
        return inner.invoke({"messages": "Work"}, ON_ANOTHER_THREAD["its config"](config))["messages"][-1].text

    say(create_agent(StrictModel(reply=script(calling("delegate", {}))), [delegate], system_prompt="Help."), "Go")
    assert texts(memory.history("mei", "side")) == ["Work", "ok"]
