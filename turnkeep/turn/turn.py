"""One turn of a conversation. Every front end goes through these steps, and calls the reply model itself."""

import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage

from turnkeep.archive.diff import ArchiveCursor, Cause, messages_after
from turnkeep.archive.intake import Input
from turnkeep.archive.notes import has_notes
from turnkeep.archive.prepared_summary import SummaryPreparer
from turnkeep.archive.reconcile import Window
from turnkeep.archive.summarizer import SECONDS_PER_TURN, Summarizer
from turnkeep.attachments.reading import has_unread_files, with_files_read
from turnkeep.backlog import Backlog
from turnkeep.errors import Superseded, TurnkeepError
from turnkeep.interrupts import uninterrupted
from turnkeep.learning.learner import Learner
from turnkeep.learning.readers import PLAIN, Handlers, MemoryModel, Reader, Reading
from turnkeep.messages import checked_message
from turnkeep.models.failures import is_overflow, overflow_limit
from turnkeep.policy import policy_for_run
from turnkeep.prompt.assembly import Prompt, PromptInputs, assemble, free_tokens
from turnkeep.prompt.budget import LEAST_ROOM, loaded_size, size_of
from turnkeep.prompt.cuts import first_kept, may_move_cut, turns_leaving_soon
from turnkeep.prompt.pairing import turns_of, well_formed
from turnkeep.prompt.reasoning import bound_to_request
from turnkeep.recall.terms import index_terms
from turnkeep.tracing import Operation
from turnkeep.turn.agent import AgentConfig, MemoryModels, RequestOverhead
from turnkeep.turn.context import ContextFinder, RecalledContext
from turnkeep.turn.held_thread import HeldThread
from turnkeep.turn.identity import Place, place_of, user_of
from turnkeep.waiting import Task, Wait, in_thread

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

log = logging.getLogger("turnkeep")


class HoldThread(Protocol):
    def __call__(self, user_id: str, thread_id: str, place: Place, *, is_nested: bool) -> HeldThread: ...


def _files_read(messages: Sequence[BaseMessage], cursor: ArchiveCursor | None) -> Task[Sequence[BaseMessage]]:
    """A state whose new messages carry their files' words. They are read here, before any transaction begins."""
    has_blocks = [message for message in messages if type(message.content) is list]  # seldom, and quick to rule out
    if not has_blocks or not any(map(has_unread_files, new := messages_after(messages, cursor))):
        return messages

    def read() -> list[BaseMessage]:
        return [*messages[: len(messages) - len(new)], *map(with_files_read, new)]

    done: list[BaseMessage] = yield Wait(read, partial(in_thread, read))
    return done


class Turn:
    """Open, prepare, answer, close.

    `open` takes the thread and stores the input. `cut`, `summarize` and `recall` prepare. `request` is what the model
    answers, and `note_reply` and `add` store that. `close` lets the thread go. With tools, the middle two repeat.

    A turn is *nested* when its agent was called from a tool on the same thread. It then reads the user's memory, takes
    no lease and writes nothing.
    """

    callbacks: Handlers = ()
    """The application's own, which also hear the memory model's work in the background."""

    given: object = None
    """The messages as the caller gave them, where the front end can tell."""

    stored_answer: BaseMessage | None = None
    """The reply that the input's question has already, if the turn is a retry. It is given in place of a new one."""

    is_repeat: bool = False
    """Whether the input added nothing to the thread."""

    ends_with_checkpoint: bool = False
    """Whether nobody can see the last reply before the run's one checkpoint, so that the two are stored together."""

    last_reply: BaseMessage | None = None
    """That reply, until it is stored."""

    def __init__(
        self,
        thread_id: str,
        options: Mapping[str, Any],
        cause: Cause = "turn",
        *,
        is_nested: bool = False,
        outer: "Turn | None" = None,
        hold_thread: HoldThread,
        summarizer: Summarizer,
        preparer: SummaryPreparer,
        finder: ContextFinder,
        backlog: Backlog,
        learner: Learner,
        models: MemoryModels,
    ) -> None:
        """`outer` is the turn whose tool runs this one. It records what this one is shown, for forgetting to follow."""
        self.user_id, self.thread_id, self._options, self._cause = user_of(options), thread_id, options, cause
        self._summarizer, self._preparer, self._finder, self._backlog = summarizer, preparer, finder, backlog
        self._learner, self._models, self.is_nested = learner, models, is_nested
        self._outer = outer if outer and outer._backlog is backlog else None  # keys mean nothing to another Memory
        self.thread = hold_thread(self.user_id, thread_id, place_of(options), is_nested=is_nested)
        self.is_open = self.is_closed = self.is_answered = False
        self._configured: tuple[AgentConfig, RequestOverhead] | None = None
        self._recalled: RecalledContext | None = None
        self._recalled_for: tuple[str | None, int] | None = None
        self._nested_shown: dict[Turn, dict[str, Any]] = {}
        self._memory_model: MemoryModel | None = None
        self._reader: Reader = None
        self._summarized_to = 0
        self._traced: Operation = Operation(
            "turn", outer._traced if outer else None, {"gen_ai.conversation.id": thread_id}
        )

    @property
    def window(self) -> Window:
        return self.thread.window

    @property
    def has_thread(self) -> bool:
        """Whether it has looked its thread up, and so has a window."""
        return hasattr(self.thread, "window")

    def configure(self, agent: AgentConfig, overhead: RequestOverhead | None = None) -> None:
        """Work out the policy and the budget. That is done again only if the agent or its overhead changes."""
        overhead = overhead or (self._configured[1] if self._configured else RequestOverhead(None, "", ()))
        if self._configured != (agent, overhead):
            self.agent, self.plan = agent, agent.plan(policy_for_run(agent.policy, self._options), overhead)
            self._configured = (agent, overhead)
            self._choose_reader(overhead.model if agent.memory_model is ... else agent.memory_model)

    def _choose_reader(self, model: "BaseChatModel | None") -> None:
        """Have this turn's memory work go to its own model. The middleware knows that only once it has a request."""
        policy, readers, holder = self.plan.policy, self._learner.readers, self.thread.lease.holder
        self._memory_model = by = self._models.of(model, policy) if model else None
        if not policy.learn or self.is_nested:
            self._reader = None
        elif not by and self.agent.memory_model is not ...:
            self._reader = PLAIN
        else:
            self._reader = holder
            readers.begin(holder, Reading(by, self.callbacks, self._options.get("timezone")) if by else None)
            if self.is_open and by and by.endpoint:
                self._learner.queue.name_endpoint(self.window.thread.partition, holder, by.endpoint)

    def open(
        self,
        messages: Sequence[BaseMessage],
        cursor: ArchiveCursor | None = None,
        *,
        keeps_answer: bool = True,
        detects_edits: bool = False,
    ) -> Task[None]:
        """Check that the thread is the user's, wait until no other turn holds it, and store the input."""
        is_transcript = None if detects_edits else self.plan.policy.input_is_transcript
        messages = yield from _files_read(messages, cursor)
        input = Input(messages, cursor, self.given, self._cause, is_transcript, keeps_answer)
        with Operation("open", self._traced):
            window, is_retry, _ = yield from self.thread.open(input, self._reader)
        self.is_open = True
        if is_retry or (cursor and window.keys and cursor["seen"] == window.cursor["seen"]):  # nothing is new
            self.is_repeat, last = True, next(reversed(window.messages), None)
            self.is_answered = isinstance(last, AIMessage) and not last.tool_calls
            self.stored_answer = last if is_retry and self.is_answered else None

    def follow(self, messages: Sequence[BaseMessage], cursor: ArchiveCursor | None) -> Task[None]:
        """Open the turn on a graph's state, or store what other nodes have added to that since."""
        if self.is_open:
            self.thread.follow((yield from _files_read(messages, cursor)), cursor, self._reader)
        else:
            yield from self.open(messages, cursor)

    def cut(self, requested: Sequence[BaseMessage] | None = None) -> None:
        """Cut the window if it is over its limit. `requested` is the window with what a caller adds to the request."""
        window = self.window
        if window.thread.summary and not self.agent.policy.summarize and not self.plan.budget.summary:
            self.plan = self.plan.with_policy(summarize=True)._replace(policy=self.plan.policy)  # `compact` wrote it
        plan, requested = self.plan, window.messages if requested is None else requested
        free = free_tokens(self._inputs(self._recalled, requested), plan.budget, plan.count)
        if not self._recalled and (standing := window.thread.prefix_tokens):
            free = min(free, plan.budget.window - max(standing - plan.budget.facts // 4, 0))
        if self.is_in_tool_round or requested != window.messages:  # repairs, such as unique call ids, take room too
            stored = (message for message in window.messages if message.type != "system")
            free -= size_of(well_formed(requested), plan.count) - size_of(stored, plan.count)
        if first := first_kept(window.messages, plan.policy, plan.budget, plan.count, free=free):
            self.thread.cut((window.keys and self._prepared_cut(first, free)) or first, plan)

    def _prepared_cut(self, first: BaseMessage, free: int) -> BaseMessage | None:
        """The question at which the prepared summary ends, if the window may as well start there as at `first`."""
        plan, (thread, messages, keys, _) = self.plan, self.window
        questions = [message for message in messages if message.type == "human"]
        start = next((question for question in questions if keys[question.id] >= thread.next_cut), None)
        if not (thread.next_cut and start and first.type == "human" and may_move_cut(plan.policy)):
            return None
        kept = [message for message in messages if keys[message.id] >= keys[start.id] or message.type == "system"]
        is_over = first_kept(kept, plan.policy, plan.budget, plan.count, free=free)
        return None if is_over or start is questions[-1] else start  # a follow-up needs the last exchange

    def _prepare_summary(self) -> None:
        """Have the next summary written in the background, once it is clear what the next cut will take."""
        plan, (thread, messages, keys, _) = self.plan, self.window
        is_finished = isinstance(last := messages[-1], AIMessage) and not last.tool_calls
        is_behind = thread.model_summary_end < thread.window_start
        if not is_finished or thread.prepared_end or self._has_notes or not (model := self._memory_model):
            return
        if is_behind and not model.backoff.ready:  # a model that is too slow for a turn gets its time here
            self._preparer.request(thread, thread.window_start, model, plan.budget.summary)
        elif not is_behind:
            cut = thread.next_cut
            if not cut and (leaving := turns_leaving_soon(messages, plan.policy, plan.budget, plan.count)):
                cut = keys[turns_of([each for each in messages if each.type != "system"])[leaving - 1][-1].id] + 1
            if cut:
                self._preparer.request(thread, cut, model, plan.budget.summary)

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
            deadline = time.monotonic() + SECONDS_PER_TURN * asks_model  # past it, extracts stand in for now
            model = self._memory_model and self._memory_model._replace(deadline=deadline)
            size = plan.budget.notes if as_notes else plan.budget.summary
            with Operation("summarize", self._traced) as traced:
                if asks_model:
                    yield from self._preparer.wait_for(thread, deadline)
                folded = yield from self._summarizer.fold(
                    thread, model, max_tokens=size, count=plan.count, as_notes=as_notes
                )
                traced.count({"turnkeep.tokens.summary": plan.count(folded.summary) if folded else 0})
            self.thread.window = self.window._replace(thread=folded or thread._replace(summary=""))
            self._summarized_to = thread.window_start

    @property
    def _has_notes(self) -> bool:
        return self.window.starts_inside_turn or has_notes(self.window.thread.summary)

    def compact(self) -> Task[None]:
        """Cut all but the last turn and summarise it, whatever the policy."""
        if self.window.keys:
            self.plan = self.plan.with_policy(summarize=True)
            self.thread.cut(turns_of(self.window.messages)[-1][0], self.plan)
            yield from self.summarize()

    def recall(self) -> Task[RecalledContext]:
        """Find what the user's memory adds to the live question. It stays the same through the question's rounds."""
        question = next((turn[0].id for turn in turns_of(self.window.messages)[-1:]), None)
        if not self._recalled or self._recalled_for != (question, self.thread.erasures):
            self._recalled_for = (question, self.thread.erasures)
            self._learner.readers.offer(self.window.thread.partition, self.thread.lease.holder)
            timezone = self._options.get("timezone")
            find = partial(self._finder.find, self.window, self.plan, self.agent.namespaces, timezone)
            with Operation("recall", self._traced) as traced:
                yield from self._finder.catch_up(self.window, self.plan, self._backlog.wake)
                found: RecalledContext = yield Wait(uninterrupted()(find), partial(in_thread, find, self._finder.pool))
                counts = {"hits": len(found.hits), "facts": len(found.fact_ids)}
                counts["tokens.recalled"] = self.plan.count(found.text)
                traced.count({f"turnkeep.{name}": count for name, count in counts.items()})
            self._recalled = found
        self.thread.prefix = self._recalled.prefix
        return self._recalled

    def request(self, recalled: RecalledContext, messages: Sequence[BaseMessage] | None = None) -> Prompt:
        """Build the next request, within the budget, from the window or from `messages` in its place."""
        inputs = self._inputs(recalled, self.window.messages if messages is None else messages)
        return assemble(inputs, self.plan.budget, self.plan.count)

    def _inputs(self, recalled: RecalledContext | None, messages: Sequence[BaseMessage]) -> PromptInputs:
        overhead, recalled = self.plan.overhead, recalled or RecalledContext()
        return PromptInputs(
            system_prompt=overhead.system_prompt,
            tool_tokens=self.plan.tool_tokens + loaded_size(overhead.tool_schemas, messages, self.plan.count),
            terms=index_terms,
            tool_schemas=overhead.tool_schemas,
            messages=messages,
            preferences=recalled.preferences,
            profile=recalled.standing.text,
            dates=recalled.dates,
            summary=self.window.thread.summary,
            has_notes=self._has_notes,
            recalled=recalled.text,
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
        """Return a reply with ids of its own, and note what it was shown. `add` stores both."""
        reply = bound_to_request(checked_message(reply), self.plan.overhead.tool_schemas, prompt.messages)
        if self.thread.knows(reply):
            reply.id = str(uuid.uuid4())  # a cache or a provider may use an id twice
        for call in reply.tool_calls if isinstance(reply, AIMessage) else ():
            call["id"] = call["id"] or f"call_{uuid.uuid4().hex[:16]}"
        counts = {f"turnkeep.tokens.{part}": tokens for part, tokens in prompt.parts.items()}
        self._traced.count({"turnkeep.requests": 1, "turnkeep.tokens": prompt.tokens, **counts})
        is_recalled = bool(prompt.parts["recalled"])
        shown: dict[str, Any]
        self.thread.shown[reply.id] = shown = {
            "budget": self.plan.budget.total,
            "parts": prompt.parts,
            "window_start": max(self.window.keys.get(prompt.messages[1].id, 0), self.window.thread.window_start),
            **({"shortened": list(prompt.shortened)} if prompt.shortened else {}),
            "facts": [*recalled.standing.fact_ids * bool(prompt.parts["profile"]), *recalled.fact_ids * is_recalled],
            "hits": recalled.hits * is_recalled,
        }
        if self._nested_shown:
            shown["nested"], self._nested_shown = list(self._nested_shown.values()), {}
        if self._outer:
            # A summary's hit stands for all of a thread, and an export keeps it.
            own = [] if self.is_nested else [["summary", self.window.thread.key, 0, 0, 0]]
            self._outer._nested_shown[self] = {**shown, "hits": [*shown.get("hits", ()), *own]}
        return reply

    def add(self, *messages: BaseMessage) -> None:
        """Store messages that follow the window."""
        self.thread.follow([*self.window.messages, *map(with_files_read, messages)], self.window.cursor, self._reader)

    def store_last_reply(self) -> None:
        if reply := self.last_reply:
            self.add(reply)
            self.last_reply = None

    @property
    def is_in_tool_round(self) -> bool:
        """Whether the latest reply called tools, and no later question has come."""
        said = (message for message in reversed(self.window.messages) if message.type in ("ai", "human"))
        return bool(getattr(next(said, None), "tool_calls", None))

    def is_archived(self, reply: BaseMessage) -> bool:
        return reply.id not in self.thread.shown

    @uninterrupted()
    def close(self, unsaved_reply: BaseMessage | None = None, failure: BaseException | None = None) -> None:
        """Let the thread go and start the slow work. `unsaved_reply` is what the user saw of a run that was stopped."""
        was_closed, self.is_closed = self.is_closed, True
        was_open = self.is_open and not (was_closed or self.is_nested)
        try:
            if was_open and (unsaved_reply := unsaved_reply or self.last_reply):
                with suppress(Superseded):
                    self.add(unsaved_reply)
            elif was_open and self.window.keys and self.plan.policy.summarize:
                with suppress(TurnkeepError):  # the cut can do without it
                    self._prepare_summary()
        except TurnkeepError as error:
            log.warning("a stopped reply could not be stored: %s", error)
        finally:
            self._learner.readers.end(self.thread.lease.holder)
            self.thread.release()
            if not was_closed:
                self._traced.end(failure)
        if was_open:
            self._backlog.wake(self.window.thread.partition)
