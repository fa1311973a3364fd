"""LibreChat's JSON export of a conversation, flat or nested. Of several branches, the newest is read."""

import re
from collections import Counter
from itertools import groupby
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    FAILED,
    WORKINGS,
    Conversation,
    Skipped,
    as_array,
    as_object,
    id_in,
    text_in,
    title_in,
    without_workings,
)
from turnkeep.transfer.readers.records import Entries, Entry, entries_at, holds_messages, some_have
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.tree import Node, Said, read_tree

_WORKINGS = re.compile(r"^:::(?:thinking$|artifact\{).*?(?:::: *$\n*|\Z)", re.DOTALL | re.MULTILINE)
# Models write the marks of a citation either as private-use characters or as their escapes, spelled out.
_CITATION = re.compile(r"(?:\ue202|\\ue202)turn\d+[a-z]+\d+")
_CITATION_OR_BRACKET = re.compile(rf"{_CITATION.pattern}|[\ue200-\ue206]|\\ue20[0-6]")


def entries_in(record: dict[str, Any]) -> Entries | None:
    if some_have(entries := entries_at(record, "messages"), lambda raw: "isCreatedByUser" in raw):
        return entries
    return entries_at(record, "messagestree")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    name, title = id_in(record, "conversationid"), title_in(record, "title")
    return read_tree("librechat", name, entries, _node, _said, skipped, title=title)


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a message")
    return Node(id_in(raw, "messageId"), id_in(raw, "parentMessageId"), seconds_of(raw.get("createdAt")))


def _said(raw: dict[str, Any]) -> list[Said] | str:
    """What the user types while a reply is being written is kept in that reply, as a part of the type `steer`."""
    if holds_messages(raw):
        raise UsageError("these messages are nested, so their conversationId must come before them")
    if not raw.keys() & {"text", "content"}:
        raise UsageError("this message has neither text nor content")
    if raw.get("error") is True and not raw.get("isCreatedByUser") and not raw.get("content"):
        return FAILED
    parts = [part for part in as_array(raw.get("content") or [], "its content") if part]
    if not any(map(_is_steer, parts)):
        return [_spoken(raw, parts)]
    pieces = []
    for is_steer, run in groupby(parts, _is_steer):
        if is_steer:
            pieces += [
                _spoken({"isCreatedByUser": True, "text": part.get("steer"), "files": part.get("files")}, [])
                for part in run
            ]
        else:
            pieces.append(_spoken({"isCreatedByUser": raw.get("isCreatedByUser")}, list(run)))
    return pieces


def _is_steer(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "steer"


def _spoken(raw: dict[str, Any], parts: list[Any]) -> Said:
    texts = [text_in(part) for part in parts]
    cut = Counter({WORKINGS: texts.count(None), ATTACHMENT: len(as_array(raw.get("files") or [], "its files"))})
    text = "\n\n".join(filter(None, texts)) or text_in(raw.get("text")) or ""
    if raw.get("isCreatedByUser"):
        return Said("user", text, cut)
    return Said("assistant", _without_citations(without_workings(text, _WORKINGS, cut)), cut)


def _without_citations(reply: str) -> str:
    """A reply that cites nothing is left alone: there, such an escape is a part of some code."""
    return _CITATION_OR_BRACKET.sub("", reply) if _CITATION.search(reply) else reply
