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

    def add(self, terms: Ints, rows: Ints) -> None:
        """Record that `terms[i]` occurs in `rows[i]`. All of a row's terms come in one call."""
        packed = terms.astype(np.uint64) << 32 | rows.astype(np.uint64) << _COUNT_BITS
        entries, counts = np.unique(packed, return_counts=True)
        entries |= np.minimum(counts, 2**_COUNT_BITS - 1).astype(np.uint64)
        self._tail = np.sort(np.concatenate([self._tail, entries]), kind="stable")  # a merge of two sorted runs
        if len(self._tail) > _TAIL:
            self._body = np.sort(np.concatenate([self._body, self._tail]), kind="stable")
            self._tail = np.empty(0, np.uint64)

    def find(self, terms: Ints) -> tuple[Ints, Ints, Ints]:
        """For each occurrence: the term's position in `terms`, the row, and how often it is in that row."""
        first = terms.astype(np.uint64) << 32
        positions, found = [], []
        for entries in (self._body, self._tail):
            starts, stops = entries.searchsorted(first), entries.searchsorted(first | 0xFFFFFFFF)
            positions.append(np.repeat(np.arange(len(terms)), stops - starts))
            found.append(entries[ranges(starts, stops)])
        low = (np.concatenate(found) & 0xFFFFFFFF).astype(np.int64)
        return np.concatenate(positions), low >> _COUNT_BITS, low & (2**_COUNT_BITS - 1)
