"""What is to be forgotten, and the report of what was."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnkeep.profile.facts import Fact


@dataclass(frozen=True)
class Target:
    text: str | None = None
    fact_ids: Sequence[str] = ()
    message_keys: Sequence[int] = ()
    thread_keys: Sequence[int] = ()
    everything: bool = False


@dataclass(frozen=True)
class ErasedMessage:
    thread_id: str
    message_id: str
    text: str
    """As it was before."""

    remainder: str | None
    """What is left of it, or None if it went whole."""


@dataclass(frozen=True)
class Erasure:
    """False when nothing matched."""

    messages: tuple[ErasedMessage, ...] = ()
    facts: tuple[Fact, ...] = ()
    preferences: tuple[str, ...] = ()
    """The keys of the store items that were changed or deleted."""

    summaries: tuple[str, ...] = ()
    """The threads whose summary changed."""

    threads: tuple[str, ...] = ()
    """The threads that went whole."""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        names = {"messages": "message", "facts": "fact", "preferences": "preference", "summaries": "summary"}
        counts = {kind: len(items) for kind, items in vars(self).items() if items}
        listed = [f"{size} {kind if size > 1 else names.get(kind, 'thread')}" for kind, size in counts.items()]
        return ", ".join(listed) or "nothing"
