"""What was learned about a user, as records for export and import. They name messages by id, not by key."""

from collections.abc import Iterable, Iterator
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.stores.archive import END
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import ExtractionQueue
from turnkeep.stores.facts import Facts, Statement
from turnkeep.stores.preferences import Change, Preferences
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
_MESSAGES = "FROM messages m JOIN threads t ON t.key = m.thread"
_FIRST_SECOND, _LAST_SECOND = -62_104_147_200, 253_370_851_200  # the years that a message may have


def dump(db: Database, facts: Facts, preferences: Preferences, owner: int) -> Iterator[Record]:
    unread = ExtractionQueue(db).front(owner, END)
    tables: dict[str, Iterable[Any]] = {
        "statement": facts.everything(owner),
        "preference": preferences.everything(owner),
        "unread": unread,
    }
    for kind, rows in tables.items():
        for row in rows:
            found = db.query(f"SELECT thread_id, message_id {_MESSAGES} WHERE m.key = ?", row.message or 0)
            thread_id, message_id = found[0] if found else (None, None)
            fields = {name: getattr(row, name) for name in _FIELDS[kind]}
            yield {"kind": kind, "thread_id": thread_id, "message_id": message_id, **fields}


def load(db: Database, facts: Facts, preferences: Preferences, user_id: str, records: Iterable[Record]) -> None:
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


def _message_key(db: Database, owner: int, record: Record) -> int | None:
    """None also for a message that has been forgotten since, wholly or as far as this record goes."""
    if record.get("message_id") is None:
        return None
    sql = f"""SELECT m.key, text {_MESSAGES}
        WHERE owner = ? AND thread_id = ? AND message_id = ? AND status = 'standing'"""
    rows = db.query(sql, owner, storable(str(record.get("thread_id"))), storable(str(record["message_id"])))
    return next((key for key, text in rows if record.get("quote", "") in text), None)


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
