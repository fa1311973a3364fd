"""Gemini CLI's chat: one object, or a header and then a line for each message, change, patch or rewind."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    FAILED,
    HOSTS,
    REPEATED,
    SIDE_CHAIN,
    WORKINGS,
    Conversation,
    Skipped,
    as_array,
    as_object,
    folded,
    id_in,
    unknown,
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.records import Entries, Entry, entries_at, some_have
from turnkeep.transfer.readers.spool import Spool, Spooled
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.transcript import Log, texts_in, typed_in
from turnkeep.transfer.readers.tree import Said

_TAGS = "session_context|hook_context|state_snapshot"
_NOTICES = (
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "I ran the following shell command:",
    "System: Please continue.",
    "System: Potential loop detected",
    "This is the Gemini CLI. We are setting up the context",
)
_SCRIPTED_REPLIES = ("Got it. Thanks for the context!", "Got it. Thanks for the additional context!")
_FILES = "--- Content from referenced files ---"

_Record = tuple[str, dict[str, Any], bool]
"""A record's place, its fields, and whether it is from a list of the whole history."""


def entries_in(record: dict[str, Any]) -> Entries | None:
    entries = entries_at(record, "messages")
    is_gemini = claims(record) or some_have(entries, lambda raw: raw.get("type") == "gemini")
    return entries if is_gemini else None


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    return _read(record, entries, entries.spool, skipped)


def claims(record: dict[str, Any]) -> bool:
    return {"sessionid", "projecthash"} <= record.keys()


def read_lines(records: Iterable[Entry], spool: Spool, skipped: Skipped) -> Conversation:
    header = next(records := iter(records))
    return _read(header.value, chain([header], records), spool, skipped)


def _read(header: dict[str, Any], records: Iterable[Entry], spool: Spool, skipped: Skipped) -> Conversation:
    log = Log(spool, skipped)
    before: dict[str | None, str | None] = {}
    first_ids: dict[int, str | None] = {}
    for place, raw, is_restated in _patched(_with_restated(records), spool):
        with at(place):
            key, said = id_in(raw, "id"), SIDE_CHAIN if header.get("kind") == "subagent" else _said(raw)
            if isinstance(said, Said) and said.text:
                if is_restated and (mark := hash(said[:2])) in first_ids:
                    before.setdefault(key, before[first_ids[mark]])
                    said = REPEATED
                else:
                    first_ids[hash(said[:2])] = key
            before.setdefault(key, log.last)
            log.add(place, key, seconds_of(raw.get("timestamp")), said)
            if target := id_in(raw, "$rewindto"):
                log.last = before.get(target, log.last)
    return log.conversation("gemini-cli", id_in(header, "sessionid"))


def _patched(records: Iterable[_Record], spool: Spool) -> Iterable[_Record]:
    """Give messages the text that later patches have for them. One that a patch removes was still said."""
    kept: Spooled[_Record] = Spooled(spool)
    positions: dict[str | None, int] = {}
    for place, raw, is_restated in records:
        with at(place):
            positions[id_in(raw, "id")] = len(kept)
            kept.append((place, raw, is_restated))
            patch = as_object(raw.get("$patch") or {}, "its $patch")
            for update in [patch, *as_array(patch.get("updates") or [], "its updates")]:
                key, content = id_in(as_object(update, "an update"), "id"), update.get("content")
                if key and key in positions and any(texts_in(content or "", Counter())):
                    old_place, old, was_restated = kept[positions[key]]
                    kept[positions[key]] = old_place, old | {"content": content}, was_restated
    return kept


def _with_restated(records: Iterable[Entry]) -> Iterator[_Record]:
    """A change may list the model's whole history again, under new ids. What it leaves out was still said."""
    for place, value, *_ in records:
        with at(place):
            change = as_object(as_object(value, "a message").get("$set") or {}, "its $set")
            restated = as_array(change.get("messages") or [], "its messages")
            for raw in restated or [value]:
                yield place, {key.lower(): item for key, item in as_object(raw, "a message").items()}, bool(restated)


def _said(raw: dict[str, Any]) -> Said | str:
    kind, cut = folded(raw.get("type")), Counter[str]()
    if kind == "user":
        typed = "".join(texts_in(raw.get("displaycontent") or raw.get("content"), cut))
        text, files, _ = typed.partition(_FILES)
        cut[ATTACHMENT] += bool(files)
        return Said("user", typed_in(text.rstrip() if files else text, cut, tags=_TAGS, notices=_NOTICES), cut)
    if kind == "gemini":
        cut[WORKINGS] += sum(len(as_array(raw.get(key) or [], f"its {key}")) for key in ("thoughts", "toolcalls"))
        text = "".join(texts_in(raw.get("content"), cut))
        return HOSTS if text in _SCRIPTED_REPLIES else Said("assistant", text, cut)
    if kind == "error":
        return FAILED
    return HOSTS if kind in ("info", "warning") or not (kind or "id" in raw) else unknown("type", kind)
