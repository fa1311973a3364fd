"""JSON objects whose long members wait in a spool, since the keys that explain them may come after them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from turnkeep.transfer.readers.jsonstream import JsonStream
from turnkeep.transfer.readers.spool import Spool, Spooled

_LISTS = ("messages", "chat_messages")


class Entry(NamedTuple):
    """A message as the file has it, with the name that its container gave it, if any."""

    place: str
    value: Any
    key: str = ""


def read_record(stream: JsonStream, spool: Spool) -> dict[str, Any]:
    """The next object, with its keys in lower case and its messages as a `Spooled[Entry]`."""
    record: dict[str, Any] = {}
    for given in stream.keys():  # noqa: SIM118
        key = given.lower()
        if key in _LISTS and stream.peek() == "[":
            record[key] = _entries(stream, ("" for _ in stream.items()), spool)
        elif key == "mapping" and stream.peek() == "{":
            record[key] = _entries(stream, stream.keys(), spool)
        else:
            record[key] = stream.value()
    return record


def _entries(stream: JsonStream, keys: Iterator[str], spool: Spool) -> Spooled[Entry]:
    entries: Spooled[Entry] = Spooled(spool)
    for key in keys:
        entries.append(Entry(stream.place(), stream.value(), key))
    return entries


def branch_to(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """The ids from the root of a tree of messages to a leaf. A missing parent or a loop ends the climb."""
    branch: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in branch:
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))
