"""Reads the archive for people and programs: lists of threads, pages of a transcript, and what a reply was sent."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.archive.writer import TranscriptWriter
from turnkeep.errors import UsageError
from turnkeep.learning.learner import Learner
from turnkeep.results import Hit, Thread, TurnContext
from turnkeep.stores.archive import ACTIVE, END, ERASED, Archive, StoredMessage, moment
from turnkeep.stores.threads import StoredThread, Threads

Zone = Literal["window", "summarized", "archived", "added"]
"""How a message reaches the model: directly, through the summary, only by recall, or not known until the next turn."""

_TITLE_CHARACTERS = 60


class Entry(NamedTuple):
    """A message of a transcript, with where it stands in its thread."""

    message: StoredMessage
    zone: Zone
    has_context: bool


class ArchiveReader:
    """Describes what is stored, and changes nothing. The caller has checked whose thread it is."""

    def __init__(self, *, threads: Threads, archive: Archive, writer: TranscriptWriter, learner: Learner) -> None:
        self._threads, self._archive, self._writer, self._learner = threads, archive, writer, learner

    def describe(self, thread: StoredThread) -> Thread:
        return self._describe_all([thread])[0]

    def threads(self, owner: int, space: str, limit: int | None, before: StoredThread | None) -> list[Thread]:
        return self._describe_all(self._threads.page(owner, space, min(limit or END, END), before))

    def titles(self, thread_ids: Iterable[str]) -> dict[str, str]:
        threads = filter(None, map(self._threads.by_id, set(thread_ids)))
        return {thread.id: thread.title for thread in self._describe_all([*threads])}

    def history(self, thread: StoredThread, limit: int | None, before: str | None) -> list[BaseMessage]:
        """Read the last `limit` messages before a message, which may since have been replaced or forgotten."""
        archive, end = self._archive, END
        if before is not None:
            if not (row := archive.find(thread.key, before)):
                raise UsageError(f"before is {before!r:.60}, and this thread has no such message: give a message's id")
            end = row.key
        rows = archive.latest(thread.key, min(limit, END), end) if limit else archive.active(thread.key, end=end)
        return [row.to_message(dated=True) for row in rows]

    def entry(self, thread: StoredThread, message_id: str) -> Entry | None:
        """Find an active message by its id."""
        row = self._archive.find(thread.key, message_id)
        return self._entries(thread, [row])[0] if row and row.status == ACTIVE else None

    def entries_before(self, thread: StoredThread, key: int | None, size: int) -> tuple[list[Entry], bool]:
        """Read the messages just before a key, or the thread's last, and say whether there are earlier ones."""
        rows = self._archive.latest(thread.key, size + 1, END if key is None else key)
        return self._entries(thread, rows[-size:]), len(rows) > size

    def entries_after(self, thread: StoredThread, key: int, size: int) -> tuple[list[Entry], bool]:
        """Read the messages just after a key, and say whether there are later ones."""
        rows = list(islice(self._archive.active(thread.key, key + 1, page=size + 1), size + 1))
        return self._entries(thread, rows[:size]), len(rows) > size

    def context(self, thread: StoredThread, message_id: str | None) -> TurnContext | None:
        """Describe what the model was sent for a reply, by default the thread's latest."""
        if message_id is None:
            latest = self._archive.latest_reply(thread.key)
            reply = next(iter(self._archive.by_keys([latest])), None) if latest else None
        else:
            reply = self._archive.find(thread.key, message_id)
        if not reply or reply.status == ERASED or not (context := self._record(reply.key)):
            return None
        hits = tuple(hit for reference in context.get("hits", ()) if (hit := self._hit(*reference)))
        known = self._learner.facts(thread.owner, history=True)
        facts = tuple(fact for fact in known if fact.id in context.get("facts", ()))
        return TurnContext(reply.id, context["budget"], context["parts"], hits, facts)

    def window_of(self, thread: StoredThread, reply: Entry) -> list[StoredMessage]:
        """Read the messages that were in the window when a reply was made, less the system messages."""
        key = reply.message.key
        start = self._archive.contexts([key]).get(key, {}).get("window_start") or key
        return [row for row in self._archive.active(thread.key, start, key) if row.role != "system"]

    def _record(self, reply: int | None) -> dict[str, Any]:
        return self._archive.contexts([reply]).get(reply, {}) if reply else {}

    def _describe_all(self, threads: Sequence[StoredThread]) -> list[Thread]:
        openings = self._archive.openings(thread.key for thread in threads if not thread.title)
        return [
            Thread(
                id=thread.id,
                title=thread.title or _as_title(openings.get(thread.key, "")),
                created_at=moment(thread.created_at),
                updated_at=moment(thread.updated_at),
                message_count=thread.message_count,
                summary=thread.summary,
                metadata=json.loads(thread.metadata or "{}"),
                space=thread.space or None,
                private=bool(thread.private),
            )
            for thread in threads
        ]

    def _entries(self, thread: StoredThread, rows: list[StoredMessage]) -> list[Entry]:
        contexts = self._archive.contexts([row.key for row in rows])
        instructions = {row.key for row in self._writer.instructions(thread)}
        return [
            Entry(row, "window" if row.key in instructions else _zone(thread, row), row.key in contexts) for row in rows
        ]

    def _hit(self, kind: Any, key: int, start: int, stop: int, score: float) -> Hit | None:
        if kind == "summary":
            if not (thread := self._threads.by_key(key)) or not thread.summary:
                return None
            at, span = moment(thread.updated_at), (0, len(thread.summary))
            return Hit(kind, thread.id, None, "summary", None, at, thread.summary, score, key, span)
        for row in self._archive.by_keys([key]):
            if row.status != ERASED and (thread := self._threads.by_key(row.thread)):
                text = row.text[start:stop]
                return Hit(kind, thread.id, row.id, row.role, row.name, row.written, text, score, key, (start, stop))
        return None


def _as_title(opening: str) -> str:
    line = " ".join(opening.split())
    return line if len(line) <= _TITLE_CHARACTERS else line[: _TITLE_CHARACTERS - 1] + "…"


def _zone(thread: StoredThread, row: StoredMessage) -> Zone:
    if row.key < thread.window_start:
        return "summarized" if row.key < thread.model_summary_end and thread.summary else "archived"
    return "window" if row.from_turn else "added"  # no turn may have seen it, and the next may well cut it
