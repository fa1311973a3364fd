"""One erasure: from the archive, all that derives from it, the store, the checkpoints and turns in flight."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from langgraph.store.base import BaseStore

from turnkeep.archive.late_indexing import batches
from turnkeep.archive.writer import TranscriptWriter, with_calls
from turnkeep.forgetting.items import cut_from_item, items_of, text_of_item
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.forgetting.redaction import PendingRedactions, Redaction
from turnkeep.forgetting.redactor import Edits, Report, ThreadRedactor
from turnkeep.forgetting.related import PREFERENCES, RelatedFinder
from turnkeep.forgetting.steps import Steps
from turnkeep.forgetting.targets import Target, with_earlier_versions
from turnkeep.learning.learner import Learner
from turnkeep.recall.recaller import Recaller
from turnkeep.results import Erasure, Fact, RelatedMessage
from turnkeep.stores.archive import ERASED, FROM_MODELS, Archive, StoredMessage
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.facts import Statement
from turnkeep.stores.threads import RESERVED, StoredThread, Threads
from turnkeep.text import FORGOTTEN

Item = TypeVar("Item")

_PAGE = 50


class ForgetRun:
    """Whatever tells a resumed run what is left to do is erased last. It changes nothing unless something matches."""

    def __init__(
        self,
        user_id: str,
        target: Target,
        steps: Steps,
        *,
        threads: Threads,
        archive: Archive,
        writer: TranscriptWriter,
        recaller: Recaller,
        learner: Learner,
        store: BaseStore,
        checkpoints: Checkpoints,
        pending: PendingRedactions,
    ) -> None:
        self._user_id, self._steps, self._paced = user_id, steps, steps.paced
        self._threads, self._archive, self._recaller, self._store = threads, archive, recaller, store
        self._learner, self._statements = learner, learner.facts_store
        self._checkpoints, self._pending = checkpoints, pending
        self._text, self.report = target.matcher(), Report()
        self._redactor = ThreadRedactor(
            threads=threads,
            archive=archive,
            writer=writer,
            recaller=recaller,
            checkpoints=checkpoints,
            pending=pending,
            steps=steps,
            text=self._text,
            report=self.report,
        )
        self._plan(target)
        self._partitions = self._reached()
        if target.everything and target.only_space is not None:
            self._plan(self._contents_of_space())

    def erase_and_report(self) -> Erasure:
        facts, items = self._facts(), items_of(self._store, self._user_id)
        statements = self._statements.ids_in(self._partitions)
        self.erase()
        facts_left, items_left = self._facts(), items_of(self._store, self._user_id)
        for text in self._paced([*(it.text for it in facts_left.values()), *map(text_of_item, items_left.values())]):
            self.report.near_matches |= self._text.near_matches(text)
        values_left = {path: item.value for path, item in items_left.items()}
        # By its statements, since a fact that is merged with a repeat of itself loses its id but is not erased.
        kept = {statements[key] for key in statements.keys() & self._statements.ids_in(self._partitions).keys()}
        ended = {fact.id for fact in facts.values() if fact.superseded_at}
        return Erasure(
            messages=tuple(self.report.messages),
            facts=tuple(fact for fact in facts.values() if fact.id not in kept),
            preferences=tuple(item.key for path, item in sorted(items.items()) if values_left.get(path) != item.value),
            summaries=tuple(self.report.summaries),
            threads=tuple(self.report.threads),
            titles=tuple(self.report.titles),
            restored=tuple(fact for fact in facts_left.values() if fact.id in ended and not fact.superseded_at),
            near_matches=tuple(sorted(self.report.near_matches)),
            related=tuple(self.report.related),
        )

    def erase(self) -> None:
        if self._target.everything:
            self._erase_everything()
        elif self._text:
            self._erase_text()
        else:
            self._erase_named()

    def _plan(self, target: Target) -> None:
        self._target = target
        self._steps.plan(target)

    def _reached(self) -> list[int]:
        """The partitions that the target may lie in."""
        target = self._target
        keys = {*target.thread_keys, *(row.thread for row in self._messages(target.message_keys))}
        partitions = {thread.partition for thread in self._threads_with(keys)}
        if self._text or target.everything or target.fact_ids:
            known = self._threads.partitions(self._user_id, private=not target.fact_ids)
            partitions |= {each.key for each in known if target.only_space in (None, each.space)}
        return sorted(partitions)

    def _contents_of_space(self) -> Target:
        """Name a space's threads and facts, so that the preferences which they set are undone as well."""
        return replace(
            self._target,
            everything=False,
            thread_keys=[thread.key for thread in self._threads_in(self._partitions)],
            fact_ids=sorted(set(self._statements.ids_in(self._partitions).values())),
            emptied=[partition for partition in self._partitions if partition != self._steps.user],
        )

    def _erase_everything(self) -> None:
        for thread in self._threads_in(self._partitions):
            self._delete_thread(thread)
        for item in self._paced(items_of(self._store, self._user_id).values()):
            self._store.delete(item.namespace, item.key)
            self.report.changed = True
        for partition in self._paced(self._partitions):
            self._drop_partition(partition)

    def _erase_text(self) -> None:
        learner = self._learner
        for thread in self._threads_in(self._partitions):
            self._redactor.redact(thread, Edits(), Redaction())
        for keys in self._pages(sorted(self._statements.ids_in(self._partitions))):
            learner.erase_from_facts(self._statements.by_keys(keys), self._matches)
        for partition in self._paced(self._partitions):
            learner.profiles.delete([it for it in learner.profiles.everything(partition) if self._matches(it.text)])
        for changes in self._pages(learner.changes.everything(self._partitions[0]) if self._partitions else []):
            learner.erase_from_preferences(self._user_id, changes, self._matches)
        for item in self._paced(items_of(self._store, self._user_id).values()):
            self.report.changed |= cut_from_item(self._store, item, self._text)

    def _matches(self, learned: str) -> bool:
        self.report.changed |= (is_found := bool(self._text.found_in(learned)))
        return is_found

    def _erase_named(self) -> None:
        """Erase the threads, messages and facts that the target names, and what only they taught."""
        stated = self._stated()
        if self._target.rare is None and not self._target.expired:
            self._follow(stated)
        target = self._target
        rare = Redaction.from_hashed(target.rare) if target.rare else Redaction()
        for thread in self._threads_with(target.thread_keys):
            self._delete_thread(thread)
        edits = self._edits(stated)
        for thread in self._threads_with(edits):
            for keys in self._pages(sorted(edits[thread.key].erased)):
                self._learner.unlearn(thread, keys)
            self._redactor.redact(thread, edits[thread.key], rare)
        for some in self._pages(stated):
            self._learner.delete(some, keeps_endings=target.expired)
            self._cut_from_other_quotations(some)
            self.report.changed = True
        for partition in self._paced(target.emptied):
            self._drop_partition(partition)

    def _stated(self) -> list[Statement]:
        named = set(self._target.fact_ids)
        ids = self._statements.ids_in(self._partitions) if named else {}
        keys = sorted(key for key, fact_id in ids.items() if fact_id in named)
        return [row for some in self._pages(keys) for row in self._statements.by_keys(some)]

    def _edits(self, stated: Sequence[Statement]) -> dict[int, Edits]:
        """By thread."""
        edits: dict[int, Edits] = defaultdict(Edits)
        for row in self._messages(self._target.message_keys):
            edits[row.thread].erased.add(row.key)
        for row in self._messages(self._target.hidden_keys):
            edits[row.thread].hidden[row.key] = FROM_MODELS
        for _, row, quote in self._quotes(self._paced(stated)):
            edits[row.thread].quotes[row.key].append(quote)
        return edits

    def _quotes(self, stated: Iterable[Statement]) -> Iterator[tuple[Statement, StoredMessage, str]]:
        """The words that stated some facts, and each message that is to lose them. Expiry changes no message."""
        for statement in () if self._target.expired else stated:
            quote = statement.quote if statement.quote not in ("", FORGOTTEN) else statement.text
            said = self._archive.by_keys(filter(None, [statement.message]))
            yield from ((statement, row, quote) for row in with_earlier_versions(self._archive, said))

    def _cut_from_other_quotations(self, stated: Sequence[Statement]) -> None:
        for _, row, quote in self._quotes(stated):
            for other in self._statements.made_in([row.key]):
                is_inside = other.quote and other.quote in quote
                self._statements.requote(other, FORGOTTEN if is_inside else TextMatcher([quote]).cut_from(other.quote))

    def _follow(self, stated: Sequence[Statement]) -> None:
        """List what is related to the facts and messages that go, and plan to hide it or delete it."""
        target, finder = self._target, RelatedFinder(self._archive, self._partitions, self._paced)
        messages, statements = finder.find(self._tell(finder, stated), set(target.thread_keys))
        self._list_related(messages, statements)
        # Deleting a conversation is housekeeping, where naming a fact or a message is about what it said.
        rare = finder.rare if (hides := target.related or not (target.thread_keys or target.emptied)) else set()
        for thread in self._threads_in(finder.partitions if rare else ()):
            self._pending.add(thread.id, Redaction(), rare)  # a running turn has yet to record what it was shown
        if target.related:
            rows = (row for row in with_earlier_versions(self._archive, self._paced(messages)) if row.status != ERASED)
            target = replace(target, message_keys=[*target.message_keys, *(row.key for row in rows)])
            self._learner.delete(statements)
        elif hides:
            target = replace(target, hidden_keys=[row.key for row in messages])
            self._learner.withhold(statements)
        self._plan(replace(target, rare=Redaction().hashed(rare)))

    def _tell(self, finder: RelatedFinder, stated: Sequence[Statement]) -> list[Statement]:
        """Tell the finder all that goes, and return the statements that stay."""
        target, keys = self._target, set()
        for statement, row, quote in self._quotes(self._paced(stated)):
            finder.add_message(row, f"{statement.text}\n{quote}")
        whole = (row for key in self._paced(target.thread_keys) for row in self._archive.everything(key))
        for row in self._paced(chain(self._messages(target.message_keys), whole)):
            with self._steps.reading([row]):
                finder.add_message(row, with_calls(row))
            keys.add(row.key)
        if values := self._learner.preferences_set_in(sorted(keys)):  # they are shown in every space
            finder.partitions |= {each.key for each in self._threads.partitions(self._user_id, private=False)}
        for value in values:
            finder.add(PREFERENCES, str(value))
        known = [row for each in self._paced(finder.partitions) for row in self._statements.everything(each)]
        named = {row.fact_id for row in stated}
        staying = {row.fact_id for row in known if row.message not in keys} - named
        for each in self._paced(row for row in known if row.fact_id not in staying):
            finder.add(("fact", each.fact_id), each.text if each.fact_id in named else f"{each.text}\n{each.quote}")
        return [row for row in known if row.fact_id in staying and row.message not in keys]

    def _list_related(self, messages: Sequence[StoredMessage], statements: Sequence[Statement]) -> None:
        cited = {row.key: row for row in self._messages([row.message for row in statements if row.message])}
        ids = {thread.key: thread.id for thread in self._threads_with(it.thread for it in (*messages, *cited.values()))}
        self.report.related += [RelatedMessage(ids[row.thread], row.id, with_calls(row).strip()) for row in messages]
        for each in statements:
            if source := cited.get(each.message or 0):
                self.report.related.append(RelatedMessage(ids[source.thread], source.id, each.text, each.fact_id))

    def _delete_thread(self, thread: StoredThread) -> None:
        target = self._target
        for rows in self._paced(batches(self._archive.everything(thread.key, page=_PAGE))):
            if target.expired:
                self._learner.outlive(rows, all_facts=target.keeps_facts)
            self._learner.unlearn(thread, keys := [row.key for row in rows])
            self._recaller.drop_messages(thread.partition, keys, expired=target.expired)
            self._archive.delete(keys)
            self.report.add_deleted(thread, rows)
        self._recaller.drop_thread(thread.partition, thread.key, expired=target.expired)
        self._threads.forget(thread.key)
        self._pending.add(thread.id, None)
        self._checkpoints.clear(thread.id)
        self.report.reindexed.add(thread.partition)
        if thread.private:
            self._drop_partition(thread.partition)
        if target.expired:
            self._threads.reserve(thread)
        self.report.threads += [thread.id] if thread.updated_at != RESERVED else []
        self.report.changed = True

    def _drop_partition(self, partition: int) -> None:
        self._learner.drop_partition(partition)
        self._recaller.drop_partition(partition)
        if partition != self._steps.user:  # that row holds the plan
            self._threads.forget_partition(partition)
        self.report.reindexed.discard(partition)
        self.report.changed = True

    def _facts(self) -> dict[str, Fact]:
        facts = (fact for each in self._paced(self._partitions) for fact in self._learner.facts(each, history=True))
        return {fact.id: fact for fact in facts}

    def _threads_in(self, partitions: Iterable[int]) -> Iterator[StoredThread]:
        return self._paced(thread for each in self._paced(partitions) for thread in self._threads.in_partition(each))

    def _threads_with(self, keys: Iterable[int]) -> Iterator[StoredThread]:
        return (thread for key in self._paced(sorted(set(keys))) if (thread := self._threads.by_key(key)))

    def _messages(self, keys: Sequence[int]) -> Iterator[StoredMessage]:
        return (row for some in self._pages(sorted(keys)) for row in self._archive.by_keys(some))

    def _pages(self, items: Sequence[Item]) -> Iterator[Sequence[Item]]:
        return self._paced(items[start : start + _PAGE] for start in range(0, len(items), _PAGE))
