"""The backlog job in which a memory model reads a user's new messages for facts."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, tzinfo
from itertools import chain, zip_longest
from typing import NamedTuple, TypeGuard

from langchain_core.runnables import RunnableConfig

from turnkeep.learning.answers import AnswerWriter, SetAside
from turnkeep.learning.learner import Learner
from turnkeep.learning.own_words import own_words
from turnkeep.learning.readers import MemoryModel, Reading
from turnkeep.learning.request import Line, Material, abridged, parsed, request
from turnkeep.models.chat import ask
from turnkeep.models.failures import is_overflow, status_of
from turnkeep.prompt.budget import REQUEST_FRAMING, size_of
from turnkeep.prompt.tokens import count_tokens, head
from turnkeep.recall.recaller import Recaller
from turnkeep.results import ReadingCost
from turnkeep.stores.archive import ACTIVE, Archive, StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import PARKED, Queued
from turnkeep.stores.facts import Statement
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import FORGOTTEN, Count, quoted, sentences, without_base64
from turnkeep.waiting import Task, pause_for

log = logging.getLogger("turnkeep")

TAG = "turnkeep:extraction"
BATCH_BYTES = 6000
"""So much of the user's text is worth a request, whose instructions and known facts cost the same for any amount."""
PAUSE_SECONDS = 60.0
"""After this long with no new message, a third of that is read."""
QUIET_SECONDS = 300.0
"""After this long, whatever is waiting is read."""
CATCH_UP_SECONDS = 3.0
"""How long a reply waits for the facts of the user's other threads."""
WHOLE_BATCH_TRIES = 3
"""After this many failures a batch is quartered each time, to find the message that the model cannot take."""
MOST_FAILURES = 7

_MOST_MESSAGES = 256
_POLL_SECONDS = 0.05
_LEAST_KNOWN_TOKENS, _KNOWN_TOKENS, _MOST_KNOWN = 500, 1400, 150
_LINE_TOKENS, _HEADING_TOKENS = 4, 16
_SMALLEST_ROOM = 48


class _Batch(NamedTuple):
    lines: list[Line]
    done: list[int]
    """The messages that are read to their end."""
    unfinished: tuple[int, int] | None = None
    """A long message, and where its next piece starts."""


class Extraction:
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
    ) -> None:
        self._db, self._threads, self._archive, self._recaller = db, threads, archive, recaller
        self._learner, self._queue, self._readers, self._set_aside = learner, learner.queue, learner.readers, set_aside
        self._limits: dict[object, int] = {}
        """By model: a budget below the one at which it refused a request as too long."""

    def waiting(self, partition: int | None, *, eager: bool) -> list[int]:
        partitions = self._queue.partitions() if partition is None else [partition]
        return [each for each in partitions if self._next(each, eager=eager)]

    def catch_up(self, thread: StoredThread, wake: Callable[[int], None]) -> Task[None]:
        """Have the messages of a user's other threads read now. If that takes long, quotations stand in meanwhile."""
        if not (waiting := set(self._queue.elsewhere(thread.partition, thread.key, _MOST_MESSAGES))):
            return
        entries = [entry for entry in self._front(thread.partition) if entry.message in waiting]
        if readable := [entry.message for entry in entries if self._readers.reading_of(thread.partition, entry)]:
            self._queue.hurry(readable)
            wake(thread.partition)
            deadline = time.monotonic() + CATCH_UP_SECONDS
            while time.monotonic() < deadline and set(readable) & waiting:
                yield pause_for(_POLL_SECONDS)
                waiting = set(self._queue.elsewhere(thread.partition, thread.key, _MOST_MESSAGES))
        if unread := [entry.message for entry in entries if entry.message in waiting]:
            self._stand_in(thread.partition, unread)

    def cost(self, partition: int) -> ReadingCost:
        """Estimate what it takes to read all that no memory model has read."""
        keys, tokens = self._queue.unread(partition), 0
        for start in range(0, len(keys), _MOST_MESSAGES):
            for row in self._archive.by_keys(keys[start : start + _MOST_MESSAGES]):
                lines = [Line(row, own_words(row.text)), *_brief(self._archive.reply_to(row), row.text, count_tokens)]
                tokens += sum(_size(line, count_tokens) for line in lines)
        overhead = size_of(request(Material([]), UTC), count_tokens) + _KNOWN_TOKENS
        budget = self._readers.default.request_tokens if self._readers.default else 8000
        requests = -(-tokens // max(budget - overhead, budget // 4))
        return ReadingCost(len(keys), requests, tokens + requests * overhead)

    def read_all(self, partition: int) -> None:
        """Queue all that no memory model has read, for the `Memory`'s own."""
        keys = self._queue.unread(partition)
        for start in range(0, len(keys), _MOST_MESSAGES):
            with self._db.transaction():
                self._threads.lock_partition(partition)
                self._queue.add(partition, self._archive.by_keys(some := keys[start : start + _MOST_MESSAGES]))
                self._queue.hurry(some)

    def step(self, partition: int) -> None:
        revision = self._threads.revision(partition)
        if not (due := self._next(partition, eager=True)):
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
        count, zone = reading.by.count, self._learner.zone(partition, reading.timezone)
        batch = self._batch(entries, room - min(room // 4, _KNOWN_TOKENS), count)
        asked = [entry for entry in entries if entry.message in (*batch.done, *(batch.unfinished or ())[:1])]
        begun = [entry.message for entry in asked if not entry.characters_read]
        material = self._material(partition, batch.lines, begun, reading.by, zone)
        threads = {
            key: thread for key in {line.row.thread for line in batch.lines} if (thread := self._threads.by_key(key))
        }
        try:
            answer = parsed(self._ask(reading, material, zone, threads)) if threads else None
        except Exception as error:
            self._note_failure(partition, reading.by, asked, error)
            return
        with self._db.transaction():
            if self._threads.lock_partition(partition) != revision:
                return  # something was forgotten or edited meanwhile: read what is left afresh
            self._queue.remove(batch.done)
            self._queue.mark_read(batch.done)
            if batch.unfinished:
                self._queue.advance(*batch.unfinished)
            if answer:
                self._learner.drop_earlier_reading(next(iter(threads.values())).user_id, begun)
                parts = {"learner": self._learner, "archive": self._archive, "set_aside": self._set_aside}
                AnswerWriter(material, threads, zone, **parts).write(answer)  # type: ignore[arg-type]

    def _front(self, partition: int) -> list[Queued]:
        return self._queue.front(partition, _MOST_MESSAGES, parked_for=self._readers.adopts(partition))

    def _next(self, partition: int, *, eager: bool) -> tuple[Reading | None, list[Queued]] | None:
        """The next messages that are due, and who reads them. None reads those whose model is gone."""
        entries = [(entry, self._readers.reading_of(partition, entry)) for entry in self._front(partition)]
        if orphans := [it for it, by in entries if not by and it.reader != PARKED and self._readers.is_gone(it)]:
            return None, orphans
        if not (readable := [(entry, reading) for entry, reading in entries if reading]):
            return None
        if not (eager or is_due([entry for entry, _ in readable], time.time())):
            return None
        first, model = readable[0][0], readable[0][1].by
        same = [pair for pair in readable if pair[0].failures == first.failures and pair[1].by.is_same_as(model)]
        same = same[: max(_MOST_MESSAGES >> 2 * max(first.failures - WHOLE_BATCH_TRIES + 1, 0), 1)]
        return same[-1][1], [entry for entry, _ in same]

    def _room(self, model: MemoryModel) -> int:
        """The tokens that a request has for facts and messages."""
        budget = min(model.request_tokens, self._limits.get(model.endpoint or id(model.model), model.request_tokens))
        return budget - size_of(request(Material([]), UTC), model.count) - REQUEST_FRAMING - 2 * _HEADING_TOKENS

    def _batch(self, entries: Sequence[Queued], room: int, count: Count) -> _Batch:
        """As many of the messages as fit, each with its reply. One that is too long by itself is read in pieces."""
        rows = {row.key: row for row in self._archive.by_keys(entry.message for entry in entries)}
        batch, shown, place = _Batch([], []), set[int](), None
        for entry, following in zip_longest(entries, entries[1:]):
            row, answer = rows.get(entry.message), following and rows.get(following.message)
            text = without_base64(own_words(row.text))[entry.characters_read :] if row and row.status == ACTIVE else ""
            if not row or row.hidden or not text.replace(FORGOTTEN, "").strip():
                batch.done.append(entry.message)
                continue
            # A message that the model cannot take must not come back as the context of its neighbours.
            before = [] if entry.failures else self._archive.latest(row.thread, 1, row.key)
            before = [each for each in before if each.key not in shown]
            answered = answer.text if answer and answer.thread == row.thread else None
            lines = [
                *_brief(before, text, count),
                Line(row, text),
                *_brief(self._archive.reply_to(row), answered, count),
            ]
            headings = _HEADING_TOKENS * (place != (place := (row.thread, row.created_at // 3600)))
            if len(text) < room * 12 and (size := headings + sum(_size(line, count) for line in lines)) <= room:
                batch.lines.extend(lines)
                batch.done.append(row.key)
                shown, room = shown | {line.row.key for line in lines}, room - size
            elif batch.lines:
                break
            else:
                piece = head(text, room - headings, lambda part: _size(Line(row, part), count)) or text[0]  # noqa: B023
                if piece != text and len(parts := sentences(piece)) > 1:
                    piece = piece[: piece.rindex(parts[-1])]
                rest = None if piece == text else (row.key, entry.characters_read + len(piece))
                return _Batch([Line(row, piece)], [*batch.done, *[row.key] * (not rest)], rest)
        return batch

    def _material(self, partition: int, lines: list[Line], begun: list[int], by: MemoryModel, zone: tzinfo) -> Material:
        """Add the profile and the known facts to some messages, within the budget."""
        facts, count = self._learner.facts_store, by.count
        profile = self._learner.profiles.read(partition)
        taken = size_of(request(Material(lines, (), profile), zone)[1:], count)
        room = min(self._room(by) - taken, max(taken // 2, _LEAST_KNOWN_TOKENS), _KNOWN_TOKENS)
        latest = max((line.row.created_at for line in lines), default=0)

        def is_known(fact: Statement | None) -> TypeGuard[Statement]:
            """A quotation of these messages, or of later ones, only stands in for the model's own reading."""
            is_quotation = fact and fact.source == "user" and fact.message
            return bool(fact and fact.message not in begun and not (is_quotation and fact.stated_at > latest))

        known = list(filter(is_known, newest := facts.newest(partition, _MOST_KNOWN)))
        if len(newest) == _MOST_KNOWN or sum(_fact_size(fact, count) for fact in known) > room:
            said = [line.text for line in lines if line.row.role == "user"]
            cited = facts.current(partition, [fact_id for sentence in profile for fact_id in sentence.fact_ids])
            affected = facts.current(partition, self._recaller.facts_near(partition, said))
            standing = [fact for fact in facts.always_shown(partition) if fact.superseded_at is None]
            plans = [fact for fact in known if fact.kind == "plan"]
            in_turns = chain(*zip_longest(affected[::2], affected[1::2], standing, plans))
            known = list(filter(is_known, dict.fromkeys(chain(cited, in_turns, known))))
        fitting: list[Statement] = []
        for fact in known:
            if (size := _fact_size(fact, count)) <= room:
                fitting.append(fact)
                room -= size
        while True:  # headings, dates and the profile's citations come on top
            material = Material(lines, sorted(fitting, key=lambda fact: (fact.kind, fact.stated_at)), profile)
            if size_of(request(material, zone)[1:], count) <= self._room(by) + 2 * _HEADING_TOKENS:
                return material
            if not fitting:
                return Material(lines)
            del fitting[-len(fitting) // 10 :]

    @staticmethod
    def _ask(reading: Reading, material: Material, zone: tzinfo, threads: dict[int, StoredThread]) -> str:
        metadata = {"user_id": next(iter(threads.values())).user_id}
        config = RunnableConfig(callbacks=list(reading.callbacks), tags=[TAG], metadata=metadata)
        return ask(reading.by.model, request(material, zone), config, wants_json=True)

    def _note_failure(self, partition: int, model: MemoryModel, asked: Sequence[Queued], error: Exception) -> None:
        """Raise the error again, to have the batch retried, unless it is time to give up on its one message."""
        keys, failures = [entry.message for entry in asked], asked[0].failures
        if is_overflow(error) and (room := self._room(model)) >= 8 * _SMALLEST_ROOM:
            name = model.endpoint or id(model.model)
            self._limits[name] = self._limits.get(name, model.request_tokens) - room // 2
        if not failures:
            self._stand_in(partition, keys)
        if _is_outage(error) and failures >= WHOLE_BATCH_TRIES:  # no message is to blame
            raise error
        if failures + 1 < MOST_FAILURES:
            self._queue.note_failure(keys)
            raise error
        log.warning("the memory model failed %d times on one message: only its quotations are kept", failures + 1)
        self._queue.remove(keys)

    def _stand_in(self, partition: int, keys: Sequence[int]) -> None:
        """Keep the quotations of messages that no model can read just now. They go once one has."""
        with self._db.transaction():
            self._threads.lock_partition(partition)
            for row in self._archive.by_keys(keys):
                if row.unread and not row.hidden and (thread := self._threads.by_key(row.thread)):
                    self._learner.quote(thread, row)


def is_due(front: Sequence[Queued], now: float) -> bool:
    """Whether to read these messages now: they fill a batch, were begun or hurried, or the user has gone quiet."""
    size = sum(entry.size for entry in front)
    if size >= BATCH_BYTES or len(front) == _MOST_MESSAGES:
        return True
    if front[0].failures or any(entry.characters_read or entry.is_hurried for entry in front):
        return True
    return now - max(entry.queued_at for entry in front) > (
        PAUSE_SECONDS if size >= BATCH_BYTES // 3 else QUIET_SECONDS
    )


def _brief(rows: Sequence[StoredMessage], answer: str | None, count: Count) -> Iterator[Line]:
    """The replies among some messages, abridged. `answer` is what the user said next."""
    for row in rows:
        is_reply = row.role == "assistant" and not (row.only_quotes or row.hidden)
        if is_reply and (text := abridged(without_base64(row.text), answer, count)):
            yield Line(row, text)


def _size(line: Line, count: Count) -> int:
    return count(quoted(f"{line.row.name or ''} {line.text}")) + _LINE_TOKENS


def _fact_size(fact: Statement, count: Count) -> int:
    return count(quoted(fact.text)) + _LINE_TOKENS


def _is_outage(error: BaseException | None) -> bool:
    """Whether any request would have failed, so that no message should be given up for it."""
    if error is None:
        return False
    status = status_of(error)
    unreachable = any(word in kind.__name__ for kind in type(error).__mro__ for word in ("Connect", "Timeout"))
    return unreachable or (status not in (None, 400, 413, 422)) or _is_outage(error.__cause__)
