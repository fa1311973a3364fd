"""Gathers the evidence that each passage bears on a query. `ranking` weighs it."""

import math
from typing import NamedTuple

import numpy as np

from turnkeep.arrays import Floats, Ints, Mask, best
from turnkeep.recall.days import speak_of
from turnkeep.recall.index import Index
from turnkeep.recall.keywords import Matches, second_hop
from turnkeep.recall.passages import ASKS, DATED, LIMIT, SMALL_TALK, STANDING
from turnkeep.recall.query import Query, first_name, names_in
from turnkeep.recall.scope import Scope, mention_the_date, said_during, said_near
from turnkeep.recall.terms import index_terms

NEAREST = 1000
"""How many of the closest vectors count. Nothing depends on the rest, so a remote index need return no more."""

_FEW = 20
_TOO_FEW_TO_TELL = 8
_HIGHEST_BASELINE = 0.85  # of cosines. Above it, the history is all alike, rather than all unrelated to the query
_SEEDS = 8
_SHORT_QUERY, _LONG_QUERY = 6, 20  # in keywords
_CLOSE = 0.15  # with nothing this close, and no keyword, name or time to go by, nothing is found
_PLAIN_CLOSENESS = 0.35
_PLAIN_IF_STANDING = 0.2  # a taste or a limit is seldom worded like the request that it bears on
_PLAIN_IF_FEW = 0.25
_PLAIN_COVERAGE = 0.45
_SOME_COVERAGE = 0.3
_LENT = np.array([0.8, 0.8, 0.6, 0.6, 0.4], np.float32)  # by the message itself, then those at -1, +1, -2 and +2


class Similar(NamedTuple):
    """The closest rows, best first, out of `total`."""

    rows: Ints
    cosines: Floats
    total: int


class Candidates(NamedTuple):
    rows: Ints
    signals: dict[str, Floats | Mask]
    """For each row, those that apply to the query."""

    is_plain: Mask
    """Whether each row is plainly about the query: it or a neighbour has much of its keywords, or it is very close."""

    is_match: Mask
    """Whether each row has much of the query's keywords itself."""

    is_foretold: Mask
    """Whether each row speaks of a day that the query names."""

    cues: dict[str, float]
    """The evidence that the query bears on this history at all."""

    by_meaning: bool


def candidates(index: Index, query: Query, scope: Scope, similar: Similar | None, limit: int) -> Candidates:
    """Pick the most promising rows by a rough score, and compute every signal for those."""
    allowed, all_traits = scope.rows(index), index.traits.values
    names = names_in(query.words, index.speakers)
    asked = _asked_about(index, query, names)
    in_passing = {term: 0.1 for name in names for term in index_terms(name) if term in query.weights}
    matches = Matches(index, query.weights | in_passing, allowed)
    keywords = _Spread(index, matches.scores / (matches.best or 1))
    meaning = _Spread(index, _standardised(similar, len(index))) if similar else None
    closeness = closeness_of(index, similar)
    during = said_during(index, query, scope)
    foretold = speak_of(index, query.days, query.utc_offset, allowed)
    near = said_near(index, query) if query.periods else np.zeros(len(index))
    by_user = index.said_by("user")
    standing = ((all_traits & STANDING) > 0) & by_user

    related = _around(index, matches.firm) | during | foretold | (near > 0.5) | (asked & bool(names))
    if len(matches.firm):
        related |= keywords.by_row > 0.2  # even if only by fragments
    else:
        related |= mention_the_date(index, query, allowed)
    if meaning and (query.is_personal or (related & allowed).any()):
        related |= meaning.by_row > 0
    related |= closeness >= _CLOSE
    rough = keywords.with_surroundings() + (meaning.with_surroundings() if meaning else 0) + during + 0.5 * near
    rough += 0.5 * asked + 0.3 * index.new_to_thread.values + 0.3 / index.parts.values[index.unit.values]
    rough += foretold * (1.0 if query.subjects <= 1 else 0.2)
    closing = ((index.after.values == 0) & (index.before.values > 0))[index.unit.values]
    ends_a_match = closing * keywords.by_thread[index.thread.values]  # where a thread's outcome is, in other words
    related |= (ends_a_match > 0.5) & bool(len(matches.firm))
    rough += 0.5 * ends_a_match
    seeds = _best_among(rough, related & allowed, _SEEDS)
    shares = np.exp(1.5 * rough[seeds])
    hop = second_hop(index, seeds, shares / shares.sum(), matches.terms, allowed)
    if query.asks_advice:
        related |= standing
        rough += 0.5 * standing + ((all_traits & LIMIT) > 0) * standing
    rows = _best_among(rough + hop, (related | (hop > 0.2)) & allowed, limit)
    rows = rows[(keywords.by_row[rows] > 0) | ~_is_filler(index, rows)]

    unit, thread, traits = index.unit.values[rows], index.thread.values[rows], all_traits[rows]
    before, after = index.before.values[unit], index.after.values[unit]
    neighbours = np.array([unit, before, after, index.before.values[before], index.after.values[after]])
    coverage = matches.nearby(rows, neighbours, _LENT) / matches.full
    whole_threads = matches.by_thread()
    throughout = whole_threads[thread] / (whole_threads.max() or 1)
    # A long query describes a matter that a whole thread was about, and its "we" says little of whose words it wants.
    length = min(max(sum(query.weights.values()) - _SHORT_QUERY, 0) / (_LONG_QUERY - _SHORT_QUERY), 1)
    by_asked = _asked_about(index, query, names[:1])[rows] * (1 if names else 1 - length)
    signals: dict[str, Floats | Mask] = {
        "keywords": np.sqrt(keywords.by_row[rows]),
        "keywords, against a full match": matches.scores[rows] / matches.full,
        "keywords nearby": coverage,
        "keywords in the question before": keywords.by_unit_with(ASKS)[before],
        "keywords, best in the thread": keywords.by_thread[thread],
        "keywords, throughout the thread": throughout,
        "keywords of a long query, throughout the thread": throughout * length,
        "ends a thread that matches": closing[rows] * throughout**2,
        "rare words of the best passages": np.sqrt(np.minimum(hop[rows], 1)),
        "speaker, by name" if names else "speaker, by pronoun": by_asked,
        "in the period": during[rows],
        "speaks of a day in the period": foretold[rows],
        "near the period": near[rows],
        "words new to the user": index.new_to_user.values[rows],
        "words new to the thread": index.new_to_thread.values[rows],
        "opens its thread": before == 0,
        "a taste, limit or instruction": standing[rows],
        "tokens": np.log(index.tokens.values[rows] + 4),
        "very few terms": 4 / (index.length.values[rows] + 4),
        "part of a long message": 1 - 1 / index.parts.values[unit],
    }
    if names:
        speakers = index.speaker.values[index.alive.values]
        said = np.bincount(speakers)[index.speaker.values[rows]]
        signals["speaker, by name, who seldom speaks"] = asked[rows] * np.log(len(speakers) / said) / 3
    if meaning:
        signals |= {
            "meaning": np.sqrt(meaning.by_row[rows]),
            "meaning, where keywords match poorly": meaning.by_row[rows] * max(1 - matches.best / matches.full, 0),
            "meaning, best in the thread": meaning.by_thread[thread],
        }
    if query.asks_when:
        signals["gives the time that is asked"] = (traits & DATED) > 0
    if query.asks_advice:
        signals["a taste or limit, when advice is asked"] = standing[rows]

    size = int(np.count_nonzero(index.alive.values))
    cues = {
        "any query": 1.0,
        **query.cues(),
        "names a speaker": bool(names),
        "share of its keywords found together": min(float(coverage.max(initial=0)), 1.2),
        "share of its keywords found nowhere": matches.unknown,
        "closeness in meaning": float(closeness.max()),
        "matches among the user's own words": math.log1p(np.count_nonzero(by_user[matches.shares >= _SOME_COVERAGE]))
        / 2,
        "size of the history": math.log(size + 200) / 5,
    }
    is_plain = (coverage >= _PLAIN_COVERAGE) | (
        closeness[rows] >= np.where(standing[rows], _PLAIN_IF_STANDING, _PLAIN_CLOSENESS)
    )
    is_plain |= foretold[rows]
    if np.count_nonzero(allowed) <= _FEW:  # in so short a history, a shared word or a likeness is seldom chance
        is_plain |= _around(index, matches.firm)[rows] | (closeness[rows] >= _PLAIN_IF_FEW)
    is_match = np.isin(rows, matches.firm) & (matches.shares[rows] >= _PLAIN_COVERAGE)
    return Candidates(rows, signals, is_plain, is_match, foretold[rows], cues, bool(meaning and meaning.by_row.any()))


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


def _is_filler(index: Index, rows: Ints) -> Mask:
    """Which rows are small talk that answers no question. A "yes" may say much, but "thanks!" never does."""
    units, traits = index.unit.values, index.traits.values
    is_answer = np.isin(index.before.values[units[rows]], units[(traits & ASKS) > 0], kind="table")
    return ((traits[rows] & SMALL_TALK) > 0) & ~is_answer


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


def closeness_of(index: Index, similar: Similar | None) -> Floats:
    """How far each row's cosine has come on the way from a middling row's to 1.

    Some models give unrelated texts a cosine of 0 and others 0.7, but this share is much the same for all of them.
    Rows of a word or two are marked down, as "ok" is fairly close to everything.
    """
    closeness = np.zeros(len(index))
    if similar and len(cosines := similar.cosines):
        middling = cosines[min(similar.total // 2, len(cosines) - 1)] if len(cosines) >= _TOO_FEW_TO_TELL else 0
        middling, terms = min(middling, _HIGHEST_BASELINE), index.length.values[similar.rows]
        closeness[similar.rows] = np.maximum(cosines - middling, 0) / (1 - middling) * terms / (terms + 1)
    return closeness


def _asked_about(index: Index, query: Query, names: list[str]) -> Mask:
    """Which rows are by the speakers whose words the query seems to be after."""
    if names:
        return np.array([first_name(speaker) in names for speaker in index.speakers])[index.speaker.values]
    return index.said_by(query.role)
