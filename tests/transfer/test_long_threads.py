"""A long thread is stored at once and indexed in steps."""

import pytest

from tests.transfer.samples import chat, exported, texts_of
from turnkeep.archive import late_indexing
from turnkeep.archive.late_indexing import LateIndexing
from turnkeep.memory import services_of
from turnkeep.transfer import run

CHAT = [
    {"role": "system", "content": "Be brief", "id": "system", "created_at": "2024-03-14"},
    *chat(
        "I live in Suzhou", "Noted", "the code is 775533 for the gate", "Noted", "我对花生过敏", created_at="2024-03-15"
    ),
]


@pytest.fixture
def every_thread_is_long(monkeypatch):
    monkeypatch.setattr(run, "_LONG_THREAD_BYTES", 0)
    for name, value in {"_STEP_SECONDS": -1, "_PAUSE_SECONDS": 0, "_BATCH_ROWS": 2}.items():
        monkeypatch.setattr(late_indexing, name, value)


@pytest.fixture
def interrupted(load, monkeypatch, every_thread_is_long):
    step = LateIndexing.step

    def step_and_stop(self, owner):
        step(self, owner)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LateIndexing, "step", step_and_stop)
        load(CHAT)


def passages(memory):
    """How many there are of messages, and how many of facts."""
    return tuple(services_of(memory).db.query("SELECT count(*) - count(fact), count(fact) FROM passages")[0])


def test_the_result_is_that_of_a_short_thread(memory, load, request, tmp_path):
    def result():
        load(CHAT)
        found = exported(memory, tmp_path / "out"), memory.recall("mei", "花生 gate", max_tokens=300).text
        memory.forget("mei", everything=True)
        return found

    short = result()
    request.getfixturevalue("every_thread_is_long")
    assert result() == short


def test_an_interruption_leaves_the_thread_whole_and_the_next_import_finishes(memory, load, interrupted):
    assert (len(texts_of(memory)[0]), passages(memory)) == (6, (2, 1))
    memory.forget("mei", text="775533")
    assert load(CHAT).added == 0
    assert passages(memory) == (5, 2)
    assert len(memory.facts("mei")) == 2
    assert "775533" not in memory.recall("mei", "gate code 775533", max_tokens=300).text


def test_nothing_is_indexed_of_a_thread_forgotten_meanwhile(memory, load, interrupted):
    memory.forget("mei", thread_id=memory.threads("mei")[0].id)
    load("[]")
    assert (passages(memory), memory.facts("mei")) == ((0, 0), [])
    assert services_of(memory).late_indexing.waiting(None) == []
