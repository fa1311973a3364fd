"""Background work: side by side, fair, in order, and never held up by one bad item or a failing service."""

import asyncio
import json
import re
import threading
import time
from contextlib import closing
from datetime import timedelta
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from tests.fakes import StrictModel, eventually, say, summarising
from tests.learning.telling import current, tell
from tests.providers.server import Failure, Provider
from tests.recall.shelf import Topics
from turnkeep import Memory, Policy, UsageError, backlog, build_graph
from turnkeep.memory import services_of
from turnkeep.models.failures import retry_after
from turnkeep.turn import turn

AT_ONCE = timedelta(0)


class HttpError(Exception):
    def __init__(self, status, retry_after=None):
        self.response = SimpleNamespace(status_code=status, headers={"retry-after": retry_after})


def lines(messages):
    return re.findall(r"^(\d+): (.*)", messages[-1].text, re.MULTILINE)


def each_a_fact(messages):
    facts = [
        {"message": int(at), "quote": text, "text": f"Said {text}", "kind": "about"} for at, text in lines(messages)
    ]
    return json.dumps({"facts": facts})


def opened(url, reply=each_a_fact, **options):
    return Memory(
        url, memory_model=StrictModel(reply=reply), **{"embeddings": None, "learn_within": AT_ONCE, **options}
    )


@pytest.mark.parametrize("by_flush", [False, True])
def test_users_are_read_side_by_side_up_to_the_stated_number(url, by_flush):
    together, running, most = threading.Barrier(3, timeout=60), [], []

    def reply(messages):
        running.append(1), most.append(len(running))
        if len(most) <= 3:
            together.wait()
        time.sleep(0.02)
        running.pop()
        return each_a_fact(messages)

    users = [f"u{number}" for number in range(9)]
    with opened(url, reply, workers=3, learn_within=timedelta(hours=1) if by_flush else AT_ONCE) as memory:
        for user in users:
            tell(memory, f"hello from {user}", user=user)
        assert memory.flush() if by_flush else eventually(lambda: not memory.stats().backlog)
        assert [current(memory, user) for user in users] == [[f"Said hello from {user}"] for user in users]
    assert max(most) == 3 and len(most) == 9 and not together.broken


def test_a_user_with_many_spaces_has_one_turn_like_anyone_else(url):
    released, read = threading.Event(), []

    def reply(messages):
        read.append(text := lines(messages)[0][1])
        assert "bob" in text or released.wait(60)
        return "{}"

    with opened(url, reply, workers=2) as memory:
        for number in range(6):
            memory.add("mei", f"t{number}", [("user", f"in space {number}")], space=f"s{number}")
        assert eventually(lambda: read)
        tell(memory, "from bob", user="bob")
        assert eventually(lambda: len(read) > 1) and read == ["in space 0", "from bob"]
        released.set()
        assert eventually(lambda: not memory.stats().backlog) and len(read) == 7


def test_a_fact_comes_in_time_though_the_user_never_pauses_and_nobody_flushes(url):
    with opened(url, learn_within=timedelta(seconds=0.3)) as memory:
        tell(memory, "first")
        assert eventually(lambda: tell(memory, "hm") or "Said first" in current(memory), every=0.1, seconds=20)
    with opened(url, learn_within=timedelta(seconds=0.3)) as memory:
        tell(memory, "last", user="bob")
        assert eventually(lambda: current(memory, "bob") == ["Said last"], seconds=30)


def test_an_outage_keeps_a_users_messages_in_order_and_in_one_request(url):
    read = []

    def reply(messages):
        read.append([text for _, text in lines(messages)])
        if len(read) <= 3:
            raise HttpError(503)
        return "{}"

    with opened(url, reply, workers=0) as memory:
        tell(memory, "one", "two")
        assert not memory.flush()
        tell(memory, "three")
        assert memory.flush() and read[3:] == [["one", "two", "three"]]


@pytest.mark.parametrize("by_flush", [False, True])
def test_retry_after_holds_for_every_user(url, by_flush):
    asked = []

    def reply(messages):
        asked.append(time.monotonic())
        if len(asked) == 1:
            raise HttpError(429, "0.7")
        return each_a_fact(messages)

    with opened(url, reply, workers=0 if by_flush else 1) as memory:
        tell(memory, "hello"), tell(memory, "hello", user="bob")
        assert memory.flush() if by_flush else eventually(lambda: not memory.stats().backlog)
        assert current(memory) == current(memory, "bob") == ["Said hello"]
    assert len(asked) == 3 and asked[1] - asked[0] >= 0.7


def test_flush_does_not_wait_out_a_long_retry_after(url, caplog):
    def refuse(messages):
        raise HttpError(429, "900")

    with Memory(url, embeddings=None, memory_model=(model := StrictModel(reply=refuse))) as memory:
        tell(memory, "hello")
        assert not memory.flush() and len(model.requests) == 1 and memory.stats().backlog == 1
    assert "asked for a pause" in caplog.text


def test_flush_does_not_wait_out_one_short_retry_after_after_another(url, monkeypatch):
    def refuse(messages):
        raise HttpError(429, "0.6")

    monkeypatch.setattr(backlog, "FLUSH_PATIENCE_SECONDS", 1.0)
    with Memory(url, embeddings=None, memory_model=(model := StrictModel(reply=refuse)), workers=0) as memory:
        for user in ("mei", "bob", "li"):
            tell(memory, "hello", user=user)
        assert not memory.flush() and len(model.requests) < 9 and memory.stats().backlog == 3


@pytest.mark.parametrize(("status", "asked"), [(400, ["poison", "dog"]), (503, ["poison"])])
def test_a_query_that_is_refused_rests_the_embedding_model_only_in_an_outage(url, status, asked):
    class Choosy(Topics):
        def embed_query(self, text):
            vector = super().embed_query(text)
            if text == "poison":
                raise HttpError(status)
            return vector

    with Memory(url, embeddings=(embeddings := Choosy())) as memory:
        tell(memory, "My puppy is called Bo")
        assert memory.flush()
        for query in ("poison", "dog"):
            memory.recall("mei", query, max_tokens=200)
    assert embeddings.queries == asked


def test_retry_after_may_be_a_date_or_nonsense():
    assert 50 < retry_after(HttpError(429, formatdate(time.time() + 90, usegmt=True))) <= 90
    assert [retry_after(HttpError(429, value)) for value in ("soon", "-5", "nan", None, "1e9")] == [0, 0, 0, 0, 3600]


@pytest.mark.parametrize("status", [400, 500])
def test_a_message_that_always_fails_is_set_aside_and_can_be_read_later(url, status, caplog):
    fails = [True]

    def reply(messages):
        if fails and "poison" in messages[-1].text:
            raise HttpError(status)
        return each_a_fact(messages)

    with opened(url, reply, workers=0) as memory:
        tell(memory, "one", "poison", "two", "three", "four")
        assert any(memory.flush() for _ in range(2))
        assert sorted(current(memory)) == ["Said four", "Said one", "Said three", "Said two"]
        assert (memory.stats().backlog, memory.stats("mei").set_aside) == (0, 1)
        assert "set aside" in caplog.text and "poison" not in caplog.text
        fails.clear()
        assert memory.learn("mei").messages == 1 and memory.flush()
        assert "Said poison" in current(memory) and memory.stats().set_aside == 0


@pytest.mark.parametrize("status", [401, 429, 500, 503])
def test_nothing_is_set_aside_while_everything_fails(url, status):
    def reply(messages):
        raise HttpError(status)

    with opened(url, reply, workers=0) as memory:
        tell(memory, "one", "two")
        assert not any(memory.flush() for _ in range(5))
        assert (memory.stats().backlog, memory.stats().set_aside) == (2, 0)


class Picky(Topics):
    refused, status = "poison", 400

    def embed_documents(self, texts):
        if any(self.refused in text for text in texts):
            raise HttpError(self.status)
        return super().embed_documents(texts)


@pytest.mark.parametrize("status", [400, 500])
def test_a_passage_that_the_embedding_service_refuses_is_skipped(url, status):
    (picky := Picky()).status = status
    with Memory(url, embeddings=picky) as memory:
        tell(memory, "My dog is called Miso", "The poison is under the sink", "I take the train")
        assert memory.flush() and (memory.stats().backlog, memory.stats().set_aside) == (0, 1)
        assert "Miso" in memory.recall("mei", "puppy", max_tokens=200).text
        assert "sink" in memory.recall("mei", "poison", max_tokens=200).text
        memory.forget("mei", thread_id="mei-t")
        assert memory.stats().set_aside == 0


def test_an_embedding_service_that_refuses_everything_has_nothing_set_aside(url):
    (picky := Picky()).refused = ""
    with Memory(url, embeddings=picky, workers=0) as memory:
        tell(memory, "My dog is called Miso")
        assert not memory.flush() and (memory.stats().backlog, memory.stats().set_aside) == (1, 0)


def chat_by_sdk(memory, text, **options):
    with memory.turn("mei", "t", text, policy=Policy(max_turns=1), **options) as one:
        one.add({"role": "assistant", "content": "ok"})


def test_a_summariser_that_is_down_rests_for_every_front_end_and_copy_of_the_model(memory):
    with Provider(answer=lambda body: Failure(503, headers={"Retry-After": "600"})) as provider:
        for number in range(8):
            chat_by_sdk(memory, f"question {number}", memory_model=provider.model(max_retries=0))
        graph = build_graph(StrictModel(), memory, memory_model=provider.model(), policy=Policy(max_turns=1))
        assert say(graph, "and now?", "t") == "ok"
        assert len(provider.requests) == 1 and "question 3" in memory.threads("mei")[0].summary


@pytest.mark.parametrize("is_async", [False, True])
def test_a_summariser_that_stalls_holds_no_turn_past_the_limit(memory, monkeypatch, is_async):
    monkeypatch.setattr(turn, "SECONDS_PER_TURN", 0.2)
    released, answered = threading.Event(), []
    model = StrictModel(reply=summarising(lambda _: answered.append(released.wait(60)) or "They talked of boats."))
    memory.add("mei", "t", [("user", "about kayaks"), ("assistant", "ok")] * 3)

    async def chat():
        async with memory.turn("mei", "t", "next", policy=Policy(max_turns=1), memory_model=model):
            seen = list(answered)
        released.set()  # the loop waits for its own threads
        return seen

    seen = asyncio.run(chat()) if is_async else chat_by_sdk(memory, "next", memory_model=model) or list(answered)
    released.set()
    assert seen == [] and "about kayaks" in memory.threads("mei")[0].summary


def test_a_summariser_that_is_too_slow_for_a_turn_catches_up_in_the_background(memory, monkeypatch):
    monkeypatch.setattr(turn, "SECONDS_PER_TURN", 0.1)
    monkeypatch.setattr("turnkeep.turn.agent.FIRST_REST_SECONDS", 1.0)
    model = StrictModel(reply=summarising(lambda _: time.sleep(0.3) or "They talked of boats."))
    memory.add("mei", "t", [("user", "about kayaks"), ("assistant", "ok")] * 3)
    options = {"policy": Policy(max_turns=2, keep_turns=0, learn=False), "memory_model": model}
    with memory.turn("mei", "t", "next", **options) as first:
        first.add({"role": "assistant", "content": "ok"})
    assert eventually(lambda: len(model.requests) == 2) and memory.flush()
    with memory.turn("mei", "t", "and then?", **options) as second:
        assert "They talked of boats." in second.messages[0]["content"] and len(model.requests) == 2


def test_aadd_leaves_the_event_loop_running_while_the_database_is_busy(path):
    async def chat(memory, other):
        async with memory.turn("mei", "t", "hello") as one:
            with services_of(other).db.transaction():
                adding = asyncio.ensure_future(one.aadd({"role": "assistant", "content": "ok"}))
                await asyncio.sleep(0.2)
                assert not adding.done()
            return await adding

    with Memory(path, embeddings=None) as memory, Memory(path, embeddings=None) as other:
        assert asyncio.run(chat(memory, other)) == [memory.history("mei", "t")[-1].id]


def test_a_slow_look_through_all_users_is_not_repeated_at_once(memory):
    looks = []

    class Slow(backlog.Job):
        name, step = "slow", None

        def waiting(self, partition):
            time.sleep(0.2)
            looks.append(partition)
            return []

    with closing(backlog.Backlog([backlog.Lane([Slow()])], services_of(memory).leases, int)) as work:
        work.sweep = backlog.OCCASIONAL._replace(seconds=0.001)
        work.wake()
        assert eventually(lambda: looks)
        time.sleep(0.5)
    assert looks == [None]


@pytest.mark.parametrize("option", [{"workers": -1}, {"workers": "4"}, {"learn_within": 20}, {"learn_within": None}])
def test_bad_options_are_refused(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        Memory(":memory:", **option)
