"""Spans for OpenTelemetry."""

import asyncio
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.fakes import StrictModel, config, request_tokens, say, script, summarising
from tests.recall.shelf import Topics
from turnkeep import Memory, Policy, build_graph, tracing
from turnkeep.middleware import MemoryMiddleware

SECRET = "The kayak is in Tromsø"


@pytest.fixture
def spans(monkeypatch):
    """The process's own provider can be set only once, so the tracer is given one of this test's."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(tracing, "_tracer", provider.get_tracer("turnkeep"))
    yield lambda name: [span for span in exporter.get_finished_spans() if span.name == f"turnkeep.{name}"]
    assert not any(word in span.to_json() for span in exporter.get_finished_spans() for word in ("kayak", "Troms"))


def by_sdk(memory, model, question):
    with memory.turn("mei", "t1", question) as turn:
        turn.add(model.invoke(turn.messages))


FRONT_ENDS = {
    "graph": lambda memory, model, question: say(build_graph(model, memory, memory_model=None), question),
    "async": lambda memory, model, question: asyncio.run(
        build_graph(model, memory, memory_model=None).ainvoke({"messages": [question]}, config())
    ),
    "middleware": lambda memory, model, question: say(
        create_agent(model, middleware=[MemoryMiddleware(memory, memory_model=None)], checkpointer=memory.checkpointer),
        question,
    ),
    "sdk": by_sdk,
}


@pytest.mark.parametrize("ask", FRONT_ENDS.values(), ids=FRONT_ENDS)
def test_a_turn_and_its_recall_are_traced_inside_the_applications_span(memory, spans, ask):
    memory.add("mei", "old", [("user", SECRET)])
    model = StrictModel()
    with trace.use_span(request := TracerProvider().get_tracer("app").start_span("request")):
        ask(memory, model, "Where is the kayak?")
    [turn], [recall] = spans("turn"), spans("recall")
    assert turn.parent.span_id == request.get_span_context().span_id and recall.parent.span_id == turn.context.span_id
    assert turn.attributes["gen_ai.conversation.id"] == "t1" and recall.attributes["turnkeep.hits"] == 1
    assert turn.attributes["turnkeep.tokens"] == memory.context("mei", "t1").tokens
    found, sent = (span.attributes["turnkeep.tokens.recalled"] for span in (recall, turn))
    assert sent == memory.context("mei", "t1").parts["recalled"] > 0
    assert abs(found - sent) <= 2  # the block's last token may join the question's first


@pytest.mark.parametrize("ask", FRONT_ENDS.values(), ids=FRONT_ENDS)
def test_a_failure_is_traced_by_its_type_alone(memory, spans, ask):
    with pytest.raises(ValueError, match="kayak"):
        ask(memory, StrictModel(reply=script(ValueError(f"cannot take {SECRET}"))), SECRET)
    [turn] = spans("turn")
    assert turn.attributes["error.type"] == "ValueError" and not turn.status.is_ok


def test_background_work_is_traced_with_its_tokens(url, spans):
    reader = StrictModel(reply=script(ValueError(SECRET), "{}"))
    with Memory(url, embeddings=Topics(), memory_model=reader, workers=0) as memory:
        memory.add("mei", "old", [("user", SECRET)])
        assert memory.flush()
        model = StrictModel(reply=summarising("A kayak."))
        graph = build_graph(model, memory, policy=Policy(max_turns=1, learn=False))
        for _ in range(3):
            say(graph, SECRET), memory.flush()
    failed, read = spans("extraction")
    assert failed.attributes == {"error.type": "ValueError"}
    assert read.attributes["gen_ai.usage.input_tokens"] == pytest.approx(request_tokens(reader.requests[1]), rel=0.2)
    assert spans("embedding")[0].attributes["turnkeep.passages"] == 1
    assert spans("summary")[0].attributes["gen_ai.usage.output_tokens"] and spans("summarize")


def test_turnkeep_sets_up_no_provider_of_its_own(monkeypatch):
    code = """if True:
        import sys, turnkeep
        with turnkeep.Memory(":memory:", embeddings=None) as memory, memory.turn("mei", "t", "hello"):
            pass
        from opentelemetry import trace
        print(type(trace.get_tracer_provider()).__name__)
    """
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "ProxyTracerProvider\n"
