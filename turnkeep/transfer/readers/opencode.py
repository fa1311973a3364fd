"""The file that `opencode export` writes: a session's `info`, and messages that each have `info` and `parts`."""

from collections import Counter
from typing import Any

from turnkeep.transfer.readers.conversation import (
    FAILED,
    HOSTS,
    OTHER_BRANCH,
    SIDE_CHAIN,
    Conversation,
    Skipped,
    as_array,
    as_object,
    folded,
    id_in,
    title_in,
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.records import Entries, entries_at, some_have
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.transcript import Log, texts_in
from turnkeep.transfer.readers.tree import Said

_MARKS = ("step-start", "step-finish", "snapshot", "patch", "retry")
_HOSTS_PARTS = ("compaction", "subtask", "agent")


def entries_in(record: dict[str, Any]) -> Entries | None:
    entries = entries_at(record, "messages")
    return entries if some_have(entries, lambda raw: isinstance(raw.get("info"), dict) and "role" not in raw) else None


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    session, log = as_object(record.get("info"), "its info"), Log(entries.spool, skipped)
    undone_from = id_in(as_object(session.get("revert") or {}, "its revert"), "messageID")
    reason = SIDE_CHAIN if session.get("parentID") else ""
    for place, raw, *_ in entries:
        with at(place):
            info = as_object(as_object(raw, "a message").get("info"), "its info")
            key, written = id_in(info, "id"), seconds_of(as_object(info.get("time") or {}, "its time").get("created"))
            if key and key == undone_from:
                reason = OTHER_BRANCH
            log.add(place, key, written, reason or _said(info, as_array(raw.get("parts"), "its parts")))
    title = title_in(session, "title")
    return log.conversation("opencode", id_in(session, "id"), "" if title.startswith("New session - ") else title)


def _said(info: dict[str, Any], parts: list[Any]) -> Said | str:
    if info.get("summary") is True:  # of a compaction
        return HOSTS
    shown = [part for part in parts if as_object(part, "a part").get("type") not in _MARKS]
    own = [
        part for part in shown if not (part.get("synthetic") or part.get("ignored") or part.get("type") in _HOSTS_PARTS)
    ]
    cut = Counter({HOSTS: len(shown) - len(own)})
    text = "\n\n".join(texts_in(own, cut))
    return FAILED if info.get("error") and not text else Said(folded(info.get("role")), text, cut)
