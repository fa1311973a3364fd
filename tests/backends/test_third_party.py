"""An application's own checkpointer and store: langgraph-checkpoint-mysql, on a real MySQL."""

import asyncio
import uuid
from types import SimpleNamespace

import pytest

from tests.backends.servers import driver, server
from tests.fakes import StrictModel, config, say, texts
from turnkeep import Memory, OwnershipError, Policy, StorageError, build_graph
from turnkeep.memory import services_of

pytestmark = pytest.mark.services


@pytest.fixture
def mysql(request):
    Saver = driver("langgraph.checkpoint.mysql.pymysql").PyMySQLSaver
    Store = driver("langgraph.store.mysql.pymysql").PyMySQLStore
    name, address = f"test_{uuid.uuid4().hex}", server("MYSQL")
    with driver("pymysql").connect(**Saver.parse_conn_string(address), autocommit=True) as admin, admin.cursor() as sql:

        def rows():
            for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "store"):
                sql.execute(f"SELECT * FROM {name}.{table}")
                yield from sql.fetchall()

        sql.execute(f"CREATE DATABASE {name} COLLATE {getattr(request, 'param', 'utf8mb4_0900_bin')}")
        with Saver.from_conn_string(f"{address}/{name}") as saver, Store.from_conn_string(f"{address}/{name}") as store:
            saver.setup()
            store.setup()
            yield SimpleNamespace(options={"checkpointer": saver, "store": store}, dump=lambda: str([*rows()]))
        sql.execute(f"DROP DATABASE {name}")


@pytest.fixture
def memory(url, mysql):
    with Memory(url, embeddings=None, **mysql.options) as memory:
        yield memory


def test_a_conversation_goes_on_with_its_state_and_preferences_in_mysql(url, mysql):
    model = StrictModel(limit=700)
    for turn in range(8):
        with Memory(url, embeddings=None, **mysql.options) as memory:
            graph = build_graph(model, memory, memory_model=None, policy=Policy(max_prompt_tokens=700))
            text = f"Call me Captain. Note {turn}. " + "Some more words. " * 30
            asyncio.run(graph.ainvoke({"messages": [("user", text)]}, config())) if turn % 2 else say(graph, text)
            assert len(memory.history("mei", "t1")) == 2 * turn + 2
            assert not services_of(memory).db.query("SELECT 1 FROM checkpoints UNION SELECT 1 FROM store")
    assert "Captain" in model.requests[-1][0].text and "Note 7" in mysql.dump()


def test_a_thread_still_belongs_to_its_user(memory):
    say(graph := build_graph(StrictModel(), memory, memory_model=None), "Hello")
    with pytest.raises(OwnershipError):
        graph.get_state(config(user="li"))


def test_forgetting_reaches_mysql(memory, mysql):
    graph = build_graph(StrictModel(), memory, memory_model=None)
    for text in ("Call me Zebra4711", "The garden is green"):
        say(graph, text)
    say(graph, "Call me Otter", "t2", "mei2")
    assert memory.forget("mei", text="Zebra4711", dry_run=True).messages and "Zebra4711" in mysql.dump()
    memory.forget("mei", text="Zebra4711")
    assert "zebra4711" not in mysql.dump().lower()
    say(graph, "And now?")
    assert texts(graph.get_state(config()).values["messages"])[2:] == ["The garden is green", "ok", "And now?", "ok"]
    memory.set_preference("mei", "place", "garden")
    memory.forget("mei", everything=True)
    assert "garden" not in mysql.dump() and [*memory.preferences("mei2").values()] == ["Otter"]


def test_users_with_similar_ids_stay_apart(memory):
    users = ["mei", "Mei", "mèi", "m_i"]
    for user in users:
        memory.set_preference(user, "name", user)
    assert [memory.preferences(user) for user in users] == [{"name": user} for user in users]


@pytest.mark.parametrize("mysql", ["utf8mb4_0900_ai_ci"], indirect=True)
def test_a_saver_that_ignores_case_cannot_hand_over_a_thread(memory):
    graph = build_graph(model := StrictModel(), memory, memory_model=None)
    say(graph, "The code is zebra4711", "trip", "mei")
    with pytest.raises(StorageError, match="collation"):
        say(graph, "Hello", "TRIP", "li")
    assert len(model.requests) == 1


def test_a_failed_erasure_can_be_repeated_and_the_archive_restores_the_window(memory, mysql, monkeypatch):
    graph = build_graph(model := StrictModel(), memory, memory_model=None)
    say(graph, "The garden code is zebra4711")
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(mysql.options["checkpointer"], "put", lambda *given: (_ for _ in ()).throw(ConnectionError()))
        memory.forget("mei", text="zebra4711")
    memory.forget("mei", text="zebra4711")
    say(graph, "Hello")
    assert "The garden code is […]" in texts(model.requests[-1]) and "zebra4711" not in mysql.dump()
