"""Slow derived work, run after the reply. What is owed is in the database, so a crash only delays it."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Protocol

from turnkeep.backoff import Backoff
from turnkeep.models.failures import explain
from turnkeep.stores.leases import Leases

log = logging.getLogger("turnkeep")

SWEEP_SECONDS = 60.0
SWEEP_SHARE = 0.01
"""Looking through a million users takes seconds, so a worker spends at most this share of its time on it."""
FLUSH_ATTEMPTS = 3


class Job(Protocol):
    name: str

    def waiting(self, partition: int | None, *, eager: bool) -> list[int]:
        """The partitions with work due: among all, or just `partition`, which is asked every turn and must be cheap.

        Unless `eager`, a job may hold work back to fill a batch.
        """

    def step(self, partition: int) -> None:
        """Do one batch, outside any transaction but its own. Raise to have it retried."""


class Backlog:
    """All the jobs of one `Memory`."""

    def __init__(self, jobs: Iterable[Job], leases: Leases) -> None:
        self._workers = [_Worker(job, leases) for job in jobs]

    def wake(self, partition: int | None = None) -> None:
        """Have the jobs look for one user's work, or anyone's. Call it after the transaction that made the work."""
        for worker in self._workers:
            worker.wake(partition)

    def flush(self, after_step: Callable[[], None] = lambda: None) -> bool:
        """Finish all the work in the calling thread. False if some of it keeps failing, and so stays owed."""
        return all([worker.flush(after_step) for worker in self._workers])  # noqa: C419 - every job gets its turn

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class _Worker:
    """One job, with a daemon thread of its own that starts on first use."""

    def __init__(self, job: Job, leases: Leases) -> None:
        self._job = job
        self._leases = leases
        self._changed = threading.Condition()
        self._due: set[int | None] = set()
        self._failing: dict[int | None, Backoff] = {}
        self._worker: threading.Thread | None = None
        self._closed = False
        self._next_sweep = 0.0

    def wake(self, partition: int | None = None) -> None:
        with self._changed:
            self._due.add(partition)
            self._changed.notify()
            is_running = self._worker and self._worker.is_alive()  # a forked child has no threads
            if not (is_running or self._closed or sys.is_finalizing()):
                self._due.add(None)  # what earlier processes left
                self._worker = threading.Thread(target=self._run, name=f"turnkeep-{self._job.name}", daemon=True)
                self._worker.start()

    def flush(self, after_step: Callable[[], None]) -> bool:
        attempts: dict[int, int] = {}
        while partitions := self._job.waiting(None, eager=True):
            if not (
                partitions := [partition for partition in partitions if attempts.get(partition, 0) < FLUSH_ATTEMPTS]
            ):
                return False
            for partition in partitions:
                if not self._step(partition, eager=True):
                    attempts[partition] = attempts.get(partition, 0) + 1
                after_step()
            time.sleep(0.1 if attempts else 0)
        return True

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._worker:
            self._worker.join(timeout=1)  # a batch that takes longer is dropped, and stays owed

    def _run(self) -> None:
        self._next_sweep = time.monotonic() + SWEEP_SECONDS
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._due or self._closed, self._next_sweep - time.monotonic())
                if self._closed:
                    return
                if time.monotonic() >= self._next_sweep:
                    self._due.add(None)
                    self._next_sweep = time.monotonic() + SWEEP_SECONDS
                due, self._due = self._due, set()
            for asked in due:
                try:
                    self._serve(asked)
                except Exception as error:
                    self._note_failure(asked, error)

    def _serve(self, asked: int | None) -> None:
        """One batch for each partition in turn, so that a long import does not starve the others."""
        began, partitions = time.monotonic(), self._job.waiting(asked, eager=False)
        if asked is None:
            self._next_sweep = max(self._next_sweep, began + (time.monotonic() - began) / SWEEP_SHARE)
        for partition in partitions:
            paused = (backoff := self._failing.get(partition)) and not backoff.ready
            if not self._closed and not paused and self._step(partition, eager=False):
                self.wake(partition)

    def _step(self, partition: int, *, eager: bool) -> bool:
        lease = self._leases.lease(f"{self._job.name}:{partition}")
        if eager:
            lease.acquire()
        elif not lease.try_acquire():
            return False
        try:
            if self._job.waiting(partition, eager=eager):  # the last holder may have done it
                self._job.step(partition)
        except Exception as error:
            self._note_failure(partition, error)
            return False
        finally:
            lease.release()
        self._failing.pop(partition, None)
        return True

    def _note_failure(self, partition: int | None, error: Exception) -> None:
        self._failing.setdefault(partition, Backoff(first=2.0)).failed()
        if not self._closed and threading.main_thread().is_alive():  # at exit, the database closes under the worker
            log.warning("%s failed and will be retried: %s", self._job.name, explain(error))
