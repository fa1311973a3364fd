"""Finding a text as whole words, in any letter case, width, Chinese script or escaping."""

import hashlib
import html
import json
import re
import secrets
import unicodedata
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, Self
from urllib.parse import unquote_plus

from turnkeep.text import FORGOTTEN, HAN, simplified

Span = tuple[int, int]

_PREFIX = 6
_FEW_TEXTS = 200
_SHORTEST_IN_BINARY = 16
_SHORTEST_PHONE = 9
_CONTEXT = 30
_LONGEST_PHRASE = 200
"""A longer text is no chance part of something else, so it goes even where it ends inside a word."""

_Entry = tuple[str, int, int, str]
"""The digest of a text's start, its length, its `_weight` and its digest."""

# Scripts that put no space between words: Thai to Myanmar, Hangul, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_LETTER = rf"[^\W_{_UNSPACED}]"
_IN_WORD = re.compile(rf"(?<={_LETTER})(?:{_LETTER}|'t\b)|(?<=[\u0300-\u036f]){_LETTER}|[\u1160-\u11ff]")
_IN_DECIMAL = re.compile(r"(?<=\d)\.\d|(?<=\d\.)\d|(?:(?<=\d)(?<!\d{4}),|(?<=\d,)(?<!\d{4},))\d{3}(?!\d)")
_WORD_START = re.compile(rf"[^\W\d_{_UNSPACED}]+|\S")
_LONG_NUMBER = re.compile(r"\d{6,}")
_COUNTRY_CODE = r"(?:[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|\d{3})"  # none begins another
_DIALLING_PREFIX = re.compile(rf"\+\d{{1,3}}\Z|(?<!\d)00{_COUNTRY_CODE}\Z")
_PHONE = re.compile(rf"(?:(?:\+|00)(?>{_COUNTRY_CODE})0?|0(?=\d{{9}}))([1-9]\d{{7,10}})")
_IP_ADDRESS = re.compile(r"[1-9]\d{0,2}(?:\.(?:0|[1-9]\d{0,2})){3}")
_IN_EMAIL = re.compile(r"(?<=[a-z0-9][.+_-])[a-z0-9]|(?<=[a-z0-9])[.+_-][a-z0-9]")
_ACCENTS = "[\u0300-\u036f]*"
_BINARY = re.compile(r"(?<=;base64,)[a-z0-9+/]+|(?<![a-z0-9+/_-])[a-z0-9+/_-]{256,}")
_ESCAPE = re.compile(
    r"(?:\x1b|(?<!\\)\\++(?:u001[bB]|x1[bB]))\[[0-9;]*[mK]"  # a terminal's colours
    r"""|(?<!\\)(?:(?:\\++u[dD][89abAB][0-9a-fA-F]{2})?\\++u[0-9a-fA-F]{4}|\\++[nrt"'/])"""
    r"|(?:%[0-9A-Fa-f]{2})+|&(?:amp;)?#?[0-9A-Za-z]{2,8};"
)
_QUERY = re.compile(r"(?:[?&]\w+=|%[0-9A-Fa-f]{2})[\w.-]*\+")  # where a plus stands for a space
_ESCAPE_IN_QUERY = re.compile(rf"{_ESCAPE.pattern}|(?<=\w)\+")
# What people may or may not type: extra spaces, spaces beside Chinese, invisible characters, a comma for thousands.
_IDLE = re.compile(
    r"(?<=[\u3400-\u9fff ]) +|(?<! ) +(?=[\u3400-\u9fff])|[\xad\u200b-\u200d\u2060\ufeff]"
    r"|,(?<=\d,)(?<!\d{4},)(?=\d{3}(?!\d))"
)
# What may stand between the digits of one number: not the punctuation of a list, a price, a time or a table.
_IN_NUMBER = re.compile(r"(?<=\d)(?!,(?!\d{3})|(?<!\.\d\d)\.\d\d?(?!\.?\d)|:\d\d(?!\d)| ?\|)[\W_]{1,3}(?=\d)")
_LOOKALIKES = {"‹": "<", "’": "'", "‘": "'", "“": '"', "”": '"', "\0": "\ufffd"}


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        plain = " " if character.isspace() else simplified(unicodedata.normalize("NFKD", character).casefold())
        self[code] = _LOOKALIKES.get(plain, plain)
        return self[code]


class _Baring(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return self.setdefault(code, _bare(_FOLDING[code]))


_FOLDING, _BARING = _Folding(), _Baring()


def _bare(text: str) -> str:
    """The letters and digits, which every spelling of a folded text has in common."""
    return "".join(filter(str.isalnum, text))


def folded(text: str) -> str:
    """The one spelling in which texts are compared."""
    return _IDLE.sub("", text.translate(_FOLDING)).strip()


def unescaped(text: str) -> str:
    """A text without its JSON, HTML and URL escapes."""
    return _ESCAPE.sub(lambda escape: _unescaped(escape[0]), text)


def without(text: str, spans: Iterable[Span]) -> str:
    """Put the mark for forgotten text in place of each span. Spans that overlap share one."""
    kept, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            kept += [text[position:start], FORGOTTEN]
        position = max(position, end)
    return "".join([*kept, text[position:]]) if kept else text


class _Respelled:
    """A text after some replacements, which can trace a span back to the original."""

    def __init__(self, original: str, pattern: re.Pattern[str], replace: Callable[[str], str] = lambda _: "") -> None:
        self._starts, self._edits = [0], [(0, 0, 0)]

        def replaced(match: re.Match[str]) -> str:
            new, (new_end, _, old_end) = replace(match[0]), self._edits[-1]
            self._starts.append(start := new_end + match.start() - old_end)
            self._edits.append((start + len(new), *match.span()))
            return new

        self.text = pattern.sub(replaced, original)

    def original(self, start: int, end: int) -> Span:
        return self._source_of(start)[0], self._source_of(end - 1)[1]

    def _source_of(self, position: int) -> Span:
        new_end, old_start, old_end = self._edits[bisect_right(self._starts, position) - 1]
        if position < new_end:
            return old_start, old_end
        return old_end + position - new_end, old_end + position - new_end + 1


class _Folded:
    """A text folded character by character. Where words begin and end is judged on this."""

    def __init__(self, original: str) -> None:
        self._original = original
        self.text = original.translate(_FOLDING)

    def original(self, start: int, end: int) -> Span:
        if len(self.text) == len(self._original):
            return start, end
        return bisect_right(self._ends, start), bisect_right(self._ends, end - 1) + 1

    def is_whole(self, start: int, end: int, found: str) -> bool:
        """Whether a span is whole words, and no part of a longer word or number."""
        text = self.text
        if _LONG_NUMBER.fullmatch(found):  # letters may touch it, as in tel13812345678
            prefix = _DIALLING_PREFIX.search(text, max(start - 5, 0), start)
            is_dialled = prefix is not None and (prefix[0][0] == "+" or len(found) >= _SHORTEST_PHONE)
            return not text[end : end + 1].isdigit() and (is_dialled or not text[start - 1 : start].isdigit())
        if self._joins(start, found) or self._joins(end, found):
            return False
        if len(found) < _SHORTEST_IN_BINARY and self._is_binary(start):
            return False
        if not (HAN.match(found) and HAN.match(found[-1])):
            return True
        # A segmenter errs too often to trust further: 花生 goes from 花生酱, and stays only in such as 棉花|生产.
        breaks = self._chinese_breaks(start, end)
        return {start, end} <= breaks if len(found) == 1 else not _splits_two_words(start, end, breaks)

    def word_around(self, start: int, end: int) -> str:
        """The longer word or number that a span is part of, as it was typed. Empty inside encoded data."""
        if self._is_binary(start):
            return ""
        breaks = self._chinese_breaks(start, end) if HAN.match(self.text, start) else None
        found, first, last = self.text[start:end], max(start - _CONTEXT, 0), min(end + _CONTEXT, len(self.text))
        while start > first and (start not in breaks if breaks else self._joins(start, found)):
            start -= 1
        while end < last and (end not in breaks if breaks else self._joins(end, found)):
            end += 1
        return self._original[slice(*self.original(start, end))]

    def _joins(self, position: int, found: str) -> bool:
        """Whether the characters on either side of a position belong to one word, number or email address."""
        text = self.text
        if "@" in found[1:] and " " not in found and _IN_EMAIL.match(text, position):
            return True
        is_accent = position < len(text) and unicodedata.category(text[position]) in ("Mn", "Mc")
        is_accent = is_accent and text[position - 1 : position].isalpha()
        return is_accent or bool(_IN_WORD.match(text, position) or _IN_DECIMAL.match(text, position))

    def _chinese_breaks(self, start: int, end: int) -> set[int]:
        import rjieba  # loads its dictionary

        first = max(start - _CONTEXT, 0)
        nearby = self.text[first : end + _CONTEXT].encode(errors="replace").decode()
        return set(accumulate(map(len, rjieba.cut(nearby, False)), initial=first))

    def _is_binary(self, position: int) -> bool:
        return bisect_right(self._binary_edges, position) % 2 == 1

    @cached_property
    def _binary_edges(self) -> list[int]:
        return [edge for run in _BINARY.finditer(self.text) for edge in run.span()]

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(len(_FOLDING[ord(character)]) for character in self._original))


def _splits_two_words(start: int, end: int, breaks: set[int]) -> bool:
    return start not in breaks and end not in breaks and any(start < each < end for each in breaks)


class TextMatcher:
    """Finds any of some texts. A number of six digits or more is found in any punctuation."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._named = {spelling: text for text in map(folded, texts) for spelling in _spellings(text) if spelling}
        self._digest: Callable[[str], str] = str
        self._sealed: list[Any] | None = None
        self._index(self._entries(str))

    def __bool__(self) -> bool:
        return bool(self._wanted)

    def spans(self, text: str) -> list[Span]:
        return [span for span, _ in self.matches(text)]

    def found_in(self, text: str) -> set[str]:
        """Which of the texts stand in this one, as `folded` spells them."""
        return {found for _, found in self.matches(text)}

    def cut_from(self, text: str) -> str:
        return without(text, self.spans(text))

    def matches(self, text: str) -> Iterator[tuple[Span, str]]:
        """Where each text stands, and which it is."""
        for reading, original in self._readings(text):
            yield from ((original(*span), found) for span, found in self._matches(reading))

    def near_matches(self, text: str) -> set[str]:
        """What is left although it is close: a longer word or number, or the words in other accents or punctuation."""
        return {word for reading, _ in self._readings(text) for word in self._near_matches(reading) if word}

    def sealed(self) -> list[Any]:
        """The same matcher as JSON that holds only salted hashes."""
        salt = secrets.token_hex(8)
        return self._sealed or [salt, self._entries(hasher(salt))]

    @classmethod
    def unsealed(cls, sealed: list[Any]) -> Self:
        matcher = cls()
        matcher._sealed, matcher._digest = sealed, hasher(sealed[0])
        matcher._index(sealed[1])
        return matcher

    def _readings(self, text: str) -> Iterator[tuple[str, Callable[[int, int], Span]]]:
        """The text as it is and unescaped, if it may match, each with the way back from a span to the original."""
        if not self:
            return
        if self._may_be_in(text):  # the \n of C:\notes is no line break
            yield text, lambda start, end: (start, end)
        if any(sign in text for sign in "\\%+&\x1b"):
            plain = _Respelled(text, _ESCAPE_IN_QUERY if "+" in text and _QUERY.search(text) else _ESCAPE, _unescaped)
            if plain.text != text and self._may_be_in(plain.text):
                yield plain.text, plain.original

    def _may_be_in(self, text: str) -> bool:
        """A quick test that most texts fail."""
        if not 0 < len(self._named) <= _FEW_TEXTS:
            return True
        letters = text.translate(_BARING)
        return any(each in letters for each in self._letters)

    @cached_property
    def _letters(self) -> set[str]:
        return set(map(_bare, self._named))

    def _near_matches(self, text: str) -> Iterator[str]:
        plain = _Folded(text)
        spaced = _Respelled(plain.text, _IDLE)
        places = ((spaced.original(*span), each) for each in self._named for span in _occurrences(each, spaced.text))
        spans = [span for span, found in places if not plain.is_whole(*span, found)]
        loose = (at for pattern in self._loose for at in pattern.finditer(plain.text) if at[0] not in self._named)
        spans += [at.span() for at in loose if plain.is_whole(*at.span(), at[0])]
        return (plain.word_around(*span) for span in spans)

    @cached_property
    def _loose(self) -> list[re.Pattern[str]]:
        """Each text as its bare words, with any accents on them and any punctuation between them."""
        bare = (re.sub(_ACCENTS, "", text) for text in set(self._named.values()) if len(text) <= _LONGEST_PHRASE)
        texts = ([_ACCENTS.join([*word, ""]) for word in re.findall(r"[^\W_]+", text)] for text in bare)
        return [re.compile(r"[\W_]{0,4}".join(words)) for words in texts if words]

    def _entries(self, digest: Callable[[str], str]) -> list[_Entry]:
        return [(digest(text[:_PREFIX]), len(text), _weight(text), digest(text)) for text in self._named]

    def _index(self, entries: Iterable[_Entry]) -> None:
        self._sizes: dict[int, dict[str, set[tuple[int, int]]]] = defaultdict(dict)
        self._wanted: set[str] = set()
        for prefix, length, weight, whole in entries:
            self._sizes[min(length, _PREFIX)].setdefault(prefix, set()).add((length, weight))
            self._wanted.add(whole)

    def _matches(self, text: str) -> Iterator[tuple[Span, str]]:
        plain = _Folded(text)
        spaced = _Respelled(plain.text, _IDLE)
        spans = {spaced.original(*span): found for span, found in self._places(spaced.text)}
        if (joined := _Respelled(spaced.text, _IN_NUMBER)).text != spaced.text:
            numbers = ((span, found) for span, found in self._places(joined.text) if _LONG_NUMBER.search(found))
            spans |= {spaced.original(*joined.original(*span)): found for span, found in numbers}
        for (start, end), found in spans.items():
            if len(found) > _LONGEST_PHRASE or plain.is_whole(start, end, found):
                opens_area_code = (
                    plain.text[start - 1 : start] == "(" and ")" in plain.text[start : min(start + 6, end)]
                )
                yield plain.original(start - opens_area_code, end), self._named.get(found, found)

    def _places(self, text: str) -> Iterator[tuple[Span, str]]:
        """A long text may repeat itself, so it is weighed before it is compared, and its places do not overlap."""
        sums = cache(lambda: array("q", accumulate(map(ord, text), initial=0)))
        taken: dict[int, int] = {}  # by weight: where that text's last place ends
        for word in _WORD_START.finditer(text):
            start = word.start()
            for width, sizes in self._sizes.items():
                for length, weight in sizes.get(self._digest(text[start : start + width]), ()):
                    if (end := start + length) > len(text):
                        continue
                    if weight and (start < taken.get(weight, 0) or sums()[end] - sums()[start] != weight):
                        continue
                    if self._digest(found := text[start:end]) in self._wanted:
                        taken[weight] = end
                        yield (start, end), found


def _weight(text: str) -> int:
    """The sum of a long text's characters. It would give a short one away."""
    return sum(map(ord, text)) if len(text) > _LONGEST_PHRASE else 0


def _occurrences(part: str, text: str) -> Iterator[Span]:
    end = 0
    while (start := text.find(part, end)) >= 0:
        yield start, (end := start + len(part))


def _spellings(text: str) -> list[str]:
    """A folded text, with the forms of it that folding and unescaping do not reach."""
    spellings = [text]
    if "\\" in text:  # unescaping cannot tell how many backslashes there were
        spellings += [once := _in_json(text), _in_json(once)]
    joined = _IN_NUMBER.sub("", text)
    if _LONG_NUMBER.search(joined) and not _IP_ADDRESS.fullmatch(text):
        spellings.append(digits if (digits := joined.strip("(+) ")).isdigit() else joined)
        if phone := _PHONE.fullmatch(joined.lstrip("(")):  # as it is dialled from abroad, and at home
            spellings += [phone[1], f"0{phone[1]}"]
    return spellings


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _unescaped(escape: str) -> str:
    """Text is often escaped twice. JSON inside JSON doubles its backslashes, so any number of them counts as one."""
    if "[" in escape:
        return ""
    if escape[0] == "&":
        return html.unescape(html.unescape(escape))
    if escape[0] in "%+":
        return unquote_plus(escape)
    return "'" if escape[-1] == "'" else str(json.loads('"' + re.sub(r"\\+", r"\\", escape) + '"'))


def hasher(salt: str) -> Callable[[str], str]:
    return lambda text: hashlib.blake2s((salt + text).encode(errors="replace"), digest_size=10).hexdigest()
