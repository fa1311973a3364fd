"""Clients that send the transcript again on every turn, with no ids."""

import pytest
from langchain_core.messages import RemoveMessage
from langchain_core.tools import tool

from tests.fakes import StrictModel, calling, config, say, script, texts
from turnkeep import UsageError


def echo(messages):
    return "re " + messages[-1].text.splitlines()[-1]


def send(agent, transcript):
    return agent.invoke({"messages": list(transcript)}, config())["messages"][-1].text


def chat(agent, questions, last=None, system=()):
    transcript = []
    for question in questions:
        transcript.append(("user", question))
        transcript.append(("assistant", send(agent, [*system, *transcript[-(last or 0) :]])))
    return transcript


def said(transcript):
    return [text for _, text in transcript]


@pytest.mark.parametrize("last", [None, 2, 5])
@pytest.mark.parametrize("questions", [[f"m{number}" for number in range(8)], ["yes"] * 8], ids=["varied", "alike"])
def test_only_what_is_new_is_added(build, memory, questions, last):
    agent = build(StrictModel(reply=echo), memory, max_turns=2, recall=False)
    transcript = chat(agent, questions, last, [("system", "Be brief.")])
    assert texts(memory.history("mei", "t1")) == ["Be brief.", *said(transcript)]


def test_the_same_word_sent_alone_again_and_again_is_kept_each_time(build, memory):
    agent = build(StrictModel(), memory)
    for _ in range(5):
        say(agent, "yes")
    assert texts(memory.history("mei", "t1")) == ["yes", "ok"] * 5


def test_a_missing_reply_is_regenerated_and_a_changed_question_is_an_edit(build, memory):
    model = StrictModel(reply=script("a", "b", "a walrus", "a heron", "Noted"))
    agent = build(model, memory, max_turns=0, input_is_transcript=True)
    transcript = chat(agent, ["Hello", "I live in Oslo.", "Name an animal"])
    assert send(agent, transcript[:-1]) == "a heron"
    assert texts(memory.history("mei", "t1")) == [*said(transcript[:-1]), "a heron"]
    send(agent, [*transcript[:2], ("user", "I live in Lima.")])
    assert texts(memory.history("mei", "t1")) == ["Hello", "a", "I live in Lima.", "Noted"]
    assert [fact.text for fact in memory.facts("mei", history=True)] == ["I live in Lima"]
    assert "Oslo" not in model.prompt and "walrus" not in model.prompt


def test_input_that_does_not_line_up_replaces_nothing(build, memory):
    agent = build(StrictModel(reply=echo), memory)
    transcript = chat(agent, ["one", "two"])
    send(agent, [("user", "other"), ("assistant", "re one"), ("user", "three")])
    assert texts(memory.history("mei", "t1")) == [*said(transcript), "other", "re one", "three", "re three"]


@pytest.mark.langgraph
@pytest.mark.parametrize("is_transcript", [False, True])
@pytest.mark.parametrize("by", ["text", "message_id"])
def test_forgotten_text_stays_gone(build, memory, by, is_transcript):
    model = StrictModel(reply=script("Fine", "Noted", "Sure"))
    agent = build(model, memory, input_is_transcript=is_transcript)
    transcript = chat(agent, ["Hello", "My code is zx884213, keep it", "Go on"])
    memory.forget("mei", **{by: {"text": "zx884213", "message_id": memory.history("mei", "t1")[2].id}[by]})
    before = texts(memory.history("mei", "t1"))
    send(agent, [*transcript, ("user", "And now?")])
    assert texts(memory.history("mei", "t1")) == [*before, "And now?", "ok"]
    assert "zx884213" not in model.prompt + repr(list(memory.checkpointer.list(None)))


def test_a_client_need_not_know_of_tool_rounds_and_may_change_its_system_message(build, memory):
    model = StrictModel(reply=script(calling("clock", {}), "It is noon"))
    agent = build(model, memory, tools=[tool("clock", description="Time.")(lambda: "noon")], input_is_transcript=True)
    transcript = chat(agent, ["Time?"], system=[("system", "It is Monday.")])
    send(agent, [("system", "It is Tuesday."), *transcript, ("user", "Thanks")])
    assert texts(memory.history("mei", "t1")) == ["Time?", "", "noon", "It is noon", "It is Tuesday.", "Thanks", "ok"]
    assert "Tuesday" in model.prompt and "Monday" not in model.prompt


def test_forgotten_text_stays_gone_from_input_that_does_not_line_up(build, memory):
    agent = build(model := StrictModel(), memory)
    transcript = chat(agent, ["Hello", "My code is zx884213, keep it", "Go on"])
    memory.forget("mei", text="zx884213")
    send(agent, [("user", "Edited"), *transcript[1:], ("user", "And now?")])
    assert "zx884213" not in model.prompt + str(memory.history("mei", "t1"))


@pytest.mark.parametrize("is_transcript", [False, True])
@pytest.mark.parametrize("by", ["text", "message_id"])
def test_a_new_message_is_never_taken_for_a_forgotten_one(build, memory, by, is_transcript):
    with pytest.raises(ZeroDivisionError):
        say(build(StrictModel(reply=lambda _: 1 / 0), memory), "I owe Sam 900.")
    memory.forget("mei", **{by: {"text": "I owe Sam 900", "message_id": memory.history("mei", "t1")[0].id}[by]})
    say(build(model := StrictModel(), memory, input_is_transcript=is_transcript), "My flight is at six.")
    assert texts(memory.history("mei", "t1"))[-2:] == ["My flight is at six.", "ok"]
    assert model.requests[-1][-1].text.endswith("My flight is at six.")


@pytest.mark.parametrize("before", [[], ["Hello"]])
def test_what_may_be_a_copy_of_a_forgotten_last_exchange_is_kept_but_hidden(build, memory, before):
    agent = build(model := StrictModel(reply=echo), memory)
    transcript = chat(agent, [*before, "Remember that my locker is zx884213"])
    memory.forget("mei", message_id=memory.history("mei", "t1")[-2].id, related=True)
    model.requests.clear()
    for question in ("Thanks", "Bye"):
        transcript += [("user", question), ("assistant", send(agent, [*transcript, ("user", question)]))]
    assert "zx884213" not in str(model.requests) + memory.recall("mei", "locker", max_tokens=500).text
    assert texts(memory.history("mei", "t1")) == said(transcript) and not memory.facts("mei")


def test_text_forgotten_from_the_last_exchange_stays_gone(build, memory):
    agent = build(StrictModel(reply=echo), memory, recall=False, learn=False)
    transcript = chat(agent, ["Hello", "My code is zx884213"])
    memory.forget("mei", text="zx884213")
    send(agent, [*transcript, ("user", "Bye")])
    assert texts(memory.history("mei", "t1"))[2:] == ["My code is […]", "re My code is […]", "Bye", "re Bye"]


@pytest.mark.parametrize("is_transcript", [False, True])
def test_a_change_of_white_space_alone_is_kept(build, memory, is_transcript):
    agent = build(StrictModel(reply=script("a", "b", "c", "d")), memory, input_is_transcript=is_transcript)
    transcript = chat(agent, ["Hello", "if x:\nprint(x)"])
    edited = [*transcript[:2], ("user", "if x:\n    print(x)")]
    send(agent, [*edited, ("assistant", send(agent, edited)), ("user", "Thanks")])
    before = said(transcript[:2] if is_transcript else transcript)
    assert texts(memory.history("mei", "t1")) == [*before, "if x:\n    print(x)", "c", "Thanks", "d"]


def test_a_fixed_example_before_each_question_replaces_nothing(build, memory):
    agent = build(StrictModel(reply=echo), memory)
    for word in ("dog", "bird", "fish"):
        send(agent, [("user", "cat"), ("assistant", "chat"), ("user", word)])
    assert texts(memory.history("mei", "t1")) == ["cat", "chat", "dog", "re dog", "bird", "re bird", "fish", "re fish"]


def test_an_earlier_word_said_again_before_a_question_is_kept(build, memory):
    agent = build(StrictModel(), memory)
    for text in ("Hello", "yes", "Go on"):
        say(agent, text)
    send(agent, [("user", "yes"), ("user", "and then?")])
    assert texts(memory.history("mei", "t1"))[-3:] == ["yes", "and then?", "ok"]


def test_a_transcript_may_edit_its_first_question(build, memory):
    agent = build(StrictModel(reply=echo), memory, input_is_transcript=True)
    chat(agent, ["one", "two"])
    send(agent, [("user", "uno")])
    assert texts(memory.history("mei", "t1")) == ["uno", "re uno"]


def asking(number, text=None):
    return {"id": f"q{number}", "role": "user", "content": text or f"m{number}"}


def chat_with_ids(agent, turns, reply_ids=False):
    """A client that gives its questions ids, and does not know those of the replies."""
    transcript = []
    for number in range(turns):
        transcript.append(asking(number))
        reply = {"role": "assistant", "content": send(agent, transcript)}
        transcript.append({**reply, "id": f"own{number}"} if reply_ids else reply)
    return transcript


@pytest.mark.parametrize("reply_ids", [False, True])
def test_a_client_may_have_ids_for_its_questions_alone(build, memory, reply_ids):
    transcript = chat_with_ids(build(StrictModel(reply=echo), memory, max_turns=2, recall=False), 6, reply_ids)
    assert texts(memory.history("mei", "t1")) == [message["content"] for message in transcript]


@pytest.mark.langgraph
@pytest.mark.parametrize("start", [0, -2], ids=["whole", "alone"])
def test_a_retry_by_id_gets_the_stored_answer(build, memory, start):
    agent = build(model := StrictModel(reply=script("a", "b", "c")), memory)
    transcript = chat_with_ids(agent, 2)
    assert send(agent, transcript[start:-1]) == "b" and len(model.requests) == 2
    say(agent, "next")
    assert texts(memory.history("mei", "t1")) == ["m0", "a", "m1", "b", "next", "c"]


def test_a_retry_by_id_leaves_one_answer(build, memory):
    agent = build(model := StrictModel(reply=script("a", "b")), memory)
    answers = [send(agent, [asking(0)]) for _ in range(2)]
    assert texts(memory.history("mei", "t1")) == ["m0", answers[-1]]
    assert all(request[-1].type == "human" for request in model.requests)


def test_a_question_changed_under_its_id_is_answered_afresh(build, memory):
    agent = build(StrictModel(reply=echo), memory, recall=False, learn=False)
    chat_with_ids(agent, 2)
    assert send(agent, [asking(1, "changed")]) == "re changed"
    assert texts(memory.history("mei", "t1")) == ["m0", "re m0", "changed", "re changed"]


@pytest.mark.parametrize("max_turns", [0, 9])
def test_a_transcript_with_ids_that_stops_early_is_a_regeneration(build, memory, max_turns):
    model = StrictModel(reply=script("a", "walrus", "c", "d", "heron"))
    agent = build(model, memory, max_turns=max_turns)
    transcript = chat_with_ids(agent, 4)
    assert send(agent, transcript[:3]) == "heron"
    say(agent, "next")
    assert texts(memory.history("mei", "t1")) == ["m0", "a", "m1", "heron", "next", "ok"]
    assert "walrus" not in model.prompt


@pytest.mark.parametrize("max_turns", [0, 9])
def test_an_earlier_question_sent_alone_by_id_is_refused(build, memory, max_turns):
    agent = build(StrictModel(reply=script("a", "b", "c")), memory, max_turns=max_turns)
    chat_with_ids(agent, 2)
    with pytest.raises(UsageError, match="new id"):
        send(agent, [asking(0)])
    say(agent, "next")
    assert texts(memory.history("mei", "t1")) == ["m0", "a", "m1", "b", "next", "c"]


def test_a_question_that_failed_may_be_sent_by_id_after_other_turns(build, memory):
    with pytest.raises(ZeroDivisionError):
        send(build(StrictModel(reply=lambda _: 1 / 0), memory), [asking(0)])
    agent = build(StrictModel(reply=echo), memory, recall=False, learn=False)
    send(agent, [asking(1)])
    assert send(agent, [asking(0)]) == "re m0"
    assert texts(memory.history("mei", "t1")) == ["m1", "re m1", "m0", "re m0"]


@pytest.mark.langgraph
def test_a_question_sent_with_the_removal_of_its_reply_is_answered_again(build, memory):
    agent = build(StrictModel(reply=script("a", "b")), memory)
    send(agent, [asking(0)])
    assert send(agent, [RemoveMessage(memory.history("mei", "t1")[-1].id), asking(0)]) == "b"
    assert texts(memory.history("mei", "t1")) == ["m0", "b"]


@pytest.mark.parametrize("reply_ids", [False, True])
@pytest.mark.parametrize("failures", [1, 2])
def test_a_client_with_ids_of_its_own_may_retry_after_failures(build, memory, reply_ids, failures):
    agent = build(StrictModel(reply=echo), memory, recall=False, learn=False)
    transcript = [*chat_with_ids(agent, 2, reply_ids), asking(2)]
    for _ in range(failures):
        with pytest.raises(ZeroDivisionError):
            send(build(StrictModel(reply=lambda _: 1 / 0), memory), transcript)
    assert send(agent, transcript) == "re m2"
    assert texts(memory.history("mei", "t1")) == ["m0", "re m0", "m1", "re m1", "m2", "re m2"]


@pytest.mark.parametrize("reply_ids", ["none", "own", "stored"])
def test_a_client_with_ids_may_return_to_an_earlier_branch(build, memory, reply_ids):
    agent = build(StrictModel(reply=script("a", "b", "c", "other", "d", "e")), memory)
    transcript = chat_with_ids(agent, 3, reply_ids == "own")
    if reply_ids == "stored":
        transcript = memory.history("mei", "t1")
    send(agent, transcript[:3])
    send(agent, [*transcript, asking(3)])
    send(agent, [*transcript, asking(3), memory.history("mei", "t1")[-1], asking(4)])
    assert texts(memory.history("mei", "t1")) == ["m0", "a", "m1", "b", "m2", "c", "m3", "d", "m4", "e"]


@pytest.mark.parametrize("reply_ids", [False, True])
def test_a_client_may_give_an_edited_question_a_new_id(build, memory, reply_ids):
    agent = build(StrictModel(reply=echo), memory, recall=False, learn=False, input_is_transcript=True)
    transcript = chat_with_ids(agent, 2, reply_ids)
    send(agent, [*transcript[:2], asking(9, "changed")])
    assert texts(memory.history("mei", "t1")) == ["m0", "re m0", "changed", "re changed"]


@pytest.mark.parametrize("target", [{"text": "m1"}, {"message_id": "q1"}])
def test_a_client_with_ids_of_its_own_does_not_bring_back_what_was_forgotten(build, memory, target):
    agent = build(model := StrictModel(reply=script("a", "b", "c", "d")), memory)
    transcript = chat_with_ids(agent, 3, reply_ids=True)
    memory.forget("mei", **target)
    before = texts(memory.history("mei", "t1"))
    send(agent, [*transcript, asking(3)])
    assert texts(memory.history("mei", "t1")) == [*before, "m3", "d"] and "m1" not in model.prompt
