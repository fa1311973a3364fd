"""The backlog job in which a memory model reads a user's new messages for facts."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import tzinfo

from langchain_core.runnables import RunnableConfig

from turnkeep.backlog import Job
from turnkeep.learning.answers import AnswerWriter, SetAside
from turnkeep.learning.batches import MOST_MESSAGES, Batcher, room_in
from turnkeep.learning.learner import Learner
from turnkeep.learning.readers import MemoryModel, Reading
from turnkeep.learning.request import Material, parsed, request
from turnkeep.models.chat import ask
from turnkeep.models.failures import explain, is_outage, is_overflow, may_be_the_input
from turnkeep.policy import DEFAULT_BUDGET
from turnkeep.recall.recaller import Recaller
from turnkeep.results import ReadingCost
from turnkeep.stores.archive import Archive
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import PARKED, Queued
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.tracing import traced_step
from turnkeep.waiting import Task, pause_for

log = logging.getLogger("turnkeep")

TAG = "turnkeep:extraction"
BATCH_BYTES = 6000
"""So much of the user's text is worth a request, whose instructions and known facts cost the same for any amount."""
CATCH_UP_SECONDS = 3.0
"""How long a reply waits for the facts of the user's other threads."""
MOST_FAILURES = 5
"""A batch that fails is halved, to find the message that the model cannot take. That one is tried so often in all."""

_POLL_SECONDS = 0.05
_SMALLEST_ROOM = 48


class Extraction(Job):
    name = "extraction"

    def __init__(
        self,
        *,
        db: Database,
        threads: Threads,
        archive: Archive,
        learner: Learner,
        recaller: Recaller,
        set_aside: SetAside,
        within: float,
    ) -> None:
        """`within` is the most seconds that a message waits for others to fill its batch."""
        self._within = within
        self._db, self._threads, self._archive = db, threads, archive
        self._batcher = Batcher(archive=archive, learner=learner, recaller=recaller)
        self._learner, self._queue, self._readers, self._set_aside = learner, learner.queue, learner.readers, set_aside
        self._limits: dict[object, int] = {}
        """By model: a budget below the one at which it refused a request as too long."""

    def waiting(self, partition: int | None) -> list[int]:
        partitions = self._queue.partitions() if partition is None else [partition]
        return [each for each in partitions if self._next(each)]

    def delay(self, partition: int, *, eager: bool) -> float:
        reading, entries = self._next(partition) or (None, [])
        if not reading:
            return 0.0
        if eager:
            return reading.by.backoff.demanded
        return max(reading.by.backoff.remaining, seconds_to_fill(entries, self._within, time.time()))

    def catch_up(self, thread: StoredThread, wake: Callable[[int], None]) -> Task[None]:
        """Have the messages of a user's other threads read now. If that takes long, quotations stand in meanwhile."""
        if not (waiting := set(self._queue.elsewhere(thread.partition, thread.key, MOST_MESSAGES))):
            return
        entries = [entry for entry in self._front(thread.partition) if entry.message in waiting]
        readings = {entry.message: self._readers.reading_of(thread.partition, entry) for entry in entries}
        if readable := [key for key, reading in readings.items() if reading and reading.by.backoff.ready]:
            self._queue.hurry(readable)
            wake(thread.partition)
            deadline = time.monotonic() + CATCH_UP_SECONDS
            while time.monotonic() < deadline and set(readable) & waiting:
                yield pause_for(_POLL_SECONDS)
                waiting = set(self._queue.elsewhere(thread.partition, thread.key, MOST_MESSAGES))
        if unread := [entry.message for entry in entries if entry.message in waiting]:
            self._stand_in(thread.partition, unread)

    def cost(self, partition: int) -> ReadingCost:
        """Estimate what it takes to read all that no memory model has read."""
        model = self._readers.default
        return self._batcher.cost(self._queue.unread(partition), model.request_tokens if model else DEFAULT_BUDGET)

    def read_all(self, partition: int) -> None:
        """Queue all that no memory model has read, for the `Memory`'s own."""
        keys = self._queue.unread(partition)
        self._queue.retry(partition)
        for start in range(0, len(keys), MOST_MESSAGES):
            with self._db.transaction():
                self._threads.lock_partition(partition)
                self._queue.add(partition, self._archive.by_keys(some := keys[start : start + MOST_MESSAGES]))
                self._queue.hurry(some)

    def step(self, partition: int) -> None:
        with self._db.reading():
            revision, due = self._threads.revision(partition), self._next(partition)
        if not due:
            return
        reading, entries = due
        room = self._room(reading.by) if reading else 0
        if not reading or room < _SMALLEST_ROOM:
            if reading:
                log.warning(
                    "%d tokens are too few for a model to read facts: keeping quotations", reading.by.request_tokens
                )
            self._stand_in(partition, keys := [entry.message for entry in entries])
            (self._queue.remove if reading else self._queue.park)(keys)
            return
        with self._db.reading():
            count, zone = reading.by.count, self._learner.zone(partition, reading.timezone)
            batch = self._batcher.batch(entries, room, count)
            stored = map(self._threads.by_key, {line.row.thread for line in batch.lines})
            threads = {thread.key: thread for thread in stored if thread}
        asked = [entry for entry in entries if entry.message in (*batch.done, *(batch.unfinished or ())[:1])]
        begun = [entry.message for entry in asked if not entry.characters_read]
        material = self._batcher.material(partition, batch.lines, begun, room, count, zone)
        try:
            answer = parsed(self._ask(reading, material, zone, threads)) if threads else None
        except Exception as error:
            self._note_failure(partition, reading.by, asked, error)
            return
        progress = {entry.message: entry.characters_read for entry in asked}
        with self._db.transaction():
            if self._threads.lock_partition(partition) != revision:
                return  # something was forgotten or edited meanwhile: read what is left afresh
            if self._queue.progress(progress) != progress:
                return  # this process stalled, and another took over
            self._queue.remove(batch.done)
            self._queue.mark_read(batch.done)
            if batch.unfinished:
                self._queue.advance(*batch.unfinished)
            if answer:
                earlier = self._learner.drop_earlier_reading(next(iter(threads.values())).user_id, begun)
                AnswerWriter(
                    material, threads, zone, learner=self._learner, archive=self._archive, set_aside=self._set_aside
                ).write(answer)
                self._learner.drop_restated(earlier)

    def _front(self, partition: int) -> list[Queued]:
        return self._queue.front(partition, MOST_MESSAGES, parked_for=self._readers.adopts(partition))

    def _next(self, partition: int) -> tuple[Reading | None, list[Queued]] | None:
        """The next messages to read, and who reads them. None reads those whose model is gone."""
        entries = [(entry, self._readers.reading_of(partition, entry)) for entry in self._front(partition)]
        if orphans := [it for it, by in entries if not by and it.reader != PARKED and self._readers.is_gone(it)]:
            return None, orphans
        if not (readable := [(entry, reading) for entry, reading in entries if reading]):
            return None
        first, model = readable[0][0], readable[0][1].by
        same = [pair for pair in readable if pair[0].failures == first.failures and pair[1].by.is_same_as(model)]
        same = same[: (len(same) + 1) // 2] if first.failures else same
        return same[-1][1], [entry for entry, _ in same]

    def _room(self, model: MemoryModel) -> int:
        budget = min(model.request_tokens, self._limits.get(model.endpoint or id(model.model), model.request_tokens))
        return room_in(budget, model.count)

    @staticmethod
    def _ask(reading: Reading, material: Material, zone: tzinfo, threads: dict[int, StoredThread]) -> str:
        metadata = {"user_id": next(iter(threads.values())).user_id}
        config = RunnableConfig(callbacks=list(reading.callbacks), tags=[TAG], metadata=metadata)
        answer = ask(reading.by.model, request(material, zone), config, wants_json=True)
        reading.by.backoff.succeeded()
        return answer

    def _note_failure(self, partition: int, model: MemoryModel, asked: Sequence[Queued], error: Exception) -> None:
        """Raise the error again, to have the batch retried, unless it is time to set its one message aside."""
        keys, failures = [entry.message for entry in asked], asked[0].failures
        if is_overflow(error) and (room := self._room(model)) >= 8 * _SMALLEST_ROOM:
            name = model.endpoint or id(model.model)
            self._limits[name] = self._limits.get(name, model.request_tokens) - room // 2
        model.rest_after(error)
        self._stand_in(partition, keys)
        if not may_be_the_input(error):
            raise error
        self._queue.note_failure(keys)
        is_to_blame = not is_outage(error) or model.backoff.succeeded_at > asked[0].queued_at
        if len(keys) > 1 or failures + 1 < MOST_FAILURES or not is_to_blame:
            raise error
        log.warning("a message that the memory model keeps failing on was set aside: %s", explain(error))
        self._queue.set_aside(keys)
        if step := traced_step():
            step.count({"turnkeep.set_aside": 1})

    def _stand_in(self, partition: int, keys: Sequence[int]) -> None:
        """Keep the quotations of messages that no model can read just now. They go once one has."""
        with self._db.transaction():
            self._threads.lock_partition(partition)
            for row in self._archive.by_keys(keys):
                if row.unread and not row.hidden and (thread := self._threads.by_key(row.thread)):
                    self._learner.quote(thread, row, stands_in=True)


def seconds_to_fill(batch: Sequence[Queued], within: float, now: float) -> float:
    """How much longer these messages wait for more. Not at all if they fill a batch, or were begun or hurried."""
    is_full = sum(entry.size for entry in batch) >= BATCH_BYTES or len(batch) == MOST_MESSAGES
    if is_full or any(entry.failures or entry.characters_read for entry in batch):
        return 0.0
    return min(min(entry.queued_at for entry in batch) + within - now, within)
