"""A thread a page at a time. Pages are found by key, so one deep in a long thread costs what the last one does."""

import json
from itertools import islice
from typing import Any

from turnkeep.archive.reader import describe_thread
from turnkeep.parts import Parts
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.threads import StoredThread

Json = dict[str, Any]

PAGE = 50
SHOWN_CHARACTERS = 4000

_LEAD_IN = 300


def outline(parts: Parts, thread: StoredThread) -> Json:
    described = describe_thread(parts, thread)
    return {"title": described.title, "size": described.message_count, "summary": thread.summary}


def before(parts: Parts, thread: StoredThread, key: int, size: int = PAGE) -> Json:
    rows = parts.archive.latest(thread.key, size + 1, key)
    return {"messages": _described(parts, thread, rows[-size:]), "earlier": len(rows) > size}


def after(parts: Parts, thread: StoredThread, key: int, size: int = PAGE) -> Json:
    rows = list(islice(parts.archive.active(thread.key, key + 1, page=size + 1), size + 1))
    return {"messages": _described(parts, thread, rows[:size]), "later": len(rows) > size}


def around(parts: Parts, thread: StoredThread, target: StoredMessage, mark: int) -> Json:
    earlier, later = before(parts, thread, target.key, PAGE // 2), after(parts, thread, target.key, PAGE // 2)
    start = mark - _LEAD_IN if SHOWN_CHARACTERS // 2 < mark < len(target.text) > SHOWN_CHARACTERS else 0
    messages = [*earlier["messages"], *_described(parts, thread, [target], start), *later["messages"]]
    return {**earlier, **later, "messages": messages}


def _described(parts: Parts, thread: StoredThread, rows: list[StoredMessage], start: int = 0) -> list[Json]:
    explained = parts.archive.contexts([row.key for row in rows]) if rows else {}
    instructions = {row.key for row in parts.writer.instructions(thread)}
    return [
        {
            "key": row.key,
            "id": row.id,
            "role": row.role,
            "name": row.name,
            "at": row.written,
            "text": row.text[start : start + SHOWN_CHARACTERS],
            "start": start,
            "length": len(row.text),
            "zone": "window" if row.key in instructions else _zone(thread, row),
            "explained": row.key in explained,
            **_extras(row),
        }
        for row in rows
    ]


def _zone(thread: StoredThread, row: StoredMessage) -> str:
    if row.key < thread.window_start:
        return "summarized" if row.key < thread.model_summary_end and thread.summary else "archived"
    return "window" if row.from_turn else "added"  # no turn may have seen it, and the next may well cut it


def _extras(row: StoredMessage) -> Json:
    """Tool calls, and the kinds of content that are not text. Images are named but never loaded."""
    fields = json.loads(row.extra or "{}")
    calls = [
        {"name": call.get("name"), "arguments": json.dumps(call.get("args"), ensure_ascii=False)[:SHOWN_CHARACTERS]}
        for call in (*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ()))
    ]
    kinds = [str(block.get("type"))[:40] for block in fields.get("content", ()) if isinstance(block, dict)]
    return {"calls": calls, "attachments": [kind for kind in dict.fromkeys(kinds) if kind != "text"]}
