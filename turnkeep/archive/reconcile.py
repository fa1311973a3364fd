"""Keeping a graph's state and the archive in agreement.

The archive decides what a thread's window holds: its standing messages from `window_start` on. State brings
new messages and edits; the archive brings what state has missed, after an import, a crash or an overlapping turn.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from langchain_core.messages import BaseMessage
from typing_extensions import TypedDict

from turnkeep.archive.diff import Cause, is_resent, new_version, passed_over, switched_branch
from turnkeep.archive.writer import replaced_version
from turnkeep.errors import UsageError
from turnkeep.forgetting.redaction import Redaction
from turnkeep.limits import MAX_TEXT_CHARACTERS
from turnkeep.messages import checked_message, text_of
from turnkeep.prompt.excerpts import BRIEF_MARK
from turnkeep.stores.archive import ACTIVE, REPLACED, StoredMessage
from turnkeep.stores.leases import turn_lease as turn_lease
from turnkeep.stores.threads import StoredThread

if TYPE_CHECKING:
    from turnkeep.parts import Parts

log = logging.getLogger("turnkeep")

CURSOR = "archive_mark"
WHOLE_THREAD = "*"
"""The tombstone of a forgotten thread."""


class ArchiveCursor(TypedDict):
    """Where a state stood in the archive. It held every active message with a key from `start` to `seen`."""

    thread: int
    start: int
    seen: int
    id: str | None  # of its last message


@dataclass(frozen=True)
class Window:
    thread: StoredThread
    messages: list[BaseMessage]
    keys: list[int]

    @property
    def mark(self) -> ArchiveCursor:
        last = self.messages[-1].id if self.messages else None
        return ArchiveCursor(
            thread=self.thread.key, start=self.thread.window_start, seen=max(self.keys, default=0), id=last
        )


def redactions_in_flight(parts: "Parts", thread_id: str) -> list[Redaction] | None:
    """What was forgotten while the thread's current turn ran; None if that was the thread itself."""
    tombstones = parts.leases.pending_redactions(turn_lease(thread_id))
    return None if WHOLE_THREAD in tombstones else [Redaction.from_tombstone(each) for each in tombstones]


def reconcile(
    parts: "Parts",
    thread_key: int,
    state: Sequence[BaseMessage],
    mark: ArchiveCursor | None,
    *,
    cause: Cause = "turn",
    learn: bool,
    extract: bool = False,
) -> Window | None:
    """Archive what is new in `state`, and return the thread's window. None if the thread was forgotten."""
    with parts.db.transaction():
        if not (thread := parts.threads.locked(thread_key)):
            return None
        messages = [_clipped(message) for message in state]
        if mark and mark["thread"] != thread.key:  # a copy of another thread, or the remains of a forgotten one
            if parts.threads.was_forgotten(mark["thread"]):
                messages = messages[_marked_length(messages, mark) :]
            mark = None
        for redaction in redactions_in_flight(parts, thread.id) or ():
            messages = redaction.state(messages)
        if mark and cause != "turn" and mark["start"] != thread.window_start:
            thread = parts.threads.update(thread, window_start=mark["start"])

        rows = {row.id: row for row in _window_rows(parts, thread)}
        thread, amended = _missing_from(parts, thread, messages, rows, mark, cause)
        new: list[BaseMessage] = []
        marked = _marked_length(messages, mark)
        for position, message in enumerate(messages):
            if not (row := rows.get(str(message.id)) or parts.archive.find(thread.key, str(message.id))):
                new += _admitted(message, is_last=position == len(messages) - 1)
            elif version := new_version(row, message, cause, is_input=position >= marked):
                amended.append(version)
                if row.key == thread.window_start and row.status == REPLACED:
                    amended += switched_branch(parts.archive, row)
        if messages and cause == "turn" and (early := passed_over(messages[-1], rows)):
            amended.append(replaced_version(early))
            del rows[early.id]
            new.append(checked_message(messages[-1]))
        if amended:
            parts.writer.amend(thread, amended, learn=learn)
            rows |= {row.id: row for row in amended}
        if is_resent(parts.archive, new, [row for row in rows.values() if row.status == ACTIVE]):
            new = []
        fresh = [StoredMessage.of(message, thread.key, from_turn=True) for message in new]
        added = parts.writer.append(thread, fresh, learn=learn, extract=extract)

        if amended or any(row.role == "system" for row in added):
            thread = parts.threads.by_key(thread.key) or thread
            current = _window_rows(parts, thread)
        else:
            current = [
                row for row in (*rows.values(), *added) if row.key >= thread.window_start or row.role == "system"
            ]
        held = {message.id: message for message in (*messages, *new)}
        shown = [held[row.id] if row.id in held and not row.redacted else row.to_message() for row in current]
        return Window(thread, shown, [row.key for row in current])


def append_reply(parts: "Parts", thread: StoredThread, mark: ArchiveCursor, reply: BaseMessage) -> ArchiveCursor | None:
    """`reconcile` for a state that only gained a checked reply. None if the archive has moved since the `mark`."""
    stands = (thread.key, thread.window_start, parts.archive.last_active(thread.key))
    if stands != (mark["thread"], mark["start"], mark["seen"]) or parts.leases.pending_redactions(
        turn_lease(thread.id)
    ):
        return None
    added = parts.writer.append(thread, [StoredMessage.of(reply, thread.key, from_turn=True)])
    return {**mark, "seen": added[0].key, "id": reply.id} if added else None


def _admitted(message: BaseMessage, *, is_last: bool) -> list[BaseMessage]:
    """A message that is refused stays in the state, so only the user's newest may raise, or the thread would jam."""
    try:
        return [checked_message(message)]
    except UsageError as error:
        if message.type == "human" and is_last:
            raise
        log.warning("a %s message is left out: %s", message.type, error)
    return []


def _clipped(message: BaseMessage) -> BaseMessage:
    """A tool or a model cannot be asked to send less, so what it sent is kept up to the limit."""
    if message.type == "human" or len(text := text_of(message)) <= MAX_TEXT_CHARACTERS:
        return message
    return message.model_copy(update={"content": text[: MAX_TEXT_CHARACTERS - len(BRIEF_MARK)] + BRIEF_MARK})


def _window_rows(parts: "Parts", thread: StoredThread) -> list[StoredMessage]:
    return [*parts.writer.instructions(thread), *parts.archive.active(thread.key, thread.window_start)]


def _marked_length(messages: Sequence[BaseMessage], mark: ArchiveCursor | None) -> int:
    """How many of the messages were already there when the mark was made."""
    ids = [message.id for message in messages]
    return ids.index(mark["id"]) + 1 if mark and mark["id"] in ids else 0


def _missing_from(
    parts: "Parts",
    thread: StoredThread,
    messages: Sequence[BaseMessage],
    rows: dict[str, StoredMessage],
    mark: ArchiveCursor | None,
    cause: Cause,
) -> tuple[StoredThread, list[StoredMessage]]:
    """Retire the messages that were taken out of the state on purpose."""
    if not mark:
        return thread, []
    held = {message.id for message in messages}
    removed = [
        row
        for row in rows.values()
        if row.id not in held
        and row.key >= thread.window_start
        and (row.key <= mark["seen"] or (cause != "turn" and row.from_turn))
    ]
    if removed and cause == "turn":
        # Someone else's trimming takes the oldest messages away. That is a cut, and they still stand.
        oldest_held = min((row.key for row in rows.values() if row.id in held and row.role != "system"), default=None)
        start = min(oldest_held or mark["seen"] + 1, mark["seen"] + 1)
        thread = parts.threads.update(thread, window_start=max(start, thread.window_start))
        removed = [row for row in removed if row.key >= start]
    return thread, [row._replace(status=REPLACED) for row in removed]
