"""What recall returns."""

from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Literal

from turnkeep.text import printable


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


def _row(tag: str, *cells: str) -> str:
    joined = "".join(f'<{tag} style="text-align:left">{escape(printable(cell))}</{tag}>' for cell in cells)
    return f"<tr>{joined}</tr>"
