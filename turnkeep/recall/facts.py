"""Ranks a user's facts and notes, which are in the index beside the passages."""

from typing import NamedTuple

import numpy as np

from turnkeep.arrays import Floats, Ints, best
from turnkeep.recall.index import Index
from turnkeep.recall.keywords import Matches
from turnkeep.recall.query import Query
from turnkeep.recall.signals import Similar, closeness_of

MOST_FACTS = 120

_KEYWORDS, _RECENCY = 0.4, 0.03  # beside a closeness in meaning, from 0 to 1
_PLAIN_SHARE, _PLAIN_CLOSENESS = 0.2, 0.2
_RARE_WORD = 5.0  # about what one scores
_CLOSEST, _SOME_CLOSENESS = 3, 0.15  # a request need not say "I" to concern the user, and a fact is one short line


class RankedFacts(NamedTuple):
    rows: Ints
    scores: Floats


def ranked_facts(index: Index, query: Query, similar: Similar | None, *, selective: bool) -> RankedFacts:
    """Order the facts for a query. If `selective`, a question that anyone might ask gets only close matches."""
    matches = Matches(index, query.weights, index.is_fact)
    closeness, (rows,) = closeness_of(index, similar), index.is_fact.nonzero()
    if selective and not (query.is_personal or query.asks_advice):
        least = np.full(len(rows), _PLAIN_CLOSENESS)
        least[best(closeness[rows], _CLOSEST)] = _SOME_CLOSENESS
        rows = rows[(matches.shares[rows] >= _PLAIN_SHARE) | (closeness[rows] >= least)]
    recency = index.time.values[rows].argsort(kind="stable").argsort() / max(len(rows), 1)
    scores = closeness[rows] + _KEYWORDS * np.sqrt(matches.scores[rows] / matches.full) + _RECENCY * recency
    order = best(scores, MOST_FACTS)
    return RankedFacts(rows[order], scores[order])


def affected_facts(index: Index, said: Query, similar: Similar | None, limit: int) -> RankedFacts:
    """Order the facts that a message may change. One rare word in common tells, however much else the message says."""
    (rows,) = index.is_fact.nonzero()
    scores = closeness_of(index, similar)[rows] + Matches(index, said.weights, index.is_fact).scores[rows] / _RARE_WORD
    order = best(scores, limit)
    return RankedFacts(rows[order], scores[order])
