"""Users, the partitions of their memory, and their threads.

A partition is one space of a user, or one private thread. Passages, vectors and facts are filed under its key, in
the column `owner`, so no search can see across two. The default space's key also stands for the user.
"""

import time
import uuid
from collections.abc import Callable
from typing import NamedTuple

from turnkeep.errors import OwnershipError, UsageError
from turnkeep.limits import MAX_ID_CHARACTERS
from turnkeep.stores.database import Database


class Prefix(NamedTuple):
    """What a thread's system message shows of the user until the next cut."""

    facts: int
    """The standing facts up to this key. -1 until a turn has chosen."""
    profile: int
    """The profile's version, or 0."""
    tokens: int


class StoredThread(NamedTuple):
    key: int
    partition: int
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
    next_cut: int
    """The key at which the window is expected to start after its next cut, or 0."""
    prepared_summary: str
    """The `model_summary` that was written ahead for that cut."""
    prepared_end: int
    """`prepared_summary` covers the messages with a smaller key. 0 until it is written."""
    learns: int
    """0 if its last turn had `learn=False`, which then holds for edits between turns too."""
    prefix_facts: int
    prefix_profile: int
    prefix_tokens: int
    final_result: int
    """The key of the latest tool result with which a turn ended normally, or 0."""

    @property
    def prefix(self) -> Prefix:
        return Prefix(self.prefix_facts, self.prefix_profile, self.prefix_tokens)


class Partition(NamedTuple):
    key: int
    space: str
    private: int


USER_OF = "(SELECT coalesce(parent, key) FROM users WHERE key = ?)"
"""SQL for the key of the user whom a partition belongs to."""

RESERVED = 253_370_851_200
"""The `updated_at` of an empty thread that only keeps an expired one's place. It is too late ever to expire."""

_MOST_CLOCK_DRIFT = 3600  # a later time is a wrong date in an import, which new messages should not follow
_STORED_AS = {"model_summary": "settled_summary", "model_summary_end": "settled_before"}
_UNPREPARED = "next_cut = 0, prepared_summary = '', prepared_end = 0"
_SELECT = """SELECT t.key, owner, thread_id, user_id, created_at, updated_at, window_start, instructions,
    summary, settled_summary, settled_before, title, metadata, t.space, t.private, message_count,
    next_cut, prepared_summary, prepared_end, learns, prefix_facts, prefix_profile, prefix_tokens, final_result
    FROM threads t JOIN users u ON u.key = t.user_key"""


class Threads:
    def __init__(self, db: Database, earlier_owner: Callable[[str], str | None] = lambda thread_id: None) -> None:
        """`earlier_owner` names the user of a thread that an application began before it used turnkeep."""
        self._db, self._earlier_owner = db, earlier_owner

    def partition(self, user_id: str, space: str = "") -> int | None:
        """The key of a user's space, or None if they have nothing there."""
        key: int | None = self._db.value("SELECT key FROM users WHERE user_id = ?", user_id)
        sql = "SELECT key FROM users WHERE parent = ? AND private = 0 AND space = ?"
        return self._db.value(sql, key, space) if key and space else key

    def partitions(self, user_id: str, *, private: bool = True) -> list[Partition]:
        """A user's spaces, the default one first, and with `private` their private threads too."""
        if (user := self.partition(user_id)) is None:
            return []
        sql = "SELECT key, space, private FROM users WHERE parent = ? AND private <= ? ORDER BY key"
        return [Partition(user, "", 0), *map(Partition._make, self._db.query(sql, user, int(private)))]

    def spaces(self, user_id: str) -> list[str]:
        return list(dict.fromkeys(partition.space for partition in self.partitions(user_id)))

    def user_of(self, partition: int) -> int | None:
        """The key of the user whom a partition belongs to."""
        user: int | None = self._db.value(f"SELECT {USER_OF}", partition)
        return user

    def all_partitions(self) -> list[int]:
        return [key for (key,) in self._db.query("SELECT key FROM users")]

    def lock_user(self, user_id: str) -> int:
        """Create the user if need be, note the time, and hold off their other writers until this transaction ends.

        Every write of a user's data starts with this or `lock_partition`, so one user's keys commit in order.
        """
        sql = "UPDATE users SET written_at = ? WHERE user_id = ? RETURNING key"
        while (key := self._db.value(sql, time.time(), user_id)) is None:
            self._db.query("INSERT INTO users (user_id) VALUES (?) ON CONFLICT DO NOTHING", user_id)
        return int(key)

    def lock_space(self, user_id: str, space: str, *, private: bool = False) -> int:
        """Like `lock_user`, and return the key of a space, or of a new partition for a private thread in it."""
        user = self.lock_user(user_id)
        if not private and (known := self.partition(user_id, space)):
            return known
        unique = uuid.uuid4().hex.ljust(MAX_ID_CHARACTERS + 1)  # too long to be any user's id
        sql = "INSERT INTO users (user_id, parent, space, private) VALUES (?, ?, ?, ?) RETURNING key"
        return int(self._db.value(sql, unique, user, space, int(private)))

    def lock_known_user(self, user_id: str) -> int | None:
        """Like `lock_user`, but a user who is not stored stays so."""
        key: int | None = self._db.value(f"SELECT key FROM users WHERE user_id = ? {self._db.locking_rows}", user_id)
        return key

    def lock_partition(self, partition: int) -> int | None:
        """Like `lock_user`, by key. Returns the user's revision, or None if they were forgotten."""
        sql = f"SELECT revision FROM users WHERE key = {USER_OF} {self._db.locking_rows}"
        revision: int | None = self._db.value(sql, partition)
        return revision

    def lock_owner_of(self, thread_id: str) -> None:
        """Like `lock_user`, for whoever owns a thread, if anyone does."""
        self._lock_owner_where("thread_id = ?", thread_id)

    def revision(self, partition: int) -> int | None:
        revision: int | None = self._db.value(f"SELECT revision FROM users WHERE key = {USER_OF}", partition)
        return revision

    def changes(self, partition: int) -> tuple[int | None, int]:
        """The user's revision as two counts: of all other changes, and of the times that only threads expired."""
        rows = self._db.query(f"SELECT revision - expiries, expiries FROM users WHERE key = {USER_OF}", partition)
        return (rows[0][0], rows[0][1]) if rows else (None, 0)

    def revise(self, partition: int, *, threads_expired: bool = False) -> None:
        """Tell every cache and all work in flight, in any process, that what they hold of this user is stale."""
        sql = f"UPDATE users SET revision = revision + 1, expiries = expiries + ? WHERE key = {USER_OF}"
        self._db.query(sql, int(threads_expired), partition)
        self._db.query(f"UPDATE threads SET {_UNPREPARED} WHERE user_key = {USER_OF} AND next_cut > 0", partition)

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

    def claim(self, user_id: str, thread_id: str, space: str | None = None, private: bool = False) -> StoredThread:
        """The user's thread, begun now if nobody has it yet. One that exists must be as the arguments ask."""
        while not (thread := self.find(user_id, thread_id)):
            with self._db.transaction():
                user, now = self.lock_user(user_id), time.time()
                sql = """INSERT INTO threads (owner, user_key, thread_id, space, private, created_at, updated_at)
                    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING key"""
                key = self._db.value(sql, user, user, thread_id, space or "", int(private), now, now)
                if key and (space or private):
                    partition = self.lock_space(user_id, space or "", private=private)
                    self._db.query("UPDATE threads SET owner = ? WHERE key = ?", partition, key)
                if thread := self.find(user_id, thread_id):  # if another user won the race, this rolls back
                    break
        check_space(thread, space)
        if private and not thread.private:
            raise UsageError(f"thread {thread_id!r} did not begin as private, and cannot become so: begin a new one")
        return (
            self.update(thread, created_at=(now := time.time()), updated_at=now)
            if thread.updated_at == RESERVED
            else thread
        )

    def reserve(self, expired: StoredThread) -> None:
        """Keep a deleted thread's id in its space, and private if it was, for a client that goes on without saying."""
        if expired.space or expired.private:
            self.update(
                self.claim(expired.user_id, expired.id, expired.space, bool(expired.private)), updated_at=RESERVED
            )

    def in_partition(self, partition: int) -> list[StoredThread]:
        """A partition's threads, most recently used first."""
        return self._select("WHERE owner = ? ORDER BY updated_at DESC, t.key DESC", partition)

    def keys_of(self, partition: int) -> list[int]:
        return [key for (key,) in self._db.query("SELECT key FROM threads WHERE owner = ?", partition)]

    def page(self, partition: int, space: str, limit: int, before: StoredThread | None) -> list[StoredThread]:
        """List a space's threads that have messages, most recently used first, from just after `before`."""
        older, place = ("AND (updated_at, t.key) < (?, ?)", (before.updated_at, before.key)) if before else ("", ())
        order = "ORDER BY updated_at DESC, t.key DESC LIMIT ?"
        return self._select(
            f"WHERE user_key = {USER_OF} AND t.space = ? AND message_count > 0 {older} {order}",
            partition,
            space,
            *place,
            limit,
        )

    def idle_since(self, moment: float, partition: int | None = None) -> list[StoredThread]:
        if partition is None:
            return self._select("WHERE updated_at < ?", moment)
        return self._select(f"WHERE updated_at < ? AND user_key = {USER_OF}", moment, partition)

    def update(self, thread: StoredThread, **columns: str | float) -> StoredThread:
        assignments = ", ".join(f"{_STORED_AS.get(column, column)} = ?" for column in columns)
        self._db.query(f"UPDATE threads SET {assignments} WHERE key = ?", *columns.values(), thread.key)
        return thread._replace(**columns)  # type: ignore[arg-type]

    def call_off_cut(self, key: int) -> None:
        """Withdraw the request for a prepared summary, unless that is written already."""
        self._db.query("UPDATE threads SET next_cut = 0 WHERE key = ? AND prepared_end = 0", key)

    def now(self, partition: int) -> float:
        """The time for a user's new message: never before their last, in case the clock has gone back."""
        sql = "SELECT max(updated_at) FROM threads WHERE owner = ? AND updated_at < ? AND has_messages = 1"
        now = time.time()
        return max(now, float(self._db.value(sql, partition, now + _MOST_CLOCK_DRIFT) or 0))

    def was_forgotten(self, key: int) -> bool:
        return bool(self._db.query("SELECT 1 FROM threads WHERE key = ? AND owner IS NULL", key))

    def forget(self, key: int) -> None:
        sql = f"""UPDATE threads SET owner = NULL, user_key = NULL, thread_id = NULL,
            summary = '', settled_summary = '', {_UNPREPARED},
            title = '', metadata = '', space = '', message_count = 0, created_at = 0, updated_at = 0 WHERE key = ?"""
        self._db.query(sql, key)

    def forget_partition(self, partition: int) -> None:
        self._db.query("DELETE FROM users WHERE key = ?", partition)

    def _lock_owner_where(self, condition: str, value: object) -> None:
        if locking := self._db.locking_rows:
            user = f"SELECT user_key FROM threads WHERE {condition}"
            self._db.query(f"SELECT 1 FROM users WHERE key = ({user}) {locking}", value)

    def _select(self, condition: str, *values: object) -> list[StoredThread]:
        return [StoredThread(*row) for row in self._db.query(f"{_SELECT} {condition}", *values)]


def check_space(thread: StoredThread, space: str | None) -> None:
    if space is not None and space != thread.space:
        where = f"the space {thread.space!r}" if thread.space else "the default space"
        raise UsageError(f"thread {thread.id!r} began in {where}, and stays there: leave out space, or begin a new one")
