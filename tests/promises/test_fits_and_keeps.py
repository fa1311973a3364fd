"""Promises 1 and 2: every request fits and is well formed, and nothing is lost."""

import itertools
import re
from random import Random

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool

from tests.fakes import StrictModel, calling, config, say, script, summarising, text_in, texts
from tests.talk import IMAGE, broken_transcript, words
from turnkeep import UsageError


@pytest.mark.parametrize("seed", range(8))
def test_random_conversations(build, memory, seed):
    random, ids = Random(seed), map(str, itertools.count())
    budget, said = random.choice([300, 450, 800, 2000]), []

    @tool
    def look(query: str) -> str:
        """Look something up."""
        return words(Random(query), 200)

    def reply(messages):
        queries = [{"query": words(random, 8)} for _ in range(random.choice([1, 1, 3, 9]))]
        thinking = {"reasoning_content": words(random)}
        answer = (
            calling("look", *queries, additional_kwargs=thinking)
            if random.random() < 0.35
            else AIMessage(words(random))
        )
        answer.id = next(ids)
        for call in answer.tool_calls:
            call["id"] += f"_{answer.id}"
        said.append((answer.id, answer.content))
        said.extend((None, look.func(**call["args"])) for call in answer.tool_calls)
        return answer

    model, summariser = (
        StrictModel(reply=reply, limit=budget),
        StrictModel(reply=summarising(words(Random(1))), limit=budget),
    )
    agent = build(model, memory, tools=[look], memory_model=summariser, max_prompt_tokens=budget)
    for turn in range(10):
        sent = broken_transcript(random, ids) if random.random() < 0.3 else []
        sent.append(HumanMessage(f"Q{turn} {words(random)}", id=next(ids)))
        said += [(message.id, message.content) for message in sent]
        asked = len(model.requests)
        agent.invoke({"messages": sent}, config())
        for request in model.requests[asked:]:
            assert f"Q{turn}" in [message for message in request if message.type == "human"][-1].text
    memory.flush()

    # `create_agent` answers malformed calls itself.
    history = [message for message in memory.history("mei", "t1") if getattr(message, "tool_call_id", "") != "d"]
    assert [message.content for message in history] == [content for _, content in said]
    assert all(id in (None, message.id) for (id, _), message in zip(said, history, strict=True))
    assert model.refusals == summariser.refusals == []


def test_parallel_calls_stay_or_go_together(build, memory):
    @tool
    def fetch(size: int) -> str:
        """Fetch a page."""
        return f"page of {size}: " + "lorem " * size

    model = StrictModel(reply=script(calling("fetch", {"size": 5000}, {"size": 1}, {"size": 2})), limit=700)
    agent = build(model, memory, tools=[fetch], max_prompt_tokens=700)
    for turn in range(25):
        say(agent, f"Turn {turn}: " + "and so on " * 10)
    results = [[message.text[:12] for message in request if message.type == "tool"] for request in model.requests]
    assert {tuple(each) for each in results} == {(), ("page of 5000", "page of 1: l", "page of 2: l")}
    assert results[1] and not results[-1]


def test_an_oversize_question_is_marked_archived_whole_and_recalled_from_its_middle(build, memory):
    filler = "Nothing happened on this day. " * 900
    question = f"Read this. {filler}The vault code is heliotrope. {filler}What do you think?"
    model = StrictModel(limit=800)
    agent = build(model, memory, max_prompt_tokens=800)
    say(agent, question)
    assert "Read this." in model.prompt and "What do you think?" in model.prompt and "[shortened" in model.prompt
    assert "heliotrope" not in model.prompt
    assert memory.history("mei", "t1")[0].text == question
    say(agent, "What was the vault code?")
    assert "heliotrope" in model.prompt


@pytest.mark.langgraph
def test_the_model_can_read_all_of_an_oversize_result(build, memory):
    page = " ".join(f"line{number}" for number in range(900))

    @tool
    def fetch() -> str:
        """Fetch the page."""
        return page

    read, source = [], {}

    def reply(messages):
        last = messages[-1]
        if last.type == "human":
            return calling("fetch", {})
        if mark := re.search(r'\n\[shortened: .*read_message\(id="(.+)", offset=(\d+)', last.text):
            source["id"] = mark[1]
            read.append(last.text[: mark.start()])
            return calling("read_message", {**source, "offset": int(mark[2])})
        text, _, footer = last.text.rpartition("\n")
        read.append(text)
        more = re.search(r"offset=(\d+)", footer)
        return calling("read_message", {**source, "offset": int(more[1])}) if more else "done"

    agent = build(StrictModel(reply=reply, limit=1200), memory, tools=[fetch], max_prompt_tokens=1200)
    assert say(agent, "Read the page") == "done"
    assert "".join(read) == page


def test_chinese_is_counted_without_usage_reports(build, memory):
    model = StrictModel(limit=1000)
    say(build(model, memory, max_prompt_tokens=1000), "窗外的梧桐叶落了一地，" * 300)
    assert "梧桐" in model.prompt


def test_images_are_kept_while_they_fit(build, memory):
    model = StrictModel(limit=2500)
    agent = build(model, memory, max_prompt_tokens=2500)
    agent.invoke({"messages": [HumanMessage([{"type": "text", "text": "Compare these"}, *[IMAGE] * 5])]}, config())
    assert model.requests[0][-1].content.count(IMAGE) == 1
    assert "image_url omitted" in model.prompt
    assert memory.history("mei", "t1")[0].content.count(IMAGE) == 5


def test_a_call_that_was_stopped_is_closed_as_interrupted(build, memory):
    @tool
    def slow() -> str:
        """Take a long time."""
        raise KeyboardInterrupt

    model = StrictModel(reply=script(calling("slow", {})))
    agent = build(model, memory, tools=[slow])
    with pytest.raises(KeyboardInterrupt):
        say(agent, "Go")
    assert say(agent, "hi") == "ok"
    assert [message.type for message in model.requests[-1]] == ["system", "human", "ai", "tool", "human"]
    assert "interrupted" in model.requests[-1][3].text


def test_reasoning_is_stored_counted_and_sent_back(build, memory):
    @tool
    def clock() -> str:
        """Tell the time."""
        return "noon"

    thoughts = ["I should check the clock.", "Hmm, well. " * 2000]
    calls = [calling("clock", {}, additional_kwargs={"reasoning_content": thought}) for thought in thoughts]
    model = StrictModel(reply=script(*calls), limit=600)
    say(build(model, memory, tools=[clock], max_prompt_tokens=600), "What time is it?")
    assert model.requests[1][2].additional_kwargs["reasoning_content"] == thoughts[0]
    assert [
        message.additional_kwargs["reasoning_content"] for message in memory.history("mei", "t1")[1:4:2]
    ] == thoughts


def test_a_threads_system_messages_join_the_first_and_outlast_cuts(build, memory):
    model = StrictModel(limit=500)
    agent = build(model, memory, max_prompt_tokens=500)
    agent.invoke({"messages": [("system", "Be a pirate."), ("system", "Never swear."), ("user", "Ahoy")]}, config())
    for turn in range(12):
        say(agent, f"Turn {turn}: " + "and so on " * 15)
    assert "Ahoy" not in text_in(model.requests[-1][1:-1])
    assert "Be a pirate.\n\nNever swear." in model.requests[-1][0].text


@pytest.mark.langgraph
def test_sending_again_after_a_model_error_leaves_one_copy(build, memory):
    @tool
    def clock() -> str:
        """Tell the time."""
        return "noon"

    replies = script(TimeoutError(), calling("clock", {}), TimeoutError(), "It is noon")
    agent = build(StrictModel(reply=replies), memory, tools=[clock])
    for _ in range(2):
        with pytest.raises(TimeoutError):
            say(agent, "Time?")
    say(agent, "Time?")
    say(agent, "Time?")
    assert texts(memory.history("mei", "t1")) == ["Time?", "", "noon", "It is noon", "Time?", "ok"]
    assert texts(agent.get_state(config()).values["messages"]) == texts(memory.history("mei", "t1"))


@pytest.mark.langgraph
def test_an_overflow_is_retried_once_with_less(build, memory):
    overflow = RuntimeError("This model's maximum context length is 1000 tokens. However, you requested 3000 tokens")
    model = StrictModel(reply=script(overflow, "fits", overflow, overflow))
    agent = build(model, memory)
    assert say(agent, "word " * 3000) == "fits"
    assert len(text_in(model.requests[1])) < 5 * 1000 < len(text_in(model.requests[0]))
    with pytest.raises(RuntimeError):
        say(agent, "again")
    assert len(model.requests) == 4


def test_replies_that_share_an_id_are_all_kept(build, memory):
    agent = build(
        StrictModel(reply=lambda messages: AIMessage(f"re {messages[-1].text}", id="same")), memory, max_turns=1
    )
    for word in "abcd":
        say(agent, word)
    assert texts(memory.history("mei", "t1"))[1::2] == ["re a", "re b", "re c", "re d"]


def test_an_added_transcript_is_continued(build, memory):
    memory.add("mei", "t1", [("user", "Name a colour"), ("assistant", "Ochre")])
    model = StrictModel()
    agent = build(model, memory)
    say(agent, "Another")
    memory.add("mei", "t1", [("user", "And a fruit"), ("assistant", "Quince")])
    say(agent, "More")
    assert texts(model.requests[-1][1:]) == ["Name a colour", "Ochre", "Another", "ok", "And a fruit", "Quince", "More"]


def test_tool_schemas_that_cannot_fit_are_refused(build, memory):
    verbose = tool("verbose", description="Does a thing. " * 200)(lambda: "")
    with pytest.raises(UsageError, match="raise the budget"):
        say(build(StrictModel(), memory, tools=[verbose], max_prompt_tokens=300), "hi")


def test_a_failed_input_of_several_messages_is_kept_once(build, memory):
    agent = build(StrictModel(reply=script(TimeoutError())), memory)
    given = {"messages": [("system", "Be brief."), ("user", "one"), ("assistant", "1"), ("user", "two")]}
    with pytest.raises(TimeoutError):
        agent.invoke(given, config())
    agent.invoke(given, config())
    assert texts(memory.history("mei", "t1")) == ["Be brief.", "one", "1", "two", "ok"]


@pytest.mark.langgraph
def test_a_refused_message_does_not_jam_its_thread(build, memory, monkeypatch):
    for module in ("turnkeep.messages", "turnkeep.archive.reconcile"):
        monkeypatch.setattr(f"{module}.MAX_TEXT_CHARACTERS", 1000)
    dump = tool("dump", description="Dump it all.")(lambda: "x " * 1000)
    agent = build(StrictModel(reply=script(calling("dump", {}))), memory, tools=[dump])
    say(agent, "Go")
    with pytest.raises(UsageError, match="the limit is"):
        say(agent, "y " * 1000)
    say(agent, "hi")
    first, _, result, *rest = texts(memory.history("mei", "t1"))
    assert [first, *rest] == ["Go", "ok", "hi", "ok"] and result.endswith("[shortened] ")


def test_extraction_keeps_to_the_budget_and_the_model_of_the_users_own_turn(build, memory):
    own, other = (StrictModel(reply=lambda _: '{"facts": []}', limit=1000) for _ in range(2))
    agent = build(StrictModel(), memory, memory_model=own, summarize=False)
    build(StrictModel(), memory, memory_model=other)
    for number in range(6):
        say(agent, f"I rode {number} miles. " + "It was a long way round. " * 60, max_prompt_tokens=1000)
    memory.flush()
    assert len(own.requests) > 2 and not own.refusals and not other.requests
