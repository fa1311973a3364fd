"""Reading the arguments of `Memory.forget`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnkeep.archive.writer import VERSION_MARK
from turnkeep.errors import UsageError
from turnkeep.forgetting.matcher import folded
from turnkeep.limits import MAX_QUERY_CHARACTERS, check_length, checked_id
from turnkeep.stores.threads import StoredThread
from turnkeep.text import encodable

if TYPE_CHECKING:
    from turnkeep.parts import Parts


@dataclass(frozen=True)
class Target:
    text: str | None = None
    fact_ids: Sequence[str] = ()
    message_keys: Sequence[int] = ()
    thread_keys: Sequence[int] = ()
    everything: bool = False


def target_of(
    parts: "Parts",
    user_id: str,
    text: str | None,
    fact_id: str | None,
    message_id: str | None,
    thread_id: str | None,
    everything: bool,
) -> Target:
    """An id that names nothing gives an empty target, so forgetting twice is harmless."""
    kinds = [text is not None, fact_id is not None, message_id is not None or thread_id is not None, everything is True]
    if sum(kinds) != 1:
        raise UsageError(
            "say what to forget, with exactly one of text, fact_id, message_id, thread_id, everything=True"
        )
    owner = parts.current_owner(user_id)
    if everything:
        return Target(everything=True)
    if text is not None:
        if not isinstance(text, str) or not any(
            character.isalnum() or ord(character) > 0xFFFF for character in folded(text)
        ):
            raise UsageError("the text to forget must have a letter or a digit in it")
        check_length(text, MAX_QUERY_CHARACTERS, "the text to forget")
        return Target(text=encodable(text))
    if fact_id is not None:
        return Target(fact_ids=[checked_id(fact_id, "fact_id")])
    if thread_id is None:
        threads = parts.threads.for_user(owner) if owner else []
    else:
        threads = [thread] if (thread := parts.threads.find(user_id, checked_id(thread_id, "thread_id"))) else []
    if message_id is None:
        return Target(thread_keys=[thread.key for thread in threads])
    return Target(message_keys=_versions(parts, threads, checked_id(message_id, "message_id")))


def _versions(parts: "Parts", threads: list[StoredThread], message_id: str) -> list[int]:
    """The keys of a message and of what it said before any edit."""
    found = [
        row for thread in threads if (row := parts.archive.find(thread.key, message_id)) and row.status != "erased"
    ]
    if len(found) > 1:
        raise UsageError(f"{len(found)} threads have a message {message_id!r}: give its thread too")
    rows = (each for row in found for each in parts.archive.everything(row.thread, row.key))
    return [row.key for row in rows if row.id == message_id or row.id.startswith(message_id + VERSION_MARK)]
