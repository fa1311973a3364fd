"""Expiry costs what has expired, and every process stops recalling it."""

from datetime import UTC, datetime, timedelta

from turnkeep import Memory
from turnkeep.recall.index import Index


def test_an_expired_thread_leaves_recall_without_a_reload_of_the_index(url, monkeypatch):
    then = (datetime.now(UTC) - timedelta(100)).isoformat()
    with Memory(url, embeddings=None) as reader, Memory(url, embeddings=None, thread_ttl=timedelta(90)) as expirer:
        reader.add("mei", "new", [("user", "A walrus swam past the long pier this morning, they say.")])
        reader.add("mei", "old", [{"role": "user", "content": "The walrus, the walrus!", "created_at": then}])

        def best():
            return [hit.thread_id for hit in reader.recall("mei", "walrus", max_tokens=32).hits]

        assert best() == ["old"]
        loaded, extend = [], Index.extend
        monkeypatch.setattr(Index, "extend", lambda index, rows: loaded.extend(rows) or extend(index, rows))
        assert [thread.id for thread in expirer.threads("mei")] == ["new"]
        assert best() == ["new"] and not loaded
