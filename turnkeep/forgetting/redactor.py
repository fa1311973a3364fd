"""Cutting forgotten words out of one thread that stays."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from turnkeep.archive.summary import without_extracts
from turnkeep.archive.writer import TranscriptWriter, is_original
from turnkeep.forgetting.checkpoints import redact_checkpoints
from turnkeep.forgetting.echoes import Trace
from turnkeep.forgetting.matcher import TextMatcher, without
from turnkeep.forgetting.phrases import Echoes, Kind, Phrases, combined, promoted
from turnkeep.forgetting.redaction import PendingRedactions, Redaction
from turnkeep.forgetting.sources import Sources, with_calls
from turnkeep.forgetting.walk import Walk
from turnkeep.recall.recaller import Recaller
from turnkeep.results import ErasedMessage
from turnkeep.stores.archive import ERASED, Archive, StoredMessage
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.threads import StoredThread, Threads

_Change = tuple[StoredMessage, StoredMessage]


@dataclass
class Tally:
    """What an erasure has done so far."""

    messages: list[ErasedMessage] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)
    threads: list[str] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    near_matches: set[str] = field(default_factory=set)
    changed: bool = False
    """Also true of what no report lists, such as a checkpoint."""

    def add_deleted(self, thread: StoredThread, rows: Iterable[StoredMessage]) -> None:
        self.messages += [ErasedMessage(thread.id, row.id, row.text, None) for row in rows if row.status != ERASED]


@dataclass(frozen=True, kw_only=True)
class ThreadRedactor:
    """Serves one erasure, inside its transaction."""

    threads: Threads
    archive: Archive
    writer: TranscriptWriter
    recaller: Recaller
    checkpoints: Checkpoints
    pending: PendingRedactions
    text: TextMatcher
    erased_keys: Sequence[int]
    dry_run: bool
    tally: Tally

    def redact(self, thread: StoredThread, sources: Sources, trace: Trace) -> None:
        """Cut from a thread's messages, summary, title, checkpoints and running turn."""
        rows = list(self.archive.everything(thread.key))
        phrases = {row.key: sources.quotes.get(row.key) or trace.by_message.get(row.key, {}) for row in rows}
        elsewhere = combined([trace.by_thread.get(thread.key, {}), sources.verbatim[thread.key]])
        redaction = Redaction(
            self.text,
            {row.id: Echoes.of(phrases[row.key]) if phrases[row.key] else None for row in rows},
            Echoes.of(elsewhere),
            frozenset(row.id for row in rows if row.key in self.erased_keys),
        )
        changes = self._redact_rows(thread, rows, redaction)
        for row in rows:
            if values := phrases[row.key].keys() & sources.values.keys():
                self._list_what_stays(redaction.row(row), TextMatcher(values))
        summary = self._redact_summary(thread, changes, sources, combined(phrases[old.key] for old, _ in changes))
        self._redact_title(thread, elsewhere if thread.key in sources.threads.values() and trace.all else {})
        if not self.dry_run:
            self.tally.changed |= redact_checkpoints(self.checkpoints, thread, redaction, summary if changes else None)
            if self.pending.is_running(thread.id):
                unrecorded = Echoes.of(combined([elsewhere, trace.all]))
                ids = redaction.by_message if unrecorded or any(phrases.values()) else {}
                self.pending.add(thread.id, replace(redaction, by_message=ids, elsewhere=unrecorded))

    def _redact_rows(self, thread: StoredThread, rows: Sequence[StoredMessage], redaction: Redaction) -> list[_Change]:
        changes = []
        for row in rows:
            if row.id in redaction.erased_ids:
                self.tally.add_deleted(thread, [row])
                left = row._replace(role="", name=None, created_at=0, text="", extra="", status=ERASED)
            elif (left := redaction.row(row)) is not row:
                self.tally.messages.append(ErasedMessage(thread.id, row.id, row.text, left.text))
            self.tally.near_matches |= self.text.near_matches(left.text)
            if left is not row:
                changes.append((row, left))
                self.archive.replace(left)
        if changes:
            self.tally.changed = True
            self.recaller.drop_messages(thread.partition, [row.key for row, _ in changes])
            self.recaller.index_messages(thread.partition, [left for _, left in changes if is_original(left)])
        return changes

    def _list_what_stays(self, left: StoredMessage, values: TextMatcher) -> None:
        """A fact's value that may be a coincidence is left, for the user to judge."""
        text = with_calls(left)
        self.tally.near_matches |= {text[start:end] for start, end in values.spans(text)}

    def _redact_summary(self, thread: StoredThread, changes: list[_Change], sources: Sources, echoes: Phrases) -> str:
        """A summary may put a source in other words, so one that covered it is written anew. Others are cut."""
        end = max(thread.window_start, thread.model_summary_end)
        covered = [(old, new) for old, new in changes if old.key < end]
        is_stale = any(old.calls_tools or new.status == ERASED for old, new in covered)  # notes abridge tool calls
        is_stale |= any(key < end for key in sources.quotes if sources.threads[key] == thread.key)
        repeated = TextMatcher(phrase for phrase, kind in echoes.items() if covered and kind <= Kind.VALUE)

        def left_of(summary: str) -> str:
            for old, new in covered:
                summary = without_extracts(summary, old.text, new.text)
            return repeated.cut_from(self.text.cut_from(summary))

        summary, by_model = left_of(thread.summary), left_of(thread.model_summary)
        after, writer = thread, self.writer
        if is_stale and thread.summary:
            after = writer.discard_summary(thread)
        elif (summary, by_model) != (thread.summary, thread.model_summary):
            after = writer.set_summary(thread, summary, settled=by_model, before=thread.model_summary_end)
        self.tally.changed |= after != thread
        if after.summary != thread.summary:
            self.tally.summaries.append(thread.id)
        self.tally.near_matches |= self.text.near_matches(after.summary)
        return after.summary

    def _redact_title(self, thread: StoredThread, phrases: Phrases) -> None:
        """A title is mostly written from its thread's messages, so it also loses the `phrases` of those that go."""
        echoes = Echoes.of({phrase: promoted(kind) for phrase, kind in phrases.items() if thread.title})
        title = without(thread.title, self.text.spans(thread.title) + echoes.spans(thread.title))
        metadata = json.loads(thread.metadata or "{}")
        left = Walk(self.text.spans, least_digits=1).value(metadata)
        self.tally.near_matches |= self.text.near_matches(title)
        if title != thread.title or left is not metadata:
            self.threads.update(thread, title=title, metadata=thread.metadata and json.dumps(left, ensure_ascii=False))
            self.tally.titles.append(thread.id)
            self.tally.changed = True
