"""Cuts a user's own words into clauses, each of which is a stretch of the message."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from turnkeep.learning.rules.chinese import GRAMMAR as CHINESE
from turnkeep.learning.rules.english import GRAMMAR as ENGLISH
from turnkeep.learning.rules.grammar import Grammar, compiled
from turnkeep.text import HAN, simplified

LONGEST_SENTENCE = 600

_QUOTATION = re.compile(
    r"\"[^\"]{1,2000}\"|“[^”]{1,2000}”|「[^」]{1,2000}」|《[^》]{1,80}》|`[^`]{1,400}`"
    r"|(?<!\w)['‘][^\n]{1,400}?['’](?!\w)"
)
_SENTENCE = re.compile(
    r"(?:[^.!?。！？\n]|\.(?=[^\s.\u3400-\u9fff])|(?<=\b(?:Mr|Ms|Dr|St))\.|(?<=\bMrs)\."
    r"|(?<=\.[A-Z])\.(?= [a-z]))+([.!?。！？]*)"
)
_OPENS_IN_ENGLISH = re.compile(r"(?:I|my|please|call|from)\b[ ']", re.IGNORECASE)
_AMUSEMENT = re.compile(
    r"(?<![\w(])(?:[:;=]-?[)(DPp]+|\^_?\^|<3|xD)(?!\w)|(?<=\w)[:;]-?[)(]+|\b(?:lol+|lmao|(?:ha){2,}h?)\b|哈{2,}|笑死我?了?"
    r"|[\u2600-\u27bf\ufe0f\u200d\U0001f300-\U0001faff]+",
    re.IGNORECASE,
)
_BULLET = re.compile(r"[\s*•(（-]*")
_TRAILER = re.compile(r"[\s,，~～]*")
_TAG_QUESTION = re.compile(r"(?:\b(?:right|correct|am I|aren't I|don't I)|[对是][吧吗]|对不对|是不是)$", re.IGNORECASE)
_QUESTION = re.compile(
    r"[?？吗呢]\W*$|^\W*(?:wh(?:at|ere|o|ich|y)|whats|how"
    r"|(?:when|do|did|am|are|is|can|have|should) (?:I|you|my|did|is))\b"
    r"|(?<![没不])(?:[什甚]么|啥)(?![都也])|干嘛|哪(?!怕)|是谁|多少|几岁|是不是|有没有",
    re.IGNORECASE,
)
_PLEASANTRY = re.compile(
    r"(?:(?:good|hi|hey|hello|there|all|everyone|morning|afternoon|evening|night|thanks?|you|so|much|ok|okay|yes|no"
    r"|please|sorry|bye|omg|nice to meet|(?:life )?update|big|news|guess what|(?:[你您]|大家|[早晚]上|[上中下]午)好"
    r"|[早午晚]安|谢谢你?|好的|不对|再见|很高兴认识你|[啊呀哈嗯])\W*)+",
    re.IGNORECASE,
)
_ATTRIBUTED = re.compile(r"(?:, (?:\w+ (?:said|says)|(?:said|says) [\w ]+)|，[他她]说道?)$")


class Clause(NamedTuple):
    text: str
    sentence: str
    grammar: Grammar
    asked: bool
    unreal: bool
    """Supposed or reported, by its own words or those earlier in its sentence."""


class Sentence(NamedTuple):
    start: int
    end: int
    """Before its closing punctuation."""
    asked: bool


def sentences_of(text: str) -> Iterator[Sentence]:
    """Where each sentence lies. One does not end inside quotation marks."""
    for found in _SENTENCE.finditer(_masked(text)):
        yield Sentence(found.start(), found.start(1), "?" in found[1] or "？" in found[1])


def is_question(sentence: str) -> bool:
    """Whether a sentence asks something, with or without a question mark."""
    return bool(_QUESTION.search(simplified(sentence)))


def is_pleasantry(text: str) -> bool:
    """Whether words only greet, thank or call for attention."""
    return bool(_PLEASANTRY.fullmatch(text))


def clauses(text: str) -> Iterator[Clause]:
    masked = _AMUSEMENT.sub(lambda found: ";".ljust(len(found[0])), _masked(text))  # a smiley ends a clause
    for start, end, asked in sentences_of(text):
        end = start + len(masked[start:end].rstrip("; "))
        if end - start <= LONGEST_SENTENCE:
            yield from _divided(text[start:end], masked[start:end], asked=asked)


def _masked(text: str) -> str:
    return _QUOTATION.sub(lambda quotation: "_" * len(quotation[0]), text).replace("’", "'")


def _divided(sentence: str, masked: str, *, asked: bool) -> Iterator[Clause]:
    in_chinese = HAN.search(masked) and not _OPENS_IN_ENGLISH.match(masked.lstrip())
    grammar = CHINESE if in_chinese else ENGLISH
    cuts = [0, *(edge for cut in compiled(grammar.boundary).finditer(masked) for edge in cut.span()), len(masked)]
    doubted = bool(_TAG_QUESTION.search(masked[-12:])) and (asked or bool(in_chinese))
    unreal = bool(_ATTRIBUTED.search(masked[-40:]))
    for start, end in zip(cuts[::2], cuts[1::2], strict=True):
        last = end == len(masked)
        start += _length(_BULLET, masked[start:end])
        while opener := compiled(grammar.opener).match(masked[start:end]):
            start += opener.end()
        end -= _length(_TRAILER, masked[start:end][::-1])
        if start < end:
            unreal = unreal or bool(compiled(grammar.unreal).search(masked[start:end]))
            yield Clause(sentence[start:end], sentence, grammar, doubted or (asked and last), unreal)


def _length(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.match(text)
    return found.end() if found else 0
