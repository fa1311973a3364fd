"""Stores the history of learned preferences. The values in force are in the key-value store."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from turnkeep.stores.archive import moment
from turnkeep.stores.database import Database, among
from turnkeep.stores.threads import USER_OF
from turnkeep.text import storable

_COLUMNS = "owner, message, stated_at, name, part, value, text, quote"


class Change(NamedTuple):
    key: int
    partition: int
    message: int | None
    stated_at: float
    name: str
    part: str
    value: Any
    text: str = ""
    quote: str = ""


class PreferenceSource(NamedTuple):
    key: str
    value: Any
    """For `interests` and `style`, the one item that was stated. None when it was withdrawn."""
    when: datetime
    thread_id: str
    message_id: str


class Origin(NamedTuple):
    """Where a learned value was stated."""

    name: str
    value: Any
    speaker: str
    space: str


class PreferenceChanges:
    """Reads and writes changes. They are the user's, whichever space `partition` names. A writer must hold the lock."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def insert(self, change: Change) -> None:
        row = change._replace(value=storable(json.dumps(change.value, ensure_ascii=False, default=str)))
        self._db.query(f"INSERT INTO preference_changes ({_COLUMNS}) VALUES ({USER_OF},?,?,?,?,?,?,?)", *row[1:])

    def delete(self, keys: Iterable[int]) -> None:
        self._db.query(f"DELETE FROM preference_changes WHERE key IN {among(keys)}")

    def user_id(self, partition: int) -> str:
        return str(self._db.value(f"SELECT user_id FROM users WHERE key = {USER_OF}", partition))

    def drop_partition(self, partition: int) -> None:
        self._db.query("DELETE FROM preference_changes WHERE owner = ?", partition)

    def everything(self, partition: int) -> list[Change]:
        return self._select(f"owner = {USER_OF} ORDER BY key", partition)

    def made_in(self, messages: Iterable[int]) -> list[Change]:
        return self._select(f"message IN {among(messages)} ORDER BY key")

    def by_hand(self, partition: int, quote: str) -> list[Change]:
        """The changes that came with a fact added by hand."""
        return self._select(f"owner = {USER_OF} AND message IS NULL AND quote = ? ORDER BY key", partition, quote)

    def last_speaker(self, partition: int, name: str) -> str | None:
        """The name on the message that last set a preference: empty if it has none, and None if no message did."""
        sql = f"""SELECT coalesce(m.name, '') FROM preference_changes p JOIN messages m ON m.key = p.message
            WHERE owner = {USER_OF} AND p.name = ? ORDER BY stated_at DESC, p.key DESC LIMIT 1"""
        speaker: str | None = self._db.value(sql, partition, name)
        return speaker

    def sources(self, partition: int) -> list[PreferenceSource]:
        sql = f"""SELECT p.name, value, stated_at, thread_id, message_id FROM preference_changes p
            JOIN messages m ON m.key = p.message JOIN threads t ON t.key = m.thread
            WHERE p.owner = {USER_OF} ORDER BY stated_at, p.key"""
        return [
            PreferenceSource(name, json.loads(value), moment(at), thread_id, message_id)
            for name, value, at, thread_id, message_id in self._db.query(sql, partition)
        ]

    def origins(self, user_id: str, space: str) -> list[Origin]:
        """The latest learned values that came from a named speaker or from outside a space, newest first."""
        sql = """SELECT p.name, value, coalesce(m.name, ''), coalesce(t.space, '') FROM preference_changes p
            LEFT JOIN messages m ON m.key = p.message LEFT JOIN threads t ON t.key = m.thread
            WHERE p.owner = (SELECT key FROM users WHERE user_id = ?) AND quote <> ''
            AND (m.name <> '' OR coalesce(t.space, '') <> ?) AND NOT EXISTS (
                SELECT 1 FROM preference_changes later WHERE later.owner = p.owner AND later.name = p.name
                AND later.part = p.part AND (later.stated_at, later.key) > (p.stated_at, p.key)
            ) ORDER BY stated_at DESC, p.key DESC"""
        return [Origin(name, json.loads(value), *rest) for name, value, *rest in self._db.query(sql, user_id, space)]

    def last(self, like: Change) -> Change | None:
        """The latest change to the same part of the same preference."""
        condition = f"owner = {USER_OF} AND name = ? AND part = ? ORDER BY stated_at DESC, key DESC LIMIT 1"
        return next(iter(self._select(condition, like.partition, like.name, like.part)), None)

    def _select(self, condition: str, *values: object) -> list[Change]:
        rows = self._db.query(f"SELECT key, {_COLUMNS} FROM preference_changes WHERE {condition}", *values)
        return [(change := Change(*row))._replace(value=json.loads(change.value)) for row in rows]
