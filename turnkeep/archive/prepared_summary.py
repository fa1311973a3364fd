"""Writing a thread's next summary in the background, before the cut that needs it.

A turn that sees a cut coming notes it in the thread's row, and this job puts the model's text beside it. Any edit or
erasure of the user's clears both. A cut that finds no text summarises as it always could.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from turnkeep.archive.summarizer import Summarizer
from turnkeep.backlog import Job
from turnkeep.learning.readers import MemoryModel
from turnkeep.stores.database import Database
from turnkeep.stores.leases import Lease, Leases, pauses
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.waiting import Task, pause_for, run_in_background


class _Request(NamedTuple):
    partition: int
    model: MemoryModel
    max_tokens: int


class SummaryPreparer(Job):
    """A backlog job. Only a turn knows its agent's model, so what a dead process left waits for the next turn."""

    name = "summary"

    def __init__(self, *, db: Database, threads: Threads, leases: Leases, summarizer: Summarizer) -> None:
        self._db, self._threads, self._leases, self._summarizer = db, threads, leases, summarizer
        self._requests: dict[int, _Request] = {}

    def request(self, thread: StoredThread, cut: int, model: MemoryModel, max_tokens: int) -> None:
        """Have the messages with a key below `cut` summarised, once the backlog is woken."""
        if cut != thread.next_cut:
            self._threads.update(thread, next_cut=cut)
        self._requests[thread.key] = _Request(thread.partition, model, max_tokens)

    def wait_for(self, thread: StoredThread, deadline: float) -> Task[None]:
        """Wait for a summary that any process is writing now, rather than pay for it twice. Call off one not begun."""
        if not thread.next_cut or thread.prepared_end:
            return
        for pause in pauses():
            with self._lease_on(thread.key) as lease:
                if lease.try_acquire() or time.monotonic() > deadline:
                    self._threads.call_off_cut(thread.key)
                    return
            yield pause_for(pause)

    def waiting(self, partition: int | None) -> list[int]:
        return [*{each.partition for each in list(self._requests.values()) if partition in (None, each.partition)}]

    def delay(self, partition: int, *, eager: bool) -> float:
        rests = (each.model.backoff.remaining for each in list(self._requests.values()) if each.partition == partition)
        return 0.0 if eager else min(rests, default=0.0)

    def step(self, partition: int) -> None:
        key, request = next((key, each) for key, each in list(self._requests.items()) if each.partition == partition)
        try:
            with self._lease_on(key) as lease:
                if lease.try_acquire():
                    self._prepare(key, request)
        finally:
            if self._requests.get(key) is request:  # a failure is left to the next turn, which may ask again
                del self._requests[key]

    def _prepare(self, key: int, request: _Request) -> None:
        revision = self._threads.revision(request.partition)
        thread = self._threads.by_key(key)  # read after the revision, so it is no older
        if not (thread and thread.next_cut) or thread.prepared_end:
            return
        as_after_the_cut = thread._replace(window_start=thread.next_cut)
        text, end = run_in_background(self._summarizer.ask(as_after_the_cut, request.model, request.max_tokens))
        with self._db.transaction():
            is_unchanged = self._threads.lock_partition(request.partition) == revision
            now = self._threads.by_key(key)
            if is_unchanged and now and now.next_cut == thread.next_cut and end > now.model_summary_end:
                self._threads.update(now, prepared_summary=text, prepared_end=end)

    @contextmanager
    def _lease_on(self, thread: int) -> Iterator[Lease]:
        lease = self._leases.lease(f"summary-of:{thread}")
        try:
            yield lease
        finally:
            lease.release()
