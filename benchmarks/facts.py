"""How well the rules learn, with no memory model.

python benchmarks/facts.py reach DATA_FOLDER [--cache FOLDER] [--keywords]
python benchmarks/facts.py sample DATA_FOLDER [--seed N]
python benchmarks/facts.py cost DATA_FOLDER
"""

import argparse
import gzip
import json
import random
import statistics
import time
from datetime import UTC
from pathlib import Path

from langchain_core.language_models import FakeListChatModel
from recall_sets import CachedEmbeddings

from turnkeep import Memory, build_graph
from turnkeep.memory import services_of
from turnkeep.prompt.tokens import count_tokens
from turnkeep.recall.terms import terms
from turnkeep.stores.archive import StoredMessage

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
        facts = [text for text in own if text in between(model.prompt, "facts")]
        parts = [part.strip('." ') for part in preference.split(". ")]
        recalled = [part for part in parts if part in between(model.prompt, "recalled")]
        whole = all(part in model.prompt for part in parts)
        yield covers(facts + recalled, preference), covers(facts, preference), covers(recalled, preference), whole


def between(prompt, tag):
    return prompt.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def covers(lines, preference):
    needed = set(terms(preference))
    return len(needed & set(terms(" ".join(lines)))) >= ENOUGH * len(needed)


def sample(folder, seed):
    """Prints 100 distinct facts with their messages, to be read. Each LoCoMo speaker counts as a user."""
    for name in ("locomo", "memdaily"):
        learned, read = {}, 0
        with Memory(":memory:", embeddings=None) as memory:
            for number, chat in enumerate(chats(folder, name)):
                spoken = [message for message in chat if message["role"] == "user" or name == "locomo"]
                for speaker in sorted({message.get("name", "") for message in spoken}):
                    own = {each["id"]: each | {"role": "user"} for each in spoken if each.get("name", "") == speaker}
                    read += memory.add(user := f"{number}{speaker}", user, own.values())
                    learned |= {fact.text: own[fact.message_id]["content"] for fact in memory.facts(user, history=True)}
        print(f"{name}: {len(learned)} distinct facts from {read} messages")
        for text in random.Random(seed).sample(sorted(learned), 50):
            print(f"  {text}  <=  {learned[text]}")


def cost(folder):
    """Processor time a call, as a user's facts grow."""
    lines = [message["content"] for name in ("locomo", "memdaily") for message in chats(folder, name)[0][:150]]
    print("| Facts | Learn from chat | Learn a fact | Facts for a prompt |\n|---|---|---|---|")
    for size in (100, 10_000):
        with Memory(":memory:", embeddings=None) as memory:
            learner, thread = services_of(memory).learner, services_of(memory).threads.claim("u", "t")

            def learn(text, learner=learner, thread=thread):
                learner.learn(
                    thread, [StoredMessage(1, thread.key, text, "user", None, time.time(), text, "")], extract=False
                )

            def show(text, learner=learner, thread=thread):
                learner.prompt_block(thread.partition, text, max_tokens=400, count=count_tokens, zone=UTC)

            ways = ("I like thing{}", "I live in Town{}", "I'm allergic to plant{}", "我喜欢东西{}")
            facts = [ways[number % len(ways)].format(number) for number in range(size + 200)]
            with services_of(memory).db.transaction():
                timed(learn, facts[:size] + lines)
                show("warm up")
                times = timed(learn, lines), timed(learn, facts[size:]), timed(show, lines)
        print(f"| {size:,} |", " | ".join(f"{seconds * 1000:.2f} ms" for seconds in times), "|")


def timed(action, texts):
    start = time.process_time()
    for text in texts:
        action(text)
    return (time.process_time() - start) / len(texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=("reach", "sample", "cost"))
    parser.add_argument("data", type=Path, help="holds preferences.json.gz and recall/")
    parser.add_argument("--cache", help="a folder that keeps embeddings between runs")
    parser.add_argument("--keywords", action="store_true", help="use no embeddings")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.measure == "reach":
        reach(args.data, None if args.keywords else CachedEmbeddings(args.cache))
    elif args.measure == "sample":
        sample(args.data, args.seed)
    else:
        cost(args.data)
