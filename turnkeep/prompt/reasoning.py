"""Providers' signed and encrypted reasoning, which is sent back whole or not at all.

Claude's thinking is valid only after the very request that it first followed. OpenAI's is valid only together with the
items that it led to. Gemini signs a tool call, and wants the signature back with that call.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

# Keys in a reply's `additional_kwargs`.
REASONING = "reasoning_content"
REASONING_DETAILS = "reasoning_details"
CALL_SIGNATURES = "tool_call_signatures"
THINKING_BLOCKS = "thinking_blocks"  # Claude's, as LiteLLM passes it on

_REQUEST = "turnkeep_request"
"""The key in `response_metadata` of a reply with Claude's thinking: a digest of the request that it answered."""

_CLAUDE_BLOCKS = ("thinking", "redacted_thinking", "reasoning_content")
_OPAQUE_FIELDS = ("signature", "thought_signature", "encrypted_content", "encrypted_index", "redacted_content")
_REASONING_KEYS = (REASONING, REASONING_DETAILS, THINKING_BLOCKS, "reasoning", "__openai_function_call_ids__")


def is_reasoning(block: str | dict[str, Any]) -> bool:
    return _unwrapped(block).get("type") in ("reasoning", *_CLAUDE_BLOCKS)


def readable_part(value: Any) -> Any:
    """A content block without its signatures and encrypted data, whose length says nothing of its tokens."""
    if isinstance(value, list):
        return [readable_part(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in ("redacted_thinking", "reasoning.encrypted"):
        return {}
    return {key: readable_part(item) for key, item in value.items() if key not in _OPAQUE_FIELDS}


def has_sealed_reasoning(message: BaseMessage) -> bool:
    """Whether a reply has reasoning that may not be shortened, as plain `reasoning_content` may."""
    in_content = not isinstance(message.content, str) and any(map(is_reasoning, message.content))
    return in_content or bool(message.additional_kwargs.keys() & {REASONING_DETAILS, THINKING_BLOCKS})


def without_reasoning(message: AIMessage) -> AIMessage:
    """A reply without its reasoning, and without the ids by which OpenAI would find that the reasoning is missing."""
    content = message.content
    if not isinstance(content, str):
        content = [_without_item_id(block) for block in content if not is_reasoning(block)] or ""
    kept = {key: value for key, value in message.additional_kwargs.items() if key not in _REASONING_KEYS}
    return message.model_copy(update={"content": content, "additional_kwargs": kept})


def bound_to_request(reply: BaseMessage, tools: Sequence[Any], request: Sequence[BaseMessage]) -> BaseMessage:
    """Note in a reply with Claude's thinking which request it answered."""
    if not _has_claude_thinking(reply):
        return reply
    digest = _Digest(tools)
    for message in request:
        digest.add(message)
    return reply.model_copy(update={"response_metadata": {**reply.response_metadata, _REQUEST: str(digest)}})


def without_stale_thinking(tools: Sequence[Any], request: list[BaseMessage]) -> list[BaseMessage]:
    """Leave out Claude's thinking wherever what comes before it is not the request that it answered."""
    return list(_checked(tools, request)) if any(map(_has_claude_thinking, request)) else request


def _checked(tools: Sequence[Any], request: list[BaseMessage]) -> Iterator[BaseMessage]:
    digest = _Digest(tools)
    question = max(position for position, message in enumerate(request) if message.type == "human")
    for position, message in enumerate(request):
        if isinstance(message, AIMessage) and _has_claude_thinking(message):
            answered = message.response_metadata.get(_REQUEST)
            # Of a reply that another program asked for nothing is known, and only the live turn needs its thinking.
            if answered != str(digest) and (answered or position < question):
                message = without_reasoning(message)
        digest.add(message)
        yield message


class _Digest:
    """A running hash of what a provider sees of a request. Cache marks may move, so they are left out."""

    def __init__(self, tools: Sequence[Any]) -> None:
        self._hash = hashlib.blake2b(digest_size=8)
        self._update([_without_cache_mark(tool) for tool in tools])

    def add(self, message: BaseMessage) -> None:
        fields, content = vars(message), message.content
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else map(_without_cache_mark, content)
        calls = [(call["id"], call["name"], call["args"]) for call in fields.get("tool_calls", ())]
        details = message.additional_kwargs.get(REASONING_DETAILS) or message.additional_kwargs.get(THINKING_BLOCKS)
        self._update([message.type, [*blocks], calls, fields.get("tool_call_id"), fields.get("status"), details])

    def _update(self, value: Any) -> None:
        self._hash.update(json.dumps(value, default=str).encode())

    def __str__(self) -> str:
        return self._hash.hexdigest()


def _has_claude_thinking(message: BaseMessage) -> bool:
    if message.additional_kwargs.get(THINKING_BLOCKS):
        return True
    if not isinstance(message.content, str):
        for block in map(_unwrapped, filter(is_reasoning, message.content)):
            if block["type"] in _CLAUDE_BLOCKS or "signature" in (block.get("extras") or ()):
                return True
    details = message.additional_kwargs.get(REASONING_DETAILS) or ()  # as OpenRouter passes it on
    return any("anthropic" in str(detail.get("format")) for detail in details)


def _unwrapped(block: str | dict[str, Any]) -> dict[str, Any]:
    """LangChain's standard content puts a block that it does not know inside another."""
    if isinstance(block, str):
        return {}
    return block["value"] if block.get("type") == "non_standard" and isinstance(block.get("value"), dict) else block


def _without_cache_mark(block: Any) -> Any:
    return {key: value for key, value in block.items() if key != "cache_control"} if isinstance(block, dict) else block


def _without_item_id(block: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(block, str):
        return block
    if block.get("type") in ("text", "function_call"):
        return {key: value for key, value in block.items() if key != "id"}
    if "item_id" in (extras := block.get("extras") or {}):
        return {**block, "extras": {key: value for key, value in extras.items() if key != "item_id"}}
    return block
