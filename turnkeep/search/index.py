"""One user's passages, as the columns that ranking reads. It holds no text."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turnkeep.search.arrays import Growing, Ints, ranges
from turnkeep.search.postings import TERM, Postings

SUMMARY = "summary"
"""The role of a summary's passages."""


class Passage(NamedTuple):
    key: int
    thread: int
    message: int  # 0 in a summary
    start: int
    stop: int
    tokens: int
    terms: bytes
    role: str
    name: str | None
    created_at: float


class Index:
    """Rows are passages. A unit is a message or a summary: a run of rows. Unit 0 is empty, and stands for "none"."""

    def __init__(self) -> None:
        self.postings = Postings()
        self.threads: dict[int, int] = {}
        self.speakers: dict[tuple[str, str | None], int] = {}
        self.last_key = 0
        self.replaced = 0
        """How many rows belong to summaries that newer ones have replaced."""

        self.key, self.message, self.unit, self.thread, self.speaker = (Growing(np.int64) for _ in range(5))
        self.tokens, self.length, self.fingerprint, self._terms_end = (Growing(np.int64) for _ in range(4))
        self.time, self.alive, self._terms = Growing(np.float64), Growing(np.bool_), Growing(TERM)
        self.first_row, self.before, self.after = (Growing(np.int64) for _ in range(3))
        for column in (self.first_row, self.before, self.after):
            column.extend([0])
        self._last_message = 0
        self._last_units: dict[int, int] = {}
        self._summaries: dict[int, list[int]] = {}

    def __len__(self) -> int:
        return len(self.key.values)

    @property
    def nbytes(self) -> int:
        arrays = sum(part.nbytes for part in vars(self).values() if isinstance(part, Growing | Postings))
        return arrays + 300 * (len(self.threads) + len(self.speakers)) + 10_000

    def continues_with(self, passages: Sequence[Passage]) -> bool:
        """False if an earlier message was indexed again, which calls for a new index."""
        return all(passage.message > self._last_message for passage in passages if passage.message)

    def extend(self, passages: Sequence[Passage]) -> None:
        """Add whole messages in the order of their keys, and whole summaries in the order they were written."""
        first = len(self)
        keys, threads, messages, _, _, tokens, blobs, roles, names, times = zip(*passages, strict=True)
        lengths = np.array([len(blob) for blob in blobs]) // TERM.itemsize
        terms = np.frombuffer(b"".join(blobs), TERM)
        self.postings.add(terms, np.repeat(np.arange(first, first + len(keys)), lengths))
        self._terms_end.extend(len(self._terms.values) + lengths.cumsum())
        self._terms.extend(terms)
        self.key.extend(keys)
        self.message.extend(messages)
        self.tokens.extend(tokens)
        self.time.extend(times)
        self.length.extend(lengths)
        self.fingerprint.extend([zlib.crc32(blob) for blob in blobs])
        self.thread.extend([self.threads.setdefault(thread, len(self.threads)) for thread in threads])
        self.speaker.extend(
            [self.speakers.setdefault(who, len(self.speakers)) for who in zip(roles, names, strict=True)]
        )
        self.alive.extend([passage.stop > 0 for passage in passages])
        self.last_key = max(self.last_key, *keys)
        self._link(passages, first)

    def terms_of(self, rows: Ints) -> Ints:
        """The hashed terms of some rows, end to end."""
        stops = self._terms_end.values[rows]
        return self._terms.values[ranges(stops - self.length.values[rows], stops)]

    def _link(self, passages: Sequence[Passage], first: int) -> None:
        known = len(self.first_row.values)
        units, first_rows, before = [], [], []
        previous = None
        for row, passage in enumerate(passages, first):
            source = (passage.thread, passage.message)
            if source != previous or not (passage.message or passage.start):
                first_rows.append(row)
                if passage.message:
                    before.append(self._last_units.get(passage.thread, 0))
                    self._last_units[passage.thread] = known + len(first_rows) - 1
                    self._last_message = passage.message
                else:
                    before.append(0)
                    self._retire_summary(passage.thread)
            if not passage.message:
                self._summaries[passage.thread].append(row)
            units.append(known + len(first_rows) - 1)
            previous = source
        self.unit.extend(units)
        self.first_row.extend(first_rows)
        self.before.extend(before)
        self.after.extend([0] * len(before))
        self.after.values[before] = np.arange(known, known + len(before))
        self.after.values[0] = 0

    def _retire_summary(self, thread: int) -> None:
        rows, self._summaries[thread] = self._summaries.get(thread, []), []
        self.alive.values[rows] = False
        self.replaced += len(rows)
