"""Scores and orders a user's passages."""

from typing import NamedTuple

import numpy as np

from turnkeep.arrays import Floats, Ints, Mask
from turnkeep.recall.index import Index
from turnkeep.recall.query import Query
from turnkeep.recall.signals import Similar, candidates

WEIGHTS = {
    "keywords": (1.3, 0.3),
    "keywords, against a full match": (2.0, 2.3),
    "keywords nearby": (1.6, 0.8),
    "keywords nearby, against a full match": (0.9, 1.5),
    "keywords in the question before": (0.9, 0.7),
    "keywords in the thread": (2.6, 1.9),
    "meaning": (0.0, 1.7),
    "meaning, where keywords match poorly": (0.0, 0.9),
    "meaning of the message before": (0.0, 0.2),
    "meaning of the thread": (0.0, 1.5),
    "rare words of the best passages": (1.8, 1.3),
    "speaker, by name": (2.4, 2.4),
    "speaker, by pronoun": (2.4, 2.3),
    "in the period": (3.7, 3.8),
    "near the period": (2.6, 2.2),
    "gives the time that is asked": (1.0, 1.0),
    "words new to the user": (1.2, 0.9),
    "words new to the thread": (1.3, 1.3),
    "about its speaker": (0.4, 0.3),
    "tokens": (-0.8, -0.7),
    "terms": (0.4, 0.6),
    "part of a long message": (-1.9, -2.1),
}
"""What each signal is worth, with keywords alone and with vectors, as `benchmarks/recall_fit.py` prints."""

_COST = 0.7  # how much a passage's tokens count against it
_FAIR_COVERAGE = 0.4  # of a query's keywords. With less, a selective recall spends less of its budget
_LEAST_TOKENS = 300  # but at least this: a match by meaning alone has no keywords
_OPENINGS = 2


class Scope(NamedTuple):
    thread: int | None
    window: tuple[int, int] | None

    def rows(self, index: Index) -> Mask:
        """Which rows may be recalled."""
        threads, messages = index.thread.values, index.message.values
        allowed: Mask = index.alive.values.copy()
        if self.thread is not None:
            allowed &= threads == index.threads.get(self.thread, -1)
        if self.window:
            thread, first = self.window
            allowed &= (threads != index.threads.get(thread, -1)) | ((messages > 0) & (messages < first))
        return allowed


class Ranked(NamedTuple):
    """In the order to pack them."""

    rows: Ints
    scores: Floats
    max_tokens: int
    """How much of the budget they deserve."""


def ranked(
    index: Index, query: Query, allowed: Mask, similar: Similar | None, max_tokens: int, *, selective: bool
) -> Ranked:
    limit = candidate_limit(max_tokens)
    if query.kind == "overview":
        rows = _overview(index, query, allowed)[:limit]
        return Ranked(rows, 1 / np.arange(1.0, len(rows) + 1), max_tokens)
    found = candidates(index, query, allowed, similar, limit)
    weights = np.array([WEIGHTS[name][found.by_meaning] for name in found.signals])
    scores = weights @ np.array(list(found.signals.values())) - _COST * np.log(index.tokens.values[found.rows] + 4)
    order = np.lexsort((-index.key.values[found.rows], -scores.round(4)))
    share = max((found.coverage / _FAIR_COVERAGE) ** 2, 0.5 if query.periods else 0.2) if selective else 1
    return Ranked(found.rows[order], scores[order], min(max(int(max_tokens * share), _LEAST_TOKENS), max_tokens))


def candidate_limit(max_tokens: int) -> int:
    return min(200 + max_tokens // 16, 5000)


def _overview(index: Index, query: Query, allowed: Mask) -> Ints:
    """Of a period, all that was said in it. Otherwise each thread's summary, or else how the user began it."""
    threads, is_summary = index.thread.values, index.message.values == 0
    roles = np.array([role for role, _ in index.speakers])
    by_asked = (roles == (query.role or "user"))[index.speaker.values]
    if query.periods:
        times = index.time.values
        wanted = np.any([(start <= times) & (times < stop) for start, stop in query.periods], axis=0)
    else:
        summarised = np.bincount(threads[is_summary & index.alive.values], minlength=len(index.threads)) > 0
        wanted = is_summary | (by_asked & ~summarised[threads] & (index.length.values > 1))
    rows = np.flatnonzero(wanted & allowed)
    # Every thread gets a first passage before any gets a second, and later threads go first.
    tier = np.where(is_summary[rows], 0, 2 - by_asked[rows])
    order = np.lexsort((rows, tier, threads[rows]))
    rows, tier = rows[order], tier[order]
    place = np.arange(len(rows)) - threads[rows].searchsorted(threads[rows])
    if not query.periods:
        kept = (tier == 0) | (place < _OPENINGS)
        rows, tier, place = rows[kept], tier[kept], place[kept]
    return rows[np.lexsort((-index.key.values[rows], -index.time.values[rows], place, tier > 1))]
