"""Replay real transcripts turn by turn at a small budget, against the tests' strict model.

DATA_FOLDER holds tool_transcripts.json.gz (lists of OpenAI messages, from tau-bench) and recall/locomo.json.gz.
Run from the checkout: python -m benchmarks.replay DATA_FOLDER
"""

import gzip
import json
import sys
import tempfile
from collections import deque
from pathlib import Path

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.tools import StructuredTool

from tests.fakes import StrictModel, config, request_tokens, summarising
from turnkeep import Memory, Policy, build_graph

BUDGET = 1200
END_OF_RECORDING = "(the recording has no reply here)"


def replay(memory, thread_id, transcript, model, summariser):
    """The model and the tools answer from the recording; all else is sent as input."""
    pending = deque(message.model_copy() for message in transcript)

    def reply(_):
        return pending.popleft() if pending and pending[0].type == "ai" else AIMessage(END_OF_RECORDING)

    def result(**arguments):
        return pending.popleft().content

    names = {call["name"] for message in transcript for call in getattr(message, "tool_calls", ())}
    tools = [StructuredTool(name=name, description="", args_schema={"type": "object"}, func=result) for name in names]
    model.reply = reply
    graph = build_graph(model, memory, tools=tools, policy=Policy(max_prompt_tokens=BUDGET), memory_model=summariser)
    while pending:
        sent = [pending.popleft()]
        while sent[-1].type != "human" and pending:
            sent.append(pending.popleft())
        graph.invoke({"messages": sent}, config(thread_id, thread_id))


def check(name, transcripts, memory):
    model, summariser = (
        StrictModel(limit=BUDGET),
        StrictModel(limit=BUDGET, reply=summarising(lambda asked: asked[-1].text)),
    )
    lost = 0
    for number, transcript in enumerate(transcripts):
        replay(memory, stepwise := f"{name}-{number}", transcript, model, summariser)
        model.reply = lambda _: END_OF_RECORDING
        graph = build_graph(model, memory, policy=Policy(max_prompt_tokens=BUDGET), memory_model=summariser)
        graph.invoke({"messages": transcript}, config(at_once := f"{stepwise}-at-once", at_once))
        for thread_id in (stepwise, at_once):
            kept = [essence(each) for each in memory.history(thread_id, thread_id) if each.text != END_OF_RECORDING]
            lost += kept != [essence(each) for each in transcript]
    requests = model.requests + summariser.requests
    print(
        f"{name}: {len(transcripts)} transcripts, {sum(map(len, transcripts)):,} messages, {len(requests):,} requests, "
        f"largest {max(map(request_tokens, requests))} tokens without schemas, "
        f"{len(model.refusals + summariser.refusals)} refused, {lost} histories differ"
    )
    return not (lost or model.refusals or summariser.refusals)


def essence(message):
    return message.type, message.content, getattr(message, "tool_calls", None)


def main(data):
    def load(name):
        return json.loads(gzip.decompress((data / name).read_bytes()))

    chat = [
        message for thread in load("recall/locomo.json.gz")["users"][0]["threads"] for message in thread["messages"]
    ]
    sets = {"locomo": [chat], "tau-bench": load("tool_transcripts.json.gz")}
    with tempfile.TemporaryDirectory() as folder, Memory(f"{folder}/memory.db", embeddings=None) as memory:
        return all([check(name, list(map(convert_to_messages, each)), memory) for name, each in sets.items()])  # noqa: C419


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
