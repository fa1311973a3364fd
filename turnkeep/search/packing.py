"""Choosing the passages that fit a budget, and writing them out."""

from collections.abc import Sequence
from datetime import date

from turnkeep.search.results import Hit
from turnkeep.text import block, quoted

FRAME_TOKENS = 8
HEADING_TOKENS = 7
GAP = "…"

_ROLE_WORDS = ("user", "human", "assistant", "ai", "tool", "system", "developer", "summary")
_LONGEST_NAME = 40


def speaker_label(role: str, name: str | None) -> str:
    """A name stands in for the role, unless it would pose as one."""
    shown = quoted((name or "").replace(":", " ").replace("：", " "))[:_LONGEST_NAME].strip()
    if not shown or shown.casefold() in _ROLE_WORDS:
        return role
    return f"tool {shown}" if role == "tool" else shown


def rendered(hits: Sequence[Hit], unfinished: set[Hit]) -> str:
    """Oldest first, under a heading for each day. A message is one line, with a mark wherever some of it is left out."""
    lines: list[str] = []
    day: date | None = None
    previous: Hit | None = None
    for hit in sorted(hits, key=lambda hit: (hit.created_at.timestamp(), hit.kind, hit.key, hit.span)):
        if hit.created_at.date() != day:
            day = hit.created_at.date()
            lines.append(day.isoformat())
        if previous and (previous.kind, previous.key) == (hit.kind, hit.key):
            adjoins = hit.span[0] - previous.span[1] <= 2
            lines[-1] = f"{lines[-1].removesuffix(GAP) if adjoins else lines[-1]} "
        else:
            lines.append(f"{speaker_label(hit.role, hit.name)}: {GAP * (hit.span[0] > 2)}")
        lines[-1] += hit.text + GAP * (hit in unfinished)
        previous = hit
    return block("recalled", [quoted(line) for line in lines])  # whole lines, as a tag could straddle two passages
