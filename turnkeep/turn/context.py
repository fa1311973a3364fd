"""Finds what the user's memory adds to a request: what stands in its prefix, and what bears on the live question."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.store.base import BaseStore

from turnkeep.archive.reconcile import Window
from turnkeep.learning.extraction import Extraction
from turnkeep.learning.learner import Learner
from turnkeep.learning.preferences import local_time, preferences_block
from turnkeep.learning.selection import Shown, by_importance, fitted, line_of
from turnkeep.messages import text_of
from turnkeep.prompt.budget import message_size
from turnkeep.prompt.cuts import shown_size
from turnkeep.prompt.dates import Dates, dates_of
from turnkeep.prompt.pairing import turns_of
from turnkeep.prompt.tokens import count_tokens
from turnkeep.recall.recaller import Found, Recaller
from turnkeep.stores.facts import Statement
from turnkeep.stores.keyvalue import preferences_in
from turnkeep.stores.threads import Prefix
from turnkeep.turn.agent import Namespaces, Plan
from turnkeep.turn.keyless import quotations
from turnkeep.waiting import Task

_FRAMING_TOKENS = 64  # the dates, and the summary's tags
_PAUSE_SECONDS = 60.0  # after which a thread counts as taken up again
_QUERY_ENDS = 2000
_PROFILE_TOKENS = 2000


class RecalledContext(NamedTuple):
    preferences: str = ""
    standing: Shown = Shown()
    """The profile and the standing facts, as they go in the system message."""
    prefix: Prefix | None = None
    """Says which those are, so that the thread's later turns show the same."""
    dates: Dates = Dates()
    text: str = ""
    """The facts and passages, as they go before the question."""
    fact_ids: tuple[str, ...] = ()
    hits: tuple[Any, ...] = ()
    """With `fact_ids`, references to what `text` shows."""
    quoted: Sequence[str] = ()
    """What to reply when there is no model."""


class _Visible(NamedTuple):
    """What the prompt shows already, and so is not recalled."""

    first_key: int
    keys: set[int]
    tokens: int


class ContextFinder:
    def __init__(
        self, *, store: BaseStore, learner: Learner, extraction: Extraction, recaller: Recaller, may_wait: bool
    ) -> None:
        """`may_wait` says that a search calls something outside this process, so that many should run at once."""
        self._store, self._learner, self._extraction, self._recaller = store, learner, extraction, recaller
        self.pool = "network" if may_wait else "search"

    def catch_up(self, window: Window, plan: Plan, wake: Callable[[int], None]) -> Task[None]:
        """When a thread begins or is taken up again, have the memory model read what is left of the user's others."""
        *past, live = turns_of([each for each in window.messages if each.type != "system"]) or [[]]
        if not (live and window.keys and plan.policy.learn):
            return
        pause = window.times[live[0].id] - window.times[past[-1][-1].id] if past else 0
        if pause > _PAUSE_SECONDS or not (past or window.thread.window_start):
            yield from self._extraction.catch_up(window.thread, wake)

    def profile(self, user_id: str, partition: int | None, space: str) -> str:
        """The preferences, the profile and the standing facts, as a new thread would have them."""
        chosen, facts = self._learner.preferences.shown(user_id, space), ""
        if partition:
            rows, zone = self._learner.facts_store.always_shown(partition), self._learner.zone(partition)
            sentences = self._learner.profiles.read(partition)
            facts = fitted(
                by_importance(rows), sentences, max_tokens=_PROFILE_TOKENS, count=count_tokens, zone=zone
            ).text
        return "\n".join(
            filter(None, [preferences_block([chosen], max_tokens=_PROFILE_TOKENS, count=count_tokens), facts])
        )

    def find(self, window: Window, plan: Plan, namespaces: Namespaces, timezone: object) -> RecalledContext:
        """`timezone` serves for a user who has no such preference."""
        thread, count, budget = window.thread, plan.count, plan.budget
        preferences, now = self._preferences_and_time(window, plan, namespaces, timezone)
        *past, live = turns_of(window.messages) or [[]]
        if not live:
            return RecalledContext(preferences)
        zone, dates = now.tzinfo or UTC, dates_of(window.messages, window.times, now)
        standing, prefix, unshown = self._standing(window, plan, zone)
        visible = _visible([message for each in past for message in each], live, window, plan)
        taken = (preferences, standing.text, thread.summary, *dates.marks.values())
        left = budget.total - plan.fixed_tokens - visible.tokens - sum(map(count, taken)) - _FRAMING_TOKENS
        is_new = [it for it in unshown if it.key > prefix.facts or it.kind == "safety" or _is_in(window, it)]
        # Safety facts that outgrow their share take the room of passages.
        urgent = min(sum(count(line_of(it, zone)) + 1 for it in unshown if it.kind == "safety"), budget.recall)
        room = min(budget.recall, left - budget.facts // 2 * bool(unshown or standing.text)) - urgent

        query = text_of(live[0])
        if len(query) > 2 * _QUERY_ENDS:  # a long paste has its question at one end
            query = f"{query[:_QUERY_ENDS]}\n{query[-_QUERY_ENDS:]}"
        found = Found()
        if room > 0 or budget.facts:
            found = self._recaller.search(
                thread.partition,
                query,
                max_tokens=max(room, 0),
                now=now,
                count=count,
                thread=thread.key if plan.policy.recall_scope == "thread" else None,
                window=(thread.key, visible.first_key) if window.keys else None,
                context=[text_of(each) for each in (past[-1] if past else ()) if each.type in ("human", "ai")],
                selective=True,
                with_facts=bool(budget.facts),
            )
        passages, ranked = found.passages, self._learner.facts_store.current(thread.partition, found.fact_ids)
        # Standing facts that are not in the prefix come first if they are new, and otherwise as they rank.
        wanted = dict.fromkeys(
            [
                *(fact for fact in ranked if fact in is_new),
                *is_new,
                *ranked,
                *(fact for fact in unshown if fact.kind == "instruction"),
            ]
        )
        wanted = {fact: None for fact in wanted if fact not in standing.facts and fact.message not in visible.keys}
        unsaid = (
            fact for fact in wanted if fact.source != "user" or fact.is_standing or fact.text not in passages.text
        )
        facts = fitted(
            unsaid, max_tokens=min(budget.facts + urgent, left - count(passages.text)), count=count, zone=zone
        )

        blocks = [block for block in (facts.text, passages.text) if block]
        text = "\n".join([*blocks, dates.today]) if blocks or not dates.is_one_day else ""
        hits = [[hit.kind, hit.key, *hit.span, round(hit.score, 2)] for hit in passages.hits]
        told = [fact for fact in ranked if fact.message != window.keys.get(live[0].id, 0)]
        quoted = quotations(told, passages.hits, zone) if plan.overhead.is_keyless else ()
        return RecalledContext(preferences, standing, prefix, dates, text, tuple(facts.fact_ids), tuple(hits), quoted)

    def _standing(self, window: Window, plan: Plan, zone: tzinfo) -> tuple[Shown, Prefix, list[Statement]]:
        """What the system message shows until the next cut, and the standing facts that it lacks."""
        thread = window.thread
        if not plan.budget.standing or thread.private:
            return Shown(), thread.prefix, []
        rows = by_importance(self._learner.facts_store.always_shown(thread.partition))
        through, version, _ = thread.prefix
        is_fresh = through < 0
        profiles = self._learner.profiles
        sentences = profiles.read(thread.partition, None if is_fresh else version) if is_fresh or version else []
        if is_fresh:
            through = max((row.key for row in rows), default=0)
            version = max((sentence.version for sentence in sentences), default=0)
        held = [row for row in rows if row.key <= through and not _is_in(window, row)]
        shown = fitted(held, sentences, max_tokens=plan.budget.standing, count=plan.count, zone=zone)
        return shown, Prefix(through, version, plan.count(shown.text)), [row for row in rows if row not in shown.facts]

    def _preferences_and_time(
        self, window: Window, plan: Plan, namespaces: Namespaces, timezone: object
    ) -> tuple[str, datetime]:
        thread = window.thread
        speakers = {message.name for message in window.messages if message.name and message.type == "human"}
        own = {} if thread.private else self._learner.preferences.shown(thread.user_id, thread.space, speakers)
        extra = namespaces(thread.user_id) if callable(namespaces) else namespaces
        groups = [own, *(preferences_in(self._store, tuple(each)) for each in extra)]
        zone = next((group["timezone"] for group in groups if "timezone" in group), timezone)
        return preferences_block(groups, max_tokens=plan.budget.preferences, count=plan.count), local_time(None, zone)


def _is_in(window: Window, fact: Statement) -> bool:
    """Whether a fact is a quotation of a message that the window still has."""
    return fact.source == "user" and fact.message in window.keys.values()


def _visible(earlier: list[BaseMessage], live: list[BaseMessage], window: Window, plan: Plan) -> _Visible:
    sizes = [message_size(message, plan.count) for message in earlier]
    tokens = sum(shown_size(size, plan.budget) for size in sizes)
    # The live turn's rounds do not count, so that a resumed turn recalls what it did before.
    tokens += min(message_size(live[0], plan.count), plan.budget.window * 3 // 4)
    # An excerpt hides its middle, and with no model nothing is shown at all.
    hidden = [at for at, size in enumerate(sizes) if plan.overhead.is_keyless or shown_size(size, plan.budget) < size]
    whole = [*earlier, live[0]][hidden[-1] + 1 if hidden else 0 :]
    first_key = window.keys.get(whole[0].id, 0) if hidden else 0
    keys = {window.keys.get(message.id, 0) for message in whole if message.type == "human"}
    start = window.thread.window_start  # which lies inside a long turn, whose own steps are no memories either
    return _Visible(max(first_key, min(start, window.keys.get(live[0].id, start))), keys, tokens)
