"""The real ChatOpenAI against a strict server. These tests pin every private method that `Compatible` overrides."""

import asyncio
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI

from tests.fakes import config
from tests.providers.server import DEEPSEEK, KEY, OLLAMA, QWEN_THINKING, Failure, Reply, Rules
from turnkeep import UsageError, build_graph
from turnkeep.messages import CUT
from turnkeep.models import compatible
from turnkeep.models.chat import adapted
from turnkeep.models.secrets import causes


def weather(city: str) -> str:
    """The weather in a city."""
    return "sunny"


def joined(chunks):
    return sum(chunks[1:], chunks[0])


async def astreamed(model, messages):
    return joined([chunk async for chunk in model.astream(messages)])


WAYS = {
    "invoke": lambda model, messages: model.invoke(messages),
    "stream": lambda model, messages: joined(list(model.stream(messages))),
    "ainvoke": lambda model, messages: asyncio.run(model.ainvoke(messages)),
    "astream": lambda model, messages: asyncio.run(astreamed(model, messages)),
}
every_way = pytest.mark.parametrize("call", WAYS.values(), ids=WAYS)
WRONG = "wrong.9f3a/Key"
THOUGHT_OUT = [HumanMessage("a"), AIMessage("b", additional_kwargs={"reasoning_content": "hm"}), HumanMessage("c")]


@every_way
@pytest.mark.parametrize("rules", [DEEPSEEK, OLLAMA, QWEN_THINKING], ids=["deepseek", "ollama", "qwen"])
def test_reasoning_and_usage_are_kept_and_reasoning_goes_back(serve, rules, call):
    provider = serve(rules)
    provider.script = [Reply("", [("weather", {"city": "Oslo"})], "I should look that up."), Reply("It is sunny.")]
    model = adapted(provider.model()).bind_tools([weather])
    first = call(model, "Weather?")
    assert first.additional_kwargs["reasoning_content"] == "I should look that up."
    assert first.usage_metadata["input_tokens"] > 0
    result = ToolMessage("sunny", tool_call_id=first.tool_calls[0]["id"])
    assert call(model, [HumanMessage("Weather?"), first, result]).text == "It is sunny."
    assert provider.requests[-1]["messages"][1][rules.thinks_in] == "I should look that up."
    assert len(provider.refusals) <= rules.only_streams


@pytest.mark.parametrize("rules", [DEEPSEEK, QWEN_THINKING])
def test_the_server_refuses_the_stock_model(serve, rules):
    with pytest.raises(openai.BadRequestError):
        serve(rules).model().bind_tools([weather]).invoke(THOUGHT_OUT)


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_a_stream_that_ends_without_a_finish_reason_is_marked_as_cut(serve, way):
    provider = serve()
    provider.script = [Reply(breaks_off=True), Reply()]
    replies = [WAYS[way](adapted(provider.model()), "hi") for _ in range(2)]
    assert [(reply.text, CUT in reply.response_metadata) for reply in replies] == [
        (Reply.text, True),
        (Reply.text, False),
    ]


@pytest.mark.parametrize("mode", ["values", "messages"])
def test_a_tool_never_runs_on_arguments_that_were_cut_short(serve, memory, mode):
    cities, provider = [], serve()

    def visit(city: str) -> str:
        """Go to a city."""
        return cities.append(city) or "done"

    provider.script = [Reply("", [("visit", '{"city": "Par')]), Reply("", [("visit", {"city": "Paris"})]), Reply()]
    graph = build_graph(provider.model(), memory, tools=[visit], memory_model=None)
    list(graph.stream({"messages": ["Go"]}, config(), stream_mode=mode))
    assert cities == ["Paris"] and not provider.refusals


def test_a_model_that_opts_out_is_used_as_it_is(serve):
    model = serve().model(metadata={"turnkeep_adapt": False})
    bound = model.bind_tools([weather])
    assert adapted(model) is model and adapted(bound) is bound
    with pytest.raises(UsageError, match="use_previous_response_id"):
        adapted(serve().model(metadata={"turnkeep_adapt": False}, use_previous_response_id=True))


def test_reasoning_stays_behind_without_tools(serve):
    provider = serve(DEEPSEEK)
    adapted(provider.model()).invoke(THOUGHT_OUT)
    assert "reasoning_content" not in provider.requests[0]["messages"][1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: ChatOpenAI(model="gpt-4.1", api_key=KEY, max_tokens=9),
        lambda: AzureChatOpenAI(
            azure_endpoint="https://x.openai.azure.com", api_version="1", api_key=KEY, max_tokens=9
        ),
    ],
)
def test_openai_itself_gets_the_stock_request_with_a_timeout(make):
    stock = make()._get_request_payload(THOUGHT_OUT, tools=[{"type": "function"}])
    sent = adapted(make())._get_request_payload(THOUGHT_OUT, tools=[{"type": "function"}])
    assert sent == {**stock, "timeout": compatible.TIMEOUT}


def test_the_responses_api_gets_the_stock_request_with_a_timeout():
    stock = ChatOpenAI(model="gpt-4.1", api_key=KEY, use_responses_api=True)
    sent = adapted(stock)._get_request_payload("json", wants_json=True)
    assert sent == {**stock._get_request_payload("json"), "timeout": compatible.TIMEOUT}


def test_a_reply_from_another_model_gets_the_empty_reasoning_that_deepseek_asks_for(serve):
    provider = serve(DEEPSEEK)
    adapted(provider.model()).bind_tools([weather]).invoke([("user", "a"), ("ai", "imported"), ("user", "b")])
    assert provider.requests[-1]["messages"][1]["reasoning_content"] == ""


@pytest.mark.parametrize("field", ["reasoning_content", "stream_options", "max_tokens"])
@pytest.mark.parametrize("way", ["stream", "astream"])
def test_a_refused_field_costs_one_request_once(serve, field, way):
    provider = serve(Rules(unknown_fields=(field,)))
    model = adapted(provider.model(max_tokens=50)).bind_tools([weather])
    assert [WAYS[way](model, THOUGHT_OUT).text for _ in range(2)] == [Reply.text] * 2
    assert len(provider.requests) == 3
    assert 50 in (provider.requests[-1].get("max_tokens"), provider.requests[-1].get("max_completion_tokens"))


def test_calls_that_meet_a_quirk_together_all_succeed(serve):
    model = adapted(serve(QWEN_THINKING).model())
    with ThreadPoolExecutor(6) as pool:
        assert {reply.text for reply in pool.map(model.invoke, "abcdef")} == {Reply.text}


@every_way
def test_a_refusal_that_cannot_be_met_is_raised(serve, call):
    provider = serve(answer=lambda body: Failure(400, "stream_options is odd"))
    with pytest.raises(openai.BadRequestError):
        call(adapted(provider.model()), "hi")
    assert len(provider.requests) == 2


def test_the_output_cap_has_the_name_that_ollama_reads(serve):
    provider = serve(OLLAMA)
    adapted(provider.model(max_tokens=77)).invoke("hi")
    assert provider.requests[0]["max_tokens"] == 77
    assert "max_completion_tokens" not in provider.requests[0]


@every_way
def test_a_model_without_a_timeout_gets_one(serve, monkeypatch, call):
    monkeypatch.setattr(compatible, "TIMEOUT", 0.05)
    provider = serve(answer=lambda body: Reply(delay=2))
    with pytest.raises(openai.APITimeoutError):
        call(adapted(provider.model(max_retries=0)), "hi")


def test_the_users_own_timeout_wins(serve, monkeypatch):
    monkeypatch.setattr(compatible, "TIMEOUT", 0.01)
    assert adapted(serve(answer=lambda body: Reply(delay=0.1)).model(timeout=30)).invoke("hi").text == Reply.text


def test_retry_after_is_honoured(serve):
    provider = serve()
    provider.script = [Failure(429, headers={"Retry-After": "1"})]
    assert adapted(provider.model()).invoke("hi").text == Reply.text
    assert provider.times[1] - provider.times[0] >= 1  # the SDK's own first pause is at most half a second


@pytest.mark.parametrize(("status", "requests"), [(400, 1), (401, 1), (403, 1), (404, 1), (429, 3), (503, 3)])
def test_only_the_sdk_retries_and_only_what_can_succeed(serve, status, requests):
    provider = serve(answer=lambda body: Failure(status, headers={"Retry-After-Ms": "1"}))
    with pytest.raises(openai.APIStatusError):
        adapted(provider.model()).invoke("hi")
    assert len(provider.requests) == requests


def everything_in(error):
    parts = traceback.format_exception(error)
    for link in causes(error):
        parts += [repr(link), repr(vars(link))]
        parts += [pickle.dumps(getattr(link, name, None)).decode("latin-1") for name in ("request", "response")]
    return "".join(parts)


@every_way
@pytest.mark.parametrize(
    "settings",
    [{"api_key": WRONG}, {"api_key": lambda: WRONG}, {"default_headers": {"Authorization": f"Bearer {WRONG}"}}],
    ids=["text", "function", "header"],
)
def test_an_echoed_key_is_nowhere_in_the_exception(serve, call, settings):
    with pytest.raises(openai.AuthenticationError) as caught:
        call(adapted(serve().model(**settings)), "hi")
    assert WRONG not in everything_in(caught.value)
    assert "is not valid" in str(caught.value)
    assert caught.value.response.status_code == 401


def test_a_key_echoed_in_mid_stream_is_hidden(serve):
    provider = serve(answer=lambda body: Reply(then_error=f"{KEY} was revoked"))
    with pytest.raises(openai.APIError, match="was revoked") as caught:
        list(adapted(provider.model()).stream("hi"))
    assert KEY not in everything_in(caught.value)


@pytest.mark.parametrize("key", ["pasted-4f9a77c1\n", "pasted-4f9a77c1”"])
def test_a_key_that_cannot_be_sent_is_hidden(serve, key):
    with pytest.raises((openai.OpenAIError, ValueError)) as caught:
        adapted(serve().model(api_key=key, max_retries=0)).invoke("hi")
    assert "4f9a77c1" not in everything_in(caught.value)


def test_the_users_model_keeps_its_settings_and_is_not_changed(serve):
    provider = serve()
    stock = provider.model(temperature=0.25, extra_body={"top_k": 3}, stream_usage=False, tags=["mine"])
    before = dict(vars(stock)), dict(stock.__pydantic_private__)
    model = adapted(stock)
    list(model.stream("hi"))
    assert (provider.requests[0]["temperature"], provider.requests[0]["top_k"], model.tags) == (0.25, 3, ["mine"])
    assert "stream_options" not in provider.requests[0]
    assert type(stock) is ChatOpenAI
    assert (vars(stock), stock.__pydantic_private__) == before
    assert isinstance(model, ChatOpenAI)
    assert adapted(model) is model


def test_a_subclass_keeps_its_fields_and_overrides(serve):
    class Branded(BaseChatOpenAI):
        brand: str = "none"

        def _get_request_payload(self, input_, *, stop=None, **kwargs):
            return {**super()._get_request_payload(input_, stop=stop, **kwargs), "user": self.brand}

    provider = serve(DEEPSEEK)
    adapted(Branded(base_url=provider.url, api_key=KEY, brand="mine")).bind_tools([weather]).invoke(THOUGHT_OUT)
    assert (provider.requests[0]["user"], provider.refusals) == ("mine", [])


def test_a_model_with_bound_arguments_is_adapted_too(serve):
    provider = serve(QWEN_THINKING)
    assert adapted(provider.model().bind(seed=4)).invoke("hi").text == Reply.text
    assert provider.requests[-1]["seed"] == 4


def test_any_other_model_comes_back_as_it_is():
    model = FakeListChatModel(responses=["hi"])
    assert adapted(model) is model
