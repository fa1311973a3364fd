"""The SQLite file is rewritten only when that is owed, and holds up as little as it can."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.fakes import bytes_of, texts
from tests.forgetting.stored import connected
from turnkeep import Memory, UsageError
from turnkeep.forgetting import steps

HOUR = timedelta(hours=1)


def rewrites(path):
    """Each VACUUM adds one to the schema's version."""
    with connected(path) as connection:
        return connection.execute("PRAGMA schema_version").fetchone()[0]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def opened(path, **options):
    memory = Memory(path, embeddings=None, **options)
    memory.add("mei", "t1", [("user", f"The code is zx88421{number}") for number in range(5)])
    return memory


def test_a_forget_that_matches_nothing_writes_nothing(path, monkeypatch):
    monkeypatch.setattr(steps, "STEP_SECONDS", 60)  # a search that takes several steps is recorded meanwhile
    with opened(path) as memory:
        memory.forget("mei", text="zx884210")
        before = os.stat(f"{path}-wal").st_mtime_ns
        for target in ({"text": "zx884210"}, {"fact_id": "f"}, {"message_id": "m"}, {"thread_id": "t9"}):
            assert not memory.forget("mei", **target) and not memory.forget("nobody", **target)
        with connected(path) as connection:
            assert connection.execute("SELECT count(*) FROM users").fetchone() == (1,)
        assert os.stat(f"{path}-wal").st_mtime_ns == before


def test_a_reader_holds_up_the_forget_and_nobody_else(path):
    with opened(path) as memory, ThreadPoolExecutor() as pool, connected(path) as reader:
        start = rewrites(path)
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM messages").fetchall()
        forgetting = pool.submit(memory.forget, "mei", text="zx884210")
        until(lambda: rewrites(path) > start)
        with Memory(path, embeddings=None) as elsewhere:
            for each in (memory, elsewhere) * 10:
                each.add("li", "theirs", [("user", "Hello")])
        assert len(memory.history("li", "theirs")) == 20 and not forgetting.done()
        reader.execute("END")
        assert forgetting.result() and b"zx884210" not in bytes_of(path) and rewrites(path) == start + 1


def test_reads_go_on_while_a_write_waits_for_another_connection(path):
    with opened(path) as memory, ThreadPoolExecutor() as pool, connected(path) as other:
        other.execute("BEGIN IMMEDIATE")
        started = threading.Event()
        writing = pool.submit(lambda: started.set() or memory.add("li", "theirs", [("user", "Hello")]))
        started.wait()
        for _ in range(20):
            time.sleep(0.005)
            assert len(memory.history("mei", "t1")) == 5 and not writing.done()
        other.execute("END")
        assert writing.result() == 1


@pytest.mark.parametrize("end", ["flush", "close"])
def test_a_server_pays_for_many_forgets_with_one_rewrite(path, end):
    with opened(path, purge_within=HOUR) as memory:
        start = rewrites(path)
        for number in range(5):
            memory.forget("mei", text=f"zx88421{number}")
        assert texts(memory.history("mei", "t1")) == ["The code is […]"] * 5 and rewrites(path) == start
        getattr(memory, end)()
        assert b"zx88421" not in bytes_of(path)
    assert rewrites(path) == start + 1


def test_the_bytes_go_when_the_time_is_up(path):
    with opened(path, purge_within=timedelta(seconds=0.2)) as memory:
        for secret in ("zx884210", "zx884211"):
            memory.forget("mei", text=secret)
            until(lambda secret=secret: secret.encode() not in bytes_of(path))


@pytest.mark.parametrize("payer", ["the next start", "the next forget"])
def test_a_rewrite_that_a_crashed_process_owed_is_done(path, payer):
    opened(path).close()
    with connected(path) as connection:
        connection.execute("PRAGMA secure_delete = OFF")
        connection.execute("DELETE FROM messages")
        connection.execute("INSERT INTO owed_purges (due_at) VALUES (?)", [0 if payer == "the next start" else 1e10])
    assert b"zx88421" in bytes_of(path)
    with Memory(path, embeddings=None) as memory:
        if payer == "the next forget":
            assert not memory.forget("mei", text="nothing")
        until(lambda: b"zx88421" not in bytes_of(path))


@pytest.mark.parametrize("within", [60, timedelta(0), "1h"])
def test_the_time_must_be_a_positive_timedelta(path, within):
    with pytest.raises(UsageError, match="purge_within"):
        Memory(path, embeddings=None, purge_within=within)
