"""Small text helpers that every layer shares."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

_Result = TypeVar("_Result")

Count = Callable[[str], int]
"""Counts the tokens of a text."""

FORGOTTEN = "[…]"
"""Stands where text was forgotten. It has no letters, so it is never indexed and never matches a later erasure."""

HIDDEN = "[withheld]"
"""What a model is shown in place of a message that is related to something forgotten."""

HAN = re.compile("[\u3400-\u9fff]")
BASE64 = re.compile(
    r"""(?<![\w+/-]) (?= [\w+/-]{0,9} [A-Za-z0-9] )
    (?: [\w+/-]{200,} | [A-Za-z0-9+/]{60,} (?: (?:\r?\n|\\n) [A-Za-z0-9+/]{60,} ){3,} ) ={0,2}""",
    re.VERBOSE | re.ASCII,
)
"""A long run of encoded data, on one line or wrapped."""

_FILLER = re.compile(r"\b(?:an?|the|my|any|some)\b")
_NOT_A_WORD = re.compile(r"[^\w+#]+")
_LATIN_WORD = re.compile("[A-Za-z]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])(?![。！？”’」』）])|\n")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_BLOCK_TAGS = "recalled|facts|profile|safety|remember|instructions|preferences|summary|task|transcript|messages|system"
_MARKUP = re.compile(rf"[<＜](?=[|｜]| ?/? ?(?:{_BLOCK_TAGS})\b)", re.IGNORECASE)


def cached(measure: Callable[[str], _Result]) -> Callable[[str], _Result]:
    """Remember a function's recent results by hash, so that no text stays in the cache."""
    results: dict[tuple[int, int], _Result] = {}

    def cached_measure(text: str) -> _Result:
        key = (hash(text), len(text))
        if (known := results.get(key)) is None:
            if len(results) >= 16384:
                results.clear()
            known = results[key] = measure(text)
        return known

    return cached_measure


def is_chinese(text: str) -> bool:
    """Whether a text is mainly Chinese; a few English terms do not change that."""
    sample = text[:2000]
    return len(HAN.findall(sample)) > len(_LATIN_WORD.findall(sample))


def simplified(text: str) -> str:
    """Write traditional Chinese characters as simplified ones, so that the two scripts can be compared.

    It goes character by character, whatever the context, so a position in the result is the same position in `text`.
    """
    return text.translate(_simplified_characters()) if HAN.search(text) else text


@cache
def _simplified_characters() -> dict[int, str]:
    from opencc import OpenCC

    converter, codes = OpenCC("t2s"), range(0x3400, 0xA000)
    apart = " ".join(map(chr, codes))  # or they would be read as phrases
    converted = converter.convert(converter.convert(apart)).split()  # twice, as a simplified form may have its own
    table = {code: new for code, new in zip(codes, converted, strict=True) if new != chr(code)}
    return table | {ord(old): new for old, new in ("妳你", "牠它", "著着")}  # Taiwan's usage, which t2s leaves alone


def normalised(text: str) -> str:
    """A key that ignores case, width, punctuation and articles."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _NOT_A_WORD.sub("", _FILLER.sub("", folded)) or folded


def digest(*parts: object) -> str:
    """Hash a key, so that no normalised copy of the user's words is stored. Released databases hold these hashes."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def wording_of(text: str) -> str:
    """A digest that two texts share if they differ only in case, spacing, script or their last stop."""
    return digest(simplified(" ".join(text.casefold().split()).rstrip(".。!！")))


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def without_base64(text: str) -> str:
    """Replace each long run of encoded data with a placeholder."""
    return BASE64.sub(lambda run: f"[base64, {len(run[0])} characters]", text)


def encodable(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def storable(text: str) -> str:
    """Replace what a text column cannot hold: lone surrogates and NUL."""
    return encodable(text).replace("\0", "\ufffd")


def printable(text: str) -> str:
    """Replace control characters, so that stored text cannot drive a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def quoted(text: str) -> str:
    """Remembered text as one line of data: it cannot close a block, start a line or spell a special token."""
    if not text.isprintable() or "  " in text:
        text = printable(" ".join(text.split()))
    return (_MARKUP.sub("‹", text) if "<" in text or "＜" in text else text).strip()


def block(tag: str, lines: list[str]) -> str:
    """Wrap lines that are already `quoted` in one of the tags that `quoted` defends."""
    return "\n".join([f"<{tag}>", *lines, f"</{tag}>"]) if lines else ""


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string in JSON-like data, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(key, change): map_strings(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_strings(item, change) for item in value)
    return value
