"""The backlog job in which the memory model reads a user's new messages for facts."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from turnkeep.learning import proposals
from turnkeep.learning.facts import VITAL, replacing, statement_of
from turnkeep.learning.own_words import by_speaker, own_words
from turnkeep.learning.profile import Profile
from turnkeep.learning.proposals import Answer, Proposal, Shown
from turnkeep.learning.rules import reader as rules
from turnkeep.models.failures import is_overflow, status_of
from turnkeep.prompt.tokens import head
from turnkeep.stores.archive import ACTIVE, Archive, StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import ExtractionQueue, Queued
from turnkeep.stores.facts import Statement
from turnkeep.stores.preferences import Change
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import FORGOTTEN, Count, quoted
from turnkeep.waiting import Task, Wait

log = logging.getLogger("turnkeep")

Ask = Callable[[list[BaseMessage], RunnableConfig], str]
"""Returns the text of the model's reply, or raises."""
Handlers = Sequence[BaseCallbackHandler]

TAG = "turnkeep:extraction"
BATCH = 12
PAUSE_SECONDS = 60.0
"""After this long with no new message, half a batch is read."""
QUIET_SECONDS = 900.0
"""After this long, whatever is waiting is read."""
CATCH_UP_SECONDS = 3.0
"""How long a new thread's first reply waits for the facts of the earlier ones."""
WHOLE_BATCH_TRIES = 3
"""After this many failures a batch is halved each time, to find the message that the model cannot take."""
MOST_FAILURES = 7

_POLL_SECONDS = 0.05
_FRAMING_TOKENS = 16
_KNOWN_FACTS = 30
_CONTEXT_MESSAGES = 4
_CONTEXT_WIDTHS = (800, 300, 100, 0)
"""Characters of each line of context: the widest that fits is used."""
_SMALLEST_ROOM = 24
_MOST_USERS = 10_000


class _Model(NamedTuple):
    ask: Ask
    count: Count
    budget: int
    room: int
    """Tokens left for the facts and messages of one request."""
    callbacks: Handlers


class _Piece(NamedTuple):
    row: StoredMessage
    text: str
    resume_at: int | None
    """Where the next piece starts, if the message goes on."""


class Extraction:
    name = "extraction"

    def __init__(self, db: Database, profile: Profile) -> None:
        self.queue = ExtractionQueue(db)
        self._db = db
        self._profile = profile
        self._archive = Archive(db)
        self._threads = Threads(db)
        self._models: dict[int | None, _Model] = {}

    @property
    def attached(self) -> bool:
        return None in self._models

    def attach(
        self, ask: Ask, count: Count, max_prompt_tokens: int, partition: int | None, callbacks: Handlers
    ) -> None:
        if (known := self._models.get(partition)) and known[:3] == (ask, count, max_prompt_tokens):
            self._models[partition] = known._replace(callbacks=callbacks)
            return
        room = max_prompt_tokens - _size(proposals.request([""], [Shown("")]), count)
        if room < _SMALLEST_ROOM and partition is None:
            log.warning("%d tokens are too few for a model to extract facts: using rules only", max_prompt_tokens)
        if len(self._models) > _MOST_USERS:
            owed = {None, *self.queue.partitions()}
            self._models = {one: model for one, model in list(self._models.items()) if one in owed}
        self._models[partition] = _Model(ask, count, max_prompt_tokens, room, callbacks)

    def _model(self, partition: int) -> _Model | None:
        model = self._models.get(partition) or self._models.get(None)
        return model if model and model.room >= _SMALLEST_ROOM else None

    def waiting(self, partition: int | None, *, eager: bool) -> list[int]:
        partitions = [] if not self._models else self.queue.partitions() if partition is None else [partition]
        return [one for one in partitions if self._model(one) and self._due(one, eager=eager)]

    def catch_up(self, partition: int, before: int, wake: Callable[[int], None]) -> Task[None]:
        """Have a user's messages with a smaller key read now. Wait a little for that, unless the model is failing."""
        if not (self._model(partition) and self.queue.hurry(partition, before)):
            return
        wake(partition)
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while time.monotonic() < deadline:
            if not any(entry.is_hurried and not entry.failures for entry in self.queue.front(partition, 1)):
                return
            yield Wait(partial(time.sleep, _POLL_SECONDS), partial(asyncio.sleep, _POLL_SECONDS))

    def step(self, partition: int) -> None:
        revision = self._threads.revision(partition)
        if not (model := self._model(partition)) or not (batch := self._batch(partition)):
            return
        rows = {row.key: row for row in self._archive.by_keys(entry.message for entry in batch)}
        pieces, empty = _pieces(batch, rows, model)
        # A message that the model cannot take must not come back as the context of its neighbours.
        known, shown = self._material(partition, pieces, model, with_context=not batch[0].failures)
        asked = [entry for entry in batch if any(piece.row.key == entry.message for piece in pieces)]
        answer = self._ask(partition, model, known, shown, asked) if pieces else Answer([], {}, [])
        with self._db.transaction():
            if self._threads.lock_partition(partition) != revision:
                return  # something was forgotten or edited meanwhile: read what is left afresh
            self._apply(partition, answer, [piece.row for piece in pieces], list(known))
            self.queue.remove(empty + [piece.row.key for piece in pieces if piece.resume_at is None])
            for piece in pieces:
                if piece.resume_at is not None:
                    self.queue.advance(piece.row.key, piece.resume_at)

    def _due(self, partition: int, *, eager: bool) -> bool:
        front = self.queue.front(partition, BATCH)
        return bool(front) and (eager or is_due(front, time.time()))

    def _batch(self, partition: int) -> list[Queued]:
        front = self.queue.front(partition, BATCH)
        failures = front[0].failures if front else 0
        size = max(BATCH >> max(failures - WHOLE_BATCH_TRIES + 1, 0), 1)
        return [entry for entry in front if entry.failures == failures][:size]

    def _material(
        self, partition: int, pieces: list[_Piece], model: _Model, *, with_context: bool
    ) -> tuple[dict[Statement | Change, str], list[Shown]]:
        """The known facts, each with its line, and the messages with their context, as far as there is room."""
        facts, numbers = self._profile.facts, {piece.row.key: number for number, piece in enumerate(pieces, 1)}
        guesses = self._profile.guesses_in(list(numbers))
        lines = {guess: f"{_line(guess)} (guessed from message {numbers[guess.message or 0]})" for guess in guesses}
        bearing = facts.bearing_on(partition, " ".join(piece.text for piece in pieces), _KNOWN_FACTS // 2)
        for row in (bearing + facts.foremost(partition, _KNOWN_FACTS))[:_KNOWN_FACTS]:
            lines.setdefault(row, _line(row))
        known = list(lines.items())
        contexts = self._contexts(pieces) if with_context else {}
        budget = model.room + _size(proposals.request([""], [Shown("")]), model.count)

        def fits(known: list[tuple[Statement | Change, str]], shown: list[Shown]) -> bool:
            return _size(proposals.request([line for _, line in known], shown), model.count) <= budget

        for width in _CONTEXT_WIDTHS:
            shown = [Shown(text, row.name, _context_lines(contexts.get(row.key, []), width)) for row, text, _ in pieces]
            if fits(known[: len(guesses) + _KNOWN_FACTS // 3], shown):
                break
        while known and not fits(known, shown):
            known = known[: len(known) * 3 // 4]
        return dict(known), shown

    def _contexts(self, pieces: list[_Piece]) -> dict[int, list[StoredMessage]]:
        """For each message, what was said just before it and is not in the request already."""
        contexts: dict[int, list[StoredMessage]] = {}
        reached: dict[int, int] = {}
        for row, _, _ in pieces:
            earlier = self._archive.latest(row.thread, _CONTEXT_MESSAGES, row.key)
            spoken = (
                each for each in earlier if each.role in ("user", "assistant") and not (each.only_quotes or each.hidden)
            )
            contexts[row.key] = [each for each in spoken if each.key > reached.get(row.thread, 0) and each.text]
            reached[row.thread] = row.key
        return contexts

    def _ask(
        self,
        partition: int,
        model: _Model,
        known: dict[Statement | Change, str],
        shown: list[Shown],
        batch: list[Queued],
    ) -> Answer:
        lines, failures = list(known.values()), batch[0].failures
        metadata = {"user_id": self._profile.changes.user_id(partition)}
        config = RunnableConfig(callbacks=list(model.callbacks), tags=[TAG], metadata=metadata)
        try:
            return proposals.accepted(model.ask(proposals.request(lines, shown), config), lines, shown)
        except Exception as error:
            latest = self._model(partition)  # a newer turn may have brought another model
            if is_overflow(error) and latest and latest.ask == model.ask and model.room >= 8 * _SMALLEST_ROOM:
                self._models[partition] = latest._replace(room=model.room // 2)
            if failures + 1 < MOST_FAILURES or _is_outage(error):
                self.queue.note_failure(entry.message for entry in batch)
                raise
        log.warning("the memory model failed %d times on one message: only the rules have read it", failures + 1)
        return Answer([], {}, [])

    def _apply(
        self, partition: int, answer: Answer, rows: list[StoredMessage], known: list[Statement | Change]
    ) -> None:
        profile, keys = self._profile, {row.key for row in rows}
        threads = {key: self._threads.by_key(key) for key in {row.thread for row in rows}}
        guesses = [known[index] for index in answer.withdrawals if _is_guess(known[index], keys)]
        profile.withdraw(partition, guesses)
        for index, message in answer.withdrawals.items():
            # The rules' guesses go on the model's word. Anything older goes only on the user's.
            wrong = known[index]
            if message is not None and isinstance(wrong, Statement) and wrong not in guesses:
                profile.retract(partition, wrong.fact_id, rows[message].created_at)
        for number, proposal in enumerate(answer.facts):
            row, old = rows[proposal.message], None if proposal.replaces is None else known[proposal.replaces]
            if (thread := threads[row.thread]) and proposal.quote in row.text:
                self._record(proposal, thread, row, old if isinstance(old, Statement) else None, number)
        for index, choice in answer.choices:
            row = rows[index]
            ruled = any(change.value == choice.value for change in profile.changes.made_in([row.key]))
            if (thread := threads[row.thread]) and choice.quote in row.text and not ruled:
                profile.choose(choice._replace(speaker=_prefix(choice.quote, row)), thread, row)

    def _record(
        self, proposal: Proposal, thread: StoredThread, row: StoredMessage, old: Statement | None, number: int
    ) -> None:
        choices = rules.read(proposal.quote).choices
        if any(choice.name != "interests" and choice.value in proposal.text for choice in choices):
            return  # a preference, which as a fact would outlive its next change
        claim = rules.claim_of(proposal.text, proposal.quote)
        claim = claim._replace(speaker=_prefix(proposal.quote, row) or row.name or "")
        if proposal.vital or rules.mentions_health(proposal.text):
            claim = claim._replace(weight=VITAL)
        if old and (old.message == row.key or old.stated_at > row.created_at or old.speaker != claim.speaker):
            old = None
        new = statement_of(claim, thread.partition, row.key, row.created_at)._replace(source="model")
        for earlier in self._profile.facts.made_in([row.key]):
            same = (earlier.slot, earlier.value, earlier.negated) == (new.slot, new.value, new.negated)
            restated = earlier.source == "user" and proposals.restates(proposal, earlier.text, earlier.quote)
            if restated or (same and not proposals.adds_detail(proposal, earlier.text)):
                link = earlier.replaces or (old.fact_id if old and old.fact_id != earlier.fact_id else None)
                confirmed = earlier._replace(replaces=link, tentative=0, weight=max(earlier.weight, new.weight))
                self._profile.timeline.revise(confirmed)
                return
        # The model was shown the known facts, so one that it does not name stays current.
        new = replacing(new, old, slotless=not claim.slot) if old else new._replace(tentative=1)
        self._profile.timeline.record(new, (thread.user_id, thread.id, row.id, "model", number))


def is_due(front: list[Queued], now: float) -> bool:
    """Whether to read these messages now: they fill a batch, were begun or hurried, or the user has gone quiet."""
    if not front:
        return False
    if len(front) == BATCH or front[0].failures or front[0].characters_read or front[0].is_hurried:
        return True
    silence = now - max(entry.queued_at for entry in front)
    return silence > (PAUSE_SECONDS if len(front) >= BATCH // 2 else QUIET_SECONDS)


def _is_guess(known: Statement | Change, messages: set[int]) -> bool:
    return known.message in messages and (isinstance(known, Change) or known.source != "assistant")


def _line(known: Statement | Change) -> str:
    if isinstance(known, Change):
        return f"{known.name}: {known.value or f'not {known.quote}'}"
    return f"({known.speaker}) {known.text}" if known.speaker else known.text


def _context_lines(rows: list[StoredMessage], width: int) -> list[str]:
    def ends(text: str) -> str:
        return text if len(text) <= width else f"{text[: width // 2]} … {text[-width // 2 :]}"

    return [f"({row.name or row.role}, context) {ends(row.text)}" for row in rows if width]


def _prefix(quote: str, row: StoredMessage) -> str:
    """The name that the line with a quotation begins with, if any."""
    upto_quote = "".join(own_words(row.text).partition(quote)[:2])
    return by_speaker(upto_quote)[-1][0]


def _pieces(batch: list[Queued], rows: dict[int, StoredMessage], model: _Model) -> tuple[list[_Piece], list[int]]:
    """What fits in one request, and the keys of messages that have nothing to read."""
    pieces: list[_Piece] = []
    empty: list[int] = []
    room = model.room * 2 // 3  # the rest is for known facts and context

    def cost(text: str) -> int:
        return model.count(f"{BATCH}. {quoted(text)}\n") + 1

    for entry in batch:
        row = rows.get(entry.message)
        rest = own_words(row.text)[entry.characters_read :] if row and row.status == ACTIVE else ""
        if not row or not rest.replace(FORGOTTEN, "").strip():
            empty.append(entry.message)
        elif len(rest) < room * 12 and (tokens := cost(f"({row.name}) {rest}" if row.name else rest)) <= room:
            pieces.append(_Piece(row, rest, None))
            room -= tokens
        else:
            if not pieces:
                text = proposals.whole_sentences(head(rest, room - model.count(row.name or ""), cost)) or rest[0]
                pieces.append(_Piece(row, text, entry.characters_read + len(text)))
            break
    return pieces, empty


def _size(request: list[BaseMessage], count: Count) -> int:
    return _FRAMING_TOKENS + sum(count(str(message.content)) for message in request)


def _is_outage(error: BaseException | None) -> bool:
    """Whether any request would have failed, so that no message should be given up for it."""
    if error is None:
        return False
    status = status_of(error)
    unreachable = any(word in kind.__name__ for kind in type(error).__mro__ for word in ("Connect", "Timeout"))
    return unreachable or (status not in (None, 400, 413, 422)) or _is_outage(error.__cause__)
