"""The threads of any LangGraph checkpointer, read through the interface that all of them have."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, PendingWrite
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from turnkeep.archive.diff import CURSOR
from turnkeep.errors import StorageError, UsageError
from turnkeep.limits import checked_id, checked_space
from turnkeep.messages import CREATED_AT, checked_message
from turnkeep.stores.checkpoints import USER_KEYS, Checkpoints, thread_config, user_named_in
from turnkeep.transfer.readers.conversation import Conversation, Place, Skipped
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.tree import branch_to

DELETED = "message that was deleted from its thread"
SUMMARY = "summary that stood in for older messages"

_Key = str | int
"""A message's id, or a number for one that first came with none."""


@dataclass
class SavedThread:
    id: str = ""
    users: set[str] = field(default_factory=set)
    """Everyone whom its checkpoints name as their user."""
    checked_users: set[str] = field(default_factory=set)
    """Those named by turnkeep or by a server's authentication. A plain `user_id` may be a tag for tracing."""
    parents: dict[str, str | None] = field(default_factory=dict)
    """Each checkpoint's parent, by id."""
    last_messages: set[str] = field(default_factory=set)
    """The id of the last message in each state that turnkeep archived."""
    ran_on_turnkeep: bool = False
    has_place: bool = False
    """Whether turnkeep says where it is. A run's options do not, as those in its `context` are never saved."""
    space: str | None = None
    private: bool = False

    @property
    def is_untold(self) -> bool:
        """Whether it may be private or in a space, and nothing says which."""
        return self.ran_on_turnkeep and not (self.has_place or self.private)

    def owner(self, user_of: Callable[[str], object] | None, otherwise: str | None) -> object:
        if len(self.checked_users) == 1:
            return min(self.checked_users)
        if user_of and (user := user_of(self.id)) not in (None, ""):
            return user
        return min(self.users, default=otherwise) if len(self.users) < 2 else None

    def note(self, metadata: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        """Take in what one checkpoint says of the thread."""
        if (user := user_named_in(metadata) or values.get("user_id")) not in (None, ""):
            self.users.add(str(user))
        if checked := user_named_in({**metadata, "user_id": None}):
            self.checked_users.add(checked)
        if isinstance(cursor := values.get(CURSOR), dict):
            self.last_messages.add(str(cursor.get("id")))
        self.ran_on_turnkeep |= CURSOR in values or USER_KEYS[0] in metadata
        self.has_place |= "turnkeep_private" in metadata
        if space := metadata.get("turnkeep_space", metadata.get("space")):
            self.space = self.space or str(space)
        self.private |= metadata.get("turnkeep_private", metadata.get("private")) is True


def threads_in(saver: BaseCheckpointSaver[Any]) -> list[SavedThread]:
    """List a saver's threads, oldest first. Subgraphs' checkpoints are left out."""
    threads: dict[str, SavedThread] = defaultdict(SavedThread)
    with _reading():
        for saved in saver.list(None):
            place, values = saved.config["configurable"], saved.checkpoint["channel_values"]
            if place.get("checkpoint_ns"):
                continue
            thread = threads[str(place["thread_id"])]
            thread.id = str(place["thread_id"])
            parent = saved.parent_config["configurable"]["checkpoint_id"] if saved.parent_config else None
            thread.parents[place["checkpoint_id"]] = parent
            thread.note(saved.metadata, values)
        for thread in threads.values():
            if isinstance(saver, Checkpoints) and (stored := saver.stored_thread(thread.id)):
                thread.checked_users, thread.has_place = {stored.user_id}, True
                thread.space, thread.private = stored.space, bool(stored.private)
    return sorted(threads.values(), key=lambda thread: min(thread.parents))


def read(saver: BaseCheckpointSaver[Any], thread: SavedThread, skipped: Skipped) -> Conversation:
    name, messages = checked_id(thread.id, "a thread's id"), _messages(saver, thread, skipped)
    place = Place(checked_space(thread.space), thread.private or thread.is_untold)
    return Conversation("langgraph", name, None, messages, known_ids=_known_ids(saver, thread), place=place)


def _known_ids(saver: BaseCheckpointSaver[Any], thread: SavedThread) -> Iterator[str | None]:
    with _reading():
        for saved in saver.list(thread_config(thread.id)):
            if saved.checkpoint["id"] in thread.parents:  # not a subgraph's
                written = (value for _, channel, value in saved.pending_writes or () if channel == "messages")
                for value in (saved.checkpoint["channel_values"].get("messages"), *written):
                    yield from (getattr(each, "id", None) for each in (value if isinstance(value, list) else [value]))


def _messages(saver: BaseCheckpointSaver[Any], thread: SavedThread, skipped: Skipped) -> Iterator[BaseMessage]:
    """Yield every message on the way to the last checkpoint, dated by the first checkpoint that held it."""
    kept: dict[_Key, tuple[BaseMessage, str]] = {}
    before: dict[_Key, BaseMessage] = {}
    numbers = count()
    with at(f"thread {thread.id!r}"):
        for saved_at, messages in _states(saver, thread):
            now = _by_key(messages, before, numbers)
            for key in _deleted(before, now):
                del kept[key]
                skipped[DELETED] += 1
            for key, message in now.items():
                kept[key] = message, kept[key][1] if key in kept else saved_at
            before = now
        for key, (message, saved_at) in kept.items():
            if message.additional_kwargs.get("lc_source") == "summarization":  # a model's words in a user's message
                skipped[SUMMARY] += 1
                continue
            dated = message.model_copy(
                update={"additional_kwargs": {CREATED_AT: saved_at, **message.additional_kwargs}}
            )
            yield checked_message(dated).model_copy(update={"id": key if isinstance(key, str) else None})


def _states(saver: BaseCheckpointSaver[Any], thread: SavedThread) -> Iterator[tuple[str, list[BaseMessage]]]:
    """Yield each checkpoint's time and messages. A delta channel stores only its writes, so those are replayed."""
    channel: DeltaChannel[list[Any]] = DeltaChannel(_updated, list).from_checkpoint(None)
    writes: list[PendingWrite] = []
    for checkpoint_id in _line_of_descent(thread.parents):
        place = {"thread_id": thread.id, "checkpoint_ns": "", "checkpoint_id": checkpoint_id}
        with _reading():
            saved = saver.get_tuple(RunnableConfig(configurable=place))
        if saved is None:  # pruned since it was listed
            continue
        if "messages" in (values := saved.checkpoint["channel_values"]):
            channel = channel.from_checkpoint(values["messages"])
        else:
            channel.replay_writes(writes)
        writes = [write for write in saved.pending_writes or () if write[1] == "messages"]
        yield saved.checkpoint["ts"], _converted(channel.get())


def _line_of_descent(parents: dict[str, str | None]) -> list[str]:
    """The ids from the first checkpoint to the last. One whose parent was never saved follows the one before it."""
    ids = sorted(parents)
    previous = dict(zip(ids[1:], ids, strict=False))
    return branch_to(
        ids[-1], {key: parent if parent in parents else previous.get(key) for key, parent in parents.items()}
    )


def _updated(messages: list[Any], writes: Sequence[Any]) -> list[BaseMessage]:
    """Apply writes as `add_messages` does, but make up no id, which would differ in the next import."""
    state: dict[_Key, BaseMessage] = {}
    for number, message in enumerate(each for given in (messages, *writes) for each in _converted(given)):
        if message.id == REMOVE_ALL_MESSAGES:
            state.clear()
        elif isinstance(message, RemoveMessage):
            state.pop(str(message.id), None)
        else:
            state[message.id or number] = message
    return list(state.values())


def _converted(value: Any) -> list[BaseMessage]:
    try:
        return convert_to_messages(value if isinstance(value, list) else [value])
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError):
        raise UsageError("its state's `messages` are not a list of LangChain or OpenAI messages") from None


def _by_key(
    messages: list[BaseMessage], before: dict[_Key, BaseMessage], numbers: Iterator[int]
) -> dict[_Key, BaseMessage]:
    """Give messages the keys that they had in the checkpoint before. One that had no id there is known by its words."""
    by_id = {message.id: key for key, message in before.items() if message.id}
    by_words: dict[tuple[str, str], deque[_Key]] = defaultdict(deque)
    for key, message in before.items():
        if not message.id:
            by_words[message.type, str(message.content)].append(key)

    def key_of(message: BaseMessage) -> _Key:
        if message.id in by_id:
            return by_id[message.id]
        alike = by_words.get((message.type, str(message.content)))
        return alike.popleft() if alike else message.id or next(numbers)

    return {key_of(message): message for message in messages}


def _deleted(before: dict[_Key, BaseMessage], now: dict[_Key, BaseMessage]) -> list[_Key]:
    """The messages that went for good. Those trimmed to save room, which are the oldest, are still history."""
    said = [key for key, message in before.items() if message.type != "system"]
    staying = [position for position, key in enumerate(said) if key in now]
    if staying[:1] == [0] and len(staying) > 1:  # a common trim keeps the opening message
        staying.pop(0)
    return [key for key in said[staying[0] :] if key not in now] if staying else []


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, asyncio.InvalidStateError):
        cure = "give its sync twin, or call `await asyncio.to_thread(memory.import_checkpoints, saver)`"
        raise UsageError(f"the checkpointer's sync methods do not work here: {cure}") from None
    except Exception as error:  # each saver raises its own driver's errors
        raise StorageError(f"cannot read the checkpointer ({error}): check that it is open and set up") from error
