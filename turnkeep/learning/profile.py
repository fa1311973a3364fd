"""A user's facts and preferences together, changed so that the two agree."""

from collections.abc import Sequence

from langgraph.store.base import BaseStore

from turnkeep.learning.facts import Claim, statement_of
from turnkeep.learning.preferences import Choice, Preferences
from turnkeep.learning.rules.frames import LOOKBACK
from turnkeep.learning.timeline import Timeline
from turnkeep.recall.terms import terms
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.facts import Facts, Statement
from turnkeep.stores.preferences import Change, PreferenceChanges
from turnkeep.stores.threads import StoredThread


class Profile:
    """The caller holds the user's lock."""

    def __init__(self, db: Database, store: BaseStore) -> None:
        self.facts = Facts(db, terms)
        self.changes = PreferenceChanges(db)
        self.timeline = Timeline(self.facts)
        self.preferences = Preferences(self.changes, store)

    def state(self, claim: Claim, thread: StoredThread, message: StoredMessage, number: int) -> None:
        """Record a claim that the rules read in a message."""
        claim = claim._replace(speaker=claim.speaker or message.name or "")
        row = statement_of(claim, thread.partition, message.key, message.created_at)
        if claim.if_known and not self.facts.was_affirmed(row):
            return
        rivals = self.timeline.superseded_by(row._replace(tentative=0)) if claim.if_unknown else []
        if any(rival.value != row.value for rival in rivals):
            return
        for old in self.timeline.superseded_by(row) if claim.corrects else ():
            self.timeline.retract(thread.partition, old.fact_id, row.stated_at)
        self.timeline.record(row, (thread.user_id, thread.id, message.id, number))

    def choose(self, choice: Choice, thread: StoredThread, message: StoredMessage) -> None:
        """Record a preference. It takes the plain key unless that is, or might be, another speaker's."""
        if message.name and not choice.speaker:
            holder = self.changes.last_speaker(thread.partition, choice.name)
            if holder is None:
                names = {said.name for said in self.facts.said_before(thread.key, message.key, LOOKBACK)}
                holder = next(iter(names - {message.name}), message.name)
            choice = choice if holder == message.name else choice._replace(speaker=message.name)
        self.preferences.choose(thread.user_id, choice, thread.partition, message.key, message.created_at)

    def retract(self, partition: int, fact_id: str, at: float) -> None:
        """Mark a fact as wrong, and drop the interest that came with it."""
        for change in self.interests_from(self.facts.stating(partition, fact_id)):
            self.preferences.withdraw(self.changes.user_id(partition), change, at)
        self.timeline.retract(partition, fact_id, at)

    def withdraw(self, partition: int, guesses: Sequence[Statement | Change]) -> None:
        """Undo what the rules misread, and restore what it had superseded."""
        rows = [guess for guess in guesses if isinstance(guess, Statement)]
        changes = [guess for guess in guesses if isinstance(guess, Change)]
        self.undo(partition, changes + self.interests_from(rows))
        for row in rows:
            self.timeline.withdraw(row)

    def undo(self, partition: int, changes: Sequence[Change]) -> None:
        if changes:
            self.preferences.undo(self.changes.user_id(partition), changes)

    def guesses_in(self, messages: Sequence[int]) -> list[Statement | Change]:
        """What the rules learned from these messages. An interest is left to the fact that it came with."""
        rows = [row for row in self.facts.made_in(messages) if row.source in ("user", "")]
        interests = self.interests_from(rows)
        return [*rows, *(change for change in self.changes.made_in(messages) if change not in interests)]

    def interests_from(self, rows: Sequence[Statement]) -> list[Change]:
        """The changes to preferences that were learned from the same words as these statements."""
        words = {(row.message, row.quote) for row in rows}
        changes = self.changes.made_in(row.message for row in rows if row.message is not None)
        changes += [
            each for row in rows if row.message is None for each in self.changes.by_hand(row.partition, row.quote)
        ]
        return [change for change in changes if change.quote and (change.message, change.quote) in words]
