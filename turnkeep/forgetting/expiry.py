"""Forgetting threads and facts once they are older than their time to live."""

import time
from collections import defaultdict
from datetime import timedelta

from turnkeep.forgetting.eraser import Eraser
from turnkeep.forgetting.targets import Target
from turnkeep.learning.learner import Learner
from turnkeep.stores.threads import Threads


class Expiry:
    """Erases what has expired. Every read calls `expire` first, and as a backlog job it reaches idle users too."""

    name = "expiry"

    def __init__(
        self,
        *,
        threads: Threads,
        learner: Learner,
        eraser: Eraser,
        thread_ttl: timedelta | None,
        fact_ttl: timedelta | None,
    ) -> None:
        self._threads, self._learner, self._eraser = threads, learner, eraser
        self._thread_ttl, self._fact_ttl = thread_ttl, fact_ttl
        self.is_on = bool(thread_ttl or fact_ttl)

    def expire(self, owner: int) -> None:
        for user_id, target in self._due(owner).items():
            self._eraser.expire(user_id, target)

    def expire_user(self, user_id: str) -> None:
        if self.is_on and (owner := self._threads.owner(user_id)) is not None:
            self.expire(owner)

    def waiting(self, owner: int | None, *, eager: bool) -> list[int]:
        return [key for user_id in self._due(owner) if (key := self._threads.owner(user_id))]

    def step(self, owner: int) -> None:
        self.expire(owner)

    def _due(self, owner: int | None) -> dict[str, Target]:
        threads, facts = defaultdict(list), defaultdict(list)
        if self._thread_ttl:
            for thread in self._threads.idle_since(time.time() - self._thread_ttl.total_seconds(), owner):
                threads[thread.user_id].append(thread.key)
        if self._fact_ttl:
            for user_id, fact_id in self._learner.expired(time.time() - self._fact_ttl.total_seconds(), owner):
                facts[user_id].append(fact_id)
        users = {*threads, *facts}
        return {user: Target(thread_keys=threads[user], fact_ids=facts[user], expired=True) for user in users}
