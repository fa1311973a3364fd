"""The graph of the reference MCP memory server. A model wrote it, so it gives notes, not the user's words."""

from collections.abc import Iterator
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import HOSTS, Conversation, Skipped, as_array, folded
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.records import Entries


def is_message(record: dict[str, Any]) -> bool:
    return folded(record.get("type")) in ("entity", "relation", "_aim")  # the last is the mark of a fork


def chat_of(record: dict[str, Any]) -> None:
    return None


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    return Conversation("mcp-memory", None, None, (), notes=entries.spool.keep(_notes(entries, skipped)))


def _notes(entries: Entries, skipped: Skipped) -> Iterator[str]:
    for place, raw, *_ in entries:
        with at(place):
            if folded(raw["type"]) == "entity":
                name = _text(raw.get("name"), "name")
                yield f"{name} ({_text(raw.get('entitytype'), 'entityType')})"
                for observation in as_array(raw.get("observations"), "its observations"):
                    yield f"{name}: {_text(observation, 'observation')}"
            elif folded(raw["type"]) == "relation":
                yield " ".join(_text(raw.get(key.lower()), key) for key in ("from", "relationType", "to"))
            else:
                skipped[HOSTS] += 1


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"its {name} must be text, not {value!r:.40}")
    return value
