"""Which phrases of erased words count as an echo where a reply repeats them, and which are too ordinary to."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Self

from turnkeep.forgetting.matcher import Span, TextMatcher, folded
from turnkeep.learning.rules.reader import claim_of
from turnkeep.prompt.tokens import token_ids
from turnkeep.recall.terms import segmented, terms
from turnkeep.text import FORGOTTEN, HAN, sentences, simplified


class Kind(IntEnum):
    """The more ordinary a phrase is, the fewer the places where it is taken for an echo."""

    SECRET = 0
    """An email address, a long number, a key or a made-up code: anywhere, even in code."""
    DISTINCTIVE = 1
    """A sentence or a rare word: anywhere but in code."""
    VALUE = 2
    """What a fact says, such as Paris: in a sentence about the user."""
    PLAIN = 3
    """A name, a short number or a few common words: in the answer to the source, or to a question about the user."""
    ORDINARY = 4
    """Code and stock sentences: only in a word-for-word copy of the memory, such as a search result."""


Phrases = dict[str, Kind]

# The tokenizer numbers its 200,000 tokens roughly by frequency, so it serves as a list of common words.
_RARE = 100_000
_VOCABULARY = 200_000
_LONGEST_PHRASE = 2000
_STOCK_SENTENCE_WORDS = 7  # a model seldom writes a longer sentence twice by chance
_RUNS = {3: Kind.PLAIN, 5: Kind.DISTINCTIVE}  # by how many content words in a row

_ENDS = " .!?。！？，,；;：:"
_WORD = re.compile(r"[\u3400-\u9fff]+|[^\W\d_\u3400-\u9fff]+")
_CODE_WORD = re.compile(r"[A-Za-z0-9]+(?:[-_@.+][A-Za-z0-9]+)*")
_PHONE = re.compile(r"(?<![\d.])(?!\d{4}-\d\d-\d\d)\d{2,4}(?:[-) ]{1,2}\d{3,4}){2,4}(?!\d)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_YEAR = re.compile(r"(?:19|20)\d\d")
_CODE = re.compile(
    r"""```(?!(?:te?xt|plain\w*|markdown|md|json|ya?ml|csv)\b)\w+[ \t]*\n(?s:.*?)(?:```|\Z)
    | (?<![`\w])`(?![\w@!\#$%&*^?+-]+`)[^`\n]+`  # models put a lone name or code in backticks too
    | ^[ \t]*(?: import\ \w | from\ \S+\ import\  | def\ \w+\( | class\ \w+[:(] | \#!|\#include | \$\ \w | SELECT\s
        | (?:pip3?|npm|git|sudo|python3?)\ [-a-z] | (?:\w+\ )?[\w.\[\]]+\ ?[-+:]?=\ ?\S | [\w.]+\( ).*
    | ^(?=.*\w\().*[):;{]$(?<![a-z]\ \w\))""",
    re.MULTILINE | re.VERBOSE | re.ASCII,
)
_DATA_IN_CODE = re.compile(r""""[^"\n]*"|'[^'\n]*'|(?<=\s)(?:#|//) .*|(?<==) ?[\w@+-]+$""", re.MULTILINE)
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？\n]")
_ABOUT_THE_USER = re.compile(r"\b(?:you|your|yours|user)\b|[你妳您]|用[户戶]", re.IGNORECASE | re.ASCII)
_ASKS = re.compile(
    r"\b(?:what|whats|where|who|when|which|remind|remember|how (?:old|much|many))\b|什么|哪|谁|多[少大]|几|记得",
    re.ASCII,
)
_FIRST_PERSON = re.compile(r"\b(?:i|my|our|about me)\b|我", re.ASCII)


class _Word(NamedTuple):
    text: str
    start: int
    end: int


def phrases_of(text: str, *, own_words: bool = True) -> Phrases:
    """The phrases by which a text may be repeated. Replies resemble each other, so fewer count unless `own_words`."""
    text = text.replace(FORGOTTEN, "\n")
    found = [(sentence, Kind.ORDINARY) for sentence in sentences(text) if terms(sentence[:_LONGEST_PHRASE])]
    found += [(word, kind if kind is Kind.SECRET else Kind.ORDINARY) for word, kind in _codes(text)]
    for sentence in sentences(_CODE.sub("\n", text)):
        found += _in_sentence(sentence, own_words)
    return spelled(found)


def phrases_of_fact(text: str, quotes: Iterable[str]) -> Phrases:
    """A fact's wording, the words that stated it, and its value."""
    wordings = [wording for wording in (text, *quotes) if wording != FORGOTTEN]
    found = [item for wording in wordings for item in phrases_of(wording).items()]
    found += [(wording, Kind.DISTINCTIVE) for wording in wordings if len(_words(wording)) > 1]
    return combined([spelled(found), value_of_fact(text)])


def value_of_fact(text: str) -> Phrases:
    """What a fact says: failing a named value, its rarest word."""
    value = claim_of(text, text).named or max((word.text for word in _content(text)), key=_rarity, default="")
    return spelled((form, Kind.VALUE) for form in _forms(value))


def spelled(phrases: Iterable[tuple[str, Kind]]) -> Phrases:
    """Phrases as the matcher spells them."""
    spellings = ((folded(text.strip(_ENDS)), kind) for text, kind in phrases)
    return combined({phrase: kind} for phrase, kind in spellings if 1 < len(phrase) <= _LONGEST_PHRASE)


def combined(groups: Iterable[Mapping[str, Kind]]) -> Phrases:
    """Each phrase once, of its most telling kind."""
    kinds: Phrases = {}
    for group in groups:
        kinds |= {phrase: min(kind, kinds.get(phrase, kind)) for phrase, kind in group.items()}
    return kinds


def asks_about_the_user(question: str) -> bool:
    """Whether a message ends in a question such as "Where do I live?", whose answer comes from memory."""
    last = simplified("".join(sentences(question[-_LONGEST_PHRASE:])[-1:])).lower()
    return bool(_ASKS.search(last) and _FIRST_PERSON.search(last))


def personal_topics(message: str) -> set[str]:
    """The search terms of a message in which the user speaks of themselves, as in "A gift for my daughter?"."""
    end = simplified(message[-_LONGEST_PHRASE:]).lower()
    return set(terms(end)) if _FIRST_PERSON.search(end) else set()


def promoted(kind: Kind) -> Kind:
    """A phrase's kind in a place where even ordinary words are no coincidence."""
    return kind if kind is Kind.ORDINARY else min(kind, Kind.DISTINCTIVE)


def words_only_in(text: str, others: Iterable[str]) -> list[str]:
    """The content words of a text that none of the others has."""
    taken = {term for other in others for term in terms(other)}
    words = [*(word.text for word in _content(text)), *(word for word, _ in _codes(text))]
    return [word for word in words if taken.isdisjoint(terms(word))]


@dataclass(frozen=True)
class Echoes:
    """Finds phrases where they count as echoes."""

    anywhere: TextMatcher = field(default_factory=TextMatcher)
    in_prose: TextMatcher = field(default_factory=TextMatcher)
    about_the_user: TextMatcher = field(default_factory=TextMatcher)

    @classmethod
    def of(cls, phrases: Mapping[str, Kind]) -> Self:
        def matcher(wanted: Kind) -> TextMatcher:
            return TextMatcher(phrase for phrase, kind in phrases.items() if kind is wanted)

        return cls(matcher(Kind.SECRET), matcher(Kind.DISTINCTIVE), matcher(Kind.VALUE))

    def __bool__(self) -> bool:
        return bool(self.anywhere or self.in_prose or self.about_the_user)

    def spans(self, text: str) -> list[Span]:
        matches = list(self.in_prose.matches(text))
        if values := list(self.about_the_user.matches(text)):
            edges = [0, *(end.end() for end in _SENTENCE_END.finditer(text)), len(text)]
            personal = {bisect_right(edges, found.start()) for found in _ABOUT_THE_USER.finditer(text)}
            matches += [(span, phrase) for span, phrase in values if bisect_right(edges, span[0]) in personal]
        edges = _code_edges(text) if matches else []
        # A name that the code needs, such as a library's, is no secret in the prose around it either.
        in_code = {each for span, each in matches if bisect_right(edges, span[0]) % 2 and not _is_quoted(text, *span)}
        return self.anywhere.spans(text) + [span for span, phrase in matches if phrase not in in_code]

    def sealed(self) -> list[Any]:
        return [matcher.sealed() for matcher in (self.anywhere, self.in_prose, self.about_the_user)]

    @classmethod
    def unsealed(cls, sealed: Iterable[Any]) -> Self:
        return cls(*map(TextMatcher.unsealed, sealed))


def _is_quoted(text: str, start: int, end: int) -> bool:
    """Whether backticks only set off these very words, such as a passphrase, and they are no command."""
    return text[start - 1 : start] == text[end : end + 1] == "`" and not _CODE.match(text[start:end])


def _code_edges(text: str) -> list[int]:
    """Where code starts and stops, in turn. Its strings, comments and plain values are data, not code."""
    edges = []
    for code in _CODE.finditer(text):
        data = _DATA_IN_CODE.finditer(text, *code.span())
        edges += [code.start(), *(edge for each in data for edge in each.span()), code.end()]
    return edges


def _in_sentence(sentence: str, own_words: bool) -> Iterator[tuple[str, Kind]]:
    content = _content(sentence)
    marked = list(_codes(sentence))
    for word in content:
        if _rarity(word.text) >= (_RARE if own_words else _VOCABULARY):
            marked += [(form, Kind.DISTINCTIVE) for form in _forms(word.text)]
        elif (word.start and word.text[0].isupper()) or (own_words and _is_chinese_name(word.text)):
            marked.append((word.text, Kind.PLAIN))
    yield from marked
    if content and len(_words(sentence)) > 2:
        if own_words or len(content) > _STOCK_SENTENCE_WORDS or any(kind <= Kind.DISTINCTIVE for _, kind in marked):
            yield sentence, Kind.DISTINCTIVE
        elif len(content) > 2:
            yield sentence, Kind.PLAIN
    for size, kind in _RUNS.items() if own_words else ():
        for first, last in zip(content, content[size - 1 :], strict=False):
            yield sentence[first.start : last.end], kind


def _codes(text: str) -> Iterator[tuple[str, Kind]]:
    """The numbers, addresses and words with digits in a text."""
    yield from ((number, Kind.SECRET) for number in _PHONE.findall(text))
    for word in _CODE_WORD.findall(text):
        if "@" in word:
            yield word, Kind.SECRET
        elif len(word) > 3 and any(map(str.isdigit, word)) and not _YEAR.fullmatch(word):
            yield word, _kind_of_code(word)


def _kind_of_code(word: str) -> Kind:
    """sha256 and python3 are two tokens, and ed25519 is three. A code that somebody made up mostly takes more."""
    digits, tokens = sum(map(str.isdigit, word)), len(token_ids(f" {word}"))
    if word.endswith("000") or "." in word or _DATE.match(word):  # a round number, a version or a date
        return Kind.PLAIN
    if word.isdigit():
        return Kind.SECRET if digits > 8 else Kind.DISTINCTIVE if digits > 5 else Kind.PLAIN
    if digits > 5 or (digits > 2 and tokens > 3 and (word.isalnum() or len(word) > 15)):
        return Kind.SECRET
    return Kind.DISTINCTIVE if tokens > 2 else Kind.PLAIN


def _words(text: str) -> list[_Word]:
    words = []
    for run in _WORD.finditer(text):
        start = run.start()
        if not (text[start - 1 : start].isdigit() or text[run.end() : run.end() + 1].isdigit()) or HAN.match(run[0]):
            for piece in segmented(simplified(run[0])) if HAN.match(run[0]) else [run[0]]:
                words.append(_Word(piece, start, start := start + len(piece)))
    return words


def _content(text: str) -> list[_Word]:
    return [word for word in _words(text) if _is_content(word.text)]


def _is_content(word: str) -> bool:
    return bool(terms(word)) and (len(word) > 1 or bool(HAN.match(word)))


def _rarity(word: str) -> int:
    """A word's place in the tokenizer's vocabulary, or more than any place if it has none."""
    if HAN.match(word):  # an everyday word of two characters may take as many as three tokens
        return _VOCABULARY if (size := len(token_ids(word))) > 2 and len(word) > 2 else size
    spellings = (token_ids(f" {spelling}") for spelling in (word, word.lower(), word.title()))
    return min(tokens[0] if len(tokens) == 1 else _VOCABULARY for tokens in spellings)


def _is_chinese_name(word: str) -> bool:
    """Whether a word names a person, a place or an organisation."""
    import rjieba

    return bool(HAN.match(word)) and len(word) > 1 and rjieba.tag(word)[0][1] in ("nr", "ns", "nt")


def _forms(word: str) -> list[str]:
    """A word with its plural or singular."""
    if not (word.isascii() and word.isalpha() and word.islower() and len(word) > 3):
        return [word]
    return [word, word[:-1] if word.endswith("s") else f"{word}s"]
