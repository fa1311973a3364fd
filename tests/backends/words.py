from langchain_core.embeddings import Embeddings

TOPICS = (("dog", "puppy", "狗"), ("doctor", "physician"), ("train", "railway"))


class Topics(Embeddings):
    """One dimension a topic, so that a synonym is found by its vector and by nothing else."""

    model = "topics"

    def __init__(self):
        self.embedded = []

    def embed_query(self, text):
        return [*(float(any(word in text for word in topic)) for topic in TOPICS), 0.3]

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]


def tell(memory, user, *texts):
    """Each in a thread of its own, so that none is recalled for being another's neighbour."""
    for text in texts:
        memory.add(user, f"{user}: {text}", [{"role": "user", "content": text}])


def best(memory, user, query):
    hits = memory.recall(user, query, max_tokens=300).hits
    return max(hits, key=lambda hit: hit.score).text if hits else None


DOG, DOCTOR, TRAIN = SAID = ("The dog barks at night", "A doctor came by", "That train was late")
