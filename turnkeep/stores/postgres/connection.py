"""A connection that keeps nothing in the server's session, so that it works through a transaction-mode pooler.

Each statement runs in a transaction that sets what it needs for itself alone, and none is prepared.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from turnkeep.stores.database import Row

_SETTINGS = """SELECT set_config('search_path', %s, true), set_config('jit', 'off', true),
    set_config('lock_timeout', '60s', true), set_config('idle_in_transaction_session_timeout', '120s', true)"""


class Connection(psycopg.Connection[Any]):
    """Runs statements inside `atomic`, and only there."""

    schema: str
    has_failed = False

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """Run a transaction. It begins with its first statement."""
        self.has_failed = False
        try:
            yield
            if self.has_failed or self.info.transaction_status == TransactionStatus.INERROR:
                raise psycopg.errors.InFailedSqlTransaction("a statement failed, so nothing was written")
            self.commit()
        finally:
            with suppress(psycopg.Error):  # a broken connection has nothing left to roll back
                self.rollback()

    @contextmanager
    def begun(self) -> Iterator[None]:
        """Send BEGIN and the settings, if they are still owed, in one round trip with the block's statements."""
        if self.info.transaction_status != TransactionStatus.IDLE:
            yield
            return
        # COMMIT cannot join them: a pipeline ends with a Flush, and outside a transaction
        # a pooler would lend a server for that and never take it back.
        with self.pipeline():
            self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            self.execute(_SETTINGS, [self.schema])
            yield

    def query(self, sql: str, values: Sequence[object]) -> list[Row]:
        with self.begun():
            cursor = psycopg.RawCursor(self).execute(_numbered(sql) if values else sql, values or None, binary=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def execute_many(self, sql: str, rows: list[Sequence[object]]) -> None:
        with self.begun():
            psycopg.RawCursor(self).executemany(_numbered(sql), rows)


@lru_cache(512)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
