"""Finds a message of one thread by its exact words, or a tool's result by the call that it answers.

Recall ranks what bears on a question. An agent that wants a result back knows a path or a name, and needs that one.
"""

import re
import string
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from turnkeep.archive.notes import brief_call
from turnkeep.archive.summary import SummaryLine
from turnkeep.prompt.tokens import count_tokens
from turnkeep.text import quoted, without_base64

_BEFORE, _SHOWN = 80, 280  # characters
_MOST_SHOWN = 8
_MOST_WORDS = 16
_IN_A_WORD = string.ascii_letters + string.digits + "_-./@"
_AROUND_A_WORD = "\"'`,;:?!“”‘’，；：？！。"


class Found(NamedTuple):
    message: SummaryLine
    start: int
    stop: int

    def __str__(self) -> str:
        message, start, stop = self
        source = f"result of {brief_call(message.call, count_tokens)}" if message.call else message.role
        text = quoted(without_base64(message.text[start:stop]))
        return f"id={message.id} offset={start} ({source}): {text}{'…' * (len(message.text) > stop)}"


def with_words(said: Iterable[SummaryLine], query: str) -> list[Found]:
    """The messages that have every word of a query. Matching calls come first, then whole phrases, then the latest."""
    words = [word for each in query.split()[:_MOST_WORDS] if (word := each.strip(_AROUND_A_WORD).lower())]
    if not words:
        return []
    phrase, longest = (
        re.compile(r"[\W_]{1,8}".join(map(re.escape, some)), re.IGNORECASE) for some in (words, [max(words, key=len)])
    )
    ranked = []
    for message in said:
        call, text = message.call.lower(), message.text.lower()
        if all(word in call for word in words):
            ranked.append((2, message.key, _around(message, 0)))
        elif all(word in call or word in text for word in words):
            whole = phrase.search(message.text)
            place = whole or longest.search(message.text)
            ranked.append((int(bool(whole)), message.key, _around(message, place.start() if place else 0)))
    return [found for *_, found in sorted(ranked, reverse=True)]


def _around(message: SummaryLine, place: int) -> Found:
    """The text about a place, with no word cut in two: forgetting would not know half of one."""
    start = max(place - _BEFORE, 0)
    stop = start + _SHOWN
    before, after = message.text[max(start - _BEFORE, 0) : start], message.text[stop : stop + _BEFORE]
    start -= len(before) - len(before.rstrip(_IN_A_WORD))
    return Found(message, start, stop + len(after) - len(after.lstrip(_IN_A_WORD)))


def listed(found: Sequence[Found], max_tokens: int) -> str:
    """A line for each of the first few that fit, and at least for one."""
    lines = [str(each) for each in found[:_MOST_SHOWN]]
    while lines[1:] and count_tokens("\n".join(lines)) > max_tokens:
        lines.pop()
    if left_out := len(found) - len(lines):
        lines.append(f"[{left_out} more: add a word to narrow the search]")
    return "\n".join(lines)
