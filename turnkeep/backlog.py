"""Slow derived work, run after the reply. What is owed is in the database, so a crash only delays it."""

import heapq
import logging
import math
import os
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

from turnkeep.backoff import Backoff
from turnkeep.errors import ModelError
from turnkeep.fair_pool import FairPool
from turnkeep.models.failures import explain
from turnkeep.stores.leases import Leases
from turnkeep.tracing import background_span

log = logging.getLogger("turnkeep")

FLUSH_ATTEMPTS = 3
FLUSH_PATIENCE_SECONDS = 60.0
"""How long a flush waits out `Retry-After` while none of its steps succeeds."""

_LEASE_POLL_SECONDS = 1.0
_FLUSH_POLL_SECONDS = 0.05


class Job(ABC):
    name: str

    @abstractmethod
    def waiting(self, partition: int | None) -> list[int]:
        """The partitions with work: among all, or just `partition`, which is asked every turn and must be cheap."""

    def delay(self, partition: int, *, eager: bool) -> float:
        """The seconds that the work should wait, to fill a batch or rest a service. If `eager`, those that it must."""
        return 0.0

    @abstractmethod
    def step(self, partition: int) -> None:
        """Do one batch, outside any transaction but its own. Raise to have it retried."""


class Lane(NamedTuple):
    """Jobs that share a service, and how many of their steps may run at once."""

    jobs: Sequence[Job]
    width: int = 1


class Sweep(NamedTuple):
    """How often to look for work that no call in this process has announced."""

    seconds: float
    share: float
    """Looking through a million users takes seconds, so at most this share of the time goes on it."""


OCCASIONAL = Sweep(60.0, 0.01)
CONSTANT = Sweep(1.0, 0.1)


class _Look(NamedTuple):
    """A job, by its name, and the partition whose work to look for, or None for anyone's."""

    job: str
    partition: int | None


class Backlog:
    """All the jobs of one `Memory`. One daemon thread looks for work, and hands its steps to each lane's pool.

    A step holds a lease on its job and partition, so any number of processes can share the work, each user's stays in
    order, and what a dead process held is taken up again.
    """

    _dispatcher: threading.Thread | None

    def __init__(
        self,
        lanes: Iterable[Lane],
        leases: Leases,
        user_of: Callable[[int], int | None],
        *,
        runs: bool = True,
        is_on_hold: Callable[[int], bool] = lambda partition: False,
        reading: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """Unless it `runs`, it does nothing until it is flushed. A partition that `is_on_hold` takes up no worker."""
        self._is_on_hold, self._reading = is_on_hold, reading
        self._lanes, self._leases, self._user_of, self._runs = list(lanes), leases, user_of, runs
        self._jobs = {job.name: job for lane in self._lanes for job in lane.jobs}
        self.sweep, self._closed = OCCASIONAL, False
        self._begin_in_this_process()

    def wake(self, partition: int | None = None) -> None:
        """Have the jobs look for one user's work, or anyone's. Call it after the transaction that made the work."""
        self._announce([_Look(name, partition) for name in self._jobs])

    def flush(self, after_step: Callable[[], None] = lambda: None) -> bool:
        """Finish all the work, with the calling thread's help. False if some keeps failing, and so stays owed."""
        self._notice_fork()
        return all([self._flush(job, after_step) for job in self._jobs.values()])  # noqa: C419 - each gets its turn

    def finish(
        self, job: Job, partition: int, *, tries: int = FLUSH_ATTEMPTS, after_step: Callable[[], None] = lambda: None
    ) -> None:
        """Do one partition's work of one job, and no other's. Raises the error of a step that fails `tries` times."""
        failures = 0
        while job.waiting(partition):
            try:
                failures = 0 if self._step_eagerly(job, partition) else failures
            except Exception:
                if (failures := failures + 1) == tries:
                    raise
            after_step()
            time.sleep(_FLUSH_POLL_SECONDS * (1 + 10 * failures))

    def close(self) -> None:
        self._notice_fork()
        with self._changed:
            self._closed = True
            self._changed.notify()
        deadline = time.monotonic() + 1  # a batch that takes longer is dropped, and stays owed
        if self._dispatcher:
            self._dispatcher.join(timeout=1)
        for pool in self._pools.values():
            pool.close(deadline - time.monotonic())

    def _begin_in_this_process(self) -> None:
        self._process, self._changed = os.getpid(), threading.Condition()
        self._dispatcher = None
        self._due: dict[_Look, float] = {}
        self._timetable: list[tuple[float, int, _Look]] = []
        self._failing: dict[_Look, Backoff] = {}
        self._flushes: Counter[str] = Counter()
        pools = [FairPool(lane.width, f"turnkeep-{lane.jobs[0].name}") for lane in self._lanes]
        self._pools = {job.name: pool for lane, pool in zip(self._lanes, pools, strict=True) for job in lane.jobs}

    def _notice_fork(self) -> None:
        if self._process != os.getpid():  # a child has none of its parent's threads
            self._begin_in_this_process()

    def _announce(self, looks: list[_Look]) -> None:
        if not self._runs or self._closed or sys.is_finalizing():
            return
        self._notice_fork()
        with self._changed:
            if not self._dispatcher:
                looks = [*looks, *(_Look(name, None) for name in self._jobs)]  # what earlier processes left
                self._dispatcher = threading.Thread(target=self._dispatch, name="turnkeep-backlog", daemon=True)
                self._dispatcher.start()
            for look in looks:
                self._schedule(look)

    def _schedule(self, look: _Look, seconds: float = 0.0) -> None:
        with self._changed:
            if (at := time.monotonic() + seconds) < self._due.get(look, math.inf):
                self._due[look] = at
                heapq.heappush(self._timetable, (at, id(look), look))
                self._changed.notify()

    def _next_look(self) -> _Look | None:
        """Wait for a look to fall due. None once the backlog is closed."""
        with self._changed:
            while not self._closed:
                wait = self._timetable[0][0] - time.monotonic() if self._timetable else None
                if wait is None or wait > 0:
                    self._changed.wait(wait)
                    continue
                at, _, look = heapq.heappop(self._timetable)
                if self._due.get(look) == at:  # otherwise it was brought forward, and has been done
                    del self._due[look]
                    return look
        return None

    def _dispatch(self) -> None:
        while look := self._next_look():
            job, began = self._jobs[look.job], time.monotonic()
            try:
                with self._reading():
                    for partition in job.waiting(look.partition):
                        if self._is_due(job, partition):
                            step = partial(self._step_in_background, job, partition)
                            self._pools[job.name].submit((job.name, self._user_of(partition)), partition, step)
            except Exception as error:
                self._note_failure(look, error)
            if look.partition is None:
                self._schedule(look, max(self.sweep.seconds, (time.monotonic() - began) / self.sweep.share))

    def _is_due(self, job: Job, partition: int) -> bool:
        """Whether some waiting work may be done now. If not, it is looked at again when it may."""
        backoff = self._failing.get(look := _Look(job.name, partition))
        delay = max(job.delay(partition, eager=self._flushes[job.name] > 0), backoff.remaining if backoff else 0)
        if delay > 0:
            self._schedule(look, delay)
        return delay <= 0

    def _step_in_background(self, job: Job, partition: int) -> None:
        look = _Look(job.name, partition)
        try:
            with self._reading():
                is_on_hold = self._is_on_hold(partition)
                is_due = not is_on_hold and self._is_due(job, partition)  # its service may have failed meanwhile
            if is_on_hold:
                self._schedule(look, _LEASE_POLL_SECONDS)
            elif is_due:
                self._schedule(look, 0 if self._step(job, partition) else _LEASE_POLL_SECONDS)
        except Exception as error:
            self._note_failure(look, error)

    def _flush(self, job: Job, after_step: Callable[[], None]) -> bool:
        failures: Counter[int] = Counter()
        stepped_at = time.monotonic()
        with self._changed:
            self._flushes[job.name] += 1
        try:
            while partitions := job.waiting(None):
                if not (partitions := [each for each in partitions if failures[each] < FLUSH_ATTEMPTS]):
                    return False
                if len(partitions) > 1:
                    self._announce([_Look(job.name, None)])
                has_stepped = False
                for partition in partitions:
                    try:
                        if self._step_eagerly(job, partition, waited=time.monotonic() - stepped_at):
                            failures[partition], has_stepped, stepped_at = 0, True, time.monotonic()
                    except Exception as error:
                        failures[partition] += 1
                        self._note_failure(_Look(job.name, partition), error)
                    after_step()
                time.sleep(0 if has_stepped else _FLUSH_POLL_SECONDS)
            return True
        finally:
            with self._changed:
                self._flushes[job.name] -= 1

    def _step_eagerly(self, job: Job, partition: int, *, waited: float = 0.0) -> bool:
        if (delay := job.delay(partition, eager=True)) > max(FLUSH_PATIENCE_SECONDS - waited, 0):
            raise ModelError(f"the model's server asked for a pause of {delay:.0f} seconds: try again after that")
        time.sleep(delay)
        with self._pools[job.name].slots:
            return self._step(job, partition)

    def _step(self, job: Job, partition: int) -> bool:
        """Do one batch. False if another thread or process is at that work."""
        lease = self._leases.lease(f"{job.name}:{partition}")
        if not lease.try_acquire():
            return False
        try:
            if job.waiting(partition):  # the last holder may have done it
                with background_span(job.name):
                    job.step(partition)
        finally:
            lease.release()
        self._failing.pop(_Look(job.name, partition), None)
        return True

    def _note_failure(self, look: _Look, error: Exception) -> None:
        self._schedule(look, self._failing.setdefault(look, Backoff(first=2.0)).failed())
        if not self._closed and threading.main_thread().is_alive():  # at exit, the database closes under the worker
            log.warning("%s failed and will be retried: %s", look.job, explain(error))
