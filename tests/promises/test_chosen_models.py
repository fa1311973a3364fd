"""Text goes only to the models that the application chose for it."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call

from tests.fakes import StrictModel, say, text_in
from turnkeep import Memory, Policy, build_graph
from turnkeep.learning.request import INSTRUCTIONS
from turnkeep.middleware import MemoryMiddleware


def reader():
    return StrictModel(reply=lambda messages: "{}" if messages[0].text == INSTRUCTIONS else "ok")


def seen_by(model):
    return "\n".join(map(text_in, model.requests))


def read_by(model):
    """What a model was asked to read for facts."""
    return "\n".join(request[-1].text for request in model.requests if request[0].text == INSTRUCTIONS)


@pytest.mark.parametrize("users", [("mei", "raj"), ("mei", "mei")], ids=["two users", "one user"])
def test_middleware_that_picks_a_model_picks_the_memory_model_too(memory, users):
    first, models = reader(), {"walrus": reader(), "okapi": reader()}

    @wrap_model_call
    def pick(request, handler):
        return handler(request.override(model=models[request.messages[-1].text.split()[-1]]))

    middleware = [pick, MemoryMiddleware(memory, policy=Policy(max_turns=1, recall=False))]
    agent = create_agent(first, middleware=middleware, checkpointer=memory.checkpointer, store=memory.store)
    for number in range(3):
        for user, animal in zip(users, models, strict=True):
            say(agent, f"Day {number}, and I saw the {animal}", animal, user)
    assert memory.flush() and not first.requests
    for animal, other in (("walrus", "okapi"), ("okapi", "walrus")):
        assert read_by(models[animal]).count(animal) == 3
        assert other not in seen_by(models[animal])


@pytest.mark.parametrize("has_own", [False, True])
@pytest.mark.parametrize("has_run", [False, True])
def test_what_is_added_goes_to_no_graphs_model(url, has_own, has_run):
    cloud, own = reader(), reader()
    with Memory(url, embeddings=None, memory_model=own if has_own else None) as memory:
        graph = build_graph(cloud, memory)
        if has_run:
            say(graph, "Hello")
        memory.add("mei", "t2", ["I saw a walrus"])
        with memory.turn("mei", "t3", "I saw an okapi") as turn:
            turn.add({"role": "assistant", "content": "ok"})
        assert memory.flush()
    assert "walrus" not in seen_by(cloud) and "okapi" not in seen_by(cloud) and "Hello" not in seen_by(own)
    assert ("walrus" in read_by(own), "okapi" in read_by(own)) == (has_own, has_own)


@pytest.mark.parametrize("has_own", [False, True])
def test_a_backlog_whose_model_is_gone_goes_to_the_memorys_own_or_nowhere(build, url, has_own):
    gone, later, own = reader(), reader(), reader()
    with Memory(url, embeddings=None) as memory:
        say(build(StrictModel(), memory, memory_model=gone), "I live in Tromsø")
    assert not gone.requests
    with Memory(url, embeddings=None, memory_model=own if has_own else None) as memory:
        say(build(StrictModel(), memory, memory_model=later), "I saw an okapi", "t2")
        assert memory.flush()
        assert "okapi" in read_by(later) and "U: I live in Tromsø" not in read_by(later)
        assert ("Tromsø" in read_by(own)) == has_own
        assert [fact.text for fact in memory.facts("mei")] == ([] if has_own else ["I live in Tromsø"])


@pytest.mark.langgraph
@pytest.mark.parametrize("options", [{"memory_model": None}, {"learn": False}])
def test_a_turn_that_chose_no_model_is_not_read_by_the_memorys_own(build, url, options):
    with Memory(url, embeddings=None, memory_model=(own := reader())) as memory:
        say(build(StrictModel(), memory, max_turns=0, **options), "I live in Tromsø")
        assert memory.flush() and not own.requests
