"""Deletes a thread's old checkpoints without changing the state of any that remain.

Two kinds of state live outside the checkpoint that shows them. A subgraph keeps its own in a namespace of its own. A
delta channel stores only its writes, and is rebuilt from the checkpoint's ancestors. So before ancestors are deleted,
what the delta channels need of them is gathered into one *base* checkpoint, which takes the parent's place.
"""

from collections.abc import Iterable, Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointMetadata, CheckpointTuple, empty_checkpoint

from turnkeep.langgraph_private import DELTA_COUNTERS, is_task_namespace
from turnkeep.stores.database import Database

_BASE = "turnkeep_base"

_OLDEST_KEPT = """SELECT checkpoint_id AS id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ''
    ORDER BY 1 DESC LIMIT 1 OFFSET ?"""
_MAY_NEED_A_BASE = """SELECT 1 FROM checkpoints WHERE thread_id = ?
    AND (checkpoint_ns <> '' OR parent_checkpoint_id < oldest.id) AND CAST(metadata AS TEXT) LIKE ?"""
_OLDER = f"""SELECT checkpoint_ns, oldest.id, max(checkpoint_id), count(*), EXISTS ({_MAY_NEED_A_BASE})
    FROM ({_OLDEST_KEPT}) AS oldest, checkpoints WHERE thread_id = ? AND checkpoint_id < oldest.id GROUP BY 1, 2"""
_NEEDING_A_BASE = """SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ?
    AND checkpoint_id >= ? AND parent_checkpoint_id < ? AND CAST(metadata AS TEXT) LIKE ?"""


def is_base(saved: CheckpointTuple) -> bool:
    """Whether a checkpoint only holds the past of delta channels, and is no state of the graph."""
    return _BASE in saved.metadata


def place_of(config: RunnableConfig) -> tuple[str, str]:
    """The namespace and the id of a checkpoint."""
    return config["configurable"].get("checkpoint_ns", ""), config["configurable"]["checkpoint_id"]


def config_at(thread_id: str, namespace: str, checkpoint_id: str | None) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": checkpoint_id}}


def delete_old(db: Database, saver: BaseCheckpointSaver[Any], thread_id: str, keep: int) -> list[CheckpointTuple]:
    """Delete what a thread's last `keep` checkpoints do not need. Returns the bases that the caller must write."""
    bases, with_deltas = [], f"%{DELTA_COUNTERS}%"
    namespaces = db.query(_OLDER, thread_id, with_deltas, thread_id, keep - 1, thread_id)
    for namespace, first, newest, older, has_deltas in namespaces:
        if namespace and not is_task_namespace(namespace):  # the subgraph's state when the oldest kept one was written
            first, older = newest, older - 1
        if not older:
            continue
        ids = db.query(_NEEDING_A_BASE, thread_id, namespace, first, first, with_deltas) if has_deltas else []
        if ids and older <= keep // 2 + 1:  # a base is costly to write, so wait until it replaces several checkpoints
            continue
        orphans = (saver.get_tuple(config_at(thread_id, namespace, each)) for (each,) in ids)
        bases += bases_for(saver, filter(None, orphans))
        db.delete_checkpoints(thread_id, namespace, before=first)
    return bases


def with_bases(saver: BaseCheckpointSaver[Any], kept: Sequence[CheckpointTuple]) -> list[CheckpointTuple]:
    """The checkpoints, and the bases that they need once all others of their thread are gone."""
    places = {place_of(each.config) for each in kept}
    orphans = (each for each in kept if each.parent_config and place_of(each.parent_config) not in places)
    return [*kept, *bases_for(saver, orphans)]


def bases_for(saver: BaseCheckpointSaver[Any], orphans: Iterable[CheckpointTuple]) -> list[CheckpointTuple]:
    """A base in the place of each parent that is about to be deleted. Forks of one parent share theirs."""
    histories: dict[tuple[str, str, str], dict[str, Any]] = {}
    for orphan in orphans:
        counters: Any = orphan.metadata.get(DELTA_COUNTERS) or ()
        channels = [name for name in counters if name in orphan.checkpoint["channel_versions"]]
        if channels and orphan.parent_config:
            parent = (orphan.config["configurable"]["thread_id"], *place_of(orphan.parent_config))
            history = saver.get_delta_channel_history(config=orphan.config, channels=channels)
            histories.setdefault(parent, {}).update(history)
    return [_base(saver, config_at(*parent), history) for parent, history in histories.items()]


def _base(saver: BaseCheckpointSaver[Any], config: RunnableConfig, history: dict[str, Any]) -> CheckpointTuple:
    checkpoint = empty_checkpoint()
    checkpoint["id"] = place_of(config)[1]
    checkpoint["channel_values"] = {name: past["seed"] for name, past in history.items() if "seed" in past}
    checkpoint["channel_versions"] = {name: saver.get_next_version(None, None) for name in history}
    writes = [(checkpoint["id"], name, value) for name, past in history.items() for _, _, value in past["writes"]]
    return CheckpointTuple(config, checkpoint, cast(CheckpointMetadata, {"step": -2, _BASE: True}), None, writes)
