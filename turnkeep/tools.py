"""Tools with which a model searches its memory and keeps notes. They reach only the run's user and space."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Self

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException, tool

from turnkeep.archive.lookup import Found, listed, with_words
from turnkeep.archive.summary import SummaryLine
from turnkeep.archive.writer import READ_TOOL, SEARCH_TOOL, summary_lines
from turnkeep.errors import UsageError
from turnkeep.learning.selection import fitted, line_of
from turnkeep.limits import check_count
from turnkeep.memory import Memory, services_of
from turnkeep.policy import DEFAULT_POLICY, Policy, policy_for_run
from turnkeep.prompt.budget import plan_budget
from turnkeep.prompt.tokens import count_tokens, head
from turnkeep.results import Recall
from turnkeep.stores.archive import ACTIVE, END, FROM_MODELS, StoredMessage
from turnkeep.stores.facts import Statement
from turnkeep.stores.threads import StoredThread
from turnkeep.text import HIDDEN, block, quoted, storable
from turnkeep.turn.identity import place_of, run_options, thread_of, user_of
from turnkeep.turn.runs import inherited, open_turns, runs_on

__all__ = ["memory_tools", "search_memory"]

_SEARCH_DESCRIPTION = (
    "Search your past conversations with this user, your notes and your earlier tool results. Use it when you need "
    "something that is not in view. Give distinctive words: a topic, a name, an identifier or a date."
)
_SAVE_DESCRIPTION = (
    "Save a short note that will be useful in later conversations, such as a decision or how a project is set up. "
    "Write one sentence that stands by itself. What the user says about themselves is remembered without this."
)
RETRACT_DESCRIPTION = "Withdraw one of your notes that has turned out wrong or is out of date. Give the note's id."
_READ_DESCRIPTION = (
    "Read a message or tool result that was shortened or has left this conversation. Give its id, and an offset to "
    "read on. If you have no id, give a query: words from it, or from the call that gave it."
)
_NOTHING_FOUND = "Nothing was found."
_PROFILE_TOKENS = 1000
_NEAR_MATCH_TOKENS = 1000
_FACTS_FOUND = 8
_FACTS_LISTED = 50


class Toolbox:
    """What the memory tools do, for one user and space. None of it erases: a model may be reading hostile text."""

    def __init__(
        self,
        memory: Memory,
        user_id: str,
        space: str | None,
        thread_id: str | None = None,
        is_private: bool = False,
        keeps_to_thread: bool = False,
    ) -> None:
        services = services_of(memory)
        self._memory, self._catalog, self._learner, self._recaller = (
            memory,
            services.catalog,
            services.learner,
            services.recaller,
        )
        self._db, self._threads, self._archive, self._pending = (
            services.db,
            services.threads,
            services.archive,
            services.pending,
        )
        self._wake = services.backlog.wake
        self.user_id, self.space, self.thread_id = user_id, space, thread_id
        self.is_private, self.keeps_to_thread = is_private, keeps_to_thread

    @classmethod
    def of_run(cls, memory: Memory, config: RunnableConfig) -> Self:
        options = inherited(run_options(config), open_turns(config))
        user_id, (space, private) = user_of(options), place_of(options)
        if config["configurable"].get("thread_id") is None:
            return cls(memory, user_id, space, None, private, private)
        thread_id, policy = thread_of(config), policy_for_run(DEFAULT_POLICY, options)
        if thread := services_of(memory).catalog.thread(user_id, thread_id):
            space, private = thread.space, private or bool(thread.private)
        if runs := runs_on(thread_id, config):
            policy = runs[-1].turn.plan.policy
        return cls(memory, user_id, space, thread_id, private, private or policy.recall_scope == "thread")

    def search(self, query: str, max_tokens: int = 1000) -> str:
        if self.keeps_to_thread and not self.thread_id:
            return _NOTHING_FOUND
        scope = self.thread_id if self.keeps_to_thread else None
        find = partial(self._memory.recall, self.user_id, query, thread_id=scope, space=self.space)
        found = find(max_tokens=max_tokens)
        facts = "" if self.keeps_to_thread else self._facts_for(query, max_tokens // 3)
        ids = _result_ids(found, self.thread_id, max_tokens // 4)
        if facts or ids:
            found = find(max_tokens=max(max_tokens - count_tokens(facts) - count_tokens(ids) - 2, 0))
        return "\n".join(filter(None, [facts, found.text, ids])) or _NOTHING_FOUND

    def save(self, text: str) -> str:
        if self.is_private:
            raise UsageError("this conversation is private, so nothing from it can be saved")
        thread = self._catalog.thread(self.user_id, self.thread_id) if self.thread_id else None
        with self._db.transaction():
            partition = self._threads.lock_space(self.user_id, self.space or "")
            if self.thread_id and self._pending.forbids(self.thread_id, text):
                raise UsageError("the user has just asked for this to be forgotten, so it was not saved")
            latest = self._archive.latest(thread.key, 1) if thread else []
            if any(0 < row.hidden < FROM_MODELS for row in latest):
                raise UsageError("the user asked not to have this remembered, so it was not saved")
            note = self._learner.save_note(partition, text, latest[0].key if latest else None)
        self._wake(partition)
        withheld = (
            f", without what may be a secret: {note.text}" if note.text.count(HIDDEN) > text.count(HIDDEN) else "."
        )
        return f"Saved as your note {note.id}{withheld}"

    def retract(self, id: str) -> str:
        partition = None if self.is_private else self._catalog.partition(self.user_id, self.space)
        facts = self._learner.facts(partition, history=True) if partition else []
        if not (partition and (fact := next((each for each in facts if each.id == id.strip()), None))):
            raise UsageError("you have no note with that id: search for the note to see its id")
        if not fact.by_assistant:
            raise UsageError("those are the user's own words, which only they can take back")
        self._learner.retract(partition, fact.id)
        return f"Your note {fact.id} is withdrawn."

    def profile(self) -> str:
        """The user's profile, and the space's latest other facts and notes."""
        partition = self._catalog.partition(self.user_id, self.space)
        newest = self._learner.facts_store.newest(partition, _PROFILE_TOKENS // 10) if partition else []
        others = self._block([fact for fact in newest if not (fact.is_standing or fact.topic)], _PROFILE_TOKENS)
        blocks = [self._memory.profile(self.user_id, space=self.space), others]
        return "\n".join(filter(None, blocks)) or "Nothing is known about this user yet."

    def listed(self, offset: int = 0) -> str:
        """A page of the space's current facts and notes, newest first."""
        check_count(offset, "offset", least=0)
        partition, end = self._catalog.partition(self.user_id, self.space), min(offset + _FACTS_LISTED, END)
        if not (partition and (facts := self._learner.facts_store.newest(partition, end + 1))[offset:]):
            return "There are no more." if offset else "Nothing is remembered yet."
        zone = self._learner.zone(partition)
        page = block("facts", [line_of(fact, zone) for fact in facts[offset:end]])
        return f"{page}\n[continues at offset={end}]" if facts[end:] else page

    def _facts_for(self, query: str, max_tokens: int) -> str:
        if not (partition := self._catalog.partition(self.user_id, self.space)):
            return ""
        now = datetime.now(self._learner.zone(partition))
        # A query of a word or two is close to no sentence, so where there are vectors the closest facts are shown.
        found = self._recaller.search(
            partition, storable(query), max_tokens=0, now=now, selective=not self._recaller.job, with_facts=True
        )
        return self._block(self._learner.facts_store.current(partition, found.fact_ids)[:_FACTS_FOUND], max_tokens)

    def _block(self, facts: list[Statement], max_tokens: int) -> str:
        zone = self._learner.zone(facts[0].partition) if facts else UTC
        return fitted(facts, max_tokens=max_tokens, count=count_tokens, zone=zone).text


def search_memory(memory: Memory, *, max_tokens: int = 1000) -> BaseTool:
    """A tool that searches the past conversations, facts and notes of the run's user."""
    services_of(memory)
    check_count(max_tokens, "max_tokens", least=1)

    @tool(SEARCH_TOOL, description=_SEARCH_DESCRIPTION)
    def search(query: str, config: RunnableConfig) -> str:
        return _told(partial(Toolbox.of_run(memory, config).search, query, max_tokens))

    search.handle_tool_error = True
    return search


def memory_tools(memory: Memory) -> list[BaseTool]:
    """The tools `search_memory`, `save_memory` and `retract_memory`, for the run's user and space."""

    @tool(description=_SAVE_DESCRIPTION)
    def save_memory(text: str, config: RunnableConfig) -> str:
        return _told(partial(Toolbox.of_run(memory, config).save, text))

    @tool(description=RETRACT_DESCRIPTION)
    def retract_memory(id: str, config: RunnableConfig) -> str:
        return _told(partial(Toolbox.of_run(memory, config).retract, id))

    save_memory.handle_tool_error = retract_memory.handle_tool_error = True
    return [search_memory(memory), save_memory, retract_memory]


def _told(call: Callable[[], str]) -> str:
    """Tell the model of its own mistake, so that it can try again and the turn goes on."""
    try:
        return call()
    except UsageError as error:
        raise ToolException(str(error)) from error


def _result_ids(found: Recall, thread_id: object, max_tokens: int) -> str:
    """Say how to read on in the tool results among the hits. `read_message` reaches only those of its own thread."""
    hits = [hit for hit in found.hits if hit.role == "tool" and hit.thread_id == str(thread_id)]
    lines = ["To read a tool result whole, give read_message its id:"]
    for hit in hits:
        line = f"id={hit.message_id} offset={hit.span[0]}: {quoted(hit.text[:40])}…"
        if count_tokens("\n".join([*lines, line])) > max_tokens:
            break
        lines.append(line)
    return "\n".join(lines) if lines[1:] else ""


def _found(memory: Memory, thread: StoredThread, query: str) -> list[Found]:
    """The thread's messages that have the query's very words, or failing those, the ones that recall finds."""

    def said() -> Iterator[StoredMessage]:
        return (row._replace(text=row.full_text.text) for row in services_of(memory).archive.active(thread.key))

    if exact := with_words(summary_lines(said()), query):
        return exact
    hits = memory.recall(thread.user_id, query, max_tokens=_NEAR_MATCH_TOKENS, thread_id=thread.id).hits
    ids = {hit.message_id for hit in hits}
    lines: dict[str | None, SummaryLine] = {line.id: line for line in summary_lines(said()) if line.id in ids}
    return [Found(lines[hit.message_id], hit.span[0], hit.span[1]) for hit in hits if hit.message_id in lines]


def read_message(memory: Memory, policy: Policy) -> BaseTool:
    """A tool that reads and searches the messages of the run's own thread."""

    @tool(READ_TOOL, description=_READ_DESCRIPTION)
    def read(config: RunnableConfig, id: str = "", offset: int = 0, query: str = "") -> str:
        options = run_options(config)
        user_id, thread_id = user_of(options), thread_of(config)
        room = plan_budget(policy_for_run(policy, options), 0).window // 3
        thread = services_of(memory).threads.find(user_id, thread_id)
        if query and not id:
            found = _found(memory, thread, query) if thread else []
            return listed(found, room) or "Nothing was found. Try other words."
        row = thread and services_of(memory).archive.find(thread.key, id)
        if not row or row.status != ACTIVE or row.hidden == FROM_MODELS:
            return "This thread has no message with that id. Give a query to search for it."
        start, whole = max(offset, 0), row.full_text.text
        text = head(whole[start:], room, count_tokens)
        end = start + len(text)
        return f"{text}\n[continues at offset={end}]" if end < len(whole) else f"{text}\n[end of message]"

    return read
