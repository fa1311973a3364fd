"""Clients that send their whole transcript, a part of it, or only the new message, and do not say which."""

from itertools import count
from random import Random

import pytest
from langchain_core.messages import HumanMessage

from tests.fakes import StrictModel, calling, script, texts
from tests.promises.over_http import on_the_wire
from tests.server.serving import ask
from tests.talk import broken_transcript, words
from turnkeep import Policy


def numbering():
    """A model whose replies are a1, a2 and so on."""
    numbers = count(1)
    return StrictModel(reply=lambda messages: f"a{next(numbers)}")


def send(client, said, **options):
    """Send texts, of which those that begin with "a" are replies, and return the new reply."""
    messages = [{"role": "assistant" if text[0] == "a" else "user", "content": text} for text in said]
    return ask(client, [{"role": "system", "content": "Be brief."}, *messages], **options).choices[0].message.content


def chat(client, questions, last=0):
    said = []
    for question in questions:
        said += [question, send(client, [*said, question][-last:])]
    return said


def thread(memory):
    return texts(memory.history("mei", "t1"))


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        pytest.param("q1 a1 q2 a2 q3 a3 q4 a4 x", "q1 a1 q2 a2 q3 a3 q4 a4 x", id="whole"),
        pytest.param("q1 a1 q2 a2 q3 a3 q4", "q1 a1 q2 a2 q3 a3 q4", id="regenerated"),
        pytest.param("q1 a1 x", "q1 a1 x", id="edited"),
        pytest.param("q1 a1 q2 another y another z", "q1 a1 q2 another y another z", id="another branch"),
        pytest.param("q1 a1 y a2 q3 a3 q4 a4 x", "q1 a1 y a2 q3 a3 q4 a4 x", id="corrected in place"),
        pytest.param("q1 a0 q2 a2 q3 a3 q4 a4 x", "q1 a0 q2 a2 q3 a3 q4 a4 x", id="first reply changed"),
        pytest.param("x", "q1 a1 q2 a2 q3 a3 q4 a4 x", id="new message alone"),
        pytest.param("q1", "q1 a1 q2 a2 q3 a3 q4 a4 q1", id="first question alone"),
        pytest.param("q4", "q1 a1 q2 a2 q3 a3 q4 a4 q4", id="last question alone"),
        pytest.param("a3 q4 a4 x", "q1 a1 q2 a2 q3 a3 q4 a4 x", id="last few"),
        pytest.param("q3 a3 q4", "q1 a1 q2 a2 q3 a3 q4", id="last few, regenerated"),
        pytest.param("q3 a3 x", "q1 a1 q2 a2 q3 a3 x", id="last few, edited"),
        pytest.param("q1 a1 q4 a4 x", "q1 a1 q2 a2 q3 a3 q4 a4 x", id="middle left out"),
        pytest.param("q1 q4 a4 x", "q1 a1 q2 a2 q3 a3 q4 a4 x", id="first question kept"),
        pytest.param("q1 a1 gist q4 a4 x", "q1 a1 q2 a2 q3 a3 q4 a4 gist q4 a4 x", id="middle summarised"),
        pytest.param("y another x", "q1 a1 q2 a2 q3 a3 q4 a4 y another x", id="nothing in common"),
    ],
)
def test_what_is_sent_gives_the_right_thread(connect, memory, sent, expected):
    client = connect(numbering(), policy=Policy(max_turns=1))
    chat(client, ["q1", "q2", "q3", "q4"])
    send(client, sent.split())
    assert thread(memory) == [*expected.split(), "a5"]


def test_the_first_reply_can_be_regenerated(connect, memory):
    client = connect(model := numbering())
    assert [send(client, ["q1"]) for _ in range(2)] == ["a1", "a2"]
    assert thread(memory) == ["q1", "a2"] and "a1" not in model.prompt


def test_a_fixed_greeting_before_each_question_replaces_no_question(connect, memory):
    client = connect(numbering())
    for question in ("q1", "q1", "q2"):
        send(client, ["at your service", question])
    assert [text for text in thread(memory) if text != "at your service"] == ["q1", "a2", "q2", "a3"]


def test_a_client_can_say_what_it_sends(connect, memory):
    client = connect(numbering())
    for said in (["q1"], ["q1"], ["q1", "a1", "x"]):
        send(client, said, headers={"X-Transcript": "false"})
    assert thread(memory) == ["q1", "a1", "q1", "a2", "x", "a3"]
    send(client, ["y"], headers={"X-Transcript": "true"})
    assert thread(memory) == ["y", "a4"]


@pytest.mark.parametrize("last", [0, 2, 3, 5])
def test_exchanges_that_are_all_alike_are_all_kept(connect, memory, last):
    said = chat(connect(StrictModel(reply=lambda _: "all right")), ["yes"] * 6, last)
    assert thread(memory) == said


def test_a_transcript_does_not_bring_back_what_was_forgotten(connect, memory):
    client = connect(model := numbering())
    said = chat(client, ["Hello", "My code is zx884213", "Go on"])
    memory.forget("mei", text="zx884213")
    said += ["Well?", send(client, [*said, "Well?"])]
    send(client, [*said[:4], "Edited"])
    assert thread(memory) == ["Hello", "a1", "My code is […]", "a2", "Edited", "a5"]
    assert "zx884213" not in str(model.requests[3:])


def test_a_transcript_may_hold_its_tool_rounds_or_leave_them_out(connect, memory):
    client = connect(StrictModel(reply=script(calling("clock", {}), "at noon", "a2", "a3")))
    rounds = [{"role": "user", "content": "Time?"}]
    rounds += [ask(client, rounds).choices[0].message, {"role": "tool", "tool_call_id": "call_0", "content": "12:00"}]
    rounds += [ask(client, rounds).choices[0].message]
    ask(client, [*rounds, {"role": "user", "content": "q2"}])
    send(client, ["Time?", "at noon", "x"])
    assert thread(memory) == ["Time?", "", "12:00", "at noon", "x", "a3"]


@pytest.mark.parametrize("seed", range(4))
def test_a_client_that_edits_regenerates_and_changes_branch_at_random(connect, memory, seed):
    random, client = Random(seed), connect(numbering(), policy=Policy(max_turns=2))
    branches = [chat(client, ["q"])]
    for number in range(25):
        said = branches[-1] if random.random() < 0.8 else random.choice(branches)
        at = random.randrange(2, len(said) + 1, 2) if random.random() < 0.4 else len(said)
        said = said[: at + 1] if at < len(said) and random.random() < 0.5 else [*said[:at], f"q{number}"]
        branches.append([*said, send(client, said, stream=random.random() < 0.5)])
        assert thread(memory) == branches[-1]


@pytest.mark.parametrize("seed", range(3))
def test_broken_transcripts_are_kept_whole_and_sent_well_formed_within_the_budget(connect, memory, seed):
    random, ids, said = Random(seed), map(str, count()), []
    budget = random.choice([300, 450, 800, 2000])
    model = StrictModel(reply=lambda _: words(random), limit=budget)
    client = connect(model, policy=Policy(max_prompt_tokens=budget))
    said += ["Hello", send(client, ["Hello"])]  # else a later input may repeat the thread's start by chance
    for turn in range(8):
        sent = [message for message in broken_transcript(random, ids) if message.type != "system"]
        sent.append(HumanMessage(f"Q{turn} {words(random)}", id=next(ids)))
        reply = ask(client, [*map(on_the_wire, sent)]).choices[0].message
        said += [*(message.content for message in sent), reply.content]
        assert f"Q{turn}" in model.requests[-1][-1].text
    assert [message.content for message in memory.history("mei", "t1")] == said
