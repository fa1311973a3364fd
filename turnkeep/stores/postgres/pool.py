"""A bounded pool of connections that outlives a restart of the server, and a fork of the process."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from turnkeep.errors import StorageError, UsageError
from turnkeep.stores.postgres.connection import Connection
from turnkeep.stores.postgres.url import PostgresUrl

WAIT_SECONDS = 20.0
"""How long a call waits for a connection, which is also the longest restart that idle workers do not notice."""

_TRY_SECONDS = 2.0  # the pool's own retries back off for minutes, so it is told to give up soon and is asked again


class Pool:
    def __init__(self, url: PostgresUrl, configure: Callable[[Connection], None]) -> None:
        self._url, self._configure = url, configure
        self._pools: dict[int, ConnectionPool[Connection]] = {}
        self._opening = threading.Lock()
        self.close = weakref.finalize(self, _close, self._pools)  # also at exit, while its threads can still stop

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        pool, connection = self._take()
        try:
            yield connection
        finally:
            pool.putconn(connection)

    def _take(self) -> tuple[ConnectionPool[Connection], Connection]:
        deadline = time.monotonic() + WAIT_SECONDS
        while self.close.alive:
            if time.monotonic() > deadline:
                raise StorageError(
                    f"{self._url.label} gave no connection in {WAIT_SECONDS:g} seconds: "
                    "check that the server is up and has connections to spare, or raise the URL's pool_size"
                )
            with suppress(PoolTimeout, PoolClosed):
                pool = self._of_this_process()
                if _is_alive(connection := pool.getconn(min(_TRY_SECONDS, WAIT_SECONDS))):
                    return pool, connection
                pool.putconn(connection)
        raise UsageError("this Memory is closed: use it inside its `with` block, or open a new one")

    def _of_this_process(self) -> ConnectionPool[Connection]:
        """A forked worker that used its parent's sockets could read the answers to another's queries."""
        if os.getpid() not in self._pools:
            with self._opening:
                if os.getpid() not in self._pools:
                    self._pools[os.getpid()] = ConnectionPool(
                        kwargs={**self._url.parameters, "autocommit": True},
                        connection_class=Connection,
                        min_size=1,
                        max_size=self._url.pool_size,
                        configure=self._configure,
                        reconnect_timeout=_TRY_SECONDS,
                        name="turnkeep",
                        open=True,
                    )
        return self._pools[os.getpid()]


def _is_alive(connection: Connection) -> bool:
    """With no round trip: a server that went away has left its farewell in the socket, and then the end of it."""
    try:
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
    except psycopg.OperationalError:
        connection.close()
    return not connection.closed


def _close(pools: dict[int, ConnectionPool[Connection]]) -> None:
    if pool := pools.get(os.getpid()):
        pool.close(timeout=1)
