"""Turns messages, erasures and preferences into the JSON that the page shows."""

import json
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

from turnkeep.archive.reader import ArchiveReader, Entry
from turnkeep.inspector.fact_form import day_of
from turnkeep.inspector.markdown import MAX_MARKDOWN_CHARACTERS, Span, parse, parse_passage
from turnkeep.learning.preferences import PreferenceSource, parts_of
from turnkeep.messages import CUT
from turnkeep.results import ErasedMessage, Erasure, Fact, Hit
from turnkeep.text import FORGOTTEN, sentences

Json = dict[str, Any]

SHOWN_CHARACTERS = 4000
MOST_LISTED = 50

_MARK_LEAD_IN = 300
_CHANGE_LEAD_IN = 60
_EXCERPT = 240


def describe_message(entry: Entry, mark: Span | None = None, *, whole: bool = False) -> Json:
    """Describe a message. Unless `whole`, a long one is folded to its start, or to the part around the span `mark`."""
    row, fields = entry.message, json.loads(entry.message.extra or "{}")
    is_markdown = row.role == "assistant" and not row.only_quotes and len(row.text) <= MAX_MARKDOWN_CHARACTERS
    start, text = 0, row.text
    if not whole and not (mark and is_markdown):  # Markdown cannot be read from the middle
        if mark and SHOWN_CHARACTERS // 2 < mark[0] < len(text) > SHOWN_CHARACTERS:
            start = mark[0] - _MARK_LEAD_IN
        text = text[start : start + SHOWN_CHARACTERS]
    calls = (*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ()))
    kinds = [str(block.get("type"))[:40] for block in fields.get("content", ()) if isinstance(block, dict)]
    return {
        "key": row.key,
        "id": row.id,
        "role": row.role,
        "name": row.name,
        "at": row.written,
        "text": text,
        "start": start,
        "length": len(row.text),
        "tree": parse(text, mark) if is_markdown else None,
        "zone": entry.zone,
        "hidden": row.hidden,
        "explained": entry.has_context,
        "shortened": entry.was_shortened,
        "cut": _is_cut(fields.get("response_metadata", {})),
        "failed": fields.get("status") == "error",
        "calls": [_describe_call(call) for call in calls],
        "attachments": [kind for kind in dict.fromkeys(kinds) if kind != "text"],  # named, but never loaded
    }


def _is_cut(metadata: Json) -> bool:
    return bool(metadata.get(CUT)) or metadata.get("finish_reason") in ("length", "content_filter")


def _describe_call(call: Json) -> Json:
    arguments = json.dumps(call.get("args"), ensure_ascii=False)
    return {"name": call.get("name"), "arguments": _excerpt(arguments, 0, SHOWN_CHARACTERS)}


def describe_hits(reader: ArchiveReader, hits: Sequence[Hit]) -> list[Json]:
    """Describe recalled passages, each with its thread's title."""
    titles = {thread.id: thread.title for thread in reader.by_ids(hit.thread_id for hit in hits).values()}
    return [
        {
            **vars(hit),
            "title": titles.get(hit.thread_id, ""),
            "tree": parse_passage(text, hit.span) if hit.role == "assistant" else None,
        }
        for hit, text in zip(hits, reader.source_texts(hits), strict=True)
    ]


def describe_past_hits(reader: ArchiveReader, hits: Sequence[Hit]) -> list[Json]:
    """Describe the passages of an earlier reply. Where forgetting may have moved one, it is its whole message."""
    described = describe_hits(reader, hits)
    for each, hit, text in zip(described, hits, reader.source_texts(hits), strict=True):
        if hit.text == text and FORGOTTEN in text:
            each.update(text=_excerpt(text, 0, SHOWN_CHARACTERS), tree=None, span=None)
    return described


def describe_facts(reader: ArchiveReader, facts: Sequence[Fact], zone: tzinfo | None) -> list[Json]:
    """Describe facts, each with the whole sentence that stated it, and its first and last day in `zone`."""
    return [
        {
            **vars(fact),
            "quote": sentence_around(fact.quote, text),
            "first_day": day_of(fact.valid_from, zone),
            "last_day": day_of(fact.valid_until, zone),
            "lapsed": fact.superseded_at is not None and fact.superseded_at == fact.valid_until,
        }
        for fact, text in zip(facts, reader.source_texts(facts), strict=True)
    ]


def sentence_around(quote: str, text: str) -> str:
    """Widen a quotation to the sentences of `text` that it lies in."""
    if not quote.strip() or (start := text.find(quote)) < 0:
        return quote
    stop = start + len(quote)
    near, far = max(start - _EXCERPT, 0), stop + _EXCERPT
    end = near
    for sentence in sentences(text[near:far]):
        beginning = text.index(sentence, end)
        end = beginning + len(sentence)
        if beginning < stop and end > start:
            start, stop = min(start, beginning), max(stop, end)
    return ("…" if 0 < near >= start - 1 else "") + text[start:stop] + ("…" if len(text) > far <= stop + 1 else "")


def describe_erasure(erasure: Erasure, reader: ArchiveReader) -> Json:
    """Count all that an erasure changes, and list as much of it as a person can review, with where each thing is."""
    messages, related = erasure.messages[:MOST_LISTED], erasure.related[:MOST_LISTED]
    whole = erasure.threads[:MOST_LISTED]
    threads = reader.by_ids([*whole, *(each.thread_id for each in messages), *(each.thread_id for each in related)])

    def place(thread_id: str) -> Json:
        thread = threads.get(thread_id)
        return {"thread": (thread and thread.title) or thread_id, "space": thread and thread.space}

    return {
        "counts": {kind: len(items) for kind, items in vars(erasure).items()},
        "threads": [*map(place, whole)],
        "messages": [place(message.thread_id) | _change(message) for message in messages],
        "facts": [fact.text for fact in erasure.facts[:MOST_LISTED]],
        "preferences": erasure.preferences[:MOST_LISTED],
        "restored": [fact.text for fact in erasure.restored[:MOST_LISTED]],
        "near_matches": erasure.near_matches[:MOST_LISTED],
        "related": [place(each.thread_id) | {"text": _excerpt(each.text, 0)} for each in related],
    }


def _change(message: ErasedMessage) -> Json:
    """Show a message before and after, from just ahead of the first difference."""
    if message.remainder is None:
        return {"before": _excerpt(message.text, 0), "after": None}
    pairs = enumerate(zip(message.text, message.remainder, strict=False))
    start = max(next((index for index, (old, new) in pairs if old != new), 0) - _CHANGE_LEAD_IN, 0)
    return {"before": _excerpt(message.text, start), "after": _excerpt(message.remainder, start)}


def _excerpt(text: str, start: int, size: int = _EXCERPT) -> str:
    return ("…" if start else "") + text[start : start + size] + ("…" if len(text) > start + size else "")


def describe_preferences(values: Json, sources: Sequence[PreferenceSource]) -> list[Json]:
    """List the preferences, each with the messages that set it. One that was removed has no text."""
    histories: dict[str, list[Json]] = {key: [] for key in values}
    for source in reversed(sources):
        history = histories.setdefault(source.key, [])
        held = source.value is not None and source.value in parts_of(source.key, values.get(source.key)).values()
        current = held and not any(newer["value"] == source.value for newer in history)
        history.append({**source._asdict(), "current": current})
    return [
        {"key": key, "history": history, **(editable(values[key]) if key in values else {"text": None})}
        for key, history in histories.items()
    ]


def editable(value: Any) -> Json:
    """Write a value in the plainest form that reads back unchanged. JSON goes as text: JavaScript rounds integers."""
    if _is_plain(value):
        return {"form": "text", "text": value}
    if isinstance(value, list) and value and all(_is_plain(item) and "\n" not in item for item in value):
        return {"form": "lines", "text": "\n".join(value)}
    return {"form": "json", "text": json.dumps(value, ensure_ascii=False)}


def _is_plain(value: Any) -> bool:
    return isinstance(value, str) and value == value.strip() != ""
