"""`POST /v1/chat/completions`, between OpenAI's own client and a server that speaks as a provider does."""

import asyncio
import json
import threading

import httpx
import openai
import pytest
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from pydantic import Field

from tests.fakes import StrictModel, texts
from tests.providers import server as providers
from tests.providers.server import Failure, Provider, Reply, Rules
from tests.server.serving import AUTHORIZED, KEY, ask, until
from turnkeep import Policy
from turnkeep.messages import CUT

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def user(text):
    return {"role": "user", "content": text}


def result(call, text):
    return {"role": "tool", "tool_call_id": call.id, "content": text}


def thread(memory):
    return texts(memory.history("mei", "t1"))


@either_way
def test_a_reply_comes_with_its_stored_id_and_the_models_usage(connect, provider, memory, stream):
    provider.script = [Reply("你好, Mei. How are you today?")]
    options = {"stream_options": {"include_usage": True}} if stream else {}
    done = ask(connect(provider.model()), "Hello", stream=stream, **options)
    assert (done.choices[0].message.content, done.choices[0].finish_reason) == ("你好, Mei. How are you today?", "stop")
    assert thread(memory) == ["Hello", "你好, Mei. How are you today?"]
    assert done.id == memory.history("mei", "t1")[-1].id and memory.context("mei", "t1", done.id)
    assert (done.model, done.usage.prompt_tokens) == ("some-model", providers.prompt_tokens(provider.requests[0]))


def test_another_thread_recalls_unless_it_is_private_or_in_another_space(connect, provider, memory):
    client = connect(provider.model())
    ask(client, "Remember that my locker is number 4417")
    places = {"t2": {}, "t3": {"X-Private": "true"}, "会话/4": {"X-Space": "%E5%B7%A5%E4%BD%9C"}}
    for name, place in zip(["t2", "t3", "%E4%BC%9A%E8%AF%9D%2F4"], places.values(), strict=True):
        ask(client, "Which is my locker?", headers={"X-Thread-Id": name, **place})
    assert ["4417" in str(request) for request in provider.requests[1:]] == [True, False, False]
    assert [each.id for each in memory.threads("mei", space="工作")] == ["会话/4"]


def test_settings_are_passed_on_and_nothing_that_could_choose_the_upstream(connect, provider):
    sampling = {"temperature": 0, "top_p": 0.5, "seed": 7, "max_tokens": 30, "response_format": {"type": "json_object"}}
    calling = {"tools": [WEATHER], "tool_choice": "required", "parallel_tool_calls": False}
    others = dict.fromkeys(["base_url", "api_base", "api_key", "extra_headers", "extra_body", "db"], "elsewhere")
    client = connect(provider.model(extra_body={"own": 1}))
    ask(client, "In JSON", stop="END", extra_body={"top_k": 3, **others}, **sampling, **calling)
    sent = {name: value for name, value in provider.requests[0].items() if name not in ("messages", "stream")}
    assert sent == {"model": "some-model", "stop": ["END"], "top_k": 3, "own": 1, **sampling, **calling}
    for choice in ("none", {"type": "function", "function": {"name": "weather"}}):
        ask(client, "Again", tools=[WEATHER], tool_choice=choice)
        assert provider.requests[-1]["tool_choice"] == choice and "temperature" not in provider.requests[-1]


def test_system_messages_are_the_prompt_of_their_request_alone(connect, provider, memory):
    client = connect(provider.model())
    ask(client, [{"role": "system", "content": "It is Monday."}, user("Hello")])
    ask(client, [{"role": "developer", "content": [{"type": "text", "text": "It is Tuesday."}]}, user("And now?")])
    prompt = provider.requests[-1]["messages"][0]["content"]
    assert prompt.startswith("It is Tuesday.") and "Monday" not in str(provider.requests[-1])
    assert [message.type for message in memory.history("mei", "t1")] == ["human", "ai"] * 2


@either_way
@pytest.mark.parametrize("start", [0, 1, 2], ids=["transcript", "call and results", "results"])
def test_a_tool_round_may_be_retried_and_regenerated(connect, memory, stream, start):
    with Provider(providers.DEEPSEEK) as provider:
        calls = [("weather", {"city": "Oslo"}), ("weather", {"city": "成都"})]
        provider.script = [Reply("", calls), Failure(500), Reply("Mixed."), Reply("Both."), Reply("Wet.")]
        client = connect(provider.model(max_retries=0))
        choice = ask(client, "Weather?", tools=[WEATHER], stream=stream).choices[0]
        first, second = choice.message.tool_calls
        assert (choice.finish_reason, json.loads(second.function.arguments)) == ("tool_calls", {"city": "成都"})
        assert choice.message.reasoning_content == "Let me think this over."
        transcript = [user("Weather?"), choice.message, result(first, "rain"), result(second, "sun")][start:]
        with pytest.raises(openai.InternalServerError):
            ask(client, transcript, tools=[WEATHER], stream=stream)
        for answer in ("Mixed.", "Both."):
            ask(client, transcript, tools=[WEATHER], stream=stream)
            assert thread(memory) == ["Weather?", "", "rain", "sun", answer]
        ask(client, [*transcript[:-1], result(second, "hail")], tools=[WEATHER], stream=stream)
        assert thread(memory) == ["Weather?", "", "rain", "hail", "Wet."] and not provider.refusals


def test_a_result_that_is_sent_again_does_not_bring_back_what_was_forgotten(connect, provider, memory):
    provider.script = [Reply("", [("weather", {})])]
    client = connect(provider.model())
    (call,) = ask(client, "Weather?", tools=[WEATHER]).choices[0].message.tool_calls
    ask(client, [result(call, "rain at zx884213")], tools=[WEATHER])
    memory.forget("mei", text="zx884213")
    ask(client, [result(call, "rain at zx884213")], tools=[WEATHER])
    assert "zx884213" not in str(thread(memory)) + str(provider.requests[-1])


@either_way
@pytest.mark.parametrize(
    ("failure", "status", "code"),
    [
        (Failure(429, headers={"Retry-After": "7"}), 429, "model_rate_limited"),
        (Failure(400, "temperature is too high"), 400, "model_refused"),
        (Failure(401, f"{providers.KEY} is wrong"), 502, "model_failed"),
        (Failure(404), 502, "model_failed"),
        (Failure(500), 502, "model_failed"),
        (Failure(504), 504, "model_timeout"),
        (Failure(400, "Too large.", "context_length_exceeded"), 400, "context_length_exceeded"),
    ],
)
def test_the_models_error_has_a_status_and_a_retry_asks_once(connect, provider, memory, stream, failure, status, code):
    client = connect(provider.model(max_retries=0))
    ask(client, "Hello")
    provider.answer = lambda body: failure
    with pytest.raises(openai.APIStatusError) as raised:
        ask(client, "Well?", stream=stream)
    assert (raised.value.status_code, raised.value.code) == (status, code) and providers.KEY not in str(raised.value)
    assert raised.value.response.headers.get("retry-after") == failure.headers.get("Retry-After")
    provider.script = [Reply("Yes.")]
    ask(client, "Well?", stream=stream)
    assert thread(memory)[2:] == ["Well?", "Yes."]


@pytest.mark.parametrize(
    ("failure", "code", "cause"),
    [
        (httpx.ConnectError, "model_unreachable", "cannot connect"),
        (httpx.RemoteProtocolError, "model_failed", "broke off"),
    ],
)
def test_a_model_that_is_down_is_a_bad_gateway(connect, failure, code, cause):
    def refuse(request):
        raise failure("gone")

    with Provider() as provider:
        model = provider.model(
            max_retries=0, http_async_client=httpx.AsyncClient(transport=httpx.MockTransport(refuse))
        )
    with pytest.raises(openai.APIStatusError, match=cause) as raised:
        ask(connect(model), "Hello")
    assert (raised.value.status_code, raised.value.code) == (502, code)


def test_an_error_inside_a_stream_reaches_the_client_and_stores_no_reply(connect, provider, memory):
    provider.script = [Reply("A long reply. " * 20, then_error="the engine died")]
    with pytest.raises(openai.APIError, match="the engine died") as raised:
        ask(connect(provider.model()), "Hello", stream=True)
    assert raised.value.code == "model_failed" and thread(memory) == ["Hello"]


@either_way
def test_a_request_that_is_too_long_for_the_model_is_sent_again_shorter(connect, memory, stream):
    with Provider(Rules(window=600, overflow="dashscope")) as provider:
        done = ask(connect(provider.model()), "Read this. " * 500, stream=stream)
    assert done.choices[0].finish_reason == "stop" and len(provider.refusals) == 1


@either_way
def test_a_reply_that_ran_out_of_tokens_says_so(connect, provider, stream):
    provider.script = [Reply('{"a": ', finish_reason="length")]
    done = ask(connect(provider.model()), "In JSON", stream=stream, response_format={"type": "json_object"})
    assert done.choices[0].finish_reason == "length"


@either_way
@pytest.mark.parametrize("adapts", [True, False])
def test_arguments_that_were_cut_short_reach_the_client_as_they_were_written(connect, provider, memory, stream, adapts):
    provider.script = [Reply("", [("weather", {"city": "Oslo"}), ("weather", '{"city": "Par')])]
    client = connect(provider.model(metadata={"turnkeep_adapt": adapts}))
    calls = ask(client, "Weather?", tools=[WEATHER], stream=stream).choices[0].message.tool_calls
    assert [call.function.arguments for call in calls] == ['{"city": "Oslo"}', '{"city": "Par']
    assert [call["args"] for call in memory.history("mei", "t1")[-1].tool_calls] == [{"city": "Oslo"}]


def test_a_client_does_not_retry_what_only_the_operator_can_mend(connect, provider):
    provider.answer = lambda body: Failure(401)
    with pytest.raises(openai.InternalServerError):
        ask(connect(provider.model()).with_options(max_retries=2), "Hello")
    assert len(provider.requests) == 1


def test_history_says_that_a_reply_was_cut_and_gives_its_reasoning(connect):
    with Provider(providers.DEEPSEEK) as provider:
        provider.script = [Reply("Whole."), Reply("Half of", breaks_off=True)]
        client = connect(provider.model())
        for question in ("One", "Two"):
            ask(client, question, stream=True)
    replies = client.get("/users/mei/threads/t1/messages", cast_to=object)["messages"][1::2]
    assert [(reply.get("cut"), reply["reasoning_content"]) for reply in replies] == [
        (None, Reply.reasoning),
        (True, Reply.reasoning),
    ]


class StallingModel(StrictModel):
    """Writes `opening` of its first reply, and then waits until it is cancelled."""

    opening: str = ""
    stalled: threading.Event = Field(default_factory=threading.Event)
    cancelled: threading.Event = Field(default_factory=threading.Event)

    async def stall(self):
        self.stalled.set()
        try:
            await asyncio.sleep(600)
        finally:
            self.cancelled.set()

    async def _astream(self, messages, *arguments, **options):
        yield ChatGenerationChunk(message=AIMessageChunk(self.opening))
        await self.stall()

    async def _agenerate(self, messages, *arguments, **options):
        if not self.stalled.is_set():
            await self.stall()
        return self._generate(messages)


@pytest.mark.parametrize("kept", [None, "Once upon", "Once"], ids=["new message", "all it got", "part of it"])
def test_a_client_that_leaves_stops_the_model_and_the_words_so_far_are_kept(connect, memory, kept):
    client = connect(model := StallingModel(opening="Once upon"))
    with client.chat.completions.create(model="any", user="mei", messages=[user("A story")], stream=True) as chunks:
        first = next(chunks)
    until(lambda: len(thread(memory)) == 2)
    cut = memory.history("mei", "t1")[-1]
    assert (cut.id, cut.text, cut.response_metadata[CUT]) == (first.id, "Once upon", True) and model.cancelled.is_set()
    earlier = [user("A story"), {"role": "assistant", "content": kept}] if kept else []
    ask(client, [*earlier, user("Shorter")])
    assert thread(memory) == ["A story", kept or "Once upon", "Shorter", "ok"]


@either_way
def test_a_client_that_leaves_before_any_word_may_ask_again(connect, memory, stream):
    client = connect(model := StallingModel())

    async def leave():
        async with httpx.AsyncClient(headers={**AUTHORIZED, "X-Thread-Id": "t1"}, timeout=None) as http:
            body = {"user": "mei", "messages": [user("Hello")], "stream": stream}
            request = asyncio.create_task(http.post(f"{client.base_url}chat/completions", json=body))
            assert await asyncio.to_thread(model.stalled.wait, 60)
            request.cancel()
            await asyncio.gather(request, return_exceptions=True)

    asyncio.run(leave())
    ask(client, "Hello")
    assert thread(memory) == ["Hello", "ok"] and model.cancelled.is_set()


@either_way
def test_with_no_model_the_reply_quotes_memory(connect, stream):
    client = connect(None)
    assert "No model is set" in ask(client, "My locker is number 4417", stream=stream).choices[0].message.content
    done = ask(client, "Which is my locker?", stream=stream, headers={"X-Thread-Id": "t2"}, tools=[WEATHER])
    assert "4417" in done.choices[0].message.content and [each.id for each in client.models.list()] == ["turnkeep"]


def test_a_model_that_cannot_stream_still_answers_a_stream(connect):
    done = ask(connect(StrictModel(disable_streaming=True)), "Hello", stream=True)
    assert done.choices[0].message.content == "ok"


def test_the_clients_time_zone_dates_the_turn(connect):
    client = connect(model := StrictModel())
    for name, zone in (("east", "Pacific/Kiritimati"), ("west", "Pacific/Pago_Pago")):  # 25 hours apart
        ask(client, "Hello", user=name, headers={"X-Thread-Id": name, "X-Timezone": zone})
    assert texts(model.requests[0]) != texts(model.requests[1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"user": None}, "'user' is missing"),
        ({"user": " "}, "user is empty"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "system", "content": "Hi"}]}, "nothing to answer"),
        ({"messages": [user("Hi"), {"role": "assistant", "content": "Well,"}]}, "nothing to answer"),
        ({"messages": [{"role": "tool", "tool_call_id": "x", "content": "rain"}]}, "answers no call"),
        ({"messages": [{"role": "user"}]}, "message 1"),
        ({"messages": [{"role": "system", "content": "Rule. " * 2000}, user("Hi")]}, "max_prompt_tokens"),
        ({"tools": [{"type": "mcp", "server_label": "files"}]}, "tools.0.type"),
        ({"messages": [user([{"type": "text", "text": "Hi"}, {"type": []}])]}, "1.type"),
        ({"messages": [user([{"type": "input_audio", "input_audio": {"data": ""}}])]}, "input_audio.data"),
        ({"extra_body": {"thinking": json.loads('{"a":' * 120 + "1" + "}" * 120)}}, "levels deep"),
        ({"extra_body": {"private": True}}, "X-Private"),
        ({"extra_body": {"space": "work"}}, "X-Space"),
        ({"n": 2}, "'n'"),
        ({"functions": [{"name": "weather"}]}, "functions"),
        ({"headers": {"X-Thread-Id": openai.omit}}, "X-Thread-Id"),
        ({"headers": {"X-Thread-Id": "%FF"}}, "X-Thread-Id"),
        ({"headers": {"X-Private": "perhaps"}}, "X-Private"),
        ({"headers": {"X-Timezone": "Mars"}}, "time zone"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause_and_stores_nothing(connect, memory, changes, cause):
    client = connect(model := StrictModel(), policy=Policy(max_prompt_tokens=1000))
    with pytest.raises(openai.BadRequestError, match=cause):
        ask(client, **{"messages": "Hello", **changes})
    assert not model.requests and not memory.threads("mei")


def test_logs_hold_no_users_text_and_no_key(connect, provider, caplog):
    caplog.set_level("INFO", "turnkeep")
    caplog.set_level("INFO", "uvicorn")
    provider.script = [Failure(400, "cannot take 'zx884213'"), Reply(then_error="choked on zx884213")]
    client = connect(provider.model())
    for messages in ("zx884213", "zx884213 again", [{"role": "zx884213"}]):
        with pytest.raises(openai.APIError):
            ask(client, messages, user="zx884213", stream=True)
    assert "the model failed: HTTP 400" in caplog.text
    assert not any(secret in caplog.text for secret in ("zx884213", KEY, providers.KEY))
