"""Reads a JSON object whose lists of messages may be too long to hold."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from turnkeep.transfer.readers.jsonstream import JsonStream
from turnkeep.transfer.readers.spool import Spool, Spooled

_LISTS = ("messages", "chat_messages", "conversations")
_MAPS = ("messages", "mapping")


class Entry(NamedTuple):
    """A message as the file has it, with the name that its container gave it, if any."""

    place: str
    value: Any
    key: str = ""
    parent: str | None = None
    """The key of the entry that it was nested in."""


Entries = Spooled[Entry]


def read_record(stream: JsonStream, spool: Spool, wrappers: tuple[str, ...] = ("chat", "history")) -> dict[str, Any]:
    """Read the next object, with its keys in lower case, and likewise the `wrappers` that may hold its messages.

    The messages wait in the spool, as `Entries`, since the keys that explain them may come after them.
    """
    record: dict[str, Any] = {}
    for given in stream.keys():  # noqa: SIM118
        key, opening = given.lower(), stream.peek()
        if key in _LISTS and opening == "[":
            record[key] = spool.keep(Entry(stream.place(), stream.value()) for _ in stream.items())
        elif key in _MAPS and opening == "{":
            record[key] = spool.keep(Entry(stream.place(), stream.value(), name) for name in stream.keys())  # noqa: SIM118
        elif key == "messagestree" and opening == "[":
            record[key] = spool.keep(_flattened(stream))
        elif key in wrappers and opening == "{":
            record[key] = read_record(stream, spool, wrappers[wrappers.index(key) + 1 :])
        else:
            record[key] = stream.value()
    return record


def _flattened(stream: JsonStream) -> Iterator[Entry]:
    """Read messages that each hold the next as `children`. A long chat nests too deep for recursion."""
    numbers = map(str, count())

    def level(parent: str | None) -> Iterator[Entry | str]:
        for _ in stream.items():
            entry = Entry(stream.place(), {}, next(numbers), parent)
            for name in stream.keys():  # noqa: SIM118
                if name == "children" and stream.peek() == "[":
                    yield entry.key
                else:
                    entry.value[name] = stream.value()
            yield entry

    levels = [level(None)]
    while levels:
        match next(levels[-1], None):
            case Entry() as entry:
                yield entry
            case str() as parent:
                levels.append(level(parent))
            case None:
                levels.pop()


def entries_at(record: dict[str, Any], *path: str) -> Entries | None:
    found: Any = record
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, Spooled) else None
