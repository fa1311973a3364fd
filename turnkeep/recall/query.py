"""Reads a query: what to look for, from when, and said by whom."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from turnkeep.prompt.tokens import exact_counter
from turnkeep.recall.dates import Days, Period, named_conversations, named_times
from turnkeep.recall.days import days_ahead
from turnkeep.recall.envelope import envelope_length
from turnkeep.recall.index import Speaker
from turnkeep.recall.terms import STOP_WORDS, is_content, normalised, pairs, runs, segmented, split, terms, word_terms
from turnkeep.text import encodable, sentences

FRAGMENT = 0.3
"""The weight of a term that only helps to order passages: a lone character of a word, a date's word, or "said"."""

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
something please give list main kind type sort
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
# The segmenter joins a noun of one character to a measure word, as in 那首歌, or to "is called", as in 猫叫什么.
_JOINED_NOUN = re.compile(
    r"[这那哪] ?(?!部分|本[来身]|家[伙里]|条件|首先)[本首家部张盆只条辆件双瓶杯台款场门封篇幅块把间座支](\w)\b"
    r"|\b(\w)叫 (?=什么|啥)"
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
_ABOUT_SELF = re.compile(
    r"(?<!how do )(?<!how can )(?<!how would )\b(?:i|im|ive|we)\b(?! (?:(?:was )?wonder|(?:need|want) to know))"
    r"|\b(?:my|mine|myself|our|us|(?:for|about) me)\b|(?<![给帮诉教替])我(?!们?是?怎么|如何|想知道|想问)|咱"
)
_RECOLLECTS = re.compile(
    r"\b(?:you remember|remind|recall|again|earlier|last time|previous\w*|mentioned|told|said|discussed|talked|continue"
    r"|(?:did|have|had|was|were) (?:i|we|you))\b|记得|之前|上次|以前|提到|说过|聊过|来着|继续|最近"
)
_SHARED = re.compile(r"\b(?:we|last time|continue|resume)\b|[我咱]们(?!的)|上一?[次回]|继续|接着")
_ADVICE = re.compile(
    r"\b(?:recommend\w*|suggest\w*|advice|ideas?|should (?:i|we)|what (?:can|could) (?:i|we))\b"
    r"|推荐|建议|我们?应?该|(?:什么|啥|哪[个里儿])好[呢啊]?(?!\w)|[吃喝点买做玩]点?(?:什么|啥)(?!的)"
)
_REQUEST = re.compile(
    r"(?:^|[.!:,] )(?:please )?(?:write|explain|translate|convert|summari[sz]e|prove|describe|define|list|give|show"
    r"|tell|help|make|calculate|solve|compare|fix|create|generate|draft|name)\b"
    r"|(?:^|[。!,:])(?:请|帮|给|解|写|翻译|证明|介绍|讲|把|计算|修改|列|用|生成|总结)"
)
_GREETING = re.compile(
    r"\b(?:how (?:are|r) (?:you|u|things)(?: doing)?|how(?:'s| is) it going|what(?:'s| is) up|are you there)\b"
    r"[^?.!]{0,8}\?*|(?:[你您]好吗|在吗|^\W*你?(?:最近|今天)怎么样)\?*"
)
_QUESTION_WORD = re.compile(r"\b(?:what|who|where|when|which|why|how)\b|[谁哪啥几]|什么|怎么")
_WANTS_TOPICS = re.compile(r"\b(?:what|which|topics|recap|summari[sz]e)\b|什么|啥|哪些|回顾|总结")
_ONE_TOPIC = re.compile(r"\b(?:it|that|this(?! chat| conversation)|them|him|her|more)\b|[它他她]|[这那]个")


@dataclass(frozen=True)
class Query:
    weights: dict[str, float]
    periods: list[Period]
    dates: list[str]
    """Its words for those periods that a message may speak of by the same name, such as "april 9"."""

    days: list[Days]
    """Those periods, and the days to come that it names, which a message may speak of in any words."""

    utc_offset: float
    conversations: list[int]
    """Earlier conversations that it names: 0 is the first, and -1 the last."""

    role: str | None
    """Whose words it seems to be after."""

    words: str
    """Normalised, for finding speakers' names."""

    gist: str
    """What to embed. It is empty if the query has no word that a model could know."""

    is_about_the_past: bool
    """It names an earlier conversation, or a period that is over."""

    is_overview: bool
    """It names no subject, and asks what was talked about, or is only a time."""

    is_small_talk: bool
    is_follow_up: bool
    """It leans on the previous exchange, whose words have been added to it."""

    subjects: int
    """How many words say what it is about, besides times and words for talk."""

    is_opening: bool
    """No exchange comes before it."""

    @property
    def names_a_time(self) -> bool:
        return bool(self.periods or self.conversations)

    @property
    def asks_when(self) -> bool:
        return bool(_WHEN.search(self.words))

    @property
    def resumes(self) -> bool:
        """Whether it opens a thread by pointing to something shared, in too few words to say what that is."""
        is_vague = self.is_opening and self.subjects <= _FOLLOW_UP_TERMS and not (self.days or self.is_overview)
        return is_vague and self.conversations in ([], [-1]) and bool(_SHARED.search(self.words))

    @cached_property
    def asks_advice(self) -> bool:
        return self.role != "assistant" and bool(_ADVICE.search(self.words))

    @cached_property
    def is_personal(self) -> bool:
        """Whether it speaks of the user, or of what was said before."""
        return self.is_follow_up or bool(_ABOUT_SELF.search(self.words) or _RECOLLECTS.search(self.words))

    def cues(self) -> dict[str, float]:
        """What its wording says of whether it concerns this user, or could come from anyone."""
        asks = "?" in self.words or _QUESTION_WORD.search(self.words) or _REQUEST.search(self.words)
        return {
            "speaks of the user": bool(_ABOUT_SELF.search(self.words)),
            "refers to what was said": self.is_follow_up or bool(_RECOLLECTS.search(self.words)),
            "asks for advice": self.asks_advice,
            "tells rather than asks": not asks,
            "sentences": math.log(min(len(sentences(self.words)), 4) or 1),
            "number of keywords": math.log1p(min(sum(self.weights.values()), 16)),
        }


def read_query(text: str, now: datetime, context: Sequence[str] = ()) -> Query:
    text = _ends(text[envelope_length(text) :], _READ_CHARACTERS)
    words = normalised(text)
    conversations, undated = named_conversations(words)
    periods, dates, undated, days = named_times(undated, now)
    names_a_time = bool(periods or conversations)
    is_overview, is_small_talk = _asks_for_overview(undated, names_a_time), is_only_pleasantries(words)
    is_follow_up = bool(context) and not (names_a_time or is_overview or is_small_talk) and _is_follow_up(words)

    weights = dict.fromkeys(_weights(words) if names_a_time else (), FRAGMENT) | _weights(undated)
    gist = "" if is_overview or _has_no_words(words) else _ends(text, _EMBEDDED_CHARACTERS // 2)
    if is_follow_up:
        earlier = [encodable(said[envelope_length(said) :][:_EMBEDDED_CHARACTERS]) for said in context]
        # The user's own words name the subject; a reply wanders.
        for said, share in ((" ".join(earlier[1:]), _CONTEXT * _CONTEXT), (earlier[0], _CONTEXT)):
            for term, weight in _weights(said).items():
                weights[term] = max(weight * share, weights.get(term, 0))
        gist = f"{earlier[0][: _EMBEDDED_CHARACTERS // 2]} {gist}"
    return Query(
        weights=weights,
        periods=periods,
        dates=dates,
        days=[*days, *days_ahead(words, now.date())],
        utc_offset=(now.utcoffset() or timedelta()).total_seconds(),
        conversations=conversations,
        role=_role(words),
        words=words,
        gist=gist,
        is_about_the_past=bool(conversations) or any(period.stop <= now.timestamp() for period in periods),
        is_overview=is_overview,
        is_small_talk=is_small_talk,
        is_follow_up=is_follow_up,
        subjects=len(_subjects(undated)),
        is_opening=not context,
    )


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


def _ends(text: str, length: int) -> str:
    """The start and the end of a long text, as a paste has its question at one of them."""
    if len(text) > 2 * length:
        text = f"{text[:length]}\n{text[-length:]}"
    return encodable(text).strip()


def _role(words: str) -> str | None:
    if _ABOUT_ASSISTANT.search(words):
        return "assistant"
    return "user" if _ABOUT_ANYONE_PRESENT.search(words) else None


def _weights(text: str) -> dict[str, float]:
    whole: dict[str, float] = {}
    fragments: list[str] = []
    for run, unspaced in runs(text):
        if not unspaced:
            whole |= {term: FRAGMENT if term in _TALK else 1.0 for term in word_terms(run)}
            continue
        fragments += filter(is_content, pairs(run))
        words = segmented(run)
        nouns = (counted or called for counted, called in _JOINED_NOUN.findall(" ".join(words)))
        whole |= {noun: 0.5 for noun in nouns if is_content(noun) and noun not in _VAGUE and noun not in whole}
        for word in filter(is_content, words):
            pieces = pairs(word) or [word]
            whole |= dict.fromkeys(pieces, FRAGMENT if word in _TALK else len(pieces) ** -0.5)
            fragments += (characters := [*filter(is_content, word)])
            if len(characters) == 1 and word not in _TALK:  # the segmenter left a particle on it, as in 我养
                whole[characters[0]] = 0.5 if len(word) > 1 else 1.0
    return dict.fromkeys(fragments, FRAGMENT) | whole


def _asks_for_overview(words: str, names_a_time: bool) -> bool:
    """Whether a query, less the times that it names, has no subject but the conversation itself."""
    if not names_a_time and (not _WANTS_TOPICS.search(words) or _ONE_TOPIC.search(words)):
        return False
    mentions_talk = names_a_time and not _QUESTION_WORD.search(words)  # "what did I do yesterday?" is a search
    for run, unspaced in runs(words):
        found = _CHINESE_FILLER.findall(run) if unspaced else word_terms(run)
        if is_content(_CHINESE_FILLER.sub("", run)) if unspaced else set(found) - _TALK - _VAGUE:
            return False
        mentions_talk |= not _TALK.isdisjoint(found)
    return mentions_talk


def _has_no_words(words: str) -> bool:
    """Whether a text is only codes, marks or stray keys, which a tokenizer can cover only in tiny pieces."""
    if not words.isascii():
        return not any(map(str.isalpha, words))
    plain = (word for word in split(words) if not any(map(str.isdigit, word)))
    return all(exact_counter()(f" {word}") >= max(len(word) / 2.1, 3) for word in plain)


def is_only_pleasantries(words: str) -> bool:
    """Whether a normalised text only greets, thanks or agrees."""
    words = _GREETING.sub(" ", words)
    only_pleasantries = all(
        not _CHINESE_PLEASANTRY.sub("", run) if unspaced else _PLEASANTRIES.issuperset(word_terms(run))
        for run, unspaced in runs(words)
    )
    return only_pleasantries and not ("?" in words or _QUESTION_WORD.search(words))


def _subjects(words: str) -> set[str]:
    return set(terms(words)) - _TALK - _VAGUE


def _is_follow_up(words: str) -> bool:
    subjects = _subjects(words)
    return not subjects or (len(subjects) <= _FOLLOW_UP_TERMS and bool(_REFERS_BACK.search(words)))
