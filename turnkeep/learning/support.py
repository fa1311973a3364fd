"""Whether a user's words bear out a fact that a model wrote. A real quotation does not license an invented fact."""

from collections.abc import Callable, Iterable
from difflib import SequenceMatcher

from turnkeep.learning.own_words import holds_secret
from turnkeep.learning.rules import chinese, english
from turnkeep.learning.rules.clauses import Clause, clauses
from turnkeep.learning.rules.grammar import compiled
from turnkeep.text import FORGOTTEN, HAN

Terms = Callable[[str], Iterable[str]]

_CONTEXT = 700
_FRAME = "user person currently now longer anymore no not never 用户现在目前已经一名个只不再没有为我的了是对也很都"
_RESTATEMENTS = {
    # What a fact may say, though the user did not: when they said one of these.
    "lives resides based home city 居住 生活 家": r"\b(?:liv|mov|relocat|settl|based|home|resid)|[住搬居家]",
    "works job employed occupation profession 工作 职业 任职 上班": (
        rf"\b(?:work|job|join|hired|{english.JOB})|[职班]|工作|{chinese.JOB}"
    ),
    "name named called 名字 姓名 叫": r"\b(?:name|call|I'?m\b|I am\b|this is)|[叫名姓]|我是",
    "likes loves enjoys prefers favorite 喜欢爱好": r"\b(?:lik|lov|enjoy|prefer|fan\b|into\b|hobb|favo)|[喜爱迷]",
    "dislikes hates avoids 讨厌喜欢": r"\b(?:hat|dislik|can't stand|avoid|(?:don't|do not) (?:like|enjoy))|讨厌|受不了",
    "allergic allergy": r"\ballerg",
    "owns pet 养 宠物": rf"\b(?:{english.PET}|own|bought|have)|{chinese.PET}",
    "years old age 年龄 岁": r"\b(?:I'?m|I am|turned) \d|岁",
}
_NEGATION = (
    r"\b(?:not|no|never|cannot|dont|quit|stopped|dislikes?|hates?|avoids?|used to|gave up)\b|n['’]t\b"
    r"|不(?![过错少仅])|没|戒|讨厌"
)
_WISH = r"\b(?:wish|would(?! say)|I['’]d|hop(?:e|ing)|wan(?:t|na)|might|maybe|if I)\b|(?<![思理感])想|希望|也许|可能"
_COMPANY = rf"\b(?:{english.KIN}|{english.PET})"
_SELF = r"(?:I|im|we)\b|我"
_OTHER = (
    rf"(?:he|she|they|you|(?:(?:my|our|a|his|her) )(?:\w+ )?(?P<who>{english.KIN}|{english.PET}|friend"
    r"|colleague|coworker|boss|neighbou?r|roommate|uncle|aunt|cousin|parent|grand\w+)s?)\b"
    rf"|(?:我的?|我家)?[表堂好]?(?P<whom>{chinese.KIN}|{chinese.OTHER_PERSON})"
)


def supported(text: str, quote: str, message: str, terms: Terms) -> bool:
    start = message.find(quote)
    around = message[max(start - _CONTEXT, 0) : start + len(quote) + _CONTEXT]
    if FORGOTTEN in quote or holds_secret(text) or holds_secret(quote) or not worded_from(text, quote, around, terms):
        return False
    claimed = content(text, terms)
    nearby = list(clauses(around))
    cited = [clause for clause in nearby if clause.text in quote or quote in clause.text or _straddles(quote, clause)]
    if not cited:
        return _negated(text) == _negated(quote)
    clause = max(cited, key=lambda clause: len(claimed & content(clause.text, terms)))
    if clause.asked or clause.unreal or holds_secret(clause.text) or _in_quotation_marks(quote, clause.text):
        return False
    upto_quote = "".join(clause.text.partition(quote)[:2])
    stated = not compiled(_WISH).search(upto_quote) and _negated(text) in (_negated(upto_quote), _negated(clause.text))
    return stated and _keeps_subject(text, clause, nearby)


def worded_from(text: str, quote: str, message: str, terms: Terms) -> bool:
    """Whether a fact's words are all the user's, or plain restatements, and at least half are the quotation's."""
    claimed, said = content(text, terms), content(quote, terms)
    elsewhere = content(message, terms) - content(" ".join(_RESTATEMENTS), terms)
    for restatement, cue in _RESTATEMENTS.items():
        if compiled(cue).search(quote.replace("’", "'")):
            claimed -= content(restatement, terms) - said
    return bool(claimed) and claimed <= said | elsewhere and 2 * len(claimed & said) >= len(claimed)


def surviving_quote(text: str, quote: str, redacted: str, terms: Terms) -> str | None:
    """What is left of a quotation that forgetting cut into. None if the fact rested on the words that went."""
    if not content(text, terms) & content(quote, terms) <= content(redacted, terms):
        return None
    edges = [edge for piece in redacted.split(FORGOTTEN)[:100] for edge in (piece[-_CONTEXT:], piece[:_CONTEXT])]
    shared = [SequenceMatcher(None, quote, edge, autojunk=False).find_longest_match() for edge in edges]
    pieces = [quote[start : start + size].strip() for start, _, size in reversed(shared)]
    return max(pieces, key=lambda piece: len(content(piece, terms) & content(text, terms))) or None


def content(text: str, terms: Terms) -> set[str]:
    """Chinese goes by characters, since the same words are segmented differently in different sentences."""

    def units(text: str) -> set[str]:
        return set(terms(HAN.sub(" ", text))) | set(HAN.findall(text))

    return units(text) - units(_FRAME)


def _negated(text: str) -> bool:
    return bool(compiled(_NEGATION).search(text))


def _straddles(quote: str, clause: Clause) -> bool:
    return quote[:12] in clause.text or quote[-12:] in clause.text


def _in_quotation_marks(quote: str, clause: str) -> bool:
    before, found, _ = clause.partition(quote)
    return bool(found) and (before.count('"') % 2 == 1 or before.count("“") > before.count("”"))


def _keeps_subject(text: str, clause: Clause, nearby: list[Clause]) -> bool:
    """What is said of someone else must still name them."""
    for earlier in nearby[nearby.index(clause) :: -1]:
        if earlier.sentence != clause.sentence:
            break
        if other := compiled(_OTHER).match(earlier.text):
            who = other["who"] or other["whom"]
            return who.lower() in text.lower() if who else bool(compiled(_COMPANY).search(text))
        if compiled(_SELF).match(earlier.text):
            break
    return True
