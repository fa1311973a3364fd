"""LibreChat's JSON export of a conversation, flat or nested. Of several branches, the newest is read."""

import re
from collections import Counter
from typing import Any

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
from turnkeep.transfer.readers.records import Entries, Entry, entries_at
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.tree import Node, Said, read_tree

_WORKINGS = re.compile(r"^:::(?:thinking$|artifact\{).*?(?:::: *$\n*|\Z)", re.DOTALL | re.MULTILINE)
# Models write the marks of a citation either as private-use characters or as their escapes, spelled out.
_CITATION = re.compile(r"(?:\ue202|\\ue202)turn\d+[a-z]+\d+")
_CITATION_OR_BRACKET = re.compile(rf"{_CITATION.pattern}|[\ue200-\ue206]|\\ue20[0-6]")


def entries_in(record: dict[str, Any]) -> Entries | None:
    flat = entries_at(record, "messages")
    if flat and isinstance(first := flat[0].value, dict) and "isCreatedByUser" in first:
        return flat
    return entries_at(record, "messagestree")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    name, title = id_in(record, "conversationid"), title_in(record, "title")
    return read_tree("librechat", name, entries, _node, _said, skipped, title=title)


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a message")
    return Node(id_in(raw, "messageId"), id_in(raw, "parentMessageId"), seconds_of(raw.get("createdAt")))


def _said(raw: dict[str, Any]) -> Said | str:
    if raw.get("error") is True and not raw.get("isCreatedByUser") and not raw.get("content"):
        return FAILED
    texts = [text_in(part) for part in as_array(raw.get("content") or [], "its content") if part]
    cut = Counter({WORKINGS: texts.count(None), ATTACHMENT: len(as_array(raw.get("files") or [], "its files"))})
    text = "\n\n".join(filter(None, texts)) or text_in(raw.get("text")) or ""
    if raw.get("isCreatedByUser"):
        return Said("user", text, cut)
    return Said("assistant", _without_citations(without_workings(text, _WORKINGS, cut)), cut)


def _without_citations(reply: str) -> str:
    """A reply that cites nothing is left alone: there, such an escape is a part of some code."""
    return _CITATION_OR_BRACKET.sub("", reply) if _CITATION.search(reply) else reply
