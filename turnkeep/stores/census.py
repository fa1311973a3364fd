"""Lists users, and counts what they have stored and what is still to be done for them."""

import time
from datetime import UTC, datetime

from turnkeep.errors import UsageError
from turnkeep.results import Stats, User
from turnkeep.stores.database import Database
from turnkeep.stores.embedding_queue import EmbeddingQueue

_UNINDEXED = """SELECT count(*) FROM unindexed_runs r
    JOIN messages m ON m.thread = r.thread AND m.key BETWEEN next_message AND last_message"""


class Census:
    """All counting is left to the database, so it takes no memory here."""

    def __init__(self, db: Database, embedding: EmbeddingQueue | None) -> None:
        self._db, self._embedding = db, embedding

    def users(self, limit: int, before: str | None) -> list[User]:
        """List users, the one with the latest write first, from just after `before`."""
        place = self._db.query("SELECT written_at, key FROM users WHERE user_id = ?", before) if before else [()]
        if not place:
            raise UsageError(f"before is {before!r:.60}, and there is no such user: list again without it")
        older = "AND (written_at, key) < (?, ?)" if before else ""
        sql = f"SELECT user_id, written_at FROM users WHERE parent IS NULL {older} ORDER BY 2 DESC, key DESC LIMIT ?"
        return [User(id, datetime.fromtimestamp(at, UTC)) for id, at in self._db.query(sql, *place[0], limit)]

    def count_users(self) -> int:
        return self._number("SELECT count(*) FROM users WHERE parent IS NULL")

    def stats(self, user: int | None) -> Stats:
        """Count for the user with this key, in all of their partitions, or with None for everyone."""
        partitions = None if user is None else f"(SELECT key FROM users WHERE key = {user:d} OR parent = {user:d})"
        owned = f"owner IN {partitions}" if partitions else "1 = 1"
        sql = f"SELECT count(*), sum(message_count) FROM threads WHERE {owned} AND message_count > 0"
        [(threads, messages)] = self._db.query(sql)
        sql = f"""SELECT count(*) FROM statements
            WHERE {owned} AND latest = 1 AND superseded_at IS NULL AND (valid_until IS NULL OR valid_until > ?)"""
        facts = self._number(sql, time.time())
        sql = f"SELECT count(*), sum(set_aside) FROM extraction_queue WHERE {owned}"
        [(unread, unreadable)] = self._db.query(sql)
        unembedded, refused = self._embedding.counts(partitions) if self._embedding else (0, 0)
        set_aside = int(unreadable or 0) + refused
        backlog = unread - int(unreadable or 0) + unembedded + self._number(f"{_UNINDEXED} WHERE {owned}")
        size = self._db.size() if user is None else self._size_of_messages(user)
        return Stats(threads, int(messages or 0), facts, size, backlog, set_aside)

    def _size_of_messages(self, user: int) -> int:
        sql = f"""SELECT sum({self._db.bytes_of.format("text")} + {self._db.bytes_of.format("extra")})
            FROM messages WHERE thread IN (SELECT key FROM threads WHERE user_key = ?)"""
        return self._number(sql, user)

    def _number(self, sql: str, *values: object) -> int:
        return int(self._db.value(sql, *values) or 0)
