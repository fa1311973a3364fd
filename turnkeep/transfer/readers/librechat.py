"""LibreChat's JSON export of a conversation, flat or nested. Of several branches, the newest is read."""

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
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.times import seconds_of


def entries_in(record: dict[str, Any]) -> Entries | None:
    flat = entries_at(record, "messages")
    if flat and isinstance(first := flat[0].value, dict) and "isCreatedByUser" in first:
        return flat
    return entries_at(record, "messagestree")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    name = id_in(record, "conversationid")
    return Conversation("librechat", name, None, _messages(entries, skipped), title_in(record, "title"))


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a message")
    written = seconds_of(raw.get("createdAt"))
    if entry.key:
        return Node(entry.key, entry.parent, written)
    return Node(id_in(raw, "messageId") or entry.place, id_in(raw, "parentMessageId"), written)


def _messages(entries: Entries, skipped: Skipped) -> Iterator[BaseMessage]:
    for entry, node in current_branch(entries, _node, None, skipped):
        raw = entry.value
        with at(entry.place):
            texts = [text_in(part) for part in as_array(raw.get("content") or [], "its content") if part]
            skipped[WORKINGS] += texts.count(None)
            skipped[ATTACHMENT] += len(as_array(raw.get("files") or [], "its files"))
            text = "\n\n".join(filter(None, texts)) or text_in(raw.get("text")) or ""
            role = "user" if raw.get("isCreatedByUser") else "assistant"
            yield from message_of(role, text, id_in(raw, "messageId"), node.written, skipped)
