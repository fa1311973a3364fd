"""A thread pool in which groups take turns, so that one with much to do holds up no other."""

import threading
from collections.abc import Callable, Hashable

_Tasks = dict[Hashable, Callable[[], None]]


class FairPool:
    """Runs one task of a group at a time, in order. Its threads are daemons, and end when there is nothing to do."""

    def __init__(self, width: int, name: str) -> None:
        self._width, self._name = width, name
        self.slots = threading.Semaphore(width)
        """Each running task holds one. A caller that helps in its own thread takes one too."""
        self._changed = threading.Condition()
        self._line: dict[Hashable, _Tasks] = {}
        self._running: dict[Hashable, _Tasks] = {}
        """The groups that are having their turn, with the tasks that they have left."""
        self._threads, self._closed = 0, False

    def submit(self, group: Hashable, name: Hashable, task: Callable[[], None]) -> None:
        """Queue a task, unless its group has one of that name waiting. It must not raise."""
        with self._changed:
            if group in self._running:
                self._running[group][name] = task
                return
            self._line.setdefault(group, {})[name] = task
            if self._threads < min(self._width, len(self._line) + len(self._running)):
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
                self._threads += 1

    def close(self, seconds: float) -> None:
        """Start nothing more, and wait at most this long for the tasks that are running."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._threads, seconds)

    def _work(self) -> None:
        while turn := self._next():
            group, task = turn
            try:
                with self.slots:
                    task()
            finally:
                with self._changed:
                    if left := self._running.pop(group):
                        self._line[group] = left

    def _next(self) -> tuple[Hashable, Callable[[], None]] | None:
        with self._changed:
            if self._closed or not self._line:
                self._threads -= 1
                self._changed.notify_all()
                return None
            group = next(iter(self._line))
            tasks = self._running[group] = self._line.pop(group)
            return group, tasks.pop(next(iter(tasks)))
