"""Copies a SQLite database to PostgreSQL row for row. Keys are kept, because checkpoints and Milvus hold them.

Each batch commits together with a note of how far the copy has got, in a table that is dropped at the end.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import ormsgpack

from turnkeep.errors import StorageError, UsageError
from turnkeep.stores.checkpoints import thread_config
from turnkeep.stores.database import Database, Row
from turnkeep.stores.vectors import SqlVectors

BATCH = 1000

_LEFT_BEHIND = ("turnkeep_migrations", "store_migrations", "leases", "tombstones", "owed_purges")
_RENAMED = {"writes": "checkpoint_writes"}
_BYTES_PER_BATCH = 32 * 2**20


class _Verbatim:
    """A serializer that leaves objects encoded, so the classes in an application's state need not be importable."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] != "msgpack":  # a channel's pending write, which is copied as a row
            return None
        return ormsgpack.unpackb(data[1], ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return "msgpack", ormsgpack.packb(obj, option=ormsgpack.OPT_NON_STR_KEYS)


class DatabaseCopy:
    def __init__(self, old: Database, new: Database, vectors_in: Callable[[Database], SqlVectors]) -> None:
        self._old, self._new = old, new
        self._old_vectors, self._new_vectors = vectors_in(old), vectors_in(new)
        sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY name"
        theirs = new.query("SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()")
        self._tables = [name for (name,) in old.query(sql) if name not in _LEFT_BEHIND]
        if unknown := [name for name in self._tables if (_RENAMED.get(name, name),) not in theirs]:
            raise UsageError(f"{old.label} has a table that is not turnkeep's, {unknown[0]}: move it elsewhere first")
        self._fingerprint = self._fingerprinted()

    def run(self, progress: Callable[[int, int], None]) -> dict[str, int]:
        counts = {table: self._old.value(f"SELECT count(*) FROM {table}") for table in self._tables}
        self._begin()
        through: dict[str, int] = dict(self._new.query("SELECT part, through FROM unfinished_move"))
        done = sum(self._old.value(f"SELECT count(*) FROM {t} WHERE rowid <= ?", through[t]) for t in self._tables)
        progress(done, total := sum(counts.values()))
        for table in self._tables:
            for rows in self._batches(table, through[table]):
                with self._new.transaction():
                    self._advance(table, rows[-1][0])
                    self._copy(table, [row[1:] for row in rows])
                progress(done := done + len(rows), total)
        self._finish(counts)
        return counts

    def _fingerprinted(self) -> str:
        digest = hashlib.sha256()
        for table in self._tables:
            for rows in self._batches(table, 0):
                digest.update(table.encode() + ormsgpack.packb(rows))
        return digest.hexdigest()

    def _batches(self, table: str, after: int) -> Iterator[list[Row]]:
        """Rows with their rowid in front: fewer at a time where they are large."""
        size = " + ".join(f"coalesce(length({column}), 0)" for column in self._columns(table))
        while sizes := self._old.query(
            f"SELECT rowid, {size} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?", after, BATCH
        ):
            room = _BYTES_PER_BATCH
            last = max((rowid for rowid, length in sizes if (room := room - length) > 0), default=sizes[0][0])
            yield self._old.query(
                f"SELECT rowid, * FROM {table} WHERE rowid > ? AND rowid <= ? ORDER BY 1", after, last
            )
            after = last

    def _columns(self, table: str) -> list[str]:
        return [name for (name,) in self._old.query("SELECT name FROM pragma_table_info(?) ORDER BY cid", table)]

    def _begin(self) -> None:
        """A copy of a source that has changed since is thrown away. Nothing can have used it."""
        new, tables = self._new, [_RENAMED.get(table, table) for table in self._tables]
        with new.transaction():
            new.lock("move")
            if not new.value("SELECT to_regclass('unfinished_move') IS NOT NULL"):
                if any(new.query(f"SELECT 1 FROM {table} LIMIT 1") for table in tables):
                    raise UsageError(
                        f"{new.label} already has data, as it does after a finished migration: "
                        "to copy again, add ?schema=another_name to the URL"
                    )
                new.query("CREATE TABLE unfinished_move (part TEXT PRIMARY KEY, source TEXT, through BIGINT)")
            if new.value("SELECT source FROM unfinished_move") != self._fingerprint:
                new.query(f"TRUNCATE unfinished_move, checkpoint_blobs, {', '.join(tables)}")
                parts = [(table, self._fingerprint) for table in self._tables]
                new.execute_many("INSERT INTO unfinished_move VALUES (?, ?, 0)", parts)

    def _advance(self, table: str, through: int) -> None:
        sql = "UPDATE unfinished_move SET through = ? WHERE part = ? AND source = ? AND through < ? RETURNING 1"
        if not self._new.query(sql, through, table, self._fingerprint, through):
            raise StorageError(f"another migration is writing to {self._new.label}: run one at a time")

    def _copy(self, table: str, rows: list[Row]) -> None:
        columns = self._columns(table)
        records = [dict(zip(columns, row, strict=True)) for row in rows]
        if table == "checkpoints":
            self._copy_checkpoints(records)
            return
        decode, encode = self._old_vectors.decode, self._new_vectors.encode
        for record in records:
            if table == "vectors":
                record["embedding"] = encode(decode([record["embedding"]])[0])
            elif table == "writes":
                record["blob"] = record.pop("value")
            elif table == "store":
                _as_postgres_item(record)
        sql = f"INSERT INTO {_RENAMED.get(table, table)} ({', '.join(records[0])})"
        self._new.execute_many(f"{sql} VALUES ({','.join('?' * len(columns))})", [[*each.values()] for each in records])

    def _copy_checkpoints(self, records: list[dict[str, Any]]) -> None:
        """Through the savers, as one keeps a checkpoint whole and the other splits it by channel."""
        reader, writer = self._old.saver(), self._new.saver()
        reader.serde = writer.serde = _Verbatim()
        for record in records:
            config = thread_config(record["thread_id"])
            config["configurable"] |= {name: record[name] for name in ("checkpoint_ns", "checkpoint_id")}
            if saved := reader.get_tuple(config):
                config["configurable"]["checkpoint_id"] = record["parent_checkpoint_id"]
                try:
                    with self._new.session():  # explains the driver's error
                        writer.put(config, saved.checkpoint, saved.metadata, saved.checkpoint["channel_versions"])
                except StorageError as error:
                    raise StorageError(f"in the state of thread {record['thread_id']!r}, {error}") from None

    def _finish(self, counts: dict[str, int]) -> None:
        new = self._new
        with new.transaction():
            for table, count in counts.items():
                if (copied := new.value(f"SELECT count(*) FROM {_RENAMED.get(table, table)}")) != count:
                    raise StorageError(
                        f"{table} has {count:,} rows in {self._old.label} but {copied:,} in {new.label}: "
                        "stop whatever else uses it, drop its schema and migrate again"
                    )
            for table, last in self._old.query("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
                new.query("SELECT setval(pg_get_serial_sequence(?, 'key'), ?)", table, last)  # no key is used twice
            new.query("DROP TABLE unfinished_move")
        for table in counts:
            new.query(f"ANALYZE {_RENAMED.get(table, table)}")


def _as_postgres_item(record: dict[str, Any]) -> None:
    if isinstance(record["value"], bytes):
        record["value"] = record["value"].decode()
    for column in ("created_at", "updated_at"):
        record[column] += "+00"  # SQLite's times are UTC, and do not say so
