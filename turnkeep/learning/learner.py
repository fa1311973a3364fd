"""Learns facts and preferences from a user's own words, and unlearns them."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import tzinfo
from typing import Any

from langgraph.store.base import BaseStore

from turnkeep.errors import UsageError
from turnkeep.learning import records as learned_records
from turnkeep.learning.checks import surviving_quote
from turnkeep.learning.extraction import Ask, Extraction, Handlers
from turnkeep.learning.facts import CORE, MAX_FACT_CHARACTERS, Claim, normalised, replacing, statement_of
from turnkeep.learning.own_words import holds_secret
from turnkeep.learning.preferences import Choice
from turnkeep.learning.profile import Profile
from turnkeep.learning.rules import frames
from turnkeep.learning.rules import reader as rules
from turnkeep.learning.selection import Dated, Known, facts_block, known_for
from turnkeep.limits import check_length
from turnkeep.results import Fact
from turnkeep.stores.archive import ACTIVE, Archive, StoredMessage, moment
from turnkeep.stores.database import Database
from turnkeep.stores.facts import Statement
from turnkeep.stores.preferences import Change, PreferenceSource
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import FORGOTTEN, Count, map_strings, storable

_MOST_USERS_NOTED = 10_000
_LATELY = 30


class Learner:
    """The one way in to facts and preferences for the rest of turnkeep."""

    def __init__(self, db: Database, store: BaseStore) -> None:
        self._db = db
        self._threads = Threads(db)
        self._archive = Archive(db)
        self._profile = profile = Profile(db, store)
        self._facts, self._changes, self._timeline = profile.facts, profile.changes, profile.timeline
        self._upgraded: set[int] = set()
        self.job = Extraction(db, profile)

    @property
    def attached(self) -> bool:
        return self.job.attached

    def attach(
        self, ask: Ask, count: Count, max_prompt_tokens: int, partition: int | None = None, callbacks: Handlers = ()
    ) -> None:
        """Set the memory model, and the callbacks that hear its requests, for one user or by default."""
        self.job.attach(ask, count, max_prompt_tokens, partition, callbacks)

    def learn(self, thread: StoredThread, rows: Sequence[StoredMessage], *, extract: bool) -> None:
        """Run the rules now, in the caller's transaction. With `extract`, queue the rows for the model too."""
        if thread.private:
            return
        spoken = [row for row in rows if row.role == "user" and row.status == ACTIVE and row.text.strip()]
        self._upgrade(thread.partition)
        for row in spoken:
            self._apply_rules(thread, row)
        if extract and spoken:
            self.job.queue.add(thread.partition, [row.key for row in spoken])

    def facts(self, partition: int, *, history: bool = False) -> list[Fact]:
        return self._facts.listed(partition, history=history)

    def prompt_block(
        self, partition: int, question: str, *, max_tokens: int, count: Count, zone: tzinfo, visible: str = ""
    ) -> tuple[str, list[str]]:
        """Write the facts for a prompt, and return their ids too. One whose words are `visible` there is left out."""
        self._upgrade(partition)
        return facts_block(
            self._facts, partition, question, max_tokens=max_tokens, count=count, zone=zone, visible=visible
        )

    def known_for(self, partition: int, question: str, asked_in: int) -> Known:
        """Find what could answer a question when there is no model. `asked_in` is its message's key."""
        self._upgrade(partition)
        return known_for(self._facts, partition, question, asked_in, self._profile.preferences.in_force(partition))

    def unread_lately(self, partition: int, thread: int | None, asked_in: int) -> list[Dated]:
        """The user's last messages from which no fact was learned, newest first, in one thread or in any."""
        said = self._facts.said_lately(partition, thread, _LATELY)
        read = {asked_in, *(row.message for row in self._facts.made_in(key for key, _, _ in said))}
        return [(moment(at), text) for key, at, text in said if key not in read and FORGOTTEN not in text]

    def outdated_quotes(self, message_keys: Iterable[int]) -> list[tuple[int, str]]:
        """The words in these messages whose fact has since become history, each with its message's key."""
        return self._facts.outdated_quotes(message_keys)

    def add(self, user_id: str, text: str, *, replaces: str | None = None, space: str = "") -> Fact:
        """Add a fact by hand. The fact that it `replaces` is taken to be wrong, and becomes history for good."""
        text = _checked(text)
        with self._db.transaction():
            partition = self._threads.lock_space(user_id, space)
            self._upgrade(partition)
            claim = rules.claim_of(text, text)
            row = statement_of(claim._replace(weight=max(claim.weight, CORE)), partition, None, time.time())
            old = None if replaces is None else self._latest(partition, replaces)
            row = row._replace(speaker=claim.speaker or (old.speaker if old else self._usual_name(row)))
            interests = [choice for choice in rules.read(text).choices if choice.name == "interests"]
            if old and old.text != text:
                if claim.slot.startswith("like:") and not claim.negated and self._profile.interests_from([old]):
                    interests = [Choice("interests", claim.named, text, text)]
                row = replacing(row, old, slotless=not claim.slot)._replace(stated_at=max(row.stated_at, old.stated_at))
                self._profile.retract(partition, old.fact_id, row.stated_at)
            row = self._timeline.record(row, uuid.uuid4().hex)
            for choice in interests if not claim.speaker else ():
                self._profile.preferences.choose(user_id, choice._replace(quote=text), partition, None, row.stated_at)
            return self._fact(partition, row.fact_id)

    def save_note(self, partition: int, text: str, message_key: int | None) -> Fact:
        """Keep a note that the assistant wrote in the turn of a message. It supersedes nothing."""
        text = _checked(text)
        if holds_secret(text):
            raise UsageError("the note looks like a password, key or card number, and those are not kept: leave it out")
        with self._db.transaction():
            self._lock(partition)
            turn = self._archive.by_keys([message_key] if message_key else [])
            claim = Claim(text, "", slot=f"note:{normalised(text)}", weight=CORE)
            row = statement_of(claim, partition, *((turn[0].key, turn[0].created_at) if turn else (None, time.time())))
            retractions = (old.retracted_at or 0 for old in self._facts.in_slot(partition, row.slot))
            row = row._replace(source="assistant", stated_at=max([row.stated_at, *filter(None, retractions)]))
            return self._fact(partition, self._timeline.record(row, uuid.uuid4().hex).fact_id)

    def retract(self, partition: int, fact_id: str) -> Fact:
        """Make a fact or a note history, and return it as it is then."""
        with self._db.transaction():
            self._lock(partition)
            row = self._latest(partition, fact_id)
            self._profile.retract(partition, row.fact_id, max(time.time(), row.stated_at))
            return self._fact(partition, row.fact_id)

    def set_preference(self, user_id: str, key: str, value: Any) -> None:
        self._profile.preferences.set(user_id, key, value)

    def sources(self, partition: int, fact_id: str) -> list[tuple[int, str]]:
        """The key of each message that stated a fact, with the quotation."""
        return [
            (row.message, row.quote) for row in self._facts.stating(partition, fact_id) if row.message and row.quote
        ]

    def preference_sources(self, partition: int) -> list[PreferenceSource]:
        return self._changes.sources(partition)

    def expired(self, before: float, partition: int | None = None) -> list[tuple[str, str]]:
        """The user id and fact id of each fact that was last stated before then."""
        return self._facts.stated_before(before, partition)

    def delete(self, rows: Sequence[Statement], *, keeps_endings: bool = False) -> None:
        """Delete statements, with any interest that was learned from the same words."""
        for partition in {row.partition for row in rows}:
            own = [row for row in rows if row.partition == partition]
            self._profile.undo(partition, self._profile.interests_from(own))
            self._timeline.remove(partition, own)

    def withhold(self, rows: Sequence[Statement]) -> None:
        """Make some notes and facts history, so that no model is shown them."""
        for row in rows:
            self.retract(row.partition, row.fact_id)

    def outlive(self, rows: Sequence[StoredMessage], *, all_facts: bool) -> None:
        """Let facts outlast their expiring messages: all of them, or those that the user asked to have remembered."""
        for row in self._facts.made_in(row.key for row in rows):
            if all_facts:
                self._facts.update(row._replace(message=None))

    def preferences_set_in(self, message_keys: Sequence[int]) -> list[Any]:
        return [change.value for change in self._changes.made_in(message_keys) if change.value]

    def unlearn(self, thread: StoredThread, message_keys: Sequence[int]) -> None:
        """Undo what only these messages taught."""
        with self._db.transaction():
            self.job.queue.remove(message_keys)
            self._timeline.remove(thread.partition, self._facts.made_in(message_keys))
            self._profile.preferences.undo(thread.user_id, self._changes.made_in(message_keys))

    def erase_matching(self, user_id: str, partition: int, matches: Callable[[str], bool]) -> None:
        """Erase forgotten text. Call it once the messages are redacted."""
        with self._db.transaction():
            rows, changes = self._facts.everything(partition), self._changes.everything(partition)
            cited = {row.message for row in rows} | {change.message for change in changes}
            redacted = self._redacted([key for key in cited if key is not None])

            def quote_left(row: Statement | Change) -> str | None:
                message = redacted.get(row.message, row.quote)
                if matches(row.text) or (isinstance(row, Change) and (matches(row.name) or _holds(row.value, matches))):
                    return None
                if not matches(row.quote):  # the forgotten text may be longer than the quotation: a sentence, say
                    return row.quote if row.quote in message else None
                left = surviving_quote(row.text, row.quote, message)
                return FORGOTTEN if left and matches(left) else left

            quotes = {row.key: quote_left(row) for row in rows}
            for row in rows:
                speaker = FORGOTTEN if row.speaker and matches(row.speaker) else row.speaker
                if (quote := quotes[row.key]) is not None and (quote, speaker) != (row.quote, row.speaker):
                    self._facts.update(row._replace(quote=quote, speaker=speaker))
                    self._facts.reindex(partition, row.fact_id)
            self._timeline.remove(partition, [row for row in rows if quotes[row.key] is None])
            self._profile.preferences.undo(
                user_id, [change for change in changes if quote_left(change) != change.quote]
            )

    def drop_partition(self, partition: int) -> None:
        with self._db.transaction():
            self._facts.drop_partition(partition)
            self._changes.drop_partition(partition)
            self.job.queue.drop_partition(partition)

    def dump(self, partition: int, space: str = "") -> Iterator[dict[str, Any]]:
        """Everything learned or still to be learned in a space, as JSON-able records."""
        return learned_records.dump(self._db, self._profile, partition, space)

    def load(self, user_id: str, records: Iterable[dict[str, Any]]) -> dict[str, str]:
        """Restore what `dump` wrote, once the messages are back, and return the id that each fact has here."""
        return learned_records.load(self._db, self._profile, user_id, records)

    def _upgrade(self, partition: int) -> None:
        """Bring the keys of a user's facts from format 1 up to date. A process looks once, when it first needs them."""
        if partition in self._upgraded:
            return
        if any(map(learned_records.has_old_keys, self._facts.from_format_1(partition))):
            with self._db.transaction():
                self._threads.lock_partition(partition)
                learned_records.upgrade(self._profile, partition)
            return  # the caller's transaction may yet be rolled back, so look again next time
        if len(self._upgraded) >= _MOST_USERS_NOTED:
            self._upgraded.clear()
        self._upgraded.add(partition)

    def _apply_rules(self, thread: StoredThread, row: StoredMessage) -> None:
        self._reconsider_last(thread, row)
        reading = rules.read(row.text)
        if any(reading):  # few messages state anything, so the thread is seldom read
            earlier = self._facts.said_before(thread.key, row.key, frames.LOOKBACK)
            frame = frames.frame_of(row.text, [said.text for said in earlier], rules.is_ordinary)
            reading = reading if frame == "none" else rules.read(row.text, frame)
        for number, claim in enumerate(reading.claims):
            self._profile.state(claim, thread, row, number)
        for choice in reading.choices:
            self._profile.choose(choice, thread, row)

    def _reconsider_last(self, thread: StoredThread, row: StoredMessage) -> None:
        """Apply a cue that comes a message late: "just kidding", or "now translate that"."""
        was_a_joke = frames.takes_back(row.text)
        if not (was_a_joke or frames.sets_task_on_last(row.text)):
            return
        last = [said.key for said in self._facts.said_before(thread.key, row.key, 1) if said.name == (row.name or "")]
        guesses = self._profile.guesses_in(last)
        if was_a_joke:
            self._profile.withdraw(thread.partition, guesses)
            return
        for guess in guesses:  # "that" may as well be the reply, so they only lose the power to supersede
            if isinstance(guess, Statement):
                self._timeline.revise(guess._replace(tentative=1))

    def _usual_name(self, row: Statement) -> str:
        """Where an application puts one name on every message, a fact added by hand is that speaker's too."""
        rivals = self._facts.lasting_past(row.partition, row.slot, row.stated_at)
        return self._facts.sole_name(row.partition) if any(rival.speaker for rival in rivals) else ""

    def _lock(self, partition: int) -> None:
        if self._threads.lock_partition(partition) is None:
            raise UsageError("this user has just been forgotten, so nothing was changed")

    def _latest(self, partition: int, fact_id: str) -> Statement:
        if not (rows := self._facts.stating(partition, storable(str(fact_id)))):
            raise UsageError(f"this user has no fact {fact_id!r:.40}: list their facts to see the ids")
        return rows[-1]

    def _fact(self, partition: int, fact_id: str) -> Fact:
        return self._facts.listed(partition, history=True, fact_id=fact_id)[0]

    def _redacted(self, keys: list[int]) -> dict[int | None, str]:
        pages = (self._archive.by_keys(keys[start : start + 200]) for start in range(0, len(keys), 200))
        return {row.key: row.text for page in pages for row in page if FORGOTTEN in row.text}


def _checked(text: object) -> str:
    if not isinstance(text, str) or not (text := storable(text).strip()):
        raise UsageError("a fact must be some text, such as 'I live in Chengdu'")
    check_length(text, MAX_FACT_CHARACTERS, "the fact")
    return text


def _holds(value: Any, matches: Callable[[str], bool]) -> bool:
    if isinstance(value, int | float):
        return matches(str(value))
    return bool(map_strings(value, lambda text: f"{text}{FORGOTTEN}" if matches(text) else text) != value)
