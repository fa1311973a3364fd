"""Checks a model's facts against the user's words, as far as that can be done in any language.

A paraphrase is not judged. Instead, `evidence` finds the sentence that the prompt shows beside it.
"""

import re
from difflib import SequenceMatcher

from turnkeep.learning.own_words import holds_secret
from turnkeep.learning.rules import chinese, english
from turnkeep.learning.rules.clauses import clauses, is_pleasantry, is_question, sentences_of
from turnkeep.learning.rules.frames import is_framed
from turnkeep.learning.rules.grammar import compiled, one_of
from turnkeep.recall.terms import normalised, runs, segmented, terms
from turnkeep.text import FORGOTTEN, HAN, simplified

_NEARBY = 700
_LONGEST_EVIDENCE = 400
_LONGEST_CUE = 120
_NOT_CONTENT = (
    "user person currently now longer anymore no not never 用户现在目前已经一名个只不再没有为我的了是对也很都"
)
_COMMAND = one_of("""explain tell write give show list describe define compare find make create draft help suggest
    recommend translate summari[sz]e search plan generate teach""")
_REQUEST = rf"(?:please |pls |now )*{_COMMAND}\b|请|帮[我忙]|给我|解释|介绍|讲[讲一]|推荐|告诉我|写[一个篇首段]"
_FIRST_PERSON = r"\b(?:I|im|ive|my|we|our)\b|(?<![帮给诉教替])我"
_TAKES_FOR_GRANTED = (
    r"\b(?:(?:for|with|to|about) (?:my|our) |as an? |(?:since|because|given|now that) (?:I|im|my|we)\b)"
    rf"|[给带和跟陪]我(?:的|家|\w{{0,4}}{chinese.KIN})"
)
_RUNS_ON = r"\w (?:what|which|how|where|who|can|could|should|any|is (?:it|that|there))\b|\w{4}(?:有什么|怎么|能|可以)"
_CAPITALISES_NOUNS = r"\b(?:ich|der|das|ist|hat|eine[nmr]?|nicht|meine?|und|gegen)\b"
_CHINESE_NAME = rf"({chinese.CITY}|{chinese.REGION})|(?:名字是|名?叫做?|(?<!百)姓)(\w{{1,2}})"
_ENGLISH_NUMBERS = """one|a|an|once two|twice|twins?|couple three four five six seven eight nine ten eleven twelve
    thirteen fourteen fifteen sixteen seventeen eighteen nineteen"""
_ENGLISH_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_CHINESE_DIGITS = str.maketrans("零一二两三四五六七八九", "01223456789")


def is_statement(quote: str, message: str) -> bool:
    """Whether a quotation says something, rather than being a bare word, a greeting, a request or a question."""
    quote, message = simplified(quote), simplified(message)
    if _word_count(quote) < 2 or is_pleasantry(quote):
        return False
    sentence = _sentence_with(quote, message)
    before, _, after = sentence.partition(quote)
    if before.count('"') % 2 or before.count("“") > before.count("”") or before.count("「") > before.count("」"):
        return False
    cited = [clause.text for clause in clauses(sentence) if clause.text in quote or quote in clause.text]
    if all(compiled(_REQUEST).match(clause) for clause in cited or [sentence]):
        return bool(compiled(_FIRST_PERSON).search(quote))
    if not is_question(sentence.removesuffix("呢")) or re.search(r"\w", after.strip("吗呢")):
        return True
    *leading, _ = re.split("[,，¿]", quote)
    if any(_word_count(part) > 2 and not is_question(part) for part in leading):
        return True
    # It ends a question. People still state things there: "any tips for my son who has asthma?"
    if compiled(_TAKES_FOR_GRANTED).search(quote):
        return True
    return bool(
        compiled(_FIRST_PERSON).match(quote) and (before.strip() or leading or compiled(_RUNS_ON).search(quote))
    )


def is_discreet(text: str, quote: str, message: str) -> bool:
    """Whether a fact is free of secrets and of forgotten text, and so are the clauses that it quotes."""
    cited = [clause.text for clause in clauses(_sentence_with(quote, message)) if quote in clause.text]
    return FORGOTTEN not in quote and not any(map(holds_secret, (text, quote, *cited)))


def adds_name_or_number(text: str, quote: str, exchange: str) -> bool:
    """Whether a fact has a name or a number that is nowhere in the exchange that the model was shown."""
    if not {int(digits) for digits in re.findall(r"\d{1,18}", text)} <= _numbers_in(exchange):
        return True
    if bool(HAN.search(text)) != bool(HAN.search(quote)):  # a translated name cannot be looked up
        return False
    said = normalised(simplified(exchange))
    words = set(re.findall(r"\w+", said))
    named = (city or name for city, name in compiled(_CHINESE_NAME).findall(simplified(text)))
    return any(name not in said for name in named) or any(
        name not in said and not any(_same_name(name, word) for word in words) for name in _capitalised(text)
    )


def evidence(quote: str, message: str) -> str:
    """The user's sentence around a quotation, with any nearby one that makes it a joke, a game or a task."""
    sentence = _sentence_with(quote, message)
    if holds_secret(sentence):
        return quote
    around = _around(quote, message)
    others = [around[each.start : each.end].strip() for each in sentences_of(around)]
    cues = [other for other in others if is_framed(other)]
    if "\n" in around.partition(quote)[0]:  # it may be pasted, under a line that says so
        cues += others[:1]
    cue = next((cue for cue in cues if not holds_secret(cue)), sentence)
    if cue in sentence:
        return sentence
    return " … ".join(sorted((sentence, cue[:_LONGEST_CUE]), key=around.find))


def surviving_quote(text: str, quote: str, redacted: str) -> str | None:
    """What is left of a quotation that forgetting cut into. None if the fact may rest on the words that went."""
    borrowed = content(text) & content(quote)
    if not borrowed or not borrowed <= content(redacted):
        return None
    edges = [edge for piece in redacted.split(FORGOTTEN)[:100] for edge in (piece[-_NEARBY:], piece[:_NEARBY])]
    shared = [SequenceMatcher(None, quote, edge, autojunk=False).find_longest_match() for edge in edges]
    pieces = [quote[start : start + size].strip() for start, _, size in reversed(shared)]
    return max(pieces, key=lambda piece: len(content(piece) & content(text))) or None


def content(text: str) -> set[str]:
    """The meaningful words of a text. Chinese goes by characters, since its segmentation varies with the sentence."""

    def units(text: str) -> set[str]:
        return set(terms(HAN.sub(" ", text))) | set(HAN.findall(simplified(text)))

    return units(text) - units(_NOT_CONTENT)


def _around(quote: str, message: str) -> str:
    start = message.find(quote)
    return quote if start < 0 else message[max(start - _NEARBY, 0) : start + len(quote) + _NEARBY]


def _sentence_with(quote: str, message: str) -> str:
    """The sentences that a quotation lies in, with a closing question mark. Of a very long one, the nearest part."""
    around = _around(quote, message)
    start, end = around.find(quote), around.find(quote) + len(quote)
    margin = max(_LONGEST_EVIDENCE - len(quote), 0) // 2
    touched = [each for each in sentences_of(around) if each.start < end and each.end > start]
    first = min([start, *(each.start for each in touched)])
    last = max([end, *(each.end + each.asked for each in touched)])
    if last - first > _LONGEST_EVIDENCE:
        first, last = max(first, start - margin), min(last, end + margin)
    return around[first:last].strip()


def _word_count(text: str) -> int:
    spaced = len(re.findall(r"\w[\w'’-]*", HAN.sub(" ", text)))
    return max(spaced, sum(len(segmented(run)) if unspaced else 1 for run, unspaced in runs(text)))


def _capitalised(text: str) -> list[str]:
    """The words of a fact that are written as names."""
    if compiled(_CAPITALISES_NOUNS).search(text):
        return []
    words = re.findall(r"[^\W\d_]{2,}", HAN.sub(" ", text))
    if words and text.startswith(words[0]) and not (words[0].isascii() and english.is_proper_name(words[0])):
        del words[0]
    return [normalised(word) for word in words if word[0].isupper() and word != "User"]


def _same_name(name: str, word: str) -> bool:
    """Endings may differ: Москва and Москве, "fri" and Friday, Italy and Italian."""
    stem = max(min(len(name), len(word)) - 2, 3)
    return len(word) >= 3 and name[:stem] == word[:stem] and word not in ("the", "and")


def _numbers_in(text: str) -> set[int]:
    """The numbers in a text, in digits or, up to 99, in English or Chinese words."""
    text = simplified(text).lower()
    spellings = (text, re.sub(r"(?<=\d)[, ](?=\d{3})", "", text), re.sub(r"(?<=\d)k\b", "000", text))
    found = {int(digits) for spelling in spellings for digits in re.findall(r"\d{1,18}", spelling)}
    units = {n for n, word in enumerate(_ENGLISH_NUMBERS.split(), 1) if re.search(rf"\b(?:{word})\b", text)}
    tens = {10 * n for n, word in enumerate(_ENGLISH_TENS.split(), 2) if word in text}
    found |= units | tens | {ten + unit for ten in tens for unit in units if unit < 10}
    for ten, unit in re.findall(r"(\d?)十(\d?)", text.translate(_CHINESE_DIGITS)):
        found.add(10 * int(ten or 1) + int(unit or 0))
    return found | {int(digit.translate(_CHINESE_DIGITS)) for digit in re.findall("[一二两三四五六七八九]", text)}
