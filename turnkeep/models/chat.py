"""Choosing a chat model from the settings, and asking any chat model for a piece of text."""

from __future__ import annotations

import logging
import os
import re
import sys
from functools import partial
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import SplitResult, urlsplit

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM

from turnkeep.errors import ModelError, UsageError
from turnkeep.messages import text_of
from turnkeep.models.secrets import NO_KEY, overriding_headers, without_secrets
from turnkeep.policy import Policy
from turnkeep.prompt.budget import size_of
from turnkeep.prompt.tokens import count_tokens
from turnkeep.settings import OPENAI_URL, Settings
from turnkeep.tracing import traced_step
from turnkeep.waiting import Task, Wait, limited, run_in_background

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

log = logging.getLogger("turnkeep")

DEFAULT_MODEL = "gpt-5.4-mini"
OLLAMA_PROMPT_TOKENS = 3000
"""Ollama's window is 4,096 tokens on small machines, reply included, and it drops what does not fit in silence."""

_OLLAMA_PORT = 11434
# Some templates open the block in the prompt, so the answer only closes it; an answer that was cut short never does.
_THINKING = re.compile(
    r"\A(?:\s*<think>.*?(?:</think>|\Z))+|\A(?!\s*[{\[])(?:(?!<think>).)*?</think>|\A.*?^</think>",
    re.DOTALL | re.MULTILINE,
)
_STOP_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_EARLY_STOP = re.compile(
    "length|max_tokens|incomplete|filter|refusal|safety|guardrail|exceeded|sensitive", re.IGNORECASE
)


def configured_model(settings: Settings) -> BaseChatModel | None:
    """The model that the settings name, or None if they name none."""
    if not (settings.api_key or settings.base_url or settings.model_name):
        return None
    if settings.key_warning:
        log.warning(settings.key_warning)
    at_openai = _checked_url(settings.base_url or OPENAI_URL).hostname == "api.openai.com"
    if at_openai and not settings.api_key:
        raise UsageError("OPENAI_API_KEY is not set: set it, or point OPENAI_BASE_URL at a server that needs no key")
    if not at_openai and not settings.model_name:
        raise UsageError("OPENAI_BASE_URL is set but MODEL_NAME is not: set it to one of that server's models")
    if settings.api_key and not (settings.api_key.isascii() and settings.api_key.isprintable()):
        raise UsageError("OPENAI_API_KEY holds characters that no key has, such as curly quotes: copy it again")

    from langchain_openai import ChatOpenAI
    from pydantic import SecretStr

    # The SDK would take an empty variable for a URL.
    url = settings.base_url or (OPENAI_URL if "OPENAI_BASE_URL" in os.environ else None)
    key = settings.api_key or NO_KEY
    model = ChatOpenAI(model=settings.model_name or DEFAULT_MODEL, base_url=url, api_key=SecretStr(key))
    if headers := overriding_headers(url, key):  # on the clients, since the model's own headers are traced
        model.root_client = model.root_client.with_options(default_headers=headers)
        model.root_async_client = model.root_async_client.with_options(default_headers=headers)
        model.client, model.async_client = model.root_client.chat.completions, model.root_async_client.chat.completions
    return adapted(model)


def model_from_env() -> BaseChatModel | None:
    """The chat model named by `OPENAI_API_KEY`, `OPENAI_BASE_URL` and `MODEL_NAME`, or None if none is."""
    return configured_model(Settings.load())


def policy_from_env() -> Policy:
    budget = default_prompt_tokens(Settings.load())
    return Policy() if budget is None else Policy(max_prompt_tokens=budget)


def default_prompt_tokens(settings: Settings) -> int | None:
    """The prompt budget that the settings call for, or None to leave it to the policy."""
    if settings.max_prompt_tokens is not None or not settings.base_url:
        return settings.max_prompt_tokens
    url = _checked_url(settings.base_url)
    host = url.hostname or ""
    is_ollama = url.port == _OLLAMA_PORT or ("ollama" in host and host != "ollama.com")  # its cloud has full windows
    return OLLAMA_PROMPT_TOKENS if is_ollama else None


def silent_limit(model: BaseChatModel) -> int | None:
    """The budget that suits a model on Ollama, which drops what does not fit without an error. None for others."""
    if getattr(model, "_llm_type", None) != "chat-ollama":
        return default_prompt_tokens(Settings(base_url=getattr(model, "openai_api_base", None)))
    window = getattr(model, "num_ctx", None)
    return window * OLLAMA_PROMPT_TOKENS // 4096 if window else OLLAMA_PROMPT_TOKENS


def adapted(model: BaseChatModel) -> BaseChatModel:
    """A `ChatOpenAI` or one of its kin as a copy that suits compatible servers too; any other model as it is.

    A model opts out with `metadata={"turnkeep_adapt": False}`.
    """
    if "langchain_openai" not in sys.modules:  # then the model is not one, and the import takes a second
        return model
    from langchain_core.runnables import RunnableBinding
    from langchain_openai.chat_models.base import BaseChatOpenAI

    from turnkeep.models.compatible import compatible_copy

    given: Any = model
    if isinstance(given, RunnableBinding) and isinstance(given.bound, BaseChatOpenAI):
        bound = compatible_copy(given.bound)
        return model if bound is given.bound else cast("BaseChatModel", given.model_copy(update={"bound": bound}))
    return compatible_copy(model) if isinstance(model, BaseChatOpenAI) else model


def name_of(model: BaseChatModel) -> str | None:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if name and isinstance(name, str)), None)


def ask(
    model: BaseChatModel, messages: list[BaseMessage], config: RunnableConfig | None = None, *, wants_json: bool = False
) -> str:
    """Do `asking` in a background thread, where a model that has only an async form gets an event loop."""
    return run_in_background(asking(model, messages, config, wants_json=wants_json))


def asking(
    model: BaseChatModel,
    messages: list[BaseMessage],
    config: RunnableConfig | None = None,
    *,
    wants_json: bool = False,
    seconds: float | None = None,
) -> Task[str]:
    """Get a model's answer without its thinking, kept out of the user's stream. Providers' errors pass through."""
    options: dict[str, Any] = {"wants_json": True} if wants_json and _has_json_mode(model, messages) else {}
    config = merge_configs(config, {"tags": [TAG_NOSTREAM]})
    call = Wait(partial(model.invoke, messages, config, **options), partial(model.ainvoke, messages, config, **options))
    reply = yield call if seconds is None else limited(call, seconds)
    if step := traced_step():
        step.count(_usage(messages, reply))
    answer = _THINKING.sub("", text_of(reply)).strip()
    stops = (str(reply.response_metadata.get(field)) for field in _STOP_FIELDS)
    if not wants_json and (stop := next(filter(_EARLY_STOP.search, stops), None)):  # cut JSON shows itself
        raise ModelError(
            f"the model's answer ended early ({stop}): if it keeps doing so, raise its output cap or use another"
        )
    if not answer:
        raise ModelError("the model gave an empty answer: if it keeps doing so, raise its output cap or use another")
    return answer


def _usage(request: list[BaseMessage], reply: BaseMessage) -> dict[str, int]:
    """A call's tokens as the provider reports them, or else as counted here."""
    usage = getattr(reply, "usage_metadata", None) or {
        "input_tokens": size_of(request, count_tokens),
        "output_tokens": count_tokens(text_of(reply)),
    }
    return {f"gen_ai.usage.{name}": usage[name] for name in ("input_tokens", "output_tokens")}


def _has_json_mode(model: BaseChatModel, messages: list[BaseMessage]) -> bool:
    """Providers refuse JSON mode unless the prompt has the word in it."""
    compatible = sys.modules.get("turnkeep.models.compatible")
    if compatible is None or not isinstance(getattr(model, "bound", model), compatible.Compatible):
        return False
    return any("json" in text_of(message).lower() for message in messages)


def _checked_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts
    except ValueError:
        pass
    raise UsageError(f"OPENAI_BASE_URL is {without_secrets(url)!r:.80}: use a URL such as http://localhost:11434/v1")
