"""Plain lists of messages, in OpenAI's form or as LangChain stores them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import ValidationError

from turnkeep.errors import UsageError
from turnkeep.messages import CREATED_AT, ROLES, checked_message
from turnkeep.transfer.readers.conversation import (
    EMPTY,
    Conversation,
    Skipped,
    as_object,
    first_given,
    folded,
    id_in,
    text_in,
    title_in,
    unknown,
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.records import Entries, Entry, entries_at, holds_messages
from turnkeep.transfer.readers.times import iso, seconds_of, shows_day_first

THREAD_KEYS = ("thread_id", "session_id", "conversation_id", "chat_id", "threadid", "sessionid", "conversationid")
USER_KEYS = ("user_id", "userid")
TIME_KEYS = ("created_at", "createdat", "create_time", "created", "timestamp", "datetime", "date", "time")

_ALIASES = {"human": "user", "ai": "assistant", "model": "assistant", "bot": "assistant"}
_ALIASES |= {"developer": "system", "function": "tool"}
_READ_HERE = ("role", "type", "id", *THREAD_KEYS, *USER_KEYS, *TIME_KEYS)
_LANGCHAIN_FIELDS = ("usage_metadata", "invalid_tool_calls")  # its converter would file these under additional_kwargs
_NOT_TEXT = re.compile(
    "image|audio|video|file|document|media|data|tool|call|result|think|reason|refusal", re.IGNORECASE
)


def is_message(record: dict[str, Any]) -> bool:
    return "role" in record or ("type" in record and any(key in record for key in ("data", "content", "kwargs")))


def chat_of(record: dict[str, Any]) -> str | None:
    return id_in(record, *THREAD_KEYS)


def entries_in(record: dict[str, Any]) -> Entries | None:
    return entries_at(record, "messages")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    day_first = shows_day_first(map(_time_in, entries))
    form = "langchain" if entries and "role" not in _lowered(entries[0].value) else "openai"
    name, started = id_in(record, *THREAD_KEYS, "id"), seconds_of(first_given(record, TIME_KEYS), day_first=day_first)
    return Conversation(form, name, started, messages_in(entries, day_first, skipped), title_in(record, "title"))


def _time_in(entry: Entry) -> object:
    with at(entry.place):
        return _time(_fields(entry.value))


def messages_in(entries: Iterable[Entry], day_first: bool | None, skipped: Skipped) -> Iterator[BaseMessage]:
    unanswered: list[str | None] = []
    for position, entry in enumerate(entries, start=1):
        with at(entry.place):
            fields = _fields(entry.value)
            if entry.depth or holds_messages(fields):
                raise UsageError("these messages are nested by `children`, in a form that is not known")
            role = _ALIASES.get(fields["role"], fields["role"])
            if role not in ROLES:
                skipped[unknown("role", role)] += 1
                continue
            # Before tool calls had ids, a result answered the call just before it.
            if call := fields.pop("function_call", None):
                fields["tool_calls"] = [{"id": f"call_{position}", "type": "function", "function": call}]
            if role == "tool" and not fields.get("tool_call_id"):
                fields["tool_call_id"] = next(filter(None, unanswered), f"call_{position}")
            message = _message(role, fields, seconds_of(_time(fields), day_first=day_first))
        if isinstance(message, ToolMessage):
            unanswered = [call for call in unanswered if call != message.tool_call_id]
        else:
            calls = [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []
            unanswered = [call["id"] for call in calls]
            if not (calls or message.content):
                skipped[EMPTY] += 1
                continue
        yield message


def _lowered(value: object) -> dict[str, Any]:
    return {key.lower(): item for key, item in as_object(value, "a message").items()}


def _fields(value: object) -> dict[str, Any]:
    """A message as one flat record with a role, whichever wrapper it came in."""
    fields = _lowered(value)
    kind = folded(fields.get("role") or fields.get("type"))
    if kind == "constructor" and isinstance(path := fields.get("id"), list) and path:  # from LangChain's `dumps`
        kind, fields = folded(path[-1]), _lowered(fields.get("kwargs"))
    elif "role" not in fields and "data" in fields:
        inner = _lowered(fields.pop("data"))
        fields = {**fields, **inner}
    kind = kind.removesuffix("chunk").removesuffix("message")
    if kind in ("chat", "generic"):
        kind = folded(fields.get("role"))
    if not kind:
        raise UsageError("this message has no role")
    return {**fields, "role": kind}


def _time(fields: dict[str, Any]) -> object:
    extras = fields.get("additional_kwargs")
    given = {**(_lowered(extras) if isinstance(extras, dict) else {}), **fields}
    if isinstance(given.get("date"), str) and isinstance(given.get("time"), str):
        given["date"] += " " + given["time"]
    return first_given(given, TIME_KEYS)


def _message(role: str, fields: dict[str, Any], written: float | None) -> BaseMessage:
    if not fields.get("content") and (other := next((key for key in ("parts", "text") if fields.get(key)), None)):
        fields["content"] = fields.pop(other)
    if "content" not in fields and not fields.get("tool_calls"):
        raise UsageError("this message has no content")
    kept = {key: item for key, item in fields.items() if item not in (None, [], {}) and key not in _READ_HERE}
    own = {key: kept.pop(key) for key in _LANGCHAIN_FIELDS if key in kept}
    kept.pop("example", None)
    kept["additional_kwargs"] = {
        **as_object(kept.get("additional_kwargs", {}), "its additional_kwargs"),
        CREATED_AT: iso(written),
    }
    content = _content(fields.get("content"), is_result=role == "tool") or fields.get("refusal") or ""
    message = checked_message({**kept, "role": role, "content": content})
    if own and isinstance(message, AIMessage):
        try:
            message = checked_message(AIMessage(**{**dict(message), **own}))
        except (ValidationError, TypeError, AttributeError):
            raise UsageError(f"its {' or '.join(own)} is not in LangChain's form") from None
    message.id = id_in(fields, "id")
    return message


def _content(content: Any, *, is_result: bool) -> Any:
    """Put text where LangChain looks for it. A tool's result may be any JSON, but other parts must be understood."""
    if isinstance(content, int | float):  # a spreadsheet's reading of "42"
        return str(content)
    if not content or not isinstance(content, list | dict):
        return content
    given = content if isinstance(content, list) else [content]
    parts = [_part(part) if not is_result or _kind(part).endswith("text") else part for part in given]
    if not is_result and not any(_NOT_TEXT.search(_kind(part)) or text_in(part) is not None for part in parts):
        raise UsageError(f"cannot find the text in {content!r:.60}")
    return parts


def _kind(part: object) -> str:
    """A part's type. Gemini and Bedrock give none, and tell parts apart by their keys."""
    if not isinstance(part, dict):
        return "text"
    keys = "text" if part.get("text") else " ".join(key for key in part if "metadata" not in key.lower())
    return str(part.get("type") or part.get("kind") or keys)


def _part(part: Any) -> Any:
    if not isinstance(part, dict) or _NOT_TEXT.search(_kind(part)) or (text := text_in(part)) is None:
        return part
    return {
        **{key: item for key, item in part.items() if key not in ("value", "content")},
        "type": "text",
        "text": text,
    }
