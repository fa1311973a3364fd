"""How many of PrefEval's stated preferences reach the prompt of a later request, with no memory model.

python benchmarks/facts.py DATA_FOLDER [--cache FOLDER] [--keywords]

Each is stated among 50 turns of LoCoMo talk and 9 preferences on other topics, and its request comes in a new thread.
It counts when the prompt holds 80% of its content words, in lines that come from it. One half was used for tuning.
"""

import argparse
import gzip
import json
import random
import statistics
from pathlib import Path

from langchain_core.language_models import FakeListChatModel
from recall_sets import CachedEmbeddings

from turnkeep import Memory, build_graph
from turnkeep.recall.terms import terms

TURNS_OF_TALK = 50
ENOUGH = 0.8
"""A preference has reached the prompt when this share of its content words is there, in lines that come from it."""


class Listener(FakeListChatModel):
    prompt: str = ""

    def _call(self, messages, *args, **options):
        self.prompt = "\n".join(message.text for message in messages)
        return super()._call(messages, *args, **options)


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def chats(folder, name):
    """Each user's messages, in order."""
    users = load(folder / "recall" / f"{name}.json.gz")["users"]
    return [[message for thread in user["threads"] for message in thread["messages"]] for user in users]


def reach(folder, embeddings):
    topics, talk = load(folder / "preferences.json.gz").values(), chats(folder, "locomo")
    print("| Half | Preferences | Reach the prompt | Through facts | Through recall | Word for word |")
    print("|---|---|---|---|---|---|")
    for name, parity in (("tuning", 0), ("held out", 1)):
        halves, scores = [topic[parity::2] for topic in topics], []
        for number in range(max(map(len, halves))):
            # One preference of each topic. A short topic starts again, and is not scored twice.
            stated = [half[number % len(half)] for half in halves]
            asked = [half[number] for half in halves if number < len(half)]
            with Memory(":memory:", embeddings=embeddings) as memory:
                scores += converse(memory, stated, asked, talk[number % len(talk)], random.Random(number))
        shares = " | ".join(f"{statistics.fmean(column):.3f}" for column in zip(*scores, strict=True))
        print(f"| {name} | {len(scores)} | {shares} |", flush=True)


def converse(memory, stated, asked, talk, rng):
    lines = [message["content"] for message in talk[: 2 * TURNS_OF_TALK]]
    turns = list(zip(lines[::2], lines[1::2], strict=True))
    for case in stated:
        turns.insert(rng.randrange(len(turns) + 1), (case["preference"], "Noted."))
    model = Listener(responses=[reply for _, reply in turns] + ["Let me think."] * len(asked))
    graph = build_graph(model, memory, memory_model=None)

    def say(text, thread):
        graph.invoke({"messages": [("user", text)]}, {"configurable": {"user_id": "u", "thread_id": thread}})

    for text, _ in turns:
        say(text, "talk")
    memory.flush()
    said = {message.id: message.text for message in memory.history("u", "talk")}
    for number, case in enumerate(asked):
        say(case["question"], f"request {number}")
        preference = case["preference"]
        own = [fact.text for fact in memory.facts("u") if said.get(fact.message_id) == preference]
        facts = [text for text in own if text in model.prompt.partition("<recalled>")[0]]
        parts = [part.strip('." ') for part in preference.split(". ")]
        recalled = [part for part in parts if part in between(model.prompt, "recalled")]
        whole = all(part in model.prompt for part in parts)
        yield covers(facts + recalled, preference), covers(facts, preference), covers(recalled, preference), whole


def between(prompt, tag):
    return prompt.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def covers(lines, preference):
    needed = set(terms(preference))
    return len(needed & set(terms(" ".join(lines)))) >= ENOUGH * len(needed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="holds preferences.json.gz and recall/")
    parser.add_argument("--cache", help="a folder that keeps embeddings between runs")
    parser.add_argument("--keywords", action="store_true", help="use no embeddings")
    args = parser.parse_args()
    reach(args.data, None if args.keywords else CachedEmbeddings(args.cache))
