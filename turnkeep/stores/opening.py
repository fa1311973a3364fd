"""Opens the database and the vector index that a `Memory`'s URLs name."""

import os
import re

from turnkeep.errors import UsageError, missing_extra
from turnkeep.stores.database import Database
from turnkeep.stores.milvus.client import Milvus
from turnkeep.stores.milvus.vectors import MilvusVectors
from turnkeep.stores.sqlite import SqliteDatabase
from turnkeep.stores.vectors import SqlVectors


def is_postgres(url: str) -> bool:
    """Whether a URL is PostgreSQL's, also as SQLAlchemy spells it, such as postgresql+psycopg://."""
    return bool(re.match(r"\s*postgres(ql)?(\+\w+)?://", url, re.IGNORECASE))


def open_database(url: str | os.PathLike[str], *, migrating: bool = False) -> Database:
    if not isinstance(url, str | os.PathLike) or not (url := os.fspath(url)).strip() or "\0" in url:
        raise UsageError("the database must be a file's path, ':memory:' or a postgresql:// URL")
    if is_postgres(url):
        try:
            from turnkeep.stores.postgres.database import PostgresDatabase
        except ImportError as error:
            raise missing_extra("PostgreSQL", "postgres") from error
        return PostgresDatabase(url.strip(), migrating=migrating)
    if re.search(r"(^|\s)(host|dbname|password)\s*=", url):  # or it would become a file's name, password and all
        raise UsageError("give PostgreSQL's settings as a URL: postgresql://user:password@host:5432/database")
    if scheme := re.match(r"\s*([a-z][a-z0-9+:]+)://", url, re.IGNORECASE):
        raise UsageError(f"{scheme[1]}:// is not supported: give a file's path, ':memory:' or a postgresql:// URL")
    return SqliteDatabase(url)


def vectors_in(db: Database) -> SqlVectors:
    if isinstance(db, SqliteDatabase):
        return SqlVectors(db)
    from turnkeep.stores.postgres.database import PgVectors

    return PgVectors(db)


def open_vectors(db: Database, milvus_address: str | None, space: str | None) -> SqlVectors | MilvusVectors:
    """Milvus if it has an address, or else the database. With no `space`, Milvus is opened only for forgetting."""
    return MilvusVectors(db, Milvus(milvus_address), space) if milvus_address else vectors_in(db)
