"""Every private name of LangGraph that turnkeep relies on. tests/test_langgraph_private.py pins each."""

import pickle
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self, TypeVar, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import id as checkpoint_ids

Graph = TypeVar("Graph")

ERROR_CHANNEL = "__error__"
"""Where a failed node's exception is written."""

DELTA_COUNTERS = "counters_since_delta_snapshot"
"""In a checkpoint's metadata: the delta channels whose values must be rebuilt from its ancestors."""


def is_task_namespace(namespace: str) -> bool:
    """Whether a subgraph's checkpoints belong to one call of it. With `checkpointer=True` they outlast the call."""
    return ":" in namespace


def ambient_config() -> RunnableConfig:
    """The config of the node or tool that is calling: the very object, where `ensure_config` gives a copy."""
    return var_child_runnable_config.get() or {}


def context_of(config: RunnableConfig) -> object:
    """The `context` of a run, which a checkpointer has no other way to see."""
    return getattr(config.get("configurable", {}).get("__pregel_runtime"), "context", None)


def recast(compiled: object, subclass: type[Graph]) -> Graph:
    """Give a compiled graph another class, which `compile` offers no way to choose."""
    compiled.__class__ = subclass
    return cast(Graph, compiled)


def sort_new_checkpoints_after(checkpoint_id: str) -> None:
    """Keep checkpoint ids growing when the clock has gone back. The largest id is taken for the latest."""
    with suppress(ValueError):  # another saver's id may be no UUID
        if (parsed := checkpoint_ids.UUID(checkpoint_id)).version == 6:
            vars(checkpoint_ids)["_last_v6_timestamp"] = max(checkpoint_ids._last_v6_timestamp or 0, parsed.time)


class GraphRun(NamedTuple):
    """The running graph that a node belongs to. LangGraph has no hook for the end of a run that fails or is stopped."""

    loop: Any

    @classmethod
    def current(cls) -> Self | None:
        """The run of the node that is calling, or None outside a graph."""
        keywords = getattr(ambient_config().get("configurable", {}).get("__pregel_call"), "keywords", {})
        loop = getattr(keywords.get("schedule_task"), "__self__", None)
        return cls(loop) if getattr(loop, "manager", None) else None

    @property
    def id(self) -> UUID:
        return cast(UUID, self.loop.manager.run_id)

    @property
    def handlers(self) -> list[BaseCallbackHandler]:
        return cast(list[BaseCallbackHandler], self.loop.manager.handlers)

    @property
    def channels(self) -> Mapping[str, object]:
        return cast(Mapping[str, object], self.loop.channels)

    @property
    def input(self) -> object:
        """What the caller sent, before it was merged with the state. None in a subgraph, which is sent a state."""
        return None if self.loop.is_nested else self.loop.input

    def add_handler(self, handler: BaseCallbackHandler, *, inherit: bool) -> None:
        """Have a handler hear of the run's end, and with `inherit` of all that starts inside it from now on."""
        manager = self.loop.manager  # its lists may be the caller's own, so they are replaced and not changed
        manager.handlers = [*manager.handlers, handler]
        manager.inheritable_handlers = [*manager.inheritable_handlers, *[handler] * inherit]

    def before_exit(self, callback: Callable[[], None]) -> None:
        """Call back when the run begins to wind up, before it waits for the nodes that are still working."""
        self.loop.stack.callback(callback)


class DevServer(NamedTuple):
    """The records that `langgraph dev` keeps beside the checkpointer. tests/graph/test_server.py pins these.

    Its API cannot edit them, and deleting a run deletes the run's checkpoints too.
    """

    store: Any
    streams: Any

    @classmethod
    def current(cls) -> Self | None:
        """The server that this process is, or None under any other."""
        if database := sys.modules.get("langgraph_runtime_inmem.database"):
            return cls(database.GLOBAL_STORE, sys.modules["langgraph_runtime_inmem.inmem_stream"])
        return None

    @property
    def threads(self) -> list[dict[str, Any]]:
        return list(self.store["threads"])

    @property
    def runs(self) -> list[dict[str, Any]]:
        return list(self.store["runs"])

    def drop_events(self, run: Mapping[str, Any]) -> None:
        """Drop what a resumable stream would replay."""
        self.streams.get_stream_manager().message_stores.get(run["thread_id"], {}).pop(run["run_id"], None)

    def save_instead(self, records: Callable[[], dict[str, Any]]) -> None:
        """Have these `threads` and `runs` written to `.langgraph_api/` in place of the server's own."""
        self.store.dump = lambda file: pickle.dump({**self.store, **records()}, file)
