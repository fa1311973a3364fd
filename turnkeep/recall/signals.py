"""The evidence that each passage bears on a query. `ranking` weighs it."""

from typing import NamedTuple

import numpy as np

from turnkeep.arrays import Floats, Ints, Mask, best
from turnkeep.recall.index import Index
from turnkeep.recall.keywords import Matches, second_hop
from turnkeep.recall.passages import ASKS, DATED, PERSONAL
from turnkeep.recall.query import Query, first_name, names_in
from turnkeep.recall.terms import index_terms

NEAREST = 1000
"""How many of the closest vectors count. Nothing depends on the rest, so a remote index need return no more."""

_FEW = 20
_SEEDS = 5
_WEEK = 7 * 86400
_LENT = np.array([0.8, 0.8, 0.6, 0.6, 0.4], np.float32)  # by the message itself, then those at -1, +1, -2 and +2


class Similar(NamedTuple):
    """The closest rows, best first, out of `total`."""

    rows: Ints
    cosines: Floats
    total: int


class _Timing(NamedTuple):
    during: Floats
    near: Floats


class Candidates(NamedTuple):
    rows: Ints
    signals: dict[str, Floats | Mask]
    """Those that apply to the query."""

    coverage: float
    """The largest share of the query's keywords, by rarity, found in and around one passage."""

    by_meaning: bool


def candidates(index: Index, query: Query, allowed: Mask, similar: Similar | None, limit: int) -> Candidates:
    """Pick the most promising rows by a rough score, and compute every signal for those."""
    names = names_in(query.words, index.speakers)
    asked = _asked_about(index, query, names)[index.speaker.values]
    in_passing = {term: 0.1 for name in names for term in index_terms(name) if term in query.weights}
    matches = Matches(index, query.weights | in_passing, allowed)
    keywords = _Spread(index, matches.scores / (matches.best or 1))
    meaning = _Spread(index, _standardised(similar, len(index))) if similar else None
    timing = _timing(index, query) if query.periods else None

    related = _around(index, matches.firm)
    rough = keywords.with_surroundings() + 0.5 * asked + 0.3 * index.new_to_thread.values + 0.01
    if names:
        related |= asked > 0
    if similar and meaning:
        related |= meaning.by_row > 0
        # Among a few messages, or very similar ones, even the closest may not stand out.
        related[similar.rows[:_FEW][similar.cosines[:_FEW] > similar.cosines.max(initial=0) / 2]] = True
        rough += meaning.with_surroundings()
    if timing:
        related |= timing.during + timing.near > 0.5
        rough += timing.during + 0.5 * timing.near
    seeds = _best_among(rough, related & allowed, _SEEDS)
    shares = np.exp(3 * rough[seeds])
    hop = second_hop(index, seeds, shares / shares.sum(), matches.terms, allowed)
    rows = _best_among(rough + hop, (related | (hop > 0.2)) & allowed, limit)

    unit, thread, traits = index.unit.values[rows], index.thread.values[rows], index.traits.values[rows]
    before, after = index.before.values[unit], index.after.values[unit]
    neighbours = np.array([unit, before, after, index.before.values[before], index.after.values[after]])
    nearby = matches.nearby(rows, neighbours, _LENT)
    signals: dict[str, Floats | Mask] = {
        "keywords": np.sqrt(keywords.by_row[rows]),
        "keywords, against a full match": matches.scores[rows] / matches.full,
        "keywords nearby": nearby / (matches.best or 1),
        "keywords nearby, against a full match": nearby / matches.full,
        "keywords in the question before": keywords.by_unit_with(ASKS)[before],
        "keywords in the thread": keywords.by_thread[thread],
        "rare words of the best passages": np.minimum(hop[rows], 1),
        "speaker, by name" if names else "speaker, by pronoun": asked[rows],
        "words new to the user": index.new_to_user.values[rows],
        "words new to the thread": index.new_to_thread.values[rows],
        "about its speaker": (traits & PERSONAL) > 0,
        "tokens": np.log(index.tokens.values[rows] + 4),
        "terms": np.log(index.length.values[rows] + 2),
        "part of a long message": 1 - 1 / index.parts.values[unit],
    }
    if meaning:
        signals |= {
            "meaning": np.sqrt(meaning.by_row[rows]),
            "meaning, where keywords match poorly": meaning.by_row[rows] * max(1 - matches.best / matches.full, 0),
            "meaning of the message before": meaning.by_unit[before],
            "meaning of the thread": meaning.by_thread[thread],
        }
    if timing:
        signals |= {"in the period": timing.during[rows], "near the period": timing.near[rows]}
    if query.asks_when:
        signals["gives the time that is asked"] = (traits & DATED) > 0
    by_meaning = bool(meaning and meaning.by_row.any())
    return Candidates(rows, signals, float(nearby.max(initial=0)) / matches.full, by_meaning)


class _Spread:
    """A score by row, with its best in each message and in each thread."""

    def __init__(self, index: Index, by_row: Floats) -> None:
        self.by_row, self._index, self._rows = by_row, index, (by_row > 0).nonzero()[0]
        self.by_unit = self._highest(self._rows, index.unit.values, len(index.parts.values))
        self.by_thread = self._highest(self._rows, index.thread.values, len(index.threads))

    def with_surroundings(self) -> Floats:
        """Each row's score, with a share of its neighbours' and of its thread's."""
        index = self._index
        beside = 0.4 * (self.by_unit[index.before.values] + self.by_unit[index.after.values])
        total: Floats = self.by_row + beside[index.unit.values] + (0.3 * self.by_thread)[index.thread.values]
        return total

    def by_unit_with(self, trait: int) -> Floats:
        rows = self._rows[(self._index.traits.values[self._rows] & trait) > 0]
        return self._highest(rows, self._index.unit.values, len(self.by_unit))

    def _highest(self, rows: Ints, groups: Ints, size: int) -> Floats:
        highest = np.zeros(size)
        np.maximum.at(highest, groups[rows], self.by_row[rows])
        return highest


def _best_among(scores: Floats, wanted: Mask, limit: int) -> Ints:
    (rows,) = wanted.nonzero()
    return rows[best(scores[rows], limit)]


def _around(index: Index, rows: Ints) -> Mask:
    """The rows within two messages of some others."""
    reached = np.zeros(len(index.parts.values), np.bool_)
    reached[units := index.unit.values[rows]] = True
    for step in (index.before.values, index.after.values):
        reached[step[units]] = reached[step[step[units]]] = True
    return reached[index.unit.values]


def _standardised(similar: Similar, size: int) -> Floats:
    """Each cosine's lead over a middling one, where 1 is three standard deviations, whatever the model's scale."""
    scores = np.zeros(size)
    if len(similar.rows):
        cosines = similar.cosines.astype(np.float64)
        middle = min(max(similar.total // 2, _FEW), len(cosines) - 1)
        lead = np.maximum(cosines[:middle] - cosines[middle], 0)
        scores[similar.rows[:middle]] = lead / (3 * np.sqrt(lead @ lead / max(middle, 1)) + 1e-4)
    return scores


def _timing(index: Index, query: Query) -> _Timing:
    """Whether each row is from a named period, and how near to one. Things are told afterwards more than foretold."""
    times = index.time.values
    starts, stops = np.array([(-np.inf, -np.inf), *sorted(query.periods), (np.inf, np.inf)]).T
    following = starts.searchsorted(times, "right")
    since, until = times - np.maximum.accumulate(stops)[following - 1], starts[following] - times
    near = np.maximum(np.exp(-np.abs(since) / _WEEK), 0.5 * np.exp(-until / _WEEK))
    return _Timing((since < 0) * 1.0, (since >= 0) * near)


def _asked_about(index: Index, query: Query, names: list[str]) -> Floats:
    """For each speaker, how sure it is that the query is after their words."""
    if names:
        return np.array([(first_name(speaker) == names[0]) / len(names) for speaker in index.speakers], np.float64)
    return np.array([role == query.role for role, _ in index.speakers], np.float64)
