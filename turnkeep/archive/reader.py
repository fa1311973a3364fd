"""Reads the archive for people and programs: lists of threads, pages of a transcript, and what a reply was sent."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.archive.writer import TranscriptWriter
from turnkeep.learning.learner import Learner
from turnkeep.results import Hit, Thread, TurnContext
from turnkeep.stores.archive import ACTIVE, END, ERASED, Archive, StoredMessage, moment
from turnkeep.stores.threads import StoredThread, Threads

Zone = Literal["window", "summarized", "archived", "added"]
"""How a message reaches the model: directly, through the summary, only by recall, or not known until the next turn."""

_TITLE_CHARACTERS = 60
_REPLIES_SEARCHED = 200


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
        size, opening = self._archive.outline(thread.key)
        title = " ".join(opening.split())
        title = title if len(title) <= _TITLE_CHARACTERS else title[: _TITLE_CHARACTERS - 1] + "…"
        return Thread(thread.id, title, moment(thread.created_at), moment(thread.updated_at), size, thread.summary)

    def threads(self, owner: int, limit: int | None = None) -> list[Thread]:
        """List a user's threads that have messages, most recently used first."""
        described = map(self.describe, self._threads.for_user(owner))
        return list(islice((thread for thread in described if thread.message_count), limit))

    def titles(self, thread_ids: Iterable[str]) -> dict[str, str]:
        threads = map(self._threads.by_id, set(thread_ids))
        return {thread.id: self.describe(thread).title for thread in threads if thread}

    def history(self, thread: StoredThread) -> list[BaseMessage]:
        return [row.to_message(dated=True) for row in self._archive.active(thread.key)]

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
            rows = self._archive.latest(thread.key, _REPLIES_SEARCHED)
        else:
            rows = [row] if (row := self._archive.find(thread.key, message_id)) and row.status != ERASED else []
        if not (contexts := self._archive.contexts([row.key for row in rows])):
            return None
        reply = next(row for row in reversed(rows) if row.key in contexts)
        context = contexts[reply.key]
        hits = tuple(hit for reference in context.get("hits", ()) if (hit := self._hit(*reference)))
        known = self._learner.facts(thread.owner, history=True)
        facts = tuple(fact for fact in known if fact.id in context.get("facts", ()))
        return TurnContext(reply.id, context["budget"], context["parts"], hits, facts)

    def window_of(self, thread: StoredThread, reply: Entry) -> list[StoredMessage]:
        """Read the messages that were in the window when a reply was made, less the system messages."""
        key = reply.message.key
        start = self._archive.contexts([key]).get(key, {}).get("window_start") or key
        return [row for row in self._archive.active(thread.key, start, key) if row.role != "system"]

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


def _zone(thread: StoredThread, row: StoredMessage) -> Zone:
    if row.key < thread.window_start:
        return "summarized" if row.key < thread.model_summary_end and thread.summary else "archived"
    return "window" if row.from_turn else "added"  # no turn may have seen it, and the next may well cut it
