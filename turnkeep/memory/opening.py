"""Turning a `Memory`'s URL and options into a database and a recaller."""

import os
import re
from types import EllipsisType

from langchain_core.embeddings import Embeddings

from turnkeep.errors import UsageError
from turnkeep.memory.recaller import Recaller
from turnkeep.models.embeddings import default_embedder, embedder_for
from turnkeep.settings import Settings
from turnkeep.stores.database import Database
from turnkeep.stores.sqlite import SqliteDatabase


def open_database(url: str | os.PathLike[str]) -> Database:
    if not isinstance(url, str | os.PathLike) or not (url := os.fspath(url)).strip() or "\0" in url:
        raise UsageError("the database must be a file's path, ':memory:' or a postgresql:// URL")
    if scheme := re.match(r"([a-z][a-z0-9+]+)://", url):
        raise UsageError(f"{scheme[1]}:// is not supported: give a file's path, ':memory:' or a postgresql:// URL")
    return SqliteDatabase(url)


def open_recaller(
    db: Database, embeddings: Embeddings | EllipsisType | None, vector_index: str | None, settings: Settings
) -> Recaller:
    if embeddings is None:
        return Recaller(db, None)
    if embeddings is not ... and not hasattr(embeddings, "embed_documents"):
        raise UsageError(f"embeddings must be a LangChain Embeddings or None, not {type(embeddings).__name__}")
    return Recaller(db, default_embedder(settings) if embeddings is ... else embedder_for(embeddings))
