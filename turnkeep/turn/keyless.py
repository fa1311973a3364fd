"""The reply when no model is set: what is remembered, quoted with its date."""

from collections.abc import Iterable
from datetime import tzinfo

from langchain_core.messages import AIMessage

from turnkeep.learning.facts import normalised
from turnkeep.learning.rules.clauses import is_question
from turnkeep.learning.selection import Dated, Known
from turnkeep.messages import ONLY_QUOTES
from turnkeep.text import is_chinese, sentences

MOST_QUOTES = 5
MOST_PROFILE_LINES = 12

_FOUND = ("I remember this:", "我记得这些：")
_PROFILE = ("This is what I know about you:", "关于你，我知道这些：")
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


def remembered_text(question: str, known: Known, passages: Iterable[Dated], zone: tzinfo) -> str:
    """Quote the facts and passages that bear on a question. Where no fact does, add what is known about the user."""
    chinese = is_chinese(question)
    statements = [(when, said) for when, text in passages if (said := _without_questions(text))]
    found = _distinct([*known.answers[:MOST_QUOTES], *statements[:MOST_QUOTES]])
    if known.is_profile_asked and known.profile:
        found = []
    unsure = not (found and known.answers)
    profile = _distinct(known.profile[:MOST_PROFILE_LINES], beside=found) if unsure else []
    if not (found or profile):
        return _NOTHING[chinese]
    sections = [
        "\n".join([heading[chinese], *(f"- {when.astimezone(zone):%Y-%m-%d} “{text}”" for when, text in sorted(lines))])
        for heading, lines in ((_FOUND, found), (_PROFILE, profile))
        if lines
    ]
    return "\n\n".join(sections if found or known.is_profile_asked else [_SAVED[chinese], *sections])


def keyless_reply(question: str, text: str, *, with_notice: bool) -> AIMessage:
    """Make a reply of `remembered_text`, marked so that it is never remembered in its turn."""
    notice = f"\n\n{_NO_MODEL[is_chinese(question)]}" if with_notice else ""
    return AIMessage(text + notice, response_metadata={ONLY_QUOTES: True})


def _without_questions(passage: str) -> str:
    """An earlier question answers nothing, though a sentence beside it may."""
    return " ".join(" ".join(sentence for sentence in sentences(passage) if not is_question(sentence)).split())


def _distinct(lines: list[Dated], beside: Iterable[Dated] = ()) -> list[Dated]:
    """Leave out each line that another one says in full, as a passage does the fact that came from it."""
    by_words = {normalised(text): (when, " ".join(text.split())) for when, text in reversed(lines)}
    shown = [normalised(text) for _, text in beside]
    return [
        line
        for words, line in by_words.items()
        if not any(words in other for other in (*shown, *(by_words.keys() - {words})))
    ]
