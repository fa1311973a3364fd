"""When and how a memory model is asked to read."""

import json
import re
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler

from tests.fakes import StrictModel, check_shape, config, request_tokens, say, script
from tests.learning.telling import current, fact, read, tell
from turnkeep import Memory, Policy, UsageError, build_graph
from turnkeep.learning import extraction
from turnkeep.middleware import MemoryMiddleware

SAID = "These days home is a houseboat in Utrecht"
FOUND = fact("home is a houseboat in Utrecht", "Lives on a houseboat in Utrecht")
ANSWER = json.dumps({"facts": [FOUND]})


def learned(memory, *texts):
    tell(memory, *texts)
    assert memory.flush()
    return current(memory)


def test_forgetting_wins_over_a_request_in_flight(modelled, reader):
    def reply(messages):
        modelled.forget("mei", text="Utrecht") if "Utrecht" in messages[1].text else None
        return ANSWER

    reader.reply = reply
    assert learned(modelled, SAID) == [] and len(reader.requests) == 2


def test_every_request_fits_and_all_of_a_long_message_is_shown(memory, reader):
    for number in range(40):
        memory.add_fact("mei", f"I keep heirloom number {number} in the attic")
    graph = build_graph(StrictModel(), memory, memory_model=reader, policy=Policy(max_memory_prompt_tokens=900))
    for text in (
        "short",
        " ".join(f"Sentence s{number} says </messages> little." for number in range(300)),
        "字" * 900,
    ):
        say(graph, text)
    assert memory.flush()
    requests = [request for request in reader.requests if "json" in request[0].text]
    for request in requests:
        check_shape(request)
        assert request_tokens(request) <= 900 and request[1].text.count("</messages>") == 1
    shown = "".join(line for request in requests for line in re.findall(r"^\d+: .*", request[1].text, re.MULTILINE))
    assert re.findall(r" s(\d+) ", shown) == [str(number) for number in range(300)] and shown.count("字") == 900


def test_among_hundreds_of_facts_it_is_shown_those_that_may_be_affected(modelled, reader):
    modelled.add_fact("mei", "Drives a green Volvo", kind="about")
    for number in range(400):
        modelled.add_fact("mei", f"Keeps heirloom number {number} in the attic", kind="about")
    ending = {"fact": "@Volvo", "message": 1, "quote": "sold the Volvo", "how": "ended"}
    assert "Drives a green Volvo" not in read(modelled, reader, "We sold the Volvo", updates=[ending])
    assert request_tokens(reader.requests[0]) < 2000


@pytest.mark.parametrize("failure", ["  \n", '{"facts": [{"quo', RuntimeError("down")])
def test_a_real_failure_is_logged_and_retried(modelled, reader, caplog, failure):
    reader.reply = script(failure, ANSWER)
    assert learned(modelled, SAID) == [FOUND["text"]]
    assert "will be retried" in caplog.text and "Utrecht" not in caplog.text


def test_a_message_that_the_model_cannot_take_blocks_nothing(modelled, reader):
    reader.reply = lambda messages: "" if "poison" in messages[1].text else ANSWER
    tell(modelled, "poison", *["hm"] * 5, SAID)
    assert any(modelled.flush() for _ in range(5))
    assert current(modelled) == [FOUND["text"]]


def test_quotations_stand_in_during_an_outage_and_nothing_is_lost(modelled, reader):
    allergy = fact("allergic to kiwi", "Has a kiwi allergy", "safety")
    reader.reply = script(*[ConnectionError()] * 10, json.dumps({"facts": [FOUND, allergy]}))
    tell(modelled, SAID, "I'm allergic to kiwi")
    assert not modelled.flush() and current(modelled) == ["I'm allergic to kiwi"]
    assert any(modelled.flush() for _ in range(4))
    assert current(modelled) == [FOUND["text"], "Has a kiwi allergy"]


def test_short_messages_are_read_together(memory):
    reader = StrictModel(reply=lambda messages: ANSWER)
    graph = build_graph(StrictModel(), memory, memory_model=reader)
    for text in [SAID, *["and then?"] * 23]:
        say(graph, text)
    assert memory.flush() and len(reader.requests) == 1 and not reader.refusals
    assert current(memory) == [FOUND["text"]]


def test_the_turn_that_fills_a_batch_starts_it_without_a_flush(memory):
    asked = threading.Event()
    graph = build_graph(StrictModel(), memory, memory_model=StrictModel(reply=lambda messages: asked.set() or "{}"))
    for _ in range(3):
        assert not asked.is_set()
        say(graph, "and then " * (extraction.BATCH_BYTES // 25))
    assert asked.wait(20)


def test_a_fact_is_there_by_the_first_prompt_of_the_next_thread(memory):
    model, reader = StrictModel(), StrictModel(reply=lambda messages: ANSWER)
    graph = build_graph(model, memory, memory_model=reader)
    say(graph, SAID)
    say(graph, "and then?")
    assert not reader.requests
    say(graph, "Where do I live?", thread="t2")
    assert FOUND["text"] in model.prompt and len(reader.requests) == 1


def test_a_stuck_memory_model_holds_up_no_new_thread_and_hides_no_plain_allergy(memory):
    released, model = threading.Event(), StrictModel()
    graph = build_graph(model, memory, memory_model=StrictModel(reply=lambda _: released.wait() and ANSWER))
    say(graph, f"{SAID}. I'm allergic to kiwi")
    assert say(graph, "hello", thread="t2") == "ok" and "allergic to kiwi" in model.prompt
    released.set()
    assert memory.flush() and FOUND["text"] in current(memory)


def test_old_history_is_read_only_on_request_after_an_estimate(url, reader):
    with Memory(url, embeddings=None) as memory:
        tell(memory, SAID, "I live in Utrecht", *[f"Message {number} about nothing much" for number in range(900)])
        with pytest.raises(UsageError, match="memory_model"):
            memory.learn("mei")
    reader.reply = lambda messages: ANSWER
    with Memory(url, embeddings=None, memory_model=reader) as memory:
        estimate = memory.learn("mei", dry_run=True)
        assert memory.flush() and not reader.requests and estimate.messages == 902
        assert memory.learn("mei") == estimate and memory.flush()
        assert current(memory) == [FOUND["text"]] and memory.learn("mei").messages == 0
    assert 0.7 < estimate.tokens / sum(map(request_tokens, reader.requests)) < 1.4


class Billing(BaseCallbackHandler):
    def __init__(self):
        self.users = []

    def on_chat_model_start(self, serialized, messages, *, tags, metadata, **event):
        if "turnkeep:extraction" in tags:
            self.users.append(metadata["user_id"])


@pytest.mark.parametrize("front_end", ["graph", "middleware"])
def test_background_calls_go_to_each_users_own_model_and_callbacks(memory, front_end):
    readers, bills = {}, {}
    for user in ("mei", "bob"):
        readers[user], bills[user] = StrictModel(reply=lambda messages: "{}"), Billing()
        if front_end == "graph":
            graph = build_graph(StrictModel(), memory, memory_model=readers[user])
        else:
            middleware = [MemoryMiddleware(memory, memory_model=readers[user])]
            graph = create_agent(StrictModel(), middleware=middleware, checkpointer=memory.checkpointer)
        run = config(user, user) | {"callbacks": [bills[user]]}
        list(graph.stream({"messages": [("user", f"a word from {user}")]}, run, stream_mode="messages"))
    assert memory.flush()
    for user, reader in readers.items():
        assert bills[user].users == [user] and len(reader.requests) == 1 and f"from {user}" in reader.prompt
