"""Chooses the passages that fit a budget, and writes them out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from turnkeep.recall.index import Index
from turnkeep.recall.query import ROLE_WORDS, Query
from turnkeep.recall.ranking import Ranked
from turnkeep.recall.scope import PAUSE_SECONDS
from turnkeep.recall.terms import index_terms
from turnkeep.results import Hit, Recall
from turnkeep.text import Count, block, quoted, sentences

_GAP = "…"
_FRAME_TOKENS = 8
_HEADING_TOKENS = 7
_GAP_TOKENS = 1
_SMALLEST_LINE = 5
_LONGEST_NAME = 40


class Pick(NamedTuple):
    key: int
    role: str
    name: str | None
    time: float
    score: float
    unit: int
    """Its message, as the index numbers them."""

    unit_before: int


class Shown(NamedTuple):
    hit: Hit
    pick: Pick
    is_last: bool
    """Whether its message ends with it."""

    remark: str = ""
    """Says which of its facts have ended."""


def picks(index: Index, ranked: Ranked, max_tokens: int, utc_offset: float, count: Count, *, dated: bool) -> list[Pick]:
    """Take passages, best first, while their stored sizes fit. The best is taken even if too large, to be cut later.

    A repeated text is shown where it ranks best and on the last day it was said, or on every day if dates are asked.
    """
    rows, speakers = ranked.rows, list(index.speakers)
    times, said_by, units = index.time.values[rows], index.speaker.values[rows], index.unit.values[rows]
    sizes = index.tokens.values[rows] + 2 * (index.parts.values[units] > 1)
    texts = (said_by << 32 | index.digest.values[rows]).tolist()
    days = ((times + utc_offset) // 86400).tolist()
    last_days = dict(sorted(zip(texts, days, strict=True))) if len(set(texts)) < len(texts) else {}
    labels: dict[int, int] = {}
    taken: dict[int, float] = {}
    headed: set[tuple[float, int]] = set()
    shown_units: set[int] = set()
    chosen: list[Pick] = []
    room, smallest = max_tokens - _FRAME_TOKENS, int(sizes.min(initial=max_tokens))
    for place, (size, speaker, text, day) in enumerate(zip(sizes.tolist(), said_by.tolist(), texts, days, strict=True)):
        if room < _SMALLEST_LINE or (chosen and room < smallest) or len(chosen) >= ranked.most:
            break
        if chosen and size > room:
            continue
        if text in taken and (day == taken[text] or not (dated or day == last_days[text])):
            continue
        if speaker not in labels:
            labels[speaker] = count(f"{speaker_label(*speakers[speaker])}:")
        row, unit = rows[place], int(units[place])
        before, heading = int(index.before.values[unit]), (day, int(index.thread.values[row]))
        if heading not in headed:
            size += _HEADING_TOKENS
        elif unit not in shown_units:  # it opens a gap, leaves one as it was, or closes one
            size += _GAP_TOKENS * (1 - len(shown_units & {before, int(index.after.values[unit])}))
        size += labels[speaker]
        if size <= room or not chosen:
            room -= size
            taken[text] = max(day, taken.get(text, day))
            headed.add(heading)
            shown_units.add(unit)
            key, time, score = int(index.key.values[row]), float(times[place]), float(ranked.scores[place])
            role, name = speakers[speaker]
            chosen.append(Pick(key, role, name, time, score, unit, before))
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
        kept = _repacked(kept, used, max_tokens, count)
    return Recall()


def _repacked(shown: list[Shown], used: int, max_tokens: int, count: Count) -> list[Shown]:
    """Choose again by the real counts, from passages that took `used` tokens. The best stays, and at least one goes."""
    sizes = [count(each.hit.text) for each in shown]
    framing = (used - sum(sizes)) / len(shown)
    kept, room = shown[:1], max_tokens - sizes[0] - framing
    for each, size in zip(shown[1:], sizes[1:], strict=True):
        if size + framing <= room:
            kept.append(each)
            room -= size + framing
    return kept[: len(shown) - 1]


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
        return Shown(cut, whole.pick, whole.is_last and stop == len(hit.text), whole.remark)

    sentence = max(sentences(hit.text), key=worth)
    start = hit.text.index(sentence)
    if fits(part(start, stop := start + len(sentence))):
        return part(start, stop)
    start += sentence.index(max(sentence.split(), key=worth))
    while stop - start > 1 and not fits(part(start, stop)):
        stop = start + (stop - start) * 4 // 5
    return part(start, stop) if stop - start > 1 else None


def _rendered(shown: Sequence[Shown]) -> str:
    """Write the block, oldest first. A message is one line, with a mark where some of it is left out."""
    lines: list[str] = []
    previous: Shown | None = None
    for each in sorted(shown, key=lambda each: _place(each.hit)):
        hit = each.hit
        if previous and previous.pick.unit == each.pick.unit:
            skipped = hit.span[0] - previous.hit.span[1]  # up to a dozen characters are white space between passages
            lines[-1] = (lines[-1].removesuffix(_GAP) if skipped <= 12 else lines[-1]) + " " * (skipped > 0)
        else:
            if divider := _divider(previous, each):
                lines.append(divider)
            lines.append(f"{speaker_label(hit.role, hit.name)}: {_GAP * (hit.span[0] > 2)}")
        lines[-1] += hit.text + _GAP * (not each.is_last) + each.remark
        previous = each
    return block("recalled", [quoted(line) for line in lines])  # whole lines, as a tag could straddle two passages


def _divider(previous: Shown | None, following: Shown) -> str | None:
    """The line that goes between two messages, unless the second came straight after the first."""
    when = following.hit.created_at
    if previous is None or previous.hit.created_at.date() != when.date():
        return when.date().isoformat()
    if previous.hit.thread_id != following.hit.thread_id:
        return f"{when:%H:%M}, another conversation"
    if following.pick.time - previous.pick.time > PAUSE_SECONDS:
        return f"{when:%H:%M}, later"
    return None if following.pick.unit_before == previous.pick.unit else _GAP


def _place(hit: Hit) -> tuple[float, str, int, int]:
    return hit.created_at.timestamp(), hit.kind, hit.key, hit.span[0]
