"""Listing users and spaces, and counting what they have."""

from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from tests.fakes import StrictModel, say
from turnkeep import Memory, Stats, UsageError, build_graph


def ids(users):
    return [user.id for user in users]


def test_users_are_listed_by_their_latest_write_and_in_pages(memory):
    assert memory.users() == []
    memory.add("ann", "a", [("user", "hello")], space="work")
    memory.add_fact("小明", "Keeps bees")
    memory.set_preference("cy", "nickname", "Cy")
    say(build_graph(StrictModel(), memory), "psst", "d", "dee", private=True)
    memory.add("ann", "a", [("user", "again")])
    memory.history("nobody", "n"), memory.facts("小明"), memory.stats("cy")
    assert ids(memory.users()) == ["ann", "dee", "cy", "小明"]
    assert datetime.now(UTC) - memory.users()[0].updated_at < timedelta(hours=1)
    assert ids(memory.users(limit=2)) == ["ann", "dee"] and ids(memory.users(limit=2, before="dee")) == ["cy", "小明"]
    memory.forget("dee", everything=True)
    assert ids(memory.users()) == ["ann", "cy", "小明"]
    for page in ({"before": "dee"}, {"limit": 0}):
        with pytest.raises(UsageError):
            memory.users(**page)


def test_spaces_are_one_users_names(memory):
    graph = build_graph(StrictModel(), memory)
    say(graph, "hello", "a"), say(graph, "hello", "b", space="work"), say(graph, "hello", "c", "bob", space="bob's")
    say(graph, "psst", "d", space="clinic", private=True), say(graph, "psst", "e", space="work", private=True)
    assert memory.spaces("mei") == ["clinic", "work"] and memory.spaces("nobody") == []
    memory.forget("mei", space="work")
    assert memory.spaces("mei") == ["clinic"]


def test_stats_count_all_of_a_users_spaces_and_nothing_of_another(memory):
    memory.add("mei", "a", [("user", "你好"), ("assistant", "hi")])
    memory.add("mei", "b", [("user", "ok")], space="work")
    memory.add("bob", "c", [("user", "x" * 5000)])
    old = memory.add_fact("mei", "Keeps bees", space="work")
    memory.add_fact("mei", "Keeps wasps", replaces=old.id, space="work")
    memory.add_fact("mei", "Is in Oslo", valid_until=datetime.now(UTC) - timedelta(days=1))
    assert memory.stats("mei") == Stats(threads=2, messages=3, facts=1, bytes=10)
    everyone = memory.stats()
    assert (everyone.threads, everyone.messages, everyone.facts) == (3, 4, 1) and everyone.bytes > 5010
    memory.forget("mei", everything=True)
    assert memory.stats("mei") == Stats() and memory.stats().messages == 1


def test_the_backlog_is_what_models_have_yet_to_read(url):
    reader = StrictModel(reply=lambda _: "{}")
    with Memory(url, embeddings=DeterministicFakeEmbedding(size=8), memory_model=reader, workers=0) as memory:
        memory.add("mei", "a", [("user", "The kayak is in the barn"), ("assistant", "A good place for a kayak")])
        memory.add("bob", "b", [("user", "The oars are in the shed")], space="boats")
        assert [memory.stats(user).backlog for user in ("mei", "bob", None)] == [3, 2, 5]
        assert memory.flush() and memory.stats().backlog == 0
