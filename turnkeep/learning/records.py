"""Turns what was learned about a user into records for export, and back. Records name messages by id, not by key."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from turnkeep.errors import UsageError
from turnkeep.learning.learner import Learner
from turnkeep.limits import space_or_default
from turnkeep.results import FactKind
from turnkeep.stores.archive import ACTIVE, END, Archive, StoredMessage
from turnkeep.stores.facts import Sentence, Source, Statement
from turnkeep.stores.preferences import Change
from turnkeep.stores.threads import Threads
from turnkeep.stores.upgrade import upgraded
from turnkeep.text import storable, wording_of

Record = dict[str, Any]

_Text = Annotated[str, AfterValidator(storable)]
_Seconds = Annotated[float, Field(ge=-62_104_147_200, le=253_370_851_200)]  # the years that a message may have
_Flag = Annotated[int, Field(ge=0, le=1)]


class _Said(BaseModel):
    stated_at: _Seconds
    text: _Text
    quote: _Text


class _Statement(_Said):
    fact_id: _Text
    speaker: _Text
    source: Source
    kind: FactKind = Field(alias="fact_kind")
    asked: _Flag
    topic: _Text
    valid_from: _Seconds | None
    valid_until: _Seconds | None
    superseded_at: _Seconds | None
    retracted_at: _Seconds | None
    ended_by: _Text | None


class _OldStatement(_Said):
    """As versions 1 and 2 wrote it."""

    fact_id: _Text
    slot: _Text
    value: _Text
    negated: _Flag
    adds: _Flag
    weight: int
    replaces: _Text | None
    tentative: _Flag = 0
    speaker: _Text | None = None
    source: Annotated[str, Field(pattern="^(|user|model|assistant)$")] = ""
    retracted_at: _Seconds | None = None


class _Preference(_Said):
    name: _Text
    part: _Text
    value: Any


class _Sentence(BaseModel):
    text: _Text
    fact_ids: list[_Text]
    valid_until: _Seconds | None


_SCHEMAS: dict[str, type[BaseModel] | None] = {
    "statement": _Statement,
    "preference": _Preference,
    "profile": _Sentence,
    "unread": None,
}


class LearnedRecords:
    def __init__(self, *, threads: Threads, archive: Archive, learner: Learner) -> None:
        self._threads, self._archive, self._learner = threads, archive, learner

    def dump(self, partition: int, space: str) -> Iterator[Record]:
        """Everything learned or still to be learned in a space."""
        learner, place = self._learner, {"space": space} if space else {}
        for row in learner.facts_store.everything(partition):
            fields = {name: getattr(row, name) for name in _Statement.model_fields if name != "kind"}
            ending = {"ended_in": self._ids_of(row.ended_in)} if row.ended_in else {}
            yield {"kind": "statement", **self._ids_of(row.message), **place, "fact_kind": row.kind, **fields, **ending}
        for change in [] if space else learner.changes.everything(partition):
            fields = {name: getattr(change, name) for name in _Preference.model_fields}
            yield {"kind": "preference", **self._ids_of(change.message), **fields}
        for sentence in learner.profiles.read(partition):
            yield {"kind": "profile", **place, **{name: getattr(sentence, name) for name in _Sentence.model_fields}}
        for entry in learner.queue.front(partition, END):
            yield {"kind": "unread", **self._ids_of(entry.message), **place}

    def load(self, user_id: str, records: Iterable[Record], thread_ids: dict[str, str]) -> dict[str, str]:
        """Restore what `dump` wrote, in a transaction, once the messages are back. What is here already is skipped.

        `thread_ids` has the id here of each exported thread. Returns the id here of each exported fact.
        """
        learner, user = self._learner, self._threads.lock_user(user_id)
        changes = set(map(_change_identity, learner.changes.everything(user)))
        statements: dict[int, list[Record]] = defaultdict(list)
        sentences: dict[int, list[Sentence]] = defaultdict(list)
        for number, record in enumerate(records):
            kind, fields = _checked(record)
            partition = self._threads.lock_space(user_id, space_or_default(record.get("space")))
            message = self._message(record, thread_ids, None if kind == "preference" else partition)
            if not message and (record.get("message_id") is not None or kind == "unread"):
                continue
            key = message and message.key
            if kind == "statement":
                ending = self._message(record.get("ended_in"), thread_ids, partition)
                speaker = fields["speaker"] if fields["speaker"] is not None else (message and message.name) or ""
                cited = {"key": number, "message": key, "speaker": speaker, "ended_in": ending and ending.key}
                statements[partition].append(fields | cited | {"said": message and message.text})
            elif kind == "profile":
                sentences[partition].append(Sentence(**fields))
            elif kind == "unread" and message:
                learner.queue.add(partition, [message])
            elif _change_identity(change := Change(0, partition, key, **fields)) not in changes:
                learner.changes.insert(change)
        ids: dict[str, str] = {}
        for partition, rows in statements.items():
            ids |= self._load_facts(partition, rows, sentences[partition])
        return ids

    def _load_facts(self, partition: int, records: list[Record], profile: list[Sentence]) -> dict[str, str]:
        learner, facts = self._learner, self._learner.facts_store
        records = [*(each for each in records if "slot" not in each), *upgraded(it for it in records if "slot" in it)]
        rows = [
            Statement(partition=partition, **{name: each[name] for name in Statement._fields if name in each})
            for each in records
        ]
        here = {_statement_identity(row): row for row in facts.everything(partition)}
        taken = {row.fact_id for row in here.values()}
        # A fact that is already here keeps the id that it has. Any other keeps its own, if that is free.
        ids = {row.fact_id: known.fact_id for row in rows if (known := here.get(_statement_identity(row)))}
        for row in rows:
            if row.fact_id not in ids:
                is_free = row.fact_id and row.fact_id not in taken
                ids[row.fact_id] = row.fact_id if is_free else facts.free_id(partition, row.fact_id)
        rows = [row._replace(fact_id=ids[row.fact_id], ended_by=ids.get(row.ended_by or "")) for row in rows]
        new = [row._replace(wording=wording_of(row.text)) for row in rows if _statement_identity(row) not in here]
        learner.timeline.restore(new)
        for row in {row.fact_id: row for row in rows if row.fact_id in taken}.values():
            if row.superseded_at is not None:
                for_good = row.retracted_at is not None
                learner.timeline.end(row, row.superseded_at, by=row.ended_by, message=row.ended_in, for_good=for_good)
        profile = [each._replace(fact_ids=[ids.get(id, "") for id in each.fact_ids]) for each in profile]
        if profile and not learner.profiles.read(partition):
            true = (each for each in profile if len(facts.current(partition, each.fact_ids)) == len({*each.fact_ids}))
            learner.profiles.write(partition, true)
        return ids

    def _ids_of(self, key: int | None) -> Record:
        for message in self._archive.by_keys([key] if key else []):
            if thread := self._threads.by_key(message.thread):
                return {"thread_id": thread.id, "message_id": message.id}
        return {"thread_id": None, "message_id": None}

    def _message(self, record: object, thread_ids: dict[str, str], partition: int | None) -> StoredMessage | None:
        """Find the message that a record cites. None if it, or the quotation in it, has been forgotten since."""
        if not isinstance(record, dict) or not (thread_id := thread_ids.get(str(record.get("thread_id")))):
            return None
        if not (thread := self._threads.by_id(thread_id)) or partition not in (None, thread.partition):
            return None
        message = self._archive.find(thread.key, storable(str(record.get("message_id"))))
        return message if message and message.status == ACTIVE and record.get("quote", "") in message.text else None


def _statement_identity(row: Statement) -> object:
    return row.message or row.stated_at, wording_of(row.text), row.speaker


def _change_identity(change: Change) -> object:
    return change.message or change.stated_at, change.name, change.part, repr(change.value)


def _checked(record: Record) -> tuple[str, Record]:
    if not isinstance(kind := record.get("kind"), str) or kind not in _SCHEMAS:
        raise UsageError(f"a learned record has the unknown kind {kind!r:.40}: upgrade turnkeep, or export again")
    schema = _OldStatement if kind == "statement" and "slot" in record else _SCHEMAS[kind]
    try:
        return kind, schema.model_validate(record).model_dump() if schema else {}
    except ValidationError as error:
        raise UsageError(
            f"a {kind} record has a missing or wrong {error.errors()[0]['loc'][0]!r}: export again"
        ) from None
