"""Facts in traditional script, as format 1 stored them."""

import sqlite3
from contextlib import closing

import pytest

from tests.fakes import say
from tests.learning.telling import current, tell
from turnkeep import Memory, build_graph
from turnkeep.learning.facts import normalised
from turnkeep.stores.facts import digest

STORED = ["我住在杭州", "我對芒果過敏", "我現在住在廣州", "我的護照在抽屜裡"]


@pytest.fixture
def released(tmp_path):
    """Format 1 found no slot in these, and its search terms match none of today's."""
    path = tmp_path / "old.db"
    with Memory(path, embeddings=None) as memory:
        ids = [memory.add_fact("mei", text).id for text in (STORED[0], "one", "two", "three")]
    with closing(sqlite3.connect(path)) as db, db:
        for fact_id, text in zip(ids[1:], STORED[1:], strict=True):
            sql = "UPDATE statements SET text = ?, quote = ?, slot = ?, source = '' WHERE fact_id = ?"
            db.execute(sql, (text, text, digest(normalised(text)), fact_id))
    with Memory(path, embeddings=None) as memory:
        yield memory


def test_they_are_found_in_either_script_and_stay_as_they_were(released):
    before = released.facts("mei", history=True)
    for question in ("护照在哪？", "護照在哪？"):
        assert STORED[3] in say(build_graph(None, released), question)
    assert released.facts("mei", history=True) == before


def test_later_statements_end_them(released):
    tell(released, "我對芒果不過敏了", "我搬到成都了")
    assert current(released) == [STORED[3], "我對芒果不過敏了", "我搬到成都了"]


def test_an_export_of_them_is_upgraded_and_restores_once(released, memory, tmp_path):
    released.export("mei", tmp_path / "mei.jsonl")
    for each in (released, memory):
        each.import_file("mei", tmp_path / "mei.jsonl")
        assert current(each) == STORED
        tell(each, "我搬到成都了")
        assert STORED[2] not in current(each)
