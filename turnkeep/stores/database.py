"""What the stores need from a database. They share one body of SQL, written with `?` placeholders."""

import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from turnkeep.errors import StorageError
from turnkeep.stores.upgrade import NEW_COLUMNS, OLD_COLUMNS, upgraded

Row = tuple[Any, ...]

_UPGRADE_MARK = "-- Here the statements are upgraded.\n"


class _OpenTransaction(threading.local):
    stack: ExitStack | None = None


class _RollBack(Exception):
    """Ends a rehearsal."""


class Database(ABC):
    """Safe to share between threads. A statement joins the calling thread's open transaction, if it has one."""

    label: str
    """Names the database in messages; never holds a password."""

    column_types: Mapping[str, str]
    """Fills `{key}`, `{blob}` and `{vector}` in the migrations."""

    listed_keys: str
    """Selects the integers of one bound JSON array. Unlike with `among`, the statement is prepared only once."""

    clock: str
    """SQL for the seconds since 1970, by a clock that all the database's users share."""

    bytes_of: str
    """SQL for the size in bytes of the text column that is formatted into it."""

    checkpoint_writes: str
    """The table in which LangGraph's saver keeps the writes of tasks."""

    keeping_rows = ""
    """Ends a SELECT whose rows nobody may delete until the transaction is over."""

    locking_rows = ""
    """Ends a SELECT whose rows nobody may lock or change until then. Empty where writers take turns anyway."""

    def __init__(self) -> None:
        self._open = _OpenTransaction()
        self.finish_erasure: Callable[[int], bool] = lambda user: False
        """Returns once a user's erasure is over. False if the caller is not to wait, as the erasure itself is not."""

    @abstractmethod
    def query(self, sql: str, *values: object) -> list[Row]:
        """Run one statement and return its rows, if any."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    @abstractmethod
    def _begun(self) -> AbstractContextManager[None]:
        """Begin a transaction, and commit it unless the block raises."""

    @abstractmethod
    def session(self) -> AbstractContextManager[None]:
        """Hold one connection without writing, and report its failures as `StorageError`."""

    @abstractmethod
    def saver(self) -> BaseCheckpointSaver[Any]:
        """LangGraph's own saver on the connection of the current session or transaction."""

    @abstractmethod
    def store(self) -> BaseStore:
        """LangGraph's own store on the connection of the current session or transaction."""

    @abstractmethod
    def delete_checkpoints(self, thread_id: str, namespace: str, *, before: str) -> None:
        """Delete the checkpoints of one namespace that have a smaller id, and whatever only they use."""

    @abstractmethod
    def size(self) -> int:
        """The bytes that all the tables and indexes take on disk."""

    @abstractmethod
    def close(self) -> None: ...

    @property
    def in_transaction(self) -> bool:
        return self._open.stack is not None

    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing. A nested transaction is part of the outer one."""
        return self._nested() if self.in_transaction else self._outermost()

    def reading(self) -> AbstractContextManager[None]:
        """Group some quick reads, where each would otherwise pay for a transaction of its own."""
        return nullcontext()

    def _nested(self) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def _outermost(self) -> Iterator[None]:
        try:
            with ExitStack() as stack:
                stack.enter_context(self._begun())
                self._open.stack = stack
                yield
        finally:
            self._open.stack = None

    @contextmanager
    def released(self) -> Iterator[None]:
        """Commit the open transaction, if any, and hold no lock or connection for a while. Then begin it again."""
        stack, self._open.stack = self._open.stack, None
        if stack:
            stack.close()
        yield
        if stack:
            stack.enter_context(self._begun())
            self._open.stack = stack

    @contextmanager
    def rehearsal(self, user: int | None) -> Iterator["Database"]:
        """A database with a user's threads and facts, in which no change lasts and no other user waits for one."""
        with suppress(_RollBack), self.transaction():
            yield self
            raise _RollBack

    def lock(self, name: str) -> None:  # noqa: B027 - SQLite has one writer at a time
        """Hold off other transactions that lock this name, until this one ends."""

    def owe_purge(self, due: float) -> None:  # noqa: B027 - on a server, that is for its operator to schedule
        """Record, with an erasure, that the bytes it leaves behind are to be removed by some time."""

    def purge_due(self) -> float | None:
        """When the earliest purge that is owed falls due."""
        return None

    def purge(self, patience: float) -> None:  # noqa: B027
        """Remove the bytes, if that is owed, waiting so many seconds for readers. Call it outside any transaction."""

    def check_integrity(self) -> None:  # noqa: B027 - a server looks after its own files
        """Raise `StorageError` if the database's file is damaged."""

    def caution(self) -> str | None:
        """A known fault of the installed version of the database, and its cure."""
        return None

    def value(self, sql: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def migrate(self) -> None:
        """Apply the missing migrations. Call it in a transaction that excludes other starting processes."""
        self.query("CREATE TABLE IF NOT EXISTS turnkeep_migrations (version INTEGER PRIMARY KEY)")
        for version, file in self.missing_migrations():
            script = file.read_text(encoding="utf-8").format_map(self.column_types)
            for part, text in enumerate(script.split(_UPGRADE_MARK)):
                if part:
                    self._upgrade_statements()
                for statement in statements(text):
                    self.query(statement)
            self.query("INSERT INTO turnkeep_migrations VALUES (?)", version)

    def _upgrade_statements(self) -> None:
        sql = f"UPDATE statements SET {', '.join(f'{name} = ?' for name in NEW_COLUMNS)} WHERE key = ?"
        said = "(SELECT m.text FROM messages m WHERE m.key = s.message)"
        for (partition,) in self.query("SELECT DISTINCT owner FROM statements"):
            old = self.query(f"SELECT {', '.join(OLD_COLUMNS)}, {said} FROM statements s WHERE owner = ?", partition)
            new = upgraded(dict(zip((*OLD_COLUMNS, "said"), row, strict=True)) for row in old)
            self.execute_many(sql, [[row[name] for name in (*NEW_COLUMNS, "key")] for row in new])

    def missing_migrations(self) -> list[tuple[int, Traversable]]:
        applied = {version for (version,) in self.query("SELECT version FROM turnkeep_migrations")}
        folder = resources.files("turnkeep.stores") / "migrations"
        known = {int(file.name[:4]): file for file in folder.iterdir() if file.name.endswith(".sql")}
        if applied - known.keys():
            raise StorageError(f"{self.label} is from a newer turnkeep (format {max(applied)}): upgrade turnkeep")
        return [(version, known[version]) for version in sorted(known.keys() - applied)]


def statements(script: str) -> Iterator[str]:
    """Split a script whose statements each end a line."""
    pending = ""
    for line in script.splitlines(keepends=True):
        pending += line
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
    if pending.strip():
        yield pending


def among(keys: Iterable[int]) -> str:
    """The right side of `IN` for integer keys, which may be more than a statement can bind."""
    return f"({','.join(str(int(key)) for key in keys) or 'NULL'})"
