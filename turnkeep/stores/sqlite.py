"""One SQLite file, in WAL mode, shared with LangGraph's saver and store."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore

from turnkeep.errors import StorageError, TurnkeepError, UsageError
from turnkeep.interrupts import uninterrupted
from turnkeep.stores.database import Database, Row, statements

APPLICATION_ID = 0x746B6570  # "tkep"
BUSY_SECONDS = 60.0

_LONGEST_PAUSE_SECONDS = 0.02
_CLOSED = "this Memory is closed: use it inside its `with` block, or open a new one"
_CURES = {
    sqlite3.SQLITE_FULL: "free some disk space and try again",
    sqlite3.SQLITE_IOERR: "check that the disk has space and is working",
    sqlite3.SQLITE_READONLY: "make the file and its folder writable",
    sqlite3.SQLITE_CANTOPEN: "give the path of a file in a writable folder",
    sqlite3.SQLITE_NOTADB: "choose another path",
    sqlite3.SQLITE_CORRUPT: "restore it from a backup",
    sqlite3.SQLITE_BUSY: "close the program that is holding it",
}


class _Connection(sqlite3.Connection):
    """Ignores the commits of LangGraph's saver and store, so that their work joins our transactions."""

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        return self.cursor() if sql in ("BEGIN", "COMMIT") else super().execute(sql, parameters)

    def executescript(self, script: str, /) -> sqlite3.Cursor:
        for statement in statements(script):
            self.execute(statement).fetchall()
        return self.cursor()

    def commit(self) -> None:
        pass


class SqliteDatabase(Database):
    bytes_of = "length(CAST({} AS BLOB))"
    checkpoint_writes = "writes"
    clock = "((julianday('now') - julianday('1970-01-01')) * 86400)"
    listed_keys = "SELECT value FROM json_each(?)"

    def __init__(self, path: str) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # for RETURNING
            raise StorageError(
                f"turnkeep needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}: "
                "use a newer build of Python, or PostgreSQL"
            )
        self.label = path if path == ":memory:" else _created(Path(path).expanduser().absolute())
        self.column_types = {"key": "INTEGER PRIMARY KEY AUTOINCREMENT", "blob": "BLOB", "vector": "BLOB"}
        self._lock = threading.RLock()
        self._purging = threading.Lock()
        self._closed = False
        self._writer: int | None = None
        self._connect()
        try:
            self._set_up()
        except BaseException:
            self.close()
            raise

    def _connect(self) -> None:
        with self.session():
            self._connection = sqlite3.connect(
                self.label,
                timeout=0,  # we wait ourselves, without the lock that this process's readers need
                isolation_level=None,
                check_same_thread=False,
                factory=_Connection,
                cached_statements=512,
            )
        self._saver, self._store = SqliteSaver(self._connection), SqliteStore(self._connection)

    def _set_up(self) -> None:
        partition, tables = self.query("SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id")[0]
        if partition != APPLICATION_ID and (partition or tables):
            raise StorageError(f"{self.label} is another program's database: choose another path")
        self.query("PRAGMA journal_mode = WAL")
        self._configure()
        with self.transaction():
            if not partition:
                self.query(f"PRAGMA application_id = {APPLICATION_ID}")
            self.migrate()
            self._saver.setup()
            self._store.setup()
        if self.label != ":memory:":
            _OPEN_FILES.add(self)

    def _configure(self) -> None:
        self.query("PRAGMA secure_delete = ON")
        self.query("PRAGMA synchronous = NORMAL")
        self.query("PRAGMA cache_size = -16384")  # in KiB: recall reads rows from all over the file
        self.query("PRAGMA journal_size_limit = 4194304")

    @contextmanager
    def _disconnected(self) -> Iterator[None]:
        """Have no connection during a fork. A child would believe that it held its parent's locks, and lose writes."""
        with self._purging, self._lock:
            if is_idle := not self._closed and self._writer is None:
                self._connection.close()
            yield
            if is_idle:
                self._connect()
                self._configure()

    @contextmanager
    def session(self) -> Iterator[None]:
        with uninterrupted(), self._lock:
            if self._closed:
                raise UsageError(_CLOSED)
            try:
                yield
            except sqlite3.Error as error:
                raise self._explained(error) from error

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext() if self._writer == threading.get_ident() else self._outermost_transaction()

    @contextmanager
    def _outermost_transaction(self) -> Iterator[None]:
        for is_last in _attempts(BUSY_SECONDS):
            with self.session():
                try:
                    if _execute(self._connection, "BEGIN IMMEDIATE", or_raise=is_last) is not None:
                        self._writer = threading.get_ident()
                        yield
                        self.query("END")
                        return
                finally:
                    self._writer = None
                    self._connection.rollback()

    def query(self, sql: str, *values: object) -> list[Row]:
        attempts = _attempts(BUSY_SECONDS)
        while True:
            is_last = next(attempts)
            with self._lock:  # as in `session`, which would cost more than most statements
                try:
                    if (rows := _execute(self._connection, sql, values, or_raise=is_last)) is not None:
                        return rows
                except sqlite3.Error as error:
                    raise self._explained(error) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            try:
                self._connection.executemany(sql, rows)
            except sqlite3.Error as error:
                raise self._explained(error) from error

    def _explained(self, error: sqlite3.Error) -> TurnkeepError:
        cure = _CURES.get(_code(error), "run `turnkeep doctor`")
        return UsageError(_CLOSED) if self._closed else StorageError(f"{self.label}: {error}; {cure}")

    def saver(self) -> SqliteSaver:
        return self._saver

    def store(self) -> SqliteStore:
        return self._store

    def delete_checkpoints(self, thread_id: str, namespace: str, *, before: str) -> None:
        for table in ("checkpoints", "writes"):
            old = "thread_id = ? AND checkpoint_ns = ? AND checkpoint_id < ?"
            self.query(f"DELETE FROM {table} WHERE {old}", thread_id, namespace, before)

    def owe_purge(self, due: float) -> None:
        if self.label != ":memory:":
            self.query("INSERT INTO owed_purges (due_at) VALUES (?)", due)

    def purge_due(self) -> float | None:
        due: float | None = self.value("SELECT min(due_at) FROM owed_purges")
        return due

    def purge(self, patience: float) -> None:
        """`secure_delete` is not enough: rebalancing a page leaves stale copies of rows in its free space."""
        if (owed := self.value("SELECT max(key) FROM owed_purges")) is None:
            return
        with self._purge_connection() as connection:  # those who wait here are all served by the next rewrite
            if self.query("SELECT 1 FROM owed_purges WHERE key <= ? AND rewritten = 0", owed):
                served = self.value("SELECT max(key) FROM owed_purges")
                any(_execute(connection, "VACUUM", or_raise=is_last) is not None for is_last in _attempts(BUSY_SECONDS))
                self.query("UPDATE owed_purges SET rewritten = 1 WHERE key <= ?", served)
        if not any(self._try_to_empty_wal() for _ in _attempts(patience)):
            raise StorageError(
                f"the rows are erased, but a reader keeps old pages in {self.label}-wal: close it and forget again"
            )
        self.query("DELETE FROM owed_purges WHERE key <= ?", owed)

    def _try_to_empty_wal(self) -> bool:
        """Truncating holds writers off, so it never waits for a reader, and the pages are copied beforehand."""
        with self._purge_connection() as connection:
            results = (_execute(connection, f"PRAGMA wal_checkpoint({mode})") for mode in ("PASSIVE", "TRUNCATE"))
            return all(rows and not rows[0][0] for rows in results)

    @contextmanager
    def _purge_connection(self) -> Iterator[sqlite3.Connection]:
        """A second connection, so that this process's readers go on."""
        try:
            with self._purging, closing(sqlite3.connect(self.label, timeout=0, isolation_level=None)) as connection:
                yield connection
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def size(self) -> int:
        return int(self.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))

    def check_integrity(self) -> None:
        if (verdict := self.value("PRAGMA integrity_check(1)")) != "ok":
            raise StorageError(f"{self.label} is damaged ({' '.join(verdict.split())}): restore it from a backup")

    def caution(self) -> str | None:
        if not has_wal_reset_race(sqlite3.sqlite_version_info):
            return None
        return (
            f"SQLite {sqlite3.sqlite_version} can, very rarely, damage a file that two connections write at the same "
            "instant (its WAL-reset bug): for several processes, use SQLite 3.51.3 or later, or PostgreSQL"
        )

    def back_up(self, destination: Path) -> None:
        """Write a consistent copy while others go on using the file."""
        with self.session(), closing(sqlite3.connect(_created(destination))) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._connection.close()


def has_wal_reset_race(version: tuple[int, int, int]) -> bool:
    """Whether a version of SQLite lacks the fix that 3.51.3 made, and that two older series were given too."""
    return version < {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(version[:2], (3, 51, 3))


_OPEN_FILES: WeakSet[SqliteDatabase] = WeakSet()
_FORKING = ExitStack()


def _before_fork() -> None:
    for db in list(_OPEN_FILES):
        _FORKING.enter_context(db._disconnected())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_FORKING.close, after_in_child=_FORKING.close)


def _attempts(seconds: float) -> Iterator[bool]:
    """Pause between attempts at something that another connection holds up. Yields whether this one is the last."""
    deadline, pause = time.monotonic() + seconds, 0.001
    while time.monotonic() < deadline:
        yield False
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
    yield True


def _execute(
    connection: sqlite3.Connection, sql: str, values: Sequence[object] = (), *, or_raise: bool = False
) -> list[Row] | None:
    """A statement's rows, or None if another connection is in the way."""
    try:
        return connection.cursor().execute(sql, values).fetchall()
    except sqlite3.OperationalError as error:
        if or_raise or _code(error) != sqlite3.SQLITE_BUSY:
            raise
        return None


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _created(path: Path) -> str:
    """Make the file, readable by its owner alone, unless it exists."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except OSError as error:
        raise StorageError(f"cannot create {path}: {error.strerror}; choose a writable folder") from error
    if not os.access(path, os.W_OK):
        raise StorageError(f"{path} is read-only: make it writable, or work on a copy")
    return str(path)
