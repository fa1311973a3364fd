"""The backlog's jobs that keep the vectors up to date."""

import logging

from turnkeep.errors import StorageError
from turnkeep.models.embeddings import BATCH, Embedder
from turnkeep.stores.database import Database
from turnkeep.stores.milvus.vectors import MilvusVectors
from turnkeep.stores.passages import Passages
from turnkeep.stores.threads import Threads
from turnkeep.stores.vectors import VectorIndex

log = logging.getLogger("turnkeep")

_EVERYONE = 0  # no user has this key


class EmbeddingJob:
    """Embeds the passages that have no vector yet."""

    name = "embedding"

    def __init__(self, db: Database, embedder: Embedder, vectors: VectorIndex) -> None:
        self._db, self._embedder, self._vectors = db, embedder, vectors
        self._passages, self._threads = Passages(db), Threads(db)
        self._target = f"{vectors.name} {embedder.space}"

    def waiting(self, owner: int | None, *, eager: bool) -> list[int]:
        return self._passages.owners_owed(self._target, owner) if self._embedder.usable else []

    def step(self, owner: int) -> None:
        if not self._embedder.prepare() or not (owed := self._passages.owed(self._target, owner, BATCH)):
            return
        excerpts = self._passages.excerpts(owed)
        keys = sorted(excerpts)
        vectors = self._embedder.documents([excerpts[key].text for key in keys]) if keys else None
        with self._db.transaction():
            if self._threads.lock_owner(owner) is None:
                return
            remaining = self._passages.existing(keys)  # some may have been erased while the model worked
            if vectors is not None and remaining:
                self._vectors.add(
                    owner, self._embedder.space, sorted(remaining), vectors[[k in remaining for k in keys]]
                )
            self._passages.mark_embedded(self._target, owner, owed[-1])


class VectorUpkeep:
    """Delivers deletions to Milvus, and has it filled again if it has lost its collection."""

    name = "vector-index"

    def __init__(self, index: MilvusVectors) -> None:
        self._index = index

    def waiting(self, owner: int | None, *, eager: bool) -> list[int]:
        return [_EVERYONE] * self._index.needs_upkeep()

    def step(self, owner: int) -> None:
        self._index.keep_up()

    def try_now(self) -> None:
        try:
            self._index.keep_up()
        except StorageError as error:
            log.warning("the vector index will catch up once it is back: %s", error)

    def close(self) -> None:
        self._index.close()
