"""Conversation memory for LangGraph agents."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnkeep.errors import ModelError, OwnershipError, StorageError, TurnkeepError, UsageError
    from turnkeep.graph.build import build_graph
    from turnkeep.memory import Memory
    from turnkeep.models.chat import model_from_env
    from turnkeep.nodes.state import MemoryState
    from turnkeep.nodes.steps import MemoryNodes
    from turnkeep.policy import Policy
    from turnkeep.results import Erasure, Fact, Hit, ImportReport, Recall, Stats, Thread, TurnContext, User
    from turnkeep.tools import memory_tools, search_memory

__all__ = [
    "Erasure",
    "Fact",
    "Hit",
    "ImportReport",
    "Memory",
    "MemoryNodes",
    "MemoryState",
    "ModelError",
    "OwnershipError",
    "Policy",
    "Recall",
    "Stats",
    "StorageError",
    "Thread",
    "TurnContext",
    "TurnkeepError",
    "UsageError",
    "User",
    "build_graph",
    "memory_tools",
    "model_from_env",
    "search_memory",
]

# Names load on first use: LangGraph takes a second to import, and `turnkeep --help` should not wait for it.
_HOMES = {
    "Memory": "memory",
    "MemoryNodes": "nodes.steps",
    "MemoryState": "nodes.state",
    "Policy": "policy",
    "build_graph": "graph.build",
    "model_from_env": "models.chat",
    "memory_tools": "tools",
    "search_memory": "tools",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'turnkeep' has no attribute {name!r}")
    home = _HOMES.get(name, "errors" if name.endswith("Error") else "results")
    return getattr(import_module(f"turnkeep.{home}"), name)


def __dir__() -> list[str]:
    return __all__
