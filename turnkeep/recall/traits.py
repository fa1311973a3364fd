"""What a passage is like, whatever the query."""

import re

from turnkeep.text import mentions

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
_TIME_HINTS = ("20", "night", "week", "month", "year", "summer", "day")
_TIME = re.compile(
    r"\b(?:(?:last|next|this) (?:night|week|month|year|summer|\w+day)\w*|20\d\d|(?<=\w )(?:week|month|year)s)\b"
)
_CHINESE_TIME = re.compile(r"[昨今明前后]天|[上下]个?[周月]|[去今明]年|\d[月号日点]|最近|刚")


def traits_of(text: str) -> int:
    words = _WORD.findall(text := text.lower())
    of_self = sum(map(_SELF.__contains__, words)) + text.count("我")
    of_listener = sum(map(_LISTENER.__contains__, words)) + text.count("你") + text.count("您")
    return ASKS * ("?" in text or "？" in text) | PERSONAL * (of_self > of_listener) | DATED * _is_dated(text, words)


def _is_dated(text: str, words: list[str]) -> bool:
    if not _TIME_WORDS.isdisjoint(words) or (not text.isascii() and _CHINESE_TIME.search(text)):
        return True
    return mentions(text, _TIME_HINTS) and bool(_TIME.search(text))
