"""What every reader yields, and how it says that a file is broken."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.errors import UsageError
from turnkeep.limits import checked_id

MAX_DEPTH = 200
TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, which no chat export is"

Skipped = Counter[str]
"""How much was left out, by reason."""

ATTACHMENT = "attachment or image"
EMPTY = "empty message"
OTHER_BRANCH = "message on another branch"
WORKINGS = "reasoning or built-in tool step"


class Conversation(NamedTuple):
    """Read `messages` before asking for the next conversation. A message has an id or a time if the file gave one."""

    format: str
    name: str | None
    started_at: float | None
    messages: Iterable[BaseMessage]


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put a place in front of the errors raised inside."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None
    except RecursionError:
        raise UsageError(f"{place}: {TOO_DEEP}") from None


def check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)]
    raise UsageError(TOO_DEEP)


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
