"""Folds the messages that have left a window into their thread's summary, or into its progress notes."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from turnkeep.archive.notes import last_result, with_progress
from turnkeep.archive.summary import (
    Piece,
    SummaryLine,
    bounded,
    is_extracts,
    pieces,
    summary_in,
    summary_request,
    with_extracts,
)
from turnkeep.archive.writer import TranscriptWriter, summary_lines
from turnkeep.errors import ModelError
from turnkeep.learning.readers import MemoryModel
from turnkeep.models.chat import asking
from turnkeep.models.failures import explain, is_overflow
from turnkeep.prompt.budget import REQUEST_FRAMING, size_of
from turnkeep.prompt.excerpts import excerpt
from turnkeep.stores.archive import Archive
from turnkeep.stores.database import Database
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import Count, is_chinese, quoted, storable
from turnkeep.waiting import Task

log = logging.getLogger("turnkeep")

SECONDS_PER_TURN = 30.0
"""The longest that a turn waits for a summary. So a long import is summarised over several."""

_LEAST_PIECE = 32
_STANDS_ALONE = 300  # tokens: fewer messages make no sense without the summary so far
_LEAST_ADDITION = 100
_LEAST_SHARE = 1 / 10  # of the summary that an answer replaces
_SLOW_FAILURE_SECONDS = 3.0
_REST_AFTER_SLOW_FAILURE = 30.0
_TRIES_AT_A_PIECE = 3


class _Folded(NamedTuple):
    summary: str
    model_summary: str
    model_summary_end: int


def _next_step(summary: str, piece: Piece, limit: int, count: Count) -> tuple[str, str, int]:
    """What stays of a summary, what the model is to merge a piece into, and the most tokens that it should write.

    A summary grows at its end while it has room, so that most cuts neither send nor rewrite it.
    """
    if piece.tokens < _STANDS_ALONE:
        return "", summary, limit
    addition = min(max(min(limit, piece.tokens) // 4, _LEAST_ADDITION), limit)
    if count(summary) + addition <= limit:
        return summary, "", addition
    return "", summary, max(limit // 2, addition)


class Summarizer:
    def __init__(self, *, db: Database, threads: Threads, archive: Archive, writer: TranscriptWriter) -> None:
        self._db, self._threads, self._archive, self._writer = db, threads, archive, writer
        self._rejections: dict[int, list[int]] = {}
        """By thread: where the window started for each of the model's latest answers that were no summary."""

    def fold(
        self, stale: StoredThread, model: MemoryModel | None, *, max_tokens: int, count: Count, as_notes: bool = False
    ) -> Task[StoredThread | None]:
        """Bring a thread's summary up to its window, and return the thread, or None if it was forgotten.

        Extracts cover what the model has not, so a failing model never fails this.
        """
        revision = self._threads.revision(stale.partition)
        if not (thread := self._threads.by_key(stale.key)):  # read after the revision, so it is no older
            return None
        summary, written, before = yield from (self._notes if as_notes else self._summary)(
            thread, model, max_tokens, count
        )
        with self._db.transaction():
            thread = self._threads.locked(stale.key)
            if not thread or self._threads.revision(thread.partition) != revision:  # something was forgotten meanwhile
                return thread
            return self._writer.set_summary(thread, summary, settled=written, before=before)

    def ask(self, thread: StoredThread, model: MemoryModel, max_tokens: int) -> Task[tuple[str, int]]:
        """The model's summary of all before a thread's window, and the first key that it lacks. Nothing is stored."""
        rejections = self._rejections.get(thread.key, [])
        waits_for_a_cut = len(rejections) >= _TRIES_AT_A_PIECE and rejections[-1] == thread.window_start
        if waits_for_a_cut or not model.backoff.ready:  # a useless answer is paid for too
            return thread.model_summary, thread.model_summary_end
        return (yield from self._ask_in_pieces(thread, model, min(max_tokens, model.request_tokens // 3)))

    def _summary(self, thread: StoredThread, model: MemoryModel | None, max_tokens: int, count: Count) -> Task[_Folded]:
        if thread.model_summary_end < thread.prepared_end <= thread.window_start:
            thread = thread._replace(model_summary=thread.prepared_summary, model_summary_end=thread.prepared_end)
        written, before, end = thread.model_summary, thread.model_summary_end, thread.window_start
        if model:
            written, before = yield from self.ask(thread, model, max_tokens)
        summary = written = bounded(written, max_tokens, count)
        if before < end and model:
            extracts = with_extracts("", self._lines(thread, before), max_tokens - count(written) - 2, count)
            summary = f"{written}\n{extracts}".strip()
        elif before < end:
            summary = written = with_extracts(written, self._lines(thread, before), max_tokens, count)
            before = end
        return _Folded(summary, written, before)

    def _notes(self, thread: StoredThread, model: MemoryModel | None, max_tokens: int, count: Count) -> Task[_Folded]:
        """Write the model's account, and after it the extracts, which are exact and hold the results' ids."""
        written = "" if is_extracts(thread.model_summary) else thread.model_summary
        extracts, limit = thread.summary.removeprefix(written), max_tokens * 3 // 5
        before = start = thread.model_summary_end
        if (noted := last_result(extracts)) and (row := self._archive.find(thread.key, noted)):
            start = row.key + 1  # the extracts may be far ahead of a model that has been failing
        if not model:
            before = thread.window_start
        elif model.backoff.ready:
            task = "".join(row.text for row in self._archive.question_before(thread.key, thread.window_start + 1))
            written, before = yield from self._ask_in_pieces(
                thread._replace(model_summary=written), model, min(limit, model.request_tokens // 4), task or "-"
            )
        written = quoted(bounded(written, limit, count))
        extracts = with_progress(extracts, self._lines(thread, start), max_tokens - count(written) - 2, count)
        return _Folded(f"{written}\n{extracts}".strip(), written, before)

    def _ask_in_pieces(
        self, thread: StoredThread, model: MemoryModel, limit: int, task: str = ""
    ) -> Task[tuple[str, int]]:
        """The summary as far as the model got, and the first key that it does not cover. A `task` asks for notes."""
        count, request_tokens = model.count, model.request_tokens
        summary, before = bounded(thread.model_summary, limit, count), thread.model_summary_end
        said = iter(self._lines(thread, before))
        sample = list(islice(said, 40))
        chinese = is_chinese(task or " ".join(each.text[:200] for each in sample if each.role == "user") or summary)
        request = partial(summary_request, chinese=chinese, task=excerpt(task, request_tokens // 6, count))
        room = request_tokens - size_of(request("-", [], limit), count) - REQUEST_FRAMING - limit - 4
        if room < _LEAST_PIECE:
            return summary if task else with_extracts(summary, chain(sample, said), limit, count), thread.window_start
        start, deadline = before, model.deadline or time.monotonic() + SECONDS_PER_TURN
        for piece in pieces(chain(sample, said), room, count, brief=not task):
            kept, old, size = ("", summary, limit) if task else _next_step(summary, piece, limit, count)
            started = time.monotonic()
            if (seconds := model.deadline and model.deadline - started) is not None and seconds <= 0:
                return summary, before
            try:
                answer = summary_in((yield from asking(model.model, request(old, piece.lines, size), seconds=seconds)))
                if not answer:
                    raise ModelError("the model's answer has no summary between <summary> tags")
                if count(answer) < count(old) * _LEAST_SHARE:
                    raise ModelError("the model's answer is too short to take the old summary's place")
                summary = bounded(f"{kept}\n{storable(answer)}".strip(), limit, count)
                model.backoff.succeeded()
            except Exception as error:
                if isinstance(error, TimeoutError) and before > start:  # the model works, and the turn's time is up
                    return summary, before
                if is_overflow(error) and room >= 8 * _LEAST_PIECE:
                    rest = thread._replace(model_summary=summary, model_summary_end=before)
                    halved = model._replace(request_tokens=request_tokens // 2)
                    return (yield from self._ask_in_pieces(rest, halved, min(limit, request_tokens // 6), task))
                log.warning("summarising failed, so extracts stand in: %s", explain(error))
                was_slow = time.monotonic() - started > _SLOW_FAILURE_SECONDS
                model.rest_after(error, at_least=_REST_AFTER_SLOW_FAILURE * was_slow)
                if not (isinstance(error, ModelError) and (task or self._gives_up_on(piece, thread))):
                    return summary, before
            self._rejections.pop(thread.key, None)
            advanced, before = piece.before > before, piece.before
            if advanced and time.monotonic() > deadline:
                return summary, before
        return summary, thread.window_start

    def _gives_up_on(self, piece: Piece, thread: StoredThread) -> bool:
        """Whether to pass over a piece that the model keeps refusing, and that holds up the messages after it."""
        rejections = self._rejections.setdefault(thread.key, [])
        rejections.append(thread.window_start)
        return piece.is_full and len(rejections) >= _TRIES_AT_A_PIECE

    def _lines(self, thread: StoredThread, start: int) -> Iterable[SummaryLine]:
        return summary_lines(self._archive.active(thread.key, start, thread.window_start))
