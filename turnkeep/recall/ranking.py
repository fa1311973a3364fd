"""Scores and orders a user's passages."""

import math
from typing import NamedTuple

import numpy as np

from turnkeep.arrays import Floats, Ints, best
from turnkeep.recall.index import Index
from turnkeep.recall.keywords import amendment
from turnkeep.recall.passages import LIMIT
from turnkeep.recall.query import Query
from turnkeep.recall.scope import Scope, mention_the_date, said_during, where_it_ended
from turnkeep.recall.signals import Candidates, Similar, candidates

WEIGHTS = {
    "keywords": (1.4, 0.3),
    "keywords, against a full match": (1.0, 1.4),
    "keywords nearby": (2.3, 2.4),
    "keywords in the question before": (0.7, 0.5),
    "keywords, best in the thread": (1.4, 0.9),
    "keywords, throughout the thread": (1.0, 0.8),
    "keywords of a long query, throughout the thread": (0.6, 0.0),
    "ends a thread that matches": (1.1, 1.5),
    "rare words of the best passages": (2.0, 1.9),
    "in the period": (2.9, 2.8),
    "speaks of a day in the period": (0.3, 0.4),
    "near the period": (1.3, 1.4),
    "words new to the user": (1.0, 0.8),
    "words new to the thread": (0.8, 1.3),
    "opens its thread": (0.8, 0.7),
    "a taste, limit or instruction": (0.6, 0.7),
    "tokens": (-1.3, -1.2),
    "very few terms": (-0.8, -0.7),
    "part of a long message": (-1.5, -1.4),
    "meaning": (0.0, 1.4),
    "meaning, where keywords match poorly": (0.0, 0.6),
    "meaning, best in the thread": (0.0, 1.3),
    "speaker, by name": (1.2, 1.3),
    "speaker, by pronoun": (2.8, 2.8),
    "speaker, by name, who seldom speaks": (1.9, 1.6),
    "gives the time that is asked": (0.9, 0.7),
    "a taste or limit, when advice is asked": (0.7, 0.9),
}
"""What each signal adds to a score, with keywords alone and with vectors. benchmarks/recall_fit.py fits them."""

REACH = {
    "any query": (-4.55, -1.95),
    "speaks of the user": (0.6, 1.8),
    "refers to what was said": (0.9, 0.7),
    "asks for advice": (1.8, 1.0),
    "tells rather than asks": (2.9, 1.8),
    "sentences": (0.9, 0.5),
    "number of keywords": (3.2, 2.3),
    "names a speaker": (3.6, 3.9),
    "share of its keywords found together": (2.0, 2.0),
    "share of its keywords found nowhere": (-3.5, -2.0),
    "closeness in meaning": (0.0, 3.3),
    "best score": (3.0, 0.9),
    "matches among the user's own words": (1.1, 1.0),
    "size of the history": (-2.1, -3.6),
}
"""Likewise, what each cue adds to the logarithm of how many passages a turn may recall."""

_FEW = 3
_LEAST_IF_PERSONAL = (4, 7)  # with vectors, "How is my puppy?" can find "nine months, beagle" among other things
_MOST_LIMITS = 4
_OPENINGS = 2


class Ranked(NamedTuple):
    """Rows in the order to pack them."""

    rows: Ints
    scores: Floats
    most: float = math.inf
    """How many of them are worth showing."""


def ranked(
    index: Index, query: Query, scope: Scope, similar: Similar | None, max_tokens: int, *, selective: bool
) -> Ranked:
    """Order the passages that may bear on a query. If `selective`, keep only as many as the query seems to need."""
    limit = candidate_limit(max_tokens)
    if query.is_overview:
        return _in_order(_overview(index, query, scope)[:limit])
    found = _searched(index, query, scope, similar, limit, selective=selective)
    if query.is_about_the_past and query.subjects == 1:  # one word, such as "happened", says less than the time does
        then = _overview(index, query, scope)
        if len(then):
            return _in_order(_joined(found.rows[:_FEW], then, found.rows)[:limit])
    if query.resumes and len(ending := where_it_ended(index, scope)):
        rows = _joined(found.rows[:1], ending, found.rows)
        return _in_order(rows, found.most + len(ending))
    return found


def _in_order(rows: Ints, most: float = math.inf) -> Ranked:
    return Ranked(rows, 1 / np.arange(1.0, len(rows) + 1), most)


def _joined(*parts: Ints) -> Ints:
    """Some rows end to end, each where it first occurs."""
    rows = np.concatenate(parts)
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def _searched(
    index: Index, query: Query, scope: Scope, similar: Similar | None, limit: int, *, selective: bool
) -> Ranked:
    found = candidates(index, query, scope, similar, limit)
    weights = np.array([WEIGHTS[name][found.by_meaning] for name in found.signals])
    scores = weights @ np.array(list(found.signals.values()))
    limits = _limits_to_show(index, found.rows, scores) if query.asks_advice else np.empty(0, np.int64)
    if len(limits):
        scores[limits] = np.maximum(scores[limits], scores[best(scores, _FEW)[-1]] + 0.01)
    if found.is_match.any() and not query.names_a_time:  # short neighbours are better value, but no substitute
        first = np.flatnonzero(found.is_match)[scores[found.is_match].argmax()]
        scores[first] = scores.max() + 0.01
    if query.subjects <= 1 and found.is_foretold.any():  # the day is most of what is asked
        (foretold,) = found.is_foretold.nonzero()
        scores[foretold[best(scores[foretold], _FEW)]] += np.ptp(scores)
    order = np.lexsort((-index.key.values[found.rows], -scores.round(4)))
    most = _reach(query, found, scores) if selective else math.inf
    if most < _FEW:  # a general question, for which the best of the history is no good unless it plainly matches
        order, most = order[found.is_plain[order] | np.isin(order, limits)], _FEW
    rows, scores = found.rows[order], scores[order]
    for place in range(min(_FEW, len(rows))):
        if (later := amendment(index, rows, place)) > place + 1:
            rows = np.insert(np.delete(rows, later), place + 1, rows[later])
            most += most > _FEW  # it displaces nothing, unless the question is a general one
    return Ranked(rows, scores, most)


def _reach(query: Query, found: Candidates, scores: Floats) -> int:
    """How many passages a turn may recall: none for what anyone might ask, and many for what is about this user."""
    most = int(
        math.exp(sum(REACH[name][found.by_meaning] * value for name, value in reach_cues(found.cues, scores).items()))
    )
    is_personal = query.is_personal or (query.is_about_the_past and found.signals["in the period"].any())
    return max(most, _LEAST_IF_PERSONAL[found.by_meaning]) if is_personal else most


def reach_cues(cues: dict[str, float], scores: Floats) -> dict[str, float]:
    """Add to the candidates' cues the one that depends on the weights."""
    return {**cues, "best score": float(scores.max()) / 5 if len(scores) else 0.0}


def _limits_to_show(index: Index, rows: Ints, scores: Floats) -> Ints:
    """The places of the user's best-scoring limits. No word or model links "the Thai place" to "can't do shellfish"."""
    (limits,) = (((index.traits.values[rows] & LIMIT) > 0) & index.said_by("user")[rows]).nonzero()
    return limits[best(scores[limits], _MOST_LIMITS)]


def candidate_limit(max_tokens: int) -> int:
    return min(200 + max_tokens // 16, 5000)


def _overview(index: Index, query: Query, scope: Scope) -> Ints:
    """All that was said at or of the time that is named. With no time, each thread's summary, or how it began."""
    threads, is_summary = index.thread.values, index.message.values == 0
    by_asked = index.said_by(query.role or "user")
    if query.names_a_time:
        wanted = said_during(index, query, scope)
    else:
        summarised = np.bincount(threads[is_summary & index.alive.values], minlength=len(index.threads)) > 0
        wanted = is_summary | (by_asked & ~summarised[threads] & (index.length.values > 1))
    rows = np.flatnonzero(wanted & scope.rows(index))
    tier = np.where(is_summary[rows], 0, 2 - by_asked[rows])
    order = np.lexsort((rows, tier, threads[rows]))
    rows, tier = rows[order], tier[order]
    first = threads[rows].searchsorted(threads[rows])
    # The threads share the tokens evenly, and later threads go first.
    spent = index.tokens.values[rows].cumsum() - index.tokens.values[rows]
    spent -= spent[first]
    if not query.names_a_time:
        kept = (tier == 0) | (np.arange(len(rows)) - first < _OPENINGS)
        rows, spent = rows[kept], spent[kept]
    rows = rows[np.lexsort((-index.key.values[rows], -index.time.values[rows], spent))]
    mentions = np.flatnonzero(mention_the_date(index, query, scope.rows(index)))[::-1]
    return _joined(rows[:_FEW], mentions[:_FEW], rows, mentions)
