"""Turns what was learned about a user into records for export, and back, and upgrades what format 1 stored.

Records name messages by id, not by key.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from turnkeep.errors import UsageError
from turnkeep.learning.facts import normalised, statement_of
from turnkeep.learning.profile import Profile
from turnkeep.learning.rules.reader import claim_of
from turnkeep.limits import checked_space
from turnkeep.stores.archive import ACTIVE, END, Archive, StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import ExtractionQueue
from turnkeep.stores.facts import Source, Statement, digest
from turnkeep.stores.preferences import Change
from turnkeep.stores.threads import Threads
from turnkeep.text import simplified, storable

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
        "tentative": int,
        "speaker": (str, type(None)),
        "source": str,
        "retracted_at": (int, float, type(None)),
    },
    "preference": {"stated_at": (int, float), "text": str, "quote": str, "name": str, "part": str, "value": object},
    "unread": {},
}
_ADDED_LATER = {"tentative": 0, "source": ""}
"""What a record of the first release means by leaving these out."""
_FIRST_SECOND, _LAST_SECOND = -62_104_147_200, 253_370_851_200  # the years that a message may have


def dump(db: Database, profile: Profile, partition: int, space: str) -> Iterator[Record]:
    unread = ExtractionQueue(db).front(partition, END)
    tables: dict[str, Iterable[Any]] = {
        "statement": profile.facts.everything(partition),
        "preference": [] if space else profile.changes.everything(partition),
        "unread": unread,
    }
    for kind, rows in tables.items():
        for row in rows:
            thread_id, message_id = _message_ids(db, row.message)
            fields = {name: getattr(row, name) for name in _FIELDS[kind]}
            place = {"thread_id": thread_id, "message_id": message_id, **({"space": space} if space else {})}
            yield {"kind": kind, **place, **fields}


def load(db: Database, profile: Profile, user_id: str, records: Iterable[Record]) -> dict[str, str]:
    with db.transaction():
        threads = Threads(db)
        statements: dict[int, list[Statement]] = defaultdict(list)
        changes = {_change_identity(change) for change in profile.changes.everything(threads.lock_user(user_id))}
        for record in records:
            fields = _checked(record)
            partition = threads.lock_space(user_id, checked_space(record.get("space")) or "")
            message = _message(db, user_id, None if record["kind"] == "preference" else partition, record)
            if message is None and (record.get("message_id") is not None or record["kind"] == "unread"):
                continue
            key = message and message.key
            if record["kind"] == "statement":
                if fields["speaker"] is None:
                    fields["speaker"] = (message and message.name) or ""
                statements[partition].append(Statement(0, partition, message=key, **fields))
            elif record["kind"] == "preference":
                if _change_identity(change := Change(0, partition, key, **fields)) not in changes:
                    profile.changes.insert(change)
            elif key:
                ExtractionQueue(db).add(partition, [key])
        ids: dict[str, str] = {}
        for partition, rows in statements.items():
            ids |= _load_statements(profile, partition, rows)
        return ids


def has_old_keys(row: Statement) -> bool:
    """Format 1 made slots and search terms from traditional characters as typed. Now they are simplified first."""
    return not row.source and simplified(row.text) != row.text


def upgrade(profile: Profile, partition: int) -> None:
    """Give a user's facts from format 1 today's keys. The caller holds the user's lock."""
    old = list(filter(has_old_keys, profile.facts.from_format_1(partition)))
    new = list(map(_rekeyed, old))
    for row in new:
        profile.facts.update(row)
    for fact_id in {row.fact_id for row in new}:
        profile.facts.reindex(partition, fact_id)
    for slot in {row.slot for row in old + new}:
        profile.timeline.settle(partition, slot)


def _rekeyed(row: Statement) -> Statement:
    row = row._replace(source="user" if row.message is None or row.quote in row.text else "model")
    claim = claim_of(row.text, row.quote)
    had_no_slot = row.slot == digest(normalised(row.text))
    if not (claim.slot or had_no_slot):
        return row
    new = statement_of(claim, row.partition, row.message, row.stated_at)
    row = row._replace(slot=new.slot, value=new.value, negated=new.negated, adds=new.adds)
    # A fact that only now gets a slot ends no other value there.
    return row._replace(weight=max(row.weight, new.weight), tentative=int(had_no_slot))


def _load_statements(profile: Profile, partition: int, rows: list[Statement]) -> dict[str, str]:
    facts = profile.facts
    upgrade(profile, partition)
    rows = [_rekeyed(row) if has_old_keys(row) else row for row in rows]
    here = {_statement_identity(row): row for row in facts.everything(partition)}
    taken = {row.fact_id for row in here.values()}
    # A fact that is already here keeps the id that it has. Any other keeps its own, if that is free.
    ids = {row.fact_id: known.fact_id for row in rows if (known := here.get(_statement_identity(row)))}
    for row in rows:
        if row.fact_id not in ids:
            is_free = row.fact_id and row.fact_id not in taken
            ids[row.fact_id] = row.fact_id if is_free else facts.free_id(partition, row.fact_id)
    for row in rows:
        row = row._replace(fact_id=ids[row.fact_id], replaces=row.replaces and ids.get(row.replaces, row.replaces))
        if known := here.get(_statement_identity(row)):
            replaces, retracted_at = known.replaces or row.replaces, known.retracted_at or row.retracted_at
            facts.update(known._replace(replaces=replaces, retracted_at=retracted_at))
        else:
            facts.index(facts.insert(row))
    for slot in {row.slot for row in rows}:
        profile.timeline.settle(partition, slot)
    return ids


def _statement_identity(row: Statement) -> object:
    return row.message or row.stated_at, row.slot, row.value, row.negated, row.speaker


def _change_identity(change: Change) -> object:
    return change.message or change.stated_at, change.name, change.part, repr(change.value)


def _message_ids(db: Database, key: int | None) -> tuple[str | None, str | None]:
    for message in Archive(db).by_keys([key] if key else []):
        if thread := Threads(db).by_key(message.thread):
            return thread.id, message.id
    return None, None


def _message(db: Database, user_id: str, partition: int | None, record: Record) -> StoredMessage | None:
    """Find the message that a record cites. None if it, or the quotation in it, has been forgotten since."""
    thread = Threads(db).by_id(storable(str(record.get("thread_id"))))
    if (
        record.get("message_id") is None
        or not thread
        or thread.user_id != user_id
        or partition not in (None, thread.partition)
    ):
        return None
    message = Archive(db).find(thread.key, storable(str(record["message_id"])))
    return message if message and message.status == ACTIVE and record.get("quote", "") in message.text else None


def _checked(record: Record) -> Record:
    kind = record.get("kind") if isinstance(record, dict) else None
    if not isinstance(kind, str) or kind not in _FIELDS:
        raise UsageError(f"a learned record has the unknown kind {kind!r:.40}: upgrade turnkeep, or export again")
    fields = {name: record.get(name, _ADDED_LATER.get(name)) for name in _FIELDS[kind]}
    for name, value in fields.items():
        if not isinstance(value, _FIELDS[kind][name]) or not _in_range(name, value):
            raise UsageError(f"a {kind} record has a missing or wrong {name!r}: export again")
    return {name: storable(value) if isinstance(value, str) else value for name, value in fields.items()}


def _in_range(name: str, value: Any) -> bool:
    if name in ("stated_at", "retracted_at"):
        return value is None or bool(_FIRST_SECOND <= value <= _LAST_SECOND)
    if name == "source":
        return value in get_args(Source)
    return name not in ("negated", "adds", "tentative", "weight") or 0 <= value <= (100 if name == "weight" else 1)
