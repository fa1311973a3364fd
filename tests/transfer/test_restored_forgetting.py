"""A restored memory forgets and hides as the one that was exported."""

import pytest

from tests.fakes import StrictModel, config, say, script, texts
from turnkeep import Memory, build_graph

REPEAT = "You live in Tromsø, so take a coat."


@pytest.fixture
def told():
    with Memory(":memory:", embeddings=None) as memory:
        graph = build_graph(StrictModel(reply=script("Noted.", REPEAT)), memory, memory_model=None)
        say(graph, "I live in Tromsø")
        say(graph, "What should I wear?", "t2")
        memory.add("mei", "t3", [("user", "Name a port"), ("ai", "Tromsø is one.")])
        yield memory


def restore(source, memory, folder):
    source.export("mei", folder / "mei.jsonl")
    memory.import_file("mei", folder / "mei.jsonl")


def test_forgetting_a_fact_lists_the_same_related_messages(told, memory, tmp_path):
    restore(told, memory, tmp_path)
    (fact,) = told.facts("mei")
    before, after = (each.forget("mei", fact_id=fact.id) for each in (told, memory))
    assert [each.text for each in before.related] == [REPEAT]
    assert (after.related, after.messages) == (before.related, before.messages)


@pytest.mark.parametrize("merges", [False, True], ids=["new", "over an older copy"])
def test_a_hidden_message_stays_hidden(told, memory, tmp_path, merges):
    if merges:
        restore(told, memory, tmp_path)
    told.forget("mei", fact_id=told.facts("mei")[0].id)
    restore(told, memory, tmp_path)
    assert texts(memory.history("mei", "t2"))[-1] == REPEAT
    assert "coat" not in memory.recall("mei", "Tromsø coat", max_tokens=200).text
    say(build_graph(model := StrictModel(), memory, memory_model=None), "And shoes?", "t2")
    assert "What should I wear?" in model.prompt and "coat" not in model.prompt


def test_an_older_export_does_not_show_a_hidden_message_again(told, memory, tmp_path):
    restore(told, memory, tmp_path)
    memory.forget("mei", fact_id=memory.facts("mei")[0].id)
    restore(told, memory, tmp_path)
    assert not memory.facts("mei") and "coat" not in memory.recall("mei", "Tromsø coat", max_tokens=200).text


def test_a_message_put_in_a_restored_state_is_stored_by_the_next_turn_under_its_policy(told, memory, tmp_path):
    restore(told, memory, tmp_path)
    graph = build_graph(StrictModel(), memory, memory_model=None)
    graph.update_state(config(), {"messages": [("user", "I am allergic to sesame")]})
    say(graph, "Go on", policy={"learn": False})
    assert texts(memory.history("mei", "t1")) == [
        "I live in Tromsø",
        "Noted.",
        "I am allergic to sesame",
        "Go on",
        "ok",
    ]
    assert [fact.text for fact in memory.facts("mei")] == ["I live in Tromsø"]
