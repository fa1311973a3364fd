"""The bridge from async callers to the sync nodes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

Result = TypeVar("Result")

MOST_MODEL_CALLS = 256

# asyncio's own pool has a handful of threads, which a few slow model calls would fill. These start on demand.
_POOL = ThreadPoolExecutor(MOST_MODEL_CALLS, thread_name_prefix="turnkeep-model")


async def in_thread(work: Callable[[], Result]) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_POOL, copy_context().run, work)
