"""How much of the labelled evidence reaches the prompt, beside the usual baselines, and how much else does.

python benchmarks/recall.py DATA_FOLDER [--only SET[:USERS] ...] [--cache FOLDER] [--db URL] [--plot FILE]

The baselines pack whole messages, with turnkeep's stemmer and vectors, and spend no tokens on dates. "How much else" is
a mean over 45 model-written general questions, asked in a turn of up to three users. One question can recall many more.
"""

import argparse
import math
import statistics
import tempfile
import uuid
from collections import Counter, defaultdict
from datetime import datetime

import numpy as np
from recall_sets import CachedEmbeddings, embedded_texts, evidence_shown, read_sets, unrelated_questions

from turnkeep import Memory
from turnkeep.memory import services_of
from turnkeep.prompt.tokens import count_tokens
from turnkeep.recall.terms import terms

METHODS = ("Last N", "BM25", "Vector top-k", "Hybrid (RRF)", "turnkeep, keywords", "turnkeep")
IN_A_TURN = ("Score", "Passages for an unrelated question", "Tokens for an unrelated question")
USERS_ASKED_UNRELATED = 3


class Baselines:
    """Whole messages, best first, skipping those that do not fit. They spend no tokens on dates.

    They use the vectors that turnkeep stores, and rank a message by its closest passage.
    """

    def __init__(self, messages, embeddings):
        self.embeddings = embeddings
        self.lines = [f"{message.get('name') or message['role']}: {message['content']}\n" for message in messages]
        self.sizes = [count_tokens(line) for line in self.lines]
        texts = [embedded_texts(message, embeddings) for message in messages]
        self.vectors = embeddings.documents([text for each in texts for text in each])
        self.owners = np.arange(len(messages)).repeat([len(each) for each in texts])
        self.postings = defaultdict(dict)
        self.lengths = np.zeros(len(messages))
        for row, line in enumerate(self.lines):
            for term, count in Counter(terms(line)).items():
                self.postings[term][row] = count
                self.lengths[row] += count

    def rankings(self, query):
        keywords = np.argsort(-self.bm25(query), kind="stable")
        cosines = np.full(len(self.lines), -1, np.float32)
        np.maximum.at(cosines, self.owners, self.vectors @ self.embeddings.query(query))
        vectors = np.argsort(-cosines, kind="stable")
        fused = sum(1 / (61 + np.argsort(order)) for order in (keywords, vectors))
        latest = np.arange(len(self.lines))[::-1]
        return dict(zip(METHODS, (latest, keywords, vectors, np.argsort(-fused, kind="stable")), strict=False))

    def bm25(self, query, k1=1.2, b=0.75):
        scores = np.zeros(len(self.lines))
        damping = k1 * (1 - b + b * self.lengths / self.lengths.mean())
        for term in set(terms(query)) & self.postings.keys():
            rows, counts = map(np.array, zip(*self.postings[term].items(), strict=True))
            rarity = math.log(1 + (len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
            scores[rows] += rarity * counts * (k1 + 1) / (counts + damping[rows])
        return scores

    def packed(self, order, budget):
        chosen = []
        for row in order.tolist():
            if self.sizes[row] <= budget:
                budget -= self.sizes[row]
                chosen.append(self.lines[row])
        return "".join(chosen)


def in_a_turn(memory, user_id, query, budget, now):
    """What a turn in a new thread recalls. A real turn could not be given the set's date and budget."""
    return services_of(memory).recaller.recall(
        services_of(memory).catalog.partition(user_id), query, max_tokens=budget, now=now, selective=True
    )


def measure(data, url, embeddings):
    """The mean of each measure: by method, and by method and column of `IN_A_TURN`."""
    results, budget = defaultdict(list), data["max_tokens"]
    with Memory(url, embeddings=embeddings) as default, Memory(url, embeddings=None) as keywords:
        memories = dict(zip(METHODS[-2:], (keywords, default), strict=True))
        for number, user in enumerate(data["users"]):
            user_id = f"benchmark-{uuid.uuid4().hex}"  # the database may have other users
            messages = [message for thread in user["threads"] for message in thread["messages"]]
            texts = {message["id"]: message["content"] for message in messages}
            baselines = Baselines(messages, embeddings)
            for thread in user["threads"]:
                keywords.add(user_id, f"{user_id}/{thread['id']}", thread["messages"])
            default.flush()
            for question in user["questions"]:
                query, now = question["query"], datetime.fromisoformat(question["asked_at"])
                shown = {method: baselines.packed(order, budget) for method, order in baselines.rankings(query).items()}
                for method, memory in memories.items():
                    text = memory.recall(user_id, query, max_tokens=budget, now=now).text
                    shown[method] = text if count_tokens(text) <= budget else ""
                    shown[method, IN_A_TURN[0]] = in_a_turn(memory, user_id, query, budget, now).text
                for name, text in shown.items():
                    results[name].append(evidence_shown([texts[key] for key in question["evidence"]], text))
            for query in unrelated_questions(user)[1::2] if number < USERS_ASKED_UNRELATED else ():
                for method, memory in memories.items():
                    found = in_a_turn(memory, user_id, query, budget, now)
                    results[method, IN_A_TURN[1]].append(len(found.hits))
                    results[method, IN_A_TURN[2]].append(count_tokens(found.text))
            default.forget(user_id, everything=True)
    return {name: statistics.fmean(values) for name, values in results.items()}


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    print(*(f"| {' | '.join(cells)} |" for cells in lines), "", sep="\n")


def report(results):
    table(["Set", *METHODS], [[name, *(f"{each[method]:.3f}" for method in METHODS)] for name, each in results.items()])
    print("In a turn, with keywords alone in brackets:\n")

    def cells(result):
        for column, digits in zip(IN_A_TURN, (3, 1, 0), strict=True):
            yield f"{result[METHODS[-1], column]:.{digits}f} ({result[METHODS[-2], column]:.{digits}f})"

    table(["Set", *IN_A_TURN], [[name, *cells(result)] for name, result in results.items()])


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    panel, places = figure.subplots(), np.arange(len(results))
    colours = ("0.6", "#e69f00", "#cc79a7", "#009e73", "#56b4e9", "#004c8c")
    for number, (method, colour) in enumerate(zip(METHODS, colours, strict=True)):
        scores = [result[method] for result in results.values()]
        panel.bar(places + (number - 2.5) * 0.14, scores, 0.14, color=colour, label=method)
    panel.set_xticks(places, results)
    panel.set(ylabel="Share of the evidence shown", ylim=(0, 1), axisbelow=True)
    panel.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside lower center", ncols=len(METHODS), frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a folder of *.json.gz recall sets")
    parser.add_argument("--only", nargs="+", metavar="SET", help="the sets to run, as NAME or NAME:USERS; default: all")
    parser.add_argument("--cache", help="a folder that keeps the embeddings between runs")
    parser.add_argument("--db", help="a database URL; default: a temporary SQLite file")
    parser.add_argument("--plot", help="draw the scores in this image file (needs matplotlib)")
    args = parser.parse_args()

    sets, embeddings, results = read_sets(args.data), CachedEmbeddings(args.cache), {}
    for name in args.only or sets:
        data, users = sets[name.partition(":")[0]], int(name.partition(":")[2] or 0) or None
        with tempfile.TemporaryDirectory() as folder:
            first = data | {"users": data["users"][:users]}
            results[name] = measure(first, args.db or f"{folder}/memory.db", embeddings)
    report(results)
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
