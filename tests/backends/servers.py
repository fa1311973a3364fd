"""The servers of `.ci/services`, as tests see them."""

import importlib
import os
import socket
import threading
import uuid
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest


def missing(what):
    """A back end that is quietly skipped in CI would never be tested."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(what)


def server(name):
    return os.environ.get(f"TURNKEEP_TEST_{name}") or missing(f'no {name} server: eval "$(.ci/services start)"')


def driver(module):
    try:
        return importlib.import_module(module)
    except ImportError:
        missing(f"{module} is not installed: pip install -e '.[ci]'")


def with_option(url, option):
    return f"{url}{'&' if '?' in url else '?'}{option}"


def schema_of(url):
    return url.partition("schema=")[2].partition("&")[0]


def administer(sql, *values):
    with driver("psycopg").connect(server("POSTGRES"), autocommit=True) as connection:
        cursor = connection.execute(sql, values or None)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def fresh_postgres():
    """The URL of a schema that does not exist yet. Its connections go by its name."""
    driver("langgraph.checkpoint.postgres")
    schema = f"test_{uuid.uuid4().hex}"
    yield with_option(server("POSTGRES"), f"schema={schema}&application_name={schema}")
    administer("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s", schema)
    administer(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


@contextmanager
def fresh_pgbouncer():
    """The same, reached through a pooler in transaction mode."""
    pooler = server("PGBOUNCER")
    with fresh_postgres() as url:
        yield with_option(pooler, f"schema={schema_of(url)}")


def rows_of(url):
    """Every value in every table of a PostgreSQL schema, as bytes to search."""
    with driver("psycopg").connect(server("POSTGRES"), autocommit=True) as connection:
        tables = connection.execute(
            "SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema_of(url)]
        ).fetchall()
        assert tables, "not a turnkeep schema"
        rows = [row for (table,) in tables for row in connection.execute(f'SELECT * FROM {schema_of(url)}."{table}"')]
    return b"\n".join(value if isinstance(value, bytes) else str(value).encode() for row in rows for value in row)


class Relay:
    """Stands between a test and its server, so that one test can have an outage without the others having it."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._target = (parts.hostname, parts.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.sent = bytearray()
        self.is_up = True
        self.url = url.replace(f"{parts.hostname}:{parts.port}", f"127.0.0.1:{self._listener.getsockname()[1]}")
        threading.Thread(target=self._accept, daemon=True).start()

    def go_down(self):
        self.is_up = False
        while self._sockets:
            _hang_up(self._sockets.pop())

    def come_back(self):
        self.is_up = True

    def close(self):
        self.go_down()
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                if not self.is_up:
                    client.close()
                    continue
                self._sockets += (ends := [client, socket.create_connection(self._target)])
                for source, sink in (ends, ends[::-1]):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    record = self.sent.extend if source is client else len
                    threading.Thread(target=_pump, args=(source, sink, record), daemon=True).start()


def _pump(source, sink, record):
    with suppress(OSError):
        while data := source.recv(65536):
            record(data)
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
