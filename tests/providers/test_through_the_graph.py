"""Whole turns, with a stock ChatOpenAI handed to `build_graph`, against a server that enforces providers' rules."""

import asyncio
import json
import logging
from dataclasses import replace

import openai
import pytest
from langchain_core.messages import AIMessage

from tests.providers.server import DEEPSEEK, OLLAMA, OVERFLOWS, QWEN_THINKING, Failure, Reply, Rules, prompt_tokens
from turnkeep import Memory, Policy, build_graph
from turnkeep.models.failures import is_overflow

CONFIG = {"configurable": {"thread_id": "t", "user_id": "mei"}}
SYSTEM_PROMPT = "You are the chat model."
SUMMARY = "They spoke of many gardens, with roses, tulips, a pond and frogs."
SMALL = Policy(max_prompt_tokens=700, learn=False)


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}. " * (400 if city == "Long" else 1)


def kind(body):
    instructions = body["messages"][0]["content"]
    if instructions.startswith(SYSTEM_PROMPT):
        return "chat"
    return "extraction" if "json" in instructions.lower() else "summary"


def answer(body):
    return {"chat": Reply(), "summary": Reply(f"<summary>{SUMMARY}</summary>"), "extraction": Reply('{"facts": []}')}[
        kind(body)
    ]


def sent(provider, wanted):
    return [body for body in provider.requests if kind(body) == wanted]


def graph_on(provider, memory, policy=SMALL, tools=(), **settings):
    model = provider.model(**{"max_retries": 0, **settings})
    return build_graph(model, memory, system_prompt=SYSTEM_PROMPT, policy=policy, tools=tools)


def note(number):
    return f"Garden{number} " + "has roses, tulips and a pond with some frogs. " * 8


def invoked(graph, text):
    return graph.invoke({"messages": [("user", text)]}, CONFIG)["messages"][-1].text


def streamed(graph, text):
    events = graph.stream({"messages": [("user", text)]}, CONFIG, stream_mode="messages")
    return "".join(message.text for message, _ in events if isinstance(message, AIMessage))


def astreamed(graph, text):
    async def collect():
        events = graph.astream({"messages": [("user", text)]}, CONFIG, stream_mode="messages")
        return "".join([message.text async for message, _ in events if isinstance(message, AIMessage)])

    return asyncio.run(collect())


every_way = pytest.mark.parametrize("say", [invoked, streamed, astreamed])


def add_notes(memory, count):
    for number in range(count):
        memory.add("mei", "t", [("user", note(number)), ("assistant", "I see.")])


@pytest.mark.parametrize(("rules", "say"), [(DEEPSEEK, streamed), (QWEN_THINKING, invoked), (OLLAMA, astreamed)])
def test_a_long_chat_breaks_no_rule_and_only_replies_reach_the_user(serve, memory, rules, say):
    provider = serve(rules, answer)
    graph = graph_on(provider, memory, Policy(max_prompt_tokens=900), [weather], max_tokens=200)
    for number in range(9):
        assert say(graph, f"I own a garden. {note(number)}") == Reply.text
    memory.flush()
    assert all("stream mode" in refusal for refusal in provider.refusals)
    assert sent(provider, "summary")
    assert SUMMARY in sent(provider, "chat")[-1]["messages"][0]["content"]
    assert sent(provider, "extraction")[-1]["response_format"] == {"type": "json_object"}
    assert all(body["max_tokens"] == 200 and prompt_tokens(body) <= 900 for body in provider.requests)
    assert memory.history("mei", "t")[-1].usage_metadata["input_tokens"] > 0


def test_system_messages_names_and_broken_tool_pairs_in_the_history_are_mended(serve, memory):
    provider = serve(DEEPSEEK, answer)
    call = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    history = [
        {"role": "user", "content": "Hello", "name": "Mei Li"},
        {"role": "system", "content": "Be brief."},
        {"role": "tool", "content": "A stray result", "tool_call_id": "z"},
        {"role": "assistant", "tool_calls": [call]},
    ]
    graph = graph_on(provider, memory, tools=[weather])
    assert graph.invoke({"messages": [*history, ("user", "hi")]}, CONFIG)["messages"][-1].text == Reply.text
    assert all("reasoning_content" in refusal for refusal in provider.refusals)


@every_way
def test_reasoning_behind_a_tool_call_is_stored_and_sent_back_after_a_restart(serve, tmp_path, say):
    provider = serve(DEEPSEEK, answer)
    provider.script = [Reply("", [("weather", {"city": "Oslo"})], "Look it up."), Reply("Sunny.", [], "Now answer.")]
    for text in ("Weather in Oslo?", "Thanks"):
        with Memory(tmp_path / "memory.db", embeddings=None) as memory:
            say(graph_on(provider, memory, tools=[weather]), text)
            stored = [message.additional_kwargs.get("reasoning_content") for message in memory.history("mei", "t")]
    expected = [None, "Look it up.", None, "Now answer."]
    assert stored[:4] == expected
    assert [message.get("reasoning_content") for message in provider.requests[-1]["messages"][1:5]] == expected
    assert not provider.refusals


def test_long_reasoning_and_parallel_results_stay_within_the_budget(serve, memory):
    provider = serve(replace(DEEPSEEK, window=900), answer)
    calls = [("weather", {"city": city}) for city in ("Long", "Oslo", "Lima")]
    provider.script = [Reply("", calls, "Step by step. " * 900), Reply("Sunny.", [], "Once more. " * 900)]
    graph = graph_on(provider, memory, replace(SMALL, max_prompt_tokens=900), [weather])
    assert [invoked(graph, text) for text in ("Weather?", "Thanks")] == ["Sunny.", Reply.text]
    assert [message["role"] for message in provider.requests[1]["messages"]].count("tool") == 3
    assert not provider.refusals


def test_chinese_fits_on_a_server_that_reports_no_usage(serve, memory):
    provider = serve(Rules(reports_usage=False, window=1000), answer)
    graph = graph_on(provider, memory, Policy(max_prompt_tokens=1000))
    for say in (invoked, streamed):
        assert say(graph, "我在院子里种了三棵桂花树和月季。" * 188) == Reply.text
    memory.flush()
    assert not provider.refusals


@pytest.mark.parametrize(("wording", "say"), [("openai", streamed), ("dashscope", invoked), ("deepseek", astreamed)])
def test_an_overflow_is_shrunk_and_tried_once_more(serve, memory, wording, say):
    provider = serve(Rules(window=1000, overflow=wording), answer)
    add_notes(memory, 12)
    graph = graph_on(provider, memory, Policy(learn=False), max_tokens=300)
    assert say(graph, "Which garden?") == Reply.text
    assert len(sent(provider, "chat")) == 2
    assert "Which garden?" in sent(provider, "chat")[-1]["messages"][-1]["content"]


def test_a_second_overflow_is_raised(serve, memory):
    provider = serve(answer=lambda body: Failure(400, "Too large.", "context_length_exceeded"))
    with pytest.raises(openai.BadRequestError) as caught:
        invoked(graph_on(provider, memory), "hi")
    assert is_overflow(caught.value)
    assert len(provider.requests) == 2


@pytest.mark.parametrize("wording", OVERFLOWS)
def test_a_summariser_with_a_smaller_window_is_shown_everything_in_smaller_pieces(serve, memory, wording):
    chat, small = serve(answer=answer), serve(Rules(window=600, overflow=wording), answer)
    add_notes(memory, 30)
    policy = Policy.summary(max_prompt_tokens=3000)
    graph = build_graph(chat.model(), memory, system_prompt=SYSTEM_PROMPT, policy=policy, memory_model=small.model())
    invoked(graph, "hi")
    memory.flush()
    accepted = json.dumps([body for body in small.requests if prompt_tokens(body) <= 600])
    assert small.refusals
    assert all(f"Garden{number} " in accepted for number in range(30))


@pytest.mark.parametrize("failure", [Failure(429), Reply(""), Reply("  \n")], ids=["429", "empty", "blank"])
def test_a_failing_summariser_leaves_the_old_summary_and_catches_up(serve, memory, failure, caplog, monkeypatch):
    provider = serve(answer=answer)
    graph = graph_on(provider, memory, Policy.summary())
    for number in range(2):
        invoked(graph, note(number))
    provider.answer = lambda body: failure if kind(body) == "summary" else answer(body)
    assert invoked(graph, note(2)) == Reply.text
    assert SUMMARY in sent(provider, "chat")[-1]["messages"][0]["content"]
    assert any(record.name == "turnkeep" for record in caplog.records)
    provider.answer = answer
    provider.requests.clear()
    monkeypatch.setattr("turnkeep.backoff.Backoff.remaining", 0)  # the model's rest is over
    invoked(graph, note(3))
    assert all(f"Garden{number} " in json.dumps(sent(provider, "summary")) for number in (1, 2))


@pytest.mark.parametrize("failure", [Failure(429), Reply("   ")], ids=["429", "blank"])
def test_a_failing_extractor_fails_no_turn(serve, memory, failure, caplog):
    provider = serve(answer=lambda body: failure if kind(body) == "extraction" else answer(body))
    assert invoked(graph_on(provider, memory, Policy()), "I keep bees on the roof.") == Reply.text
    memory.flush()
    assert sent(provider, "extraction")
    assert any(record.name == "turnkeep" for record in caplog.records)


def test_a_rate_limit_is_retried_in_one_layer_and_the_message_is_kept_once(serve, memory):
    provider = serve(answer=lambda body: Failure(429, headers={"Retry-After-Ms": "1"}))
    graph = graph_on(provider, memory, max_retries=None)
    with pytest.raises(openai.RateLimitError):
        invoked(graph, "hi")
    assert len(provider.requests) == 3
    provider.answer = answer
    invoked(graph, "hi")
    assert [message.text for message in memory.history("mei", "t")] == ["hi", Reply.text]


def test_each_request_starts_with_the_one_before_for_prefix_caches(serve, memory):
    provider = serve(DEEPSEEK, answer)
    memory.add("mei", "other", [("user", "The pond has newts."), ("user", "The shed has a ladder.")])
    graph = graph_on(provider, memory, Policy(learn=False), [weather])
    for text in ("Hello", "What is in the pond?", "What is in the shed?"):
        invoked(graph, text)
    earlier, later = provider.requests[-2:]
    assert "newts" in earlier["messages"][-1]["content"]
    assert (later["tools"], later["messages"][:3]) == (earlier["tools"], earlier["messages"][:-1])


@every_way
def test_a_key_that_a_401_echoes_reaches_no_file_and_no_log(serve, tmp_path, caplog, say):
    key, provider = "wrong.9f3a/Key", serve()
    caplog.set_level(logging.DEBUG, "turnkeep")
    caplog.set_level(logging.INFO)
    with Memory(tmp_path / "memory.db", embeddings=None) as memory:
        add_notes(memory, 10)
        graph = graph_on(provider, memory, Policy(max_prompt_tokens=900), api_key=key)
        with pytest.raises(openai.AuthenticationError) as caught:
            say(graph, "I keep bees on the roof.")
        memory.flush()
        files = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        state = repr(graph.get_state(CONFIG))
    assert len(sent(provider, "chat")) == 1
    assert b"bees on the roof" in files
    assert "refused the API key" in caplog.text
    assert key.encode() not in files
    assert key not in caplog.text + state + repr(caught.value)
