"""Pure: how a state's messages differ from the archive, read as new messages, edits, removals or a cut."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from langchain_core.messages import BaseMessage
from typing_extensions import TypedDict

from turnkeep.messages import checked_message
from turnkeep.stores.archive import ACTIVE, ERASED, FROM_MODELS, REPLACED, StoredMessage
from turnkeep.text import HIDDEN

CURSOR = "archive_mark"
"""The state's key for its `ArchiveCursor`."""

Cause = Literal["turn", "fork", "edit"]
"""Why a state is being stored: a turn, a run from a checkpoint that the caller chose, or `update_state`."""


class ArchiveCursor(TypedDict):
    """Where a state stood in the archive. It held every active message with a key from `start` to `seen`."""

    thread: int
    start: int
    seen: int
    id: str | None  # of its last message


class Changes(NamedTuple):
    """What the archive must do to agree with a state."""

    window_start: int
    new: list[BaseMessage]
    amended: list[StoredMessage]
    """Rows with a new text or status."""
    annotated: list[StoredMessage]
    """Rows with new metadata only, such as feedback."""
    moved: StoredMessage | None
    """A question that was stored ahead of its turn, and is now among `new`."""
    had_forgotten: bool
    """Whether the state holds words that were forgotten."""


def diff(
    messages: Sequence[BaseMessage],
    cursor: ArchiveCursor | None,
    cause: Cause,
    window_start: int,
    window: Sequence[StoredMessage],
    known: Mapping[str | None, StoredMessage],
) -> Changes:
    """Compare a state with the `window`'s rows. `known` has the row of every message that is stored, by id."""
    window_start, amended = _removed(messages, cursor, cause, window_start, window)
    new, annotated, first_input = [], [], len(messages) - len(messages_after(messages, cursor))
    for position, message in enumerate(messages):
        if not (row := known.get(message.id)):
            new.append(message)
        elif row.status == ERASED or (row.status == REPLACED and cause == "turn" and position < first_input):
            continue  # a stale state undoes neither an erasure nor an edit
        elif row.hidden == FROM_MODELS and message.content == HIDDEN:  # the state has its stand-in, which is no edit
            amended += [row._replace(status=ACTIVE)] * (row.status == REPLACED)
        elif (cause == "edit" or not row.differs_for_models) and not row.says(message):
            amended.append(_as_row(message, row))
        elif row.status == REPLACED:
            amended.append(row._replace(status=ACTIVE))
        elif cause == "edit" and (noted := _as_row(message, row)._replace(redacted=row.redacted)) != row:
            annotated.append(noted)
    moved = _stored_early(messages[-1], window) if messages and cause == "turn" else None
    forgotten = {id: row for id, row in known.items() if row.is_forgotten}
    had_forgotten = any(not forgotten[message.id].says(message) for message in messages if message.id in forgotten)
    return Changes(window_start, [*new, messages[-1]] if moved else new, amended, annotated, moved, had_forgotten)


def messages_after(messages: Sequence[BaseMessage], cursor: ArchiveCursor | None) -> Sequence[BaseMessage]:
    """The messages that a state has gained since its cursor was made."""
    ids = [message.id for message in messages]
    return messages[ids.index(cursor["id"]) + 1 :] if cursor and cursor["id"] in ids else messages


def _as_row(message: BaseMessage, row: StoredMessage) -> StoredMessage:
    edited = StoredMessage.of(checked_message(message), row.thread)
    return edited._replace(
        key=row.key, created_at=row.created_at, from_turn=row.from_turn, hidden=row.hidden, unread=row.unread
    )


def _removed(
    messages: Sequence[BaseMessage],
    cursor: ArchiveCursor | None,
    cause: Cause,
    window_start: int,
    window: Sequence[StoredMessage],
) -> tuple[int, list[StoredMessage]]:
    """The window's new start, and the rows that were taken out of the state on purpose, as replaced."""
    if not cursor:
        return window_start, []
    held, seen = {message.id for message in messages}, cursor["seen"]
    # A turn's state has simply not seen later rows. A fork or an edit leaves later turns behind.
    missing = [row for row in window if row.id not in held and (row.key <= seen or (cause != "turn" and row.from_turn))]
    if cause == "turn" and any(row.key >= window_start for row in missing):
        # Someone else's trimming takes the oldest messages away. That is a cut, and they stay active.
        rest = (row.key for row in window if row.id in held and row.role != "system" and row.key >= window_start)
        oldest_held = min(rest, default=seen + 1)
        window_start = max(min(oldest_held, seen + 1), window_start)
    return window_start, [row._replace(status=REPLACED) for row in missing if row.key >= window_start]


def _stored_early(question: BaseMessage, window: Sequence[StoredMessage]) -> StoredMessage | None:
    """The row of a waiting run's question, if an overlapping run found it in a checkpoint and stored it first."""
    pairs = pairwise(window)
    early = (
        row for row, after in pairs if row.id == question.id and row.from_turn and row.role == after.role == "user"
    )
    return next(early, None)
