"""The backlog job in which the memory model reads a user's new messages for facts."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.learning import proposals
from turnkeep.learning.facts import replacing, statement_of
from turnkeep.learning.own_words import own_words
from turnkeep.learning.proposals import Proposal
from turnkeep.learning.rules import reader as rules
from turnkeep.learning.support import Terms
from turnkeep.models.failures import is_overflow, status_of
from turnkeep.prompt.tokens import head
from turnkeep.stores.archive import ACTIVE, Archive, StoredMessage
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import ExtractionQueue, Queued
from turnkeep.stores.facts import Facts, Statement
from turnkeep.stores.threads import Threads
from turnkeep.text import FORGOTTEN, Count, quoted

log = logging.getLogger("turnkeep")

Ask = Callable[[list[BaseMessage]], str]

BATCH = 12
PATIENCE_SECONDS = 900.0
"""How long a message waits for its batch to fill."""
WHOLE_BATCH_TRIES = 3
"""After this many failures a batch is halved each time, to find the message that the model cannot take."""
MOST_FAILURES = 7

_FRAMING_TOKENS = 16
_KNOWN_FACTS = 30
_SMALLEST_ROOM = 24
_MOST_USERS = 10_000


class _Model(NamedTuple):
    ask: Ask
    count: Count
    budget: int
    room: int
    """Tokens left for the facts and messages of one request."""


class _Piece(NamedTuple):
    row: StoredMessage
    text: str
    resume_at: int | None
    """Where the next piece starts, if the message goes on."""


class Extraction:
    name = "extraction"

    def __init__(self, db: Database, facts: Facts, terms: Terms) -> None:
        self.queue = ExtractionQueue(db)
        self._db = db
        self._facts = facts
        self._terms = terms
        self._threads = Threads(db)
        self._models: dict[int | None, _Model] = {}

    @property
    def attached(self) -> bool:
        return None in self._models

    def attach(self, ask: Ask, count: Count, max_prompt_tokens: int, owner: int | None) -> None:
        if (known := self._models.get(owner)) and known[:3] == (ask, count, max_prompt_tokens):
            return
        room = max_prompt_tokens - _size(proposals.request([""], [""]), count)
        if room < _SMALLEST_ROOM and owner is None:
            log.warning("%d tokens are too few for a model to extract facts: using rules only", max_prompt_tokens)
        if len(self._models) > _MOST_USERS:
            owed = {None, *self.queue.owners()}
            self._models = {one: model for one, model in list(self._models.items()) if one in owed}
        self._models[owner] = _Model(ask, count, max_prompt_tokens, room)

    def _model(self, owner: int) -> _Model | None:
        model = self._models.get(owner) or self._models.get(None)
        return model if model and model.room >= _SMALLEST_ROOM else None

    def waiting(self, owner: int | None, *, eager: bool) -> list[int]:
        owners = [] if not self._models else self.queue.owners() if owner is None else [owner]
        return [one for one in owners if self._model(one) and self._due(one, eager=eager)]

    def step(self, owner: int) -> None:
        revision = self._threads.revision(owner)
        if not (model := self._model(owner)) or not (batch := self._batch(owner)):
            return
        rows = {row.key: row for row in Archive(self._db).by_keys(entry.message for entry in batch)}
        pieces, empty = _pieces(batch, rows, model)
        known = self._known(owner, pieces, model)
        found = self._ask(owner, model, known, pieces, batch[0].failures) if pieces else []
        with self._db.transaction():
            if self._threads.lock_owner(owner) != revision:
                return  # something was forgotten or edited meanwhile: read what is left afresh
            for number, proposal in enumerate(found):
                self._record(owner, proposal, pieces[proposal.message].row, known, number)
            self.queue.remove(empty + [piece.row.key for piece in pieces if piece.resume_at is None])
            for piece in pieces:
                if piece.resume_at is not None:
                    self.queue.advance(piece.row.key, piece.resume_at)

    def _due(self, owner: int, *, eager: bool) -> bool:
        front = self.queue.front(owner, BATCH)
        return bool(front) and (eager or is_due(front, time.time()))

    def _batch(self, owner: int) -> list[Queued]:
        front = self.queue.front(owner, BATCH)
        failures = front[0].failures if front else 0
        size = max(BATCH >> max(failures - WHOLE_BATCH_TRIES + 1, 0), 1)
        return [entry for entry in front if entry.failures == failures][:size]

    def _known(self, owner: int, pieces: list[_Piece], model: _Model) -> list[Statement]:
        """The facts that these messages might replace, as far as there is room."""
        said = [piece.text for piece in pieces]
        bearing = self._facts.bearing_on(owner, " ".join(said), _KNOWN_FACTS // 2)
        known = list(dict.fromkeys(bearing + self._facts.foremost(owner, _KNOWN_FACTS)))[:_KNOWN_FACTS]
        budget = model.room + _size(proposals.request([""], [""]), model.count)
        while known and _size(proposals.request([row.text for row in known], said), model.count) > budget:
            known = known[: len(known) * 3 // 4]
        return known

    def _ask(
        self, owner: int, model: _Model, known: list[Statement], pieces: list[_Piece], failures: int
    ) -> list[Proposal]:
        said = [piece.text for piece in pieces]
        try:
            reply = model.ask(proposals.request([row.text for row in known], said))
            return proposals.accepted(reply, said, len(known), self._terms)
        except Exception as error:
            if is_overflow(error) and model.room >= 8 * _SMALLEST_ROOM:
                self._models[owner] = model._replace(room=model.room // 2)
            if failures + 1 < MOST_FAILURES or _is_outage(error):
                self.queue.note_failure(piece.row.key for piece in pieces)
                raise
        log.warning("the memory model failed %d times on one message: only the rules have read it", failures + 1)
        return []

    def _record(self, owner: int, proposal: Proposal, row: StoredMessage, known: list[Statement], number: int) -> None:
        if proposal.quote not in row.text or not (thread := self._threads.by_key(row.thread)):
            return
        if any(choice.name != "interests" for choice in rules.read(proposal.quote).choices):
            return  # a preference, which as a fact would outlive its next change
        old = None if proposal.replaces is None else known[proposal.replaces]
        if old and (old.message == row.key or old.stated_at > row.created_at):
            old = None
        claim = rules.claim_of(proposal.text, proposal.quote)
        new = statement_of(claim, owner, row.key, row.created_at)
        for earlier in self._facts.made_in([row.key]):
            same_slot = (earlier.slot, earlier.value) == (new.slot, new.value)
            if same_slot or proposals.restates(proposal, earlier.text, earlier.quote, self._terms):
                if old:
                    self._facts.link(earlier, old.fact_id)
                return
        new = replacing(new, old, slotless=not claim.slot) if old else new
        self._facts.record(new, (thread.user_id, thread.id, row.id, "model", number))


def is_due(front: list[Queued], now: float) -> bool:
    """Whether to read these messages now: they fill a batch, have waited long enough, or were begun already."""
    overdue = now - PATIENCE_SECONDS
    begun = any(entry.failures or entry.characters_read or entry.queued_at < overdue for entry in front[:1])
    return begun or len(front) == BATCH


def _pieces(batch: list[Queued], rows: dict[int, StoredMessage], model: _Model) -> tuple[list[_Piece], list[int]]:
    """What fits in one request, and the keys of messages that have nothing to read."""
    pieces: list[_Piece] = []
    empty: list[int] = []
    room = model.room * 3 // 4  # the rest is for known facts

    def cost(text: str) -> int:
        return model.count(f"{BATCH}. {quoted(text)}\n") + 1

    for entry in batch:
        row = rows.get(entry.message)
        rest = own_words(row.text)[entry.characters_read :] if row and row.status == ACTIVE else ""
        if not row or not rest.replace(FORGOTTEN, "").strip():
            empty.append(entry.message)
        elif len(rest) < room * 12 and (tokens := cost(rest)) <= room:
            pieces.append(_Piece(row, rest, None))
            room -= tokens
        else:
            if not pieces:
                text = proposals.whole_sentences(head(rest, room, cost)) or rest[0]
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
