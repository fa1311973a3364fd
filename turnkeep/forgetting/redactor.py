"""Cutting forgotten words out of one thread that stays."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field

from turnkeep.archive.summary import without_extracts
from turnkeep.archive.writer import TranscriptWriter, is_original
from turnkeep.forgetting.checkpoints import redact_checkpoints
from turnkeep.forgetting.matcher import TextMatcher, without
from turnkeep.forgetting.redaction import PendingRedactions, Redaction
from turnkeep.forgetting.related import texts_of
from turnkeep.forgetting.walk import Walk
from turnkeep.recall.recaller import Recaller
from turnkeep.recall.terms import index_terms
from turnkeep.results import ErasedMessage, RelatedMessage
from turnkeep.stores.archive import ERASED, FROM_MODELS, Archive, StoredMessage
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.threads import StoredThread, Threads

_SHORTEST_COPY = 5  # bytes: "ok" in a graph's state is no copy of a message

_Change = tuple[StoredMessage, StoredMessage]


@dataclass
class Report:
    """What an erasure has done so far."""

    messages: list[ErasedMessage] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)
    threads: list[str] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    related: list[RelatedMessage] = field(default_factory=list)
    near_matches: set[str] = field(default_factory=set)
    changed: bool = False
    """Also true of what no report lists, such as a checkpoint."""

    def add_deleted(self, thread: StoredThread, rows: Iterable[StoredMessage]) -> None:
        self.messages += [ErasedMessage(thread.id, row.id, row.text, None) for row in rows if row.status != ERASED]


@dataclass
class Edits:
    """What becomes of some messages of one thread, by key."""

    erased: set[int] = field(default_factory=set)
    quotes: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The words to cut from each message that stated a forgotten fact."""
    hidden: dict[int, int] = field(default_factory=dict)
    """What each is to be hidden from."""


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
    dry_run: bool
    report: Report

    def redact(self, thread: StoredThread, edits: Edits, rare: Set[str] = frozenset()) -> None:
        """Change a thread's messages, summary, title and checkpoints, and tell its running turn the `rare` terms."""
        rows = list(self.archive.everything(thread.key))
        erased = [row for row in rows if row.key in edits.erased]
        # A tool may have put its arguments in the graph's state.
        arguments = (text for row in erased if row.calls_tools for text in texts_of(row) if rare & {*index_terms(text)})
        copies = (text for text in (*(row.text for row in erased), *arguments) if len(text.encode()) >= _SHORTEST_COPY)
        own_words = TextMatcher([*copies, *(quote for quotes in edits.quotes.values() for quote in quotes)])
        others = (row for row in rows if own_words and row.key not in edits.quotes)
        spared = frozenset(row.id for row in others if own_words.spans(f"{row.name}\n{row.text}\n{row.extra}"))
        files = frozenset(it.key for row in rows for it in row.files if it.data and self.text.spans(it.words or ""))
        last = next((row for row in reversed(rows) if row.role != "tool"), None)
        waiting = last if last and last.calls_tools else None  # its tools still need their arguments
        hidden = frozenset(row.id for row in rows if edits.hidden.get(row.key) == FROM_MODELS and row is not waiting)
        redaction = Redaction(self.text, own_words, spared, frozenset(row.id for row in erased), hidden, files=files)
        changes = self._redact_rows(thread, rows, edits)
        summary = self._redact_summary(thread, changes, edits)
        self._redact_title(thread, redaction)
        if not self.dry_run:
            self.report.changed |= redact_checkpoints(self.checkpoints, thread, redaction, summary if changes else None)
            self.pending.add(thread.id, redaction, rare)

    def _redact_rows(self, thread: StoredThread, rows: Sequence[StoredMessage], edits: Edits) -> list[_Change]:
        changes, of_text = [], Redaction(self.text)
        for row in rows:
            redaction = Redaction(TextMatcher(edits.quotes[row.key])) if row.key in edits.quotes else of_text
            if row.key in edits.erased:
                self.report.add_deleted(thread, [row])
                left = row._replace(role="", name=None, created_at=0, text="", extra="", status=ERASED)
            elif (left := redaction.row(row)) is not row:
                self.report.messages.append(ErasedMessage(thread.id, row.id, row.text, left.text))
            if edits.hidden.get(row.key, 0) > left.hidden:
                left = left._replace(hidden=edits.hidden[row.key])
            self.report.near_matches |= self.text.near_matches(left.text)
            if left is not row:
                changes.append((row, left))
                self.archive.replace(left)
        if changes:
            self.report.changed = True
            self.recaller.drop_messages(thread.partition, [row.key for row, _ in changes])
            self.recaller.index_messages(thread.partition, [left for _, left in changes if is_original(left)])
        return changes

    def _redact_summary(self, thread: StoredThread, changes: list[_Change], edits: Edits) -> str:
        """A summary may put a message in other words, so one that covered more than a cut text is written anew."""
        end = max(thread.window_start, thread.model_summary_end)
        covered = [(old, new) for old, new in changes if old.key < end]
        is_stale = any(
            old.calls_tools or old.key in edits.quotes or not is_original(new)
            for old, new in covered
            if is_original(old)
        )

        def left_of(summary: str) -> str:
            for old, new in covered:
                summary = without_extracts(summary, old.text, new.text)
            return self.text.cut_from(summary)

        summary, by_model = left_of(thread.summary), left_of(thread.model_summary)
        after, writer = thread, self.writer
        if is_stale and thread.summary:
            after = writer.discard_summary(thread)
        elif (summary, by_model) != (thread.summary, thread.model_summary):
            after = writer.set_summary(thread, summary, settled=by_model, before=thread.model_summary_end)
        self.report.changed |= after != thread
        if after.summary != thread.summary:
            self.report.summaries.append(thread.id)
        self.report.near_matches |= self.text.near_matches(after.summary)
        return after.summary

    def _redact_title(self, thread: StoredThread, redaction: Redaction) -> None:
        title = without(thread.title, redaction.spans(thread.title))
        metadata = json.loads(thread.metadata or "{}")
        left = Walk(self.text.spans, least_digits=1).value(metadata)
        self.report.near_matches |= self.text.near_matches(title)
        if title != thread.title or left is not metadata:
            self.threads.update(thread, title=title, metadata=thread.metadata and json.dumps(left, ensure_ascii=False))
            self.report.titles.append(thread.id)
            self.report.changed = True
