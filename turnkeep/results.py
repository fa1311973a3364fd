"""What `Memory`'s methods return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import Any, Literal

from turnkeep.text import printable

FactKind = Literal["about", "safety", "instruction", "event", "plan", "decision", "note"]


@dataclass(frozen=True)
class Hit:
    """A passage of a message, or of a thread's summary."""

    kind: Literal["message", "summary"]
    thread_id: str
    message_id: str | None
    role: str
    name: str | None
    created_at: datetime
    text: str
    score: float
    """Comparable within one recall only."""

    key: int
    """The archive's key for the message, or for the thread of a summary."""

    span: tuple[int, int]
    """Where `text` starts and stops in the whole message or summary."""


@dataclass(frozen=True)
class Recall:
    text: str = ""
    """The block that a model would get, oldest first; empty when nothing was found."""

    hits: tuple[Hit, ...] = ()
    """The passages in that block, best first."""

    def _repr_html_(self) -> str:
        if not self.hits:
            return "<p>Nothing recalled.</p>"
        rows = [_row("th", "Score", "Date", "Thread", "Speaker", "Text")]
        for hit in self.hits:
            source = (f"{hit.created_at:%Y-%m-%d %H:%M}", hit.thread_id, hit.name or hit.role)
            rows.append(_row("td", f"{hit.score:.2f}", *source, hit.text))
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'  # or "$5 to $6" is set as maths


@dataclass(frozen=True)
class Fact:
    """Something that the user said, a decision, or a note of the assistant's.

    `quote` is from the message that last said it, and `created_at` is that message's time.
    A fact added by hand, or one that has outlived its thread, has no
    `thread_id` or `message_id`. `superseded_at` is None while it is current.
    """

    id: str
    text: str
    quote: str
    thread_id: str | None
    message_id: str | None
    created_at: datetime
    superseded_at: datetime | None
    speaker: str | None = None
    """Who said it, if the message has a name or the line begins with one, as in "Kofi: I'm vegan"."""

    by_assistant: bool = False
    """True for a note that the assistant saved. A note has an empty `quote`."""

    kind: FactKind = "about"
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    """Once this has passed, the fact is history, and `superseded_at` says so too."""


@dataclass(frozen=True)
class ReadingCost:
    """What it takes for a memory model to read the messages that none has read."""

    messages: int
    requests: int
    tokens: int
    """An estimate of the requests' tokens. The answers come on top."""


@dataclass(frozen=True)
class Thread:
    id: str
    title: str
    """As given or imported, or else the start of its first question."""

    created_at: datetime
    updated_at: datetime
    message_count: int
    summary: str
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    """What the application stored with `update_thread`."""

    space: str | None = None
    private: bool = False


@dataclass(frozen=True)
class User:
    id: str
    updated_at: datetime
    """When something was last stored for them."""


@dataclass(frozen=True)
class Stats:
    """What one user has in all of their spaces, or what everyone has."""

    threads: int = 0
    messages: int = 0
    facts: int = 0
    """The current ones."""

    bytes: int = 0
    """The size of a user's messages with their attachments; for everyone, that of the whole database."""

    backlog: int = 0
    """Messages that wait to be read or indexed, and passages that wait for a vector."""

    set_aside: int = 0
    """Those that a model kept failing on, and that are no longer tried."""


@dataclass(frozen=True)
class TurnContext:
    """What the model was sent for one reply. It is kept as references, so forgotten sources drop out of it."""

    message_id: str
    budget: int
    parts: dict[str, int]
    """Tokens for system, tools, preferences, profile, summary, window, recalled and question."""

    hits: tuple[Hit, ...]
    """A summary is shown as it is now."""

    facts: tuple[Fact, ...]

    @property
    def tokens(self) -> int:
        return sum(self.parts.values())

    def _repr_html_(self) -> str:
        shares = {**self.parts, "total": self.tokens, "budget": self.budget}
        names = "".join(f"<th>{name}</th>" for name in shares)
        sizes = "".join(f"<td>{size:,}</td>" for size in shares.values())
        facts = "".join(f"<li>{escape(fact.text)}</li>" for fact in self.facts)
        table = f"<table><tr><th></th>{names}</tr><tr><th>tokens</th>{sizes}</tr></table>"
        return table + (facts and f'<ul class="mathjax_ignore">{facts}</ul>') + Recall("", self.hits)._repr_html_()


@dataclass(frozen=True)
class ErasedMessage:
    thread_id: str
    message_id: str
    text: str
    """As it was before."""

    remainder: str | None
    """What is left of it, or None if it went whole."""


@dataclass(frozen=True)
class RelatedMessage:
    """A reply, tool result or note that was shown what is forgotten, and shares a rare word with it."""

    thread_id: str
    message_id: str
    text: str
    fact_id: str | None = None
    """Set for a note, or a fact that was learned from a reply. The two ids then say where that was."""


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

    titles: tuple[str, ...] = ()
    """The threads whose title or metadata changed."""

    restored: tuple[Fact, ...] = ()
    """Earlier facts that are current again, since what superseded them is gone."""

    near_matches: tuple[str, ...] = ()
    """Longer words and numbers that hold the text and were left, such as "Christmas" for "Chris"."""

    related: tuple[RelatedMessage, ...] = ()
    """What may repeat the forgotten words. It stays as it is, unless `related=True` was given."""

    def __bool__(self) -> bool:
        return str(self) != "nothing"

    def __str__(self) -> str:
        names = {"messages": "message", "facts": "fact", "preferences": "preference", "summaries": "summary"}
        names |= {"threads": "thread", "titles": "title"}
        counts = {kind: len(getattr(self, kind)) for kind in names}
        listed = [f"{size} {kind if size > 1 else names[kind]}" for kind, size in counts.items() if size]
        return ", ".join(listed) or "nothing"


@dataclass(frozen=True)
class ImportReport:
    """What an import did."""

    format: str
    """`chatgpt`, `claude`, `langchain`, `openai`, `turnkeep` and so on; `empty` if the file had no chat."""
    threads: int
    """How many threads gained messages."""
    added: int
    already_there: int
    skipped: Mapping[str, int]
    """How many messages and other records were not stored, by reason."""
    encoding: str | None = None
    """What the file was read as, such as `utf-8`, `gb18030` or `cp1252`."""
    unowned: tuple[str, ...] = ()
    """The ids of a checkpointer's threads that were left out, because they have no user or several."""
    trimmed: Mapping[str, int] = field(default_factory=dict)
    """How many parts, such as reasoning and attachments, were left out of the messages that are kept, by reason."""
    unread: Mapping[str, str] = field(default_factory=dict)
    """The files of a folder that were not read to their end, each with the cause."""
    notes: int = 0
    """How many of `added` are notes from a memory file, and not messages."""


def _row(tag: str, *cells: str) -> str:
    joined = "".join(f'<{tag} style="text-align:left">{escape(printable(cell))}</{tag}>' for cell in cells)
    return f"<tr>{joined}</tr>"
