"""Importing over a thread that is already here."""

import io
import json

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage

from tests.fakes import StrictModel, config, say, texts
from tests.transfer.samples import FORMATS, chat, chatgpt, lines, node
from turnkeep import Memory, build_graph


@pytest.fixture
def source():
    with Memory(":memory:", embeddings=None) as source:
        yield source


def graph_of(memory, model=None):
    return build_graph(model or StrictModel(), memory, memory_model=None)


def export_of(memory):
    memory.export("mei", out := io.StringIO())
    return out.getvalue()


def said(memory):
    return texts(memory.history("mei", "t1"))


def edit(memory, how, text):
    """Put another question in the place of the last."""
    graph, (question, reply) = graph_of(memory), memory.history("mei", "t1")[-2:]
    if how == "same id":
        graph.invoke({"messages": [HumanMessage(text, id=question.id)]}, config())
    else:
        graph.update_state(config(), {"messages": [RemoveMessage(question.id), RemoveMessage(reply.id)]}, "remember")
        say(graph, text)


@pytest.fixture
def twins(memory, source, tmp_path):
    """One thread in two databases, each with checkpoints of it."""
    say(graph_of(memory), "one")
    say(graph_of(memory), "the walrus")
    memory.export("mei", tmp_path / "first")
    source.import_file("mei", tmp_path / "first")
    graph_of(source).invoke({"messages": source.history("mei", "t1")[-2:-1]}, config())


@pytest.mark.parametrize("how", ["same id", "removed"])
@pytest.mark.parametrize(
    ("here", "there", "active"),
    [
        (None, "edit", "theirs"),
        ("edit", None, "mine"),
        ("edit", "edit", "mine"),
        ("edit", "go on", "mine"),
        ("go on", "edit", "the walrus"),
    ],
)
def test_one_version_of_an_edited_turn_is_active_and_none_is_lost(
    memory, source, load, twins, how, here, there, active
):
    written = {"the walrus"}
    for each, change, text in ((memory, here, "mine"), (source, there, "theirs")):
        if change:
            edit(each, how, text) if change == "edit" else say(graph_of(each), text)
            written.add(text)
    expected = ["one", "ok", active, "ok", *(["mine", "ok"] if here == "go on" else [])]
    load(export_of(source))
    merged = export_of(memory)
    assert said(memory) == expected
    assert written <= {json.loads(line).get("text") for line in merged.splitlines()}
    assert bool(memory.recall("mei", "walrus", max_tokens=99).hits) == (active == "the walrus")
    assert load(export_of(source)).added == 0 and export_of(memory) == merged

    say(graph_of(memory, model := StrictModel()), "next")
    assert said(memory) == [*expected, "next", "ok"]
    assert texts(model.requests[0][1:-1]) == expected


def test_threads_that_only_went_on_apart_keep_both_ends(memory, source, load, twins):
    say(graph_of(memory), "mine")
    say(graph_of(source), "theirs")
    load(export_of(source))
    assert said(memory)[::2] == ["one", "the walrus", "mine", "theirs"]


@pytest.mark.parametrize("edited", ["here", "there"])
def test_an_earlier_version_brings_back_nothing_forgotten(memory, source, load, twins, edited):
    edit(memory if edited == "here" else source, "same id", "the seal")
    memory.forget("mei", text="walrus")
    load(export_of(source))
    assert "walrus" not in export_of(memory)


@pytest.mark.parametrize("shared", [1, 4])
@pytest.mark.parametrize(("space", "private"), [(None, True), ("clinic", False), ("clinic", True)])
def test_an_ordinary_thread_moves_to_the_place_of_its_export(memory, source, load, space, private, shared):
    for text in ("I am allergic to walrus", "The walrus again"):
        say(graph_of(source), text, space=space, private=private)
    memory.add("mei", "t1", source.history("mei", "t1")[:shared])
    load(export_of(source))
    assert [(each.id, each.private) for each in memory.threads("mei", space=space)] == [("t1", private)]
    assert not memory.facts("mei") and not memory.recall("mei", "walrus", max_tokens=500).hits
    assert bool(memory.facts("mei", space="clinic")) == (not private)
    inside = memory.recall("mei", "walrus", max_tokens=500, thread_id="t1").text
    assert inside.count("allergic to walrus") == inside.count("walrus again") == 1


def test_no_thread_leaves_its_space_or_privacy_for_an_export(memory, source, load):
    source.add("mei", "t1", ["Hello", "The walrus"], space="clinic")
    source.add("mei", "t2", ["Hello", "The seal"])
    memory.add("mei", "t1", source.history("mei", "t1")[:1], space="shop")
    graph_of(memory).invoke({"messages": source.history("mei", "t2")[:1]}, config("t2", private=True))
    assert [load(export_of(source)).added for _ in range(2)] == [3, 0]
    threads = [each for space in ("shop", "clinic", None) for each in memory.threads("mei", space=space)]
    assert [(each.message_count, each.private) for each in threads] == [(1, False), (2, False), (3, True)]


@pytest.mark.parametrize("place", [{"private": True}, {"space": "clinic"}, {"space": "clinic", "private": True}])
def test_a_thread_with_no_messages_keeps_its_place(memory, source, load, place):
    source.add("mei", "t1", ["Hello"])
    header, thread, *_ = map(json.loads, export_of(source).splitlines())
    export = lines([header, {**thread, **place, "updated_at": 253370851200}, {"type": "end", "records": 1}])
    for _ in range(2):
        load(export)
        assert [*map(json.loads, export_of(memory).splitlines())] == [*map(json.loads, export.splitlines())]
    memory.add("mei", "t1", ["The walrus"])
    (restored,) = memory.threads("mei", space=place.get("space"))
    assert restored.private == place.get("private", False) and restored.updated_at.year < 9000


def test_a_chat_that_switched_branches_has_only_its_latest_active(memory, load):
    first = chatgpt("t1", "one", "ok", "the walrus", "ok")
    mapping = {**first["mapping"], "edit": node("2", "user", "the seal"), "more": node("4", "user", "more")}
    load([first])
    memory.add("mei", "t1", chat("added"))
    load([{**first, "mapping": mapping, "current_node": "edit"}])
    load([first])
    assert said(memory) == ["one", "ok", "added", "the seal"]
    load([{**first, "mapping": mapping, "current_node": "more"}])
    assert said(memory) == ["one", "ok", "the walrus", "ok", "added", "more"]


@pytest.mark.parametrize(
    ("name", "parent"),
    [("claude", "parent_message_uuid"), ("open-webui", "parentId"), ("librechat", "parentMessageId")],
)
def test_each_format_with_branches_follows_an_edit(memory, load, name, parent):
    def reparent(value):
        if value.get("uuid", value.get("messageId", value.get("id"))) == "m3":
            value[parent] = "m1"
        return value

    load(FORMATS[name]("one", "ok", "the walrus"))
    load(json.loads(FORMATS[name]("one", "ok", "the walrus", "the seal"), object_hook=reparent))
    assert texts(memory.history("mei", memory.threads("mei")[0].id)) == ["one", "ok", "the seal"]
