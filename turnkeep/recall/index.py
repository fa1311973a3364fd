"""One user's passages, as the columns that ranking reads. It holds no text."""

from collections.abc import Iterable, Sequence

import numpy as np

from turnkeep.arrays import Floats, Growing, Ints, Mask, ranges
from turnkeep.recall.postings import TERM, Postings
from turnkeep.stores.passages import Passage

Speaker = tuple[str, str | None]
"""A role and a name."""

_FACTS = 0  # stands for the thread of a fact, which has none
_EMPTY_BYTES = 10_000
_AT_ONCE = 10_000  # bounds the scratch memory of a load


class Index:
    """Rows are passages. A unit is a message, a summary or a fact: a run of rows. Unit 0 stands for "none".

    Statistics count messages only. Replaced summaries stay behind as dead rows, and must not affect a score.
    """

    def __init__(self) -> None:
        self.threads: dict[int, int] = {}
        self.speakers: dict[Speaker, int] = {}
        self.last_key = 0
        self.replaced = 0
        self.nbytes = _EMPTY_BYTES

        # By row. `thread` and `speaker` hold the numbers that the two dictionaries give.
        self.key, self.message, self.unit, self.thread, self.speaker = (Growing(np.int64) for _ in range(5))
        self.tokens, self.length, self.digest, self._terms_end = (Growing(np.int64) for _ in range(4))
        self.time, self.alive, self.traits = Growing(np.float64), Growing(np.bool_), Growing(np.uint8)
        self.new_to_user, self.new_to_thread = Growing(np.float32), Growing(np.float32)
        # By unit: how many rows it has, and its neighbours in the thread.
        self.parts, self.before, self.after = (Growing(np.int64) for _ in range(3))
        for column in (self.parts, self.before, self.after):
            column.extend([0])

        self._terms, self._by_key = Growing(TERM), Growing(np.int64)
        self._in_messages, self._in_summaries = Postings(), Postings()
        self._message_rows = self._message_terms = self._last_message = 0
        self._last_units: dict[int, int] = {}
        self._summary_rows: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self.key.values)

    @property
    def mean_length(self) -> float:
        return max(self._message_terms / max(self._message_rows, 1), 1.0)

    @property
    def is_fact(self) -> Mask:
        is_fact: Mask = self.thread.values == self.threads.get(_FACTS, -1)
        return is_fact

    @property
    def has_facts(self) -> bool:
        return _FACTS in self.threads

    def said_by(self, role: str | None) -> Mask:
        return np.array([each == role for each, _ in self.speakers])[self.speaker.values]

    def frequencies(self, terms: Ints) -> Ints:
        return self._in_messages.frequencies(terms)

    def rarity(self, frequencies: Ints) -> Floats:
        """BM25's inverse document frequency."""
        rarity: Floats = np.log((self._message_rows + 1) / (frequencies + 0.5))
        return rarity

    def find(self, terms: Ints, allowed: Mask) -> tuple[Ints, Ints, Ints]:
        """As `Postings.find`. Rows that are not `allowed` may be among them."""
        if any(allowed[rows[0]] for rows in self._summary_rows.values()):
            return self._in_messages.find(terms, self._in_summaries)
        return self._in_messages.find(terms)

    def rows_of(self, keys: Ints) -> Ints:
        """The row of each passage, or -1."""
        by_key = self._by_key.values
        rows = by_key[np.minimum(self.key.values.searchsorted(keys, sorter=by_key), len(self) - 1)]
        return np.where(self.key.values[rows] == keys, rows, -1)

    def terms_of(self, rows: Ints) -> Ints:
        """The hashed terms of some rows, end to end."""
        stops = self._terms_end.values[rows]
        return self._terms.values[ranges(stops - self.length.values[rows], stops)]

    def continues_with(self, passages: Sequence[Passage]) -> bool:
        """False if an earlier message was indexed again, which calls for a new index."""
        return all(passage.message > self._last_message for passage in passages if passage.message)

    def extend(self, passages: Sequence[Passage]) -> None:
        """Add whole messages in the order of their keys, and whole summaries in the order they were written."""
        start = 0
        for stop in range(_AT_ONCE, len(passages)):
            if stop - start >= _AT_ONCE and passages[stop].message != passages[stop - 1].message:
                self._extend(passages[start:stop])
                start = stop
        self._extend(passages[start:])
        first = len(self._by_key.values)
        self._by_key.extend(first + np.argsort(self.key.values[first:]))
        arrays = sum(part.nbytes for part in vars(self).values() if isinstance(part, Growing | Postings))
        self.nbytes = arrays + 300 * (len(self.threads) + len(self.speakers)) + _EMPTY_BYTES

    def _extend(self, passages: Sequence[Passage]) -> None:
        first = len(self)
        keys, threads, messages, _, stops, tokens, terms, traits, digests, _, roles, names, times = zip(
            *passages, strict=True
        )
        self.key.extend(keys)
        self.message.extend(messages)
        self.tokens.extend(tokens)
        self.traits.extend(traits)
        self.digest.extend(digests)
        self.time.extend(times)
        self.alive.extend([stop > 0 for stop in stops])
        self.thread.extend([self.threads.setdefault(thread, len(self.threads)) for thread in threads])
        speakers = zip(roles, names, strict=True)
        self.speaker.extend([self.speakers.setdefault(speaker, len(self.speakers)) for speaker in speakers])
        self.last_key = max(self.last_key, *keys)
        self._add_terms(terms, first)
        self._link(passages, first)

    def _add_terms(self, packed: Sequence[bytes], first: int) -> None:
        lengths = np.array([len(blob) for blob in packed]) // TERM.itemsize
        terms = np.frombuffer(b"".join(packed), TERM)
        rows: Ints = np.arange(first, len(self)).repeat(lengths)
        self.length.extend(lengths)
        self._terms_end.extend(len(self._terms.values) + lengths.cumsum())
        self._terms.extend(terms)
        if not (said := self.message.values[rows] > 0).all():
            self._in_summaries.add(terms[~said], rows[~said])
        self._message_rows += int(np.count_nonzero(self.message.values[first:]))
        self._message_terms += int(np.count_nonzero(said))

        rows, earlier = self._in_messages.add(terms[said], rows[said])
        elsewhere = (earlier < 0) | (self.thread.values[earlier] != self.thread.values[rows])
        distinct = np.bincount(rows - first, minlength=len(packed)) + 3  # a few words are not much news
        self.new_to_user.extend(np.bincount(rows - first, earlier < 0, len(packed)) / distinct)
        self.new_to_thread.extend(np.bincount(rows - first, elsewhere, len(packed)) / distinct)

    def _link(self, passages: Sequence[Passage], first: int) -> None:
        known = len(self.parts.values)
        parts: list[int] = []
        before: list[int] = []
        previous = None
        for row, passage in enumerate(passages, first):
            source = (passage.thread, passage.message)
            if passage.message and source != previous:
                before.append(self._last_units.get(passage.thread, 0))
                self._last_units[passage.thread], self._last_message = known + len(parts), passage.message
                parts.append(0)
            elif not (passage.message or passage.start):
                if passage.thread != _FACTS:
                    self._retire_summary(passage.thread)
                before.append(0)
                parts.append(0)
            if not passage.message:
                self._summary_rows.setdefault(passage.thread, []).append(row)
            parts[-1] += 1
            previous = source
        units = np.arange(known, known + len(parts))
        self.unit.extend(units.repeat(parts))
        self.parts.extend(parts)
        self.before.extend(before)
        self.after.extend([0] * len(parts))
        self.after.values[before] = units
        self.after.values[0] = 0

    def retire_threads_except(self, kept: Iterable[int]) -> None:
        """Leave the rows of expired threads behind as dead rows. They count in the statistics until the next load."""
        expired = [self.threads[thread] for thread in self.threads.keys() - {*kept, _FACTS}]
        rows = np.isin(self.thread.values, expired) & self.alive.values
        self.alive.values[rows] = False
        self.replaced += int(np.count_nonzero(rows))

    def _retire_summary(self, thread: int) -> None:
        rows, self._summary_rows[thread] = self._summary_rows.get(thread, []), []
        self.alive.values[rows] = False
        self.replaced += len(rows)
