"""Following recorded links from erased words to the replies that were shown them and repeated them.

A turn records the facts, passages and window that its reply was shown. A reply with no record, as in an import,
is taken to have seen its own thread and no more. A reply that repeats a phrase passes it on to those that see it,
and so does a note that it saves.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from turnkeep.archive.writer import READ_TOOL, SEARCH_TOOL
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.forgetting.phrases import Echoes, Kind, Phrases, asks_about_the_user, combined, personal_topics, promoted
from turnkeep.forgetting.sources import PREFERENCES, Link, Sources, base_id, with_calls
from turnkeep.stores.archive import Archive, StoredMessage
from turnkeep.stores.facts import Statement
from turnkeep.stores.threads import StoredThread


class Trace(NamedTuple):
    by_message: dict[int, Phrases]
    """What each message repeats, by key."""
    by_thread: dict[int, Phrases]
    """For each thread that was shown any phrase, those that its graph's state may hold as echoes."""
    all: Phrases
    """For a turn that is running, and has yet to record what it was shown."""
    unlinked: Collection[str] = ()
    """Addresses, keys and the like that stay in a reply or a tool's result, since it was never shown them."""
    notes: Sequence[Statement] = ()
    """The assistant's notes that hold an echo."""


class _Reply(NamedTuple):
    """A message that a model or a tool wrote."""

    key: int
    thread: int
    found: set[str]
    links: set[Link]
    """What it was shown from outside its window."""
    window_start: int
    is_answer: bool
    """Whether it answers a source, or a question about the user. Ordinary words are then no coincidence."""
    topics: set[str]
    """What the user asked about, if they spoke of themselves."""
    is_copy: bool
    """Whether it quotes the memory word for word, as a search result does."""
    is_result: bool
    calls_tools: bool
    notes: list[Statement]
    """The notes that it saved."""


class EchoTracer:
    """Traces one erasure."""

    def __init__(self, archive: Archive, sources: Sources, notes: Sequence[Statement]) -> None:
        self._archive, self._sources, self._notes = archive, sources, notes
        self._echoing_notes: list[Statement] = []
        self._kinds = combined(sources.phrases.values())
        self._matcher = TextMatcher(self._kinds)
        self._first_said: dict[str, int] = {}
        for key in sorted(sources.threads, reverse=True):
            self._first_said |= dict.fromkeys(sources.phrases["message", key], key)
        self._held: dict[Link, Collection[str]] = dict(sources.phrases)
        # By thread: the latest message to hold each phrase, what its tool calls held, and what it was shown.
        self._last_held: dict[int, dict[str, int]] = defaultdict(dict)
        self._given_to_tools: dict[int, Phrases] = defaultdict(dict)
        self._shown: dict[int, set[Link]] = defaultdict(set)
        self._numbers: dict[int, set[str]] = defaultdict(set)
        """By thread, the numbers that a source or an answer gave. Whatever repeats one there is no coincidence."""
        self._origins: dict[str, dict[Link, int]] = {}
        """For a fact's value, where else it was said, and the key of the first message there to say it."""

    def trace(self, threads: Sequence[StoredThread], facts_left: Iterable[str]) -> Trace:
        """Go through the sources and the replies of all threads in the order in which they were written."""
        if not self._kinds:
            return Trace({}, {}, {})
        for text in facts_left:
            for phrase in self._matcher.found_in(text):
                self._kinds.pop(phrase, None)
        replies = {reply.key: reply for thread in threads for reply in self._read(thread)}
        by_message = {}
        for key in sorted(replies.keys() | self._sources.threads.keys()):
            if key in self._sources.threads:
                self._hold(key, self._sources.threads[key], self._held["message", key])
                self._numbers[self._sources.threads[key]].update(filter(str.isdigit, self._held["message", key]))
            elif echoes := self._follow(replies[key]):
                by_message[key] = echoes
        shown = {thread.key: self._shown_to(thread.key) for thread in threads}
        by_thread = {key: self._unshared(phrases) for key, phrases in shown.items() if phrases}
        left = (phrase for key, reply in replies.items() for phrase in reply.found - by_message.get(key, {}).keys())
        unlinked = {phrase for phrase in left if self._kinds.get(phrase) is Kind.SECRET}
        return Trace(by_message, by_thread, self._unshared(self._kinds), unlinked, self._echoing_notes)

    def _follow(self, reply: _Reply) -> Phrases:
        """The phrases that a reply both holds and was shown, each of the kind that it has in this reply."""
        links = reply.links & self._held.keys()
        self._shown[reply.thread] |= links
        seen, window = [self._held[link] for link in links], self._last_held[reply.thread]
        if reply.is_result:  # a tool sees its arguments, not the window
            seen, window = [*seen, self._given_to_tools[reply.thread]], {}
        echoes = {}
        for phrase in reply.found & self._kinds.keys():
            if reply.is_copy or window.get(phrase, -1) >= reply.window_start or any(phrase in each for each in seen):
                echoes[phrase] = self._kind_in(reply, phrase)
        if echoes:
            self._hold(reply.key, reply.thread, echoes)
        if reply.calls_tools:
            self._given_to_tools[reply.thread] |= echoes
        for note in reply.notes:
            if Echoes.of(echoes).spans(note.text):
                self._echoing_notes.append(note)
                self._held["fact", note.fact_id] = echoes
        return echoes

    def _kind_in(self, reply: _Reply, phrase: str) -> Kind:
        """How telling a phrase is in a reply that was shown it."""
        if reply.is_copy:
            return Kind.ORDINARY if phrase in self._origins else Kind.SECRET
        origins = self._origins.get(phrase, {})
        if any(origins.get(link, reply.key) < reply.key for link in (("summary", reply.thread), *reply.links)):
            return Kind.ORDINARY
        kind, numbers = self._kinds[phrase], self._numbers[reply.thread]
        if reply.is_answer or phrase in numbers or not reply.topics.isdisjoint(self._sources.values.get(phrase, ())):
            numbers.update(filter(str.isdigit, [phrase]))
            return promoted(kind)
        return kind

    def _unshared(self, phrases: Phrases) -> Phrases:
        """Those with no other origin, which can be cut without knowing who wrote them or what they saw."""
        return {phrase: kind for phrase, kind in phrases.items() if phrase not in self._origins}

    def _hold(self, key: int, thread: int, phrases: Collection[str]) -> None:
        """From here on, whatever is shown this message or its thread's summary is shown these phrases."""
        self._last_held[thread] |= dict.fromkeys(phrases, key)
        self._held["message", key], self._held["summary", thread] = phrases, self._last_held[thread]

    def _shown_to(self, thread: int) -> Phrases:
        groups = [self._last_held[thread], *(self._held[link] for link in self._shown[thread])]
        phrases = {phrase: self._kinds[phrase] for group in groups for phrase in group if phrase in self._kinds}
        return combined([phrases, self._given_to_tools[thread]])

    def _read(self, thread: StoredThread) -> Iterator[_Reply]:
        """A thread's replies and tool results. On the way, it spares the phrases that have another origin."""
        rows = list(self._archive.everything(thread.key))
        records = self._records(rows)
        is_answer, question = False, ""
        for row in rows:
            if row.role == "user":
                is_answer = row.key in self._sources.threads or asks_about_the_user(row.text)
                question = row.text
            if (left := self._sources.left_of(row)) is None:
                continue
            found = self._matcher.found_in(left.text) | self._matcher.found_in(left.extra)
            # What the user also said elsewhere, or what was said before, did not come from the erased words.
            is_reply = row.role in ("assistant", "tool")
            for phrase in found & self._kinds.keys():
                if not is_reply or row.key < self._first_said.get(phrase, 0):
                    self._add_origin(phrase, row)
            if is_reply:
                is_result, record = row.role == "tool", records.get(base_id(row), {})
                # A result may be the answer of a sub-agent, which has a recall of its own.
                links = _links(record.get("nested", ()) if is_result else [record])
                window_start = 0 if record.get("parts", {}).get("summary") else record.get("window_start", 0)
                is_copy = row.only_quotes or (is_result and row.name in (READ_TOOL, SEARCH_TOOL))
                written = with_calls(row) if found and row.calls_tools else ""
                yield _Reply(
                    key=row.key,
                    thread=row.thread,
                    found=found,
                    links=links,
                    window_start=window_start,
                    is_answer=is_answer,
                    topics=personal_topics(question) if found else set(),
                    is_copy=is_copy,
                    is_result=is_result,
                    calls_tools=row.calls_tools,
                    notes=[note for note in self._notes if note.text in written] if written else [],
                )

    def _records(self, rows: Sequence[StoredMessage]) -> dict[str, dict[str, Any]]:
        """The record for each message of a turn, by id: its own, or else that of the turn's next reply."""
        recorded = self._archive.contexts([row.key for row in rows if row.role == "assistant"])
        records, of_the_turn = {}, None
        for row in reversed(rows):
            of_the_turn = None if row.role == "user" else recorded.get(row.key, of_the_turn)
            if of_the_turn and (row.from_turn or row.key in recorded):
                records[base_id(row)] = of_the_turn
        return records

    def _add_origin(self, phrase: str, row: StoredMessage) -> None:
        """Spare a phrase. A fact's value is spared only for replies that saw the user say it of themselves."""
        if phrase not in self._sources.values:
            del self._kinds[phrase]
            return
        self._kinds[phrase] = Kind.VALUE
        origins = self._origins.setdefault(phrase, {})
        if row.role != "user" or personal_topics(row.text):  # "Who discovered penicillin?" tells of no allergy
            for link in (("message", row.key), ("summary", row.thread)):
                origins.setdefault(link, row.key)


def _links(records: Iterable[dict[str, Any]]) -> set[Link]:
    """What some requests showed besides their own thread."""
    links: set[Link] = set()
    for record in records:
        links |= {(kind, key) for kind, key, *_ in record.get("hits", ())}
        links |= {("fact", fact_id) for fact_id in record.get("facts", ())}
        if record.get("parts", {}).get("preferences"):
            links.add(PREFERENCES)
    return links
