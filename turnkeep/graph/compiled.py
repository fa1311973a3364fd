"""The compiled graph. Around each run it checks the input and the owner, and holds the thread."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, closing
from dataclasses import replace
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from turnkeep.errors import UsageError
from turnkeep.identity import run_options, thread_of, user_of
from turnkeep.memory.checkpointer import LEASE_HOLDER
from turnkeep.memory.core import Memory
from turnkeep.memory.window import turn_lease
from turnkeep.messages import checked_messages
from turnkeep.nodes.turn import COMPACTING
from turnkeep.policy import Policy, policy_for_run
from turnkeep.stores.leases import Lease, pauses


class MemoryGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """Every way of running a graph goes through `stream` or `astream`."""

    memory: Memory

    @classmethod
    def of(cls, compiled: CompiledStateGraph[Any, Any, Any, Any], memory: Memory) -> Self:
        compiled.__class__ = cls  # `compile` offers no way to choose the class
        graph = cast(Self, compiled)
        graph.memory = memory
        graph.stream_channels = graph.output_channels
        return graph

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        copied = super().copy(update)
        copied.memory = self.memory
        return copied

    def for_server(self) -> Self:
        """This graph without persistence, which LangGraph's server insists on attaching itself."""
        return self.copy({"checkpointer": None, "store": None})

    def compact(self, config: RunnableConfig, *, context: Any = None) -> str:
        """Fold all but the thread's last turn into its summary now, and return the summary."""
        config = {**config, "configurable": {**config.get("configurable", {}), COMPACTING: True}}
        return str(self.invoke({"messages": []}, config, context=context).get("summary", ""))

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        input, config, lease = self._admit(input, config, options)
        try:
            lease.acquire()
            with closing(cast(Any, super().stream(input, config, **options))) as chunks:
                for chunk in chunks:
                    lease.pause()
                    yield chunk
                    if not lease.resume():
                        lease.acquire()
        finally:
            lease.release()

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        input, config, lease = await asyncio.to_thread(self._admit, input, config, options)
        try:
            await _acquire(lease)
            async with aclosing(cast(Any, super().astream(input, config, **options))) as chunks:
                async for chunk in chunks:
                    lease.pause()
                    yield chunk
                    if not lease.resume():
                        await _acquire(lease)
        finally:
            await asyncio.shield(asyncio.to_thread(lease.release))

    def _admit(
        self, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> tuple[Any, RunnableConfig, Lease]:
        """Refuse a bad run before anything is read, streamed or written."""
        parts = self.memory.parts
        configurable = {**(self.config or {}).get("configurable", {}), **ensure_config(config)["configurable"]}
        chosen = run_options({"configurable": configurable}, options.get("context"))
        user_id, thread_id = user_of(chosen), thread_of({"configurable": configurable})
        policy_for_run(Policy(), chosen)
        input = _checked_input(input)
        parts.current_owner(user_id)
        parts.threads.claim(user_id, thread_id)
        lease = parts.leases.lease(turn_lease(thread_id))
        if LEASE_HOLDER in configurable and configurable[LEASE_HOLDER] == parts.leases.holder(lease.name):
            raise UsageError("a turn cannot start another on its own thread: give the inner run its own thread_id")
        if self.checkpointer and options.get("durability") is None and options.get("checkpoint_during") is None:
            options["durability"] = "exit"  # the archive is written as the turn goes, so one checkpoint is enough
        configurable |= {"user_id": user_id, "thread_id": thread_id, LEASE_HOLDER: lease.holder}
        return input, {**(config or {}), "configurable": configurable}, lease


async def _acquire(lease: Lease) -> None:
    for pause in pauses():
        if await asyncio.to_thread(lease.try_acquire):
            return
        await asyncio.sleep(pause)


def _checked_input(given: Any) -> Any:
    if isinstance(given, Command):
        has_messages = isinstance(given.update, Mapping) and "messages" in given.update
        return replace(given, update=_checked_input(given.update)) if has_messages else given
    if given is None:
        return None
    if not isinstance(given, Mapping) or "messages" not in given:
        raise UsageError("the input must look like {'messages': [('user', 'Hello')]}")
    return {**given, "messages": checked_messages(given["messages"])}
