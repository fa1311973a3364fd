"""Locks that hold across threads, processes and machines, and that no dead or idle holder can keep.

A lease is a row with an expiry, renewed by one daemon thread for as long as its holder is at work.
"""

import math
import os
import socket
import threading
import time
import uuid
from asyncio import AbstractEventLoop
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from turnkeep.errors import Superseded, TurnkeepError
from turnkeep.stores.database import Database
from turnkeep.waiting import served_loop

LEASE_SECONDS = 15.0
IDLE_SECONDS = 4.0
"""How long a holder may be paused, as in a stream that nobody reads, before a waiter may take over."""

_BEAT_SECONDS = 1.0


def turn_lease(thread_id: str) -> str:
    """The name of the lease that a turn holds on its thread."""
    return f"turn:{thread_id}"


class Lease:
    def __init__(self, leases: "Leases", name: str) -> None:
        self.name = name
        self.process = os.getpid()
        self.holder = f"{_machine()} {self.process} {uuid.uuid4().hex}"
        self.idle_since: float | None = None
        self.renewed_at = 0.0
        self._leases = leases
        self._loop: AbstractEventLoop | None = None
        self._loop_ran_at = 0.0

    def try_acquire(self) -> bool:
        self.idle_since, self._loop, self._loop_ran_at = None, served_loop.get(), time.monotonic()
        return self._leases.take(self)

    def acquire(self) -> None:
        for pause in pauses():
            if self.try_acquire():
                return
            time.sleep(pause)

    def is_held(self) -> bool:
        return self._leases.holder(self.name) == self.holder

    def is_idle(self, now: float) -> bool:
        """Whether its holder has long been paused, or its event loop stopped, as Ctrl-C leaves `run_until_complete`."""
        if not self._loop or self._loop.is_running():
            self._loop_ran_at = now
        return now - min(self.idle_since or now, self._loop_ran_at) > IDLE_SECONDS

    def pause(self) -> None:
        self.idle_since = time.monotonic()

    def resume(self) -> None:
        """Go back to work. After a long pause another may have taken over, which `Leases.holder` tells."""
        self.idle_since = None

    def release(self) -> None:
        self.idle_since = -math.inf  # should giving up fail, or a cancelled try still succeed, it lapses at once
        self._leases.give_up(self)


def pauses() -> Iterator[float]:
    """How long a waiter sleeps between tries."""
    pause = 0.002
    while True:
        yield pause
        pause = min(pause * 1.5, 0.1)


class Leases:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._expiry = f"{db.clock} + {LEASE_SECONDS}"
        self._held: set[Lease] = set()
        self._closed = threading.Event()
        self._starting = threading.Lock()
        self._heart: threading.Thread | None = None

    def lease(self, name: str) -> Lease:
        return Lease(self, name)

    def holder(self, name: str) -> str | None:
        holder: str | None = self._db.value("SELECT holder FROM leases WHERE name = ?", name)
        return holder

    def take(self, lease: Lease) -> bool:
        sql = f"INSERT INTO leases (holder, name, expires_at) VALUES (?, ?, {self._expiry})"
        was_free = self._db.query(f"{sql} ON CONFLICT DO NOTHING RETURNING 1", lease.holder, lease.name)
        if not (was_free or self._take_over(lease)):
            return False
        lease.renewed_at = time.monotonic()
        self._held.add(lease)
        with self._starting:
            if not (self._heart and self._heart.is_alive()):
                self._heart = threading.Thread(target=self._beat, name="turnkeep-leases", daemon=True)
                self._heart.start()
        return True

    def give_up(self, lease: Lease) -> None:
        with suppress(TurnkeepError), self._db.transaction():
            self._db.query("DELETE FROM leases WHERE name = ? AND holder = ?", lease.name, lease.holder)
            sql = "DELETE FROM tombstones WHERE lease = ? AND NOT EXISTS (SELECT 1 FROM leases WHERE name = ?)"
            self._db.query(sql, lease.name, lease.name)
            self._held.discard(lease)

    def add_pending_redaction(self, name: str, redaction: str) -> None:
        """Leave word for the holder of a lease, if it has one."""
        sql = f"INSERT INTO tombstones SELECT name, ? FROM leases WHERE name = ? {self._db.keeping_rows}"
        self._db.query(sql, redaction, name)

    def pending_redactions(self, name: str, holder: str | None = None) -> list[str]:
        """The word that was left for a lease's holder. Raises `Superseded` if that is not `holder`, where given."""
        rows = self._db.query(
            "SELECT holder, tombstone FROM leases LEFT JOIN tombstones ON lease = name WHERE name = ?", name
        )
        if holder and not (rows and rows[0][0] == holder):
            raise Superseded
        return [tombstone for _, tombstone in rows if tombstone is not None]

    def close(self) -> None:
        self._closed.set()
        for lease in self._own():
            lease.release()

    def _own(self) -> list[Lease]:
        """The leases that this process holds. A forked child also has copies of its parent's."""
        return [lease for lease in list(self._held) if lease.process == os.getpid()]

    def _take_over(self, lease: Lease) -> bool:
        sql = f"SELECT holder, expires_at, expires_at < {self._db.clock} FROM leases WHERE name = ?"
        if not (rows := self._db.query(sql, lease.name)):
            return False
        [(holder, expires_at, has_lapsed)] = rows
        if holder != lease.holder and not (has_lapsed or has_died(holder)):
            return False
        sql = f"UPDATE leases SET holder = ?, expires_at = {self._expiry} WHERE name = ? AND holder = ?"
        if not self._db.query(f"{sql} AND expires_at = ? RETURNING 1", lease.holder, lease.name, holder, expires_at):
            return False
        if holder != lease.holder:
            self._db.query("DELETE FROM tombstones WHERE lease = ?", lease.name)
        return True

    def _beat(self) -> None:
        while not self._closed.wait(_BEAT_SECONDS):
            for lease in self._own():
                with suppress(TurnkeepError):  # the next beat tries again
                    self._renew(lease)

    def _renew(self, lease: Lease) -> None:
        sql = "UPDATE leases SET expires_at = {} WHERE name = ? AND holder = ?"
        if lease.is_idle(now := time.monotonic()):
            if lease.renewed_at:
                lease.renewed_at = 0.0
                self._db.query(sql.format(0), lease.name, lease.holder)
        elif now - lease.renewed_at > LEASE_SECONDS / 5:
            self._db.query(sql.format(self._expiry), lease.name, lease.holder)
            lease.renewed_at = now


@cache
def _machine() -> str:
    """Equal for two processes only if they see the same process ids."""
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id", encoding="ascii") as boot:
        return f"{boot.read().strip()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return f"{socket.gethostname().replace(' ', '_')}/{os.name}"


def process_of(holder: str) -> int | None:
    """The id of a holder's process, if that is on this machine."""
    machine, process, _ = holder.split(" ")
    return int(process) if machine == _machine() else None


def has_died(holder: str) -> bool:
    if os.name != "posix" or (process := process_of(holder)) is None:
        return False
    try:
        os.kill(process, 0)  # signal 0 only asks
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
