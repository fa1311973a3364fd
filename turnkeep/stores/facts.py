"""Stores each statement of a fact, and the profiles that cite the facts."""

import time
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Literal, NamedTuple

from turnkeep.results import Fact, FactKind
from turnkeep.stores.archive import moment
from turnkeep.stores.database import Database, among
from turnkeep.stores.threads import USER_OF
from turnkeep.text import digest

ID_CHARACTERS = 10

Source = Literal["user", "model", "assistant"]
"""Who worded a statement: the user, the memory model, or the assistant in a note."""

TOPICS = {"name": 2, "home": 2, "work": 2, "earlier": 24}
"""How many of the latest quotations on each stand in for a profile. "earlier" is for those of formats 1 and 2."""

STAND_IN = "stand-in"
"""The topic of a standing quotation that is kept only until a memory model has read its message."""

_MOST_STANDING = 300
_PROFILES_KEPT = 8
_CURRENT = "latest = 1 AND superseded_at IS NULL AND (valid_until IS NULL OR valid_until > ?)"


class Statement(NamedTuple):
    """One time that a fact was stated. A fact is the statements that share a `fact_id`, and they share its ending."""

    key: int
    partition: int
    fact_id: str
    message: int | None
    stated_at: float
    text: str
    quote: str
    speaker: str = ""
    source: Source = "user"
    kind: FactKind = "about"
    asked: int = 0
    """1 if the user asked to have it remembered."""
    topic: str = ""
    valid_from: float | None = None
    valid_until: float | None = None
    wording: str = ""
    """A digest of the text, to tell repeats."""
    latest: int = 1
    superseded_at: float | None = None
    retracted_at: float | None = None
    """Set as well if it was wrong or withdrawn. It then never returns, whatever is forgotten."""
    ended_by: str | None = None
    """The fact that took its place."""
    ended_in: int | None = None
    """The message that ended it."""

    @property
    def is_standing(self) -> bool:
        """Whether it belongs in every prompt."""
        return self.kind in ("safety", "instruction") or bool(self.asked)


class Sentence(NamedTuple):
    """A sentence of a profile."""

    text: str
    fact_ids: Sequence[str]
    valid_until: float | None = None
    key: int = 0
    version: int = 0


_COLUMNS = ", ".join(("owner", *Statement._fields[2:]))
_PLACEHOLDERS = ", ".join("?" for _ in Statement._fields[1:])


class Facts:
    """Reads and writes statements. A writer must hold the user's lock."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def insert(self, row: Statement) -> Statement:
        """Add a row as it is, and return it with its key."""
        sql = f"INSERT INTO statements ({_COLUMNS}) VALUES ({_PLACEHOLDERS}) RETURNING key"
        return row._replace(key=self._db.value(sql, *row[1:]))

    def update(self, row: Statement) -> None:
        self._db.query(f"UPDATE statements SET ({_COLUMNS}) = ({_PLACEHOLDERS}) WHERE key = ?", *row[1:], row.key)

    def requote(self, row: Statement, quote: str) -> None:
        self._db.query("UPDATE statements SET quote = ? WHERE key = ?", quote, row.key)

    def delete(self, keys: Iterable[int]) -> None:
        self._db.query(f"DELETE FROM statements WHERE key IN {among(keys)}")

    def free_id(self, partition: int, origin: object) -> str:
        """An id that none of a partition's facts has. The same `origin` gives the same id in any database."""
        ids = (digest(origin, attempt)[:ID_CHARACTERS] for attempt in count())
        return next(fact_id for fact_id in ids if not self.stating(partition, fact_id))

    def drop_partition(self, partition: int) -> None:
        for table in ("statements", "profile_sentences"):
            self._db.query(f"DELETE FROM {table} WHERE owner = ?", partition)

    def everything(self, partition: int) -> list[Statement]:
        return self._select("owner = ? ORDER BY key", partition)

    def stating(self, partition: int, fact_id: str) -> list[Statement]:
        """A fact's statements, oldest first."""
        return self._select("owner = ? AND fact_id = ? ORDER BY stated_at, key", partition, fact_id)

    def by_keys(self, keys: Iterable[int]) -> list[Statement]:
        return self._select(f"key IN {among(keys)} ORDER BY key")

    def ids_in(self, partitions: Iterable[int]) -> dict[int, str]:
        """The fact of each statement in some partitions, by key."""
        return dict(self._db.query(f"SELECT key, fact_id FROM statements WHERE owner IN {among(partitions)}"))

    def made_in(self, messages: Iterable[int]) -> list[Statement]:
        return self._select(f"message IN {among(messages)} ORDER BY key")

    def ended_in(self, messages: Iterable[int]) -> list[Statement]:
        return self._select(f"ended_in IN {among(messages)}")

    def ended_by(self, partition: int, fact_id: str) -> list[Statement]:
        return self._select("owner = ? AND ended_by = ?", partition, fact_id)

    def worded(self, partition: int, wording: str) -> list[Statement]:
        """The facts with this wording that nothing has ended."""
        return self._select("owner = ? AND wording = ? AND latest = 1 AND superseded_at IS NULL", partition, wording)

    def newest(self, partition: int, limit: int) -> list[Statement]:
        """The current facts that were stated last."""
        return self._select(f"owner = ? AND {_CURRENT} ORDER BY stated_at DESC LIMIT ?", partition, time.time(), limit)

    def current(self, partition: int, fact_ids: Sequence[str]) -> list[Statement]:
        """Those of some facts that are current, in the order given."""
        if not fact_ids:
            return []
        listed = ",".join("?" * len(fact_ids))
        rows = self._select(f"owner = ? AND fact_id IN ({listed}) AND {_CURRENT}", partition, *fact_ids, time.time())
        places = {fact_id: place for place, fact_id in enumerate(fact_ids)}
        return sorted(rows, key=lambda row: places[row.fact_id])

    def always_shown(self, partition: int) -> list[Statement]:
        """The standing facts, with safety facts that merely ended, and the latest quotations on each topic."""
        some = f"SELECT * FROM (SELECT key, {_COLUMNS} FROM statements WHERE owner = ? AND latest = 1 AND {{}}"
        some += " AND (valid_until IS NULL OR valid_until > ?) ORDER BY {} stated_at DESC, key DESC LIMIT {}) AS part"
        standing = """(kind IN ('safety', 'instruction') OR asked = 1)
            AND (superseded_at IS NULL OR (kind = 'safety' AND retracted_at IS NULL))"""
        parts = [some.format(standing, "kind = 'safety' DESC, kind = 'instruction' DESC,", _MOST_STANDING)]
        for topic, limit in TOPICS.items():
            parts.append(some.format(f"topic <> '' AND topic = '{topic}' AND superseded_at IS NULL", "", limit))
        rows = self._db.query(" UNION ALL ".join(parts), *[partition, time.time()] * len(parts))
        return list(dict.fromkeys(Statement(*row) for row in rows))

    def listed(self, partition: int, *, history: bool, fact_id: str | None = None) -> list[Fact]:
        """A partition's facts, oldest first. One that has lapsed counts as superseded then."""
        sql = f"""SELECT thread_id, message_id, s.key, s.{_COLUMNS.replace(", ", ", s.")}
            FROM statements s LEFT JOIN messages m ON m.key = s.message LEFT JOIN threads t ON t.key = m.thread
            WHERE s.owner = ? AND latest = 1 {"AND fact_id = ?" if fact_id else ""} ORDER BY stated_at, s.key"""
        rows = self._db.query(sql, partition, *([fact_id] if fact_id else []))
        facts = (_fact(Statement(*row), thread_id, message_id) for thread_id, message_id, *row in rows)
        return [fact for fact in facts if history or not fact.superseded_at]

    def stated_before(self, before: float, partition: int | None) -> list[tuple[str, str]]:
        """The user id and fact id of older facts: anyone's, or those in any space of `partition`'s user."""
        sql = """SELECT u.user_id, fact_id FROM statements JOIN users p ON p.key = owner
            JOIN users u ON u.key = coalesce(p.parent, p.key)
            WHERE latest = 1 AND stated_at < ? AND u.erasure IS NULL"""
        if partition is None:
            return sorted(self._db.query(sql, before))
        spaces = f"SELECT {USER_OF} UNION ALL SELECT key FROM users WHERE parent = {USER_OF} AND private = 0"
        return sorted(self._db.query(f"{sql} AND owner IN ({spaces})", before, partition, partition))

    def _select(self, condition: str, *values: object) -> list[Statement]:
        rows = self._db.query(f"SELECT key, {_COLUMNS} FROM statements WHERE {condition}", *values)
        return [Statement(*row) for row in rows]


class Profiles:
    """Reads and writes the sentences of profiles. The last few versions are kept, for the threads that show them."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def write(self, partition: int, sentences: Iterable[Sentence]) -> None:
        version = 1 + (self._db.value("SELECT max(version) FROM profile_sentences WHERE owner = ?", partition) or 0)
        sql = "INSERT INTO profile_sentences (owner, version, sentence, facts, valid_until) VALUES (?, ?, ?, ?, ?)"
        rows = [(partition, version, each.text, " ".join(each.fact_ids), each.valid_until) for each in sentences]
        self._db.execute_many(sql, rows)
        self._db.query(
            "DELETE FROM profile_sentences WHERE owner = ? AND version <= ?", partition, version - _PROFILES_KEPT
        )

    def read(self, partition: int, version: int | None = None) -> list[Sentence]:
        """The latest version, or the one asked for. If that is no longer kept, the oldest that is."""
        chosen = (
            f"SELECT {'min' if version else 'max'}(version) FROM profile_sentences WHERE owner = ? AND version >= ?"
        )
        rows = self._select(f"owner = ? AND version = ({chosen})", partition, partition, version or 0)
        return [row for row in rows if row.valid_until is None or row.valid_until > time.time()]

    def everything(self, partition: int) -> list[Sentence]:
        return self._select("owner = ?", partition)

    def delete(self, sentences: Iterable[Sentence]) -> None:
        self._db.query(f"DELETE FROM profile_sentences WHERE key IN {among(each.key for each in sentences)}")

    def _select(self, condition: str, *values: object) -> list[Sentence]:
        sql = f"SELECT sentence, facts, valid_until, key, version FROM profile_sentences WHERE {condition} ORDER BY key"
        return [Sentence(text, facts.split(), *rest) for text, facts, *rest in self._db.query(sql, *values)]


def _fact(row: Statement, thread_id: str | None, message_id: str | None) -> Fact:
    lapsed_at = row.valid_until if row.valid_until is not None and row.valid_until <= time.time() else None
    times = (row.superseded_at or lapsed_at, row.valid_from, row.valid_until)
    superseded_at, valid_from, valid_until = (None if at is None else moment(at) for at in times)
    said = (row.fact_id, row.text, row.quote, thread_id, message_id, moment(row.stated_at), superseded_at)
    return Fact(*said, row.speaker or None, row.source == "assistant", row.kind, valid_from, valid_until)
