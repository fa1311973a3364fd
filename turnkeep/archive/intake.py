"""Stores a turn's input, less whatever the thread has already."""

import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage

from turnkeep.archive.diff import ArchiveCursor, Cause, messages_after
from turnkeep.archive.reconcile import Draft, Reconciler, Window
from turnkeep.archive.resending import Overlap, is_edit, may_repeat, overlap, repeats, without_forgotten
from turnkeep.errors import UsageError
from turnkeep.learning.readers import Reader
from turnkeep.messages import checked_messages
from turnkeep.stores.archive import ACTIVE, REPLACED, Archive, StoredMessage
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.threads import StoredThread, Threads

_SPARE_TURNS = 20
"""How much further back than its length an input may reach, if it does not start where the thread does."""


class Input(NamedTuple):
    """What a turn begins with."""

    state: Sequence[BaseMessage]
    """A graph's messages with the input merged in, or else the input alone."""
    cursor: ArchiveCursor | None = None
    given: object = None
    """The input as the caller gave it, where the front end can tell."""
    cause: Cause = "turn"
    is_transcript: bool | None = False
    """None if the caller has not said, so that only an exact match with the thread can tell."""
    keeps_answer: bool = True
    """False for a caller that will ask the model in any case, so that a retry replaces its answer."""


class Opening(NamedTuple):
    window: Window
    is_retry: bool = False
    """Whether the input ends in a stored question, by its id."""
    had_forgotten: bool = False
    """Whether the input held words that were forgotten."""


class Intake:
    """Call it in a transaction that has locked the thread."""

    def __init__(self, *, threads: Threads, archive: Archive, reconciler: Reconciler, checkpoints: Checkpoints) -> None:
        self._threads, self._archive, self._reconciler, self._checkpoints = threads, archive, reconciler, checkpoints

    def store(self, thread: StoredThread, input: Input, reader: Reader) -> Opening:
        items = input.given if isinstance(input.given, list) else [input.given]
        sent = _with_ids(items) if input.cause == "turn" else []
        stored = {row.id: row for row in self._archive.by_ids(thread.key, [str(message.id) for message in sent])}
        had_forgotten = any(row.is_forgotten for row in stored.values())
        if sent and (row := stored.get(str(sent[-1].id))):
            question = next((message for message in input.state if message.id == row.id), sent[-1])
            if window := self._reopen(thread, row, question, len(sent) == 1, input.keeps_answer, reader):
                return Opening(window, True, had_forgotten)

        state, is_transcript = self._with_finished_calls(thread, input), input.is_transcript
        if len(sent) > 1 and (left := {id: row for id, row in stored.items() if row.status == REPLACED}):
            # The caller names a branch that was left, so its input says what the thread is.
            state, is_transcript = _as_new(state, input.cursor, left), True
            stored = {id: row for id, row in stored.items() if id not in left}
        draft = self._reconciler.follow(thread, state, input.cursor, input.cause, reader)
        # A state may also hold new messages that an earlier run left. Those are no input, and repeat nothing.
        first = 0 if input.given is None else max(len(draft.new) - len(items) + len(stored), 0)
        if any(message.type == "human" for message in (*draft.new[first:], *sent[-1:])):
            draft = self._without_repeats(draft, first, stored, is_transcript, reader)
        return Opening(self._reconciler.append(draft, reader), False, had_forgotten or draft.had_forgotten)

    def _reopen(
        self,
        thread: StoredThread,
        row: StoredMessage,
        question: BaseMessage,
        is_alone: bool,
        keeps_answer: bool,
        reader: Reader,
    ) -> Window | None:
        """The window for input that ends in a stored question. None unless that was answered, or failed earlier."""
        if row.role != "user" or row.status != ACTIVE:
            return None
        later = [each for each in self._archive.active(thread.key, row.key + 1) if each.role != "system"]
        own = list(takewhile(lambda each: each.role != "user", later))
        if later and not own and is_alone and row.from_turn and row.key >= thread.window_start:
            return self._reconciler.reconcile(thread, [question], None, "turn", reader)  # it moves to the end
        # A caller that will ask the model in any case goes on from a final result, so that no tool runs twice.
        if not own or not (own[-1].is_answer or (keeps_answer and own[-1].key == thread.final_result)):
            return None
        is_same = row.redacted or row.says(question)
        if is_same and is_alone and own != later:  # it may be a late copy, which must not undo the turns since
            raise UsageError(
                f"message {question.id!r} was answered earlier in this thread: read its reply with memory.history, "
                "or ask again with a new id"
            )
        if not (keeps_answer and is_same and own == later and not own[-1].is_cut):
            thread = self._threads.update(thread, window_start=min(thread.window_start, row.key))
            gone = [each._replace(status=REPLACED) for each in later if each.from_turn or each in own]
            thread, _ = self._reconciler.amend(thread, gone, reader)
        return self._reconciler.reconcile(thread, [question], None, "turn", reader)

    def _with_finished_calls(self, thread: StoredThread, input: Input) -> Sequence[BaseMessage]:
        """The state with the results of an unfinished tool round, which new input makes LangGraph discard."""
        state = input.state
        at = next((at for at in reversed(range(len(state))) if state[at].type in ("ai", "tool")), len(state))
        if not (input.cursor and at < len(state) - 1 and isinstance(last := state[at], AIMessage) and last.tool_calls):
            return state
        results = checked_messages(self._checkpoints.results_after(thread.id, str(last.id)))
        return [*state[: at + 1], *results, *state[at + 1 :]]

    def _without_repeats(
        self, draft: Draft, first: int, stored: Mapping[str, StoredMessage], is_transcript: bool | None, reader: Reader
    ) -> Draft:
        """Leave out the input that repeats the thread. Of a transcript, also replace what the client has dropped."""
        given = [message for message in draft.new[first:] if message.type != "system"]
        rows, from_start = [row for row in draft.rows if row.role != "system"], False
        if is_transcript is None and len(given) == 1 and not stored:  # it may ask again for the thread's first reply
            questions = [row for row in rows if row.role == "user"]
            is_only = len(questions) == 1 and not draft.thread.window_start
            is_transcript = is_only and repeats(given[0], questions[0])
        # A lone question can only be the retry of the last one.
        if given and (len(given) > 1 or stored or is_transcript):
            rows, from_start = self._rows_for(draft.thread, given, bool(is_transcript))
        match = partial(
            overlap, given, rows, from_start=from_start, sent_by_id=stored, final_result=draft.thread.final_result
        )
        matched, doubtful = match(is_transcript=is_transcript is not False) if given else Overlap([])
        if is_transcript is None and given:
            is_transcript = is_edit(given, rows, matched, from_start=from_start)
            matched, doubtful = (matched, doubtful) if is_transcript else match(is_transcript=False)
        rest = without_forgotten(given[len(matched) :], rows)
        had_forgotten = any(row.is_forgotten for row in matched) or rest != given[len(matched) :]

        instructions = [row for row in draft.rows if row.role == "system" and row.id not in stored]
        system = [message for message in draft.new[first:] if message.type == "system"]
        fresh = [message for message in system if not any(repeats(message, row) for row in instructions)]
        gone: list[StoredMessage] = []
        if is_transcript:
            gone = _dropped(rows, [*matched, *(row for row in stored.values() if row.role != "system")], rest)
            if fresh:
                gone, fresh = [*instructions, *gone], system
        if gone:
            thread, window = self._replace(draft.thread, gone, rows, reader)
            draft = draft._replace(thread=thread, rows=window)
        kept = {message.id: message for message in (*fresh, *rest)}
        new = [*draft.new[:first], *(kept[message.id] for message in draft.new[first:] if message.id in kept)]
        hidden = {message.id for message in rest[:doubtful]}  # a guess may hide them, but not drop them
        return draft._replace(new=new, had_forgotten=draft.had_forgotten or had_forgotten, hidden=hidden)

    def _rows_for(
        self, thread: StoredThread, given: list[BaseMessage], is_transcript: bool
    ) -> tuple[list[StoredMessage], bool]:
        """As much of a thread as some input may repeat, and whether that is from its start."""
        rows, from_start = self._archive.last_turns(thread.key, len(given) + _SPARE_TURNS)
        if from_start:
            return rows, True
        first = next(self._archive.conversation(thread.key, page=1))
        if is_transcript or repeats(given[0], first) or may_repeat(given[0], first):
            return list(self._archive.conversation(thread.key)), True
        return rows, False

    def _replace(
        self, thread: StoredThread, gone: list[StoredMessage], rows: list[StoredMessage], reader: Reader
    ) -> tuple[StoredThread, list[StoredMessage]]:
        first = next((row.key for row in gone if row.role != "system"), None)
        if first and first <= thread.window_start:  # the window must hold the question
            start = max((row.key for row in rows if row.role == "user" and row.key < first), default=0)
            thread = self._threads.update(thread, window_start=start)
        return self._reconciler.amend(thread, [row._replace(status=REPLACED) for row in gone], reader)


def _dropped(
    rows: Sequence[StoredMessage], held: Sequence[StoredMessage], new: Sequence[BaseMessage]
) -> list[StoredMessage]:
    """The rows after the last that a client's transcript still holds. It knows nothing of notes added beside turns."""
    last = max(held, default=None)
    has_added = last is not None and not last.from_turn
    tail = [row for row in rows if row.role and row.key > (last.key if last else 0) and (row.from_turn or has_added)]
    return tail if new else []


def _with_ids(items: Sequence[object]) -> list[BaseMessage]:
    """An input in its own order. A state cannot show that, since a message with a known id merges into its place.

    Empty if the state tells as much: no message has an id, or the caller removes messages itself.
    """
    has_ids = any(item.get("id") if isinstance(item, Mapping) else getattr(item, "id", None) for item in items)
    try:
        messages = checked_messages(items) if has_ids else []
    except UsageError:  # the state has the same message, and it is reported from there
        return []
    return [] if any(isinstance(message, RemoveMessage) for message in messages) else messages


def _as_new(
    state: Sequence[BaseMessage], cursor: ArchiveCursor | None, rows: Mapping[str, StoredMessage]
) -> list[BaseMessage]:
    """A state in which the input that repeats these rows has new ids."""

    def renamed(message: BaseMessage) -> BaseMessage:
        if not (row := rows.get(str(message.id))):
            return message
        return (row.to_message() if row.redacted else message).model_copy(update={"id": str(uuid.uuid4())})

    later = messages_after(state, cursor)
    return [*state[: len(state) - len(later)], *map(renamed, later)]
