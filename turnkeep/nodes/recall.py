"""Fetch the user's preferences, and the facts and passages that bear on the live question."""

from turnkeep.context.pairing import turns_of
from turnkeep.context.sizes import size_of
from turnkeep.context.window import shown_size
from turnkeep.limits import MAX_QUERY_CHARACTERS
from turnkeep.memory.parts import local_time
from turnkeep.messages import text_of
from turnkeep.nodes.state import MemoryState, Recollection, Update
from turnkeep.nodes.turn import Turn
from turnkeep.profile.preferences import preferences_block
from turnkeep.search.results import Recall
from turnkeep.stores.keyvalue import preferences_in, user_namespace

_DATE_TOKENS = 24
_QUERY_ENDS = min(2000, MAX_QUERY_CHARACTERS // 2)


def recall(state: MemoryState, turn: Turn) -> Update:
    return {"recalled": recollect(state, turn)}


def recollect(state: MemoryState, turn: Turn) -> Recollection:
    parts, count, budget = turn.setup.parts, turn.count, turn.budget
    extra = turn.setup.namespaces(turn.user_id) if callable(turn.setup.namespaces) else turn.setup.namespaces
    groups = [preferences_in(parts.store, each) for each in (user_namespace(turn.user_id, "prefs"), *extra)]
    preferences = preferences_block(groups, max_tokens=budget.preferences, count=count)
    now = local_time(None, next((group["timezone"] for group in groups if "timezone" in group), None))

    *past, live = turns_of(state["messages"]) or [[]]
    thread = parts.threads.keyed(state["archive_mark"]["thread"]) if "archive_mark" in state else None
    if not (live and thread and now.tzinfo):
        return Recollection(question=None, preferences=preferences, text="", quotes=[], sources={})
    query = text_of(live[0])
    if len(query) > 2 * _QUERY_ENDS:  # a long paste has its question at one end
        query = f"{query[:_QUERY_ENDS]}\n{query[-_QUERY_ENDS:]}"

    facts, found = "", Recall()
    fact_ids: list[str] = []
    if turn.policy.learn:
        facts, fact_ids = parts.learner.prompt_block(
            thread.owner, query, max_tokens=budget.facts, count=count, zone=now.tzinfo
        )
    # What the prompt shows whole is not recalled. An excerpt is not whole, and with no model nothing is shown.
    earlier = [message for each in past for message in each]
    sizes = [size_of([message], count) for message in earlier]
    excerpts = [index for index, size in enumerate(sizes) if shown_size(size, budget) < size]
    first_whole = thread.window_start
    if excerpts or turn.frame.model is None:
        after = [*earlier, live[0]][excerpts[-1] + 1] if turn.frame.model else live[0]
        first_whole = row.key if (row := parts.archive.find(thread.key, str(after.id))) else first_whole
    taken = sum(shown_size(size, budget) for size in sizes) + min(size_of(live, count), budget.window * 3 // 4)
    taken += turn.fixed_tokens + _DATE_TOKENS + sum(map(count, (preferences, facts, state.get("summary", ""))))
    if (room := min(budget.recall, budget.total - taken - _DATE_TOKENS)) > 0:
        found = parts.recaller.recall(
            thread.owner,
            query,
            max_tokens=room,
            now=now,
            count=count,
            thread=thread.key if turn.policy.recall_scope == "thread" else None,
            window=(thread.key, first_whole),
            context=[text_of(message) for message in (past[-1] if past else ()) if message.type in ("human", "ai")],
            selective=True,
        )
    blocks = [block for block in (facts, found.text) if block]
    best_first = sorted(found.hits, key=lambda hit: -hit.score)
    return Recollection(
        question=live[0].id,
        preferences=preferences,
        text="\n".join([*blocks, f"Today is {now:%Y-%m-%d}."]) if blocks else "",
        quotes=[(hit.created_at.astimezone(now.tzinfo).isoformat(), hit.text) for hit in best_first],
        sources={
            "facts": fact_ids,
            "hits": [[hit.kind, hit.key, *hit.span, round(hit.score, 2)] for hit in best_first],
        },
    )
