"""What is kept when there is no memory model: a few plain forms of words, each as a whole quotation.

A quotation claims only that it was said. It replaces nothing, so a misreading costs a line in a prompt and no more.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from turnkeep.learning.own_words import own_words
from turnkeep.learning.preferences import Choice, zone_of
from turnkeep.learning.secrets import holds_secret, masked, passwords_listed
from turnkeep.results import FactKind
from turnkeep.text import FORGOTTEN, sentences, simplified

_LONGEST_MESSAGE = 4000  # a longer one is mostly pasted, and only its ends are read
_LONGEST_STATEMENT = 400
_LONGEST_MEMO = 2000


def _clause(*forms: str) -> re.Pattern[str]:
    """Any of some forms, at the start of a clause."""
    start = r"(?:^|[,;:，；：] ?|\b(?:and|but|so) |[但而]且?是?)"
    filler = r"(?:(?:please|also|actually|oh|btw|ok|hi),? |请|对了|另外|其实)*"
    return re.compile(f"{start}{filler}(?:{'|'.join(forms)})", re.IGNORECASE)


_AM = r"I(?:'m| am|m)(?: \w+ly| also| now| very)?"
_DO = r"I(?: \w+ly| also| now| just| always| much)?"
_END = r"(?:,? (?:please|thanks|from now on|any ?more))*[吧了哦啊]?(?:$|[,;，；]| and | but )"
_FROM_NOW = r"from now on|going forward|always|以后|今后|从现在(?:开始|起)"
_LATER = rf"(?:(?:{_FROM_NOW})[,，]? ?)?(?:please |请|都|就|你)*"
_SOMETHING = r"(?!(?:it|that|this|these|those|you|your|how|what|the (?:idea|way))\b|[你这那它])"

_SAFETY = _clause(
    rf"{_AM} (?:(?:not|no longer) )?(?:allergic|(?:\w+ )?intolerant|diabetic|co?eliac)",
    rf"{_DO} have (?:\S+ ){{0,4}}(?:allerg|intolerance|diabetes)",
    r"my (?:\S+ ){1,2}(?:(?:is|are) (?:\w+ )?allergic|ha(?:s|ve) (?:\S+ ){0,4}allerg)",
    r"我[^，,]{0,16}(?:[，,]对[^，,]{1,12})?(?:过敏|不耐受|糖尿病)",
)
_INSTRUCTION = _clause(
    r"from now on|going forward|(?:always|never) (?:use|answer|reply|write) ",
    r"从现在(?:开始|起)|(?:以后|今后)[，,]?(?:请|都|一律|不要|别)",  # by itself, 以后 is also "one day"
)
_NAME = _clause(r"my name(?: is|'s) ", r"我(?:的名字[是叫]|叫(?![你他她了什])|姓)")
_HOME = _clause(
    rf"(?:{_DO}|we|I've)(?: just)? (?:live in|moved to) |just moved to |{_AM} (?:based|living) in ",
    r"我们?家?(?:现在|刚)?(?:住在?|搬[到去])",
)
_WORK = _clause(
    rf"{_DO} work (?:at|as|for|in) |{_AM} an? (?!bit|little|lot)|my job is ",
    r"我(?:现在)?(?:在[^，,]{1,16}(?:工作|上班)|的(?:工作|职业)是|是(?:一[名个位]|\w{1,6}[师员生士]))",
)
_DIET = _clause(
    rf"{_AM} (?:vegan|vegetarian|pescatarian)|{_DO} follow (?:\S+ ){{1,4}}diet",
    rf"{_DO} (?:don't|do not|never|can't|cannot|only) (?:eat|drink) ",
    r"我(?:从?不|不能|只)[吃喝]|我吃素",
)
_LIKES = _clause(
    rf"{_DO} (?:(?:don't|do not) (?:really )?)?(?:like|love|enjoy|hate|dislike|prefer|avoid) {_SOMETHING}",
    rf"{_DO} (?:have (?:\S+ ){{1,2}}(?:aversion|dislike|preference)|despise|refuse to) ",
    rf"{_DO} (?:only|never) (?:use|wear|buy) ",
    rf"{_AM} (?:not )?(?:interested in|a (?:\w+ )?fan of) |my favou?rite |I can(?:'t|not) stand ",
    rf"我(?:很|最|不太?|也|特别|非常|比较)*(?:喜欢|讨厌|爱){_SOMETHING}|我对[^，,]{{1,12}}感兴趣",
)
_STATEMENTS: list[tuple[FactKind, str, re.Pattern[str]]] = [
    ("safety", "", _SAFETY),
    ("instruction", "", _INSTRUCTION),
    ("about", "name", _NAME),
    ("about", "home", _HOME),
    ("about", "", _DIET),
    ("about", "", _LIKES),
    ("about", "work", _WORK),
]
_REMEMBER = _clause(
    r"(?:(?:can|could) you (?:please )?)?(?:remember|don't forget|keep in mind)"
    r"(?: (?:that|this|these|the following|my|I)\b|:)",
    r"(?:你要?|帮我)?(?:记住|记一下|别忘了)(?![了没吗])",
)
_THIS = r"(?:这[条个句件段]?[话事]?)?"
_DO_NOT_REMEMBER = _clause(
    r"(?:don't|do not) (?:remember|save|store|record) (?:this|that|any of this|the following)(?: one)?"
    r"(?:$|[,:;]| but | please)",
    r"off the record",
    rf"{_THIS}(?:别|不要|不用)(?:记住?|记下来?|记录|保存){_THIS}(?:$|[，,：:])",
)

_LANGUAGE = (
    "(?P<value>English|Chinese|Mandarin|Cantonese|Japanese|Korean|French|German|Spanish|Portuguese|Italian|Dutch"
    "|Russian|Arabic|Hindi|(?:简体|繁体)?中文|[英日韩法德俄汉粤][语文]|西班牙语|普通话)"
)
_NOT = r"(?P<no>(?:don't|do not|stop|never) |别再?|不要再?)?"
_ANSWERS = "(?:answers|replies|responses)"
_PREFERENCE_FORMS = {
    "nickname": (
        rf"(?:you can |just )?{_NOT}(?:call(?:ing)? me |I go by )(?P<value>(?-i:[A-Z]\w*(?:\.? [A-Z]\w*)?)){_END}",
        rf"(?:可以)?{_NOT}(?:叫|称呼)我 ?(?!怎么|如何)(?P<value>[A-Za-z][\w ]{{0,20}}?|\w{{1,5}}?)(?:就[好行])?{_END}",
    ),
    "language": (
        rf"(?:answer|reply|respond|speak|talk)(?: to me| me| only)* (?:in )?{_LANGUAGE}{_END}",
        rf"[用说]{_LANGUAGE}[跟和]?我?(?:回答|回复|交流|聊天?|说话?)我?{_END}",
    ),
    "timezone": (
        rf"(?:my time ?zone is |我的时区是 ?|{_AM} (?:in|on) (?=.*(?:time|utc|gmt|/)))(?P<value>[^,，]+?){_END}",
    ),
    "style": (
        rf"(?P<value>keep (?:your |the )?{_ANSWERS} [\w ]{{1,30}}?|(?:never use|don't use|no) emojis?){_END}",
        rf"I prefer (?P<value>(?:\w+ ){{1,3}}{_ANSWERS}){_END}",
        rf"(?P<value>回[答复]\w{{0,2}}(?:简[短洁单]|详细)\w{{0,2}}|(?:不要|别)用表情\w{{0,2}}){_END}",
    ),
    "interests": (
        rf"(?:{_AM} interested in|{_DO} (?P<no>don't )?(?:like|love)) {_SOMETHING}"
        r"(?P<value>(?:\w+ ){0,3}?\w+)(?: any ?more)?$",
        rf"我(?:很|也)?(?P<no>不再?)?喜欢{_SOMETHING}(?P<value>[\w、]{{1,12}}?)了?(?:$|[，,])",
    ),
}
_PREFERENCES = [(name, _clause(_LATER + form)) for name, forms in _PREFERENCE_FORMS.items() for form in forms]

_SET_OFF = re.compile(r"```.*?(?:```|\Z)|^ {0,3}>[^\n]*", re.DOTALL | re.MULTILINE)
_IN_QUOTES = re.compile(r'"[^"]*"?|“[^”]*”?|「[^」]*」?')
_NO_END = re.compile(r'"[^"\n]*"|“[^”\n]*”|「[^」\n]*」|\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt)\.(?= )')
_SPEAKER = re.compile(r"([A-Z][a-z]{1,19}|[\u3400-\u9fff]{2,4})(?:: |：)")
_ASKS = re.compile(r"[?？]$|[吗呢]\W*$")
_AND = re.compile(r" and |[和、]")


class Quotation(NamedTuple):
    text: str
    kind: FactKind = "about"
    topic: str = ""
    asked: bool = False
    speaker: str = ""


def read(message: str) -> tuple[list[Quotation], list[Choice]]:
    """The sentences of a message that are kept, and the preferences that it sets."""
    text = _SET_OFF.sub("\n", own_words(message)).strip()
    if len(text) > _LONGEST_MESSAGE:
        parts = _sentences(text[: _LONGEST_STATEMENT * 2])[:-1] + _sentences(text[-_LONGEST_STATEMENT * 2 :])[1:]
    else:
        parts = _sentences(text)
    quotations, choices, memo = [], [], ""
    for sentence in parts:
        if len(sentence) > _LONGEST_STATEMENT or FORGOTTEN in sentence:
            continue
        quote, plain = sentence.rstrip(".。!！ "), _plain(sentence)
        asks_to_remember = not (memo and sentence in memo) and _says(_REMEMBER, plain)
        speaker = label[1] if (label := _SPEAKER.match(sentence)) and not asks_to_remember else ""
        chosen = [choice._replace(speaker=speaker) for choice in _choices(quote, plain, is_alone=len(parts) == 1)]
        kind, topic = next(((kind, topic) for kind, topic, form in _STATEMENTS if _says(form, plain)), (None, ""))
        if asks_to_remember and (memo := _memo(text, sentence, plain)):
            quotations.append(Quotation(memo.rstrip(".。!！ "), kind or "about", asked=True))
        elif kind == "instruction" and sentence not in memo and plain.endswith((":", "：")):
            memo = _memo(text, sentence, plain)
            quotations += [Quotation(memo.rstrip(".。!！ "), kind)] if memo not in ("", sentence) else []
        elif kind and sentence not in memo and all(choice.name == "interests" for choice in chosen):
            quotations.append(Quotation(quote, kind, topic, speaker=speaker))
        choices += chosen
    # One secret must not cost a whole list.
    safe = (each for each in quotations if "\n" in each.text or not holds_secret(each.text))
    kept = [each._replace(text=masked(each.text, passwords_listed(each.text))) for each in safe]
    return kept, [choice for choice in choices if not holds_secret(choice.quote)]


def asks_not_to_remember(message: str) -> tuple[bool, bool]:
    """Whether a message asks not to be remembered, and whether it says no more, so that it means the one before."""
    parts = sentences(own_words(message)[:_LONGEST_MESSAGE])
    found = next(filter(None, (_DO_NOT_REMEMBER.search(_plain(each)) for each in (*parts[:2], *parts[2:][-1:]))), None)
    return bool(found), bool(found and len(parts) == 1 and found[0] == found.string)


def _sentences(text: str) -> list[str]:
    """Sentences that end neither inside quotation marks nor after a title or an initial."""
    masked = _NO_END.sub(lambda found: "·" * len(found[0]), text)
    parts, end = [], 0
    for part in sentences(masked):
        end = (start := masked.index(part, end)) + len(part)
        parts.append(text[start:end])
    return parts


def _plain(sentence: str) -> str:
    """A sentence in the one spelling that the patterns know, without what it quotes. Positions stay the same."""
    plain = simplified(sentence.rstrip(".。!！ ")).replace("’", "'")
    return _IN_QUOTES.sub(lambda quoted: "·" * len(quoted[0]), plain)


def _says(form: re.Pattern[str], plain: str) -> bool:
    """Whether a sentence has a form outside its question, which is its last clause."""
    found = form.search(plain)
    return bool(found and (not _ASKS.search(plain) or re.search("[,，;；]|you", plain[found.start() + 1 :])))


def _memo(text: str, sentence: str, plain: str) -> str:
    """What a rule or a request covers: its sentence, the paragraph that it introduces, or the one that it ends."""
    start = text.index(sentence)
    end, found = start + len(sentence), _REMEMBER.search(plain)
    if re.search("[:：]", plain) or (found and found[0] == plain and not start):
        rest = text[end:]
        end += len(rest) - len(rest.lstrip()) + len(rest.lstrip().partition("\n\n")[0])
    elif found and found[0] == plain:
        start = text.rfind("\n", 0, start) + 1
    return text[start:end] if end - start <= _LONGEST_MEMO else ""


def _choices(quote: str, plain: str, *, is_alone: bool) -> Iterator[Choice]:
    for name, form in _PREFERENCES:
        found = form.search(plain)
        if not found or "·" in found["value"]:
            continue
        value, withdrawn = quote[slice(*found.span("value"))], bool(found.groupdict().get("no"))
        is_lasting = (is_alone and found[0] == plain) or re.search(_FROM_NOW, plain, re.IGNORECASE)
        if (name != "language" or is_lasting) and _is_valid(name, value) and not _ASKS.search(found[0]):
            for item in _AND.split(value) if name == "interests" else [value]:
                yield Choice(name, item, quote, quote, withdrawn)


def _is_valid(name: str, value: str) -> bool:
    """Whether a zone is one, and a nickname is no verb: 叫我起床 asks for a call."""
    if name == "nickname" and not value.isascii():
        import rjieba  # loads its dictionary

        return not rjieba.tag(simplified(value))[0][1].startswith("v")
    return name != "timezone" or zone_of(value) is not None
