"""One turn of a conversation. Every front end goes through these steps, and calls the reply model itself."""

import logging
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from turnkeep.archive.backlog import Backlog
from turnkeep.archive.diff import ArchiveCursor, Cause, messages_after
from turnkeep.archive.notes import has_notes, with_progress
from turnkeep.archive.prepared_summary import SummaryPreparer
from turnkeep.archive.reconcile import Reconciler, Window
from turnkeep.archive.resending import as_sent
from turnkeep.archive.summarizer import Summarizer
from turnkeep.archive.writer import summary_lines
from turnkeep.errors import Superseded, TurnkeepError
from turnkeep.forgetting.expiry import Expiry
from turnkeep.forgetting.redaction import PendingRedactions
from turnkeep.learning.extraction import Handlers
from turnkeep.messages import checked_message
from turnkeep.models.failures import is_overflow, overflow_limit
from turnkeep.policy import policy_for_run
from turnkeep.prompt.assembly import Prompt, PromptInputs, assemble, free_tokens
from turnkeep.prompt.budget import LEAST_ROOM, size_of
from turnkeep.prompt.cuts import first_kept, from_first_kept, may_move_cut, turns_leaving_soon
from turnkeep.prompt.pairing import turns_of
from turnkeep.prompt.reasoning import bound_to_request
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.leases import Leases
from turnkeep.stores.threads import Threads
from turnkeep.turn.agent import AgentConfig, RequestOverhead
from turnkeep.turn.context import ContextFinder, RecalledContext
from turnkeep.turn.identity import place_of, user_of
from turnkeep.turn.lock import TurnLock
from turnkeep.waiting import Task, Wait, in_thread

log = logging.getLogger("turnkeep")


class Turn:
    """The steps, in order: `configure`, `begin`, `archive`, `cut`, `summarize`, `recall`, `request`, `note_reply`,
    `archive` again, and `close`. With tools, those from `archive` on repeat for each round.

    A turn is *nested* when its agent was called from a tool on the same thread. Its messages are then not the user's:
    it reads their memory, takes no lock and writes nothing.
    """

    window: Window
    """What the thread's window holds, as of the last `archive` or `cut`."""

    outer: "Turn | None" = None
    """The turn whose tool runs this one. It records what this one is shown, so that forgetting can follow it."""

    callbacks: Handlers = ()
    """The application's own, which also hear the memory model's work in the background."""

    given: object = None
    """The messages as the caller gave them, where the front end can tell."""

    stored_answer: BaseMessage | None = None
    """The reply that the input's question has already, if the turn is a retry. It is given in place of a new one."""

    def __init__(
        self,
        thread_id: str,
        options: Mapping[str, Any],
        cause: Cause = "turn",
        *,
        db: Database,
        threads: Threads,
        leases: Leases,
        reconciler: Reconciler,
        summarizer: Summarizer,
        preparer: SummaryPreparer,
        finder: ContextFinder,
        pending: PendingRedactions,
        expiry: Expiry,
        backlog: Backlog,
    ) -> None:
        self.user_id, self.thread_id, self._options, self._cause = user_of(options), thread_id, options, cause
        self._db, self._threads, self._reconciler, self._summarizer = db, threads, reconciler, summarizer
        self._finder, self._pending, self._expiry, self._backlog = finder, pending, expiry, backlog
        self._place, self._preparer = place_of(options), preparer
        self.lock = TurnLock(leases, thread_id)
        self.is_nested = self.is_closed = self.is_answered = self._has_begun = self._has_input = False
        self._configured: tuple[AgentConfig, RequestOverhead] | None = None
        self._recalled: RecalledContext | None = None
        self._shown: dict[str | None, dict[str, Any]] = {}
        self._nested_shown: dict[Turn, dict[str, Any]] = {}
        self._summarized_to = 0
        self._cut_unstored: set[str | None] = set()

    def configure(self, agent: AgentConfig, overhead: RequestOverhead | None = None) -> None:
        """Work out the policy and the budget. That is done again only if the agent or its overhead changes."""
        overhead = overhead or (self._configured[1] if self._configured else RequestOverhead(None, "", ()))
        if self._configured != (agent, overhead):
            self.agent, self.plan = agent, agent.plan(policy_for_run(agent.policy, self._options), overhead)
            self._configured = (agent, overhead)

    def begin(self) -> Task[None]:
        """Check that the thread is the user's, and wait until no other turn holds it."""
        if not self._has_begun:
            self._expiry.expire_user(self.user_id)
            self.window = Window(thread := self._threads.claim(self.user_id, self.thread_id, *self._place), [], {})
            self._place = thread.space, bool(thread.private)  # should it be forgotten and begin again
            if not self.is_nested:
                yield from self.lock.acquire()
            self._has_begun = True

    def archive(
        self, messages: Sequence[BaseMessage], cursor: ArchiveCursor | None, *, keeps_answer: bool = True
    ) -> None:
        """Store what is new in a state's messages, and read the window back from the archive.

        If the thread has been forgotten, only a turn's input begins it again: later steps go on without storing.
        A caller that will ask the model in any case gives `keeps_answer=False`, so that a retry replaces its answer.
        """
        thread, learn = self.window.thread, self.plan.policy.learn
        is_input, self._has_input = not self._has_input, True
        if self.is_nested:
            kept = [checked_message(message) for message in messages if message.id not in self._cut_unstored]
            self.window = Window(thread if self._cut_unstored else thread._replace(summary=""), kept, {})
            return
        if self.window.keys and cursor == self.window.cursor and messages == self.window.messages:
            return
        with self._db.transaction():
            current = self._threads.locked(thread.key)
            if cursor and not (current and cursor["thread"] == current.key):
                if self._threads.was_forgotten(cursor["thread"]):
                    messages, current = (messages_after(messages, cursor), current) if is_input else (messages, None)
                cursor = None  # or it is that of the thread which this one was copied from
            if not (current or is_input):
                self.window = Window(thread, list(messages), {})
                return
            thread = current or self._threads.claim(self.user_id, self.thread_id, *self._place)
            sent = as_sent(self.given) if is_input and self._cause == "turn" else []
            for redaction in self._pending.for_thread(self.thread_id, self.lock.holder) or ():
                messages, sent = redaction.state(messages), redaction.state(sent)
            if extract := learn and self.agent.has_memory_model:
                self.agent.extract_for(thread.partition, self.plan.policy, self.callbacks)
            reopened = self._reconciler.reopen(thread, sent, keeps_answer=keeps_answer, learn=learn)
            if not reopened and (transcript := self._reconciler.as_transcript(thread, sent)):
                messages, cursor = transcript, None
            self.window = reopened or self._reconciler.reconcile(
                thread, messages, cursor, self._cause, learn=learn, extract=extract
            )
            self._reconciler.record_shown(self.window, self._shown)
        self._cause, self._shown = "turn", {}
        if reopened or (is_input and cursor and cursor["seen"] == self.window.cursor["seen"]):  # nothing is new
            last = next(reversed(self.window.messages), None)
            self.is_answered = isinstance(last, AIMessage) and not last.tool_calls
            self.stored_answer = last if reopened and self.is_answered else None
        if self.window.thread.summary and not self.agent.policy.summarize and not self.plan.budget.summary:
            self.plan = self.plan.with_policy(summarize=True)._replace(policy=self.plan.policy)  # `compact` wrote it

    def cut(self, requested: Sequence[BaseMessage] | None = None) -> None:
        """Cut the window if it is over its limit. `requested` is the window with what a caller adds to the request."""
        plan, window = self.plan, self.window
        free = free_tokens(self._inputs(self._recalled, window.messages), plan.budget, plan.count)
        if requested is not None and requested != window.messages:
            free -= size_of(requested, plan.count) - size_of(window.messages, plan.count)
        first = first_kept(window.messages, plan.policy, plan.budget, plan.count, free=free)
        if first and window.keys:
            self.window = self._reconciler.cut(window, self._prepared_cut(first, free) or first)
        elif first and first.type == "ai" and self.is_nested:
            self._cut_in_memory(first)

    def _prepared_cut(self, first: BaseMessage, free: int) -> BaseMessage | None:
        """The question at which the prepared summary ends, if the window may as well start there as at `first`."""
        plan, (thread, messages, keys) = self.plan, self.window
        questions = [message for message in messages if message.type == "human"]
        start = next((question for question in questions if keys[question.id] >= thread.next_cut), None)
        if not (thread.next_cut and start and first.type == "human" and may_move_cut(plan.policy)):
            return None
        kept = [message for message in messages if keys[message.id] >= keys[start.id] or message.type == "system"]
        is_over = first_kept(kept, plan.policy, plan.budget, plan.count, free=free)
        return None if is_over or start is questions[-1] else start  # a follow-up needs the last exchange

    def _prepare_summary(self) -> None:
        """Have the next summary written in the background, once it is clear what the next cut will take."""
        plan, (thread, messages, keys) = self.plan, self.window
        is_finished = isinstance(last := messages[-1], AIMessage) and not last.tool_calls
        is_behind = thread.model_summary_end < thread.window_start
        if not is_finished or is_behind or thread.prepared_end or self._has_notes:
            return
        if model := self.agent.summary_model(plan.policy):
            cut = thread.next_cut
            if not cut and (leaving := turns_leaving_soon(messages, plan.policy, plan.budget, plan.count)):
                cut = keys[turns_of([each for each in messages if each.type != "system"])[leaving - 1][-1].id] + 1
            if cut:
                self._preparer.request(thread, cut, model, plan.budget.summary)

    def _cut_in_memory(self, first: BaseMessage) -> None:
        """Cut a nested turn. Its notes are extracts, and last only as long as it does."""
        thread, messages, _ = self.window
        kept = {message.id for message in from_first_kept(messages, first)}
        left = [message for message in messages if message.id not in kept and message.type != "system"]
        self._cut_unstored |= {message.id for message in left}
        lines = summary_lines(StoredMessage.of(message, thread.key) for message in left)
        notes = with_progress(thread.summary, lines, self.plan.budget.notes, self.plan.count)
        self.window = Window(
            thread._replace(summary=notes), [it for it in messages if it.id not in self._cut_unstored], {}
        )

    @property
    def owes_summary(self) -> bool:
        """A summary that failed is tried again at the next cut or turn. Until then the request must not change."""
        thread = self.window.thread
        is_behind = max(thread.model_summary_end, self._summarized_to) < thread.window_start
        return self.plan.policy.summarize and bool(self.window.keys) and is_behind

    def summarize(self, *, asks_model: bool = True) -> Task[None]:
        """Fold the messages that have left the window into the thread's summary, by the memory model or as extracts."""
        if self.owes_summary:
            plan, thread, as_notes = self.plan, self.window.thread, self._has_notes
            model = self.agent.summary_model(plan.policy, is_resting=not asks_model)
            size = plan.budget.notes if as_notes else plan.budget.summary
            if asks_model:
                yield from self._preparer.wait_for(thread)
            folded = yield from self._summarizer.fold(
                thread, model, max_tokens=size, count=plan.count, as_notes=as_notes
            )
            self.window = self.window._replace(thread=folded or thread._replace(summary=""))
            self._summarized_to = thread.window_start

    @property
    def _has_notes(self) -> bool:
        return self.window.starts_inside_turn or has_notes(self.window.thread.summary)

    def compact(self) -> Task[None]:
        """Cut all but the last turn and summarise it, whatever the policy."""
        if self.window.keys:
            self.plan = self.plan.with_policy(summarize=True)
            self.window = self._reconciler.cut(self.window, turns_of(self.window.messages)[-1][0])
            yield from self.summarize()

    def recall(self) -> Task[RecalledContext]:
        """Find what the user's memory adds to the live question. It stays the same through the question's rounds."""
        question = next((turn[0].id for turn in turns_of(self.window.messages)[-1:]), None)
        if not self._recalled or self._recalled.question_id != question:
            yield from self._finder.catch_up(self.window, self.plan, self._backlog.wake)
            timezone = self._options.get("timezone")
            find = partial(self._finder.find, self.window, self.plan, self.agent.namespaces, timezone)
            self._recalled = yield Wait(find, partial(in_thread, find, self._finder.pool))
        assert self._recalled
        return self._recalled

    def request(self, recalled: RecalledContext, messages: Sequence[BaseMessage] | None = None) -> Prompt:
        """Build the next request, within the budget, from the window or from `messages` in its place."""
        inputs = self._inputs(recalled, self.window.messages if messages is None else messages)
        return assemble(inputs, self.plan.budget, self.plan.count)

    def _inputs(self, recalled: RecalledContext | None, messages: Sequence[BaseMessage]) -> PromptInputs:
        overhead = self.plan.overhead
        return PromptInputs(
            system_prompt=overhead.system_prompt,
            tool_tokens=self.plan.tool_tokens,
            tool_schemas=overhead.tool_schemas,
            messages=messages,
            preferences=recalled.preferences if recalled else "",
            summary=self.window.thread.summary,
            has_notes=self._has_notes,
            recalled=recalled.text if recalled else "",
            readable=overhead.can_read_back and not self.is_nested,
        )

    def lower_budget(self, refused: Prompt, error: Exception) -> bool:
        """Aim lower for the rest of this turn, if the error says that the request was too long."""
        if not is_overflow(error):
            return False
        limit, least = overflow_limit(error), self.plan.fixed_tokens + 2 * LEAST_ROOM
        # The provider's tokenizer is unknown, so aim well under its limit.
        suited = max(limit * 3 // 4, least, 64) if limit else None
        if suited:  # other turns learn only from a stated limit: one user's odd request says nothing about theirs
            self.agent.stated_limits[self.plan.overhead.model_name] = suited
        target = suited if suited and limit and limit < refused.tokens else max(refused.tokens // 2, least, 64)
        log.warning("the model refused %d tokens, so trying %d: lower max_prompt_tokens", refused.tokens, target)
        self.plan = self.plan.with_policy(max_prompt_tokens=target)
        return True

    def note_reply(self, reply: BaseMessage, prompt: Prompt, recalled: RecalledContext) -> BaseMessage:
        """Return a reply with ids of its own, and note what it was shown. `archive` stores both."""
        reply = bound_to_request(checked_message(reply), self.plan.overhead.tool_schemas, prompt.messages)
        if any(held.id == reply.id for held in self.window.messages) or self._reconciler.knows(self.window, reply):
            reply.id = str(uuid.uuid4())  # a cache or a provider may use an id twice
        for call in reply.tool_calls if isinstance(reply, AIMessage) else ():
            call["id"] = call["id"] or f"call_{uuid.uuid4().hex[:16]}"
        self._shown[reply.id] = shown = {
            "budget": self.plan.budget.total,
            "parts": prompt.parts,
            "window_start": max(self.window.keys.get(prompt.messages[1].id, 0), self.window.thread.window_start),
            **({"shortened": list(prompt.shortened)} if prompt.shortened else {}),
            **(recalled.sources if prompt.parts["recalled"] else {}),
        }
        if self._nested_shown:
            shown["nested"], self._nested_shown = list(self._nested_shown.values()), {}
        if self.outer:
            self.outer._nested_shown[self] = shown
        return reply

    def add(self, *messages: BaseMessage) -> None:
        """Archive messages that follow the window."""
        if self.window.keys:
            self.archive([*self.window.messages, *messages], self.window.cursor)
        else:
            self.window = self.window._replace(messages=[*self.window.messages, *messages])

    @property
    def is_in_tool_round(self) -> bool:
        """Whether the latest reply called tools, and no later question has come."""
        said = (message for message in reversed(self.window.messages) if message.type in ("ai", "human"))
        return bool(getattr(next(said, None), "tool_calls", None))

    def awaits_results(self) -> bool:
        """Whether the thread ends in tool calls that have no stored results."""
        return not self.is_nested and self._reconciler.ends_in_calls(self.window.thread)

    def keep_results(self, results: Sequence[BaseMessage]) -> None:
        """Store the results of such calls, ahead of this turn's input."""
        with self._db.transaction():
            if results and (thread := self._threads.locked(self.window.thread.key)):
                self._reconciler.reconcile(thread, results, None, "turn", learn=False)

    def is_archived(self, reply: BaseMessage) -> bool:
        return reply.id not in self._shown

    def close(self, unsaved_reply: BaseMessage | None = None) -> None:
        """Let the thread go and start the slow work. `unsaved_reply` is what the user saw of a run that was stopped."""
        was_open, self.is_closed = not self.is_closed, True
        try:
            if was_open and unsaved_reply:
                with suppress(Superseded):
                    self.add(unsaved_reply)
            elif was_open and self._has_begun and self.window.keys and self.plan.policy.summarize:
                with suppress(TurnkeepError):  # the cut can do without it
                    self._prepare_summary()
        except TurnkeepError as error:
            log.warning("a stopped reply could not be stored: %s", error)
        finally:
            self.lock.release()
        if was_open and self._has_begun and not self.is_nested:
            self._backlog.wake(self.window.thread.partition)
