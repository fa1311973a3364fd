"""A file that cannot be used gives a clear error, and is left as it was."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from tests.fakes import StrictModel, say, texts
from turnkeep import Memory, StorageError, UsageError, build_graph
from turnkeep.memory import services_of


def run_sql(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(sql)


def from_the_future(path):
    Memory(path, embeddings=None).close()
    run_sql(path, "INSERT INTO turnkeep_migrations VALUES (9999)")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: Path(path).write_text("my notes " * 200), "not a database"),
        (lambda path: run_sql(path, "CREATE TABLE users (name)"), "another program's"),
        (from_the_future, "upgrade turnkeep"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_untouched(path, make, cause):
    make(path)
    before = Path(path).read_bytes()
    with pytest.raises(StorageError, match=cause):
        Memory(path, embeddings=None)
    assert Path(path).read_bytes() == before


def test_a_folder_or_an_unknown_url_is_refused(tmp_path):
    with pytest.raises(StorageError, match="path of a file"):
        Memory(tmp_path)
    with pytest.raises(UsageError, match="not supported") as refusal:
        Memory("mysql://user:hunter2@localhost/db")
    assert "hunter2" not in str(refusal.value)


def test_a_read_only_file_is_refused(path, monkeypatch):
    Memory(path, embeddings=None).close()
    os.chmod(path, 0o400)
    if os.access(path, os.W_OK):  # root may write anything
        monkeypatch.setattr(os, "access", lambda path, mode: bool(os.stat(path).st_mode & stat.S_IWUSR))
    with pytest.raises(StorageError, match="read-only"):
        Memory(path, embeddings=None)


def test_a_full_disk_loses_nothing_and_work_goes_on_once_there_is_room(path):
    with Memory(path, embeddings=None) as memory:
        graph, db = build_graph(StrictModel(), memory), services_of(memory).db
        say(graph, "before")
        db.query(f"PRAGMA max_page_count = {db.value('PRAGMA page_count')}")
        for attempt in (lambda: say(graph, "big " * 50_000), lambda: memory.add("mei", "t1", ["x", "big " * 50_000])):
            with pytest.raises(StorageError, match="free some disk space"):
                attempt()
        db.query("PRAGMA max_page_count = 1000000")
        say(graph, "after")
        assert texts(memory.history("mei", "t1")) == ["before", "ok", "after", "ok"]
        assert db.value("PRAGMA integrity_check") == "ok"


def test_a_new_file_is_private_and_in_wal_mode(tmp_path):
    with Memory(path := tmp_path / "new" / "memory.db", embeddings=None) as memory:
        assert services_of(memory).db.value("PRAGMA journal_mode") == "wal"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_in_memory_databases_are_separate_and_leave_no_file(tmp_path):
    with Memory(":memory:", embeddings=None) as one, Memory(":memory:", embeddings=None) as other:
        say(build_graph(StrictModel(), one), "a walrus")
        assert one.forget("mei", text="walrus") and other.threads("mei") == []
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(UsageError, match="closed"):
        one.threads("mei")


def test_an_old_sqlite_is_refused_with_the_cure(path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(StorageError, match=r"SQLite 3\.35 or later"):
        Memory(path, embeddings=None)
