"""The checkpointer that graphs get. It guards ownership, and lets no forgotten text back in."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_metadata,
)

from turnkeep.archive.diff import CURSOR
from turnkeep.archive.reconcile import Reconciler
from turnkeep.archive.writer import TranscriptWriter
from turnkeep.errors import Superseded
from turnkeep.forgetting.eraser import Eraser
from turnkeep.forgetting.expiry import Expiry
from turnkeep.forgetting.redaction import PendingRedactions, Redaction
from turnkeep.forgetting.steps import wait_for_erasure
from turnkeep.forgetting.targets import Target
from turnkeep.langgraph_private import ERROR_CHANNEL, sort_new_checkpoints_after
from turnkeep.learning.readers import DEFAULT
from turnkeep.policy import Policy, policy_for_run
from turnkeep.stores.checkpoints import Checkpoints, naming_thread, thread_config, user_named_in
from turnkeep.stores.database import Database
from turnkeep.stores.threads import Threads
from turnkeep.turn.identity import caller_of, place_of, run_options, thread_of
from turnkeep.turn.runs import blocks_on, inherited, open_turns, runs_on
from turnkeep.waiting import run_async

LEASE_HOLDER = "__turnkeep_lease"
"""In the `configurable` of a run of `build_graph`: its thread's id, and the lease holder that it writes as."""

_PLACE = ("thread_id", "checkpoint_ns", "checkpoint_id")


class Checkpointer(Checkpoints):
    """Checks each caller against the thread's owner. A config with no `user_id` key may use any thread."""

    def __init__(
        self,
        db: Database,
        keep: int,
        foreign: BaseCheckpointSaver[Any] | None,
        *,
        threads: Threads,
        writer: TranscriptWriter,
        reconciler: Reconciler,
        eraser: Eraser,
        pending: PendingRedactions,
        expiry: Expiry,
    ) -> None:
        super().__init__(db, keep, foreign)
        self._threads, self._writer, self._reconciler = threads, writer, reconciler
        self._eraser, self._pending, self._expiry = eraser, pending, expiry

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> BaseCheckpointSaver[Any]:
        """Make a copy that knows the types of a graph's state. The eraser learns them too, since it rewrites states."""
        erasers = self._eraser.checkpoints
        erasers.serde = erasers.with_allowlist(extra_allowlist).serde
        return super().with_allowlist(extra_allowlist)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        self._admit(config)
        if _holder_in(config):
            # An erasure that began before this run took its lease leaves it no pending redaction: wait for its end.
            self._threads.lock_owner_of(thread_of(config))
        if saved := super().get_tuple(config):
            sort_new_checkpoints_after(saved.checkpoint["id"])
        return saved

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if (user_id := caller_of(config)) is not None:
            await run_async(wait_for_erasure(self._threads, user_id))
        return await super().aget_tuple(config)

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        if config and "thread_id" in config.get("configurable", {}):
            self._admit(config)
        else:
            self._threads.wait_for_all_erasures()
        return super().list(config, **options)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        values, holder = checkpoint["channel_values"], _holder_in(config)
        turn = next((each for each in open_turns(config) if each.thread.lease.holder == holder), None)
        with self._db.transaction(), ExitStack() as afterwards:
            if turn and turn.last_reply:  # the reply, the checkpoint and the end of the lease commit together
                turn.store_last_reply()
                values = {**values, "messages": turn.window.messages, CURSOR: turn.window.cursor}
                afterwards.callback(turn.thread.release)
            redactions = self._redactions(config)
            if redactions is None or (CURSOR in values and self._threads.was_forgotten(values[CURSOR]["thread"])):
                return {"configurable": {**config["configurable"], "checkpoint_id": checkpoint["id"]}}
            if (user_id := caller_of(config)) is not None:
                place = place_of(inherited(run_options(config), open_turns(config)))
                thread = turn.window.thread if turn else self._threads.claim(user_id, thread_of(config), *place)
                metadata = naming_thread(metadata, thread)
            for redaction in redactions:
                # The saver would add the run's own metadata, uncut, from the config.
                values, metadata = (
                    redaction.channels(values),
                    redaction.metadata(get_checkpoint_metadata(config, metadata)),
                )
                config = {"configurable": {key: config["configurable"].get(key) for key in _PLACE}}
            if metadata.get("source") in ("update", "fork"):
                self._follow_edit(thread_of(config), values, run_options(config))
            return super().put(config, {**checkpoint, "channel_values": values}, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        # An error's message can quote a key or the prompt; the caller gets it, and the checkpoint only its kind.
        writes = [(channel, _kind_of(value) if channel == ERROR_CHANNEL else value) for channel, value in writes]
        with self._db.transaction():
            if (redactions := self._redactions(config)) is not None:
                for redaction in redactions:
                    writes = [(channel, redaction.state(value)) for channel, value in writes]
                super().put_writes(config, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        """Forget the thread. If only its checkpoints went, the archive would bring the window back."""
        if thread := self._threads.by_id(str(thread_id)):
            self._eraser.forget(thread.user_id, Target(thread_keys=[thread.key]))
        self.clear(str(thread_id))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread with its owner and transcript, so that the copy is guarded and can be forgotten."""
        with self._between_erasures(str(source_thread_id)):
            if source := self._threads.by_id(str(source_thread_id)):
                target = self._threads.claim(source.user_id, str(target_thread_id), source.space, bool(source.private))
                self._writer.copy(source, target)
            super().copy_thread(source_thread_id, target_thread_id)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        threads = self._threads_of_runs(map(str, run_ids))
        super().delete_for_runs(run_ids)
        for thread_id in threads:
            saved = self.get_tuple(thread_config(thread_id))
            self._follow_edit(thread_id, saved.checkpoint["channel_values"] if saved else None, {})

    def _admit(self, config: RunnableConfig) -> None:
        user_id, thread_id = caller_of(config), thread_of(config)
        if thread := self._threads.by_id(thread_id) if user_id is None else self._threads.find(user_id, thread_id):
            self._expiry.expire(thread.partition)

    def _redactions(self, config: RunnableConfig) -> Sequence[Redaction] | None:
        """What to cut from a write, or None to drop it."""
        thread_id, holder = thread_of(config), _holder_in(config)
        self._threads.lock_owner_of(thread_id)  # so the write is wholly before or after an erasure
        is_inside_turn = runs_on(thread_id, config) or any(turn.is_in_tool_round for turn in blocks_on(thread_id))
        if is_inside_turn and not (holder or config["configurable"].get("checkpoint_ns")):
            return None  # a nested run that was given the thread's id outright would replace the outer run's state
        try:
            return self._pending.for_thread(thread_id, holder)
        except Superseded:
            return None

    def _follow_edit(self, thread_id: str, values: dict[str, Any] | None, options: Mapping[str, Any]) -> None:
        """Make the archive follow a state that was edited or rolled back; None is the state before any turn."""
        with self._between_erasures(thread_id):
            if not (thread := self._threads.by_id(thread_id)):
                return
            values = {CURSOR: {"thread": thread.key, "start": 0, "seen": 0, "id": None}} if values is None else values
            if cursor := values.get(CURSOR):
                own = cursor if cursor["thread"] == thread.key else None  # or this thread is a copy
                learns = policy_for_run(Policy(learn=bool(thread.learns)), options).learn
                self._reconciler.reconcile(thread, values.get("messages", []), own, "edit", DEFAULT if learns else None)


def owner_in_checkpoints(checkpoints: Checkpoints, thread_id: str) -> str | None:
    """The user whom a thread's earliest checkpoints name."""
    saved = sorted(checkpoints.list(thread_config(thread_id)), key=lambda each: each.checkpoint["id"])
    return next(filter(None, (user_named_in(each.metadata) for each in saved)), None)


def _holder_in(config: RunnableConfig) -> str | None:
    """The holder of this thread's lease. A tool may pass its own run's config on to another thread."""
    thread_id, holder = config["configurable"].get(LEASE_HOLDER) or (None, None)
    return holder if thread_id == thread_of(config) else None


def _kind_of(error: object) -> object:
    return type(error).__name__ if isinstance(error, BaseException) else error
