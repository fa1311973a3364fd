"""`turnkeep doctor`: each check prints one line, and a failed one names the cure."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack

from langchain_core.messages import HumanMessage
from tqdm import tqdm

from turnkeep.archive.writer import is_original
from turnkeep.cli import require_existing
from turnkeep.cli.terminal import show
from turnkeep.errors import ModelError, StorageError
from turnkeep.graph.environment import model_from_env, policy_from_env
from turnkeep.memory import Memory
from turnkeep.models.chat import name_of
from turnkeep.models.embeddings import default_embedder
from turnkeep.models.failures import explain
from turnkeep.parts import Parts
from turnkeep.settings import Settings
from turnkeep.stores.sqlite import SqliteDatabase


def run_doctor(args: argparse.Namespace) -> int:
    with ExitStack() as stack:
        opened: list[Memory] = []

        def open_database() -> str:
            require_existing(args.db)
            opened.append(stack.enter_context(Memory(args.db)))
            return _database(opened[0].parts)

        passed = [_check("settings", _settings), _check("model", _model), _check("embeddings", _embeddings)]
        passed.append(is_sound := _check("database", open_database))
        if is_sound and args.rebuild:
            passed.append(_check("rebuild", lambda: _rebuild(opened[0])))
        if is_sound:
            passed.append(_check("index", lambda: _index(opened[0].parts)))
    return 0 if all(passed) else 1


def _check(name: str, check: Callable[[], str]) -> bool:
    try:
        show(f"ok      {name:<11} {check()}")
    except Exception as error:
        show(f"FAILED  {name:<11} {explain(error)}")
        return False
    return True


def _settings() -> str:
    source = "the environment and .env" if os.path.isfile(".env") else "the environment; there is no .env here"
    return f"a budget of {policy_from_env().max_prompt_tokens:,} tokens; read from {source}"


def _model() -> str:
    if not (model := model_from_env()):
        return "none is set, so replies quote from memory; set OPENAI_API_KEY for answers"
    model.invoke([HumanMessage("Reply with one word: ready")])
    return f"{name_of(model)} answers"


def _embeddings() -> str:
    settings = Settings.load()
    embedder = default_embedder(settings)
    if settings.embedding_model:
        return f"{settings.embedding_model} gives {embedder.documents(['ready']).shape[1]} dimensions"
    if embedder.query("ready") is None:
        return "the local model is not here yet, so recall uses keywords; a chat or --rebuild fetches it"
    return "the local model works"


def _database(parts: Parts) -> str:
    db = parts.db
    if isinstance(db, SqliteDatabase) and (verdict := db.value("PRAGMA integrity_check(1)")) != "ok":
        raise StorageError(f"{db.label} is damaged ({' '.join(verdict.split())}): restore it from a backup")
    users, messages = (db.value(f"SELECT count(*) FROM {table}") for table in ("users", "messages"))
    return f"{db.label} is sound; users: {users:,}, messages: {messages:,}"


def _index(parts: Parts) -> str:
    sql = """SELECT key FROM messages m WHERE status = 'standing' AND role <> 'system' AND text <> ''
        AND NOT EXISTS (SELECT 1 FROM passages WHERE message = m.key)"""
    rows = parts.archive.by_keys(key for (key,) in parts.db.query(sql))
    if missing := sum(is_original(row) and any(map(str.isalnum, row.text)) for row in rows):
        raise StorageError(f"{missing:,} messages are not indexed: run `turnkeep doctor --rebuild`")
    waiting = parts.recaller.job.waiting(None, eager=True) if parts.recaller.job else []
    return "every message is indexed" + (f"; users with embedding still to do: {len(waiting):,}" if waiting else "")


def _rebuild(memory: Memory) -> str:
    parts = memory.parts
    owners = [owner for (owner,) in parts.db.query("SELECT key FROM users")]
    for owner in tqdm(owners, desc="Indexing", unit="user", leave=False, disable=not sys.stderr.isatty()):
        with parts.db.transaction():
            if parts.threads.lock_owner(owner) is not None:
                parts.writer.rebuild(owner)
    if not memory.flush():
        raise ModelError("keywords are rebuilt, but embedding keeps failing: it goes on in the next chat")
    return "the indexes are rebuilt from the archive"
