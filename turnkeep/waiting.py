"""Writing a task once for sync and async callers.

A task is a generator. It does its database work directly, and yields a `Wait` for anything slow, such as a model.
`run_sync` does each wait in place. `run_async` awaits it, and holds a thread only for the work in between.
"""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from turnkeep.interrupts import uninterrupted

Result = TypeVar("Result")

_THREADS = {"database": 8, "search": 8, "network": 40}  # a search may wait on an embedding client with no async form

served_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("turnkeep_loop", default=None)
"""Inside `in_thread`, the event loop that waits for the work."""


class Wait(NamedTuple):
    """One slow call, in both of its forms."""

    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]


Task = Generator[Wait, Any, Result]


def pause_for(seconds: float) -> Wait:
    return Wait(partial(time.sleep, seconds), partial(asyncio.sleep, seconds))


def limited(wait: Wait, seconds: float) -> Wait:
    """The same call, which raises `TimeoutError` if it takes longer."""
    return Wait(partial(within, seconds, wait.blocking), lambda: asyncio.wait_for(wait.awaitable(), seconds))


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """Call with a time limit. It uses a daemon thread, since a pool's worker that hangs would also hang the exit."""
    answer: Future[Result] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], name="turnkeep-call", daemon=True).start()
    return answer.result(seconds)


def run_sync(task: Task[Result], perform: Callable[[Wait], Any] = lambda wait: wait.blocking()) -> Result:
    with closing(task):  # after Ctrl-C, a notebook's traceback would keep it waiting, with all that it holds
        step = _advance(task.send, None)
        while isinstance(step, Wait):
            try:
                resume = partial(_advance, task.send, perform(step))
            except Exception as error:
                resume = partial(_advance, task.throw, error)
            step = resume()
    result: Result = step.value
    return result


def run_in_background(task: Task[Result]) -> Result:
    """Like `run_sync`, in a thread with no event loop. A call that has only an async form is given one."""

    async def awaited(wait: Wait) -> Any:
        return await wait.awaitable()

    def perform(wait: Wait) -> Any:
        try:
            return wait.blocking()
        except NotImplementedError:
            return asyncio.run(awaited(wait))

    return run_sync(task, perform)


async def run_async(task: Task[Result]) -> Result:
    try:
        step = await in_thread(partial(_advance, task.send, None))
        while isinstance(step, Wait):
            try:
                resume = partial(_advance, task.send, await step.awaitable())
            except Exception as error:
                resume = partial(_advance, task.throw, error)
            step = await in_thread(resume)
    except (asyncio.CancelledError, KeyboardInterrupt):
        with suppress(ValueError):  # it is still in a step, if it was cancelled twice
            await in_thread(task.close)
        raise
    result: Result = step.value
    return result


async def in_thread(work: Callable[[], Result], pool: str = "database") -> Result:
    """Do blocking work in one of turnkeep's own threads. A cancelled caller waits for it to end."""
    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(served_loop.set, loop)
    future = loop.run_in_executor(_pool(pool, os.getpid()), context.run, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(asyncio.shield(future), return_exceptions=True)
        raise


@uninterrupted()
def _advance(resume: Callable[[Any], Wait], value: Any) -> Wait | StopIteration:
    try:
        return resume(value)
    except StopIteration as end:
        return end


@cache
def _pool(name: str, process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(_THREADS[name], thread_name_prefix=f"turnkeep-{name}")
