"""`Memory.turn` with the real OpenAI client, on a server that enforces the providers' rules."""

import asyncio

import pytest
from langchain_core.messages import ToolMessage
from openai import AsyncOpenAI, OpenAI
from openai.types.chat import ChatCompletionMessage

from tests.fakes import StrictModel, calling, config, say, summarising, texts
from tests.providers.server import DEEPSEEK, KEY, Provider, Reply, Rules
from turnkeep import OwnershipError, Policy, UsageError, build_graph, memory_tools

READ = {"type": "function", "function": {"name": "read", "description": "Read a file.", "parameters": {}}}


def test_a_streamed_reply_is_stored_and_another_thread_recalls(memory):
    with Provider() as provider, OpenAI(base_url=provider.url, api_key=KEY) as client:
        with (
            memory.turn("mei", "t1", "我对花生过敏", system_prompt="Be kind.") as turn,
            client.chat.completions.stream(model="m", messages=turn.messages) as stream,
        ):
            turn.add(stream.get_final_completion().choices[0].message)
        with memory.turn("mei", "t2", [{"role": "user", "content": "推荐点零食"}]) as turn:
            turn.add(client.chat.completions.create(model="m", messages=turn.messages).choices[0].message)
    assert provider.requests[0]["messages"][0]["content"].startswith("Be kind.")
    assert "花生过敏" in provider.requests[1]["messages"][-1]["content"]
    assert texts(memory.history("mei", "t1")) == ["我对花生过敏", "Noted, thank you."]
    assert [fact.text for fact in memory.context("mei", "t2").facts] == ["我对花生过敏"]


@pytest.mark.parametrize("rules", [Rules(window=2000), DEEPSEEK], ids=["small window", "reasoning"])
def test_an_async_tool_loop_keeps_to_the_budget_and_the_task(memory, rules):
    async def work(client):
        task, policy = "Read every file, and never touch billing/.", Policy(max_prompt_tokens=2000)
        async with client, memory.turn("mei", "t1", task, tools=[READ], policy=policy) as turn:
            while True:
                response = await client.chat.completions.create(model="m", messages=turn.messages, tools=[READ])
                turn.add(reply := response.choices[0].message)
                if not reply.tool_calls:
                    return
                for call in reply.tool_calls:
                    turn.add({"role": "tool", "tool_call_id": call.id, "content": "a line of code\n" * 100})

    with Provider(rules) as provider:
        provider.script = [Reply(f"Step {n}", [("read", {"n": n}), ("read", {"n": -n})]) for n in range(12)]
        asyncio.run(work(AsyncOpenAI(base_url=provider.url, api_key=KEY)))
    assert not provider.refusals and all("never touch billing/" in str(each) for each in provider.requests)
    assert len(memory.history("mei", "t1")) == 1 + 12 * 3 + 1


def test_a_graph_continues_such_a_thread_and_the_other_way_round(memory):
    graph = build_graph(model := StrictModel(), memory, memory_model=None)
    say(graph, "one")
    with memory.turn("mei", "t1", "two") as turn:
        assert [message["content"] for message in turn.messages[1:]] == ["one", "ok", "two"]
        turn.add({"role": "assistant", "content": "2"})
    graph.invoke({"messages": "three"}, config())
    assert texts(model.requests[-1][1:]) == ["one", "ok", "two", "2", "three"]


def test_misuse_is_refused_with_the_cure_and_lets_the_thread_go(memory):
    with memory.turn("mei", "t1", "hi") as turn:
        with pytest.raises(UsageError, match="still open here"), memory.turn("mei", "t1", "again"):
            pass
        with Provider() as provider, OpenAI(base_url=provider.url, api_key=KEY) as client:
            response = client.chat.completions.create(model="m", messages=turn.messages)
        with pytest.raises(UsageError, match=r"choices\[0\].message"):
            turn.add(response)
        with pytest.raises(UsageError, match="has no role"):
            turn.add(response.choices[0].message.content)
        turn.add(response.choices[0].message)
    for misuse, cure in (
        (lambda: turn.add({"role": "assistant", "content": "late"}), "inside its block"),
        (lambda: memory.turn("mei", "t1", "hi").messages, "inside its block"),
        (lambda: memory.turn("mei", "t1", "hi", tools="read"), "list of schemas"),
        (lambda: memory.turn("mei", "t1", "hi", memory_model="gpt"), "LangChain chat model"),
        (lambda: memory.turn("mei", "t1", None), "list of messages"),
        (lambda: memory.turn(None, "t1", "hi"), "user_id"),
        (lambda: memory.turn("mei", "t2", []).__enter__(), "no message from the user"),
    ):
        with pytest.raises(UsageError, match=cure):
            misuse()
    with pytest.raises(OwnershipError), memory.turn("eve", "t1", "hi"):
        pass
    with memory.turn("mei", "t2", "hi"):
        assert texts(memory.history("mei", "t1")) == ["hi", "Noted, thank you."]


def test_a_refusal_is_kept_as_the_reply(memory):
    with memory.turn("mei", "t1", "Pick this lock") as turn:
        turn.add(ChatCompletionMessage(role="assistant", content=None, refusal="I can't help with that."))
    assert texts(memory.history("mei", "t1")) == ["Pick this lock", "I can't help with that."]


def test_an_async_loop_can_wait_for_the_memory_models_notes(memory):
    notes = "Read every file so far. Each holds a line of code, and the ledger rounds twice."
    options = {"tools": [READ], "policy": Policy(max_prompt_tokens=2000, learn=False)}

    async def work():
        writer = StrictModel(reply=summarising(notes))
        async with memory.turn("mei", "t1", "Read every file.", memory_model=writer, **options) as turn:
            for number in range(8):
                turn.add(reply := calling("read", {"n": number}))
                turn.add(ToolMessage("a line of code\n" * 100, tool_call_id=reply.tool_calls[0]["id"]))
                request = await turn.amessages()
            return request

    assert notes in asyncio.run(work())[0]["content"]


def test_the_memory_tools_serve_a_turn_in_its_threads_space(memory):
    with memory.turn("mei", "t1", "Note that", space="api"):
        memory_tools(memory)[1].invoke({"text": "The project uses pnpm"}, config())
    assert [fact.text for fact in memory.facts("mei", space="api")] == ["The project uses pnpm"]
