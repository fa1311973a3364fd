"""Chooses the facts to show, in a prompt or in a reply made without a model, and words them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from turnkeep.learning.checks import evidence
from turnkeep.learning.facts import VITAL, in_time, normalised
from turnkeep.learning.rules.clauses import is_question
from turnkeep.learning.rules.grammar import compiled
from turnkeep.learning.rules.reader import claim_of
from turnkeep.stores.archive import moment
from turnkeep.stores.facts import Facts, Statement
from turnkeep.text import Count, block, quoted, simplified

_SHORTEST_LINE_TOKENS = 10
_MOST_CONSIDERED = 100
_TOPICS = {
    # The slots that answer a question which shares no word with its answer.
    "name surname nickname": r"\b(?:my name|call me|am I called)\b|我叫|名字|姓什么|[叫呼]我",
    "age birth birthday": r"\b(?:how old|age|born|birthday)\b|几岁|多大|多少岁|年[龄纪]|生日|出生",
    "home address dwelling": r"\b(?:liv(?:e|ing)|home|based|city|address)\b|住|家在哪|城市",
    "origin birthplace childhood": r"\b(?:from|home ?town|grow up)\b|哪里?的?人|老家|家乡|来自",
    "job employer workplace field studies major": (
        r"\b(?:do I do|for a living|job|work|profession|occupation|employer|company|study)\b"
        r"|工作|职业|上班|[做干](?:什么|啥|嘛)|公司|专业"
    ),
    "allergy health diet regimen": r"\b(?:allerg\w+|health|diet\w*|conditions?|eat)\b|过敏|忌口|能吃|身体|什么病",
    "has status": r"\b(?:pets?|kids|children|family|married)\b|宠物|养了?什么|孩子|家人|结婚",
    "like interest favourite plays": r"\b(?:hobb\w+|interests?|for fun|do I (?:like|enjoy|love))\b|爱好|兴趣|喜欢什么",
    "car": r"\b(?:car|drive|vehicle)\b|什么车",
}
_PERSONAL = r"\b(?:I|im|me|my|mine|myself|we|our|know|remember)\b|[我咱俺]|记得|记住"
_ALL_ABOUT_ME = (
    r"\b(?:who am I|about (?:me|myself)|(?:know|remember) me)\b"
    r"|我是谁|关于我|(?:了解|认识|记得|知道)我(?:吗|么|些?什么|多少|哪些)"
)

Dated = tuple[datetime, str]


class Known(NamedTuple):
    """What a reply without a model can say from facts."""

    answers: list[Dated]
    """The facts that bear on the question."""
    profile: list[Dated]
    """All that is known, the most important first. Empty unless the question may be about the user."""
    is_profile_asked: bool
    just_learned: Sequence[Dated] = ()
    """The facts that the message itself states."""
    is_unanswered: bool = False
    """It asks who the user is, or for a job, an age or the like that no fact gives."""


def facts_block(
    facts: Facts, partition: int, question: str, *, max_tokens: int, count: Count, zone: tzinfo, visible: str
) -> tuple[str, list[str]]:
    """Write the facts for a prompt, and return their ids too. One whose words are `visible` there is left out.

    Health and what the user asked to have remembered get room first, then what bears on the question, then the rest.
    """

    def lines(rows: list[Statement]) -> dict[Statement, str]:
        unseen = [row for row in rows if not (row.message and row.quote and row.quote in visible)]
        dates = {row: moment(row.stated_at).astimezone(zone).date() for row in unseen}
        return {row: f"{dates[row]} {quoted(text)}" for row, text in _worded(facts, unseen).items()}

    most = max(max_tokens, 0) // _SHORTEST_LINE_TOKENS + 1
    foremost = lines(rows := facts.foremost(partition, most))
    shown = _fitting(foremost, max_tokens, count, {})
    if len(rows) == most or len(shown) < len(foremost):
        bearing = lines(facts.bearing_on(partition, question, most))
        vital = {row: line for row, line in (bearing | foremost).items() if row.weight >= VITAL}
        shown = _fitting(vital, max_tokens, count, {})
        # Chance matches get half of what is left, so that they do not crowd out a name or a home.
        half = (max_tokens + count(_block(shown))) // 2
        best = dict([(row, line) for row, line in bearing.items() if row not in shown][:1])
        for candidates, room in ((best, max_tokens), (bearing, half), (foremost, max_tokens)):
            shown = _fitting(candidates, room, count, shown)
    while shown and count(_block(shown)) > max_tokens:  # counts do not always add up
        shown.popitem()
    return _block(shown), [row.fact_id for row in _in_order(shown)]


def known_for(
    facts: Facts, partition: int, question: str, asked_in: int, preferences: Iterable[tuple[str, str, datetime]]
) -> Known:
    """Find the facts and preferences that could answer a question. What its own message states is left out."""
    plain = simplified(question)
    slots = {slot for names, cue in _TOPICS.items() if compiled(cue).search(plain) for slot in names.split()}
    foremost = [row for row in facts.foremost(partition, _MOST_CONSIDERED) if row.message != asked_in]
    bearing = [row for row in facts.bearing_on(partition, question, _MOST_CONSIDERED) if row.message != asked_in]
    stated = [(moment(row.stated_at), row.text) for row in facts.made_in([asked_in])]
    on_topic = [row for row in foremost if slots and claim_of(row.text, "").slot.partition(":")[0] in slots]
    answers = list(dict.fromkeys(on_topic + bearing))
    dated = {row: (moment(row.stated_at), text) for row, text in _worded(facts, [*answers, *foremost]).items()}
    chosen = [(key, (when, f"{key}: {value}")) for key, value, when in preferences]
    asked_for = [line for key, line in chosen if key in slots or key.lower() in plain.lower()]
    nickname = [line for key, line in chosen if key == "nickname"]
    profile = [*nickname, *(dated[row] for row in foremost), *(line for _, line in chosen if line not in nickname)]
    is_personal = slots or compiled(_PERSONAL).search(plain)
    is_profile_asked = bool(compiled(_ALL_ABOUT_ME).search(plain))
    asks_of_self = bool(slots and compiled(_PERSONAL).search(plain)) and is_question(plain)
    return Known(
        asked_for + [dated[row] for row in answers],
        profile if is_personal else [],
        is_profile_asked,
        stated,
        is_profile_asked or (asks_of_self and not (asked_for or answers)),
    )


def _worded(facts: Facts, rows: list[Statement]) -> dict[Statement, str]:
    """Each fact with its speaker and, where a model worded it, with the user's own sentence."""
    keys = {row.message for row in rows if row.message and row.source in ("model", "")}
    messages = facts.texts_of(keys) if keys else {}
    worded = {}
    for row in rows:
        text = row.text if row.text.startswith(f"{row.speaker}:") or not row.speaker else f"{row.speaker}: {row.text}"
        if row.source == "assistant":
            text = f"(your note {row.fact_id}) {text}"
        elif row.message in messages and row.source != "user":
            sentence = evidence(row.quote, messages[row.message or 0])
            if normalised(sentence) != normalised(row.text) or sentence.endswith(("?", "？")):
                text = f"{text} (said: “{sentence}”)"
        worded[row] = text
    return worded


def _in_order(rows: Iterable[Statement]) -> list[Statement]:
    return sorted(rows, key=lambda row: (row.weight < VITAL, in_time(row)))


def _block(lines: Mapping[Statement, str]) -> str:
    return block("facts", [lines[row] for row in _in_order(lines)])


def _fitting(
    lines: Mapping[Statement, str], max_tokens: int, count: Count, taken: Mapping[Statement, str]
) -> dict[Statement, str]:
    """Add to the lines already taken as many as fit, by preference in the order given."""
    taken = dict(taken)
    room = max_tokens - count(block("facts", [""])) - sum(count(f"{line}\n") for line in taken.values())
    for row, line in lines.items():
        if row not in taken and (cost := count(f"{line}\n")) <= room:
            taken[row] = line
            room -= cost
    return taken
