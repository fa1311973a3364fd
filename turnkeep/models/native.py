"""Python ends a daemon thread where it stands, and inside C++ code that aborts the whole process."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_WAIT_SECONDS = 60


class _Gate:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0
        self._exiting = False
        atexit.register(self._close)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not (self._exiting and threading.current_thread().daemon))
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    def _close(self) -> None:
        with self._changed:
            self._exiting = True
            self._changed.wait_for(lambda: not self._inside, _LONGEST_WAIT_SECONDS)


native_code = _Gate()
"""The exit waits for a `with native_code():` block to end, and no daemon thread begins another. Do not nest them."""
