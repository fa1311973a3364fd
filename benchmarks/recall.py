"""How much of the labelled evidence reaches the prompt within a budget, beside the usual baselines.

python benchmarks/recall.py DATA_FOLDER [--cache FOLDER] [--db URL] [--plot FILE]
"""

import argparse
import math
import statistics
import tempfile
import uuid
from collections import Counter, defaultdict
from datetime import datetime

import numpy as np
from recall_sets import CachedEmbeddings, evidence_shown, read_sets

from turnkeep import Memory
from turnkeep.prompt.tokens import count_tokens
from turnkeep.recall.terms import terms

BUDGET_SHARES = (0.125, 0.25, 0.5, 1, 2)
METHODS = ("Last N", "BM25", "Vector top-k", "Hybrid (RRF)", "turnkeep, keywords", "turnkeep")
IN_GRAPH = "as in the graph: "


class Baselines:
    """Whole messages, best first, skipping those that do not fit. They spend no tokens on dates."""

    def __init__(self, messages, embeddings):
        self.embeddings = embeddings
        self.lines = [f"{message.get('name') or message['role']}: {message['content']}\n" for message in messages]
        self.sizes = [count_tokens(line) for line in self.lines]
        named = [": ".join(filter(None, (message.get("name"), message["content"]))) for message in messages]
        self.vectors = embeddings.documents(named)  # a speaker's name makes this baseline much stronger
        self.postings = defaultdict(dict)
        self.lengths = np.zeros(len(messages))
        for row, line in enumerate(self.lines):
            for term, count in Counter(terms(line)).items():
                self.postings[term][row] = count
                self.lengths[row] += count

    def rankings(self, query):
        keywords = np.argsort(-self.bm25(query), kind="stable")
        vectors = np.argsort(-(self.vectors @ self.embeddings.documents([query])[0]), kind="stable")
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


def measure(data, budgets, url, embeddings):
    """{(method, budget): [(half, kind, score), ...]}. Half 0 is the users that the weights were fitted on."""
    results = defaultdict(list)
    with Memory(url, embeddings=embeddings) as default, Memory(url, embeddings=None) as keywords:
        for number, user in enumerate(data["users"]):
            user_id = f"benchmark-{uuid.uuid4().hex}"  # the database may have other users
            messages = [message for thread in user["threads"] for message in thread["messages"]]
            texts = {message["id"]: message["content"] for message in messages}
            baselines = Baselines(messages, embeddings)
            for thread in user["threads"]:
                default.add(user_id, f"{user_id}/{thread['id']}", thread["messages"])
            default.flush()
            for question in user["questions"]:
                query, now = question["query"], datetime.fromisoformat(question["asked_at"])
                evidence, rankings = [texts[key] for key in question["evidence"]], baselines.rankings(query)
                for method, memory in zip(METHODS[-2:], (keywords, default), strict=True):
                    owner, budget = memory._threads.owner(user_id), data["max_tokens"]
                    text = memory._recaller.recall(owner, query, max_tokens=budget, now=now, selective=True).text
                    results[IN_GRAPH + method, budget].append((number % 2, "", evidence_shown(evidence, text)))
                for budget in budgets:
                    recalled = {method: baselines.packed(order, budget) for method, order in rankings.items()}
                    for method, memory in zip(METHODS[-2:], (keywords, default), strict=True):
                        text = memory.recall(user_id, query, max_tokens=budget, now=now).text
                        recalled[method] = text if count_tokens(text) <= budget else ""
                    for method, text in recalled.items():
                        results[method, budget].append((number % 2, question["kind"], evidence_shown(evidence, text)))
            default.forget(user_id, everything=True)
    return results


def mean(rows, *, half=None, kind=None):
    scores = [score for row_half, row_kind, score in rows if half in (None, row_half) and kind in (None, row_kind)]
    return statistics.fmean(scores) if scores else math.nan


def report(sets, results):
    print(f"| Set (budget) | {' | '.join(METHODS)} |\n|{'---|' * (len(METHODS) + 1)}")
    for name, data in sets.items():
        for budget in (data["max_tokens"], data["max_tokens"] // 2):
            cells = [f"{mean(results[name][method, budget]):.3f}" for method in METHODS]
            print(f"| {name} ({budget:,}) | {' | '.join(cells)} |")
    for name, data in sets.items():
        for method in METHODS[-2:]:
            rows = results[name][method, data["max_tokens"]]
            kinds = ", ".join(f"{kind} {mean(rows, kind=kind):.2f}" for kind in sorted({row[1] for row in rows}))
            print(f"\n{name}, {method}: fitted users {mean(rows, half=0):.3f}, the others {mean(rows, half=1):.3f}")
            print(f"  {IN_GRAPH}{mean(results[name][IN_GRAPH + method, data['max_tokens']]):.3f}\n  by kind: {kinds}")


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 * len(results), 4), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    styles = [("0.6", ":"), ("#e69f00", "--"), ("#cc79a7", "--"), ("#009e73", "--"), ("#56b4e9", "-"), ("#004c8c", "-")]
    for panel, (name, scores) in zip(panels, results.items(), strict=True):
        budgets = sorted({budget for _, budget in scores})
        for method, (colour, line) in zip(METHODS, styles, strict=True):
            means = [mean(scores[method, budget]) for budget in budgets]
            panel.plot(budgets, means, line, color=colour, marker="o", markersize=4, label=method)
        panel.set(title=name, xlabel="Budget in tokens", xscale="log", ylim=(0, 1.02))
        panel.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
        panel.minorticks_off()
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("Share of the evidence shown")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(METHODS), frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a folder of *.json.gz recall sets")
    parser.add_argument("--cache", help="a folder that keeps the embeddings between runs")
    parser.add_argument("--db", help="a database URL; default: a temporary SQLite file")
    parser.add_argument("--plot", help="write score against budget to this image file (needs matplotlib)")
    args = parser.parse_args()

    sets, embeddings, results = read_sets(args.data), CachedEmbeddings(args.cache), {}
    for name, data in sets.items():
        budgets = [int(data["max_tokens"] * share) for share in (BUDGET_SHARES if args.plot else (0.5, 1))]
        with tempfile.TemporaryDirectory() as folder:
            results[name] = measure(data, budgets, args.db or f"{folder}/memory.db", embeddings)
    report(sets, results)
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
