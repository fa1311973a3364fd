from datetime import UTC, datetime

import pytest
import time_machine
from langchain_core.embeddings import Embeddings
from langchain_core.messages import ToolMessage

from tests.fakes import StrictModel, calling, say, script, summarising, texts
from tests.inspector.browser import Pausing
from tests.inspector.client import error, numbered, streamed
from tests.providers.server import Failure, Provider
from turnkeep import Memory, Policy
from turnkeep.inspector.routes import PAGE, PageRoutes, Search
from turnkeep.inspector.views import MOST_LISTED, SHOWN_CHARACTERS
from turnkeep.memory import services_of

SHORT_WINDOW = Policy(max_turns=1, keep_turns=1)


def field(name, items):
    return [item[name] for item in items]


def test_only_the_reply_is_streamed(launch):
    summarizer = StrictModel(reply=summarising("First they counted to three."))
    client = launch(StrictModel(reply=lambda _: "one two three"), memory_model=summarizer, policy=Policy.summary())
    client.chat("first")
    assert streamed(client.chat("second")) == "one two three"
    assert client.call("thread", thread_id="t1")["thread"]["summary"] == "First they counted to three."


def test_without_a_model_the_reply_quotes_memory(client):
    client.chat("我对花生过敏")
    assert "我对花生过敏" in streamed(client.chat("我对什么过敏？", thread="t2"))
    assert client.call("turn", thread_id="t2", message_id=client.messages("t2")[-1]["id"])["only_quotes"]


def test_a_providers_failure_is_explained_and_a_retry_asks_once(launch, memory):
    with Provider() as provider:
        provider.script = [Failure(401)]
        client = launch(provider.model())
        assert "check OPENAI_API_KEY" in error(client.chat("hello", id="q"))
        assert streamed(client.chat("hello", id="q")) == "Noted, thank you."
    assert texts(memory.history("mei", "t1")) == ["hello", "Noted, thank you."]


def test_a_reply_goes_on_when_the_page_goes_away_and_no_second_one_begins(launch, memory):
    model = Pausing()
    client = launch(model)
    with client.begin_chat("hello") as answer:
        next(answer.iter_lines())
    assert "still being written" in error(client.chat("again"))
    assert client.call("thread", thread_id="t1")["answering"]
    with client.http.stream("GET", "/inspector/follow?thread_id=t1") as answer:
        model.finish.set()
        answer.read()
    assert streamed(answer) == "First half, second half."
    assert texts(memory.history("mei", "t1")) == ["hello", "First half, second half."]


def test_a_reply_under_way_does_not_show_what_is_then_forgotten(launch, memory):
    model = Pausing(first="Your code is zx4417, ", second="yes, zx4417.")
    client = launch(model)
    with client.begin_chat("My code is zx4417.") as answer:
        assert any("zx4417" in line for line in answer.iter_lines())
    client.call("forget", text="zx4417")
    with client.http.stream("GET", "/inspector/follow?thread_id=t1") as answer:
        model.finish.set()
        assert b"zx4417" not in answer.read()
    assert "zx4417" not in str(client.messages()) and len(client.messages()) == 2


def test_another_users_data_is_out_of_reach(client, memory):
    memory.add("other", "theirs", [{"id": "m", "role": "user", "content": "I live in Oslo"}])
    fact = memory.facts("other")[0]
    for route, arguments in {
        "thread": {},
        "page": {"side": "later", "key": 0},
        "message": {"message_id": "m"},
        "turn": {"message_id": "m"},
        "save_draft": {"text": "hello"},
        "forget": {"dry_run": False},
    }.items():
        assert "another user" in error(client.ask(route, thread_id="theirs", **arguments))
    assert "another user" in error(client.chat("hello", thread="theirs"))
    for route in ("/v1/users", "/v1/stats", "/v1/users/other/export"):
        assert client.http.get(route).status_code == 403
    assert client.ask("save_fact", text="I live in Rome", replaces=fact.id).status_code == 400
    assert not any(client.call("forget", fact_id=fact.id, dry_run=False)["counts"].values())
    assert client.call("search", query="Oslo") == {"hits": [], "similar": [], "facts": []}
    assert client.call("profile")["facts"] == []
    assert memory.facts("other") == [fact]


@pytest.mark.parametrize("size", [1, PAGE, PAGE + 1, 3 * PAGE])
def test_paging_both_ways_gives_each_message_once(client, memory, size):
    memory.add("mei", "t1", numbered(size))
    page = client.call("thread", thread_id="t1", around=f"m{size // 3}")
    held = page["messages"]
    for side, edge in (("earlier", 0), ("later", -1)):
        more = page[side]
        while more:
            extra = client.call("page", thread_id="t1", side=side, key=held[edge]["key"])
            assert 0 < len(extra["messages"]) <= PAGE
            held, more = (held + extra["messages"] if edge else extra["messages"] + held), extra[side]
    assert field("id", held) == field("id", numbered(size))


def test_a_deep_link_reads_a_page_of_rows_and_no_more(client, memory, monkeypatch):
    memory.add("mei", "t1", numbered(1000))
    query, sizes = services_of(memory).db.query, []
    monkeypatch.setattr(services_of(memory).db, "query", lambda *sql: sizes.append(len(rows := query(*sql))) or rows)
    assert "m400" in field("id", client.messages(around="m400"))
    assert PAGE < sum(sizes) < 2 * PAGE


def test_a_link_to_a_forgotten_message_opens_the_threads_end(client, memory):
    memory.add("mei", "t1", numbered(3))
    memory.forget("mei", message_id="m1")
    assert field("id", client.messages(around="m1")) == ["m0", "m2"]
    assert client.ask("message", thread_id="t1", message_id="m1").status_code == 400
    assert client.call("thread", thread_id="never") == {"thread": None, "answering": False}


@pytest.mark.parametrize(("policy", "left"), [(SHORT_WINDOW, "extracted"), (Policy.window(1), "archived")])
def test_each_message_says_how_it_reaches_the_model(launch, memory, policy, left):
    client = launch(StrictModel(), policy=policy)
    memory.add("mei", "t1", [("system", "Answer in French.")])
    for text in ("The kiln fires at noon.", "The glaze is blue.", "The shelf is full."):
        client.chat(text)
    memory.add("mei", "t1", [("user", "One more thing.")])
    assert field("zone", client.messages()) == ["window", left, left, *["window"] * 4, "added"]


def test_messages_that_a_paste_crowded_out_are_not_said_to_be_in_the_window(launch):
    model = StrictModel(reply=lambda _: "That sounds like a fine plan to me, and I would go ahead with it. ")
    client = launch(model, policy=Policy(max_prompt_tokens=1200))
    for number in range(4):
        say(client.graph, f"Plan {number} is to glaze the bowls before noon.")
    say(client.graph, "The kiln log says that it cooled down. " * 400)
    sent = len(model.requests[-1])  # with the system message in the place of the reply
    assert sent < 10 and field("zone", client.messages()) == ["skipped"] * (10 - sent) + ["window"] * sent


def test_a_long_message_is_sent_in_part_from_where_the_link_points(client, memory):
    text = "sand " * 4000 + "pearl" + " sand" * 4000
    memory.add("mei", "t1", [{"id": "m", "role": "user", "content": text}])
    (head,), (middle,) = client.messages(), client.messages(around="m", mark=[20_000, 20_005])
    assert (head["text"], head["length"]) == (text[:SHOWN_CHARACTERS], len(text))
    assert middle["start"] + middle["text"].index("pearl") == text.index("pearl")
    assert client.call("message", thread_id="t1", message_id="m")["text"] == text


def test_tool_calls_are_shown_and_images_only_named(client, memory):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    asked = {"role": "user", "content": [{"type": "text", "text": "Where?"}, image]}
    memory.add("mei", "t1", [asked, calling("locate", {"city": "成都"}), ToolMessage("found", tool_call_id="call_0")])
    question, call, result = client.messages()
    assert question["attachments"] == ["image_url"] and "base64" not in str(question)
    assert (call["calls"], result["role"]) == ([{"name": "locate", "arguments": '{"city": "成都"}'}], "tool")


def test_a_turn_shows_what_was_sent_until_its_source_is_forgotten(launch, memory):
    model = StrictModel(reply=script("Hello.", "Under the mat."))
    client = launch(model)
    memory.add("mei", "house", [{"id": "m", "role": "user", "content": "The spare key is under the green doormat."}])
    client.chat("Good morning.")
    client.chat("Where is the spare key?")
    first, *_, reply = client.messages()
    turn = client.call("turn", thread_id="t1", message_id=reply["id"])
    assert turn["parts"] == memory.context("mei", "t1").parts
    assert (turn["question"], turn["window"]) == ("Where is the spare key?", {"size": 2, "first": first["id"]})
    (hit,) = turn["hits"]
    assert (hit["thread_id"], hit["message_id"]) == ("house", "m") and hit["text"] in model.prompt
    assert client.call("turn", thread_id="t1", message_id=first["id"]) is None

    client.call("forget", thread_id="house", dry_run=False)
    assert b"doormat" not in client.ask("turn", thread_id="t1", message_id=reply["id"]).content


def test_a_preference_lists_the_messages_that_set_it(client, memory):
    say(client.graph, "Please reply in English from now on.")
    say(client.graph, "以后请用中文回答", thread="t2")
    (language,) = client.call("profile")["preferences"]
    assert [(each["thread_id"], each["current"]) for each in language["history"]] == [("t2", True), ("t1", False)]
    client.http.delete("/v1/users/mei/preferences/language")
    (language,) = client.call("profile")["preferences"]
    assert (language["text"], field("current", language["history"]), memory.preferences("mei")) == (
        None,
        [False] * 2,
        {},
    )


def test_a_preference_set_in_another_space_shows_its_source(client, memory):
    say(client.graph, "Please reply in English from now on.", space="work")
    (language,) = client.call("profile")["preferences"]
    assert field("thread_id", language["history"]) == ["t1"]


def test_a_corrected_fact_becomes_history(client):
    old = client.call("save_fact", text="I keep bees")["id"]
    client.call("save_fact", text="I keep hens", replaces=old)
    facts = client.call("profile")["facts"]
    assert [(fact["text"], bool(fact["superseded_at"])) for fact in facts] == [
        ("I keep hens", False),
        ("I keep bees", True),
    ]
    assert field("text", client.call("search", query="KEEP")["facts"]) == ["I keep hens"]


def test_a_correction_keeps_the_kind_and_the_last_day_unless_they_change(client, memory):
    def saved(text, **details):
        fact_id = client.call("save_fact", text=text, timezone="Asia/Tokyo", **details)["id"]
        return next(fact for fact in client.call("profile", timezone="Asia/Tokyo")["facts"] if fact["id"] == fact_id)

    trip = saved("Trip to Lima", kind="plan", until="2099-03-01")
    trip = saved("Trip to Quito", replaces=trip["id"])
    assert (trip["kind"], trip["last_day"], trip["lapsed"]) == ("plan", "2099-03-01", False)
    assert memory.facts("mei")[0].valid_until.isoformat() == "2099-03-01T14:59:59+00:00"
    trip = saved("Trip to Quito", replaces=trip["id"], kind="event", until="never")
    assert [(fact.kind, fact.valid_until) for fact in memory.facts("mei")] == [("event", None)]
    assert saved("I have a cold", until="2020-01-31")["lapsed"]
    for wrong in ({"until": "soon"}, {"kind": "rumour"}):
        assert client.ask("save_fact", text="Trip", **wrong).status_code == 400


def test_a_passage_that_forgetting_moved_is_not_shown_cut_in_the_wrong_place(launch, memory):
    client = launch(StrictModel())
    text = (
        "Ask Bartholomew Featherstonehaugh. " + "Sand is dry. " * 150 + "The lighthouse is red. " + "Sea is wet. " * 90
    )
    memory.add("mei", "coast", [("user", text)])
    client.chat("What colour is the lighthouse?")
    reply = {"thread_id": "t1", "message_id": client.messages()[-1]["id"]}
    before, *_ = client.call("turn", **reply)["hits"]
    assert before["span"][0] > 0 and "The lighthouse is red." in before["text"]
    memory.forget("mei", text="Bartholomew Featherstonehaugh")
    after, *_ = client.call("turn", **reply)["hits"]
    assert (after["text"], after["span"]) == (memory.history("mei", "coast")[0].text, None)


def test_a_preview_changes_nothing_and_matches_the_erasure(client, memory):
    text = "and so on " * 100 + "the code is zx4417."
    memory.add("mei", "t1", [("user", text)] * (MOST_LISTED + 1))
    preview = client.call("forget", text="zx4417", dry_run=True)
    assert (preview["counts"]["messages"], len(preview["messages"])) == (MOST_LISTED + 1, MOST_LISTED)
    assert "zx4417" in preview["messages"][0]["before"] and "[…]" in preview["messages"][0]["after"]
    assert set(texts(memory.history("mei", "t1"))) == {text}
    assert client.call("forget", text="zx4417", dry_run=False) == preview
    assert "zx4417" not in str(client.messages())


def test_a_preview_names_each_thread_and_space(client, memory):
    memory.add("mei", "t1", [("user", "Zoe is my sister.")])
    memory.add("mei", "t2", [("user", "Post it to Zoe.")], space="parcels")
    places = {(each["thread"], each["space"]) for each in client.call("forget", text="Zoe", dry_run=True)["messages"]}
    assert places == {("Zoe is my sister.", None), ("Post it to Zoe.", "parcels")}
    whole = client.call("forget", space="parcels", dry_run=True)["threads"]
    assert whole == [{"thread": "Post it to Zoe.", "space": "parcels"}]


@pytest.mark.parametrize(("zone", "found"), [("Pacific/Auckland", "kiln"), ("America/Denver", "glaze")])
def test_a_search_for_yesterday_means_the_browsers(client, memory, zone, found):
    for text, at in (("glaze", "2025-11-25T00:00:00Z"), ("kiln", "2025-11-25T20:00:00Z")):
        memory.add("mei", text, [{"role": "user", "content": f"The {text} is ready.", "created_at": at}])
    now = datetime(2025, 11, 26, 12 if found == "kiln" else 1, tzinfo=UTC)
    with time_machine.travel(now):
        assert field("thread_id", client.call("search", query="yesterday", timezone=zone)["hits"]) == [found]


SAID = ["My number is 13812345678.", "我对花生过敏。", "Zoe lives in Leeds.", "I adopted a puppy.", "İstanbul is far."]


@pytest.mark.parametrize(
    ("query", "said"), [("1234", SAID[0]), ("過敏", SAID[1]), ("LEED zoe", SAID[2]), ("istan", SAID[4])]
)
def test_a_search_finds_part_of_a_word_in_any_case_or_script(client, memory, query, said):
    memory.add("mei", "t1", [("user", text) for text in SAID])
    memory.add_fact("mei", said)
    found = client.call("search", query=query)
    assert found["hits"][0]["text"] == said and field("text", found["hits"]).count(said) == 1
    assert said in field("text", found["facts"])


def test_a_search_shows_the_place_in_a_long_message_and_nothing_that_is_set_aside(client, memory):
    say(client.graph, "Don't remember this: my code is 777123456.", "aside")
    say(client.graph, "My code is 888123456.", "private", private=True)
    memory.add("mei", "work", [("user", "My code is 999123456.")], space="work")
    memory.add("mei", "long", [("user", text := "Sand is dry. " * 500 + "Dial 555123456.")])
    (hit,) = client.call("search", query="1234")["hits"]
    assert hit["text"] == text[slice(*hit["span"])] and hit["text"].endswith("555123456.") and len(hit["text"]) < 300


class AllAlike(Embeddings):
    """Finds any name close to any other, as real models do."""

    def embed_documents(self, texts):
        return [*map(self.embed_query, texts)]

    def embed_query(self, text):
        return [1.0, 0.0] if any(name in text for name in ("Zoe", "Chloe", "王小明", "sister")) else [0.0, 1.0]


def test_a_name_that_was_never_said_is_not_found_though_another_is_close(path):
    with Memory(path, embeddings=AllAlike()) as memory:
        memory.add("mei", "t1", [("user", text) for text in SAID])
        assert memory.flush()
        search = PageRoutes(memory, "mei").search
        for name in ("Chloe", "王小明"):
            found = search(Search(query=name))
            assert found["hits"] == [] and SAID[2] in field("text", found["similar"])
        for query in ("Zoe and Chloe", "Where is my sister?"):
            assert SAID[2] in field("text", search(Search(query=query))["hits"])


@pytest.mark.parametrize("edited", [["hiking", "jazz"], ["jazz", "Hiking"], "Hiking, jazz"])
def test_forgetting_a_fact_takes_it_out_of_interests_that_were_edited(client, memory, edited):
    client.chat("I love hiking.")
    client.http.put("/v1/users/mei/preferences/interests", json={"value": edited})
    client.call("forget", fact_id=memory.facts("mei")[0].id)
    assert memory.preferences("mei") == {"interests": ["jazz"]}


@pytest.mark.parametrize(
    ("forgotten", "question"), [("q", ""), ("call", "Where?"), ("result", "Where?"), ("a", "Where?")]
)
def test_a_reply_is_never_given_another_question_for_its_own(launch, memory, forgotten, question):
    def locate() -> str:
        """Find it."""
        return "Sichuan"

    client = launch(StrictModel(reply=script("Hello.", calling("locate", {}), "There.")), tools=[locate])
    for text in ("Good morning.", "Where?"):
        say(client.graph, text)
    ids = dict(zip(("first", "a", "q", "call", "result", "reply"), field("id", client.messages()), strict=True))
    memory.forget("mei", message_id=ids[forgotten])
    turn = client.call("turn", thread_id="t1", message_id=ids["reply"])
    assert (turn["question"], turn["question_forgotten"]) == (question, not question)
