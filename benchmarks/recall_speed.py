"""How recall's time and memory grow, with vectors precomputed for both sides. Exits 1 if a target is missed.

python benchmarks/recall_speed.py [--db URL]
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
import uuid
import zlib
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from turnkeep import Memory

BUDGET = 2000
QUERIES = 60
THREAD_LENGTH = 50
VOCABULARY = 20_000


class Precomputed(Embeddings):
    """Looks a text up in a fixed table of vectors, of the default model's size."""

    def __init__(self):
        self._table = np.random.default_rng(0).standard_normal((2, 1024, 384), np.float32)

    def embed_query(self, text):
        digest = zlib.crc32(text.encode())
        return (self._table[0, digest % 1024] + self._table[1, (digest >> 10) % 1024]).tolist()

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def sentences(count, length, seed):
    """Made-up words with the Zipf frequencies of real ones, less the fifty commonest, which would be stop words."""
    random = np.random.default_rng(seed)
    syllables = [consonant + vowel for consonant in "bdklmnprt" for vowel in "aiou"]
    words = np.array([a + b + c for a in syllables for b in syllables for c in syllables][:VOCABULARY], object)
    shares = 1 / np.arange(50, 50 + VOCABULARY)
    return [" ".join(row) for row in random.choice(words, (count, length), p=shares / shares.sum())]


def fill(memory, user, texts):
    began = datetime(2024, 1, 1, tzinfo=UTC)
    for start in range(0, len(texts), THREAD_LENGTH):
        messages = [
            {"role": ("user", "assistant")[n % 2], "content": text, "created_at": (began + timedelta(minutes=9 * n))}
            for n, text in enumerate(texts[start : start + THREAD_LENGTH], start)
        ]
        memory.add(user, f"{user}/{start}", messages)
    memory.flush()


def medians(searches, queries):
    """Milliseconds for each search. They take turns, so that a busy moment slows them all alike."""
    times = {name: [] for name in searches}
    for batch in np.array_split(queries, 4):
        for name, search in searches.items():
            for query in batch.tolist():
                start = time.perf_counter()
                found = search(query)
                times[name].append((time.perf_counter() - start) * 1000)
                assert found, f"{name} found nothing"
    return {name: statistics.median(values) for name, values in times.items()}


def recaller(memory, user):
    return lambda query: memory.recall(user, query, max_tokens=BUDGET).hits


def fresh_process(url, user, queries):
    """The first recall's milliseconds, and the peak megabytes of a process that only recalls."""
    with Memory(url, embeddings=Precomputed()) as memory:
        start = time.perf_counter()
        recaller(memory, user)(queries[0])
        first = (time.perf_counter() - start) * 1000
        medians({"recall": recaller(memory, user)}, queries)
    return first, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def run(url, fresh):
    embeddings, queries, texts = Precomputed(), sentences(QUERIES, 5, seed=1), sentences(10_000, 18, seed=2)
    prefix = f"benchmark-{uuid.uuid4().hex[:8]}"
    small, large = f"{prefix}-small", f"{prefix}-large"
    peer = InMemoryStore(index={"embed": embeddings, "dims": 384, "fields": ["text"]})
    for number, text in enumerate(texts):
        peer.put((small,), str(number), {"text": text})

    def with_peer(query):
        return peer.search((small,), query=query, limit=50)

    with Memory(url, embeddings=embeddings) as memory, tempfile.TemporaryDirectory() as folder:
        fill(memory, small, texts)
        ms = medians({"ours": recaller(memory, small), "peer": with_peer}, queries)
        yield "10,000 messages, InMemoryStore / turnkeep", ms["peer"], ms["ours"], ">=", 10

        # The control is a second file, so that both are timed in the same minute. With --db it is the time above.
        others = sentences(100_000, 18, seed=3)
        for number in range(1000):
            fill(memory, f"{prefix}-{number}", others[number * 20 : (number + 1) * 20])
        if "://" in url:
            ms = {"alone": ms["ours"], **medians({"shared": recaller(memory, small)}, queries)}
        else:
            with Memory(f"{folder}/alone.db", embeddings=embeddings) as alone:
                fill(alone, small, texts)
                ms = medians({"alone": recaller(alone, small), "shared": recaller(memory, small)}, queries)
        yield "With 1,000 other users / alone", ms["shared"], ms["alone"], "<=", 1.2

        fill(memory, large, others)
        ms = medians({"small": recaller(memory, small), "large": recaller(memory, large)}, queries)
        yield "100,000 messages / 10,000", ms["large"], ms["small"], "<=", 10
    first, megabytes = fresh.submit(fresh_process, url, large, queries).result()
    print(f"The first recall at 100,000 messages, which loads the index, took {first:.0f} ms")
    yield "Peak MB of a process at 100,000 messages / 500", megabytes, 500, "<=", 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--db", help="the URL of a scratch database, which is left filled; default: a temporary file")
    args = parser.parse_args()

    missed = False
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        fresh.submit(int).result()  # start it now: a child inherits its parent's peak memory
        for label, top, bottom, relation, target in run(args.db or f"{folder}/memory.db", fresh):
            met = top / bottom >= target if relation == ">=" else top / bottom <= target
            missed |= not met
            verdict = f"target {relation} {target}{'' if met else ', MISSED'}"
            print(f"{label}: {top:.1f} / {bottom:.1f} = {top / bottom:.2f} ({verdict})", flush=True)
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
