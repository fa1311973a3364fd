"""What the readers share: the conversation that each yields, and helpers for picking it out of JSON."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.errors import UsageError
from turnkeep.limits import checked_id
from turnkeep.transfer.readers.jsonstream import JsonStream
from turnkeep.transfer.readers.spool import Spool, Spooled

Skipped = Counter[str]
"""How much was left out, by reason."""

ATTACHMENT = "attachment or image"
EMPTY = "empty message"
OTHER_BRANCH = "message on another branch"
WORKINGS = "reasoning or built-in tool step"

_LISTS = ("messages", "chat_messages")


class Conversation(NamedTuple):
    """Read `messages` before asking for the next conversation. A message has an id or a time if the file gave one."""

    format: str
    name: str | None
    started_at: float | None
    messages: Iterable[BaseMessage]


class Entry(NamedTuple):
    """A message as the file has it, with the name that its container gave it, if any."""

    place: str
    value: Any
    key: str = ""


def read_record(stream: JsonStream, spool: Spool) -> dict[str, Any]:
    """Read the next object, with its keys in lower case.

    Its messages wait in the spool, as a `Spooled[Entry]`, since the keys that explain them may come after them.
    """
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


def as_object(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{name} must be a JSON object, not {value!r:.40}")
    return value


def as_array(value: object, name: str) -> list[Any]:
    if not isinstance(value, list):
        raise UsageError(f"{name} must be a JSON array, not {value!r:.40}")
    return value


def first_given(record: dict[str, Any], keys: Iterable[str]) -> Any:
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


def id_in(record: dict[str, Any], *keys: str) -> str | None:
    given = first_given(record, keys)
    return None if given is None else checked_id(given, "its id")


def folded(value: object) -> str:
    """A role or a kind, however it was typed."""
    return unicodedata.normalize("NFKC", value).strip().rstrip(".:").lower() if isinstance(value, str) else ""


def unknown_role(role: str) -> str:
    return f"message with the unknown role {role[:30]!r}"
