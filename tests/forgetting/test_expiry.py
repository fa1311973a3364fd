"""Expiry costs what has expired, and every process stops recalling it."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.fakes import StrictModel, say, script, texts
from tests.forgetting.stored import everything_in, tables_in
from turnkeep import Memory, build_graph
from turnkeep.forgetting.eraser import Eraser
from turnkeep.recall.index import Index


def long_ago(text):
    return [{"role": "user", "content": text, "created_at": (datetime.now(UTC) - timedelta(100)).isoformat()}]


def test_an_expired_thread_leaves_recall_without_a_reload_of_the_index(url, monkeypatch):
    with Memory(url, embeddings=None) as reader, Memory(url, embeddings=None, thread_ttl=timedelta(90)) as expirer:
        reader.add("mei", "new", [("user", "A walrus swam past the long pier this morning, they say.")])
        reader.add("mei", "old", long_ago("The walrus, the walrus!"))

        def best():
            return [hit.thread_id for hit in reader.recall("mei", "walrus", max_tokens=32).hits]

        assert best() == ["old"]
        loaded, extend = [], Index.extend
        monkeypatch.setattr(Index, "extend", lambda index, rows: loaded.extend(rows) or extend(index, rows))
        assert [thread.id for thread in expirer.threads("mei")] == ["new"]
        assert best() == ["new"] and not loaded


@pytest.mark.parametrize("ttl", ["thread_ttl", "fact_ttl"])
def test_expiry_changes_no_other_message(url, ttl):
    with Memory(url, embeddings=None) as memory:
        memory.add("mei", "old", long_ago("I am allergic to quinoa."))
        say(build_graph(StrictModel(reply=script("To quinoa.")), memory, memory_model=None), "What am I allergic to?")
        before = tables_in(url)["messages"]
    with Memory(url, embeddings=None, **{ttl: timedelta(90)}) as memory:
        assert not memory.facts("mei")
        assert tables_in(url)["messages"] == [row for row in before if ttl == "fact_ttl" or "I am" not in str(row)]


@pytest.mark.parametrize("place", [{"private": True}, {"space": "clinic"}, {"space": "clinic", "private": True}])
def test_an_expired_thread_keeps_its_privacy_and_space(url, place, monkeypatch):
    space, is_private = place.get("space"), "private" in place
    with Memory(url, embeddings=None, thread_ttl=timedelta(90)) as memory:
        with memory.turn("mei", "t1", long_ago("The walrus is ill."), **place):
            pass
        assert not memory.threads("mei", space=space) and not memory.history("mei", "t1")
        memory.flush()
        assert "walrus" not in everything_in(url)
        monkeypatch.setattr(Eraser, "expire", lambda *_: pytest.fail("it expired again"))
        assert not memory.threads("mei", space=space)
        assert not memory.forget("mei", everything=True, dry_run=True)

        say(build_graph(StrictModel(), memory, memory_model=None), "The narwhal is ill.")
        (thread,) = memory.threads("mei", space=space)
        assert thread.private == is_private and thread.updated_at <= datetime.now(UTC)
        assert texts(memory.history("mei", "t1")) == ["The narwhal is ill.", "ok"]
        assert not memory.recall("mei", "narwhal", max_tokens=100).hits
        assert bool(memory.recall("mei", "narwhal", max_tokens=100, space=space).hits) != is_private
