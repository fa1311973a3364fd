"""The passages that have yet to be embedded."""

from collections.abc import Iterable

from turnkeep.stores.database import Database, among

_ADMITTED_AT_ONCE = 5000  # so that a large import does not hold the write lock for long

# A passage is owed if it is in `embedding_queue`, or is past the user's mark in `embedded` and so not yet admitted.
_MARK = "coalesce((SELECT passage FROM embedded e WHERE e.owner = u.key AND e.target = ?), 0)"
_NEW = f"FROM passages p WHERE p.owner = u.key AND p.key > {_MARK}"
_QUEUED = "FROM embedding_queue q WHERE q.owner = u.key AND q.target = ?"


class EmbeddingQueue:
    """One queue for each vector index and model. Indexing does not write to it, so it costs a turn nothing."""

    def __init__(self, db: Database, index: str, space: str | None) -> None:
        self._db, self._target = db, f"{index} {space}"

    def partitions(self, partition: int | None) -> list[int]:
        """The users who are owed vectors: among all, or just `partition`."""
        sql = (
            f"SELECT key FROM users u WHERE (EXISTS (SELECT 1 {_NEW}) OR EXISTS (SELECT 1 {_QUEUED} AND set_aside = 0))"
        )
        sql, values = (sql, []) if partition is None else (f"{sql} AND u.key = ?", [partition])
        return [key for (key,) in self._db.query(sql, self._target, self._target, *values)]

    def counts(self, partitions: str | None = None) -> tuple[int, int]:
        """How many passages are owed, and how many were set aside. `partitions` is SQL that selects their keys."""
        queued = f"(SELECT count(*) {_QUEUED} AND set_aside = {{}})"
        sql = f"SELECT sum((SELECT count(*) {_NEW}) + {queued.format(0)}), sum({queued.format(1)}) FROM users u"
        [(owed, set_aside)] = self._db.query(
            f"{sql} WHERE key IN {partitions}" if partitions else sql, *[self._target] * 3
        )
        return int(owed or 0), int(set_aside or 0)

    def admit(self, partition: int) -> bool:
        """Queue a user's new passages, in a transaction with the user locked. False if there are more to admit."""
        sql = f"""SELECT p.key, coalesce(m.created_at, p.summarised_at, 0)
            FROM passages p LEFT JOIN messages m ON m.key = p.message
            WHERE p.owner = ? AND p.key > (SELECT {_MARK} FROM users u WHERE u.key = ?) ORDER BY p.key LIMIT ?"""
        if rows := self._db.query(sql, partition, self._target, partition, _ADMITTED_AT_ONCE):
            sql = "INSERT INTO embedding_queue VALUES (?, ?, ?, ?, 0) ON CONFLICT DO NOTHING"
            self._db.execute_many(sql, [(partition, self._target, *row) for row in rows])
            sql = """INSERT INTO embedded VALUES (?, ?, ?)
                ON CONFLICT (owner, target) DO UPDATE SET passage = excluded.passage"""
            self._db.query(sql, partition, self._target, rows[-1][0])
        return len(rows) < _ADMITTED_AT_ONCE

    def newest(self, partition: int, limit: int) -> list[int]:
        """The queued passages that were said last."""
        sql = """SELECT passage FROM embedding_queue WHERE owner = ? AND target = ? AND set_aside = 0
            ORDER BY said_at DESC, passage DESC LIMIT ?"""
        return [key for (key,) in self._db.query(sql, partition, self._target, limit)]

    def embedded_twins(self, passages: Iterable[int]) -> list[int]:
        """For each passage, an embedded one of the same user with the same digest, if there is one."""
        sql = f"""SELECT (
                SELECT twin.key FROM passages twin WHERE twin.owner = p.owner AND twin.digest = p.digest
                AND twin.key <= (SELECT passage FROM embedded WHERE owner = p.owner AND target = ?)
                AND NOT EXISTS (SELECT 1 FROM embedding_queue WHERE passage = twin.key AND target = ?)
                ORDER BY twin.key DESC LIMIT 1
            ) FROM passages p WHERE p.key IN {among(passages)}"""
        return [key for (key,) in self._db.query(sql, self._target, self._target) if key]

    def roles(self, passages: Iterable[int]) -> dict[int, str]:
        """Who said each passage. Those of summaries are left out."""
        sql = f"SELECT p.key, role FROM passages p JOIN messages m ON m.key = message WHERE p.key IN {among(passages)}"
        return dict(self._db.query(sql))

    def remove(self, passages: Iterable[int]) -> None:
        self._db.query(f"DELETE FROM embedding_queue WHERE passage IN {among(passages)} AND target = ?", self._target)

    def set_aside(self, passages: Iterable[int]) -> None:
        sql = f"UPDATE embedding_queue SET set_aside = 1 WHERE passage IN {among(passages)} AND target = ?"
        self._db.query(sql, self._target)

    def retry(self) -> None:
        """Owe again what was set aside."""
        self._db.query("UPDATE embedding_queue SET set_aside = 0 WHERE set_aside = 1 AND target = ?", self._target)

    def restart(self) -> None:
        """Owe every passage again."""
        self._db.query("DELETE FROM embedded WHERE target = ?", self._target)
