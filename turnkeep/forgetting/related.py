"""Finds the replies, tool results and notes that were shown what is being forgotten, and share a rare word with it.

That is a guess, so nothing here erases. A turn records the facts, passages and window that its reply was shown. A reply
with no record, as in an import, counts as having seen its own thread. What a related message repeats, it passes on.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set
from functools import cache, cached_property
from typing import Any, NamedTuple

from turnkeep.archive.writer import READ_TOOL, SEARCH_TOOL, base_id
from turnkeep.forgetting.matcher import unescaped
from turnkeep.recall.rarity import Rarity
from turnkeep.recall.terms import index_terms
from turnkeep.stores.archive import Archive, StoredMessage
from turnkeep.stores.facts import Statement
from turnkeep.text import without_base64

Link = tuple[str, int | str]
"""Something that a turn can record as shown: a "message" or a thread's "summary" by key, or a "fact" by id."""

PREFERENCES: Link = ("preferences", 0)

_MOST_USES = 20
"""A word that more of the user's other messages have is an everyday one for them, as Kubernetes is for some."""

_QUOTING_TOOLS = (READ_TOOL, SEARCH_TOOL)


class Related(NamedTuple):
    messages: list[StoredMessage]
    statements: list[Statement]
    """The notes that those messages saved, and the facts that were learned from them."""


class _Shown(NamedTuple):
    links: set[Link]
    window_start: int
    """0 where a summary stood for all that came before."""


class RelatedFinder:
    """Serves one erasure. Tell it what goes and where to search, and call `find` before anything is erased."""

    def __init__(
        self, archive: Archive, partitions: Collection[int], paced: Callable[[Iterable[Any]], Iterable[Any]] = iter
    ) -> None:
        """Every long loop goes through `paced`, which may pause."""
        self._archive, self.partitions, self._paced = archive, set(partitions), paced
        self._rarity = Rarity()
        self._held: dict[Link, set[str]] = defaultdict(set)
        """The rare terms that each thing would show to a reply."""
        self._sources: dict[int, int] = {}
        """The thread of each message that goes or loses words, by key."""
        self._all_terms: set[str] = set()
        self._terms_of_word = cache(lambda word: self._all_terms.intersection(index_terms(unescaped(word))))
        self._terms_of = cache(lambda row: self._terms_in(" ".join(texts_of(row))))
        self._rows_of = cache(lambda thread: list(paced(archive.everything(thread))))

    def add_message(self, row: StoredMessage, words: str) -> None:
        self._sources[row.key] = row.thread
        self.add(("message", row.key), words)
        self._held["summary", row.thread] |= self._held["message", row.key]

    def add(self, link: Link, words: str) -> None:
        self._held[link] |= (rare := self._rarity.rare_terms(unescaped(without_base64(words))))
        self._all_terms |= rare

    @cached_property
    def rare(self) -> set[str]:
        """The terms that count. Asking reads all that the user has said."""
        said = (
            row for each in self._paced(self.partitions) for row in self._paced(self._archive.with_role(each, "user"))
        )
        uses = Counter(term for row in said if row.key not in self._sources for term in self._terms_in(row.text))
        return {term for term in self._all_terms if uses[term] <= _MOST_USES}

    def find(self, statements: Sequence[Statement], gone: Set[int]) -> Related:
        """`statements` are the notes and facts that stay, and `gone` are the threads that do not."""
        shown: dict[int, dict[int, _Shown]] = defaultdict(dict, {thread: {} for thread in self._sources.values()})
        reached = set(shown)
        for partition in self._paced(self.partitions if self._all_terms else ()):
            for thread, reply, record in self._paced(self._archive.contexts_in(partition)):
                start = 0 if record.get("parts", {}).get("summary") else record.get("window_start", 0)
                shown[thread][reply] = _Shown(_links(record), start)
            quoting = self._paced(self._archive.with_role(partition, "tool", _QUOTING_TOOLS))
            reached |= {row.thread for row in quoting if row.thread not in gone and self._terms_of(row)}
        found: dict[int, StoredMessage] = {}
        derived: dict[int, Statement] = {}
        size = 0
        while size < (size := sum(map(len, self._held.values()))):  # threads pass words back and forth
            for thread in sorted(shown.keys() - gone):
                if thread in reached or any(
                    not self._held.keys().isdisjoint(it.links) for it in shown[thread].values()
                ):
                    found |= {row.key: row for row in self._follow(self._rows_of(thread), shown[thread])}
            derived |= {each.key: each for each in self._derived(statements, found)}
        return Related([found[key] for key in sorted(found)], list(derived.values()))

    def _follow(self, rows: Sequence[StoredMessage], recorded: dict[int, _Shown]) -> Iterator[StoredMessage]:
        last_held: dict[str, int] = {}
        question, shown = 0, _by_id(rows, recorded)
        for row in self._paced(rows):
            question = row.key if row.role == "user" else question
            if row.role in ("assistant", "tool") and row.key not in self._sources:
                links, start = shown.get(base_id(row), (set[Link](), 0))
                held = [self._held[link] for link in links if link in self._held]
                if row.role == "tool" and row.name in _QUOTING_TOOLS:  # what it quotes is not recorded
                    held = [self._all_terms]
                terms, start = self._terms_of(row) if held or last_held else set(), min(start, question)
                seen = {term for term in terms if last_held.get(term, -1) >= start or any(term in it for it in held)}
                if seen and (shared := seen & self.rare):
                    self._held["message", row.key] |= shared
                    self._held["summary", row.thread] |= shared
                    yield row
            last_held |= dict.fromkeys(self._held.get(("message", row.key), ()), row.key)

    def _derived(self, statements: Sequence[Statement], found: dict[int, StoredMessage]) -> Iterator[Statement]:
        saved = {text.strip() for row in found.values() if row.calls_tools for text in texts_of(row)}
        for each in self._paced(statements):
            is_theirs = each.message in found or (each.source == "assistant" and each.text in saved)
            if is_theirs and (shared := self._terms_in(each.text) & self.rare):
                self._held["fact", each.fact_id] |= shared
                yield each

    def _terms_in(self, text: str) -> set[str]:
        return set().union(*map(self._terms_of_word, set(without_base64(text).split())))


def texts_of(row: StoredMessage) -> list[str]:
    """A message's text, and each value in its reasoning, its calls' arguments and its artifact."""
    fields = json.loads(row.extra or "{}")
    arguments = [call["args"] for call in fields.get("tool_calls", ())]
    return [row.text, *_values([arguments, *map(fields.get, ("content", "additional_kwargs", "artifact"))])]


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _values(each)
    elif data:
        yield str(data)


def _by_id(rows: Sequence[StoredMessage], recorded: dict[int, _Shown]) -> dict[str, _Shown]:
    """The record for each message of a turn: its own, or else that of the turn's next reply."""
    records, of_the_turn = {}, None
    for row in reversed(rows):
        of_the_turn = None if row.role == "user" else recorded.get(row.key, of_the_turn)
        if of_the_turn and (row.from_turn or row.key in recorded):
            records[base_id(row)] = of_the_turn
    return records


def _links(record: dict[str, Any]) -> set[Link]:
    """What a request, and those of the agents that its tools ran, showed besides its own thread."""
    links: set[Link] = {(hit[0], hit[1]) for hit in record.get("hits", ())}
    links |= {("fact", fact_id) for fact_id in record.get("facts", ())}
    if record.get("parts", {}).get("preferences"):
        links.add(PREFERENCES)
    return links.union(*map(_links, record.get("nested", ())))
