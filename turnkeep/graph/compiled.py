"""The compiled graph. It makes each run's turn before LangGraph reads a checkpoint, and closes it afterwards."""

import threading
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, aclosing, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from turnkeep.errors import TurnkeepError, UsageError
from turnkeep.langgraph_private import recast
from turnkeep.limits import check_depth
from turnkeep.messages import checked_messages
from turnkeep.nodes.state import update_to
from turnkeep.nodes.steps import MemoryNodes
from turnkeep.turn.checkpointer import LEASE_HOLDER
from turnkeep.turn.runs import Run
from turnkeep.waiting import Task, in_thread, run_async, run_sync

_CLOSING_SECONDS = 0.5
_OPEN_STREAMS: set[ExitStack] = set()
"""Keeps LangGraph's generators from the garbage collector, so that only `_close_aside` closes an abandoned one."""


class MemoryGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """What `build_graph` returns. Every way of running it goes through `stream` or `astream`."""

    _steps: MemoryNodes

    @classmethod
    def of(cls, compiled: CompiledStateGraph[Any, Any, Any, Any], nodes: MemoryNodes) -> Self:
        graph = recast(compiled, cls)
        graph._steps, graph.stream_channels = nodes, graph.output_channels
        return graph

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        copied = super().copy(update)
        copied._steps = self._steps
        return copied

    def for_server(self) -> Self:
        """This graph without persistence, which LangGraph's server insists on attaching itself."""
        return self.copy({"checkpointer": None, "store": None})

    def compact(self, config: RunnableConfig, *, context: Any = None) -> str:
        """Fold all but the thread's last turn into its summary now, and return the summary."""
        run, config = self._open(config, {"context": context})
        with closing(run):
            run_sync(run.turn.open([]))
            run_sync(run.turn.compact())
            if self.checkpointer and (update := update_to(run.turn.window, {"messages": []})):
                self.update_state(config, update, as_node="remember")
            return run.turn.window.thread.summary

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().invoke(input, config, **options, is_unwatched=True)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return await super().ainvoke(input, config, **options, is_unwatched=True)

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        input = _checked_input(input)
        run, config = self._open(config, options)
        try:
            yield from self._stream(run, input, config, options)
        except KeyboardInterrupt as error:  # it may have come just before the closing began
            run.close(error)
            raise

    def _stream(self, run: Run, input: Any, config: RunnableConfig, options: dict[str, Any]) -> Iterator[Any]:
        with ExitStack() as stack:
            _OPEN_STREAMS.add(stack)
            stack.callback(_OPEN_STREAMS.discard, stack)
            stack.push(lambda kind, error, trace: run.close(error))
            run_sync(_hold_early(run, input, options))
            for chunk in stack.enter_context(closing(cast(Any, super().stream(input, config, **options)))):
                run.turn.thread.lease.pause()
                try:
                    yield chunk
                except GeneratorExit as error:
                    run.stop()
                    _close_aside(stack.pop_all(), error)
                    raise
                run.turn.thread.lease.resume()

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        input = await in_thread(partial(_checked_input, input))
        run, config = await in_thread(partial(self._open, config, options))
        ending: BaseException | None = None
        try:
            await run_async(_hold_early(run, input, options))
            async with aclosing(cast(Any, super().astream(input, config, **options))) as chunks:
                async for chunk in chunks:
                    run.turn.thread.lease.pause()
                    yield chunk
                    run.turn.thread.lease.resume()
        except BaseException as error:
            ending = error
            raise
        finally:
            await in_thread(partial(run.close, ending))

    def _open(self, config: RunnableConfig | None, options: dict[str, Any]) -> tuple[Run, RunnableConfig]:
        """Make a run's turn, and the config that carries it. A bad run is refused here, before anything is written."""
        given = config or {}
        inherited = ensure_config(given)
        configurable = {**(self.config or {}).get("configurable", {}), **inherited["configurable"]}
        run_id = given.get("run_id") or uuid.uuid4()
        run = self._steps._new_run({**inherited, "configurable": configurable}, run_id, options.get("context"))
        configurable |= {"user_id": run.turn.user_id, "thread_id": run.turn.thread_id}
        if not run.turn.is_nested:
            configurable[LEASE_HOLDER] = (run.turn.thread_id, run.turn.thread.lease.holder)
        if self.checkpointer and options.get("durability") is None and options.get("checkpoint_during") is None:
            options["durability"] = "exit"  # the archive is written as the turn goes, so one checkpoint is enough
        is_root = not (run.turn.is_nested or configurable.get("checkpoint_ns"))
        is_unwatched = options.pop("is_unwatched", False)
        run.turn.ends_with_checkpoint = bool(
            is_unwatched and is_root and self.checkpointer and options["durability"] == "exit"
        )
        callbacks = merge_configs({"callbacks": given.get("callbacks")}, {"callbacks": [run]})["callbacks"]
        return run, {**given, "configurable": configurable, "run_id": run_id, "callbacks": callbacks}


def _hold_early(run: Run, input: Any, options: Mapping[str, Any]) -> Task[None]:
    """Take the thread before the first node does, if the run may start elsewhere or write a checkpoint before that."""
    if not isinstance(input, Mapping) or options.get("durability") != "exit" or options.get("interrupt_before"):
        yield from run.turn.thread.hold()


def _close_aside(stack: ExitStack, error: BaseException) -> None:
    """Close a stream in another thread. The garbage collector may be in one that holds the database."""

    def close() -> None:
        with suppress(RuntimeError, TurnkeepError):  # the interpreter or the Memory has shut down
            stack.__exit__(type(error), error, None)

    if not threading.main_thread().is_alive():
        close()
        return
    closer = threading.Thread(target=close, name="turnkeep-stream", daemon=True)
    closer.start()
    closer.join(_CLOSING_SECONDS)


def _checked_input(given: Any) -> Any:
    if isinstance(given, Command):
        check_depth(given.resume, "the value to resume with")
        has_messages = isinstance(given.update, Mapping) and "messages" in given.update
        return replace(given, update=_checked_input(given.update)) if has_messages else given
    if given is None:
        return None
    if not isinstance(given, Mapping) or "messages" not in given:
        raise UsageError("the input must look like {'messages': [('user', 'Hello')]}")
    return {**given, "messages": checked_messages(given["messages"])}
