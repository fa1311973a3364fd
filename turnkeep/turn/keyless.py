"""The reply when no model is set: the turn's facts and passages, quoted with their dates."""

from collections.abc import Sequence
from datetime import tzinfo

from langchain_core.messages import AIMessage

from turnkeep.messages import ONLY_QUOTES
from turnkeep.results import Hit
from turnkeep.stores.archive import moment
from turnkeep.stores.facts import Statement
from turnkeep.text import is_chinese

_MOST_PASSAGES, _MOST_FACTS = 5, 12

_FOUND = ("I remember this:", "我记得这些：")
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


def quotations(facts: Sequence[Statement], hits: Sequence[Hit], zone: tzinfo) -> list[str]:
    """A line for each passage that is no question, and for each fact that no passage says, oldest first."""
    said = [(hit.created_at, hit.text) for hit in hits if not hit.text.endswith(("?", "？"))][:_MOST_PASSAGES]
    current = [fact for fact in facts if not fact.superseded_at and not any(fact.text in text for _, text in said)]
    said += [(moment(fact.stated_at), fact.text) for fact in current[:_MOST_FACTS]]
    return [f"- {at.astimezone(zone):%Y-%m-%d} “{' '.join(text.split())}”" for at, text in sorted(said)]


def keyless_reply(question: str, lines: Sequence[str], *, with_notice: bool) -> AIMessage:
    """Make a reply of `quotations`, marked so that it is never remembered in its turn."""
    chinese = is_chinese(question)
    text = "\n".join([_FOUND[chinese], *lines]) if lines else _NOTHING[chinese]
    return AIMessage(text + f"\n\n{_NO_MODEL[chinese]}" * with_notice, response_metadata={ONLY_QUOTES: True})
