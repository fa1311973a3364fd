"""What a turn costs beside LangChain's and LangMem's summarisation, with an instant model and no embeddings.

The sides take turns in blocks within one run. CPU is the whole process's, so background work counts.
Run: python benchmarks/cost.py [--turns 3000] [--chinese] [--only turnkeep]
"""

import argparse
import importlib.util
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

LIMIT, CHARACTERS, BLOCK = 4000, 300, 50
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


def turnkeep(path, model, helper, tuned):
    memory = Memory(path, embeddings=None)
    return build_graph(model, memory, memory_model=helper, policy=Policy(max_prompt_tokens=LIMIT)), memory.flush


def turnkeep_summary_only(path, model, helper, tuned):
    """The peers' job, and the archive: no recall and no facts."""
    policy = Policy(max_prompt_tokens=LIMIT, recall=False, learn=False)
    return build_graph(model, Memory(path, embeddings=None), memory_model=helper, policy=policy), None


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
    def __init__(self, folder, make, tuned, questions, replies):
        self.name = make.__name__.replace("_", " ") + " tuned" * tuned
        self.path = Path(folder) / f"{self.name}.db"
        self.options = {"durability": "exit"} if tuned else {}
        self.questions, replies = questions, iter(replies)

        def help_with(messages):
            return '{"facts": []}' if "json" in messages[0].text.lower()[:2000] else questions[len(self.cpu)] * 2

        self.model, self.helper = (
            Instant(answer=lambda _: next(replies), requests=[]),
            Instant(answer=help_with, requests=[]),
        )
        self.graph, self.flush = make(str(self.path), self.model, self.helper, tuned)
        self.cpu, self.resident, self.previous = [], [], []
        self.repeats = self.peak = self.extra_calls = 0

    def run_block(self, start):
        began = time.process_time()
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3000)
    parser.add_argument("--chinese", action="store_true")
    parser.add_argument("--only", help="one side alone, which also shows its process memory")
    args = parser.parse_args()
    random, turns = Random(0), max(args.turns // BLOCK, 7) * BLOCK
    questions, replies = ([message(random, args.chinese) for _ in range(turns)] for _ in range(2))
    kinds = [(langchain, False), (langchain, True), (turnkeep, False), (turnkeep_summary_only, False)]
    if importlib.util.find_spec("langmem"):
        kinds[2:2] = [(langmem, False), (langmem, True)]
    with tempfile.TemporaryDirectory() as folder:
        kinds = [kind for kind in kinds if args.only in (None, kind[0].__name__)]
        sides = [Side(folder, *kind, questions, replies) for kind in kinds]
        twins = []
        for start in range(0, turns, BLOCK):
            # A machine's speed drifts, so turns 50 to 350 are those of a new twin that runs beside the last 300.
            if start == turns - 7 * BLOCK:
                twin_questions, twin_replies = (
                    [message(random, args.chinese) for _ in range(7 * BLOCK)] for _ in range(2)
                )
                twins = [Side(tempfile.mkdtemp(dir=folder), *kind, twin_questions, twin_replies) for kind in kinds]
            for side, twin in zip_longest(sides, twins):
                side.run_block(start)
                if twin:
                    twin.run_block(len(twin.cpu) * BLOCK)
        print("| Side | CPU ms | Ratio | Late ÷ early | Disk MB | Prefix repeats | Peak request | Extra calls |")
        for side, twin in zip(sides, twins, strict=True):
            cpu, drift = statistics.mean(side.cpu), statistics.mean(side.cpu[-6:]) / statistics.mean(twin.cpu[1:])
            print(
                f"| {side.name} | {cpu * 1000:.1f} | {cpu / statistics.mean(sides[0].cpu):.2f} | {drift:.2f} | "
                f"{side.megabytes:.1f} | {side.repeats / turns:.0%} | {side.peak:,} | {side.extra_calls / turns:.2f} |"
            )
        if args.only:
            print(f"resident MB: {sides[0].resident[6]:.0f} at turn 350, {sides[0].resident[-8]:.0f} before the twin")


if __name__ == "__main__":
    main()
