"""Turns messages, erasures and preferences into the JSON that the page shows."""

import json
from typing import Any, Literal

from turnkeep.archive.reader import Entry
from turnkeep.errors import UsageError
from turnkeep.learning.preferences import parts_of
from turnkeep.memory import Memory
from turnkeep.results import ErasedMessage, Erasure

Json = dict[str, Any]
Form = Literal["text", "lines", "json"]
"""How a preference's value is written in its editor."""

SHOWN_CHARACTERS = 4000
MOST_LISTED = 50

_MARK_LEAD_IN = 300
_CHANGE_LEAD_IN = 60
_EXCERPT = 240


def describe_message(entry: Entry, mark: int = 0) -> Json:
    """Describe a message. A long one is cut to its start, or to the part around the offset `mark`."""
    row = entry.message
    start = mark - _MARK_LEAD_IN if SHOWN_CHARACTERS // 2 < mark < len(row.text) > SHOWN_CHARACTERS else 0
    fields = json.loads(row.extra or "{}")
    calls = [
        {"name": call.get("name"), "arguments": json.dumps(call.get("args"), ensure_ascii=False)[:SHOWN_CHARACTERS]}
        for call in (*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ()))
    ]
    kinds = [str(block.get("type"))[:40] for block in fields.get("content", ()) if isinstance(block, dict)]
    return {
        "key": row.key,
        "id": row.id,
        "role": row.role,
        "name": row.name,
        "at": row.written,
        "text": row.text[start : start + SHOWN_CHARACTERS],
        "start": start,
        "length": len(row.text),
        "zone": entry.zone,
        "explained": entry.has_context,
        "calls": calls,
        "attachments": [kind for kind in dict.fromkeys(kinds) if kind != "text"],  # named, but never loaded
    }


def describe_erasure(erasure: Erasure) -> Json:
    """Count all that an erasure changes, and list as much of it as a person can review."""
    return {
        "description": str(erasure),
        "counts": {kind: len(items) for kind, items in vars(erasure).items()},
        "messages": [_change(message) for message in erasure.messages[:MOST_LISTED]],
        "facts": [fact.text for fact in erasure.facts[:MOST_LISTED]],
        "preferences": erasure.preferences[:MOST_LISTED],
    }


def _change(message: ErasedMessage) -> Json:
    """Show a message before and after, from just ahead of the first difference."""
    if message.remainder is None:
        return {"before": _excerpt(message.text, 0), "after": None}
    pairs = enumerate(zip(message.text, message.remainder, strict=False))
    start = max(next((index for index, (old, new) in pairs if old != new), 0) - _CHANGE_LEAD_IN, 0)
    return {"before": _excerpt(message.text, start), "after": _excerpt(message.remainder, start)}


def _excerpt(text: str, start: int) -> str:
    return ("…" if start else "") + text[start : start + _EXCERPT] + ("…" if len(text) > start + _EXCERPT else "")


def describe_preferences(memory: Memory, user_id: str) -> list[Json]:
    """List the preferences, each with the messages that set it. One that was removed has no text."""
    values, owner = memory.preferences(user_id), memory._threads.owner(user_id)
    histories: dict[str, list[Json]] = {key: [] for key in values}
    for source in reversed(memory._learner.preference_sources(owner) if owner else []):
        history = histories.setdefault(source.key, [])
        held = source.value is not None and source.value in parts_of(source.key, values.get(source.key)).values()
        current = held and not any(newer["value"] == source.value for newer in history)
        history.append({**source._asdict(), "current": current})
    return [
        {"key": key, "history": history, **(_editable(values[key]) if key in values else {"text": None})}
        for key, history in histories.items()
    ]


def parse_preference(text: str, form: Form) -> Any:
    if not (text := text.strip()):
        raise UsageError("the value is empty: type one, or remove the preference")
    if form == "text":
        return text
    if form == "lines":
        return [item for line in text.split("\n") if (item := line.strip())]
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f'that is not JSON ({error}): write it like {{"size": 2}}, true or "text"') from None


def _editable(value: Any) -> Json:
    """Write a value in the plainest form that reads back unchanged. JSON goes as text: JavaScript rounds integers."""
    if isinstance(value, str) and value and value == value.strip():
        return {"form": "text", "text": value}
    lines = "\n".join(map(str, value)) if isinstance(value, list) else ""
    if lines.strip() and parse_preference(lines, "lines") == value:
        return {"form": "lines", "text": lines}
    return {"form": "json", "text": json.dumps(value, ensure_ascii=False)}
