"""Claude's export. Where it records edits as a tree, the current branch is read."""

import re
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
    without_workings,
)
from turnkeep.transfer.readers.records import Entries, Entry, entries_at
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.tree import Node, Said, read_tree

_WORKINGS = re.compile(
    r"^```\nThis block is not supported on your current device yet\.\n```$\n*"  # stands for a tool step
    r"|^<(antThinking|antArtifact)[ >].*?(?:</\1>\s*|\Z)",
    re.DOTALL | re.MULTILINE,
)


def entries_in(record: dict[str, Any]) -> Entries | None:
    return entries_at(record, "chat_messages")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    ids: list[str | None] = [None]

    def node_of(entry: Entry) -> Node:
        raw = as_object(entry.value, "a message")
        parent = id_in(raw, "parent_message_uuid") or ids[-1]  # older messages name none
        ids.append(id_in(raw, "uuid"))
        return Node(ids[-1], parent, seconds_of(raw.get("created_at")))

    name, started = id_in(record, "uuid"), seconds_of(record.get("created_at"))
    leaf, title = id_in(record, "current_leaf_message_uuid"), title_in(record, "name", "title")
    return read_tree("claude", name, entries, node_of, _said, skipped, leaf=leaf, started=started, title=title)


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


def _said(raw: dict[str, Any]) -> Said:
    # An attachment's text is left out too: it would be learned from as the user's own words.
    attached = sum(len(as_array(raw.get(key) or [], f"its {key}")) for key in ("attachments", "files"))
    texts = [text_in(block) for block in as_array(raw.get("content") or [raw.get("text") or ""], "its content")]
    cut = Counter({ATTACHMENT: attached, WORKINGS: texts.count(None)})
    role = "user" if (sender := folded(raw.get("sender"))) == "human" else sender
    text = "\n\n".join(filter(None, texts))
    return Said(role, without_workings(text, _WORKINGS, cut) if role == "assistant" else text, cut)
