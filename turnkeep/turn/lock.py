"""The lock that makes turns on one thread wait for each other, in any process."""

import asyncio
import time
from functools import partial

from turnkeep.stores.leases import Leases, pauses, turn_lease
from turnkeep.waiting import Task, Wait


class TurnLock:
    """A lease on a thread. One that stays paused for some seconds may be taken over by a waiting turn."""

    def __init__(self, leases: Leases, thread_id: str) -> None:
        self._leases = leases
        self._lease = lease = leases.lease(turn_lease(thread_id))
        self.holder, self.pause, self.resume = lease.holder, lease.pause, lease.resume
        self._is_acquired = False

    def acquire(self) -> Task[None]:
        for pause in pauses():
            if self._is_acquired or self._lease.try_acquire():
                self._is_acquired = True
                return
            yield Wait(partial(time.sleep, pause), partial(asyncio.sleep, pause))

    def is_held_by(self, holder: str) -> bool:
        return self._leases.holder(self._lease.name) == holder

    def release(self) -> None:
        if self._is_acquired:
            self._lease.release()
