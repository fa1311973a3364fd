"""Indexes a long imported thread after it is stored, a little at a time.

Indexing and learning take far longer than storing. In the thread's own transaction they would lock others out.
"""

import time
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from turnkeep.archive.writer import is_original
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.database import among
from turnkeep.stores.threads import StoredThread

if TYPE_CHECKING:
    from turnkeep.parts import Parts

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


class LateIndexing:
    """A backlog job: what is owed is in the database, so a crash only delays it."""

    name = "indexing"

    def __init__(self, parts: "Parts") -> None:
        self._parts = parts

    def append(self, thread: StoredThread, rows: Iterable[StoredMessage], *, learn: bool) -> int:
        """Like the journal's `append`, with the derived work left owing. Returns how many rows were new."""
        parts, count, first, last = self._parts, 0, 0, 0
        for are_instructions, run in groupby(rows, lambda row: row.role == "system"):
            for batch in batches(run):
                if are_instructions:  # nothing derives from these, but the journal keeps track of them
                    count += len(parts.writer.append(thread, batch))
                elif added := parts.archive.insert(batch):
                    times = [row.created_at for row in added]
                    parts.threads.note_messages(thread, min(times), max(times))
                    count, first, last = count + len(added), first or added[0].key, added[-1].key
        if last:
            sql = "INSERT INTO unindexed_runs VALUES (?, ?, ?, ?, ?)"
            parts.db.query(sql, last, first, thread.key, thread.owner, int(learn))
        return count

    def waiting(self, owner: int | None, *, eager: bool) -> list[int]:
        owners = [key for (key,) in self._parts.db.query("SELECT DISTINCT owner FROM unindexed_runs")]
        return [key for key in owners if owner in (None, key)]

    def step(self, owner: int) -> None:
        db = self._parts.db
        with db.transaction():
            self._parts.threads.lock_owner(owner)
            sql = """SELECT last_message, next_message, thread, learn FROM unindexed_runs WHERE owner = ?
                ORDER BY last_message LIMIT 1"""
            for last, start, thread_key, learn in db.query(sql, owner):
                thread = self._parts.threads.by_key(thread_key)
                if thread and (start := self._index(thread, start, last, bool(learn))) <= last:
                    db.query("UPDATE unindexed_runs SET next_message = ? WHERE last_message = ?", start, last)
                else:
                    db.query("DELETE FROM unindexed_runs WHERE last_message = ?", last)
        time.sleep(_PAUSE_SECONDS)

    def _index(self, thread: StoredThread, start: int, last: int, learn: bool) -> int:
        """Returns the key to go on from. Rows are read only now, so what was forgotten meanwhile stays so."""
        parts, deadline = self._parts, time.monotonic() + _STEP_SECONDS
        for batch in batches(parts.archive.active(thread.key, start, last + 1, page=20)):
            sql = f"SELECT message FROM passages WHERE message IN {among(row.key for row in batch)}"
            done = {key for (key,) in parts.db.query(sql)}  # by an edit, an erasure or a rebuild
            original = [row for row in batch if is_original(row)]
            parts.recaller.index_messages(thread.owner, [row for row in original if row.key not in done])
            if learn:
                parts.learner.learn(thread, [row for row in original if not row.redacted], extract=False)
            if time.monotonic() > deadline:
                return batch[-1].key + 1
        return last + 1
