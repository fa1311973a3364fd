"""The reply when no model is set: what is remembered, quoted with its date."""

from collections.abc import Iterable
from datetime import datetime

from langchain_core.messages import AIMessage

from turnkeep.messages import ONLY_QUOTES
from turnkeep.text import is_chinese

MOST_QUOTES = 5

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


def quoting_reply(question: str, remembered: Iterable[tuple[datetime, str]], *, with_notice: bool) -> AIMessage:
    """`remembered` comes best first. Earlier questions are left out, since they answer nothing."""
    chinese = is_chinese(question)
    statements: dict[str, datetime] = {}
    for when, text in remembered:
        if not text.rstrip().endswith(("?", "？")):
            statements.setdefault(" ".join(text.split()), when)
    best = sorted(list(statements.items())[:MOST_QUOTES], key=lambda quote: quote[1])
    lines = [f"- {when:%Y-%m-%d} “{text}”" for text, when in best]
    reply = "\n".join([_FOUND[chinese], *lines]) if lines else _NOTHING[chinese]
    return AIMessage(
        f"{reply}\n\n{_NO_MODEL[chinese]}" if with_notice else reply, response_metadata={ONLY_QUOTES: True}
    )
