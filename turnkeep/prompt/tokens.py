"""Token counts for plain text, with no network."""

import gzip
import math
import re
import threading
from base64 import b64decode
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from importlib import resources
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from turnkeep.text import Count, cached

if TYPE_CHECKING:
    import tiktoken

SAFETY_MARGIN = 1.2
"""Applied to o200k counts for a model whose tokenizer is unknown."""

CLAUDE_MARGIN = 1.55
"""For Claude from Opus 4.7 on, whose tokenizer is reported to take 1.53 times as many."""

_LOADING = threading.Lock()
_SLICE = 20_000
# Both vocabularies always split between a letter and a following space or stop, so cutting there is exact.
_SAFE_CUT = re.compile(r"(?<=[^\W\d_])[ ,.，。]")
# And they always split after a line break, unless a space or a slash follows.
_LINE_BREAK = re.compile(r"\n(?=[^\s/])")
_TO_LAST_CUT = re.compile(f"(?s:.*)(?={_SAFE_CUT.pattern})")
_MOST_LINES = 200
_SHORT_LINE = 80
_KNOWS_CHINESE = re.compile("qwen|deepseek|glm|kimi|moonshot", re.IGNORECASE)
_EARLIER_CLAUDE = re.compile(r"claude-(?:instant|v?[23]|\w+-4(?![-.](?:[7-9]|\d\d)\b))")


class MediaRates(NamedTuple):
    """What a provider charges for pictures, in tokens."""

    image: int = 1445  # the most that OpenAI's tiling charges
    page: int = 1445
    """For the picture of a PDF's page, beside its words."""
    pixels_per_token: int | None = None
    """Where a smaller image costs less."""


_RATES: "WeakKeyDictionary[Count, MediaRates]" = WeakKeyDictionary()


def _encoding(name: str) -> "tiktoken.Encoding":
    with _LOADING:  # or a server's first requests would each load it, all at once
        return _loaded(name)


@cache
def _loaded(name: str) -> "tiktoken.Encoding":
    """Load a vocabulary from the package, where tiktoken itself would download it."""
    import tiktoken

    folder = resources.files("turnkeep.prompt") / "vocabularies"
    tokens = gzip.decompress((folder / f"{name}.tiktoken.gz").read_bytes()).split()[::2]  # lines of "token rank"
    ranks = {b64decode(token): rank for rank, token in enumerate(tokens)}
    pattern = (folder / f"{name}.pattern").read_text(encoding="ascii").strip()
    return tiktoken.Encoding(name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})


def _slices(text: str) -> Iterator[str]:
    """Split a long text where no token is cut in two. Tokenizers refuse or crash on very long input."""
    start = 0
    while len(text) - start > 2 * _SLICE:
        cut = _SAFE_CUT.search(text, start + _SLICE, start + 2 * _SLICE)
        end = cut.start() if cut else start + 2 * _SLICE
        yield text[start:end]
        start = end
    yield text[start:]


def count_tokens(text: str, encoding: str = "o200k_base") -> int:
    """The exact count, uncached. Special-token strings count as plain text."""
    encode = _encoding(encoding).encode_ordinary
    return len(encode(text)) if len(text) <= _SLICE else sum(len(encode(piece)) for piece in _slices(text))


def token_ids(word: str) -> list[int]:
    """A word's tokens in o200k, which numbers them roughly by frequency."""
    return list(_encoding("o200k_base").encode_ordinary(word[:_SLICE]))


@lru_cache(maxsize=64)
def counter_for(model_name: str | None) -> Count:
    """Exact for OpenAI's o200k and cl100k models; an estimate with a margin for any other."""
    from tiktoken.model import encoding_name_for_model

    try:
        encoding = encoding_name_for_model((model_name or "").removeprefix("openai/")).replace("harmony", "base")
    except KeyError:
        encoding = ""
    if encoding in ("o200k_base", "cl100k_base"):
        return exact_counter(encoding)
    name = (model_name or "").lower()
    count: Count = cached(_estimate if _KNOWS_CHINESE.search(name) else _cautious_estimate)
    if _EARLIER_CLAUDE.search(name):
        _RATES[count] = MediaRates(1600, 1600, 750)
    elif "claude" in name:
        count = cached(_claude_estimate)
        _RATES[count] = MediaRates(4784, 1600, 750)
    elif "gemini" in name:
        _RATES[count] = MediaRates(page=560)
    return count


def media_rates(count: Count) -> MediaRates:
    """The rates of the model that `counter_for` made a counter for, and OpenAI's for any other counter."""
    return _RATES[count] if count in _RATES else MediaRates()


def exact_counter(encoding: str = "o200k_base") -> Count:
    """Count like `count_tokens`, with one cache for each encoding."""
    return _by_line(encoding)


@cache
def _by_line(encoding: str) -> Count:
    """Count line by line, and cache the middle of each line: most lines recur in prompts, under other labels."""
    afresh = partial(count_tokens, encoding=encoding)
    of_middle = cached(afresh)

    @cached
    def of_line(line: str) -> int:
        if len(line) > _SHORT_LINE and (first := _SAFE_CUT.search(line)) and (last := _TO_LAST_CUT.match(line)):
            return of_middle(line[first.start() : last.end()]) + afresh(line[: first.start()] + line[last.end() :])
        return afresh(line)

    def of_text(text: str) -> int:
        *lines, rest = _LINE_BREAK.split(text, _MOST_LINES)
        return sum([of_line(f"{line}\n") for line in lines]) + of_line(rest)

    return cached(of_text)


def _claude_estimate(text: str) -> int:
    return max(math.ceil(exact_counter()(text) * CLAUDE_MARGIN), _cautious_estimate(text))


def _cautious_estimate(text: str) -> int:
    """Estimate for a model whose vocabulary may be old: cl100k takes far more tokens than o200k outside English."""
    return _estimate(text) if text.isascii() else max(_estimate(text), exact_counter("cl100k_base")(text))


def _estimate(text: str) -> int:
    """The o200k count with a margin. Many tokenizers spend a token on each digit, where o200k takes three."""
    tokens, digits = exact_counter()(text), sum(map(text.count, "0123456789"))
    return max(math.ceil(tokens * SAFETY_MARGIN), tokens + digits * 2 // 3)


def head(text: str, max_tokens: int, count: Count) -> str:
    """The longest start of a text that fits."""
    return text[: _fitting_length(text, max_tokens, count, from_end=False)]


def tail(text: str, max_tokens: int, count: Count) -> str:
    """The longest end of a text that fits."""
    return text[len(text) - _fitting_length(text, max_tokens, count, from_end=True) :]


def _fitting_length(text: str, max_tokens: int, count: Count, *, from_end: bool) -> int:
    low, high = 0, min(len(text), max(max_tokens, 0) * 12)  # prose never averages 12 characters a token
    middle = high
    while low < high:
        if count(text[-middle:] if from_end else text[:middle]) <= max_tokens:
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low
