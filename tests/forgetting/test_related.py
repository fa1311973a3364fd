"""Forgetting a fact, a message or a thread edits no other message. What may repeat it is listed, and hidden."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fakes import StrictModel, calling, say, script, texts
from tests.forgetting.stored import everything_in
from turnkeep import Policy, build_graph, memory_tools


def chat(memory, thread, question, *replies, tools=(), **policy):
    """One turn. Returns the last request's text."""
    model = StrictModel(reply=script(*replies))
    say(build_graph(model, memory, memory_model=None, tools=tools, policy=Policy(**policy)), question, thread)
    return model.prompt


def fact_with(memory, word):
    return next(fact.id for fact in memory.facts("mei", history=True) if word in fact.text)


def long_ago(*messages):
    then = (datetime.now(UTC) - timedelta(100)).isoformat()
    return [{"role": role, "content": text, "created_at": then} for role, text in messages]


@pytest.mark.parametrize(
    ("first", "word", "second"),
    [
        ("I like tea", "tea", "I like teaching kids"),
        ("I like tea", "tea", "I like tea ceremonies"),
        ("I'm a nurse at Mass General", "nurse", "We met at Mass General"),
        ("I'm a nurse at Mass General", "Mass General", "We met at Mass General"),
    ],
)
def test_the_users_other_messages_and_facts_are_never_cut(memory, first, word, second):
    memory.add("mei", "t1", [("user", first)])
    forgotten = fact_with(memory, word)
    memory.add("mei", "t1", [("user", second)])
    others = [fact.text for fact in memory.facts("mei") if fact.id != forgotten]
    memory.forget("mei", fact_id=forgotten)
    cut, untouched = texts(memory.history("mei", "t1"))
    assert word not in cut and untouched == second
    assert [fact.text for fact in memory.facts("mei")] == others


def listed(erasure):
    return [each.text for each in erasure.related]


@pytest.mark.parametrize("by", ["fact_id", "message_id", "thread_id"])
def test_a_reply_that_repeats_it_is_listed_and_stays_as_it_is(memory, by):
    memory.add("mei", "t1", [{"id": "m", "role": "user", "content": "I am allergic to quinoa."}])
    assert "quinoa" in chat(memory, "t2", "What am I allergic to?", "To quinoa.")
    chat(memory, "t2", "And the time?", "It is noon.")
    before = memory.history("mei", "t2")
    target = {by: {"fact_id": fact_with(memory, "quinoa"), "message_id": "m", "thread_id": "t1"}[by]}
    preview = memory.forget("mei", dry_run=True, **target)
    assert memory.forget("mei", **target) == preview
    assert [(each.thread_id, each.message_id, each.text) for each in preview.related] == [
        ("t2", before[1].id, "To quinoa.")
    ]
    for thread in ("t2", "t3"):
        assert ("quinoa" in chat(memory, thread, "What am I allergic to?")) == (by == "thread_id")
    assert memory.history("mei", "t2")[:4] == before


@pytest.mark.parametrize("target", [{"text": "Brightwater"}, {"message_id": "m"}, {"everything": True}])
def test_a_running_turn_cannot_save_what_was_just_forgotten(memory, url, target):
    def replies():
        memory.forget("mei", **target)
        yield from (calling("save_memory", {"text": text}) for text in ("Invoices go to Brightwater", "Use Word"))

    memory.add("mei", "t1", [{"id": "m", "role": "user", "content": "I work at Brightwater"}])
    calls = replies()
    model = StrictModel(reply=lambda _: next(calls, "Done."))
    say(build_graph(model, memory, tools=memory_tools(memory), memory_model=None), "Take notes", "t2")
    assert [fact.text for fact in memory.facts("mei")] == ([] if "everything" in target else ["Use Word"])
    assert ("Brightwater" in everything_in(url)) == ("message_id" in target)
    assert ("mei" not in everything_in(url)) == ("everything" in target)
    assert "Brightwater" not in chat(memory, "t2", "Where do invoices go?")


def test_the_preview_names_the_fact_that_returns(memory):
    memory.add("mei", "t1", [("user", "I live in Oslo"), ("user", "I moved to Rome")])
    preview = memory.forget("mei", text="Rome", dry_run=True)
    assert [fact.text for fact in preview.restored] == ["I live in Oslo"]
    assert memory.forget("mei", text="Rome") == preview and memory.facts("mei") == [*preview.restored]


def test_what_the_user_corrected_never_returns(memory):
    memory.add("mei", "t1", [("user", "I'm a nurse")])
    memory.add_fact("mei", "I'm a midwife", replaces=fact_with(memory, "nurse"))
    assert not memory.forget("mei", text="midwife").restored and not memory.facts("mei")
