"""Forgetting: from the archive, all that derives from it, the store, the checkpoints and turns in flight."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore

from turnkeep.archive.diff import CURSOR
from turnkeep.archive.summary import without_extracts
from turnkeep.archive.writer import TranscriptWriter, is_original
from turnkeep.forgetting.echoes import redaction_for
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.forgetting.redaction import PendingRedactions, Redaction
from turnkeep.forgetting.targets import Target
from turnkeep.learning.learner import Learner
from turnkeep.recall.embedding import VectorUpkeep
from turnkeep.recall.recaller import Recaller
from turnkeep.results import ErasedMessage, Erasure
from turnkeep.stores.archive import ERASED, Archive, StoredMessage
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.database import Database
from turnkeep.stores.keyvalue import items_under, user_namespace
from turnkeep.stores.threads import StoredThread, Threads


class _RollBack(Exception):
    """Ends a dry run's transaction."""


@dataclass(frozen=True, kw_only=True)
class Eraser:
    db: Database
    threads: Threads
    archive: Archive
    writer: TranscriptWriter
    recaller: Recaller
    learner: Learner
    store: BaseStore
    checkpoints: Checkpoints
    pending: PendingRedactions
    vector_upkeep: VectorUpkeep | None

    def forget(self, user_id: str, target: Target) -> Erasure:
        """Erase, then purge, even if nothing matched: forgetting again finishes an interrupted call."""
        erasure = self.erase(user_id, target)
        self.purge()
        return erasure

    def erase(self, user_id: str, target: Target) -> Erasure:
        with self.db.transaction():
            return ForgetRun(self, user_id, target, dry_run=False).run()

    def purge(self) -> None:
        """Remove what erased rows leave behind: vectors in another index, and bytes in the file."""
        if self.vector_upkeep:  # a script that forgets and exits never runs its backlog
            self.vector_upkeep.try_now()
        self.db.purge()

    def preview(self, user_id: str, target: Target) -> Erasure:
        """Run the real erasure and roll it back. The store may not share the transaction, so a copy stands in."""
        store = InMemoryStore()
        for item in items_under(self.store, user_namespace(user_id)):
            store.put(item.namespace, item.key, item.value)
        on_the_copy = replace(self, store=store, learner=Learner(self.db, store))
        with suppress(_RollBack), self.db.transaction():
            erasure = ForgetRun(on_the_copy, user_id, target, dry_run=True).run()
            raise _RollBack
        return erasure


class ForgetRun:
    """One erasure, in one transaction."""

    def __init__(self, eraser: Eraser, user_id: str, target: Target, *, dry_run: bool) -> None:
        self._eraser, self._user_id, self._target, self._dry_run = eraser, user_id, target, dry_run
        self._owner = eraser.threads.lock_user(user_id)
        self._messages: list[ErasedMessage] = []
        self._summaries: list[str] = []

    def run(self) -> Erasure:
        eraser, owner, target, learner = self._eraser, self._owner, self._target, self._eraser.learner
        facts, items = learner.facts(owner, history=True), self._items()
        threads = eraser.threads.for_user(owner)
        whole = [thread for thread in threads if target.everything or thread.key in target.thread_keys]
        deleted = [row for thread in whole for row in eraser.archive.everything(thread.key)]
        deleted += eraser.archive.by_keys(target.message_keys)
        redaction = (
            Redaction()
            if target.everything
            else redaction_for(eraser.archive, learner, owner, threads, target, deleted)
        )
        paraphrased = {key for fact_id in target.fact_ids for key, _ in learner.sources(owner, fact_id)}

        source_threads = {row.thread for row in (*deleted, *eraser.archive.by_keys(paraphrased))}
        thread_ids = {thread.key: thread.id for thread in threads}
        self._messages += [ErasedMessage(thread_ids[row.thread], row.id, row.text, None) for row in deleted if row.role]
        learner.delete(owner, target.fact_ids)
        learner.unlearn(self._user_id, owner, [row.key for row in deleted])
        for thread in threads:
            if thread in whole:
                self._drop(thread)
            else:
                self._redact(thread, replace(redaction, is_source=thread.key in source_threads), paraphrased)
        if redaction.everywhere.texts:
            learner.erase_matching(self._user_id, owner, lambda text: bool(redaction.everywhere.found_in(text)))
        for item in self._items().values():
            self._redact_item(item, redaction.everywhere)
        eraser.threads.revise(owner)
        if target.everything:
            learner.drop_user(owner)
            eraser.recaller.drop_user(owner)
            eraser.threads.forget_user(owner)

        facts_left, items_left = {fact.id for fact in learner.facts(owner, history=True)}, self._items()
        return Erasure(
            messages=tuple(self._messages),
            facts=tuple(fact for fact in facts if fact.id not in facts_left),
            preferences=tuple(item.key for at, item in items.items() if _value(items_left.get(at)) != item.value),
            summaries=tuple(self._summaries),
            threads=tuple(thread.id for thread in whole),
        )

    def _items(self) -> dict[tuple[str, ...], Item]:
        return {
            (*item.namespace, item.key): item for item in items_under(self._eraser.store, user_namespace(self._user_id))
        }

    def _drop(self, thread: StoredThread) -> None:
        eraser = self._eraser
        eraser.recaller.drop_thread(thread.owner, thread.key)
        eraser.archive.delete_thread(thread.key)
        eraser.threads.forget(thread.key)
        eraser.pending.add(thread.id, None)
        if not self._dry_run:
            eraser.checkpoints.clear(thread.id)

    def _redact(self, thread: StoredThread, redaction: Redaction, paraphrased: set[int]) -> None:
        eraser, changed, erased_ids = self._eraser, [], set()
        summarised_before, summary_is_stale = max(thread.window_start, thread.model_summary_end), False
        summaries = [redaction.text(summary) for summary in (thread.summary, thread.model_summary)]
        for row in eraser.archive.everything(thread.key):
            goes_whole = row.key in self._target.message_keys
            summary_is_stale |= (goes_whole or row.key in paraphrased) and row.key < summarised_before
            if goes_whole:
                erased_ids.add(row.id)
                changed.append(row._replace(role="", name=None, created_at=0, text="", extra="", status=ERASED))
            elif redacted := _redacted(row, redaction):
                changed.append(redacted)
                summaries = [without_extracts(summary, row.text, redacted.text) for summary in summaries]
                self._messages.append(ErasedMessage(thread.id, row.id, row.text, redacted.text))
        for row in changed:
            eraser.archive.replace(row)
        if changed:
            eraser.recaller.drop_messages(thread.owner, [row.key for row in changed])
            eraser.recaller.index_messages(thread.owner, [row for row in changed if is_original(row)])

        if summary_is_stale and thread.summary:
            after = eraser.writer.discard_summary(thread)
        else:
            after = eraser.writer.set_summary(
                thread, summaries[0], settled=summaries[1], before=thread.model_summary_end
            )
        if after.summary != thread.summary:
            self._summaries.append(thread.id)

        if not self._dry_run:
            redaction = replace(redaction, message_ids=frozenset(erased_ids))
            new_summary = after.summary if changed else None
            eraser.checkpoints.rewrite(thread.id, partial(_redacted_checkpoint, redaction, new_summary))
            eraser.pending.add(thread.id, redaction)

    def _redact_item(self, item: Item, matcher: TextMatcher) -> None:
        named = self._target.everything or any(map(matcher.found_in, (*item.namespace[3:], item.key)))
        remainder = None if named else _remainder(item.value, matcher)
        if remainder is None:
            self._eraser.store.delete(item.namespace, item.key)
        elif remainder != item.value:
            self._eraser.store.put(item.namespace, item.key, remainder)


def _value(item: Item | None) -> dict[str, Any] | None:
    return item.value if item else None


def _redacted(row: StoredMessage, redaction: Redaction) -> StoredMessage | None:
    if row.status == ERASED or (redacted := redaction.message(message := row.to_message())) is message:
        return None
    new = StoredMessage.of(redacted, row.thread)
    return row._replace(name=new.name, text=new.text, extra=new.extra, redacted=1)


def _redacted_checkpoint(redaction: Redaction, summary: str | None, saved: CheckpointTuple) -> CheckpointTuple:
    values = redaction.state(saved.checkpoint["channel_values"])
    writes: Sequence[tuple[str, str, Any]] = saved.pending_writes or []
    if summary is not None:
        values = {**values, "summary": summary} if CURSOR in values and "summary" in values else values
        writes = [(task, channel, summary if channel == "summary" else value) for task, channel, value in writes]
    return saved._replace(
        checkpoint={**saved.checkpoint, "channel_values": values},
        pending_writes=[(task, channel, redaction.state(value)) for task, channel, value in writes],
    )


def _remainder(value: Any, matcher: TextMatcher) -> Any:
    """A stored value without the forgotten text; None if that was all it said."""
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key == "data" or not matcher.found_in(str(key))}
        left = {
            key: rest for key, item in kept.items() if (rest := _remainder(item, matcher)) is not None or item is None
        }
        return left if left or not value else None
    if isinstance(value, list):
        items = [rest for item in value if (rest := _remainder(item, matcher)) is not None or item is None]
        return items if items or not value else None
    if value is None or not matcher.found_in(str(value)):
        return value
    rest = matcher.cut_from(value) if isinstance(value, str) else ""
    return rest if len(re.findall(r"\w", rest)) > 3 else None
