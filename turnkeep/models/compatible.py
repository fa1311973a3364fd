"""Adapts `ChatOpenAI` to servers whose API differs a little from OpenAI's.

Every override of langchain-openai's private methods is in this file, and tests/providers pins each one.
"""

import re
from collections.abc import AsyncIterator, Iterator
from enum import Enum
from functools import cache
from typing import Any, cast
from urllib.parse import urlsplit

import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import PrivateAttr

from turnkeep.models.failures import is_overflow, status_of
from turnkeep.models.secrets import keep_secret, scrub
from turnkeep.prompt.budget import REASONING

TIMEOUT = openai.Timeout(180, connect=10)
"""For a model that was given none: LangChain's default is to wait for ever."""

_NAMES_A_KEY = re.compile("key|token|secret|authorization", re.IGNORECASE)


class Quirk(Enum):
    """A difference that shows when a server refuses a request. The value matches the error; the first match counts."""

    ONLY_STREAMS = (
        r"only supports? stream|non-streaming calls|enable the stream parameter|stream must be (set to )?true"
    )
    NEEDS_REASONING = r"reasoning_content\W.{0,60}(passed back|missing|required)|missing\W{1,3}reasoning_content"
    REFUSES_REASONING = r"reasoning_content"
    REFUSES_STREAM_OPTIONS = r"stream_options"
    REFUSES_JSON_MODE = r"response_format|json[_ ](object|mode)"
    REFUSES_MAX_TOKENS = r"use\W+max_completion_tokens"


class Compatible(BaseChatOpenAI):
    """A mixin that `compatible_copy` puts in front of the user's own model class.

    A request that is refused for a `Quirk` is sent again in the form that the server asks for, and later ones start in
    that form. Retrying an unchanged request is left to the OpenAI SDK.
    """

    _quirks: set[Quirk] = PrivateAttr(default_factory=set)

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, wants_json: bool = False, **kwargs: Any
    ) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, stop=stop, **kwargs)
        if self.request_timeout is None and getattr(self.root_client, "timeout", None) is None:
            payload.setdefault("timeout", TIMEOUT)
        if "messages" not in payload:  # the Responses API, which has none of these differences
            return payload
        if wants_json and Quirk.REFUSES_JSON_MODE not in self._quirks:
            # As a plain argument it would bring in the SDK's parser, which raises on an answer that was cut short.
            payload["extra_body"] = {"response_format": {"type": "json_object"}, **(payload.get("extra_body") or {})}
        if Quirk.REFUSES_STREAM_OPTIONS in self._quirks:
            payload.pop("stream_options", None)
        if not self._is_openai():
            if "max_completion_tokens" in payload and Quirk.REFUSES_MAX_TOKENS not in self._quirks:
                payload["max_tokens"] = payload.pop("max_completion_tokens")
            self._send_reasoning_back(self._convert_input(input_).to_messages(), payload)
        return payload

    def _is_openai(self) -> bool:
        host = urlsplit(str(getattr(self.root_async_client, "base_url", ""))).hostname or ""
        return host.endswith((".openai.com", ".openai.azure.com"))

    def _send_reasoning_back(self, messages: list[BaseMessage], payload: dict[str, Any]) -> None:
        """Add the reasoning to replies that call tools, and to all replies while tools are on offer."""
        if Quirk.REFUSES_REASONING in self._quirks or len(messages) != len(payload["messages"]):
            return
        for message, sent in zip(messages, payload["messages"], strict=True):
            if sent["role"] == "assistant" and (payload.get("tools") or sent.get("tool_calls")):
                reasoning = message.additional_kwargs.get(REASONING)
                if reasoning or Quirk.NEEDS_REASONING in self._quirks:  # even for a reply that another model wrote
                    sent[REASONING] = reasoning or ""

    def _create_chat_result(
        self, response: dict[str, Any] | openai.BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        for generation, choice in zip(result.generations, _field(response, "choices"), strict=False):
            _keep_reasoning(_field(choice, "message"), generation.message)
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        converted = super()._convert_chunk_to_generation_chunk(chunk, default_chunk_class, base_generation_info)
        if converted and (choices := chunk.get("choices") or chunk.get("chunk", {}).get("choices")):
            _keep_reasoning(choices[0].get("delta"), converted.message)
        return converted

    def _can_adapt_to(self, error: Exception, known: set[Quirk]) -> bool:
        """Scrub the error, and say whether it shows a quirk that was not `known` when the request was made."""
        self._keep_keys_secret()
        scrub(error)
        if status_of(error) not in (400, 422) or is_overflow(error):
            return False
        quirk = next((quirk for quirk in Quirk if re.search(quirk.value, str(error), re.IGNORECASE)), None)
        if quirk is None or quirk in known:
            return False
        self._quirks.add(quirk)
        return True

    def _keep_keys_secret(self) -> None:
        """Register this model's keys as secrets. The clients hold the last key sent, even if a function supplies it."""
        for client in (self.root_client, self.root_async_client):
            if isinstance(key := getattr(client, "api_key", None), str):
                keep_secret(key)
        for name, value in {**(self.default_headers or {}), **(self.default_query or {})}.items():
            if _NAMES_A_KEY.search(name):
                keep_secret(str(value).removeprefix("Bearer "))

    # LangChain's four entry points. The async pair is kept native, so that the user's own async client is used.

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> ChatResult:
        while Quirk.ONLY_STREAMS not in (known := set(self._quirks)):
            try:
                return super()._generate(messages, stop=stop, run_manager=run_manager, **kwargs)
            except Exception as error:
                if not self._can_adapt_to(error, known):
                    raise
        chunks = list(self._stream(messages, stop=stop, **kwargs))
        self._raise_if_stream_incomplete(chunks)
        return generate_from_stream(iter(chunks))

    async def _agenerate(self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any) -> ChatResult:
        while Quirk.ONLY_STREAMS not in (known := set(self._quirks)):
            try:
                return await super()._agenerate(messages, stop=stop, run_manager=run_manager, **kwargs)
            except Exception as error:
                if not self._can_adapt_to(error, known):
                    raise
        chunks = [chunk async for chunk in self._astream(messages, stop=stop, **kwargs)]
        self._raise_if_stream_incomplete(chunks)
        return generate_from_stream(iter(chunks))

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        while True:  # a refusal comes before the first chunk, so nothing is yielded twice
            known = set(self._quirks)
            try:
                yield from super()._stream(*args, **kwargs)
                return
            except Exception as error:
                if not self._can_adapt_to(error, known):
                    raise

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        while True:
            known = set(self._quirks)
            try:
                async for chunk in super()._astream(*args, **kwargs):
                    yield chunk
                return
            except Exception as error:
                if not self._can_adapt_to(error, known):
                    raise


def compatible_copy(model: BaseChatOpenAI) -> Compatible:
    """Copy a model, with its settings, clients and class, and mix in `Compatible`. The original is untouched."""
    if isinstance(model, Compatible):
        return model
    # Building it anew would run the validators again, which read the environment and open new clients.
    copy = cast(Compatible, model.model_copy(update={"stream_usage": model.stream_usage is not False}))
    object.__setattr__(copy, "__class__", _compatible_class(cast(type, type(model))))
    copy._quirks = set()
    copy._keep_keys_secret()
    return copy


@cache
def _compatible_class(original: type) -> type:
    if original is BaseChatOpenAI:
        return Compatible
    return type(original.__name__, (Compatible, original), {"__module__": original.__module__})


def _field(source: Any, name: str) -> Any:
    return source.get(name) if isinstance(source, dict) else getattr(source, name, None)


def _keep_reasoning(source: Any, message: BaseMessage) -> None:
    reasoning = _field(source, REASONING) or _field(source, "reasoning")  # the second is Ollama's and vLLM's name
    if reasoning and isinstance(reasoning, str):
        message.additional_kwargs[REASONING] = reasoning
