"""What the recall benchmarks share: the sets, their score, and embeddings that are computed once.

The data is not in this repository. The docs' DATA is a folder with `recall/`, which has a `*.json.gz` for each set:

    {name, max_tokens, users: [{id,
        threads: [{id, messages: [{id, role, content, created_at, name?}]}],
        questions: [{query, evidence: [message id], kind, asked_at}]}]}

Beside it, `preferences.json.gz` has amazon-science/PrefEval as `{topic: [{preference, question}]}`.
docs/benchmarks.md credits each set's source and labels. These parts of them are used:

    beam         10 chats of the 100K tier, 159 questions. Abstention and summarisation are left out.
    lifebench    A year of 3 simulated people's chats and notes, in Chinese: 18,086 messages, 470 questions.
    locomo       10 two-person chats, 1,536 questions. The adversarial ones are left out.
    longmemeval  25 of LongMemEval-S's 500 questions, with their whole histories: 12,171 messages. Few are
                 single-session questions.
    madial       171 one-line memories and 160 remarks, in Chinese.
    memdaily     MemSim's 20 users, 280 questions from a few templates, in Chinese, mixed with MemoryBank's chats.
    memora       8 simulated users whose tasks and tastes change. Its labels for chats are narrowed to messages.
    realmem      5 users' project chats, and 64 later turns that rest on them.
    sdebench     33 bug reports whose fix rests on a rule from a coding chat. The reply that sums it up is the evidence.
"""

import gzip
import hashlib
import json
import random
import re
import sqlite3
import statistics
import threading
from pathlib import Path

import numpy as np

from turnkeep.models.local_embeddings import MODEL, LocalEmbedder
from turnkeep.recall.embedding import is_embedded_whole
from turnkeep.recall.passages import spans
from turnkeep.stores.passages import Excerpt
from turnkeep.text import HAN

WHOLE_CHARACTERS = 400
"""This much of a longer message counts as all of it."""


def read_sets(folder):
    """Every `*.json.gz` in a folder, by name."""
    sets = [json.loads(gzip.decompress(path.read_bytes())) for path in sorted(Path(folder).glob("*.json.gz"))]
    if not sets:
        raise SystemExit(f"{folder} holds no *.json.gz recall sets: benchmarks/recall_sets.py describes them")
    return {data["name"]: data for data in sets}


def unrelated_questions(user):
    """General questions in the language of a user's own questions."""
    lines = Path(__file__).with_name("unrelated.txt").read_text(encoding="utf-8").splitlines()
    in_chinese = bool(HAN.search(user["questions"][0]["query"]))
    return [line for line in lines if not line.startswith("#") and bool(HAN.search(line)) == in_chinese]


def preference_set(folder, talk):
    """PrefEval as a recall set: one preference of each topic among 50 turns of another set's talk, 20 times over."""
    topics = json.loads(gzip.decompress((Path(folder).parent / "preferences.json.gz").read_bytes())).values()
    users, at = [], "2024-01-01T00:00Z"
    for number in range(20):
        threads, chance = talk["users"][number % len(talk["users"])]["threads"], random.Random(number)
        lines = [message["content"] for thread in threads for message in thread["messages"]][:100]
        cases = [topic[2 * number % len(topic)] for topic in topics]  # benchmarks/facts.py holds out the odd ones
        for case in cases:
            place = 2 * chance.randrange(len(lines) // 2)
            lines[place:place] = case["preference"], "Noted."
        messages = [
            {"id": str(place), "role": ("user", "assistant")[place % 2], "content": text, "created_at": at}
            for place, text in enumerate(lines)
        ]
        questions = [
            {"query": case["question"], "evidence": [str(lines.index(case["preference"]))], "asked_at": at}
            for case in cases
        ]
        users.append({"id": str(number), "threads": [{"id": "talk", "messages": messages}], "questions": questions})
    return {"name": "preferences", "max_tokens": 2000, "users": users}


def evidence_shown(evidence, recalled):
    """The mean share of each evidence text whose sentences appear word for word, white space aside."""
    recalled = "".join(recalled.split())
    shares = []
    for text in evidence:
        sentences = ["".join(part.split()) for part in re.split(r"\n|(?<=[。！？])|(?<=[.!?])\s+", text)]
        needed = min(len("".join(sentences)), WHOLE_CHARACTERS)
        shares.append(min(sum(len(sentence) for sentence in sentences if sentence in recalled) / needed, 1))
    return statistics.fmean(shares)


def embedded_texts(message, embeddings):
    """What a `Memory` gives the model for each passage of a message."""
    text = message["content"]
    parts = (Excerpt(0, "", 0, None, *span, text[slice(*span)], not text[span[1] :].strip()) for span in spans(text))
    return [
        part.text if is_embedded_whole(part, message["role"]) else embeddings.shortened(part.text) for part in parts
    ]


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
