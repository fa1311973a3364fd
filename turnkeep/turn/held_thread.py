"""A thread as one turn holds it: its lease, its window, and every write to its transcript."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.archive.diff import ArchiveCursor, messages_after
from turnkeep.archive.intake import Input, Intake, Opening
from turnkeep.archive.notes import with_progress
from turnkeep.archive.reconcile import Reconciler, Window
from turnkeep.archive.writer import summary_lines
from turnkeep.errors import Superseded
from turnkeep.forgetting.expiry import Expiry
from turnkeep.forgetting.purge import Purger
from turnkeep.forgetting.redaction import PendingRedactions, Redaction
from turnkeep.learning.readers import Reader
from turnkeep.messages import checked_message
from turnkeep.prompt.cuts import from_first_kept
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.database import Database
from turnkeep.stores.leases import Leases, pauses, turn_lease
from turnkeep.stores.threads import Prefix, StoredThread, Threads
from turnkeep.turn.agent import Plan
from turnkeep.turn.identity import Place
from turnkeep.waiting import Task, pause_for


class HeldThread:
    """Turns on one thread wait for each other's lease, in any process. One that stays paused may be taken over."""

    window: Window
    prefix: Prefix | None = None
    """What this turn's system message shows of the user. It is stored with the reply, for the turns that follow."""

    def __init__(
        self,
        user_id: str,
        thread_id: str,
        place: Place,
        *,
        db: Database,
        threads: Threads,
        leases: Leases,
        intake: Intake,
        reconciler: Reconciler,
        checkpoints: Checkpoints,
        pending: PendingRedactions,
        expiry: Expiry,
        purger: Purger,
    ) -> None:
        self._user_id, self._thread_id, self._place = user_id, thread_id, place
        self._db, self._threads, self._intake, self._reconciler = db, threads, intake, reconciler
        self._checkpoints, self._pending, self._expiry, self._purger = checkpoints, pending, expiry, purger
        self.lease = leases.lease(turn_lease(thread_id))
        self.is_held = self._is_released = self._had_forgotten = False
        self.erasures = 0
        """How many erasures have reached the thread since the turn began."""
        self.shown: dict[str | None, dict[str, Any]] = {}
        """What the model was sent for each reply that is yet to be stored, by its id."""

    def hold(self) -> Task[None]:
        """Wait for the thread, for a front end that needs it before it has the input."""
        if not self.is_held:
            yield from self.open(None, None)

    def open(self, input: Input | None, reader: Reader) -> Task[Opening]:
        """Wait for the thread, then take it and store the input in one transaction."""
        self._expiry.expire_user(self._user_id)
        waits = pauses()
        while True:
            with self._db.transaction():
                thread = self._claim()
                if self.is_held or self.lease.try_acquire():
                    self.is_held, self.window = True, Window(thread, [], {}, {})
                    if not self._is_released:
                        return self._store(thread, input, reader) if input else Opening(self.window)
            if self._is_released:  # the run was stopped, and left this step behind in another thread
                self.release()
                raise Superseded
            yield pause_for(next(waits))

    def follow(self, messages: Sequence[BaseMessage], cursor: ArchiveCursor | None, reader: Reader) -> None:
        """Store what a state has gained since the input. If the thread was forgotten, the turn goes on unstored."""
        if self.window.keys and cursor == self.window.cursor and messages == self.window.messages:
            return
        with self._db.transaction():
            if not (thread := self._threads.locked(self.window.thread.key)):
                self.window = Window(self.window.thread, list(messages), {}, {})
                return
            redactions = self._pending.for_thread(self._thread_id, self.lease.holder) or ()
            for redaction in redactions:
                messages = redaction.state(messages)
            if (prefix := self.prefix) and prefix != thread.prefix:
                thread = self._threads.update(
                    thread, prefix_facts=prefix[0], prefix_profile=prefix[1], prefix_tokens=prefix[2]
                )
            cursor = cursor if cursor and cursor["thread"] == thread.key else None
            draft = self._reconciler.follow(thread, messages, cursor, "turn", reader)
            self.window = self._reconciler.append(
                draft, reader, partial(_is_related, redactions) if redactions else None
            )
            self.erasures = len(redactions)
            self._reconciler.record_shown(self.window, self.shown)
        self.shown = {}

    def cut(self, first: BaseMessage, plan: Plan) -> None:
        """Start the window at a message."""
        if self.window.keys:
            self.window = self._reconciler.cut(self.window, first)

    def note_final_result(self) -> None:
        """If the window ends in a tool's result, record that its turn is over, and has not failed in mid-round."""
        thread, messages, keys, _ = self.window
        if keys and messages[-1].type == "tool" and (key := keys[messages[-1].id]) != thread.final_result:
            with self._db.transaction():
                if self._threads.locked(thread.key):
                    self.window = self.window._replace(thread=self._threads.update(thread, final_result=key))

    def knows(self, message: BaseMessage) -> bool:
        """Whether the thread has a message with this one's id."""
        return any(each.id == message.id for each in self.window.messages) or self._reconciler.knows(
            self.window, message
        )

    def release(self) -> None:
        self._is_released = True
        if self.is_held:
            self.is_held = False
            try:
                if self._had_forgotten:  # LangGraph may have saved the input before turnkeep saw it
                    with self._db.transaction():
                        self._checkpoints.drop_since_input(self._thread_id)
                        self._purger.owe(may_wait=True)
                    self._purger.schedule()
            finally:
                self.lease.release()

    def _claim(self) -> StoredThread:
        self._threads.lock_user(self._user_id)
        thread = self._threads.claim(self._user_id, self._thread_id, *self._place)
        self._place = Place(thread.space, bool(thread.private))  # should it be forgotten and begin again
        return thread

    def _store(self, thread: StoredThread, input: Input, reader: Reader) -> Opening:
        if (cursor := input.cursor) and cursor["thread"] != thread.key:  # that thread was forgotten, or copied to this
            self._had_forgotten = self._threads.was_forgotten(cursor["thread"])
            state = messages_after(input.state, cursor) if self._had_forgotten else input.state
            input = input._replace(state=state, cursor=None)
        for redaction in self._pending.for_thread(self._thread_id, self.lease.holder) or ():
            input = input._replace(state=redaction.state(input.state), given=redaction.state(input.given))
        if thread.learns != (reader is not None):
            thread = self._threads.update(thread, learns=int(reader is not None))
        opening = self._intake.store(thread, input, reader)
        self.window, self._had_forgotten = opening.window, self._had_forgotten or opening.had_forgotten
        return opening


class NestedThread(HeldThread):
    """The thread of an agent that a tool runs inside a turn on it. Its messages are not the user's: none is stored."""

    _cut: frozenset[str | None] = frozenset()

    def open(self, input: Input | None, reader: Reader) -> Task[Opening]:
        if not hasattr(self, "window"):
            thread = self._threads.claim(self._user_id, self._thread_id, *self._place)
            self.window = Window(thread._replace(summary=""), [], {}, {})
        if input:
            self.follow(input.state, None, None)
        return Opening(self.window)
        yield

    def follow(self, messages: Sequence[BaseMessage], cursor: ArchiveCursor | None, reader: Reader) -> None:
        kept = [checked_message(message) for message in messages if message.id not in self._cut]
        self.window = self.window._replace(messages=kept)

    def cut(self, first: BaseMessage, plan: Plan) -> None:
        """Cut a long turn. Its notes are extracts, and last only as long as it does."""
        if first.type != "ai":
            return
        thread, messages = self.window.thread, self.window.messages
        kept = {message.id for message in from_first_kept(messages, first)}
        left = [message for message in messages if message.id not in kept and message.type != "system"]
        self._cut |= {message.id for message in left}
        lines = summary_lines(StoredMessage.of(message, thread.key) for message in left)
        notes = with_progress(thread.summary, lines, plan.budget.notes, plan.count)
        self.window = Window(thread._replace(summary=notes), [it for it in messages if it.id not in self._cut], {}, {})


def _is_related(redactions: Sequence[Redaction], text: str) -> bool:
    return any(redaction.shares_a_rare_word(text) for redaction in redactions)
