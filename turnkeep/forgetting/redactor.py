"""Cutting forgotten words out of one thread that stays."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from turnkeep.archive.late_indexing import batches
from turnkeep.archive.summary import without_extracts
from turnkeep.archive.writer import TranscriptWriter, extracts_in_place_of, is_original
from turnkeep.forgetting.checkpoints import redacted_checkpoints
from turnkeep.forgetting.matcher import TextMatcher, without
from turnkeep.forgetting.redaction import PendingRedactions, Redaction
from turnkeep.forgetting.related import texts_of
from turnkeep.forgetting.steps import Steps
from turnkeep.forgetting.walk import Walk
from turnkeep.recall.recaller import Recaller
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
    reindexed: set[int] = field(default_factory=set)
    """The partitions that may have new passages to embed."""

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
    """Serves one erasure."""

    threads: Threads
    archive: Archive
    writer: TranscriptWriter
    recaller: Recaller
    checkpoints: Checkpoints
    pending: PendingRedactions
    steps: Steps
    text: TextMatcher
    report: Report

    def redact(self, thread: StoredThread, edits: Edits, rare: Redaction) -> None:
        """Change a thread's checkpoints, summary, title and messages, and tell its running turn.

        The messages come last, since a resumed erasure works out all the rest from them.
        """
        rows = list(self.steps.paced(self.archive.everything(thread.key)))
        with self.steps.reading(rows):
            redaction, changes = self._redaction(rows, edits, rare), list(self._changes(thread, rows, edits))
            after = self._with_summary_redacted(thread, rows, changes, edits)
            saved = self.checkpoints.all_of(thread.id)
            checkpoints = redacted_checkpoints(saved, thread, redaction, after.summary if changes else None)
        if checkpoints:
            self.checkpoints.replace_all(thread.id, checkpoints)
        self.pending.add(thread.id, redaction)
        self._redact_title(thread, redaction)
        if after != thread:
            self.writer.set_summary(thread, after.summary, settled=after.model_summary, before=after.model_summary_end)
        for batch in self.steps.paced(batches(left for _, left in changes)):
            self._replace(thread, batch)
        if any(key < thread.window_start for key in edits.erased):  # a summary has the date of its last message
            self.recaller.index_summary(after)
        self.report.summaries += [thread.id] * (after.summary != thread.summary)
        self.report.near_matches |= self.text.near_matches(after.summary)
        if changes or checkpoints or after != thread:
            self.report.changed = True
            self.report.reindexed.add(thread.partition)

    def _redaction(self, rows: Sequence[StoredMessage], edits: Edits, rare: Redaction) -> Redaction:
        """What to cut from the graph's state."""
        erased = [row for row in rows if row.key in edits.erased]
        # A tool may have put its arguments in the graph's state.
        arguments = (
            text for row in erased if row.calls_tools for text in texts_of(row) if rare.shares_a_rare_word(text)
        )
        copies = (text for text in (*(row.text for row in erased), *arguments) if len(text.encode()) >= _SHORTEST_COPY)
        own_words = TextMatcher(
            self.steps.paced([*copies, *(quote for each in edits.quotes.values() for quote in each)])
        )
        others = self.steps.paced(row for row in rows if own_words and row.key not in edits.quotes)
        spared = frozenset(row.id for row in others if own_words.spans(f"{row.name}\n{row.text}\n{row.extra}"))
        attached = (file for row in self.steps.paced(rows) for file in row.files)
        files = frozenset(file.key for file in attached if file.data and self.text.spans(file.words or ""))
        last = next((row for row in reversed(rows) if row.role != "tool"), None)
        waiting = last if last and last.calls_tools else None  # its tools still need their arguments
        hidden = frozenset(row.id for row in rows if edits.hidden.get(row.key) == FROM_MODELS and row is not waiting)
        return Redaction(self.text, own_words, spared, frozenset(row.id for row in erased), hidden, files=files)

    def _changes(self, thread: StoredThread, rows: Sequence[StoredMessage], edits: Edits) -> Iterator[_Change]:
        of_text = Redaction(self.text)
        for row in self.steps.paced(rows):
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
                yield row, left

    def _replace(self, thread: StoredThread, rows: Sequence[StoredMessage]) -> None:
        with self.steps.reading(rows):
            passages = self.recaller.passages_in([row for row in rows if is_original(row)])
        for row in rows:
            self.archive.replace(row)
        self.recaller.drop_messages(thread.partition, [row.key for row in rows])
        self.recaller.index_passages(thread.partition, passages)

    def _with_summary_redacted(
        self, thread: StoredThread, rows: Sequence[StoredMessage], changes: Sequence[_Change], edits: Edits
    ) -> StoredThread:
        """A summary may put a message in other words, so one that covered more than a cut text is written anew."""
        end = max(thread.window_start, thread.model_summary_end)
        covered = [(old, new) for old, new in changes if old.key < end]
        is_stale = any(
            old.calls_tools or old.key in edits.quotes or not is_original(new)
            for old, new in covered
            if is_original(old)
        )
        if is_stale and thread.summary:
            changed = {new.key: new for _, new in covered}
            left = (changed.get(row.key, row) for row in self.steps.paced(rows) if row.key < thread.window_start)
            extracts = extracts_in_place_of(thread.summary, left)
            return thread._replace(summary=extracts, model_summary="", model_summary_end=0)

        def left_of(summary: str) -> str:
            for old, new in self.steps.paced(covered if summary else ()):
                summary = without_extracts(summary, old.text, new.text)
            return self.text.cut_from(summary)

        return thread._replace(summary=left_of(thread.summary), model_summary=left_of(thread.model_summary))

    def _redact_title(self, thread: StoredThread, redaction: Redaction) -> None:
        title = without(thread.title, redaction.spans(thread.title))
        metadata = json.loads(thread.metadata or "{}")
        left = Walk(self.text.spans, least_digits=1).value(metadata)
        self.report.near_matches |= self.text.near_matches(title)
        if title != thread.title or left is not metadata:
            self.threads.update(thread, title=title, metadata=thread.metadata and json.dumps(left, ensure_ascii=False))
            self.report.titles.append(thread.id)
            self.report.changed = True
