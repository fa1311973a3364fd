"""Reads a query: what to look for, from when, and said by whom."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from turnkeep.recall.dates import Period, named_periods
from turnkeep.recall.index import Speaker
from turnkeep.recall.terms import STOP_WORDS, is_content, normalised, pairs, runs, segmented, terms, word_terms
from turnkeep.text import encodable, sentences

FRAGMENT = 0.3
"""The weight of a term that only helps to order passages: a lone character of a word, or a word such as "said"."""

_ASIDE = 0.5  # for the sentences around the question, and for a date's own words
_RAMBLE = 1.0  # the most that they weigh together, against the question
_CONTEXT = 0.6
_READ_CHARACTERS = 2000  # from each end of a long query
_EMBEDDED_CHARACTERS = 500
_FOLLOW_UP_TERMS = 3

ROLE_WORDS = ("user", "human", "assistant", "ai", "tool", "system", "developer", "summary")


def _listed(words: str) -> frozenset[str]:
    return frozenset(term for word in words.split() for term in (word_terms(word) if word.isascii() else [word]))


_TALK = _listed("""
talk chat discuss say tell mention speak ask bring conversation topic remember recall remind recap summarize summarise
聊 聊天 聊过 聊到 说 说过 说到 谈 谈论 谈到 讲 讨论 提 提到 问 告诉 对话 话题 记得 回顾 总结
""")
"""Words about the conversation itself, which say little about what to look for."""

_VAGUE = _listed("""
far earlier previous previously past last time recent recently lately already together thing stuff anything everything
something please give list main kind type
之前 以前 此前 先前 上次 最近 刚才 刚刚 目前 为止 到 曾经 一起 事 事情 内容 东西 问题 些 跟 帮 请 来 话 天 主要
""")

_PLEASANTRIES = _listed("""
hi hello hey hiya yo morning afternoon evening night goodnight bye goodbye later see soon thanks thank thx cheers ok
okay k yes yeah yep yup sure nope nah right alright fine good great nice cool awesome perfect wonderful amazing wow oh
ah hmm haha hahaha lol lot got go sounds makes sense sorry welcome worries problem appreciate helpful please well
today day
""")
_CHINESE_PLEASANTRY = re.compile(
    "[你您]们?好|早上好|[上中下]午好|晚上好|[早午晚]安|嗨|哈喽|在[吗不]|再见|拜|回头见|明天见|[谢多感]谢|辛苦|麻烦"
    "|不客气|没事|没问题|没关系|明白|知道|收到|懂|可以|不错|非常|厉害|最近|今天|怎么样"
    "|[好行对是嗯哦噢哈呵嘿嘻哇啊呀吧啦了的呢吗你您我太真很棒赞早]"
)
_CHINESE_FILLER = re.compile(
    "|".join(sorted((w for w in _TALK | _VAGUE | STOP_WORDS if not w.isascii()), key=len, reverse=True))
)
_REFERS_BACK = re.compile(
    r"\b(?:it|its|that|this|those|these|they|them|their|he|him|his|she|her|there|one|else)\b"
    r"|^\W*(?:and|what about|how about)\b|[它他她那这]|呢\W*$|还有"
)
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
    if _is_small_talk(words):
        return Query("small talk", weights, periods, role, words, gist[:_EMBEDDED_CHARACTERS])
    if context and not periods and _is_follow_up(words):
        earlier = [encodable(said[:_EMBEDDED_CHARACTERS]) for said in context]
        # The user's own words name the subject; a reply wanders.
        for said, share in ((" ".join(earlier[1:]), _CONTEXT * _CONTEXT), (earlier[0], _CONTEXT)):
            for term, weight in _scaled(_weights(said), share).items():
                weights[term] = max(weight, weights.get(term, 0))
        gist = f"{earlier[0][: _EMBEDDED_CHARACTERS // 2]} {text}"
    return Query("search", weights, periods, role, words, gist[:_EMBEDDED_CHARACTERS])


def first_name(speaker: Speaker) -> str:
    """A speaker's first name, normalised. It is empty for a tool, whose name is as likely to be a subject."""
    role, name = speaker
    return "".join(normalised(name).split()[:1]) if name and role != "tool" else ""


def names_in(words: str, speakers: Iterable[Speaker]) -> list[str]:
    """The speakers' first names that occur in a normalised text, in order."""
    names = {name for name in map(first_name, speakers) if name in words and name not in ROLE_WORDS and terms(name)}
    places = [(found.start(), name) for name in names if (found := re.search(_whole(name), words))]
    return [name for _, name in sorted(places)]


def in_first_person(text: str, names: Iterable[str]) -> str:
    """Replace names with "I". With a name left in, a question is closest to the greetings that its bearer was sent."""
    for name in names:
        text = re.sub(f"{_whole(name)}['’]s", "my", text, flags=re.IGNORECASE)
        text = re.sub(_whole(name), "I" if name.isascii() else "我", text, flags=re.IGNORECASE)
    return text


def _whole(name: str) -> str:
    return rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"


def _ends(text: str) -> str:
    if len(text) > 2 * _READ_CHARACTERS:
        text = f"{text[:_READ_CHARACTERS]}\n{text[-_READ_CHARACTERS:]}"
    return encodable(text).strip()


def _role(words: str) -> str | None:
    if _ABOUT_ASSISTANT.search(words):
        return "assistant"
    return "user" if _ABOUT_ANYONE_PRESENT.search(words) else None


def _question(text: str) -> str:
    """The last sentence that asks about something, or else the whole text."""
    asking = [sentence for sentence in sentences(text) if sentence[-1] in "?？"]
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


def _is_small_talk(words: str) -> bool:
    words = _GREETING.sub(" ", words)
    only_pleasantries = all(
        not _CHINESE_PLEASANTRY.sub("", run) if unspaced else _PLEASANTRIES.issuperset(word_terms(run))
        for run, unspaced in runs(words)
    )
    return only_pleasantries and not _QUESTION.search(words)


def _is_follow_up(words: str) -> bool:
    subjects = set(terms(words)) - _TALK - _VAGUE
    return not subjects or (len(subjects) <= _FOLLOW_UP_TERMS and bool(_REFERS_BACK.search(words)))
