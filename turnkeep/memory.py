"""`Memory`: everything that is remembered, for every user, in one database."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from types import EllipsisType
from typing import IO, TYPE_CHECKING, Any, Self

from langchain_core.embeddings import Embeddings
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from turnkeep.attachments.reading import with_files_read
from turnkeep.errors import UsageError
from turnkeep.forgetting.targets import refusing_blank_targets, target_of
from turnkeep.formats.reading import read_messages
from turnkeep.formats.writing import MODEL_FAMILIES, Format, checked_blocks, checked_schemas, writer_for
from turnkeep.learning.preferences import local_time
from turnkeep.learning.readers import DEFAULT, PLAIN
from turnkeep.limits import (
    DEFAULT_WORKERS,
    MAX_QUERY_CHARACTERS,
    check_count,
    check_flag,
    check_length,
    checked_id,
    checked_metadata,
    checked_space,
    checked_time,
    checked_title,
    space_or_default,
)
from turnkeep.policy import DEFAULT_POLICY, Policy
from turnkeep.prompt.assembly import DEFAULT_SYSTEM_PROMPT
from turnkeep.prompt.tokens import count_tokens
from turnkeep.results import (
    Erasure,
    Fact,
    FactKind,
    ImportReport,
    ReadingCost,
    Recall,
    Stats,
    Thread,
    TurnContext,
    User,
)
from turnkeep.services import Services
from turnkeep.stores.archive import END
from turnkeep.stores.keyvalue import Namespace, preferences_in, user_namespace
from turnkeep.stores.threads import check_space
from turnkeep.text import storable
from turnkeep.tracing import Operation
from turnkeep.turn.agent import AgentConfig, RequestOverhead, checked_system_prompt
from turnkeep.turn.runs import turn_inside
from turnkeep.turn.sdk import SdkTurn
from turnkeep.turn.turn import Turn

if TYPE_CHECKING:  # models and graphs take most of a second to import, and reading a memory needs neither
    from langchain_core.language_models import BaseChatModel


class Memory:
    """Safe to share between threads, and its database between processes.

    Args:
        url: A file's path, ":memory:" or a postgresql:// URL. Left out, `TURNKEEP_DB` or ~/.turnkeep/memory.db.
        embeddings: Any LangChain `Embeddings`, or None for keywords only. Left out, `EMBEDDING_MODEL` or a local model.
        vector_index: A Milvus URI or Milvus Lite file for the vectors. Left out, `TURNKEEP_VECTOR_INDEX` or `url`.
        keep_checkpoints: How many of a thread's checkpoints are kept. A turn writes one.
        thread_ttl: Forget a thread this long after its last message.
        fact_ttl: Forget a fact this long after it was last stated.
        checkpointer: Your own LangGraph checkpointer, in place of the database's.
        store: Your own LangGraph store, in place of the database's.
        purge_within: Rewrite a SQLite file once, this long after a forget, rather than before each one returns.
        memory_model: Reads what `add` and `turn` store for facts, and any backlog whose turn's model is gone.
        workers: The most background requests at once to the memory model, and to a hosted embedding model.
            With 0, this process leaves all background work to `flush` or `turnkeep work`.
        learn_within: How long a message may wait for others, so that the memory model reads them in one request.
    """

    def __init__(
        self,
        url: str | os.PathLike[str] | None = None,
        *,
        embeddings: Embeddings | EllipsisType | None = ...,
        vector_index: str | None = None,
        keep_checkpoints: int = 20,
        thread_ttl: timedelta | None = None,
        fact_ttl: timedelta | None = None,
        checkpointer: BaseCheckpointSaver[Any] | None = None,
        store: BaseStore | None = None,
        purge_within: timedelta | None = None,
        memory_model: BaseChatModel | None = None,
        workers: int = DEFAULT_WORKERS,
        learn_within: timedelta = timedelta(seconds=20),
    ) -> None:
        check_count(workers, "workers", least=0)
        if not isinstance(learn_within, timedelta) or learn_within < timedelta(0):
            raise UsageError("learn_within must be a timedelta that is not negative, such as timedelta(minutes=5)")
        check_count(keep_checkpoints, "keep_checkpoints", least=1)
        for name, ttl in (("thread_ttl", thread_ttl), ("fact_ttl", fact_ttl), ("purge_within", purge_within)):
            if ttl is not None and not (isinstance(ttl, timedelta) and ttl > timedelta(0)):
                raise UsageError(f"{name} must be a positive timedelta, such as timedelta(days=90)")
        self._services = Services(
            url,
            embeddings=embeddings,
            vector_index=vector_index,
            keep_checkpoints=keep_checkpoints,
            thread_ttl=thread_ttl,
            fact_ttl=fact_ttl,
            checkpointer=checkpointer,
            store=store,
            purge_within=purge_within,
            memory_model=memory_model,
            workers=workers,
            learn_within=learn_within,
        )

    @property
    def checkpointer(self) -> BaseCheckpointSaver[Any]:
        return self._services.checkpointer

    @property
    def store(self) -> BaseStore:
        return self._services.store

    @staticmethod
    def namespace(user_id: str, kind: str) -> Namespace:
        """The store namespace of a user's items of one kind, such as "prefs". Any user id is safe here."""
        return user_namespace(checked_id(user_id, "user_id"), checked_id(kind, "kind"))

    def turn(
        self,
        user_id: str,
        thread_id: str,
        messages: Any,
        *,
        system_prompt: str | list[Any] = DEFAULT_SYSTEM_PROMPT,
        tools: Sequence[Any] = (),
        policy: Policy = DEFAULT_POLICY,
        memory_model: BaseChatModel | None = None,
        space: str | None = None,
        private: bool = False,
        format: Format = "openai",
    ) -> SdkTurn:
        """Begin a turn with no graph, in a `with` or `async with` block. Send its `.request`, and `.add` the replies.

        Args:
            messages: The user's text, or a list of messages in any SDK's shape.
            system_prompt: A text, or a list of text blocks, which may carry Claude's cache marks.
            tools: The schemas that you will send with the request, so that the budget counts them.
            memory_model: A LangChain chat model that writes summaries and reads facts. Left out, this `Memory`'s.
            format: Whose keyword arguments `.request` gives: "openai", "responses", "anthropic" or "gemini".
        """
        thread_id, services = checked_id(thread_id, "thread_id"), self._services
        check_flag(private, "private")
        place = {"space": checked_space(space), "private": private or None}
        options = {"user_id": checked_id(user_id, "user_id")} | {k: v for k, v in place.items() if v is not None}
        agent = AgentConfig(policy, services.memory_model if memory_model is None else memory_model, ())
        write, family = writer_for(format), MODEL_FAMILIES.get(format)
        prompt = (
            checked_blocks(system_prompt) if isinstance(system_prompt, list) else checked_system_prompt(system_prompt)
        )
        overhead = RequestOverhead(None, prompt, checked_schemas(tools), family=family)
        agent.plan(policy, overhead)  # a budget that cannot work is refused now

        def new_turn() -> Turn:
            turn = turn_inside(services.new_turn, thread_id, options, {})
            turn.configure(agent, overhead)
            return turn

        return SdkTurn(new_turn, read_messages(messages), write)

    def add(
        self,
        user_id: str,
        thread_id: str,
        messages: Iterable[BaseMessage | Mapping[str, Any] | Any],
        *,
        extract: bool = True,
        space: str | None = None,
    ) -> int:
        """Append messages to a thread, all or none, and return how many had an id that was new to it.

        This `Memory`'s `memory_model` reads the user's messages for facts. With `extract=False` it is not sent them.
        """
        user_id, thread_id = checked_id(user_id, "user_id"), checked_id(thread_id, "thread_id")
        if not (checked := [with_files_read(message) for message in read_messages(messages)]):
            return 0
        self._services.expiry.expire_user(user_id)
        with self._services.db.transaction():
            self._services.threads.lock_user(user_id)
            thread = self._services.threads.claim(user_id, thread_id, checked_space(space))
            rows = self._services.writer.rows_for(thread, checked, from_turn=False)
            added = self._services.writer.append(thread, rows, DEFAULT if extract else PLAIN)
        self._services.backlog.wake(thread.partition)
        return len(added)

    def recall(
        self,
        user_id: str,
        query: str,
        *,
        max_tokens: int,
        now: datetime | None = None,
        thread_id: str | None = None,
        space: str | None = None,
    ) -> Recall:
        """Find the past messages and summaries that bear on a query, in one of the user's spaces or one thread."""
        check_count(max_tokens, "max_tokens", least=0)
        if not isinstance(query, str) or not isinstance(now, datetime | None):
            raise UsageError("query must be a string, and now a datetime or None")
        check_length(query, MAX_QUERY_CHARACTERS, "the query")
        partition, scope = self._services.catalog.partition(user_id, space), None
        if thread_id is not None:
            if not (thread := self._services.catalog.thread(user_id, thread_id)):
                return Recall()
            check_space(thread, checked_space(space))
            partition, scope = thread.partition, thread.key
        zone = self.store.get(self.namespace(user_id, "prefs"), "timezone")
        now = local_time(now, zone and zone.value.get("data"))
        with Operation("recall") as traced:
            found = self._services.recaller.recall(
                partition, storable(query), max_tokens=max_tokens, now=now, thread=scope
            )
            if traced.span.is_recording():
                traced.count({"turnkeep.hits": len(found.hits), "turnkeep.tokens.recalled": count_tokens(found.text)})
        return found

    def history(
        self, user_id: str, thread_id: str, *, limit: int | None = None, before: str | None = None
    ) -> list[BaseMessage]:
        """Read a thread's transcript, oldest first. Each time is in `additional_kwargs["created_at"]`.

        `limit` keeps only the latest messages. For the page before those, give the first one's id as `before`.
        """
        before = _checked_page(limit, before)
        thread = self._services.catalog.thread(user_id, thread_id)
        return self._services.reader.history(thread, limit, before) if thread else []

    def threads(
        self, user_id: str, *, limit: int | None = None, before: str | None = None, space: str | None = None
    ) -> list[Thread]:
        """List a space's threads, most recently used first. For the next page, give the last one's id as `before`."""
        before = _checked_page(limit, before)
        partition = self._services.catalog.partition(user_id)
        last = self._services.threads.find(str(user_id), before) if before else None
        if before and not last:
            raise UsageError(f"before is {before!r:.60}, and this user has no such thread: list again without it")
        return self._services.reader.threads(partition, space_or_default(space), limit, last) if partition else []

    def users(self, *, limit: int | None = None, before: str | None = None) -> list[User]:
        """List the users, most recently active first. For the next page, give the last one's id as `before`."""
        before = _checked_page(limit, before)
        return self._services.census.users(min(limit or END, END), before)

    def spaces(self, user_id: str) -> list[str]:
        """List the names of a user's spaces, in alphabetical order. The default space has no name, and is left out."""
        self._services.catalog.partition(user_id)
        return sorted(filter(None, self._services.threads.spaces(str(user_id))))

    def stats(self, user_id: str | None = None) -> Stats:
        """Count what a user has, and what is still to be done for them. With no user, count everyone's."""
        if user_id is None:
            return self._services.census.stats(None)
        user = self._services.catalog.partition(user_id)
        return self._services.census.stats(user) if user else Stats()

    def update_thread(
        self, user_id: str, thread_id: str, *, title: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Thread:
        """Set a thread's title, replace its metadata, or both. Its place in the list stays the same.

        None leaves a field as it is; `""` and `{}` clear it.
        """
        columns = {} if title is None else {"title": checked_title(title)}
        columns |= {} if metadata is None else {"metadata": checked_metadata(metadata)}
        found = self._services.catalog.thread(user_id, thread_id)
        with self._services.db.transaction():
            if not (thread := found and self._services.threads.locked(found.key)):
                raise UsageError(f"this user has no thread {thread_id!r:.60}: send or add a message to it first")
            return self._services.reader.describe(
                self._services.threads.update(thread, **columns) if columns else thread
            )

    def context(self, user_id: str, thread_id: str, message_id: str | None = None) -> TurnContext | None:
        """What the model was sent for a reply, by default the thread's latest. None if no turn made it."""
        thread = self._services.catalog.thread(user_id, thread_id)
        reply = None if message_id is None else checked_id(message_id, "message_id")
        return thread and self._services.reader.context(thread, reply)

    def facts(self, user_id: str, *, history: bool = False, space: str | None = None) -> list[Fact]:
        """List a space's current facts, oldest first; with `history`, the superseded ones too."""
        partition = self._services.catalog.partition(user_id, space)
        return self._services.learner.facts(partition, history=history) if partition else []

    def add_fact(
        self,
        user_id: str,
        text: str,
        *,
        replaces: str | None = None,
        space: str | None = None,
        kind: FactKind | None = None,
        valid_until: datetime | None = None,
    ) -> Fact:
        """State a fact directly. `replaces` is the id of a fact that it corrects, which becomes history.

        With no `kind`, it is in every prompt, as if the user had asked to have it remembered.
        """
        user_id, until = checked_id(user_id, "user_id"), checked_time(valid_until, "valid_until")
        fact = self._services.learner.add(user_id, space_or_default(space), text, replaces, kind, until)
        self._services.backlog.wake(self._services.catalog.partition(user_id, space))
        return fact

    def profile(self, user_id: str, *, space: str | None = None) -> str:
        """The preferences, profile, safety facts and instructions of a space, as the text that a model gets."""
        partition = self._services.catalog.partition(user_id, space)
        return self._services.finder.profile(str(user_id), partition, space_or_default(space))

    def learn(self, user_id: str, *, space: str | None = None, dry_run: bool = False) -> ReadingCost:
        """Have the `memory_model` read a space's messages that none has read, such as imported ones. `flush` waits.

        Returns an estimate of what that takes. `dry_run` gives only the estimate, and sends nothing.
        """
        services, partition = self._services, self._services.catalog.partition(user_id, space)
        if not (dry_run or services.memory_model):
            raise UsageError("there is no model to read with: open the database with Memory(memory_model=...)")
        cost = services.extraction.cost(partition) if partition else ReadingCost(0, 0, 0)
        if partition and not dry_run:
            services.extraction.read_all(partition)
            services.backlog.wake(partition)
        return cost

    def preferences(self, user_id: str) -> dict[str, Any]:
        self._services.catalog.partition(user_id)
        return preferences_in(self.store, self.namespace(user_id, "prefs"))

    def set_preference(self, user_id: str, key: str, value: Any) -> None:
        """Set a preference to any JSON value, or remove it with None."""
        user_id = checked_id(user_id, "user_id")
        self._services.learner.preferences.set(user_id, checked_id(key, "key"), value)
        if value is not None:
            self._services.threads.lock_user(user_id)  # so that `users` lists them

    @refusing_blank_targets
    def forget(
        self,
        user_id: str,
        *,
        text: str | None = None,
        fact_id: str | None = None,
        message_id: str | None = None,
        thread_id: str | None = None,
        everything: bool = False,
        dry_run: bool = False,
        space: str | None = None,
        related: bool = False,
    ) -> Erasure:
        """Erase one thing, from everywhere, and return what went. `dry_run` only reports it.

        Give `thread_id` as well as `message_id` where several threads use that id.
        `space` keeps the erasure to that space, and by itself erases the whole space.
        `related` also deletes the replies, tool results and notes that the result lists as related.
        """
        user_id = checked_id(user_id, "user_id")
        self._services.expiry.expire_user(user_id)
        named = (text, fact_id, message_id, thread_id, everything, checked_space(space))
        check_flag(related, "related")
        target = replace(target_of(self._services.threads, self._services.archive, user_id, *named), related=related)
        erasure = (
            self._services.eraser.preview(user_id, target) if dry_run else self._services.eraser.forget(user_id, target)
        )
        for partition in self._services.threads.partitions(user_id):
            self._services.backlog.wake(partition.key)
        return erasure

    def import_file(
        self,
        user_id: str,
        path: str | os.PathLike[str],
        *,
        space: str | None = None,
        progress: Callable[[int, int], None] | None = None,
        encoding: str | None = None,
    ) -> ImportReport:
        """Import a file or a folder of chats, such as ChatGPT's export, or restore turnkeep's own. Safe to repeat."""
        return self._services.importer.import_file(
            checked_id(user_id, "user_id"), Path(path), space=checked_space(space), progress=progress, encoding=encoding
        )

    def import_checkpoints(
        self, saver: BaseCheckpointSaver[Any], *, user_of: Callable[[str], object] | None = None
    ) -> ImportReport:
        """Import the threads of any LangGraph checkpointer. Safe to repeat.

        A thread goes to its authenticated user; else to `user_of(thread_id)`; else to the `user_id` of its checkpoints.
        """
        return self._services.importer.import_checkpoints(saver, user_of)

    def export(self, user_id: str, path: str | os.PathLike[str] | IO[str] | IO[bytes]) -> None:
        """Write all of a user's data as JSON Lines, which `import_file` restores, to a path or an open file."""
        if isinstance(path, str | os.PathLike):
            self._services.exporter.write_file(checked_id(user_id, "user_id"), Path(path))
        else:
            self._services.exporter.write(checked_id(user_id, "user_id"), path)

    def flush(self) -> bool:
        """Wait for the backlog. False if a model kept failing; that work stays owed, and is logged."""
        return self._services.flush()

    def close(self) -> None:
        """Release everything. What the backlog still owes is done by the next process."""
        self._services.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory({self._services.db.label!r})"


def services_of(memory: Memory) -> Services:
    """The services behind a `Memory`, from which a front end takes those that it needs."""
    if not isinstance(memory, Memory):
        raise UsageError(f"memory must be a turnkeep.Memory, not {type(memory).__name__}")
    return memory._services


def _checked_page(limit: int | None, before: str | None) -> str | None:
    """Check the arguments of a page, and return `before` as an id."""
    if limit is not None:
        check_count(limit, "limit", least=1)
    return None if before is None else checked_id(before, "before")
