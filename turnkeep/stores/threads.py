"""Users and their threads. An `owner` is a user's integer key."""

import time
from collections.abc import Callable
from typing import NamedTuple

from turnkeep.errors import OwnershipError
from turnkeep.stores.database import Database


class StoredThread(NamedTuple):
    key: int
    owner: int
    id: str
    user_id: str
    created_at: float
    updated_at: float
    window_start: int
    instructions: int
    summary: str
    model_summary: str
    """`summary` without the extracts that stand in while the memory model fails."""
    model_summary_end: int
    """`model_summary` covers the messages with a smaller key."""
    title: str
    metadata: str
    """A JSON object, or empty."""
    space: str
    private: int
    message_count: int
    """How many active messages it had when it was read."""


_MOST_CLOCK_DRIFT = 3600  # a later time is a wrong date in an import, which new messages should not follow
_STORED_AS = {"model_summary": "settled_summary", "model_summary_end": "settled_before"}
_SELECT = """SELECT t.key, owner, thread_id, user_id, created_at, updated_at, window_start, instructions,
    summary, settled_summary, settled_before, title, metadata, space, private, message_count
    FROM threads t JOIN users u ON u.key = t.owner"""


class Threads:
    def __init__(self, db: Database, earlier_owner: Callable[[str], str | None] = lambda thread_id: None) -> None:
        """`earlier_owner` names the user of a thread that an application began before it used turnkeep."""
        self._db, self._earlier_owner = db, earlier_owner

    def owner(self, user_id: str) -> int | None:
        key: int | None = self._db.value("SELECT key FROM users WHERE user_id = ?", user_id)
        return key

    def owners(self) -> list[int]:
        return [key for (key,) in self._db.query("SELECT key FROM users")]

    def lock_user(self, user_id: str) -> int:
        """Create the user if need be, and hold off their other writers until this transaction ends.

        Every write of a user's data starts with this or `lock_owner`, so one user's keys commit in order.
        """
        sql = f"SELECT key FROM users WHERE user_id = ? {self._db.locking_rows}"
        while (key := self._db.value(sql, user_id)) is None:
            self._db.query("INSERT INTO users (user_id) VALUES (?) ON CONFLICT DO NOTHING", user_id)
        return int(key)

    def lock_known_user(self, user_id: str) -> int | None:
        """Like `lock_user`, but a user who is not stored stays so."""
        key: int | None = self._db.value(f"SELECT key FROM users WHERE user_id = ? {self._db.locking_rows}", user_id)
        return key

    def lock_owner(self, owner: int) -> int | None:
        """Like `lock_user`, by key. Returns the user's revision, or None if they were forgotten."""
        sql = f"SELECT revision FROM users WHERE key = ? {self._db.locking_rows}"
        revision: int | None = self._db.value(sql, owner)
        return revision

    def lock_owner_of(self, thread_id: str) -> None:
        """Like `lock_user`, for whoever owns a thread, if anyone does."""
        self._lock_owner_where("thread_id = ?", thread_id)

    def revision(self, owner: int) -> int | None:
        revision: int | None = self._db.value("SELECT revision FROM users WHERE key = ?", owner)
        return revision

    def revise(self, owner: int) -> None:
        """Tell every cache and all work in flight, in any process, that what they hold of this user is stale."""
        self._db.query("UPDATE users SET revision = revision + 1 WHERE key = ?", owner)

    def by_id(self, thread_id: str) -> StoredThread | None:
        """A thread, whoever owns it."""
        return next(iter(self._select("WHERE thread_id = ?", thread_id)), None)

    def by_key(self, key: int) -> StoredThread | None:
        return next(iter(self._select("WHERE t.key = ?", key)), None)

    def locked(self, key: int) -> StoredThread | None:
        """A thread as it is once its owner is locked."""
        self._lock_owner_where("key = ?", key)
        return self.by_key(key)

    def find(self, user_id: str, thread_id: str) -> StoredThread | None:
        """The user's thread, or None if they have yet to begin it. Raises if it is another user's."""
        thread = self.by_id(thread_id)
        if (thread.user_id if thread else self._earlier_owner(thread_id)) not in (None, user_id):
            raise OwnershipError(f"thread {thread_id!r} belongs to another user: choose another thread_id")
        return thread

    def claim(self, user_id: str, thread_id: str) -> StoredThread:
        """The user's thread, begun now if nobody has it yet."""
        while not (thread := self.find(user_id, thread_id)):
            with self._db.transaction():
                sql = """INSERT INTO threads (owner, thread_id, created_at, updated_at) VALUES (?, ?, ?, ?)
                    ON CONFLICT DO NOTHING"""
                self._db.query(sql, self.lock_user(user_id), thread_id, now := time.time(), now)
                if thread := self.find(user_id, thread_id):  # if another user won the race, this rolls back
                    break
        return thread

    def for_user(self, owner: int) -> list[StoredThread]:
        """Most recently used first."""
        return self._select("WHERE owner = ? ORDER BY updated_at DESC, t.key DESC", owner)

    def page(self, owner: int, limit: int, before: StoredThread | None) -> list[StoredThread]:
        """List the threads that have messages, most recently used first, from just after `before`."""
        older, place = ("AND (updated_at, t.key) < (?, ?)", (before.updated_at, before.key)) if before else ("", ())
        order = "ORDER BY updated_at DESC, t.key DESC LIMIT ?"
        return self._select(f"WHERE owner = ? AND message_count > 0 {older} {order}", owner, *place, limit)

    def idle_since(self, moment: float, owner: int | None = None) -> list[StoredThread]:
        if owner is None:
            return self._select("WHERE updated_at < ?", moment)
        return self._select("WHERE updated_at < ? AND owner = ?", moment, owner)

    def update(self, thread: StoredThread, **columns: str | float) -> StoredThread:
        assignments = ", ".join(f"{_STORED_AS.get(column, column)} = ?" for column in columns)
        self._db.query(f"UPDATE threads SET {assignments} WHERE key = ?", *columns.values(), thread.key)
        return thread._replace(**columns)  # type: ignore[arg-type]

    def now(self, owner: int) -> float:
        """The time for a user's new message: never before their last, in case the clock has gone back."""
        sql = "SELECT max(updated_at) FROM threads WHERE owner = ? AND updated_at < ? AND has_messages = 1"
        now = time.time()
        return max(now, float(self._db.value(sql, owner, now + _MOST_CLOCK_DRIFT) or 0))

    def was_forgotten(self, key: int) -> bool:
        return bool(self._db.query("SELECT 1 FROM threads WHERE key = ? AND owner IS NULL", key))

    def forget(self, key: int) -> None:
        sql = """UPDATE threads SET owner = NULL, thread_id = NULL, summary = '', settled_summary = '',
            title = '', metadata = '', space = '', message_count = 0, created_at = 0, updated_at = 0 WHERE key = ?"""
        self._db.query(sql, key)

    def forget_user(self, owner: int) -> None:
        self._db.query("DELETE FROM users WHERE key = ?", owner)

    def _lock_owner_where(self, condition: str, value: object) -> None:
        if locking := self._db.locking_rows:
            owner = f"SELECT owner FROM threads WHERE {condition}"
            self._db.query(f"SELECT 1 FROM users WHERE key = ({owner}) {locking}", value)

    def _select(self, condition: str, *values: object) -> list[StoredThread]:
        return [StoredThread(*row) for row in self._db.query(f"{_SELECT} {condition}", *values)]
