"""Reading a query: what to look for, from when, and said by whom."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from turnkeep.recall import vocabulary
from turnkeep.recall.dates import Period, named_periods
from turnkeep.recall.terms import is_content, normalised, pairs, runs, segmented, terms, word_terms
from turnkeep.text import encodable, mentions, sentences

FRAGMENT = 0.3
"""The weight of a term that only helps to order passages: a lone character of a word, or a word such as "said"."""

_ASIDE = 0.5  # for the sentences around the question, and for a date's own words
_RAMBLE = 1.0  # the most that they weigh together, against the question
_CONTEXT = 0.6
_READ_CHARACTERS = 2000  # from each end of a long query
_EMBEDDED_CHARACTERS = 500
_FOLLOW_UP_TERMS = 3
_MANY_SUBJECTS = 8  # more than any greeting or follow-up has

_TALK, _VAGUE, _PLEASANTRIES = (
    frozenset(term for word in words.split() for term in (word_terms(word) if word.isascii() else [word]))
    for words in (vocabulary.TALK, vocabulary.VAGUE, vocabulary.PLEASANTRIES)
)
_CHINESE_PLEASANTRY = re.compile(vocabulary.CHINESE_PLEASANTRIES)
_CHINESE_FILLER = re.compile(
    "|".join(sorted((w for w in _TALK | _VAGUE | vocabulary.STOP_WORDS if not w.isascii()), key=len, reverse=True))
)
_REFERS_BACK = re.compile(
    r"\b(?:it|its|that|this|those|these|they|them|their|he|him|his|she|her|there|one|else)\b"
    r"|^\W*(?:and|what about|how about)\b|[它他她那这]|呢\W*$|还有"
)
_YOU = ("you", "你", "您")
_ABOUT_ASSISTANT = re.compile(
    r"\b(?:did|didn't|have|had|were) you\b|\byou(?:'ve|'d| have| had)?(?: \w+ly| just| once)? "
    r"(?!need)(?:said|told|gave|wrote|made|sent|found|thought|came|\w{2,}ed)\b"
    r"|\byour (?:\w+ )?(?:advice|suggestion|recommendation|answer|reply|explanation|idea|tip|point|plan|list|draft)"
    r"|(?<![跟和对给问诉])[你您](?:(?!记得|知道|能|可以)[^,。?!我]){0,6}(?:(?:给|跟|和|帮)我)?(?:说|讲|推荐|建议|提|写|列|给|告诉|评价|解释)"
)
_ABOUT_ANYONE_PRESENT = re.compile(r"\b(?:i|my|we|our|you|your)\b|(?<!给)[我你您]")
_WHEN = re.compile(
    r"\b(?:when|how long|(?:what|which) (?:year|month|day|date|time)|how many (?:day|week|month|year)s)\b"
    r"|什么时[候间]|何时|哪[天年]|多久|几[点号月]"
)
_GREETING_HINTS = ("how", "what", "are you", "吗", "怎么样")
_GREETING = re.compile(
    r"\b(?:how (?:are|r) (?:you|u|things)(?: doing)?|how(?:'s| is) it going|what(?:'s| is) up|are you there)\b"
    r"[^?.!]{0,8}\?*|(?:[你您]好吗|在吗|^\W*你?(?:最近|今天)怎么样)\?*"
)
_QUESTION = re.compile(r"\b(?:what|who|where|when|which|why|how)\b|[?谁哪啥]|什么|怎么")
_WANTS_TOPICS = re.compile(r"\b(?:what|which|topics|recap|summari[sz]e)\b|什么|啥|哪些|回顾|总结")
_ONE_TOPIC = re.compile(r"\b(?:it|that|this(?! chat| conversation)|them|him|her|more)\b|[它他她]|[这那]个")


@dataclass(frozen=True)
class Query:
    kind: Literal["search", "overview", "small talk"]
    """An overview asks what was talked about, and names no subject."""

    weights: dict[str, float]
    periods: list[Period]
    role: str | None
    """Whose words it seems to be after."""

    words: str
    """Normalised, for finding speakers' names."""

    gist: str
    """What to embed."""

    @property
    def asks_when(self) -> bool:
        return bool(_WHEN.search(self.words))


def read_query(text: str, now: datetime, context: Sequence[str] = ()) -> Query:
    text = _ends(text)
    words = normalised(text)
    periods, undated = named_periods(words, now)
    role = _role(words)
    if _asks_for_overview(undated):
        return Query("overview", {}, periods, role, words, "")

    question = _question(text)
    asked = undated if question == text else named_periods(normalised(question), now)[1]
    main = _weights(asked)
    aside = {} if asked == words else {term: weight for term, weight in _weights(words).items() if term not in main}
    outweighed = sum(main.values()) * _RAMBLE / sum(aside.values()) if main and aside else 1
    weights = _scaled(aside, min(_ASIDE, outweighed)) | main
    gist = text if len(text.encode()) <= _EMBEDDED_CHARACTERS else f"{question} {text}"  # models read only the start
    has_subjects = _has_many_subjects(main)
    if not has_subjects and _is_small_talk(words):
        return Query("small talk", weights, periods, role, words, gist[:_EMBEDDED_CHARACTERS])
    if context and not (periods or has_subjects) and _is_follow_up(words):
        earlier = [encodable(said[:_EMBEDDED_CHARACTERS]) for said in context]
        # The user's own words name the subject; a reply wanders.
        for said, share in ((" ".join(earlier[1:]), _CONTEXT * _CONTEXT), (earlier[0], _CONTEXT)):
            for term, weight in _scaled(_weights(said), share).items():
                weights[term] = max(weight, weights.get(term, 0))
        gist = f"{earlier[0][: _EMBEDDED_CHARACTERS // 2]} {text}"
    return Query("search", weights, periods, role, words, gist[:_EMBEDDED_CHARACTERS])


def _ends(text: str) -> str:
    if len(text) > 2 * _READ_CHARACTERS:
        text = f"{text[:_READ_CHARACTERS]}\n{text[-_READ_CHARACTERS:]}"
    return encodable(text).strip()


def _role(words: str) -> str | None:
    if mentions(words, _YOU) and _ABOUT_ASSISTANT.search(words):
        return "assistant"
    return "user" if _ABOUT_ANYONE_PRESENT.search(words) else None


def _question(text: str) -> str:
    """The last sentence that asks about something, or else the whole text."""
    asking = [sentence for sentence in sentences(text) if sentence[-1] in "?？"] if mentions(text, "?？") else []
    return next((sentence for sentence in reversed(asking) if set(terms(sentence)) - _TALK - _VAGUE), text)


def _weights(text: str) -> dict[str, float]:
    whole: dict[str, float] = {}
    fragments: list[str] = []
    for run, unspaced in runs(text):
        if not unspaced:
            whole |= {term: FRAGMENT if term in _TALK else 1.0 for term in word_terms(run)}
            continue
        fragments += filter(is_content, pairs(run))
        for word in filter(is_content, segmented(run)):
            pieces = pairs(word) or [word]
            whole |= dict.fromkeys(pieces, FRAGMENT if word in _TALK else len(pieces) ** -0.5)
            fragments += (characters := [*filter(is_content, word)])
            if len(characters) == 1 and word not in _TALK:  # the segmenter left a particle on it, as in 我养
                whole[characters[0]] = _ASIDE if len(word) > 1 else 1.0
    return dict.fromkeys(fragments, FRAGMENT) | whole


def _scaled(weights: dict[str, float], share: float) -> dict[str, float]:
    return {term: weight * share for term, weight in weights.items()}


def _asks_for_overview(words: str) -> bool:
    if not _WANTS_TOPICS.search(words) or _ONE_TOPIC.search(words):
        return False
    mentions_talk = False
    for run, unspaced in runs(words):
        found = _CHINESE_FILLER.findall(run) if unspaced else word_terms(run)
        if is_content(_CHINESE_FILLER.sub("", run)) if unspaced else set(found) - _TALK - _VAGUE:
            return False
        mentions_talk |= not _TALK.isdisjoint(found)
    return mentions_talk


def _has_many_subjects(weights: dict[str, float]) -> bool:
    """Spares most messages two more readings. Chinese terms overlap, so they cannot be counted this way."""
    return sum(term.isascii() for term in weights.keys() - _TALK - _VAGUE - _PLEASANTRIES) > _MANY_SUBJECTS


def _is_small_talk(words: str) -> bool:
    words = _GREETING.sub(" ", words) if mentions(words, _GREETING_HINTS) else words
    only_pleasantries = all(
        not _CHINESE_PLEASANTRY.sub("", run) if unspaced else _PLEASANTRIES.issuperset(word_terms(run))
        for run, unspaced in runs(words)
    )
    return only_pleasantries and not _QUESTION.search(words)


def _is_follow_up(words: str) -> bool:
    subjects = set(terms(words)) - _TALK - _VAGUE
    return not subjects or (len(subjects) <= _FOLLOW_UP_TERMS and bool(_REFERS_BACK.search(words)))
