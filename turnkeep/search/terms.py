"""From text as people type it to the terms that are compared."""

import re
import threading
import unicodedata
from collections.abc import Iterator

import Stemmer

from turnkeep.search.vocabulary import IRREGULAR, STOP_CHARACTERS, STOP_WORDS
from turnkeep.text import HAN

# Scripts written without spaces, or with endings glued on: Thai to Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"  # Indic vowel signs are not \w
_RUN = re.compile(rf"([{_UNSPACED}]+)|{_LETTER}+(?:[-_./@:]{_LETTER}+)*")
_IGNORED = re.compile("[\u0300-\u036f\xad\u200b-\u200d\u2060\ufe0f\ufeff]")  # accents and invisible characters
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
_CLITIC = re.compile(r"\b(?:can|won|\w{2,6}n)'t\b|(?<=\w)'(?:s|m|d|ll|re|ve)\b")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_PART = re.compile(r"\d+|[^-_./@:\d]+")

_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()


def normalised(text: str) -> str:
    """Without case, accents or full-width forms."""
    if text.isascii():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_UNACCENTED)


def terms(text: str) -> list[str]:
    """The content words of a text, in order: normalised, segmented and stemmed."""
    found: list[str] = []
    for run, unspaced in runs(text):
        found += [word for word in segmented(run) if is_content(word)] if unspaced else word_terms(run)
    return found


def index_terms(text: str) -> list[str]:
    """What a passage is found by. Chinese goes by characters and pairs, since a segmenter's mistake would hide it."""
    found: list[str] = []
    for run, unspaced in runs(text):
        found += [piece for piece in (*run, *pairs(run)) if is_content(piece)] if unspaced else word_terms(run)
    return found


def runs(text: str) -> Iterator[tuple[str, bool]]:
    """Each word or code, and each stretch of a script that has no spaces, with whether it is the latter."""
    for found in _RUN.finditer(_THOUSANDS.sub("", _CLITIC.sub("", normalised(text)))):
        yield found[0], bool(found[1])


def word_terms(word: str) -> list[str]:
    """A code such as `AB-1234` is a term both in its parts and whole, however it is punctuated."""
    if word.isalpha():
        return [] if word in STOP_WORDS else [_stem(word)]
    parts = _PART.findall(word)
    found = [_stem(part) for part in parts if part not in STOP_WORDS]
    return [*found, "".join(parts)] if len(parts) > 1 else found


def segmented(run: str) -> list[str]:
    if not HAN.search(run):
        return pairs(run) or [run]
    import rjieba  # loads its dictionary

    words: list[str] = rjieba.cut(run)
    return words


def pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def is_content(piece: str) -> bool:
    return piece not in STOP_WORDS and not STOP_CHARACTERS.issuperset(piece)


def _stem(word: str) -> str:
    with _stemming:  # a stemmer is not safe to share
        return str(_stemmer.stemWord(IRREGULAR.get(word, word)))
