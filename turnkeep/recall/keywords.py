"""Matching by terms: BM25, and a second hop from the best passages."""

import numpy as np

from turnkeep.arrays import Floats, Ints, Mask, best
from turnkeep.recall.index import Index
from turnkeep.recall.postings import hashed
from turnkeep.recall.query import FRAGMENT

_K1, _B = 0.9, 0.3
_LEAST_RARITY = 0.001  # summaries can make a term commoner than there are messages
_QUERY_TERMS = 64
_HOP_TERMS = 64
_ALWAYS_TERMS = 8
_POSTINGS = 10_000
_RESTATED = 0.3
_SOON_SECONDS = 1800


class Matches:
    """BM25 over the allowed rows, with each term's part kept apart."""

    def __init__(self, index: Index, weighted: dict[str, float], allowed: Mask) -> None:
        self._index = index
        weights, wanted = np.array(list(weighted.values())), hashed(weighted)
        frequencies = index.frequencies(wanted)
        promise = weights * index.rarity(np.maximum(frequencies, 1))
        kept = _affordable(best(promise, _QUERY_TERMS), frequencies, always=_ALWAYS_TERMS)
        self.terms, self._weights = wanted[kept], weights[kept]
        which, rows, counts = index.find(self.terms, allowed)
        seen = allowed[rows]
        self._which, self._rows, counts = which[seen], rows[seen], counts[seen]

        # Only allowed rows count: in a turn the question itself is in the index, and has every one of its words.
        frequencies[kept] = np.bincount(self._which, minlength=len(kept))
        worth = weights * np.maximum(index.rarity(np.maximum(frequencies, 1)), _LEAST_RARITY)
        whole, worth = worth * (weights > FRAGMENT), worth[kept]
        self.unknown = float(whole[frequencies == 0].sum() / (whole.sum() or 1))
        """The share of the query's words, by rarity, that occur nowhere."""

        self.full = float(worth.sum()) or 1.0
        """What a passage with all the terms would score."""

        self.shares = np.bincount(self._rows, worth[self._which], len(index)) / self.full
        """How much of the query each row holds, however long the row is."""

        damping = _K1 * (1 - _B + _B / index.mean_length * index.length.values[self._rows])
        self._parts = worth[self._which] * counts * (_K1 + 1) / (counts + damping)
        self.scores = np.bincount(self._rows, self._parts, len(index))
        self.best = float(self.scores.max())
        self.firm = self._rows[self._weights[self._which] > FRAGMENT]
        """The rows that match by more than a fragment."""

    def nearby(self, rows: Ints, units: Ints, shares: Floats) -> Floats:
        """BM25 where a term that `rows[i]` lacks counts, at `shares[n]`, if `units[n, i]` has it."""
        found = self._table(rows, self._rows, len(self._index))
        lent = self._table(units, self._index.unit.values[self._rows], len(self._index.parts.values))
        total: Floats = np.maximum(found, (lent * shares[:, None, None]).max(axis=0)).sum(axis=1)
        return total

    def by_thread(self) -> Floats:
        """BM25 with each thread as one document, which rewards a thread that keeps returning to the subject."""
        threads, terms = self._index.thread.values, len(self.terms)
        sizes = np.bincount(threads, self._index.message.values > 0)
        pairs, counts = np.unique(threads[self._rows] * terms + self._which, return_counts=True)
        thread, which = np.divmod(pairs, max(terms, 1))
        rarity = np.log((len(sizes) + 1) / (np.bincount(which, minlength=terms) + 0.5))
        damping = 1.2 * (0.4 + 0.6 * sizes[thread] / (sizes.mean() or 1))
        parts = (self._weights * rarity)[which] * counts / (counts + damping)
        return np.bincount(thread, parts, len(sizes)).astype(np.float64)

    def _table(self, wanted: Ints, places: Ints, size: int) -> Floats:
        """Each term's best part in each wanted place. The places that nobody wants share line 0."""
        lines = np.zeros(size, np.int64)
        lines[wanted.ravel()] = np.arange(1, wanted.size + 1)
        table = np.zeros((wanted.size + 1, len(self.terms)), np.float32)
        np.maximum.at(table.ravel(), lines[places] * len(self.terms) + self._which, self._parts.astype(np.float32))
        return table.take(lines[wanted], axis=0)


def _affordable(best_first: Ints, frequencies: Ints, *, always: int) -> Ints:
    """A long query's commonest terms say little, and reading them would cost more with every turn."""
    return best_first[: max(int(frequencies[best_first].cumsum().searchsorted(_POSTINGS, "right")), always)]


def second_hop(index: Index, seeds: Ints, shares: Floats, asked: Ints, allowed: Mask) -> Floats:
    """How much each row shares the rare words of the best ones, such as the name that they give to the subject."""
    partitions = np.arange(len(seeds)).repeat(index.length.values[seeds])
    partitions, found = np.divmod(np.unique(partitions << 32 | index.terms_of(seeds)), 2**32)
    frequencies = index.frequencies(found)
    rarity = index.rarity(frequencies) * ((frequencies > 1) & (found[:, None] != asked).all(axis=1))
    worth = rarity * (shares / (np.bincount(partitions, rarity, len(seeds)) + 10))[partitions]
    kept = best(rarity * np.sqrt(shares)[partitions], _HOP_TERMS)
    kept = _affordable(kept[rarity[kept] > 0], frequencies, always=0)
    which, rows, _ = index.find(found[kept], allowed)
    return 3.0 * np.bincount(rows, worth[kept][which] * (rows != seeds[partitions[kept]][which]), len(index))


def amendment(index: Index, rows: Ints, place: int) -> int:
    """The place of the last row in which a row's speaker later returns to much of its wording, or -1."""
    row, times, speakers = rows[place], index.time.values[rows], index.speaker.values[rows]
    (later,) = ((times > times[place] + _SOON_SECONDS) & (speakers == speakers[place])).nonzero()
    if not (len(later) and index.length.values[row]):
        return -1
    own, theirs = np.unique(index.terms_of(rows[place : place + 1])), index.terms_of(rows[later])
    which = np.minimum(own.searchsorted(theirs), len(own) - 1)
    is_shared = own[which] == theirs
    has = np.zeros((len(later), len(own)), np.bool_)
    has[np.arange(len(later)).repeat(index.length.values[rows[later]])[is_shared], which[is_shared]] = True
    rarity = np.maximum(index.rarity(index.frequencies(own)), _LEAST_RARITY)
    later = later[has @ rarity >= _RESTATED * rarity.sum()]
    return int(later[times[later].argmax()]) if len(later) else -1
