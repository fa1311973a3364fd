"""Finds the replies, tool results and notes that were shown what is being forgotten, and share a rare word with it.

That is a guess, so nothing here erases. A turn records the facts, passages and window that its reply was shown. A reply
with no record, as in an import, counts as having seen its own thread. What a related message repeats, it passes on.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from turnkeep.archive.writer import READ_TOOL, SEARCH_TOOL, base_id, with_calls
from turnkeep.recall.rarity import rare_terms
from turnkeep.recall.terms import index_terms
from turnkeep.stores.archive import Archive, StoredMessage
from turnkeep.stores.facts import Statement

Link = tuple[str, int | str]
"""Something that a turn can record as shown: a "message" or a thread's "summary" by key, or a "fact" by id."""

PREFERENCES: Link = ("preferences", 0)

Record = dict[str, Any]


class Related(NamedTuple):
    messages: list[StoredMessage]
    statements: list[Statement]
    """The notes that those messages saved, and the facts that were learned from them."""


class RelatedFinder:
    """Serves one erasure. Tell it what goes, and call `find`, before anything is erased."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._held: dict[Link, set[str]] = defaultdict(set)
        """The rare terms that each thing would show to a reply."""
        self._sources: dict[int, int] = {}
        """The thread of each message that goes or loses words, by key."""
        self._terms: dict[int, set[str]] = {}
        self.rare: set[str] = set()

    def add_message(self, row: StoredMessage, words: str) -> None:
        self._sources[row.key] = row.thread
        self.add(("message", row.key), words)

    def add(self, link: Link, words: str) -> None:
        self._held[link] |= (rare := rare_terms(words))
        self.rare |= rare

    def find(self, partitions: Iterable[int], statements: Sequence[Statement], gone: Iterable[int]) -> Related:
        """Search some partitions. `statements` are their notes and facts that stay; `gone` are threads that do not."""
        keys = {key for each in partitions for key in self._archive.threads_with_turns(each)} if self.rare else set()
        for key, thread in self._sources.items():
            self._held["summary", thread] |= self._held["message", key]
        threads = [list(self._archive.everything(key)) for key in sorted((keys | {*self._sources.values()}) - {*gone})]
        records = [self._records(rows) for rows in threads]
        found: dict[int, StoredMessage] = {}
        derived: dict[int, Statement] = {}
        while True:  # until no more is passed on, since keys need not be in the order of time
            before = sum(map(len, self._held.values()))
            for rows, of_thread in zip(threads, records, strict=True):
                found |= {row.key: row for row in self._follow(rows, of_thread)}
            derived |= {each.key: each for each in self._derived(statements, found)}
            if sum(map(len, self._held.values())) == before:
                return Related([found[key] for key in sorted(found)], list(derived.values()))

    def _follow(self, rows: Sequence[StoredMessage], records: dict[str, Record]) -> Iterable[StoredMessage]:
        last_held: dict[str, int] = {}
        question = 0
        for row in rows:
            question = row.key if row.role == "user" else question
            if row.role in ("assistant", "tool") and row.key not in self._sources:
                record = records.get(base_id(row), {})
                start = 0 if record.get("parts", {}).get("summary") else min(record.get("window_start", 0), question)
                seen = {term for term, key in last_held.items() if key >= start}
                seen = seen.union(*(self._held.get(link, ()) for link in _links(record)))
                if row.role == "tool" and row.name in (READ_TOOL, SEARCH_TOOL):  # it quotes the memory, unrecorded
                    seen = self.rare
                if seen and (shared := seen & self._terms_of(row)):
                    self._held["message", row.key] |= shared
                    self._held["summary", row.thread] |= shared
                    yield row
            last_held |= dict.fromkeys(self._held.get(("message", row.key), ()), row.key)

    def _derived(self, statements: Sequence[Statement], found: dict[int, StoredMessage]) -> Iterable[Statement]:
        calls = "\n".join(with_calls(row) for row in found.values() if row.calls_tools)
        for each in statements:
            is_theirs = each.message in found or (each.source == "assistant" and each.text in calls)
            if is_theirs and (shared := self.rare.intersection(index_terms(each.text))):
                self._held["fact", each.fact_id] |= shared
                yield each

    def _terms_of(self, row: StoredMessage) -> set[str]:
        if row.key not in self._terms:
            self._terms[row.key] = self.rare.intersection(index_terms(with_calls(row)))
        return self._terms[row.key]

    def _records(self, rows: Sequence[StoredMessage]) -> dict[str, Record]:
        """The record for each message of a turn, by id: its own, or else that of the turn's next reply."""
        recorded = self._archive.contexts([row.key for row in rows if row.role == "assistant"])
        records, of_the_turn = {}, None
        for row in reversed(rows):
            of_the_turn = None if row.role == "user" else recorded.get(row.key, of_the_turn)
            if of_the_turn and (row.from_turn or row.key in recorded):
                records[base_id(row)] = of_the_turn
        return records


def _links(record: Record) -> set[Link]:
    """What a request, and those of the agents that its tools ran, showed besides its own thread."""
    links: set[Link] = {(kind, key) for kind, key, *_ in record.get("hits", ())}
    links |= {("fact", fact_id) for fact_id in record.get("facts", ())}
    if record.get("parts", {}).get("preferences"):
        links.add(PREFERENCES)
    return links.union(*map(_links, record.get("nested", ())))
