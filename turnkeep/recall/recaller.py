"""Indexes what is said, and recalls the passages that bear on a question."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from turnkeep.arrays import Floats, Mask
from turnkeep.backoff import Backoff
from turnkeep.models.embeddings import Embedder
from turnkeep.prompt.tokens import count_tokens, exact_counter
from turnkeep.recall.embedding import EmbeddingJob
from turnkeep.recall.facts import affected_facts, ranked_facts
from turnkeep.recall.index_cache import Cached, IndexCache
from turnkeep.recall.packing import Pick, Shown, fitted, picks
from turnkeep.recall.passages import described, file_passages, passages_of
from turnkeep.recall.query import Query, in_first_person, names_in, read_query
from turnkeep.recall.ranking import ranked
from turnkeep.recall.scope import Scope
from turnkeep.recall.signals import NEAREST, Similar
from turnkeep.results import Hit, Recall
from turnkeep.stores.archive import ACTIVE, StoredMessage, moment
from turnkeep.stores.database import Database
from turnkeep.stores.facts import Statement
from turnkeep.stores.passages import Ending, Excerpt, NewPassage, Passages
from turnkeep.stores.threads import StoredThread
from turnkeep.stores.vectors import SqlVectors, VectorIndex
from turnkeep.text import Count

log = logging.getLogger("turnkeep")

_SAMPLE = "one two three four five " * 4

_FACTS_NEAR_EACH = 4


class Found(NamedTuple):
    passages: Recall = Recall()
    fact_ids: Sequence[str] = ()
    """Best first. Some may have ended."""


class Recaller:
    """Keeps the index of passages, and searches it. Call its writing methods in a transaction, with the user locked."""

    def __init__(self, db: Database, embedder: Embedder | None, vectors: VectorIndex | None = None) -> None:
        self._passages, self._cache = Passages(db), IndexCache(db)
        self._embedder = embedder
        self._vectors = vectors or SqlVectors(db)
        # The database may hold vectors from before another index was chosen.
        self._vector_stores = (
            [self._vectors] if isinstance(self._vectors, SqlVectors) else [self._vectors, SqlVectors(db)]
        )
        self._vectors_backoff = Backoff()
        self.job = EmbeddingJob(db, embedder, self._vectors) if embedder else None

    def index_messages(self, partition: int, rows: Sequence[StoredMessage]) -> None:
        self.index_passages(partition, self.passages_in(rows))

    def index_passages(self, partition: int, passages: Sequence[NewPassage]) -> None:
        self._passages.insert(partition, passages)

    @staticmethod
    def passages_in(rows: Sequence[StoredMessage]) -> list[NewPassage]:
        """The slow part of indexing, which needs no transaction."""
        spoken = (row for row in rows if row.role != "system" and row.status == ACTIVE)
        passages = (
            chain(
                passages_of(row.thread, row.key, row.text, is_output=row.role == "tool"),
                file_passages(row.thread, row.key, row.full_text),
            )
            for row in spoken
        )
        return [new for each in passages for new in each]

    def index_summary(self, thread: StoredThread) -> None:
        """Replace a thread's summary. Caches see the newer rows and retire the older, with no reload."""
        replaced = self._passages.delete_summary(thread.key)
        self._delete_vectors(thread.partition, replaced)
        passages = list(passages_of(thread.key, 0, thread.summary))
        if passages or replaced:
            first, *rest = passages or [NewPassage(thread.key, 0, 0, 0, *described(""))]
            at = self._passages.last_said(thread.key, thread.window_start) or thread.updated_at
            dated = (new._replace(summarised_at=at) for new in [first._replace(start=0), *rest])
            self._passages.insert(thread.partition, dated)

    def index_facts(self, partition: int, facts: Sequence[Statement]) -> None:
        new = (NewPassage(0, 0, 0, len(it.text), *described(it.text), it.stated_at, it.fact_id) for it in facts)
        self._passages.insert(partition, new)

    def drop_facts(self, partition: int, fact_ids: Sequence[str]) -> None:
        self._delete_vectors(partition, self._passages.delete_facts(partition, fact_ids))

    def drop_messages(self, partition: int, keys: Sequence[int], *, expired: bool = False) -> None:
        self._delete_vectors(partition, self._passages.delete_messages(keys))
        if not expired:
            self._cache.evict(partition)

    def drop_thread(self, partition: int, thread_key: int, *, expired: bool = False) -> None:
        """Call it before the thread's messages are deleted."""
        self._delete_vectors(partition, self._passages.delete_thread(thread_key))
        if not expired:  # threads expire all day long, so the cache retires their rows and is not loaded afresh
            self._cache.evict(partition)

    def drop_partition(self, partition: int) -> None:
        self.clear(partition)

    def clear(self, partition: int) -> None:
        self._passages.delete_all(partition)
        self._delete_vectors(partition, None)
        self._cache.evict(partition)

    def _delete_vectors(self, partition: int, passages: list[int] | None) -> None:
        if passages != []:
            for store in self._vector_stores:
                store.delete(partition, passages)

    def recall(self, partition: int | None, query: str, **options: Any) -> Recall:
        """The passages that `search` finds."""
        return self.search(partition, query, **options).passages

    def search(
        self,
        partition: int | None,
        query: str,
        *,
        max_tokens: int,
        now: datetime,
        count: Count = count_tokens,
        thread: int | None = None,
        window: tuple[int, int] | None = None,
        context: Sequence[str] = (),
        selective: bool = False,
        with_facts: bool = False,
    ) -> Found:
        """Find what bears on a query, with passages of at most `max_tokens`. Call it outside a transaction.

        `thread` limits the passages to one. `window` is a thread and a message key: that thread's summary, and its
        messages from there on, are left out. `context` is the previous exchange.
        If `selective`, small talk and general questions recall nothing, or only what plainly matches.
        """
        asked = read_query(query, now, context)
        if partition is None or (selective and asked.is_small_talk):
            return Found()
        scope, chosen, facts = Scope(thread, window), list[Pick](), list[int]()
        vector = self._embedded(partition, asked, scope if max_tokens else None, with_facts)
        with self._cache.current(partition) as cached:
            index = cached.index
            if max_tokens and (allowed := scope.rows(index)).any():
                similar = self._similar(partition, cached, vector, allowed, narrow=thread is not None)
                order = ranked(index, asked, scope, similar, max_tokens, selective=selective)
                room = int(max_tokens / _strictness(count))
                chosen = picks(index, order, room, asked.utc_offset, exact_counter(), dated=asked.names_a_time)
            if with_facts and index.has_facts:
                similar = self._similar(partition, cached, vector, index.is_fact, narrow=True)
                facts = index.key.values[ranked_facts(index, asked, similar, selective=selective).rows].tolist()
        excerpts = self._passages.excerpts(pick.key for pick in chosen) if chosen else {}
        endings = self._passages.endings([each.message for each in excerpts.values()], now.timestamp())
        shown = [_shown(pick, excerpts[pick.key], endings, now) for pick in chosen if pick.key in excerpts]
        return Found(fitted(shown, asked, max_tokens, count), self._passages.fact_ids(facts))

    def facts_near(self, partition: int, texts: Sequence[str]) -> list[str]:
        """The ids of the facts that are closest to any of some texts, closest first."""
        best: dict[int, float] = {}
        for text in texts:
            asked = read_query(text, datetime.now(UTC))
            vector = None if asked.is_small_talk else self._embedded(partition, asked, None, True)
            with self._cache.current(partition) as cached:
                if cached.index.has_facts and not asked.is_small_talk:
                    similar = self._similar(partition, cached, vector, cached.index.is_fact, narrow=True)
                    rows, scores = affected_facts(cached.index, asked, similar, _FACTS_NEAR_EACH)
                    keys = cached.index.key.values[rows].tolist()
                    best |= {key: max(score, best.get(key, 0)) for key, score in zip(keys, scores, strict=True)}
        return self._passages.fact_ids(sorted(best, key=best.__getitem__, reverse=True))

    def _embedded(self, partition: int, query: Query, scope: Scope | None, with_facts: bool) -> Floats | None:
        """The query's vector, if there is anything to compare it with. No lock is held while the model works."""
        if not (self._embedder and query.gist):
            return None
        with self._cache.current(partition) as cached:
            if not ((with_facts and cached.index.has_facts) or (scope and scope.rows(cached.index).any())):
                return None
            names = names_in(query.words, cached.index.speakers)
        return self._embedder.query(in_first_person(query.gist, names))

    def _similar(
        self, partition: int, cached: Cached, vector: Floats | None, allowed: Mask, *, narrow: bool
    ) -> Similar | None:
        if self._embedder is None or vector is None or not self._vectors_backoff.ready:
            return None
        index, total = cached.index, int(np.count_nonzero(allowed))
        within = index.key.values[allowed] if narrow else None
        spare = 0 if narrow else len(index) - total  # for the closest that turn out not to be allowed
        try:
            cached.searcher = cached.searcher or self._vectors.searcher(partition, self._embedder.space)
            keys, cosines = cached.searcher.nearest(vector, NEAREST + spare, within)
        except Exception as error:
            from turnkeep.models.failures import explain

            cached.searcher, pause = None, self._vectors_backoff.failed()
            log.warning("recall is using keywords alone for %d seconds: %s", pause, explain(error))
            return None
        self._vectors_backoff.succeeded()
        rows = index.rows_of(keys)
        kept = np.flatnonzero((rows >= 0) & allowed[rows])[:NEAREST]
        return Similar(rows[kept], cosines[kept], total)


@lru_cache(maxsize=16)
def _strictness(count: Count) -> float:
    """Guess how much higher a counter runs than the stored sizes, which usually saves a second count."""
    return min(max(count(_SAMPLE) / count_tokens(_SAMPLE), 1.0), 1.25)


def _shown(pick: Pick, excerpt: Excerpt, endings: Sequence[Ending], now: datetime) -> Shown:
    hit = Hit(
        kind="message" if excerpt.message else "summary",
        thread_id=excerpt.thread_id,
        message_id=excerpt.message_id,
        role=pick.role,
        name=pick.name,
        created_at=moment(pick.time).astimezone(now.tzinfo),
        text=excerpt.text,
        score=pick.score,
        key=excerpt.message or excerpt.thread,
        span=(excerpt.start, excerpt.stop),
    )
    ended = (each for each in endings if each.message == excerpt.message and _overlap(each.quote, excerpt.text))
    remarks = (f" [outdated since {moment(each.at).astimezone(now.tzinfo).date()}: {each.fact}]" for each in ended)
    return Shown(hit, pick, excerpt.is_last, "".join(remarks))


def _overlap(quote: str, passage: str) -> bool:
    """Whether a passage has a quotation, or the start or the end of one that its edge cuts."""
    return quote[:20] in passage or quote[-20:] in passage
