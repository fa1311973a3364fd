"""Cuts a text into passages, so that recall can show the part that matters, and describes each for the index."""

import re
from collections.abc import Iterator
from zlib import crc32

from turnkeep.attachments.files import FullText
from turnkeep.prompt.tokens import count_tokens, exact_counter
from turnkeep.recall.days import day_terms
from turnkeep.recall.envelope import envelope_length
from turnkeep.recall.postings import hashed
from turnkeep.recall.query import is_only_pleasantries
from turnkeep.recall.terms import index_terms, normalised
from turnkeep.stores.passages import Description, NewPassage
from turnkeep.text import BASE64, quoted, simplified, without_base64

Span = tuple[int, int]

VERSION = 2
"""Raise it when `described` gives other results, and stored passages are described again as they are next loaded."""

# Sizes are in UTF-8 bytes, which track tokens across scripts far better than characters do.
_ENOUGH = 420
_MOST = 720
_SCRAP = 120
_LONGEST_SMALL_TALK = 40

_BREAKS = (
    re.compile(r"[.!?](?=\s)|[。！？]+[”’」』）]*|\n"),
    re.compile(r"[,;:](?=\s)|[，；：、]"),
    re.compile(r"\s"),
    re.compile(r"\W"),
)
_VISIBLE = re.compile(r"\S")

# A passage's traits, stored as bits. Bit 2 is unused.
ASKS = 1
DATED = 4
STANDING = 8
"""It states a taste, a limit or an instruction, which bears on later requests that share few words with it."""

LIMIT = 16
"""It states what its speaker cannot or will not have, which advice must never go against."""

SMALL_TALK = 32
"""It only greets, thanks or agrees."""

_WORD = re.compile(r"\w+")
_TIME_WORDS = frozenset(
    """yesterday today tomorrow tonight ago recently january february march april june july august september october
    november december""".split()  # noqa: SIM905
)
_TIME = re.compile(
    r"\b(?:(?:last|next|this) (?:night|week|month|year|summer|\w+day)\w*|20\d\d|(?<=\w )(?:week|month|year)s)\b"
)
_CHINESE_TIME = re.compile(r"[昨今明前后]天|[上下]个?[周月]|[去今明]年|\d[月号日点]|最近|刚")
_STANDING = re.compile(
    r"\b(?:always|never|from now on|whenever|when i ask|prefer\w*|avoid\w*|dislikes?|hates?|avers(?:e|ion)|refuse"
    r"|(?:can['’]?t|cannot|don['’]?t|do not|won['’]?t) (?:really )?(?:stand|like|want|enjoy))\b"
    r"|不喜欢|讨厌|偏[好爱]|以后[都请别不]|每次|从不"
)
_LIMIT = re.compile(
    r"\b(?:allerg\w+|intoleran\w+|co?eliac|diabetic|pregnant|wheelchair|vegan|vegetarian|pescatarian|halal|kosher"
    r"|(?:can['’]?t|cannot) (?:really )?(?:do|have|handle|tolerate|touch) (?!(?:it|this|that|the|an?|any\w*|much)\b)\w+"
    r"|(?:can['’]?t|cannot|don['’]?t|do not|never) (?:really )?(?:eat|drink))\b"
    r"|过敏|忌口|不耐受|不能[吃喝碰]|[吃喝碰]不[了得]|我从?不[吃喝]|素食|吃素|清真|怀孕|轮椅"
)


def passages_of(thread: int, message: int, text: str, *, is_output: bool = False) -> Iterator[NewPassage]:
    """The index's rows for a message, or for a thread's summary if `message` is 0."""
    for start, stop in spans(text):
        description = described(without_base64(text[start:stop]), is_output=is_output, is_message=bool(message))
        yield NewPassage(thread, message, start, stop, *description)


def file_passages(thread: int, message: int, full: FullText) -> Iterator[NewPassage]:
    """The index's rows for a message's files. Like a tool's output, their words have no speaker."""
    for label, first, last in full.pages:
        for start, stop in spans(page := full.text[first:last]):
            text = f"{label} {without_base64(page[start:stop])}"
            yield NewPassage(thread, message, first + start, first + stop, *described(text, is_output=True))


def described(text: str, *, is_output: bool = False, is_message: bool = False) -> Description:
    """What the index keeps of a passage's text. A tool's output has no speaker, and so no traits.

    Only in a message does "tomorrow" have a day to count from.
    """
    line = f" {quoted(text)}\n"  # as it will be shown, so that the sizes add up
    text = text[envelope_length(text) :]  # a passage that version 1 cut may start with one
    terms = hashed(index_terms(text) + (day_terms(text) if is_message and not is_output else [])).tobytes()
    tokens, traits = (count_tokens(line), 0) if is_output else (exact_counter()(line), _traits(text))
    return Description(tokens, terms, traits, crc32(line.encode()), VERSION)


def spans(text: str) -> Iterator[Span]:
    """Spans of about 100 tokens that cover all but white space and an envelope, cut between sentences if possible.

    A run of encoded data is one span, however long, since it is shown as a placeholder.
    """
    end = envelope_length(text)
    for run in BASE64.finditer(text, end):
        yield from ((end + start, end + stop) for start, stop in _prose_spans(text[end : run.start()]))
        yield run.span()
        end = run.end()
    yield from ((end + start, end + stop) for start, stop in _prose_spans(text[end:]))


def _prose_spans(text: str) -> Iterator[Span]:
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
    words = _WORD.findall(text := simplified(text.lower()))
    is_dated = not _TIME_WORDS.isdisjoint(words) or bool(_TIME.search(text) or _CHINESE_TIME.search(text))
    is_limit = bool(_LIMIT.search(text))
    return (
        ASKS * ("?" in text or "？" in text)
        | DATED * is_dated
        | STANDING * (is_limit or bool(_STANDING.search(text)))
        | LIMIT * is_limit
        | SMALL_TALK * (len(text) <= _LONGEST_SMALL_TALK and is_only_pleasantries(normalised(text)))
    )
