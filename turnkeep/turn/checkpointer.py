"""The checkpointer that graphs get. It guards ownership, and lets no forgotten text back in."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from turnkeep.archive.reconcile import CURSOR, reconcile, redactions_in_flight, turn_lease
from turnkeep.forgetting.redaction import Redaction
from turnkeep.forgetting.targets import Target
from turnkeep.stores.checkpoints import Checkpoints, thread_config
from turnkeep.turn.identity import run_options, thread_of, user_of

if TYPE_CHECKING:
    from turnkeep.parts import Parts

LEASE_HOLDER = "__turnkeep_lease"
"""In a run's `configurable`. A run whose lease was taken over may no longer write."""

_ERROR_CHANNEL = "__error__"


class Checkpointer(Checkpoints):
    """A config that names no user is the application's own, as in `get_state`, and may read any thread."""

    def __init__(self, parts: "Parts", keep: int, foreign: BaseCheckpointSaver[Any] | None) -> None:
        super().__init__(parts.db, keep, foreign)
        self._parts = parts

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        self._admit(config)
        if LEASE_HOLDER in config["configurable"]:
            # An erasure that began before this run took its lease leaves it no tombstone, so wait for that to end.
            self._parts.threads.lock_owner_of(thread_of(config))
        return super().get_tuple(config)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        if config and "thread_id" in config.get("configurable", {}):
            self._admit(config)
        return super().list(config, **options)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parts, values = self._parts, checkpoint["channel_values"]
        with parts.db.transaction():
            redactions = self._redactions(config)
            if redactions is None or (CURSOR in values and parts.threads.was_forgotten(values[CURSOR]["thread"])):
                return {"configurable": {**config["configurable"], "checkpoint_id": checkpoint["id"]}}
            if "user_id" in (options := run_options(config)):
                parts.threads.claim(user_of(options), thread_of(config))
            for redaction in redactions:
                values = redaction.state(values)
            if metadata.get("source") in ("update", "fork"):
                self._follow_edit(thread_of(config), values)
            return super().put(config, {**checkpoint, "channel_values": values}, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        # An error's message can quote a key or the prompt; the caller gets it, and the checkpoint only its kind.
        writes = [(channel, _kind_of(value) if channel == _ERROR_CHANNEL else value) for channel, value in writes]
        with self._parts.db.transaction():
            if (redactions := self._redactions(config)) is not None:
                for redaction in redactions:
                    writes = [(channel, redaction.state(value)) for channel, value in writes]
                super().put_writes(config, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        """The archive would bring the window back, so deleting a thread forgets it."""
        if thread := self._parts.threads.by_id(str(thread_id)):
            self._parts.eraser.forget(thread.user_id, Target(thread_keys=[thread.key]))
        self.clear(str(thread_id))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """The copy has the same owner and transcript, so that it is guarded and can be forgotten."""
        parts = self._parts
        with self._between_erasures(str(source_thread_id)):
            if source := parts.threads.by_id(str(source_thread_id)):
                parts.writer.copy(source, parts.threads.claim(source.user_id, str(target_thread_id)))
            super().copy_thread(source_thread_id, target_thread_id)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        threads = self._threads_of_runs(map(str, run_ids))
        super().delete_for_runs(run_ids)
        for thread_id in threads:
            saved = self.get_tuple(thread_config(thread_id))
            self._follow_edit(thread_id, saved.checkpoint["channel_values"] if saved else None)

    def _admit(self, config: RunnableConfig) -> None:
        threads, options = self._parts.threads, run_options(config)
        if "user_id" in options:
            thread = threads.find(user_of(options), thread_of(config))
        else:
            thread = threads.by_id(thread_of(config))
        if thread:
            self._parts.expiry.expire(thread.owner)

    def _redactions(self, config: RunnableConfig) -> Sequence[Redaction] | None:
        """What to cut from a write, or None to drop it."""
        parts, thread_id = self._parts, thread_of(config)
        parts.threads.lock_owner_of(thread_id)  # so that this write is wholly before or after an erasure
        holder = config["configurable"].get(LEASE_HOLDER)
        if holder and parts.leases.holder(turn_lease(thread_id)) != holder:
            return None
        return redactions_in_flight(parts, thread_id)

    def _follow_edit(self, thread_id: str, values: dict[str, Any] | None) -> None:
        """Make the archive follow a state that was edited or rolled back; None is the state before any turn."""
        if thread := self._parts.threads.by_id(thread_id):
            values = {CURSOR: {"thread": thread.key, "start": 0, "seen": 0, "id": None}} if values is None else values
            if CURSOR in values:
                reconcile(self._parts, thread.key, values.get("messages", []), values[CURSOR], cause="edit", learn=True)


def _kind_of(error: object) -> object:
    return type(error).__name__ if isinstance(error, BaseException) else error
