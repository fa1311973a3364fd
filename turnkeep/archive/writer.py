"""Every change to the archive, together with what derives from it."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from turnkeep.archive.notes import has_notes, with_progress
from turnkeep.archive.summary import SummaryLine, with_extracts
from turnkeep.learning.learner import Learner
from turnkeep.learning.plain import asks_not_to_remember
from turnkeep.learning.readers import Reader
from turnkeep.prompt.budget import as_json
from turnkeep.prompt.tokens import count_tokens
from turnkeep.recall.rarity import Rarity
from turnkeep.recall.recaller import Recaller
from turnkeep.recall.terms import index_terms
from turnkeep.stores.archive import ACTIVE, END, FROM_OTHER_THREADS, FROM_RECALL, REPLACED, Archive, StoredMessage
from turnkeep.stores.threads import StoredThread, Threads

READ_TOOL = "read_message"
SEARCH_TOOL = "search_memory"
VERSION_MARK = "~was~"
"""In the id of what a message said before it was edited."""

_SHORT_ARGUMENT = 80  # characters


def is_original(row: StoredMessage) -> bool:
    """Whether a message says something, rather than instructing the model or repeating the memory."""
    repeats = (row.role == "tool" and row.name in (READ_TOOL, SEARCH_TOOL)) or row.only_quotes
    return row.status == ACTIVE and row.role != "system" and not repeats and row.hidden < FROM_RECALL


def replaced_version(row: StoredMessage) -> StoredMessage:
    """A copy of a row that is marked as replaced, under an id of its own."""
    return row._replace(id=f"{row.id}{VERSION_MARK}{uuid.uuid4().hex[:8]}", status=REPLACED)


def base_id(row: StoredMessage) -> str:
    """The id that a message shares with what it said before an edit."""
    return row.id.partition(VERSION_MARK)[0]


def with_calls(row: StoredMessage) -> str:
    """A message's text and its tool calls' arguments."""
    calls = getattr(row.to_message(), "tool_calls", ()) if row.calls_tools else ()
    return "\n".join([row.text, *(str(value) for call in calls for value in call["args"].values())])


def summary_lines(rows: Iterable[StoredMessage]) -> Iterator[SummaryLine]:
    calls: dict[str | None, str] = {}
    for row in filter(is_original, rows):
        message = row.to_message() if row.role == "tool" or row.calls_tools else None
        if isinstance(message, AIMessage):
            calls = {call["id"]: _as_text(call) for call in message.tool_calls}
        call = calls.get(message.tool_call_id, row.name or "a tool") if isinstance(message, ToolMessage) else ""
        yield SummaryLine(row.key, row.role, f"{row.written:%Y-%m-%d}", row.text, row.id, call, row.name)


def extracts_in_place_of(summary: str, rows: Iterable[StoredMessage]) -> str:
    extract = with_progress if has_notes(summary) else with_extracts
    return extract("", summary_lines(rows), max(count_tokens(summary), 200), count_tokens)


def _as_text(call: ToolCall) -> str:
    """Long arguments go last, so that a call that is cut short still names the file that it wrote."""
    arguments = sorted(call["args"].items(), key=lambda argument: len(as_json(argument[1])) // _SHORT_ARGUMENT)
    return f"{call['name']}({as_json(dict(arguments))})"


class TranscriptWriter:
    """Changes the archive and what derives from it. Call it inside a transaction that has locked the thread's owner."""

    def __init__(self, *, threads: Threads, archive: Archive, recaller: Recaller, learner: Learner) -> None:
        self._threads, self._archive, self._recaller, self._learner = threads, archive, recaller, learner

    def rows_for(
        self, thread: StoredThread, messages: Sequence[BaseMessage], *, from_turn: bool
    ) -> list[StoredMessage]:
        """Checked messages as rows to `append`."""
        now = self._threads.now(thread.partition) if messages else None
        return [StoredMessage.of(message, thread.key, from_turn=from_turn, now=now) for message in messages]

    def append(self, thread: StoredThread, rows: Iterable[StoredMessage], reader: Reader) -> list[StoredMessage]:
        """Store, index and learn from the rows that are new to the thread, and return those."""
        if added := self.store(thread, rows, reader):
            self._derive(thread, added, reader)
            self._follow_bare_requests(thread, added)
        return added

    def store(self, thread: StoredThread, rows: Iterable[StoredMessage], reader: Reader) -> list[StoredMessage]:
        """Like `append`, for a caller that sees to indexing and learning later."""
        added = self._archive.insert(self._marked(thread, rows, reader))
        if first := _start_of_last_instructions(added):
            self._threads.update(thread, instructions=first)
        return added

    def copy(self, source: StoredThread, target: StoredThread) -> None:
        rows = list(self._archive.active(source.key))
        added = self.append(target, [row._replace(thread=target.key) for row in rows], None)
        keys = {row.id: row.key for row in added}

        def moved(key: int) -> int:
            return next((keys.get(row.id, 0) for row in rows if row.key >= key), 0) if key else 0

        target = self._threads.update(target, window_start=moved(source.window_start))
        self.set_summary(target, source.summary, settled=source.model_summary, before=moved(source.model_summary_end))

    def instructions(self, thread: StoredThread) -> list[StoredMessage]:
        """The thread's newest run of system messages, where it lies before the window."""
        if not 0 < thread.instructions < thread.window_start:
            return []
        rows = self._archive.active(thread.key, thread.instructions, thread.window_start, page=4)
        return list(takewhile(lambda row: row.role == "system", rows))

    def amend(self, thread: StoredThread, rows: Sequence[StoredMessage], reader: Reader) -> None:
        """Put new versions in the place of stored rows: edited, replaced, or active again."""
        keys = [row.key for row in rows]
        new_versions = {row.key: row for row in rows}
        for old in self._archive.by_keys(keys):
            new = new_versions[old.key]
            if (old.text, old.extra) != (new.text, new.extra):  # an edit loses nothing either
                self._archive.insert([replaced_version(old)])
            self._archive.replace(new)
        self._recaller.drop_messages(thread.partition, keys)
        self._learner.unlearn(thread, keys)
        self._threads.revise(thread.partition)
        self._derive(thread, rows, reader)
        if thread.summary and min(keys) < max(thread.window_start, thread.model_summary_end):
            self.discard_summary(thread)

    def hide(self, thread: StoredThread, rows: Sequence[StoredMessage], hidden: int) -> None:
        """Hide stored rows from something. What they taught becomes history.

        `FROM_RECALL` serves to forget one fact, so whatever else the user said beside it still holds.
        """
        rows = [row._replace(hidden=hidden) for row in rows if row.hidden < hidden]
        for row in rows:
            self._archive.replace(row)
        taught = self._learner.facts_store.made_in(keys := [row.key for row in rows])
        self._learner.withhold([fact for fact in taught if hidden != FROM_RECALL or fact.kind == "note"])
        if hidden != FROM_RECALL:
            self._learner.preferences.undo(thread.user_id, self._learner.changes.made_in(keys))
        self._threads.revise(thread.partition)
        if keys and hidden >= FROM_RECALL:
            self._recaller.drop_messages(thread.partition, keys)
            if thread.summary and min(keys) < max(thread.window_start, thread.model_summary_end):
                self.discard_summary(thread)

    def set_summary(self, thread: StoredThread, summary: str, *, settled: str, before: int) -> StoredThread:
        changed = summary != thread.summary
        thread = self._threads.update(
            thread,
            summary=summary,
            model_summary=settled,
            model_summary_end=before,
            next_cut=0,
            prepared_summary="",
            prepared_end=0,
        )
        if changed:
            self._recaller.index_summary(thread)
        return thread

    def discard_summary(self, thread: StoredThread) -> StoredThread:
        """Drop a summary that may paraphrase what was edited or forgotten. Extracts serve until the next turn."""
        extracts = extracts_in_place_of(thread.summary, self._archive.active(thread.key, end=thread.window_start))
        return self.set_summary(thread, extracts, settled="", before=0)

    def rebuild(self, partition: int) -> None:
        """Index a user's archive and summaries again, from nothing."""
        self._recaller.clear(partition)
        for thread in self._threads.in_partition(partition):
            self._derive(thread, list(self._archive.active(thread.key)), None)
            self._recaller.index_summary(thread)
        self._learner.reindex(partition)
        self._threads.revise(partition)

    def _derive(self, thread: StoredThread, rows: Sequence[StoredMessage], reader: Reader) -> None:
        original = [row for row in rows if is_original(row)]
        self._recaller.index_messages(thread.partition, original)
        if reader is not None:
            self._learner.learn(thread, original, reader)

    def _marked(self, thread: StoredThread, rows: Iterable[StoredMessage], reader: Reader) -> Iterator[StoredMessage]:
        """Keep to its thread what the user asks not to have remembered, the replies to it, and those that repeat it."""
        asides: list[StoredMessage] | None = None
        question, rarity = None, Rarity()
        for row in rows:
            if row.role == "user":
                hidden = max(row.hidden, FROM_OTHER_THREADS * asks_not_to_remember(row.text)[0])
                row = question = row._replace(hidden=hidden, unread=int(reader is not None or row.unread))
                asides = (
                    [*(self._archive.set_aside(thread.key) if asides is None else asides), row] if hidden else asides
                )
            elif row.role != "system" and (asides := self._archive.set_aside(thread.key) if asides is None else asides):
                question = question or next(iter(self._archive.question_before(thread.key, END)), None)
                said = set(index_terms(with_calls(row)))
                about = (
                    each
                    for each in asides
                    if (question and each.id == question.id) or said & rarity.rare_terms(each.text)
                )
                row = row._replace(hidden=max([row.hidden, *(each.hidden for each in about)]))
            yield row

    def _follow_bare_requests(self, thread: StoredThread, added: Sequence[StoredMessage]) -> None:
        """A message that only says "don't remember that" means the exchange before it."""
        for row in added:
            if row.hidden and row.role == "user" and asks_not_to_remember(row.text)[1]:
                for before in self._archive.question_before(thread.key, row.key):
                    if before.name == row.name:  # nobody speaks for another
                        self.hide(
                            thread, list(self._archive.active(thread.key, before.key, row.key)), FROM_OTHER_THREADS
                        )


def _start_of_last_instructions(rows: Sequence[StoredMessage]) -> int | None:
    start, in_run = None, False
    for row in rows:
        is_instruction = row.role == "system" and row.status == ACTIVE
        if is_instruction and not in_run:
            start = row.key
        in_run = is_instruction
    return start
