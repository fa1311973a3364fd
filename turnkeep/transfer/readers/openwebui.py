"""Open WebUI's "Export Chats". Each chat is a tree under `chat.history`, or in older files under `history`."""

import re
from collections import Counter
from typing import Any

from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    Conversation,
    Skipped,
    as_array,
    as_object,
    folded,
    id_in,
    text_in,
    title_in,
    without_workings,
)
from turnkeep.transfer.readers.records import Entries, Entry, entries_at
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.tree import Node, Said, read_tree

_WORKINGS = re.compile(
    r'<details\s+type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>\s*|\Z)'
    r"|\A\s*<(think|thinking)>.*?(?:</\1>\s*|\Z)",
    re.DOTALL,
)


def entries_in(record: dict[str, Any]) -> Entries | None:
    chat = _chat(record)
    return entries_at(chat, "history", "messages") or entries_at(record, "chat", "messages")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    chat = _chat(record)
    leaf = id_in(as_object(chat.get("history") or {}, "its history"), "currentid")
    started = seconds_of(record.get("created_at") or chat.get("timestamp"))
    title = title_in(record, "title") or title_in(chat, "title")
    name = id_in(record, "id") or id_in(chat, "id")
    return read_tree("open-webui", name, entries, _node, _said, skipped, leaf=leaf, started=started, title=title)


def _chat(record: dict[str, Any]) -> dict[str, Any]:
    return record["chat"] if isinstance(record.get("chat"), dict) else record


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a message")
    return Node(entry.key or id_in(raw, "id"), id_in(raw, "parentId"), seconds_of(raw.get("timestamp")))


def _said(raw: dict[str, Any]) -> Said | str:
    role, text = folded(raw.get("role")), "\n".join(filter(None, map(text_in, _parts(raw))))
    cut = Counter({ATTACHMENT: len(as_array(raw.get("files") or [], "its files"))})
    return Said(role, without_workings(text, _WORKINGS, cut) if role == "assistant" else text, cut)


def _parts(raw: dict[str, Any]) -> list[Any]:
    """A reply's words are its `content`, or else among its `output`, in the form of OpenAI's Responses API."""
    if content := raw.get("content"):
        return content if isinstance(content, list) else [content]
    items = [as_object(item, "an output item") for item in as_array(raw.get("output") or [], "its output")]
    replies = [item for item in items if item.get("type") == "message"]
    return [part for reply in replies for part in as_array(reply.get("content") or [], "its content")]
