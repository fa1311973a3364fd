"""Spans for OpenTelemetry's API, which drops them unless the application has set up a tracer provider.

A span holds counts, ids and the type of an error. It never holds users' text, or an error's words, which may quote it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode

_tracer = trace.get_tracer("turnkeep")
_background: ContextVar["Operation | None"] = ContextVar("turnkeep_background", default=None)


class Operation:
    """An open span. It is not made current, since a turn's steps run in many threads and tasks."""

    def __init__(
        self, name: str, parent: "Operation | None" = None, attributes: Mapping[str, str] | None = None
    ) -> None:
        context = trace.set_span_in_context(parent.span) if parent else None
        self.span: Span = _tracer.start_span(f"turnkeep.{name}", context, attributes=attributes)
        self._counts: Counter[str] = Counter()

    def count(self, counts: Mapping[str, int]) -> None:
        """Add to some attributes."""
        if self.span.is_recording():
            self._counts.update(counts)
            self.span.set_attributes(self._counts)

    def end(self, error: BaseException | None = None) -> None:
        if isinstance(error, Exception):
            self.span.set_attribute("error.type", type(error).__name__)
            self.span.set_status(StatusCode.ERROR)
        self.span.end()

    def __enter__(self) -> "Operation":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end(error)


@contextmanager
def background_span(job: str) -> Iterator[None]:
    """Trace one step of a job. The span is current, so that a model's own instrumentation nests in it."""
    with Operation(job) as step, trace.use_span(step.span, record_exception=False, set_status_on_exception=False):
        token = _background.set(step)
        try:
            yield
        finally:
            _background.reset(token)


def traced_step() -> Operation | None:
    """The step of background work that the running code is in, if its span is being recorded."""
    step = _background.get()
    return step if step and step.span.is_recording() else None
