"""The words that an erasure takes, and the messages, facts and preferences through which a reply could see them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from turnkeep.archive.writer import VERSION_MARK
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.forgetting.phrases import (
    Echoes,
    Kind,
    Phrases,
    combined,
    phrases_of,
    phrases_of_fact,
    spelled,
    value_of_fact,
    words_only_in,
)
from turnkeep.forgetting.redaction import Redaction
from turnkeep.forgetting.targets import Target
from turnkeep.recall.terms import terms
from turnkeep.stores.archive import ERASED, Archive, StoredMessage
from turnkeep.stores.facts import Facts, Statement
from turnkeep.stores.threads import StoredThread
from turnkeep.text import FORGOTTEN, sentences

Link = tuple[str, int | str]
"""Something that a turn can record as shown: a "message" or a thread's "summary" by key, or a "fact" by id."""

PREFERENCES: Link = ("preferences", 0)

_SHORTEST_VERBATIM = 5  # "ok" in a graph's state is no copy of a message


class Sources:
    """Gather them before anything is erased."""

    def __init__(self, archive: Archive, facts: Facts, target: Target) -> None:
        self._archive, self._facts, self._target = archive, facts, target
        self._text = TextMatcher([target.text] if target.text else [])
        self.phrases: dict[Link, Phrases] = {}
        """The phrases that each source could lend to a reply."""
        self.threads: dict[int, int] = {}
        """The thread of each message among them, by key."""
        self.quotes: dict[int, Phrases] = {}
        """What to cut from each message that stated a forgotten fact, by key."""
        self.verbatim: dict[int, Phrases] = defaultdict(dict)
        """By thread, the very words that go. Its checkpoints may hold them as a run's input, with no id."""
        self.values: dict[str, set[str]] = defaultdict(set)
        """The facts' values, each with the search terms of its fact: "daughter" for Emma."""

    def add_facts(self, partition: int) -> None:
        """The facts that were named, with the words that stated them, also in a message's earlier versions."""
        forgotten = [each for fact_id in self._target.fact_ids for each in self._facts.stating(partition, fact_id)]
        for statement in forgotten:
            rows = list(self._versions(statement.message))
            self._add_statement(statement, rows)
            others = [each for each in self._facts.made_in(row.key for row in rows) if each not in forgotten]
            for row in rows:
                words = spelled((each, Kind.SECRET) for each in _stating_words(row, statement, others))
                self.quotes[row.key] = self.quotes.get(row.key, {}) | words
                self.verbatim[row.thread] |= words

    def add_messages(self, deleted: Sequence[StoredMessage], preferences: Iterable[object]) -> None:
        """The messages that go whole, with the facts and preferences that they taught."""
        rows = {row.key: row for row in deleted if row.status != ERASED}
        for row in rows.values():
            is_named = row.key in self._target.message_keys
            self._add_to_message(row, phrases_of(with_calls(row), own_words=is_named or row.role == "user"))
            if is_named and len(row.text.encode()) >= _SHORTEST_VERBATIM:
                self.verbatim[row.thread] |= spelled([(row.text, Kind.SECRET)])
        for statement in self._facts.made_in(rows):
            self._add_statement(statement, [rows[statement.message or 0]])
        for value in preferences:
            if isinstance(value, str):
                self._add(PREFERENCES, phrases_of(value))

    def add_sentences(self, threads: Iterable[StoredThread]) -> None:
        """The messages that hold a text of several sentences, since recall may have repeated it one at a time."""
        if len(parts := sentences(text := self._target.text or "")) < 2:
            return
        whole = spelled((sentence, Kind.DISTINCTIVE) for sentence in parts)
        phrases = {phrase: kind for phrase, kind in phrases_of(text).items() if phrase in whole}
        rows = [row for each in threads for row in self._archive.everything(each.key) if self._text.found_in(row.text)]
        for row in rows:
            self._add_to_message(row, phrases)
        for statement in self._facts.made_in(row.key for row in rows):
            self._add(("fact", statement.fact_id), phrases)

    def left_of(self, row: StoredMessage) -> StoredMessage | None:
        """What the erasure itself leaves of a message, before any echo is cut."""
        if row.key in self._target.message_keys:
            return None
        if row.key not in self.threads:
            return row
        return Redaction(self._text, elsewhere=Echoes.of(self.quotes.get(row.key, {}))).row(row)

    def requote_the_rest(self) -> None:
        """Cut the forgotten words from the quotations of the other facts that the same messages stated."""
        for statement in self._facts.made_in(self.quotes):
            if (left := TextMatcher(self.quotes[statement.message or 0]).cut_from(statement.quote)) != statement.quote:
                self._facts.requote(statement, left)

    def _versions(self, key: int | None) -> Iterator[StoredMessage]:
        for row in self._archive.by_keys([key] if key else []):
            yield row
            yield from self._archive.with_id_prefix(row.thread, row.id + VERSION_MARK)

    def _add_statement(self, statement: Statement, rows: Iterable[StoredMessage]) -> None:
        phrases = {} if self._target.expired else phrases_of_fact(statement.text, [statement.quote])
        self._add(("fact", statement.fact_id), phrases)
        for value in value_of_fact(statement.text) if phrases else ():
            self.values[value].update(terms(statement.text))
        for row in rows:
            self._add_to_message(row, phrases)

    def _add_to_message(self, row: StoredMessage, phrases: Phrases) -> None:
        self.threads[row.key] = row.thread
        self._add(("message", row.key), phrases)

    def _add(self, link: Link, phrases: Phrases) -> None:
        self.phrases[link] = combined([self.phrases[link], phrases]) if link in self.phrases else phrases


def base_id(row: StoredMessage) -> str:
    """The id that a message shares with what it said before an edit."""
    return row.id.partition(VERSION_MARK)[0]


def _stating_words(row: StoredMessage, statement: Statement, others: Sequence[Statement]) -> list[str]:
    """What to cut from a message to take a statement out of it, and leave the words that the others rest on."""
    quote = statement.quote if statement.quote not in ("", FORGOTTEN) else statement.text
    left = TextMatcher([quote]).cut_from(row.text)
    sharing = [other.text for other in others if other.quote in row.text and other.quote not in left]
    return words_only_in(statement.text, sharing) if sharing else [quote]


def with_calls(row: StoredMessage) -> str:
    """A message's text and its tool calls' arguments."""
    calls = getattr(row.to_message(), "tool_calls", ()) if row.calls_tools else ()
    return "\n".join([row.text, *(str(value) for call in calls for value in call["args"].values())])
