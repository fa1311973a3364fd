"""Folding the messages that have left a window into their thread's summary."""

import logging
import time
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

from langchain_core.language_models import BaseChatModel

from turnkeep.archive.summary import SummaryLine, bounded, pieces, summary_request, with_extracts
from turnkeep.archive.writer import TranscriptWriter, summary_lines
from turnkeep.backoff import Backoff
from turnkeep.models.chat import asking
from turnkeep.models.failures import explain, is_overflow
from turnkeep.prompt.budget import REQUEST_FRAMING, size_of
from turnkeep.stores.archive import Archive
from turnkeep.stores.database import Database
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.text import Count, is_chinese, storable
from turnkeep.waiting import Task

log = logging.getLogger("turnkeep")

SECONDS_PER_TURN = 30.0
"""A long import is summarised over several turns rather than holding one up."""

_LEAST_PIECE = 32
_SLOW_FAILURE_SECONDS = 3.0


class SummaryModel(NamedTuple):
    """The memory model, and the budget of its own requests."""

    model: BaseChatModel
    backoff: Backoff
    count: Count
    request_tokens: int


class Summarizer:
    def __init__(self, *, db: Database, threads: Threads, archive: Archive, writer: TranscriptWriter) -> None:
        self._db, self._threads, self._archive, self._writer = db, threads, archive, writer

    def fold(
        self, stale: StoredThread, model: SummaryModel | None, *, max_tokens: int, count: Count
    ) -> Task[StoredThread | None]:
        """Bring a thread's summary up to its window, and return the thread, or None if it was forgotten.

        Extracts cover what the model has not, so a failing model never fails this.
        """
        revision = self._threads.revision(stale.owner)
        if not (thread := self._threads.by_key(stale.key)):  # read after the revision, so it is no older
            return None
        written, before, end = thread.model_summary, thread.model_summary_end, thread.window_start
        if model and model.backoff.ready:
            written, before = yield from self._ask_in_pieces(thread, model, min(max_tokens, model.request_tokens // 3))
        summary = written = bounded(written, max_tokens, count)
        if before < end and model:
            extracts = with_extracts("", self._lines(thread, before), max_tokens - count(written) - 2, count)
            summary = f"{written}\n{extracts}".strip()
        elif before < end:
            summary = written = with_extracts(written, self._lines(thread, before), max_tokens, count)
            before = end
        with self._db.transaction():
            thread = self._threads.locked(stale.key)
            if not thread or self._threads.revision(thread.owner) != revision:  # something was forgotten meanwhile
                return thread
            return self._writer.set_summary(thread, summary, settled=written, before=before)

    def _ask_in_pieces(self, thread: StoredThread, model: SummaryModel, limit: int) -> Task[tuple[str, int]]:
        """The summary as far as the model got, and the first key that it does not cover."""
        count, request_tokens = model.count, model.request_tokens
        summary, before = bounded(thread.model_summary, limit, count), thread.model_summary_end
        said = iter(self._lines(thread, before))
        sample = list(islice(said, 40))
        chinese = is_chinese(" ".join(each.text[:200] for each in sample if each.role == "user") or summary)
        empty_request = summary_request("-", [], limit, chinese=chinese)
        room = request_tokens - size_of(empty_request, count) - REQUEST_FRAMING - limit - 4
        if room < _LEAST_PIECE:
            return with_extracts(summary, chain(sample, said), limit, count), thread.window_start
        deadline = time.monotonic() + SECONDS_PER_TURN
        for piece in pieces(chain(sample, said), room, count):
            started = time.monotonic()
            try:
                answer = yield from asking(model.model, summary_request(summary, piece.lines, limit, chinese=chinese))
            except Exception as error:
                if is_overflow(error) and room >= 8 * _LEAST_PIECE:
                    rest = thread._replace(model_summary=summary, model_summary_end=before)
                    halved = model._replace(request_tokens=request_tokens // 2)
                    return (yield from self._ask_in_pieces(rest, halved, min(limit, request_tokens // 6)))
                log.warning("summarising failed and will be retried: %s", explain(error))
                if time.monotonic() - started > _SLOW_FAILURE_SECONDS:  # a quick failure costs the next turn nothing
                    model.backoff.failed()
                return summary, before
            model.backoff.succeeded()
            summary, advanced, before = bounded(storable(answer), limit, count), piece.before > before, piece.before
            if advanced and time.monotonic() > deadline:
                return summary, before
        return summary, thread.window_start

    def _lines(self, thread: StoredThread, start: int) -> Iterable[SummaryLine]:
        return summary_lines(self._archive.active(thread.key, start, thread.window_start))
