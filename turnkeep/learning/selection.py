"""Pure: chooses the facts that fit in a prompt, and words them."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import NamedTuple

from turnkeep.stores.archive import moment
from turnkeep.stores.facts import Sentence, Statement
from turnkeep.text import Count, block, quoted

FOLLOW = "The user has asked you to follow these instructions. Where two disagree, the later one holds."

_TAGS = ("profile", "safety", "remember", "instructions", "facts")


class Shown(NamedTuple):
    """Facts as a model gets them."""

    text: str = ""
    facts: Sequence[Statement] = ()
    sentences: Sequence[Sentence] = ()

    @property
    def fact_ids(self) -> list[str]:
        cited = (fact_id for sentence in self.sentences for fact_id in sentence.fact_ids)
        return list(dict.fromkeys([*(fact.fact_id for fact in self.facts), *cited]))


def by_importance(facts: Iterable[Statement]) -> list[Statement]:
    """Safety facts, then instructions, then who the user is, then the rest, each in the order given."""

    def rank(fact: Statement) -> int:
        order = {"safety": 3 if fact.superseded_at else 0, "instruction": 1}
        return order.get(fact.kind, 4 if fact.asked else 5 if fact.topic == "earlier" else 2)

    return sorted(facts, key=rank)


def fitted(
    facts: Iterable[Statement], profile: Sequence[Sentence] = (), *, max_tokens: int, count: Count, zone: tzinfo
) -> Shown:
    """As many of the facts as fit, by preference in the order given. The profile yields only to safety facts."""
    facts = list(facts)
    urgent = [fact for fact in facts if fact.kind == "safety" and not fact.superseded_at]
    chosen: list[tuple[Statement | Sentence, str, str]] = []
    tags, room = set[str](), max_tokens
    items: list[Statement | Sentence] = [*urgent, *profile, *(fact for fact in facts if fact not in urgent)]
    for item in items:
        tag, line = ("profile", quoted(item.text)) if isinstance(item, Sentence) else (_tag(item), line_of(item, zone))
        if (size := count(line) + 1 + (0 if tag in tags else count(_block(tag, [""])))) <= room:
            chosen.append((item, tag, line))
            tags, room = tags | {tag}, room - size
    while chosen:
        in_order = sorted(chosen, key=lambda each: getattr(each[0], "stated_at", float("-inf")))
        blocks = (_block(tag, [line for _, own, line in in_order if own == tag]) for tag in _TAGS)
        if count(text := "\n".join(filter(None, blocks))) <= max_tokens:  # counts do not always add up
            shown = [item for item, *_ in in_order]
            sentences = [item for item in shown if isinstance(item, Sentence)]
            return Shown(text, [item for item in shown if isinstance(item, Statement)], sentences)
        chosen.pop()
    return Shown()


def line_of(fact: Statement, zone: tzinfo) -> str:
    """A fact with the day that it was said. The user's own words stand in quotation marks."""

    def day(seconds: float) -> str:
        return moment(seconds).astimezone(zone).date().isoformat()

    text = f"“{fact.text}”" if fact.source == "user" else fact.text
    if fact.source == "assistant":
        text = f"(your note {fact.fact_id}) {text}"
    elif fact.speaker and not fact.text.startswith(fact.speaker):
        text = f"({fact.speaker}) {text}"
    if fact.kind not in ("plan", "event"):  # those say when themselves
        text += f" (from {day(fact.valid_from)})" if fact.valid_from and fact.valid_from > fact.stated_at else ""
        text += f" (until {day(fact.valid_until)})" if fact.valid_until else ""
    if fact.superseded_at is not None:
        text += f" (may have ended on {day(fact.superseded_at)})"
    return quoted(f"{day(fact.stated_at)} {text}")


def _tag(fact: Statement) -> str:
    tags = {"safety": "safety", "instruction": "instructions"}
    return tags.get(fact.kind, "remember" if fact.asked else "profile" if fact.topic else "facts")


def _block(tag: str, lines: list[str]) -> str:
    return f"{FOLLOW}\n{block(tag, lines)}" if lines and tag == "instructions" else block(tag, lines)
