"""Runs an erasure as one transaction if that is short, and otherwise as many, with others let in between.

The first commit records what is being erased. From then on all that touches the user waits, and if the runner has
died, does the erasure again from that record. So an erasure must be safe to repeat from any point at which it pauses.
"""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from turnkeep.errors import StorageError
from turnkeep.forgetting.targets import Target
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.leases import Lease, Leases
from turnkeep.stores.threads import Threads
from turnkeep.waiting import Task, Wait, in_thread

Item = TypeVar("Item")

STEP_SECONDS = 0.1
PAUSE_SECONDS = 0.03
"""SQLite's lock has no queue. This is longer than the time between two tries of a writer that waits for it."""
LARGE_CHARACTERS = 100_000
"""Searching or indexing so much text takes longer than a step."""

is_erasing = ContextVar("is_erasing", default=False)


def wait_for_erasure(threads: Threads, user_id: str) -> Task[None]:
    """Any read would wait too, but for an async caller in a thread that other users need."""
    if user_id in threads.being_erased().values():
        read = partial(threads.partition, user_id)
        yield Wait(read, partial(in_thread, read, "erasure"))


class Steps:
    user: int | None
    """The user's key, or None if only the store knows them."""

    def __init__(self, db: Database, threads: Threads, leases: Leases, lease: Lease | None = None) -> None:
        """`lease` is that of an unfinished erasure which the caller has taken over."""
        self._db, self._threads, self._leases, self._lease = db, threads, leases, lease
        self.is_resumed = lease is not None
        self._owns_transaction = not db.in_transaction
        self._unrecorded: Target | None = None

    @contextmanager
    def running(self, user_id: str) -> Iterator[None]:
        self._user_id, token = user_id, is_erasing.set(self.is_resumed)
        try:
            with self._db.transaction():
                self.user = self._threads.lock_known_user(user_id)  # waits for an earlier erasure
                is_erasing.set(True)
                self._deadline = time.monotonic() + STEP_SECONDS
                yield
                if self._lease and self.user:
                    self._threads.record_erasure(self.user, None, None)
                    self._lease.release()
        except BaseException:
            if self._lease:
                self._lease.release()
            raise
        finally:
            is_erasing.reset(token)

    def plan(self, target: Target) -> None:
        """Say what another process is to erase, should this one die after its next pause."""
        self._unrecorded = target

    def pause(self) -> None:
        """Commit and let others in, if this step has had its time."""
        if self._may_commit and time.monotonic() > self._deadline:
            with self._released():
                time.sleep(PAUSE_SECONDS)
            self._deadline = time.monotonic() + STEP_SECONDS

    def paced(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, with a pause before any of them."""
        for item in items:
            self.pause()
            yield item

    @contextmanager
    def reading(self, rows: Iterable[StoredMessage]) -> Iterator[None]:
        """Work on some messages without writing. If they are large, no lock is held meanwhile."""
        if self._may_commit and sum(len(row.text) + len(row.extra) for row in rows) > LARGE_CHARACTERS:
            with self._released():
                yield
        else:
            yield

    @property
    def _may_commit(self) -> bool:
        return self._owns_transaction and self.user is not None

    @contextmanager
    def _released(self) -> Iterator[None]:
        if not self._db.in_transaction:
            yield
            return
        lease = self._record()
        with self._db.released():
            yield
        self._threads.lock_known_user(self._user_id)
        if not lease.is_held():
            raise StorageError("this process stalled, so another is finishing the erasure: forget again to wait for it")

    def _record(self) -> Lease:
        if not self._lease:
            self._lease = self._leases.lease(f"erasure:{uuid.uuid4().hex}")
            self._lease.acquire()
        if self._unrecorded and self.user:
            self._threads.record_erasure(self.user, self._lease.name, self._unrecorded.sealed())
            self._unrecorded = None
        return self._lease
