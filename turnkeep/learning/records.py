"""What was learned about a user, as records for export and import. They name messages by id, not by key."""

from collections.abc import Iterable, Iterator
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.stores.archive import ACTIVE, END, Archive
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import ExtractionQueue
from turnkeep.stores.facts import Facts, Statement
from turnkeep.stores.preferences import Change, PreferenceChanges
from turnkeep.stores.threads import Threads
from turnkeep.text import storable

Record = dict[str, Any]

_FIELDS: dict[str, dict[str, type | tuple[type, ...]]] = {
    "statement": {
        "stated_at": (int, float),
        "text": str,
        "quote": str,
        "fact_id": str,
        "slot": str,
        "value": str,
        "negated": int,
        "adds": int,
        "weight": int,
        "replaces": (str, type(None)),
    },
    "preference": {"stated_at": (int, float), "text": str, "quote": str, "name": str, "part": str, "value": object},
    "unread": {},
}
_FIRST_SECOND, _LAST_SECOND = -62_104_147_200, 253_370_851_200  # the years that a message may have


def dump(db: Database, facts: Facts, preferences: PreferenceChanges, owner: int) -> Iterator[Record]:
    unread = ExtractionQueue(db).front(owner, END)
    tables: dict[str, Iterable[Any]] = {
        "statement": facts.everything(owner),
        "preference": preferences.everything(owner),
        "unread": unread,
    }
    for kind, rows in tables.items():
        for row in rows:
            thread_id, message_id = _message_ids(db, row.message)
            fields = {name: getattr(row, name) for name in _FIELDS[kind]}
            yield {"kind": kind, "thread_id": thread_id, "message_id": message_id, **fields}


def load(db: Database, facts: Facts, preferences: PreferenceChanges, user_id: str, records: Iterable[Record]) -> None:
    with db.transaction():
        owner = Threads(db).lock_user(user_id)
        statements = {_statement_identity(row): row for row in facts.everything(owner)}
        changes = {_change_identity(change) for change in preferences.everything(owner)}
        ids: dict[str | None, str] = {}  # a fact that is already here keeps the id that it has
        for record in records:
            fields = _checked(record)
            message = _message_key(db, owner, record)
            if message is None and (record.get("message_id") is not None or record["kind"] == "unread"):
                continue
            if record["kind"] == "statement":
                row = Statement(0, owner, message=message, **fields)
                row = row._replace(replaces=ids.get(row.replaces, row.replaces))
                if not (known := statements.get(_statement_identity(row))):
                    ids[row.fact_id] = facts.record(row, row.fact_id)
                    continue
                ids[row.fact_id] = known.fact_id
                if row.replaces:
                    facts.link(known, row.replaces)
            elif record["kind"] == "preference":
                if _change_identity(change := Change(0, owner, message, **fields)) not in changes:
                    preferences.insert(change)
            elif message is not None:
                ExtractionQueue(db).add(owner, [message])


def _statement_identity(row: Statement) -> object:
    return row.message or row.stated_at, row.slot, row.value, row.negated


def _change_identity(change: Change) -> object:
    return change.message or change.stated_at, change.name, change.part, repr(change.value)


def _message_ids(db: Database, key: int | None) -> tuple[str | None, str | None]:
    for message in Archive(db).by_keys([key] if key else []):
        if thread := Threads(db).by_key(message.thread):
            return thread.id, message.id
    return None, None


def _message_key(db: Database, owner: int, record: Record) -> int | None:
    """Find the message that a record cites. None if it, or the quotation in it, has been forgotten since."""
    thread = Threads(db).by_id(storable(str(record.get("thread_id"))))
    if record.get("message_id") is None or not thread or thread.owner != owner:
        return None
    message = Archive(db).find(thread.key, storable(str(record["message_id"])))
    return message.key if message and message.status == ACTIVE and record.get("quote", "") in message.text else None


def _checked(record: Record) -> Record:
    kind = record.get("kind") if isinstance(record, dict) else None
    if not isinstance(kind, str) or kind not in _FIELDS:
        raise UsageError(f"a learned record has the unknown kind {kind!r:.40}: upgrade turnkeep, or export again")
    fields = {name: record.get(name) for name in _FIELDS[kind]}
    for name, value in fields.items():
        if not isinstance(value, _FIELDS[kind][name]) or not _in_range(name, value):
            raise UsageError(f"a {kind} record has a missing or wrong {name!r}: export again")
    return {name: storable(value) if isinstance(value, str) else value for name, value in fields.items()}


def _in_range(name: str, value: Any) -> bool:
    if name == "stated_at":
        return bool(_FIRST_SECOND <= value <= _LAST_SECOND)
    return name not in ("negated", "adds", "weight") or 0 <= value <= (100 if name == "weight" else 1)
