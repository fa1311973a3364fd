import json
import re
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler

from tests.fakes import StrictModel, check_shape, config, request_tokens, say, script
from tests.learning.telling import facts_shown, tell
from turnkeep import Policy, build_graph
from turnkeep.learning import extraction
from turnkeep.middleware import MemoryMiddleware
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
        ("Am I allergic to kiwi?", "allergic to kiwi", "The user is allergic to kiwi"),
        ('The sign read "I live in Paris"', "I live in Paris", "I live in Paris"),
        ("My password is hunter2", "hunter2", "hunter2"),
        ("Call me Al", "Call me Al", "The user is called Al"),
        ("Explain diabetes.", "Explain diabetes", "User has diabetes"),
        ("Explain diabetes.", "diabetes", "User has diabetes"),
        ("介绍一下糖尿病", "介绍一下糖尿病", "用户有糖尿病"),
        ("good morning", "good morning", "User is a morning person"),
        ("我對芒果過敏嗎", "我對芒果過敏", "用户对芒果过敏"),
        ("We finally settled up north", "settled up north", "I live in Leeds"),
        ("总算安家了", "总算安家了", "我住在成都"),
        ("My boy just started school", "My boy just started school", "My son is 5"),
        ("Hello. Translate to Italian\nKiwi gives me hives", "Kiwi gives me hives", "I am allergic to kiwi"),
    ],
)
def test_what_fails_a_check_is_dropped(memory, extract, said, quote, text):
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
        (
            "im allergic to penicillin what can i take instead?",
            "im allergic to penicillin",
            "I am allergic to penicillin",
        ),
        ("hey its Jo", "hey its Jo", "My name is Jo"),
        ("她有糖尿病", "她有糖尿病", "我妈有糖尿病"),
        ("Я живу в Москве", "Я живу в Москве", "Пользователь живёт в Москве"),
        ("Ich vertrage keine Erdnüsse", "Ich vertrage keine Erdnüsse", "Der Nutzer hat eine Erdnussallergie"),
        (
            "my kid Mia has a peanut allergy",
            "my kid Mia has a peanut allergy",
            "The user's child Mia is allergic to peanuts",
        ),
        ("Turned forty-two on fri", "Turned forty-two on fri", "I turned 42 on Friday"),
        ("儿子今年十二岁", "儿子今年十二岁", "我儿子12岁"),
        ("总算在成都安家了", "在成都安家了", "The user lives in Chengdu"),
    ],
)
def test_a_restatement_is_kept(memory, extract, said, quote, text):
    extract(proposing(quote, text))
    assert learned(memory, said) == [text]


@pytest.mark.parametrize(
    ("said", "quote", "text", "shown"),
    [
        ("I visited Paris", "I visited Paris", "The user lives in Paris", None),
        ("Kiwi gives me hives", "Kiwi gives me hives", "Kiwi and shellfish give me hives", None),
        ("Kiwi never gives me hives", "gives me hives", "Kiwi gives me hives", None),
        ("Kiwi gives me hives", "Kiwi gives me hives", "Kiwi doesn't give me hives", None),
        ("I wish I lived in Paris", "I lived in Paris", "I lived in Paris", None),
        ("Hi. My sister lives in Paris. Nice", "lives in Paris", "I live in Paris", "My sister lives in Paris"),
        ("我妈妈很忙，住在苏州", "住在苏州", "用户住在苏州", None),
        ("Ich wohne nicht in Berlin", "Ich wohne nicht in Berlin", "Ich wohne in Berlin", None),
        ("I own a yacht. Just kidding", "I own a yacht", "I own a yacht", "I own a yacht … Just kidding"),
        ("Born a Scot, and my password is hunter2", "Born a Scot", "I am Scottish", "Born a Scot"),
    ],
)
def test_the_users_sentence_is_shown_beside_other_wording(memory, extract, said, quote, text, shown):
    extract(proposing(quote, text))
    learned(memory, said)
    assert f"{text} (said: “{shown or said}”)" in facts_shown(memory)


def test_a_fact_that_is_the_whole_sentence_is_shown_once(memory, extract):
    extract(proposing("Kiwi gives me hives", "Kiwi gives me hives"))
    learned(memory, "Kiwi gives me hives.")
    assert facts_shown(memory).count("Kiwi") == 1


def test_forgotten_words_leave_the_sentence_that_is_shown(memory, extract):
    extract(proposing("Kiwi gives me hives", "I am allergic to kiwi"))
    learned(memory, "Kiwi gives me hives, says Dr Zorn")
    memory.forget("mei", text="Zorn")
    assert "allergic to kiwi" in facts_shown(memory) and "Zorn" not in facts_shown(memory)


def test_the_model_reads_the_exchange_but_can_cite_only_the_user(memory, extract):
    items = [
        {"quote": "I went with the second one", "text": "I wear Crocs"},
        {"quote": "You like Hokas", "text": "I like Hokas"},
    ]
    requests = extract(json.dumps({"facts": items}))
    reply = {"role": "assistant", "content": "You like Hokas, or there are Crocs."}
    memory.add("mei", "t", [reply, {"role": "user", "name": "Ines", "content": "I went with the second one"}])
    assert memory.flush() and [(fact.text, fact.speaker) for fact in memory.facts("mei")] == [("I wear Crocs", "Ines")]
    assert "(assistant, context) You like Hokas, or there are Crocs.\n1. (Ines) I went" in requests[0][1].text


def withdrawing(word, **fields):
    """Withdraws the known facts that have this word."""

    def reply(messages):
        labels = re.findall(rf"^(F\d+)\. .*{word}", messages[1].text, re.MULTILINE)
        return json.dumps({"facts": [{"withdraw": label, **fields} for label in labels]})

    return reply


def test_the_model_withdraws_a_guess_and_what_it_superseded_returns(memory, extract):
    tell(memory, "I live in Derby", "Call me Al")
    requests = extract(withdrawing("(?:Narnia|Aslan|chess)"))
    tell(memory, "I live in Narnia", "Call me Aslan", "I love chess", "I'm vegan")
    assert memory.flush() and "I live in Narnia (guessed from message 1)" in requests[0][1].text
    assert [(fact.text, fact.superseded_at) for fact in memory.facts("mei", history=True)] == [
        ("I live in Derby", None),
        ("I'm vegan", None),
    ]
    assert memory.preferences("mei") == {"nickname": "Al"}


@pytest.mark.parametrize(("fields", "left"), [({}, ["我对核桃过敏"]), ({"quote": "说错了，是腰果不是核桃"}, [])])
def test_an_older_fact_is_withdrawn_only_on_the_users_word(memory, extract, fields, left):
    tell(memory, "我对核桃过敏")
    extract(withdrawing("核桃", **fields))
    assert learned(memory, "说错了，是腰果不是核桃") == left
    memory.forget("mei", text="说错了，是腰果不是核桃")
    assert learned(memory) == left and len(memory.facts("mei", history=True)) == 1


def test_the_model_replaces_only_the_fact_that_it_names(memory, extract):
    tell(memory, "I live in Derby")
    extract(proposing("I lived in Paris", "I live in Paris"))
    assert learned(memory, "I wish I lived in Paris") == ["I live in Derby", "I live in Paris"]


def test_the_model_confirms_a_statement_in_passing(memory, extract):
    tell(memory, "I'm a nurse")
    extract(proposing("I'm a teacher now", "I'm a teacher"))
    tell(memory, "Long week. I'm a teacher now")
    assert len(memory.facts("mei")) == 2 and learned(memory) == ["I'm a teacher now"]


def test_the_model_sets_preferences_in_the_users_words(memory, extract):
    wanted = [
        ("nenn mich Jo", "nickname", "Jo"),
        ("immer auf Deutsch", "language", "Deutsch"),
        ("nach der Zeit in Berlin", "timezone", "Europe/Berlin"),
        ("immer auf Deutsch", "style", "rhyme"),
        ("nenn mich Jo", "admin", "Jo"),
    ]
    extract(json.dumps([{"quote": quote, "preference": name, "value": value} for quote, name, value in wanted]))
    learned(memory, "Bitte nenn mich Jo, antworte immer auf Deutsch und nach der Zeit in Berlin")
    assert memory.preferences("mei") == {"nickname": "Jo", "language": "Deutsch", "timezone": "Europe/Berlin"}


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
    shown = "".join(line for request in requests for line in re.findall(r"^\d+\. .*", request[1].text, re.MULTILINE))
    assert re.findall(r" s(\d+) ", shown) == [str(number) for number in range(300)] and shown.count("字") == 900


@pytest.mark.parametrize(
    ("size", "age", "due"),
    [(0, 0, False), (11, 30, False), (12, 0, True), (6, 61, True), (5, 899, False), (1, 901, True)],
)
def test_a_batch_waits_until_it_is_full_or_the_user_is_quiet(size, age, due):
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


def test_a_fact_is_there_by_the_first_prompt_of_the_next_thread(memory):
    model, reader = StrictModel(), StrictModel(reply=lambda messages: ANSWER)
    graph = build_graph(model, memory, memory_model=reader)
    say(graph, SAID)
    say(graph, "and then?")
    assert not reader.requests
    say(graph, "hello", thread="t2")
    assert FOUND["text"] in model.prompt and len(reader.requests) == 1


def test_a_stuck_memory_model_does_not_hold_up_a_new_thread(memory):
    released = threading.Event()
    graph = build_graph(StrictModel(), memory, memory_model=StrictModel(reply=lambda _: released.wait() and ANSWER))
    say(graph, SAID)
    assert say(graph, "hello", thread="t2") == "ok" and not memory.facts("mei")
    released.set()
    assert memory.flush() and len(memory.facts("mei")) == 1


class Billing(BaseCallbackHandler):
    def __init__(self):
        self.users = []

    def on_chat_model_start(self, serialized, messages, *, tags, metadata, **event):
        if "turnkeep:extraction" in tags:
            self.users.append(metadata["user_id"])


@pytest.mark.parametrize("front_end", ["graph", "middleware"])
def test_background_calls_go_to_each_users_own_model_and_callbacks(memory, front_end):
    readers, bills = {}, {}
    for user in ("mei", "bob"):
        readers[user], bills[user] = StrictModel(reply=lambda messages: "{}"), Billing()
        if front_end == "graph":
            graph = build_graph(StrictModel(), memory, memory_model=readers[user])
        else:
            middleware = [MemoryMiddleware(memory, memory_model=readers[user])]
            graph = create_agent(StrictModel(), middleware=middleware, checkpointer=memory.checkpointer)
        run = config(user, user) | {"callbacks": [bills[user]]}
        list(graph.stream({"messages": [("user", f"a word from {user}")]}, run, stream_mode="messages"))
    assert memory.flush()
    for user, reader in readers.items():
        assert bills[user].users == [user] and len(reader.requests) == 1 and f"from {user}" in reader.prompt


@pytest.mark.parametrize(
    ("said", "is_withdrawn"),
    [("the weather is awful", False), ("sorry, I meant my son", True), ("the nuts thing was about my son", True)],
)
def test_an_older_fact_is_marked_wrong_only_by_words_that_could_be_about_it(memory, extract, said, is_withdrawn):
    memory.add_fact("mei", "I'm allergic to nuts")
    extract(withdrawing("nuts", message=1, quote=said))
    assert learned(memory, said) == ([] if is_withdrawn else ["I'm allergic to nuts"])


@pytest.mark.parametrize(
    ("question", "fact"),
    [("Can you suggest a dinner for my 3 year old son?", "I have a son of 3"), ("周末能带我女儿去哪玩？", "我有女儿")],
)
def test_what_a_question_takes_for_granted_can_be_a_fact(memory, extract, question, fact):
    extract(proposing(question, fact))
    assert learned(memory, question) == [fact]


@pytest.mark.parametrize(
    ("said", "fact"),
    [
        ("what should i eat as a diabetic?", "I have diabetes"),
        ("is ibuprofen ok since I'm pregnant?", "I am pregnant"),
        ("我怀孕了能喝咖啡吗", "我怀孕了"),
        ("我还在读研呢", "我在读研"),
        ("Soy alérgico al marisco, ¿qué puedo comer?", "Soy alérgico al marisco"),
    ],
)
def test_a_question_may_state_a_fact_on_the_way(memory, said, fact):
    answer = json.dumps({"facts": [{"message": 1, "quote": said, "text": fact}]})
    build_graph(None, memory, memory_model=StrictModel(reply=lambda messages: answer))
    tell(memory, said)
    assert memory.flush()
    assert f"{fact} (said: “{said}”)" in facts_shown(memory)


@pytest.mark.parametrize(
    ("said", "stays"),
    [("nice weather", True), ("今天天气很好", True), ("wait no, that's Dana", False), ("Nein, das war Dana", False)],
)
def test_a_fact_is_not_marked_wrong_by_whatever_happens_to_follow_it(memory, said, stays):
    tell(memory, "I'm allergic to nuts")
    answer = json.dumps({"facts": [{"message": 1, "quote": said, "withdraw": "F1"}]})
    build_graph(None, memory, memory_model=StrictModel(reply=lambda messages: answer))
    tell(memory, said)
    assert memory.flush()
    assert ("nuts" in facts_shown(memory)) == stays
