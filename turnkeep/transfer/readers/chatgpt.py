"""ChatGPT's export. A conversation is a tree; its current branch is read as the user saw it."""

import re
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.errors import UsageError
from turnkeep.messages import CREATED_AT, ROLES, checked_message
from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    EMPTY,
    OTHER_BRANCH,
    WORKINGS,
    Conversation,
    Entry,
    Skipped,
    as_array,
    as_object,
    branch_to,
    folded,
    id_in,
    unknown_role,
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.spool import Spooled
from turnkeep.transfer.readers.times import iso, seconds_of

HIDDEN = "hidden message"

_CITATION = re.compile("\ue200(?:file)?cite\ue202[^\ue201]{0,500}\ue201")  # points into tool output, which is skipped


def read(record: dict[str, Any], skipped: Skipped) -> Conversation:
    messages = _messages(record["mapping"], id_in(record, "current_node"), skipped)
    return Conversation(
        "chatgpt", id_in(record, "conversation_id", "id"), seconds_of(record.get("create_time")), messages
    )


def _messages(nodes: Spooled[Entry], leaf: str | None, skipped: Skipped) -> Iterator[BaseMessage]:
    parents: dict[str, str | None] = {}
    positions: dict[str, int] = {}
    times: dict[str, float] = {}
    for position, (place, node, key) in enumerate(nodes):
        with at(place):
            parents[key] = id_in(as_object(node, "a node"), "parent")
            if node.get("message"):
                positions[key] = position
                times[key] = seconds_of(as_object(node["message"], "its message").get("create_time")) or 0
    if leaf not in parents:  # then the branch that was written last
        leaves = parents.keys() - parents.values()
        leaf = max((key for key in reversed(parents) if key in leaves), key=lambda key: times.get(key, 0), default=None)
    branch = [key for key in branch_to(leaf, parents) if key in positions]
    skipped[OTHER_BRANCH] += len(positions) - len(branch)
    for key in branch:
        entry = nodes[positions[key]]
        with at(entry.place):
            message = _message(entry.value["message"], key, times[key] or None, skipped)
        if message:
            yield message


def _message(raw: dict[str, Any], key: str, written: float | None, skipped: Skipped) -> BaseMessage | None:
    role = folded(as_object(raw.get("author"), "its author").get("role"))
    content = as_object(raw.get("content"), "its content")
    metadata = as_object(raw.get("metadata") or {}, "its metadata")
    kind = folded(content.get("content_type")) or "text"
    if role not in ROLES:
        reason = unknown_role(role)
    elif role == "system" or metadata.get("is_visually_hidden_from_conversation") or kind.endswith("editable_context"):
        reason = HIDDEN
    elif role == "tool" or folded(raw.get("recipient")) not in ("", "all") or kind in ("thoughts", "reasoning_recap"):
        reason = WORKINGS
    elif text := _text(content, metadata, skipped):
        return checked_message({"role": role, "content": text, "id": key, CREATED_AT: iso(written)})
    else:
        reason = EMPTY
    skipped[reason] += 1
    return None


def _text(content: dict[str, Any], metadata: dict[str, Any], skipped: Skipped) -> str:
    parts = as_array(content.get("parts") or [content.get("text")], "its parts")
    texts = [part.get("text") if isinstance(part, dict) else part or "" for part in parts]  # speech is transcribed
    if any(not isinstance(text, str | None) for text in texts):
        raise UsageError(f"its parts must be text, not {parts!r:.40}")
    attached = as_array(metadata.get("attachments") or [], "its attachments")  # lists most images again
    skipped[ATTACHMENT] += max(texts.count(None), len(attached))
    text = _CITATION.sub("", "\n".join(filter(None, texts)))
    return text if text.strip() else ""
