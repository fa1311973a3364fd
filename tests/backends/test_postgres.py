import os
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from tests.backends.servers import Relay, administer, driver, rows_of, schema_of, with_option
from tests.backends.words import SAID, Topics, tell
from tests.fakes import StrictModel, config, say, texts
from turnkeep import Memory, Policy, StorageError, UsageError, build_graph
from turnkeep.forgetting.targets import Target
from turnkeep.memory import services_of

pytestmark = pytest.mark.services


@pytest.fixture
def url(postgres):
    return postgres


def graph_of(memory, reply=lambda messages: "ok", **options):
    return build_graph(StrictModel(reply=reply), memory, memory_model=None, **options)


def connections(url, condition="true"):
    sql = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = %s AND {condition}"
    return administer(sql, schema_of(url))[0][0]


def until_blocked(url, work):
    """Wait until some work is waiting for a lock, or has ended without."""
    while not work.done() and not connections(url, "wait_event_type = 'Lock'"):
        time.sleep(0.01)


@contextmanager
def erasing(memory, text):
    """An erasure that has done its work and has yet to commit."""
    with ThreadPoolExecutor() as others, services_of(memory).db.transaction():
        services_of(memory).eraser.erase("mei", Target(text=text))
        yield others.submit


def test_workers_start_together(url):
    start = threading.Barrier(8)

    def work(number):
        start.wait()
        with Memory(url, embeddings=None) as memory:
            return memory.add("mei", "t1", [("user", f"from {number}")])

    with ThreadPoolExecutor(8) as workers:
        assert sum(workers.map(work, range(8))) == 8


def test_more_turns_than_connections_wait_on_the_model_together(url):
    together = threading.Barrier(6, timeout=60)
    with Memory(with_option(url, "pool_size=2"), embeddings=None) as memory, ThreadPoolExecutor(6) as callers:
        graph = graph_of(memory, lambda messages: f"reply {together.wait()}")
        assert len(set(callers.map(lambda number: say(graph, "Hello", f"t{number}"), range(6)))) == 6
        assert connections(url) <= 2


def test_a_worker_carries_on_after_an_outage(url, monkeypatch):
    monkeypatch.setattr(driver("turnkeep.stores.postgres.pool"), "WAIT_SECONDS", 0.5)
    with closing(Relay(url)) as relay, Memory(relay.url, embeddings=None) as memory:
        graph = graph_of(memory, lambda messages: relay.go_down() or "lost" if "two" in messages[-1].text else "ok")
        say(graph, "one")
        with pytest.raises(StorageError, match="check"):
            say(graph, "two", "t2")
        relay.come_back()
        monkeypatch.undo()
        assert say(graph, "three") == "ok"
        assert texts(memory.history("mei", "t1")) == ["one", "ok", "three", "ok"]


def test_a_restart_between_turns_goes_unnoticed(memory, url):
    say(graph := graph_of(memory), "one")
    administer(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = %s", schema_of(url)
    )
    assert say(graph, "two") == "ok"


@pytest.mark.parametrize(
    "fail",
    [
        pytest.param(lambda db: db.query("SELECT 1 / 0"), id="on the server"),
        pytest.param(lambda db: db.query("SELECT ?", object()), id="in the driver"),
        pytest.param(lambda db: db.execute_many("SELECT ?::text", [["a"], ["\ud800"]]), id="in a batch"),
        pytest.param(lambda db: db.saver().conn.execute("SELECT 1 / 0"), id="in the saver"),
    ],
)
def test_a_swallowed_error_cannot_pass_for_a_commit(memory, fail):
    with pytest.raises(StorageError, match="nothing was written"), services_of(memory).db.transaction():
        memory.add("mei", "t1", [("user", "Hello")])
        with suppress(StorageError, UnicodeError, driver("psycopg").Error):
            fail(services_of(memory).db)
    assert memory.threads("mei") == []


def test_a_turn_that_starts_during_an_erasure_brings_nothing_back(memory, url):
    graph = graph_of(memory)
    say(graph, "The code is zebra4711")
    with erasing(memory, "zebra4711") as meanwhile:
        turn = meanwhile(lambda: list(graph.stream({"messages": [("user", "Hi")]}, config(), stream_mode="values")))
        until_blocked(url, turn)
    assert "zebra4711" not in str(turn.result()) and b"zebra4711" not in rows_of(url)


def test_a_turn_that_ends_during_an_erasure_leaves_no_tombstone(memory, url):
    say(graph_of(memory), "The code is zebra4711")
    (lease := services_of(memory).leases.lease("turn:t1")).acquire()
    with erasing(memory, "zebra4711") as meanwhile:
        until_blocked(url, meanwhile(lease.release))
    assert services_of(memory).db.query("SELECT * FROM tombstones") == []


@pytest.mark.parametrize("operation", ["prune", "copy"])
def test_checkpoints_that_are_rewritten_during_an_erasure_bring_nothing_back(memory, url, operation):
    say(graph_of(memory), "The code is zebra4711")
    saver = memory.checkpointer
    with erasing(memory, "zebra4711") as meanwhile:
        work = meanwhile(saver.prune, ["t1"]) if operation == "prune" else meanwhile(saver.copy_thread, "t1", "t2")
        until_blocked(url, work)
    work.result()
    assert b"zebra4711" not in rows_of(url)


def test_a_preference_that_is_set_during_an_erasure_waits_for_it(memory, url):
    tell(memory, "mei@example.com", "Hello")
    with ThreadPoolExecutor() as others, services_of(memory).db.transaction():
        services_of(memory).threads.lock_user("mei@example.com")
        until_blocked(url, work := others.submit(memory.set_preference, "mei@example.com", "tone", "dry"))
        assert not work.done()
    assert memory.preferences("mei@example.com") == {"tone": "dry"}


def test_one_users_writers_never_deadlock(url):
    with Memory(url, embeddings=Topics(), keep_checkpoints=2) as memory, ThreadPoolExecutor(6) as callers:
        graph = graph_of(memory, policy=Policy(max_prompt_tokens=600))
        jobs = [
            lambda n: say(graph, f"I live in Town{n}. Call me Name{n}. " + "More words. " * 20, "t1"),
            lambda n: say(graph, f"I like sport{n}", "t2"),
            lambda n: memory.add("mei", "t1", [("user", f"Reply in English. secret{n}")]),
            lambda n: memory.forget("mei", **({"text": f"secret{n}"} if n % 4 else {"everything": True})),
            lambda n: memory.set_preference("mei", "name", f"Set{n}"),
            lambda n: memory.checkpointer.prune(["t1", "t2"]) or memory.recall("mei", "secret", max_tokens=99),
        ]
        list(callers.map(lambda job: [job(number) for number in range(10)], jobs))
        memory.forget("mei", everything=True)
        assert memory.flush()
        for table in ("messages", "passages", "vectors", "statements", "store", "checkpoint_blobs", "tombstones"):
            assert services_of(memory).db.value(f"SELECT count(*) FROM {table}") == 0, table


def test_retention_leaves_no_unused_blob(url):
    with Memory(url, embeddings=None, keep_checkpoints=3) as memory:
        graph, sizes = graph_of(memory), []
        for number in range(10):
            say(graph, f"Message {number}")
            sizes.append(services_of(memory).db.value("SELECT count(*) FROM checkpoint_blobs"))
        assert sizes[4] == sizes[9] > 0
        assert [len(state.values["messages"]) for state in graph.get_state_history(config())] == [20, 18, 16]


def test_leases_follow_the_servers_clock(memory, monkeypatch):
    services_of(memory).leases.lease("turn:t1").acquire()
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
    assert not services_of(memory).leases.lease("turn:t1").try_acquire()


def test_forgotten_text_is_in_no_statistics_and_after_a_full_vacuum_in_no_table_file(url):
    schema = schema_of(url)
    tables = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = %s::regnamespace AND relkind = 'r'"
    in_files = """SELECT count(*) FROM pg_class WHERE relnamespace = %s::regnamespace AND relkind IN ('r', 'i')
        AND position('zebra4711' IN pg_read_binary_file(pg_relation_filepath(oid))) > 0"""
    with Memory(url, embeddings=None) as memory:
        for number in range(3):
            say(graph_of(memory), "My name is zebra4711. Call me zebra4711.", f"t{number}")
        names = ", ".join(name for (name,) in administer(tables, schema))
        administer(f"ANALYZE {names}")
        memory.forget("mei", text="zebra4711")
    assert "zebra4711" not in str(administer("SELECT s::text FROM pg_stats s WHERE schemaname = %s", schema))
    administer("CHECKPOINT")
    assert administer(in_files, schema)[0][0] > 0, "dead rows stay on disk, as the manual warns"
    for _ in range(60):  # rows are kept for as long as another test's transaction could still see them
        administer(f"VACUUM FULL {names}")
        administer("CHECKPOINT")
        if not administer(in_files, schema)[0][0]:
            return
        time.sleep(0.5)
    pytest.fail("the text is still on disk")


@pytest.mark.parametrize("upgraded", [False, True])
def test_speakers_names_and_store_keys_are_in_no_statistics(url, upgraded):
    schema = schema_of(url)
    samples = "SELECT s::text FROM pg_stats s WHERE schemaname = %s"
    with Memory(url, embeddings=None) as memory:
        for number in range(3):
            memory.add("mei", f"t{number}", [{"role": "user", "name": "zebra4711", "content": "Hello"}])
            memory.store.put(("notes", str(number)), "zebra4711", {"data": 1})
    if upgraded:
        administer(f"ALTER TABLE {schema}.messages ALTER name SET STATISTICS -1")
        administer(f"ALTER TABLE {schema}.store ALTER key SET STATISTICS -1")
        administer(f"ANALYZE {schema}.messages, {schema}.store")
        assert str(administer(samples, schema)).count("zebra4711") == 2
        administer(f"DELETE FROM {schema}.store_migrations WHERE v = (SELECT max(v) FROM {schema}.store_migrations)")
        Memory(url, embeddings=None).close()
    administer(f"ANALYZE {schema}.messages, {schema}.store")
    assert "zebra4711" not in str(administer(samples, schema))
    assert administer(f"{samples} AND tablename = 'messages' AND attname = 'key'", schema), "the planner needs these"


def test_vectors_are_pgvectors(url):
    with Memory(url, embeddings=Topics()) as memory:
        tell(memory, "mei", *SAID)
        memory.flush()
    sql = f"SELECT embedding <=> '[0,1,0,0.3]' FROM {schema_of(url)}.vectors ORDER BY passage"
    assert [distance for (distance,) in administer(sql)] == pytest.approx([0.917, 0, 0.917], abs=0.001)


def test_a_forked_worker_has_connections_of_its_own_and_an_unclosed_script_exits_quietly(url):
    script = """if True:
        import os, sys, turnkeep.memory
        db = turnkeep.memory.services_of(turnkeep.Memory(sys.argv[1], embeddings=None)).db
        mine = db.value("SELECT pg_backend_pid()")
        if not os.fork():
            sys.exit(db.value("SELECT pg_backend_pid()") == mine)
        assert os.wait()[1] == 0
        assert db.value("SELECT count(*) FROM pg_stat_activity WHERE pid = ?", mine)"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", script, url], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_no_password_is_shown(url, caplog):
    caplog.set_level("DEBUG")
    password = urlsplit(url).password
    for working in (url, with_option(url.replace(f":{password}@", "@"), f"password={password}")):
        with Memory(working.replace("postgresql:", "postgresql+psycopg:"), embeddings=None) as memory:
            assert password not in repr(memory) + str(memory.threads("mei")) + caplog.text
    for wrong in (
        "hunter2",
        "hunter2%zz",
        "x@hunter2",
        "x/hunter2",
        "12/hunter2",
        "x?hunter2",
        "hunter2%ff",
        "x#hunter2",
    ):
        with pytest.raises((StorageError, UsageError), match="password") as refusal:
            Memory(url.replace(password, wrong), embeddings=None)
        shown = "".join(traceback.format_exception(refusal.value.with_traceback(None))) + caplog.text
        assert "hunter2" not in shown and "\n" not in str(refusal.value)


def test_errors_do_not_quote_what_users_said(memory):
    with pytest.raises(StorageError, match="NUL") as refusal:
        memory.store.put(("notes",), "key", {"data": "zebra4711 \0"})
    assert "zebra4711" not in "".join(traceback.format_exception(refusal.value.with_traceback(None)))


@pytest.mark.parametrize("option", ["pool_size=0", "pool_size=many", "schema=a;b", "colour=red"])
def test_a_bad_option_is_refused(url, option):
    with pytest.raises(UsageError, match="URL"):
        Memory(with_option(url, option), embeddings=None)


def test_another_programs_schema_and_a_newer_format_are_left_alone(url):
    administer(f"CREATE SCHEMA {schema_of(url)} CREATE TABLE users (name TEXT)")
    with pytest.raises(StorageError, match="another program's"):
        Memory(url, embeddings=None)
    administer(f"DROP TABLE {schema_of(url)}.users")
    with Memory(url, embeddings=None) as memory:
        services_of(memory).db.query("INSERT INTO turnkeep_migrations VALUES (999)")
    with pytest.raises(StorageError, match="upgrade turnkeep"):
        Memory(url, embeddings=None)
    with pytest.raises(UsageError, match="closed"):
        memory.threads("mei")


def test_a_role_that_may_only_read_and_write_rows_can_work(url):
    role, parts = schema_of(url), urlsplit(url)
    limited = url.replace(f"{parts.username}:{parts.password}@", f"{role}:{(password := os.urandom(8).hex())}@")
    administer(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    try:
        with pytest.raises(StorageError, match="grant this role"):
            Memory(limited, embeddings=None)
        Memory(url, embeddings=None).close()
        administer(f"GRANT USAGE ON SCHEMA {role} TO {role}")
        administer(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {role} TO {role}")
        with Memory(limited, embeddings=Topics()) as memory:
            assert say(graph_of(memory), "I live in Chengdu") == "ok" and memory.flush()
            assert memory.forget("mei", everything=True).messages
    finally:
        administer(f"DROP OWNED BY {role}; DROP ROLE {role}")
