"""Forgetting: from the archive, all that derives from it, the store, the checkpoints and turns in flight."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from turnkeep.archive.writer import TranscriptWriter, with_calls
from turnkeep.forgetting.items import cut_from_item, items_of, text_of_item
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.forgetting.purge import Purger
from turnkeep.forgetting.redaction import PendingRedactions
from turnkeep.forgetting.redactor import Edits, Report, ThreadRedactor
from turnkeep.forgetting.related import PREFERENCES, RelatedFinder
from turnkeep.forgetting.targets import Target, with_earlier_versions
from turnkeep.learning.learner import Learner
from turnkeep.recall.embedding import VectorUpkeep
from turnkeep.recall.recaller import Recaller
from turnkeep.results import Erasure, Fact, RelatedMessage
from turnkeep.stores.archive import ERASED, FROM_MODELS, Archive, StoredMessage
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.database import Database
from turnkeep.stores.facts import Facts, Statement
from turnkeep.stores.threads import RESERVED, StoredThread, Threads
from turnkeep.text import FORGOTTEN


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
        on_the_copy = replace(self, store=store, learner=Learner(self.db, store, self.recaller))
        with suppress(_RollBack), self.db.transaction():
            erasure = ForgetRun(on_the_copy, user_id, target, dry_run=True).run()
            raise _RollBack
        return erasure


class ForgetRun:
    """One erasure, in one transaction. It writes nothing unless something matches."""

    def __init__(self, eraser: Eraser, user_id: str, target: Target, *, dry_run: bool = False) -> None:
        self._eraser, self._user_id, self._target, self._dry_run = eraser, user_id, target, dry_run
        self._default_space = eraser.threads.lock_known_user(user_id)
        self._partitions = self._reached()
        self._emptied: set[int] = set()
        """Partitions that go whole."""
        if target.everything and target.only_space is not None:
            self._target = self._contents_of_space()
        self._text = TextMatcher([target.text] if target.text else [])
        self._report = Report()
        self._edits: dict[int, Edits] = defaultdict(Edits)
        """By thread."""
        self._redactor = ThreadRedactor(
            threads=eraser.threads,
            archive=eraser.archive,
            writer=eraser.writer,
            recaller=eraser.recaller,
            checkpoints=eraser.checkpoints,
            pending=eraser.pending,
            text=self._text,
            dry_run=dry_run,
            report=self._report,
        )

    def run(self) -> Erasure:
        """Erase, and report what went."""
        store, user_id = self._eraser.store, self._user_id
        facts, statements, items = self._facts(), self._statements(), items_of(store, user_id)
        self.erase()
        facts_left, items_left = self._facts(), items_of(store, user_id)
        for text in (*(fact.text for fact in facts_left.values()), *map(text_of_item, items_left.values())):
            self._report.near_matches |= self._text.near_matches(text)
        values_left = {path: item.value for path, item in items_left.items()}
        # By its statements, since a fact that is merged with a repeat of itself loses its id but is not erased.
        kept = {statements[key] for key in statements.keys() & self._statements().keys()}
        ended = {fact.id for fact in facts.values() if fact.superseded_at}
        return Erasure(
            messages=tuple(self._report.messages),
            facts=tuple(fact for fact in facts.values() if fact.id not in kept),
            preferences=tuple(item.key for path, item in sorted(items.items()) if values_left.get(path) != item.value),
            summaries=tuple(self._report.summaries),
            threads=tuple(self._report.threads),
            titles=tuple(self._report.titles),
            restored=tuple(fact for fact in facts_left.values() if fact.id in ended and not fact.superseded_at),
            near_matches=tuple(sorted(self._report.near_matches)),
            related=tuple(self._report.related),
        )

    def erase(self) -> None:
        eraser, partition, target = self._eraser, self._default_space, self._target
        if target.everything:
            for partition in self._partitions:
                self._erase_partition(partition)
        elif self._text:
            self._erase_text()
        else:
            self._erase_named()
        for partition in self._emptied:
            eraser.learner.drop_partition(partition)
            eraser.recaller.drop_partition(partition)
            eraser.threads.forget_partition(partition)
            self._report.changed = True
        if target.everything or self._text:
            self._erase_from_store()
        if self._report.changed:
            eraser.purger.owe(may_wait=target.expired)
            if partition is not None:
                eraser.threads.revise(partition, threads_expired=target.expired and not target.fact_ids)

    def _reached(self) -> list[int]:
        """The partitions that the target may lie in."""
        threads, target = self._eraser.threads, self._target
        keys = {*target.thread_keys, *(row.thread for row in self._eraser.archive.by_keys(target.message_keys))}
        partitions = {thread.partition for key in keys if (thread := threads.by_key(key))}
        if target.text or target.everything or target.fact_ids:
            known = threads.partitions(self._user_id, private=not target.fact_ids)
            partitions |= {each.key for each in known if target.only_space in (None, each.space)}
        return sorted(partitions)

    def _contents_of_space(self) -> Target:
        """Name a space's threads and facts, so that the preferences which they set are undone as well."""
        self._emptied |= set(self._partitions) - {self._default_space}
        threads = [
            thread.key for partition in self._partitions for thread in self._eraser.threads.in_partition(partition)
        ]
        return Target(thread_keys=threads, fact_ids=list(self._facts()), related=self._target.related)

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
            self._report.add_deleted(thread, eraser.archive.everything(thread.key))
            self._delete_thread(thread)

    def _erase_from_store(self) -> None:
        store = self._eraser.store
        for item in items_of(store, self._user_id).values():
            if self._target.everything:
                store.delete(item.namespace, item.key)
            self._report.changed |= self._target.everything or cut_from_item(store, item, self._text)

    def _erase_text(self) -> None:
        for partition in self._partitions:
            for thread in self._eraser.threads.in_partition(partition):
                self._redactor.redact(thread, Edits())
            self._report.changed |= self._erase_learned_text(partition)

    def _erase_named(self) -> None:
        """Erase the threads, messages and facts that the target names, and what only they taught."""
        eraser, target = self._eraser, self._target
        whole = {thread: list(eraser.archive.everything(thread.key)) for thread in self._threads(target.thread_keys)}
        messages = eraser.archive.by_keys(target.message_keys)
        stated = [row for each in self._partitions for id in target.fact_ids for row in eraser.facts.stating(each, id)]
        self._report.changed |= bool(whole or messages or stated)
        finder = RelatedFinder(eraser.archive, self._partitions)
        if not target.expired:
            self._cut_quotes(stated, finder)
            messages += self._follow(finder, [*messages, *chain(*whole.values())], stated)
        rare = finder.rare if self._hides_related and not target.expired else set()
        for row in messages:
            self._edits[row.thread].erased.add(row.key)
        eraser.learner.delete(stated, keeps_endings=target.expired)
        for thread, rows in whole.items():
            if target.expired:
                eraser.learner.outlive(rows, all_facts=target.keeps_facts)
            eraser.learner.unlearn(thread, [row.key for row in rows])
            self._report.add_deleted(thread, rows)
            eraser.recaller.drop_thread(thread.partition, thread.key, expired=target.expired)
            self._delete_thread(thread)
        # A turn that is running has yet to record what it was shown.
        threads = (thread for each in finder.partitions if rare for thread in eraser.threads.in_partition(each))
        running = [thread.key for thread in threads if eraser.pending.is_running(thread.id)]
        for thread in self._threads({*self._edits, *running}):
            eraser.learner.unlearn(thread, sorted(self._edits[thread.key].erased))
            self._redactor.redact(thread, self._edits[thread.key], rare)

    @property
    def _hides_related(self) -> bool:
        """Deleting a conversation is housekeeping, where naming a fact or a message is about what it said."""
        return self._target.related or not (self._target.thread_keys or self._emptied)

    def _cut_quotes(self, stated: Sequence[Statement], finder: RelatedFinder) -> None:
        """Have the words that stated some facts cut from their messages, and from other facts' quotations."""
        archive, facts = self._eraser.archive, self._eraser.facts
        for statement in stated:
            quote = statement.quote if statement.quote not in ("", FORGOTTEN) else statement.text
            for row in with_earlier_versions(archive, archive.by_keys(filter(None, [statement.message]))):
                finder.add_message(row, f"{statement.text}\n{quote}")
                self._edits[row.thread].quotes[row.key].append(quote)
                for other in facts.made_in([row.key]):
                    left = (
                        FORGOTTEN
                        if other.quote and other.quote in quote
                        else TextMatcher([quote]).cut_from(other.quote)
                    )
                    facts.requote(other, left)

    def _follow(
        self, finder: RelatedFinder, deleted: Sequence[StoredMessage], stated: Sequence[Statement]
    ) -> list[StoredMessage]:
        """List what is related to the facts and messages that go, and hide it. Returns the messages to delete too."""
        eraser, keys = self._eraser, {row.key for row in deleted}
        for row in deleted:
            finder.add_message(row, with_calls(row))
        for value in eraser.learner.preferences_set_in(sorted(keys)):  # they are shown in every space
            finder.add(PREFERENCES, str(value))
            finder.partitions |= {each.key for each in eraser.threads.partitions(self._user_id, private=False)}
        known = [row for each in finder.partitions for row in eraser.facts.everything(each)]
        staying = {row.fact_id for row in known if row.message not in keys} - {row.fact_id for row in stated}
        for each in known:
            if each.fact_id not in staying:
                finder.add(("fact", each.fact_id), f"{each.text}\n{each.quote}")
        left = [row for row in known if row.fact_id in staying and row.message not in keys]
        messages, statements = finder.find(left, self._target.thread_keys)

        cited = {row.key: row for row in eraser.archive.by_keys(row.message for row in statements if row.message)}
        ids = {thread.key: thread.id for thread in self._threads(row.thread for row in (*messages, *cited.values()))}
        self._report.related += [RelatedMessage(ids[row.thread], row.id, with_calls(row).strip()) for row in messages]
        for each in statements:
            if source := cited.get(each.message or 0):
                self._report.related.append(RelatedMessage(ids[source.thread], source.id, each.text, each.fact_id))
        if self._target.related:
            eraser.learner.delete(statements)
            return [row for row in with_earlier_versions(eraser.archive, messages) if row.status != ERASED]
        if self._hides_related:
            eraser.learner.withhold(statements)
            for row in messages:
                self._edits[row.thread].hidden[row.key] = FROM_MODELS
        return []

    def _threads(self, keys: Iterable[int]) -> list[StoredThread]:
        return [thread for key in sorted(set(keys)) if (thread := self._eraser.threads.by_key(key))]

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
        self._report.threads += [thread.id] if thread.updated_at != RESERVED else []
        self._emptied |= {thread.partition} if thread.private else set()
        eraser.archive.delete_thread(thread.key)
        eraser.threads.forget(thread.key)
        eraser.pending.add(thread.id, None)
        if not self._dry_run:
            eraser.checkpoints.clear(thread.id)
        if self._target.expired:
            eraser.threads.reserve(thread)
