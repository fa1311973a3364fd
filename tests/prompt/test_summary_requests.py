"""What the memory model is shown when it summarises."""

import re

from langchain_core.messages import ToolMessage

from tests.fakes import StrictModel, calling, config, say, summarising, tokens
from tests.snapshots import assert_snapshot
from turnkeep import Policy, build_graph

FRIDAY, MONDAY = "2024-03-15T12:00:00+00:00", "2024-03-18T12:00:00+00:00"


def said(role, text, at=FRIDAY):
    return {"role": role, "content": text, "created_at": at}


def requests_for(memory, *batches, answer="So far, so good.", **sizes):
    """Adds each batch to a thread, and summarises all but its last turn."""
    summariser = StrictModel(reply=summarising(answer))
    graph = build_graph(StrictModel(), memory, memory_model=summariser, policy=Policy(learn=False, **sizes))
    for batch in batches:
        memory.add("mei", "t1", batch)
        graph.compact(config())
    return summariser.requests


def test_an_english_request(memory):
    papers = " ".join(f"Paper {number} is a copy of page {number} of your passport." for number in range(1, 30))
    first = [said("user", "I am moving to Lisbon."), said("user", "My visa interview is tomorrow. What do I bring?")]
    second = [
        said("assistant", f"Bring these. {papers} Shall I make a checklist?"),
        said("user", "It went well. I fly next Friday.", MONDAY),
        said("assistant", "Congratulations!", MONDAY),
        said("user", "Thanks", MONDAY),
    ]
    assert_snapshot("summary_english", requests_for(memory, first, second, answer="They are moving to Lisbon.")[-1])


def test_a_chinese_request(memory):
    talk = [
        said("user", "我明天去敦煌看壁画，要带什么？"),
        said("assistant", "带上身份证、帽子和水。"),
        said("user", "看完了，下周五回成都。", MONDAY),
        said("assistant", "一路顺风！", MONDAY),
        said("user", "谢谢", MONDAY),
    ]
    assert_snapshot("summary_chinese", requests_for(memory, talk)[-1])


def test_a_request_for_progress_notes_has_replies_and_results_whole(memory):
    writer = StrictModel(reply=summarising("Read the first module."))
    policy = Policy(max_prompt_tokens=1000, max_memory_prompt_tokens=8000, learn=False)
    with memory.turn("mei", "t1", "Find where amounts are rounded twice.", memory_model=writer, policy=policy) as turn:
        for number in range(4):
            reply = calling("read", {"path": f"module_{number}.py"})
            reply.content = " ".join(f"Function {each} of the last module rounds once." for each in range(10))
            code = "\n".join(f"total_{each} = round(price_{each}, 2)" for each in range(20))
            turn.add(reply, ToolMessage(code, tool_call_id="call_0"))
            assert turn.messages
    system, steps = writer.requests[0]
    steps.content = re.sub(r"\d{4}-\d\d-\d\d \w+", "DATE", steps.text)  # a live turn is dated today
    assert_snapshot("summary_progress_notes", [system, steps])


def test_every_piece_starts_with_a_date_and_the_users_words_are_whole(memory):
    long = " ".join(f"Box {number} holds a key." for number in range(200))
    requests = requests_for(memory, [said("user", long), said("user", "Bye")], max_memory_prompt_tokens=600)
    shown = [request[-1].text.partition("<messages>\n")[2] for request in requests]
    assert len(shown) > 2 and all(text.startswith("(2024-03-15 Fri user) ") for text in shown)
    assert re.findall(r"Box (\d+)", " ".join(shown)) == [str(number) for number in range(200)]


def test_a_summary_grows_at_its_end_and_is_rewritten_only_when_full(memory):
    def write(messages):
        length = int(re.search(r"at most (\d+) words", messages[0].text)[1])
        return f"Part{len(summariser.requests)}x" + " word" * length + "."

    summariser, summaries = StrictModel(reply=summarising(write)), []
    policy = Policy.summary(max_summary_tokens=400, learn=False)
    graph = build_graph(StrictModel(), memory, memory_model=summariser, policy=policy)
    for _ in range(9):
        say(graph, "filler " * 400)
        summaries.append(memory.threads("mei")[0].summary)
    resent = [re.findall(r"Part(\d)x", request[-1].text) for request in summariser.requests]
    assert resent == [[], [], [], [], [], [], ["1", "2", "3", "4", "5", "6"], []]
    assert re.findall(r"Part(\d)x", summaries[-1]) == ["7", "8"] and max(map(tokens, summaries)) <= 400
