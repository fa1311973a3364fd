import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fakes import StrictModel, config, say, texts
from turnkeep.stores import leases


def echo(messages):
    time.sleep(0.002)
    return "re " + messages[-1].text.splitlines()[-1]


def assert_whole_turns(memory, size):
    history = texts(memory.history("mei", "t1"))
    assert sorted(history[::2]) == sorted(f"m{number}" for number in range(size))
    assert history[1::2] == [f"re {question}" for question in history[::2]]


def test_overlapping_turns_from_threads_are_all_kept(build, memory):
    agent = build(StrictModel(reply=echo), memory)
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda number: say(agent, f"m{number}"), range(20)))
    assert replies == [f"re m{number}" for number in range(20)]
    assert_whole_turns(memory, 20)


def test_overlapping_async_turns_are_all_kept(build, memory):
    agent = build(StrictModel(reply=echo), memory)

    async def main():
        say(agent, "m20")  # a sync call inside a running loop, as in a notebook
        await asyncio.gather(*(agent.ainvoke({"messages": [("user", f"m{n}")]}, config()) for n in range(20)))

    asyncio.run(main())
    assert_whole_turns(memory, 21)


def test_async_turns_on_different_threads_do_not_queue_for_a_small_pool(build, memory):
    class Meeting(StrictModel):
        async def _agenerate(self, messages, stop=None, run_manager=None, **options):
            await asyncio.get_running_loop().run_in_executor(pool, barrier.wait)
            return self._generate(messages)

        def invoke(self, *given, **options):
            barrier.wait()
            return super().invoke(*given, **options)

    barrier, pool = threading.Barrier(40, timeout=30), ThreadPoolExecutor(40)
    agent = build(Meeting(), memory)

    async def main():
        await asyncio.gather(*(agent.ainvoke({"messages": [("user", "hi")]}, config(f"t{n}")) for n in range(40)))

    asyncio.run(main())
    assert len(memory.threads("mei")) == 40


@pytest.mark.langgraph
@pytest.mark.parametrize("closed", [True, False])
def test_an_abandoned_stream_does_not_block_its_thread(build, memory, closed, monkeypatch):
    monkeypatch.setattr(leases, "IDLE_SECONDS", 0.1)
    agent = build(StrictModel(), memory)
    stream = agent.stream({"messages": [("user", "first")]}, config(), stream_mode="updates")
    next(stream), next(stream)
    if closed:
        stream.close()
    assert say(agent, "second") == "ok"
    stream.close()
    assert texts(memory.history("mei", "t1")) == ["first", "second", "ok"]
    assert texts(agent.get_state(config()).values["messages"]) == ["first", "second", "ok"]


def test_a_cancelled_turn_does_not_block_its_thread(build, memory):
    started, release = threading.Event(), threading.Event()

    def reply(messages):
        if messages[-1].text == "first":
            started.set()
            release.wait(30)
        return "ok"

    agent = build(StrictModel(reply=reply), memory)

    async def main():
        task = asyncio.create_task(agent.ainvoke({"messages": [("user", "first")]}, config()))
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await agent.ainvoke({"messages": [("user", "second")]}, config())
        release.set()

    asyncio.run(main())
    assert texts(memory.history("mei", "t1")) == ["first", "second", "ok"]


def test_messages_added_while_the_model_answers_are_kept_and_shown_next(build, memory):
    def reply(messages):
        memory.add("mei", "t1", [{"role": "user", "content": "a note from elsewhere", "id": "note"}])
        return "ok"

    agent = build(model := StrictModel(reply=reply), memory)
    assert say(agent, "first") == "ok"
    say(agent, "second")
    assert texts(memory.history("mei", "t1")) == ["first", "a note from elsewhere", "ok", "second", "ok"]
    assert texts(model.requests[-1][1:4]) == ["first", "a note from elsewhere", "ok"]
