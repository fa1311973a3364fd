"""The compiled graph. Around each run it checks the input and the owner, and holds the thread."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, aclosing, closing, suppress
from dataclasses import replace
from typing import Any, Self, cast

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from turnkeep.archive.reconcile import turn_lease
from turnkeep.errors import TurnkeepError, UsageError
from turnkeep.memory import Memory
from turnkeep.messages import checked_messages
from turnkeep.policy import DEFAULT_POLICY, policy_for_run
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.leases import Lease, pauses
from turnkeep.turn.checkpointer import LEASE_HOLDER
from turnkeep.turn.identity import run_options, thread_of, user_of
from turnkeep.turn.turn import COMPACTING

_CLOSING_SECONDS = 0.5
_OPEN_STREAMS: set[ExitStack] = set()
"""Keeps LangGraph's generators from the garbage collector, so that only `_close_aside` closes an abandoned one."""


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
        with ExitStack() as stack:
            _OPEN_STREAMS.add(stack)
            stack.callback(_OPEN_STREAMS.discard, stack)
            stack.callback(lease.release)
            lease.acquire()
            self._keep_finished_results(input, config)
            for chunk in stack.enter_context(closing(cast(Any, super().stream(input, config, **options)))):
                lease.pause()
                try:
                    yield chunk
                except GeneratorExit:
                    _close_aside(stack.pop_all())
                    raise
                if not lease.resume():
                    lease.reclaim()

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        input, config, lease = await asyncio.to_thread(self._admit, input, config, options)
        try:
            await _acquire(lease)
            await asyncio.to_thread(self._keep_finished_results, input, config)
            async with aclosing(cast(Any, super().astream(input, config, **options))) as chunks:
                async for chunk in chunks:
                    lease.pause()
                    yield chunk
                    if not lease.resume():
                        await asyncio.to_thread(lease.reclaim)
        finally:
            await asyncio.shield(asyncio.to_thread(lease.release))

    def _keep_finished_results(self, input: Any, config: RunnableConfig) -> None:
        """New input discards an unfinished step, but the tools that did finish in it have had their effect."""
        parts = self.memory.parts
        if "tools" not in self.nodes or not isinstance(input, Mapping):
            return
        thread = parts.threads.by_id(thread_of(config))
        if not thread or not any(row.calls_tools for row in parts.archive.latest(thread.key, 1)):
            return
        saved = parts.checkpointer.get_tuple(config)
        written = [value for _, channel, value in (saved and saved.pending_writes) or () if channel == "messages"]
        results = [
            each for value in written if isinstance(value, list) for each in value if isinstance(each, ToolMessage)
        ]
        if results:
            with parts.db.transaction():
                if thread := parts.threads.locked(thread.key):
                    rows = [StoredMessage.of(each, thread.key) for each in checked_messages(results)]
                    parts.writer.append(thread, rows, learn=False)

    def _admit(
        self, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> tuple[Any, RunnableConfig, Lease]:
        """Refuse a bad run before anything is read, streamed or written."""
        parts = self.memory.parts
        configurable = {**(self.config or {}).get("configurable", {}), **ensure_config(config)["configurable"]}
        chosen = run_options({"configurable": configurable}, options.get("context"))
        user_id, thread_id = user_of(chosen), thread_of({"configurable": configurable})
        policy_for_run(DEFAULT_POLICY, chosen)
        input = _checked_input(input)
        parts.expire(user_id)
        parts.threads.claim(user_id, thread_id)
        lease = parts.leases.lease(turn_lease(thread_id))
        if LEASE_HOLDER in configurable and configurable[LEASE_HOLDER] == parts.leases.holder(lease.name):
            raise UsageError("a turn cannot start another on its own thread: give the inner run its own thread_id")
        if self.checkpointer and options.get("durability") is None and options.get("checkpoint_during") is None:
            options["durability"] = "exit"  # the archive is written as the turn goes, so one checkpoint is enough
        configurable |= {"user_id": user_id, "thread_id": thread_id, LEASE_HOLDER: lease.holder}
        return input, {**(config or {}), "configurable": configurable}, lease


def _close_aside(stack: ExitStack) -> None:
    """The garbage collector may close a stream in a thread that holds the database, which closing waits for."""

    def close() -> None:
        with suppress(RuntimeError, TurnkeepError):  # the interpreter or the Memory has shut down
            stack.close()

    if not threading.main_thread().is_alive():
        close()
        return
    closer = threading.Thread(target=close, name="turnkeep-stream", daemon=True)
    closer.start()
    closer.join(_CLOSING_SECONDS)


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
