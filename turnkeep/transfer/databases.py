"""Works on whole databases: backs one up, migrates it to PostgreSQL, or opens the file of a `SqliteSaver`."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from turnkeep.errors import UsageError
from turnkeep.stores.opening import is_postgres, open_database, vectors_in
from turnkeep.stores.postgres.copy import DatabaseCopy
from turnkeep.stores.saver_file import copy_of_saver_file
from turnkeep.stores.sqlite import SqliteDatabase


def back_up(source: str, destination: Path) -> None:
    """Copy a SQLite file that may be in use. The copy appears whole or not at all."""
    if "://" in source:
        raise UsageError("backup copies a SQLite file: for PostgreSQL, use pg_dump")
    if os.path.lexists(destination):
        raise UsageError(f"{destination} already exists: give the name of a new file")
    partial = destination.with_name(f"{destination.name}.{os.getpid()}.partial")
    try:
        with closing(SqliteDatabase(source)) as db:
            db.back_up(partial)
        partial.rename(destination)
    finally:
        if os.path.lexists(partial):
            partial.unlink()


@contextmanager
def open_saver_file(path: Path) -> Iterator[SqliteSaver]:
    """Open another program's `SqliteSaver` file for reading."""
    with copy_of_saver_file(path) as copy:
        # A file from elsewhere must not choose which classes are imported and called.
        yield SqliteSaver(copy, serde=JsonPlusSerializer(allowed_msgpack_modules=None))


def migrate(source: str, destination: str, progress: Callable[[int, int], None] | None = None) -> dict[str, int]:
    """Copy everything, or go on with an interrupted copy. Returns the rows in each table, as counted on both sides."""
    if "://" in source or not is_postgres(destination):
        raise UsageError("migrate copies from SQLite to PostgreSQL: give a file's path, then a postgresql:// URL")
    if not Path(source).expanduser().is_file():
        raise UsageError("there is no database at the source's path: check it")
    with (
        closing(open_database(source)) as old,
        closing(open_database(destination, migrating=True)) as new,
        old.transaction(),  # keeps writers out
    ):
        return DatabaseCopy(old, new, vectors_in).run(progress or (lambda done, total: None))
