"""Turns text as people type it into the terms that search compares.

A change here calls for a new `passages.VERSION`.
"""

import re
import threading
import unicodedata

import Stemmer

from turnkeep.text import HAN, simplified

_ENGLISH_STOPS = """
a about above after again all also am an and any are as at be because been before being below between both but by
can cannot could did do does doing done down during each either else ever few for from further had has have having he
her here hers herself him himself his how i if in into is it its itself just me might more most much must my myself
no nor not now of off on once only onto or other our ours ourselves out over own really same shall she should so some
such than that the their theirs them themselves then there these they this those through to too under until up upon
us very was we were what when where whether which while who whom whose why will with would yet you your yours yourself
"""
_CHINESE_STOPS = """
什么 怎么 怎样 怎么样 为什么 如何 哪个 哪些 哪里 哪儿 多少 这个 那个 这些 那些 这里 那里 这样 那样 一个 一些 一下 可以
因为 所以 但是 如果 虽然 然后 而且 或者 还是 还有 已经 就是 是否 没有 关于 对于 来着 自己 请问
"""
STOP_WORDS = frozenset((_ENGLISH_STOPS + _CHINESE_STOPS).split())
STOP_CHARACTERS = frozenset(
    "的了是在我你您他她它们咱这那哪谁啥吗呢吧啊呀哦嘛啦么什怎个和与及或也都就还又很挺把被给对着过得有不没之其而"
)

_IRREGULAR = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
child children, choose chose chosen, come came, draw drew drawn, drink drank drunk, drive drove driven, eat ate eaten,
fall fell fallen, feed fed, feel felt, fight fought, find found, fly flew flown, foot feet, forget forgot forgotten,
get got gotten, give gave given, go went gone goes, grow grew grown, hear heard, hold held, keep kept, know knew known,
lead led, learn learnt, lend lent, lose lost, make made, man men, mean meant, meet met, mouse mice, pay paid,
ride rode ridden, run ran, say said, see saw seen, sell sold, send sent, shoot shot, sing sang sung, sit sat,
sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam swum, take took taken,
teach taught, tell told, think thought, throw threw thrown, tooth teeth, understand understood, wake woke woken,
wear wore worn, win won, woman women, write wrote written
"""
IRREGULAR = {form: base for base, *forms in map(str.split, _IRREGULAR.split(",")) for form in forms}
"""The forms that a stemmer cannot bring back to their base: a question asks "buy" where the answer says "bought"."""

# Scripts written without spaces, or with endings glued on: Thai to Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"  # Indic vowel signs are not \w
_RUN = re.compile(rf"([{_UNSPACED}]+)|{_LETTER}[^{_UNSPACED}]*")
_WORD, _ASCII_WORD = (re.compile(rf"{letter}+(?:[-_./@:]{letter}+)*") for letter in (_LETTER, "[a-z0-9]"))
_IGNORED = re.compile("[\u0300-\u036f\xad\u200b-\u200d\u2060\ufe0f\ufeff]")  # accents and invisible characters
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
_CLITIC = re.compile(r"'(?<=\w')(?:s|m|d|ll|re|ve)\b")
_NEGATED = re.compile(r"\b\w{2,6}n't\b")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_PART = re.compile(r"\d+|[^-_./@:\d]+")

_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()


def normalised(text: str) -> str:
    """Remove case, accents and full-width forms, and write Chinese in the simplified script."""
    if text.isascii():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return simplified(unicodedata.normalize("NFC", bare).translate(_UNACCENTED)).replace("甚么", "什么")


def terms(text: str) -> list[str]:
    """The content words of a text, in order: normalised, segmented and stemmed."""
    found: list[str] = []
    for run, unspaced in runs(text):
        found += [word for word in segmented(run) if is_content(word)] if unspaced else word_terms(run)
    return found


def index_terms(text: str) -> list[str]:
    """The terms that a passage is indexed under.

    Chinese goes by characters and pairs, since a segmenter's mistake would hide a word.
    """
    found: list[str] = []
    for run, unspaced in runs(text):
        found += [piece for piece in (*run, *pairs(run)) if is_content(piece)] if unspaced else word_terms(run)
    return found


def runs(text: str) -> list[tuple[str, bool]]:
    """Split a text by script, into pairs of a stretch and whether its script is written without spaces."""
    text = _THOUSANDS.sub("", _CLITIC.sub("", normalised(text)))
    text = _NEGATED.sub("", text) if "n't" in text else text
    if text.isascii():
        return [(text, False)]
    return [(found[0], bool(found[1])) for found in _RUN.finditer(text)]


def word_terms(run: str) -> list[str]:
    """The stemmed words of a spaced run. A code such as `AB-1234` counts both whole and in its parts."""
    found: list[str] = []
    stem = _stemmer.stemWord
    with _stemming:  # a stemmer is not safe to share
        for word in split(run):
            if not word.isalpha():
                parts = _PART.findall(word)
                found += [stem(IRREGULAR.get(part, part)) for part in parts if part not in STOP_WORDS]
                found += ["".join(parts)] * (len(parts) > 1)
            elif word not in STOP_WORDS:
                found.append(stem(IRREGULAR.get(word, word)))
    return found


def split(run: str) -> list[str]:
    """The words and codes of a spaced run."""
    return (_ASCII_WORD if run.isascii() else _WORD).findall(run)


def segmented(run: str) -> list[str]:
    if not HAN.search(run):
        return pairs(run) or [run]
    import rjieba  # loads its dictionary

    words: list[str] = rjieba.cut(run)
    return words


def pairs(run: str) -> list[str]:
    return [run[start : start + 2] for start in range(len(run) - 1)]


def is_content(piece: str) -> bool:
    return piece not in STOP_WORDS and not STOP_CHARACTERS.issuperset(piece)
