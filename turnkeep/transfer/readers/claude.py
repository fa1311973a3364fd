"""Claude's export. Where it records edits as a tree, the current branch is read."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    OTHER_BRANCH,
    WORKINGS,
    Conversation,
    Entries,
    Skipped,
    as_array,
    as_object,
    branch_to,
    entries_at,
    folded,
    id_in,
    message_of,
    text_in,
    title_in,
    without_workings,
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.times import seconds_of

_WORKINGS = re.compile(
    r"^```\nThis block is not supported on your current device yet\.\n```$\n*"  # stands for a tool step
    r"|^<(antThinking|antArtifact)[ >].*?(?:</\1>\s*|\Z)",
    re.DOTALL | re.MULTILINE,
)


def entries_in(record: dict[str, Any]) -> Entries | None:
    return entries_at(record, "chat_messages")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    name, started = id_in(record, "uuid"), seconds_of(record.get("created_at"))
    messages = _messages(entries, id_in(record, "current_leaf_message_uuid"), skipped)
    return Conversation(
        "claude",
        name,
        started,
        messages,
        title_in(record, "name", "title"),
        (id_in(entry.value, "uuid") for entry in entries),
    )


def refuse_manifest(record: dict[str, Any]) -> None:
    """Say what to download, if this is the list of links that Claude sends first. The links are secret."""
    files = record.get("data_files")
    if isinstance(files, list) and files and all(isinstance(file, dict) and "export_url" in file for file in files):
        names = [str(file.get("filename"))[:80] for file in files if file.get("category") == "conversations"]
        wanted = ", ".join(names) or "the conversations"
        raise UsageError(
            f"this is Claude's manifest, a list of download links: open the export_url of {wanted} "
            "in a browser that is signed in to Claude, and import the zip that it downloads"
        )


def _messages(entries: Entries, leaf: str | None, skipped: Skipped) -> Iterator[BaseMessage]:
    branch = _current_branch(entries, leaf)
    skipped[OTHER_BRANCH] += len(entries) - len(branch)
    for position in branch:
        entry = entries[position]
        with at(entry.place):
            yield from _message(entry.value, skipped)


def _current_branch(entries: Entries, leaf: str | None) -> Sequence[int]:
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


def _message(raw: dict[str, Any], skipped: Skipped) -> Iterator[BaseMessage]:
    # An attachment's text is left out too: it would be learned from as the user's own words.
    skipped[ATTACHMENT] += sum(len(as_array(raw.get(key) or [], f"its {key}")) for key in ("attachments", "files"))
    blocks = as_array(raw.get("content") or [raw.get("text") or ""], "its content")
    texts = [text_in(block) for block in blocks]
    skipped[WORKINGS] += texts.count(None)
    role = "user" if (sender := folded(raw.get("sender"))) == "human" else sender
    text = "\n\n".join(filter(None, texts))
    if role == "assistant":
        text = without_workings(text, _WORKINGS, skipped)
    yield from message_of(role, text, id_in(raw, "uuid"), seconds_of(raw.get("created_at")), skipped)
