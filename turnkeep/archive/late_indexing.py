"""Indexes a long imported thread after it is stored, a little at a time.

Indexing and learning take far longer than storing. In the thread's own transaction they would lock others out.
"""

import time
from collections.abc import Iterable, Iterator
from itertools import groupby

from turnkeep.archive.writer import TranscriptWriter, is_original
from turnkeep.backlog import Job
from turnkeep.learning.learner import Learner
from turnkeep.learning.readers import PLAIN
from turnkeep.recall.recaller import Recaller
from turnkeep.stores.archive import Archive, StoredMessage, UnindexedRun
from turnkeep.stores.database import Database
from turnkeep.stores.threads import StoredThread, Threads

_STEP_SECONDS = 1.0
_PAUSE_SECONDS = 0.11  # SQLite's waiters try every tenth of a second, and would never find the lock free
_BATCH_ROWS, _BATCH_CHARACTERS = 100, 200_000


def batches(rows: Iterable[StoredMessage]) -> Iterator[list[StoredMessage]]:
    batch, characters = [], 0
    for row in rows:
        batch.append(row)
        characters += len(row.text) + len(row.extra)
        if len(batch) == _BATCH_ROWS or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


class LateIndexing(Job):
    """The backlog's job of indexing long imported threads."""

    name = "indexing"

    def __init__(
        self,
        *,
        db: Database,
        threads: Threads,
        archive: Archive,
        writer: TranscriptWriter,
        recaller: Recaller,
        learner: Learner,
    ) -> None:
        self._db, self._threads, self._archive = db, threads, archive
        self._writer, self._recaller, self._learner = writer, recaller, learner
        self._owed: set[int] = set()

    def append(self, thread: StoredThread, rows: Iterable[StoredMessage], *, learn: bool) -> int:
        """Store rows now, and leave their indexing to this job. Returns how many were new."""
        runs = (run for _, run in groupby(rows, lambda row: row.role == "system"))  # system messages stay together
        stored = [
            (row.key, row.role)
            for run in runs
            for batch in batches(run)
            for row in self._writer.store(thread, batch, PLAIN if learn else None)
        ]
        if keys := [key for key, role in stored if role != "system"]:
            self._archive.add_unindexed(thread.partition, UnindexedRun(keys[-1], keys[0], thread.key, int(learn)))
        return len(stored)

    def waiting(self, partition: int | None) -> list[int]:
        if partition is None or partition in self._owed:  # so a turn's wake costs no query; the sweep finds the rest
            self._owed = set(self._archive.partitions_with_unindexed())
        return sorted(key for key in self._owed if partition in (None, key))

    def step(self, partition: int) -> None:
        with self._db.transaction():
            self._threads.lock_partition(partition)
            if run := self._archive.next_unindexed(partition):
                thread = self._threads.by_key(run.thread)
                self._archive.advance_unindexed(run, self._index(thread, run) if thread else run.last + 1)
        time.sleep(_PAUSE_SECONDS)

    def _index(self, thread: StoredThread, run: UnindexedRun) -> int:
        """Index for a second or so, and return the key to go on from."""
        deadline = time.monotonic() + _STEP_SECONDS
        for batch in batches(self._archive.active(thread.key, run.next, run.last + 1, page=20)):
            done = self._archive.indexed_among(row.key for row in batch)  # by an edit, an erasure or a rebuild
            original = [row for row in batch if is_original(row)]
            self._recaller.index_messages(thread.partition, [row for row in original if row.key not in done])
            if run.learn:
                self._learner.learn(thread, [row for row in original if not row.redacted], PLAIN)
            if time.monotonic() > deadline:
                return batch[-1].key + 1
        return run.last + 1
