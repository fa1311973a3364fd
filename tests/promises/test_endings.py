"""However a run ends, it lets its thread go at once, and keeps what the user saw."""

import asyncio
import itertools
import threading
import time
from contextlib import aclosing, closing

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.types import interrupt

from tests.fakes import StrictModel, calling, config, say, script, summarising, texts
from turnkeep import Memory
from turnkeep.memory import services_of


def is_free(memory):
    return not services_of(memory).db.query("SELECT 1 FROM leases WHERE name = 'turn:t1'")


class Endless(StrictModel):
    def _stream(self, messages, stop=None, run_manager=None, **options):
        for number in itertools.islice(itertools.count(), 3000):
            time.sleep(0.01)
            yield ChatGenerationChunk(message=AIMessageChunk(f"w{number} "))


class AsyncOnly(BaseChatModel):
    wait: object = None

    @property
    def _llm_type(self):
        return "async-only"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        raise NotImplementedError

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        if self.wait:
            await self.wait()
        answer = summarising("They said " + messages[-1].text[-60:])(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(answer))])


def fail():
    raise RuntimeError("the disk is full")


@pytest.mark.langgraph
@pytest.mark.parametrize("act", [fail, lambda: interrupt("Sure?")], ids=["tool error", "approval"])
def test_a_run_that_stops_in_a_tool_lets_the_thread_go(build, memory, act):
    agent = build(StrictModel(reply=script(calling("act", {}))), memory, tools=[tool("act", description="Act.")(act)])
    try:
        say(agent, "Go")
    except RuntimeError:
        assert act is fail
    assert is_free(memory) and say(agent, "Never mind") == "ok"


@pytest.mark.langgraph
@pytest.mark.parametrize("is_async", [False, True])
def test_what_a_reader_saw_before_leaving_is_kept_and_marked_as_cut(build, memory, is_async):
    agent, run = build(Endless(), memory), ({"messages": "Count"}, config())

    async def read():
        async with aclosing(agent.astream(*run, stream_mode="messages")) as chunks:
            async for chunk, _ in chunks:
                if chunk.text == "w2 ":
                    break

    if is_async:
        asyncio.run(read())
    else:
        with closing(agent.stream(*run, stream_mode="messages")) as chunks:
            next(chunk for chunk, _ in chunks if chunk.text == "w2 ")
    say(build(model := StrictModel(), memory), "Go on")
    _, cut, *rest = memory.history("mei", "t1")
    assert cut.text.startswith("w0 w1 w2 ") and "w2999" not in cut.text and cut.response_metadata["turnkeep_cut"]
    assert texts(rest) == ["Go on", "ok"] and "w0 w1 w2" in model.prompt


def test_an_async_only_model_answers_and_summarises(build, memory):
    agent = build(AsyncOnly(), memory, memory_model=AsyncOnly(), max_turns=0, learn=False)
    for text in ("The kayak is in the barn.", "two"):
        asyncio.run(agent.ainvoke({"messages": text}, config()))
    assert memory.threads("mei")[0].summary.startswith("They said")


def test_cancelling_a_run_cancels_its_request(build, memory):
    async def main():
        asked, cancelled = asyncio.Event(), asyncio.Event()

        async def wait():
            asked.set()
            try:
                await asyncio.sleep(60)
            finally:
                cancelled.set()

        task = asyncio.create_task(build(AsyncOnly(wait=wait), memory).ainvoke({"messages": "hi"}, config()))
        await asked.wait()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        assert cancelled.is_set() and is_free(memory)

    asyncio.run(main())


def test_waiting_turns_hold_no_threads(build, memory):
    async def main():
        everyone, before = asyncio.Barrier(121), set(threading.enumerate())
        agent = build(AsyncOnly(wait=everyone.wait), memory, recall=False, learn=False)
        turns = asyncio.gather(*(agent.ainvoke({"messages": "hi"}, config(f"t{n}")) for n in range(120)))
        await asyncio.wait_for(everyone.wait(), 120)
        started = [thread for thread in threading.enumerate() if thread not in before and "asyncio" not in thread.name]
        await turns
        return len(started)

    assert asyncio.run(main()) < 56


def test_slow_embeddings_wait_side_by_side_and_not_in_the_applications_pool(build, path):
    class Meeting(DeterministicFakeEmbedding):
        def embed_query(self, text):
            arrived.append(threading.current_thread().name)
            if len(arrived) == 36:
                everyone.set()
            everyone.wait(30)
            return super().embed_query(text)

    arrived, everyone = [], threading.Event()

    async def main():
        questions = ({"messages": f"Where is kayak {n}?"} for n in range(36))
        await asyncio.gather(*(agent.ainvoke(each, config(f"t{n}")) for n, each in enumerate(questions)))

    with Memory(path, embeddings=Meeting(size=8)) as memory:
        memory.add("mei", "old", [("user", "The kayak is in the barn.")])
        memory.flush()
        agent = build(StrictModel(), memory)
        asyncio.run(main())
    assert everyone.is_set()


@pytest.mark.langgraph
def test_a_finished_call_is_kept_when_its_sibling_interrupts_and_the_user_moves_on(build, memory):
    act = tool("act", description="Pay or ask.")(lambda what: "PAID" if what == "pay" else interrupt("Sure?"))
    model = StrictModel(reply=script(calling("act", {"what": "pay"}, {"what": "ask"})))
    agent = build(model, memory, tools=[act])
    say(agent, "Go")
    say(agent, "Never mind")
    has_a_task_for_each_call = "trim" not in agent.nodes or agent.name == "turnkeep"  # or both calls are lost together
    assert texts(memory.history("mei", "t1")) == ["Go", "", *["PAID"] * has_a_task_for_each_call, "Never mind", "ok"]
