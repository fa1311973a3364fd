"""Removing the bytes that erased rows leave in a SQLite file, at once or in batches.

The debt is recorded with the erasure, so a crash only delays it, and a file that owes nothing is never rewritten.
"""

import logging
import threading
import time
from contextlib import suppress
from datetime import timedelta

from turnkeep.errors import StorageError, TurnkeepError
from turnkeep.stores.database import Database

log = logging.getLogger("turnkeep")

_WAIT_SECONDS = 60.0
"""By default, how long bytes may stay that nobody waits for, such as those that expired. One rewrite serves many."""
_PATIENCE_SECONDS = 60.0
_BACKGROUND_PATIENCE_SECONDS = 10.0
_RETRY_SECONDS = 10.0


class Purger:
    def __init__(self, db: Database, within: timedelta | None) -> None:
        """With no time `within` which to purge, a forget purges before it returns."""
        self._db = db
        self._seconds = None if within is None else within.total_seconds()
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._timer_due = 0.0
        self._owes = self._closed = False
        self.schedule()  # what an earlier process left

    def owe(self, *, may_wait: bool) -> None:
        """Call it in the transaction that erases."""
        seconds = _WAIT_SECONDS * may_wait if self._seconds is None else self._seconds
        self._db.owe_purge(time.time() + seconds)
        self._owes = True

    def settle(self) -> None:
        """After a forget: purge now, or see that it is done in time."""
        try:
            if self._seconds is None:
                self._db.purge(_PATIENCE_SECONDS)
        finally:
            self.schedule()

    def schedule(self, not_before: float = 0.0) -> None:
        if (due := self._db.purge_due()) is None:
            return
        due = max(due, not_before)
        with self._lock:
            if self._closed or (self._timer and self._timer.is_alive() and self._timer_due <= due):
                return
            if self._timer:
                self._timer.cancel()
            self._timer_due, self._timer = (
                due,
                threading.Timer(min(due - time.time(), threading.TIMEOUT_MAX), self._run),
            )
            self._timer.name, self._timer.daemon = "turnkeep-purge", True
            self._timer.start()

    def flush(self) -> bool:
        """Purge now if it is owed. False if that failed; it then stays owed."""
        try:
            self._db.purge(_BACKGROUND_PATIENCE_SECONDS)
        except StorageError as error:
            log.warning("purging failed and will be retried: %s", error)
            return False
        return True

    def close(self) -> None:
        """Pay what this process put off, since no other may come."""
        with self._lock:
            was_closed, self._closed = self._closed, True
            if self._timer:
                self._timer.cancel()
        if self._owes and not was_closed:
            self.flush()

    def _run(self) -> None:
        with self._lock:
            self._timer = None
        with suppress(TurnkeepError):  # closed meanwhile
            due = self._db.purge_due()  # another process may have done it, and more may be owed for later
            failed = due is not None and due <= time.time() and not self.flush()
            self.schedule(time.time() + _RETRY_SECONDS * failed)
