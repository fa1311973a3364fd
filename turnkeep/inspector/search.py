"""Finds typed words anywhere in a text, as a person expects of a search box. Recall matches only whole words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

from turnkeep.recall.query import read_query
from turnkeep.recall.terms import terms
from turnkeep.results import Hit
from turnkeep.text import simplified

_MOST_ADDED = 20
_CONTEXT = 120


class Words:
    """The words of a query, in any letter case and either Chinese script."""

    def __init__(self, query: str) -> None:
        self._query = query
        self._words = [*dict.fromkeys(_folded(query).split())]

    def are_in(self, text: str) -> bool:
        folded = _folded(text)
        return bool(self._words) and all(word in folded for word in self._words)

    def passages(self, recalled: Sequence[Hit], messages: Iterable[Hit]) -> list[Hit]:
        """List the passages that hold the words, from recall and then from whole messages, and then recall's others."""
        holding = [hit for hit in recalled if self.are_in(hit.text)]
        shown = {(hit.kind, hit.key) for hit in holding}
        missed = (hit for hit in messages if (hit.kind, hit.key) not in shown and self.are_in(hit.text))
        holding += map(self._excerpt, islice(missed, _MOST_ADDED))
        shown = {(hit.kind, hit.key) for hit in holding}
        return holding + [hit for hit in recalled if (hit.kind, hit.key) not in shown]

    def are_missing_from(self, hits: Sequence[Hit]) -> bool:
        """Whether hits are only the nearest things to words that were never said, as any name is near to some other."""
        asked, wanted = read_query(self._query, datetime.now(UTC)), set(terms(self._query))
        if asked.is_personal or asked.names_a_time or asked.is_overview:  # an answer need have none of its words
            return False
        return not any(self.are_in(hit.text) or wanted.intersection(terms(hit.text)) for hit in hits)

    def _excerpt(self, whole: Hit) -> Hit:
        word = max(self._words, key=len)
        at = _folded(whole.text).index(word)
        start, stop = max(at - _CONTEXT, 0), min(at + len(word) + _CONTEXT, len(whole.text))
        return replace(whole, text=whole.text[start:stop], span=(start, stop))


def _folded(text: str) -> str:
    """Each character keeps its place: İ alone has a longer lower case."""
    return simplified(text).replace("İ", "i").lower()
