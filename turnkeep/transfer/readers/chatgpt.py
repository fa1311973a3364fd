"""ChatGPT's export. A conversation is a tree; its current branch is read as the user saw it."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.transfer.readers.chatgpt_marks import without_marks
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
    folded,
    id_in,
    message_of,
    text_in,
    title_in,
    unknown,
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.times import seconds_of

HIDDEN = "hidden message"


def entries_in(record: dict[str, Any]) -> Entries | None:
    return entries_at(record, "mapping")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    name, started = id_in(record, "conversation_id", "id"), seconds_of(record.get("create_time"))
    messages = _messages(entries, id_in(record, "current_node"), skipped)
    return Conversation("chatgpt", name, started, messages, title_in(record, "title"), (each.key for each in entries))


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a node")
    message = as_object(raw.get("message") or {}, "its message")
    return Node(entry.key, id_in(raw, "parent"), seconds_of(message.get("create_time")), bool(message))


def _messages(entries: Entries, leaf: str | None, skipped: Skipped) -> Iterator[BaseMessage]:
    for entry, node in current_branch(entries, _node, leaf, skipped):
        with at(entry.place):
            yield from _message(entry.value["message"], node, skipped)


def _message(raw: dict[str, Any], node: Node, skipped: Skipped) -> Iterator[BaseMessage]:
    role = folded(as_object(raw.get("author"), "its author").get("role"))
    content = as_object(raw.get("content"), "its content")
    metadata = as_object(raw.get("metadata") or {}, "its metadata")
    kind = folded(content.get("content_type")) or "text"
    if role == "system" or metadata.get("is_visually_hidden_from_conversation") or kind.endswith("editable_context"):
        skipped[HIDDEN] += 1
    elif role == "tool" or folded(raw.get("recipient")) not in ("", "all") or kind in ("thoughts", "reasoning_recap"):
        skipped[WORKINGS] += 1
    elif not content.keys() & {"parts", "text"} and content.keys() - {"content_type"}:
        skipped[unknown("content type", kind)] += 1
    else:
        texts = [text_in(part or "") for part in as_array(content.get("parts") or [content.get("text")], "its parts")]
        attached = as_array(metadata.get("attachments") or [], "its attachments")  # lists most images again
        skipped[ATTACHMENT] += max(texts.count(None), len(attached))
        text = without_marks("\n".join(filter(None, texts)), metadata, skipped, is_reply=role == "assistant")
        yield from message_of(role, text, node.id, node.written, skipped)
