"""Read-only descriptions of threads and turns."""

from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import TYPE_CHECKING, Any

from turnkeep.profile.facts import Fact
from turnkeep.search.results import Hit, Recall
from turnkeep.stores.archive import moment
from turnkeep.stores.threads import StoredThread

if TYPE_CHECKING:
    from turnkeep.memory.parts import Parts

_TITLE_CHARACTERS = 60
_REPLIES_SEARCHED = 200


@dataclass(frozen=True)
class Thread:
    id: str
    title: str
    """The start of its first question."""

    created_at: datetime
    updated_at: datetime
    message_count: int
    summary: str


@dataclass(frozen=True)
class TurnContext:
    """What the model was sent for one reply. It is kept as references, so forgotten sources drop out of it."""

    message_id: str
    budget: int
    parts: dict[str, int]
    """Tokens for system, tools, preferences, summary, window, recalled and question."""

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


def describe_thread(parts: "Parts", thread: StoredThread) -> Thread:
    size, opening = parts.archive.outline(thread.key)
    title = " ".join(opening.split())
    title = title if len(title) <= _TITLE_CHARACTERS else title[: _TITLE_CHARACTERS - 1] + "…"
    return Thread(thread.id, title, moment(thread.created_at), moment(thread.updated_at), size, thread.summary)


def describe_turn(parts: "Parts", thread: StoredThread, message_id: str | None) -> TurnContext | None:
    if message_id is None:
        rows = parts.archive.latest(thread.key, _REPLIES_SEARCHED)
    else:
        rows = [row] if (row := parts.archive.find(thread.key, message_id)) and row.status != "erased" else []
    if not (contexts := parts.archive.contexts([row.key for row in rows])):
        return None
    reply = next(row for row in reversed(rows) if row.key in contexts)
    context = contexts[reply.key]
    hits = tuple(hit for reference in context.get("hits", ()) if (hit := _hit(parts, *reference)))
    facts = [fact for fact in parts.learner.facts(thread.owner, history=True) if fact.id in context.get("facts", ())]
    return TurnContext(reply.id, context["budget"], context["parts"], hits, tuple(facts))


def _hit(parts: "Parts", kind: Any, key: int, start: int, stop: int, score: float) -> Hit | None:
    if kind == "summary":
        if not (thread := parts.threads.keyed(key)) or not thread.summary:
            return None
        at, span = moment(thread.updated_at), (0, len(thread.summary))
        return Hit(kind, thread.id, None, "summary", None, at, thread.summary, score, key, span)
    for row in parts.archive.keyed([key]):
        if row.status != "erased" and (thread := parts.threads.keyed(row.thread)):
            text = row.text[start:stop]
            return Hit(kind, thread.id, row.id, row.role, row.name, row.written, text, score, key, (start, stop))
    return None
