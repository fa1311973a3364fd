"""Forgetting threads and facts once they are older than their time to live."""

import time
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta

from turnkeep.backlog import Job
from turnkeep.forgetting.eraser import Eraser
from turnkeep.forgetting.targets import Target
from turnkeep.learning.learner import Learner
from turnkeep.limits import DEFAULT_SPACE, checked_id, space_or_default
from turnkeep.stores.threads import StoredThread, Threads


class Expiry(Job):
    """Erases what has expired. Every read goes through the `Catalog`, and the backlog reaches idle users."""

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

    def expire(self, partition: int) -> None:
        for user_id, target in self._due(partition).items():
            self._eraser.expire(user_id, target)

    def expire_user(self, user_id: str) -> None:
        if self.is_on and (partition := self._threads.partition(user_id)) is not None:
            self.expire(partition)

    def waiting(self, partition: int | None) -> list[int]:
        return [key for user_id in self._due(partition) if (key := self._threads.partition(user_id))]

    def step(self, partition: int) -> None:
        self.expire(partition)

    def _due(self, partition: int | None) -> dict[str, Target]:
        threads, facts = defaultdict(list), defaultdict(list)
        if self._thread_ttl:
            for thread in self._threads.idle_since(time.time() - self._thread_ttl.total_seconds(), partition):
                threads[thread.user_id].append(thread.key)
        if self._fact_ttl:
            for user_id, fact_id in self._learner.facts_store.stated_before(
                time.time() - self._fact_ttl.total_seconds(), partition
            ):
                facts[user_id].append(fact_id)
        users = {*threads, *facts}
        due = Target(expired=True, keeps_facts=bool(self._fact_ttl))
        return {user: replace(due, thread_keys=threads[user], fact_ids=facts[user]) for user in users}


class Catalog:
    """Looks up a user's spaces and threads, once whatever of theirs has expired is erased."""

    def __init__(self, *, threads: Threads, expiry: Expiry) -> None:
        self._threads, self._expiry = threads, expiry

    def partition(self, user_id: str, space: str | None = DEFAULT_SPACE) -> int | None:
        """The key of a space, or None if the user has nothing there."""
        self._expiry.expire_user(user_id := checked_id(user_id, "user_id"))
        return self._threads.partition(user_id, space_or_default(space))

    def thread(self, user_id: str, thread_id: str) -> StoredThread | None:
        """A thread, or None if the user has yet to begin it. Raises if it is another user's."""
        self._expiry.expire_user(user_id := checked_id(user_id, "user_id"))
        return self._threads.find(user_id, checked_id(thread_id, "thread_id"))
