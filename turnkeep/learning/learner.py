"""Learns facts and preferences from a user's own words, and unlearns them."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import tzinfo
from itertools import islice
from typing import Any

from langgraph.store.base import BaseStore

from turnkeep.errors import UsageError
from turnkeep.learning import records as learned_records
from turnkeep.learning.extraction import Ask, Extraction
from turnkeep.learning.facts import CORE, replacing, statement_of
from turnkeep.learning.preferences import Preferences
from turnkeep.learning.rules import reader as rules
from turnkeep.learning.support import surviving_quote
from turnkeep.limits import check_length
from turnkeep.recall.terms import terms
from turnkeep.results import Fact
from turnkeep.stores.archive import ACTIVE, Archive, StoredMessage, moment
from turnkeep.stores.database import Database
from turnkeep.stores.facts import Facts, Statement
from turnkeep.stores.preferences import Change, PreferenceChanges, PreferenceSource
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import FORGOTTEN, Count, block, map_strings, quoted, storable

MAX_FACT_CHARACTERS = 1000

_SHORTEST_LINE_TOKENS = 10


class Learner:
    def __init__(self, db: Database, store: BaseStore) -> None:
        self._db = db
        self._threads = Threads(db)
        self._facts = Facts(db, terms)
        self._changes = PreferenceChanges(db)
        self._preferences = Preferences(self._changes, store)
        self.job = Extraction(db, self._facts, terms)

    @property
    def attached(self) -> bool:
        return self.job.attached

    def attach(self, ask: Ask, count: Count, max_prompt_tokens: int, owner: int | None = None) -> None:
        """Set the memory model, for one user or by default. `ask` returns the text of its reply, or raises."""
        self.job.attach(ask, count, max_prompt_tokens, owner)

    def learn(self, thread: StoredThread, rows: Sequence[StoredMessage], *, extract: bool) -> None:
        """Run the rules now, in the caller's transaction. With `extract`, queue the rows for the model too."""
        spoken = [row for row in rows if row.role == "user" and row.status == ACTIVE and row.text.strip()]
        for row in spoken:
            claims, choices = rules.read(row.text)
            for number, claim in enumerate(claims):
                statement = statement_of(claim, thread.owner, row.key, row.created_at)
                if not claim.if_known or self._facts.id_of(statement._replace(negated=0)):
                    self._facts.record(statement, (thread.user_id, thread.id, row.id, number))
            for choice in choices:
                self._preferences.choose(thread.user_id, choice, thread.owner, row.key, row.created_at)
        if extract and spoken:
            self.job.queue.add(thread.owner, [row.key for row in spoken])

    def facts(self, owner: int, *, history: bool = False) -> list[Fact]:
        return self._facts.listed(owner, history=history)

    def prompt_block(
        self, owner: int, question: str, *, max_tokens: int, count: Count, zone: tzinfo, visible: str = ""
    ) -> tuple[str, list[str]]:
        """The facts for a prompt, oldest first, and their ids. One whose words are `visible` there is left out."""

        def unseen(rows: list[Statement]) -> Iterator[Statement]:
            return (row for row in rows if row.message is None or row.quote not in visible)

        most = max(max_tokens, 0) // _SHORTEST_LINE_TOKENS + 1
        foremost = self._facts.foremost(owner, most)
        shown = _fitting(unseen(foremost), max_tokens, count, zone) if len(foremost) < most else None
        if shown is None or any(row not in shown for row in unseen(foremost)):
            bearing = self._facts.bearing_on(owner, question, most)
            # A request for a recipe shares no word with an allergy, so chance matches must leave room for it.
            shown = _fitting(unseen(bearing), max_tokens // 2, count, zone) or dict(
                islice(_fitting(unseen(bearing), max_tokens, count, zone).items(), 1)
            )
            shown = _fitting(unseen(foremost), max_tokens, count, zone, beside=shown)
        while shown and count(_block(shown)) > max_tokens:  # counts do not always add up
            shown.popitem()
        return _block(shown), [row.fact_id for row in sorted(shown, key=_in_time)]

    def add(self, user_id: str, text: str, *, replaces: str | None = None) -> Fact:
        """Add a fact by hand. The fact that it `replaces` becomes history."""
        if not isinstance(text, str) or not (text := storable(text).strip()):
            raise UsageError("a fact must be some text, such as 'I live in Chengdu'")
        check_length(text, MAX_FACT_CHARACTERS, "the fact")
        with self._db.transaction():
            owner = self._threads.lock_user(user_id)
            claim = rules.claim_of(text, text)
            row = statement_of(claim._replace(weight=max(claim.weight, CORE)), owner, None, time.time())
            if replaces is not None:
                if not (old := self._facts.stating(owner, storable(str(replaces)))):
                    raise UsageError(f"this user has no fact {replaces!r:.40}: list their facts to see the ids")
                row = replacing(row, old[-1], slotless=not claim.slot)
                row = row._replace(stated_at=max(row.stated_at, old[-1].stated_at))
            fact_id = self._facts.record(row, uuid.uuid4().hex)
            return self._facts.listed(owner, history=True, fact_id=fact_id)[0]

    def sources(self, owner: int, fact_id: str) -> list[tuple[int, str]]:
        """The key of each message that stated a fact, with the quotation."""
        return [(row.message, row.quote) for row in self._facts.stating(owner, fact_id) if row.message is not None]

    def preference_sources(self, owner: int) -> list[PreferenceSource]:
        return self._changes.sources(owner)

    def expired(self, before: float, owner: int | None = None) -> list[tuple[str, str]]:
        """The user id and fact id of each fact that was last stated before then."""
        return self._facts.stated_before(before, owner)

    def delete(self, owner: int, fact_ids: Sequence[str]) -> None:
        """Delete facts, with any interest that was learned from the same words."""
        with self._db.transaction():
            self._threads.lock_owner(owner)
            rows = [row for fact_id in fact_ids for row in self._facts.stating(owner, fact_id)]
            self._facts.remove(owner, rows)
            words = {(row.message, row.quote) for row in rows}
            changes = self._changes.made_in(row.message for row in rows if row.message is not None)
            if twins := [change for change in changes if (change.message, change.quote) in words]:
                self._preferences.undo(self._changes.user_id(owner), twins)

    def unlearn(self, user_id: str, owner: int, message_keys: Sequence[int]) -> None:
        """Undo what only these messages taught."""
        with self._db.transaction():
            self.job.queue.remove(message_keys)
            self._facts.remove(owner, self._facts.made_in(message_keys))
            self._preferences.undo(user_id, self._changes.made_in(message_keys))

    def erase_matching(self, user_id: str, owner: int, matches: Callable[[str], bool]) -> None:
        """Erase forgotten text. Call it once the messages are redacted."""
        with self._db.transaction():
            rows, changes = self._facts.everything(owner), self._changes.everything(owner)
            cited = {row.message for row in rows} | {change.message for change in changes}
            redacted = self._redacted([key for key in cited if key is not None])

            def quote_left(row: Statement | Change) -> str | None:
                message = redacted.get(row.message, row.quote)
                if matches(row.text) or (isinstance(row, Change) and _holds(row.value, matches)):
                    return None
                if not matches(row.quote):  # the forgotten text may be longer than the quotation: a sentence, say
                    return row.quote if row.quote in message else None
                left = surviving_quote(row.text, row.quote, message, terms)
                return FORGOTTEN if left and matches(left) else left

            quotes = {row.key: quote_left(row) for row in rows}
            self._facts.remove(owner, [row for row in rows if quotes[row.key] is None])
            for row in rows:
                if (quote := quotes[row.key]) and quote != row.quote:
                    self._facts.requote(row, quote)
            self._preferences.undo(user_id, [change for change in changes if quote_left(change) != change.quote])

    def drop_user(self, owner: int) -> None:
        with self._db.transaction():
            self._facts.drop_user(owner)
            self._changes.drop_user(owner)
            self.job.queue.drop_user(owner)

    def dump(self, owner: int) -> Iterator[dict[str, Any]]:
        """Everything learned or still to be learned, as JSON-able records."""
        return learned_records.dump(self._db, self._facts, self._changes, owner)

    def load(self, user_id: str, records: Iterable[dict[str, Any]]) -> None:
        """Restore what `dump` wrote, once the messages are back. What is already here is skipped."""
        learned_records.load(self._db, self._facts, self._changes, user_id, records)

    def _redacted(self, keys: list[int]) -> dict[int | None, str]:
        archive = Archive(self._db)
        pages = (archive.by_keys(keys[start : start + 200]) for start in range(0, len(keys), 200))
        return {row.key: row.text for page in pages for row in page if FORGOTTEN in row.text}


def _holds(value: Any, matches: Callable[[str], bool]) -> bool:
    if isinstance(value, int | float):
        return matches(str(value))
    return bool(map_strings(value, lambda text: f"{text}{FORGOTTEN}" if matches(text) else text) != value)


def _in_time(row: Statement) -> tuple[float, int]:
    return row.stated_at, row.key


def _line(row: Statement, zone: tzinfo) -> str:
    return f"{moment(row.stated_at).astimezone(zone).date()} {quoted(row.text)}"


def _block(lines: dict[Statement, str]) -> str:
    return block("facts", [lines[row] for row in sorted(lines, key=_in_time)])


def _fitting(
    rows: Iterable[Statement],
    max_tokens: int,
    count: Count,
    zone: tzinfo,
    *,
    beside: dict[Statement, str] | None = None,
) -> dict[Statement, str]:
    """The lines of as many as fit, by preference in the order given."""
    taken = dict(beside or {})
    room = max_tokens - count(block("facts", [""])) - sum(count(f"{line}\n") for line in taken.values())
    shortest = count("2000-01-01 a\n")
    for row in rows:
        if room < shortest:
            break
        if row not in taken and (cost := count(f"{(line := _line(row, zone))}\n")) <= room:
            taken[row] = line
            room -= cost
    return taken
