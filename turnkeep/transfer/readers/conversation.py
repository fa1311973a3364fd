"""What the readers share: the conversation that each yields, and helpers for picking it out of JSON."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.errors import UsageError
from turnkeep.limits import MAX_TITLE_CHARACTERS, checked_id
from turnkeep.text import printable

Skipped = Counter[str]
"""How much was left out, by reason."""

ATTACHMENT = "attachment or image"
EMPTY = "empty message"
OTHER_BRANCH = "message on another branch"
WORKINGS = "reasoning or built-in tool step"
FAILED = "error in place of a reply"
HOSTS = "text or record of the program's own"
REPEATED = "second copy of a message"
SIDE_CHAIN = "message of a sub-agent"
UNREADABLE = "entry that could not be read"
UNKNOWN = "message with the unknown"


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
    trimmed: Mapping[str, int] = {}
    """The parts that were left out of its messages, by reason, once those are read."""
    may_be_resumed: bool = False
    """Whether it may open with copies of another conversation's messages, under their ids."""
    notes: Iterable[str] = ()
    """What a model had noted about the user, in a file that holds no chat."""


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


def folded(value: object) -> str:
    """A role or a kind, however it was typed."""
    return unicodedata.normalize("NFKC", value).strip().rstrip(".:").lower() if isinstance(value, str) else ""


def unknown(field: str, value: str) -> str:
    return f"{UNKNOWN} {field} {value[:30]!r}"
