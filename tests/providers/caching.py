"""What requests cost by the documented rule of Claude's prompt cache, and a thread to measure it on."""

import hashlib
import json
import random

from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.tools import tool

from tests.providers.sdks import FOUND, Claude, converse
from turnkeep import Memory, Policy, build_graph
from turnkeep.middleware import MemoryMiddleware
from turnkeep.prompt.tokens import count_tokens

WRITE, READ, LOOKBACK, LEAST_TOKENS = 1.25, 0.1, 20, 1024
WAYS = ("middleware", "graph", "sdk")
THINGS = """kayak violin ladder telescope saddle trumpet canoe lantern anvil banjo compass easel hammock kettle loom
mandolin oboe parasol quilt rake sledge tripod ukulele wheelbarrow""".split()  # noqa: SIM905


def relative_cost(requests):
    """The price of the requests' input, as a share of its price with no cache. No entry expires."""
    entries, paid, plain = set(), 0, 0
    for body in requests:
        blocks = [(None, block) for block in (*body.get("tools", ()), *_blocks(body.get("system", [])))]
        blocks += [(message["role"], block) for message in body["messages"] for block in _blocks(message["content"])]
        keys, sizes, running = [], [0], hashlib.sha256()
        for role, block in blocks:
            bare = {name: value for name, value in block.items() if name not in ("cache_control", "signature")}
            running.update(json.dumps([role, bare], sort_keys=True).encode())
            keys.append(running.digest())
            sizes.append(sizes[-1] + count_tokens(bare.get("text") or json.dumps(bare)))
        marks = [at for at, (_, block) in enumerate(blocks) if "cache_control" in block]
        marks += [len(blocks) - 1] if "cache_control" in body else []
        assert len(marks) <= 4
        marks = [at for at in marks if sizes[at + 1] >= LEAST_TOKENS]
        near = (at for mark in marks for at in range(max(mark - LOOKBACK + 1, 0), mark + 1))
        read = max((sizes[at + 1] for at in near if keys[at] in entries), default=0)
        cached = max((sizes[at + 1] for at in marks), default=0)
        entries |= {keys[at] for at in marks}
        paid, plain = paid + READ * read + WRITE * (cached - read) + sizes[-1] - cached, plain + sizes[-1]
    return paid / plain


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Talkative(Claude):
    """Answers in about 300 tokens."""

    def reply(self, body, number, arguments):
        message = super().reply(body, number, arguments)
        if not arguments:
            message["content"][-1]["text"] = " ".join(random.Random(number).choices(FOUND.split(), k=300))
        return message


@tool
def look(query: str) -> str:
    """Look something up."""
    return FOUND


def requests_of(way, path, *, rounds=0, **sizes):
    """The request bodies of 24 turns, each of which recalls something from another thread."""
    options = {"policy": Policy(**sizes), "system_prompt": "Be brief."}
    with Memory(path, embeddings=None) as memory, Talkative(rounds) as server, server.connect() as client:
        for shelf, thing in enumerate(THINGS):
            memory.add("mei", thing, [("user", f"The {thing} is in the barn, on shelf {shelf}.")])
        if way == "graph":
            model = server.model(model_kwargs={"cache_control": {"type": "ephemeral"}})
            agent = build_graph(model, memory, tools=[look], memory_model=None, **options)
        elif way == "middleware":
            ours = MemoryMiddleware(memory, policy=options["policy"], memory_model=None)
            middleware = [AnthropicPromptCachingMiddleware(), ours]
            agent = create_agent(server.model(), [look], system_prompt="Be brief.", middleware=middleware)
        for thing in THINGS:
            if way == "sdk":
                converse(memory, server, client, f"Where is the {thing}?", **options)
            else:
                config = {"configurable": {"user_id": "mei", "thread_id": "t1"}}
                agent.invoke({"messages": f"Where is the {thing}?"}, config)
            assert f"The {thing} is in the barn" in json.dumps(server.requests[-1])
    assert not server.refusals
    return server.requests
