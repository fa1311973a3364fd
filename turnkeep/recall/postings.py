"""An inverted index over hashed terms, which takes new rows cheaply."""

import zlib
from collections.abc import Iterable

import numpy as np

from turnkeep.arrays import Ints, ranges

TERM = np.dtype("<u4")

_TAIL = 4096
_CHEAP_MERGE = 512  # a body at most this many times the tail takes it in at once, which spares each search a step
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
        if len(self._tail) > min(_TAIL, len(self._body) // _CHEAP_MERGE):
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
        starts, stops = _bounds(self._body, terms)
        if not len(self._tail):
            return stops - starts
        tail_starts, tail_stops = _bounds(self._tail, terms)
        return stops - starts + tail_stops - tail_starts

    def find(self, terms: Ints, *others: "Postings") -> tuple[Ints, Ints, Ints]:
        """For each occurrence, here or in the others: the term's position in `terms`, the row, and its count there."""
        rest = filter(len, [self._tail, *(held for other in others for held in (other._body, other._tail))])
        found = [_occurrences(held, terms) for held in (self._body, *rest)]
        positions, entries = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
        return positions, _rows(entries), entries.view(np.int64) & (2**_COUNT_BITS - 1)


def _occurrences(entries: Ints, terms: Ints) -> tuple[Ints, Ints]:
    starts, stops = _bounds(entries, terms)
    return np.arange(len(terms)).repeat(stops - starts), entries[ranges(starts, stops)]


def _bounds(entries: Ints, terms: Ints) -> tuple[Ints, Ints]:
    first = terms.astype(np.uint64) << 32
    return entries.searchsorted(first), entries.searchsorted(first | 0xFFFFFFFF)


def _rows(entries: Ints) -> Ints:
    return (entries.view(np.int64) & 0xFFFFFFFF) >> _COUNT_BITS
