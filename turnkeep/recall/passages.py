"""Cuts a text into passages, so that recall can show the part that matters, and describes each for the index."""

import re
from collections.abc import Iterator
from zlib import crc32

from turnkeep.prompt.tokens import exact_counter
from turnkeep.recall.postings import hashed
from turnkeep.recall.terms import index_terms
from turnkeep.stores.passages import NewPassage
from turnkeep.text import quoted

Span = tuple[int, int]

# Sizes are in UTF-8 bytes, which track tokens across scripts far better than characters do.
_ENOUGH = 420
_MOST = 720
_SCRAP = 120

_BREAKS = (
    re.compile(r"[.!?](?=\s)|[。！？]+[”’」』）]*|\n"),
    re.compile(r"[,;:](?=\s)|[，；：、]"),
    re.compile(r"\s"),
    re.compile(r"\W"),
)
_VISIBLE = re.compile(r"\S")

# A passage's traits, stored as bits.
ASKS = 1
PERSONAL = 2
"""It speaks more of its speaker than of the listener, so it is likelier to tell something than to react."""
DATED = 4

_WORD = re.compile(r"\w+")
_SELF, _LISTENER = frozenset(["i", "me", "my", "we", "our"]), frozenset(["you", "your"])
_TIME_WORDS = frozenset(
    """yesterday today tomorrow tonight ago recently january february march april june july august september october
    november december""".split()  # noqa: SIM905
)
_TIME = re.compile(
    r"\b(?:(?:last|next|this) (?:night|week|month|year|summer|\w+day)\w*|20\d\d|(?<=\w )(?:week|month|year)s)\b"
)
_CHINESE_TIME = re.compile(r"[昨今明前后]天|[上下]个?[周月]|[去今明]年|\d[月号日点]|最近|刚")


def passages_of(thread: int, message: int, text: str) -> Iterator[NewPassage]:
    """The index's rows for a message, or for a thread's summary if `message` is 0."""
    count = exact_counter()
    for start, stop in spans(text):
        part = text[start:stop]
        line = f" {quoted(part)}\n"  # as it will be shown, so that the sizes add up
        terms = hashed(index_terms(part)).tobytes()
        yield NewPassage(thread, message, start, stop, count(line), terms, _traits(part), crc32(line.encode()))


def spans(text: str) -> Iterator[Span]:
    """Spans of about a hundred tokens that cover all but the white space, cut between sentences where possible."""
    end = 0
    while visible := _VISIBLE.search(text, end):
        start = visible.start()
        end = _cut(text, start)
        yield start, start + len(text[start:end].rstrip())


def _cut(text: str, start: int) -> int:
    def after(size: int) -> int:
        return start + len(text[start : start + size].encode(errors="replace")[:size].decode(errors="ignore"))

    if after(_ENOUGH + _SCRAP) == len(text):
        return len(text)
    enough, most = after(_ENOUGH), after(_MOST)
    for pattern in _BREAKS:
        if found := pattern.search(text, enough, most):
            return len(text) if most == len(text) and most - found.end() < _SCRAP // 3 else found.end()
        if most == len(text):
            return most
        if earlier := [found.end() for found in pattern.finditer(text, after(_SCRAP), enough)]:
            return earlier[-1]
    return most


def _traits(text: str) -> int:
    words = _WORD.findall(text := text.lower())
    of_self = sum(map(_SELF.__contains__, words)) + text.count("我")
    of_listener = sum(map(_LISTENER.__contains__, words)) + text.count("你") + text.count("您")
    is_dated = not _TIME_WORDS.isdisjoint(words) or bool(_TIME.search(text) or _CHINESE_TIME.search(text))
    return ASKS * ("?" in text or "？" in text) | PERSONAL * (of_self > of_listener) | DATED * is_dated
