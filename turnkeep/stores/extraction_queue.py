"""The messages that the memory model has yet to read: keys only, never text."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from turnkeep.stores.database import Database, among


class Queued(NamedTuple):
    message: int
    queued_at: float
    characters_read: int
    failures: int

    @property
    def is_hurried(self) -> bool:
        return self.queued_at == 0


class ExtractionQueue:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, partition: int, messages: Iterable[int]) -> None:
        sql = "INSERT INTO extraction_queue (message, owner, queued_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self._db.execute_many(sql, [(message, partition, time.time()) for message in messages])

    def partitions(self) -> list[int]:
        return [
            partition for (partition,) in self._db.query("SELECT DISTINCT owner FROM extraction_queue ORDER BY owner")
        ]

    def front(self, partition: int, limit: int) -> list[Queued]:
        """The oldest messages first, except that those which failed go behind the rest."""
        sql = """SELECT message, queued_at, characters_read, failures FROM extraction_queue WHERE owner = ?
            ORDER BY failures, message LIMIT ?"""
        return [Queued(*row) for row in self._db.query(sql, partition, limit)]

    def hurry(self, partition: int, before: int) -> bool:
        """Have a user's messages with a smaller key read without waiting for more. False if there are none."""
        sql = "UPDATE extraction_queue SET queued_at = 0 WHERE owner = ? AND message < ? RETURNING message"
        return bool(self._db.query(sql, partition, before))

    def advance(self, message: int, characters_read: int) -> None:
        sql = "UPDATE extraction_queue SET characters_read = ?, failures = 0 WHERE message = ?"
        self._db.query(sql, characters_read, message)

    def note_failure(self, messages: Iterable[int]) -> None:
        self._db.query(f"UPDATE extraction_queue SET failures = failures + 1 WHERE message IN {among(messages)}")

    def remove(self, messages: Iterable[int]) -> None:
        self._db.query(f"DELETE FROM extraction_queue WHERE message IN {among(messages)}")

    def drop_partition(self, partition: int) -> None:
        self._db.query("DELETE FROM extraction_queue WHERE owner = ?", partition)
