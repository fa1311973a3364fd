"""Waiting after a failure, so that a model or a server that is down is not asked again and again."""

import time


class Backoff:
    """A pause that starts at `first` seconds and doubles with each failure in a row, up to `longest`."""

    def __init__(self, first: float = 30.0, longest: float = 900.0) -> None:
        self._first, self._longest = first, longest
        self._pause = self._until = self._demanded_until = 0.0
        self.succeeded_at = 0.0
        """In seconds since 1970."""

    @property
    def ready(self) -> bool:
        return not self.remaining

    @property
    def remaining(self) -> float:
        return max(self._until - time.monotonic(), self.demanded)

    @property
    def demanded(self) -> float:
        """What is left of the pause that the server itself asked for. Nothing cuts that short."""
        return max(self._demanded_until - time.monotonic(), 0.0)

    def failed(self, *, retry_after: float = 0.0, at_least: float = 0.0) -> float:
        """Start the next pause, and return its length in seconds. Calls that fail together count once."""
        now = time.monotonic()
        if self.ready and not retry_after:
            self._pause = min(max(2 * self._pause, self._first, at_least), self._longest)
            self._until = now + self._pause
        self._until = max(self._until, now + at_least)
        self._demanded_until = max(self._demanded_until, now + retry_after)
        return max(self._until, self._demanded_until) - now

    def succeeded(self) -> None:
        self._pause, self._until, self.succeeded_at = 0.0, 0.0, time.time()
