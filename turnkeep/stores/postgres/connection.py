"""A connection that keeps nothing in the server's session, so that it works through a transaction-mode pooler.

Each statement runs in a transaction that sets what it needs for itself alone, and none is prepared. This costs no
round trip: statements that return no rows wait here, and travel with the next one that does, or with the COMMIT.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any

import psycopg

from turnkeep.stores.database import Row

_SETTINGS = """SELECT set_config('search_path', $1, true), set_config('jit', 'off', true),
    set_config('lock_timeout', '60s', true), set_config('idle_in_transaction_session_timeout', '120s', true)"""
_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE)\b", re.IGNORECASE)
_NO_COLUMNS = re.compile(r"SELECT +FROM\b")  # it only takes a lock
_RETURNING = re.compile(r"\bRETURNING\b", re.IGNORECASE)
_MOST_WAITING = 100

Statement = Callable[[], object]


class Connection(psycopg.Connection[Any]):
    schema: str
    _in_transaction = False
    _waiting: list[Statement]

    def configure(self, schema: str) -> None:
        self.schema = schema
        self.prepare_threshold = None
        self.cursor_factory = _LangGraphCursor

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """A transaction, or part of the one that is open. A write's error may surface as late as its end."""
        if self._in_transaction:
            yield
            return
        self._in_transaction = True
        self._waiting = [
            self._statement("BEGIN ISOLATION LEVEL READ COMMITTED"),
            self._statement(_SETTINGS, self.schema),
        ]
        try:
            yield
            self._waiting.append(self._statement("COMMIT"))
            self._send_waiting()
        finally:
            self._in_transaction, self._waiting = False, []
            with suppress(psycopg.Error):  # a broken connection has nothing left to roll back
                self.rollback()

    def query(self, sql: str, values: Sequence[object]) -> list[Row]:
        cursor = psycopg.RawCursor(self)
        self.run(partial(cursor.execute, _numbered(sql) if values else sql, values or None, binary=True), sql)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def execute_many(self, sql: str, rows: list[Sequence[object]]) -> None:
        self.run(partial(psycopg.RawCursor(self).executemany, _numbered(sql), rows), sql)

    def run(self, statement: Statement, sql: str) -> None:
        """Run a statement now if its rows are wanted, and otherwise by the end of the transaction."""
        if self._in_transaction:
            self._waiting.append(statement)
            if _returns_rows(sql) or len(self._waiting) > _MOST_WAITING:
                self._send_waiting()
        elif _WRITE.match(sql):
            with self.atomic():
                self._waiting.append(statement)
        else:  # what is sent together is one transaction anyway, and a lone read needs no isolation level
            self._waiting = [self._statement(_SETTINGS, self.schema), statement]
            self._send_waiting()

    def _send_waiting(self) -> None:
        """Send the waiting statements in one round trip, and raise the error of the first that fails."""
        statements, self._waiting = self._waiting, []
        errors: list[psycopg.Error] = []
        try:
            with self.pipeline() as pipeline:
                # The one private name. psycopg would send a Flush after the closing Sync, for which a pooler
                # would lend this client a server and never take it back.
                pipeline._exit_gen = pipeline._sync_gen  # type: ignore[method-assign]
                try:
                    for statement in statements:
                        statement()
                except psycopg.Error as error:  # raised through the pipeline, it would be logged too
                    errors.append(error)
        except psycopg.Error as error:
            errors.append(error)
        if errors:
            self._waiting.append(_refuse_to_go_on)
            raise errors[0]

    def _statement(self, sql: str, *values: object) -> Statement:
        return partial(psycopg.RawCursor(self).execute, sql, values or None)


class _LangGraphCursor(psycopg.Cursor[Any]):
    """Sends the statements of LangGraph's saver and store in the same way as turnkeep's own."""

    connection: Connection

    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        # LangGraph may have closed this cursor by the time that a write is sent.
        execute = super().execute if _returns_rows(query) else psycopg.Cursor(self.connection).execute
        self.connection.run(partial(execute, query, params, **options), query)
        return self

    def executemany(self, query: Any, params_seq: Iterable[Any], **options: Any) -> None:
        cursor = psycopg.Cursor(self.connection)
        self.connection.run(partial(cursor.executemany, query, list(params_seq), **options), query)


class NoPipeline:
    """Given to LangGraph's saver and store as their `pipe`, so that they open no pipeline of their own."""

    def sync(self) -> None:
        pass


def _refuse_to_go_on() -> None:
    """Waits in a transaction that has failed, so that a caller who swallows the error cannot commit."""
    raise psycopg.errors.InFailedSqlTransaction("a statement failed, so nothing was written")


def _returns_rows(sql: str) -> bool:
    return not (_WRITE.match(sql) or _NO_COLUMNS.match(sql)) or bool(_RETURNING.search(sql))


@lru_cache(512)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
