"""Adapts `ChatOpenAI` to servers whose API differs a little from OpenAI's.

Every override of langchain-openai's private methods is in this file, and tests/providers pins each one.

Beside the quirks, the copy sends reasoning back under the name that it came with, but never to OpenAI. It sends the
output cap as `max_tokens`, the only name that Ollama reads, except to OpenAI and Azure. It asks for usage when
streaming, and marks a reply as cut if its stream has no finish reason. Retries are left to the OpenAI SDK.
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
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import PrivateAttr

from turnkeep.errors import UsageError
from turnkeep.messages import BROKEN_CALLS, CUT, broken_calls
from turnkeep.models.failures import is_overflow, status_of
from turnkeep.models.reasoning_fields import ReasoningReader, reasoning_fields, sign_calls
from turnkeep.models.secrets import keep_secret, scrub
from turnkeep.prompt.reasoning import REASONING

TIMEOUT = openai.Timeout(180, connect=10)
"""For a model that was given none: LangChain's default is to wait for ever."""

_DELTA = "turnkeep_delta"
_NAMES_A_KEY = re.compile("key|token|secret|authorization", re.IGNORECASE)


class Quirk(Enum):
    """A difference that shows when a server refuses a request. The value matches the error; the first match counts."""

    ONLY_STREAMS = (
        r"only supports? stream|non-streaming calls|enable the stream parameter|stream must be (set to )?true"
    )
    NEEDS_REASONING = r"reasoning_content\W.{0,60}(passed back|missing|required)|missing\W{1,3}reasoning_content"
    REFUSES_REASONING = r"reasoning_content|reasoning_details|['\"`.]reasoning['\"`:]"
    REFUSES_SIGNATURES = r"extra_content"
    REFUSES_STREAM_OPTIONS = r"stream_options"
    REFUSES_JSON_MODE = r"response_format|json[_ ](object|mode)"
    REFUSES_MAX_TOKENS = r"use\W+max_completion_tokens"


class _Stream:
    """Adds the reasoning to the chunks of one streamed reply, and ends it with what only the whole stream shows."""

    def __init__(self) -> None:
        self._reasoning = ReasoningReader()
        self._is_unfinished: bool | None = None
        self._calls: list[AIMessageChunk] = []

    def read(self, chunk: ChatGenerationChunk) -> ChatGenerationChunk:
        kept = chunk.message.additional_kwargs
        if isinstance(chunk.message, AIMessageChunk) and chunk.message.tool_call_chunks:
            self._calls.append(chunk.message)
        if _DELTA in kept:
            kept |= self._reasoning.read(kept.pop(_DELTA))
            self._is_unfinished = self._is_unfinished is not False and not (chunk.generation_info or {}).get(
                "finish_reason"
            )
        return chunk

    def end(self) -> Iterator[ChatGenerationChunk]:
        kept, metadata = self._reasoning.signed(), {CUT: True} if self._is_unfinished else {}
        if self._calls and (broken := broken_calls(add_ai_message_chunks(*self._calls))):
            kept = {**kept, BROKEN_CALLS: broken}
        if kept or metadata:
            yield ChatGenerationChunk(
                message=AIMessageChunk(content="", additional_kwargs=kept, response_metadata=metadata)
            )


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
        if len(messages) != len(payload["messages"]):
            return
        for message, sent in zip(messages, payload["messages"], strict=True):
            if sent["role"] == "assistant" and (payload.get("tools") or sent.get("tool_calls")):
                if Quirk.REFUSES_REASONING not in self._quirks:
                    sent |= reasoning_fields(message)
                if Quirk.NEEDS_REASONING in self._quirks:  # even for a reply that another model wrote
                    sent[REASONING] = message.additional_kwargs.get(REASONING) or ""
                if Quirk.REFUSES_SIGNATURES not in self._quirks:
                    sign_calls(message, sent.get("tool_calls") or [])

    def _create_chat_result(
        self, response: dict[str, Any] | openai.BaseModel, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        whole = response if isinstance(response, dict) else response.model_dump(include={"choices"}, warnings=False)
        for generation, choice in zip(result.generations, whole["choices"], strict=False):
            reader = ReasoningReader()
            generation.message.additional_kwargs |= reader.read(choice["message"]) | reader.signed()
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        converted = super()._convert_chunk_to_generation_chunk(chunk, default_chunk_class, base_generation_info)
        if converted and (choices := chunk.get("choices") or chunk.get("chunk", {}).get("choices")):
            converted.message.additional_kwargs[_DELTA] = choices[0].get("delta") or {}  # for `_Stream` to take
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
                stream = _Stream()
                yield from map(stream.read, super()._stream(*args, **kwargs))
                yield from stream.end()
                return
            except Exception as error:
                if not self._can_adapt_to(error, known):
                    raise

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        while True:
            known = set(self._quirks)
            try:
                stream = _Stream()
                async for chunk in super()._astream(*args, **kwargs):
                    yield stream.read(chunk)
                for chunk in stream.end():
                    yield chunk
                return
            except Exception as error:
                if not self._can_adapt_to(error, known):
                    raise


def compatible_copy(model: BaseChatOpenAI) -> BaseChatOpenAI:
    """Copy a model, with its settings, clients and class, and mix in `Compatible`. The original is untouched."""
    if isinstance(model, Compatible):
        return model
    if (model.metadata or {}).get("turnkeep_adapt") is False:
        if model.use_previous_response_id:
            raise UsageError("use_previous_response_id=True would bypass the budget and forgetting: turn it off")
        return model
    # Building it anew would run the validators again, which read the environment and open new clients.
    changes = {"stream_usage": model.stream_usage is not False}
    if model.use_previous_response_id:  # the server would answer from its own history, past the budget and forgetting
        changes |= {"use_previous_response_id": False, "use_responses_api": True}
    copy = cast(Compatible, model.model_copy(update=changes))
    object.__setattr__(copy, "__class__", _compatible_class(cast(type, type(model))))
    copy._quirks = set()
    copy._keep_keys_secret()
    return copy


@cache
def _compatible_class(original: type) -> type:
    if original is BaseChatOpenAI:
        return Compatible
    return type(original.__name__, (Compatible, original), {"__module__": original.__module__})
