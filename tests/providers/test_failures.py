import openai
import pytest
from langchain_core.exceptions import ContextOverflowError

from tests.providers.server import KEY, Failure, Provider, Reply
from turnkeep.errors import UsageError
from turnkeep.models.chat import adapted
from turnkeep.models.failures import explain, is_overflow, overflow_limit
from turnkeep.models.secrets import keep_secret, without_secrets

OVERFLOWS = [
    ("{'code': 'context_length_exceeded'}", None),
    ("This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.", 8192),
    ("Input tokens exceed the configured limit of 272,000 tokens.", 272_000),
    ("Your input exceeds the context window of this model.", None),
    ("InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]", 30720),
    (
        "maximum context length is 65536 tokens. You requested 70000 (62000 in the messages, 8000 in the completion)",
        57536,
    ),
    ("maximum context length is 4096 tokens. You requested 9000 (808 in the messages, 8192 in the completion)", None),
    ("request (20031 tokens) exceeds the available context size (8192 tokens), try increasing it", 8192),
    ("{'type': 'exceed_context_size_error', 'n_prompt_tokens': 900, 'n_ctx': 512}", 512),
    ("Context size has been exceeded.", None),
    ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", 4096),
    ("'max_tokens' is too large: 1000. This model's maximum context length is 4096 tokens", 3096),
    ("maximum context length is 4096 tokens. However, you requested 96 output tokens and your prompt has 5000", 4000),
    ("prompt is too long: 210000 tokens > 200000 maximum", 200_000),
]


def raised_by(provider, **settings):
    with pytest.raises(openai.OpenAIError) as caught:
        adapted(provider.model(max_retries=0, **settings)).invoke("hi")
    return caught.value


@pytest.mark.parametrize(("words", "limit"), OVERFLOWS)
def test_overflows_and_their_limits(words, limit):
    wrapped = RuntimeError("the call failed")
    wrapped.__cause__ = ValueError(words)
    for error in (Exception(words), wrapped):
        assert (is_overflow(error), overflow_limit(error)) == (True, limit)
        assert "too long for the model" in explain(error)


def test_the_code_alone_marks_an_overflow(serve):
    failure = Failure(400, "Too large.", code="context_length_exceeded")
    assert is_overflow(raised_by(serve(answer=lambda body: failure)))


def test_langchains_overflow_needs_no_words():
    assert is_overflow(ContextOverflowError())


@pytest.mark.parametrize(
    ("failure", "said"),
    [
        (Failure(401), "refused the API key"),
        (Failure(403, "Not in your region"), "denied access (Not in your region)"),
        (Failure(404, "model 'qwen9' not found"), "does not know the model"),
        (Failure(400, "Model Not Exist"), "does not know the model"),
        (Failure(404), "often ends in /v1"),
        (Failure(429, "Input tokens exceed your limit per minute"), "limiting the rate"),
        (Failure(429, code="insufficient_quota"), "quota or balance"),
        (Failure(402, "Insufficient Balance"), "quota or balance"),
        (Failure(400, code="Arrearage"), "quota or balance"),
        (Failure(400, "Range of max_tokens should be [1, 8192]"), "HTTP 400 (Range of max_tokens"),
        (Failure(500, "context deadline exceeded"), "try again later"),
        (Failure(400, f"\x1b[2Jno\n\x07good {KEY}"), "(no \ufffdgood [hidden])"),
        (Failure(400, "x" * 230 + KEY), "x[hidden])"),
        (Failure(422, "[{'msg': 'Field required', 'input': 'my private words'}]"), "'Field required', …)"),
    ],
)
def test_other_failures_are_explained_in_one_safe_line(serve, failure, said):
    error = raised_by(serve(answer=lambda body: failure))
    assert not is_overflow(error)
    assert said in explain(error)
    assert explain(error).isprintable()


def test_no_connection_and_no_answer(serve):
    with Provider() as stopped:
        pass
    assert "cannot connect to 127.0.0.1:" in explain(raised_by(stopped))
    assert "timed out" in explain(raised_by(serve(answer=lambda body: Reply(delay=2)), timeout=0.05))


def test_any_other_error_is_named():
    assert explain(KeyError("choices")) == "KeyError: 'choices'"
    assert explain(RuntimeError()) == "RuntimeError"
    assert explain(UsageError("wrong: do this")) == "wrong: do this"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("密钥sk-proj-Ab_3-x无效", "密钥[hidden]无效"),
        ("Incorrect API key provided: abc12***wxyz.", "Incorrect API key provided: [hidden]."),
        ("Authorization: Bearer eyJhbGci.OiJI-Uz", "Authorization: Bearer [hidden]"),
        ("postgresql://mei:hunter2@db/app", "postgresql://[hidden]@db/app"),
        ("GET /v1?key=abc123&x=1", "GET /v1?key=[hidden]&x=1"),
        ("a risk-free task-list at http://localhost:8000/v1", "a risk-free task-list at http://localhost:8000/v1"),
    ],
)
def test_what_looks_like_a_secret_is_hidden(text, shown):
    assert without_secrets(text) == shown


def test_a_known_key_is_hidden_whatever_its_shape(monkeypatch):
    monkeypatch.setenv("DASHSCOPE_API_KEY", "plain words/42")
    for key in ("text", "ollama", "x"):
        keep_secret(key)
    assert without_secrets("plain words/42, plain%20words%2F42, text") == "[hidden], [hidden], [hidden]"
    assert without_secrets("ollama: maximum context length") == "ollama: maximum context length"
