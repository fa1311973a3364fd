"""The messages that a memory model has yet to read: keys only, never text."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.database import Database, among

PARKED = "parked"
"""The reader of a message whose turn's model is gone, while there is no other that may read it."""

_UNREAD = """FROM messages m JOIN threads t ON t.key = m.thread
    WHERE t.owner = ? AND unread = 1 AND role = 'user' AND status = 'standing' AND hidden = 0"""


class Queued(NamedTuple):
    message: int
    queued_at: float
    """0 once it is hurried."""
    characters_read: int
    failures: int
    reader: str
    endpoint: str
    size: int


class ExtractionQueue:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, partition: int, rows: Iterable[StoredMessage], reader: str = "", endpoint: str = "") -> None:
        sql = """INSERT INTO extraction_queue (message, owner, queued_at, reader, endpoint, size)
            VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
        now = time.time()
        self._db.execute_many(
            sql, [(row.key, partition, now, reader, endpoint, len(row.text.encode())) for row in rows]
        )

    def partitions(self) -> list[int]:
        sql = "SELECT DISTINCT owner FROM extraction_queue WHERE set_aside = 0 ORDER BY owner"
        return [key for (key,) in self._db.query(sql)]

    def front(self, partition: int, limit: int, *, parked_for: str | None = None) -> list[Queued]:
        """The oldest messages first, except that those which failed go behind the rest.

        With `parked_for`, parked ones are left out unless they have that endpoint.
        """
        condition = "" if parked_for is None else f"AND (reader <> '{PARKED}' OR (endpoint <> '' AND endpoint = ?))"
        sql = f"""SELECT {", ".join(Queued._fields)} FROM extraction_queue WHERE owner = ? AND set_aside = 0 {condition}
            ORDER BY failures, message LIMIT ?"""
        return [Queued(*row) for row in self._db.query(sql, partition, *[parked_for] * bool(condition), limit)]

    def elsewhere(self, partition: int, thread: int, limit: int) -> list[int]:
        """The latest of the messages that wait in a partition's other threads, and have not failed."""
        sql = """SELECT message FROM extraction_queue q JOIN messages m ON m.key = q.message
            WHERE q.owner = ? AND m.thread <> ? AND failures = 0 ORDER BY message DESC LIMIT ?"""
        return [key for (key,) in self._db.query(sql, partition, thread, limit)]

    def readers(self) -> set[str]:
        return {reader for (reader,) in self._db.query("SELECT DISTINCT reader FROM extraction_queue")}

    def name_endpoint(self, partition: int, reader: str, endpoint: str) -> None:
        sql = "UPDATE extraction_queue SET endpoint = ? WHERE owner = ? AND reader = ?"
        self._db.query(sql, endpoint, partition, reader)

    def hand_over(self, reader: str, successor: str) -> None:
        self._db.query("UPDATE extraction_queue SET reader = ? WHERE reader = ?", successor, reader)

    def progress(self, messages: Iterable[int]) -> dict[int, int]:
        """How many characters have been read of each message that is still queued."""
        sql = f"SELECT message, characters_read FROM extraction_queue WHERE message IN {among(messages)}"
        return dict(self._db.query(sql))

    def hurry(self, messages: Iterable[int]) -> None:
        """Have these read without waiting for more."""
        self._set("queued_at = 0", messages)

    def park(self, messages: Iterable[int]) -> None:
        self._set(f"reader = '{PARKED}'", messages)

    def advance(self, message: int, characters_read: int) -> None:
        self._set(f"characters_read = {int(characters_read)}, failures = 0", [message])

    def note_failure(self, messages: Iterable[int]) -> None:
        self._set("failures = failures + 1", messages)

    def set_aside(self, messages: Iterable[int]) -> None:
        self._set("set_aside = 1", messages)

    def retry(self, partition: int | None = None) -> None:
        """Queue again what was set aside: a partition's, or anyone's. One more failure sets it aside again."""
        sql = "UPDATE extraction_queue SET set_aside = 0, queued_at = 0 WHERE set_aside = 1"
        self._db.query(f"{sql} AND owner = coalesce(?, owner)", partition)

    def remove(self, messages: Iterable[int]) -> None:
        self._db.query(f"DELETE FROM extraction_queue WHERE message IN {among(messages)}")

    def mark_read(self, messages: Iterable[int]) -> None:
        self._db.query(f"UPDATE messages SET unread = 0 WHERE key IN {among(messages)}")

    def unread(self, partition: int) -> list[int]:
        """The keys of the user's messages that no memory model has read, whether or not they are queued."""
        return [key for (key,) in self._db.query(f"SELECT m.key {_UNREAD} ORDER BY m.key", partition)]

    def drop_partition(self, partition: int) -> None:
        self._db.query("DELETE FROM extraction_queue WHERE owner = ?", partition)

    def _set(self, assignments: str, messages: Iterable[int]) -> None:
        self._db.query(f"UPDATE extraction_queue SET {assignments} WHERE message IN {among(messages)}")
