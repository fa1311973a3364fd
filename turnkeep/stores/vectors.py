"""Where vectors are kept. By default: in the database, and searched exactly in memory."""

import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from turnkeep.arrays import Floats, Growing, Ints, best
from turnkeep.errors import ModelError
from turnkeep.stores.database import Database, among

_PAGE = 5000


class Searcher(Protocol):
    """Searches one user's vectors in one space. Used by one thread at a time, and dropped after an erasure."""

    @property
    def nbytes(self) -> int:
        """The memory it holds, which counts towards the cache's bound."""

    def nearest(self, query: Floats, limit: int, within: Ints | None) -> tuple[Ints, Floats]:
        """The keys and cosines of the closest passages, best first, optionally among the keys `within`.

        Keys of deleted passages are ignored by the caller. If this raises, recall goes on with keywords.
        """


class VectorIndex(Protocol):
    """`add` and `delete` are called in a database transaction, with the user locked."""

    name: str
    """Stable. Progress is recorded under it, so that a new index is filled from the start."""

    def add(self, partition: int, space: str, passages: Sequence[int], vectors: Floats) -> None:
        """Store unit vectors. Raise to have them offered again; the same passage may come twice."""

    def get(self, partition: int, space: str, passages: Sequence[int]) -> dict[int, Floats]:
        """The stored vectors of those passages that have one."""

    def delete(self, partition: int, passages: Sequence[int] | None) -> None:
        """Delete some of a user's vectors, or all of them, in every space.

        A remote index must not fail here: it records the deletion in the transaction, and replays it until it is done.
        """

    def searcher(self, partition: int, space: str) -> Searcher:
        """Does no I/O."""


class SqlVectors:
    """Vectors in the database's own table."""

    name = "sql"

    def __init__(self, db: Database) -> None:
        self._db = db

    def encode(self, vector: Floats) -> object:
        """A value for the `{vector}` column. Half precision moves a cosine by about 0.0001."""
        return vector.astype("<f2").tobytes()

    def decode(self, values: Sequence[Any]) -> Floats:
        """A matrix from values of the `{vector}` column. Raises ValueError if their sizes differ."""
        if len(set(map(len, values))) > 1:
            raise ValueError("the vectors differ in size")
        return np.frombuffer(b"".join(values), "<f2").reshape(len(values), -1)

    def add(self, partition: int, space: str, passages: Sequence[int], vectors: Floats) -> None:
        while not (key := self._db.value("SELECT key FROM spaces WHERE name = ?", space)):
            self._db.query("INSERT INTO spaces (name) VALUES (?) ON CONFLICT DO NOTHING", space)
        sql = "INSERT INTO vectors (owner, space, passage, embedding) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        rows = zip(passages, map(self.encode, vectors), strict=True)
        self._db.execute_many(sql, [(partition, key, *row) for row in rows])

    def get(self, partition: int, space: str, passages: Sequence[int]) -> dict[int, Floats]:
        sql = f"""SELECT passage, embedding FROM vectors
            WHERE passage IN {among(passages)} AND space = (SELECT key FROM spaces WHERE name = ?)"""
        return {key: self.decode([value])[0] for key, value in self._db.query(sql, space)}

    def delete(self, partition: int, passages: Sequence[int] | None) -> None:
        condition = f"owner = {int(partition)}" if passages is None else f"passage IN {among(passages)}"
        for table in ("vectors", "embedding_queue"):
            self._db.query(f"DELETE FROM {table} WHERE {condition}")
        Collections(self._db).owe_deletion(partition, passages)  # this process or another may keep vectors in Milvus

    def searcher(self, partition: int, space: str) -> Searcher:
        return _Matrix(self._db, self, partition, space)


class _Matrix:
    """A copy of the vectors, caught up by key before each search."""

    def __init__(self, db: Database, codec: SqlVectors, partition: int, space: str) -> None:
        self._db, self._codec, self._partition, self._space = db, codec, partition, space
        self._last_key = 0
        self._passages = Growing(np.int64)
        self._vectors = Growing(np.float32, 0)

    @property
    def nbytes(self) -> int:
        return self._passages.nbytes + self._vectors.nbytes

    def nearest(self, query: Floats, limit: int, within: Ints | None) -> tuple[Ints, Floats]:
        self._catch_up(len(query))
        passages, cosines = self._passages.values, self._vectors.values @ query
        if within is not None:
            wanted = np.isin(passages, within)
            passages, cosines = passages[wanted], cosines[wanted]
        top = best(cosines, limit)
        return passages[top], cosines[top]

    def _catch_up(self, size: int) -> None:
        source = "FROM vectors WHERE owner = ? AND space = (SELECT key FROM spaces WHERE name = ?) AND key > ?"
        if not self._last_key:
            self._vectors = Growing(np.float32, size)
            self._vectors.reserve(self._db.value(f"SELECT count(*) {source}", self._partition, self._space, 0))
        sql = f"SELECT key, passage, embedding {source} ORDER BY key LIMIT {_PAGE}"
        while rows := self._db.query(sql, self._partition, self._space, self._last_key):
            keys, passages, values = zip(*rows, strict=True)
            self._vectors.extend(self._decoded(values, size))
            self._passages.extend(passages)
            self._last_key = keys[-1]
            if len(rows) < _PAGE:
                return

    def _decoded(self, values: Sequence[Any], size: int) -> Floats:
        try:
            return self._codec.decode(values).reshape(len(values), size)
        except ValueError:
            raise ModelError(f"{self._space} has changed the size of its vectors: rebuild the index") from None


class Deletion(NamedTuple):
    key: int
    collection: str
    partition: int
    passage: int | None


class Collections:
    """The names of the Milvus collections, and the deletions that have yet to reach them."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def name_for(self, space: str) -> str:
        """The collection of a model. Call it outside a transaction, since a rollback would orphan its vectors."""
        while not (name := self._db.value("SELECT name FROM collections WHERE space = ?", space)):
            sql = "INSERT INTO collections VALUES (?, ?) ON CONFLICT DO NOTHING"
            self._db.query(sql, space, f"turnkeep_{uuid.uuid4().hex}")
        return str(name)

    def owe_deletion(self, partition: int, passages: Sequence[int] | None) -> None:
        if names := self._db.query("SELECT name FROM collections"):
            keys = [None] if passages is None else passages
            sql = "INSERT INTO vector_deletions (collection, owner, passage) VALUES (?, ?, ?)"
            self._db.execute_many(sql, [(name, partition, key) for (name,) in names for key in keys])

    def deletions(self, limit: int) -> list[Deletion]:
        sql = "SELECT key, collection, owner, passage FROM vector_deletions ORDER BY key LIMIT ?"
        return [Deletion(*row) for row in self._db.query(sql, limit)]

    def settle(self, deletions: Iterable[Deletion]) -> None:
        self._db.query(f"DELETE FROM vector_deletions WHERE key IN {among(each.key for each in deletions)}")
