"""A checkpointer that serves sync and async callers and keeps only a thread's recent checkpoints."""

import asyncio
import builtins
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from turnkeep.errors import StorageError, UsageError
from turnkeep.stores.database import Database
from turnkeep.stores.threads import Threads

_ROOT_IDS = "SELECT checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = '' ORDER BY 1 DESC"


def thread_config(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


def _of_the_thread_asked(config: RunnableConfig | None, saved: CheckpointTuple) -> CheckpointTuple:
    """Refuse a checkpoint of another thread. By default MySQL ignores case and accents in a thread's id."""
    asked = (config or {}).get("configurable", {}).get("thread_id")
    if asked is not None and str(asked) != str(saved.config["configurable"]["thread_id"]):
        raise StorageError(f"the checkpointer takes thread {asked!r} for another: give its database a binary collation")
    return saved


class Checkpoints(BaseCheckpointSaver[Any]):
    """Wraps the database's own saver, or the user's `foreign` one. Old checkpoints are deleted only from the first."""

    def __init__(self, db: Database, keep: int, foreign: BaseCheckpointSaver[Any] | None = None) -> None:
        self._db = db
        self._keep = keep
        self._foreign = foreign
        with db.session():
            saver = self._saver()
        super().__init__(serde=saver.serde)
        self._next_version = saver.get_next_version

    def _saver(self) -> BaseCheckpointSaver[Any]:
        return self._foreign or self._db.saver()

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._next_version(current, channel)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._db.session():
            saved = self._saver().get_tuple(config)
        return saved and _of_the_thread_asked(config, saved)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        with self._db.session():  # read it all now: a half-read iterator would hold the connection
            found = self._saver().list(config, filter=filter, before=before, limit=limit)
            return iter([_of_the_thread_asked(config, saved) for saved in found])

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        # Savers that store only the changed values count on an earlier checkpoint, which may be gone by now.
        held = {name: at for name, at in checkpoint["channel_versions"].items() if name in checkpoint["channel_values"]}
        thread_id = str(config["configurable"]["thread_id"])
        with self._db.transaction():
            self._db.lock(thread_id)  # or an overlapping write's retention could delete a value that this one shares
            saved = self._saver().put(config, checkpoint, metadata, {**held, **new_versions})
            # A delta channel is rebuilt from its ancestors, so they must stay.
            if not self._foreign and not metadata.get("counters_since_delta_snapshot"):
                self._keep_last(thread_id, self._keep)
            return saved

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        with self._db.transaction():
            self._saver().put_writes(config, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        self.clear(thread_id)

    def clear(self, thread_id: str) -> None:
        with self._between_erasures(thread_id):
            self._saver().delete_thread(thread_id)

    def rewrite(self, thread_id: str, change: Callable[[CheckpointTuple], CheckpointTuple | None]) -> None:
        """Change or drop a thread's checkpoints, through the interface that every saver has."""
        with self._between_erasures(thread_id):
            saved = [*self._saver().list(thread_config(thread_id))]
            changed = [each for each in map(change, saved) if each]
            if changed != saved:
                self.clear(thread_id)
                self.restore(thread_id, changed)

    def restore(self, thread_id: str, checkpoints: Iterable[CheckpointTuple]) -> None:
        """Write checkpoints that were read from any thread of any saver."""
        with self._db.transaction():
            for each in sorted(checkpoints, key=lambda each: each.checkpoint["id"]):
                parent = each.parent_config["configurable"]["checkpoint_id"] if each.parent_config else None
                place = {"checkpoint_ns": each.config["configurable"].get("checkpoint_ns", ""), "checkpoint_id": parent}
                config: RunnableConfig = {"configurable": {"thread_id": thread_id, **place}}
                config = self._saver().put(config, each.checkpoint, each.metadata, each.checkpoint["channel_versions"])
                by_task = defaultdict(builtins.list)
                for task_id, channel, value in each.pending_writes or ():
                    by_task[task_id].append((channel, value))
                for task_id, writes in by_task.items():
                    self._saver().put_writes(config, writes, task_id)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        with self._between_erasures(str(source_thread_id)):
            self.restore(str(target_thread_id), self.list(thread_config(str(source_thread_id))))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        deleted = {str(run_id) for run_id in run_ids}
        for thread_id in self._threads_of_runs(deleted):
            self.rewrite(thread_id, lambda each: None if each.metadata.get("run_id") in deleted else each)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete", "delete_all"):
            raise UsageError(f"strategy must be 'keep_latest' or 'delete', not {strategy!r}")
        for thread_id in map(str, thread_ids):
            with self._between_erasures(thread_id):
                saved = [*self._saver().list(thread_config(thread_id))] if strategy == "keep_latest" else []
                in_order = sorted(saved, key=lambda each: each.checkpoint["id"])
                latest = {each.config["configurable"]["checkpoint_ns"]: each for each in in_order}
                self.clear(thread_id)
                self.restore(thread_id, latest.values())

    @contextmanager
    def _between_erasures(self, thread_id: str) -> Iterator[None]:
        """A transaction that cannot read a checkpoint before an erasure and write it back after."""
        with self._db.transaction():
            Threads(self._db).lock_owner_of(thread_id)
            yield

    def _threads_of_runs(self, run_ids: Iterable[str]) -> set[str]:
        found = (each for run_id in run_ids for each in self.list(None, filter={"run_id": run_id}))
        return {each.config["configurable"]["thread_id"] for each in found}

    def _keep_last(self, thread_id: str, keep: int) -> None:
        """Delete all but a thread's last `keep` checkpoints, with its subgraphs' checkpoints of the same age."""
        if oldest := self._db.value(f"{_ROOT_IDS} LIMIT 1 OFFSET ?", thread_id, keep - 1):
            self._db.delete_checkpoints(thread_id, before=oldest)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await asyncio.to_thread(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        for each in await asyncio.to_thread(self.list, config, filter=filter, before=before, limit=limit):
            yield each

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await asyncio.to_thread(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await asyncio.to_thread(self.put_writes, config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        await asyncio.to_thread(self.delete_thread, thread_id)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)
