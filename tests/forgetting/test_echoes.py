"""Forgetting a fact, a message or a thread takes its echoes from the replies that were shown it, and no more."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fakes import StrictModel, calling, say, script, texts
from tests.forgetting.stored import everything_in
from turnkeep import Memory, Policy, build_graph, memory_tools

SCRIPT = """Here is a script that uses hashlib and sha256. You can run it with python3:

```python
import hashlib
import numpy as np
print(hashlib.sha256(np.zeros(4).tobytes()).hexdigest())
```

Let me know if you need anything else."""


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


def test_two_facts_with_one_quotation_part_ways(memory, url):
    said = "home is a houseboat and work is a lighthouse"
    facts = ", ".join(f'{{"text": "{text}", "quote": "{said}"}}' for text in said.split(" and "))
    extractor = StrictModel(reply=lambda _: f'{{"facts": [{facts}]}}')
    say(build_graph(StrictModel(), memory, memory_model=extractor), f"My {said}")
    memory.flush()
    memory.forget("mei", fact_id=fact_with(memory, "houseboat"))
    (left,) = memory.facts("mei")
    assert (
        "lighthouse" in left.text and "lighthouse" in left.quote and left.quote in memory.history("mei", "t1")[0].text
    )
    assert "houseboat" not in everything_in(url)


@pytest.mark.parametrize("how", ["deleted", "expired"])
def test_ordinary_code_and_stock_sentences_are_no_echo(url, how):
    asked = "I hash my files with sha256 in python3.\nimport numpy as np"
    with Memory(url, embeddings=None) as memory:
        memory.add("mei", "old", long_ago(("user", asked), ("assistant", SCRIPT)))
        assert "sha256" in chat(memory, "new", "Write a script to hash files", SCRIPT)
        if how == "deleted":
            memory.forget("mei", thread_id="old")
    with Memory(url, embeddings=None, thread_ttl=timedelta(90)) as memory:
        assert [thread.id for thread in memory.threads("mei")] == ["new"]
        assert texts(memory.history("mei", "new")) == ["Write a script to hash files", SCRIPT]


@pytest.mark.parametrize("how", ["forgotten", "expired"])
def test_a_facts_value_stays_where_it_is_not_about_the_user(url, how):
    with Memory(url, embeddings=None) as memory:
        memory.add("mei", "t1", long_ago(("user", "I live in Paris")))
        assert "I live in Paris" in chat(memory, "t2", "The capital of France?", "I think it is Paris.")
        chat(memory, "t3", "Where do I live?", "In Paris.")
        if how == "forgotten":
            memory.forget("mei", fact_id=fact_with(memory, "Paris"))
    with Memory(url, embeddings=None, fact_ttl=timedelta(90)) as memory:
        assert not memory.facts("mei") and texts(memory.history("mei", "t1")) == ["[…]"]
        assert memory.history("mei", "t2")[1].text == "I think it is Paris."
        assert memory.history("mei", "t3")[1].text == ("In […]." if how == "forgotten" else "In Paris.")


def test_only_what_was_shown_the_source_can_echo_it(memory):
    memory.add("mei", "t1", [("user", "The biopsy found a lipoma."), ("assistant", "A lipoma is mostly harmless.")])
    memory.add("mei", "imported", [("user", "Name a growth"), ("assistant", "A lipoma, for one.")])
    assert "lipoma" not in chat(memory, "blind", "Name a lump", "A lipoma, perhaps.", recall=False)
    assert "found a lipoma" in chat(memory, "shown", "What did my biopsy find?", "It was only a lipoma.")
    memory.forget("mei", message_id=memory.history("mei", "t1")[0].id)
    replies = [memory.history("mei", thread)[-1].text for thread in ("t1", "imported", "blind", "shown")]
    assert replies == ["A […] is mostly harmless.", "A lipoma, for one.", "A lipoma, perhaps.", "It was only a […]."]


def test_an_echo_is_followed_through_replies_and_tools(memory, url):
    def track(parcel: str) -> str:
        """Find a parcel."""
        return f'{{"parcel": "{parcel}", "state": "shipped"}}'

    memory.add("mei", "t1", [("user", "The reference is zx884213.")])
    assert "zx884213" in chat(memory, "t2", "What was my reference?", "The walrus order is zx884213.")
    replies = calling("track", {"parcel": "zx884213"}), "Sent."
    prompt = chat(memory, "t2", "Track the walrus order", *replies, tools=[track], recall=False)
    assert "The reference is" not in prompt and "zx884213" in prompt
    memory.forget("mei", thread_id="t1")
    assert "zx884213" not in everything_in(url)
    assert texts(memory.history("mei", "t2"))[4:] == ['{"parcel": "[…]", "state": "shipped"}', "Sent."]


@pytest.mark.parametrize(
    ("said", "question", "reply", "left"),
    [
        ("My PIN is 4471", "What's my PIN?", "It is 4471.", "It is […]."),
        ("My password is hunter2", "Remind me of my password", "hunter2", "[…]"),
        ("Ring Ann on 415 555 0134", "Ring Ann", "Dialling (415) 555-0134.", "Dialling […]."),
        ("My sister Zoe paints", "Draft a note to my sister", "Dear Zoe, keep painting.", "Dear […], keep painting."),
        ("I am allergic to peanuts", "Suggest a snack", "No peanut butter, then.", "No […] butter, then."),
        ("我得了忧郁症", "我得了什么症？", "你得了憂鬱症，多休息。", "你得了[…]，多休息。"),
        ("我住在苏州", "周末去哪玩", "苏州园林很有名。你在苏州很方便。", "苏州园林很有名。你在[…]很方便。"),
        ("My token is zq77x41b", "Script it with my token", 'login(token="zq77x41b")', 'login(token="[…]")'),
        ("My gate code is zebra4711", "Open my gate", "Type `zebra4711`.", "Type `[…]`."),
        ("My gate code is zq012x", "Open my gate", "```sh\ngate zq012x -v\n```", "```sh\ngate […] -v\n```"),
        ("My password is correct horse battery", "What's my password?", "`correct horse battery`", "`[…]`"),
        ("My password is Tr0ub4dor&", "What's my password?", "It is `Tr0ub4dor&`.", "It is `[…]&`."),
        ("My setup is pip install numpy", "What's my setup?", "`pip install numpy`", "`pip install numpy`"),
        ("My daughter is called Emma", "A gift for my daughter?", "Get Emma a kite.", "Get […] a kite."),
        ("My daughter is called Emma", "A novel for my trip?", "Try Emma, by Austen.", "Try Emma, by Austen."),
        ("My key is ed25519", "Make my key", "Run `ssh-keygen -t ed25519`.", "Run `ssh-keygen -t ed25519`."),
        ("My garden needs water", "Tips for my garden?", "Water your garden early.", "Water your garden early."),
        (
            "My server runs Python on port 8080",
            "Fix my server",
            "You need Python and 8080.",
            "You need Python and 8080.",
        ),
    ],
)
def test_what_a_reply_repeats_goes_and_common_words_stay(path, said, question, reply, left):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "t1", [{"id": "m", "role": "user", "content": said}])
        assert said in chat(memory, "t2", question, reply)
        memory.forget("mei", message_id="m")
        assert texts(memory.history("mei", "t2")) == [question, left]
        chat(memory, "t2", "Thanks")
        assert texts(memory.history("mei", "t2")) == [question, left, "Thanks", "ok"]


def test_an_echo_is_followed_through_a_sub_agent(memory, url):
    memory.add("mei", "t1", [("user", "The reference is zx884213.")])
    helper = build_graph(StrictModel(reply=script("Found zx884213.")), memory, memory_model=None)

    def delegate() -> str:
        """Ask a helper."""
        return helper.invoke({"messages": "Find the reference"})["messages"][-1].text

    chat(memory, "t2", "Go", calling("delegate", {}), "Done: zx884213.", tools=[delegate], recall=False)
    memory.forget("mei", thread_id="t1")
    assert texts(memory.history("mei", "t2")) == ["Go", "", "Found […].", "Done: […]."]
    assert "zx884213" not in everything_in(url)


@pytest.mark.parametrize("by", ["message_id", "fact_id", "thread_id"])
@pytest.mark.parametrize("saved_in", ["t1", "t2"])
def test_a_note_that_repeats_the_source_goes_with_its_own_echoes(memory, url, by, saved_in):
    tools = memory_tools(memory)
    memory.add("mei", "t1", [{"id": "m", "role": "user", "content": "I work at Brightwater"}])
    ids = {"message_id": "m", "fact_id": fact_with(memory, "Brightwater"), "thread_id": "t1"}
    saves = [calling("save_memory", {"text": text}) for text in ("Invoices go to Brightwater", "Drafts are in Word")]
    chat(memory, saved_in, "Take notes", *saves, "Saved.", tools=tools)
    assert "Invoices go to Brightwater" in chat(memory, "t3", "Where do invoices go?", "To Brightwater.")
    preview = memory.forget("mei", dry_run=True, **{by: ids[by]})
    assert memory.forget("mei", **{by: ids[by]}) == preview
    assert {fact.text for fact in preview.facts} >= {"I work at Brightwater", "Invoices go to Brightwater"}
    assert "Brightwater" not in everything_in(url)
    left = [] if (by, saved_in) == ("thread_id", "t1") else ["Drafts are in Word"]
    assert [fact.text for fact in memory.facts("mei")] == left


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
    assert "Brightwater" not in everything_in(url) and ("mei" not in everything_in(url)) == ("everything" in target)


def test_a_note_that_was_not_shown_the_source_stays(memory):
    save = calling("save_memory", {"text": "Invoices go to Brightwater"})
    memory.add("mei", "t1", [{"id": "m", "role": "user", "content": "The van is parked by Brightwater."}])
    assert "parked" not in chat(memory, "t2", "Take notes", save, "Saved.", tools=memory_tools(memory), recall=False)
    memory.forget("mei", message_id="m")
    assert [fact.text for fact in memory.facts("mei")] == ["Invoices go to Brightwater"]


@pytest.mark.parametrize("by", ["message_id", "fact_id"])
def test_a_title_loses_what_it_repeats_of_its_own_thread(memory, by):
    memory.add("mei", "t1", [{"id": "m", "role": "user", "content": "I live in Paris"}, ("assistant", "Noted.")])
    memory.add("mei", "t2", [("user", "Hello")])
    for thread in ("t1", "t2"):
        memory.update_thread("mei", thread, title="Life in Paris", metadata={"office": "Paris"})
    erased = memory.forget("mei", **{by: {"message_id": "m", "fact_id": fact_with(memory, "Paris")}[by]})
    assert erased.titles == ("t1",)
    assert {each.id: each.title for each in memory.threads("mei")} == {"t1": "Life in […]", "t2": "Life in Paris"}
    assert [each.metadata for each in memory.threads("mei")] == [{"office": "Paris"}] * 2


def test_a_name_that_a_preference_showed_goes_with_its_message(memory, url):
    memory.add("mei", "t1", [("user", "Call me Zarquon")])
    chat(memory, "t2", "Hi", "Hello, Zarquon!")
    memory.add("mei", "t3", [("user", "Morning")], space="work")
    say(build_graph(StrictModel(reply=lambda _: "Hi, Zarquon"), memory, memory_model=None), "Hi", "t3", space="work")
    memory.forget("mei", thread_id="t1")
    assert "Zarquon" not in everything_in(url)


def test_the_preview_names_the_fact_that_returns(memory):
    memory.add("mei", "t1", [("user", "I live in Oslo"), ("user", "I moved to Rome")])
    preview = memory.forget("mei", text="Rome", dry_run=True)
    assert [fact.text for fact in preview.restored] == ["I live in Oslo"]
    assert memory.forget("mei", text="Rome") == preview and memory.facts("mei") == [*preview.restored]


def test_a_fact_that_merges_with_its_repeat_is_not_reported_as_erased(memory):
    memory.add("mei", "t1", [("user", f"I live in {city}") for city in ("Boston", "Austin", "Boston")])
    assert [fact.text for fact in memory.forget("mei", text="Austin").facts] == ["I live in Austin"]


def test_what_the_user_corrected_never_returns(memory):
    memory.add("mei", "t1", [("user", "I'm a nurse")])
    memory.add_fact("mei", "I'm a midwife", replaces=fact_with(memory, "nurse"))
    assert not memory.forget("mei", text="midwife").restored and not memory.facts("mei")


def test_a_value_that_was_also_said_elsewhere_goes_from_replies_that_saw_only_the_fact(memory):
    memory.add("mei", "study", [("user", "Explain how diabetes is treated"), ("assistant", "Diabetes needs insulin.")])
    memory.add("mei", "t1", [("user", "I have diabetes")])
    shown = chat(memory, "t2", "Suggest a dessert", "Berries suit your diabetes.", recall=False)
    assert "I have diabetes" in shown and "treated" not in shown
    memory.forget("mei", fact_id=fact_with(memory, "diabetes"))
    assert memory.history("mei", "t2")[1].text == "Berries suit your […]."
    assert texts(memory.history("mei", "study")) == ["Explain how diabetes is treated", "Diabetes needs insulin."]


def test_a_value_that_stays_as_a_coincidence_is_listed(memory):
    memory.add("mei", "t1", [("user", "I live in Paris")])
    chat(memory, "t2", "The capital of France?", "I think it is Paris.")
    assert memory.forget("mei", fact_id=fact_with(memory, "Paris")).near_matches == ("Paris",)


def test_a_short_number_is_followed_through_its_own_thread(memory):
    chat(memory, "t1", "My locker code is 4417", "Noted.")
    chat(memory, "t1", "Write a sticky note", "Locker: 4417")
    memory.forget("mei", message_id=memory.history("mei", "t1")[0].id)
    assert memory.history("mei", "t1")[-1].text == "Locker: […]"


def test_a_general_question_does_not_shelter_a_facts_value(memory):
    chat(memory, "t1", "I am allergic to penicillin", "Noted.")
    chat(memory, "t1", "Who discovered penicillin?", "Fleming discovered penicillin.")
    assert "Who discovered" in chat(memory, "t2", "What am I allergic to?", "You are allergic to penicillin.")
    memory.forget("mei", fact_id=fact_with(memory, "penicillin"))
    assert "penicillin" not in memory.history("mei", "t2")[1].text
    assert texts(memory.history("mei", "t1"))[2:] == ["Who discovered penicillin?", "Fleming discovered penicillin."]


def test_an_address_that_a_tool_found_by_itself_stays_and_is_listed(memory):
    def account() -> str:
        """Show the account."""
        return "Email: mei@example.org"

    chat(memory, "t1", "My email is mei@example.org", "Noted.")
    chat(memory, "t2", "Show the account", calling("account", {}), "Done.", tools=[account])
    erased = memory.forget("mei", message_id=memory.history("mei", "t1")[0].id)
    assert "Email: mei@example.org" in texts(memory.history("mei", "t2"))
    assert erased.near_matches == ("mei@example.org",)
