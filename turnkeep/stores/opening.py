"""Turning a `Memory`'s URL and options into a database and a recaller."""

import os
import re
from types import EllipsisType

from langchain_core.embeddings import Embeddings

from turnkeep.errors import UsageError, missing_extra
from turnkeep.models.embeddings import default_embedder, embedder_for
from turnkeep.recall.recaller import Recaller
from turnkeep.recall.vector_upkeep import MilvusRecaller
from turnkeep.settings import Settings
from turnkeep.stores.collections import DatabaseVectors
from turnkeep.stores.database import Database
from turnkeep.stores.milvus.client import Milvus
from turnkeep.stores.milvus.vectors import MilvusVectors
from turnkeep.stores.sqlite import SqliteDatabase


def is_postgres(url: str) -> bool:
    """SQLAlchemy's spellings too, such as postgresql+psycopg://."""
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


def vectors_in(db: Database) -> DatabaseVectors:
    if isinstance(db, SqliteDatabase):
        return DatabaseVectors(db)
    from turnkeep.stores.postgres.database import PgVectors

    return PgVectors(db)


def open_recaller(
    db: Database, embeddings: Embeddings | EllipsisType | None, vector_index: str | None, settings: Settings
) -> Recaller:
    embedder = None
    if embeddings is not None:
        embedder = default_embedder(settings) if embeddings is ... else embedder_for(embeddings)
    if vector_index:  # even with no embedder, so that forgetting reaches it
        index = MilvusVectors(db, Milvus(vector_index), embedder.space if embedder else None)
        return MilvusRecaller(db, embedder, index)
    return Recaller(db, embedder, vectors_in(db))
