"""Why a reply said what it did: what was sent for it, resolved from references as the archive stands now."""

from collections.abc import Sequence

from turnkeep.archive.reader import describe_thread
from turnkeep.inspector.transcript import Json
from turnkeep.parts import Parts
from turnkeep.results import Hit, TurnContext
from turnkeep.stores.threads import StoredThread

_QUESTION_CHARACTERS = 200


def explain_turn(parts: Parts, thread: StoredThread, context: TurnContext) -> Json | None:
    if not (reply := parts.archive.find(thread.key, context.message_id)):
        return None
    start = parts.archive.contexts([reply.key]).get(reply.key, {}).get("window_start") or reply.key
    shown = [row for row in parts.archive.active(thread.key, start, reply.key) if row.role != "system"]
    asked = max((index for index, row in enumerate(shown) if row.role == "user"), default=0)
    return {
        "budget": context.budget,
        "parts": context.parts,
        "question": shown[asked].text[:_QUESTION_CHARACTERS] if shown else "",
        "window": {"size": asked, "first": shown[0].id} if asked else None,
        "hits": describe_hits(parts, context.hits),
        "facts": context.facts,
        "only_quotes": reply.only_quotes,
    }


def describe_hits(parts: Parts, hits: Sequence[Hit]) -> list[Json]:
    threads = (parts.threads.by_id(thread_id) for thread_id in {hit.thread_id for hit in hits})
    titles = {thread.id: describe_thread(parts, thread).title for thread in threads if thread}
    return [{**vars(hit), "title": titles.get(hit.thread_id, "")} for hit in hits]
