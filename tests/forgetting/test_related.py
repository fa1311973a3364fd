"""Forgetting a fact, a message or a thread edits no other message. What may repeat it is listed, and hidden."""

import json

import pytest
from langchain_core.messages import AIMessage

from tests.fakes import StrictModel, calling, say, script, texts
from tests.forgetting.stored import everything_in, tables_in
from tests.learning.telling import fact, read
from turnkeep import Memory, Policy, build_graph, memory_tools


def chat(memory, thread, question, *replies, tools=(), **policy):
    """One turn. Returns the last request's text."""
    model = StrictModel(reply=script(*replies))
    say(build_graph(model, memory, memory_model=None, tools=tools, policy=Policy(**policy)), question, thread)
    return model.prompt


def fact_with(memory, word):
    return next(fact.id for fact in memory.facts("mei", history=True) if word in fact.text)


def tell(memory, text, **place):
    memory.add("mei", "t1", [{"id": "m", "role": "user", "content": text}], **place)


def naming(memory, by, word):
    return {by: fact_with(memory, word) if by == "fact_id" else {"message_id": "m", "thread_id": "t1"}[by]}


def listed(erasure):
    return [each.text for each in erasure.related]


@pytest.fixture
def local(path):
    """For what does not depend on the back end."""
    with Memory(path, embeddings=None) as memory:
        yield memory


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


@pytest.mark.parametrize("by", ["fact_id", "message_id", "thread_id"])
def test_a_reply_that_repeats_it_is_listed_and_stays_as_it_is(memory, by):
    memory.add("mei", "t1", [{"id": "m", "role": "user", "content": "I am allergic to quinoa."}])
    assert "quinoa" in chat(memory, "t2", "What am I allergic to?", "To quinoa.")
    chat(memory, "t2", "And the time?", "It is noon.")
    before = memory.history("mei", "t2")
    target = naming(memory, by, "quinoa")
    preview = memory.forget("mei", dry_run=True, **target)
    assert memory.forget("mei", **target) == preview
    assert [(each.thread_id, each.message_id, each.text) for each in preview.related] == [
        ("t2", before[1].id, "To quinoa.")
    ]
    for thread in ("t2", "t3"):
        assert ("quinoa" in chat(memory, thread, "What am I allergic to?")) == (by == "thread_id")
    assert memory.history("mei", "t2")[:4] == before


@pytest.mark.parametrize("how", ["thread_id", "delete_thread", "space"])
def test_deleting_a_conversation_changes_no_row_of_another_even_in_another_space(memory, url, how):
    tell(memory, "Call me Zarquon", space="home")
    say(build_graph(StrictModel(reply=script("Hi, Zarquon")), memory, memory_model=None), "Hi", "t2", space="work")
    before = [row for row in tables_in(url)["messages"] if "Call me" not in str(row)]
    if how == "delete_thread":
        memory.checkpointer.delete_thread("t1")
    else:
        assert listed(memory.forget("mei", **{how: "home" if how == "space" else "t1"})) == ["Hi, Zarquon"]
    assert tables_in(url)["messages"] == before and not memory.preferences("mei")


def test_only_what_was_shown_counts(local):
    local.add("mei", "t1", [("assistant", "Is it a lipoma?")])
    tell(local, "The biopsy found a lipoma.")
    local.add("mei", "t1", [("assistant", "A lipoma is mostly harmless.")])
    local.add("mei", "imported", [("user", "Name a growth"), ("assistant", "A lipoma, for one.")])
    assert "lipoma" not in chat(local, "blind", "Name a lump", "A lipoma, perhaps.", recall=False)
    assert "found a lipoma" in chat(local, "shown", "What did my biopsy find?", "It was only a lipoma.")
    assert listed(local.forget("mei", message_id="m")) == ["A lipoma is mostly harmless.", "It was only a lipoma."]


@pytest.mark.parametrize(
    ("said", "question", "reply", "is_related"),
    [
        ("My PIN is 4471", "What's my PIN?", "It is 4471.", True),
        ("My password is hunter2", "Remind me of my password", "hunter2", True),
        ("Ring Ann on 415 555 0134", "Ring Ann", "Dialling (415) 555-0134.", True),
        ("My sister Zoe paints", "Draft a note to my sister", "Dear Zoe, hello.", True),
        ("I am allergic to peanuts", "What am I allergic to?", "No peanut butter, then.", True),
        ("My gate code is zq012x", "Open my gate", "```sh\ngate zq012x -v\n```", True),
        ("我得了忧郁症", "我得了什么症？", "你得了憂鬱症，多休息。", True),
        ("我住在蘇州", "我住在哪里？", "你在苏州很方便。", True),
        ("我住在苏州", "我住在哪里？", json.dumps({"city": "苏州"}), True),
        ("我住在苏州", "我住在哪里？", "我不知道你住在哪里。", False),
        ("My sister Zoe wants a new car", "What does my sister want?", "She wants a new car.", False),
    ],
)
def test_a_shared_word_must_be_rare(local, said, question, reply, is_related):
    tell(local, said)
    assert said in chat(local, "t2", question, reply)
    assert listed(local.forget("mei", message_id="m")) == [reply] * is_related
    assert (reply in chat(local, "t2", "Thanks")) != is_related
    assert texts(local.history("mei", "t2")) == [question, reply, "Thanks", "ok"]


def test_a_word_that_the_user_says_every_day_is_not_rare(local):
    local.add("mei", "work", [("user", f"Restart Kubernetes node {number}") for number in range(21)])
    tell(local, "Kubernetes runs on host zx884213")
    local.add("mei", "t1", [("assistant", "Kubernetes is fine."), ("assistant", "So is zx884213.")])
    assert listed(local.forget("mei", message_id="m")) == ["So is zx884213."]


def test_a_fact_that_stays_makes_no_reply_related(local):
    tell(local, "I am allergic to quinoa.")
    local.add("mei", "again", [("user", "I am allergic to quinoa.")])
    assert "quinoa" in chat(local, "t2", "Dinner?", "No quinoa.", recall=False)
    assert not local.forget("mei", message_id="m").related and fact_with(local, "quinoa")


def test_reasoning_counts_as_part_of_a_reply(local, path):
    tell(local, "The reference is zx884213.")
    chat(local, "t1", "Go", AIMessage("Done.", additional_kwargs={"reasoning_content": "It was zx884213."}))
    assert listed(local.forget("mei", message_id="m", related=True)) == ["Done."]
    assert "zx884213" not in everything_in(path)


def test_a_chain_through_replies_and_tools_is_deleted_whole(memory, url):
    def track(parcel: str) -> str:
        """Find a parcel."""
        return json.dumps({"log": f"shipped\n{parcel}"})

    tell(memory, "The reference is zx884213.")
    assert "zx884213" in chat(memory, "t2", "What was my reference?", "The walrus order is zx884213.")
    replies = calling("track", {"parcel": "zx884213"}), "Sent."
    prompt = chat(memory, "t2", "Track the walrus order", *replies, tools=[track], recall=False)
    assert "The reference is" not in prompt and "zx884213" in prompt
    erased = memory.forget("mei", thread_id="t1", related=True)
    assert listed(erased) == ["The walrus order is zx884213.", "zx884213", track("zx884213")]
    assert len(erased.messages) == 4 and "zx884213" not in everything_in(url)
    chat(memory, "t2", "Thanks", tools=[track])
    assert texts(memory.history("mei", "t2"))[1:] == ["Track the walrus order", "Sent.", "Thanks", "ok"]


@pytest.mark.parametrize("its_thread", ["t2", "other", "t1"])
def test_a_chain_through_a_sub_agent(local, path, its_thread):
    tell(local, "The reference is zx884213.")
    agent = build_graph(StrictModel(reply=script("Found zx884213.")), local, memory_model=None)

    def delegate() -> str:
        """Ask another agent."""
        return say(agent, "Find the reference", its_thread)

    chat(local, "t2", "Go", calling("delegate", {}), "Done: zx884213.", tools=[delegate], recall=False)
    erased = local.forget("mei", thread_id="t1", related=True)
    assert [each.text for each in erased.related if each.thread_id == "t2"] == ["Found zx884213.", "Done: zx884213."]
    assert "zx884213" not in everything_in(path)


def test_a_chain_through_a_search_result(memory, url):
    tell(memory, "The reference is zx884213.")
    replies = calling("search_memory", {"query": "reference"}), "It is zx884213."
    chat(memory, "t2", "Look it up", *replies, tools=memory_tools(memory), recall=False)
    result, reply = listed(memory.forget("mei", message_id="m", related=True))
    assert "The reference is" in result and reply == "It is zx884213." and "zx884213" not in everything_in(url)


@pytest.mark.parametrize("related", [False, True])
@pytest.mark.parametrize(("by", "saved_in"), [("message_id", "t1"), ("fact_id", "t2"), ("thread_id", "t2")])
def test_a_chain_through_a_note(local, path, by, saved_in, related):
    tell(local, "I work at Brightwater.")
    target = naming(local, by, "Brightwater")
    saves = [calling("save_memory", {"text": text}) for text in ("Invoices go to Brightwater", "Drafts are in Word")]
    chat(local, saved_in, "Take notes", *saves, "Saved.", tools=memory_tools(local))
    assert "Invoices go to Brightwater" in chat(local, "t3", "Where do invoices go?", "To Brightwater.")
    preview = local.forget("mei", dry_run=True, related=related, **target)
    assert local.forget("mei", related=related, **target) == preview
    assert [each.text for each in preview.related if each.fact_id] == ["Invoices go to Brightwater"]
    assert "To Brightwater." in listed(preview) and ("Brightwater" in everything_in(path)) != related
    prompt = chat(local, "t4", "Where do invoices and drafts go?")
    assert "Drafts are in Word" in prompt and ("Brightwater" in prompt) == (by == "thread_id" and not related)


def test_a_note_that_was_not_shown_the_source_stays(local):
    save = calling("save_memory", {"text": "Invoices go to Brightwater"})
    tell(local, "The van is parked by Brightwater.")
    assert "parked" not in chat(local, "t2", "Take notes", save, "Saved.", tools=memory_tools(local), recall=False)
    assert not local.forget("mei", message_id="m", related=True).related
    assert [fact.text for fact in local.facts("mei")] == ["Invoices go to Brightwater"]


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


def test_the_preview_names_the_fact_that_returns(url):
    reader = StrictModel()
    with Memory(url, embeddings=None, memory_model=reader) as memory:
        read(memory, reader, "I live in Oslo", facts=[fact("I live in Oslo")])
        read(memory, reader, "I moved to Rome", facts=[fact("I moved to Rome", replaces=["@Oslo"])])
        preview = memory.forget("mei", text="Rome", dry_run=True)
        assert [each.text for each in preview.restored] == ["I live in Oslo"]
        assert memory.forget("mei", text="Rome") == preview and memory.facts("mei") == [*preview.restored]


def test_what_the_user_corrected_never_returns(memory):
    memory.add("mei", "t1", [("user", "I'm a nurse")])
    memory.add_fact("mei", "I'm a midwife", replaces=fact_with(memory, "nurse"))
    assert not memory.forget("mei", text="midwife").restored and not memory.facts("mei")
