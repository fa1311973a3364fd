"""Chooses, from a paste or a file that is too large to send, the parts that bear on the question asked with it."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from turnkeep.attachments.files import FullText, Page
from turnkeep.text import Count, cached, sentences

Terms = Callable[[str], Iterable[str]]
"""Gives the words of a text as search compares them."""

Mark = Callable[[int, int], str]
"""Writes the mark for a gap, from its offset and its length."""

_PART = re.compile(r"(?s).{1,600}\Z|.{300,600}(?:[.!?]\s|[。！？\n])|.{300,600}\s|.{1,600}")
_ASKING = 400  # characters at each end of a paste, where its question may be
_NEIGHBOUR_SHARE = 0.5
_MOST_MISSES = 20


class _Part(NamedTuple):
    start: int
    stop: int
    page: Page | None
    """None in the message's own text."""


def relevant_parts(full: FullText, own: str, max_tokens: int, count: Count, terms: Terms, mark: Mark) -> str | None:
    """The ends of the user's `own` text and the best parts of the rest, in order.

    None if the ends do not fit, or if there is no file and no part bears on the question.
    """
    parts = [_Part(*found.span(), None) for found in _PART.finditer(own)]
    ends = {0, len(parts) - 1} if parts else set()
    if parts[2:] and parts[-1].stop - parts[-1].start < _ASKING:
        ends.add(len(parts) - 2)
    parts += [_Part(*it.span(), page) for page in full.pages for it in _PART.finditer(full.text, page.start, page.stop)]
    texts = [f"{part.page.label if part.page else ''} {full.text[part.start : part.stop]}" for part in parts]
    scores = _scores(["" if at in ends else text for at, text in enumerate(texts)], own, terms)
    if not (full.pages or any(scores)):
        return None

    def written(chosen: Iterable[int]) -> str:
        return _written(full.text, [parts[at] for at in sorted(chosen)], mark)

    chosen, gap, misses = list(ends), count(mark(len(full.text), len(full.text))), 0
    room, taken = max_tokens - count(written(ends)), set(ends)
    for at in sorted(set(range(len(parts))) - ends, key=lambda at: (-scores[at], at)):
        if (size := count(texts[at]) + gap * taken.isdisjoint((at - 1, at + 1))) <= room:
            room -= size
            chosen.append(at)
            taken.add(at)
        elif (misses := misses + 1) > _MOST_MISSES:
            break
    while len(chosen) > len(ends):
        if count(text := written(chosen)) <= max_tokens:
            return text
        chosen.pop()
    return None


def _scores(texts: Sequence[str], own: str, terms: Terms) -> list[float]:
    """How much each text bears on the question: by the rare words that they share, or those of its neighbours."""
    hashed = _hashing(terms)
    opening, closing = sentences(own[:_ASKING]), sentences(own[-_ASKING:])
    asked = dict.fromkeys(hashed(" ".join(opening + closing)), 1.0)
    asked |= dict.fromkeys(hashed(" ".join(opening[:1] + closing[-1:])), 3.0)  # the rest may be the paste's own
    shared = [asked.keys() & hashed(text) for text in texts]
    uses = Counter(term for each in shared for term in each)
    weights = {
        term: asked[term] * max(math.log(len(texts) / (used + 0.5)) - 0.5, 0) ** 2 for term, used in uses.items()
    }
    own_scores = [math.fsum(weights[term] for term in each) for each in shared]
    around = zip(own_scores, [0, *own_scores], [*own_scores[1:], 0], strict=False)
    return [max(score, _NEIGHBOUR_SHARE * max(before, after)) for score, before, after in around]


@cache
def _hashing(terms: Terms) -> Callable[[str], Sequence[int]]:
    """Each tool round chooses again, so the terms are cached. As hashes, since no text may stay in a cache."""
    return cached(lambda text: array("q", map(hash, set(terms(text)))))


def _written(text: str, parts: Sequence[_Part], mark: Mark) -> str:
    pieces, previous = [], _Part(0, 0, None)
    for part in parts:
        opens_page = part.page and part.page.start == part.start
        skipped = text[previous.stop : part.start].removesuffix(f"{part.page.label}\n" if part.page else "")
        if is_gap := bool(skipped.strip()):
            pieces.append(mark(previous.stop, part.start - previous.stop))
        if part.page and (opens_page or is_gap):
            pieces.append(f"\n{part.page.label}\n")
        pieces.append(text[part.start : part.stop])
        previous = part
    if previous.stop < len(text):
        pieces.append(mark(previous.stop, len(text) - previous.stop))
    return "".join(pieces)
