"""Why a reply said what it did: what was sent for it, resolved from references as the archive stands now."""

from turnkeep.context.quotes import only_quotes
from turnkeep.inspector.transcript import Json
from turnkeep.memory.parts import Parts
from turnkeep.memory.views import TurnContext, describe_thread
from turnkeep.search.results import Hit
from turnkeep.stores.threads import StoredThread

_QUESTION_CHARACTERS = 200


def explain_turn(parts: Parts, thread: StoredThread, context: TurnContext) -> Json | None:
    if not (reply := parts.archive.find(thread.key, context.message_id)):
        return None
    start = parts.archive.contexts([reply.key]).get(reply.key, {}).get("window_start") or reply.key
    shown = [row for row in parts.archive.standing(thread.key, start, reply.key) if row.role != "system"]
    asked = max((index for index, row in enumerate(shown) if row.role == "user"), default=0)
    return {
        "budget": context.budget,
        "parts": context.parts,
        "question": shown[asked].text[:_QUESTION_CHARACTERS] if shown else "",
        "window": {"size": asked, "first": shown[0].id} if asked else None,
        "hits": [describe_hit(parts, hit) for hit in context.hits],
        "facts": context.facts,
        "only_quotes": only_quotes(reply.extra),
    }


def describe_hit(parts: Parts, hit: Hit) -> Json:
    thread = parts.threads.named(hit.thread_id)
    return {**vars(hit), "title": describe_thread(parts, thread).title if thread else ""}
