"""Finds the rare words of a text: those that another text would seldom share with it by chance."""

import re
from collections.abc import Iterator
from functools import cache

from turnkeep.prompt.tokens import token_ids
from turnkeep.recall.terms import is_content, pairs, runs, split, word_terms
from turnkeep.text import HAN, sentences

# The tokenizer numbers its 200,000 tokens roughly by frequency, so it serves as a list of common words.
_EVERYDAY = 8000
_UNLISTED = 200_000
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_CHINESE_NAMES = ("nr", "ns", "nt")


class Rarity:
    """Remembers each word that it has ranked, so keep it no longer than the texts."""

    def __init__(self) -> None:
        self._ranked = cache(lambda words: dict(_ranked(words)))

    def rare_terms(self, text: str) -> set[str]:
        """The index terms of names, numbers and uncommon words. A sentence with none gives its least common."""
        found: set[str] = set()
        for sentence in sentences(text):
            ranks = {term: rank for word in sentence.split() for term, rank in self._ranked(word).items()}
            rare = {term for term, rank in ranks.items() if rank > _EVERYDAY}
            rare.update(term for name in _NAME.findall(sentence) for term in self._ranked(name))
            found |= rare or {*sorted(ranks, key=ranks.__getitem__)[-1:]}
        return found


def _ranked(text: str) -> Iterator[tuple[str, int]]:
    for run, unspaced in runs(text):
        if not unspaced:
            yield from ((term, min(_rank(word), _rank(term))) for word in split(run) for term in word_terms(word))
        elif not HAN.search(run):
            yield from ((pair, _UNLISTED) for pair in pairs(run))
        else:
            import rjieba  # loads its dictionary

            for word, tag in rjieba.tag(run):
                is_rare = len(word) > 1 and (tag in _CHINESE_NAMES or len(token_ids(word)) > 1)
                pieces = filter(is_content, pairs(word) or word)
                yield from ((piece, _UNLISTED if is_rare else len(word)) for piece in pieces)


def _rank(word: str) -> int:
    if word.isdigit():
        return _UNLISTED if len(word) > 2 else 0
    first, *more = token_ids(f" {word}")
    return _UNLISTED if more else first
