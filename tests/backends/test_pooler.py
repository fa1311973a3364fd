"""PostgreSQL through a real PgBouncer in transaction mode, which has four servers for all its clients."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from tests.backends.servers import Relay, driver, fresh_pgbouncer, schema_of, server
from tests.backends.words import DOG, SAID, Topics, best, tell
from tests.fakes import StrictModel, say, texts
from turnkeep import Memory, StorageError, build_graph
from turnkeep.cli import main
from turnkeep.memory import services_of

pytestmark = pytest.mark.services

SESSION_STATE = """SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN
        ('application_name', 'client_encoding', 'DateStyle', 'TimeZone', 'standard_conforming_strings')
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""


@pytest.fixture
def url():
    with fresh_pgbouncer() as url:
        yield url


def test_two_schemas_take_more_turns_at_once_than_there_are_servers_and_leave_no_state(url):
    together = threading.Barrier(8, timeout=60)

    def talk(memory, user):
        graph = build_graph(StrictModel(reply=lambda _: str(together.wait() * 0)), memory, memory_model=None)
        for number in range(3):
            say(graph, f"I like sport{number}", user, user)
        assert memory.forget(user, text="sport1").messages
        return texts(memory.history(user, user))

    with fresh_pgbouncer() as other, Memory(url, embeddings=None) as first, Memory(other, embeddings=None) as second:
        with ThreadPoolExecutor(8) as callers:
            histories = list(callers.map(talk, [first] * 4 + [second] * 4, ["a", "b", "c", "d"] * 2))
        assert histories == [["I like sport0", "0", "I like […]", "0", "I like sport2", "0"]] * 8
        with ExitStack() as stack:  # holds every server at once, so none may still be lent to turnkeep
            for _ in range(4):
                client = stack.enter_context(driver("psycopg").connect(server("PGBOUNCER")))
                assert client.execute(SESSION_STATE).fetchall() == []


def test_a_database_migrates_through_it(url, path):
    with Memory(path, embeddings=Topics()) as memory:
        tell(memory, "mei", *SAID)
        memory.flush()
    assert main(["migrate", path, url]) == 0
    with Memory(url, embeddings=Topics()) as memory:
        assert best(memory, "mei", "puppy") == DOG


def test_begin_and_the_settings_take_no_round_trip_of_their_own(postgres):
    with closing(Relay(postgres)) as relay, Memory(relay.url, embeddings=None) as memory:
        memory.flush()
        db = services_of(memory).db
        relay.sent.clear()
        with db.transaction():
            pass
        assert relay.sent == b""
        assert db.value("SELECT current_schema()::text") == schema_of(postgres)
        assert (relay.sent.count(b"S\0\0\0\4"), relay.sent.count(b"Q\0\0\0")) == (1, 1)  # a Sync, then COMMIT


@pytest.mark.parametrize("sql", ["SELECT 1", "SELECT 1 / 0"])
def test_a_lone_statement_gives_its_server_back(url, sql):
    with Memory(url, embeddings=None) as memory, ExitStack() as stack:
        with suppress(StorageError):
            services_of(memory).db.query(sql)
        for _ in range(4):
            client = stack.enter_context(driver("psycopg").connect(server("PGBOUNCER")))
            assert client.execute(SESSION_STATE).fetchall() == []
