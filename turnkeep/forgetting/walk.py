"""Cutting text out of any value that a graph may hold, while keeping its types.

A value in which nothing is found comes back as the very same object.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from contextlib import suppress
from copy import copy
from datetime import date, time, timedelta
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from itertools import accumulate
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from turnkeep.attachments.files import File, without_bytes
from turnkeep.forgetting.matcher import Span, without

Find = Callable[[str], list[Span]]

_LEAST_DIGITS = 4  # a smaller number in a graph's state is more likely a counter

_MESSAGE_SHAPE = ("id", "type", "role", "tool_call_id", "status", "usage_metadata", "chunk_position")
_CALL_SHAPE = ("id", "call_id", "name", "type")
_CALL_DATA = ("args", "input", "arguments")
_LABELS = ("type", "role", "mime_type", "media_type", "created_at", "model_provider", "model_name", "finish_reason")
_FIELD_NAME = re.compile(r"[a-z]+(?:_[a-z]+)+")
_SEALS = {"signature", "encrypted_content", "thought_signature"}
_ENCRYPTED = ("redacted_thinking", "reasoning.encrypted")


class Walk:
    """Cuts the spans that `find` reports from every string, key and number inside a value."""

    def __init__(self, find: Find, *, least_digits: int = _LEAST_DIGITS) -> None:
        self._find, self._least_digits = find, least_digits

    def value(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | Enum | time | timedelta | type):
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bytes | bytearray):
            return self._bytes(value)
        if isinstance(value, Number | date | UUID | IPv4Address | IPv6Address):
            return self._scalar(value)
        if isinstance(value, BaseMessage) or is_message_dict(value):
            return self.message(value)
        if isinstance(value, Mapping):
            if value.get("type") == "tool_call":
                return self._field(value)
            return _remapped(value, ((self.value(key), self.value(item)) for key, item in value.items()))
        if isinstance(value, list | tuple | set | frozenset | deque):
            return self.items(value)
        return self._object(value)

    def finds(self, text: str) -> bool:
        return bool(self._find(text))

    def text(self, text: str) -> str:
        """JSON stays JSON, unless the words that go run across its keys and values."""
        left = without(text, spans := self._find(text))
        if left is text or not _is_json(text) or _is_json(left):
            return left
        if (rest := self._data(data := json.loads(text))) is not data:  # a bare number went
            return json.dumps(rest, ensure_ascii=False)
        is_list_of_numbers = not any(character.isalpha() for start, end in spans for character in text[start:end])
        return text if is_list_of_numbers else left

    def items(self, items: Any) -> Any:
        return refilled(items, [self.value(item) for item in items])

    def message(self, message: Any) -> Any:
        """A LangChain message or a dict like one. It keeps what gives it its shape: ids, roles and tools' names."""
        message = self.with_files_opened(message, lambda file: bool(file.words and self._find(file.words)))
        fields = {name: value for name, value in dict(message).items() if value and name not in _MESSAGE_SHAPE}
        if "tool_call_id" in dict(message):
            fields.pop("name", None)
        changed = {}
        for name, value in fields.items():
            cut = {"content": self._content, "artifact": self._data}.get(name, self._field)
            if (left := cut(value)) is not value:
                changed[name] = left
        if not changed:
            return message
        for name in fields.keys() & {"content", "additional_kwargs"}:
            changed[name] = _without_broken_seals(fields[name], changed.get(name, fields[name]))
        return updated(message, changed)

    def with_files_opened(self, message: Any, holds_text: Callable[[File], bool]) -> Any:
        """Nothing can be cut from a file's bytes, so one that holds the text gives way to its words."""
        content, extras = map(dict(message).get, ("content", "additional_kwargs"))
        changes = without_bytes(content, extras if isinstance(extras, dict) else {}, holds_text)
        return updated(message, changes) if changes else message

    def _content(self, content: Any) -> Any:
        """A text may run on from one block into the next."""
        if not isinstance(content, list):
            return self._field(content)
        texts = [block if isinstance(block, str) else _text_of(block) for block in content]
        spans, blocks = self._find("".join(texts)), list(content)
        for index, start in enumerate(accumulate(map(len, texts[:-1]), initial=0)):
            size = len(texts[index]) if texts else 0
            inside = [(max(a - start, 0), b - start) for a, b in spans if size and a < start + size and b > start]
            if inside:
                left = without(texts[index], inside)
                blocks[index] = left if isinstance(content[index], str) else {**content[index], "text": left}
        return refilled(content, [self._field(block) for block in blocks])

    def _field(self, value: Any) -> Any:
        """Part of a message. A provider's own keys and labels stay, since it would refuse the message without them."""
        if isinstance(value, list):
            return refilled(value, [self._field(item) for item in value])
        if not isinstance(value, dict):
            return self.value(value)
        is_call = any(key in value for key in (*_CALL_DATA, "function"))

        def entry(key: Any, item: Any) -> tuple[Any, Any]:
            is_label = key in _LABELS and isinstance(item, str) and (item.islower() or key == "created_at")
            if (is_label and " " not in item) or (is_call and key in _CALL_SHAPE):
                return key, item
            is_providers = is_call or "type" in value or (isinstance(key, str) and self._is_field_name(key))
            return key if is_providers else self.value(key), (self._data if key in _CALL_DATA else self._field)(item)

        return _remapped(value, (entry(*each) for each in value.items()))

    def _is_field_name(self, key: str) -> bool:
        """Forgetting "name" must leave `model_name`."""
        return bool(_FIELD_NAME.fullmatch(key)) and (0, len(key)) not in self._find(key)

    def _data(self, value: Any) -> Any:
        """A tool's arguments or result, where even a small number is content."""
        return Walk(self._find, least_digits=1).value(value)

    def _bytes(self, value: bytes | bytearray) -> Any:
        try:
            text = value.decode()
        except UnicodeDecodeError:  # an image, say, where a match could only be chance
            return value
        return value if (left := self.text(text)) is text else type(value)(left.encode())

    def _scalar(self, value: Any) -> Any:
        """A value that is the forgotten text, and cannot hold a mark, becomes the zero of its type."""
        text = str(value).removeprefix("-").removesuffix(".0")
        if len(text) < self._least_digits or (0, len(text)) not in self._find(text):
            return value
        if isinstance(value, date):
            return type(value).min
        return UUID(int=0) if isinstance(value, UUID) else type(value)(0)

    def _object(self, value: Any) -> Any:
        if isinstance(value, PurePath):
            return value if (left := self.text(text := str(value))) is text else type(value)(left)
        if isinstance(value, np.ndarray):
            cells = value.tolist() if value.dtype.kind != "f" else []  # not an embedding's thousands of floats
            return value if (left := self.value(cells)) is cells else np.array(left, value.dtype)
        if not (attributes := _attributes(value)):
            return None if self._find(str(value)) else value  # what cannot be opened goes whole
        changed = {name: left for name, item in attributes.items() if (left := self.value(item)) is not item}
        return updated(value, changed) if changed else value


def is_message_dict(value: Any) -> bool:
    if not isinstance(value, dict) or "content" not in value:
        return False
    return value.get("role", value.get("type")) in ("user", "assistant", "tool", "system", "human", "ai", "developer")


def updated(value: Any, changes: dict[str, Any]) -> Any:
    """A copy of a dict or an object, frozen or not, with some fields changed."""
    if isinstance(value, dict):
        return {**value, **changes}
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    value = copy(value)
    for name, item in changes.items():
        object.__setattr__(value, name, item)
    return value


def refilled(old: Any, items: list[Any]) -> Any:
    """A collection of the same type with other items, or the old one if they are its own."""
    if len(items) == len(old) and all(new is item for new, item in zip(items, old, strict=True)):
        return old
    if isinstance(old, deque):
        return type(old)(items, old.maxlen)
    return old._make(items) if hasattr(old, "_fields") else type(old)(items)


def _remapped(old: Mapping[Any, Any], entries: Iterable[tuple[Any, Any]]) -> Any:
    pairs = [(was, now) for was, now in zip(old.items(), entries, strict=True)]
    if all(was[0] is now[0] and was[1] is now[1] for was, now in pairs):
        return old
    new = copy(old) if isinstance(old, MutableMapping) else {}
    new.clear()
    for (old_key, _), (key, item) in pairs:
        while key is not old_key and (key in new or key in old) and isinstance(key, str | int):
            key = key + " " if isinstance(key, str) else key - 1  # two keys that were cut alike keep their values
        new[key] = item
    return new


def _attributes(value: Any) -> dict[str, Any]:
    from langgraph.types import Send  # slow to import

    if isinstance(value, BaseModel):
        return dict(value)
    if isinstance(value, Send):
        return {"arg": value.arg}
    with suppress(TypeError):
        state = object.__getstate__(value)  # the instance's dict, or that and its slots
        parts: Any = state if isinstance(state, tuple) else [state]
        return {name: item for part in parts if part for name, item in part.items() if not name.startswith("__")}
    return {}


def _text_of(block: Any) -> str:
    text = block.get("text") if isinstance(block, dict) and block.get("type") == "text" else None
    return text if isinstance(text, str) else ""


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _without_broken_seals(old: Any, new: Any) -> Any:
    """Drop the reasoning blocks of a changed message that are signed and were cut, or that cannot be read.

    A provider refuses a signed block that was edited, and its signature is an encrypted copy of the text.
    """

    def stays(was: Any, now: Any) -> bool:
        if not isinstance(was, dict) or was.get("type") in ("text", "tool_call", "tool_use", "function_call"):
            return True
        keys = {key for part in (was, *was.values()) if isinstance(part, dict) for key in part if part[key]}
        is_encrypted = "encrypted_content" in keys or was.get("type") in _ENCRYPTED
        return not is_encrypted and (now is was or not keys & _SEALS)

    if isinstance(new, list):
        return [now for was, now in zip(old, new, strict=True) if stays(was, now)] or ("" if old else new)
    if isinstance(new, dict):
        entries = ((key, was, now) for was, (key, now) in zip(old.values(), new.items(), strict=True))
        return {
            key: (_without_broken_seals(was, now) or []) if isinstance(now, list) else now
            for key, was, now in entries
            if stays(was, now)
        }
    return new
