"""Many clients streaming from the server at once: is anything lost or crossed, and what CPU does a turn take?

The same turns also run in a process of their own, on `Memory.turn` and on the graph, with the same model. The sides
take turns, a round at a time. CPU is the whole process's, so background work counts. Recall is by keywords, since
embedding would add the same cost to each side and so flatter the ratio.

Run from the checkout: python -m benchmarks.serving [--clients 100] [--rounds 6] [--transcripts] [--model instant]
"""

import argparse
import asyncio
import json
import multiprocessing
import re
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from random import Random

import openai
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain_core.messages import AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGenerationChunk
from langchain_openai import ChatOpenAI

from benchmarks.cost import Instant, message
from turnkeep import Memory, build_graph
from turnkeep.models.chat import adapted
from turnkeep.server import create_app
from turnkeep.server.running import listen, origin_of, server_for

KEY, TARGET, PAUSE = "benchmark", 1.5, 0.02
SIDES = ("server", "Memory.turn", "graph")
here = argparse.Namespace()  # what a side's process holds between calls


def question(client, round):
    return f"{message(Random(f'{client} {round}'), chinese=False)} #{client}-{round}"


def reply_to(text):
    """About 60 words that only this question gets, one to a piece."""
    mark = re.findall(r"#\d+-\d+", text)[-1]
    return re.findall(r"\S+\s*", f"{mark} {message(Random(mark), chinese=False)}")


class Streaming(Instant):
    """A model with no network, beside which the server's own cost shows most."""

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        for piece in reply_to(messages[-1].text):
            await asyncio.sleep(PAUSE)
            yield ChatGenerationChunk(message=AIMessageChunk(piece))


def serve(app):
    listener = listen(0)
    threading.Thread(target=server_for(app).run, args=([listener],), daemon=True).start()
    return origin_of(listener) + "/v1"


def start_provider():
    async def events(text):
        for piece in [*reply_to(text), None]:
            await asyncio.sleep(PAUSE)
            choice = {
                "index": 0,
                "delta": {"role": "assistant", "content": piece},
                "finish_reason": None if piece else "stop",
            }
            yield f"data: {json.dumps({'id': 'reply', 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"
        yield "data: [DONE]\n\n"

    app = FastAPI()

    @app.post("/v1/chat/completions")
    async def complete(body: dict):
        return StreamingResponse(events(body["messages"][-1]["content"]), media_type="text/event-stream")

    return serve(app)


def start_side(side, path, provider):
    model = (
        ChatOpenAI(model="gpt-4o", base_url=provider, api_key=KEY) if provider else Streaming(answer=None, requests=[])
    )
    here.memory, here.model, here.loop = Memory(path, embeddings=None), adapted(model), asyncio.new_event_loop()
    here.graph = build_graph(model, here.memory, memory_model=None)
    return serve(create_app(here.memory, model, api_key=KEY, memory_model=None)) if side == "server" else None


def cpu_so_far():
    here.memory.flush()
    return time.process_time()


async def on_memory_turn(name, text):
    async with here.memory.turn(name, name, text) as turn:
        chunks = [chunk async for chunk in here.model.astream(await turn.amessages())]
        await turn.aadd(reply := add_ai_message_chunks(*chunks).model_copy(update={"id": None}))
    return reply.text


async def on_graph(name, text):
    config = {"configurable": {"user_id": name, "thread_id": name}}
    events = here.graph.astream({"messages": [("user", text)]}, config, stream_mode="messages")
    return "".join([chunk.text async for chunk, _ in events])


def round_in_process(side, questions):
    turn = on_graph if side == "graph" else on_memory_turn

    async def everyone():
        return await asyncio.gather(*(turn(name, text) for name, text in questions.items()))

    return here.loop.run_until_complete(everyone())


async def round_over_http(url, questions, earlier):
    async def turn(name, text):
        messages = [*earlier[name], {"role": "user", "content": text}]
        chunks = await client.chat.completions.create(
            model="any", user=name, messages=messages, stream=True, extra_headers={"X-Thread-Id": name}
        )
        return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])

    async with openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0) as client:
        return await asyncio.gather(*(turn(name, text) for name, text in questions.items()))


def stored(names):
    return {name: [message.text for message in here.memory.history(name, name)] for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=6, help="after one that warms up")
    parser.add_argument("--transcripts", action="store_true", help="the server's clients send their whole transcript")
    parser.add_argument("--model", choices=["http", "instant"], default="http")
    args = parser.parse_args()
    said, cpu, wrong = {f"u{client}": [] for client in range(args.clients)}, Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in ("provider", *SIDES)}

        def call(side, *work):
            return pools[side].submit(*work).result()

        provider = call("provider", start_provider) if args.model == "http" else None
        urls = {side: call(side, start_side, side, f"{folder}/{side}.db", provider) for side in SIDES}
        for round in range(args.rounds + 1):
            questions = {name: question(client, round) for client, name in enumerate(said)}
            expected = ["".join(reply_to(text)) for text in questions.values()]
            for side in SIDES:
                before = call(side, cpu_so_far)
                if side == "server":
                    earlier = {name: said[name] * args.transcripts for name in said}
                    replies = asyncio.run(round_over_http(urls[side], questions, earlier))
                else:
                    replies = call(side, round_in_process, side, questions)
                cpu[side] += (call(side, cpu_so_far) - before) * bool(round)
                wrong[side] += sum(got != wanted for got, wanted in zip(replies, expected, strict=True))
            for (name, text), reply in zip(questions.items(), expected, strict=True):
                said[name] += [{"role": "user", "content": text}, {"role": "assistant", "content": reply}]
        for side in SIDES:
            threads = call(side, stored, list(said))
            wrong[side] += sum(threads[name] != [each["content"] for each in said[name]] for name in said)
    for side in SIDES:
        ratio = "" if side == "server" else f"; the server takes {cpu['server'] / cpu[side]:.2f} times that"
        per_turn = 1000 * cpu[side] / args.clients / args.rounds
        print(f"{side:12} {wrong[side]} replies or threads wrong, {per_turn:.1f} ms of CPU a turn{ratio}")
    raise SystemExit(any(wrong.values()) or cpu["server"] > TARGET * min(cpu.values()))


if __name__ == "__main__":
    main()
