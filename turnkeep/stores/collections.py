"""What the database knows of vectors kept outside it: where they are, and which are still to be deleted."""

import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from turnkeep.stores.database import Database, among
from turnkeep.stores.vectors import SqlVectors


class Deletion(NamedTuple):
    key: int
    collection: str
    owner: int
    passage: int | None


class Collections:
    def __init__(self, db: Database) -> None:
        self._db = db

    def name_for(self, space: str) -> str:
        """Call it outside any transaction: a name that was rolled back would leave its vectors beyond reach."""
        while not (name := self._db.value("SELECT name FROM collections WHERE space = ?", space)):
            sql = "INSERT INTO collections VALUES (?, ?) ON CONFLICT DO NOTHING"
            self._db.query(sql, space, f"turnkeep_{uuid.uuid4().hex}")
        return str(name)

    def owe_deletion(self, owner: int, passages: Sequence[int] | None) -> None:
        if names := self._db.query("SELECT name FROM collections"):
            keys = [None] if passages is None else passages
            sql = "INSERT INTO vector_deletions (collection, owner, passage) VALUES (?, ?, ?)"
            self._db.execute_many(sql, [(name, owner, key) for (name,) in names for key in keys])

    def deletions(self, limit: int) -> list[Deletion]:
        sql = "SELECT key, collection, owner, passage FROM vector_deletions ORDER BY key LIMIT ?"
        return [Deletion(*row) for row in self._db.query(sql, limit)]

    def settle(self, deletions: Iterable[Deletion]) -> None:
        self._db.query(f"DELETE FROM vector_deletions WHERE key IN {among(each.key for each in deletions)}")


class DatabaseVectors(SqlVectors):
    """Another process may keep vectors in Milvus, so what this one forgets is owed to Milvus too."""

    def delete(self, owner: int, passages: Sequence[int] | None) -> None:
        super().delete(owner, passages)
        Collections(self._db).owe_deletion(owner, passages)
