"""Reads a JSON object whose lists of messages may be too long to hold."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from turnkeep.transfer.readers.jsonstream import JsonStream
from turnkeep.transfer.readers.spool import Spool, Spooled

_LISTS = ("messages", "messagestree", "chat_messages", "conversations")
_MAPS = ("messages", "mapping")
_WRAPPERS = ("data", "biz_data", "chat", "history")
_OBJECTS = re.compile(r"\[\s*\{")
_SAMPLE = 8  # entries that may tell a format


class Entry(NamedTuple):
    """A message as the file has it, with the name that its container gave it, if any."""

    place: str
    value: Any
    key: str = ""
    depth: int = 0
    """How many entries it was nested in."""


Entries = Spooled[Entry]


def read_record(stream: JsonStream, spool: Spool, wrappers: tuple[str, ...] = _WRAPPERS) -> dict[str, Any]:
    """Read the next object, with its keys in lower case, and likewise the `wrappers` that may hold its messages.

    The messages wait in the spool, as `Entries`, since the keys that explain them may come after them.
    """
    record: dict[str, Any] = {}
    for given in stream.keys():  # noqa: SIM118
        key, opening = given.lower(), stream.peek()
        may_nest = key in ("messagestree", "children") or (key == "messages" and "conversationid" in record)
        if may_nest and stream.continues_with(_OBJECTS):
            record[key] = spool.keep(_flattened(stream))
        elif key in _LISTS and opening == "[":
            record[key] = spool.keep(Entry(stream.place(), stream.value()) for _ in stream.items())
        elif key in _MAPS and opening == "{":
            record[key] = spool.keep(Entry(stream.place(), stream.value(), name) for name in stream.keys())  # noqa: SIM118
        elif key == "data" and ("role" in record or "type" in record):  # a message wraps no chat
            record[key] = stream.value()
        elif key == "data" and key in wrappers and stream.continues_with(_OBJECTS):
            record[key] = [Entry(stream.place(), read_record(stream, spool, wrappers[1:])) for _ in stream.items()]
        elif key in wrappers and opening == "{":
            record[key] = read_record(stream, spool, wrappers[wrappers.index(key) + 1 :])
        else:
            record[key] = stream.value()
    return record


def _flattened(stream: JsonStream) -> Iterator[Entry]:
    """Read messages that each hold the next as `children`, innermost first. A long chat is too deep for recursion."""

    def level(depth: int) -> Iterator[Entry | int]:
        for _ in stream.items():
            if stream.peek() != "{":
                yield Entry(stream.place(), stream.value(), depth=depth)
                continue
            entry = Entry(stream.place(), {}, depth=depth)
            for name in stream.keys():  # noqa: SIM118
                if name == "children" and stream.continues_with(_OBJECTS):
                    yield depth + 1
                else:
                    entry.value[name] = stream.value()
            yield entry

    levels = [level(0)]
    while levels:
        match next(levels[-1], None):
            case Entry() as entry:
                yield entry
            case int() as depth:
                levels.append(level(depth))
            case None:
                levels.pop()


def wrapped_in(place: str, record: dict[str, Any]) -> list[Entry]:
    """The records in a site's response, which has them under `data`."""
    inside = record.get("biz_data", record.get("data"))
    if isinstance(inside, dict):
        return [Entry(place, inside)]
    return inside if isinstance(inside, list) and all(isinstance(each, Entry) for each in inside) else []


def holds_messages(raw: dict[str, Any]) -> bool:
    """Whether a message still has others nested in it, which would go unread."""
    return isinstance(raw.get("children"), list) and any(isinstance(child, dict) for child in raw["children"])


def some_have(entries: Entries | None, test: Callable[[dict[str, Any]], bool]) -> bool:
    """Whether one of the first entries passes a test."""
    return any(isinstance(entry.value, dict) and test(entry.value) for entry in islice(entries or (), _SAMPLE))


def entries_at(record: dict[str, Any], *path: str) -> Entries | None:
    found: Any = record
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, Spooled) else None
