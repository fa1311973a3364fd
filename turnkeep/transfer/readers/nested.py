"""Messages that each hold the next as `children`, as a userscript saves DeepSeek's chats."""

from collections import Counter
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import WORKINGS, Conversation, Skipped, as_object, folded, id_in, text_in
from turnkeep.transfer.readers.records import Entries, Entry, entries_at
from turnkeep.transfer.readers.tree import Node, Said, read_tree


def is_message(record: dict[str, Any]) -> bool:
    has_tree = entries_at(record, "children") is not None or {"children", "thought"} <= record.keys()
    return has_tree and "content" in record


def chat_of(record: dict[str, Any]) -> None:
    return None


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    numbers = (raw["id"] for _, raw, *_ in entries if isinstance(raw, dict) and isinstance(raw.get("id"), int))
    return read_tree("deepseek", None, entries, _node, _said, skipped, leaf=str(max(numbers, default="")))


def _node(entry: Entry) -> Node:
    return Node(id_in(as_object(entry.value, "a message"), "id"), None, None)


def _said(raw: dict[str, Any]) -> Said:
    role = folded(raw.get("type") or raw.get("role"))
    if "content" not in raw or role not in ("user", "assistant", "system"):
        raise UsageError("a nested message must have content, and the type user or assistant")
    cut = Counter({WORKINGS: int(bool(raw.get("thought")))})
    return Said(role, text_in(raw["content"]) or "", cut)
