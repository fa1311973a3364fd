"""The reply when no model is set: what is remembered, quoted with its date."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo

from langchain_core.messages import AIMessage

from turnkeep.learning.checks import is_statement
from turnkeep.learning.facts import normalised
from turnkeep.learning.own_words import holds_secret
from turnkeep.learning.rules.clauses import is_question
from turnkeep.learning.rules.frames import is_framed
from turnkeep.learning.rules.reader import is_understood
from turnkeep.learning.selection import Dated, Known
from turnkeep.messages import ONLY_QUOTES
from turnkeep.results import Hit
from turnkeep.text import is_chinese, sentences

MOST_QUOTES = 5
MOST_PROFILE_LINES = 12

_FOUND = ("I remember this:", "我记得这些：")
_PROFILE = ("This is what I know about you:", "关于你，我知道这些：")
_LATELY = ("You said this lately:", "你最近说过：")
_LEARNED = ("I will remember this:", "我记下了：")
_OUTDATED = (" (no longer true{})", "（已不成立{}）")
_SAVED = ("Your message is saved.", "你的这条消息已保存。")
_NOTHING = (
    "I have nothing in memory about that yet. Your message is saved.",
    "我还没有相关的记忆。你的这条消息已保存。",
)
_NO_MODEL = (
    "(No model is set, so I can only quote from memory. To get answers, set OPENAI_API_KEY, "
    "and for another provider OPENAI_BASE_URL and MODEL_NAME, in the environment or in .env.)",
    "（尚未设置模型，所以我只能引用记忆。如需回答，请在环境变量或 .env 中设置 OPENAI_API_KEY；"
    "使用其他服务商时，再设置 OPENAI_BASE_URL 和 MODEL_NAME。）",
)


def remembered_text(
    question: str,
    known: Known,
    hits: Sequence[Hit],
    outdated: Sequence[tuple[int, str]],
    zone: tzinfo,
    lately: Sequence[Dated] = (),
) -> str:
    """Quote the facts and passages that bear on a question. Where no fact does, add what is known about the user.

    A message that states facts and asks nothing gets those facts back. `outdated` holds the words that are no longer
    true, each with its message's key. `lately` holds the user's last messages, in case the answer is in other words.
    """
    chinese = is_chinese(question)
    passages = [(hit, (hit.created_at, said)) for hit in hits if (said := _without_questions(hit.text))]
    statements = [line for _, line in passages]
    remarks = {
        line: _remark(line[1], [quote for key, quote in outdated if (hit.kind, hit.key) == ("message", key)], chinese)
        for hit, line in passages
    }

    def section(heading: tuple[str, str], lines: Iterable[Dated]) -> str:
        quotes = (f"- {at.astimezone(zone):%Y-%m-%d} “{text}”{remarks.get((at, text), '')}" for at, text in lines)
        return "\n".join([heading[chinese], *quotes])

    if known.just_learned and is_understood(question) and not any(map(is_question, sentences(question))):
        return section(_LEARNED, _distinct(list(reversed(known.just_learned))))
    found = _distinct([*known.answers[:MOST_QUOTES], *statements[:MOST_QUOTES]])
    if known.is_profile_asked and known.profile:
        found = []
    unsure = not (found and known.answers)
    profile = _distinct(known.profile[:MOST_PROFILE_LINES], beside=found) if unsure else []
    told = [(at, said) for at, text in lately if (said := _without_questions(text)) and _may_tell_of_user(said)]
    told = _distinct(told, beside=[*found, *profile])[:MOST_QUOTES]
    parts = ((_FOUND, found), (_PROFILE, profile), (_LATELY, told))
    if not (sections := [section(heading, sorted(lines)) for heading, lines in parts if lines]):
        return _NOTHING[chinese]
    return "\n\n".join(sections if found or known.is_unanswered else [_SAVED[chinese], *sections])


def keyless_reply(question: str, text: str, *, with_notice: bool) -> AIMessage:
    """Make a reply of `remembered_text`, marked so that it is never remembered in its turn."""
    notice = f"\n\n{_NO_MODEL[is_chinese(question)]}" if with_notice else ""
    return AIMessage(text + notice, response_metadata={ONLY_QUOTES: True})


def _remark(passage: str, outdated: list[str], chinese: bool) -> str:
    """Say that a passage is no longer true, or which of its words are not."""
    if not (quotes := [quote for quote in dict.fromkeys(outdated) if quote in passage]):
        return ""
    is_whole = normalised("".join(quotes)) == normalised(passage)
    return _OUTDATED[chinese].format("" if is_whole else ": " + ", ".join(f"“{quote}”" for quote in quotes))


def _without_questions(passage: str) -> str:
    """An earlier question answers nothing, though a sentence beside it may."""
    return " ".join(" ".join(sentence for sentence in sentences(passage) if not is_question(sentence)).split())


def _may_tell_of_user(text: str) -> bool:
    return is_statement(text, text) and not (is_framed(text) or holds_secret(text))


def _distinct(lines: list[Dated], beside: Iterable[Dated] = ()) -> list[Dated]:
    """Leave out each line that another one says in full, as a passage does the fact that came from it."""
    by_words = {normalised(text): (when, " ".join(text.split())) for when, text in reversed(lines)}
    shown = [normalised(text) for _, text in beside]
    return [
        line
        for words, line in by_words.items()
        if not any(words in other for other in (*shown, *(by_words.keys() - {words})))
    ]
