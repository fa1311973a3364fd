import json

import pytest

from tests.transfer.samples import (
    FORMATS,
    MARCH_15,
    chat,
    chatgpt,
    claude,
    langchain,
    librechat,
    lines,
    nested_librechat,
    node,
    open_webui,
    rows_of,
    texts_of,
    threads_of,
)
from turnkeep.errors import UsageError
from turnkeep.memory import services_of


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_detected_recalled_and_learned_from(memory, load, name):
    report = load(FORMATS[name]("我对花生过敏", "记住了"))
    header = {"text or record of the program's own": 1} if name in ("codex", "gemini-cli lines") else {}
    assert (report.format, report.threads, report.added, report.skipped) == (name.split()[0], 1, 2, header)
    assert [(row.role, row.text) for row in rows_of(memory)[0]] == [("user", "我对花生过敏"), ("assistant", "记住了")]
    assert "花生" in memory.recall("mei", "花生", max_tokens=200).text
    assert any("花生" in fact.text for fact in memory.facts("mei"))


def test_chatgpt_gives_the_current_branch_as_the_user_saw_it(memory, load):
    picture, speech = (
        {"content_type": "image_asset_pointer"},
        {"content_type": "audio_transcription", "text": "Name it"},
    )
    mapping = {
        "answer": node("result", "assistant", "A fern.\ue200cite\ue202turn0search1\ue201", at=None),
        "root": node(None, "system", ""),
        "draft": node("root", "user", "an earlier wording", at=MARCH_15 + 999),
        "question": node("root", "user", picture, speech, kind="multimodal_text"),
        "thought": node("question", "assistant", kind="thoughts"),
        "search": node("thought", "assistant", "search('fern')", recipient="browser"),
        "result": node("search", "tool", "ten links"),
    }
    report = load({"mapping": mapping, "current_node": "answer", "id": "c1"})
    assert [(row.id, row.text, row.created_at) for row in rows_of(memory)[0]] == [
        ("question", "Name it", MARCH_15),
        ("answer", "A fern.", MARCH_15),
    ]
    assert report.skipped == {
        "message on another branch": 1,
        "hidden message": 1,
        "reasoning or built-in tool step": 3,
    }
    assert report.trimmed == {"attachment or image": 1}


def test_chatgpt_without_a_current_node_gives_the_newest_branch(memory, load):
    mapping = {"q": node("gone", "user", "q"), "b": node("q", "assistant", "new", at=MARCH_15 + 9)}
    load({"mapping": {**mapping, "a": node("q", "assistant", "old")}})
    assert texts_of(memory) == [["q", "new"]]


PAGE = {"title": "A [good] page", "url": "https://example.com/a_(b)"}
LINK = r"[A \[good\] page](https://example.com/a_%28b%29)"


def mark(*fields):
    return "\ue200" + "\ue202".join(fields) + "\ue201"


@pytest.mark.parametrize(
    ("written", "reference", "shown"),
    [
        (mark("entity", '["place","Tokyo Skytree","Tokyo"]'), None, "Tokyo Skytree"),
        (mark("product_entity", '["turn0product1","水壶"]'), None, "水壶"),
        (mark("entity", '["cut'), None, ""),
        (mark("image_group", '{"query":["Skytree"]}'), {"images": [PAGE]}, ""),
        (mark("url", "Tickets", "https://example.com/t"), None, "[Tickets](https://example.com/t)"),
        (mark("url", "Tickets", "turn0search1"), {"item": PAGE}, "[Tickets](https://example.com/a_%28b%29)"),
        (mark("url", "Tickets", "javascript:alert(1)"), None, "Tickets"),
        (mark("navlist", "News", "turn0news1,turn0news2"), {"items": [PAGE, PAGE]}, f"News ({LINK})"),
        (mark("navlist", "turn0news1"), None, ""),
        (mark("cite", "turn0search1", "turn0news2"), {"items": [PAGE]}, f"({LINK})"),
        (mark("filecite", "turn0file0"), {"name": "report.pdf"}, "(report.pdf)"),
        ("\ue203Tall\ue204\ue202turn0search0\ue206", None, "Tall"),
        ("【4†source】", None, ""),
        (":contentReference[oaicite:0]{index=0}", {"items": [PAGE]}, f"({LINK})"),
        ("::contentReference[oaicite:2]{index=2}", None, ""),
        ("&#8203;``【oaicite:1】``&#8203;", None, ""),
        (mark("genui", '{"math_block_widget_always_prefetch_v2":{"content":"E=mc^2"}}'), None, "$$E=mc^2$$"),
        (mark("genui", '{"weather":{"content":"Oslo"}}'), None, ""),
        ("【注意】", None, "【注意】"),
    ],
)
def test_chatgpts_marks_become_names_and_links(memory, load, written, reference, shown):
    metadata = {"content_references": [{"matched_text": written, **reference}] if reference else []}
    load({"mapping": {"a": node(None, "assistant", f"See {written}.", metadata=metadata)}})
    assert texts_of(memory) == [[f"See {shown}."]]


UNSUPPORTED = "```\nThis block is not supported on your current device yet.\n```"


@pytest.mark.parametrize(
    ("name", "written", "shown", "steps"),
    [
        ("chatgpt", ':::writing{id="1" subject="Boiler"}\nDear Bo\n:::\n\nOK?', "**Boiler**\n\nDear Bo\n\nOK?", 0),
        ("chatgpt", 'Here:\n:::writing{variant="document"}\n# Cut o', "Here:\n# Cut o", 0),
        ("claude", f"Looking.\n{UNSUPPORTED}\n\n\n{UNSUPPORTED}\nFound.", "Looking.\nFound.", 2),
        ("claude", 'A\n\n<antThinking>hm</antThinking>\n\n<antArtifact id="a">\nx\n</antArtifact>\n\nB', "A\n\nB", 2),
        ("open-webui", "<think>\nhm\n</think>\n\nTea.", "Tea.", 1),
        ("librechat", ':::thinking\nhm\n:::\nA\n:::artifact{title="App"}\n```\nx\n```\n:::\nB', "A\nB", 2),
        ("librechat", r"\ue203Rain.\ue204\ue200\ue202turn0news1\ue202turn0news2\ue201 Sun.", "Rain. Sun.", 0),
        ("librechat", "Rain.\ue202turn0search3", "Rain.", 0),
    ],
)
def test_an_applications_markup_leaves_its_replies_but_not_the_users_words(memory, load, name, written, shown, steps):
    report = load(FORMATS[name](written, written))
    assert texts_of(memory) == [[written, shown]]
    assert (report.skipped, report.trimmed) == ({}, {"reasoning or built-in tool step": steps} if steps else {})


@pytest.mark.parametrize("name", ["chatgpt", "claude", "open-webui", "librechat"])
def test_a_reply_that_speaks_of_markup_is_kept_whole(memory, load, name):
    reply = 'Use `<think>`, `<antThinking>`, `:::artifact{}` or `:::writing{}`.\n:::tip\nicon = "\\ue200"\n:::\n'
    load(FORMATS[name]("How?", reply))
    assert texts_of(memory) == [["How?", reply]]


def test_librechats_error_is_not_taken_for_a_reply(memory, load):
    record = librechat("c1", "question", "", "again", "answer")
    record["messages"][1].update(error=True, text='{"type":"invalid_request"}', content=None)
    assert load(record).skipped == {"error in place of a reply": 1}
    assert texts_of(memory) == [["question", "again", "answer"]]


def test_an_old_citation_gets_its_source_and_a_users_symbols_stay(memory, load):
    metadata = {"citations": [{"start_ix": 5, "end_ix": 17, "metadata": PAGE}]}
    question = "Why does \ue205 show, and 【4†source】?"
    reply = node("q", "assistant", "Tall.【3:0†source】", metadata=metadata)
    load({"mapping": {"q": node(None, "user", question), "a": reply}})
    assert texts_of(memory) == [[question, f"Tall. ({LINK})"]]


@pytest.mark.parametrize(
    "name", ["chatgpt", "claude", "open-webui", "open-webui legacy", "librechat", "librechat nested"]
)
def test_titles_are_kept(memory, load, name):
    load(FORMATS[name]("hello", "hi"))
    assert [(thread.id, thread.title) for thread in memory.threads("mei")] == [("c1", "A chat")]


def test_a_title_is_one_short_line(memory, load):
    load([{"title": " 苏州\n\x1b" + "x" * 500, "messages": chat("hi")}])
    assert memory.threads("mei")[0].title == "苏州 \ufffd" + "x" * 196


@pytest.mark.parametrize(
    "message",
    [
        {"content": [{"type": "text", "value": "hello"}]},
        {"content": [{"type": "text", "text": {"value": "hello", "annotations": []}}]},
        {"content": [{"type": "input_text", "text": "hello"}, {"type": "image_url", "image_url": {"url": "a.png"}}]},
        {"content": {"type": "text", "content": "hello"}},
        {"content": "", "parts": [{"type": "step-start"}, {"type": "text", "text": "hello"}]},
        {"parts": [{"text": "hello"}]},
    ],
)
def test_text_is_found_wherever_a_part_holds_it(memory, load, message):
    load([{"role": "user", **message}])
    assert texts_of(memory) == [["hello"]]


def test_open_webui_gives_the_current_branch_without_reasoning(memory, load):
    record = open_webui("c1", "question", '<details type="reasoning" done="true">\nhmm\n</details>\nanswer', "more", "")
    messages = record["chat"]["history"]["messages"]
    messages["m3"]["output"] = [
        {"type": "reasoning"},
        {"type": "message", "content": [{"type": "output_text", "text": "end"}]},
    ]
    messages["other"] = {**messages["m1"], "content": "regenerated", "timestamp": MARCH_15 + 9}
    report = load([record, open_webui("c2", "secret", user="someone else")], "5b1e")
    assert texts_of(memory, "5b1e") == [["question", "answer", "more", "end"]]
    assert report.skipped == {"message on another branch": 1, "message of another user": 1}
    assert report.trimmed == {"reasoning or built-in tool step": 1}


def test_librechat_gives_the_newest_branch(memory, load):
    record = librechat("c1", "question", "first try")
    content = [{"type": "think", "think": "hmm"}, None, {"type": "text", "text": {"value": "second try"}}]
    again = {**record["messages"][1], "messageId": "again", "content": content, "createdAt": "2024-03-16T00:00:00Z"}
    record["messages"].insert(1, again)
    report = load(record)
    assert (report.skipped, report.trimmed) == (
        {"message on another branch": 1},
        {"reasoning or built-in tool step": 1},
    )
    assert texts_of(memory) == [["question", "second try"]]


def test_a_nested_librechat_chat_may_be_long(memory, load):
    texts = [f"note {number}" for number in range(600)]
    load(nested_librechat("c1", *texts))
    assert texts_of(memory) == [texts]


def test_sharegpts_system_prompt_and_tool_calls(memory, load):
    said = {"human": "Add", "function_call": '{"name": "add", "arguments": {"a": 1}}', "observation": "2", "gpt": "Two"}
    load({"id": 7, "system": "Be brief", "conversations": [{"from": who, "value": text} for who, text in said.items()]})
    system, _, call, result, reply = memory.history("mei", "7")
    assert (system.type, call.tool_calls[0]["args"], reply.text) == ("system", {"a": 1}, "Two")
    assert result.tool_call_id == call.tool_calls[0]["id"]


def test_a_loop_in_the_tree_ends(memory, load):
    load({"mapping": {"a": node("b", "user", "q"), "b": node("a", "assistant", "a")}, "current_node": "b"})
    assert texts_of(memory) == [["q", "a"]]


def test_claude_gives_the_current_branch_without_thinking(memory, load):
    conversation = claude("c1", "question", "first try", "unused", "second try")
    question, first, _, second = conversation["chat_messages"]
    question.update(content=[], text="question", attachments=[{"extracted_content": "I am a pirate"}])
    second["content"].insert(0, {"type": "thinking", "thinking": "hmm"})
    first["parent_message_uuid"] = second["parent_message_uuid"] = "m0"
    report = load([{**conversation, "chat_messages": [question, second, first], "current_leaf_message_uuid": "m3"}])
    assert texts_of(memory) == [["question", "second try"]]
    assert (sum(report.skipped.values()), sum(report.trimmed.values())) == (1, 2)


@pytest.mark.parametrize("conversation", [chatgpt("c1", "a", "b", "c"), claude("c1", "a", "b", "c")])
def test_a_thread_is_dated_by_its_messages(memory, load, conversation):
    load([conversation])
    (thread,) = threads_of(memory)
    assert (thread.id, thread.created_at, thread.updated_at) == ("c1", MARCH_15, MARCH_15 + 120)


def test_tool_calls_and_results_survive_even_with_a_reused_id_or_broken_arguments(memory, load):
    def exchange(arguments, result):
        call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": arguments}}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "look it up"},
            {"role": "tool", "tool_call_id": "call_1", "name": "weather", "content": result},
        ]

    load([[*chat("Weather?"), *exchange('{"city": "苏州"}', "rain"), *exchange('{"city', "")]])
    _, call, result, broken, empty = (row.to_message() for row in rows_of(memory)[0])
    assert call.tool_calls == [{"name": "weather", "args": {"city": "苏州"}, "id": "call_1", "type": "tool_call"}]
    assert call.additional_kwargs == {"reasoning_content": "look it up"}
    assert (result.tool_call_id, result.name, result.content) == ("call_1", "weather", "rain")
    assert broken.invalid_tool_calls[0]["args"] == '{"city'
    assert (empty.tool_call_id, empty.content) == ("call_1", "")


def test_an_old_function_call_becomes_a_tool_call_with_its_result(memory, load):
    asked = {"role": "assistant", "content": None, "function_call": {"name": "add", "arguments": '{"a": 1}'}}
    load([*chat("Add"), asked, {"role": "function", "name": "add", "content": "2"}])
    _, call, result = (row.to_message() for row in rows_of(memory)[0])
    assert call.tool_calls[0]["id"] == result.tool_call_id


def test_what_langchain_writes_is_read_back_equal(memory, load):
    from langchain_core.load import dumpd
    from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

    usage = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}
    messages = [
        SystemMessage("Be brief", id="s"),
        HumanMessage([{"type": "text", "text": "See"}, {"type": "image", "url": "a.png"}], id="h", name="Mei"),
        AIMessage("", id="a", tool_calls=[{"name": "f", "args": {}, "id": "1"}], usage_metadata=usage),
        ToolMessage("no", id="t", tool_call_id="1", status="error", artifact={"rows": [1]}),
    ]
    for user, written in {"mei": messages_to_dict(messages), "bo": dumpd(messages)}.items():
        assert load(written, user).format == "langchain"
        assert [row.to_message() for row in rows_of(memory, user)[0]] == messages


def test_lines_of_several_threads_are_sorted_into_them(memory, load):
    first, second = chat("a1", "a2", thread_id="a"), chat("b1", "b2", session_id=7)
    load(lines([first[0], second[0], first[1], second[1]]))
    assert [thread.id for thread in threads_of(memory)] == ["a", "7"]
    assert texts_of(memory) == [["a1", "a2"], ["b1", "b2"]]


@pytest.mark.parametrize(
    "content",
    [
        {
            "left": {},
            "mei": {"s1": {"messages": langchain("one")}, "s2": {"context": {}, "messages": langchain("two")}},
            "bo": {"s1": {"messages": langchain("secret")}},
        },
        [*chat("one", user_id="mei", chat_id=1), *chat("secret", user_id="bo"), *chat("two", user_id="mei", chat_id=2)],
        [
            {"user_id": user, "messages": chat(text)}
            for user, text in [("bo", "secret"), ("mei", "one"), ("mei", "two")]
        ],
    ],
)
def test_a_file_of_several_users_gives_each_only_their_own(memory, load, content):
    with pytest.raises(UsageError, match=r"chats of 2 users \(.*'bo'.*Nothing was imported"):
        load(content, "stranger")
    assert load(content).skipped == {"message of another user": 1}
    load(content, "bo")
    assert (texts_of(memory), texts_of(memory, "bo")) == ([["one"], ["two"]], [["secret"]])


def test_roles_and_keys_in_any_case_and_what_is_skipped(memory, load):
    roles = [" User:", "ASSISTANT", "Ｈuman", "AI", "Developer", "narrator"]
    report = load([*({"Role": role, "Content": "x"} for role in roles), *chat("")])
    assert [row.role for row in rows_of(memory)[0]] == ["user", "assistant", "user", "assistant", "system"]
    assert report.skipped == {"message with the unknown role 'narrator'": 1, "empty message": 1}


def test_what_python_and_javascript_really_write_is_read(memory, load):
    load(json.dumps(chat("cut \ud83d", "\udc00 and \0", score=float("nan"), big=10**30)))
    assert texts_of(memory) == [["cut \ufffd", "\ufffd and \ufffd"]]


@pytest.mark.parametrize("content", ["[]", "{}"])
def test_a_history_with_no_messages_yet_leaves_no_trace(memory, load, content):
    assert (load(content).format, services_of(memory).threads.partition("mei")) == ("empty", None)
