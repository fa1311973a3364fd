"""LibreChat's JSON export of a conversation, flat or nested. Of several branches, the newest is read."""

import re
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    WORKINGS,
    Conversation,
    Entries,
    Entry,
    Node,
    Skipped,
    as_array,
    as_object,
    current_branch,
    entries_at,
    id_in,
    message_of,
    text_in,
    title_in,
    without_workings,
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.times import seconds_of

FAILED = "error in place of a reply"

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
    name, known_ids = id_in(record, "conversationid"), (id_in(entry.value, "messageId") for entry in entries)
    return Conversation("librechat", name, None, _messages(entries, skipped), title_in(record, "title"), known_ids)


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a message")
    written = seconds_of(raw.get("createdAt"))
    if entry.key:
        return Node(entry.key, entry.parent, written)
    return Node(id_in(raw, "messageId") or entry.place, id_in(raw, "parentMessageId"), written)


def _messages(entries: Entries, skipped: Skipped) -> Iterator[BaseMessage]:
    for entry, node in current_branch(entries, _node, None, skipped):
        raw = entry.value
        if raw.get("error") is True and not raw.get("isCreatedByUser") and not raw.get("content"):
            skipped[FAILED] += 1
            continue
        with at(entry.place):
            texts = [text_in(part) for part in as_array(raw.get("content") or [], "its content") if part]
            skipped[WORKINGS] += texts.count(None)
            skipped[ATTACHMENT] += len(as_array(raw.get("files") or [], "its files"))
            text = "\n\n".join(filter(None, texts)) or text_in(raw.get("text")) or ""
            role = "user" if raw.get("isCreatedByUser") else "assistant"
            if role == "assistant":
                text = _without_citations(without_workings(text, _WORKINGS, skipped))
            yield from message_of(role, text, id_in(raw, "messageId"), node.written, skipped)


def _without_citations(reply: str) -> str:
    """A reply that cites nothing is left alone: there, such an escape is a part of some code."""
    return _CITATION_OR_BRACKET.sub("", reply) if _CITATION.search(reply) else reply
