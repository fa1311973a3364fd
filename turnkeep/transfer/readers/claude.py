"""Claude's export. Where it records edits as a tree, the current branch is read."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.errors import UsageError
from turnkeep.messages import CREATED_AT, checked_message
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


def read(record: dict[str, Any], skipped: Skipped) -> Conversation:
    messages = _messages(record["chat_messages"], id_in(record, "current_leaf_message_uuid"), skipped)
    return Conversation("claude", id_in(record, "uuid"), seconds_of(record.get("created_at")), messages)


def _messages(entries: Spooled[Entry], leaf: str | None, skipped: Skipped) -> Iterator[BaseMessage]:
    branch = _current_branch(entries, leaf)
    skipped[OTHER_BRANCH] += len(entries) - len(branch)
    for position in branch:
        entry = entries[position]
        with at(entry.place):
            message = _message(entry.value, skipped)
        if message:
            yield message


def _current_branch(entries: Spooled[Entry], leaf: str | None) -> Sequence[int]:
    parents: dict[str, str | None] = {}
    for entry in entries:
        with at(entry.place):
            raw = as_object(entry.value, "a message")
            if key := id_in(raw, "uuid"):
                # Older messages name no parent: each follows the one before.
                parents[key] = id_in(raw, "parent_message_uuid") or next(reversed(parents), None)
    if len(parents) < len(entries) or not any(parent in parents for parent in parents.values()):
        return range(len(entries))
    positions = {key: position for position, key in enumerate(parents)}
    return [positions[key] for key in branch_to(leaf if leaf in parents else next(reversed(parents)), parents)]


def _message(raw: dict[str, Any], skipped: Skipped) -> BaseMessage | None:
    role = folded(raw.get("sender"))
    if role not in ("human", "user", "assistant"):
        skipped[unknown_role(role)] += 1
        return None
    # An attachment's text is left out too: it would be learned from as the user's own words.
    skipped[ATTACHMENT] += sum(len(as_array(raw.get(key) or [], f"its {key}")) for key in ("attachments", "files"))
    blocks = [as_object(block, "a block") for block in as_array(raw.get("content") or [], "its content")]
    texts = [block.get("text") for block in blocks if "text" in block] if blocks else [raw.get("text")]
    skipped[WORKINGS] += sum("text" not in block for block in blocks)
    if any(not isinstance(text, str | None) for text in texts):
        raise UsageError(f"its text must be a string, not {texts!r:.40}")
    text = "\n\n".join(filter(None, texts))
    if not text.strip():
        skipped[EMPTY] += 1
        return None
    written = iso(seconds_of(raw.get("created_at")))
    message = checked_message({"role": role, "content": text, CREATED_AT: written})
    message.id = id_in(raw, "uuid")
    return message
