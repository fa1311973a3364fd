"""The first minute: no model and no vectors. The reply prints what bears on the question."""

import re

import pytest

from tests.fakes import say
from turnkeep import Memory, Policy, build_graph

ENGLISH = [
    "My name is Sam",
    "I'm a nurse",
    "I live in Leeds",
    "I have a cat named Miso",
    "I'm allergic to kiwi",
    "Remember that the gate sticks in winter",
]
CHINESE = ["我叫小梅", "我是程序员", "我住在苏州", "我养了一只叫年糕的猫", "我对花生过敏"]


@pytest.fixture
def graph():
    with Memory(":memory:", embeddings=None) as memory:
        yield build_graph(None, memory)


@pytest.mark.parametrize(
    ("said", "answers"),
    [
        (
            ENGLISH,
            {
                "who am i": ["Sam", "nurse"],
                "What do I do?": ["nurse"],
                "What do you know about me?": ["Sam", "nurse", "Leeds", "kiwi", "gate"],
                "What is my cat called?": ["Miso"],
                "where's home again": ["Leeds"],
                "Which fruit must I avoid?": ["kiwi"],
            },
        ),
        (
            CHINESE,
            {
                "我的猫叫什么？": ["年糕"],
                "我是谁呢？": ["小梅"],
                "我是做什么的": ["程序员"],
                "你了解我什么": ["小梅", "苏州", "花生"],
                "我對什麼過敏": ["花生"],
            },
        ),
    ],
    ids=["english", "chinese"],
)
@pytest.mark.parametrize("thread", ["t1", "t2"])
def test_first_questions_are_answered(graph, said, answers, thread):
    for text in said:
        say(graph, text)
    for question, words in [*answers.items()] * 2:
        reply = say(graph, question, thread)
        assert all(word in reply for word in words) and not re.search("[?？]", reply.partition("\n\n")[0]), (
            question,
            reply,
        )


def test_it_says_when_it_has_nothing(graph):
    say(graph, "I'm allergic to kiwi", "t3", user="bob")
    assert "nothing in memory" in say(graph, "What is the capital of Peru?", "t4", user="bob")
    say(graph, "I live in Leeds", "t2", user="someone else")
    assert "nothing in memory" in say(graph, "Where do I live?")


def test_both_homes_are_quoted_in_order(graph):
    say(graph, "I live in Derby")
    say(graph, "I moved to Leeds")
    reply = say(graph, "Where do I live?", "t2")
    assert reply.index("I live in Derby") < reply.index("I moved to Leeds")


def test_nothing_is_quoted_beyond_the_scope_of_recall():
    with Memory(":memory:", embeddings=None) as memory:
        graph = build_graph(None, memory, policy=Policy(recall_scope="thread"))
        say(graph, "been a plumber for 20 years")
        assert "20 years" not in say(graph, "Was I a plumber?", "t2")
        assert "20 years" in say(graph, "Was I a plumber?")
