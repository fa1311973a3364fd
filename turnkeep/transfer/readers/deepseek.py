"""DeepSeek's export, and a chat as its site sends it. Both divide a message into `fragments`."""

from collections import Counter
from typing import Any

from turnkeep.errors import UsageError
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
)
from turnkeep.transfer.readers.records import Entries, Entry, entries_at, some_have
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.tree import Node, Said, read_tree

_ROLES = {"request": "user", "response": "assistant", "template_response": "assistant"}
_STEPS = ("think", "search", "tool", "read", "tip")


def entries_in(record: dict[str, Any]) -> Entries | None:
    if "chat_session" in record:
        return entries_at(record, "chat_messages")
    entries = entries_at(record, "mapping")
    is_deepseek = some_have(entries, lambda raw: isinstance(raw.get("message"), dict) and "fragments" in raw["message"])
    return entries if is_deepseek else None


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    chat = as_object(record.get("chat_session", record), "its chat_session")
    name, leaf = id_in(chat, "id", "conversation_id"), id_in(chat, "current_message_id", "current_node")
    return read_tree("deepseek", name, entries, _node, _said, skipped, leaf=leaf, title=title_in(chat, "title"))


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a message")
    written = seconds_of(as_object(raw.get("message") or raw, "its message").get("inserted_at"))
    return Node(entry.key or id_in(raw, "message_id"), id_in(raw, "parent", "parent_id"), written)


def _said(node: dict[str, Any]) -> Said | None:
    if not (raw := node if "role" in node else node.get("message")):
        return None
    role, texts = folded(raw.get("role")) or "assistant", []
    cut = Counter({ATTACHMENT: len(as_array(raw.get("files") or [], "its files"))})
    if "fragments" not in raw and isinstance(raw.get("content"), str):  # as the site sent it before fragments
        return Said(role, raw["content"], cut)
    for fragment in as_array(raw.get("fragments"), "its fragments"):
        kind = folded(as_object(fragment, "a fragment").get("type"))
        if kind in _ROLES:
            role = _ROLES[kind]
            texts.append(text_in(fragment.get("content", {"type": "text"})))
        elif kind.startswith(_STEPS) or not fragment.get("content"):
            cut[ATTACHMENT if kind == "file" else WORKINGS] += 1
        else:
            raise UsageError(f"it has text in a fragment of the unknown type {fragment.get('type')!r:.40}")
    return Said(role, "\n\n".join(filter(None, texts)), cut)
