"""One task and many file reads, beside LangChain's own middleware, with an instant model and no embeddings.

Each file has 1,500 tokens, and the agent reports one finding in round 5. The summariser is an ideal one: it keeps the
task, the finding and the last file names, if it is shown them. Every side checkpoints to a SQLite file, as often as
it does by default, or as `--durability` says. CPU is the whole process's, so background work counts.

Run: python benchmarks/long_turns.py [--budgets 8000 32000 100000] [--rounds 150] [--long 1000] [--only graph]
"""

import argparse
import logging
import re
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver

from turnkeep import Memory, Policy, build_graph
from turnkeep.middleware import MemoryMiddleware
from turnkeep.prompt.budget import message_size
from turnkeep.prompt.tokens import count_tokens, head

TASK = (
    "Invoices of some customers are off by one cent, and the finance team needs the cause by Friday. Read the modules "
    "under src/ one at a time, in order, and find where an amount is rounded more than once. Do not change any file "
    "until you have read them all. Amounts in yen have no cents, so leave those aside. The tests in tests/slow need a "
    "database, so do not run them. When you are done, list each place with its line number, say which of them you "
    "would change and why, and estimate how many invoices of last quarter were affected. Keep the report under one "
    "page, and write it for a reader who does not program. Whatever you find, never touch billing/."
)
FINDING = "The amount is rounded twice, once in the ledger and again on export."
NARRATION = ["Let me open module {}.", "Nothing relevant so far, so on to module {}.", "", "Checking module {} now."]
SENTENCES = re.findall(r"[A-Z][^.]{20,200}\.", " ".join(" ".join(topics.values()).split()))
CONFIG = {"configurable": {"thread_id": "t", "user_id": "u"}, "recursion_limit": 100_000}


@cache
def contents(path):
    lines = (f"{number}: {line}" for number, line in enumerate(Random(path).choices(SENTENCES, k=120), 1))
    return head(f"# {path}\n" + "\n".join(lines), 1500, count_tokens)


@tool
def read_file(path: str) -> str:
    """Read a file."""
    return contents(path)


class Instant(BaseChatModel):
    reply: Any
    model_name: str = "gpt-4o"

    @property
    def _llm_type(self):
        return "instant"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])


class Worker:
    """Reads a file each round, and notes each request and the CPU time at which it came."""

    def __init__(self, rounds):
        self.rounds, self.requests, self.clock = rounds, [], []

    def __call__(self, messages):
        self.requests.append(messages)
        self.clock.append(time.process_time())
        if (done := len(self.requests)) > self.rounds:
            return AIMessage("All read.")
        call = {"name": "read_file", "args": {"path": f"src/module_{done}.py"}, "id": f"call_{done}"}
        return AIMessage(FINDING if done == 5 else NARRATION[done % 4].format(done), tool_calls=[call])


def summarise(messages):
    shown = "\n".join(message.text for message in messages)
    read = sorted(set(map(int, re.findall(r"module_(\d+)", shown))))[-5:]
    names = " ".join(f"src/module_{number}.py" for number in read)
    is_given_apart = "<task>" in shown  # turnkeep keeps the task itself, and asks only for notes
    kept = [text for text in (FINDING, *[TASK] * (not is_given_apart)) if text in shown]
    notes = " ".join([*kept, f"Last read: {names}"])
    return AIMessage(f"<summary>{notes}</summary>" if is_given_apart else notes)


def with_turnkeep(front_end, has_memory_model):
    def build(model, budget, path, stack):
        memory = stack.enter_context(Memory(path, embeddings=None))
        options = {
            "policy": Policy(max_prompt_tokens=budget),
            "memory_model": Instant(reply=summarise) if has_memory_model else None,
        }
        if front_end == "graph":
            return build_graph(model, memory, tools=[read_file], **options)
        middleware = [MemoryMiddleware(memory, **options)]
        return create_agent(model, [read_file], middleware=middleware, checkpointer=memory.checkpointer)

    return build


def with_peer(middleware):
    def build(model, budget, path, stack):
        saver = SqliteSaver(stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False))))
        return create_agent(model, [read_file], middleware=[middleware(budget)], checkpointer=saver)

    return build


def tuned_summarization(budget):
    """It cuts as deep as turnkeep does, and shows the summariser all that leaves."""
    sizes = {"trigger": ("tokens", budget), "keep": ("tokens", budget * 3 // 10), "trim_tokens_to_summarize": None}
    return SummarizationMiddleware(Instant(reply=summarise), **sizes)


SIDES = {
    "build_graph": with_turnkeep("graph", True),
    "build_graph, no memory model": with_turnkeep("graph", False),
    "MemoryMiddleware": with_turnkeep("middleware", True),
    "ContextEditingMiddleware": with_peer(lambda budget: ContextEditingMiddleware(edits=[ClearToolUsesEdit(budget)])),
    "SummarizationMiddleware, tuned": with_peer(tuned_summarization),
}


def run(side, budget, rounds, durability):
    worker = Worker(rounds)
    for number in range(1, rounds + 1):
        contents(f"src/module_{number}.py")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        agent = SIDES[side](Instant(reply=worker), budget, str(Path(folder, "state.db")), stack)
        agent.invoke({"messages": [("user", TASK)]}, CONFIG, durability=durability)
    return worker


def share_with(text, requests):
    return sum(any(text in message.text for message in request) for request in requests) / len(requests)


def measured(worker, budget):
    """The repeated prefix is counted in whole messages, as a share of all the tokens sent."""
    count = cache(count_tokens)
    requests = [[(message.text, message_size(message, count)) for message in request] for request in worker.requests]
    sizes = [sum(size for _, size in request) for request in requests]
    same = (takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)) for old, new in pairwise(requests))
    repeated = sum(size for pairs in same for (_, size), _ in pairs)
    shares = [
        share_with(TASK, worker.requests),
        share_with(FINDING, worker.requests[5:]),
        sum(size <= budget for size in sizes) / len(sizes),
        repeated / sum(sizes[1:]),
    ]
    return [*(f"{share:.0%}" for share in shares), f"{milliseconds(worker, 0, worker.rounds):.1f} ms"]


def milliseconds(worker, first, last):
    return (worker.clock[last] - worker.clock[first]) / (last - first) * 1000


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budgets", type=int, nargs="*", default=[8000, 32_000, 100_000])
    parser.add_argument("--rounds", type=int, default=150)
    parser.add_argument("--long", type=int, default=1000, help="rounds of the long run at 32,000 tokens; 0 for none")
    parser.add_argument("--durability", choices=["sync", "async", "exit"])
    parser.add_argument("--only", default="", help="a pattern for the names of the sides to run")
    options = parser.parse_args()
    logging.getLogger("turnkeep").setLevel(logging.ERROR)
    sides = [side for side in SIDES if re.search(options.only, side)]
    for side in sides:
        run(side, 8000, 8, options.durability)  # loads the tokenizer and whatever else is loaded at first use

    columns = ["Whole task", "Finding", "Within budget", "Prefix repeated", "CPU a round"]
    row("Budget", "Side", *columns)
    for budget in options.budgets:
        for side in sides:
            row(f"{budget:,}", side, *measured(run(side, budget, options.rounds, options.durability), budget))
    if options.long >= 200:
        print()
        row(f"{options.long:,} rounds at 32,000", *columns, "Rounds 25 to 125", "Last 100 rounds")
        for side in sides:
            if "ContextEditing" not in side:  # it keeps every round in the state, so this would take it many minutes
                worker = run(side, 32_000, options.long, options.durability)
                ends = (milliseconds(worker, 25, 125), milliseconds(worker, options.long - 100, options.long))
                row(side, *measured(worker, 32_000), *(f"{end:.1f} ms" for end in ends))


if __name__ == "__main__":
    main()
