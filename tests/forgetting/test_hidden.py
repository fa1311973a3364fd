"""A related message stays in `history`, and reaches no model by any road, on any front end."""

import re

import pytest
from langgraph.types import Command, interrupt

from tests.fakes import StrictModel, calling, config, say, script, text_in, texts
from tests.promises.conftest import build, client, host, http, pytest_generate_tests  # noqa: F401
from turnkeep import Memory, search_memory
from turnkeep.history import ChatHistory

SECRET = "zx884213"
SAID = ["Track my reference", "", f"{SECRET} is in the walrus depot", f"Parcel {SECRET} is at the walrus depot."]


def track(parcel: str) -> str:
    """Find a parcel."""
    return f"{parcel} is in the walrus depot"


class Chat:
    """A thread whose call, result and reply repeat a message of another."""

    def __init__(self, memory, build_agent):
        self.memory, self.build, self.model = memory, build_agent, StrictModel()
        memory.add("mei", "source", [{"id": "m", "role": "user", "content": f"The reference is {SECRET}."}])

    def agent(self, *replies, tools=(track,), **options):
        self.model.reply = script(*replies)
        return self.build(self.model, self.memory, tools=[*tools, search_memory(self.memory)], **options)

    def begin(self, **options):
        agent = self.agent(calling("track", {"parcel": SECRET}), SAID[-1], **options)
        say(agent, SAID[0])
        return agent

    def forget(self):
        self.model.requests.clear()
        return self.memory.forget("mei", message_id="m")

    def check(self, said=SAID):
        assert self.model.requests and not self.model.refusals and SECRET not in str(self.model.requests)
        assert texts(self.memory.history("mei", "t1"))[:4] == said


@pytest.fixture
def chat(path, build):  # noqa: F811
    with Memory(path, embeddings=None) as memory:
        yield Chat(memory, build)


def test_by_the_window_recall_or_a_search(chat):
    chat.begin()
    assert len(chat.forget().related) == 3
    for thread in ("t1", "t2"):
        say(chat.agent(calling("search_memory", {"query": "walrus depot parcel"})), "The walrus depot parcel?", thread)
    chat.check()


@pytest.mark.langgraph
def test_by_a_node_that_reads_the_state_or_by_chat_history(chat):
    agent = chat.begin()
    chat.forget()
    assert SECRET not in str(agent.get_state(config()).values) + str(ChatHistory(chat.memory, "mei", "t1").messages)
    say(agent, "Go on")
    chat.check()


@pytest.mark.langgraph
def test_by_read_message(chat):
    chat.begin()
    chat.forget()
    asked = [{"id": message.id} for message in chat.memory.history("mei", "t1")[1:]]
    say(chat.agent(calling("read_message", *asked, {"query": "walrus depot"})), "Read it")
    assert "no message with that id" in chat.model.prompt
    chat.check()


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize("turns_before", [0, 3])
def test_by_a_summary(chat, has_model, turns_before):
    writer = StrictModel(reply=lambda messages: re.sub(r"</?\w+>", "", messages[-1].text)[-600:])
    agent = chat.begin(max_turns=2, learn=False, memory_model=writer if has_model else None)
    for number in range(turns_before):
        say(agent, f"Before {number}")
    chat.memory.flush()
    chat.forget()
    writer.requests.clear()
    for number in range(3):
        say(agent, f"After {number}")
    chat.memory.flush()
    assert SECRET not in str(writer.requests) and bool(writer.requests) == has_model
    chat.check()


@pytest.mark.langgraph
@pytest.mark.parametrize("how", ["fork", "update_state"])
def test_by_an_old_checkpoint(chat, how):
    agent = chat.begin()
    old = agent.get_state(config())
    say(agent, "Thanks")
    chat.forget()
    start = config(**old.config["configurable"])
    if how == "update_state":
        start = config(**agent.update_state(start, {"messages": old.values["messages"]})["configurable"])
    agent.invoke({"messages": [("user", "And now?")]}, start)
    say(agent, "And then?")
    chat.check()


@pytest.mark.langgraph
def test_by_a_resumed_run(chat):
    def confirm() -> str:
        """Ask the user."""
        return interrupt("Sure?")

    chat.begin()
    agent = chat.agent(calling("confirm", {}), tools=[confirm])
    say(agent, "Send it back")
    chat.forget()
    agent.invoke(Command(resume="Yes"), config())
    assert text_in(chat.model.requests[-1]).endswith("Yes")
    chat.check()


@pytest.mark.parametrize("is_transcript", [False, True])
@pytest.mark.parametrize("form", ["ids", "plain", "answers", "stand-ins"])
def test_by_a_resent_transcript(chat, form, is_transcript):
    agent = chat.begin(input_is_transcript=is_transcript)
    sent = chat.memory.history("mei", "t1")
    chat.forget()
    if form != "ids":
        sent = [message.model_copy(update={"id": None}) for message in sent]
    if form in ("answers", "stand-ins"):
        sent = [("user", SAID[0]), ("assistant", SAID[-1] if form == "answers" else "[withheld]")]
    agent.invoke({"messages": [*sent, ("user", "And now?")]}, config())
    assert texts(chat.memory.history("mei", "t1"))[4:] == ["And now?", "ok"]
    chat.check()


def test_by_a_transcript_that_is_stored_again(chat):
    agent = chat.begin()
    chat.forget()
    agent.invoke({"messages": [("user", "Find it"), ("assistant", SAID[-1]), ("user", "And now?")]}, config())
    chat.check()


@pytest.mark.parametrize("has_ids", [False, True])
def test_by_a_branch_that_a_client_brings_back(chat, has_ids):
    agent = chat.begin(input_is_transcript=True)
    sent = chat.memory.history("mei", "t1")
    sent = sent if has_ids else [message.model_copy(update={"id": None}) for message in sent]
    chat.forget()
    say(agent, "Something else")
    agent.invoke({"messages": [*sent, ("user", "And now?")]}, config())
    chat.check()


@pytest.mark.langgraph
def test_by_the_result_of_a_call_that_was_waiting(chat):
    def track(parcel: str) -> str:
        """Find a parcel."""
        interrupt("Sure?")
        return f"{parcel} is in the walrus depot"

    agent = chat.agent(calling("track", {"parcel": SECRET}), tools=[track])
    say(agent, SAID[0])
    chat.forget()
    agent.invoke(Command(resume="Yes"), config())
    assert SECRET not in str(chat.model.requests) and texts(chat.memory.history("mei", "t1")) == [*SAID[:3], "ok"]


@pytest.mark.parametrize("during", [0, 1, 2], ids=["call", "tool", "answer"])
def test_by_a_turn_in_flight(chat, during, request):
    # Over HTTP the answer is then a request of its own, which is shown nothing that it could repeat.
    answer = "Unknown." if "http" in request.node.callspec.params.values() and during < 2 else SAID[-1]

    def at(step, result):
        if step == during:
            chat.forget()
        return result

    def track(parcel: str = "every parcel") -> str:
        """Find a parcel."""
        return at(1, f"{parcel} is in the walrus depot")

    agent = chat.agent(tools=[track])
    chat.model.reply = lambda asked: (
        at(2, answer) if asked[-1].type == "tool" else at(0, calling("track", {"parcel": SECRET}))
    )
    say(agent, SAID[0])
    say(chat.agent(), "The walrus depot parcel?")
    chat.check([*SAID[:3], answer])
