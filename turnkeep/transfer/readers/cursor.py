"""Cursor's agent transcript, a message a line. It holds no ids, and times only in the text of some prompts."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import HOSTS, WORKINGS, Conversation, Skipped, as_object, folded
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.records import Entry
from turnkeep.transfer.readers.spool import Spool
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.transcript import Log, texts_in, typed_in
from turnkeep.transfer.readers.tree import Said

FORMAT = "cursor"

_ID, _UUID = re.compile(r"[\w-]{1,100}"), re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TAGS = "timestamp|rules|user_info|user_rules|attached_files|system_reminder"
_QUERY_START = re.compile(r"(?:^|(?<=>))[ \t]?<user_query>", re.MULTILINE)
_TIME = re.compile(r"<timestamp>([^<]{1,100})</timestamp>")
_REDACTED = re.compile(r"\[REDACTED\][ \t]*$", re.MULTILINE)  # stands for reasoning


def claims(record: dict[str, Any]) -> bool:
    is_message = "role" in record and "content" not in record and isinstance(record.get("message"), dict)
    return is_message or record.get("type") == "turn_ended"


def session_of(path: Path) -> str | None:
    """The id in a transcript's path, if it still has the name or the folder that Cursor gave it."""
    is_in_place = path.absolute().parent.name in (path.stem, "agent-transcripts")
    return path.stem if _UUID.fullmatch(path.stem) or (is_in_place and _ID.fullmatch(path.stem)) else None


def read_lines(records: Iterable[Entry], spool: Spool, skipped: Skipped) -> Conversation:
    log = Log(spool, skipped)
    for place, record, *_ in records:
        with at(place):
            log.add(place, None, *_time_and_words(record))
    return log.conversation(FORMAT, None)


def _time_and_words(record: dict[str, Any]) -> tuple[float | None, Said | str]:
    role, cut = folded(record.get("role")), Counter[str]()
    if role == "system" or not record.keys() & {"role", "message"}:
        return None, HOSTS
    text = "\n\n".join(texts_in(as_object(record.get("message"), "its message").get("content"), cut))
    if role != "user":
        words, steps = _REDACTED.subn("", text)
        cut[WORKINGS] += steps
        return None, Said(role, words.strip(), cut)
    if not (start := _QUERY_START.search(text)):
        return _time_in(text), Said(role, typed_in(text, cut, tags=_TAGS), cut)
    before, rest = text[: start.start()], text[start.end() :]
    query, *after = rest.rsplit("</user_query>", 1)
    cut[HOSTS] += sum(bool(around.strip()) for around in (before, *after))
    return _time_in(before), Said(role, query.strip(), cut)


def _time_in(text: str) -> float | None:
    """Reads "Tuesday, Apr 7, 2026, 3:04 PM (UTC+8)"."""
    if found := _TIME.search(text):
        with suppress(UsageError):
            return seconds_of(re.sub("[()]", "", found[1]))
    return None
