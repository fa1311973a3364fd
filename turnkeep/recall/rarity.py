"""Finds the rare words of a text: those that another text would seldom share with it by chance."""

import re
from collections.abc import Iterator

from turnkeep.prompt.tokens import token_ids
from turnkeep.recall.terms import index_terms, is_content, pairs, runs, split, word_terms
from turnkeep.text import HAN, sentences

# The tokenizer numbers its 200,000 tokens roughly by frequency, so it serves as a list of common words.
_EVERYDAY = 8000
_UNLISTED = 200_000
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_CHINESE_NAMES = ("nr", "ns", "nt")


def rare_terms(text: str) -> set[str]:
    """The index terms of a text's names, numbers and uncommon words. A sentence with none gives its least common."""
    found: set[str] = set()
    for sentence in sentences(text):
        ranks = dict(_ranked(sentence)) | dict.fromkeys(index_terms(" ".join(_NAME.findall(sentence))), _UNLISTED)
        rare = {term for term, rank in ranks.items() if rank > _EVERYDAY}
        found |= rare or {*sorted(ranks, key=ranks.__getitem__)[-1:]}
    return found


def _ranked(sentence: str) -> Iterator[tuple[str, int]]:
    for run, unspaced in runs(sentence):
        if not unspaced:
            yield from ((term, min(_rank(word), _rank(term))) for word in split(run) for term in word_terms(word))
        elif not HAN.search(run):
            yield from ((pair, _UNLISTED) for pair in pairs(run))
        else:
            import rjieba  # loads its dictionary

            for word, tag in rjieba.tag(run):
                is_rare = len(word) > 1 and (tag in _CHINESE_NAMES or len(token_ids(word)) > 1)
                yield from (
                    (piece, _UNLISTED if is_rare else len(word)) for piece in pairs(word) or word if is_content(piece)
                )


def _rank(word: str) -> int:
    if word.isdigit():
        return _UNLISTED if len(word) > 2 else 0
    first, *more = token_ids(f" {word}")
    return _UNLISTED if more else first
