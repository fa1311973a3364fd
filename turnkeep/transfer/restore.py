"""Puts an export back. It only adds: whatever is in the database already stays as it is."""

import json

from langgraph.store.base import PutOp

from turnkeep.parts import Parts
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.keyvalue import user_namespace
from turnkeep.stores.threads import StoredThread
from turnkeep.transfer.importer import Importer
from turnkeep.transfer.matching import Rows
from turnkeep.transfer.readers.backup import Backup, MessageRecord, ThreadRecord
from turnkeep.transfer.readers.spool import Spool, Spooled

CHANGED_SINCE = "preference or item that is different here"


def restore(intake: Importer, backup: Backup) -> None:
    intake.formats["turnkeep"] = None
    thread_ids = {record.id: _restore_thread(intake, record, backup.messages[record.id]) for record in backup.threads}
    if not backup.items and not backup.learned:
        return
    with intake.parts.db.transaction():
        _restore_items(intake, backup, intake.parts.threads.lock_user(intake.user_id))
        learned = (record.data for record in backup.learned)
        moved = ({**data, "thread_id": thread_ids.get(str(data.get("thread_id")))} for data in learned)
        intake.parts.learner.load(intake.user_id, moved)


def _restore_thread(intake: Importer, record: ThreadRecord, messages: Spooled[MessageRecord]) -> str:
    """Returns the id that the thread has here."""
    with Spool() as spool:
        rows: Rows = Spooled(spool)
        for message in messages:
            rows.append(_row(message))
        match = intake.placement.by_ids(record.id, rows)
        thread_id = match.thread_id if match else intake.placement.free_id(record.id, plain=True)
        intake.placement.withhold(thread_id)
        added = 0 if match and match.shared == len(rows) else _store(intake, thread_id, record, rows)
        intake.count(thread_id, added, len(rows))
    return thread_id


def _store(intake: Importer, thread_id: str, record: ThreadRecord, rows: Rows) -> int:
    parts = intake.parts
    with parts.db.transaction():
        parts.threads.lock_user(intake.user_id)
        before = parts.threads.find(intake.user_id, thread_id)
        thread = before or parts.threads.claim(intake.user_id, thread_id)
        added = intake.append(thread, rows, rows.size, learn=False)
        if before:
            parts.threads.update(thread, created_at=min(before.created_at, record.created_at))  # not an erased row's 0
            return added
        instructions = parts.archive.find(thread.key, record.instructions) if record.instructions else None
        thread = parts.threads.update(
            thread,
            created_at=record.created_at,
            updated_at=record.updated_at,
            window_start=_key_after(parts, thread, record.window_after),
            instructions=instructions.key if instructions else 0,
            summary=record.summary,
            model_summary=record.settled_summary,
            model_summary_end=_key_after(parts, thread, record.settled_through),
        )
        parts.recaller.index_summary(thread)
    return added


def _key_after(parts: Parts, thread: StoredThread, message_id: str | None) -> int:
    if not (message_id and (row := parts.archive.find(thread.key, message_id))):
        return 0
    return next((later.key for later in parts.archive.everything(thread.key, row.key + 1)), row.key + 1)


def _row(record: MessageRecord) -> StoredMessage:
    extra = json.dumps(record.extra, ensure_ascii=False, separators=(",", ":")) if record.extra else ""
    fields = record.model_dump(include={"id", "role", "name", "created_at", "text", "status"})
    return StoredMessage(0, 0, extra=extra, from_turn=int(record.from_turn), redacted=int(record.redacted), **fields)


def _restore_items(intake: Importer, backup: Backup, owner: int) -> None:
    store = intake.parts.store
    stated = {source.key for source in intake.parts.learner.preference_sources(owner)}
    for item in backup.items:
        namespace = user_namespace(intake.user_id, *item.namespace)
        here = store.get(namespace, item.key, refresh_ttl=False)
        withdrawn = not here and item.namespace == ["prefs"] and item.key in stated
        if withdrawn or (here and here.value != item.value):
            intake.skipped[CHANGED_SINCE] += 1
        elif not here:
            store.batch([PutOp(namespace, item.key, item.value)])
