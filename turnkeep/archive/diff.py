"""Reading a state's differences from the archive as edits, removals, branches and retries."""

from collections.abc import Sequence
from typing import Literal

from langchain_core.messages import BaseMessage

from turnkeep.messages import checked_message
from turnkeep.stores.archive import ACTIVE, REPLACED, Archive, StoredMessage

Cause = Literal["turn", "fork", "edit"]
"""After a `fork` from a chosen checkpoint or an `edit` of the state, what the state lacks no longer stands."""


def new_version(row: StoredMessage, message: BaseMessage, cause: Cause, *, is_input: bool) -> StoredMessage | None:
    """The row as the state would have it, if that is a change. No stale state undoes an erasure."""
    if row.status == "erased" or (row.status == REPLACED and cause == "turn" and not is_input):
        return None
    if (cause == "edit" or not row.redacted) and not row.says(message):
        edited = StoredMessage.of(checked_message(message), row.thread)
        return edited._replace(key=row.key, created_at=row.created_at, from_turn=row.from_turn)
    return row._replace(status=ACTIVE) if row.status == REPLACED else None


def switched_branch(archive: Archive, first: StoredMessage) -> list[StoredMessage]:
    """The changes before a window whose `first` message stands again: its ancestors do too, and their rivals go."""
    ancestors, parent = {}, archive.parent(first)
    while parent and parent.status != ACTIVE:
        ancestors[parent.key] = parent
        parent = archive.parent(parent)
    rivals = archive.active(first.thread, parent.key + 1 if parent else 0, first.key)
    return [
        *(row._replace(status=ACTIVE) for row in reversed(ancestors.values()) if row.status == REPLACED),
        *(row._replace(status=REPLACED) for row in rivals if row.from_turn),
    ]


def passed_over(question: BaseMessage, rows: dict[str, StoredMessage]) -> StoredMessage | None:
    """A waiting run's question, which an overlapping run found in a checkpoint and archived ahead of its turn."""
    if not (row := rows.get(str(question.id))) or row.role != "user" or not row.from_turn:
        return None
    following = min((other for other in rows.values() if other.key > row.key), default=None)
    return row if following and following.role == "user" else None


def is_resent(archive: Archive, new: Sequence[BaseMessage], rows: Sequence[StoredMessage]) -> bool:
    """Whether the new messages repeat the input of a turn that failed, and so only ask to try again."""
    if not new or new[-1].type != "human":
        return False
    for row in sorted(rows, reverse=True):
        if row.role == "user":
            earlier = archive.latest(row.thread, len(new), row.key + 1)
            same = (old.from_turn and old.says(message) for old, message in zip(earlier, new, strict=True))
            return len(earlier) == len(new) and all(same)
        if row.role == "assistant" and not row.calls_tools:
            return False
    return False
