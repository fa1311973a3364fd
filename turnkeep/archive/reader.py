"""Reads the archive for people and programs: lists of threads, pages of a transcript, and what a reply was sent."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.archive.notes import has_notes
from turnkeep.archive.summary import is_extracts
from turnkeep.archive.writer import TranscriptWriter, is_original
from turnkeep.errors import UsageError
from turnkeep.learning.learner import Learner
from turnkeep.learning.own_words import own_words
from turnkeep.results import Fact, Hit, Thread, TurnContext
from turnkeep.stores.archive import ACTIVE, END, ERASED, FROM_MODELS, Archive, StoredMessage, moment
from turnkeep.stores.preferences import PreferenceSource
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import FORGOTTEN

SummaryKind = Literal["summarized", "extracted", "noted"]
"""What stands in for old messages: a model's summary, sentences copied from them, or notes of an agent's progress."""

Zone = Literal["window", "skipped", "added", "archived"] | SummaryKind
"""How a message reaches the model.

In the window it is sent as it is, unless it was `skipped` for want of room in the last request, or was `added` outside
a turn. Out of the window it is covered by the summary, or is only `archived`.
"""

_TITLE_CHARACTERS = 60


class Entry(NamedTuple):
    """A message of a transcript, with where it stands in its thread."""

    message: StoredMessage
    zone: Zone
    has_context: bool
    was_shortened: bool


class ArchiveReader:
    """Describes what is stored, and changes nothing. The caller has checked whose thread it is."""

    def __init__(self, *, threads: Threads, archive: Archive, writer: TranscriptWriter, learner: Learner) -> None:
        self._threads, self._archive, self._writer, self._learner = threads, archive, writer, learner

    def describe(self, thread: StoredThread) -> Thread:
        return self._describe_all([thread])[0]

    def threads(self, partition: int, space: str, limit: int | None, before: StoredThread | None) -> list[Thread]:
        return self._describe_all(self._threads.page(partition, space, min(limit or END, END), before))

    def spaces(self, user_id: str) -> list[str]:
        """List a user's spaces, most recently used first. The default one, named "", is always among them."""
        if (partition := self._threads.partition(user_id)) is None:
            return [""]

        def last_used(space: str) -> float:
            return max(
                (thread.updated_at for thread in self._threads.page(partition, space, 1, None)), default=-math.inf
            )

        return sorted(self._threads.spaces(user_id), key=last_used, reverse=True)

    def preference_sources(self, user_id: str) -> list[PreferenceSource]:
        """List the messages that set a user's preferences, oldest first."""
        partition = self._threads.partition(user_id)
        return self._learner.preference_sources(partition) if partition else []

    def by_ids(self, thread_ids: Iterable[str]) -> dict[str, Thread]:
        threads = filter(None, map(self._threads.by_id, set(thread_ids)))
        return {thread.id: thread for thread in self._describe_all([*threads])}

    def history(
        self, thread: StoredThread, limit: int | None, before: str | None, *, for_a_model: bool = False
    ) -> list[BaseMessage]:
        """Read the last `limit` messages before a message, which may since have been replaced or forgotten."""
        archive, end = self._archive, END
        if before is not None:
            if not (row := archive.find(thread.key, before)):
                raise UsageError(f"before is {before!r:.60}, and this thread has no such message: give a message's id")
            end = row.key
        rows = archive.latest(thread.key, min(limit, END), end) if limit else archive.active(thread.key, end=end)
        return [
            row.as_shown() if for_a_model and row.hidden == FROM_MODELS else row.to_message(dated=True) for row in rows
        ]

    def source_texts(self, items: Sequence[Fact | Hit]) -> Iterator[str]:
        """Read the whole message that each fact or passage came from, or an empty text if there is none."""
        thread_by_id = cache(self._threads.by_id)
        for item in items:
            thread = thread_by_id(item.thread_id) if item.thread_id else None
            row = thread and self._archive.find(thread.key, item.message_id or "")
            yield row.text if row else ""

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
        known = self._learner.facts(thread.partition, history=True)
        facts = tuple(fact for fact in known if fact.id in context.get("facts", ()))
        return TurnContext(reply.id, context["budget"], context["parts"], hits, facts)

    def window_of(self, thread: StoredThread, reply: Entry) -> tuple[list[StoredMessage], list[str]]:
        """Read the messages that were sent for a reply, less the system's, and the ids of those that were shortened."""
        key = reply.message.key
        record = self._record(key)
        start = record.get("window_start") or key
        rows = [*self._task_before(thread, start), *self._archive.active(thread.key, start, key)]
        return [row for row in rows if row.role != "system"], record.get("shortened", [])

    def question_of(self, reply: Entry) -> StoredMessage | None:
        """Find the user's message that began a reply's turn, or the stub that is left of it if it was forgotten."""
        row = reply.message
        while before := self._archive.parent(row):
            if before.role == "user":
                return before
            if before.status == ERASED and row.role != "tool":  # a stub has no role, so its neighbours tell
                call = self._archive.parent(before)
                if not (call and call.calls_tools):
                    return before
            row = before
        return None

    def searchable(self, partition: int) -> Iterator[Hit]:
        """Read the messages that recall may find, each whole, from the most recently used thread on."""
        for thread in self._threads.in_partition(partition):
            for row in self._archive.active(thread.key):
                if is_original(row) and not row.hidden:
                    span = (0, len(row.text))
                    yield Hit("message", thread.id, row.id, row.role, row.name, row.written, row.text, 0, row.key, span)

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
        records = self._archive.contexts([row.key for row in rows])
        last_request = self._record(self._archive.latest_reply(thread.key))
        shortened = {each for record in (last_request, *records.values()) for each in record.get("shortened", ())}
        pinned = {
            row.key for row in (*self._writer.instructions(thread), *self._task_before(thread, thread.window_start))
        }
        kind = summary_kind(thread.summary)

        def zone(row: StoredMessage) -> Zone:
            if row.key in pinned:
                return "window"
            if row.key < thread.window_start:
                is_covered = row.key < thread.model_summary_end or kind != "summarized"
                return kind if thread.summary and is_covered else "archived"
            if row.key < last_request.get("window_start", 0) and row.role != "system":
                return "skipped"
            return "window" if row.from_turn else "added"

        return [Entry(row, zone(row), row.key in records, row.id in shortened) for row in rows]

    def _task_before(self, thread: StoredThread, start: int) -> list[StoredMessage]:
        """Find the user's message that stays in a window which starts in the middle of its turn."""
        first = next(self._archive.active(thread.key, start, page=1), None)
        is_inside_turn = first and first.role in ("assistant", "tool")
        return self._archive.question_before(thread.key, start) if is_inside_turn else []

    def _hit(self, kind: Any, key: int, start: int, stop: int, score: float) -> Hit | None:
        if kind == "summary":
            if not (thread := self._threads.by_key(key)) or not thread.summary:
                return None
            at, span = moment(thread.updated_at), (0, len(thread.summary))
            return Hit(kind, thread.id, None, "summary", None, at, thread.summary, score, key, span)
        for row in self._archive.by_keys([key]):
            if row.status != ERASED and (thread := self._threads.by_key(row.thread)):
                full = row.full_text
                if 0 <= full.text.find(FORGOTTEN) < stop:  # the passage may have moved
                    start, stop = 0, len(row.text)
                text = full.passage(start, stop)
                return Hit(kind, thread.id, row.id, row.role, row.name, row.written, text, score, key, (start, stop))
        return None


def summary_kind(summary: str) -> SummaryKind:
    if has_notes(summary):
        return "noted"
    return "extracted" if is_extracts(summary) else "summarized"


def _as_title(opening: str) -> str:
    line = " ".join(own_words(opening)[: 4 * _TITLE_CHARACTERS].split())
    return line if len(line) <= _TITLE_CHARACTERS else line[: _TITLE_CHARACTERS - 1] + "…"
