"""A checkpointer that serves sync and async callers and keeps only a thread's recent checkpoints."""

import asyncio
import builtins
import copy
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import ormsgpack
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from turnkeep.errors import StorageError, UsageError
from turnkeep.stores.database import Database
from turnkeep.stores.retention import config_at, delete_old, is_base, place_of, with_bases
from turnkeep.stores.threads import StoredThread, Threads

USER_KEYS = ("turnkeep_user_id", "langgraph_auth_user_id", "user_id")
"""Where a checkpoint's metadata may name its user, the most trusted first."""

PLACE_KEYS = ("turnkeep_space", "turnkeep_private")

_RECENT = 10


class _Unopened(JsonPlusSerializer):
    """Reads values without building their objects, so that they are written back as they were, whatever their types."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] != "msgpack":
            return super().loads_typed(data)
        return ormsgpack.unpackb(data[1], ext_hook=ormsgpack.Ext, option=ormsgpack.OPT_NON_STR_KEYS)


_UNOPENED = _Unopened()


def thread_config(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


def naming_thread(metadata: CheckpointMetadata, thread: StoredThread) -> CheckpointMetadata:
    """Add a thread's real user and place to a checkpoint's metadata, for readers who cannot see the thread's row."""
    space, private = PLACE_KEYS
    named = {USER_KEYS[0]: thread.user_id, space: thread.space, private: bool(thread.private)}
    return cast(CheckpointMetadata, {**metadata, **named})


def user_named_in(metadata: Mapping[str, Any]) -> str | None:
    """The user whom a checkpoint's metadata names, if any."""
    return next((str(user) for user in map(metadata.get, USER_KEYS) if user not in (None, "")), None)


def _with_text_id(config: RunnableConfig) -> RunnableConfig:
    """Turn a thread's id into text. PostgreSQL's saver would pass a number or a UUID on, and the server refuse it."""
    if "thread_id" not in (given := config.get("configurable", {})):
        return config
    return {**config, "configurable": {**given, "thread_id": str(given["thread_id"])}}


def _of_the_thread_asked(config: RunnableConfig | None, saved: CheckpointTuple) -> CheckpointTuple:
    """Refuse a checkpoint of another thread. By default MySQL ignores case and accents in a thread's id."""
    asked = (config or {}).get("configurable", {}).get("thread_id")
    if asked is not None and str(asked) != str(saved.config["configurable"]["thread_id"]):
        raise StorageError(f"the checkpointer takes thread {asked!r} for another: give its database a binary collation")
    return saved


def _all_of(saver: BaseCheckpointSaver[Any], thread_id: str) -> list[CheckpointTuple]:
    """A thread's checkpoints, with the bases of its delta channels."""
    config = thread_config(thread_id)
    return [_of_the_thread_asked(config, saved) for saved in saver.list(config)]


def _latest_of_each_namespace(saved: Sequence[CheckpointTuple]) -> list[CheckpointTuple]:
    in_order = sorted(saved, key=lambda each: each.checkpoint["id"])
    return [*{place_of(each.config)[0]: each for each in in_order}.values()]


class Checkpoints(BaseCheckpointSaver[Any]):
    """Wraps the database's own saver, or the user's `foreign` one. Old checkpoints are deleted only from the first."""

    def __init__(self, db: Database, keep: int, foreign: BaseCheckpointSaver[Any] | None = None) -> None:
        self._db = db
        self._keep = keep
        self._foreign = foreign
        with db.session():
            saver = foreign or db.saver()
        super().__init__(serde=saver.serde)
        self._next_version = saver.get_next_version

    def _saver(self, *, unopened: bool = False) -> BaseCheckpointSaver[Any]:
        """The wrapped saver, with this one's serializer: compiling a graph adds the types of its state to that."""
        saver = self._foreign or self._db.saver()
        serde = _UNOPENED if unopened and not self._foreign else self.serde
        if saver.serde is not serde:
            saver = copy.copy(saver)
            saver.serde = serde
        return saver

    def stored_thread(self, thread_id: str) -> StoredThread | None:
        """What this checkpointer's database knows of a thread: its user, its space, and whether it is private."""
        return Threads(self._db).by_id(thread_id)

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._next_version(current, channel)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._db.session():
            saved = self._saver().get_tuple(_with_text_id(config))
        return _of_the_thread_asked(config, saved) if saved and not is_base(saved) else None

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        with self._db.session():
            return self._saver().get_delta_channel_history(config=_with_text_id(config), channels=channels)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        with self._db.session():  # read it all now: a half-read iterator would hold the connection
            found = self._saver().list(config and _with_text_id(config), filter=filter, before=before, limit=limit)
            return iter([_of_the_thread_asked(config, saved) for saved in found if not is_base(saved)])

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
            # Or an overlapping write's retention could delete a value that this one shares.
            self._db.lock(thread_id)
            saved = self._saver().put(_with_text_id(config), checkpoint, metadata, {**held, **new_versions})
            # A subgraph's checkpoints are judged by the age of the root's, so only the root's writes delete any.
            if not self._foreign and not config["configurable"].get("checkpoint_ns"):
                unopened = self._saver(unopened=True)
                self._write(unopened, thread_id, delete_old(self._db, unopened, thread_id, self._keep), {})
            return saved

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        with self._db.transaction():
            self._saver().put_writes(_with_text_id(config), writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        self.clear(thread_id)

    def clear(self, thread_id: str) -> None:
        with self._between_erasures(thread_id):
            self._saver().delete_thread(thread_id)

    def rewrite(self, thread_id: str, change: Callable[[CheckpointTuple], CheckpointTuple | None]) -> None:
        """Change or drop a thread's checkpoints, through the interface that every saver has."""
        with self._between_erasures(thread_id):
            saved = self.all_of(thread_id)
            if (changed := [each for each in map(change, saved) if each]) != saved:
                self.replace_all(thread_id, changed)

    def all_of(self, thread_id: str) -> builtins.list[CheckpointTuple]:
        with self._db.session():
            return _all_of(self._saver(), thread_id)

    def replace_all(self, thread_id: str, checkpoints: Iterable[CheckpointTuple]) -> None:
        with self._between_erasures(thread_id):
            self._replace(self._saver(), thread_id, checkpoints)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        source = str(source_thread_id)
        with self._between_erasures(source):
            saver = self._saver(unopened=True)
            self._write(saver, str(target_thread_id), _all_of(saver, source), self._task_paths(source))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        deleted = {str(run_id) for run_id in run_ids}
        for thread_id in self._threads_of_runs(deleted):
            self._keep_only(thread_id, lambda saved: [it for it in saved if it.metadata.get("run_id") not in deleted])

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        if strategy not in ("keep_latest", "delete", "delete_all"):
            raise UsageError(f"strategy must be 'keep_latest' or 'delete', not {strategy!r}")
        for thread_id in map(str, thread_ids):
            if strategy == "keep_latest":
                self._keep_only(thread_id, _latest_of_each_namespace)
            else:
                self.clear(thread_id)

    def results_after(self, thread_id: str, reply_id: str) -> builtins.list[ToolMessage]:
        """The results that some calls of a reply had returned when their run stopped."""
        for saved in self.list({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}, limit=_RECENT):
            messages = saved.checkpoint["channel_values"].get("messages")
            if isinstance(messages, builtins.list) and messages and getattr(messages[-1], "id", None) == reply_id:
                written = (value for _, channel, value in saved.pending_writes or () if channel == "messages")
                items = (item for value in written if isinstance(value, builtins.list) for item in value)
                if results := [item for item in items if isinstance(item, ToolMessage)]:
                    return results
        return []

    def drop_since_input(self, thread_id: str) -> None:
        """Delete the checkpoint of the latest run's input and those after it, but for the last."""

        def kept(saved: Sequence[CheckpointTuple]) -> Sequence[CheckpointTuple]:
            inputs = (each for each in saved if each.metadata.get("source") == "input" and not place_of(each.config)[0])
            first, latest = max(each.checkpoint["id"] for each in inputs), _latest_of_each_namespace(saved)
            return [each for each in saved if each.checkpoint["id"] < first or any(each is one for one in latest)]

        root: RunnableConfig = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
        if any(self.list(root, filter={"source": "input"}, limit=1)):
            self._keep_only(thread_id, kept)

    def _keep_only(
        self, thread_id: str, choose: Callable[[Sequence[CheckpointTuple]], Sequence[CheckpointTuple]]
    ) -> None:
        with self._between_erasures(thread_id):
            saver = self._saver(unopened=True)
            kept = choose([each for each in _all_of(saver, thread_id) if not is_base(each)])
            self._replace(saver, thread_id, with_bases(saver, kept))

    def _replace(self, saver: BaseCheckpointSaver[Any], thread_id: str, checkpoints: Iterable[CheckpointTuple]) -> None:
        task_paths = self._task_paths(thread_id)
        saver.delete_thread(thread_id)
        self._write(saver, thread_id, checkpoints, task_paths)

    def _task_paths(self, thread_id: str) -> dict[str, str]:
        """The path of each task, which orders its writes among those of its step. No saver's interface gives it."""
        sql = f"SELECT DISTINCT task_id, task_path FROM {self._db.checkpoint_writes} WHERE thread_id = ? ORDER BY 2"
        return {} if self._foreign else dict(self._db.query(sql, thread_id))

    @staticmethod
    def _write(
        saver: BaseCheckpointSaver[Any], thread_id: str, saved: Iterable[CheckpointTuple], task_paths: Mapping[str, str]
    ) -> None:
        for each in sorted(saved, key=lambda each: each.checkpoint["id"]):
            parent = place_of(each.parent_config)[1] if each.parent_config else None
            config = config_at(thread_id, place_of(each.config)[0], parent)
            config = saver.put(config, each.checkpoint, each.metadata, each.checkpoint["channel_versions"])
            by_task = defaultdict(builtins.list)
            for task_id, channel, value in each.pending_writes or ():
                by_task[task_id].append((channel, value))
            for position, (task_id, writes) in enumerate(by_task.items()):
                saver.put_writes(config, writes, task_id, task_paths.get(task_id, f"{position:06}"))

    @contextmanager
    def _between_erasures(self, thread_id: str) -> Iterator[None]:
        """A transaction that cannot read a checkpoint before an erasure and write it back after."""
        with self._db.transaction():
            Threads(self._db).lock_owner_of(thread_id)
            yield

    def _threads_of_runs(self, run_ids: Iterable[str]) -> set[str]:
        found = (each for run_id in run_ids for each in self.list(None, filter={"run_id": run_id}))
        return {each.config["configurable"]["thread_id"] for each in found}

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await asyncio.to_thread(self.get_delta_channel_history, config=config, channels=channels)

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
