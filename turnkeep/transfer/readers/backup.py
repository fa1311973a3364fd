"""turnkeep's own export: its records, and a reader that checks the whole file before any of it is used.

What is written here must stay readable forever. A change that an older turnkeep would misread needs a new VERSION.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from turnkeep.errors import UsageError
from turnkeep.limits import checked_id, checked_metadata, checked_title
from turnkeep.messages import ROLES
from turnkeep.text import encodable, map_strings, storable
from turnkeep.transfer.readers.conversation import as_object
from turnkeep.transfer.readers.jsonstream import JsonStream, at
from turnkeep.transfer.readers.spool import Spool, Spooled

HEADER = "turnkeep-export"
VERSION = 3

_START = re.compile(rf'\[?\s*\{{[^{{}}]*"type"\s*:\s*"{HEADER}"')

Id = Annotated[str, AfterValidator(lambda text: checked_id(text, "it"))]
Text = Annotated[str, AfterValidator(storable)]
Seconds = Annotated[float, Field(ge=-62_104_233_600, le=253_370_851_200)]  # the years that a message may have
R = TypeVar("R", bound=BaseModel)


class ThreadRecord(BaseModel):
    type: Literal["thread"] = "thread"
    id: Id
    created_at: Seconds
    updated_at: Seconds
    window_after: Id | None
    """The last message that has left the window."""
    instructions: Id | None
    summary: Text
    settled_summary: Text
    settled_through: Id | None
    """The last message that `settled_summary` covers."""
    title: Annotated[str, AfterValidator(checked_title)] = ""
    metadata: dict[str, Any] = {}
    space: Id | None = None
    private: bool = False


class MessageRecord(BaseModel):
    type: Literal["message"] = "message"
    thread_id: Id
    id: Id
    role: Literal["user", "assistant", "tool", "system", ""]
    """Empty once erased, when the time is 0 too."""
    name: Text | None
    created_at: Seconds
    text: Text
    extra: dict[str, Any]
    status: Literal["standing", "retired", "erased"]
    from_turn: bool
    redacted: bool
    hidden: Literal[0, 1, 2, 3] = 0
    """From nothing, from other threads, from all recall, or from every model."""
    unread: bool = True
    """Whether a memory model may yet read it for facts."""


class Shown(BaseModel, extra="allow"):
    """What a model was sent for a reply: the archive's record, with ids in place of its keys."""

    budget: int
    parts: dict[str, int]
    window_start: Id | None = None
    """The first message of the window."""
    shortened: list[str] = []
    facts: list[str] = []
    hits: list[tuple[Literal["message", "summary"], Id, Id | None, int, int, float]] = []
    """Each has its kind, thread, message (none for a summary), start, stop and score."""
    nested: list["Shown"] = []


class ShownRecord(BaseModel):
    type: Literal["shown"] = "shown"
    thread_id: Id
    message_id: Id
    data: Shown


class LearnedRecord(BaseModel):
    type: Literal["learned"] = "learned"
    data: dict[str, Any]


class ItemRecord(BaseModel):
    type: Literal["item"] = "item"
    namespace: list[Text]
    """Below the user's own."""
    key: Text
    value: dict[str, Any]


@dataclass(frozen=True)
class Backup:
    threads: Spooled[ThreadRecord]
    messages: dict[str, Spooled[MessageRecord]]
    shown: Spooled[ShownRecord]
    learned: Spooled[LearnedRecord]
    items: Spooled[ItemRecord]


def is_backup(stream: JsonStream) -> bool:
    return stream.continues_with(_START)


def read_backup(stream: JsonStream, spool: Spool) -> Backup:
    backup = Backup(Spooled(spool), {}, Spooled(spool), Spooled(spool), Spooled(spool))
    complete = False
    for count, _ in enumerate(stream.items() if stream.peek() == "[" else stream.documents()):
        place, value = stream.place(), stream.value()
        with at(place):
            record = map_strings(as_object(value, "a record"), encodable)
            if complete:
                raise UsageError("the export has ended, but the file goes on: import one export at a time")
            if count == 0:
                _check_version(record.get("version"))
            elif record.get("type") != "end":
                _add(record, backup, spool)
            elif not (complete := record.get("records") == count - 1):
                raise UsageError(f"the export had {record.get('records')!r:.20} records but {count - 1} are here")
    if not complete:
        raise UsageError(f"{stream.place()}: the export stops before its end record: copy or export it again")
    return backup


def _check_version(version: object) -> None:
    if not isinstance(version, int | float) or not version >= 1:
        raise UsageError(f"the export's version must be a number from 1, not {version!r:.20}")
    if version > VERSION:
        raise UsageError(f"this export is from a newer turnkeep (version {version}, not {VERSION}): upgrade turnkeep")


def _add(record: dict[str, Any], backup: Backup, spool: Spool) -> None:
    match record.get("type"):
        case "thread":
            thread = _checked(ThreadRecord, record)
            checked_metadata(thread.metadata)
            if thread.id in backup.messages:
                raise UsageError(f"thread {thread.id!r} is in the export twice")
            backup.threads.append(thread)
            backup.messages[thread.id] = Spooled(spool)
        case "message":
            message = _checked(MessageRecord, record)
            if message.thread_id not in backup.messages:
                raise UsageError(f"this message comes before its thread, {message.thread_id!r}")
            _check_extra(message)
            backup.messages[message.thread_id].append(message)
        case "shown":
            backup.shown.append(_checked(ShownRecord, record))
        case "learned":
            backup.learned.append(_checked(LearnedRecord, record))
        case "item":
            backup.items.append(_checked(ItemRecord, record))
        case unknown:
            raise UsageError(f"a record has the unknown type {unknown!r:.40}")


def _checked(kind: type[R], record: dict[str, Any]) -> R:
    try:
        return kind.model_validate(record)
    except ValidationError as error:
        raise UsageError(f"this {record['type']} has a wrong {_fault(error)}") from None


def _check_extra(message: MessageRecord) -> None:
    """A row that cannot become a message again would break its thread for good."""
    if message.status == "erased":
        return
    if not message.role:
        raise UsageError("this message has no role")
    try:
        ROLES[message.role](**{"content": message.text, **message.extra})
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        fault = _fault(error) if isinstance(error, ValidationError) else error
        raise UsageError(f"this message has a wrong extra: {fault}") from None


def _fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'][:2])) or 'field'} ({first['msg']})"
