import subprocess
import sys
import warnings
from datetime import UTC, datetime

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.store.memory import InMemoryStore

from tests.fakes import StrictModel, say, texts
from turnkeep import UsageError, build_graph
from turnkeep.stores.keyvalue import preferences_in


def test_messages_come_back_whole(memory):
    given = [
        HumanMessage(
            [{"type": "text", "text": "Look"}, {"type": "image", "url": "http://example.com/a.png"}], name="M"
        ),
        AIMessage("", tool_calls=[{"name": "see", "args": {"zoom": 2}, "id": "c"}], response_metadata={"model": "m"}),
        ToolMessage("a cat", tool_call_id="c", name="see", artifact={"boxes": [1, 2]}, status="error"),
    ]
    for number, message in enumerate(given):
        message.id = str(number)
        message.additional_kwargs["created_at"] = f"2023-05-0{number + 1}T10:00:00+00:00"
    assert memory.add("mei", "t1", given) == 3
    assert memory.history("mei", "t1") == given
    (thread,) = memory.threads("mei")
    assert (thread.id, thread.title, thread.message_count) == ("t1", "Look", 3)
    assert (thread.created_at, thread.updated_at) == tuple(datetime(2023, 5, day, 10, tzinfo=UTC) for day in (1, 3))


def test_adding_an_id_again_changes_nothing_and_ids_are_per_thread(memory):
    for thread, content in (("t1", "first"), ("t1", "second"), ("t2", "third")):
        memory.add("mei", thread, [{"id": "m", "role": "user", "content": content}])
    assert texts(memory.history("mei", "t1") + memory.history("mei", "t2")) == ["first", "third"]


def test_a_batch_with_a_bad_message_adds_nothing(memory):
    with pytest.raises(UsageError, match="message 2"):
        memory.add("mei", "t1", [("user", "fine"), {"content": "no role"}])
    assert memory.threads("mei") == memory.history("mei", "t1") == []


def test_yesterday_is_yesterday_in_the_users_time_zone(memory):
    said = {"2026-03-08T15:00:00Z": "前天去了图书馆", "2026-03-09T01:00:00Z": "修好了自行车"}
    for time, text in said.items():
        memory.add("mei", time, [{"role": "user", "content": text, "created_at": time}])
    memory.set_preference("mei", "timezone", "Asia/Shanghai")
    found = memory.recall("mei", "我昨天说了什么", max_tokens=200, now=datetime(2026, 3, 9, 16, 30, tzinfo=UTC))
    assert found.hits[0].text == "修好了自行车"


@pytest.mark.parametrize(("key", "value"), [("timezone", "Mars/Olympus"), ("style", {1, 2}), ("", "x")])
def test_a_bad_preference_is_refused(memory, key, value):
    with pytest.raises(UsageError):
        memory.set_preference("mei", key, value)
    assert memory.preferences("mei") == {}


def test_deleting_a_thread_through_the_checkpointer_forgets_it(memory):
    model = StrictModel()
    graph = build_graph(model, memory)
    say(graph, "a walrus")
    memory.checkpointer.delete_thread("t1")
    say(graph, "Which animal?")
    assert "walrus" not in model.prompt


def test_a_copied_thread_goes_on_by_itself(memory):
    graph = build_graph(StrictModel(), memory)
    say(graph, "a walrus")
    memory.checkpointer.copy_thread("t1", "t2")
    with pytest.raises(UsageError, match="another user"):
        say(graph, "mine now", "t2", "eve")
    memory.forget("mei", text="walrus")
    assert "walrus" not in repr(list(memory.checkpointer.list(None)))
    say(graph, "a heron", "t2")
    assert texts(memory.history("mei", "t2")) == ["a […]", "ok", "a heron", "ok"]
    assert texts(memory.history("mei", "t1")) == ["a […]", "ok"]


def test_chat_history_is_a_view_of_the_archive(memory):
    with warnings.catch_warnings(action="ignore"):  # LangChain has deprecated the interface
        from turnkeep.history import ChatHistory

        history = ChatHistory(memory, "mei", "t1")
    history.add_user_message("a walrus")
    history.add_ai_message("ok")
    assert texts(history.messages) == texts(memory.history("mei", "t1")) == ["a walrus", "ok"]
    history.clear()
    assert memory.recall("mei", "walrus", max_tokens=100).text == ""


def test_preferences_read_from_the_stores_table_equal_those_from_its_search(memory):
    plain = InMemoryStore()
    for store in (memory.store, plain):
        for label in ("mei", "mei2", "me", "Mei", "梅"):
            for kind in (("prefs",), ("prefs", "work"), ("prefs-x",), ("prefs2",), ("pref",)):
                store.put(("users", label, *kind), "nick.name", {"data": [label, *kind]})
                store.put(("users", label, *kind), "size", {"shoes": 38})
    for label in ("mei", "梅"):
        found = preferences_in(memory.store, ("users", label, "prefs"))
        assert list(found.items()) == list(preferences_in(plain, ("users", label, "prefs")).items())
        assert list(found) == ["nick.name", "size", "work/nick.name", "work/size"]


def test_reading_a_memory_does_not_pay_for_importing_models_and_graphs():
    program = """
import sys
from turnkeep import Memory
with Memory(":memory:", embeddings=None) as memory:
    memory.add("mei", "t", [("user", "I keep bees")])
    assert memory.recall("mei", "bees", max_tokens=100).hits
sys.exit("langchain_core.runnables.base" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
