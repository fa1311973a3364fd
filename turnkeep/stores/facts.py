"""Stores each statement of a fact. Their times decide which facts are current, whatever order they arrive in."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from turnkeep.results import Fact
from turnkeep.stores.archive import moment
from turnkeep.stores.database import Database, among

ID_CHARACTERS = 10

_END_CHARACTERS = 200
_MOST_TERMS = 24
_FACTS_PER_TERM = 12
_COLUMNS = "owner, fact_id, message, stated_at, text, quote, slot, value, negated, adds, weight, replaces"
_CURRENT = "latest = 1 AND superseded_at IS NULL"
_LATER = "s.owner = statements.owner AND (s.stated_at, s.key) > (statements.stated_at, statements.key)"
_RIVAL = """s.slot = statements.slot AND (s.value = statements.value
    OR s.negated + s.adds + statements.negated + statements.adds = 0
    OR (s.negated = 1 AND s.value = '') OR (statements.negated = 1 AND statements.value = ''))"""
_SUPERSEDED_AT = f"""(SELECT min(stated_at) FROM (
    SELECT stated_at FROM (
        SELECT s.stated_at FROM statements s WHERE {_LATER} AND {_RIVAL} ORDER BY s.stated_at LIMIT 1
    ) AS rival
    UNION ALL SELECT s.stated_at FROM statements s WHERE {_LATER} AND s.replaces = statements.fact_id
) AS endings)"""


class Statement(NamedTuple):
    key: int
    owner: int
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
    superseded_at: float | None = None


def digest(*parts: object) -> str:
    """Hash a key, so that no normalised copy of the user's words is stored. Released databases hold these hashes."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


class Facts:
    """Reads and writes statements. A writer must hold the owner's lock."""

    def __init__(self, db: Database, terms: Callable[[str], Iterable[str]]) -> None:
        self._db = db
        self._terms = terms

    def record(self, row: Statement, origin: object) -> str:
        """Add a statement and return its fact's id. A new fact keeps the row's id, or takes one from `origin`."""
        known = self.id_of(row)
        fact_id = known or self._free_id(row, origin)
        row = row._replace(fact_id=fact_id, replaces=None if row.replaces == fact_id else row.replaces)
        self._db.query(f"INSERT INTO statements ({_COLUMNS}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", *row[1:-1])
        self._index(row)
        if known:
            self._elect(row.owner, fact_id)
        self._settle(row.owner, "slot = ? AND superseded_at IS NULL", row.slot)
        ended_later = "slot = ? AND superseded_at > ? AND stated_at <= ?"
        self._settle(row.owner, ended_later, row.slot, row.stated_at, row.stated_at)
        if row.replaces:
            self._settle(row.owner, "fact_id = ?", row.replaces)
        return fact_id

    def id_of(self, row: Statement) -> str | None:
        """The fact that a statement repeats, if any."""
        same = "SELECT fact_id FROM statements WHERE owner = ? AND slot = ? AND value = ? AND negated = ? LIMIT 1"
        fact_id: str | None = self._db.value(same, row.owner, row.slot, row.value, row.negated)
        return fact_id

    def link(self, row: Statement, replaces: str) -> None:
        """Make a recorded statement supersede another fact."""
        if replaces != row.fact_id and not row.replaces:
            self._db.query("UPDATE statements SET replaces = ? WHERE key = ?", replaces, row.key)
            self._settle(row.owner, "fact_id = ?", replaces)

    def requote(self, row: Statement, quote: str) -> None:
        self._db.query("UPDATE statements SET quote = ? WHERE key = ?", quote, row.key)

    def remove(self, owner: int, rows: Sequence[Statement]) -> None:
        """Leave things as if these statements had never been made."""
        self._db.query(f"DELETE FROM statements WHERE key IN {among(row.key for row in rows)}")
        replaced: dict[str, str | None] = {row.fact_id: row.replaces for row in rows if row.replaces}
        for fact_id in {row.fact_id for row in rows}:
            self._db.query("DELETE FROM fact_terms WHERE owner = ? AND fact_id = ?", owner, fact_id)
            if left := self.stating(owner, fact_id):
                for row in {row.text: row for row in left}.values():
                    self._index(row)
                self._db.query("UPDATE statements SET latest = 1 WHERE key = ?", left[-1].key)
            else:  # close the gap in a chain of corrections
                earlier = replaced.get(fact_id)
                sql = "UPDATE statements SET replaces = nullif(?, fact_id) WHERE owner = ? AND replaces = ?"
                self._db.query(sql, earlier, owner, fact_id)
                replaced = {later: earlier if old == fact_id else old for later, old in replaced.items()}
        for slot in {row.slot for row in rows}:
            self._settle(owner, "slot = ?", slot)
        for fact_id in {row.replaces for row in rows if row.replaces}:
            self._settle(owner, "fact_id = ?", fact_id)

    def drop_user(self, owner: int) -> None:
        for table in ("statements", "fact_terms"):
            self._db.query(f"DELETE FROM {table} WHERE owner = ?", owner)

    def everything(self, owner: int) -> list[Statement]:
        return self._select("owner = ? ORDER BY key", owner)

    def stating(self, owner: int, fact_id: str) -> list[Statement]:
        """A fact's statements, oldest first."""
        return self._select("owner = ? AND fact_id = ? ORDER BY stated_at, key", owner, fact_id)

    def made_in(self, messages: Iterable[int]) -> list[Statement]:
        return self._select(f"message IN {among(messages)} ORDER BY key")

    def listed(self, owner: int, *, history: bool, fact_id: str | None = None) -> list[Fact]:
        """Oldest first."""
        sql = f"""SELECT fact_id, s.text, quote, thread_id, message_id, stated_at, superseded_at FROM statements s
            LEFT JOIN messages m ON m.key = s.message LEFT JOIN threads t ON t.key = m.thread
            WHERE s.owner = ? AND {"latest = 1" if history else _CURRENT}
            {"AND fact_id = ?" if fact_id else ""} ORDER BY stated_at, s.key"""
        rows = self._db.query(sql, owner, *([fact_id] if fact_id else []))
        return [
            Fact(fact, text, quote, thread, message, moment(at), None if ended is None else moment(ended))
            for fact, text, quote, thread, message, at, ended in rows
        ]

    def foremost(self, owner: int, limit: int) -> list[Statement]:
        """Current facts: the weightiest first, then the most recent."""
        order = "ORDER BY weight DESC, stated_at DESC, key DESC LIMIT ?"
        return self._select(f"owner = ? AND {_CURRENT} {order}", owner, limit)

    def bearing_on(self, owner: int, text: str, limit: int) -> list[Statement]:
        """Current facts that share terms with a text, best first. A rare term counts for more."""
        ends = f"{text[:_END_CHARACTERS]} {text[_END_CHARACTERS:][-_END_CHARACTERS:]}"
        if not (terms := list(dict.fromkeys(self._terms(ends)))):
            return []
        terms = terms[: _MOST_TERMS // 2] + terms[_MOST_TERMS // 2 :][-_MOST_TERMS // 2 :]
        one = f"SELECT term, fact_id FROM fact_terms WHERE owner = ? AND term = ? LIMIT {_FACTS_PER_TERM}"
        sql = " UNION ALL ".join([f"SELECT * FROM ({one}) AS hits"] * len(terms))
        hits = self._db.query(sql, *(value for term in terms for value in (owner, digest(term))))
        spread = Counter(term for term, _ in hits)
        scores: dict[str, float] = {}
        for term, fact_id in hits:
            scores[fact_id] = scores.get(fact_id, 0) + 1 / spread[term]
        if not (best := sorted(scores, key=lambda fact_id: -scores[fact_id])[: 4 * limit]):
            return []
        rows = self._select(f"owner = ? AND latest = 1 AND fact_id IN ({','.join('?' * len(best))})", owner, *best)
        rows = [row for row in rows if row.superseded_at is None]
        return sorted(rows, key=lambda row: (scores[row.fact_id], row.weight, row.stated_at), reverse=True)[:limit]

    def stated_before(self, before: float, owner: int | None) -> list[tuple[str, str]]:
        sql = "SELECT user_id, fact_id FROM statements JOIN users u ON u.key = owner WHERE latest = 1 AND stated_at < ?"
        rows = self._db.query(sql, before) if owner is None else self._db.query(f"{sql} AND owner = ?", before, owner)
        return sorted(rows)

    def _free_id(self, row: Statement, origin: object) -> str:
        taken = "SELECT 1 FROM statements WHERE owner = ? AND fact_id = ? LIMIT 1"
        if row.fact_id and not self._db.query(taken, row.owner, row.fact_id):
            return row.fact_id
        ids = (digest(origin, attempt)[:ID_CHARACTERS] for attempt in count())
        return next(fact_id for fact_id in ids if not self._db.query(taken, row.owner, fact_id))

    def _index(self, row: Statement) -> None:
        rows = [(row.owner, digest(term), row.fact_id) for term in set(self._terms(row.text))]
        self._db.execute_many("INSERT INTO fact_terms VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def _elect(self, owner: int, fact_id: str) -> None:
        fact = "owner = ? AND fact_id = ?"
        last = f"SELECT key FROM statements WHERE {fact} ORDER BY stated_at DESC, key DESC LIMIT 1"
        sql = f"UPDATE statements SET latest = 0 WHERE {fact} AND latest = 1 AND key <> ({last})"
        self._db.query(sql, owner, fact_id, owner, fact_id)

    def _settle(self, owner: int, condition: str, *values: object) -> None:
        sql = f"UPDATE statements SET superseded_at = {_SUPERSEDED_AT} WHERE owner = ? AND latest = 1 AND {condition}"
        self._db.query(sql, owner, *values)

    def _select(self, condition: str, *values: object) -> list[Statement]:
        rows = self._db.query(f"SELECT key, {_COLUMNS}, superseded_at FROM statements WHERE {condition}", *values)
        return [Statement(*row) for row in rows]
