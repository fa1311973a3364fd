"""From text as people type it to the terms that are compared."""

import re
import threading
import unicodedata

import Stemmer

from turnkeep.recall.vocabulary import IRREGULAR, STOP_CHARACTERS, STOP_WORDS
from turnkeep.text import HAN

# Scripts written without spaces, or with endings glued on: Thai to Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"  # Indic vowel signs are not \w
_RUN = re.compile(rf"([{_UNSPACED}]+)|{_LETTER}[^{_UNSPACED}]*")
_WORD, _ASCII_WORD = (re.compile(rf"{letter}+(?:[-_./@:]{letter}+)*") for letter in (_LETTER, "[a-z0-9]"))
_IGNORED = re.compile("[\u0300-\u036f\xad\u200b-\u200d\u2060\ufe0f\ufeff]")  # accents and invisible characters
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
_CLITIC = re.compile(r"\b(?:can|won|\w{2,6}n)'t\b|(?<=\w)'(?:s|m|d|ll|re|ve)\b")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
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


def runs(text: str) -> list[tuple[str, bool]]:
    """Each stretch of words, and each stretch of a script that has no spaces, with whether it is the latter."""
    text = normalised(text)
    text = _THOUSANDS.sub("", _CLITIC.sub("", text) if "'" in text else text)
    if text.isascii():
        return [(text, False)]
    return [(found[0], bool(found[1])) for found in _RUN.finditer(text)]


def word_terms(run: str) -> list[str]:
    """A code such as `AB-1234` is a term both in its parts and whole, however it is punctuated."""
    found: list[str] = []
    stem = _stemmer.stemWord
    with _stemming:  # a stemmer is not safe to share
        for word in split(run):
            if not word.isalpha():
                parts = _PART.findall(word)
                found += [stem(IRREGULAR.get(part, part)) for part in parts if part not in STOP_WORDS]
                found += ["".join(parts)] * (len(parts) > 1)
            elif word not in STOP_WORDS:
                found.append(stem(IRREGULAR.get(word, word)))
    return found


def split(run: str) -> list[str]:
    """The words and codes of a spaced run."""
    return (_ASCII_WORD if run.isascii() else _WORD).findall(run)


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
