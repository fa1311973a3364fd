"""What the readers share: the conversation that each yields, and helpers for picking it out of JSON."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.errors import UsageError
from turnkeep.limits import MAX_TITLE_CHARACTERS, checked_id
from turnkeep.messages import CREATED_AT, checked_message
from turnkeep.text import printable
from turnkeep.transfer.readers.jsonstream import JsonStream, at
from turnkeep.transfer.readers.spool import Spool, Spooled
from turnkeep.transfer.readers.times import iso

Skipped = Counter[str]
"""How much was left out, by reason."""

ATTACHMENT = "attachment or image"
EMPTY = "empty message"
OTHER_BRANCH = "message on another branch"
WORKINGS = "reasoning or built-in tool step"
UNKNOWN = "message with the unknown"

_LISTS = ("messages", "chat_messages", "conversations")
_MAPS = ("messages", "mapping")


class Place(NamedTuple):
    space: str | None = None
    private: bool = False


class Conversation(NamedTuple):
    """Read `messages` before asking for the next conversation. A message has an id or a time if the file gave one."""

    format: str
    name: str | None
    started_at: float | None
    messages: Iterable[BaseMessage]
    title: str = ""
    known_ids: Iterable[str | None] = ()
    """The ids of its messages on every branch. They are read only if it was imported before."""
    place: Place = Place()


class Entry(NamedTuple):
    """A message as the file has it, with the name that its container gave it, if any."""

    place: str
    value: Any
    key: str = ""
    parent: str | None = None
    """The key of the entry that it was nested in."""


Entries = Spooled[Entry]


class Node(NamedTuple):
    """An entry's place in a tree of edits and regenerations."""

    id: str
    parent: str | None
    written: float | None
    is_message: bool = True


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


def current_branch(
    entries: Entries, node_of: Callable[[Entry], Node], leaf: str | None, skipped: Skipped
) -> Iterator[tuple[Entry, Node]]:
    """The messages of a tree from its root to `leaf`, or without one, to the leaf that was written last."""
    nodes: dict[str, Node] = {}
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries):
        with at(entry.place):
            node = node_of(entry)
        nodes[node.id], positions[node.id] = node, position
    parents = {key: node.parent for key, node in nodes.items()}
    if leaf not in nodes:
        leaves = parents.keys() - parents.values()
        leaf = max(
            (key for key in reversed(nodes) if key in leaves), key=lambda key: nodes[key].written or 0, default=None
        )
    is_tree = any(parent in nodes for parent in parents.values())
    branch = [key for key in (branch_to(leaf, parents) if is_tree else nodes) if nodes[key].is_message]
    skipped[OTHER_BRANCH] += sum(node.is_message for node in nodes.values()) - len(branch)
    return ((entries[positions[key]], nodes[key]) for key in branch)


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


def title_in(record: dict[str, Any], *keys: str) -> str:
    title = first_given(record, keys)
    return printable(" ".join(title.split()))[:MAX_TITLE_CHARACTERS] if isinstance(title, str) else ""


def text_in(part: object) -> str | None:
    """The words of one part of a message, wherever its writer puts them. None for a part of another kind."""
    if not isinstance(part, dict):
        text = part
    elif folded(part.get("type")) in ("text", "input_text", "output_text"):
        given = [part[key] for key in ("text", "value", "content") if key in part] or [part]
        text = next(filter(None, given), given[0])
    else:
        text = part.get("text")
    if isinstance(text, dict):
        text = text.get("value", text)
    if not isinstance(text, str | None):
        raise UsageError(f"cannot find the text in {part!r:.60}")
    return text


def without_workings(reply: str, workings: re.Pattern[str], skipped: Skipped) -> str:
    """Cut out, and count, the reasoning and tool steps that an application writes into a reply's text."""
    kept, steps = workings.subn("", reply)
    skipped[WORKINGS] += steps
    return kept.rstrip() if steps else reply


def message_of(
    role: str, text: str, node_id: str | None, written: float | None, skipped: Skipped
) -> Iterator[BaseMessage]:
    """Yield a message of plain text, or count why there is none."""
    if role not in ("user", "assistant", "system"):
        skipped[unknown("role", role)] += 1
    elif not text.strip():
        skipped[EMPTY] += 1
    else:
        message = checked_message({"role": role, "content": text, CREATED_AT: iso(written)})
        message.id = None if node_id is None else checked_id(node_id, "its id")
        yield message


def folded(value: object) -> str:
    """A role or a kind, however it was typed."""
    return unicodedata.normalize("NFKC", value).strip().rstrip(".:").lower() if isinstance(value, str) else ""


def unknown(field: str, value: str) -> str:
    return f"{UNKNOWN} {field} {value[:30]!r}"
