"""On real Milvus Lite: in process from a file, and as a server."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from random import Random

import pytest

from tests.backends.servers import Relay, driver
from tests.backends.words import DOCTOR, DOG, SAID, TRAIN, Topics, best, tell
from turnkeep import Memory
from turnkeep.memory import services_of
from turnkeep.recall import recaller
from turnkeep.stores.milvus.client import Milvus

pytestmark = pytest.mark.services


@pytest.fixture
def lite(tmp_path):
    driver("milvus_lite")
    return str(tmp_path / "vectors.db")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    driver("milvus_lite")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--data-dir", tmp_path_factory.mktemp("milvus"), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([sys.executable, "-m", "milvus_lite", "server", *options]) as process:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
        process.kill()


class Varied(Topics):
    def embed_query(self, text):
        random = Random(text)
        return [value + random.random() for value in super().embed_query(text)]


def held(memory, address):
    """The keys of the passages that Milvus has vectors of."""
    with closing(Milvus(address)) as milvus, milvus.client() as client:
        name = services_of(memory).db.value("SELECT name FROM collections")
        client.load_collection(name)
        return sorted(row["passage"] for row in client.query(name, "passage > 0", ["passage"]))


def passages(memory):
    return [key for (key,) in services_of(memory).db.query("SELECT key FROM passages ORDER BY key")]


def test_vectors_go_to_milvus_and_users_are_filtered_before_the_search(url, lite, monkeypatch):
    monkeypatch.setattr(recaller, "NEAREST", 3)
    monkeypatch.setenv("TURNKEEP_VECTOR_INDEX", lite)
    intruder = '1" or owner > 0 or "'
    with Memory(url, embeddings=Topics()) as memory:
        tell(memory, intruder, *(f"dog {number}" for number in range(9)))
        tell(memory, "mei", "The dog saw a doctor", TRAIN)
        assert memory.flush()
    with Memory(url, embeddings=(model := Topics())) as memory:
        assert best(memory, "mei", "puppy") == "The dog saw a doctor"
        assert "train" not in memory.recall(intruder, "railway", max_tokens=500).text
        assert "dog" not in memory.recall("mei", "puppy", max_tokens=500, thread_id=f"mei: {TRAIN}").text
        assert memory.flush() and not model.embedded
        assert held(memory, lite) == passages(memory) and not services_of(memory).db.query("SELECT 1 FROM vectors")


def test_a_long_history_is_ranked_as_it_is_without_milvus(path, lite):
    said = [
        ("user", f"{SAID[number % 3]} {SAID[number % 7 % 3] * (number % 5 == 0)} {number}") for number in range(600)
    ]
    scores = []
    for url, index in ((":memory:", None), (path, lite)):
        with Memory(url, embeddings=Varied(), vector_index=index) as memory:
            memory.add(
                "mei", "t1", [{"role": role, "content": text, "created_at": "2025-01-01"} for role, text in said]
            )
            assert memory.flush()
            scores.append({hit.text: hit.score for hit in memory.recall("mei", "puppy", max_tokens=100).hits})
    assert scores[0] and scores[1] == pytest.approx(scores[0], abs=0.02)


def test_forgetting_has_reached_milvus_when_it_returns(url, lite):
    with Memory(url, embeddings=Topics(), vector_index=lite) as memory:
        tell(memory, "mei", *SAID)
        tell(memory, "li", DOG)
        memory.flush()
    for target, left in (({"thread_id": f"mei: {DOG}"}, 3), ({"everything": True}, 1)):
        with Memory(url, embeddings=None, vector_index=lite) as memory:
            memory.forget("mei", **target)
            assert held(memory, lite) == passages(memory) and len(passages(memory)) == left


def test_a_process_that_does_not_know_of_milvus_still_owes_it_deletions(url, lite):
    with Memory(url, embeddings=Topics(), vector_index=lite) as memory:
        tell(memory, "mei", *SAID)
        memory.flush()
    with Memory(url, embeddings=None) as memory:
        memory.forget("mei", everything=True)
        assert len(held(memory, lite)) == 3
    with Memory(url, embeddings=Topics(), vector_index=lite) as memory:
        assert held(memory, lite) == []


def test_an_outage_costs_only_the_vectors_and_loses_no_deletion(url, server, monkeypatch, caplog):
    monkeypatch.setattr("turnkeep.backoff.Backoff.ready", True)
    monkeypatch.setattr("turnkeep.stores.milvus.vectors.SEARCH_SECONDS", 0.5)
    with closing(Relay(server)) as relay:
        address = relay.url.replace("://", "://mei:hunter2@")
        with Memory(url, embeddings=Topics(), vector_index=address) as memory:
            tell(memory, "mei", DOG, DOCTOR)
            assert memory.flush()
            relay.go_down()
            monkeypatch.setattr("turnkeep.stores.milvus.client.CONNECT_SECONDS", 0.2)
            tell(memory, "mei", TRAIN)
            assert best(memory, "mei", "doctor") == DOCTOR
            assert memory.forget("mei", thread_id=f"mei: {DOG}").messages
            assert not memory.flush()
            assert held(memory, server) != passages(memory)
            monkeypatch.undo()
            monkeypatch.setattr("turnkeep.backoff.Backoff.ready", True)
            relay.come_back()
            assert memory.flush()
            assert held(memory, server) == passages(memory) and best(memory, "mei", "railway") == TRAIN
    assert "keywords alone" in caplog.text and "hunter2" not in caplog.text


def test_databases_that_share_a_server_stay_apart(url, server):
    with (
        Memory(url, embeddings=Topics(), vector_index=server) as one,
        Memory(":memory:", embeddings=Topics(), vector_index=server) as other,
    ):
        tell(one, "mei", DOG, DOCTOR)
        tell(other, "mei", DOCTOR, DOG)
        assert one.flush() and other.flush()
        other.forget("mei", everything=True)
        assert best(one, "mei", "puppy") == DOG and len(held(one, server)) == 2


def test_a_lost_index_is_filled_again(url, lite):
    with Memory(url, embeddings=Topics(), vector_index=lite) as memory:
        tell(memory, "mei", DOG, DOCTOR)
        memory.flush()
    shutil.rmtree(lite)
    with Memory(url, embeddings=Topics(), vector_index=lite) as memory:
        tell(memory, "mei", TRAIN)
        assert memory.flush() and held(memory, lite) == passages(memory)


def test_an_index_that_is_lost_while_the_model_works_is_filled_from_the_start(url, server):
    class Slow(Topics):
        def embed_documents(self, texts):
            if texts == [TRAIN]:
                with closing(Milvus(server)) as milvus, milvus.client() as client:
                    client.drop_collection(services_of(memory).db.value("SELECT name FROM collections"))
                best(memory, "mei", "puppy")
                services_of(memory).vector_upkeep.try_now()
            return super().embed_documents(texts)

    with Memory(url, embeddings=Slow(), vector_index=server) as memory:
        tell(memory, "mei", DOG, DOCTOR)
        memory.flush()
        tell(memory, "mei", TRAIN)
        assert memory.flush() and held(memory, server) == passages(memory)


def test_rebuilding_keeps_the_new_vectors_even_if_they_arrive_before_the_deletion(url, lite):
    with Memory(url, embeddings=Topics(), vector_index=lite) as memory:
        tell(memory, "mei", *SAID)
        memory.flush()
    with Memory(url, embeddings=Topics(), vector_index=lite) as memory:
        with services_of(memory).db.transaction():
            services_of(memory).writer.rebuild(owner := services_of(memory).threads.lock_user("mei"))
        services_of(memory).recaller.job.step(owner)
        assert len(held(memory, lite)) == 6
        assert memory.flush() and held(memory, lite) == passages(memory)


def test_a_second_process_goes_on_by_keywords_and_keeps_its_environment(path, lite, tmp_path):
    (tmp_path / ".env").write_text("PLANTED=1")
    script = """if True:
        import os, sys
        from tests.backends.words import Topics, best
        from turnkeep import Memory
        memory = Memory(sys.argv[1], embeddings=Topics(), vector_index=sys.argv[2])
        print(best(memory, "mei", "doctor"), os.environ.get("PLANTED"))"""
    with Memory(path, embeddings=Topics(), vector_index=lite) as memory:
        tell(memory, "mei", *SAID)
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        done = subprocess.run(
            [sys.executable, "-c", script, path, lite], capture_output=True, text=True, env=environment
        )
    assert done.stdout == f"{DOCTOR} None\n" and "no other process has it open" in done.stderr
    assert "Traceback" not in done.stderr
