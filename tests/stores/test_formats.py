"""What any release stored opens whole."""

import gzip
from contextlib import closing
from pathlib import Path

import pytest
from langgraph.types import Command

from tests.fakes import StrictModel, config, say, texts
from tests.stores.formats.write import USER, book, opened
from turnkeep import build_graph
from turnkeep.memory import services_of
from turnkeep.stores.database import Database
from turnkeep.stores.opening import open_database

FORMATS = Path(__file__).parent / "formats"
RELEASED = [1, 2]


def assert_whole(memory):
    said = ["我住在苏州，对花生过敏", "以后叫我老周", "My code is […].", "我搬到成都了", "The kayak is blue."]
    assert texts(memory.history(USER, "talk")) == [text for each in said for text in (each, "ok")]
    assert memory.history(USER, "old")[0].additional_kwargs["created_at"] == "2023-05-08T10:00:00+00:00"
    assert memory.history(USER, "waiting")[1].tool_calls[0]["args"] == {"place": "Harbour"}
    assert "花生过敏" in next(thread.summary for thread in memory.threads(USER) if thread.id == "talk")
    assert [fact.text for fact in memory.facts(USER)] == ["我对花生过敏", "我搬到成都了", "I play the cello"]
    assert memory.facts(USER, history=True)[0].text == "我住在苏州"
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


@pytest.mark.parametrize("number", RELEASED)
def test_a_released_database_opens_whole(number, path):
    Path(path).write_bytes(gzip.decompress((FORMATS / f"{number}.db.gz").read_bytes()))
    with opened(path) as memory:
        assert services_of(memory).db.value("SELECT count(*) FROM vectors") > 10
        assert memory.context(USER, "talk").tokens > 0
        assert texts(memory.history("other", "theirs")) == ["I keep bees.", "ok"]
        assert_whole(memory)
        assert_spaces(memory, number)
        graph = build_graph(StrictModel(), memory, tools=[book], memory_model=None)
        assert graph.invoke(Command(resume="yes"), config("waiting", USER))["messages"][-2].text == "Harbour: yes"


@pytest.mark.parametrize("number", RELEASED)
def test_a_released_export_restores_whole(number, memory):
    memory.import_file(USER, FORMATS / f"{number}.jsonl")
    assert_whole(memory)
    assert_spaces(memory, number)


@pytest.mark.services
def test_a_postgres_database_of_format_1_is_migrated(postgres, monkeypatch):
    missing = Database.missing_migrations
    with monkeypatch.context() as patch:
        patch.setattr(Database, "missing_migrations", lambda db: [each for each in missing(db) if each[0] <= 6])
        with closing(open_database(postgres)) as db:
            owner = db.value("INSERT INTO users (user_id) VALUES ('mei') RETURNING key")
            columns = "owner, thread_id, created_at, updated_at, has_messages"
            thread = db.value(f"INSERT INTO threads ({columns}) VALUES (?, 't1', 1, 1, 1) RETURNING key", owner)
            columns = "thread, message_id, role, created_at, text, extra, from_turn"
            db.query(f"INSERT INTO messages ({columns}) VALUES (?, 'm', 'user', 1, 'Hello', '', 1)", thread)
    with opened(postgres) as memory:
        assert [(each.id, each.message_count, each.space) for each in memory.threads("mei")] == [("t1", 1, None)]
        say(build_graph(StrictModel(), memory, memory_model=None), "Again")
        assert texts(memory.history("mei", "t1")) == ["Hello", "Again", "ok"]
