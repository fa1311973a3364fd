"""Size limits, and the checks that input meets them."""

import re
from uuid import UUID

from turnkeep.errors import UsageError

MAX_ID_CHARACTERS = 512
MAX_TITLE_CHARACTERS = 200
MAX_QUERY_CHARACTERS = 100_000
MAX_TEXT_CHARACTERS = 5_000_000
MAX_MESSAGE_CHARACTERS = 50_000_000  # with images, files and metadata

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


def check_length(text: str, limit: int, name: str) -> None:
    if len(text) > limit:
        raise UsageError(f"{name} has {len(text):,} characters and the limit is {limit:,}: shorten or split it")


def check_count(value: object, name: str, *, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise UsageError(f"{name} must be an integer of at least {least}, not {value!r}")
