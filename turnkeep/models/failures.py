"""Recognises and explains providers' errors by their status and wording, so that no SDK has to be imported."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime

from turnkeep.errors import TurnkeepError
from turnkeep.models.secrets import without_secrets
from turnkeep.text import printable

_LONGEST_RETRY_AFTER = 3600.0
_NUMBER = r"(\d[\d,]{0,11})"
_OVERFLOW = re.compile(
    r"context[_ ](?:length|window|size)[_ ]?(?:has been |was |is )?exceeded"  # OpenAI, LiteLLM, llama.cpp
    r"|range of input length should be"  # DashScope
    r"|maximum (?:context|prompt) length|maximum model length|context length is only"  # DeepSeek, vLLM, xAI
    r"|exceed_context_size|(?:exceeds?|larger than|longer than) [\w' ]{0,30}context (?:size|window|length|limit)"
    r"|(?:prompt|input) (?:is )?too long|input tokens exceed|exceeded model token limit"  # Anthropic, OpenAI, Moonshot
    r"|input token count .{0,20}exceeds",  # Gemini
    re.IGNORECASE,
)
_PROMPT_LIMITS = (
    rf"input length should be \[\d+, ?{_NUMBER}\]",
    rf"(?:configured limit of|maximum prompt length is|maximum input length of|tokens allowed \() ?{_NUMBER}",
    rf"tokens > {_NUMBER} maximum",
)
_WINDOWS = (
    rf"(?:maximum (?:context|model) length|context length is only|model token limit)(?: is| of|:)? {_NUMBER}",
    rf"context (?:size|length|window) (?:of |\(){_NUMBER}",
    rf"\bn_ctx\W{{1,4}}{_NUMBER}",
)
_OUTPUTS = (
    rf"{_NUMBER} (?:in|for) the (?:completion|output)",
    rf"{_NUMBER} output tokens",
    rf"tokens'? is too large: {_NUMBER}",
)
_NO_QUOTA = re.compile(r"insufficient[_ ](?:quota|balance)|arrearage|in good standing|credit balance", re.IGNORECASE)
_NO_MODEL = re.compile(r"model_not_found|model\b.{0,80}\b(?:not (?:exist|found))", re.IGNORECASE)
_ESCAPE = re.compile(r"(?:\x1b|\\x1b)\[[0-9;?]*[A-Za-z]")
_ECHOED_INPUT = re.compile(r"""['"]input['"]: .*|input_value=.*""")


def is_overflow(error: BaseException) -> bool:
    """Whether the provider refused the request for being longer than the model's window."""
    return any(
        _is_a(link, "ContextOverflowError") or (status_of(link) != 429 and _OVERFLOW.search(_words(link)))
        for link in _chain(error)
    )


def overflow_limit(error: BaseException) -> int | None:
    """The prompt tokens that the provider says it can take, by its own count, or None if it does not say."""
    words = " ".join(_words(link) for link in _chain(error))
    limit = _first_number(_PROMPT_LIMITS, words) or _first_number(_WINDOWS, words) - _first_number(_OUTPUTS, words)
    return limit if limit > 0 else None


def status_of(error: BaseException) -> int | None:
    status = getattr(error, "status_code", None) or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) else None


def is_outage(error: BaseException) -> bool:
    """Whether the service is at fault, rather than what it was sent."""
    return any(
        _is_a(link, "Connect", "Timeout") or status_of(link) not in (None, 400, 413, 422) for link in _chain(error)
    )


def is_broken_off(error: BaseException) -> bool:
    """Whether the server was reached, and then went away. An SDK may wrap that as a failure to connect."""
    return any(_is_a(link, "IncompleteStreamError", "RemoteProtocolError", "ReadError") for link in _chain(error))


def may_be_the_input(error: BaseException) -> bool:
    """Whether another input might not have failed. Some servers crash or stall on one text, and on no other."""
    return not is_outage(error) or any(status_of(link) == 500 or _is_a(link, "ReadTimeout") for link in _chain(error))


def retry_after(error: BaseException) -> float:
    """The seconds for which the server asked to be left alone, or 0."""
    for link in _chain(error):
        headers = getattr(getattr(link, "response", None), "headers", None) or {}
        with suppress(ValueError):
            if value := headers.get("retry-after"):
                is_date = value[0].isalpha()
                seconds = parsedate_to_datetime(value).timestamp() - time.time() if is_date else float(value)
                return min(max(0.0, seconds), _LONGEST_RETRY_AFTER)
    return 0.0


def explain(error: BaseException) -> str:
    """One line with the cause and the cure, safe for a terminal or a log."""
    return _one_line(str(error) if isinstance(error, TurnkeepError) else _cause_and_cure(error))


def _cause_and_cure(error: BaseException) -> str:
    status, words, server = status_of(error), _words(error), _server(error)
    if is_overflow(error):
        limit = overflow_limit(error)
        room = f" (it takes {limit:,} tokens)" if limit else ""
        return f"the prompt is too long for the model{room}: lower TURNKEEP_MAX_PROMPT_TOKENS or max_prompt_tokens"
    if status == 402 or _NO_QUOTA.search(words):
        return f"{server} says the account's quota or balance is used up: top it up, or use another key"
    if status == 401 or _is_a(error, "AuthenticationError"):
        return f"{server} refused the API key: check OPENAI_API_KEY, and that it belongs to OPENAI_BASE_URL"
    if status == 403:
        return f"{server} denied access ({_detail(error)}): check that the key may use this model"
    if status and _NO_MODEL.search(words):
        return f"{server} does not know the model ({_detail(error)}): check MODEL_NAME or EMBEDDING_MODEL"
    if status in (404, 405):
        return f"{server} has no such endpoint or model: check MODEL_NAME, and OPENAI_BASE_URL, which often ends in /v1"
    if status == 429 or _is_a(error, "RateLimitError"):
        return f"{server} is limiting the rate of requests: wait a moment and try again"
    if status in (408, 504) or _is_a(error, "Timeout"):
        return f"{server} timed out: try again, or give the model a longer timeout"
    if is_broken_off(error):
        return f"{server} broke off its answer: try again"
    if _is_a(error, "ConnectionError", "ConnectError"):
        reason = _detail([*_chain(error)][-1])
        return f"cannot connect to {server} ({reason}): check OPENAI_BASE_URL, the network, and that the server is up"
    if status and status >= 500:
        return f"{server} failed with HTTP {status} ({_detail(error)}): try again later"
    if status:
        return f"{server} refused the request with HTTP {status} ({_detail(error)}): check the model's settings"
    if "Unexpected response type" in words:
        return "the server's answer is not from a chat API: check OPENAI_BASE_URL, which often ends in /v1"
    return f"{type(error).__name__}: {_detail(error)}".removesuffix(": ")


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The error and those it was raised from. One that merely happened while handling an overflow is not one."""
    chain = [error]
    for link in chain:
        yield link
        if link.__cause__ is not None and link.__cause__ not in chain:
            chain.append(link.__cause__)


def _is_a(error: BaseException, *names: str) -> bool:
    return any(name in kind.__name__ for kind in type(error).__mro__ for name in names)


def _words(error: BaseException) -> str:
    return f"{str(error)[:4000]} {str(getattr(error, 'body', None) or '')[:4000]}"


def _first_number(patterns: tuple[str, ...], words: str) -> int:
    matches = (re.search(pattern, words, re.IGNORECASE) for pattern in patterns)
    return next((int(match[1].replace(",", "")) for match in matches if match), 0)


def _server(error: BaseException) -> str:
    url = getattr(vars(error).get("request"), "url", None)
    host, port = getattr(url, "host", None), getattr(url, "port", None)
    return f"{host}:{port}" if host and port else host or "the model's server"


def _detail(error: BaseException) -> str:
    """The provider's own words, less any input it quotes. Keys go before the cut, which could leave half of one."""
    body = getattr(error, "body", None)
    said = body.get("message") if isinstance(body, dict) else None
    line = _ECHOED_INPUT.sub("…", _one_line(str(said or error)[:20_000]))
    return line if len(line) <= 240 else line[:240] + "…"


def _one_line(text: str) -> str:
    return printable(" ".join(without_secrets(_ESCAPE.sub("", text)).split()))
