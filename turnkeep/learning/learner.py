"""Learns facts and preferences from a user's own words, and unlearns them."""

import time
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import Any, get_args

from langgraph.store.base import BaseStore

from turnkeep.errors import UsageError
from turnkeep.learning import plain
from turnkeep.learning.preferences import Choice, Preferences, local_time, parts_of
from turnkeep.learning.readers import DEFAULT, PLAIN, MemoryModel, Readers
from turnkeep.learning.secrets import holds_secret, longest_shown, masked
from turnkeep.learning.timeline import Timeline
from turnkeep.limits import MAX_FACT_CHARACTERS, check_length
from turnkeep.recall.recaller import Recaller
from turnkeep.recall.terms import terms
from turnkeep.results import Fact, FactKind
from turnkeep.stores.archive import ACTIVE, Archive, StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import ExtractionQueue
from turnkeep.stores.facts import STAND_IN, Facts, Profiles, Statement
from turnkeep.stores.preferences import Change, PreferenceChanges, PreferenceSource
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import FORGOTTEN, map_strings, storable


class Learner:
    """The way in to facts and preferences. Unless a method begins a transaction, the caller holds the user's lock."""

    def __init__(self, db: Database, store: BaseStore, recaller: Recaller, model: MemoryModel | None = None) -> None:
        self._db, self._threads, self._archive, self._recaller = db, Threads(db), Archive(db), recaller
        self.facts_store, self.profiles, self.changes = Facts(db), Profiles(db), PreferenceChanges(db)
        self.timeline = Timeline(self.facts_store, self.profiles, recaller)
        self.preferences = Preferences(self.changes, store)
        self.queue = ExtractionQueue(db)
        self.readers = Readers(self.queue, model)

    def learn(self, thread: StoredThread, rows: Sequence[StoredMessage], reader: str) -> None:
        """Queue the user's messages for a memory model or, where there is none, keep their quotations now."""
        spoken = [row for row in rows if row.role == "user" and row.text.strip() and not (row.hidden or thread.private)]
        if reader == PLAIN or (reader == DEFAULT and not self.readers.default):
            for row in spoken:
                self.quote(thread, row)
        elif spoken:
            self.queue.add(thread.partition, spoken, reader, self.readers.endpoint_of(reader))
            for row in spoken:  # an allergy cannot wait for its batch
                self.quote(thread, row, only_standing=True, stands_in=True)

    def quote(
        self, thread: StoredThread, row: StoredMessage, *, only_standing: bool = False, stands_in: bool = False
    ) -> None:
        """Keep what can be told from a message with no model. Doing it twice changes nothing."""
        quotations, choices = plain.read(row.text) if row.status == ACTIVE else ([], [])
        made = {fact.quote: fact for fact in self.facts_store.made_in([row.key])} if quotations else {}
        for number, (text, kind, topic, asked, speaker) in enumerate(quotations):
            cited = longest_shown(text)
            said = (0, thread.partition, "", row.key, row.created_at, text, cited, speaker or row.name or "")
            new = Statement(*said, "user", kind, int(asked), topic)
            new = new._replace(topic=STAND_IN) if stands_in and new.is_standing else new
            if (old := made.get(cited)) and old.topic == STAND_IN != new.topic:
                self.facts_store.update(old._replace(topic=topic))
            elif (new.is_standing or not only_standing) and not any(_overlap(cited, quote) for quote in made):
                self.timeline.state(new, (thread.user_id, thread.id, row.id, number))
        if choices and not (only_standing or self.changes.made_in([row.key])):
            for choice in choices:
                self.choose(choice, thread, row)

    def choose(self, choice: Choice, thread: StoredThread, row: StoredMessage) -> None:
        """Record a preference. It takes the plain key unless that is another speaker's."""
        if choice.name == "interests" and thread.space:  # they would show in every space, where a fact stays in its own
            return
        if (
            row.name
            and not choice.speaker
            and self.changes.last_speaker(thread.partition, choice.name) not in (None, row.name)
        ):
            choice = choice._replace(speaker=row.name)
        self.preferences.choose(thread.user_id, choice, thread.partition, row.key, row.created_at)

    def facts(self, partition: int, *, history: bool = False) -> list[Fact]:
        return self.facts_store.listed(partition, history=history)

    def style(self, partition: int) -> list[str]:
        """Each of the user's requests about the style of answers."""
        return [*map(str, parts_of("style", self.preferences.get(self.changes.user_id(partition), "style")).values())]

    def zone(self, partition: int, fallback: object = None) -> tzinfo:
        """The user's time zone, or else `fallback`, or else this machine's."""
        preferred = self.preferences.get(self.changes.user_id(partition), "timezone")
        return local_time(None, preferred or fallback).tzinfo or UTC

    def add(
        self,
        user_id: str,
        space: str,
        text: str,
        replaces: str | None,
        kind: FactKind | None,
        valid_until: datetime | None,
    ) -> Fact:
        """Add a fact by hand. The fact that it `replaces` is taken to be wrong, and becomes history for good."""
        text = _checked(text)
        if kind is not None and kind not in get_args(FactKind):
            raise UsageError(f"kind is {kind!r:.40}: use one of {', '.join(get_args(FactKind))}")
        quotations, choices = plain.read(text)
        with self._db.transaction():
            partition = self._threads.lock_space(user_id, space)
            old = None if replaces is None else self._latest(partition, replaces)
            like: Statement | plain.Quotation = old or next(iter(quotations), plain.Quotation(text))
            at, until = max(time.time(), old.stated_at if old else 0), valid_until.timestamp() if valid_until else None
            said = (0, partition, "", None, at, text, text, like.speaker)
            new = Statement(*said, "user", kind or like.kind, asked=int(kind is None), valid_until=until)
            if old:
                new = new._replace(asked=max(new.asked, old.asked), topic=old.topic, valid_from=old.valid_from)
            if old and (old.text, old.kind, old.valid_until) != (new.text, new.kind, new.valid_until):
                self.end(old, at, for_good=True)
            new = self.timeline.state(new, uuid.uuid4().hex)
            for choice in choices:
                if choice.name == "interests" and not (space or choice.speaker):
                    self.preferences.choose(user_id, choice._replace(quote=text), partition, None, at)
            return self._fact(new)

    def save_note(self, partition: int, text: str, message_key: int | None) -> Fact:
        """Keep a note that the assistant wrote in the turn of a message."""
        if holds_secret(text := _checked(text)):
            raise UsageError("the note looks like a password, key or card number, and those are not kept: leave it out")
        note = Statement(0, partition, "", message_key, time.time(), masked(text), "", source="assistant", kind="note")
        return self._fact(self.timeline.state(note, uuid.uuid4().hex))

    def retract(self, partition: int, fact_id: str) -> None:
        """Make a fact or a note history for good."""
        with self._db.transaction():
            self._threads.lock_partition(partition)
            self.withhold([self._latest(partition, fact_id)])

    def withhold(self, rows: Sequence[Statement]) -> None:
        """Make some notes and facts history, so that no model is shown them."""
        for row in rows:
            self.end(row, max(time.time(), row.stated_at), for_good=True)

    def end(self, fact: Statement, at: float, **how: Any) -> None:
        """End a fact as `Timeline.end` does, and drop the interest that came with it."""
        for change in self._interests_from(self.facts_store.stating(fact.partition, fact.fact_id)):
            self.preferences.withdraw(self.changes.user_id(fact.partition), change, at)
        self.timeline.end(fact, at, **how)

    def preference_sources(self, partition: int) -> list[PreferenceSource]:
        return self.changes.sources(partition)

    def preferences_set_in(self, message_keys: Sequence[int]) -> list[Any]:
        return [change.value for change in self.changes.made_in(message_keys) if change.value]

    def delete(self, rows: Sequence[Statement], *, keeps_endings: bool = False) -> None:
        """Delete statements, with any interest that was learned from the same words."""
        if rows:
            self.preferences.undo(self.changes.user_id(rows[0].partition), self._interests_from(rows))
            self.timeline.remove(rows, keeps_endings=keeps_endings)

    def unlearn(self, thread: StoredThread, message_keys: Sequence[int]) -> None:
        """Undo what only these messages taught."""
        if message_keys:
            self.queue.remove(message_keys)
            self.timeline.remove(self.facts_store.made_in(message_keys))
            self.timeline.unsay(message_keys)
            self.preferences.undo(thread.user_id, self.changes.made_in(message_keys))

    def outlive(self, rows: Sequence[StoredMessage], *, all_facts: bool) -> None:
        """Let facts outlast their expiring messages: all of them, or those that the user asked to have remembered."""
        stated = self.facts_store.made_in(keys := [row.key for row in rows])
        for row in stated:
            if all_facts or row.asked:
                self.facts_store.update(row._replace(message=None))
        # What they had ended is no more true for their being old.
        self.timeline.remove([row for row in stated if not (all_facts or row.asked)], keeps_endings=True)
        self.timeline.unsay(keys, keeps_endings=True)

    def drop_earlier_reading(self, user_id: str, message_keys: Sequence[int]) -> list[Statement]:
        """Remove what was taken from messages that a memory model has now read. Notes and corrections stay.

        So do the standing facts that were there before, which are returned: the model's silence withdraws none.
        """
        rows = [row for row in self.facts_store.made_in(message_keys) if row.kind != "note" and not row.superseded_at]
        kept = [row for row in rows if row.is_standing and row.topic != STAND_IN]
        self.timeline.remove([row for row in rows if row not in kept], keeps_endings=True)
        self.preferences.undo(user_id, self.changes.made_in(message_keys))
        return kept

    def drop_restated(self, earlier: Sequence[Statement]) -> None:
        """Remove the statements whose words have since given another standing fact."""
        keys = {row.key for row in earlier}
        made = self.facts_store.made_in(row.message for row in earlier if row.message)
        later = [row for row in made if row.key not in keys and row.is_standing]
        restated = (row for row in earlier if any(_restates(each, row) for each in later))
        self.timeline.remove(list(restated), keeps_endings=True)

    def erase_from_facts(self, rows: Sequence[Statement], matches: Callable[[str], bool]) -> None:
        """Erase forgotten text from some statements. Call it once the messages are redacted."""
        redacted, gone = self._redacted_texts(rows), []
        terms_left = cache(lambda message: set(terms(redacted.get(message, ""))))
        for row in rows:
            new = row._replace(speaker=FORGOTTEN) if row.speaker and matches(row.speaker) else row
            if row.quote != FORGOTTEN and _lost_its_words(row, redacted, matches):
                # The fact stays only if it rests on words that are still there.
                borrowed = set(terms(row.text)) & set(terms(row.quote))
                new = new._replace(quote=FORGOTTEN)
                gone += [row] * (not borrowed or not borrowed <= terms_left(row.message))
            gone += [row] * matches(row.text)
            if new != row:
                self.facts_store.update(new)
        self.timeline.remove(gone)

    def erase_from_preferences(self, user_id: str, changes: Sequence[Change], matches: Callable[[str], bool]) -> None:
        """Like `erase_from_facts`, for the history of preferences."""
        redacted = self._redacted_texts(changes)
        holding = (
            it
            for it in changes
            if matches(it.name) or _holds(it.value, matches) or _lost_its_words(it, redacted, matches)
        )
        self.preferences.undo(user_id, list(holding))

    def _redacted_texts(self, citing: Sequence[Statement | Change]) -> dict[int, str]:
        rows = self._archive.by_keys({each.message for each in citing if each.message})
        return {row.key: row.text for row in rows if row.redacted}

    def reindex(self, partition: int) -> None:
        self._recaller.index_facts(partition, [row for row in self.facts_store.everything(partition) if row.latest])

    def drop_partition(self, partition: int) -> None:
        self.facts_store.drop_partition(partition)
        self.changes.drop_partition(partition)
        self.queue.drop_partition(partition)

    def _interests_from(self, rows: Sequence[Statement]) -> list[Change]:
        """The interests that were learned from the same words as these statements."""
        words = {(row.message, row.quote) for row in rows}
        changes = self.changes.made_in(row.message for row in rows if row.message is not None)
        changes += [
            each for row in rows if row.message is None for each in self.changes.by_hand(row.partition, row.quote)
        ]
        return [each for each in changes if each.name.startswith("interests") and (each.message, each.quote) in words]

    def _latest(self, partition: int, fact_id: str) -> Statement:
        if not (rows := self.facts_store.stating(partition, storable(str(fact_id)))):
            raise UsageError(f"this user has no fact {fact_id!r:.40}: list their facts to see the ids")
        return rows[-1]

    def _fact(self, row: Statement) -> Fact:
        return self.facts_store.listed(row.partition, history=True, fact_id=row.fact_id)[0]


def _lost_its_words(each: Statement | Change, redacted: dict[int, str], matches: Callable[[str], bool]) -> bool:
    """The forgotten text may be longer than the quotation."""
    return matches(each.quote) or each.quote not in redacted.get(each.message or 0, each.quote)


def _overlap(quote: str, other: str) -> bool:
    return bool(quote and other) and (quote in other or other in quote)


def _restates(later: Statement, earlier: Statement) -> bool:
    return later.message == earlier.message and _overlap(later.quote, earlier.quote)


def _checked(text: object) -> str:
    if not isinstance(text, str) or not (text := storable(text).strip()):
        raise UsageError("a fact must be some text, such as 'I live in Chengdu'")
    check_length(text, MAX_FACT_CHARACTERS, "the fact")
    return text


def _holds(value: Any, matches: Callable[[str], bool]) -> bool:
    if isinstance(value, int | float):
        return matches(str(value))
    return bool(map_strings(value, lambda text: f"{text}{FORGOTTEN}" if matches(text) else text) != value)
