"""Spaces and private threads see nothing of each other."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from tests.fakes import StrictModel, config, say, texts
from tests.forgetting.stored import everything_in
from turnkeep import Memory, UsageError


@pytest.mark.langgraph
def test_recall_and_facts_stay_in_their_space_and_preferences_are_everywhere(build, memory):
    agent = build(model := StrictModel(), memory)
    say(agent, "Call me Captain Zed. I have diabetes.", "clinic-1", space="clinic")
    for thread, options in (("shop-1", {"space": "shop"}), ("plain", {})):
        say(agent, "Do I have diabetes, and where is my parcel?", thread, **options)
        assert "Captain Zed" in model.prompt and model.prompt.count("diabetes") == 1
    agent.invoke({"messages": "Any advice?"}, config("clinic-2"), context={"space": "clinic"})
    assert "I have diabetes" in model.prompt
    assert [fact.text for fact in memory.facts("mei", space="clinic")] == ["I have diabetes"]
    assert memory.facts("mei") == memory.facts("mei", space="shop") == memory.facts("mei", space="none") == []
    assert [(thread.id, thread.space) for thread in memory.threads("mei", space="shop")] == [("shop-1", "shop")]
    assert [(thread.id, thread.space) for thread in memory.threads("mei")] == [("plain", None)]


def test_a_private_thread_takes_nothing_and_gives_nothing_but_recalls_itself(build, memory):
    agent = build(model := StrictModel(), memory, max_turns=0, summarize=False)
    say(agent, "Call me Captain Zed. I live in Oslo.", "open")
    say(agent, "Call me Ghost. I live in Lima. The kayak is in the barn.", "secret", private=True)
    say(agent, "Where do I live, and where is the kayak?", "secret")
    assert "barn" in model.prompt and "Oslo" not in model.prompt and "Zed" not in model.prompt
    for thread, private in (("open-2", False), ("secret-2", True)):
        say(agent, "Where do I live, and where is the kayak?", thread, private=private)
        assert not [word for word in ("barn", "Lima", "Ghost") if word in model.prompt]
    assert "barn" not in memory.recall("mei", "kayak barn", max_tokens=500).text
    assert "barn" in memory.recall("mei", "kayak", max_tokens=500, thread_id="secret").text
    assert {thread.id for thread in memory.threads("mei") if thread.private} == {"secret", "secret-2"}


def test_a_threads_place_is_fixed_when_it_begins(build, memory):
    agent = build(StrictModel(), memory)
    say(agent, "one", space="shop")
    for options, cause in (({"space": "clinic"}, "began in the space 'shop'"), ({"private": True}, "cannot become")):
        with pytest.raises(UsageError, match=cause):
            say(agent, "refused", **options)
    with pytest.raises(UsageError, match="stays there"):
        memory.add("mei", "t1", ["refused"], space="clinic")
    say(agent, "two")
    assert texts(memory.history("mei", "t1")) == ["one", "ok", "two", "ok"]
    assert memory.threads("mei") == [] and len(memory.threads("mei", space="shop")) == 1


@pytest.mark.parametrize("options", [{"space": ["a"]}, {"space": " "}, {"space": "x" * 513}, {"private": "false"}])
def test_a_bad_space_or_flag_is_refused(build, memory, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        say(build(StrictModel(), memory), "hi", **options)


@pytest.mark.parametrize("seed", range(2))
def test_random_users_spaces_and_private_threads_never_meet(build, url, seed):
    random, said = Random(seed), {}
    with Memory(url, embeddings=DeterministicFakeEmbedding(size=8)) as memory:
        agent = build(model := StrictModel(), memory, max_turns=1)
        for step in range(24):
            user, space = random.choice(["u1", "u12"]), random.choice([None, "a", "A"])
            private, number = random.random() < 0.3, random.randrange(2)
            thread = f"{user}-{space}-{private}-{number}"
            place = thread if private else (user, space)
            say(agent, f"I am allergic to zq{step:02}x. What else?", thread, user, space=space, private=private)
            said[f"zq{step:02}x"] = place
            assert {said[word] for word in said if word in model.prompt} == {place}
            memory.flush()


def test_no_other_spaces_text_affects_a_score(memory):
    def scores():
        found = memory.recall("mei", "red kayak", max_tokens=500, space="a", now=datetime(2030, 1, 1, tzinfo=UTC))
        return [(hit.text, hit.score) for hit in found.hits]

    memory.add("mei", "a1", ["The kayak is red.", "A red door.", "Nothing else."], space="a")
    before = scores()
    memory.add("mei", "b1", [f"Another red kayak, number {number}." for number in range(30)])
    assert scores() == before != []


def fill(memory):
    for space, city in ((None, "Oslo"), ("clinic", "Lima"), ("shop", "Quito")):
        memory.add("mei", f"in-{city}", [f"I live in {city}. My code is zx884213."], space=space)
    memory.add("mei", "nick", ["Call me Captain Zed."], space="clinic")
    memory.add_fact("mei", "I play the cello", space="clinic")
    with memory.turn("mei", "secret", "A walrus has the code zx884213.", space="clinic", private=True) as turn:
        turn.add({"role": "assistant", "content": "Noted"})


def test_forgetting_a_space_takes_all_of_it_and_nothing_else(memory, url):
    fill(memory)
    preview = memory.forget("mei", space="clinic", dry_run=True)
    assert memory.forget("mei", space="clinic") == preview and set(preview.threads) == {"in-Lima", "nick", "secret"}
    left = everything_in(url)
    assert not [word for word in ("Lima", "Zed", "cello", "walrus", "clinic") if word in left]
    assert [len(memory.facts("mei", space=space)) for space in (None, "shop")] == [1, 1]
    memory.forget("mei", everything=True, space="")
    assert memory.threads("mei") == [] and "Quito" in memory.recall("mei", "Quito", max_tokens=99, space="shop").text


def test_forgetting_reaches_every_space_unless_one_is_named(memory, url):
    fill(memory)
    assert [each.thread_id for each in memory.forget("mei", text="zx884213", space="shop").messages] == ["in-Quito"]
    memory.forget("mei", text="zx884213")
    memory.forget("mei", fact_id=memory.facts("mei", space="shop")[0].id)
    memory.forget("mei", thread_id="secret")
    assert not [word for word in ("zx884213", "live in Quito", "walrus") if word in everything_in(url)]
    memory.forget("mei", everything=True)
    assert not [word for word in ("Lima", "Oslo", "clinic", "shop") if word in everything_in(url)]


def test_every_space_expires(url):
    old = {"role": "user", "content": "I live in Lima.", "created_at": "2020-01-01T00:00:00Z"}
    with Memory(url, embeddings=None) as memory:
        memory.add("mei", "t1", [old], space="a")
        memory.add("mei", "t2", [old, "Hello"], space="b")
    with Memory(url, embeddings=None, thread_ttl=timedelta(9), fact_ttl=timedelta(9)) as memory:
        assert memory.threads("mei", space="a") == memory.facts("mei", space="b") == []
        assert len(memory.threads("mei", space="b")) == 1


def test_an_export_keeps_spaces_and_private_threads(memory, tmp_path):
    def described(memory):
        places = [memory.threads("mei", space=space) for space in (None, "clinic", "shop")]
        facts = [memory.facts("mei", space=space) for space in (None, "clinic", "shop")]
        return places, facts, memory.preferences("mei"), memory.recall("mei", "walrus", max_tokens=99, space="clinic")

    fill(memory)
    memory.export("mei", file := tmp_path / "mei.jsonl")
    assert json.loads(file.read_text().splitlines()[0])["version"] == 3
    with Memory(":memory:", embeddings=None) as other:
        assert [other.import_file("mei", file).added for _ in range(2)] == [6, 0]
        assert described(other) == described(memory)
        other.forget("mei", thread_id="nick")
        assert other.preferences("mei") == {}


@pytest.mark.parametrize("blank", [{"thread_id": None}, {"text": None, "fact_id": None}, {"everything": False}])
def test_a_missing_id_does_not_erase_its_space(memory, blank):
    memory.add("mei", "t1", ["Hello"], space="clinic")
    with pytest.raises(UsageError, match="say what to forget"):
        memory.forget("mei", space="clinic", **blank)
    assert len(memory.threads("mei", space="clinic")) == 1


@pytest.mark.filterwarnings("ignore")
def test_a_private_thread_that_is_cleared_stays_private(memory):
    from turnkeep.history import ChatHistory

    with memory.turn("mei", "t1", "Hello", private=True):
        history = ChatHistory(memory, "mei", "t1")
    history.clear()
    history.add_user_message("I have diabetes.")
    assert memory.facts("mei") == [] and memory.threads("mei")[0].private
