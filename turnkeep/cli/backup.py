"""`turnkeep backup`."""

import argparse
import os
from contextlib import closing
from pathlib import Path

from turnkeep.cli import require_existing
from turnkeep.cli.terminal import show
from turnkeep.errors import UsageError
from turnkeep.settings import Settings
from turnkeep.stores.sqlite import SqliteDatabase


def run_backup(args: argparse.Namespace) -> None:
    source, destination = args.db or Settings.load().database, Path(args.destination).expanduser()
    if "://" in source:
        raise UsageError("backup copies a SQLite file: for PostgreSQL, use pg_dump")
    require_existing(source)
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
    show(f"Copied {source} to {destination} ({destination.stat().st_size / 1e6:,.1f} MB).")
