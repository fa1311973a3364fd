"""Runs an app on a real socket, for as long as a test needs it."""

import threading
from contextlib import contextmanager

from turnkeep.server.running import listen, origin_of, server_for

KEY = "tk-test-key"
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}


@contextmanager
def serving(app, listener=None):
    """Yield the app's origin."""
    with listener or listen(0) as listener:
        server = server_for(app)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        origin = origin_of(listener)
        thread.start()
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join()
