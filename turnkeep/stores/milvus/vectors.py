"""Vectors in Milvus: one collection for each embedding model. It holds integer keys, and no text or user id.

The database stays the source of truth. It records the deletions that Milvus is owed, and can fill it again.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import numpy as np

from turnkeep.arrays import Floats, Ints
from turnkeep.errors import StorageError
from turnkeep.stores.database import Database
from turnkeep.stores.embedding_queue import EmbeddingQueue
from turnkeep.stores.milvus.client import Milvus, pymilvus
from turnkeep.stores.threads import Threads
from turnkeep.stores.vectors import Collections, Deletion, Searcher

SEARCH_SECONDS = 3.0
WRITE_SECONDS = 10.0

_MOST_HITS = 16_384
_DELETIONS = 1000


class MilvusVectors:
    name = "milvus"

    def __init__(self, db: Database, milvus: Milvus, space: str | None) -> None:
        """With no `space`, it only delivers deletions."""
        self._db, self._milvus, self._collections = db, milvus, Collections(db)
        self._collection = self._collections.name_for(space) if space else None
        self._queue = EmbeddingQueue(db, self.name, space)
        self._checked = self._exists = False

    def add(self, partition: int, space: str, passages: Sequence[int], vectors: Floats) -> None:
        if not self._checked:  # a transaction is open, so this is no time to wait for a server that may be down
            raise StorageError(f"Milvus at {self._milvus.label} has not answered since its last failure")
        rows = [
            {"passage": int(key), "owner": partition, "vector": vector.tolist()}
            for key, vector in zip(passages, vectors, strict=True)
        ]
        with self._client() as client:
            if not self._exists:
                self._create(client, vectors.shape[1])
            client.upsert(self._collection, rows, timeout=WRITE_SECONDS)

    def get(self, partition: int, space: str, passages: Sequence[int]) -> dict[int, Floats]:
        with self._client() as client:
            if not (self._exists or self._find(client)):
                return {}
            rows = client.query(self._collection, _filter(partition, passages), ["vector"], timeout=SEARCH_SECONDS)
        return {row["passage"]: np.array(row["vector"], np.float32) for row in rows}

    def delete(self, partition: int, passages: Sequence[int] | None) -> None:
        """Does nothing: recall also deletes from `SqlVectors`, which records the deletion for `keep_up`."""

    def searcher(self, partition: int, space: str) -> Searcher:
        return _Search(self, partition, space)

    def nearest(self, partition: int, query: Floats, limit: int, within: Ints | None) -> tuple[Ints, Floats]:
        hits: Any = []
        with self._client() as client:
            if (self._exists or self._find(client)) and limit and (within is None or len(within)):
                condition, limit = _filter(partition, within), min(limit, _MOST_HITS)
                hits = client.search(self._collection, [query.tolist()], condition, limit, timeout=SEARCH_SECONDS)[0]
        keys, cosines = [hit["passage"] for hit in hits], [hit["distance"] for hit in hits]
        return np.array(keys, np.int64), np.array(cosines, np.float32)

    def needs_upkeep(self) -> bool:
        return bool((self._collection and not self._checked) or self._collections.deletions(1))

    def keep_up(self) -> None:
        """Deliver the deletions that are owed, and start again from nothing if the collection is gone."""
        while deletions := self._collections.deletions(_DELETIONS):
            with self._client() as client:
                for collection, owed in groupby(sorted(deletions, key=_collection), _collection):
                    if client.has_collection(collection, timeout=SEARCH_SECONDS):
                        self._deliver(client, collection, list(owed))
            self._collections.settle(deletions)
        if self._collection and not self._checked:
            with self._client() as client:
                if not self._find(client):
                    self._queue.restart()
            self._checked = True

    def close(self) -> None:
        self._milvus.close()

    def _deliver(self, client: Any, collection: str, deletions: list[Deletion]) -> None:
        client.load_collection(collection, timeout=WRITE_SECONDS)
        if keys := [each.passage for each in deletions if each.passage is not None]:
            client.delete(collection, keys, timeout=WRITE_SECONDS)
        for partition in {each.partition for each in deletions if each.passage is None}:
            with self._db.transaction():  # a user who was indexed afresh keeps the newer vectors
                Threads(self._db).lock_partition(partition)
                first = self._db.value("SELECT min(key) FROM passages WHERE owner = ?", partition)
                condition = _filter(partition) + (f" and passage < {int(first)}" if first else "")
                client.delete(collection, filter=condition, consistency_level="Strong", timeout=WRITE_SECONDS)

    def _find(self, client: Any) -> bool:
        if found := bool(client.has_collection(self._collection, timeout=SEARCH_SECONDS)):
            if not client.list_indexes(self._collection, timeout=SEARCH_SECONDS):
                index = client.prepare_index_params()
                index.add_index("vector", "FLAT", metric_type="COSINE")  # exact, as only one user's rows are compared
                client.create_index(self._collection, index, sync=False, timeout=WRITE_SECONDS)
            client.load_collection(self._collection, timeout=WRITE_SECONDS)
        self._exists = found
        return found

    def _create(self, client: Any, size: int) -> None:
        self._db.lock(str(self._collection))
        if self._find(client):
            return
        types, schema = pymilvus().DataType, client.create_schema(auto_id=False)
        schema.add_field("passage", types.INT64, is_primary=True)
        schema.add_field("owner", types.INT64, is_partition_key=True)
        schema.add_field("vector", types.FLOAT_VECTOR, dim=size)
        client.create_collection(self._collection, schema=schema, consistency_level="Session", timeout=WRITE_SECONDS)
        self._find(client)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            with self._milvus.client() as client:
                yield client
        except StorageError:
            self._checked = False
            raise


class _Search:
    nbytes = 0

    def __init__(self, index: MilvusVectors, partition: int, space: str) -> None:
        self._index, self._partition, self._space = index, partition, space

    def nearest(self, query: Floats, limit: int, within: Ints | None) -> tuple[Ints, Floats]:
        return self._index.nearest(self._partition, query, limit, within)


def _collection(deletion: Deletion) -> str:
    return deletion.collection


def _filter(partition: int, within: Ints | Sequence[int] | None = None) -> str:
    """Milvus Lite takes no parameters in a filter, so nothing but the database's integer keys ever enters one."""
    return f"owner == {int(partition)}" + ("" if within is None else f" and passage in {[int(key) for key in within]}")
