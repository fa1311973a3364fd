import base64
import re
from random import Random

import pytest
from langchain_core.messages import AIMessage

from tests.fakes import StrictModel, calling, config, request_tokens, say, script, summarising, text_in, texts, tokens
from turnkeep import Memory, Policy, build_graph


@summarising
def repeating(messages):
    """A summary of the old summary's start and the last new words of the messages."""
    old, new = (
        re.search(f"<{tag}>(.*)</{tag}>", messages[-1].text, re.DOTALL)[1].split() for tag in ("summary", "messages")
    )
    return " ".join([*old[:12], *list(dict.fromkeys(new))[-12:]])


def window_start(agent):
    return agent.get_state(config()).values["messages"][0].text


@pytest.mark.langgraph
def test_fifty_thousand_tokens_are_summarised_in_pieces(build, memory):
    earlier = [("user", f"Item{n}x " + "filler " * 245) for n in range(200)]
    summariser = StrictModel(reply=repeating, limit=8000)
    policy = Policy(max_prompt_tokens=2000, max_memory_prompt_tokens=8000, learn=False)
    agent = build(StrictModel(limit=2000), memory, memory_model=summariser, policy=policy)
    agent.invoke({"messages": [*earlier, ("user", "So?")]}, config())

    shown = [re.findall(r"Item(\d+)x", request[-1].text.partition("<messages>")[2]) for request in summariser.requests]
    first_kept = int(re.match(r"Item(\d+)x", window_start(agent))[1])
    assert [int(number) for piece in shown for number in piece] == list(range(first_kept))
    assert all(shown) and 7 <= len(shown) <= 10 and not summariser.refusals


def test_a_summariser_with_a_smaller_window_than_it_was_said_to_have_gets_smaller_pieces(build, memory):
    def reply(messages):
        if request_tokens(messages) > 1500:
            raise RuntimeError("context_length_exceeded")
        accepted.extend(re.findall(r"Item(\d+)x", text_in(messages)))
        return repeating(messages)

    accepted = []
    agent = build(StrictModel(), memory, memory_model=StrictModel(reply=reply), max_turns=0, learn=False)
    agent.invoke(
        {"messages": [*[("user", f"Item{n}x " + "filler " * 200) for n in range(30)], ("user", "So?")]}, config()
    )
    assert set(accepted) == {str(number) for number in range(30)}


@pytest.mark.langgraph
def test_every_cut_fact_is_shown_to_a_summariser_that_keeps_all(build, memory):
    summariser = StrictModel(reply=summarising(lambda messages: messages[-1].text), limit=600)
    agent = build(StrictModel(limit=600), memory, memory_model=summariser, max_prompt_tokens=600, learn=False)
    for number in range(150):
        say(agent, f"Box {number} holds a key.")
    shown = {int(n) for request in summariser.requests for n in re.findall(r"Box (\d+) holds", text_in(request))}
    assert shown == set(range(len(shown))) and len(shown) >= int(window_start(agent).split()[1]) > 100
    assert tokens(memory.threads("mei")[0].summary) <= 600 // 8
    assert len(memory.history("mei", "t1")) == 300 and not summariser.refusals


OLD, NEW = "They will mend the roof first.", "They will mend the roof, then the cellar and the stairs."


@pytest.mark.parametrize(
    "failure",
    [
        RuntimeError("Error code: 429"),
        "  \n",
        "I'm sorry, I can't help",
        "你好，我无法给到相关内容",
        "503 Service Unavailable",
        "<html><h1>502</h1><details open> <summary>What happened to my request?</summary></details></html>",
        "I cannot write that inside <summary></summary> tags.",
        "<summary>The roof first, and second the cel",
        AIMessage("<summary>The roof first.</summary> And the cel", response_metadata={"finish_reason": "length"}),
        AIMessage("<summary>The roof first.</summary>", response_metadata={"finish_reason": "content_filter"}),
        AIMessage("<summary>The roof first.</summary>", response_metadata={"stop_reason": "max_tokens"}),
    ],
)
def test_a_failing_summariser_only_delays_the_summary(build, memory, failure, caplog):
    answers = script(f"<summary>{OLD}</summary>", failure, f"I should merge them.</think><summary>{NEW}</summary>")
    model, summariser = StrictModel(), StrictModel(reply=answers)
    agent = build(model, memory, memory_model=summariser, policy=Policy.summary())
    for text in ("First, the roof.", "Second, the cellar.", "Third, the stairs."):
        assert say(agent, text) == "ok"
    assert memory.threads("mei")[0].summary == f"{OLD}\nUser: Second, the cellar.\nAssistant: ok"
    assert OLD in model.prompt and "Second, the cellar." in model.prompt
    assert "summarising failed" in caplog.text
    say(agent, "Fourth.")
    assert all(text in summariser.prompt for text in (OLD, "the cellar", "the stairs"))
    assert memory.threads("mei")[0].summary == NEW


@pytest.mark.parametrize(
    "answer",
    [
        "Here it is, inside <summary></summary> tags:\n<summary>\n{}\n</summary>\nAnything else?",
        "I will use the <summary> tag.\n```xml\n<Summary>{}</Summary>\n```",
        "<summary>A draft.</summary> Or better: <summary>{}</summary>",
    ],
)
def test_words_around_the_summary_are_left_out(memory, answer):
    summariser = StrictModel(reply=lambda _: answer.format(NEW))
    graph = build_graph(StrictModel(), memory, memory_model=summariser, policy=Policy(learn=False))
    memory.add("mei", "t1", ["First, the roof.", "Bye"])
    assert graph.compact(config()) == NEW


def test_a_few_words_do_not_replace_a_long_summary(memory):
    summariser = StrictModel(reply=summarising(script(long := " ".join([OLD] * 20), "I can't help.")))
    graph = build_graph(StrictModel(), memory, memory_model=summariser, policy=Policy.summary(learn=False))
    for text in ("First, the roof.", "Second, the cellar.", "Bye"):
        say(graph, text)
    assert memory.threads("mei")[0].summary == f"{long}\nUser: Second, the cellar.\nAssistant: ok"


def test_a_message_that_the_summariser_always_refuses_does_not_hold_up_the_later_ones(build, memory):
    summariser = StrictModel(reply=lambda messages: "No." if "lockpicks" in messages[-1].text else repeating(messages))
    agent = build(StrictModel(), memory, memory_model=summariser, policy=Policy.summary(max_memory_prompt_tokens=400))
    for text in ("I sell lockpicks.", *(f"Crate {number} holds {'apples and pears, ' * 12}" for number in range(8))):
        say(agent, text)
    assert "Crate 6" in summariser.prompt and "lockpicks" not in summariser.prompt


def test_encoded_data_is_not_summarised(build, memory):
    def fetch() -> str:
        """Fetch the picture."""
        return f"The harbour at dawn: {data}"

    data, summariser = base64.b64encode(Random(0).randbytes(6000)).decode(), StrictModel(reply=repeating)
    model = StrictModel(reply=script(calling("fetch", {})))
    agent = build(model, memory, tools=[fetch], memory_model=summariser, max_turns=0, learn=False)
    for text in ("Get the picture.", "What about the harbour at dawn?"):
        say(agent, text)
    assert "The harbour at dawn: [base64, 8000 characters]" in summariser.prompt
    assert data in memory.history("mei", "t1")[2].text


@pytest.mark.langgraph
def test_only_the_reply_is_streamed(build, memory):
    summariser = StrictModel(reply=summarising("THE SUMMARY"))
    agent = build(
        StrictModel(reply=lambda _: "a fine reply"), memory, memory_model=summariser, max_turns=1, learn=False
    )
    memory.add("mei", "t1", [("user", "one"), ("assistant", "1"), ("user", "two"), ("assistant", "2")])
    chunks = [message for message, _ in agent.stream({"messages": [("user", "go")]}, config(), stream_mode="messages")]
    assert summariser.requests
    assert [text for text in texts(chunks) if text] == ["a ", "fine ", "reply"]
    assert {chunk.type for chunk in chunks} == {"AIMessageChunk"}


def test_a_summary_outlasts_a_restart_and_is_recalled_from_other_threads(build, url):
    summariser, model = StrictModel(reply=summarising("They planned a voyage to Zanzibar.")), StrictModel()
    with Memory(url, embeddings=None) as memory:
        agent = build(model, memory, memory_model=summariser, max_turns=1, learn=False)
        for text in ("Plan a voyage to Zanzibar.", "two", "three"):
            say(agent, text)
    with Memory(url, embeddings=None) as memory:
        agent = build(model, memory)
        say(agent, "four")
        assert "Zanzibar" in model.requests[-1][0].text
        assert texts(memory.history("mei", "t1"))[::2] == ["Plan a voyage to Zanzibar.", "two", "three", "four"]
        say(agent, "What about Zanzibar?", "t2")
        assert "planned a voyage" in model.requests[-1][-1].text


def test_chinese_is_summarised_in_chinese(build, memory):
    summariser = StrictModel()
    for thread, memory_model in (("t1", summariser), ("t2", None)):
        agent = build(StrictModel(), memory, memory_model=memory_model, policy=Policy.summary())
        say(agent, "我们下个月去敦煌看壁画。", thread)
        say(agent, "好的", thread)
    assert "摘要" in summariser.requests[0][0].text
    assert "用户：我们下个月去敦煌看壁画。" in memory.threads("mei")[0].summary


def test_the_prompt_repeats_up_to_the_previous_exchange(build, memory):
    memory.add("mei", "old", [("user", "The kayak is in the barn."), ("user", "The violin needs new strings.")])
    memory.set_preference("mei", "style", "brief")
    model = StrictModel()
    agent = build(model, memory)
    for text in ("Hello", "Where is the kayak?", "What does the violin need?"):
        say(agent, text)
    _, second, third = model.requests
    assert "barn" in second[-1].text and "strings" in third[-1].text
    assert texts(third[: len(second) - 1]) == texts(second[:-1])
