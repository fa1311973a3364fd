import asyncio
import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph

from tests.fakes import StrictModel, calling, config, say, script, summarising, texts
from turnkeep import Memory, MemoryNodes, MemoryState, Policy, UsageError, build_graph, limits, search_memory
from turnkeep.memory import services_of


def test_one_graph_serves_all_four_ways_of_running(memory):
    graph = build_graph(StrictModel(reply=lambda _: "a reply"), memory)
    question = {"messages": [("user", "hi")]}

    async def main():
        chunks = [
            chunk.text async for chunk, _ in graph.astream(question, config(), stream_mode="messages") if chunk.text
        ]
        return (await graph.ainvoke(question, config()))["messages"][-1].text, chunks

    assert asyncio.run(main()) == ("a reply", ["a ", "reply"])
    steps = [next(iter(update)) for update in graph.stream(question, config())]
    assert steps == ["trim", "recall", "respond"]
    result = graph.invoke(question, {"configurable": {"thread_id": "t1"}}, context={"user_id": "mei"})
    assert result.keys() == {"messages", "summary"} and len(result["messages"]) == 8


def test_a_config_bound_in_advance_works(memory):
    build_graph(StrictModel(), memory).with_config(config()).invoke({"messages": "hi"})
    assert texts(memory.history("mei", "t1")) == ["hi", "ok"]


def test_compact_summarises_on_demand(memory):
    model = StrictModel()
    graph = build_graph(model, memory, memory_model=StrictModel(reply=summarising("About boats.")))
    assert graph.compact(config()) == ""
    for text in ("boats", "two", "three"):
        say(graph, text)
    assert graph.compact(config()) == "About boats."
    assert texts(graph.get_state(config()).values["messages"]) == ["three", "ok"]
    assert len(model.requests) == 3 and len(memory.history("mei", "t1")) == 6


def test_a_failed_run_resumes_with_what_was_recalled(memory):
    memory.add("mei", "old", [("user", "The kayak is in the barn.")])
    model = StrictModel(reply=script(TimeoutError("sk-very-secret")))
    graph = build_graph(model, memory, memory_model=None)
    with pytest.raises(TimeoutError):
        say(graph, "Where is the kayak?")
    assert "sk-very-secret" not in repr(list(memory.checkpointer.list(None)))
    graph.invoke(None, config())
    assert "barn" in model.prompt and texts(memory.history("mei", "t1")) == ["Where is the kayak?", "ok"]


def test_malformed_arguments_get_another_try_but_not_for_ever(memory):
    def reply(messages):
        return AIMessage("", invalid_tool_calls=[{"name": "clock", "args": "{", "id": "c", "error": None}])

    model = StrictModel(reply=reply)
    say(build_graph(model, memory, tools=[tool("clock", description="Time.")(lambda: "noon")]), "Time?")
    assert len(model.requests) == 3 and "not a JSON object" in model.prompt


def test_search_memory_is_bound_to_the_runs_user(memory):
    for user in ("mei", "eve"):
        memory.add(user, f"old-{user}", [("user", f"The kayak is in barn-{user}.")])
    model = StrictModel(reply=script(calling("search_memory", {"query": "kayak", "user_id": "eve"})))
    graph = build_graph(model, memory, tools=[search_memory(memory)], policy=Policy.buffer())
    graph.invoke({"messages": "Look"}, {"configurable": {"thread_id": "t1"}}, context={"user_id": "mei"})
    assert "barn-mei" in model.requests[-1][-1].text and "barn-eve" not in model.prompt
    assert len(memory.recall("mei", "kayak", max_tokens=500).hits) == 1


def test_what_the_window_shows_is_not_shown_again(memory):
    model = StrictModel()
    graph = build_graph(model, memory, memory_model=None)
    say(graph, "I live in Tromsø.")
    say(graph, "Where do I live?")
    assert model.prompt.count("Tromsø") == 1


def test_a_follow_up_is_searched_with_its_context(memory):
    memory.add("mei", "old", [("user", "我的猫叫团子，它今年三岁。"), ("user", "下周要交季度报告。")])
    memory.add("mei", "t1", [("user", "说说我的猫团子"), ("assistant", "好的，团子是你的猫。")])
    model = StrictModel()
    say(build_graph(model, memory, policy=Policy(learn=False)), "那它呢？")
    assert "三岁" in model.prompt


def test_recall_can_be_kept_to_one_thread(memory):
    for thread in ("t1", "t2"):
        memory.add("mei", thread, [("user", f"The kayak is in barn-{thread}."), ("assistant", "Noted")])
    model = StrictModel()
    say(build_graph(model, memory, policy=Policy.retrieval(recall_scope="thread")), "Where is the kayak?")
    assert "barn-t1" in model.prompt and "barn-t2" not in model.prompt


def test_an_application_adds_namespaces_of_its_own(memory):
    for org in ("acme", "other"):
        memory.store.put(("orgs", org, "prefs"), "currency", {"data": f"{org}-dollars"})
    model = StrictModel()
    say(build_graph(model, memory, namespaces=lambda user_id: [("orgs", {"mei": "acme"}[user_id], "prefs")]), "hi")
    assert "acme-dollars" in model.prompt and "other-dollars" not in model.prompt


def test_a_turns_context_is_recorded_as_references(memory):
    memory.add("mei", "old", [{"id": "k", "role": "user", "content": "The <b>kayak</b> is in the barn."}])
    say(build_graph(StrictModel(), memory, memory_model=None), "Where is the kayak?")
    context = memory.context("mei", "t1")
    assert [(hit.thread_id, hit.message_id) for hit in context.hits] == [("old", "k")]
    assert 0 < context.parts["recalled"] < context.tokens <= context.budget
    assert "&lt;b&gt;kayak" in context._repr_html_()
    assert "barn" not in repr(services_of(memory).db.query("SELECT * FROM turns")) + repr(
        list(memory.checkpointer.list(None))
    )
    memory.forget("mei", thread_id="old")
    assert memory.context("mei", "t1").hits == ()


def test_the_nodes_work_in_another_graph(memory):
    class State(MemoryState):
        turns: int

    model = StrictModel()
    nodes = MemoryNodes(model, memory, policy=Policy(max_turns=1), memory_model=None)
    count = ("count", lambda state: {"turns": state.get("turns", 0) + 1})
    steps = [nodes.trim, nodes.summarize, nodes.recall, nodes.respond, nodes.remember, count]
    builder = StateGraph(State).add_sequence(steps)
    graph = builder.add_edge(START, "trim").add_edge("count", END).compile(memory.checkpointer)
    for text in ("The kayak is in the barn.", "two", "three", "Where is the kayak?"):
        say(graph, text)
    assert "barn" in model.prompt and graph.get_state(config()).values["turns"] == 4


def test_with_no_model_it_quotes_memory_and_explains_once(memory):
    graph = build_graph(None, memory)
    first = say(graph, "The kayak is in the barn.")
    assert "nothing" in first and "OPENAI_API_KEY" in first
    memory.add("mei", "zh", [{"role": "user", "content": "我对花生过敏", "created_at": "2024-03-05T12:00:00Z"}])
    assert say(graph, "我对什么过敏？", "t2") == "我记得这些：\n- 2024-03-05 “我对花生过敏”"
    assert say(graph, "我对什么过敏？", "t2") == "我记得这些：\n- 2024-03-05 “我对花生过敏”"
    assert "in the barn" in say(graph, "Where is the kayak?")


@pytest.mark.parametrize(
    "text",
    ["a\0b", "", "   ", "<|endoftext|>", "\x1b[2J", " " * 1_000_000, "'; DROP TABLE users; --"],
    ids=lambda text: ascii(text[:12]),
)
def test_odd_text_is_kept_exactly(memory, text):
    graph = build_graph(
        StrictModel(reply=lambda _: text, limit=500),
        memory,
        memory_model=None,
        policy=Policy(max_prompt_tokens=500, max_turns=0),
    )
    for _ in range(2):
        say(graph, text)
    assert texts(memory.history("mei", "t1")) == [text] * 4


def test_lone_surrogates_and_integer_ids_do_no_harm(memory):
    graph = build_graph(StrictModel(reply=lambda _: "c\udfff"), memory)
    graph.invoke({"messages": [{"role": "user", "content": "a\ud800b", "id": 0}]}, config(7, 42))
    assert memory.history(42, "7")[0].id == "0" and memory.history(42, "7")[0].text == "a\ufffdb"
    assert memory.history("42", 7)[1].text == "c\ufffd"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("hello", "must look like"),
        ({"messages": [("user", "fine"), {"role": "wizard", "content": "x"}]}, "message 2"),
        ({"messages": [{"role": "user"}]}, "message 1"),
        ({"messages": [{"role": "user", "content": "x", "created_at": "soon"}]}, "ISO 8601"),
        ({"messages": [HumanMessage("x" * (limits.MAX_TEXT_CHARACTERS + 1))]}, "the limit is"),
        ({"messages": []}, "no message from the user"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_and_the_thread_goes_on(memory, given, cause):
    graph = build_graph(StrictModel(), memory)
    with pytest.raises(UsageError, match=cause):
        graph.invoke(given, config())
    say(graph, "hi")
    assert texts(memory.history("mei", "t1")) == ["hi", "ok"]


@pytest.mark.parametrize(
    "user", ["", " ", "a\0", "\ud800", "x" * 513, True, 1.5, ["mei"]], ids=lambda user: ascii(user)[:9]
)
def test_bad_ids_are_refused(memory, user):
    with pytest.raises(UsageError, match="user_id"):
        say(build_graph(StrictModel(), memory), "hi", user=user)


def test_extra_model_calls_average_under_one_in_four_turns(memory):
    helper = StrictModel(reply=summarising(json.dumps({"facts": []})))
    graph = build_graph(
        StrictModel(reply=lambda _: "reply " * 50), memory, memory_model=helper, policy=Policy(max_prompt_tokens=4000)
    )
    for number in range(96):
        say(graph, f"I walked {number} miles " + "along the river " * 18)
    memory.flush()
    assert 8 < len(helper.requests) < 96 / 4


@pytest.mark.download
def test_with_no_model_it_quotes_what_is_close_in_meaning_and_nothing_else(path):
    with Memory(path) as memory:
        memory.add("mei", "old", ["我对花生过敏", "My sister teaches violin."])
        memory.flush()
        graph = build_graph(None, memory)
        assert "nothing" in say(graph, "What is the capital of Peru?")
        reply = say(graph, "What am I allergic to?", "t2")
    assert "花生" in reply and "violin" not in reply


def test_a_plain_turn_writes_once_before_the_model_and_once_after(path):
    with Memory(path, embeddings=None) as memory:
        steps, connection = [], services_of(memory).db.saver().conn
        graph = build_graph(StrictModel(reply=lambda _: steps.append("model") or "ok"), memory, memory_model=None)
        say(graph, "Hello")
        steps.clear()

        def note(sql):
            if sql == "END" or (not connection.in_transaction and sql.split()[0] in ("INSERT", "UPDATE", "DELETE")):
                steps.append("write")

        connection.set_trace_callback(note)
        say(graph, "Hello again")
        assert steps == ["write", "model", "write"]
        assert texts(graph.get_state(config()).values["messages"]) == texts(memory.history("mei", "t1"))


@pytest.mark.parametrize("where", ["graph", "run"])
def test_an_edit_learns_nothing_after_a_turn_that_did_not(memory, where):
    graph = build_graph(StrictModel(), memory, policy=Policy(learn=where != "graph"), memory_model=None)
    say(graph, "Hello", **({"policy": {"learn": False}} if where == "run" else {}))
    graph.update_state(config(), {"messages": [("user", "I am allergic to sesame. Call me Al.")]})
    assert texts(memory.history("mei", "t1"))[-1].startswith("I am allergic")
    assert (memory.facts("mei"), memory.preferences("mei")) == ([], {})
