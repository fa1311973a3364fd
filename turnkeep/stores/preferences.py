"""Learned preferences: the value in force is in the key-value store, and its history is in the database."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from langgraph.store.base import BaseStore

from turnkeep.learning.facts import digest
from turnkeep.learning.preferences import Choice, joined, parts_of
from turnkeep.stores.archive import moment
from turnkeep.stores.database import Database, among
from turnkeep.stores.keyvalue import user_namespace
from turnkeep.text import storable

_COLUMNS = "owner, message, stated_at, name, part, value, text, quote"


class Change(NamedTuple):
    key: int
    owner: int
    message: int | None
    stated_at: float
    name: str
    part: str
    value: Any
    text: str = ""
    quote: str = ""

    @classmethod
    def of(cls, choice: Choice, owner: int, message: int, stated_at: float) -> "Change":
        value = None if choice.withdrawn else choice.value
        return cls(0, owner, message, stated_at, choice.name, digest(choice.part), value, choice.text, choice.quote)


class PreferenceSource(NamedTuple):
    key: str
    value: Any
    """For `interests` and `style`, the one item that was stated. None when it was withdrawn."""
    when: datetime
    thread_id: str
    message_id: str


class Preferences:
    """Writers hold the owner's lock."""

    def __init__(self, db: Database, store: BaseStore) -> None:
        self._db = db
        self._store = store

    def choose(self, user_id: str, choice: Choice, owner: int, message: int, stated_at: float) -> None:
        """Record a choice, and put it in force unless a newer one stands."""
        change = Change.of(choice, owner, message, stated_at)
        parts, written_at = self._read(user_id, change.name)
        held, last = parts.get(change.part), self._last(change)
        if choice.withdrawn and not choice.withdraws(held):
            return
        newest = last.stated_at if last else float("-inf")
        if held != (last.value if last else None):  # an application wrote it: that is history too
            newest = newest if held is None else max(newest, written_at)
            self.insert(change._replace(message=None, stated_at=newest, value=held, text="", quote=""))
        self.insert(change)
        if stated_at >= newest and held != change.value:
            self._write(user_id, change.name, {**parts, change.part: change.value})

    def remove(self, user_id: str, changes: Sequence[Change]) -> None:
        """Delete changes, and go back to the value before wherever one of them is still in force."""
        lasts = [self._last(change) for change in {(change.name, change.part): change for change in changes}.values()]
        keys = {change.key for change in changes}
        self._db.query(f"DELETE FROM preference_changes WHERE key IN {among(keys)}")
        for last in lasts:
            if last and last.key in keys and last.message is not None:
                parts, _ = self._read(user_id, last.name)
                if parts.get(last.part) == last.value:
                    before = self._last(last)
                    self._write(user_id, last.name, {**parts, last.part: before.value if before else None})

    def insert(self, change: Change) -> None:
        row = change._replace(value=storable(json.dumps(change.value, ensure_ascii=False, default=str)))
        self._db.query(f"INSERT INTO preference_changes ({_COLUMNS}) VALUES (?,?,?,?,?,?,?,?)", *row[1:])

    def drop_user(self, owner: int) -> None:
        self._db.query("DELETE FROM preference_changes WHERE owner = ?", owner)

    def everything(self, owner: int) -> list[Change]:
        return self._select("owner = ? ORDER BY key", owner)

    def made_in(self, messages: Iterable[int]) -> list[Change]:
        return self._select(f"message IN {among(messages)} ORDER BY key")

    def sources(self, owner: int) -> list[PreferenceSource]:
        sql = """SELECT p.name, value, stated_at, thread_id, message_id FROM preference_changes p
            JOIN messages m ON m.key = p.message JOIN threads t ON t.key = m.thread
            WHERE p.owner = ? ORDER BY stated_at, p.key"""
        return [
            PreferenceSource(name, json.loads(value), moment(at), thread_id, message_id)
            for name, value, at, thread_id, message_id in self._db.query(sql, owner)
        ]

    def _last(self, like: Change) -> Change | None:
        condition = "owner = ? AND name = ? AND part = ? ORDER BY stated_at DESC, key DESC LIMIT 1"
        return next(iter(self._select(condition, like.owner, like.name, like.part)), None)

    def _read(self, user_id: str, name: str) -> tuple[dict[str, Any], float]:
        """A preference's parts, and when it was written."""
        if not (item := self._store.get(user_namespace(user_id, "prefs"), name, refresh_ttl=False)):
            return {}, 0.0
        value = item.value["data"] if item.value.keys() == {"data"} else item.value
        written = item.updated_at if item.updated_at.tzinfo else item.updated_at.replace(tzinfo=UTC)
        return {digest(part): held for part, held in parts_of(name, value).items()}, written.timestamp()

    def _write(self, user_id: str, name: str, parts: dict[str, Any]) -> None:
        if values := [value for value in parts.values() if value is not None]:
            self._store.put(user_namespace(user_id, "prefs"), name, {"data": joined(name, values)}, index=False)
        else:
            self._store.delete(user_namespace(user_id, "prefs"), name)

    def _select(self, condition: str, *values: object) -> list[Change]:
        rows = self._db.query(f"SELECT key, {_COLUMNS} FROM preference_changes WHERE {condition}", *values)
        return [(change := Change(*row))._replace(value=json.loads(change.value)) for row in rows]
