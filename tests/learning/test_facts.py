import itertools
import json
import random
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.fakes import StrictModel, bytes_of, say, tokens
from tests.learning.telling import current, facts_shown, history, tell
from turnkeep import Memory, UsageError, build_graph
from turnkeep.memory import services_of


def prompt(memory, question="", max_tokens=400, zone=UTC, **options):
    owner = services_of(memory).threads.partition("mei")
    return services_of(memory).learner.prompt_block(
        owner, question, max_tokens=max_tokens, count=tokens, zone=zone, **options
    )


def test_a_move_leaves_dated_history(memory):
    tell(memory, "我住在苏州", id="a", created_at="2023-05-01T08:00:00")
    tell(memory, "我搬到成都了", id="b", created_at="2024-02-01T08:00:00")
    old, new = memory.facts("mei", history=True)
    assert (old.text, old.message_id, old.superseded_at) == ("我住在苏州", "a", datetime(2024, 2, 1, 8, tzinfo=UTC))
    assert memory.facts("mei") == [new] and (new.quote, new.thread_id) == ("我搬到成都了", "mei-t")


@pytest.mark.parametrize(
    ("said", "standing"),
    [
        (["I'm allergic to kiwi", "I'm allergic to figs"], [0, 1]),
        (["I'm allergic to peanuts", "I have a peanut allergy"], [1]),
        (["I'm allergic to kiwi", "I'm allergic to figs", "I'm not allergic to kiwi any more"], [1, 2]),
        (["我对花生过敏", "我对花生不过敏了"], [1]),
        (["我住在苏州", "我不住苏州了"], [1]),
        (["我住在成都", "我不住苏州了"], [0, 1]),
        (["我住在苏州", "我搬到成都了", "我搬回苏州了"], [2]),
        (["我住在苏州", "我住在金色家园"], [0, 1]),
        (["I have a dog named Max", "I have a dog named Rex", "I have a cat"], [0, 1, 2]),
        (["I have a dog named Max", "I have a dog named Rex", "My dog Max died"], [1, 2]),
        (["I have a beagle", "I have a poodle", "I've got a beagle"], [1, 2]),
        (["I have a dog named Max", "I don't have a dog any more"], [1]),
        (["I work at Acme", "I quit my job", "I started a new job at Globex"], [2]),
        (["I work at Acme", "I left Acme"], [1]),
        (["I work at Acme", "I left Paris", "I'm not a doctor"], [0]),
        (["I love coffee", "I don't like coffee any more"], [1]),
        (["I prefer tea to coffee", "I prefer coffee over tea"], [1]),
        (["I'm vegan", "I'm vegetarian now"], [1]),
        (["I live in Oslo", "我搬到成都了"], [1]),
        (["I live in Derby", "just moved to leeds lol"], [1]),
        (["I'm allergic to walnuts", "That's wrong, I was never allergic to walnuts"], [1]),
        (["我对芒果过敏", "我對芒果不過敏了"], [1]),
        (["Always use pnpm", "Always use tabs", "Never use pnpm"], [1, 2]),
    ],
)
def test_what_stands_after(memory, said, standing):
    for index, text in enumerate(said):
        tell(memory, text, id=str(index))
    assert [fact.message_id for fact in memory.facts("mei")] == [str(index) for index in standing]


def test_only_the_users_new_words_are_learned_from(memory):
    graph = build_graph(StrictModel(reply=lambda messages: "I live in Paris."), memory, memory_model=None)
    say(graph, "我对花生过敏")
    learned = memory.facts("mei")
    for turn in range(20):
        say(graph, "花生好吃吗", thread=f"t{turn % 3}")
    assert len(learned) == 1 and memory.facts("mei", history=True) == learned


def test_arrival_order_and_erased_messages_leave_no_trace(memory):
    rng = random.Random(7)
    pool = [
        "我住在苏州",
        "我搬到成都了",
        "我住在成都",
        "我不住苏州了",
        "I work at Acme",
        "I quit my job",
        "I work at Globex",
    ]
    pool += ["I love chess", "I hate chess", "I have a dog named Max", "I don't have a dog", "Call me Al", "Call me Bo"]

    def state(user):
        facts = memory.facts(user, history=True)
        return [(fact.text, fact.created_at, fact.superseded_at) for fact in facts], memory.preferences(user)

    for case in range(25):
        messages = [
            {"role": "user", "content": rng.choice(pool), "id": str(day), "created_at": f"2024-01-{day:02}"}
            for day in range(1, 15)
        ]
        erased = rng.sample(messages, 4)
        memory.add(f"a{case}", f"a{case}", [message for message in messages if message not in erased])
        memory.add(user := f"b{case}", user, rng.sample(messages, len(messages)))
        thread = services_of(memory).threads.by_id(user)
        keys = [services_of(memory).archive.find(thread.key, message["id"]).key for message in erased]
        services_of(memory).learner.unlearn(thread, keys)
        assert state(user) == state(f"a{case}")


def test_a_correction_by_hand(memory):
    tell(memory, "I live in Suzhou")
    fact = memory.add_fact("mei", "Home is Chengdu", replaces=memory.facts("mei")[0].id)
    assert memory.facts("mei") == [fact] and fact.message_id is None
    tell(memory, "I moved to Wuhan")
    assert current(memory) == ["I moved to Wuhan"]


def test_history_keeps_each_stay_and_each_wording(memory):
    tell(memory, "I live in Boston", "I moved to Austin", "I live in Boston", "I'm allergic to peanuts")
    memory.add_fact("mei", "I'm mildly allergic to peanuts", replaces=memory.facts("mei")[-1].id)
    assert history(memory) == [
        ("I live in Boston", False),
        ("I moved to Austin", False),
        ("I live in Boston", True),
        ("I'm allergic to peanuts", False),
        ("I'm mildly allergic to peanuts", True),
    ]
    assert len({fact.id for fact in memory.facts("mei", history=True)}) == 5


@pytest.mark.parametrize("by_hand", [True, False])
def test_what_was_marked_wrong_does_not_return_when_its_correction_is_forgotten(memory, by_hand):
    tell(memory, "I'm a nurse", "I live in Derby", "I moved to Leeds")
    if by_hand:
        memory.add_fact("mei", "I'm a midwife", replaces=memory.facts("mei")[0].id)
    else:
        tell(memory, "Sorry, that's wrong. I'm a midwife now")
    memory.forget("mei", text="midwife")
    memory.forget("mei", text="Leeds")
    assert history(memory) == [("I'm a nurse", False), ("I live in Derby", True)]
    tell(memory, "I'm a nurse")
    assert current(memory) == ["I live in Derby", "I'm a nurse"]


def test_order_follows_what_was_written_when_the_clock_goes_back(memory, monkeypatch):
    now = time.time()

    def clock_back(minutes):
        monkeypatch.setattr(time, "time", lambda: now - 60 * minutes)

    tell(memory, "I live in Derby")
    memory.set_preference("mei", "nickname", "Boss")
    memory.add_fact("mei", "I work at Acme")
    clock_back(5)
    memory.add_fact("mei", "I live in Leeds")
    clock_back(10)
    memory.add_fact("mei", "I live in York")
    tell(memory, "I work at Globex", "Call me Al")
    assert sorted(current(memory)) == ["I live in York", "I work at Globex"]
    assert memory.preferences("mei") == {"nickname": "Al"}


def test_a_chain_of_corrections_survives_the_loss_of_its_middle(memory):
    first = memory.add_fact("mei", "Shoe size 38")
    second = memory.add_fact("mei", "Shoe size 39", replaces=first.id)
    memory.add_fact("mei", "Shoe size 40", replaces=second.id)
    memory.forget("mei", fact_id=second.id)
    assert current(memory) == ["Shoe size 40"]


@pytest.mark.parametrize(("text", "replaces"), [(" ", None), (7, None), ("x" * 1001, None), ("Tall", "nothing")])
def test_a_bad_fact_is_refused(memory, text, replaces):
    with pytest.raises(UsageError):
        memory.add_fact("mei", text, replaces=replaces)
    assert not memory.facts("mei")


def test_another_users_fact_cannot_be_corrected(memory):
    with pytest.raises(UsageError, match="no fact"):
        memory.add_fact("bob", "Short", replaces=memory.add_fact("mei", "Tall").id)


@pytest.mark.parametrize(
    ("message", "word", "left"),
    [
        ("我叫小梅，对花生过敏", "花生", ["我叫小梅"]),
        ("我对花生和海鲜过敏", "花生", ["我对海鲜过敏"]),
        ("I'm allergic to Kumquats and sesame", "Kumquats", ["I'm allergic to sesame"]),
        ("I'm interested in chess and Origami", "Origami", ["I'm interested in chess"]),
    ],
)
@pytest.mark.parametrize("by", ["text", "fact_id"])
def test_forgetting_one_fact_spares_its_neighbours(path, message, word, left, by):
    with Memory(path, embeddings=None) as memory:
        tell(memory, message)
        fact = next(fact for fact in memory.facts("mei") if word in fact.text)
        memory.forget("mei", **{by: word if by == "text" else fact.id})
        assert current(memory) == left
        assert memory.facts("mei")[0].quote in memory.history("mei", "mei-t")[0].text
        assert word.lower().encode() not in bytes_of(path).lower()


def test_forgetting_a_sentence_takes_the_facts_inside_it(memory):
    tell(memory, "我叫小梅，对花生过敏，以后叫我梅姐。我住在苏州")
    memory.forget("mei", text="我叫小梅，对花生过敏，以后叫我梅姐")
    assert current(memory) == ["我住在苏州"] and not memory.preferences("mei")


def test_a_fact_outlives_one_of_the_messages_that_stated_it(memory):
    tell(memory, "I have a kiwi allergy", id="a")
    tell(memory, "I'm allergic to kiwi", id="b")
    (before,) = memory.facts("mei")
    memory.forget("mei", message_id="b")
    assert [(fact.id, fact.message_id) for fact in memory.facts("mei")] == [(before.id, "a")]


def test_a_repeat_renews_a_fact(url):
    with Memory(url, embeddings=None) as memory:
        tell(memory, "I'm vegan", "I live in Oslo", created_at="2020-01-01")
        tell(memory, "I'm a vegan")
    with Memory(url, embeddings=None, fact_ttl=timedelta(days=30)) as memory:
        assert current(memory) == ["I'm a vegan"]


def test_the_block_is_dated_by_the_message_in_the_users_zone(memory):
    tell(memory, "I moved to Oslo yesterday", created_at="2023-03-01T20:00:00")
    text, _ = prompt(memory, zone=timezone(timedelta(hours=8)))
    assert text == "<facts>\n2023-03-02 I moved to Oslo yesterday\n</facts>"


def test_among_many_facts_the_relevant_and_the_vital_are_shown(memory):
    tell(memory, "I'm allergic to sesame", "I love old lighthouses")
    tell(memory, *(f"I like {''.join(letters)}ball" for letters in itertools.product("bcdfghjk", repeat=3)))
    for budget in (0, 12, 60, 400):
        text, ids = prompt(memory, "Which lighthouse would I like?", budget)
        assert tokens(text) <= budget and len(ids) == max(len(text.splitlines()) - 2, 0)
        assert ("lighthouses" in text and "sesame" in text) == (budget >= 60)


def test_what_was_asked_for_and_health_come_first_in_a_full_block(memory):
    asked = ["Always use pnpm", "I'm allergic to sesame", "our deploy command is `make ship`"]
    tell(memory, *asked[:2], f"Remember that {asked[2]}", created_at="2020-01-01")
    tell(memory, *(f"I like {''.join(letters)} soup" for letters in itertools.product("bcdf", repeat=3)))
    lines = facts_shown(memory, "Which soup would I like?", max_prompt_tokens=2000).splitlines()
    assert [line[11:] for line in lines[:3]] == asked and "soup" in lines[3]


def test_a_note_is_marked_supersedes_nothing_and_can_be_retracted(memory):
    tell(memory, "I live in Derby", id="m", created_at="2024-05-06T12:00:00")
    thread = services_of(memory).threads.by_id("mei-t")
    note = services_of(memory).learner.save_note(
        thread.partition, "I live in Leeds", services_of(memory).archive.find(thread.key, "m").key
    )
    assert (note.by_assistant, note.message_id, note.quote) == (True, "m", "")
    assert facts_shown(memory) == f"2024-05-06 I live in Derby\n2024-05-06 (your note {note.id}) I live in Leeds"
    assert services_of(memory).learner.retract(thread.partition, note.id).superseded_at
    assert history(memory) == [("I live in Derby", True), ("I live in Leeds", False)]
    assert not services_of(memory).learner.save_note(thread.partition, "I live in Leeds", None).superseded_at
    with pytest.raises(UsageError, match="password"):
        services_of(memory).learner.save_note(thread.partition, "Their password is hunter2", None)
    with pytest.raises(UsageError, match="no fact"):
        services_of(memory).learner.retract(thread.partition, "nothing")
    memory.forget("mei", text="Leeds")
    assert history(memory) == [("I live in Derby", True)]


def test_export_and_import_keep_everything_once(memory, tmp_path):
    tell(
        memory,
        "我住在苏州，喜欢爬山",
        "我搬到成都了",
        "以后叫我老周",
        "我住在成都",
        "Kofi: I live in Accra",
        "我是王芳",
    )
    services_of(memory).learner.save_note(services_of(memory).threads.partition("mei"), "Prefers short walks", None)
    memory.add_fact("mei", "Shoe size 39", replaces=memory.add_fact("mei", "Shoe size 38").id)
    memory.export("mei", tmp_path / "mei.jsonl")
    with Memory(":memory:", embeddings=None) as other:
        for _ in range(2):
            other.import_file("mei", tmp_path / "mei.jsonl")
        assert other.facts("mei", history=True) == memory.facts("mei", history=True)
        dumps = [
            list(services_of(each).learner.dump(services_of(each).threads.partition("mei"))) for each in (memory, other)
        ]
        assert json.loads(json.dumps(dumps[0])) == dumps[1]


@pytest.mark.parametrize("damage", [{"kind": "other"}, {"text": None}, {"stated_at": float("nan")}, {"weight": 2**70}])
def test_a_damaged_record_is_refused_and_nothing_is_loaded(memory, damage):
    memory.add_fact("mei", "Tall")
    (record,) = services_of(memory).learner.dump(services_of(memory).threads.partition("mei"))
    with pytest.raises(UsageError, match="export again"):
        services_of(memory).learner.load("bob", [record, record | damage])
    assert not memory.facts("bob")
