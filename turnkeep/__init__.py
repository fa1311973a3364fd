"""Conversation memory for LangGraph agents."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnkeep.errors import ModelError, OwnershipError, StorageError, TurnkeepError, UsageError
    from turnkeep.graph.environment import model_from_env
    from turnkeep.graph.nodes import MemoryNodes
    from turnkeep.graph.wiring import build_graph
    from turnkeep.memory.core import Memory
    from turnkeep.nodes.state import MemoryState
    from turnkeep.policy import Policy
    from turnkeep.tools import search_memory

__all__ = [
    "Memory",
    "MemoryNodes",
    "MemoryState",
    "ModelError",
    "OwnershipError",
    "Policy",
    "StorageError",
    "TurnkeepError",
    "UsageError",
    "build_graph",
    "model_from_env",
    "search_memory",
]

# Names load on first use: LangGraph takes a second to import, and `turnkeep --help` should not wait for it.
_HOMES = {
    "Memory": "memory.core",
    "MemoryNodes": "graph.nodes",
    "MemoryState": "nodes.state",
    "Policy": "policy",
    "build_graph": "graph.wiring",
    "model_from_env": "graph.environment",
    "search_memory": "tools",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'turnkeep' has no attribute {name!r}")
    return getattr(import_module(f"turnkeep.{_HOMES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return __all__
