import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.recall.shelf import Shelf, Topics
from turnkeep.recall import index, index_cache, postings
from turnkeep.stores.passages import Passages


def test_scores_do_not_depend_on_the_caches_history(db, monkeypatch):
    monkeypatch.setattr(postings, "_TAIL", 16)
    monkeypatch.setattr(index, "_AT_ONCE", 20)
    chance, writer, reader, rows = random.Random(1), Shelf(db, Topics()), Shelf(db, Topics()), []
    words = ["dog", "train", "doctor", "tulip", "花生", "garden", "Oslo", "piano.", "yesterday", "you?"]

    def text():
        return " ".join(chance.choices(words, k=chance.choice([1, 3, 6, 150])))

    for _ in range(150):
        thread, action = chance.choice("abc"), chance.random()
        if action < 0.6 or not rows:
            rows += writer.say(text(), thread=thread, role=chance.choice(["user", "assistant"]))
        elif action < 0.85:
            writer.summarise(chance.choice([text(), text(), ""]), thread)
        else:
            writer.erase(row := rows.pop(chance.randrange(len(rows))))
            if chance.random() < 0.5:
                reader.recall("dog")
                writer.recaller.index_messages(writer.partition(), [row])
        if chance.random() < 0.7:
            writer.flush()
        query = " ".join(chance.sample(words, 2))
        warm, cold = reader.recall(query), Shelf(db, Topics()).recall(query)
        assert warm.text == cold.text
        assert [round(hit.score, 3) for hit in warm.hits] == [round(hit.score, 3) for hit in cold.hits]


def test_turns_and_summaries_read_only_what_is_new(shelf, monkeypatch):
    shelf.say(*(f"tulip {number}" for number in range(50)))
    shelf.recall("tulip")
    read, after = [], Passages.after
    monkeypatch.setattr(Passages, "after", lambda *args: read.extend(rows := after(*args)) or rows)
    for summary in ("about roses", "about ferns"):
        shelf.say("one more")
        shelf.summarise(summary)
        assert shelf.found("roses ferns")[0] == summary
    shelf.summarise("")
    assert shelf.found("roses ferns") == []
    assert len(read) == 5


def test_an_erasure_elsewhere_is_seen_at_once(db):
    here, elsewhere = Shelf(db), Shelf(db)
    secret, _ = here.say("the code is 7421", "noted")
    assert here.found("code")
    elsewhere.erase(secret)
    assert here.found("code") == []


def test_dropping_leaves_no_rows_in_any_space(db):
    shelf, other_model = Shelf(db, Topics()), Shelf(db, Topics("another"))
    (first, _), (third,) = shelf.say("one dog", "two dogs"), shelf.say("three dogs", thread="other")
    shelf.summarise("dogs", thread="other")
    assert shelf.flush() and other_model.flush()

    def left():
        return [db.value(f"SELECT count(*) FROM {table}") for table in ("passages", "vectors", "embedded")]

    assert left() == [4, 8, 2]
    Shelf(db).erase(first)
    assert left() == [3, 6, 2]
    shelf.recaller.drop_thread(shelf.partition(), third.thread)
    assert left() == [1, 2, 2]
    shelf.recaller.drop_partition(shelf.partition())
    assert left() == [0, 0, 0]


def test_the_cache_is_bounded(shelf, monkeypatch):
    monkeypatch.setattr(index_cache, "MAX_BYTES", 50_000)
    for number in range(20):
        shelf.say(f"tulip {number}", user=str(number))
        assert shelf.found("tulip", user=str(number)) == [f"tulip {number}"]
        assert 0 < shelf.recaller._cache.nbytes <= 50_000
    assert shelf.found("tulip", user="0") == ["tulip 0"]


def test_threads_may_write_erase_and_recall_together(shelf):
    def work(worker):
        for number in range(15):
            (row,) = shelf.say(text := f"code w{worker}n{number}", thread=str(worker))
            assert text in shelf.found(text)
            if number % 4 == 0:
                shelf.erase(row)
                assert text not in shelf.found(text)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_passages_of_an_older_version_are_indexed_again_even_if_interrupted(db, monkeypatch):
    Shelf(db).scatter("我的護照快過期了", *(f"note {number}" for number in range(1500)), "護照在抽屜裡")
    db.query("UPDATE passages SET version = 0, terms = ?", b"")
    update = Passages.update

    def update_once(*arguments):
        monkeypatch.setattr(Passages, "update", lambda *_: 1 / 0)
        update(*arguments)

    monkeypatch.setattr(Passages, "update", update_once)
    with pytest.raises(ZeroDivisionError):
        Shelf(db).recall("护照")
    assert 0 < db.value("SELECT count(*) FROM passages WHERE version = 0") < 1500
    monkeypatch.undo()
    assert sorted(Shelf(db).found("护照")) == ["我的護照快過期了", "護照在抽屜裡"]
    assert db.value("SELECT count(*) FROM passages WHERE version = 0") == 0
