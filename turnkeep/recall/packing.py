"""Chooses the passages that fit a budget, and writes them out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from turnkeep.recall.index import Index
from turnkeep.recall.query import ROLE_WORDS, Query
from turnkeep.recall.ranking import Ranked
from turnkeep.recall.terms import index_terms
from turnkeep.results import Hit, Recall
from turnkeep.text import Count, block, quoted, sentences

_GAP = "…"
_FRAME_TOKENS = 8
_HEADING_TOKENS = 7
_SMALLEST_LINE = 5
_LONGEST_NAME = 40


class Pick(NamedTuple):
    key: int
    role: str
    name: str | None
    time: float
    score: float
    tokens: int


class Shown(NamedTuple):
    hit: Hit
    tokens: int
    is_last: bool
    """Whether its message ends with it."""


def picks(index: Index, ranked: Ranked, max_tokens: int, utc_offset: float, count: Count, *, dated: bool) -> list[Pick]:
    """Take passages, best first, while their stored sizes fit. The best is taken even if too large, to be cut later.

    A repeated text is shown where it ranks best and on the last day it was said, or on every day if dates are asked.
    """
    rows, speakers = ranked.rows, list(index.speakers)
    times, said_by = index.time.values[rows], index.speaker.values[rows]
    sizes = index.tokens.values[rows] + 2 * (index.parts.values[index.unit.values[rows]] > 1)
    texts = (said_by << 32 | index.digest.values[rows]).tolist()
    days = ((times + utc_offset) // 86400).tolist()
    last_days = dict(sorted(zip(texts, days, strict=True))) if len(set(texts)) < len(texts) else {}
    labels: dict[int, int] = {}
    taken: dict[int, float] = {}
    headed: set[float] = set()
    chosen: list[Pick] = []
    room, smallest = max_tokens - _FRAME_TOKENS, int(sizes.min(initial=max_tokens))
    for place, (size, speaker, text, day) in enumerate(zip(sizes.tolist(), said_by.tolist(), texts, days, strict=True)):
        if room < _SMALLEST_LINE or (chosen and room < smallest):
            break
        if chosen and size > room:
            continue
        if text in taken and (day == taken[text] or not (dated or day == last_days[text])):
            continue
        if speaker not in labels:
            labels[speaker] = count(f"{speaker_label(*speakers[speaker])}:")
        size += labels[speaker] + _HEADING_TOKENS * (day not in headed)
        if size <= room or not chosen:
            room -= size
            taken[text] = max(day, taken.get(text, day))
            headed.add(day)
            key = int(index.key.values[rows[place]])
            role, name = speakers[speaker]
            chosen.append(Pick(key, role, name, float(times[place]), float(ranked.scores[place]), size))
    return chosen


def fitted(shown: Sequence[Shown], query: Query, max_tokens: int, count: Count) -> Recall:
    """Write the block for some passages, dropping the worst until it fits by `count`."""
    kept = list(shown)
    while kept:
        text = _rendered(kept)
        if (used := count(text)) <= max_tokens:
            return Recall(text, tuple(each.hit for each in kept))
        if len(kept) == 1:
            part = _best_part(kept[0], query, lambda part: count(_rendered([part])) <= max_tokens)
            return Recall(_rendered([part]), (part.hit,)) if part else Recall()
        excess = sum(each.tokens for each in kept) * (1 - max_tokens / used)
        while excess > 0 and len(kept) > 1:
            excess -= kept.pop().tokens
    return Recall()


def speaker_label(role: str, name: str | None) -> str:
    """A name stands in for the role, unless it would pose as one."""
    shown = quoted(name.replace(":", " ").replace("：", " "))[:_LONGEST_NAME].strip() if name else ""
    if not shown or shown.casefold() in ROLE_WORDS:
        return role
    return f"tool {shown}" if role == "tool" else shown


def _best_part(whole: Shown, query: Query, fits: Callable[[Shown], bool]) -> Shown | None:
    """As much as fits of a passage, from the sentence that matches best; or from its best word, if that is too long."""
    hit = whole.hit

    def worth(text: str) -> float:
        return sum(query.weights.get(term, 0) for term in set(index_terms(text)))

    def part(start: int, stop: int) -> Shown:
        cut = replace(hit, text=hit.text[start:stop], span=(hit.span[0] + start, hit.span[0] + stop))
        return Shown(cut, whole.tokens, whole.is_last and stop == len(hit.text))

    sentence = max(sentences(hit.text), key=worth)
    start = hit.text.index(sentence)
    if fits(part(start, stop := start + len(sentence))):
        return part(start, stop)
    start += sentence.index(max(sentence.split(), key=worth))
    while stop - start > 1 and not fits(part(start, stop)):
        stop = start + (stop - start) * 4 // 5
    return part(start, stop) if stop - start > 1 else None


def _rendered(shown: Sequence[Shown]) -> str:
    """Oldest first, under a heading for each day. A message is one line, with a mark where some of it is left out."""
    lines: list[str] = []
    day: date | None = None
    previous: Hit | None = None
    for hit, _, is_last in sorted(shown, key=lambda each: _place(each.hit)):
        if hit.created_at.date() != day:
            day = hit.created_at.date()
            lines.append(day.isoformat())
        if previous and (previous.kind, previous.key) == (hit.kind, hit.key):
            skipped = hit.span[0] - previous.span[1]  # up to a dozen characters are white space between passages
            lines[-1] = (lines[-1].removesuffix(_GAP) if skipped <= 12 else lines[-1]) + " " * (skipped > 0)
        else:
            lines.append(f"{speaker_label(hit.role, hit.name)}: {_GAP * (hit.span[0] > 2)}")
        lines[-1] += hit.text if is_last else hit.text + _GAP
        previous = hit
    return block("recalled", [quoted(line) for line in lines])  # whole lines, as a tag could straddle two passages


def _place(hit: Hit) -> tuple[float, str, int, int]:
    return hit.created_at.timestamp(), hit.kind, hit.key, hit.span[0]
