"""Size limits, and the checks that input meets them."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from uuid import UUID

from turnkeep.errors import UsageError

MAX_ID_CHARACTERS = 512
MAX_TITLE_CHARACTERS = 200
MAX_METADATA_CHARACTERS = 16_000  # as JSON
MAX_METADATA_DEPTH = 20
MAX_FACT_CHARACTERS = 1000
MAX_DEPTH = 100  # of a message or a stored value; forgetting takes five stack frames for each level
MAX_QUERY_CHARACTERS = 100_000
MAX_TEXT_CHARACTERS = 5_000_000
MAX_MESSAGE_CHARACTERS = 50_000_000  # with images, files and metadata
MAX_PDF_PAGES = 2000
MAX_PDF_SECONDS = 20

DEFAULT_SPACE = ""
DEFAULT_WORKERS = 32

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def checked_id(value: object, name: str) -> str:
    """An id as a string. A bad one is refused rather than mended, since mending could merge two people."""
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise UsageError(f"{name} must be a string, an integer or a UUID, not {type(value).__name__}")
    text = str(value)
    if not text.strip():
        raise UsageError(f"{name} is empty: give it a value")
    check_length(text, MAX_ID_CHARACTERS, name)
    if _UNSTORABLE.search(text):
        raise UsageError(f"{name} {text!a} contains a NUL or a lone surrogate: remove it")
    return text


def checked_title(title: object) -> str:
    if not isinstance(title, str):
        raise UsageError(f"title must be a string, not {type(title).__name__}: pass '' to remove it")
    check_length(title := title.strip(), MAX_TITLE_CHARACTERS, "the title")
    return _UNSTORABLE.sub("\ufffd", title)


def checked_metadata(metadata: object) -> str:
    """Encode a thread's metadata as JSON, or as an empty string if there is none."""
    if not isinstance(metadata, Mapping):
        raise UsageError(f"metadata must be a dict, such as {{'pinned': True}}, not {type(metadata).__name__}")
    check_depth(metadata, "metadata", MAX_METADATA_DEPTH)
    _check_keys(metadata)
    try:
        text = json.dumps(dict(metadata), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise UsageError(f"metadata must hold only JSON values ({error}): convert that value to a string") from None
    check_length(text, MAX_METADATA_CHARACTERS, "the metadata, as JSON,")
    return _UNSTORABLE.sub("\ufffd", text) if metadata else ""


def _check_keys(value: object) -> None:
    """Refuse the keys that JSON would silently turn into strings."""
    if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
        raise UsageError("metadata has a key that is not a string: convert it with str()")
    for item in _containers_in(value):
        _check_keys(item)


def check_depth(value: object, name: str, limit: int = MAX_DEPTH) -> None:
    """Refuse dicts and lists that are nested too deep for the code that walks them, or that hold themselves."""
    level = [value]
    for _ in range(limit):
        level = list({id(inner): inner for outer in level for inner in _containers_in(outer)}.values())
        if not level:
            return
    raise too_deep(name, limit)


def too_deep(name: str, limit: int = MAX_DEPTH) -> UsageError:
    return UsageError(f"{name} is nested more than {limit} levels deep: flatten it")


def _containers_in(value: object) -> list[object]:
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return [item for item in items if not isinstance(item, str) and isinstance(item, list | tuple | Mapping)]


def checked_time(value: object, name: str) -> datetime | None:
    """A time with its zone. One that has none is UTC."""
    if value is not None and not (isinstance(value, datetime) and 1 < value.year < 9999):
        raise UsageError(f"{name} must be a datetime, such as datetime(2027, 3, 1, tzinfo=UTC), not {value!r:.40}")
    return value and (value if value.tzinfo else value.replace(tzinfo=UTC))


def checked_space(space: object) -> str | None:
    """A space's name. An empty one names the default space, and None names no space in particular."""
    return space if space is None or space == "" else checked_id(space, "space")


def space_or_default(space: object) -> str:
    """A space's name, for a call that works in exactly one."""
    return checked_space(space) or DEFAULT_SPACE


def check_flag(value: object, name: str) -> None:
    if not isinstance(value, bool):
        raise UsageError(f"{name} must be True or False, not {value!r:.40}")


def check_length(text: str, limit: int, name: str) -> None:
    if len(text) > limit:
        raise UsageError(f"{name} has {len(text):,} characters and the limit is {limit:,}: shorten or split it")


def check_count(value: object, name: str, *, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UsageError(f"{name} must be an integer of at least {least}, not {value!r}")
