"""The stores and services of one `Memory`, wired together. Private to turnkeep."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from turnkeep.archive.backlog import Backlog
from turnkeep.archive.late_indexing import LateIndexing
from turnkeep.archive.writer import TranscriptWriter
from turnkeep.forgetting.eraser import Eraser
from turnkeep.forgetting.expiry import Expiry
from turnkeep.forgetting.redaction import PendingRedactions
from turnkeep.learning.learner import Learner
from turnkeep.learning.preferences import zone_of
from turnkeep.models.embeddings import Embedder
from turnkeep.recall.embedding import VectorUpkeep
from turnkeep.recall.recaller import Recaller
from turnkeep.stores.archive import Archive
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.database import Database
from turnkeep.stores.keyvalue import KeyValueStore
from turnkeep.stores.leases import Leases
from turnkeep.stores.milvus.vectors import MilvusVectors
from turnkeep.stores.threads import Threads
from turnkeep.stores.vectors import VectorIndex
from turnkeep.turn.checkpointer import Checkpointer


class Parts:
    def __init__(
        self,
        db: Database,
        embedder: Embedder | None,
        vectors: VectorIndex,
        *,
        keep_checkpoints: int,
        thread_ttl: timedelta | None,
        fact_ttl: timedelta | None,
        checkpointer: BaseCheckpointSaver[Any] | None,
        store: BaseStore | None,
    ) -> None:
        self.db = db
        self.threads = Threads(db)
        self.archive = Archive(db)
        self.leases = Leases(db)
        self.store = store or KeyValueStore(db)
        self.recaller = recaller = Recaller(db, embedder, vectors)
        self.vector_upkeep = VectorUpkeep(vectors) if isinstance(vectors, MilvusVectors) else None
        if self.vector_upkeep and embedder:
            self.vector_upkeep.try_now()
        self.learner = Learner(db, self.store)
        self.writer = TranscriptWriter(
            threads=self.threads, archive=self.archive, recaller=recaller, learner=self.learner
        )
        self.pending = PendingRedactions(self.leases)
        self.eraser = Eraser(
            db=db,
            threads=self.threads,
            archive=self.archive,
            writer=self.writer,
            recaller=recaller,
            learner=self.learner,
            store=self.store,
            checkpoints=Checkpoints(db, keep_checkpoints, checkpointer),
            pending=self.pending,
            vector_upkeep=self.vector_upkeep,
        )
        self.expiry = Expiry(
            threads=self.threads, learner=self.learner, eraser=self.eraser, thread_ttl=thread_ttl, fact_ttl=fact_ttl
        )
        self.checkpointer = Checkpointer(self, keep_checkpoints, checkpointer)
        expiry = self.expiry if self.expiry.is_on else None
        jobs = (expiry, LateIndexing(self), self.learner.job, self.vector_upkeep, recaller.job)
        self.backlogs = [Backlog(job, self.leases) for job in jobs if job]

    def current_owner(self, user_id: str) -> int | None:
        """A user's key, once whatever of theirs has expired is erased. Every read starts here."""
        owner = self.threads.owner(user_id)
        if owner is not None:
            self.expiry.expire(owner)
        return owner

    def expire(self, user_id: str) -> None:
        """Like `current_owner`, for a caller that has no use for the key."""
        if self.expiry.is_on:
            self.current_owner(user_id)

    def wake(self, owner: int | None) -> None:
        """Call it after the transaction that made the work has ended."""
        for backlog in self.backlogs:
            backlog.wake(owner)

    def nudge(self, owner: int) -> None:
        """Like `wake`, but only where work is due."""
        for backlog in self.backlogs:
            backlog.nudge(owner)

    def close(self) -> None:
        for backlog in self.backlogs:
            backlog.close()
        if self.vector_upkeep:
            self.vector_upkeep.close()
        self.leases.close()
        self.db.close()


def local_time(now: datetime | None, preferred_zone: object) -> datetime:
    """In the user's time zone; failing that, in the zone of `now`; failing that, in this machine's."""
    zone: tzinfo | None = zone_of(preferred_zone) if preferred_zone else None
    if now is None:
        return datetime.now(UTC).astimezone(zone)
    if now.tzinfo is None:
        return now.replace(tzinfo=zone or UTC)
    return now.astimezone(zone) if zone else now
