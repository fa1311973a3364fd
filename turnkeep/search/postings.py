"""An inverted index over hashed terms, which takes new rows cheaply."""

import zlib
from collections.abc import Iterable

import numpy as np

from turnkeep.search.arrays import Ints, ranges

TERM = np.dtype("<u4")

_TAIL = 4096
_COUNT_BITS = 4


def hashed(terms: Iterable[str]) -> Ints:
    return np.array([zlib.crc32(term.encode()) for term in terms], TERM)


class Postings:
    """Each entry packs a term, a row and a count into 64 bits. New entries wait in a short tail, also sorted."""

    def __init__(self) -> None:
        self._body = self._tail = np.empty(0, np.uint64)

    @property
    def nbytes(self) -> int:
        return self._body.nbytes + self._tail.nbytes

    def add(self, terms: Ints, rows: Ints) -> tuple[Ints, Ints]:
        """Record that `terms[i]` occurs in `rows[i]`. All of a row's terms come in one call.

        Returns, for each distinct pair, its row and the last earlier row with that term, or -1.
        """
        packed = terms.astype(np.uint64) << 32 | rows.astype(np.uint64) << _COUNT_BITS
        entries, counts = np.unique(packed, return_counts=True)
        entries |= np.minimum(counts, 2**_COUNT_BITS - 1).astype(np.uint64)
        self._tail = np.sort(np.concatenate([self._tail, entries]), kind="stable")  # a merge of two sorted runs
        if len(self._tail) > _TAIL:
            self._body = np.sort(np.concatenate([self._body, self._tail]), kind="stable")
            self._tail = np.empty(0, np.uint64)
        earlier = np.full(len(entries), -1)
        for held in filter(len, (self._body, self._tail)):
            before = held[held.searchsorted(entries) - 1]
            same_term = (before < entries) & (before >> 32 == entries >> 32)
            earlier = np.where(same_term, _rows(before), earlier)
        return _rows(entries), earlier

    def frequencies(self, terms: Ints) -> Ints:
        """How many rows have each term."""
        (body_starts, body_stops), (tail_starts, tail_stops) = (
            _bounds(held, terms) for held in (self._body, self._tail)
        )
        return body_stops - body_starts + tail_stops - tail_starts

    def find(self, terms: Ints) -> tuple[Ints, Ints, Ints]:
        """For each occurrence: the term's position in `terms`, the row, and how often it is in that row."""
        positions, found = [np.empty(0, np.int64)], [np.empty(0, np.uint64)]
        for held in filter(len, (self._body, self._tail)):
            starts, stops = _bounds(held, terms)
            positions.append(np.arange(len(terms)).repeat(stops - starts))
            found.append(held[ranges(starts, stops)])
        entries = np.concatenate(found)
        return np.concatenate(positions), _rows(entries), entries.view(np.int64) & (2**_COUNT_BITS - 1)


def _bounds(entries: Ints, terms: Ints) -> tuple[Ints, Ints]:
    first = terms.astype(np.uint64) << 32
    return entries.searchsorted(first), entries.searchsorted(first | 0xFFFFFFFF)


def _rows(entries: Ints) -> Ints:
    return (entries.view(np.int64) & 0xFFFFFFFF) >> _COUNT_BITS
