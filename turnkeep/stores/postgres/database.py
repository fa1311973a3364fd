"""One schema of a PostgreSQL database, shared with LangGraph's saver and store.

Transactions are READ COMMITTED. Locks are taken in one order: the user's row, then anything else.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore
from psycopg import pq
from psycopg.adapt import Dumper

from turnkeep.arrays import Floats
from turnkeep.errors import StorageError
from turnkeep.interrupts import uninterrupted
from turnkeep.stores.database import Database, Row
from turnkeep.stores.postgres.connection import Connection
from turnkeep.stores.postgres.pool import Pool
from turnkeep.stores.postgres.url import PostgresUrl
from turnkeep.stores.vectors import SqlVectors

_LOCKS = 0x746B6570  # "tkep": keeps our advisory locks apart from other programs'
_CURES = {  # by the start of the SQLSTATE
    "0A": "install pgvector 0.7 or later on the server",
    "22": "remove what PostgreSQL cannot store, such as a NUL in a string",
    "25006": "connect to the primary, not to a replica",
    "25P02": "try again",
    "40": "try again",
    "42501": "have an administrator run CREATE EXTENSION vector, and grant this role CREATE on the database",
    "53": "free some disk space, memory or connections on the server",
    "54": "use a shorter id or key",
    "55P03": "another worker is holding this user, so try again",
}
_CONTENT = """'text', 'extra', 'quote', 'sentence', 'speaker', 'name', 'title', 'metadata', 'summary',
    'settled_summary', 'prepared_summary', 'terms', 'embedding', 'blob', 'checkpoint', 'key', 'value',
    'erasure_plan'"""
_UNUSED_BLOBS = """DELETE FROM checkpoint_blobs WHERE thread_id = ? AND (checkpoint_ns, channel, version) NOT IN (
    SELECT checkpoint_ns, used.key, used.value
    FROM checkpoints, jsonb_each_text(checkpoint -> 'channel_versions') used WHERE thread_id = ?)"""


class _Saver(PostgresSaver):
    """Set up inside our transaction, where workers that start together take turns and a crash leaves nothing."""

    MIGRATIONS = [sql.replace("CONCURRENTLY", "") for sql in PostgresSaver.MIGRATIONS]  # noqa: RUF012


class _Store(PostgresStore):
    MIGRATIONS = tuple(sql.replace("CONCURRENTLY", "") for sql in PostgresStore.MIGRATIONS)


class _HalfVector(bytes):
    """pgvector's `halfvec` as it goes over the wire: the size, two spare bytes, then the numbers, all big-endian."""


class _HalfVectorDumper(Dumper):
    format = pq.Format.BINARY  # and no type, so the server takes the column's

    def dump(self, value: _HalfVector) -> bytes:
        return value


class PgVectors(SqlVectors):
    def encode(self, vector: Floats) -> object:
        return _HalfVector(len(vector).to_bytes(2) + bytes(2) + vector.astype(">f2").tobytes())

    def decode(self, values: Sequence[Any]) -> Floats:
        return super().decode([value[4:] for value in values]).byteswap()


class PostgresDatabase(Database):
    bytes_of = "octet_length({})"
    checkpoint_writes = "checkpoint_writes"
    clock = "date_part('epoch', clock_timestamp())"
    listed_keys = "SELECT unnest(translate(?, '[]', '{}')::bigint[])"
    keeping_rows = "FOR KEY SHARE"
    locking_rows = "FOR NO KEY UPDATE"

    def __init__(self, url: str, *, migrating: bool = False) -> None:
        super().__init__()
        self._url = PostgresUrl.read(url)
        self.label = self._url.label
        self._held = threading.local()
        configure = partial(_configure, self._url.schema)
        self._pool = Pool(self._url, configure)
        # Not through the pool, which would keep retrying a wrong password rather than say so.
        with self._explained(), Connection.connect(**self._url.parameters, autocommit=True) as connection:
            configure(connection)
            with self._holding(connection):
                if not self._is_set_up():
                    self._set_up()
                if not migrating and self.value("SELECT to_regclass('unfinished_move') IS NOT NULL"):
                    raise StorageError(f"{self.label} holds part of a copy: run `turnkeep migrate` again to finish it")

    def _is_set_up(self) -> bool:
        """Only reads, so a role that may not create tables can use those that another made."""
        if not self.value("SELECT to_regclass('turnkeep_migrations') IS NOT NULL") or self.missing_migrations():
            return False
        saver, store = self.query(
            "SELECT count(*), (SELECT count(*) FROM store_migrations) FROM checkpoint_migrations"
        )[0]
        return bool(saver >= len(_Saver.MIGRATIONS) and store >= len(_Store.MIGRATIONS))

    def _set_up(self) -> None:
        if self.value("SHOW server_encoding") != "UTF8":
            raise StorageError(f"{self.label} cannot hold every language: create the database with ENCODING 'UTF8'")
        with self.transaction():
            self.query("SET LOCAL lock_timeout = 0")
            self.query(f"SELECT pg_advisory_xact_lock({_LOCKS})")  # for all schemas, as they share the extension
            self._claim_schema()
            self.column_types = {
                "key": "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
                "blob": "BYTEA",
                "vector": self._vector_type(),
            }
            self.migrate()
            self.saver().setup()
            self.store().setup()
            self._keep_content_out_of_statistics()

    def _claim_schema(self) -> None:
        schema = self.value("SELECT oid FROM pg_namespace WHERE nspname = ?", self._url.schema)
        if schema is None:
            self.query(f'CREATE SCHEMA "{self._url.schema}"')
        tables = {name for (name,) in self.query("SELECT relname FROM pg_class WHERE relnamespace = ?", schema)}
        if tables and "turnkeep_migrations" not in tables:
            raise StorageError(f"{self.label} has another program's tables: add ?schema=another_name to the URL")

    def _vector_type(self) -> str:
        self.query("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        sql = "SELECT extnamespace::regnamespace::text || '.halfvec' FROM pg_extension WHERE extname = 'vector'"
        if self.value("SELECT to_regtype(?) IS NULL", name := self.value(sql)):
            raise StorageError(
                f"{self.label} has a pgvector older than 0.7: upgrade it, then ALTER EXTENSION vector UPDATE"
            )
        return str(name)

    def _keep_content_out_of_statistics(self) -> None:
        """Stop ANALYZE from copying samples of what users said to `pg_statistic`, where forgetting does not reach."""
        sql = f"""SELECT table_name::text, column_name::text, udt_schema || '.' || udt_name, attname IS NOT NULL
            FROM information_schema.columns LEFT JOIN pg_stats
                ON (schemaname, tablename, attname) = (table_schema, table_name, column_name)
            WHERE table_schema = ? AND column_name IN ({_CONTENT}) AND data_type <> 'bigint'"""
        for table, column, data_type, is_sampled in self.query(sql, self._url.schema):
            self.query(f'ALTER TABLE "{table}" ALTER "{column}" SET STATISTICS 0')
            if is_sampled:  # restating the type drops the samples, and rewrites no row
                self.query(f'ALTER TABLE "{table}" ALTER "{column}" TYPE {data_type}')

    def session(self) -> AbstractContextManager[None]:
        """Open a transaction, since reads need its settings too."""
        return self.transaction()

    def reading(self) -> AbstractContextManager[None]:
        return self.transaction()

    @contextmanager
    def _begun(self) -> Iterator[None]:
        with self._explained(), ExitStack() as stack:
            if not getattr(self._held, "connection", None):
                stack.enter_context(uninterrupted())
                stack.enter_context(self._holding(stack.enter_context(self._pool.connection())))
            with self._connection.atomic():
                yield

    @contextmanager
    def _nested(self) -> Iterator[None]:
        with self._explained():
            try:
                yield
            except (psycopg.Error, UnicodeError):  # the server never hears of a value that the driver refuses
                if self.in_transaction:
                    self._connection.has_failed = True
                raise

    def query(self, sql: str, *values: object) -> list[Row]:
        with self.transaction():
            return self._connection.query(sql, values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        if rows := list(rows):
            with self.transaction():
                self._connection.execute_many(sql, rows)

    def saver(self) -> PostgresSaver:
        with self._connection.begun():
            return _Saver(self._connection)

    def store(self) -> PostgresStore:
        with self._connection.begun():
            return _Store(self._connection)

    def size(self) -> int:
        schema = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"
        sql = f"SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relnamespace = {schema}"
        return int(self.value(sql))

    def delete_checkpoints(self, thread_id: str, namespace: str, *, before: str) -> None:
        old = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id < ?"
        self.query(f"DELETE FROM checkpoint_writes {old}", thread_id, namespace, before)
        self.query(f"DELETE FROM checkpoints {old}", thread_id, namespace, before)
        self.query(_UNUSED_BLOBS, thread_id, thread_id)

    def lock(self, name: str) -> None:
        self.query(f"SELECT pg_advisory_xact_lock({_LOCKS}, hashtext(?))", f"{self._url.schema} {name}")

    def close(self) -> None:
        self._pool.close()

    @property
    def _connection(self) -> Connection:
        connection: Connection = self._held.connection
        return connection

    @contextmanager
    def _holding(self, connection: Connection) -> Iterator[None]:
        self._held.connection = connection
        try:
            yield
        finally:
            self._held.connection = None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """The driver's error is not chained, because its details quote the rows."""
        try:
            yield
        except psycopg.Error as error:
            cause = error.diag.message_primary or str(error).partition("\n")[0]
            state = error.sqlstate or ("22" if isinstance(error, psycopg.DataError) else "")
            fallback = "check the URL and that the server is up, then try again"
            cure = next((cure for start, cure in _CURES.items() if state.startswith(start)), fallback)
            raise StorageError(f"{self.label}: {' '.join(cause.split())}; {cure}") from None


def _configure(schema: str, connection: Connection) -> None:
    connection.adapters.register_dumper(_HalfVector, _HalfVectorDumper)
    connection.schema, connection.prepare_threshold = schema, None
