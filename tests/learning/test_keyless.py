"""The first minute: no model and no vectors."""

import pytest

from tests.fakes import say
from turnkeep import Memory, Policy, build_graph

ENGLISH = [
    "My name is Sam",
    "I'm 34",
    "I'm a nurse",
    "I live in Leeds",
    "I drive a Honda Civic",
    "I have a cat named Miso",
    "I'm allergic to kiwi, what can I eat?",
    "Remember that the gate sticks in winter",
    "Call me Sammy",
]
CHINESE = [
    "我叫小梅",
    "我今年28岁",
    "我是程序员",
    "我住在苏州",
    "我养了一只叫年糕的猫",
    "我对花生过敏。有什么零食推荐吗？",
]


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
                "How old am I?": ["34"],
                "What do you know about me?": ["Sam", "34", "nurse", "Leeds", "Civic", "Miso", "kiwi", "gate", "Sammy"],
                "What car do I have?": ["Civic"],
                "where's home again": ["Leeds"],
                "Which fruit must I avoid?": ["kiwi"],
                "What should you call me?": ["Sammy"],
            },
        ),
        (
            CHINESE,
            {
                "我的猫叫什么？": ["年糕"],
                "我是谁呢？": ["小梅"],
                "我是做什么的": ["程序员"],
                "我多大了？": ["28"],
                "你了解我什么": ["小梅", "苏州", "花生"],
                "我对什么过敏？": ["花生"],
                "我對什麼過敏": ["花生"],
            },
        ),
    ],
    ids=["english", "chinese"],
)
@pytest.mark.parametrize("thread", ["t1", "t2"])
def test_first_questions_are_answered_and_no_question_is_quoted(graph, said, answers, thread):
    for text in said:
        say(graph, text)
    for question, words in [*answers.items()] * 2:
        reply = say(graph, question, thread)
        assert all(word in reply for word in words), (question, reply)
        assert not any(asked in reply for asked in (*answers, "推荐", "what can")), reply


def test_when_unsure_about_the_user_it_shows_what_it_knows(graph):
    assert "nothing in memory" in say(graph, "Who am I?")
    say(graph, "I live in Leeds")
    reply = say(graph, "Which team do I support?")
    assert "nothing" not in reply and "what I know about you" in reply and "Leeds" in reply
    assert "Leeds" not in say(graph, "What is the capital of Peru?")


def test_a_statement_gets_back_what_was_learned_from_it(graph):
    say(graph, "I'm a nurse")
    reply = say(graph, "I live in Leeds")
    assert reply.startswith("I will remember this:") and "Leeds" in reply and "nurse" not in reply


@pytest.mark.parametrize(
    ("old", "new", "question", "marked"),
    [
        ("I live in Derby", "I moved to Leeds", "Where do I live?", "“I live in Derby” (no longer true)"),
        ("I'm vegan and I live in Derby", "I moved to Leeds", "Where do I live?", "true: “I live in Derby”)"),
        ("我住在杭州", "我搬到上海了", "我住哪", "“我住在杭州”（已不成立）"),
    ],
)
def test_a_quotation_that_is_out_of_date_says_so(graph, old, new, question, marked):
    say(graph, old)
    say(graph, new)
    reply = say(graph, question, "t2")
    assert marked in reply and f"“{new}”\n" in f"{reply}\n"


@pytest.mark.parametrize(
    ("said", "question"),
    [
        ("been a plumber for 20 years", "What's my job?"),
        ("Peanuts give me hives", "What do you know about me?"),
        ("開了十年計程車", "我是幹嘛的？"),
    ],
)
def test_what_the_rules_could_not_read_still_answers_a_question_about_the_user(graph, said, question):
    for text in (said, "thanks", "my password is hunter2", "Where is Peru?"):
        say(graph, text)
    reply = say(graph, question, "t2")
    assert said in reply and not any(word in reply for word in ("thanks", "hunter2", "Peru"))
    assert said not in say(graph, question, "t3", user="someone else")


def test_the_last_messages_are_not_shown_beyond_the_scope_of_recall():
    with Memory(":memory:", embeddings=None) as memory:
        graph = build_graph(None, memory, policy=Policy(recall_scope="thread"))
        say(graph, "been a plumber for 20 years")
        assert "plumber" not in say(graph, "Who am I?", "t2")
