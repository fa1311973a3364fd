"""Fit the two tables of `turnkeep/recall/ranking.py`, and show what each signal does for a set that was left out.

python benchmarks/recall_fit.py DATA_FOLDER [--cache FOLDER] [--keywords]

One table serves all the sets. The weights for keywords are this fit. Those for vectors, and how far a turn reaches,
were adjusted from a fit, on the same sets and on the general questions.
"""

import argparse
import random
from datetime import datetime
from typing import NamedTuple

import numpy as np
from recall_sets import CachedEmbeddings, embedded_texts, evidence_shown, preference_set, read_sets, unrelated_questions

from turnkeep.arrays import best
from turnkeep.recall.index import Index
from turnkeep.recall.passages import passages_of
from turnkeep.recall.postings import hashed
from turnkeep.recall.query import in_first_person, names_in, read_query
from turnkeep.recall.ranking import REACH, WEIGHTS, candidate_limit, reach_cues
from turnkeep.recall.scope import Scope
from turnkeep.recall.signals import NEAREST, Similar, candidates
from turnkeep.recall.terms import index_terms, runs, segmented, split, terms
from turnkeep.stores.passages import Passage

SET_WEIGHTS = {
    "locomo": 4,
    "madial": 2,
    "longmemeval": 0.7,
    "sdebench": 0.5,
    "memora": 0.5,
    "memdaily": 0.7,
    "temporal": 0.3,
}
SET_WEIGHTS |= {"lookups": 0.3, "preferences": 0.3}
"""How much a set counts, where that is not 1: more if people labelled it, less if it is small or simulated."""

LOOKUPS = 30  # for each set
LINE_TOKENS = 6  # roughly, for a passage's speaker and its share of the headings
DEPTH = 0.7  # evidence need not come first: it is enough to be within about this share of the budget
RIDGE = 1e-3
NOISE_COST = 0.35  # one passage for an unrelated question is as bad as losing this share of one set's evidence
PASSAGE_COST = 0.0001  # and likewise one passage for any other question
REACH_COSTS = {"preferences": (0.2, 0.001), "lookups": (0.3, PASSAGE_COST)}
"""Where it differs, the worth of a set's evidence and the cost of a passage. Most preferences also come as facts."""


class Example(NamedTuple):
    signals: np.ndarray  # by candidate and signal
    cues: dict
    evidence: np.ndarray  # by evidence message and candidate: the share of the one that the other shows
    costs: np.ndarray  # by candidate: its share of the budget


class History:
    """One user's messages, indexed as a `Memory` would index them."""

    def __init__(self, user, embeddings):
        self.embeddings, self.texts, self.shares = embeddings, [], {}
        passages, embedded = [], []
        for thread_key, thread in enumerate(user["threads"], 1):
            for message in thread["messages"]:
                text, role = message["content"], message["role"]
                said = role, message.get("name"), datetime.fromisoformat(message["created_at"]).timestamp()
                rows = self.shares[message["id"]] = []
                for new in passages_of(thread_key, len(self.shares), text):
                    rows.append((len(passages), text))
                    passages.append(Passage(len(passages) + 1, *new[:-2], *said))
                    self.texts.append(text[new.start : new.stop])
                embedded += embedded_texts(message, embeddings) if embeddings else []
        self.index = Index()
        self.index.extend(passages)
        self.vectors = embeddings and embeddings.documents(embedded)

    def evidence(self, message_id):
        return {row: evidence_shown([text], self.texts[row]) for row, text in self.shares[message_id]}

    def lookup(self, chance):
        """A search for a random passage by its rarest word and one or two others, with its evidence.

        The sets ask mostly about short messages of the user's, and would teach that nothing else is worth finding.
        """
        row = chance.randrange(len(self.texts))
        found = (word for run, unspaced in runs(self.texts[row]) for word in (segmented if unspaced else split)(run))
        words = list(dict.fromkeys(filter(terms, found))) or [""]
        rarest = min(words, key=lambda word: self.index.frequencies(hashed(index_terms(word)[-1:])).sum())
        chosen = {rarest, *chance.choices(words, k=2)}
        return " ".join(word for word in words if word in chosen), [{row: 1.0}]

    def example(self, text, evidence, now, budget):
        query, similar = read_query(text, now), None
        if query.is_overview:
            return None
        if self.embeddings and query.gist:
            gist = in_first_person(query.gist, names_in(query.words, self.index.speakers))
            closest = best(cosines := self.vectors @ self.embeddings.query(gist), NEAREST)
            similar = Similar(closest, cosines[closest], len(cosines))
        found = candidates(self.index, query, Scope(), similar, candidate_limit(budget))
        rows, absent = found.rows.tolist(), np.zeros(len(found.rows))
        return Example(
            np.array([found.signals.get(name, absent) for name in WEIGHTS], np.float32).T,
            found.cues,
            np.array([[shares.get(row, 0) for row in rows] for shares in evidence], np.float32),
            (self.index.tokens.values[found.rows] + LINE_TOKENS) / budget,
        )


def examples_of(sets, embeddings):
    """The examples of each set, those of the made-up lookups, and those of the unrelated questions."""
    real, lookups, unrelated = {name: [] for name in sets}, [], []
    for name, data in sets.items():
        chance, budget, users = random.Random(name), data["max_tokens"], data["users"]
        for number, user in enumerate(users):
            history = History(user, embeddings)
            for question in user["questions"]:
                now = datetime.fromisoformat(question["asked_at"])
                evidence = [history.evidence(message_id) for message_id in question["evidence"]]
                real[name].append(history.example(question["query"], evidence, now, budget))
            if number < 2:
                lookups += [history.example(*history.lookup(chance), now, 500) for _ in range(LOOKUPS // 2)]
                unrelated += [history.example(text, [], now, budget) for text in unrelated_questions(user)[::2]]
    real = {name: list(filter(None, examples)) for name, examples in (real | {"lookups": lookups}).items()}
    return real, list(filter(None, unrelated))


class Ranking:
    """One set's examples end to end, with the loss of a table of weights on them.

    The loss is logistic in the odds of each piece of evidence against the tokens of all the other candidates.
    """

    def __init__(self, examples):
        self.count, self.examples = len(examples), [example for example in examples if example.evidence.any()]
        sizes = [len(example.costs) for example in self.examples]
        self.signals = np.concatenate([example.signals for example in self.examples])
        self.costs = np.concatenate([example.costs for example in self.examples])
        self.labels = np.concatenate([labels(example.evidence) for example in self.examples]) / self.count
        self.starts, self.query = np.cumsum([0, *sizes[:-1]]), np.arange(len(sizes)).repeat(sizes)

    def slope_and_curvature(self, weights):
        x, starts, query, right = self.signals, self.starts, self.query, self.labels > 0
        scores = (x @ weights.astype(np.float32)).astype(float)
        odds = np.exp(scores - np.maximum.reduceat(scores, starts)[query])
        wrong = np.add.reduceat(mass := odds * self.costs * ~right, starts) + 1e-30
        spread = x * (mass / wrong[query]).astype(np.float32)[:, None]
        typical = np.add.reduceat(spread, starts)
        missed = 1 / (1 + DEPTH * odds[right] / wrong[query[right]])
        pull, gap = self.labels[right] * missed, typical[query[right]] - x[right]
        by_query = np.bincount(query[right], pull, len(starts)).astype(np.float32)
        curvature = (gap.T * pull * (1 - missed)) @ gap + (spread.T * by_query[query]) @ x
        curvature -= (typical.T * by_query) @ typical
        return pull @ gap + RIDGE * weights, curvature + RIDGE * np.eye(len(weights))

    def score(self, weights, budget_shares=(1,)):
        """An estimate of the set's score, without rendering any text."""
        total = 0.0
        for example in self.examples:
            order = np.argsort(-(example.signals @ weights))
            shown = example.costs[order].cumsum()[:, None] <= budget_shares
            total += np.minimum(example.evidence[:, order] @ shown, 1).mean()
        return total / self.count


def labels(evidence):
    """Each candidate's share of a question's score."""
    return (evidence / np.maximum(evidence.sum(axis=1, keepdims=True), 1)).mean(axis=0)


def newton_step(weights, derivatives, dropped=()):
    """The weights that are best for some sets, as their derivatives at `weights` foretell, with some held at zero."""
    slope, curvature = (sum(SET_WEIGHTS.get(name, 1) * both[n] for name, both in derivatives.items()) for n in (0, 1))
    kept, better = np.setdiff1d(range(len(weights)), dropped), np.zeros(len(weights))
    better[kept] = np.linalg.solve(curvature[np.ix_(kept, kept)], (curvature @ weights - slope)[kept])
    return better


def fit_weights(rankings):
    weights = np.zeros(len(WEIGHTS))
    for _ in range(12):
        step = newton_step(weights, {name: each.slope_and_curvature(weights) for name, each in rankings.items()})
        weights += (step - weights) / max(np.abs(step - weights).max(), 1)
    return weights


def report_left_out(rankings, weights):
    """Each set's score when it had no part in the fit, and the thousandths that each signal adds to it."""
    derivatives = {name: each.slope_and_curvature(weights) for name, each in rankings.items()}

    def left_out(budget_shares, *dropped):
        others = ({other: derivatives[other] for other in rankings if other != name} for name in rankings)
        fits = (newton_step(weights, each, dropped) for each in others)
        return np.array([each.score(fit, budget_shares) for each, fit in zip(rankings.values(), fits, strict=True)])

    print(f"{'':40}", *(f"{name[:6]:>6}" for name in rankings), "  mean")
    print(f"{'fitted':40}", *(f"{each.score(weights):6.3f}" for each in rankings.values()))
    print(f"{'left out':40}", *(f"{score:6.3f}" for score in left_out((1,))))
    whole = left_out(budget_shares := (0.25, 0.5, 1))  # three budgets, as one alone is noisy on the small sets
    sureness = np.sqrt([each.count for each in rankings.values()])
    for number in weights.nonzero()[0]:
        gains = 1000 * (whole - left_out(budget_shares, number))
        print(
            f"{list(WEIGHTS)[number]:40}",
            *(f"{gain:+6.0f}" for gain in gains),
            f"{np.average(gains, weights=sureness):+6.1f}",
        )


def fit_reach(real, unrelated, weights):
    """Descend on the evidence that falls past the limit, plus the cost of the passages within it."""
    lost, spent = [], []
    groups = [(*REACH_COSTS.get(name, (1, PASSAGE_COST)), examples) for name, examples in real.items()]
    for weight, cost, examples in [*groups, (1, NOISE_COST, unrelated)]:
        for example in examples:
            order = np.argsort(-(scores := example.signals @ weights))
            cues = [*map(reach_cues(example.cues, scores).get, REACH)]
            order = order[example.costs[order].cumsum() <= 1]
            spent.append([*cues, len(order) + 1e-3, cost / len(examples)])
            worth = labels(example.evidence[:, order]) * weight / len(examples) if len(example.evidence) else order * 0
            lost += [[*cues, np.log(place + 1), worth[place]] for place in worth.nonzero()[0]]
    (*lost_cues, log_rank, worth), (*spent_cues, fitting, cost) = np.array(lost).T, np.array(spent).T
    lost_cues, spent_cues = np.array(lost_cues), np.array(spent_cues)
    reach, pace, scale, steps = np.eye(len(REACH))[0] * 2, 0, 0, 1000
    for step in range(1, steps):  # Adam
        missed = 1 / (1 + np.exp(np.clip((reach @ lost_cues - log_rank) / 0.3, -30, 30)))
        most = np.exp(np.minimum(reach @ spent_cues, 8))
        slope = spent_cues @ (cost * most * fitting / (most + fitting)) + 1.5e-3 * reach
        slope -= lost_cues @ (worth * missed * (1 - 0.9 * missed) / 0.3)
        pace, scale = 0.9 * pace + 0.1 * slope, 0.99 * scale + 0.01 * slope**2
        reach -= 0.1 * (1 - step / steps) * pace / (np.sqrt(scale / (1 - 0.99**step)) + 1e-9)
    return reach


def fitted(real, unrelated):
    rankings = {name: Ranking(examples) for name, examples in real.items()}
    weights = fit_weights(rankings)
    report_left_out(rankings, weights)
    return weights, fit_reach(real, unrelated, weights)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a folder of *.json.gz recall sets, with preferences.json.gz beside it")
    parser.add_argument("--cache", help="a folder that keeps the embeddings between runs")
    parser.add_argument("--keywords", action="store_true", help="fit only the first column")
    args = parser.parse_args()

    sets = read_sets(args.data)
    sets.pop("memorycode", None)  # its tasks are worded as general requests, for which a turn is meant to be quiet
    sets["preferences"] = preference_set(args.data, sets["locomo"])
    models = [None] if args.keywords else [None, CachedEmbeddings(args.cache)]
    columns = [fitted(*examples_of(sets, embeddings)) for embeddings in models]
    for title, names, table in zip(("WEIGHTS", "REACH"), (WEIGHTS, REACH), zip(*columns, strict=True), strict=True):
        rows = zip(names, np.array(table).T.round(1) + 0, strict=True)
        print(f"\n{title} = {{", *(f'    "{name}": {tuple(row.tolist())},' for name, row in rows), "}", sep="\n")


if __name__ == "__main__":
    main()
