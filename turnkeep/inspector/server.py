"""Runs the inspector's server: for one user, on loopback, until Ctrl-C."""

import logging
import sys
import threading
import webbrowser
from contextlib import suppress
from functools import partial
from socketserver import ThreadingTCPServer
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.graph.compiled import MemoryGraph
from turnkeep.inspector.handler import LOOPBACK, Access, Handler
from turnkeep.inspector.replies import Replies
from turnkeep.inspector.routes import Routes
from turnkeep.limits import checked_id
from turnkeep.memory import Memory, services_of
from turnkeep.text import printable

log = logging.getLogger("turnkeep")


def serve(memory: Memory, graph: MemoryGraph, user_id: str, *, port: int = 0, open_browser: bool = True) -> None:
    """Print the page's address and serve it until Ctrl-C. Port 0 picks a free one."""
    with Inspector(memory, graph, user_id, port) as inspector:
        with suppress(KeyboardInterrupt):
            print(f"Inspecting the memory of {printable(str(user_id))}. Ctrl-C stops.", file=sys.stderr)
            print(inspector.access.url, flush=True)
            if open_browser:  # in a thread, since some browsers hold the call until they quit
                address = inspector.access.single_use_url()
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            inspector.serve_forever()
        if len(inspector.replies):
            print("Waiting for a reply to finish, so that it is stored.", file=sys.stderr, flush=True)


class Inspector(ThreadingTCPServer):
    """The HTTP server. `ThreadingHTTPServer` would add only a look-up of the host's name, which can take seconds."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there, it would share a port that is in use
    request_queue_size = 64

    def __init__(self, memory: Memory, graph: MemoryGraph, user_id: str, port: int = 0) -> None:
        user_id = checked_id(user_id, "user_id")
        if isinstance(port, bool) or not isinstance(port, int) or not 0 <= port <= 65535:
            raise UsageError(f"the port must be a number from 1 to 65535, or 0 for any free one, not {port!r}")
        self.replies = Replies(graph, user_id)
        try:
            super().__init__((LOOPBACK, port), Handler)
        except OSError as error:
            raise UsageError(f"cannot listen on port {port}: {error.strerror}; choose another port") from None
        self.access = Access(self.server_address[1])
        services = services_of(memory)
        routes = Routes(memory, services.catalog, services.reader, user_id, self.replies)
        self.RequestHandlerClass = partial(Handler, self.access, routes)

    def server_close(self) -> None:
        super().server_close()
        self.replies.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Log only the error's type, since the stock traceback could quote a request."""
        if not isinstance(error := sys.exception(), OSError):
            log.error("the inspector dropped a request: %s", type(error).__name__)
