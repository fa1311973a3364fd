"""Waiting after a failure, so that a model or a server that is down is not asked again and again."""

import time


class Backoff:
    """A pause that starts at `first` seconds and doubles with each failure in a row, up to `longest`."""

    def __init__(self, first: float = 30.0, longest: float = 900.0) -> None:
        self._first, self._longest = first, longest
        self._pause = self._until = 0.0

    @property
    def ready(self) -> bool:
        return time.monotonic() >= self._until

    def failed(self) -> float:
        """Start the next pause, and return its length in seconds."""
        self._pause = min(2 * self._pause or self._first, self._longest)
        self._until = time.monotonic() + self._pause
        return self._pause

    def succeeded(self) -> None:
        self._pause = self._until = 0.0
