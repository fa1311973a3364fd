"""Stores a memory model's answer. Code checks only quotations, labels, dates, speakers and secrets."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from turnkeep.learning.learner import Learner
from turnkeep.learning.own_words import own_words
from turnkeep.learning.preferences import Choice, zone_of
from turnkeep.learning.request import Answer, Citation, Material, NewFact, ProfileSentence, Update, located
from turnkeep.learning.secrets import holds_secret, longest_shown, masked, passwords_in
from turnkeep.prompt.tokens import count_tokens
from turnkeep.recall.terms import terms
from turnkeep.stores.archive import FROM_OTHER_THREADS, FROM_RECALL, Archive, StoredMessage
from turnkeep.stores.facts import Sentence, Statement
from turnkeep.stores.threads import StoredThread
from turnkeep.text import FORGOTTEN

SetAside = Callable[[int, Sequence[int], Sequence[Statement], int], None]
"""Hides a partition's messages from something, with whatever repeats them or some facts."""

_DATED_PLAN, _UNDATED_PLAN = timedelta(days=7), timedelta(days=90)
_PROFILE_TOKENS = 200
_LONGEST_INTEREST = 40


class _Cited(NamedTuple):
    row: StoredMessage
    quote: str


class AnswerWriter:
    """Serves one answer, in a transaction that has locked the user."""

    def __init__(
        self,
        material: Material,
        threads: dict[int, StoredThread],
        zone: tzinfo,
        *,
        learner: Learner,
        archive: Archive,
        set_aside: SetAside,
    ) -> None:
        self._material, self._threads, self._zone = material, threads, zone
        self._learner, self._archive, self._set_aside = learner, archive, set_aside
        self._partition = next(iter(threads.values())).partition
        self._labelled = {f"F{number}": fact for number, fact in enumerate(material.known, 1)}
        self._private: set[int] = set()
        self._passwords = {value for line in material.lines for value in passwords_in(line.text)}

    def write(self, answer: Answer) -> None:
        lines = self._material.numbered()
        self._private = {row.key for number, (row, _) in lines if number in answer.private and row.role == "user"}
        learned = [(fact, new) for number, fact in enumerate(answer.facts, 1) if (new := self._add(fact, number))]
        for fact, added in learned:
            self._replace(fact.replaces, added)
        for update in answer.updates:
            if (cited := self._cited(update)) and (old := self._labelled.get(update.fact)):
                self._update(update, old, cited)
        for preference in answer.preferences:
            is_valid = preference.name != "timezone" or zone_of(preference.value)
            if is_valid and not self._is_secret(preference.value) and (cited := self._cited(preference)):
                self._choose(preference.name, preference.value, cited, withdrawn=preference.withdrawn)
        self._keep_misquoted(fact for fact in answer.facts if fact.kind in ("safety", "instruction"))
        if self._private:
            self._set_aside(self._partition, sorted(self._private), [], FROM_OTHER_THREADS)
        if answer.profile:
            self._write_profile(answer.profile)

    def _is_secret(self, text: str) -> bool:
        """A model may repeat a password without saying that it is one."""
        return holds_secret(text, self._passwords)

    def _cited(self, item: Citation, *, may_be_reply: bool = False) -> _Cited | None:
        """The message that has an item's quotation. Models do get the number wrong, so the nearest will do."""
        for _, (row, _) in sorted(self._material.numbered(), key=lambda line: abs(line[0] - item.message)):
            if (row.role == "user" or may_be_reply) and (quote := located(item.quote, own_words(row.text))):
                is_sound = quote in row.text and FORGOTTEN not in quote and not self._is_secret(quote)
                quote = longest_shown(masked(quote))
                return _Cited(row, quote) if quote and is_sound and row.key not in self._private else None
        return None

    def _add(self, fact: NewFact, number: int) -> Statement | None:
        if self._is_secret(fact.text) or not (cited := self._cited(fact, may_be_reply=fact.kind == "decision")):
            return None
        row, quote = cited
        withdrawn = (
            old.quote for old in self._learner.facts_store.made_in([row.key]) if old.retracted_at and old.quote
        )
        if any(quote in old or old in quote for old in withdrawn):
            return None  # it is being read a second time, and was corrected since
        until = None if fact.kind == "event" else fact.valid_until
        if fact.kind == "plan" and not until:
            is_dated = fact.valid_from and row.written.date() < fact.valid_from < date.max - _DATED_PLAN
            until = (
                fact.valid_from + _DATED_PLAN if fact.valid_from and is_dated else row.written.date() + _UNDATED_PLAN
            )
        is_users = row.role == "user"
        new = Statement(
            *(0, self._partition, "", row.key, row.created_at, masked(" ".join(fact.text.split())), quote),
            speaker=(row.name or "") if is_users else "",
            source="model",
            kind=fact.kind,
            asked=int(fact.asked and is_users),
            valid_from=self._seconds(fact.valid_from, time.min),
            valid_until=self._seconds(until, time(23, 59, 59)),
        )
        thread = self._threads[row.thread]
        new = self._learner.timeline.state(new, (thread.user_id, thread.id, row.id, "model", number))
        if fact.id:
            self._labelled.setdefault(fact.id, new)
        if (
            is_users
            and fact.interest
            and len(fact.interest) <= _LONGEST_INTEREST
            and not self._is_secret(fact.interest)
        ):
            self._choose("interests", fact.interest, cited)
        return new

    def _keep_misquoted(self, facts: Iterable[NewFact]) -> None:
        """Where the model saw something that matters but quoted it wrongly, keep the message's own sentences."""
        misquoted = {fact.message for fact in facts if not self._cited(fact)}
        for number, (row, _) in self._material.numbered():
            if number in misquoted and row.role == "user":
                self._learner.quote(self._threads[row.thread], row, only_standing=True)

    def _replace(self, labels: Sequence[str], new: Statement) -> None:
        for old in filter(None, map(self._labelled.get, labels)):
            if old.fact_id == new.fact_id or not self._may_end(old, new.stated_at, new.message, new.speaker):
                continue
            if new.valid_from and new.valid_from > datetime.now().timestamp() and new.kind != "plan":
                self._learner.timeline.end_later(old, new.valid_from, by=new.fact_id)
            else:
                self._learner.end(old, new.stated_at, by=new.fact_id, message=new.message)

    def _update(self, update: Update, old: Statement, cited: _Cited) -> None:
        row, quote = cited
        if update.how == "again":
            repeat = old._replace(message=row.key, stated_at=row.created_at, quote=quote, source="model", topic="")
            if old.source != "assistant" and old.speaker in ("", row.name):
                self._learner.timeline.state(repeat, (row.id, old.fact_id))
        elif self._may_end(old, row.created_at, row.key, row.name or ""):
            is_meant = old.kind != "safety" or self._is_about(old, row)
            self._learner.end(old, row.created_at, message=row.key, for_good=is_meant and update.how != "ended")
            if is_meant and update.how == "forget":
                stated = self._learner.facts_store.stating(self._partition, old.fact_id)
                keys = [*(each.message for each in stated if each.message), row.key]
                self._set_aside(self._partition, keys, stated, FROM_RECALL)

    @staticmethod
    def _may_end(old: Statement, at: float, message: int | None, speaker: str) -> bool:
        """Only later words end a fact, and one speaker's do not end what another said of themselves."""
        is_anothers = old.kind in ("about", "safety") and bool(old.speaker and speaker) and old.speaker != speaker
        return (old.stated_at, old.message or 0) <= (at, message or 0) and not is_anothers

    def _is_about(self, fact: Statement, row: StoredMessage) -> bool:
        """Whether a message names the very thing that a fact says, or comes straight after it."""
        said = set(terms(fact.text))
        named = (said & set(terms(fact.quote))) or said
        before = self._archive.question_before(row.thread, row.key)
        return named <= set(terms(row.text)) or any(each.key == fact.message for each in before)

    def _choose(self, name: str, value: str, cited: _Cited, *, withdrawn: bool = False) -> None:
        choice = Choice(name, value, cited.quote, cited.quote, withdrawn)
        self._learner.choose(choice, self._threads[cited.row.thread], cited.row)

    def _write_profile(self, proposed: Sequence[ProfileSentence]) -> None:
        ids = [fact.fact_id for fact in self._labelled.values()]
        current = {fact.fact_id: fact for fact in self._learner.facts_store.current(self._partition, ids)}
        sentences, room = [], _PROFILE_TOKENS
        for each in proposed:
            cited = [(fact := self._labelled.get(label)) and current.get(fact.fact_id) for label in each.facts]
            facts = [fact for fact in cited if fact]
            if (
                len(facts) == len(cited)
                and not self._is_secret(each.text)
                and (room := room - count_tokens(each.text)) >= 0
            ):
                until = min((fact.valid_until for fact in facts if fact.valid_until), default=None)
                names = ", ".join(sorted({fact.speaker for fact in facts if fact.speaker not in each.text}))
                text = f"({names}) {each.text}" if names else each.text
                sentences.append(Sentence(masked(text), [fact.fact_id for fact in facts], until))
        if sentences:
            self._learner.profiles.write(self._partition, sentences)

    def _seconds(self, day: date | None, at: time) -> float | None:
        return datetime.combine(day, at, self._zone).timestamp() if day and 1 < day.year < 9999 else None
