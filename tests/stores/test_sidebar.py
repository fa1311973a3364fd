"""What a chat sidebar needs: pages of threads and messages, titles and metadata."""

import random
from datetime import UTC, datetime

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage

from tests.fakes import StrictModel, bytes_of, config, say, texts
from turnkeep import Memory, OwnershipError, UsageError, build_graph
from turnkeep.memory import services_of


def ids(items):
    return [item.id for item in items]


def dated(text, day):
    return HumanMessage(text, additional_kwargs={"created_at": f"2026-03-{day:02}T09:00:00"})


def numbered(size):
    return [{"id": f"m{number}", "role": "user", "content": f"line {number}"} for number in range(size)]


@pytest.mark.parametrize("limit", [1, 3, 7, 10**30])
def test_pages_of_threads_give_each_once_even_where_times_tie(memory, limit):
    for name, day in zip("abcdefg", (3, 1, 2, 2, 2, 9, 1), strict=True):
        memory.add("mei", name, [dated("hello", day)])
    memory.add("other", "theirs", [dated("hello", 2)])
    listed = page = memory.threads("mei", limit=limit)
    while page:
        assert len(page) <= limit
        listed = listed + (page := memory.threads("mei", limit=limit, before=page[-1].id))
    assert listed == memory.threads("mei") and ids(listed) == list("faedcgb")
    assert ids(memory.threads("mei", before="d")) == list("cgb")


@pytest.mark.parametrize("limit", [1, 3, 7, 10**30])
def test_pages_of_messages_go_back_from_the_latest(memory, limit):
    memory.add("mei", "t1", numbered(7))
    read = page = memory.history("mei", "t1", limit=limit)
    while page:
        assert len(page) <= limit
        read = (page := memory.history("mei", "t1", limit=limit, before=page[0].id)) + read
    assert read == memory.history("mei", "t1") and len(read) == 7
    assert ids(memory.history("mei", "t1", before="m2")) == ["m0", "m1"]


def test_a_page_is_full_after_forgetting_and_a_forgotten_message_keeps_its_place(memory):
    for name in "abc":
        memory.add("mei", name, numbered(5 if name == "a" else 1))
    memory.forget("mei", thread_id="b", message_id="m0")
    assert ids(memory.threads("mei", limit=2)) == ["c", "a"]
    for gone in ("m2", "m4"):
        memory.forget("mei", message_id=gone)
    assert ids(memory.history("mei", "a", limit=2, before="m4")) == ["m1", "m3"]


def test_a_bad_page_is_refused_with_the_cure(memory):
    memory.add("mei", "t1", numbered(2))
    memory.add("other", "theirs", [{"id": "secret", "role": "user", "content": "hello"}])
    for read in (lambda **page: memory.threads("mei", **page), lambda **page: memory.history("mei", "t1", **page)):
        for limit in (0, -1, "5", 2.0, True):
            with pytest.raises(UsageError, match="limit must be an integer of at least 1"):
                read(limit=limit)
        for before in ("", "secret", datetime.now(UTC)):
            with pytest.raises(UsageError, match="before"):
                read(before=before)
    with pytest.raises(OwnershipError):
        memory.threads("mei", before="theirs")


def test_the_count_follows_turns_edits_removals_forks_and_forgetting(memory):
    graph, chance = build_graph(StrictModel(), memory, memory_model=None), random.Random(7)

    def held():
        return chance.choice(graph.get_state(config()).values["messages"]).id

    def fork():
        earlier = chance.choice([state for state in graph.get_state_history(config()) if not state.next])
        graph.invoke({"messages": [("user", "instead")]}, config(**earlier.config["configurable"]))

    steps = [
        lambda: memory.add("mei", "t1", numbered(chance.randrange(5))),
        lambda: graph.update_state(config(), {"messages": [HumanMessage("edited", id=held())]}),
        lambda: graph.update_state(config(), {"messages": [RemoveMessage(held())]}),
        lambda: memory.forget("mei", message_id=held()),
        lambda: memory.forget("mei", text="hello"),
        fork,
    ]
    for step in chance.sample(steps * 2, 12):
        for act in (lambda: say(graph, "hello there"), step):
            act()
            assert memory.threads("mei")[0].message_count == len(memory.history("mei", "t1"))


def test_a_page_does_no_more_work_in_a_longer_history(path):
    def steps_of_sqlite(memory):
        steps = []
        with services_of(memory).db.session():
            connection = services_of(memory).db.saver().conn
            connection.set_progress_handler(lambda: steps.append(1), 1)
            memory.threads("mei", limit=5, before="t20")
            memory.history("mei", "t19", limit=5, before="m30")
            connection.set_progress_handler(None, 1)
        return len(steps)

    with Memory(path, embeddings=None) as memory:
        for number in range(21):
            memory.add("mei", f"t{number}", numbered(40 if number >= 15 else 1))
        steps_of_sqlite(memory)  # prepares the statements
        short = steps_of_sqlite(memory)
        for number in range(15, 21):
            memory.add("mei", f"t{number}", numbered(400))
        for number in range(200):
            memory.add("mei", f"other{number}", [dated("hello", 1)] if number % 2 else numbered(1))
        assert 0 < steps_of_sqlite(memory) <= short * 1.1


def test_a_title_and_metadata_are_set_apart_and_do_not_reorder_the_list(memory):
    memory.add("mei", "a", [("system", "Be brief."), ("user", "Where  is\nmy parcel?")])
    memory.add("mei", "b", [("assistant", "Your parcel has shipped.")])
    second, first = memory.threads("mei")
    assert (first.title, first.metadata, second.title) == ("Where is my parcel?", {}, "")
    metadata = {"pinned": True, "订单": {"id": 2**63 + 1, "tags": ["a\0b", None]}}
    memory.update_thread("mei", "a", metadata=metadata)
    renamed = memory.update_thread("mei", "a", title=" 包裹 ")
    assert (renamed.title, renamed.metadata, renamed.updated_at) == ("包裹", metadata, first.updated_at)
    assert memory.threads("mei") == [second, renamed] and len({second, renamed}) == 2
    assert memory.update_thread("mei", "a", metadata={"new": 1}).metadata == {"new": 1}
    assert memory.update_thread("mei", "a", title="", metadata={}) == first == memory.update_thread("mei", "a")


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"title": 5}, "must be a string"),
        ({"title": "x" * 201}, "limit is 200: shorten"),
        ({"metadata": '{"a": 1}'}, "must be a dict"),
        ({"metadata": {"at": datetime(2026, 1, 1)}}, "convert that value"),
        ({"metadata": {"a": float("nan")}}, "convert that value"),
        ({"metadata": {"a": [{1: "b"}]}}, "key that is not a string"),
        ({"metadata": {"a": "x" * 16_000}}, "limit is 16,000"),
        ({"metadata": nested(21)}, "flatten"),
    ],
)
def test_a_bad_field_is_refused_and_the_other_is_not_written(memory, fields, cure):
    memory.add("mei", "t1", numbered(1))
    before = memory.update_thread("mei", "t1", title="字" * 200, metadata=nested(20))
    with pytest.raises(UsageError, match=cure):
        memory.update_thread("mei", "t1", **{"title": "new", "metadata": {"new": 1}, **fields})
    assert memory.threads("mei") == [before]


def test_only_the_users_own_existing_thread_is_updated(memory):
    memory.add("other", "theirs", numbered(1))
    with pytest.raises(OwnershipError):
        memory.update_thread("mei", "theirs", title="mine")
    with pytest.raises(UsageError, match="add a message to it first"):
        memory.update_thread("mei", "unborn", title="mine")
    memory.add("other", "unborn", numbered(1))
    assert [thread.title for thread in memory.threads("other")] == ["line 0", "line 0"]


@pytest.mark.parametrize("target", [{"text": "zx4417"}, {"thread_id": "t1"}, {"everything": True}])
def test_forgetting_reaches_titles_and_metadata(path, target):
    with Memory(path, embeddings=None) as memory:
        memory.add("mei", "t1", numbered(1))
        metadata = {"note": ["the locker code is zx4417"], "zx4417": True, "pinned": True}
        before = memory.update_thread("mei", "t1", title="Locker zx4417", metadata=metadata)
        assert memory.forget("mei", **target, dry_run=True) and memory.threads("mei") == [before]
        assert memory.forget("mei", **target)
        assert b"zx4417" not in bytes_of(path)
        if "text" in target:
            (thread,) = memory.threads("mei")
            assert (thread.title, thread.metadata["pinned"]) == ("Locker […]", True)
            assert texts(memory.history("mei", "t1")) == ["line 0"]
