"""What the recall benchmarks share: the sets, their score, and embeddings that are computed once."""

import gzip
import hashlib
import json
import re
import sqlite3
import statistics
import threading
from pathlib import Path

import numpy as np

from turnkeep.models.local_embeddings import MODEL, LocalEmbedder

WHOLE_CHARACTERS = 400
"""This much of a longer message counts as all of it."""


def read_sets(folder):
    """Every `*.json.gz` in a folder, by name."""
    sets = [json.loads(gzip.decompress(path.read_bytes())) for path in sorted(Path(folder).glob("*.json.gz"))]
    if not sets:
        raise SystemExit(f"{folder} holds no *.json.gz recall sets: docs/recall.md describes them")
    return {data["name"]: data for data in sets}


def evidence_shown(evidence, recalled):
    """The mean share of each evidence text whose sentences appear word for word, white space aside."""
    recalled = "".join(recalled.split())
    shares = []
    for text in evidence:
        sentences = ["".join(part.split()) for part in re.split(r"\n|(?<=[。！？])|(?<=[.!?])\s+", text)]
        needed = min(len("".join(sentences)), WHOLE_CHARACTERS)
        shares.append(min(sum(len(sentence) for sentence in sentences if sentence in recalled) / needed, 1))
    return statistics.fmean(shares)


class CachedEmbeddings(LocalEmbedder):
    """The default local model, with its vectors kept in a folder between runs."""

    def __init__(self, folder=None):
        super().__init__()
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
        path = Path(folder, "vectors.db") if folder else ":memory:"
        self._cache = sqlite3.connect(path, timeout=60, check_same_thread=False, isolation_level=None)
        self._cache.execute("PRAGMA journal_mode = WAL")
        self._cache.execute("PRAGMA synchronous = OFF")
        self._cache.execute("CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)")
        self._lock = threading.Lock()

    def documents(self, texts):
        digests = [hashlib.sha256(f"{MODEL} int8\n{text}".encode()).digest() for text in texts]
        with self._lock:
            rows = (self._cache.execute("SELECT * FROM vectors WHERE digest = ?", [key]).fetchone() for key in digests)
            known = dict(filter(None, rows))
        if missing := {key: text for key, text in zip(digests, texts, strict=True) if key not in known}:
            vectors = super().documents(list(missing.values()))
            added = {key: vector.tobytes() for key, vector in zip(missing, vectors, strict=True)}
            with self._lock:
                self._cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", added.items())
            known |= added
        return np.stack([np.frombuffer(known[key], np.float32) for key in digests])

    def query(self, text):
        return self.documents([text])[0]
