"""Fit the weights of the ranking's signals on every other user of the recall sets, and print `search/weights.py`.

python benchmarks/recall_fit.py DATA_FOLDER [--cache FOLDER]
"""

import argparse
import random
from collections import Counter
from datetime import datetime
from unittest import mock

import numpy as np
from recall_sets import CachedEmbeddings, evidence_shown, read_sets

from turnkeep import Memory
from turnkeep.recall import ranking
from turnkeep.recall.ranking import WEIGHTS
from turnkeep.recall.signals import candidates
from turnkeep.recall.terms import runs, segmented, split, terms
from turnkeep.stores.passages import Passages

LOOKUPS = 16
"""Made-up searches for a random passage, for each user. They offset the sets' bias to short user messages."""

LOOKUP_WEIGHT = 0.25
DEPTH = 6  # evidence need not come first: being among about this many is good enough
RIDGE = 2e-4


def lookups(passages, chance):
    """Queries of a passage's rarest word and one or two others, each with its answer."""
    frequency = Counter(term for passage in passages.values() for term in set(terms(passage.text)))
    for key in chance.sample(sorted(passages), min(LOOKUPS, len(passages))):
        found = (word for run, unspaced in runs(passages[key].text) for word in (segmented if unspaced else split)(run))
        if len(words := list(dict.fromkeys(filter(terms, found)))) >= 5:
            chosen = {
                min(words, key=lambda word: frequency[terms(word)[0]]),
                *chance.sample(words, chance.randint(1, 2)),
            }
            yield " ".join(word for word in words if word in chosen), [{key: 1.0}]


def examples(user, max_tokens, embeddings):
    """(whether it is a lookup, the candidates' signals by name, each candidate's share of the evidence)."""
    seen = {}

    def watched(index, *arguments):
        found = candidates(index, *arguments)
        signals = {name: found.signals.get(name, np.zeros(len(found.rows))) for name in WEIGHTS} | found.signals
        seen.update(keys=index.key.values[found.rows].tolist(), signals=signals)
        return found

    with Memory(":memory:", embeddings=embeddings) as memory, mock.patch.object(ranking, "candidates", watched):
        for thread in user["threads"]:
            memory.add("user", thread["id"], thread["messages"])
        memory.flush()
        passages = Passages(memory._db).excerpts(key for (key,) in memory._db.query("SELECT key FROM passages"))
        texts = {message["id"]: message["content"] for thread in user["threads"] for message in thread["messages"]}

        def shares(message_id):
            own = {key: passage.text for key, passage in passages.items() if passage.message_id == message_id}
            return {key: round(evidence_shown([texts[message_id]], text), 1) for key, text in own.items()}

        asked = [(False, q["query"], [*map(shares, q["evidence"])], q["asked_at"]) for q in user["questions"]]
        asked += [(True, *lookup, asked[0][-1]) for lookup in lookups(passages, random.Random(user["id"]))]
        for is_lookup, query, evidence, asked_at in asked:
            seen.clear()
            memory.recall("user", query, max_tokens=max_tokens, now=datetime.fromisoformat(asked_at))
            labels = np.zeros(len(seen.get("keys", ())))
            for parts in evidence if len(labels) else ():
                if (found := np.array([parts.get(key, 0) for key in seen["keys"]])).any():
                    labels[found.argmax()] += 1 / len(evidence)
            if labels.any() and not labels.all():
                yield is_lookup, seen["signals"], labels


def fit(groups):
    """Newton's method on the log odds of each piece of evidence against all the candidates that are not evidence."""
    weighted = [(signals, labels * weight / len(group)) for weight, group in groups for signals, labels in group]
    x = np.concatenate([np.array(list(signals.values()), float).T for signals, _ in weighted])
    y, sizes = np.concatenate([labels for _, labels in weighted]), [len(labels) for _, labels in weighted]
    starts, query, right = np.cumsum([0, *sizes[:-1]]), np.arange(len(sizes)).repeat(sizes), y > 0
    weights = np.zeros(x.shape[1])
    for _ in range(15):
        odds = np.exp((scores := x @ weights) - np.maximum.reduceat(scores, starts)[query])
        wrong = np.add.reduceat(odds * ~right, starts) + 1e-20
        spread = odds * ~right / wrong[query]
        typical = np.add.reduceat(x * spread[:, None], starts)
        missed = 1 / (1 + DEPTH * odds[right] / wrong[query[right]])
        pull, gap = y[right] * missed, typical[query[right]] - x[right]
        by_query = np.bincount(query[right], pull, len(sizes))
        curvature = (gap.T * pull * (1 - missed)) @ gap + 2 * RIDGE * np.eye(len(weights))
        curvature += (x.T * by_query[query] * spread) @ x - (typical.T * by_query) @ typical
        step = np.linalg.solve(curvature, pull @ gap + 2 * RIDGE * weights)
        weights -= step / max(1, 2 * np.abs(x @ step).std())
    return dict(zip(weighted[0][0], weights.round(1) + 0, strict=True))


def fitted_on(sets, embeddings):
    """A set counts by the cube root of its size, so that the largest leads without drowning the others."""
    groups, made_up = [], []
    for data in sets.values():
        found = [each for user in data["users"][::2] for each in examples(user, data["max_tokens"], embeddings)]
        real = [example for is_lookup, *example in found if not is_lookup]
        groups.append((len(real) ** (1 / 3), real))
        made_up += [example for is_lookup, *example in found if is_lookup]
    largest = max(weight for weight, _ in groups)
    return fit([*((weight / largest, group) for weight, group in groups), (LOOKUP_WEIGHT, made_up)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a folder of *.json.gz recall sets")
    parser.add_argument("--cache", help="a folder that keeps the embeddings between runs")
    args = parser.parse_args()

    sets = read_sets(args.data)
    keywords, both = fitted_on(sets, None), fitted_on(sets, CachedEmbeddings(args.cache))
    print(
        '"""What each signal is worth, with keywords alone and with vectors, as `benchmarks/recall_fit.py` prints."""'
    )
    print("\nWEIGHTS = {", *(f'    "{name}": ({keywords[name]}, {both[name]}),' for name in both), "}", sep="\n")


if __name__ == "__main__":
    main()
