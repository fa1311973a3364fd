"""What must not differ between the databases, beyond the promises, which also run on both."""

import asyncio
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.graph import START, StateGraph
from langgraph.store.base import PutOp

from tests.backends.servers import fresh_pgbouncer
from tests.backends.words import DOCTOR, DOG, SAID, Topics, best, tell
from tests.fakes import config
from turnkeep import Memory
from turnkeep.memory import services_of


@pytest.fixture(
    params=["path", *(pytest.param(name, marks=pytest.mark.services) for name in ("postgres", "pgbouncer"))]
)
def url(request):
    if request.param == "pgbouncer":
        with fresh_pgbouncer() as url:
            yield url
    else:
        yield request.getfixturevalue(request.param)


def test_the_checkpointer_conforms(url):
    with Memory(url, embeddings=None) as memory:

        @checkpointer_test(name="turnkeep")
        async def checkpointer():
            for thread_id in {each.config["configurable"]["thread_id"] for each in memory.checkpointer.list(None)}:
                memory.checkpointer.delete_thread(thread_id)
            yield memory.checkpointer

        report = asyncio.run(validate(checkpointer))
    results = report.results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert report.passed_all_base() and sum(result.tests_passed for result in results) > 70


def test_vectors_are_stored_searched_and_forgotten(url):
    with Memory(url, embeddings=Topics()) as memory:
        tell(memory, "mei", *SAID)
        tell(memory, "li", "我的狗很老了")
        assert memory.flush()
    with Memory(url, embeddings=(model := Topics())) as memory:
        assert [best(memory, "mei", query) for query in ("puppy", "physician")] == [DOG, DOCTOR]
        assert best(memory, "li", "puppy") == "我的狗很老了"
        assert memory.flush() and not model.embedded
        memory.forget("mei", everything=True)
        assert services_of(memory).db.value("SELECT count(*) FROM vectors") == 1


def test_workers_embed_each_passage_once(url):
    models = [Topics() for _ in range(3)]
    with Memory(url, embeddings=None) as memory:
        for user in range(6):
            tell(memory, f"u{user}", *(f"note {user} {number}" for number in range(15)))

    def work(model):
        with Memory(url, embeddings=model) as memory:
            return memory.flush()

    with ThreadPoolExecutor(3) as workers:
        assert all(workers.map(work, models))
    embedded = [text for model in models for text in model.embedded]
    assert len(embedded) == len(set(embedded)) == 90


def test_namespaces_match_exactly(memory):
    users = ["a_b", "a-b", "A_B", "u1", "u12", "%", "u%", "u1.x", "u1%2Ex", "*", "a\\", "a\\_b", "?", "[u]1"]
    for user in users:
        memory.set_preference(user, "name", user)
    for user in users:
        assert [item.value for item in memory.store.search(memory.namespace(user, "prefs")[:2])] == [{"data": user}]
    for number, user in enumerate(users):
        memory.forget(user, everything=True)
        assert [left for left in users if memory.preferences(left)] == users[number + 1 :]


def test_forgetting_reaches_hundreds_of_items_written_at_one_moment(memory):
    namespace = memory.namespace("mei", "prefs")
    memory.store.batch([PutOp(namespace, f"key{number}", {"data": number}) for number in range(900)])
    assert len(memory.preferences("mei")) == 900
    assert len(memory.forget("mei", everything=True).preferences) == 900
    assert memory.store.search(namespace) == []


class Notes(TypedDict):
    constant: list
    steps: Annotated[list, operator.add]


def test_a_run_keeps_its_state_when_the_checkpoint_it_began_from_is_deleted(url):
    with Memory(url, embeddings=None, keep_checkpoints=1) as memory:

        def step(state):
            if state["steps"][-1] == "outer":
                memory.checkpointer.clear("t1")
            return {"steps": ["done"]}

        graph = StateGraph(Notes).add_node(step).add_edge(START, "step").compile(memory.checkpointer)
        graph.invoke({"constant": ["kept"], "steps": ["first"]}, config())
        graph.invoke({"steps": ["outer"]}, config(), durability="exit")
        assert graph.get_state(config()).values == {"constant": ["kept"], "steps": ["first", "done", "outer", "done"]}


@pytest.mark.parametrize("text", ["100% of $1 and ? and %s", "'; DROP TABLE users; --", "𠀀" * 512])
def test_ids_and_text_stay_text(memory, text):
    memory.add(text, text, [{"role": "user", "content": f"{text}\0", "id": text}])
    memory.set_preference(text, "note", text)
    assert [(message.id, message.content) for message in memory.history(text, text)] == [(text, f"{text}\0")]
    assert memory.preferences(text) == {"note": text}
