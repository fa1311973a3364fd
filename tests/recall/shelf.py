"""A recaller with just enough around it to be fed, and embeddings whose meanings are known."""

import itertools
from datetime import UTC, datetime

from langchain_core.embeddings import Embeddings

from turnkeep.backlog import Backlog, Lane
from turnkeep.models.embeddings import embedder_for
from turnkeep.recall.recaller import Recaller
from turnkeep.stores.archive import Archive, StoredMessage
from turnkeep.stores.leases import Leases
from turnkeep.stores.threads import Threads

NOW = datetime(2025, 6, 18, 12, tzinfo=UTC)  # a Wednesday

_ids = itertools.count()


class Topics(Embeddings):
    """One dimension a topic."""

    TOPICS = (("dog", "puppy", "狗"), ("doctor", "physician"), ("train", "railway"))

    def __init__(self, model="topics"):
        self.model = model
        self.documents, self.queries = [], []

    def vector(self, text):
        return [*(float(any(word in text for word in topic)) for topic in self.TOPICS), 0.3]

    def embed_documents(self, texts):
        self.documents += texts
        return [self.vector(text) for text in texts]

    def embed_query(self, text):
        self.queries.append(text)
        return self.vector(text)


class Shelf:
    def __init__(self, db, embeddings=None, *, embedder=None, vectors=None):
        self.db, self.threads, self.archive = db, Threads(db), Archive(db)
        self.recaller = Recaller(db, embedder_for(embeddings) if embeddings else embedder, vectors)

    def partition(self, user="mei"):
        return self.threads.partition(user)

    def say(self, *texts, user="mei", thread="t", role="user", name=None, at="2025-01-10T09:00Z"):
        stored, moment = self.threads.claim(user, f"{user}/{thread}"), datetime.fromisoformat(at).timestamp()
        rows = [StoredMessage(0, stored.key, f"m{next(_ids)}", role, name, moment, text, "") for text in texts]
        with self.db.transaction():
            rows = self.archive.insert(rows)
            self.recaller.index_messages(stored.partition, rows)
        return rows

    def summarise(self, summary, thread="t"):
        stored = self.threads.claim("mei", f"mei/{thread}")
        with self.db.transaction():
            self.recaller.index_summary(self.threads.update(stored, summary=summary))

    def erase(self, *rows):
        with self.db.transaction():
            self.recaller.drop_messages(self.partition(), [row.key for row in rows])
            self.threads.revise(self.partition())

    def flush(self):
        leases = Leases(self.db)
        try:
            return Backlog([Lane([self.recaller.job])], leases, self.threads.user_of, runs=False).flush()
        finally:
            leases.close()

    def recall(self, query, *, user="mei", max_tokens=500, now=NOW, **options):
        return self.recaller.recall(self.partition(user), query, max_tokens=max_tokens, now=now, **options)

    def found(self, query, **options):
        return [hit.text for hit in self.recall(query, **options).hits]

    def scatter(self, *texts, **options):
        """Each in a thread of its own, so that none is recalled as another's neighbour."""
        return [self.say(text, thread=f"own{next(_ids)}", **options)[0] for text in texts]
