"""Finding what the user's memory has to add to the live question: preferences, facts and passages."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.store.base import BaseStore

from turnkeep.archive.reconcile import Window
from turnkeep.learning.learner import Learner
from turnkeep.learning.preferences import local_time, preferences_block
from turnkeep.learning.selection import Known
from turnkeep.messages import text_of
from turnkeep.prompt.budget import message_size
from turnkeep.prompt.cuts import shown_size
from turnkeep.prompt.pairing import turns_of
from turnkeep.recall.recaller import Recaller
from turnkeep.results import Recall
from turnkeep.stores.keyvalue import preferences_in, user_namespace
from turnkeep.stores.threads import StoredThread
from turnkeep.turn.agent import Namespaces, Plan
from turnkeep.turn.keyless import remembered_text
from turnkeep.waiting import Task

_FRAMING_TOKENS = 48  # today's date, and the summary's tags
_QUERY_ENDS = 2000
_QUOTABLE = 12


class RecalledContext(NamedTuple):
    question_id: str | None
    preferences: str
    text: str
    """The facts and passages, as they go before the question."""
    quoted: str
    """What to reply when there is no model."""
    sources: dict[str, Any]
    """References to what `text` shows."""


class _Visible(NamedTuple):
    """What the prompt shows already, and so is not recalled."""

    first_key: int
    own_words: str
    tokens: int


class ContextFinder:
    def __init__(self, *, store: BaseStore, learner: Learner, recaller: Recaller, may_wait: bool) -> None:
        """`may_wait` says that a search calls something outside this process, so that many should run at once."""
        self._store, self._learner, self._recaller = store, learner, recaller
        self.pool = "network" if may_wait else "search"

    def catch_up(self, window: Window, plan: Plan, wake: Callable[[int], None]) -> Task[None]:
        """In a thread's first turn, have the memory model read what is left of the user's other threads."""
        is_first = not window.thread.window_start and len(turns_of(window.messages)) == 1
        if is_first and window.keys and plan.policy.learn:
            yield from self._learner.job.catch_up(window.thread.partition, min(window.keys.values()), wake)

    def find(self, window: Window, plan: Plan, namespaces: Namespaces, timezone: object) -> RecalledContext:
        """`timezone` serves for a user who has no such preference."""
        thread, count, budget = window.thread, plan.count, plan.budget
        preferences, now = self._preferences_and_time(thread, plan, namespaces, timezone)
        *past, live = turns_of(window.messages) or [[]]
        if not live:
            return RecalledContext(None, preferences, "", "", {})
        query = text_of(live[0])
        if len(query) > 2 * _QUERY_ENDS:  # a long paste has its question at one end
            query = f"{query[:_QUERY_ENDS]}\n{query[-_QUERY_ENDS:]}"
        visible = _visible([message for each in past for message in each], live, window, plan)
        context = [text_of(message) for message in (past[-1] if past else ()) if message.type in ("human", "ai")]

        facts, found, zone = "", Recall(), now.tzinfo or UTC
        fact_ids: list[str] = []
        scope = thread.key if plan.policy.recall_scope == "thread" else None
        if budget.facts:
            facts, fact_ids = self._learner.prompt_block(
                thread.partition, query, max_tokens=budget.facts, count=count, zone=zone, visible=visible.own_words
            )
        taken = plan.fixed_tokens + visible.tokens + sum(map(count, (preferences, facts, thread.summary)))
        if (room := min(budget.recall, budget.total - taken - _FRAMING_TOKENS)) > 0:
            found = self._recaller.recall(
                thread.partition,
                query,
                max_tokens=room,
                now=now,
                count=count,
                thread=scope,
                window=(thread.key, visible.first_key) if window.keys else None,
                context=context,
                selective=True,
            )
        quoted = ""
        if plan.overhead.is_keyless:
            related = self._recaller.plainly_related(query, found.hits[:_QUOTABLE], now, context)
            asked_in = window.keys.get(live[0].id, 0)
            known = (
                self._learner.known_for(thread.partition, query, asked_in)
                if budget.facts and not thread.private
                else Known([], [], False)
            )
            outdated = self._learner.outdated_quotes(hit.key for hit in related if hit.kind == "message")
            lately = (
                self._learner.unread_lately(thread.partition, scope, asked_in)
                if known.is_unanswered and budget.recall
                else []
            )
            quoted = remembered_text(query, known, related, outdated, zone, lately)
        blocks = [block for block in (facts, found.text) if block]
        hits = [[hit.kind, hit.key, *hit.span, round(hit.score, 2)] for hit in found.hits]
        return RecalledContext(
            question_id=live[0].id,
            preferences=preferences,
            text="\n".join([*blocks, f"Today is {now:%Y-%m-%d}."]) if blocks else "",
            quoted=quoted,
            sources={"facts": fact_ids, "hits": hits},
        )

    def _preferences_and_time(
        self, thread: StoredThread, plan: Plan, namespaces: Namespaces, timezone: object
    ) -> tuple[str, datetime]:
        extra = namespaces(thread.user_id) if callable(namespaces) else namespaces
        own = [] if thread.private else [user_namespace(thread.user_id, "prefs")]
        groups = [preferences_in(self._store, tuple(each)) for each in (*own, *extra)]
        zone = next((group["timezone"] for group in groups if "timezone" in group), timezone)
        return preferences_block(groups, max_tokens=plan.budget.preferences, count=plan.count), local_time(None, zone)


def _visible(earlier: list[BaseMessage], live: list[BaseMessage], window: Window, plan: Plan) -> _Visible:
    sizes = [message_size(message, plan.count) for message in earlier]
    tokens = sum(shown_size(size, plan.budget) for size in sizes)
    # The live turn's rounds do not count, so that a resumed turn recalls what it did before.
    tokens += min(message_size(live[0], plan.count), plan.budget.window * 3 // 4)
    # An excerpt hides its middle, and with no model nothing is shown at all.
    hidden = [at for at, size in enumerate(sizes) if plan.overhead.is_keyless or shown_size(size, plan.budget) < size]
    whole = [*earlier, live[0]][hidden[-1] + 1 if hidden else 0 :]
    first_key = window.keys.get(whole[0].id, 0) if hidden else 0
    own_words = "\n".join(text_of(message) for message in whole if message.type == "human")
    start = window.thread.window_start  # which lies inside a long turn, whose own steps are no memories either
    return _Visible(max(first_key, min(start, window.keys.get(live[0].id, start))), own_words, tokens)
