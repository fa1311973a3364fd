"""Keeping a graph's state and the archive in agreement.

The archive decides what a thread's window holds: its active messages from `window_start` on, and if that is inside a
turn, the user's message that began it. State brings new messages and edits; the archive brings what state has missed,
after an import, a crash or an overlapping turn.
"""

import logging
import uuid
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.archive.diff import ArchiveCursor, Cause, diff
from turnkeep.archive.resending import align, repeats
from turnkeep.archive.writer import TranscriptWriter, replaced_version
from turnkeep.errors import UsageError
from turnkeep.limits import MAX_TEXT_CHARACTERS
from turnkeep.messages import checked_message, text_of
from turnkeep.prompt.cuts import from_first_kept
from turnkeep.prompt.excerpts import BRIEF_MARK
from turnkeep.stores.archive import ACTIVE, ERASED, REPLACED, Archive, StoredMessage
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import FORGOTTEN

log = logging.getLogger("turnkeep")

_SPARE_TURNS = 20
"""How far back a client that sends only its last messages may have gone to edit one."""


class Window(NamedTuple):
    thread: StoredThread
    messages: list[BaseMessage]
    keys: dict[str | None, int]
    """Each message's key in the archive, by id. Empty if they are not stored."""

    @property
    def cursor(self) -> ArchiveCursor:
        last, seen = self.messages[-1].id if self.messages else None, max(self.keys.values(), default=0)
        return ArchiveCursor(thread=self.thread.key, start=self.thread.window_start, seen=seen, id=last)

    @property
    def starts_inside_turn(self) -> bool:
        """Whether rounds have been cut from between its first user's message and the rest."""
        question = next((message.id for message in self.messages if message.type == "human"), None)
        return self.keys.get(question, self.thread.window_start) < self.thread.window_start


class Reconciler:
    def __init__(self, *, threads: Threads, archive: Archive, writer: TranscriptWriter) -> None:
        self._threads, self._archive, self._writer = threads, archive, writer

    def reconcile(
        self,
        thread: StoredThread,
        state: Sequence[BaseMessage],
        cursor: ArchiveCursor | None,
        cause: Cause,
        *,
        learn: bool,
        extract: bool = False,
    ) -> Window:
        """Store how a state differs from the archive, and return the window. Call it with the thread locked."""
        messages = [_clipped(message) for message in state]
        if cursor and cause != "turn" and cursor["start"] != thread.window_start:
            thread = self._threads.update(thread, window_start=cursor["start"])
        rows, start = self._window_rows(thread), thread.window_start
        known: dict[str | None, StoredMessage] = {row.id: row for row in rows}
        elsewhere = [str(message.id) for message in messages if message.id not in known]
        known |= {row.id: row for row in self._archive.by_ids(thread.key, elsewhere)}

        changes = diff(messages, cursor, cause, thread.window_start, rows, known)
        new, amended = _admitted(changes.new, messages), changes.amended
        for row in list(amended):
            if row.key == thread.window_start and (known[row.id].status, row.status) == (REPLACED, ACTIVE):
                amended += self._branch_to(row)
        if changes.window_start != thread.window_start:
            thread = self._threads.update(thread, window_start=changes.window_start)
        for row in changes.annotated:
            self._archive.replace(row)
        if amended := [*amended, *map(replaced_version, filter(None, [changes.moved]))]:
            thread, rows = self._amend(thread, amended, learn=learn)
        if cause != "edit" and any(message.type == "human" for message in new):
            new, replaced = self._without_resent(thread, new, rows)
            if replaced:
                thread, rows = self._amend(thread, replaced, learn=learn)

        added = self._writer.append(
            thread, self._writer.rows_for(thread, new, from_turn=True), learn=learn, extract=extract
        )
        if any(row.role == "system" for row in added) or changes.window_start != start:
            thread = self._threads.by_key(thread.key) or thread
            rows = self._window_rows(thread)
        else:
            rows = [*rows, *added]
        held = {message.id: message for message in (*messages, *new)}
        shown = [held[row.id] if row.id in held and not row.redacted else row.to_message() for row in rows]
        return Window(thread, shown, {row.id: row.key for row in rows})

    def reopen(
        self, thread: StoredThread, sent: Sequence[BaseMessage], *, keeps_answer: bool, learn: bool
    ) -> Window | None:
        """Return the window for input that ends in a stored question, by its id. For any other input, None.

        With `keeps_answer`, a retry of the latest question changes nothing. Otherwise what followed it is replaced.
        """
        row = self._archive.find(thread.key, str(sent[-1].id)) if sent else None
        if not (row and row.role == "user" and row.status == ACTIVE):
            return None
        question, is_alone = sent[-1], len(sent) == 1
        later = [each for each in self._archive.active(thread.key, row.key + 1) if each.role != "system"]
        own = list(takewhile(lambda each: each.role != "user", later))
        if later and not own and is_alone and row.from_turn and row.key >= thread.window_start:
            return self.reconcile(thread, [question], None, "turn", learn=learn)  # it failed, so it moves to the end
        if not own or own[-1].role != "assistant" or own[-1].calls_tools:
            return None
        is_same = row.redacted or row.says(question)
        if is_same and is_alone and own != later:  # it may be a late copy, which must not undo the turns since
            raise UsageError(
                f"message {question.id!r} was answered earlier in this thread: read its reply with memory.history, "
                "or ask again with a new id"
            )
        is_retry = is_same and own == later and not own[-1].is_cut
        if not (keeps_answer and is_retry):
            thread = self._threads.update(thread, window_start=min(thread.window_start, row.key))
            gone = [each._replace(status=REPLACED) for each in later if each.from_turn or each in own]
            thread, _ = self._amend(thread, gone, learn=learn)
        return self.reconcile(thread, [question], None, "turn", learn=learn)

    def as_transcript(self, thread: StoredThread, sent: Sequence[BaseMessage]) -> list[BaseMessage]:
        """Return input without its stored ids, if only its text can place it in the thread. Otherwise, nothing.

        That is so when a client has ids of its own for the replies, or comes back to a branch that was replaced.
        """
        if len(sent) < 2 or sent[-1].type != "human":
            return []
        known = {row.id: row for row in self._archive.by_ids(thread.key, [str(message.id) for message in sent])}
        has_own_ids = any(message.type == "ai" and message.id not in known for message in sent)
        if not (known and (has_own_ids or any(row.status == REPLACED for row in known.values()))):
            return []
        transcript = []
        for message in sent:
            if not (row := known.get(str(message.id))):
                transcript.append(message)
            elif row.status != ERASED:
                copy = row.to_message() if row.redacted else message
                transcript.append(copy.model_copy(update={"id": str(uuid.uuid4())}))
        given = [message for message in transcript if message.type != "system"]
        rows, from_start = self._rows_to_align(thread, given)
        return transcript if len(given) > 1 and align(given, rows, from_start=from_start) else []

    def cut(self, window: Window, first: BaseMessage) -> Window:
        """Start the window at `first`. The thread's newest system messages stay, and so does the task of its turn."""
        start = max(window.keys[first.id], window.thread.window_start)
        thread = self._threads.update(window.thread, window_start=start)
        instructions = {row.key for row in self._writer.instructions(thread)}
        kept = {message.id for message in from_first_kept(window.messages, first)}
        keys = {id: key for id, key in window.keys.items() if id in kept or key in instructions}
        return Window(thread, [message for message in window.messages if message.id in keys], keys)

    def record_shown(self, window: Window, shown: Mapping[str | None, dict[str, Any]]) -> None:
        """Store what the model was sent for each of these replies, by id."""
        for reply in shown.keys() & window.keys.keys():
            self._archive.record_context(window.keys[reply], shown[reply])

    def ends_in_calls(self, thread: StoredThread) -> bool:
        return any(row.calls_tools for row in self._archive.latest(thread.key, 1))

    def knows(self, window: Window, message: BaseMessage) -> bool:
        return self._archive.find(window.thread.key, str(message.id)) is not None

    def _window_rows(self, thread: StoredThread) -> list[StoredMessage]:
        rows = list(self._archive.active(thread.key, thread.window_start))
        is_inside_turn = thread.window_start and rows and rows[0].role in ("assistant", "tool")
        task = self._archive.question_before(thread.key, thread.window_start) if is_inside_turn else []
        return [*sorted([*self._writer.instructions(thread), *task]), *rows]

    def _amend(
        self, thread: StoredThread, rows: list[StoredMessage], *, learn: bool
    ) -> tuple[StoredThread, list[StoredMessage]]:
        self._writer.amend(thread, rows, learn=learn)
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

    def _rows_to_align(self, thread: StoredThread, given: list[BaseMessage]) -> tuple[list[StoredMessage], bool]:
        """As much of a thread as some input may repeat, and whether that is all of it."""
        turns = sum(message.type == "human" for message in given) + _SPARE_TURNS
        rows, from_start = self._archive.last_turns(thread.key, turns)
        if given and not from_start and repeats(given[0], next(self._archive.conversation(thread.key, page=1))):
            return list(self._archive.conversation(thread.key)), True
        return rows, from_start

    def _without_resent(
        self, thread: StoredThread, new: list[BaseMessage], window: list[StoredMessage]
    ) -> tuple[list[BaseMessage], list[StoredMessage]]:
        """Split input into the messages that are really new, and the stored rows that it replaces."""
        given = [message for message in new if message.type != "system"]
        rows, from_start = [row for row in window if row.role != "system"], False
        if len(given) > 1:  # a lone question can only be the retry of the last one
            rows, from_start = self._rows_to_align(thread, given)
        redacted = [row for row in rows if row.redacted and row.text.replace(FORGOTTEN, "").strip()]
        if not (found := align(given, rows, from_start=from_start)):
            return [*(_as_redacted(message, redacted) for message in new[:-1]), new[-1]], []
        questions = [row.key for row in rows if row.role == "user"]
        if found.replaced and found.replaced[0].key <= thread.window_start:  # the window must hold the question
            start = max((key for key in questions if key < found.replaced[0].key), default=0)
            self._threads.update(thread, window_start=start)
        rest = [
            message if message is given[-1] else _as_redacted(message, redacted) for message in given[found.repeated :]
        ]
        instructions = [row for row in window if row.role == "system"]
        sent = [message for message in new if message.type == "system"]
        fresh = [message for message in sent if not any(repeats(message, row) for row in instructions)]
        stale = instructions if fresh and new[0].type == "system" else []
        replaced = [row._replace(status=REPLACED) for row in (*stale, *found.replaced)]
        return [*(sent if stale else fresh), *rest], replaced


def _as_redacted(message: BaseMessage, rows: list[StoredMessage]) -> BaseMessage:
    """An earlier message that is stored a second time, without the words that were forgotten from its first copy."""
    row = next((row for row in rows if repeats(message, row)), None)
    return row.to_message().model_copy(update={"id": message.id}) if row else message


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


def _clipped(message: BaseMessage) -> BaseMessage:
    """A tool's or a model's message within the size limit, since neither can be asked to send less."""
    if message.type == "human" or len(text := text_of(message)) <= MAX_TEXT_CHARACTERS:
        return message
    return message.model_copy(update={"content": text[: MAX_TEXT_CHARACTERS - len(BRIEF_MARK)] + BRIEF_MARK})
