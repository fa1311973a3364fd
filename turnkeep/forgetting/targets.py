"""Reading the arguments of `Memory.forget`."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from turnkeep.archive.writer import VERSION_MARK
from turnkeep.errors import UsageError
from turnkeep.forgetting.matcher import TextMatcher, folded
from turnkeep.limits import MAX_QUERY_CHARACTERS, check_flag, check_length, checked_id
from turnkeep.stores.archive import ERASED, Archive, StoredMessage
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import encodable

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_TARGETS = ("text", "fact_id", "message_id", "thread_id", "everything")
_SAY_WHAT = "say what to forget, with exactly one of text, fact_id, message_id, thread_id, everything=True"


@dataclass(frozen=True)
class Target:
    text: str | None = None
    fact_ids: Sequence[str] = ()
    message_keys: Sequence[int] = ()
    thread_keys: Sequence[int] = ()
    everything: bool = False
    only_space: str | None = None
    """Keeps the erasure to one space, where None reaches all. With `everything`, that space goes whole."""
    related: bool = False
    """Whether the related messages go too."""
    expired: bool = False
    """Nobody asked for it, so no other message is touched."""
    keeps_facts: bool = False
    """Whether the facts of expired threads stay, since they have a time to live of their own."""

    # What an erasure has found out, and could no longer find once it is half done.
    sealed_text: list[Any] | None = None
    emptied: Sequence[int] = ()
    """The partitions that go whole."""
    hidden_keys: Sequence[int] = ()
    """The related messages that no model may see."""
    rare: str | None = None
    """The rare terms of what goes, as a hashed `Redaction`. None until the related messages are known."""

    def matcher(self) -> TextMatcher:
        return TextMatcher.unsealed(self.sealed_text) if self.sealed_text else TextMatcher(filter(None, [self.text]))

    def sealed(self) -> str:
        """The fields as JSON, with salted hashes in place of the text."""
        return json.dumps(asdict(self) | ({"text": None, "sealed_text": self.matcher().sealed()} if self.text else {}))


def refusing_blank_targets(forget: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep `forget(thread_id=None, space=...)`, as from a request that lacks a field, from erasing the whole space."""

    @wraps(forget)
    def checked(*given: Arguments.args, **named: Arguments.kwargs) -> Result:
        check_flag(named.get("everything", False), "everything")
        targets = [named[name] for name in _TARGETS if name in named]
        if targets and all(target is None or target is False for target in targets):
            raise UsageError(_SAY_WHAT)
        return forget(*given, **named)

    return checked


def target_of(
    threads: Threads,
    archive: Archive,
    user_id: str,
    text: str | None,
    fact_id: str | None,
    message_id: str | None,
    thread_id: str | None,
    everything: bool,
    space: str | None,
) -> Target:
    """Check the arguments and look up what they name. An unknown id gives an empty target."""
    check_flag(everything, "everything")
    kinds = [text is not None, fact_id is not None, message_id is not None or thread_id is not None, everything]
    if space and not any(kinds):
        return Target(everything=True, only_space=space)
    if sum(kinds) != 1:
        raise UsageError(_SAY_WHAT)
    if everything:
        return Target(everything=True, only_space=space)
    if text is not None:
        if not isinstance(text, str) or not any(
            character.isalnum() or ord(character) > 0xFFFF for character in folded(text)
        ):
            raise UsageError("the text to forget must have a letter or a digit in it")
        check_length(text, MAX_QUERY_CHARACTERS, "the text to forget")
        return Target(text=encodable(text), only_space=space)
    if fact_id is not None:
        return Target(fact_ids=[checked_id(fact_id, "fact_id")], only_space=space)
    if thread_id is None:
        named = [thread for partition in threads.partitions(user_id) for thread in threads.in_partition(partition.key)]
    else:
        named = [thread] if (thread := threads.find(user_id, checked_id(thread_id, "thread_id"))) else []
    named = [thread for thread in named if space in (None, thread.space)]
    if message_id is None:
        return Target(thread_keys=[thread.key for thread in named])
    return Target(message_keys=_versions(archive, named, checked_id(message_id, "message_id")))


def _versions(archive: Archive, threads: list[StoredThread], message_id: str) -> list[int]:
    """The keys of a message and of what it said before any edit."""
    found = [row for thread in threads if (row := archive.find(thread.key, message_id)) and row.status != ERASED]
    if len(found) > 1:
        raise UsageError(f"{len(found)} threads have a message {message_id!r}: give its thread too")
    return [each.key for each in with_earlier_versions(archive, found)]


def with_earlier_versions(archive: Archive, rows: Iterable[StoredMessage]) -> list[StoredMessage]:
    return [each for row in rows for each in (row, *archive.with_id_prefix(row.thread, row.id + VERSION_MARK))]
