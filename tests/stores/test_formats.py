"""What any release stored opens whole."""

import pytest
from langgraph.types import Command

from tests.fakes import StrictModel, config, say, texts
from tests.stores.formats import FORMATS, install
from tests.stores.formats.write import USER, book, opened
from turnkeep import build_graph
from turnkeep.memory import services_of

RELEASED = [1, 2, 3]


def assert_whole(memory, number):
    said = ["我住在苏州，对花生过敏", "以后叫我老周", "My code is […].", "我搬到成都了", "The kayak is blue."]
    assert texts(memory.history(USER, "talk")) == [text for each in said for text in (each, "ok")]
    assert memory.history(USER, "old")[0].additional_kwargs["created_at"] == "2023-05-08T10:00:00+00:00"
    assert memory.history(USER, "waiting")[1].tool_calls[0]["args"] == {"place": "Harbour"}
    assert "花生过敏" in next(thread.summary for thread in memory.threads(USER) if thread.id == "talk")
    first = "我对花生过敏" if number < 3 else "我住在苏州，对花生过敏"  # since format 3, a whole quotation
    assert [fact.text for fact in memory.facts(USER)] == [first, "我搬到成都了", "I play the cello"]
    assert memory.facts(USER, history=True)[0].text == ("我住在苏州" if number < 3 else first)
    assert memory.preferences(USER) == {"nickname": "老周"}
    assert memory.store.get(memory.namespace(USER, "notes"), "boat").value == {"length": 4}
    for query, text in (("花生", "花生过敏"), ("kayaks", "kayak is blue")):
        assert text in memory.recall(USER, query, max_tokens=60).text
    model = StrictModel()
    say(build_graph(model, memory, memory_model=None), "Go on", "talk", USER)
    assert "老周" in model.requests[0][0].text and model.requests[0][-3].text == "The kayak is blue."


def assert_spaces(memory, number):
    assert {(thread.space, thread.private) for thread in memory.threads(USER)} == {(None, False)}
    if number >= 2:
        gift, visit = memory.threads(USER, space="clinic")
        assert (gift.private, visit.title, visit.metadata) == (True, "Check-up", {"pinned": True})
        facts = [(fact.text, fact.by_assistant) for fact in memory.facts(USER, space="clinic")]
        assert facts == [("I have diabetes", False), ("The next visit is in May", True)]
        assert "walrus" in memory.recall(USER, "walrus", max_tokens=60, thread_id="gift").text
        assert "walrus" not in memory.recall(USER, "walrus", max_tokens=60, space="clinic").text
    if number >= 3:
        assert_kinds(memory)


def assert_kinds(memory):
    facts = memory.facts(USER, space="work", history=True)
    assert [fact.kind for fact in facts] == ["about", "safety", "instruction", "plan", "event"]
    plan, event = facts[-2:]
    assert (plan.valid_until - plan.valid_from).days == 30 and plan.superseded_at == plan.valid_until
    assert (event.valid_until.year, event.superseded_at) == (2200, None)
    assert all(text in memory.profile(USER, space="work") for text in ("Works as a nurse.", "latex", "metric"))
    assert texts(memory.history(USER, "zoo"))[:2] == ["A narwhal, how nice.", "Don't remember this. I saw an okapi."]
    assert "zoo" not in {
        hit.thread_id for hit in memory.recall(USER, "narwhal okapi", max_tokens=200, space="work").hits
    }
    model = StrictModel()
    say(build_graph(model, memory, memory_model=None), "Go on", "zoo", USER)
    assert "okapi" in model.prompt and "narwhal" not in model.prompt


@pytest.mark.parametrize("number", RELEASED)
def test_a_released_database_opens_whole(number, url, tmp_path):
    install(number, url, tmp_path)
    with opened(url) as memory:
        assert services_of(memory).db.value("SELECT count(*) FROM vectors") > 10
        assert memory.context(USER, "talk").tokens > 0
        assert texts(memory.history("other", "theirs")) == ["I keep bees.", "ok"]
        assert_whole(memory, number)
        assert_spaces(memory, number)
        graph = build_graph(StrictModel(), memory, tools=[book], memory_model=None)
        assert graph.invoke(Command(resume="yes"), config("waiting", USER))["messages"][-2].text == "Harbour: yes"


@pytest.mark.parametrize("number", RELEASED)
def test_a_released_export_restores_whole(number, memory):
    memory.import_file(USER, FORMATS / f"{number}.jsonl")
    assert_whole(memory, number)
    assert_spaces(memory, number)
