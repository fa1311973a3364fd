"""ChatGPT's export. A conversation is a tree; its current branch is read as the user saw it."""

from collections import Counter
from typing import Any

from turnkeep.transfer.readers.chatgpt_marks import without_marks
from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    WORKINGS,
    Conversation,
    Skipped,
    as_array,
    as_object,
    folded,
    id_in,
    text_in,
    title_in,
    unknown,
)
from turnkeep.transfer.readers.records import Entries, Entry, entries_at
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.tree import Node, Said, read_tree

HIDDEN = "hidden message"


def entries_in(record: dict[str, Any]) -> Entries | None:
    return entries_at(record, "mapping")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    name, started = id_in(record, "conversation_id", "id"), seconds_of(record.get("create_time"))
    leaf, title = id_in(record, "current_node"), title_in(record, "title")
    return read_tree("chatgpt", name, entries, _node, _said, skipped, leaf=leaf, started=started, title=title)


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a node")
    message = as_object(raw.get("message") or {}, "its message")
    return Node(entry.key, id_in(raw, "parent"), seconds_of(message.get("create_time")))


def _said(node: dict[str, Any]) -> Said | str | None:
    if not (raw := node.get("message")):
        return None
    role = folded(as_object(raw.get("author"), "its author").get("role"))
    content = as_object(raw.get("content"), "its content")
    metadata = as_object(raw.get("metadata") or {}, "its metadata")
    kind = folded(content.get("content_type")) or "text"
    if role == "system" or metadata.get("is_visually_hidden_from_conversation") or kind.endswith("editable_context"):
        return HIDDEN
    if role == "tool" or folded(raw.get("recipient")) not in ("", "all") or kind in ("thoughts", "reasoning_recap"):
        return WORKINGS
    if not content.keys() & {"parts", "text"} and content.keys() - {"content_type"}:
        return unknown("content type", kind)
    texts = [text_in(part or "") for part in as_array(content.get("parts") or [content.get("text")], "its parts")]
    attached = as_array(metadata.get("attachments") or [], "its attachments")  # lists most images again
    cut = Counter({ATTACHMENT: max(texts.count(None), len(attached))})
    return Said(role, without_marks("\n".join(filter(None, texts)), metadata, cut, is_reply=role == "assistant"), cut)
