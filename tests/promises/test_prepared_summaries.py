"""A summary is written in the background before its cut, so that no reply waits for it."""

import asyncio
import re
import threading
from random import Random

import pytest
from langchain_core.messages import HumanMessage

from tests.fakes import StrictModel, bytes_of, config, say, summarising, text_in
from turnkeep import Memory, Policy, build_graph

SMALL = Policy(max_prompt_tokens=1200, recall=False, learn=False)


@summarising
def summarise(messages):
    """Keeps the start of what is new, and says so in words of its own."""
    said = re.search("<messages>(.*)</messages>", messages[-1].text, re.DOTALL)[1].split()
    return "Gist: " + " ".join(said[:24])


class Summariser(StrictModel):
    """Counts the calls that a turn had to make itself."""

    in_turns: int = 0

    def __init__(self, reply=summarise):
        super().__init__(reply=reply)

    def _generate(self, *args, **options):
        self.in_turns += not (threading.current_thread().name == "turnkeep-summary" or FLUSHING.is_set())
        return super()._generate(*args, **options)

    @property
    def boxes(self):
        new = (re.search("<messages>.*", text_in(request), re.DOTALL)[0] for request in self.requests)
        return [int(number) for text in new for number in re.findall(r"Box (\d+) holds", text)]


FLUSHING = threading.Event()


def chat(agent, memory, numbers, *, filler=lambda: 70):
    """The user is slower than the summariser."""
    for number in numbers:
        say(agent, f"Box {number} holds a key. " + "filler " * filler())
        FLUSHING.set()
        memory.flush()
        FLUSHING.clear()


def chat_until_prepared(agent, memory, summariser):
    """Returns the number of the next box."""
    for number in range(1, 60):
        chat(agent, memory, [number])
        if summariser.requests:
            return number + 1
    raise AssertionError("no summary was asked for")


@pytest.mark.parametrize("sizes", [{}, {"max_turns": 6}, {"max_messages": 10, "keep_messages": 4}])
def test_no_turn_of_a_steady_chat_summarises_and_each_message_is_read_once(build, path, sizes):
    with Memory(path, embeddings=None) as memory:
        model, summariser = StrictModel(limit=1200), Summariser()
        agent = build(
            model, memory, memory_model=summariser, max_prompt_tokens=1200, learn=False, recall=False, **sizes
        )
        chat(agent, memory, range(25))
        assert len(summariser.requests) >= 2 and summariser.in_turns == 0
        assert summariser.boxes == list(range(len(summariser.boxes)))
        assert "Gist" in model.prompt and not model.refusals


def test_it_costs_no_more_calls_than_summarising_at_each_cut(memory):
    model, summariser, random = StrictModel(), Summariser(), Random(0)
    agent = build_graph(model, memory, policy=SMALL, memory_model=summariser)
    chat(agent, memory, range(60), filler=lambda: random.randint(20, 120))
    first_boxes = [int(request[1].text.split()[1]) for request in model.requests]
    cuts = sorted(set(first_boxes) - {0})
    assert len(cuts) >= 4 and len(summariser.requests) - len(cuts) in (0, 1) and summariser.in_turns == 0
    starts = [int(re.search(r"<messages>.*?Box (\d+)", text_in(each), re.DOTALL)[1]) for each in summariser.requests]
    assert starts[1:] == cuts[: len(starts) - 1]  # each summary ends where the window then starts


def test_a_thread_that_ends_well_before_its_cut_pays_for_no_summary(memory):
    summariser = Summariser()
    agent = build_graph(StrictModel(), memory, policy=Policy(max_turns=20, learn=False), memory_model=summariser)
    chat(agent, memory, range(17))
    assert not summariser.requests
    chat(agent, memory, range(17, 20))
    assert len(summariser.requests) == 1


def test_a_cut_waits_for_the_summary_that_is_being_written_by_another_process(url):
    began, released = threading.Event(), threading.Event()
    slow, other = Summariser(lambda asked: (began.set(), released.wait(30), summarise(asked))[-1]), Summariser()
    policy, model = Policy(max_turns=1, learn=False), StrictModel()
    with Memory(url, embeddings=None) as one, Memory(url, embeddings=None) as two:
        for text in ("Box 0 holds a key.", "Box 1 holds a key."):
            say(build_graph(model, one, policy=policy, memory_model=slow), text)
        assert began.wait(30)
        agent = build_graph(model, two, policy=policy, memory_model=other)
        threading.Timer(0.3, released.set).start()
        say(agent, "Box 2 holds a key.")
        assert "Gist" in model.prompt and slow.boxes == [0] and 0 not in other.boxes


def test_the_cut_summarises_if_the_background_could_not(memory):
    def only_in_turns(messages):
        if threading.current_thread().name == "turnkeep-summary" or FLUSHING.is_set():
            raise RuntimeError("Error code: 503")
        return summarise(messages)

    model, summariser = StrictModel(), Summariser(only_in_turns)
    chat(build_graph(model, memory, policy=SMALL, memory_model=summariser), memory, range(16))
    assert summariser.in_turns == 1 and "Gist" in model.prompt


def test_a_model_with_only_an_async_form_is_asked_in_the_background(path):
    class AsyncOnly(StrictModel):
        def _generate(self, messages, **options):
            raise NotImplementedError

        async def _agenerate(self, messages, **options):
            return StrictModel._generate(self, messages)

    with Memory(path, embeddings=None) as memory:
        summariser = AsyncOnly(reply=summarise)
        agent = build_graph(StrictModel(), memory, policy=Policy(max_turns=1, learn=False), memory_model=summariser)
        for text in ("Box 0 holds a key.", "Box 1 holds a key."):
            asyncio.run(agent.ainvoke({"messages": [("user", text)]}, config()))
        assert memory.flush() and len(summariser.requests) == 1


def paraphrasing(messages):
    return summarise(messages).replace("Zanzibar", "SPICE-ISLAND")


@pytest.mark.parametrize("change", ["text", "message", "thread", "everything", "edit"])
@pytest.mark.parametrize("in_flight", [False, True])
def test_forgetting_and_edits_reach_a_prepared_summary(path, change, in_flight):
    def reply(messages):
        if in_flight and len(summariser.requests) == 1:
            make_the_change()
        return paraphrasing(messages)

    def make_the_change():
        if change == "edit":
            agent.update_state(config(), {"messages": [HumanMessage("I went nowhere.", id="trip")]})
        else:
            targets = {"text": "Zanzibar", "message_id": "trip", "thread_id": "t1", "everything": True}
            memory.forget("mei", **{name: value for name, value in targets.items() if name.startswith(change)})

    with Memory(path, embeddings=None) as memory:
        model, summariser = StrictModel(), Summariser(reply)
        agent = build_graph(model, memory, policy=SMALL, memory_model=summariser)
        agent.invoke({"messages": [HumanMessage("I went to Zanzibar.", id="trip")]}, config())
        following = chat_until_prepared(agent, memory, summariser)
        if not in_flight:
            assert b"SPICE-ISLAND" in bytes_of(path) and not memory.threads("mei")[0].summary
            make_the_change()
        if change != "edit":
            assert b"SPICE-ISLAND" not in bytes_of(path)
        chat(agent, memory, range(following, following + 16))
        assert "Gist" in model.prompt
        assert not any("SPICE-ISLAND" in text_in(request) for request in model.requests)
