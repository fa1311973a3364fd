"""Fetch the user's preferences, and the facts and passages that bear on the live question."""

from datetime import UTC, datetime
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.learning.preferences import preferences_block
from turnkeep.messages import text_of
from turnkeep.nodes.state import MemoryState, RecalledContext, Update
from turnkeep.parts import local_time
from turnkeep.prompt.budget import message_size, size_of
from turnkeep.prompt.cuts import shown_size
from turnkeep.prompt.pairing import turns_of
from turnkeep.results import Recall
from turnkeep.stores.keyvalue import preferences_in, user_namespace
from turnkeep.stores.threads import StoredThread
from turnkeep.turn.turn import Turn

_FRAMING_TOKENS = 48  # today's date, and the summary's tags
_QUERY_ENDS = 2000
_QUOTABLE = 12


class _Shown(NamedTuple):
    """What the prompt shows already, and so is not recalled."""

    first_key: int
    own_words: str
    tokens: int


def recall(state: MemoryState, turn: Turn) -> Update:
    return {"recalled": recollect(state, turn)}


def recollect(state: MemoryState, turn: Turn) -> RecalledContext:
    parts, count, budget = turn.setup.parts, turn.count, turn.budget
    preferences, now = _preferences_and_time(turn)
    *past, live = turns_of(state["messages"]) or [[]]
    thread = parts.threads.by_key(state["archive_mark"]["thread"]) if "archive_mark" in state else None
    if not (live and thread):
        return RecalledContext(question=None, preferences=preferences, text="", quotes=[], sources={})
    query = text_of(live[0])
    if len(query) > 2 * _QUERY_ENDS:  # a long paste has its question at one end
        query = f"{query[:_QUERY_ENDS]}\n{query[-_QUERY_ENDS:]}"
    shown = _shown([message for each in past for message in each], live, thread, turn)

    context = [text_of(message) for message in (past[-1] if past else ()) if message.type in ("human", "ai")]

    facts, found = "", Recall()
    fact_ids: list[str] = []
    if budget.facts:
        facts, fact_ids = parts.learner.prompt_block(
            thread.owner, query, max_tokens=budget.facts, count=count, zone=now.tzinfo or UTC, visible=shown.own_words
        )
    taken = turn.fixed_tokens + shown.tokens + sum(map(count, (preferences, facts, state.get("summary", ""))))
    if (room := min(budget.recall, budget.total - taken - _FRAMING_TOKENS)) > 0:
        found = parts.recaller.recall(
            thread.owner,
            query,
            max_tokens=room,
            now=now,
            count=count,
            thread=thread.key if turn.policy.recall_scope == "thread" else None,
            window=(thread.key, shown.first_key),
            context=context,
            selective=True,
        )
    quotable = [] if turn.frame.model else parts.recaller.plainly_related(query, found.hits[:_QUOTABLE], now, context)
    blocks = [block for block in (facts, found.text) if block]
    return RecalledContext(
        question=live[0].id,
        preferences=preferences,
        text="\n".join([*blocks, f"Today is {now:%Y-%m-%d}."]) if blocks else "",
        quotes=[(hit.created_at, hit.text) for hit in quotable],
        sources={
            "facts": fact_ids,
            "hits": [[hit.kind, hit.key, *hit.span, round(hit.score, 2)] for hit in found.hits],
        },
    )


def _preferences_and_time(turn: Turn) -> tuple[str, datetime]:
    namespaces, store = turn.setup.namespaces, turn.setup.parts.store
    extra = namespaces(turn.user_id) if callable(namespaces) else namespaces
    groups = [preferences_in(store, tuple(each)) for each in (user_namespace(turn.user_id, "prefs"), *extra)]
    zone = next((group["timezone"] for group in groups if "timezone" in group), None)
    return preferences_block(groups, max_tokens=turn.budget.preferences, count=turn.count), local_time(None, zone)


def _shown(earlier: list[BaseMessage], live: list[BaseMessage], thread: StoredThread, turn: Turn) -> _Shown:
    sizes = [message_size(message, turn.count) for message in earlier]
    tokens = sum(shown_size(size, turn.budget) for size in sizes)
    tokens += min(size_of(live, turn.count), turn.budget.window * 3 // 4)
    # An excerpt hides its middle, and with no model nothing is shown at all.
    hidden = [index for index, size in enumerate(sizes) if not turn.frame.model or shown_size(size, turn.budget) < size]
    whole = [*earlier, live[0]][hidden[-1] + 1 if hidden else 0 :]
    first = turn.setup.parts.archive.find(thread.key, str(whole[0].id)) if hidden else None
    own_words = "\n".join(text_of(message) for message in whole if message.type == "human")
    return _Shown(max(first.key if first else 0, thread.window_start), own_words, tokens)
