"""Begins, previews and resumes erasures."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from turnkeep.archive.writer import TranscriptWriter
from turnkeep.backlog import Job
from turnkeep.forgetting.items import items_of
from turnkeep.forgetting.purge import Purger
from turnkeep.forgetting.redaction import PendingRedactions
from turnkeep.forgetting.run import ForgetRun
from turnkeep.forgetting.steps import Steps, is_erasing
from turnkeep.forgetting.targets import Target
from turnkeep.learning.learner import Learner
from turnkeep.recall.embedding import VectorUpkeep
from turnkeep.recall.recaller import Recaller
from turnkeep.results import Erasure
from turnkeep.stores.archive import Archive
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.database import Database
from turnkeep.stores.leases import Lease, Leases, pauses
from turnkeep.stores.threads import Threads

_EVERYONE = 0  # no partition has this key


@dataclass(frozen=True, kw_only=True)
class Eraser:
    db: Database
    threads: Threads
    archive: Archive
    leases: Leases
    writer: TranscriptWriter
    recaller: Recaller
    learner: Learner
    store: BaseStore
    checkpoints: Checkpoints
    purger: Purger
    vector_upkeep: VectorUpkeep | None
    wake: Callable[[int], None]

    def forget(self, user_id: str, target: Target) -> Erasure:
        """Erase the rows, then the vectors and bytes that they leave. Forgetting again finishes an interrupted call."""
        erasure = self.erase(user_id, target)
        if self.vector_upkeep:  # a script that forgets and exits never runs its backlog
            self.vector_upkeep.try_now()
        self.purger.settle()
        return erasure

    def erase(self, user_id: str, target: Target) -> Erasure:
        with self._running(user_id, target) as run:
            return run.erase_and_report()

    def expire(self, user_id: str, target: Target) -> None:
        self._erase_unasked(user_id, target)

    def finish(self, user: int) -> bool:
        """Wait for the end of a user's erasure, and take it over if its runner is gone. False inside an erasure."""
        if is_erasing.get():
            return False
        waits = pauses()
        with self.db.released():
            while unfinished := self.threads.unfinished_erasure(user):
                if not (lease := self.leases.lease(unfinished.lease)).try_acquire():
                    time.sleep(next(waits))
                elif self.threads.unfinished_erasure(user) == unfinished:
                    self._erase_unasked(unfinished.user_id, Target(**json.loads(unfinished.plan)), lease)
                else:
                    lease.release()
        return True

    def preview(self, user_id: str, target: Target) -> Erasure:
        """Run the real erasure where it leaves no trace. The store and the checkpointer may be outside the database."""
        store = InMemoryStore()
        for item in items_of(self.store, user_id).values():
            store.put(item.namespace, item.key, item.value)
        with self.db.rehearsal(self.threads.partition(user_id)) as db, closing(Leases(db)) as leases:
            threads, archive, recaller = Threads(db), Archive(db), Recaller(db, None)
            learner, steps = Learner(db, store, recaller), Steps(db, threads, leases)
            with steps.running(user_id):
                return ForgetRun(
                    user_id,
                    target,
                    steps,
                    threads=threads,
                    archive=archive,
                    writer=TranscriptWriter(threads=threads, archive=archive, recaller=recaller, learner=learner),
                    recaller=recaller,
                    learner=learner,
                    store=store,
                    checkpoints=Checkpoints(db, 1, InMemorySaver()),
                    pending=PendingRedactions(leases),
                ).erase_and_report()

    def _erase_unasked(self, user_id: str, target: Target, lease: Lease | None = None) -> None:
        """Erase without a report, which would read all of the user's facts, and leave the bytes for later."""
        with self._running(user_id, target, lease) as run:
            run.erase()
        self.purger.schedule()

    @contextmanager
    def _running(self, user_id: str, target: Target, lease: Lease | None = None) -> Iterator[ForgetRun]:
        steps = Steps(self.db, self.threads, self.leases, lease)
        with steps.running(user_id):
            run = ForgetRun(
                user_id,
                target,
                steps,
                threads=self.threads,
                archive=self.archive,
                writer=self.writer,
                recaller=self.recaller,
                learner=self.learner,
                store=self.store,
                checkpoints=self.checkpoints,
                pending=PendingRedactions(self.leases),
            )
            yield run
            if run.report.changed or steps.is_resumed:
                self.purger.owe(may_wait=target.expired)
                if steps.user and target.everything and target.only_space is None:
                    self.threads.forget_partition(steps.user)
                elif steps.user:
                    self.threads.revise(steps.user, threads_expired=target.expired and not target.fact_ids)
        for partition in () if target.expired else run.report.reindexed:
            self.wake(partition)


class Resumption(Job):
    """Finishes the erasures of dead processes, for users who do not come back."""

    name = "forgetting"

    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    def waiting(self, partition: int | None) -> list[int]:
        return [_EVERYONE] if partition in (None, _EVERYONE) and self._threads.being_erased() else []

    def step(self, partition: int) -> None:
        self._threads.wait_for_all_erasures()
