"""Holding a thread across the separate hooks of an agent that turnkeep does not run itself."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from turnkeep.archive.reconcile import turn_lease
from turnkeep.nodes.state import Update
from turnkeep.stores.leases import Lease, Leases

_ABANDONED_SECONDS = 600
_LINGER_SECONDS = 1.0


@dataclass
class Hold:
    """No hook runs when an agent is interrupted or abandoned, so between hooks the lease is left to lapse."""

    lease: Lease
    notes: Update = field(default_factory=dict)
    """What the nodes pass on to each other without a checkpoint."""

    _workers: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._lock:
            if not self._workers and not self.lease.resume():
                self.lease.acquire()
            self._workers += 1
        try:
            yield
        finally:
            with self._lock:
                self._workers -= 1
                if not self._workers:
                    self.lease.pause()


class Holds:
    def __init__(self, leases: Leases) -> None:
        self._leases = leases
        self._holds: dict[str, Hold] = {}

    def begin(self, thread_id: str) -> Hold:
        """Wait until the thread's previous turn has ended."""
        lease = self._leases.lease(turn_lease(thread_id))
        lease.acquire()
        lease.pause()
        for other, hold in list(self._holds.items()):
            if (idle_since := hold.lease.idle_since) and time.monotonic() - idle_since > _ABANDONED_SECONDS:
                self.end(other)
        self._holds[thread_id] = hold = Hold(lease)
        return hold

    def current(self, thread_id: str) -> Hold:
        """A resumed run skips the first hook, and may be in another process."""
        return self._holds.get(thread_id) or self.begin(thread_id)

    def end(self, thread_id: str) -> None:
        if not (hold := self._holds.pop(thread_id, None)):
            return
        if self._leases.pending_redactions(hold.lease.name):  # they must outlast the checkpoints still being written
            hold.lease.pause()
            timer = threading.Timer(_LINGER_SECONDS, hold.lease.release)
            timer.daemon = True
            timer.start()
        else:
            hold.lease.release()
