"""Reads another program's `SqliteSaver` file without writing to it or beside it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from turnkeep.errors import StorageError, UsageError
from turnkeep.stores.sqlite import APPLICATION_ID


@contextmanager
def copy_of_saver_file(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a temporary copy, since a saver changes the tables of any file that it opens."""
    path = path.resolve()
    # Even a reader creates the log's files. Where there is no log, nobody is writing, and none is needed.
    in_use = any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))
    uri = f"{path.as_uri()}?{'mode=ro' if in_use else 'immutable=1'}"
    with closing(sqlite3.connect("", check_same_thread=False)) as copy:
        try:
            with closing(sqlite3.connect(uri, uri=True)) as source:
                _check_kind(source, path)
                source.backup(copy)
        except sqlite3.Error as error:
            raise StorageError(f"cannot read {path}: {error}; check that it is whole and readable") from None
        yield copy


def _check_kind(source: sqlite3.Connection, path: Path) -> None:
    if source.execute("PRAGMA application_id").fetchone() == (APPLICATION_ID,):
        raise UsageError(f"{path} is turnkeep's own database: run `turnkeep export` on it, and import the export")
    if not source.execute("SELECT 1 FROM pragma_table_info('checkpoints') WHERE name = 'checkpoint_ns'").fetchall():
        raise UsageError(f"{path} is a SQLite database with no LangGraph checkpoints: export its chats as JSON")
