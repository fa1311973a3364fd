"""What a turn costs beside LangChain's and LangMem's summarisation, with an instant model.

The sides take turns in blocks within one run. CPU is the whole process's, so background work counts.
Run: python benchmarks/cost.py [--turns 3000] [--chinese] [--data beam.json.gz] [--only turnkeep_keywords_only]

"Tuned" is `durability="exit"` with `trim_tokens_to_summarize=None`. BEAM's questions have about 260 tokens and its
replies about 970; without `--data`, short messages are made up. Late ÷ early compares the last 320 turns with turns 40
to 360 of a new thread that runs beside them. Most of the default set-up's cost is the local embedding model, which
AVX-512 VNNI speeds up. The figures in docs/benchmarks.md had those instructions, langgraph 1.3.6 and langchain 1.7.1.
"""

import argparse
import gzip
import importlib.util
import json
import re
import sqlite3
import statistics
import tempfile
import time
from itertools import pairwise, zip_longest
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from turnkeep import Memory, Policy, build_graph
from turnkeep.prompt.budget import size_of
from turnkeep.prompt.tokens import count_tokens

LIMIT, CHARACTERS, BLOCK = 4000, 300, 40
EARLY, LATE = 40, 320  # the turns that warm a thread up, and those that are compared
CONFIG = {"configurable": {"thread_id": "t", "user_id": "u"}}
ENGLISH = re.findall(r"\b[a-z]{1,12}\b", " ".join(topics.values()))  # words at their natural frequencies
THINGS = sorted({word for word in ENGLISH if word.endswith("tions")})
CHINESE = re.findall(
    "..",
    "我们今天明年公司项目会议预算火车成都朋友喜欢觉得需要计划周末天气学习工作电影音乐旅行孩子医院时间问题因为所以已经可能",
)


def message(random, chinese):
    vocabulary, space, stop = (CHINESE, "", "。") if chinese else (ENGLISH, " ", ". ")
    fact = f"I {random.choice(['like', 'hate', 'love'])} {' '.join(random.choices(THINGS, k=2))}. "
    text = fact if not chinese and random.random() < 0.1 else ""
    while len(text) < CHARACTERS:
        text += space.join(random.choices(vocabulary, k=random.randint(6, 16))).capitalize() + stop
    return text[:CHARACTERS]


def made_up_turns(count, random, chinese):
    return [(message(random, chinese), message(random, chinese)) for _ in range(count)]


def real_turns(path):
    """The questions and replies of a recall set, in order."""
    users = json.loads(gzip.decompress(Path(path).read_bytes()))["users"]
    said = [each for user in users for thread in user["threads"] for each in thread["messages"]]
    return [(a["content"], b["content"]) for a, b in pairwise(said) if (a["role"], b["role"]) == ("user", "assistant")]


def wants_facts(messages):
    return "json" in messages[0].text.lower()[:2000]


def help_with(messages):
    """The memory model's answer: no facts, or as a summary the two ends of what it was given."""
    words = [word for word in messages[-1].text.split() if "<" not in word]
    return '{"facts": []}' if wants_facts(messages) else f"<summary>{' '.join([*words[:50], *words[-50:]])}</summary>"


class Instant(BaseChatModel):
    """Keeps each request until the block is over, so that looking at it is not timed."""

    answer: Any
    requests: Any
    model_name: str = "gpt-4o"

    @property
    def _llm_type(self):
        return "instant"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.requests.append(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self.answer(messages)))])


def stock_saver(path):
    return SqliteSaver(sqlite3.connect(path, check_same_thread=False))


def turnkeep(path, model, helper, tuned, embeddings=...):
    memory = Memory(path, embeddings=embeddings)
    return build_graph(model, memory, memory_model=helper, policy=Policy(max_prompt_tokens=LIMIT)), memory.flush


def turnkeep_keywords_only(path, model, helper, tuned):
    return turnkeep(path, model, helper, tuned, embeddings=None)


def turnkeep_summary_only(path, model, helper, tuned):
    """The peers' job, and the archive: no recall and no facts."""
    policy = Policy(max_prompt_tokens=LIMIT, recall=False, learn=False)
    memory = Memory(path, embeddings=None)
    return build_graph(model, memory, memory_model=helper, policy=policy), memory.flush


def langchain(path, model, helper, tuned):
    options = {"trim_tokens_to_summarize": None} if tuned else {}
    middleware = SummarizationMiddleware(helper, trigger=("tokens", LIMIT), **options)
    return create_agent(model, middleware=[middleware], checkpointer=stock_saver(path)), None


def langmem(path, model, helper, tuned):
    from langmem.short_term import SummarizationNode

    class State(MessagesState):
        context: dict

    # Summarising in place, the cheaper way: by default every message stays in state.
    graph = StateGraph(State).add_node(
        "summarize", SummarizationNode(model=helper, max_tokens=LIMIT, output_messages_key="messages")
    )
    graph.add_node("respond", lambda state: {"messages": [model.invoke(state["messages"])]})
    return graph.add_edge(START, "summarize").add_edge("summarize", "respond").compile(stock_saver(path)), None


class Side:
    def __init__(self, folder, make, tuned, turns):
        self.name = make.__name__.replace("_", " ") + " tuned" * tuned
        self.path = Path(folder) / f"{self.name}.db"
        self.options = {"durability": "exit"} if tuned else {}
        self.questions, replies = [question for question, _ in turns], (reply for _, reply in turns)

        self.model, self.helper = (
            Instant(answer=lambda _: next(replies), requests=[]),
            Instant(answer=help_with, requests=[]),
        )
        self.graph, self.flush = make(str(self.path), self.model, self.helper, tuned)
        self.cpu, self.resident, self.previous = [], [], []
        self.repeats = self.peak = self.extra_calls = 0

    def run_block(self):
        start, began = len(self.cpu) * BLOCK, time.process_time()
        for question in self.questions[start : start + BLOCK]:
            self.graph.invoke({"messages": [("user", question)]}, CONFIG, **self.options)
        if self.flush:
            self.flush()
        self.cpu.append((time.process_time() - began) / BLOCK)

        prompts = [self.previous, *([(each.type, each.text) for each in request] for request in self.model.requests)]
        self.repeats += sum(bool(old) and new[: len(old) - 1] == old[:-1] for old, new in pairwise(prompts))
        self.previous = prompts[-1]
        self.peak = max(
            self.peak, *(size_of(each, count_tokens) for each in self.model.requests + self.helper.requests)
        )
        self.extra_calls += len(self.helper.requests)
        self.model.requests.clear()
        self.helper.requests.clear()
        self.resident.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6)

    @property
    def megabytes(self):
        return sum(file.stat().st_size for file in self.path.parent.glob(f"{self.path.name}*")) / 1e6


def run(folder, kinds, turns, twin_turns):
    """Each side, and a twin that starts near the end: a machine's speed drifts, so early and late run together."""

    def sides_for(turns):
        return [Side(tempfile.mkdtemp(dir=folder), *kind, turns) for kind in kinds]

    warm_up = [turn for chinese in (False, True) for turn in made_up_turns(BLOCK // 2, Random(2), chinese)]
    for side in sides_for(warm_up):  # loads the models, the vocabularies and the patterns
        side.run_block()
    sides, twins = sides_for(turns), []
    for start in range(0, len(turns), BLOCK):
        if start == len(turns) - len(twin_turns):
            twins = sides_for(twin_turns)
        for side in sides + twins:
            side.run_block()
    return sides, twins


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3000)
    parser.add_argument("--chinese", action="store_true")
    parser.add_argument("--data", help="a recall set whose turns replace the made-up ones")
    parser.add_argument("--only", nargs="+", help="some sides, by function name; one alone also shows process memory")
    args = parser.parse_args()
    turns = real_turns(args.data)[: args.turns] if args.data else made_up_turns(args.turns, Random(0), args.chinese)
    turns = turns[: len(turns) // BLOCK * BLOCK]
    is_long = not args.data and len(turns) >= 2 * (EARLY + LATE)
    twin_turns = made_up_turns(EARLY + LATE, Random(1), args.chinese) if is_long else []
    peers = [langchain, langmem] if importlib.util.find_spec("langmem") else [langchain]
    kinds = [(peer, tuned) for peer in peers for tuned in (False, True)]
    kinds += [(own, False) for own in (turnkeep, turnkeep_keywords_only, turnkeep_summary_only)]
    with tempfile.TemporaryDirectory() as folder:
        kinds = [kind for kind in kinds if not args.only or kind[0].__name__ in args.only]
        sides, twins = run(folder, kinds, turns, twin_turns)
        print("| Side | CPU ms | Ratio | Late ÷ early | Disk MB | Prefix repeats | Peak request | Extra calls |")
        for side, twin in zip_longest(sides, twins):
            cpu, late = statistics.mean(side.cpu), slice(-LATE // BLOCK, None)
            drift = f"{sum(side.cpu[late]) / sum(twin.cpu[late]):.2f}" if twin else "-"
            print(
                f"| {side.name} | {cpu * 1000:.1f} | {cpu / statistics.mean(sides[0].cpu):.2f} | {drift} | "
                f"{side.megabytes:.1f} | {side.repeats / len(turns):.0%} | {side.peak:,} | "
                f"{side.extra_calls / len(turns):.2f} |"
            )
    if len(sides) == 1 and is_long:
        resident, twin_blocks = sides[0].resident, (EARLY + LATE) // BLOCK
        print(f"resident MB: {resident[twin_blocks]:.0f} early, {resident[-twin_blocks - 1]:.0f} before the twin")


if __name__ == "__main__":
    main()
