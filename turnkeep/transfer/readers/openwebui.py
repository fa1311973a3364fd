"""Open WebUI's "Export Chats", and that of Qwen Chat, which is built on it.

Each chat is a tree under `chat.history`, or in older files under `history`.
"""

import re
from collections import Counter
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    HOSTS,
    SIDE_CHAIN,
    WORKINGS,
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
from turnkeep.transfer.readers.records import Entries, Entry, entries_at, some_have
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.tree import Node, Said, read_tree

_WORKINGS = re.compile(
    r'<details\s+type="(?:reasoning|tool_calls|code_interpreter)".*?(?:</details>\s*|\Z)'
    r"|\A\s*<(think|thinking)>.*?(?:</\1>\s*|\Z)",
    re.DOTALL,
)


def entries_in(record: dict[str, Any]) -> Entries | None:
    entries = entries_at(_chat(record), "history", "messages") or entries_at(record, "chat", "messages")
    if entries is None and _is_qwen(flat := entries_at(record, "messages")):
        return flat
    return entries


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    chat = _chat(record)
    leaf = id_in(as_object(chat.get("history") or {}, "its history"), "currentid")
    started = seconds_of(record.get("created_at") or chat.get("timestamp"))
    title = title_in(record, "title") or title_in(chat, "title")
    name = id_in(record, "id") or id_in(chat, "id")
    form, said_in = (
        "qwen" if _is_qwen(entries) else "open-webui",
        (lambda _: SIDE_CHAIN) if _is_internal(record) else _said,
    )
    return read_tree(form, name, entries, _node, said_in, skipped, leaf=leaf, started=started, title=title)


def _is_qwen(entries: Entries | None) -> bool:
    return some_have(entries, lambda raw: "content_list" in raw)


def _is_internal(raw: dict[str, Any]) -> bool:
    """Whether a chat is a sub-agent's, or a message is a sub-agent's report or a timer."""
    return isinstance(raw.get("meta"), dict) and bool(raw["meta"].get("internal"))


def _chat(record: dict[str, Any]) -> dict[str, Any]:
    return record["chat"] if isinstance(record.get("chat"), dict) else record


def _node(entry: Entry) -> Node:
    raw = as_object(entry.value, "a message")
    return Node(entry.key or id_in(raw, "id"), id_in(raw, "parentId"), seconds_of(raw.get("timestamp")))


def _said(raw: dict[str, Any]) -> Said | str:
    if _is_internal(raw):
        return HOSTS
    cut = Counter({ATTACHMENT: len(as_array(raw.get("files") or [], "its files"))})
    role, text = folded(raw.get("role")), "\n".join(filter(None, map(text_in, _parts(raw, cut))))
    return Said(role, without_workings(text, _WORKINGS, cut) if role == "assistant" else text, cut)


def _parts(raw: dict[str, Any], cut: Skipped) -> list[Any]:
    """A reply's words are its `answer` phases, its `content`, or among its `output`, as in OpenAI's Responses API."""
    if not raw.keys() & {"content", "content_list", "output", "error"}:
        raise UsageError("this message has no content")
    phases = [as_object(phase, "a phase") for phase in as_array(raw.get("content_list") or [], "its content_list")]
    if not all("phase" in phase for phase in phases):
        raise UsageError("an item of its content_list has no phase")
    answers = [phase.get("content", {"type": "text"}) for phase in phases if phase["phase"] == "answer"]
    cut[WORKINGS] += len(phases) - len(answers)
    if any(answers):
        return answers
    if content := raw.get("content"):
        return content if isinstance(content, list) else [content]
    items = [as_object(item, "an output item") for item in as_array(raw.get("output") or [], "its output")]
    replies = [item for item in items if item.get("type") == "message"]
    return [part for reply in replies for part in as_array(reply.get("content") or [], "its content")]
