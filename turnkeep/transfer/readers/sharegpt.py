"""ShareGPT, the form of many data sets: `{"conversations": [{"from": "human", "value": "…"}]}`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from turnkeep.transfer.readers import chatlog
from turnkeep.transfer.readers.conversation import (
    Conversation,
    Skipped,
    folded,
    id_in,
    title_in,
)
from turnkeep.transfer.readers.records import Entries, Entry, entries_at

_ROLES = {"gpt": "assistant", "chatgpt": "assistant", "bard": "assistant", "bing": "assistant", "observation": "tool"}


def entries_in(record: dict[str, Any]) -> Entries | None:
    return entries_at(record, "conversations")


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    messages = chatlog.messages_in(_in_openai_form(record, entries), None, skipped)
    return Conversation("sharegpt", id_in(record, "id"), None, messages, title_in(record, "title"))


def _in_openai_form(record: dict[str, Any], entries: Entries) -> Iterator[Entry]:
    if record.get("system"):
        yield Entry("its system", {"role": "system", "content": record["system"]})
    for entry in entries:
        is_turn = isinstance(entry.value, dict) and "from" in entry.value
        yield entry._replace(value=_message(entry.value)) if is_turn else entry


def _message(turn: dict[str, Any]) -> dict[str, Any]:
    speaker = folded(turn["from"])
    if speaker == "function_call":
        speaker = "assistant"
        with suppress(ValueError, TypeError, LookupError):  # then it is kept as the text that it is
            call = json.loads(turn["value"])
            return {"role": speaker, "content": "", "function_call": {key: call[key] for key in ("name", "arguments")}}
    return {"role": _ROLES.get(speaker, speaker), **({"content": turn["value"]} if "value" in turn else {})}
