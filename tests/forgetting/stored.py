"""Reading a database behind turnkeep's back, to see what is really there."""

import sqlite3
from contextlib import closing, contextmanager

from tests.backends.servers import schema_of
from tests.fakes import bytes_of


@contextmanager
def connected(url):
    if "://" not in url:
        with closing(sqlite3.connect(url, isolation_level=None)) as connection:
            yield connection
        return
    import psycopg

    with psycopg.connect(url.partition("?")[0], options=f"-c search_path={schema_of(url)}") as connection:
        yield connection


def tables_in(url):
    """Every row of every table that the catalogue lists."""
    catalogue = "SELECT name FROM sqlite_master WHERE type = 'table'"
    if "://" in url:
        catalogue = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    with connected(url) as connection:
        names = [name for (name,) in connection.execute(catalogue).fetchall()]
        return {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in names}


def everything_in(url):
    """All rows as text, and for SQLite the files' bytes too."""
    cells = (cell for rows in tables_in(url).values() for row in rows for cell in row)
    found = [cell.decode(errors="ignore") if isinstance(cell, bytes) else str(cell) for cell in cells]
    return "\n".join(found) + ("" if "://" in url else bytes_of(url).decode(errors="ignore"))
