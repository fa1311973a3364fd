"""Messages as callers give them, checked and turned into LangChain's own."""

import json
import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    InvalidToolCall,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
    message_chunk_to_message,
)
from pydantic import BaseModel

from turnkeep.errors import UsageError
from turnkeep.limits import MAX_MESSAGE_CHARACTERS, MAX_TEXT_CHARACTERS, check_depth, check_length, checked_id, too_deep
from turnkeep.text import encodable, map_strings

ROLES: dict[str, type[BaseMessage]] = {
    "user": HumanMessage,
    "assistant": AIMessage,
    "tool": ToolMessage,
    "system": SystemMessage,
}
BROKEN_CALLS = "invalid_tool_calls"
"""In `additional_kwargs`, until the message is checked: its calls whose arguments are not JSON."""
CREATED_AT = "created_at"
"""The key in `additional_kwargs` that carries a message's time, as ISO 8601."""

ONLY_QUOTES = "turnkeep_quotes"
"""The key in `response_metadata` of a reply that was made without a model."""

CUT = "turnkeep_cut"
"""The key in `response_metadata` of a reply that was stopped before its end."""


def role_of(message: BaseMessage) -> str:
    for role, kind in ROLES.items():
        if isinstance(message, kind):
            return role
    raise UsageError(f"cannot keep a message of type {message.type!r}: use one of the roles {', '.join(ROLES)}")


def text_of(message: BaseMessage) -> str:
    return message.content if isinstance(message.content, str) else str(message.text)


def time_of(message: BaseMessage) -> float | None:
    """When a message says it was written, in seconds since 1970. A time without an offset is UTC."""
    given = message.additional_kwargs.get(CREATED_AT)
    if given is None:
        return None
    try:
        moment = given if isinstance(given, datetime) else datetime.fromisoformat(given)
    except (TypeError, ValueError):
        raise UsageError(f"created_at is {given!r:.60}: use ISO 8601, such as 2026-03-01T09:30:00+08:00") from None
    if not 1 < moment.year < 9999:  # the edges overflow when shown in another time zone
        raise UsageError(f"created_at is {given!r}, which is not a real time: leave it out")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def listed(given: Any) -> Iterable[Any]:
    """The caller's messages, who may have given one alone."""
    if isinstance(given, str | Mapping | BaseModel) or _is_role_and_content(given):
        return [given]
    if not isinstance(given, Iterable):
        raise UsageError(f"messages must be a list of messages, not {type(given).__name__}")
    return given


def checked_messages(given: Any) -> list[BaseMessage]:
    """Copies of the caller's messages, each with an id, within the limits and safe to encode."""
    checked = []
    for number, item in enumerate(listed(given), start=1):
        try:
            checked.append(checked_message(item))
        except UsageError as error:
            raise UsageError(f"message {number}: {error}") from None
    return checked


def checked_message(item: Any) -> BaseMessage:
    try:
        message = converted(item)
    except RecursionError:  # also from a tool call's arguments, whose depth shows only once they are parsed
        raise too_deep("it") from None
    if isinstance(message, RemoveMessage):
        return message
    role_of(message)
    check_length(text := text_of(message), MAX_TEXT_CHARACTERS, "its text")
    fields = {name: value for name, value in message if value and name not in ("id", "type")}
    if fields != {"content": text}:
        check_depth(fields, "it")
        time_of(message)
        check_length(json.dumps(fields, ensure_ascii=False, default=str, skipkeys=True), MAX_MESSAGE_CHARACTERS, "it")
    identifier = checked_id(message.id, "its id") if message.id else str(uuid.uuid4())
    return message.model_copy(update={**map_strings(fields, encodable), "id": identifier})


def dumped(item: BaseModel) -> dict[str, Any]:
    """An object of a provider's SDK as the JSON that it stands for."""
    try:
        return item.model_dump(mode="json", exclude_none=True, by_alias=True, warnings=False)
    except ValueError as error:
        raise too_deep("it") if "depth exceeded" in str(error) else UsageError(f"it is not JSON: {error}") from None


def _is_role_and_content(given: object) -> bool:
    return isinstance(given, tuple) and len(given) == 2 and given[0] in (*ROLES, "human", "ai")


def converted(item: Any) -> BaseMessage:
    """A message in LangChain's or Chat Completions' shape as LangChain's own, with its size not yet checked."""
    if isinstance(item, ChatMessage):
        item = {"role": item.role, "content": item.content, "id": item.id, "name": item.name}
    if isinstance(item, AIMessageChunk) and (broken := broken_calls(item)):
        item = item.model_copy(update={"additional_kwargs": {**item.additional_kwargs, BROKEN_CALLS: broken}})
    if isinstance(item, BaseMessage):
        return _with_calls_as_written(message_chunk_to_message(item))
    if isinstance(item, BaseModel):
        if hasattr(item, "choices"):
            raise UsageError("that is a whole response: give its message, as in response.choices[0].message")
        item = {"content": "", **dumped(item)}
    if isinstance(item, Mapping):
        item = dict(item)
        if isinstance(item.get("role"), str):
            item["role"] = item["role"].strip().lower()
        if item.get("id") is not None:
            item["id"] = checked_id(item["id"], "its id")
        if isinstance(item.get("refusal"), str) and not item.get("content"):  # OpenAI puts it in the text's place
            item["content"] = item.pop("refusal")
        if item.get("tool_calls"):
            item.setdefault("content", "")
            item = _with_broken_calls_set_aside(item)
    try:
        (message,) = convert_to_messages([map_strings(item, encodable)])
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).splitlines()[0][:160]
        raise UsageError(f"{cause}; a message looks like {{'role': 'user', 'content': 'Hello'}}") from None
    return _with_calls_as_written(message)


def broken_calls(streamed: AIMessageChunk) -> list[InvalidToolCall]:
    """A streamed reply's calls whose arguments are not JSON. LangChain would complete half a path and run it."""
    return [
        InvalidToolCall(type="invalid_tool_call", id=call["id"], name=call["name"], args=call["args"], error=None)
        for call in streamed.tool_call_chunks
        if call["args"] and not _is_json_object(call["args"])
    ]


def _with_calls_as_written(message: BaseMessage) -> BaseMessage:
    if not (isinstance(message, AIMessage) and BROKEN_CALLS in message.additional_kwargs):
        return message
    rest = dict(message.additional_kwargs)
    broken = rest.pop(BROKEN_CALLS) or []
    known = [(call.get("id"), call.get("name")) for call in broken if isinstance(call, dict)]
    sound = [call for call in message.tool_calls if (call["id"], call["name"]) not in known]
    return message.model_copy(update={"tool_calls": sound, "invalid_tool_calls": broken, "additional_kwargs": rest})


def _with_broken_calls_set_aside(item: dict[str, Any]) -> dict[str, Any]:
    """Models do write arguments that are not JSON; LangChain would refuse the whole message for it."""
    sound, broken = [], []
    for call in item["tool_calls"] if isinstance(item["tool_calls"], list) else [item["tool_calls"]]:
        function = call.get("function") if isinstance(call, dict) else None
        if isinstance(function, dict) and not _is_json_object(arguments := function.get("arguments")):
            fields = {"name": function.get("name"), "args": str(arguments or ""), "id": call.get("id")}
            broken.append({**fields, "error": None, "type": "invalid_tool_call"})
        else:
            sound.append(call)
    return {**item, "tool_calls": sound, BROKEN_CALLS: broken} if broken else item


def _is_json_object(arguments: Any) -> bool:
    try:
        return isinstance(arguments, dict) or isinstance(json.loads(arguments, strict=False), dict)
    except (TypeError, ValueError):
        return False
