"""The tools with which a model searches, saves and retracts, in a graph and over MCP."""

import asyncio
import os
import re
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.fakes import StrictModel, calling, config, say, script
from turnkeep import Memory, Policy, UsageError, build_graph, memory_tools
from turnkeep.tools import Toolbox


def use(memory, name, arguments, thread="t1", policy=None, **options):
    """Have a model call one tool, and return what the tool answered."""
    model = StrictModel(reply=script(calling(name, arguments)))
    graph = build_graph(model, memory, tools=memory_tools(memory), memory_model=None, policy=policy or Policy())
    say(graph, "Go", thread, **options)
    return model.requests[-1][-1].text


def prompt_of(memory, text, thread, **options):
    say(build_graph(model := StrictModel(), memory, memory_model=None), text, thread, **options)
    return model.prompt


def test_a_note_is_marked_as_the_assistants_and_never_supersedes_the_user(memory):
    memory.add("mei", "old", ["I live in Oslo."])
    saved = use(memory, "save_memory", {"text": "I live in Lima"})
    own, note = memory.facts("mei")
    assert (own.text, own.by_assistant, note.by_assistant, note.thread_id) == ("I live in Oslo", False, True, "t1")
    assert note.id in saved and f"(your note {note.id}) I live in Lima" in prompt_of(memory, "Where do I live?", "t2")
    assert note.id in use(memory, "search_memory", {"query": "Lima"}, "t3")


def test_retracting_keeps_history_and_reaches_only_notes(memory):
    memory.add("mei", "old", ["I live in Oslo."])
    use(memory, "save_memory", {"text": "The build uses make ship"})
    own, note = memory.facts("mei")
    assert "user's own words" in use(memory, "retract_memory", {"id": own.id})
    assert "no note" in use(memory, "retract_memory", {"id": note.id}, "theirs", user="eve")
    use(memory, "retract_memory", {"id": note.id})
    assert memory.facts("mei") == [own] and len(memory.facts("mei", history=True)) == 2
    assert "your note" not in prompt_of(memory, "Hello", "t2")


def test_the_tools_keep_to_the_threads_space_privacy_and_recall_scope(memory):
    for space in (None, "shop"):
        memory.add("mei", f"old-{space}", [f"The kayak is in barn-{space}."], space=space)
    use(memory, "save_memory", {"text": "The kayak needs paint"}, "s1", space="shop")
    found = use(memory, "search_memory", {"query": "kayak"}, "s1")
    assert "barn-shop" in found and "paint" in found and "barn-None" not in found and memory.facts("mei") == []
    assert "barn" not in use(memory, "search_memory", {"query": "kayak"}, "p1", space="shop", private=True)
    assert "private" in use(memory, "save_memory", {"text": "A secret plan"}, "p1")
    assert len(memory.facts("mei", space="shop")) == 1
    assert "barn" not in use(memory, "search_memory", {"query": "kayak"}, "t9", policy=Policy(recall_scope="thread"))


def test_a_bad_note_is_explained_to_the_model_and_the_turn_goes_on(memory):
    assert "limit is" in use(memory, "save_memory", {"text": "long " * 300})
    assert "Nothing was found" in use(memory, "search_memory", {"query": "zzqxv"}, "t2")
    with pytest.raises(UsageError, match=r"turnkeep\.Memory"):
        memory_tools("memory.db")


def test_a_system_prompt_can_be_a_function_of_the_run_and_is_asked_once_a_turn(memory):
    asked = []

    def write(config):
        asked.append(config["configurable"]["user_id"])
        return f"You serve {asked[-1]} on the {config['configurable']['plan']} plan."

    model = StrictModel(reply=script(calling("search_memory", {"query": "x"})))
    graph = build_graph(model, memory, tools=memory_tools(memory), system_prompt=write, memory_model=None)
    graph.invoke({"messages": "hi"}, {"configurable": {"thread_id": "t1", "plan": "gold"}}, context={"user_id": "mei"})
    assert asked == ["mei"] and all("serve mei on the gold plan" in request[0].text for request in model.requests)
    with pytest.raises(UsageError, match="must be a string"):
        build_graph(model, memory, system_prompt=lambda config: 7).invoke({"messages": "hi"}, config())


def test_the_schema_marks_and_describes_the_user(memory):
    schema = build_graph(None, memory).get_context_jsonschema()
    assert schema["required"] == ["user_id"] and "Whose memory" in schema["properties"]["user_id"]["description"]


def test_an_mcp_client_gets_the_same_tools_on_the_same_file(path):
    arguments = ["-m", "turnkeep", "mcp", "--user", "mei", "--space", "work", "--db", path]

    async def session():
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        ) as client:

            async def call(name, **given):
                result = await client.call_tool(name, given)
                return result.is_error, result.content[0].text

            names = [tool.name for tool in (await client.list_tools()).tools]
            assert names == ["search_memory", "save_memory", "retract_memory", "list_memories"]
            _, found = await call("search_memory", query="kayak")
            assert "barn" in found and "garage" not in found
            await call("save_memory", text="部署命令是 make ship")
            _, saved = await call("save_memory", text="The tests need Docker")
            await call("retract_memory", id=re.search("[0-9a-f]{10}", saved)[0])
            failed, reason = await call("retract_memory", id="nonsense")
            assert failed and "no note" in reason
            _, listed = await call("list_memories")
            assert re.search(r"\(your note \w{10}\) 部署命令是 make ship", listed) and "Docker" not in listed
            failed, reason = await call("list_memories", offset=-1)
            assert failed and "at least 0" in reason
            return (await client.read_resource("memory://profile")).contents[0].text

    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "t1", ["Call me Mo. The kayak is in the barn."], space="work")
        memory.add("mei", "t2", ["The kayak is in the garage."])
        profile = asyncio.run(session())
        assert "Mo" in profile and "make ship" in profile and "Docker" not in profile
        assert [fact.text for fact in memory.facts("mei", space="work")] == ["部署命令是 make ship"]


def test_the_list_comes_in_pages_that_miss_nothing(memory):
    toolbox = Toolbox(memory, "mei", "work")
    assert toolbox.listed() == "Nothing is remembered yet."
    memory.add_fact("mei", "Shelf 999 is at home")
    for number in range(60):
        toolbox.save(f"Shelf {number} is full")
    first, second = toolbox.listed(), toolbox.listed(50)
    assert first.endswith("[continues at offset=50]") and "continues" not in second
    assert re.findall(r"Shelf (\d+)", first + second) == [str(number) for number in reversed(range(60))]
    assert toolbox.listed(60) == toolbox.listed(10**30) == "There are no more."


@pytest.mark.download
def test_a_note_is_found_by_a_query_that_shares_no_word_with_it(path):
    notes = {
        "when is the test environment wiped": "Staging resets each Sunday",
        "full-text engine": "Search runs on Meilisearch",
        "时区": "Timestamps are stored in UTC",
        "how is money represented": "金额一律用整数分存储",
    }
    things = ["logo", "button", "header", "footer", "sidebar", "icon", "link", "banner", "menu", "badge", "avatar"]
    with Memory(path) as memory:
        toolbox = Toolbox(memory, "mei", "work")
        for note in [*notes.values(), *(f"The {thing} is blue" for thing in things)]:
            toolbox.save(note)
        assert memory.flush()
        assert [query for query, note in notes.items() if note not in toolbox.search(query)] == []
