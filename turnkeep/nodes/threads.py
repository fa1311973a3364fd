"""The bridge from async callers to the sync nodes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import Runnable, RunnableConfig

from turnkeep.nodes.state import MemoryState, Update

Result = TypeVar("Result")

MOST_MODEL_CALLS = 256

# asyncio's own pool has a handful of threads, which a few slow model calls would fill. These start on demand.
_POOL = ThreadPoolExecutor(MOST_MODEL_CALLS, thread_name_prefix="turnkeep-model")


async def in_thread(work: Callable[[], Result]) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_POOL, copy_context().run, work)


class InOwnThread(Runnable[MemoryState, Update]):
    """A sync node that waits on a model."""

    def __init__(self, node: Callable[[MemoryState, RunnableConfig], Update]) -> None:
        self._node = node

    def invoke(self, input: MemoryState, config: RunnableConfig | None = None, **options: Any) -> Update:
        return self._node(input, config or {})

    async def ainvoke(self, input: MemoryState, config: RunnableConfig | None = None, **options: Any) -> Update:
        return await in_thread(partial(self.invoke, input, config))
