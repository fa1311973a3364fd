"""Keeping a graph's state and the archive in agreement.

The archive decides what a thread's window holds: its active messages from `window_start` on, and if that is inside a
turn, the user's message that began it. State brings new messages and edits; the archive brings what state has missed,
after an import, a crash or an overlapping turn.
"""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.archive.diff import ArchiveCursor, Cause, diff
from turnkeep.archive.resending import repeats
from turnkeep.archive.writer import TranscriptWriter, replaced_version, with_calls
from turnkeep.attachments.files import WORDS
from turnkeep.errors import UsageError
from turnkeep.learning.readers import Reader
from turnkeep.limits import MAX_TEXT_CHARACTERS
from turnkeep.messages import checked_message, text_of
from turnkeep.prompt.cuts import from_first_kept
from turnkeep.prompt.excerpts import BRIEF_MARK
from turnkeep.stores.archive import ACTIVE, FROM_MODELS, REPLACED, Archive, StoredMessage
from turnkeep.stores.threads import StoredThread, Threads

log = logging.getLogger("turnkeep")


class Window(NamedTuple):
    thread: StoredThread
    messages: list[BaseMessage]
    keys: dict[str | None, int]
    """Each message's key in the archive, by id. Empty if they are not stored."""
    times: dict[str | None, float]
    """Likewise, when each was written."""

    @property
    def cursor(self) -> ArchiveCursor:
        last, seen = self.messages[-1].id if self.messages else None, max(self.keys.values(), default=0)
        return ArchiveCursor(thread=self.thread.key, start=self.thread.window_start, seen=seen, id=last)

    @property
    def starts_inside_turn(self) -> bool:
        """Whether rounds have been cut from between its first user's message and the rest."""
        question = next((message.id for message in self.messages if message.type == "human"), None)
        return self.keys.get(question, self.thread.window_start) < self.thread.window_start


class Draft(NamedTuple):
    """A thread whose archive has followed a state's edits, and has yet to get its new messages."""

    thread: StoredThread
    rows: list[StoredMessage]
    """The window so far."""
    state: list[BaseMessage]
    new: list[BaseMessage]
    had_forgotten: bool
    """Whether the state held words that were forgotten."""
    hidden: Collection[str | None] = ()
    """The ids of the new messages that no model may see."""


class Reconciler:
    """Call it in a transaction that has locked the thread."""

    def __init__(self, *, threads: Threads, archive: Archive, writer: TranscriptWriter) -> None:
        self._threads, self._archive, self._writer = threads, archive, writer

    def reconcile(
        self,
        thread: StoredThread,
        state: Sequence[BaseMessage],
        cursor: ArchiveCursor | None,
        cause: Cause,
        reader: Reader,
    ) -> Window:
        """Store how a state differs from the archive, and return the window."""
        return self.append(self.follow(thread, state, cursor, cause, reader), reader)

    def follow(
        self,
        thread: StoredThread,
        state: Sequence[BaseMessage],
        cursor: ArchiveCursor | None,
        cause: Cause,
        reader: Reader,
    ) -> Draft:
        """Store a state's edits, removals and cuts, and find its new messages."""
        messages = [clipped(message) for message in state]
        if cursor and cause != "turn" and cursor["start"] != thread.window_start:
            thread = self._threads.update(thread, window_start=cursor["start"])
        rows = self._window_rows(thread)
        known: dict[str | None, StoredMessage] = {row.id: row for row in rows}
        elsewhere = [str(message.id) for message in messages if message.id not in known]
        known |= {row.id: row for row in self._archive.by_ids(thread.key, elsewhere)}

        changes = diff(messages, cursor, cause, thread.window_start, rows, known)
        new, amended = _admitted(changes.new, messages), changes.amended
        for row in list(amended):
            if row.key == thread.window_start and (known[row.id].status, row.status) == (REPLACED, ACTIVE):
                amended += self._branch_to(row)
        for row in changes.annotated:
            self._archive.replace(row)
        if changes.window_start != thread.window_start:
            rows = self._window_rows(thread := self._threads.update(thread, window_start=changes.window_start))
        if amended := [*amended, *map(replaced_version, filter(None, [changes.moved]))]:
            thread, rows = self.amend(thread, amended, reader)
        return Draft(thread, rows, messages, new, changes.had_forgotten)

    def append(self, draft: Draft, reader: Reader, is_related: Callable[[str], bool] | None = None) -> Window:
        """Store a draft's new messages, and return the window.

        A reply or result is hidden if it `is_related`, answers a hidden call, or is a client's copy of a hidden one.
        """
        thread, new = draft.thread, self._writer.rows_for(draft.thread, draft.new, from_turn=True)
        is_resent = any(row.role == "assistant" for row in new) and new[-1].role == "user"
        hidden = self._archive.hidden_in(thread.key) if is_resent else []
        call = next((row for row in reversed(draft.rows) if row.role != "tool"), None)
        for place, (row, message) in enumerate(zip(new, draft.new, strict=True)):
            answers_hidden = row.role == "tool" and call and call.hidden == FROM_MODELS
            is_guessed = is_related and row.role in ("assistant", "tool") and is_related(with_calls(row))
            is_guessed = is_guessed or message.id in draft.hidden
            if answers_hidden or is_guessed or any(repeats(message, each) for each in hidden):
                new[place] = row._replace(hidden=FROM_MODELS)
            call = call if row.role == "tool" else None
        added = self._writer.append(thread, new, reader)
        rows = [*draft.rows, *added]
        if any(row.role == "system" for row in added):
            rows = self._window_rows(thread := self._threads.by_key(thread.key) or thread)
        held = {message.id: message for message in (*draft.state, *draft.new)}
        for row in rows:
            if WORDS in row.extra and row.id in held and WORDS not in held[row.id].additional_kwargs:
                del held[row.id]  # a caller's copy lacks the words
        shown = [held[row.id] if row.id in held and not row.differs_for_models else row.as_shown() for row in rows]
        return Window(thread, shown, {row.id: row.key for row in rows}, {row.id: row.created_at for row in rows})

    def cut(self, window: Window, first: BaseMessage) -> Window:
        """Start the window at `first`. The thread's newest system messages stay, and so does the task of its turn."""
        start = max(window.keys[first.id], window.thread.window_start)
        thread = self._threads.update(window.thread, window_start=start, prefix_facts=-1)
        instructions = {row.key for row in self._writer.instructions(thread)}
        kept = {message.id for message in from_first_kept(window.messages, first)}
        keys = {id: key for id, key in window.keys.items() if id in kept or key in instructions}
        return Window(thread, [message for message in window.messages if message.id in keys], keys, window.times)

    def record_shown(self, window: Window, shown: Mapping[str | None, dict[str, Any]]) -> None:
        """Store what the model was sent for each of these replies, by id."""
        for reply in shown.keys() & window.keys.keys():
            self._archive.record_context(window.keys[reply], shown[reply])

    def knows(self, window: Window, message: BaseMessage) -> bool:
        return self._archive.find(window.thread.key, str(message.id)) is not None

    def _window_rows(self, thread: StoredThread) -> list[StoredMessage]:
        rows = list(self._archive.active(thread.key, thread.window_start))
        is_inside_turn = thread.window_start and rows and rows[0].role in ("assistant", "tool")
        task = self._archive.question_before(thread.key, thread.window_start) if is_inside_turn else []
        return [*sorted([*self._writer.instructions(thread), *task]), *rows]

    def amend(
        self, thread: StoredThread, rows: list[StoredMessage], reader: Reader
    ) -> tuple[StoredThread, list[StoredMessage]]:
        """Store new versions of some rows. Returns the thread and its window as they are then."""
        self._writer.amend(thread, rows, reader)
        thread = self._threads.by_key(thread.key) or thread
        return thread, self._window_rows(thread)

    def _branch_to(self, first: StoredMessage) -> list[StoredMessage]:
        """Reactivate the branch that leads to `first`, and mark the competing branch as replaced."""
        ancestors, parent = [], self._archive.parent(first)
        while parent and parent.status != ACTIVE:
            ancestors.append(parent)
            parent = self._archive.parent(parent)
        competing = self._archive.active(first.thread, parent.key + 1 if parent else 0, first.key)
        return [
            *(row._replace(status=ACTIVE) for row in reversed(ancestors) if row.status == REPLACED),
            *(row._replace(status=REPLACED) for row in competing if row.from_turn),
        ]


def _admitted(new: list[BaseMessage], state: list[BaseMessage]) -> list[BaseMessage]:
    """The messages that pass the checks. A bad one stays in the state, so only the newest question may raise."""
    checked = []
    for message in new:
        try:
            checked.append(checked_message(message))
        except UsageError as error:
            if message.type == "human" and message is state[-1]:
                raise
            log.warning("a %s message is left out: %s", message.type, error)
    return checked


def clipped(message: BaseMessage) -> BaseMessage:
    """A tool's or a model's message within the size limit, since neither can be asked to send less."""
    if message.type == "human" or len(text := text_of(message)) <= MAX_TEXT_CHARACTERS:
        return message
    return message.model_copy(update={"content": text[: MAX_TEXT_CHARACTERS - len(BRIEF_MARK)] + BRIEF_MARK})
