"""Puts an export back. Nothing that is in the database already is lost."""

import json
from functools import partial
from itertools import islice
from typing import Any

from langgraph.store.base import BaseStore, PutOp

from turnkeep.learning.learner import Learner
from turnkeep.learning.records import LearnedRecords
from turnkeep.limits import checked_metadata
from turnkeep.recall.recaller import Recaller
from turnkeep.stores.archive import Archive, StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.keyvalue import user_namespace
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.transfer.matching import Rows
from turnkeep.transfer.readers.backup import Backup, MessageRecord, Shown, ThreadRecord
from turnkeep.transfer.readers.conversation import Place
from turnkeep.transfer.readers.spool import Spool, Spooled
from turnkeep.transfer.run import ImportRun

CHANGED_SINCE = "preference or item that is different here"

_RECORDS_A_STEP = 200


class Restorer:
    def __init__(
        self,
        *,
        db: Database,
        threads: Threads,
        archive: Archive,
        store: BaseStore,
        learner: Learner,
        records: LearnedRecords,
        recaller: Recaller,
    ) -> None:
        self._db, self._threads, self._archive, self._store = db, threads, archive, store
        self._learner, self._learned, self._recaller = learner, records, recaller

    def restore(self, run: ImportRun, backup: Backup) -> None:
        run.formats["turnkeep"] = None
        thread_ids = {
            record.id: self._restore_thread(run, record, backup.messages[record.id]) for record in backup.threads
        }
        fact_ids: dict[str, str] = {}
        if backup.items or backup.learned:
            with self._db.transaction():
                self._restore_items(run, backup, self._threads.lock_user(run.user_id))
                fact_ids = self._learned.load(run.user_id, (record.data for record in backup.learned), thread_ids)
        # Last, since a reply may have been shown any thread or fact.
        here = ((exported, self._threads.find(run.user_id, thread_id)) for exported, thread_id in thread_ids.items())
        keys, records = {exported: thread.key for exported, thread in here if thread}, iter(backup.shown)
        while step := list(islice(records, _RECORDS_A_STEP)):
            with self._db.transaction():
                self._threads.lock_user(run.user_id)
                for record in step:
                    if reply := self._key(thread := keys.get(record.thread_id, 0), record.message_id):
                        self._archive.record_context(reply, self._with_keys(record.data, thread, keys, fact_ids))

    def _with_keys(self, shown: Shown, thread: int, threads: dict[str, int], facts: dict[str, str]) -> dict[str, Any]:
        """Turn the ids in the record of a reply into this database's keys. Only the export's own threads are named."""
        hits = []
        for kind, thread_id, message_id, *rest in shown.hits:
            key = threads.get(thread_id, 0)
            if key := key if kind == "summary" else self._key(key, message_id):
                hits.append([kind, key, *rest])
        return shown.model_dump() | {
            "window_start": self._key(thread, shown.window_start),
            "facts": [facts.get(fact_id, fact_id) for fact_id in shown.facts],
            "hits": hits,
            "nested": [self._with_keys(each, thread, threads, facts) for each in shown.nested],
        }

    def _restore_thread(self, run: ImportRun, record: ThreadRecord, messages: Spooled[MessageRecord]) -> str:
        """Restore one thread, and return the id that it has here."""
        with Spool() as spool:
            rows: Rows = Spooled(spool)
            for message in messages:
                rows.append(_row(message))
            match = run.matcher.by_ids(record.id, rows, Place(record.space, record.private))
            thread_id = match.thread_id if match else run.matcher.free_id(record.id, plain=True)
            run.matcher.withhold(thread_id)
            run.count(thread_id, self._store_thread(run, thread_id, record, rows), len(rows))
        run.label(thread_id, **_labels(record))
        return thread_id

    def _store_thread(self, run: ImportRun, thread_id: str, record: ThreadRecord, rows: Rows) -> int:
        with self._db.transaction():
            self._threads.lock_user(run.user_id)
            before = self._threads.find(run.user_id, thread_id)
            has_messages = before and any(self._archive.everything(before.key, page=1))
            if has_messages and not rows:
                return 0  # nothing shows that they are one thread
            thread = run.merger.claim(run.user_id, thread_id, Place(record.space, record.private), learn=False)
            append = partial(run.append, thread, size=rows.size, learn=False)
            if has_messages:
                added = run.merger.merge(thread, rows, append)
                self._threads.update(thread, created_at=min(thread.created_at, record.created_at))  # not a stub's 0
                return added
            added = append(rows)
            thread = self._threads.update(
                thread,
                created_at=record.created_at,
                updated_at=record.updated_at,
                window_start=self._key_after(thread, record.window_after),
                instructions=self._key(thread.key, record.instructions),
                summary=record.summary,
                model_summary=record.settled_summary,
                model_summary_end=self._key_after(thread, record.settled_through),
                **{name: getattr(thread, name) or value for name, value in _labels(record).items()},
            )
            self._recaller.index_summary(thread)
        return added

    def _key(self, thread: int, message_id: str | None) -> int:
        """A message's key, or 0."""
        return row.key if message_id and (row := self._archive.find(thread, message_id)) else 0

    def _key_after(self, thread: StoredThread, message_id: str | None) -> int:
        key = self._key(thread.key, message_id)
        return key and next((later.key for later in self._archive.everything(thread.key, key + 1, page=1)), key + 1)

    def _restore_items(self, run: ImportRun, backup: Backup, partition: int) -> None:
        stated = {source.key for source in self._learner.preference_sources(partition)}
        for item in backup.items:
            namespace = user_namespace(run.user_id, *item.namespace)
            here = self._store.get(namespace, item.key, refresh_ttl=False)
            withdrawn = not here and item.namespace == ["prefs"] and item.key in stated
            if withdrawn or (here and here.value != item.value):
                run.skipped[CHANGED_SINCE] += 1
            elif not here:
                self._store.batch([PutOp(namespace, item.key, item.value)])


def _labels(record: ThreadRecord) -> dict[str, str]:
    return {"title": record.title, "metadata": checked_metadata(record.metadata)}


def _row(record: MessageRecord) -> StoredMessage:
    extra = json.dumps(record.extra, ensure_ascii=False, separators=(",", ":")) if record.extra else ""
    fields = record.model_dump(include={"id", "role", "name", "created_at", "text", "status", "hidden"})
    flags = {
        "from_turn": record.from_turn,
        "redacted": record.redacted,
        "unread": record.unread and record.role == "user",
    }
    return StoredMessage(0, 0, extra=extra, **fields, **{name: int(flag) for name, flag in flags.items()})  # type: ignore[arg-type]
