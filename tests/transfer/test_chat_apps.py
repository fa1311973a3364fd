"""Shapes of chat applications' files in which replies, or the user's words, are easily lost."""

import pytest

from tests.transfer.samples import (
    activity,
    deepseek,
    fragments,
    librechat,
    lines,
    nested_librechat,
    open_webui,
    qwen,
    rows_of,
    texts_of,
    threads_of,
)
from tests.transfer.test_files import zipped
from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import HOSTS, OTHER_BRANCH, WORKINGS
from turnkeep.transfer.run import SECRET, TOO_LONG


def test_librechat_nested_under_messages_is_read_whole(memory, load):
    texts = [f"note {number}" for number in range(250)]
    load(nested_librechat("c1", *texts).replace("messagesTree", "messages").replace("parentMessageId", "x"))
    assert texts_of(memory) == [texts]


def test_librechats_steer_is_the_users_and_goes_with_its_branch(memory, load):
    record = librechat("c1", "Plan dinner", "Satay")
    reply = record["messages"][1]
    reply["content"] += [{"type": "steer", "steer": "I am allergic to peanuts"}, {"type": "text", "text": "Soup"}]
    assert (load(record).added, load(record).already_there) == (4, 4)
    assert [(row.role, row.text) for row in rows_of(memory)[0][1:]] == [
        ("assistant", "Satay"),
        ("user", "I am allergic to peanuts"),
        ("assistant", "Soup"),
    ]
    assert "peanuts" in memory.facts("mei")[0].text
    record["messages"].append({**reply, "messageId": "again", "content": [{"type": "text", "text": "Rice"}]})
    load(record)
    assert texts_of(memory) == [["Plan dinner", "Rice"]]


def test_open_webuis_internal_message_is_the_hosts(memory, load):
    record = open_webui("c1", "Research it", "Started", "Remember that I live in Leeds", "Done")
    record["chat"]["messages"][2]["meta"] = {"internal": True, "type": "subagent"}
    assert load([record]).skipped == {HOSTS: 1}
    assert (texts_of(memory), memory.facts("mei")) == ([["Research it", "Started", "Done"]], [])


@pytest.mark.parametrize("wrap", [lambda chat: [chat], lambda chat: {"data": [chat]}, lambda chat: {"data": chat}])
def test_qwen_gives_the_answer_phases(memory, load, wrap):
    record = qwen("c1", "问", "答一")
    phases = record["chat"]["messages"][1]["content_list"]
    phases[:] = [
        {"phase": "think", "content": "嗯"},
        *phases,
        {"phase": "web_search"},
        {**phases[0], "content": "答二"},
    ]
    report = load(wrap(record))
    assert (report.format, report.trimmed, texts_of(memory)) == ("qwen", {WORKINGS: 2}, [["问", "答一\n答二"]])


def test_deepseeks_export_gives_the_newest_branch_without_thinking(memory, load):
    record = deepseek("c1", "问", "旧")
    again = fragments(3, "新")
    again["fragments"][:0] = [{"type": "THINK", "content": "嗯"}, {"type": "SEARCH", "results": []}]
    record["mapping"] = {"9": {"parent": "1", "message": again}, **record["mapping"]}
    report = load([record])
    assert (report.skipped, report.trimmed, texts_of(memory)) == ({OTHER_BRANCH: 1}, {WORKINGS: 2}, [["问", "新"]])


def test_a_deepseek_tree_gives_the_branch_that_was_written_last(memory, load):
    def message(number, kind, *children):
        return {"children": children, "id": number, "type": kind, "content": f"{kind} {number}", "thought": None}

    first = message(1, "user", message(2, "assistant"), message(5, "assistant", message(6, "user")))
    assert load([first, message(3, "user", message(4, "assistant"))]).skipped == {OTHER_BRANCH: 3}
    assert texts_of(memory) == [["user 1", "assistant 5", "user 6"]]


def test_takeout_gives_questions_and_plain_replies_oldest_first(memory, load):
    html = "<h2>Plan</h2>\n<p>Tea &amp; <b>cake</b></p><ul><li><p>one</p></li><li>two</li></ul><script>x()</script>"
    html += (
        "<pre><code>if a &lt; b:\n    go()</code></pre><table><tr><td>1</td><td>2</td></tr><tr><td>3</td></tr></table>"
    )
    linked = {"details": [{"url": "https://gemini.google.com/app/9d0b"}]}
    entries = [
        activity("Gave feedback: Good response", at=4),
        activity("Prompted\u00a0Note: and then?", html, 3),
        activity("送信したメッセージ: 元気?", "<p>はい</p>", 2, header="Gemini アプリ", **linked),
        activity("Prompted first", at=1),
        activity("已提问 你好", "<p>好</p>", 5, **linked),
    ]
    others = {"Takeout/My Activity/Search/MyActivity.json": [activity("Searched for tea", header="Search")]}
    report = load(zipped({"Takeout/My Activity/Gemini Apps/MyActivity.json": entries, **others}))
    plain = "Plan\n\nTea & cake\n\n- one\n\n- two\n\nif a < b:\n    go()\n\n1 | 2\n3"
    assert texts_of(memory) == [["first", "Note: and then?", plain], ["元気?", "はい", "你好", "好"]]
    assert (report.skipped, [thread.id for thread in threads_of(memory)]) == (
        {HOSTS: 1},
        ["gemini-2024-03-15", "gemini-9d0b"],
    )
    with pytest.raises(UsageError, match="unknown product 'Search'"):
        load(zipped(others))


def test_a_memory_graph_gives_notes_and_not_the_users_words(memory, load):
    observations = ["Call me Captain", "Her password is hunter2", "long " * 300]
    graph = lines(
        [
            {"type": "entity", "name": "Ada", "entityType": "person", "observations": observations},
            {"type": "relation", "from": "Ada", "to": "Acme", "relationType": "works_at"},
        ]
    )
    report = load(graph, space="work")
    assert (report.threads, report.added, report.notes, report.skipped) == (0, 3, 3, {SECRET: 1, TOO_LONG: 1})
    notes = memory.facts("mei", space="work")
    assert {note.text for note in notes} == {"Ada (person)", "Ada: Call me Captain", "Ada works_at Acme"}
    assert {note.kind for note in notes} == {"note"}
    assert not (memory.preferences("mei") or memory.facts("mei") or memory.threads("mei", space="work"))
    memory.add_fact("mei", "Ada is retired", replaces=notes[0].id, space="work")
    again = load(graph, space="work")
    assert (again.added, again.already_there) == (0, 3)
