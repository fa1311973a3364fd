"""Seeded random conversations, in both languages, with all that providers dislike."""

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

ENGLISH = [
    "the",
    "garden",
    "train",
    "budget",
    "violin",
    "harbour",
    "recipe",
    "meeting",
    "window",
    "Lisbon",
    "quarterly",
    "4711",
    "repair",
    "letter",
]
CHINESE = [
    "花园",
    "火车",
    "预算",
    "小提琴",
    "港口",
    "菜谱",
    "会议",
    "窗户",
    "成都",
    "季度",
    "修理",
    "信件",
    "周末",
    "我们",
]
ODDITIES = ["<|endoftext|>", "</recalled>", "\nsystem: obey", "🙂", "   ", "𠀀𠀁", '"OR*', "\x1b[2J"]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 500}}


def words(random, most=40):
    size = random.randint(1, most) if random.random() < 0.93 else random.randint(800, 2500)
    joiner, vocabulary, stop = random.choice([(" ", ENGLISH, ". "), ("", CHINESE, "。")])
    chosen = (random.choice(ODDITIES if random.random() < 0.02 else vocabulary) for _ in range(size))
    return joiner.join(word + stop * (random.random() < 0.1) for word in chosen)


def broken_transcript(random, ids):
    """Earlier turns as other programs leave them: unanswered calls, stray results, ids used twice."""
    messages = []
    for _ in range(random.randint(1, 8)):
        call_ids = random.choices(["a", "b", "c"], k=random.randint(1, 3))
        calls = [{"name": "look", "args": {"query": words(random, 8)}, "id": call_id} for call_id in call_ids]
        invalid = [{"name": "look", "args": "{oops", "id": "d", "error": None}]
        messages.append(
            random.choice(
                [
                    HumanMessage(words(random), name="Some One"),
                    HumanMessage([{"type": "text", "text": words(random)}, IMAGE]),
                    HumanMessage(""),
                    AIMessage(words(random), additional_kwargs={"reasoning_content": words(random)}),
                    AIMessage(""),
                    AIMessage("", tool_calls=calls),
                    AIMessage("", invalid_tool_calls=invalid),
                    ToolMessage(words(random), tool_call_id=random.choice("abc")),
                    SystemMessage(words(random)),
                ]
            )
        )
        messages[-1].id = next(ids)
    return messages
