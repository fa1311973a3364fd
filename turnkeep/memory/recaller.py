"""Indexes what is said, and recalls the passages that bear on a question."""

import logging
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from turnkeep.context.tokens import count_tokens
from turnkeep.memory.backlog import Job
from turnkeep.memory.embedding import EmbeddingJob
from turnkeep.memory.index_cache import IndexCache
from turnkeep.models.embeddings import Embedder
from turnkeep.search import splitting
from turnkeep.search.arrays import best
from turnkeep.search.packing import rendered
from turnkeep.search.postings import hashed
from turnkeep.search.results import Hit, Recall
from turnkeep.search.terms import index_terms
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.passages import NewPassage, Passages
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.stores.vectors import SqlVectors, VectorIndex
from turnkeep.text import Count, quoted

log = logging.getLogger("turnkeep")


class Recaller:
    """Its writing methods belong in the caller's transaction, with the user locked."""

    def __init__(self, db: Database, embedder: Embedder | None, vectors: VectorIndex | None = None) -> None:
        self._passages, self._threads, self._cache = Passages(db), Threads(db), IndexCache(db)
        self._embedder = embedder
        self._vectors = vectors or SqlVectors(db)
        # The database may hold vectors from before another index was chosen.
        self._vector_stores = (
            [self._vectors] if isinstance(self._vectors, SqlVectors) else [self._vectors, SqlVectors(db)]
        )
        self.job: Job | None = EmbeddingJob(db, embedder, self._vectors) if embedder else None

    def index_messages(self, owner: int, rows: Sequence[StoredMessage]) -> None:
        spoken = (row for row in rows if row.role != "system" and row.status == "standing")
        self._passages.insert(owner, (new for row in spoken for new in _passages(row.thread, row.key, row.text)))

    def index_summary(self, thread: StoredThread) -> None:
        """Replace a thread's summary. Caches see the newer rows and retire the older, with no reload."""
        replaced = self._passages.delete_summary(thread.key)
        self._delete_vectors(thread.owner, replaced)
        passages = list(_passages(thread.key, 0, thread.summary))
        if passages or replaced:
            first, *rest = passages or [NewPassage(thread.key, 0, 0, 0, 0, b"")]
            dated = (new._replace(summarised_at=thread.updated_at) for new in [first._replace(start=0), *rest])
            self._passages.insert(thread.owner, dated)

    def drop_messages(self, owner: int, keys: Sequence[int]) -> None:
        self._delete_vectors(owner, self._passages.delete_messages(keys))
        self._cache.evict(owner)

    def drop_thread(self, owner: int, thread_key: int) -> None:
        self._delete_vectors(owner, self._passages.delete_thread(owner, thread_key))
        self._cache.evict(owner)

    def drop_user(self, owner: int) -> None:
        self.clear(owner)

    def clear(self, owner: int) -> None:
        self._passages.delete_all(owner)
        self._delete_vectors(owner, None)
        self._cache.evict(owner)

    def _delete_vectors(self, owner: int, passages: list[int] | None) -> None:
        if passages != []:
            for store in self._vector_stores:
                store.delete(owner, passages)

    def recall(
        self,
        owner: int | None,
        query: str,
        *,
        max_tokens: int,
        now: datetime,
        count: Count = count_tokens,
        thread: int | None = None,
        window: tuple[int, int] | None = None,
        context: Sequence[str] = (),
        selective: bool = False,
        not_before: float | None = None,
    ) -> Recall:
        if owner is None:
            return Recall()
        with self._cache.current(owner) as cached:
            index = cached.index
            allowed = index.alive.values.copy()
            if thread is not None:
                allowed &= index.thread.values == index.threads.get(thread, -1)
            if window:
                shown = (index.message.values >= window[1]) | (index.message.values == 0)
                allowed &= ~(shown & (index.thread.values == index.threads.get(window[0], -1)))
            if not_before is not None:
                for expired in self._threads.idle_since(not_before, owner):
                    allowed &= index.thread.values != index.threads.get(expired.key, -1)
            which, rows, _ = index.postings.find(np.unique(hashed(index_terms(query))))
            scores = np.bincount(rows, np.log1p(len(index) / np.bincount(which)[which]), len(index)) * allowed
            top = [row for row in best(scores, 50) if scores[row] > 0]
            excerpts = self._passages.excerpts(index.key.values[top])
            speakers, hits = list(index.speakers), []
            for row in top:
                if found := excerpts.get(index.key.values[row]):
                    at = datetime.fromtimestamp(index.time.values[row], now.tzinfo)
                    role, name = speakers[index.speaker.values[row]]
                    source = (found.thread_id, found.message_id, role, name, at, found.text, float(scores[row]))
                    key, span = found.message or found.thread, (found.start, found.stop)
                    hit = Hit("message" if found.message else "summary", *source, key, span)
                    if count(rendered([*hits, hit], set())) <= max_tokens:
                        hits.append(hit)
        return Recall(rendered(hits, set()), tuple(hits))


def _passages(thread: int, message: int, text: str) -> Iterator[NewPassage]:
    for start, stop in splitting.passages(text):
        part = text[start:stop]
        yield NewPassage(thread, message, start, stop, count_tokens(quoted(part)), hashed(index_terms(part)).tobytes())
