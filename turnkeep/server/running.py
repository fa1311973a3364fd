"""Runs an app on uvicorn."""

import signal
import socket
import sys
import threading
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from turnkeep.errors import UsageError

LOOPBACK = "127.0.0.1"


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    """Open a socket that takes connections at once, so that its address can be printed. Port 0 picks a free one."""
    if isinstance(port, bool) or not isinstance(port, int) or not 0 <= port <= 65535:
        raise UsageError(f"the port must be a number from 1 to 65535, or 0 for any free one, not {port!r}")
    if not host.strip():
        raise UsageError("the host is empty: leave it out, or give 0.0.0.0 to listen on every address")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:  # a name that cannot be encoded is a TypeError
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise UsageError(f"cannot listen on port {port} of {host}: {cause}; choose another port or host") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio does that only for its own sockets
    return listener


def origin_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self.server_state.tasks:
            print("Waiting for a reply to finish, so that it is stored.", file=sys.stderr, flush=True)
        await super().shutdown(sockets)


def server_for(app: ASGIApp) -> uvicorn.Server:
    """Make a server that logs no request, since a path names a user."""
    config = uvicorn.Config(
        app,
        loop="asyncio",  # named, so that it runs the same whatever else is installed
        http="h11",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients keep a connection, so that none is closed as they send on it
    )
    return _Server(config)


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM, and let the replies under way finish. A second Ctrl-C cuts them short."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the caller still closes its Memory
    with suppress(KeyboardInterrupt):
        server_for(app).run([listener])
