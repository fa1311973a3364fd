"""Codex's rollout, a record a line. Its events repeat its messages, so only the messages are read."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    HOSTS,
    REPEATED,
    SIDE_CHAIN,
    WORKINGS,
    Conversation,
    Skipped,
    as_object,
    folded,
    id_in,
    unknown,
)
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.records import Entry
from turnkeep.transfer.readers.spool import Spool
from turnkeep.transfer.readers.times import seconds_of
from turnkeep.transfer.readers.transcript import Log, texts_in, typed_in
from turnkeep.transfer.readers.tree import Said

_TAGS = "environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill|permissions"
_NOTICES = (
    "# AGENTS.md instructions",
    "<image>",
    "<image name=",
    "</image>",
    "Another language model started to solve this problem",
    "You were originally given instructions from a user over one or more turns",
)
_EDITORS_CONTEXT = re.compile(
    r"\s*# (?:Context from my IDE setup|Files mentioned by the user):.*^## My request[^\n]*:", re.S | re.M
)
_STEP = re.compile("reasoning|_call|_output|compaction|snapshot")


def claims(record: dict[str, Any]) -> bool:
    is_early_header = record.keys() - {"git"} == {"id", "timestamp", "instructions"}
    kinds = ("session_meta", "response_item", "event_msg", "turn_context")
    return is_early_header or ("payload" in record and record.get("type") in kinds)


def read_lines(records: Iterable[Entry], spool: Spool, skipped: Skipped) -> Conversation:
    log, header = Log(spool, skipped), dict[str, Any]()
    turn_starts: list[str | None] = []
    has_messages = False
    for number, (place, record, *_) in enumerate(records):
        with at(place):
            item = as_object(record.get("payload", record), "its payload")  # early rollouts have the items bare
            if not header and (record.get("type") == "session_meta" or "instructions" in record):
                header = item
            said = SIDE_CHAIN if _is_sub_agent(header) else _said(record, item)
            if isinstance(said, Said) and said.role == "user" and (said.text or said.cut.get(ATTACHMENT)):
                turn_starts.append(log.last)
            has_messages |= isinstance(said, Said)
            if item.get("type") == "thread_rolled_back" and isinstance(turns := item.get("num_turns"), int):
                for _ in range(min(turns, len(turn_starts))):
                    log.last = turn_starts.pop()
            written = seconds_of(record.get("timestamp") or header.get("timestamp"))
            key = uuid5(NAMESPACE_OID, f"{header.get('id')} {int(written or 0)} {number}")  # the file only grows
            log.add(place, str(key), written, said)
    if skipped[REPEATED] and not has_messages:
        raise UsageError("this rollout has Codex's events, but not the response items that hold its messages")
    return log.conversation("codex", id_in(header, "id"))


def _is_sub_agent(header: dict[str, Any]) -> bool:
    source = header.get("source")
    return header.get("thread_source") == "subagent" or (isinstance(source, dict) and "subagent" in source)


def _said(record: dict[str, Any], item: dict[str, Any]) -> Said | str:
    kind, role = folded(item.get("type")), folded(item.get("role"))
    if record.get("type") == "event_msg":
        return REPEATED if kind in ("user_message", "agent_message") else HOSTS
    if not kind or (item is not record and record.get("type") != "response_item") or role in ("developer", "system"):
        return HOSTS
    if kind != "message":
        return WORKINGS if _STEP.search(kind) else unknown("type", kind)
    cut: Skipped = Counter()
    texts = [_typed(text, cut) if role == "user" else text for text in texts_in(item.get("content"), cut)]
    return Said(role, "\n\n".join(filter(None, texts)), cut)


def _typed(text: str, cut: Skipped) -> str:
    if context := _EDITORS_CONTEXT.match(text):
        cut[HOSTS] += 1
        text = text[context.end() :].strip()
    return typed_in(text, cut, tags=_TAGS, notices=_NOTICES)
