"""Facts that are added, corrected, repeated and forgotten, and how they reach a prompt."""

import itertools
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.fakes import StrictModel, bytes_of, config, say, tokens
from tests.learning.telling import ago, between, current, history, prompt_for, tell
from turnkeep import Memory, Policy, UsageError, build_graph, memory_tools


def test_a_correction_by_hand_keeps_the_kind_and_leaves_history(memory):
    tell(memory, "I'm allergic to peanuts")
    fact = memory.add_fact("mei", "Only cashews, mildly", replaces=memory.facts("mei")[0].id)
    assert memory.facts("mei") == [fact] and (fact.message_id, fact.kind) == (None, "safety")
    assert history(memory) == [("I'm allergic to peanuts", False), ("Only cashews, mildly", True)]
    assert "peanuts" not in memory.profile("mei") and "cashews" in between(memory.profile("mei"), "safety")


def test_a_corrected_quotation_is_shown_once(memory):
    tell(memory, "I work at Globex")
    memory.add_fact("mei", "I work at Initech", replaces=memory.facts("mei")[0].id)
    assert memory.profile("mei").count("I work at") == 1


def test_what_was_corrected_does_not_return_when_its_correction_is_forgotten(memory):
    tell(memory, "I'm a nurse")
    memory.add_fact("mei", "I'm a midwife", replaces=memory.facts("mei")[0].id)
    memory.forget("mei", text="midwife")
    assert history(memory) == [("I'm a nurse", False)]
    tell(memory, "I'm a nurse")
    assert current(memory) == ["I'm a nurse"]


def test_a_chain_of_corrections_survives_the_loss_of_its_middle(memory):
    first = memory.add_fact("mei", "Shoe size 38")
    second = memory.add_fact("mei", "Shoe size 39", replaces=first.id)
    memory.add_fact("mei", "Shoe size 40", replaces=second.id)
    memory.forget("mei", fact_id=second.id)
    assert current(memory) == ["Shoe size 40"]


def test_a_preference_follows_what_was_written_last_when_the_clock_goes_back(memory, monkeypatch):
    memory.set_preference("mei", "nickname", "Boss")
    earlier = time.time() - 600
    monkeypatch.setattr(time, "time", lambda: earlier)
    tell(memory, "Call me Al")
    assert memory.preferences("mei") == {"nickname": "Al"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (" ", {}),
        (7, {}),
        ("x" * 1001, {}),
        ("Tall", {"replaces": "nothing"}),
        ("Tall", {"kind": "rumour"}),
        ("Tall", {"valid_until": "Friday"}),
    ],
)
def test_a_bad_fact_is_refused(memory, text, options):
    with pytest.raises(UsageError):
        memory.add_fact("mei", text, **options)
    assert not memory.facts("mei")


def test_another_users_fact_cannot_be_corrected(memory):
    with pytest.raises(UsageError, match="no fact"):
        memory.add_fact("bob", "Short", replaces=memory.add_fact("mei", "Tall").id)


def test_a_fact_past_its_end_is_history(memory):
    lapsed = memory.add_fact("mei", "Takes amoxicillin", kind="safety", valid_until=datetime(2024, 5, 1))
    memory.add_fact("mei", "Takes statins", kind="safety", valid_until=ago(-30))
    assert lapsed.superseded_at == lapsed.valid_until == datetime(2024, 5, 1, tzinfo=UTC)
    assert current(memory) == ["Takes statins"]
    assert "statins" in (prompt := prompt_for(memory, "What do I take?")) and "amoxicillin" not in prompt


@pytest.mark.parametrize("by", ["text", "fact_id"])
@pytest.mark.parametrize(
    ("message", "word", "left"),
    [("我叫小梅。我对花生过敏", "花生", "我叫小梅"), ("I love chess. I love Origami", "Origami", "I love chess")],
)
def test_forgetting_one_fact_spares_its_neighbours(path, message, word, left, by):
    with Memory(path, embeddings=None) as memory:
        tell(memory, message)
        fact = next(fact for fact in memory.facts("mei") if word in fact.text)
        memory.forget("mei", **{by: word if by == "text" else fact.id})
        assert current(memory) == [left] and left in memory.history("mei", "mei-t")[0].text
        assert word.lower().encode() not in bytes_of(path).lower()


def test_forgetting_a_sentence_takes_the_facts_inside_it(memory):
    tell(memory, "我叫小梅，对花生过敏，以后叫我梅姐。我住在苏州")
    memory.forget("mei", text="我叫小梅，对花生过敏，以后叫我梅姐")
    assert current(memory) == ["我住在苏州"] and not memory.preferences("mei")


def test_a_fact_outlives_one_of_the_messages_that_stated_it(memory):
    tell(memory, "I'm allergic to kiwi.", id="a")
    tell(memory, "i'm allergic to Kiwi", id="b")
    (before,) = memory.facts("mei")
    memory.forget("mei", message_id="b")
    assert [(fact.id, fact.message_id) for fact in memory.facts("mei")] == [(before.id, "a")]


def test_a_repeat_renews_a_fact(url):
    with Memory(url, embeddings=None) as memory:
        tell(memory, "I'm vegan", "I live in Oslo", created_at="2020-01-01")
        tell(memory, "I'm vegan")
    with Memory(url, embeddings=None, fact_ttl=timedelta(days=30)) as memory:
        assert current(memory) == ["I'm vegan"]


@pytest.mark.parametrize("budget", [2000, 8000])
def test_among_hundreds_of_facts_the_standing_and_the_relevant_are_shown(memory, budget):
    asked = ["Always use pnpm", "I'm allergic to sesame", "Remember that our deploy command is `make ship`"]
    tell(memory, *asked, created_at="2020-01-01")
    memory.add_fact("mei", "Loves old lighthouses", kind="about")
    tell(memory, *(f"I like {''.join(letters)}ball" for letters in itertools.product("bcdfghjk", repeat=3)))
    prompt = prompt_for(memory, "Which lighthouse would I like?", max_prompt_tokens=budget)
    shown = [between(prompt, tag) for tag in ("instructions", "safety", "remember")]
    assert [lines[11:] for lines in shown] == [f"“{text}”" for text in asked]
    assert "lighthouses" in between(prompt, "facts") and tokens(prompt) < budget


def test_instructions_that_outgrow_their_share_are_ranked_and_no_allergy_gives_way(memory):
    memory.add_fact("mei", "Allergic to sesame", kind="safety")
    memory.add_fact("mei", "Name every Terraform module after a river", kind="instruction")
    for number in range(120):
        memory.add_fact("mei", f"Sign report number {number} with its own initials", kind="instruction")
    prompt = prompt_for(memory, "Write a Terraform module", max_prompt_tokens=3000)
    assert "sesame" in prompt and "after a river" in prompt


@pytest.mark.parametrize(("medicines", "question"), [(60, "Plan a dinner"), (200, "May I eat peanuts?")])
def test_safety_facts_that_outgrow_their_share_take_more_room_and_are_then_ranked(memory, medicines, question):
    memory.add_fact("mei", "Allergic to peanuts", kind="safety")
    for number in range(medicines):
        memory.add_fact("mei", f"Takes medicine {number} at night", kind="safety")
    assert "Allergic to peanuts" in prompt_for(memory, question, max_prompt_tokens=3000)


def test_the_system_message_stays_the_same_between_cuts_and_new_facts_still_arrive(memory):
    model = StrictModel()
    graph = build_graph(model, memory, memory_model=None, policy=Policy(max_turns=4, summarize=False))
    tell(memory, "I live in Leeds")
    say(graph, "hello")
    memory.add_fact("mei", "Allergic to sesame", kind="safety")
    say(graph, "and?")
    first, second = model.requests
    assert second[0].text == first[0].text and "sesame" in second[-1].text
    for _ in range(4):
        say(graph, "and?")
    assert "sesame" in model.requests[-1][0].text and model.prompt.count("sesame") == 1


def test_a_note_is_marked_ranked_and_replaces_nothing(memory):
    tell(memory, "I live in Derby")
    memory_tools(memory)[1].invoke({"text": "The database is postgres"}, config("mei-t"))
    note = memory.facts("mei")[-1]
    assert (note.by_assistant, note.kind, note.quote) == (True, "note", "")
    assert f"(your note {note.id}) The database is postgres" in between(prompt_for(memory, "Which database?"), "facts")
    assert "postgres" not in prompt_for(memory, "What is the capital of Peru?")
    memory.forget("mei", text="postgres")
    assert history(memory) == [("I live in Derby", True)]


def test_a_profile_is_of_one_user_and_one_space(memory):
    memory.add("mei", "t", ["I have diabetes"], space="clinic")
    assert "diabetes" in memory.profile("mei", space="clinic")
    assert memory.profile("mei") == memory.profile("bob", space="clinic") == ""


def test_every_turn_has_the_date_and_a_mark_where_time_has_passed(memory):
    memory.set_preference("mei", "timezone", "UTC")
    tell(memory, "My visa interview is tomorrow", created_at=ago(40))
    model = StrictModel()
    graph = build_graph(model, memory, memory_model=None)
    for text in ("How do I prepare?", "Thanks"):
        say(graph, text, "mei-t")
    first, second = model.requests
    assert f"Date: {ago(40):%A %Y-%m-%d}" in first[0].text and second[0].text == first[0].text
    assert second[2].text == f"[{ago(0):%A %Y-%m-%d}, 40 days later]\n\nHow do I prepare?"
    assert all(f"Today is {ago(0):%Y-%m-%d}." in request[-1].text for request in model.requests)
    assert f"Date: {ago(0):%A %Y-%m-%d}" in prompt_for(memory)
    assert memory.history("mei", "mei-t")[1].text == "How do I prepare?"
