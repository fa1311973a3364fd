"""Who reads a stored message for facts: the memory model of its own turn, the `Memory`'s, or none."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakSet

from langchain_core.callbacks import BaseCallbackHandler

from turnkeep.backoff import Backoff
from turnkeep.errors import TurnkeepError
from turnkeep.models.failures import is_outage, retry_after
from turnkeep.stores.extraction_queue import PARKED, ExtractionQueue, Queued
from turnkeep.stores.leases import has_died, process_of
from turnkeep.text import Count

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

Handlers = Sequence[BaseCallbackHandler]

Reader = str | None
"""A turn, by the holder of its lease; `PLAIN`; `DEFAULT`; or None, so that nothing is learned."""

PLAIN = "plain"
"""No model: plain statements are kept as quotations."""
DEFAULT = ""
"""The `Memory`'s own model if it has one, and otherwise as `PLAIN`."""

_ABANDONED_SECONDS = 3600.0  # a living process reads its own turns' messages well before that
_OVERDUE_SECONDS = 25.0
_MOST_TURNS = 2000


class MemoryModel(NamedTuple):
    """A memory model, and the budget of its own requests."""

    model: BaseChatModel
    backoff: Backoff
    count: Count
    request_tokens: int
    endpoint: str = ""
    """A digest of its server and its name, where it says what those are."""
    deadline: float | None = None
    """When a turn stops waiting for it, by `time.monotonic`."""

    def rest_after(self, error: Exception, *, at_least: float = 0.0) -> None:
        """Have all memory work leave the model alone for a while, unless the failure was that request's own."""
        if at_least or is_outage(error):
            self.backoff.failed(retry_after=retry_after(error), at_least=at_least)

    def is_same_as(self, other: MemoryModel) -> bool:
        return self.model is other.model or (self.endpoint == other.endpoint != "")


class Reading(NamedTuple):
    """A memory model, with what a turn brought along for it."""

    by: MemoryModel
    callbacks: Handlers = ()
    timezone: object = None


class Readers:
    """Knows the models of this process's turns. The queue names only a turn, so no text can go to another's model."""

    def __init__(self, queue: ExtractionQueue, default: MemoryModel | None) -> None:
        self._queue, self.default = queue, default
        self._turns: dict[str, Reading | None] = {}
        self._open: set[str] = set()
        self._latest: dict[int, Reading] = {}
        self._most = _MOST_TURNS
        _IN_THIS_PROCESS.add(self)

    def begin(self, turn: str, reading: Reading | None) -> None:
        """Note a turn's model, or with None that it is yet to be chosen."""
        self._turns[turn] = reading
        self._open.add(turn)

    def offer(self, partition: int, turn: str) -> None:
        """Let a turn's model also read what an earlier process left for the same server and model."""
        if (reading := self._turns.get(turn)) and reading.by.endpoint:
            self._latest[partition] = reading

    def end(self, turn: str) -> None:
        self._open.discard(turn)
        if not self._turns.get(turn):
            self._turns.pop(turn, None)
        if len(self._turns) > self._most:  # let go of those whose messages are all read
            for done in set(self._turns) - self._open - self._queue.readers():
                self._turns.pop(done, None)
            self._latest, self._most = {}, len(self._turns) + _MOST_TURNS

    def endpoint_of(self, turn: str) -> str:
        return reading.by.endpoint if (reading := self._turns.get(turn)) else ""

    def adopts(self, partition: int) -> str | None:
        """The endpoint whose parked messages can be read now. None if all can."""
        return None if self.default else ((reading := self._latest.get(partition)) and reading.by.endpoint) or ""

    def reading_of(self, partition: int, entry: Queued) -> Reading | None:
        """Who is to read a message, if this process knows."""
        if entry.reader in self._turns:
            return self._turns[entry.reader]
        if not self.is_gone(entry):  # its process may be frozen, or on another machine and dead
            is_late = entry.queued_at < time.time() - _OVERDUE_SECONDS
            if not (is_late and self.default and self.default.endpoint == entry.endpoint != ""):
                return None
        if (latest := self._latest.get(partition)) and latest.by.endpoint == entry.endpoint:
            return latest
        return Reading(self.default) if self.default else None

    def is_gone(self, entry: Queued) -> bool:
        """Whether the turn that queued a message will never have it read."""
        if entry.reader in self._turns:
            return False
        if entry.reader in (DEFAULT, PARKED) or has_died(entry.reader):
            return True
        if process_of(entry.reader) == os.getpid():
            return not any(entry.reader in other._turns for other in list(_IN_THIS_PROCESS))
        return 0 < entry.queued_at < time.time() - _ABANDONED_SECONDS

    def close(self) -> None:
        """Hand the messages that this process's turns leave unread to whoever comes next."""
        _IN_THIS_PROCESS.discard(self)
        turns, self._turns = self._turns, {}
        with suppress(TurnkeepError):  # they are taken for abandoned in the end
            for turn in turns and self._queue.readers() & set(turns):
                if process_of(turn) == os.getpid():  # a forked child also knows its parent's
                    self._queue.hand_over(turn, DEFAULT)


_IN_THIS_PROCESS: WeakSet[Readers] = WeakSet()
