"""What a turn recalls from an ordinary personal history, when the question is about it and when it is not."""

from pathlib import Path

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings

from tests.fakes import StrictModel
from turnkeep import Memory, Policy, build_graph
from turnkeep.models.local_embeddings import LocalEmbedder

THREADS = Path(__file__).with_name("personal_history.txt").read_text(encoding="utf-8").split("\n\n")
CHINESE = [
    "我上个月被裁员了",
    "我对青霉素过敏",
    "女儿九月上小学",
    "信用卡还欠四千块",
    "家里的狗总是咬东西",
    "我吃不了海鲜",
]
GENERAL = [
    "how do I reverse a list in python",
    "What is the boiling point of ethanol?",
    "How do I make a pivot table in Excel?",
    "Write a limerick about a volcano.",
    "Who invented the telephone?",
    "What is a good way to learn long division?",
    "乙醇的沸点是多少？",
    "怎么用Excel画折线图？",
    "唐朝是哪一年建立的？",
]


class Crowded(Embeddings):
    """The default model with every cosine pushed above 0.7, as the E5 and Ada models have them."""

    def __init__(self):
        self._model = LocalEmbedder()

    def embed_documents(self, texts):
        return np.pad(self._model.documents(texts), ((0, 0), (0, 1)), constant_values=1.7).tolist()

    def embed_query(self, text):
        return self.embed_documents([text])[0]


@pytest.fixture(
    scope="module",
    params=["keywords", *(pytest.param(name, marks=pytest.mark.download) for name in ("default", "crowded"))],
)
def remembered(request):
    embeddings = {"keywords": lambda: None, "default": LocalEmbedder, "crowded": Crowded}[request.param]()
    with Memory(":memory:", embeddings=embeddings) as memory:
        for day, lines in enumerate([*map(str.splitlines, THREADS), *([line] for line in CHINESE)], 1):
            messages = [
                {"role": ("user", "assistant")[place % 2], "content": line, "created_at": f"2025-03-{day:02}T09:00Z"}
                for place, line in enumerate(lines)
            ]
            memory.add("jo", f"day {day}", messages)
        assert memory.flush()
        yield memory


def recalled(memory, question):
    graph = build_graph(StrictModel(), memory, policy=Policy(learn=False), memory_model=None)
    graph.invoke({"messages": [("user", question)]}, {"configurable": {"user_id": "jo", "thread_id": "asking"}})
    hits = memory.context("jo", "asking").hits
    memory.forget("jo", thread_id="asking")
    return [hit.text for hit in hits]


def test_general_questions_recall_next_to_nothing(remembered):
    found = {question: recalled(remembered, question) for question in GENERAL}
    assert sum(map(len, found.values())) <= len(GENERAL), found
    assert not [text for texts in found.values() for text in texts if "allergic" in text or "laid off" in text]


def test_advice_comes_with_the_users_limits_and_little_else(remembered):
    found = recalled(remembered, "what should i order at the thai place, taking the family")
    assert "cant do shellfish tho, ended up in the ER once" in found
    assert len(found) <= 15


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("When does my passport expire?", "my passport runs out in march"),
        ("When is the half marathon?", "the half marathon is in october"),
        ("credit card balance", "we owe 4200 on the credit card"),
        ("the vet called again about his weight", "the vet says he is a bit overweight"),
        ("我對什麼過敏？", "我对青霉素过敏"),
    ],
)
def test_a_question_about_the_history_still_finds_it(remembered, question, answer):
    assert answer in recalled(remembered, question)


@pytest.mark.download
@pytest.mark.parametrize("remembered", ["default", "crowded"], indirect=True)
def test_a_question_about_the_user_needs_no_word_in_common(remembered):
    assert "nine months, beagle" in recalled(remembered, "How is my puppy doing?")


@pytest.mark.parametrize("query", ["zzqxv", "asdfghjkl", "QX-99817", "photosynthesis", "???"])
def test_a_search_for_what_is_not_there_finds_nothing(remembered, query):
    assert remembered.recall("jo", query, max_tokens=2000).hits == ()


@pytest.mark.parametrize("question", ["Was the biopsy fine?", "Did the biopsy results come back yet?"])
def test_one_shared_word_is_enough_in_a_short_history(question):
    with Memory(":memory:", embeddings=None) as memory:
        memory.add("jo", "old", [("user", "The biopsy found a lipoma.")])
        assert recalled(memory, question) == ["The biopsy found a lipoma."]


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ("meloxicam", ["The dog is on meloxicam.", "Is he eating?", "yes", "Give it with food.", "thanks!"]),
        ("美洛昔康", ["狗在吃美洛昔康。", "它还吃饭吗？", "对", "要随餐喂。", "謝謝！"]),
    ],
)
def test_small_talk_is_recalled_only_where_it_answers_a_question(question, said):
    with Memory(":memory:", embeddings=None) as memory:
        memory.add("jo", "vet", [(("user", "assistant")[place % 2], text) for place, text in enumerate(said[:3])])
        memory.add("jo", "dose", [("user", said[0] + " "), ("assistant", said[3]), ("user", said[4])])
        found = [hit.text for hit in memory.recall("jo", question, max_tokens=500).hits]
        assert said[2] in found and said[3] in found and said[4] not in found


@pytest.mark.parametrize("question", ["Pangolin", "What was the Pangolin's warranty?"])
def test_a_long_passage_that_matches_comes_before_its_short_neighbours(question):
    makes = ["Aspen", "Birch", "Cedar", "Dogwood", "Elm", "Fir", "Ginkgo", "Pangolin"]
    table = "\n".join(
        f"| {make} {13 + at} | 1.{at} kg | {at + 9} hours | {at + 1} years |" for at, make in enumerate(makes)
    )
    said = ["Compare some laptops", table, "ok I ordered the first", "Good choice!"]
    with Memory(":memory:", embeddings=None) as memory:
        memory.add("jo", "old", [(("user", "assistant")[place % 2], text) for place, text in enumerate(said)])
        assert "Pangolin" in memory.recall("jo", question, max_tokens=2000).hits[0].text
        assert any("Pangolin" in text for text in recalled(memory, question))
