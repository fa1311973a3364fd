"""Databases and exports as each format wrote them."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from turnkeep.stores.database import Database
from turnkeep.transfer.databases import migrate

FORMATS = Path(__file__).parent


def install(name, url, scratch):
    """Put a stored database at `url`, SQLite or PostgreSQL, without migrating it."""
    path = scratch / "stored.db" if "://" in url else Path(url)
    path.write_bytes(gzip.decompress((FORMATS / f"{name}.db.gz").read_bytes()))
    if "://" in url:
        with closing(sqlite3.connect(path)) as db:
            (last,) = db.execute("SELECT max(version) FROM turnkeep_migrations").fetchone()
        missing = Database.missing_migrations
        with patch.object(Database, "missing_migrations", lambda db: [it for it in missing(db) if it[0] <= last]):
            migrate(str(path), url)
