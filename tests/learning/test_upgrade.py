"""Facts as release 49f00e2 stored them are all there after an upgrade, by database or by export."""

import json
from datetime import timedelta

import pytest

from tests.fakes import StrictModel, say
from tests.stores.formats import FORMATS, install
from tests.stores.formats.write_facts import SAID_IN_CHINESE, UNREAD
from turnkeep import Memory, build_graph

SEEN = json.loads((FORMATS / "2-facts.json").read_text(encoding="utf-8"))
EXPORT = FORMATS / "2-facts.jsonl"
# That release filled any room that was left with details and notes. Today they come when they bear on the question.
RANKED = {
    "I like hiking": "Where can I go hiking?",
    "I don't like chess any more": "Do I like chess?",
    "I speak Dutch": "Is my Dutch good?",
    "The report is due in May": "When is the report due?",
    "我喜欢爬山": "我想去爬山",
    "The user lives on a houseboat in Utrecht": "Where is my houseboat?",
    "Sesame brings the user out in hives": "Can I eat sesame?",
}


@pytest.fixture(params=["database", "export"])
def upgraded(request, url, tmp_path):
    if request.param == "database":
        install("2-facts", url, tmp_path)
    with Memory(url, embeddings=None) as memory:
        if request.param == "export":
            memory.import_file("mei", EXPORT)
        yield memory


def assert_as_released(memory):
    assert memory.preferences("mei") == SEEN["preferences"]
    for seen in SEEN["spaces"]:
        facts = memory.facts("mei", history=True, space=seen["space"])
        fields = [{name: getattr(fact, name) for name in seen["facts"][0]} for fact in facts]
        assert json.loads(json.dumps(fields, default=str)) == seen["facts"]
        for thread, messages in seen["history"].items():
            assert [[each.id, each.text] for each in memory.history("mei", thread)] == messages


def prompt_for(memory, question, space=None):
    place, model = {"space": space} if space else {}, StrictModel()
    say(build_graph(model, memory, memory_model=None), question, f"{question} {space}", **place)
    return model.prompt


def test_facts_preferences_and_messages_are_as_they_were_and_a_restore_adds_nothing(upgraded):
    assert_as_released(upgraded)
    upgraded.import_file("mei", EXPORT)
    assert_as_released(upgraded)


def test_what_was_in_every_prompt_still_is(upgraded):
    for seen in SEEN["spaces"]:
        prompt = prompt_for(upgraded, "What is 17 times 3?", seen["space"])
        assert [text for text in seen["shown"] if text not in prompt and text not in RANKED] == []
        for text in RANKED.keys() & seen["shown"]:
            assert text in prompt_for(upgraded, RANKED[text], seen["space"])


def test_each_fact_gets_its_kind(upgraded):
    kinds = {fact.text: fact.kind for space in (None, "home") for fact in upgraded.facts("mei", space=space)}
    assert {text for text, kind in kinds.items() if kind == "safety"} == {
        *(
            "I have asthma",
            "I'm vegetarian",
            "I'm not allergic to shellfish any more",
            "我對芒果不過敏了",
            "我有糖尿病",
        ),
        *(f"I'm allergic to {thing}" for thing in ("peanuts", "kiwi", "penicillin", "latex")),
        "我对花生过敏",
    }
    assert [text for text, kind in kinds.items() if kind == "instruction"] == [
        "Never suggest flying",
        "以后不要推荐辣的菜",
    ]
    assert kinds["The report is due in May"] == "note"


def test_what_the_user_asked_to_have_remembered_outlives_its_thread(upgraded, url):
    with Memory(url, embeddings=None, thread_ttl=timedelta(microseconds=1)) as memory:
        left = {fact.text for space in (None, "home") for fact in memory.facts("mei", space=space)}
    assert {"the spare key is with Mrs Ito", "I'm allergic to penicillin", "我的護照在抽屜裡"} <= left
    assert "I have a dog" not in left


def test_forgetting_a_fact_brings_back_the_one_before_unless_that_was_corrected(upgraded):
    for text, restored in (("I work at Initech", ["I work at Acme"]), ("The meeting room is 5C", [])):
        fact = next(fact for fact in upgraded.facts("mei") if fact.text == text)
        assert [each.text for each in upgraded.forget("mei", fact_id=fact.id).restored] == restored


def test_a_message_that_was_waiting_is_read(upgraded, url):
    reader = StrictModel(reply=lambda messages: "{}")
    with Memory(url, embeddings=None, memory_model=reader) as memory:
        assert memory.flush()
        assert memory.learn("mei", space="home", dry_run=True).messages == len(SAID_IN_CHINESE)
    assert len(reader.requests) == 1 and UNREAD in reader.prompt
