"""Forgetting: from the archive, all that derives from it, the store, the checkpoints and turns in flight."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from turnkeep.archive.writer import TranscriptWriter
from turnkeep.forgetting.echoes import EchoTracer, Trace
from turnkeep.forgetting.items import cut_from_item, items_of, text_of_item
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.forgetting.purge import Purger
from turnkeep.forgetting.redaction import PendingRedactions
from turnkeep.forgetting.redactor import Tally, ThreadRedactor
from turnkeep.forgetting.sources import PREFERENCES, Sources
from turnkeep.forgetting.targets import Target
from turnkeep.learning.learner import Learner
from turnkeep.recall.embedding import VectorUpkeep
from turnkeep.recall.recaller import Recaller
from turnkeep.results import Erasure, Fact
from turnkeep.stores.archive import Archive, StoredMessage
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.database import Database
from turnkeep.stores.facts import Facts
from turnkeep.stores.threads import StoredThread, Threads


class _RollBack(Exception):
    """Ends a dry run's transaction."""


@dataclass(frozen=True, kw_only=True)
class Eraser:
    db: Database
    threads: Threads
    archive: Archive
    facts: Facts
    writer: TranscriptWriter
    recaller: Recaller
    learner: Learner
    store: BaseStore
    checkpoints: Checkpoints
    pending: PendingRedactions
    purger: Purger
    vector_upkeep: VectorUpkeep | None

    def forget(self, user_id: str, target: Target) -> Erasure:
        """Erase the rows, then the vectors and bytes that they leave. Forgetting again finishes an interrupted call."""
        erasure = self.erase(user_id, target)
        if self.vector_upkeep:  # a script that forgets and exits never runs its backlog
            self.vector_upkeep.try_now()
        self.purger.settle()
        return erasure

    def erase(self, user_id: str, target: Target) -> Erasure:
        with self.db.transaction():
            return ForgetRun(self, user_id, target).run()

    def expire(self, user_id: str, target: Target) -> None:
        """Erase without a report, which would read all of the user's facts, and leave the bytes for later."""
        with self.db.transaction():
            ForgetRun(self, user_id, target).erase()
        self.purger.schedule()

    def preview(self, user_id: str, target: Target) -> Erasure:
        """Run the real erasure and roll it back. The store may not share the transaction, so a copy stands in."""
        store = InMemoryStore()
        for item in items_of(self.store, user_id).values():
            store.put(item.namespace, item.key, item.value)
        on_the_copy = replace(self, store=store, learner=Learner(self.db, store))
        with suppress(_RollBack), self.db.transaction():
            erasure = ForgetRun(on_the_copy, user_id, target, dry_run=True).run()
            raise _RollBack
        return erasure


class ForgetRun:
    """One erasure, in one transaction. It writes nothing unless something matches."""

    def __init__(self, eraser: Eraser, user_id: str, target: Target, *, dry_run: bool = False) -> None:
        self._eraser, self._user_id, self._target, self._dry_run = eraser, user_id, target, dry_run
        self._owner = eraser.threads.lock_known_user(user_id)
        self._partitions = self._reached()
        self._emptied: set[int] = set()
        """Partitions that go whole."""
        if target.everything and target.space is not None:
            self._target = self._contents_of_space()
        self._text = TextMatcher([target.text] if target.text else [])
        self._tally = Tally()
        self._redactor = ThreadRedactor(
            threads=eraser.threads,
            archive=eraser.archive,
            writer=eraser.writer,
            recaller=eraser.recaller,
            checkpoints=eraser.checkpoints,
            pending=eraser.pending,
            text=self._text,
            erased_keys=target.message_keys,
            dry_run=dry_run,
            tally=self._tally,
        )

    def run(self) -> Erasure:
        """Erase, and report what went."""
        store, user_id = self._eraser.store, self._user_id
        facts, statements, items = self._facts(), self._statements(), items_of(store, user_id)
        self.erase()
        facts_left, items_left = self._facts(), items_of(store, user_id)
        for text in (*(fact.text for fact in facts_left.values()), *map(text_of_item, items_left.values())):
            self._tally.near_matches |= self._text.near_matches(text)
        values_left = {path: item.value for path, item in items_left.items()}
        # By its statements, since a fact that is merged with a repeat of itself loses its id but is not erased.
        kept = {statements[key] for key in statements.keys() & self._statements().keys()}
        ended = {fact.id for fact in facts.values() if fact.superseded_at}
        return Erasure(
            messages=tuple(self._tally.messages),
            facts=tuple(fact for fact in facts.values() if fact.id not in kept),
            preferences=tuple(item.key for path, item in sorted(items.items()) if values_left.get(path) != item.value),
            summaries=tuple(self._tally.summaries),
            threads=tuple(self._tally.threads),
            titles=tuple(self._tally.titles),
            restored=tuple(fact for fact in facts_left.values() if fact.id in ended and not fact.superseded_at),
            near_matches=tuple(sorted(self._tally.near_matches)),
        )

    def erase(self) -> None:
        eraser, partition, target = self._eraser, self._owner, self._target
        for partition in self._partitions:
            (self._erase_partition if target.everything else self._erase_from_archive)(partition)
        for partition in self._emptied:
            eraser.learner.drop_partition(partition)
            eraser.recaller.drop_partition(partition)
            eraser.threads.forget_partition(partition)
            self._tally.changed = True
        if target.everything or self._text:
            self._erase_from_store()
        if self._tally.changed:
            eraser.purger.owe(expired=target.expired)
            if partition is not None:
                eraser.threads.revise(partition, threads_expired=target.expired and not target.fact_ids)

    def _reached(self) -> list[int]:
        """The partitions that the target may lie in."""
        threads, target = self._eraser.threads, self._target
        keys = {*target.thread_keys, *(row.thread for row in self._eraser.archive.by_keys(target.message_keys))}
        partitions = {thread.partition for key in keys if (thread := threads.by_key(key))}
        if target.text or target.everything or target.fact_ids:
            known = threads.partitions(self._user_id, private=not target.fact_ids)
            partitions |= {each.key for each in known if target.space in (None, each.space)}
        return sorted(partitions)

    def _contents_of_space(self) -> Target:
        """Name a space's threads and facts, so that the preferences which they set are undone as well."""
        self._emptied |= set(self._partitions) - {self._owner}
        threads = [
            thread.key for partition in self._partitions for thread in self._eraser.threads.in_partition(partition)
        ]
        return Target(thread_keys=threads, fact_ids=list(self._facts()))

    def _facts(self) -> dict[str, Fact]:
        facts = (fact for partition in self._partitions for fact in self._eraser.learner.facts(partition, history=True))
        return {fact.id: fact for fact in facts}

    def _statements(self) -> dict[int, str]:
        """The fact of each statement, by key."""
        return {
            row.key: row.fact_id for partition in self._partitions for row in self._eraser.facts.everything(partition)
        }

    def _erase_partition(self, partition: int) -> None:
        eraser = self._eraser
        self._emptied.add(partition)
        for thread in eraser.threads.in_partition(partition):
            self._tally.add_deleted(thread, eraser.archive.everything(thread.key))
            self._delete_thread(thread)

    def _erase_from_store(self) -> None:
        store = self._eraser.store
        for item in items_of(store, self._user_id).values():
            if self._target.everything:
                store.delete(item.namespace, item.key)
            self._tally.changed |= self._target.everything or cut_from_item(store, item, self._text)

    def _erase_from_archive(self, partition: int) -> None:
        eraser, target = self._eraser, self._target
        whole = [
            thread
            for key in target.thread_keys
            if (thread := eraser.threads.by_key(key)) and thread.partition == partition
        ]
        deleted = [row for thread in whole for row in eraser.archive.everything(thread.key)]
        deleted += eraser.archive.by_keys(target.message_keys)
        sources = Sources(eraser.archive, eraser.facts, target)
        sources.add_facts(partition)
        if not target.expired:
            sources.add_messages(deleted, self._preferences_set_by(partition, deleted))
        self._tally.changed |= bool(whole or deleted or sources.phrases)

        if target.fact_ids:
            eraser.learner.delete(partition, target.fact_ids)
        if deleted:
            eraser.learner.unlearn(self._user_id, partition, [row.key for row in deleted])
        for thread in whole:
            self._tally.add_deleted(thread, (row for row in deleted if row.thread == thread.key))
            eraser.recaller.drop_thread(partition, thread.key, expired=target.expired)
            self._delete_thread(thread)
        if target.expired:
            self._cut_expired_quotes(sources)
        else:
            self._cut_text_and_echoes(partition, sources)
        sources.requote_the_rest()
        if self._text:
            self._tally.changed |= self._erase_learned_text(partition)

    def _preferences_set_by(self, partition: int, rows: Sequence[StoredMessage]) -> list[object]:
        threads = {key: self._eraser.threads.by_key(key) for key in {row.thread for row in rows}}
        ids = {(thread.id, row.id) for row in rows if (thread := threads[row.thread])}
        sources = self._eraser.learner.preference_sources(partition) if ids else []
        return [source.value for source in sources if (source.thread_id, source.message_id) in ids]

    def _cut_expired_quotes(self, sources: Sources) -> None:
        for key in {row.thread for row in self._eraser.archive.by_keys(sources.quotes)}:
            if thread := self._eraser.threads.by_key(key):
                self._redactor.redact(thread, sources, Trace({}, {}, {}))

    def _cut_text_and_echoes(self, partition: int, sources: Sources) -> None:
        partitions = [partition]
        if PREFERENCES in sources.phrases:  # they are shown in every space
            partitions = [each.key for each in self._eraser.threads.partitions(self._user_id)]
        threads = [thread for each in partitions for thread in self._eraser.threads.in_partition(each)]
        sources.add_sentences(threads)
        # A note that was saved in a turn may itself be an echo, so it is no other origin of its words.
        statements = (row for each in partitions for row in self._eraser.facts.everything(each))
        notes = [row for row in statements if row.source == "assistant" and row.message]
        noted = {note.fact_id for note in notes}
        facts_left = (fact.text for fact in self._facts().values() if not self._text and fact.id not in noted)
        trace = EchoTracer(self._eraser.archive, sources, notes).trace(threads, facts_left)
        for note in trace.notes:
            self._eraser.learner.delete(note.partition, [note.fact_id])
        self._tally.near_matches |= set(trace.unlinked)
        source_threads = set(sources.threads.values())
        for thread in threads:
            is_reached = self._text or thread.key in source_threads or thread.key in trace.by_thread
            if is_reached or (trace.all and self._eraser.pending.is_running(thread.id)):
                self._redactor.redact(thread, sources, trace)

    def _erase_learned_text(self, partition: int) -> bool:
        """Whether any fact or history of a preference held the text."""
        found = []

        def matches(text: str) -> bool:
            found.append(bool(self._text.found_in(text)))
            return found[-1]

        self._eraser.learner.erase_matching(self._user_id, partition, matches)
        return any(found)

    def _delete_thread(self, thread: StoredThread) -> None:
        eraser = self._eraser
        self._tally.threads.append(thread.id)
        self._emptied |= {thread.partition} if thread.private else set()
        eraser.archive.delete_thread(thread.key)
        eraser.threads.forget(thread.key)
        eraser.pending.add(thread.id, None)
        if not self._dry_run:
            eraser.checkpoints.clear(thread.id)
        if self._target.expired:
            eraser.threads.reserve(thread)
