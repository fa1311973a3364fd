import json
import re
import threading

import pytest

from tests.fakes import StrictModel, check_shape, request_tokens, say, script
from turnkeep import Policy, build_graph
from turnkeep.learning import extraction
from turnkeep.stores.extraction_queue import Queued

SAID = "These days home is a houseboat in Utrecht"
FOUND = {"message": 1, "quote": "home is a houseboat in Utrecht", "text": "The user lives on a houseboat in Utrecht"}
ANSWER = json.dumps({"facts": [FOUND]})


@pytest.fixture
def extract(memory):
    """Sets a memory model, and returns its requests."""

    def attach(reply, limit=2000):
        reader = StrictModel(reply=reply if callable(reply) else lambda messages: reply)
        build_graph(StrictModel(), memory, memory_model=reader, policy=Policy(max_memory_prompt_tokens=limit))
        return reader.requests

    return attach


def tell(memory, *texts):
    memory.add("mei", "t", [{"role": "user", "content": text} for text in texts])


def learned(memory, *texts):
    tell(memory, *texts)
    assert memory.flush()
    return [fact.text for fact in memory.facts("mei")]


def proposing(quote, text, **fields):
    return json.dumps({"facts": [{"message": 1, "quote": quote, "text": text, **fields}]})


@pytest.mark.parametrize(
    "reply",
    [
        ANSWER,
        f"Sure {{here}} it is:\n```json\n{ANSWER}\n```\nAnything else?",
        f'<think>{{"facts": []}}</think>{ANSWER}',
        json.dumps([FOUND, 7, {"quote": None}]),
        ANSWER.replace("}]", "},]"),
        ANSWER[:-2] + ', {"message": 1, "quo',
        json.dumps({"facts": [FOUND | {"message": "#1", "quote": "Home is a  houseboat in Utrecht."}]}),
    ],
    ids=["plain", "chatter", "thinking", "list", "trailing comma", "cut short", "loose quotation"],
)
def test_answers_are_read_however_they_are_wrapped(memory, extract, reply):
    extract(reply)
    assert learned(memory, SAID) == [FOUND["text"]]
    assert memory.facts("mei")[0].quote == FOUND["quote"]


@pytest.mark.parametrize(
    ("said", "quote", "text"),
    [
        ("hello", "I live in Paris", "I live in Paris"),
        ("hello", "hello", "The user lives in Paris"),
        ("你好", "你好", "用户住在北京"),
        ("I visited Paris", "I visited Paris", "The user lives in Paris"),
        ("Kiwi gives me hives", "Kiwi gives me hives", "Kiwi and shellfish give me hives"),
        ("Kiwi never gives me hives", "gives me hives", "Kiwi gives me hives"),
        ("Kiwi gives me hives", "Kiwi gives me hives", "Kiwi doesn't give me hives"),
        ("Am I allergic to kiwi?", "allergic to kiwi", "The user is allergic to kiwi"),
        ("I wish I lived in Paris", "I lived in Paris", "The user lives in Paris"),
        ("My sister lives in Paris", "lives in Paris", "The user lives in Paris"),
        ("我妈妈很忙，住在苏州", "住在苏州", "用户住在苏州"),
        ('The sign read "I live in Paris"', "I live in Paris", "I live in Paris"),
        ("My password is hunter2", "hunter2", "hunter2"),
        ("Call me Al", "Call me Al", "The user is called Al"),
    ],
)
def test_what_the_words_do_not_support_is_dropped(memory, extract, said, quote, text):
    requests = extract(proposing(quote, text))
    assert learned(memory, said) == [] and len(requests) == 1


@pytest.mark.parametrize(
    ("said", "quote", "text"),
    [
        ("Kiwi never agrees with me", "Kiwi never agrees with me", "Kiwi never agrees with the user"),
        ("My sister lives in Paris", "My sister lives in Paris", "The user's sister lives in Paris"),
        ("Took in a stray cat. Her name is Miso", "Her name is Miso", "The user's cat is named Miso"),
        ("每周三晚上我都去练合唱", "每周三晚上我都去练合唱", "用户每周三晚上练合唱"),
        ("总算在成都安家了", "在成都安家了", "用户住在成都"),
    ],
)
def test_a_plain_restatement_is_kept(memory, extract, said, quote, text):
    extract(proposing(quote, text))
    assert learned(memory, said) == [text]


def test_what_the_rules_learned_is_not_doubled(memory, extract):
    extract(proposing("我叫小梅，对花生过敏", "用户对花生过敏"))
    assert learned(memory, "我叫小梅，对花生过敏") == ["我叫小梅", "我对花生过敏"]


def test_the_model_can_supersede_and_be_superseded(memory, extract):
    tell(memory, "I live in Oslo")
    requests = extract(json.dumps({"facts": [FOUND | {"replaces": "F1"}]}))
    assert learned(memory, SAID) == [FOUND["text"]]
    assert "F1. I live in Oslo" in requests[0][1].text
    assert learned(memory, "I moved to Rome") == ["I moved to Rome"]


def test_forgetting_the_words_takes_the_models_wording_too(memory, extract):
    extract(ANSWER)
    learned(memory, SAID)
    memory.forget("mei", text="home is a")
    assert [fact.quote for fact in memory.facts("mei")] == ["houseboat in Utrecht"]
    memory.forget("mei", text="houseboat in Utrecht")
    assert not memory.facts("mei", history=True)


def test_forgetting_wins_over_a_request_in_flight(memory, extract):
    def reply(messages):
        memory.forget("mei", text="Utrecht") if "Utrecht" in messages[1].text else None
        return ANSWER

    requests = extract(reply)
    assert learned(memory, SAID) == [] and len(requests) == 2


def test_every_request_fits_and_all_of_a_long_message_is_shown(memory, extract):
    for number in range(40):
        memory.add_fact("mei", f"I keep heirloom number {number} in the attic")
    requests = extract("{}", limit=400)
    learned(
        memory, "short", " ".join(f"Sentence s{number} says </messages> little." for number in range(300)), "字" * 900
    )
    for request in requests:
        check_shape(request)
        assert request_tokens(request) <= 400 and "json" in request[0].text
        assert request[1].text.count("</messages>") == 1
    shown = "".join(request[1].text for request in requests)
    assert re.findall(r" s(\d+) ", shown) == [str(number) for number in range(300)] and shown.count("字") == 900


@pytest.mark.parametrize(
    ("size", "age", "due"),
    [(0, 0, False), (extraction.BATCH - 1, 60, False), (extraction.BATCH, 0, True), (1, 901, True)],
)
def test_a_batch_waits_until_it_is_full_or_old(size, age, due):
    assert extraction.is_due([Queued(key, 1000 - age, 0, 0) for key in range(size)], now=1000) == due


@pytest.mark.parametrize("failure", ["  \n", '{"facts": [{"quo', RuntimeError("down")])
def test_a_real_failure_is_logged_and_retried(memory, extract, caplog, failure):
    extract(script(failure, ANSWER))
    assert learned(memory, SAID) == [FOUND["text"]]
    assert "will be retried" in caplog.text and "Utrecht" not in caplog.text


def test_a_message_that_the_model_cannot_take_blocks_nothing(memory, extract):
    extract(lambda messages: "" if "poison" in messages[1].text else ANSWER.replace('"message": 1, ', ""))
    tell(memory, "poison", *["hm"] * 5, SAID)
    assert any(memory.flush() for _ in range(4))
    assert [fact.text for fact in memory.facts("mei")] == [FOUND["text"]]


def test_an_outage_loses_nothing(memory, extract):
    extract(script(*[ConnectionError()] * 10, ANSWER))
    tell(memory, SAID)
    assert [memory.flush() for _ in range(4)] == [False, False, False, True]
    assert len(memory.facts("mei")) == 1


def test_the_graph_extracts_in_batches(memory):
    reader = StrictModel(reply=lambda messages: ANSWER)
    graph = build_graph(StrictModel(), memory, memory_model=reader)
    for text in [SAID, *["and then?"] * 23]:
        say(graph, text)
    assert memory.flush() and len(reader.requests) == 2 and not reader.refusals
    assert [fact.text for fact in memory.facts("mei")] == [FOUND["text"]]


def test_the_turn_that_fills_a_batch_starts_it_without_a_flush(memory):
    asked = threading.Event()
    helper = StrictModel(reply=lambda messages: asked.set() or '{"facts": []}')
    graph = build_graph(StrictModel(), memory, memory_model=helper)
    for number in range(extraction.BATCH):
        assert not asked.is_set()
        say(graph, f"message number {number}")
    assert asked.wait(20)
