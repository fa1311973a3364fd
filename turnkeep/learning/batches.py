"""Chooses what one request shows a memory model: the messages that fit, and the facts that they may affect."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, tzinfo
from itertools import chain, zip_longest
from typing import NamedTuple, TypeGuard

from turnkeep.learning.learner import Learner
from turnkeep.learning.own_words import own_words
from turnkeep.learning.request import Line, Material, abridged, request
from turnkeep.prompt.budget import REQUEST_FRAMING, size_of
from turnkeep.prompt.tokens import count_tokens, head
from turnkeep.recall.recaller import Recaller
from turnkeep.results import ReadingCost
from turnkeep.stores.archive import ACTIVE, Archive, StoredMessage
from turnkeep.stores.extraction_queue import Queued
from turnkeep.stores.facts import Statement
from turnkeep.text import FORGOTTEN, Count, quoted, sentences, without_base64

MOST_MESSAGES = 256

_LEAST_KNOWN_TOKENS, _KNOWN_TOKENS, _MOST_KNOWN = 500, 1400, 150
_LINE_TOKENS, _HEADING_TOKENS = 4, 16


class Batch(NamedTuple):
    lines: list[Line]
    done: list[int]
    """The messages that are read to their end."""
    unfinished: tuple[int, int] | None = None
    """A long message, and where its next piece starts."""


def room_in(budget: int, count: Count) -> int:
    """The tokens that a request has for facts and messages."""
    return budget - size_of(request(Material([]), UTC), count) - REQUEST_FRAMING - 2 * _HEADING_TOKENS


class Batcher:
    def __init__(self, *, archive: Archive, learner: Learner, recaller: Recaller) -> None:
        self._archive, self._learner, self._facts, self._recaller = archive, learner, learner.facts_store, recaller

    def cost(self, keys: Sequence[int], budget: int) -> ReadingCost:
        """Estimate what it takes to read some messages."""
        tokens = 0
        for start in range(0, len(keys), MOST_MESSAGES):
            for row in self._archive.by_keys(keys[start : start + MOST_MESSAGES]):
                lines = [Line(row, own_words(row.text)), *_brief(self._archive.reply_to(row), row.text, count_tokens)]
                tokens += sum(_size(line, count_tokens) for line in lines)
        overhead = budget - room_in(budget, count_tokens) + _KNOWN_TOKENS
        requests = -(-tokens // max(budget - overhead, budget // 4))
        return ReadingCost(len(keys), requests, tokens + requests * overhead)

    def batch(self, entries: Sequence[Queued], room: int, count: Count) -> Batch:
        """As many of the messages as fit, each with its reply. One that is too long by itself is read in pieces."""
        rows = {row.key: row for row in self._archive.by_keys(entry.message for entry in entries)}
        batch, shown, place = Batch([], []), set[int](), None
        room -= min(room // 4, _KNOWN_TOKENS)
        for entry, following in zip_longest(entries, entries[1:]):
            row, answer = rows.get(entry.message), following and rows.get(following.message)
            text = without_base64(own_words(row.text))[entry.characters_read :] if row and row.status == ACTIVE else ""
            if not row or row.hidden or not text.replace(FORGOTTEN, "").strip():
                batch.done.append(entry.message)
                continue
            # A message that the model cannot take must not come back as the context of its neighbours.
            before = [] if entry.failures else self._archive.latest(row.thread, 1, row.key)
            answered = answer.text if answer and answer.thread == row.thread else None
            lines = [
                *_brief([each for each in before if each.key not in shown], text, count),
                Line(row, text),
                *_brief(self._archive.reply_to(row), answered, count),
            ]
            room -= _HEADING_TOKENS * (place != (place := (row.thread, row.created_at // 3600)))
            if len(text) < room * 12 and (size := sum(_size(line, count) for line in lines)) <= room:
                batch.lines.extend(lines)
                batch.done.append(row.key)
                shown, room = shown | {line.row.key for line in lines}, room - size
            elif batch.lines:
                break
            else:
                piece = _first_piece(Line(row, text), room, count)
                rest = None if piece == text else (row.key, entry.characters_read + len(piece))
                return Batch([Line(row, piece)], [*batch.done, *[row.key] * (not rest)], rest)
        return batch

    def material(
        self, partition: int, lines: list[Line], begun: Collection[int], room: int, count: Count, zone: tzinfo
    ) -> Material:
        """Add what is known of the user to some messages. `begun` are those that are read from their start."""

        def size(material: Material) -> int:
            return size_of(request(material, zone)[1:], count)

        bare = Material(lines, (), self._learner.profiles.read(partition), self._learner.style(partition))
        taken, fitting = size(bare), []
        left = min(room - taken, max(taken // 2, _LEAST_KNOWN_TOKENS), _KNOWN_TOKENS)
        for fact in self._known(partition, bare, begun, left, count):
            if _fact_size(fact, count) <= left:
                fitting.append(fact)
                left -= _fact_size(fact, count)
        while True:  # headings, dates and the profile's citations come on top
            material = bare._replace(known=sorted(fitting, key=lambda fact: (fact.kind, fact.stated_at)))
            if size(material) <= room + 2 * _HEADING_TOKENS:
                return material
            if not fitting:
                return Material(lines)
            del fitting[-len(fitting) // 10 :]

    def _known(
        self, partition: int, material: Material, begun: Collection[int], room: int, count: Count
    ) -> list[Statement]:
        """The current facts. If they cannot all fit, those that the messages are likeliest to affect come first."""
        latest = max((line.row.created_at for line in material.lines), default=0)

        def is_known(fact: Statement | None) -> TypeGuard[Statement]:
            """A quotation of these messages, or of later ones, only stands in for the model's own reading."""
            is_quotation = fact and fact.source == "user" and fact.message
            return bool(fact and fact.message not in begun and not (is_quotation and fact.stated_at > latest))

        known = list(filter(is_known, newest := self._facts.newest(partition, _MOST_KNOWN)))
        if len(newest) < _MOST_KNOWN and sum(_fact_size(fact, count) for fact in known) <= room:
            return known
        said = [line.text for line in material.lines if line.row.role == "user"]
        cited = self._facts.current(partition, [id for sentence in material.profile for id in sentence.fact_ids])
        affected = self._facts.current(partition, self._recaller.facts_near(partition, said))
        standing = [fact for fact in self._facts.always_shown(partition) if fact.superseded_at is None]
        plans = [fact for fact in known if fact.kind == "plan"]
        in_turns = chain(*zip_longest(affected[::3], affected[1::3], affected[2::3], standing, plans))
        return list(filter(is_known, dict.fromkeys(chain(cited, in_turns, known))))


def _first_piece(line: Line, room: int, count: Count) -> str:
    """As many of a long message's sentences as fit."""
    piece = head(line.text, room, lambda part: _size(Line(line.row, part), count)) or line.text[0]
    parts = sentences(piece)
    return piece[: piece.rindex(parts[-1])] if piece != line.text and len(parts) > 1 else piece


def _brief(rows: Sequence[StoredMessage], answer: str | None, count: Count) -> Iterator[Line]:
    """The replies among some messages, abridged. `answer` is what the user said next."""
    for row in rows:
        is_reply = row.role == "assistant" and not (row.only_quotes or row.hidden)
        if is_reply and (text := abridged(without_base64(row.text), answer, count)):
            yield Line(row, text)


def _size(line: Line, count: Count) -> int:
    return count(quoted(f"{line.row.name or ''} {line.text}")) + _LINE_TOKENS


def _fact_size(fact: Statement, count: Count) -> int:
    return count(quoted(fact.text)) + _LINE_TOKENS
