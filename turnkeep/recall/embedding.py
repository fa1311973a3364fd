"""The backlog's jobs that keep the vectors up to date."""

import logging

import numpy as np

from turnkeep.arrays import Floats
from turnkeep.errors import StorageError
from turnkeep.models.embeddings import BATCH, Embedder
from turnkeep.stores.database import Database
from turnkeep.stores.embedding_queue import EmbeddingQueue
from turnkeep.stores.milvus.vectors import MilvusVectors
from turnkeep.stores.passages import Excerpt, Passages
from turnkeep.stores.threads import Threads
from turnkeep.stores.vectors import VectorIndex

log = logging.getLogger("turnkeep")

_EVERYONE = 0  # no user has this key
_OPENING_CHARACTERS = 400
_LEADING_SPACE = 20  # a passage that starts within it is its message's first


class EmbeddingJob:
    """Embeds the passages that have no vector yet, newest first. A text that the user already has is not sent again."""

    name = "embedding"

    def __init__(self, db: Database, embedder: Embedder, vectors: VectorIndex) -> None:
        self._db, self._embedder, self._vectors = db, embedder, vectors
        self._passages, self._threads = Passages(db), Threads(db)
        self.queue = EmbeddingQueue(db, vectors.name, embedder.space)
        self.finished = 0
        """How many passages this process has dealt with."""

    def waiting(self, partition: int | None, *, eager: bool) -> list[int]:
        return self.queue.partitions(partition) if self._embedder.usable else []

    def owed(self) -> int:
        """How many passages have no vector yet."""
        return self.queue.counts()[0]

    def step(self, partition: int) -> None:
        if not self._embedder.prepare():
            return
        with self._db.transaction():
            if self._threads.lock_partition(partition) is None or not self.queue.admit(partition):
                return
            batch = self.queue.newest(partition, BATCH)
        vectors = self._vectors_of(partition, batch)
        with self._db.transaction():
            if self._threads.lock_partition(partition) is None:
                return
            if keys := sorted(self._passages.existing(list(vectors))):  # some may have been erased meanwhile
                self._vectors.add(partition, self._embedder.space, keys, np.stack([vectors[key] for key in keys]))
            self.queue.remove(batch)
        self.finished += len(batch)

    def _vectors_of(self, partition: int, batch: list[int]) -> dict[int, Floats]:
        twins = self.queue.embedded_twins(batch)
        texts = self._texts([*batch, *twins])
        stored = self._vectors.get(partition, self._embedder.space, twins) if twins else {}
        by_text = {texts[key]: vector for key, vector in stored.items() if key in texts}
        wanted = {key: texts[key] for key in batch if key in texts}
        if new := [text for text in dict.fromkeys(wanted.values()) if text not in by_text]:
            by_text.update(zip(new, self._embedder.documents(new), strict=True))
        return {key: by_text[text] for key, text in wanted.items()}

    def _texts(self, passages: list[int]) -> dict[int, str]:
        """What the model is given for each passage that still exists."""
        roles = self.queue.roles(passages)
        return self._passages.fact_texts(passages) | {
            key: excerpt.text if is_embedded_whole(excerpt, roles.get(key)) else self._embedder.shortened(excerpt.text)
            for key, excerpt in self._passages.excerpts(passages).items()
        }


def is_embedded_whole(excerpt: Excerpt, role: str | None) -> bool:
    """Long replies, pasted text and tool output are most of what is stored, and little of what is asked for."""
    if role == "user":
        return excerpt.start < _OPENING_CHARACTERS
    return role == "assistant" and excerpt.is_last and excerpt.start < _LEADING_SPACE


class VectorUpkeep:
    """Delivers deletions to Milvus, and has it filled again if it has lost its collection."""

    name = "vector-index"

    def __init__(self, index: MilvusVectors) -> None:
        self._index = index

    def waiting(self, partition: int | None, *, eager: bool) -> list[int]:
        return [_EVERYONE] * self._index.needs_upkeep()

    def step(self, partition: int) -> None:
        self._index.keep_up()

    def try_now(self) -> None:
        try:
            self._index.keep_up()
        except StorageError as error:
            log.warning("the vector index will catch up once it is back: %s", error)

    def close(self) -> None:
        self._index.close()
