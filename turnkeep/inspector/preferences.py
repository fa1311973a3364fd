"""Preferences as text to edit, each with the messages that set it."""

import json
from typing import Any, Literal

from turnkeep.errors import UsageError
from turnkeep.inspector.transcript import Json
from turnkeep.learning.preferences import parts_of
from turnkeep.memory import Memory

Form = Literal["text", "lines", "json"]


def listed(memory: Memory, user_id: str) -> list[Json]:
    """A preference that was withdrawn or removed is listed for its history, with no text."""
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


def parsed(text: str, form: Form) -> Any:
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
    """The plainest form that gives the value back unchanged. JSON goes as text, since JavaScript rounds integers."""
    if isinstance(value, str) and value and value == value.strip():
        return {"form": "text", "text": value}
    lines = "\n".join(map(str, value)) if isinstance(value, list) else ""
    if lines.strip() and parsed(lines, "lines") == value:
        return {"form": "lines", "text": lines}
    return {"form": "json", "text": json.dumps(value, ensure_ascii=False)}
