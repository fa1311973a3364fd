"""The backlog's jobs that keep the vectors up to date."""

import logging

import numpy as np

from turnkeep.arrays import Floats
from turnkeep.backlog import Job
from turnkeep.backoff import Backoff
from turnkeep.errors import ModelError, StorageError
from turnkeep.models.embeddings import BATCH, Embedder
from turnkeep.models.failures import is_outage, may_be_the_input, retry_after
from turnkeep.prompt.tokens import count_tokens
from turnkeep.stores.database import Database
from turnkeep.stores.embedding_queue import EmbeddingQueue
from turnkeep.stores.milvus.vectors import MilvusVectors
from turnkeep.stores.passages import Excerpt, Passages
from turnkeep.stores.threads import Threads
from turnkeep.stores.vectors import VectorIndex
from turnkeep.tracing import traced_step

log = logging.getLogger("turnkeep")

_EVERYONE = 0  # no user has this key
_TRIES = 3
_HARMLESS = "ready"
_OPENING_CHARACTERS = 400
_LEADING_SPACE = 20  # a passage that starts within it is its message's first


class EmbeddingJob(Job):
    """Embeds the passages that have no vector yet, newest first. A text that the user already has is not sent again."""

    name = "embedding"

    def __init__(self, db: Database, embedder: Embedder, vectors: VectorIndex) -> None:
        self._db, self._embedder, self._vectors = db, embedder, vectors
        self._passages, self._threads = Passages(db), Threads(db)
        self.queue = EmbeddingQueue(db, vectors.name, embedder.space)
        self._backoff = Backoff(first=2.0)
        self.finished = 0
        """How many passages this process has dealt with."""

    def waiting(self, partition: int | None) -> list[int]:
        return self.queue.partitions(partition) if self._embedder.usable else []

    def delay(self, partition: int, *, eager: bool) -> float:
        return self._backoff.demanded if eager else self._backoff.remaining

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
        vectors, refused = self._vectors_of(partition, batch)
        with self._db.transaction():
            if self._threads.lock_partition(partition) is None:
                return
            if keys := sorted(self._passages.existing(list(vectors))):  # some may have been erased meanwhile
                self._vectors.add(partition, self._embedder.space, keys, np.stack([vectors[key] for key in keys]))
            self.queue.remove(set(batch) - refused)
            if refused:
                self.queue.set_aside(refused)
        self.finished += len(batch)
        if refused and (step := traced_step()):
            step.count({"turnkeep.set_aside": len(refused)})

    def _vectors_of(self, partition: int, batch: list[int]) -> tuple[dict[int, Floats], set[int]]:
        """The passages' vectors, and the passages that the model will not take."""
        with self._db.reading():
            twins = self.queue.embedded_twins(batch)
            texts = self._texts([*batch, *twins])
        stored = self._vectors.get(partition, self._embedder.space, twins) if twins else {}
        by_text = {texts[key]: vector for key, vector in stored.items() if key in texts}
        wanted = {key: texts[key] for key in batch if key in texts}
        if new := [text for text in dict.fromkeys(wanted.values()) if text not in by_text]:
            try:
                by_text |= self._embedded(new)
            except ModelError as error:
                if is_outage(error):
                    self._backoff.failed(retry_after=retry_after(error))
                raise
            self._backoff.succeeded()
            if step := traced_step():
                step.count({"turnkeep.passages": len(new), "gen_ai.usage.input_tokens": sum(map(count_tokens, new))})
        vectors = {key: by_text[text] for key, text in wanted.items() if text in by_text}
        return vectors, wanted.keys() - vectors.keys()

    def _embedded(self, texts: list[str], tries: int = _TRIES) -> dict[str, Floats]:
        """Embed some texts, less any that fails alone, again and again, while the model takes another."""
        try:
            return dict(zip(texts, self._embedder.documents(texts), strict=True))
        except ModelError as error:
            if not may_be_the_input(error):
                raise
            self._embedder.documents([_HARMLESS])
            if tries == 1:
                log.warning("a passage that the embedding model keeps failing on was set aside: %s", error)
                return {}
        return {text: vector for each in texts for text, vector in self._embedded([each], tries - 1).items()}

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


class VectorUpkeep(Job):
    """Delivers deletions to Milvus, and has it filled again if it has lost its collection."""

    name = "vector-index"

    def __init__(self, index: MilvusVectors) -> None:
        self._index = index

    def waiting(self, partition: int | None) -> list[int]:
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
