"""Kill a chatting process at random points, and check the file after each kill.

Run: python benchmarks/crashes.py [--kills 100]

The process chats, calls tools, summarises and embeds, and a fifth of the kills come while it opens the file. After each
the file must be sound, returned turns stored once, the state in step with the archive, and the backlog able to finish.
"""

import argparse
import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from random import Random

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from turnkeep import Memory, Policy, build_graph
from turnkeep.memory import services_of
from turnkeep.prompt.tokens import count_tokens

CONFIG = {"configurable": {"thread_id": "t", "user_id": "u"}}


class Model(BaseChatModel):
    """Calls the tool for every third question, and serves as the memory model too."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        last = [message for message in messages if message.type == "human"][-1].text.split()[-1]
        if not last.startswith("q"):
            request = "\n".join(message.text for message in messages)
            summary = "The user likes " + " ".join(re.findall(r"\bq\d+-\d+", request)[-30:])
            reply = AIMessage('{"facts": []}' if '{"facts":' in request else f"<summary>{summary}</summary>")
        elif messages[-1].type == "human" and last.endswith(("0", "3", "6")):
            reply = AIMessage("", tool_calls=[{"name": "repeat", "args": {"word": last}, "id": last}])
        else:
            reply = AIMessage(f"re {last}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def repeat(word: str) -> str:
    """Repeat a word."""
    return word


def opened(url):
    memory = Memory(url, embeddings=DeterministicFakeEmbedding(size=8), memory_model=Model())
    return memory, build_graph(
        Model(), memory, tools=[repeat], policy=Policy(max_prompt_tokens=700, max_memory_prompt_tokens=2000)
    )


def ask(graph, name):
    return graph.invoke({"messages": f"I like the number {name}"}, CONFIG)


def chat_until_killed(url, run):
    count_tokens("load the vocabulary before the clock starts")
    print("starting", flush=True)
    _, graph = opened(url)
    for turn in itertools.count():
        ask(graph, name := f"q{run}-{turn}")
        print(name, flush=True)


def crash_and_check(url, kills, seed):
    random, returned, tally = Random(seed), [], Counter()
    for run in range(kills):
        child = subprocess.Popen(
            [sys.executable, __file__, "--child", url, str(run)], stdout=subprocess.PIPE, text=True
        )
        assert child.stdout.readline() == "starting\n"
        early = run % 5 == 0  # while the file is being made or opened
        names = [] if early else [child.stdout.readline()]
        time.sleep(random.uniform(0, 0.05 if early else 0.4))
        child.kill()
        names = [line.strip() for line in (*names, *child.stdout) if line.endswith("\n")]
        child.wait()
        returned += names
        tally.update({"kills": 1, "turns returned": len(names)})

        memory, graph = opened(url)
        with memory:
            if "://" not in url:
                assert services_of(memory).db.value("PRAGMA integrity_check") == "ok"
            tally["turns cut short"] += any(message.text[:3] != "re " for message in memory.history("u", "t")[-1:])
            state = ask(graph, interrupted := f"q{run}-{len(names)}")["messages"]  # as its user would send it again
            history = memory.history("u", "t")
            said = Counter(message.text for message in history)
            for name in returned:
                assert said[f"I like the number {name}"] == said[f"re {name}"] == 1, f"{name} is lost or doubled"
            assert said[f"I like the number {interrupted}"] == said[f"re {interrupted}"] > 0
            assert [message.id for message in state] == [message.id for message in history[-len(state) :]]
            assert memory.flush()
            passages, vectors = (
                services_of(memory).db.value(f"SELECT count(*) FROM {name}") for name in ("passages", "vectors")
            )
            assert passages == vectors and not services_of(memory).db.query("SELECT 1 FROM extraction_queue")
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        chat_until_killed(*args.child)
    with tempfile.TemporaryDirectory() as folder:
        print(dict(crash_and_check(f"{folder}/memory.db", args.kills, seed=1)), "and every check held")
