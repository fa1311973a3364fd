import subprocess
import sys

import openai
import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage

from tests.providers.server import DEEPSEEK, KEY, QWEN_THINKING, Failure, Reply, Rules
from turnkeep.errors import ModelError, UsageError
from turnkeep.models.chat import DEFAULT_MODEL, adapted, ask, configured_model, default_prompt_tokens, name_of
from turnkeep.settings import Settings

FOR_JSON = [HumanMessage("Answer in JSON.")]


def test_nothing_configured_is_no_model():
    assert configured_model(Settings()) is None


@pytest.mark.parametrize("environment", [{}, {"OPENAI_BASE_URL": ""}])
def test_a_key_alone_means_openai(monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    model = configured_model(Settings(api_key="sk-abcdefgh"))
    assert (name_of(model), model.root_client.base_url.host) == (DEFAULT_MODEL, "api.openai.com")


def test_a_url_needs_no_key(serve, monkeypatch):
    monkeypatch.setattr("tests.providers.server.KEY", "no-key")
    provider = serve(QWEN_THINKING)
    assert configured_model(Settings(base_url=provider.url, model_name="qwen3")).invoke("hi").text == Reply.text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (Settings(model_name="gpt-4.1"), "OPENAI_API_KEY is not set"),
        (Settings(base_url="https://api.openai.com/v1"), "OPENAI_API_KEY is not set"),
        (Settings(base_url="https://api.deepseek.com", api_key=KEY), "MODEL_NAME is not"),
        (Settings(base_url="localhost:11434", model_name="m"), "use a URL such as"),
        (Settings(base_url="http://localhost:port", model_name="m"), "use a URL such as"),
        (Settings(base_url="http://[::1", model_name="m"), "use a URL such as"),
        (Settings(base_url="sk-swapped0042", api_key="https://api.deepseek.com"), r"is '\[hidden\]'"),
        (Settings(api_key="“sk-abcdefgh”"), "curly quotes"),
    ],
)
def test_half_configured_says_what_is_wrong(settings, cause):
    with pytest.raises(UsageError, match=cause):
        configured_model(settings)


@pytest.mark.parametrize(
    ("settings", "budget"),
    [
        (Settings(), None),
        (Settings(base_url="https://api.deepseek.com"), None),
        (Settings(base_url="https://ollama.com/v1"), None),
        (Settings(base_url="http://localhost:11434/v1"), 3000),
        (Settings(base_url="http://ollama.lan/v1"), 3000),
        (Settings(base_url="http://localhost:11434/v1", max_prompt_tokens=20_000), 20_000),
    ],
)
def test_the_budget_fits_ollama_unless_one_is_set(settings, budget):
    assert default_prompt_tokens(settings) == budget


def test_a_model_may_have_no_name():
    assert name_of(FakeListChatModel(responses=["hi"])) is None


@pytest.mark.parametrize("rules", [DEEPSEEK, QWEN_THINKING])
def test_json_mode_is_json_object_and_survives_a_cut_answer(serve, rules):
    provider = serve(rules, lambda body: Reply('{"a": [1', finish_reason="length"))
    assert ask(adapted(provider.model()), FOR_JSON, wants_json=True) == '{"a": [1'
    assert provider.requests[-1]["response_format"] == {"type": "json_object"}


def test_json_mode_is_left_out_unless_wanted_and_named_in_the_prompt(serve):
    provider = serve()
    ask(adapted(provider.model()), [HumanMessage("List them.")], wants_json=True)
    ask(adapted(provider.model()), FOR_JSON)
    ask(provider.model(), FOR_JSON, wants_json=True)
    assert [request.get("response_format") for request in provider.requests] == [None] * 3


def test_json_mode_is_dropped_once_refused(serve):
    provider = serve(Rules(unknown_fields=("response_format",)))
    model = adapted(provider.model())
    assert [ask(model, FOR_JSON, wants_json=True) for _ in range(2)] == [Reply.text] * 2
    assert len(provider.refusals) == 1


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ("<think>\nhm\n</think>\n\nYes.", "Yes."),
        ("hm\n</think>\nYes.", "Yes."),
        ("So I should agree.</think>Yes.", "Yes."),
        ("<think>a</think> <think>b</think>Yes.", "Yes."),
        ("The user asked about <think> and </think> tags.", "The user asked about <think> and </think> tags."),
    ],
)
def test_thinking_is_not_part_of_the_answer(said, answer):
    assert ask(FakeListChatModel(responses=[said]), FOR_JSON, wants_json=True) == answer


@pytest.mark.parametrize("said", ["", " \n  ", "<think>hm</think>\n", "<think>cut short"])
def test_a_blank_answer_is_an_error(serve, said):
    with pytest.raises(ModelError, match="empty answer"):
        ask(adapted(serve(answer=lambda body: Reply(said)).model()), FOR_JSON, wants_json=True)


def test_the_providers_errors_pass_through(serve):
    with pytest.raises(openai.RateLimitError):
        ask(adapted(serve(answer=lambda body: Failure(429)).model(max_retries=0)), FOR_JSON)


def test_other_models_never_pay_for_importing_openai():
    program = """
import sys
from langchain_core.language_models import FakeListChatModel
from turnkeep.models import chat, failures, local_chat
chat.ask(chat.adapted(FakeListChatModel(responses=["hi"])), ["json"], wants_json=True)
sys.exit("openai" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
