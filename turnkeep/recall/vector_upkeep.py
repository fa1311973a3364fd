"""Keeping a vector index outside the database in step with it."""

import logging

from turnkeep.errors import StorageError
from turnkeep.models.embeddings import Embedder
from turnkeep.recall.recaller import Recaller
from turnkeep.stores.database import Database
from turnkeep.stores.milvus.vectors import MilvusVectors

log = logging.getLogger("turnkeep")

_EVERYONE = 0  # no user has this key


class VectorUpkeep:
    """A backlog job."""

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


class MilvusRecaller(Recaller):
    def __init__(self, db: Database, embedder: Embedder | None, index: MilvusVectors) -> None:
        super().__init__(db, embedder, index)
        self.upkeep = VectorUpkeep(index)
        if embedder:
            self.upkeep.try_now()
