"""Folding the messages that have left a window into their thread's summary."""

import logging
import time
from collections.abc import Callable, Iterable
from itertools import chain, islice

from langchain_core.messages import BaseMessage

from turnkeep.archive.summary import SummaryLine, bounded, pieces, summary_request, with_extracts
from turnkeep.archive.writer import summary_lines
from turnkeep.models.failures import explain, is_overflow
from turnkeep.parts import Parts
from turnkeep.prompt.budget import REQUEST_FRAMING, size_of
from turnkeep.stores.threads import StoredThread
from turnkeep.text import Count, is_chinese, storable

log = logging.getLogger("turnkeep")

SECONDS_PER_TURN = 30.0
"""A long import is summarised over several turns rather than holding one up."""

_LEAST_PIECE = 32
_SLOW_FAILURE_SECONDS = 3.0


class Summarizer:
    def __init__(self, parts: Parts, ask: Callable[[list[BaseMessage]], str] | None) -> None:
        self._parts = parts
        self._ask = ask
        self._paused_until = 0.0

    def fold(self, thread_key: int, max_tokens: int, count: Count, request_tokens: int, request_count: Count) -> str:
        """Bring the summary up to the window's start, and return it. A failing model never fails this."""
        parts = self._parts
        if not (thread := parts.threads.by_key(thread_key)):
            return ""
        revision = parts.threads.revision(thread.owner)
        if not (thread := parts.threads.by_key(thread_key)):  # read after the revision, so it is no older
            return ""
        settled, before, end = thread.model_summary, thread.model_summary_end, thread.window_start
        if self._ask and time.monotonic() >= self._paused_until:
            limit = min(max_tokens, request_tokens // 3)
            settled, before = self._ask_in_pieces(thread, limit, request_tokens, request_count)
        summary = settled = bounded(settled, max_tokens, count)
        if before < end and self._ask:
            extracts = with_extracts("", self._said(thread, before), max_tokens - count(settled) - 2, count)
            summary = f"{settled}\n{extracts}".strip()
        elif before < end:
            summary = settled = with_extracts(settled, self._said(thread, before), max_tokens, count)
            before = end
        with parts.db.transaction():
            if not (thread := parts.threads.locked(thread_key)):
                return ""
            if parts.threads.revision(thread.owner) != revision:  # something was forgotten meanwhile
                return thread.summary
            return parts.writer.set_summary(thread, summary, settled=settled, before=before).summary

    def _ask_in_pieces(self, thread: StoredThread, limit: int, request_tokens: int, count: Count) -> tuple[str, int]:
        """The summary as far as the model got, and the first key that it does not cover."""
        assert self._ask
        summary, before = bounded(thread.model_summary, limit, count), thread.model_summary_end
        said = iter(self._said(thread, before))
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
                answer = self._ask(summary_request(summary, piece.lines, limit, chinese=chinese))
            except Exception as error:
                if is_overflow(error) and room >= 8 * _LEAST_PIECE:
                    rest = thread._replace(model_summary=summary, model_summary_end=before)
                    return self._ask_in_pieces(rest, min(limit, request_tokens // 6), request_tokens // 2, count)
                log.warning("summarising failed and will be retried: %s", explain(error))
                if (wasted := time.monotonic() - started) > _SLOW_FAILURE_SECONDS:
                    self._paused_until = time.monotonic() + 10 * wasted
                return summary, before
            summary, advanced, before = bounded(storable(answer), limit, count), piece.before > before, piece.before
            if advanced and time.monotonic() > deadline:
                return summary, before
        return summary, thread.window_start

    def _said(self, thread: StoredThread, start: int) -> Iterable[SummaryLine]:
        return summary_lines(self._parts.archive.active(thread.key, start, thread.window_start))
