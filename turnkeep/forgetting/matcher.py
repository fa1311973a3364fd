"""Finding forgotten text however it is cased, spaced or composed, and cutting it out."""

import hashlib
import json
import re
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Self

from turnkeep.text import FORGOTTEN

_PREFIX = 6
# Spaces that people may or may not type: beside a Chinese character, between digits, or after another.
_IDLE_SPACE = re.compile(r"(?<=[\u3400-\u9fff ]) +|(?<! ) +(?=[\u3400-\u9fff])|(?<=\d) +(?=\d)")
_SHORT_WORD = re.compile("[a-z]{1,4}")
_IN_WORD = re.compile("[a-z0-9]{2}")
_LOOKALIKES = {"‹": "<", "’": "'", "‘": "'", "“": '"', "”": '"', "\0": "\ufffd"}


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        plain = " " if character.isspace() else unicodedata.normalize("NFKD", character).casefold()
        self[code] = _LOOKALIKES.get(plain, plain)
        return self[code]


_FOLDING = _Folding()


def folded(text: str) -> str:
    return _IDLE_SPACE.sub("", text.translate(_FOLDING))


def _origins(text: str) -> list[int]:
    """For each character of `folded(text)`, where in `text` it came from."""
    origins = [position for position, character in enumerate(text) for _ in _FOLDING[ord(character)]]
    dropped = {index for match in _IDLE_SPACE.finditer(text.translate(_FOLDING)) for index in range(*match.span())}
    return [origin for index, origin in enumerate(origins) if index not in dropped]


@lru_cache(maxsize=1)
def _hasher(salt: str) -> Callable[[str], str]:
    return lambda text: hashlib.blake2s((salt + text).encode(errors="replace"), digest_size=10).hexdigest()


class TextMatcher:
    """Texts to find. One of up to four Latin letters matches only as a word: "Ann" is not in "planning"."""

    def __init__(self, texts: Iterable[str] = (), *, whole_words: bool = False) -> None:
        self._whole_words = whole_words
        # A tool's JSON may spell a text with escapes.
        spellings = (spelling for text in texts for spelling in (text, json.dumps(text)[1:-1]))
        self.texts = {needle for spelling in spellings if (needle := folded(spelling).strip())}
        self._digest: Callable[[str], str] = str
        self._index(self._entries(str))

    def sealed(self) -> list[Any]:
        """The same needles as JSON that holds only salted hashes."""
        salt = secrets.token_hex(8)
        return [salt, self._entries(_hasher(salt))]

    @classmethod
    def unsealed(cls, sealed: list[Any]) -> Self:
        needles = cls()
        needles._digest = _hasher(sealed[0])
        needles._index(sealed[1])
        return needles

    def _entries(self, digest: Callable[[str], str]) -> list[tuple[str, int, str, bool]]:
        return [
            (digest(text[:_PREFIX]), len(text), digest(text), self._whole_words or bool(_SHORT_WORD.fullmatch(text)))
            for text in self.texts
        ]

    def _index(self, entries: Iterable[tuple[str, int, str, bool]]) -> None:
        self._by_prefix: dict[int, dict[str, set[int]]] = defaultdict(dict)
        self._is_word: dict[str, bool] = {}
        for prefix, length, whole, is_word in entries:
            self._by_prefix[min(length, _PREFIX)].setdefault(prefix, set()).add(length)
            self._is_word[whole] = is_word

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        if 0 < len(self.texts) <= 200 and not any(needle in text for needle in self.texts):
            return
        for width, lengths in self._by_prefix.items():
            for start in range(len(text) - width + 1):
                for length in lengths.get(self._digest(text[start : start + width]), ()):
                    is_word = self._is_word.get(self._digest(text[start : (end := start + length)]))
                    if is_word is not None and end <= len(text) and (not is_word or _stands_alone(text, start, end)):
                        yield start, end

    def found_in(self, text: str) -> set[str]:
        plain = folded(text) if self._by_prefix else ""
        return {plain[start:end] for start, end in self._spans(plain)}

    def cut_from(self, text: str) -> str:
        spans = sorted(self._spans(folded(text))) if self._by_prefix else []
        if not spans:
            return text
        origins, kept, position = _origins(text), [], 0
        for start, end in spans:
            if origins[start] >= position:
                kept += [text[position : origins[start]], FORGOTTEN]
            position = max(position, origins[end - 1] + 1)
        return "".join([*kept, text[position:]])


def _stands_alone(text: str, start: int, end: int) -> bool:
    """A plural counts as its word."""
    last = end if text[end : end + 1] == "s" else end - 1
    return not (start and _IN_WORD.match(text, start - 1)) and not _IN_WORD.match(text, last)
