"""Reads the messages of any SDK, as objects or dicts, by handing each to the converter for its shape."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from turnkeep.errors import UsageError
from turnkeep.formats import anthropic, chat, gemini, responses
from turnkeep.formats.blocks import ANTHROPIC_INPUTS, ATTACHMENTS, Json, typed_blocks
from turnkeep.limits import too_deep
from turnkeep.messages import checked_message, converted, dumped, listed

_WHOLE_RESPONSES = {
    "choices": "its message, as in response.choices[0].message",
    "candidates": "its content, as in response.candidates[0].content",
    "output": "its items, as in response.output",
}
_NESTING_FIELDS = ("content", "parts", "tool_calls", "thinking_blocks", "audio", "output")
_OTHER_MEDIA = ("image_url", "input_audio", "audio_url", "video_url", "media", "non_standard")
_READABLE = ("text", *ATTACHMENTS, *ANTHROPIC_INPUTS, *_OTHER_MEDIA)


def read_messages(given: Any) -> list[BaseMessage]:
    """The caller's messages as LangChain's, each with an id and within the limits."""
    return _messages(_items(given), lambda message: message)


def read_replies(given: Any, clip: Callable[[BaseMessage], BaseMessage]) -> list[BaseMessage]:
    """As `read_messages`, for what follows a question. `clip` sees each before the limits are checked."""
    items = _items(given)
    for item in items:  # either would be stored as the user's own words
        if isinstance(item, str) or (gemini.is_part(item) and item.get("text")):
            raise UsageError("a bare text has no role: add {'role': 'assistant', 'content': text}")
    return _messages(items, clip)


def _items(given: Any) -> list[Any]:
    items = []
    for number, item in enumerate(listed(given), start=1):
        with _naming(number):
            items.append(_as_dict(item))
    return items


def _messages(items: list[Any], clip: Callable[[BaseMessage], BaseMessage]) -> list[BaseMessage]:
    if any(map(gemini.is_part, items)) and all(isinstance(item, str) or gemini.is_part(item) for item in items):
        items = [gemini.content_of(items)]
    found: list[tuple[int, Any]] = []
    for number, item in enumerate(items, start=1):
        with _naming(number):
            for message in _read(item):
                if found and (both := _joined(found[-1][1], message)):
                    found[-1] = (found[-1][0], both)
                else:
                    found.append((number, message))
    checked = []
    for number, message in found:
        with _naming(number):
            checked.append(checked_message(clip(converted(message))))
    return checked


@contextmanager
def _naming(number: int) -> Iterator[None]:
    """Refuse a message that is not of the shape that it seemed to have, with its place and the cause."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"message {number}: {error}") from None
    except RecursionError:
        raise too_deep(f"message {number}: it") from None
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"has no {error}" if isinstance(error, KeyError) else f"has the wrong type ({error})"
        raise UsageError(f"message {number}: it, or a part of it, {cause}") from None


def _as_dict(given: Any) -> Any:
    """An SDK's object or a caller's dict as plain data, and anything else as it is."""
    if isinstance(given, BaseMessage) or not isinstance(given, Mapping | BaseModel):
        return given
    item = dumped(given) if isinstance(given, BaseModel) else dict(given)
    item |= {name: _plain(item[name]) for name in _NESTING_FIELDS if name in item}
    if isinstance(item.get("role"), str):
        item["role"] = item["role"].strip().lower()
    if item.get("role") == "assistant" and (isinstance(given, BaseModel) or "audio" in item):
        item.setdefault("content", "")  # the SDK's None, as in a reply that ran out of tokens
    return item


def _read(item: Any) -> list[Any]:
    if not isinstance(item, dict):
        return [item]
    if not item.keys() & {"role", "type"} and (field := next((it for it in _WHOLE_RESPONSES if it in item), None)):
        raise UsageError(f"that is a whole response: give {_WHOLE_RESPONSES[field]}")
    if gemini.is_part(item):
        return gemini.read(gemini.content_of([item]))
    if gemini.recognises(item):
        return gemini.read(item)
    if anthropic.recognises(item) and "role" in item:
        return [_checked(message) for message in anthropic.read(item)]
    if responses.recognises(item):
        return [_checked(responses.read(item))]
    return [_checked(chat.read(item))]


def _plain(value: Any) -> Any:
    """Callers put the SDK's objects inside dicts of their own."""
    if isinstance(value, BaseModel):
        return dumped(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _checked(message: Json) -> Json:
    """Refuse blocks in which nothing can be read. A tool may return any data, and a reply its provider's own blocks."""
    blocks, role = typed_blocks(message), message.get("role")
    if role == "tool" or not blocks or len(blocks) < len(message["content"]):
        return message
    if any(block.get("type") == "text" and not isinstance(block.get("text"), str) for block in blocks):
        raise UsageError("a block of type 'text' has no text")
    kinds = [block.get("type") for block in blocks]
    if not any(kind in _READABLE or (kind and role == "assistant") for kind in kinds):
        raise UsageError(f"a block of type {kinds[0]!r} cannot be read: give a text, an image or a file")
    return message


def _joined(first: Any, second: Any) -> Json | None:
    return responses.joined(first, second) if isinstance(first, dict) and isinstance(second, dict) else None
