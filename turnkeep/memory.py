"""`Memory`: everything that is remembered, for every user, in one database."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import IO, TYPE_CHECKING, Any, Self

from langchain_core.embeddings import Embeddings
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.store.base import BaseStore

from turnkeep.archive.backlog import Backlog
from turnkeep.archive.health import Health
from turnkeep.archive.late_indexing import LateIndexing
from turnkeep.archive.prepared_summary import SummaryPreparer
from turnkeep.archive.reader import ArchiveReader
from turnkeep.archive.reconcile import Reconciler
from turnkeep.archive.summarizer import Summarizer
from turnkeep.archive.writer import TranscriptWriter
from turnkeep.errors import UsageError
from turnkeep.forgetting.eraser import Eraser
from turnkeep.forgetting.expiry import Expiry
from turnkeep.forgetting.purge import Purger
from turnkeep.forgetting.redaction import PendingRedactions
from turnkeep.forgetting.targets import refusing_blank_targets, target_of
from turnkeep.learning.learner import Learner
from turnkeep.learning.preferences import local_time
from turnkeep.limits import (
    MAX_QUERY_CHARACTERS,
    check_count,
    check_length,
    checked_id,
    checked_metadata,
    checked_space,
    checked_title,
)
from turnkeep.messages import checked_messages
from turnkeep.models.embeddings import Embedder, open_embedder
from turnkeep.models.local_embeddings import LocalEmbedder
from turnkeep.policy import DEFAULT_POLICY, Policy
from turnkeep.prompt.assembly import DEFAULT_SYSTEM_PROMPT
from turnkeep.recall.embedding import VectorUpkeep
from turnkeep.recall.recaller import Recaller
from turnkeep.recall.terms import terms
from turnkeep.results import Erasure, Fact, ImportReport, Recall, Thread, TurnContext
from turnkeep.settings import Settings
from turnkeep.stores.archive import Archive
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.facts import Facts
from turnkeep.stores.keyvalue import KeyValueStore, Namespace, preferences_in, user_namespace
from turnkeep.stores.leases import Leases
from turnkeep.stores.milvus.vectors import MilvusVectors
from turnkeep.stores.opening import open_database, open_vectors
from turnkeep.stores.threads import StoredThread, Threads, check_space
from turnkeep.stores.vectors import VectorIndex
from turnkeep.text import storable
from turnkeep.transfer.export import Exporter
from turnkeep.transfer.importer import Importer
from turnkeep.transfer.restore import Restorer
from turnkeep.turn.agent import AgentConfig, RequestOverhead, checked_system_prompt
from turnkeep.turn.checkpointer import Checkpointer, owner_in_checkpoints
from turnkeep.turn.context import ContextFinder
from turnkeep.turn.sdk import SdkTurn, checked_schemas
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
    ) -> None:
        check_count(keep_checkpoints, "keep_checkpoints", least=1)
        for name, ttl in (("thread_ttl", thread_ttl), ("fact_ttl", fact_ttl), ("purge_within", purge_within)):
            if ttl is not None and not (isinstance(ttl, timedelta) and ttl > timedelta(0)):
                raise UsageError(f"{name} must be a positive timedelta, such as timedelta(days=90)")
        settings = Settings.load()
        self._db = db = open_database(settings.database if url is None else url)
        try:
            embedder = open_embedder(embeddings, settings)
            vectors = open_vectors(db, vector_index or settings.vector_index, embedder.space if embedder else None)
            self._build_archive(embedder, vectors, store, Checkpoints(db, keep_checkpoints, checkpointer))
            self._build_upkeep(thread_ttl, fact_ttl, purge_within)
            self._build_turns(keep_checkpoints, checkpointer)
            self._build_transfer()
        except BaseException:
            db.close()
            raise

    def _build_archive(
        self, embedder: Embedder | None, vectors: VectorIndex, store: BaseStore | None, checkpoints: Checkpoints
    ) -> None:
        db, self._checkpoints = self._db, checkpoints
        self._threads = threads = Threads(db, partial(owner_in_checkpoints, checkpoints))
        self._archive = archive = Archive(db)
        self._leases = Leases(db)
        self._store = store or KeyValueStore(db)
        self._embeds_elsewhere = not isinstance(embedder, LocalEmbedder | None)
        self._recaller = recaller = Recaller(db, embedder, vectors)
        self._vector_upkeep = VectorUpkeep(vectors) if isinstance(vectors, MilvusVectors) else None
        if self._vector_upkeep and embedder:
            self._vector_upkeep.try_now()
        self._learner = learner = Learner(db, self._store)
        self._writer = writer = TranscriptWriter(threads=threads, archive=archive, recaller=recaller, learner=learner)
        self._reader = ArchiveReader(threads=threads, archive=archive, writer=writer, learner=learner)
        self._health = Health(db=db, threads=threads, archive=archive, recaller=recaller, writer=writer)
        self._late_indexing = LateIndexing(
            db=db, threads=threads, archive=archive, writer=writer, recaller=recaller, learner=learner
        )

    def _build_upkeep(
        self, thread_ttl: timedelta | None, fact_ttl: timedelta | None, purge_within: timedelta | None
    ) -> None:
        self._purger = Purger(self._db, purge_within)
        self._pending = PendingRedactions(self._leases)
        self._eraser = Eraser(
            db=self._db,
            threads=self._threads,
            archive=self._archive,
            facts=Facts(self._db, terms),
            writer=self._writer,
            recaller=self._recaller,
            learner=self._learner,
            store=self._store,
            checkpoints=self._checkpoints,
            pending=self._pending,
            purger=self._purger,
            vector_upkeep=self._vector_upkeep,
        )
        self._expiry = Expiry(
            threads=self._threads, learner=self._learner, eraser=self._eraser, thread_ttl=thread_ttl, fact_ttl=fact_ttl
        )
        expiry = self._expiry if self._expiry.is_on else None
        self._summarizer = Summarizer(db=self._db, threads=self._threads, archive=self._archive, writer=self._writer)
        self._preparer = SummaryPreparer(
            db=self._db, threads=self._threads, leases=self._leases, summarizer=self._summarizer
        )
        jobs = (expiry, self._preparer, self._late_indexing, self._learner.job, self._vector_upkeep, self._recaller.job)
        self._backlog = Backlog((job for job in jobs if job), self._leases)

    def _build_turns(self, keep_checkpoints: int, foreign: BaseCheckpointSaver[Any] | None) -> None:
        db, threads, archive, writer = self._db, self._threads, self._archive, self._writer
        reconciler = Reconciler(threads=threads, archive=archive, writer=writer)
        self._checkpointer = Checkpointer(
            db,
            keep_checkpoints,
            foreign,
            threads=threads,
            writer=writer,
            reconciler=reconciler,
            eraser=self._eraser,
            pending=self._pending,
            expiry=self._expiry,
        )
        self._new_turn = partial(
            Turn,
            db=db,
            threads=threads,
            leases=self._leases,
            reconciler=reconciler,
            summarizer=self._summarizer,
            preparer=self._preparer,
            finder=ContextFinder(
                store=self._store, learner=self._learner, recaller=self._recaller, may_wait=self._embeds_elsewhere
            ),
            pending=self._pending,
            expiry=self._expiry,
            backlog=self._backlog,
        )

    def _build_transfer(self) -> None:
        db, threads, archive, store, learner = self._db, self._threads, self._archive, self._store, self._learner
        expire = self._expiry.expire_user
        self._exporter = Exporter(db=db, threads=threads, archive=archive, store=store, learner=learner, expire=expire)
        self._importer = Importer(
            db=db,
            threads=threads,
            archive=archive,
            leases=self._leases,
            writer=self._writer,
            late_indexing=self._late_indexing,
            restorer=Restorer(
                db=db, threads=threads, archive=archive, store=store, learner=learner, recaller=self._recaller
            ),
            expire=expire,
            wake=self._backlog.wake,
        )

    @property
    def checkpointer(self) -> BaseCheckpointSaver[Any]:
        return self._checkpointer

    @property
    def store(self) -> BaseStore:
        return self._store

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
        system_prompt: str = DEFAULT_SYSTEM_PROMPT,
        tools: Sequence[Any] = (),
        policy: Policy = DEFAULT_POLICY,
        memory_model: BaseChatModel | None = None,
        space: str | None = None,
        private: bool = False,
    ) -> SdkTurn:
        """Begin a turn with no graph, in a `with` or `async with` block. Send its `.messages`, and `.add` the replies.

        Args:
            messages: The user's text, or a list of messages.
            tools: The schemas that you will send with the request, so that the budget counts them.
            memory_model: A LangChain chat model that writes summaries and extracts facts. With None, rules do both.
        """
        options = {"user_id": user_id, "space": space, "private": private}
        turn = self._new_turn(checked_id(thread_id, "thread_id"), options)
        agent = AgentConfig(self._learner, policy, memory_model, (), reads_added=False)
        turn.configure(agent, RequestOverhead(None, checked_system_prompt(system_prompt), checked_schemas(tools)))
        return SdkTurn(turn, checked_messages(messages))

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

        If a graph with a memory model was built on this `Memory`, that model reads the user's messages for facts.
        With `extract=False` they are not sent to it for that.
        """
        user_id, thread_id = checked_id(user_id, "user_id"), checked_id(thread_id, "thread_id")
        if not (checked := checked_messages(messages)):
            return 0
        self._expiry.expire_user(user_id)
        with self._db.transaction():
            self._threads.lock_user(user_id)
            thread = self._threads.claim(user_id, thread_id, checked_space(space))
            rows = self._writer.rows_for(thread, checked, from_turn=False)
            added = self._writer.append(thread, rows, extract=extract and self._learner.attached)
        self._backlog.wake(thread.owner)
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
        owner, scope = self._owner(user_id, space), None
        if thread_id is not None:
            if not (thread := self._thread(user_id, thread_id)):
                return Recall()
            check_space(thread, checked_space(space))
            owner, scope = thread.owner, thread.key
        zone = self.store.get(self.namespace(user_id, "prefs"), "timezone")
        now = local_time(now, zone and zone.value.get("data"))
        return self._recaller.recall(owner, storable(query), max_tokens=max_tokens, now=now, thread=scope)

    def history(
        self, user_id: str, thread_id: str, *, limit: int | None = None, before: str | None = None
    ) -> list[BaseMessage]:
        """Read a thread's transcript, oldest first. Each time is in `additional_kwargs["created_at"]`.

        `limit` keeps only the latest messages. For the page before those, give the first one's id as `before`.
        """
        before = _checked_page(limit, before)
        thread = self._thread(user_id, thread_id)
        return self._reader.history(thread, limit, before) if thread else []

    def threads(
        self, user_id: str, *, limit: int | None = None, before: str | None = None, space: str | None = None
    ) -> list[Thread]:
        """List a space's threads, most recently used first. For the next page, give the last one's id as `before`."""
        before = _checked_page(limit, before)
        owner = self._owner(user_id)
        last = self._threads.find(str(user_id), before) if before else None
        if before and not last:
            raise UsageError(f"before is {before!r:.60}, and this user has no such thread: list again without it")
        return self._reader.threads(owner, checked_space(space) or "", limit, last) if owner else []

    def update_thread(
        self, user_id: str, thread_id: str, *, title: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Thread:
        """Set a thread's title, replace its metadata, or both. Its place in the list stays the same.

        None leaves a field as it is; `""` and `{}` clear it.
        """
        columns = {} if title is None else {"title": checked_title(title)}
        columns |= {} if metadata is None else {"metadata": checked_metadata(metadata)}
        found = self._thread(user_id, thread_id)
        with self._db.transaction():
            if not (thread := found and self._threads.locked(found.key)):
                raise UsageError(f"this user has no thread {thread_id!r:.60}: send or add a message to it first")
            return self._reader.describe(self._threads.update(thread, **columns) if columns else thread)

    def context(self, user_id: str, thread_id: str, message_id: str | None = None) -> TurnContext | None:
        """What the model was sent for a reply, by default the thread's latest. None if no turn made it."""
        thread = self._thread(user_id, thread_id)
        reply = None if message_id is None else checked_id(message_id, "message_id")
        return thread and self._reader.context(thread, reply)

    def facts(self, user_id: str, *, history: bool = False, space: str | None = None) -> list[Fact]:
        """List a space's current facts, oldest first; with `history`, the superseded ones too."""
        owner = self._owner(user_id, space)
        return self._learner.facts(owner, history=history) if owner else []

    def add_fact(self, user_id: str, text: str, *, replaces: str | None = None, space: str | None = None) -> Fact:
        """State a fact directly. `replaces` is the id of a fact that it corrects, which becomes history."""
        return self._learner.add(
            checked_id(user_id, "user_id"), text, replaces=replaces, space=checked_space(space) or ""
        )

    def preferences(self, user_id: str) -> dict[str, Any]:
        self._owner(user_id)
        return preferences_in(self.store, self.namespace(user_id, "prefs"))

    def set_preference(self, user_id: str, key: str, value: Any) -> None:
        """Set a preference to any JSON value, or remove it with None."""
        self._learner.set_preference(checked_id(user_id, "user_id"), checked_id(key, "key"), value)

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
    ) -> Erasure:
        """Erase one thing, from everywhere, and return what went. `dry_run` only reports it.

        Give `thread_id` as well as `message_id` where several threads use that id.
        `space` keeps the erasure to that space, and by itself erases the whole space.
        """
        user_id = checked_id(user_id, "user_id")
        self._expiry.expire_user(user_id)
        named = (text, fact_id, message_id, thread_id, everything, checked_space(space))
        target = target_of(self._threads, self._archive, user_id, *named)
        erasure = self._eraser.preview(user_id, target) if dry_run else self._eraser.forget(user_id, target)
        for partition in self._threads.partitions(user_id):
            self._backlog.wake(partition.owner)
        return erasure

    def import_file(
        self,
        user_id: str,
        path: str | os.PathLike[str],
        *,
        progress: Callable[[int, int], None] | None = None,
        encoding: str | None = None,
    ) -> ImportReport:
        """Import a file of chats, such as ChatGPT's export, or restore turnkeep's own. Safe to repeat."""
        return self._importer.import_file(
            checked_id(user_id, "user_id"), Path(path), progress=progress, encoding=encoding
        )

    def import_checkpoints(
        self, saver: BaseCheckpointSaver[Any], *, user_of: Callable[[str], object] | None = None
    ) -> ImportReport:
        """Import the threads of any LangGraph checkpointer. Safe to repeat.

        A thread goes to the `user_id` of its checkpoints; failing that, to `user_of(thread_id)`.
        """
        return self._importer.import_checkpoints(saver, user_of)

    def export(self, user_id: str, path: str | os.PathLike[str] | IO[str] | IO[bytes]) -> None:
        """Write all of a user's data as JSON Lines, which `import_file` restores, to a path or an open file."""
        if isinstance(path, str | os.PathLike):
            self._exporter.write_file(checked_id(user_id, "user_id"), Path(path))
        else:
            self._exporter.write(checked_id(user_id, "user_id"), path)

    def flush(self) -> bool:
        """Wait for the backlog. False if a model kept failing; that work stays owed, and is logged."""
        return all([self._backlog.flush(), self._purger.flush()])

    def close(self) -> None:
        """Release everything. What the backlog still owes is done by the next process."""
        self._backlog.close()
        if self._vector_upkeep:
            self._vector_upkeep.close()
        self._purger.close()
        self._leases.close()
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory({self._db.label!r})"

    def _owner(self, user_id: str, space: str | None = None) -> int | None:
        """The key of a user's space, once whatever of theirs has expired is erased. Every read starts here."""
        self._expiry.expire_user(user_id := checked_id(user_id, "user_id"))
        return self._threads.owner(user_id, checked_space(space) or "")

    def _thread(self, user_id: str, thread_id: str) -> StoredThread | None:
        self._owner(user_id)
        return self._threads.find(checked_id(user_id, "user_id"), checked_id(thread_id, "thread_id"))


def checked_memory(memory: Memory) -> Memory:
    if not isinstance(memory, Memory):
        raise UsageError(f"memory must be a turnkeep.Memory, not {type(memory).__name__}")
    return memory


def _checked_page(limit: int | None, before: str | None) -> str | None:
    """Check the arguments of a page, and return `before` as an id."""
    if limit is not None:
        check_count(limit, "limit", least=1)
    return None if before is None else checked_id(before, "before")
