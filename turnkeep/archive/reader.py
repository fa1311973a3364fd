"""Read-only descriptions of threads and turns."""

from typing import TYPE_CHECKING, Any

from turnkeep.results import Hit, Thread, TurnContext
from turnkeep.stores.archive import moment
from turnkeep.stores.threads import StoredThread

if TYPE_CHECKING:
    from turnkeep.parts import Parts

_TITLE_CHARACTERS = 60
_REPLIES_SEARCHED = 200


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
        if not (thread := parts.threads.by_key(key)) or not thread.summary:
            return None
        at, span = moment(thread.updated_at), (0, len(thread.summary))
        return Hit(kind, thread.id, None, "summary", None, at, thread.summary, score, key, span)
    for row in parts.archive.by_keys([key]):
        if row.status != "erased" and (thread := parts.threads.by_key(row.thread)):
            text = row.text[start:stop]
            return Hit(kind, thread.id, row.id, row.role, row.name, row.written, text, score, key, (start, stop))
    return None
