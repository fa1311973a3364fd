import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from langchain_openai import OpenAIEmbeddings

from tests.recall.shelf import Shelf, Topics
from turnkeep import Memory
from turnkeep.errors import ModelError, UsageError
from turnkeep.models import embeddings as embeddings_module
from turnkeep.models.embeddings import default_embedder, embedder_for
from turnkeep.models.secrets import NO_KEY
from turnkeep.settings import Settings


class DashScope(BaseHTTPRequestHandler):
    """Refuses what DashScope or OpenAI would, and fails the requests whose numbers are in `server.failing`."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.requests.append(texts)
        self.server.keys.add(self.headers["Authorization"].removeprefix("Bearer "))
        sound = len(texts) <= 10 and all(isinstance(text, str) and 0 < len(text.strip()) < 4000 for text in texts)
        status = 503 if len(self.server.requests) in self.server.failing else 200 if sound else 400
        vectors = [{"index": n, "embedding": Topics().vector(text)} for n, text in enumerate(texts) if sound]
        body = json.dumps({"data": vectors} if status == 200 else {"error": {"message": "no"}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), DashScope) as running:
        running.requests, running.failing, running.url = [], (), f"http://127.0.0.1:{running.server_port}/v1"
        running.keys = set()
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(params=["configured", "the user's own"])
def hosted(request, db, server):
    if request.param == "configured":
        return Shelf(db, embedder=default_embedder(Settings(base_url=server.url, embedding_model="text-embedding-v4")))
    return Shelf(db, OpenAIEmbeddings(model="text-embedding-v4", base_url=server.url, api_key="key"))


def test_eleven_texts_go_in_batches_of_ten_and_a_failed_batch_is_retried(hosted, server):
    hosted.scatter(*(f"note {number}" for number in range(10)), "", " \n", "my puppy")
    server.failing = (2, 3, 4)  # the SDK's three tries
    assert hosted.flush()
    assert [len(texts) for texts in server.requests] == [10, 1, 1, 1, 1]
    assert hosted.found("dog") == ["my puppy"]


def test_long_texts_and_queries_are_sent_within_the_limits(hosted, server):
    hosted.say("我的狗" * 5000)
    assert hosted.flush()
    assert hosted.found("dog " * 20_000)
    assert hosted.found(" ") == []


def test_an_outage_leaves_keywords_working_and_the_work_owed(hosted, server, caplog):
    hosted.say("my puppy")
    server.failing = range(99)
    assert not hosted.flush()
    server.requests.clear()
    assert hosted.found("puppy") == hosted.found("puppy") == ["my puppy"]
    assert len(server.requests) == 3  # the second query did not try
    assert "puppy" not in caplog.text
    server.failing = ()
    assert hosted.flush()


def embed_and_ask(monkeypatch, **environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with Memory() as memory:
        memory.add("mei", "t", [{"role": "user", "content": "my puppy", "id": "m1"}])
        assert memory.flush()
        return [hit.text for hit in memory.recall("mei", "dog", max_tokens=200).hits]


@pytest.mark.parametrize(
    ("shares_server", "own_key", "sent"), [(False, "own", "own"), (False, "", NO_KEY), (True, "", "chat")]
)
def test_embeddings_have_their_own_server_and_key(monkeypatch, server, shares_server, own_key, sent):
    chat = {"OPENAI_API_KEY": "chat", "OPENAI_BASE_URL": server.url if shares_server else ""}
    own = {"EMBEDDING_MODEL": "m", "EMBEDDING_BASE_URL": server.url, "EMBEDDING_API_KEY": own_key}
    assert embed_and_ask(monkeypatch, **chat, **own) == ["my puppy"]
    assert server.keys == {sent}


@pytest.mark.parametrize(
    ("model", "settings", "sent"),
    [
        ("text-embedding-v4", {}, ["my puppy", "dog"]),
        ("intfloat/multilingual-E5-large", {}, ["passage: my puppy", "query: dog"]),
        ("multilingual-e5-large-instruct", {}, ["my puppy", "dog"]),
        ("nomic-embed-text:latest", {}, ["search_document: my puppy", "search_query: dog"]),
        ("e5-small", {"EMBEDDING_PASSAGE_PREFIX": "", "EMBEDDING_QUERY_PREFIX": "Find:"}, ["my puppy", "Find: dog"]),
    ],
)
def test_queries_and_passages_get_their_prefixes(monkeypatch, server, model, settings, sent):
    assert embed_and_ask(monkeypatch, EMBEDDING_MODEL=model, EMBEDDING_BASE_URL=server.url, **settings) == ["my puppy"]
    assert server.requests == [[text] for text in sent]


def test_only_a_new_passage_prefix_embeds_everything_again(monkeypatch, server):
    embed_and_ask(monkeypatch, EMBEDDING_MODEL="m", EMBEDDING_BASE_URL=server.url)
    embed_and_ask(monkeypatch, EMBEDDING_QUERY_PREFIX="q: ")
    embed_and_ask(monkeypatch, EMBEDDING_PASSAGE_PREFIX="p: ")
    assert server.requests == [["my puppy"], ["dog"], ["q: dog"], ["p: my puppy"], ["q: dog"]]


def test_a_failure_names_the_settings_of_the_embedding_model(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(ModelError, match="check EMBEDDING_BASE_URL"):
        default_embedder(Settings(embedding_model="m", embedding_base_url=server.url)).documents(["my puppy"])


def test_a_slow_model_does_not_hold_up_recall(db, monkeypatch, caplog):
    monkeypatch.setattr(embeddings_module, "QUERY_SECONDS", 0.01)
    embeddings, released = Topics(), threading.Event()
    embeddings.embed_query = lambda text: released.wait()
    shelf = Shelf(db, embeddings)
    shelf.say("my puppy")
    assert shelf.found("puppy") == ["my puppy"]
    assert "did not answer" in caplog.text
    released.set()


@pytest.mark.parametrize("answer", [[], [[float("nan")] * 4], [["x"]], None, [[]]])
def test_unusable_vectors_are_not_stored(db, answer, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    embeddings = Topics()
    embeddings.embed_documents = lambda texts: answer
    shelf = Shelf(db, embeddings)
    shelf.say("my puppy")
    assert not shelf.flush()
    assert db.value("SELECT count(*) FROM vectors") == 0


def test_a_new_model_embeds_again_resumably_and_never_reads_the_old_vectors(db):
    old = Shelf(db, Topics())
    old.scatter(*(f"note {number}" for number in range(14)), "my puppy")
    old.flush()
    new = Shelf(db, Topics("another"))
    assert new.found("dog") == []
    new.recaller.job.step(new.partition())
    restarted = Shelf(db, embeddings := Topics("another"))
    restarted.flush()
    assert len(embeddings.documents) == 5
    assert new.found("dog") == ["my puppy"]


def test_what_was_said_last_is_embedded_first_whatever_the_order_of_storing(db):
    shelf = Shelf(db, embeddings := Topics())
    for year in (2024, 2025, 2023):
        shelf.say(*(f"{year} note {number}" for number in range(10)), thread=str(year), at=f"{year}-01-10T09:00Z")
    shelf.recaller.job.step(shelf.partition())
    assert shelf.recaller.job.owed() == 20
    shelf.say("2026, while the rest is owed", at="2026-01-10T09:00Z")
    assert shelf.flush() and shelf.recaller.job.owed() == 0
    assert [text[:4] for text in embeddings.documents] == ["2025"] * 10 + ["2026"] + ["2024"] * 10 + ["2023"] * 10


def test_a_repeated_text_is_embedded_once_for_each_user(db):
    shelf = Shelf(db, embeddings := Topics())
    first, *_ = shelf.scatter(*["my puppy"] * 25, "a train")
    assert shelf.flush() and sorted(embeddings.documents) == ["a train", "my puppy"]
    shelf.erase(first)
    restarted = Shelf(db, embeddings := Topics())
    restarted.say("a train", thread="later")
    restarted.say("my puppy", user="bob")
    assert restarted.flush() and embeddings.documents == ["my puppy"]
    later = db.value("SELECT key FROM threads WHERE thread_id = 'mei/later'")
    assert restarted.found("railway", thread=later) == ["a train"]
    assert db.value("SELECT count(*) FROM vectors") == 27


def test_two_texts_with_one_digest_keep_their_own_vectors(db):
    shelf = Shelf(db, embeddings := Topics())
    for text in ("my puppy", "a train"):
        shelf.scatter(text)
        db.query("UPDATE passages SET digest = 1")
        shelf.flush()
    assert embeddings.documents == ["my puppy", "a train"]


def test_a_model_that_changes_size_under_one_name_falls_back_to_keywords(db, caplog):
    shelf = Shelf(db, embeddings := Topics())
    shelf.scatter("my puppy", "a train")
    shelf.flush()
    assert shelf.found("dog") == ["my puppy"]
    embeddings.vector = lambda text: [1.0, 2.0]
    assert shelf.found("puppy") == Shelf(db, embeddings).found("puppy") == ["my puppy"]
    assert "size of its vectors" in caplog.text


def test_what_is_erased_while_it_is_being_embedded_leaves_no_vector(db):
    shelf = Shelf(db, embeddings := Topics())
    secret, _ = shelf.scatter("my puppy", "a train")
    embeddings.embed_documents = lambda texts: shelf.erase(secret) or Topics().embed_documents(texts)
    assert shelf.flush()
    assert db.value("SELECT count(*) FROM vectors") == 1
    assert shelf.found("railway")[0] == "a train"


class Remote:
    """A vector index outside the database."""

    name, nbytes, down = "remote", 0, False

    def __init__(self):
        self.vectors = {}

    def add(self, partition, space, passages, vectors):
        self.vectors |= zip(passages, vectors, strict=True)

    def get(self, partition, space, passages):
        return {key: self.vectors[key] for key in passages}

    def delete(self, partition, passages):
        self.vectors = {key: vector for key, vector in self.vectors.items() if passages and key not in passages}

    def searcher(self, partition, space):
        return self

    def nearest(self, query, limit, within):
        if self.down:
            raise ConnectionError("down")
        keys = sorted(self.vectors, key=lambda key: -self.vectors[key] @ query)[:limit]
        return np.array(keys), np.array([self.vectors[key] @ query for key in keys])


def test_another_vector_index_is_filled_searched_and_erased_from(db):
    local, shelf = Shelf(db, Topics()), Shelf(db, Topics(), vectors=(remote := Remote()))
    puppy, *_ = local.scatter("my puppy", "a train", "a doctor")
    assert local.flush() and shelf.flush()
    assert shelf.found("dog") == local.found("dog") == ["my puppy"]
    remote.down = True
    assert shelf.found("train") == ["a train"]
    shelf.erase(puppy)
    assert len(remote.vectors) == db.value("SELECT count(*) FROM vectors") == 2


def test_a_space_is_named_by_model_and_size_and_holds_no_key():
    def space(**options):
        return embedder_for(OpenAIEmbeddings(api_key="secret", **options)).space

    assert space(model="a") == default_embedder(Settings(embedding_api_key="other", embedding_model="a")).space
    assert len({space(model="a"), space(model="b"), space(model="a", dimensions=64)}) == 3


def test_misuse_is_named():
    with pytest.raises(UsageError, match="LangChain Embeddings"):
        embedder_for("text-embedding-3-small")
    with pytest.raises(UsageError, match="needs EMBEDDING_MODEL"):
        default_embedder(Settings(embedding_base_url="http://127.0.0.1:11434/v1"))
    with pytest.raises(UsageError, match="OPENAI_API_KEY"):
        default_embedder(Settings(embedding_model="text-embedding-3-small"))
