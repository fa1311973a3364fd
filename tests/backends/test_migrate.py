from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.backends.servers import administer, schema_of, with_option
from tests.backends.words import DOG, SAID, Topics, best, tell
from tests.fakes import StrictModel, calling, config, say, script, texts
from turnkeep import Memory, Policy, StorageError, UsageError, build_graph
from turnkeep.cli import main
from turnkeep.memory import services_of
from turnkeep.stores.postgres import copy as copying
from turnkeep.transfer import databases as migrating

pytestmark = pytest.mark.services


@tool
def confirm() -> str:
    """Ask the user."""
    return interrupt("Sure?")


def graph_of(memory, model):
    return build_graph(model, memory, tools=[confirm], memory_model=None, policy=Policy(max_prompt_tokens=1200))


@pytest.fixture
def source(path):
    with Memory(path, embeddings=Topics()) as memory:
        graph = graph_of(memory, StrictModel())
        for text in ("我对花生过敏", "Call me Mei", *(f"Note {number}. " + "More words. " * 60 for number in range(5))):
            say(graph, text)
        say(graph_of(memory, StrictModel(reply=script(calling("confirm", {})))), "Book it", "paused")
        tell(memory, "li@example.com", *SAID)
        memory.store.put(("app",), "big", {"n": 2**60, "text": "成都 \\ '", "list": [1.5, None]})
        tell(memory, "gone", "The last keys are of a user who was forgotten")
        memory.flush()
        memory.forget("gone", everything=True)
    return path


def everything_in(url):
    with Memory(url, embeddings=None) as memory:
        users = [(user, memory.threads(user)) for user in ("mei", "li@example.com")]
        items = sorted(memory.store.search((), limit=99), key=lambda item: item.key)
        return (
            [(threads, memory.facts(user), memory.preferences(user)) for user, threads in users],
            [memory.history(user, thread.id) for user, threads in users for thread in threads],
            [(item.namespace, item.key, item.value, item.updated_at.replace(tzinfo=None)) for item in items],
            [(each.checkpoint, each.metadata, each.pending_writes) for each in memory.checkpointer.list(None)],
            memory.context("mei", "t1"),
        )


class Stop(Exception):
    pass


def interrupted(source, destination, after):
    def progress(done, total):
        if done >= after:
            raise Stop

    with pytest.raises(Stop):
        migrating.migrate(source, destination, progress)


def test_everything_arrives_and_live_threads_go_on(source, postgres, capsys):
    in_another_zone = with_option(postgres, "options=-c%20timezone%3DAsia/Shanghai")
    assert main(["migrate", source, in_another_zone]) == 0
    assert "same count on both sides" in capsys.readouterr().out
    assert everything_in(with_option(postgres, "options=-c%20timezone%3DUTC")) == everything_in(source)
    prompts = []
    for url in (source, postgres):
        with Memory(url, embeddings=(embeddings := Topics())) as memory:
            assert memory.flush() and not embeddings.embedded and best(memory, "li@example.com", "puppy") == DOG
            graph = graph_of(memory, model := StrictModel())
            say(graph, "我对什么过敏？")
            assert texts(graph.invoke(Command(resume="yes"), config("paused"))["messages"])[-2:] == ["yes", "ok"]
            tell(memory, "new", "Hello")
            prompts.append((texts(model.requests[0]), services_of(memory).threads.partition("new")))
    assert prompts[0] == prompts[1] and "花生" in str(prompts[0])


def test_an_interrupted_copy_resumes_and_cannot_be_used_meanwhile(source, postgres, monkeypatch):
    monkeypatch.setattr(copying, "BATCH", 3)
    for after in (3, 20, 50):
        interrupted(source, postgres, after)
    with pytest.raises(StorageError, match="turnkeep migrate"):
        Memory(postgres, embeddings=None)
    reports = []
    counts = migrating.migrate(source, postgres, lambda *report: reports.append(report))
    assert reports[0][0] >= 50 and reports[-1] == (sum(counts.values()),) * 2
    assert everything_in(postgres)[:2] == everything_in(source)[:2]


def test_a_source_that_changed_meanwhile_is_copied_afresh(source, postgres):
    interrupted(source, postgres, 60)
    with Memory(source, embeddings=None) as memory:
        memory.forget("mei", text="花生")
    migrating.migrate(source, postgres)
    assert "花生" not in str(copy := everything_in(postgres)) and copy[:2] == everything_in(source)[:2]


def test_a_missing_row_is_noticed(source, postgres):
    def progress(done, total):
        if done == total:
            administer(f"DELETE FROM {schema_of(postgres)}.messages WHERE key = 1")

    with pytest.raises(StorageError, match="messages has"):
        migrating.migrate(source, postgres, progress)


def test_a_destination_in_use_and_wrong_arguments_are_refused(source, postgres, tmp_path):
    with Memory(postgres, embeddings=None) as memory:
        tell(memory, "mei", "Already here")
        for given, reason in (
            ((source, postgres), "already has data"),
            ((postgres, source), "from SQLite to PostgreSQL"),
            ((str(tmp_path / "typo.db"), postgres), "no database"),
        ):
            with pytest.raises(UsageError, match=reason):
                migrating.migrate(*given)
        assert len(memory.threads("mei")) == 1 and not (tmp_path / "typo.db").exists()


@dataclass
class Order:
    item: str


class Shop(TypedDict):
    order: Order
    note: str


def shop(memory):
    return StateGraph(Shop).add_node("keep", lambda state: {}).add_edge(START, "keep").compile(memory.checkpointer)


def test_an_applications_own_classes_survive_though_the_command_cannot_import_them(path, postgres, monkeypatch):
    with Memory(path, embeddings=None) as memory:
        shop(memory).invoke({"order": Order("tea")}, config())
    with monkeypatch.context() as patch:
        patch.delitem(globals(), "Order")
        migrating.migrate(path, postgres)
    with Memory(postgres, embeddings=None) as memory:
        assert shop(memory).get_state(config()).values == {"order": Order("tea")}


def test_state_that_postgres_cannot_hold_is_named(path, postgres):
    with Memory(path, embeddings=None) as memory:
        shop(memory).invoke({"note": "\0"}, config("odd"))
    with pytest.raises(StorageError, match=r"thread 'odd'.*NUL"):
        migrating.migrate(path, postgres)
