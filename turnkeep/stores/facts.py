"""Stores each statement of a fact, with its place in that fact's history."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, Literal, NamedTuple

from turnkeep.results import Fact
from turnkeep.stores.archive import moment
from turnkeep.stores.database import Database, among
from turnkeep.stores.threads import USER_OF

ID_CHARACTERS = 10

Source = Literal["user", "model", "assistant", ""]
"""Who worded a statement: the user, the memory model, or the assistant in a note. Format 1 did not record it."""

_END_CHARACTERS = 200
_OPENING_CHARACTERS = 500
_LATEST_THREADS = 10
_MOST_TERMS = 24
_FACTS_PER_TERM = 12
_CURRENT = "latest = 1 AND superseded_at IS NULL"


class Statement(NamedTuple):
    """One time that a fact was stated. A fact is the statements that share a `fact_id`."""

    key: int
    partition: int
    fact_id: str
    message: int | None
    stated_at: float
    text: str
    quote: str
    slot: str
    value: str
    negated: int
    adds: int
    weight: int
    replaces: str | None = None
    tentative: int = 0
    speaker: str = ""
    source: Source = "user"
    retracted_at: float | None = None
    latest: int = 1
    superseded_at: float | None = None


class Said(NamedTuple):
    """The opening of an earlier message."""

    key: int
    name: str
    text: str


_COLUMNS = ", ".join(("owner", *Statement._fields[2:]))
_PLACEHOLDERS = ", ".join("?" for _ in Statement._fields[1:])


def digest(*parts: object) -> str:
    """Hash a key, so that no normalised copy of the user's words is stored. Released databases hold these hashes."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


class Facts:
    """Reads and writes statements. A writer must hold the user's lock."""

    def __init__(self, db: Database, terms: Callable[[str], Iterable[str]]) -> None:
        self._db = db
        self._terms = terms

    def insert(self, row: Statement) -> Statement:
        """Add a row as it is, and return it with its key."""
        sql = f"INSERT INTO statements ({_COLUMNS}) VALUES ({_PLACEHOLDERS}) RETURNING key"
        return row._replace(key=self._db.value(sql, *row[1:]))

    def update(self, row: Statement) -> None:
        self._db.query(f"UPDATE statements SET ({_COLUMNS}) = ({_PLACEHOLDERS}) WHERE key = ?", *row[1:], row.key)

    def requote(self, row: Statement, quote: str) -> None:
        self._db.query("UPDATE statements SET quote = ? WHERE key = ?", quote, row.key)

    def relink(self, partition: int, old: str, new: str | None) -> None:
        """Make the statements that replace one fact replace another, or none."""
        sql = "UPDATE statements SET replaces = nullif(?, fact_id) WHERE owner = ? AND replaces = ?"
        self._db.query(sql, new, partition, old)

    def delete(self, keys: Iterable[int]) -> None:
        self._db.query(f"DELETE FROM statements WHERE key IN {among(keys)}")

    def index(self, row: Statement) -> None:
        """Let `bearing_on` find a fact by the words of this statement."""
        rows = [(row.partition, digest(term), row.fact_id) for term in set(self._terms(f"{row.speaker} {row.text}"))]
        self._db.execute_many("INSERT INTO fact_terms VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def reindex(self, partition: int, fact_id: str) -> None:
        self._db.query("DELETE FROM fact_terms WHERE owner = ? AND fact_id = ?", partition, fact_id)
        for row in {row.text: row for row in self.stating(partition, fact_id)}.values():
            self.index(row)

    def free_id(self, partition: int, origin: object) -> str:
        """An id that none of the user's facts has. The same `origin` gives the same id in any database."""
        ids = (digest(origin, attempt)[:ID_CHARACTERS] for attempt in count())
        return next(fact_id for fact_id in ids if not self.stating(partition, fact_id))

    def drop_partition(self, partition: int) -> None:
        for table in ("statements", "fact_terms"):
            self._db.query(f"DELETE FROM {table} WHERE owner = ?", partition)

    def everything(self, partition: int) -> list[Statement]:
        return self._select("owner = ? ORDER BY key", partition)

    def stating(self, partition: int, fact_id: str) -> list[Statement]:
        """A fact's statements, oldest first."""
        return self._select("owner = ? AND fact_id = ? ORDER BY stated_at, key", partition, fact_id)

    def made_in(self, messages: Iterable[int]) -> list[Statement]:
        return self._select(f"message IN {among(messages)} ORDER BY key")

    def outdated_quotes(self, messages: Iterable[int]) -> list[tuple[int, str]]:
        """The words in these messages whose fact has since become history, each with its message."""
        sql = f"""SELECT s.message, s.quote FROM statements s
            JOIN statements f ON f.owner = s.owner AND f.fact_id = s.fact_id AND f.latest = 1
            WHERE s.message IN {among(messages)} AND s.quote <> '' AND f.superseded_at IS NOT NULL ORDER BY s.key"""
        return [(message, quote) for message, quote in self._db.query(sql)]

    def from_format_1(self, partition: int) -> list[Statement]:
        return self._select("owner = ? AND source = ''", partition)

    def in_slot(self, partition: int, slot: str) -> list[Statement]:
        return self._select("owner = ? AND slot = ?", partition, slot)

    def lasting_past(self, partition: int, slot: str, at: float) -> list[Statement]:
        """The latest statement of each fact in a slot that had not been superseded by then."""
        latest = "owner = ? AND slot = ? AND latest = 1 AND superseded_at"
        return self._select(f"{latest} IS NULL", partition, slot) + self._select(f"{latest} > ?", partition, slot, at)

    def replacing(self, partition: int, slot: str) -> list[Statement]:
        """The statements that are linked to a fact in this slot as its replacement."""
        ids = "SELECT fact_id FROM statements WHERE owner = ? AND slot = ?"
        return self._select(f"owner = ? AND replaces IN ({ids})", partition, partition, slot)

    def was_affirmed(self, denial: Statement) -> bool:
        sql = "SELECT 1 FROM statements WHERE owner = ? AND slot = ? AND value = ? AND negated = 0 AND speaker = ?"
        return bool(self._db.query(f"{sql} LIMIT 1", denial.partition, denial.slot, denial.value, denial.speaker))

    def sole_name(self, partition: int) -> str:
        """The name on all the messages that stated the user's facts. Empty unless they have one in common."""
        sql = """SELECT DISTINCT coalesce(m.name, '') FROM statements s JOIN messages m ON m.key = s.message
            WHERE s.owner = ? AND s.source <> 'assistant' LIMIT 2"""
        names = self._db.query(sql, partition)
        return str(names[0][0]) if len(names) == 1 else ""

    def texts_of(self, messages: Iterable[int]) -> dict[int, str]:
        return dict(self._db.query(f"SELECT key, text FROM messages WHERE key IN {among(messages)}"))

    def said_before(self, thread: int, message: int, limit: int) -> list[Said]:
        """The user's messages before this one in its thread, newest first."""
        sql = f"""SELECT key, coalesce(name, ''), substr(text, 1, {_OPENING_CHARACTERS}) FROM messages
            WHERE thread = ? AND key < ? AND role = 'user' AND status = 'standing' ORDER BY key DESC LIMIT ?"""
        return [Said(*row) for row in self._db.query(sql, thread, message, limit)]

    def said_lately(self, partition: int, thread: int | None, limit: int) -> list[tuple[int, float, str]]:
        """The key, time and opening of a user's last messages, newest first: in one thread, or the few used last."""
        sql = f"SELECT key FROM threads WHERE owner = ? ORDER BY updated_at DESC, key DESC LIMIT {_LATEST_THREADS}"
        threads = [key for (key,) in self._db.query(sql, partition)] if thread is None else [thread]
        sql = f"""SELECT key, created_at, substr(text, 1, {_OPENING_CHARACTERS}) FROM messages
            WHERE thread = ? AND role = 'user' AND status = 'standing' ORDER BY key DESC LIMIT ?"""
        return sorted((tuple(row) for key in threads for row in self._db.query(sql, key, limit)), reverse=True)[:limit]

    def listed(self, partition: int, *, history: bool, fact_id: str | None = None) -> list[Fact]:
        """A user's facts, oldest first."""
        sql = f"""SELECT fact_id, s.text, quote, thread_id, message_id, stated_at, superseded_at, speaker, source
            FROM statements s LEFT JOIN messages m ON m.key = s.message LEFT JOIN threads t ON t.key = m.thread
            WHERE s.owner = ? AND {"latest = 1" if history else _CURRENT}
            {"AND fact_id = ?" if fact_id else ""} ORDER BY stated_at, s.key"""
        rows = self._db.query(sql, partition, *([fact_id] if fact_id else []))
        return [_fact(*row) for row in rows]

    def foremost(self, partition: int, limit: int) -> list[Statement]:
        """Current facts: the weightiest first, then the most recent."""
        order = "ORDER BY weight DESC, stated_at DESC, key DESC LIMIT ?"
        return self._select(f"owner = ? AND {_CURRENT} {order}", partition, limit)

    def bearing_on(self, partition: int, text: str, limit: int) -> list[Statement]:
        """Current facts that share terms with a text, best first. A rare term counts for more."""
        ends = f"{text[:_END_CHARACTERS]} {text[_END_CHARACTERS:][-_END_CHARACTERS:]}"
        if not (terms := list(dict.fromkeys(self._terms(ends)))):
            return []
        terms = terms[: _MOST_TERMS // 2] + terms[_MOST_TERMS // 2 :][-_MOST_TERMS // 2 :]
        one = f"SELECT term, fact_id FROM fact_terms WHERE owner = ? AND term = ? LIMIT {_FACTS_PER_TERM}"
        sql = " UNION ALL ".join([f"SELECT * FROM ({one}) AS hits"] * len(terms))
        hits = self._db.query(sql, *(value for term in terms for value in (partition, digest(term))))
        spread = Counter(term for term, _ in hits)
        scores: dict[str, float] = {}
        for term, fact_id in hits:
            scores[fact_id] = scores.get(fact_id, 0) + 1 / spread[term]
        if not (best := sorted(scores, key=lambda fact_id: -scores[fact_id])[: 4 * limit]):
            return []
        rows = self._select(f"owner = ? AND latest = 1 AND fact_id IN ({','.join('?' * len(best))})", partition, *best)
        rows = [row for row in rows if row.superseded_at is None]
        return sorted(rows, key=lambda row: (scores[row.fact_id], row.weight, row.stated_at), reverse=True)[:limit]

    def stated_before(self, before: float, partition: int | None) -> list[tuple[str, str]]:
        """The user id and fact id of older facts: anyone's, or those in any space of `partition`'s user."""
        sql = """SELECT u.user_id, fact_id FROM statements JOIN users p ON p.key = owner
            JOIN users u ON u.key = coalesce(p.parent, p.key) WHERE latest = 1 AND stated_at < ?"""
        if partition is None:
            return sorted(self._db.query(sql, before))
        spaces = f"SELECT {USER_OF} UNION ALL SELECT key FROM users WHERE parent = {USER_OF} AND private = 0"
        return sorted(self._db.query(f"{sql} AND owner IN ({spaces})", before, partition, partition))

    def _select(self, condition: str, *values: object) -> list[Statement]:
        rows = self._db.query(f"SELECT key, {_COLUMNS} FROM statements WHERE {condition}", *values)
        return [Statement(*row) for row in rows]


def _fact(*row: Any) -> Fact:
    fact_id, text, quote, thread_id, message_id, stated_at, superseded_at, speaker, source = row
    times = moment(stated_at), None if superseded_at is None else moment(superseded_at)
    return Fact(fact_id, text, quote, thread_id, message_id, *times, speaker or None, source == "assistant")
