"""One import: stores each conversation in a transaction of its own, and keeps count."""

from collections import Counter
from collections.abc import Callable, Iterable

from turnkeep.archive.late_indexing import LateIndexing, batches
from turnkeep.archive.writer import TranscriptWriter
from turnkeep.errors import UsageError
from turnkeep.learning.readers import PLAIN
from turnkeep.learning.secrets import holds_secret, masked
from turnkeep.limits import MAX_FACT_CHARACTERS
from turnkeep.results import ImportReport
from turnkeep.stores.archive import ERASED, Archive, StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import storable, wording_of
from turnkeep.transfer.matching import StagedConversation, ThreadMatcher
from turnkeep.transfer.merging import Merger
from turnkeep.transfer.readers.conversation import UNKNOWN, UNREADABLE, Conversation, Place, Skipped
from turnkeep.transfer.readers.spool import Spool

NOTHING_TO_KEEP = "conversation with nothing to keep"
SECRET = "note that holds a password or a key"
TOO_LONG = f"note of over {MAX_FACT_CHARACTERS:,} characters"

_MOST_FAULTS_KEPT = 20
_LONG_THREAD_BYTES = 2**20


class ImportRun:
    def __init__(
        self,
        user_id: str,
        space: str | None,
        *,
        db: Database,
        threads: Threads,
        archive: Archive,
        writer: TranscriptWriter,
        late_indexing: LateIndexing,
        merger: Merger,
    ) -> None:
        self._db, self._threads, self._archive = db, threads, archive
        self._writer, self._late_indexing = writer, late_indexing
        self.user_id, self.space, self.merger = user_id, space, merger
        self.matcher = ThreadMatcher(threads, archive, user_id)
        self.formats: dict[str, None] = {}
        self.encodings: dict[str, None] = {}
        self.skipped: Skipped = Counter()
        self._trimmed: Skipped = Counter()
        self.source = ""
        """What is being read now, to name in front of a fault."""
        self.names: dict[str, str | None] = {}
        """By format: the id that the file's own name gives a chat which holds none."""
        self.faults: list[str] = []
        self._grown: set[str] = set()
        self.unread: dict[str, str] = {}
        self._added = self._already_there = self._notes = 0

    @property
    def kept(self) -> int:
        """How many of the messages and notes that were read so far are in the memory."""
        return self._added + self._already_there

    def report(self) -> ImportReport:
        formats, encodings = ", ".join(self.formats) or "empty", ", ".join(self.encodings) or None
        counts = len(self._grown), self._added, self._already_there, dict(+self.skipped)
        return ImportReport(
            formats, *counts, encodings, trimmed=dict(+self._trimmed), unread=dict(self.unread), notes=self._notes
        )

    def add(self, read: Callable[[Skipped], Conversation]) -> None:
        """Read a conversation and store what is new in it. One that cannot be read is counted, and costs no other."""
        skipped: Skipped = Counter()
        with Spool() as spool:
            try:
                conversation = read(skipped)
                if self.space:
                    conversation = conversation._replace(place=Place(self.space))
                staged = StagedConversation(conversation, spool, skipped)
                if not staged.rows and (unknown := [reason for reason in skipped if reason.startswith(UNKNOWN)]):
                    raise UsageError(f"a conversation has no user or assistant, only a {unknown[0]}")
            except UsageError as error:
                self.reject(error)
                return
            self.formats[conversation.format] = None
            self.skipped.update(skipped)
            self._trimmed.update(conversation.trimmed)
            if conversation.notes:
                self._add_notes(conversation.notes)
            elif not (staged.rows or skipped.total()):
                self.skipped[NOTHING_TO_KEEP] += 1
            if conversation.may_be_resumed and conversation.name:
                copied = self.matcher.copied(conversation.name, staged.rows, staged.place)
                staged.rows = staged.rows.after(copied)
                self._already_there += copied
            if not staged.rows:
                return
            name = conversation.name or self.names.get(conversation.format)
            thread_id = self._add_named(staged, name) if name else self._add_nameless(staged)
        self.label(thread_id, title=conversation.title)

    def reject(self, error: UsageError) -> None:
        self.skipped[UNREADABLE] += 1
        if len(self.faults) < _MOST_FAULTS_KEPT:
            self.faults.append(f"{self.source}: {error}" if self.source else str(error))

    def label(self, thread_id: str, **labels: str) -> None:
        """Give a thread the title or metadata that it lacks, unless they could bring back forgotten text."""
        if not any(labels.values()):
            return
        with self._db.transaction():
            self._threads.lock_owner_of(thread_id)
            if not (thread := self._threads.find(self.user_id, thread_id)):
                return
            lacking = {name: value for name, value in labels.items() if value and not getattr(thread, name)}
            if lacking and not self._has_forgotten(thread):
                self._threads.update(thread, **lacking)

    def _has_forgotten(self, thread: StoredThread) -> bool:
        return any(row.redacted or row.status == ERASED for row in self._archive.everything(thread.key))

    def append(self, thread: StoredThread, rows: Iterable[StoredMessage], size: int, *, learn: bool) -> int:
        """Store rows of `size` bytes in the caller's transaction, and return how many were new."""
        placed = (row._replace(thread=thread.key) for row in rows)
        if size > _LONG_THREAD_BYTES:
            return self._late_indexing.append(thread, placed, learn=learn)
        return sum(len(self._writer.append(thread, batch, PLAIN if learn else None)) for batch in batches(placed))

    def count(self, thread_id: str, added: int, given: int) -> None:
        """Add a thread's messages to the report, once their transaction has ended."""
        self._added += added
        self._already_there += given - added
        if added:
            self._grown.add(thread_id)

    def finish_indexing(self) -> None:
        """Index the long threads of this import, and any that an interrupted one left."""
        partitions = {partition.key for partition in self._threads.partitions(self.user_id)}
        while owed := partitions.intersection(self._late_indexing.waiting(None)):
            self._late_indexing.step(min(owed))

    def _add_notes(self, notes: Iterable[str]) -> None:
        """A note that was corrected or withdrawn here counts as already there."""
        learner, space = self.merger.learner, self.space or ""
        partition = self._threads.partition(self.user_id, space)
        known = {row.wording for row in learner.facts_store.everything(partition)} if partition else set()
        for text in notes:
            if holds_secret(text) or len(text) > MAX_FACT_CHARACTERS:
                self.skipped[SECRET if holds_secret(text) else TOO_LONG] += 1
            elif (wording := wording_of(masked(storable(text)))) in known:
                self._already_there += 1
            else:
                with self._db.transaction():
                    learner.save_note(self._threads.lock_space(self.user_id, space), text, None)
                known.add(wording)
                self._added, self._notes = self._added + 1, self._notes + 1

    def _add_named(self, staged: StagedConversation, name: str) -> str:
        rows, place, matcher = staged.rows, staged.place, self.matcher
        match = matcher.by_ids(name, rows, place) if staged.has_own_ids else matcher.by_opening([name], rows, place)
        match = match or matcher.by_other_branch(name, staged)
        is_whole = match and match.shared == len(rows)
        if match and is_whole and matcher.is_in(match.thread_id, place):
            self._already_there += match.shared
            return match.thread_id
        # A copy with nothing new may be an older one, so its branch counts for nothing.
        known_ids = staged.known_ids if match and not is_whole else None
        thread = self._store(match.thread_id if match else matcher.free_id(name, plain=True), staged, known_ids)
        matcher.offer(thread)
        return thread.id

    def _add_nameless(self, staged: StagedConversation) -> str:
        if match := self.matcher.by_opening(staged.names(), staged.rows, staged.place):
            thread_id = match.thread_id
        else:
            # Named after its shortest opening that is new, so that a shorter or a longer copy finds it.
            for name in staged.names():
                if not self.matcher.knows(name):
                    break
            thread_id = self.matcher.free_id(name, plain=False)
        if match and match.shared == len(staged.rows) and self.matcher.is_in(thread_id, staged.place):
            self._already_there += match.shared
        else:
            self.matcher.offer(self._store(thread_id, staged))
        if not match or match.covered:
            self.matcher.withhold(thread_id)
        return thread_id

    def _store(
        self, thread_id: str, staged: StagedConversation, known_ids: set[str | None] | None = None
    ) -> StoredThread:
        with Spool() as spool, self._db.transaction():
            self._threads.lock_user(self.user_id)
            thread = self.merger.claim(self.user_id, thread_id, staged.place, learn=True)
            if known_ids:
                self.merger.switch_branch(thread, staged.rows, known_ids)
            rows, size = staged.dated_rows(), staged.rows.size
            if thread.message_count:  # a long chat that has grown a little is indexed at once
                new = spool.keep(row for row, stored in self.matcher.beside_stored(thread.key, rows) if not stored)
                rows, size = iter(new), new.size
            added = self.append(thread, rows, size, learn=True)
        self.count(thread_id, added, len(staged.rows))
        self.finish_indexing()
        return thread
