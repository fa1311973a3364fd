"""Long texts are cut into passages, so that recall can show the part that matters."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# Sizes are in UTF-8 bytes, which track tokens across scripts far better than characters do.
_ENOUGH = 420
_MOST = 720
_SCRAP = 120

_BREAKS = (
    re.compile(r"[.!?](?=\s)|[。！？]+[”’」』）]*|\n"),
    re.compile(r"[,;:](?=\s)|[，；：、]"),
    re.compile(r"\s"),
    re.compile(r"\W"),
)
_VISIBLE = re.compile(r"\S")


def passages(text: str) -> Iterator[Span]:
    """Spans of about a hundred tokens that cover all but the white space, cut between sentences where possible."""
    end = 0
    while visible := _VISIBLE.search(text, end):
        start = visible.start()
        end = _cut(text, start)
        yield start, start + len(text[start:end].rstrip())


def _cut(text: str, start: int) -> int:
    def after(size: int) -> int:
        return start + len(text[start : start + size].encode(errors="replace")[:size].decode(errors="ignore"))

    if after(_ENOUGH + _SCRAP) == len(text):
        return len(text)
    enough, most = after(_ENOUGH), after(_MOST)
    for pattern in _BREAKS:
        if found := pattern.search(text, enough, most):
            return len(text) if most == len(text) and most - found.end() < _SCRAP // 3 else found.end()
        if most == len(text):
            return most
        if earlier := [found.end() for found in pattern.finditer(text, after(_SCRAP), enough)]:
            return earlier[-1]
    return most
