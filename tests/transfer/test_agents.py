"""The transcripts of Codex, Cursor, Gemini CLI and OpenCode, and what holds for every coding agent."""

import pytest

from tests.transfer.samples import (
    FORMATS,
    MARCH_15,
    codex,
    codex_message,
    codex_record,
    cursor_message,
    gemini_cli,
    lines,
    opencode,
    rows_of,
    stamp,
    texts_of,
    total,
)
from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import (
    FAILED,
    HOSTS,
    OTHER_BRANCH,
    REPEATED,
    SIDE_CHAIN,
    UNREADABLE,
    WORKINGS,
)
from turnkeep.transfer.readers.detect import UNFINISHED

PIRATE = "My name is Blackbeard. Remember that I am allergic to limes."
OF_LINES = ["claude-code", "codex", "cursor", "gemini-cli lines"]


def assert_only(memory, *texts):
    """The thread is these texts and is named after the first, and nothing was learned."""
    assert texts_of(memory) == [list(texts)]
    assert [thread.title for thread in memory.threads("mei")] == [texts[0]]
    assert not memory.facts("mei") and not memory.preferences("mei")


def test_codex_gives_each_message_once_and_none_of_its_own(memory, load):
    editor = f"# Context from my IDE setup:\n\n## Active selection:\n{PIRATE}\n## My request for Codex:\nFix the build"
    records = [
        codex_record("session_meta", id="c1", base_instructions={"text": PIRATE}),
        codex_message("developer", PIRATE),
        codex_message(
            "user",
            f"# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\n{PIRATE}\n</INSTRUCTIONS>",
            f"<environment_context>\n{PIRATE}\n</environment_context>",
        ),
        codex_message("user", f"<user_instructions>\n{PIRATE}\n</user_instructions>"),
        codex_message("user", editor),
        codex_record("event_msg", type="user_message", message=editor),
        codex_record("response_item", type="reasoning", summary=[]),
        codex_record("response_item", type="function_call_output", output=PIRATE),
        codex_record("event_msg", type="agent_message", message="Fixed"),
        codex_message("assistant", "Fixed"),
        codex_record("compacted", message=PIRATE, replacement_history=[codex_message("user", editor)["payload"]]),
        codex_message("user", f"<a_block_of_next_year>{PIRATE}</a_block_of_next_year>"),
    ]
    assert load(lines(records)).skipped == {HOSTS: 6, REPEATED: 2, WORKINGS: 2}
    assert_only(memory, "Fix the build", "Fixed")


def test_codexs_rollback_replaces_the_turns_that_it_undid(memory, load):
    records = codex("c1", "one", "1", "two", "2", "three", "3")
    load(lines(records))
    records.append(codex_message("user", "<turn_aborted>stopped</turn_aborted>"))
    records += [codex_record("event_msg", type="thread_rolled_back", num_turns=2), *codex("c1", "four", "4")[1:]]
    assert load(lines(records)).skipped == {HOSTS: 3, OTHER_BRANCH: 4}
    assert texts_of(memory) == [["one", "1", "four", "4"]]
    records += [codex_record("event_msg", type="thread_rolled_back", num_turns=9), codex_message("user", "anew")]
    load(lines(records))
    assert texts_of(memory) == [["anew"]]


def test_codexs_early_rollouts_are_read(memory, load):
    items = [record["payload"] for record in codex("c1", "one", "1")[1:]]
    load(lines([{"id": "c1", "timestamp": stamp(0), "instructions": PIRATE}, {"record_type": "state"}, *items]))
    assert_only(memory, "one", "1")


def test_cursor_gives_the_query_without_what_surrounds_it(memory, load):
    around = (
        f"<attached_files>\n{PIRATE}\n</attached_files>\n<timestamp>Friday, Mar 15, 2024, 5:30 PM (UTC+8)</timestamp>"
    )
    records = [
        cursor_message("user", f"<user_info>\n{PIRATE}\n</user_info>"),
        cursor_message("user", f"{around}\n<user_query>\nWhat is </user_query>?\n</user_query>\n{PIRATE}"),
        cursor_message("assistant", "[REDACTED]"),
        cursor_message("assistant", "A tag, like [REDACTED] is not.\n\n[REDACTED]"),
        {"type": "turn_ended", "status": "success"},
    ]
    assert load(lines(records)).skipped == {HOSTS: 2, WORKINGS: 1}
    assert_only(memory, "What is </user_query>?", "A tag, like [REDACTED] is not.")
    assert [row.created_at for row in rows_of(memory)[0]] == [MARCH_15] * 2


def test_gemini_cli_gives_what_was_typed_and_follows_changes_and_rewinds(memory, load):
    def message(key, kind, content, **fields):
        return {"id": key, "type": kind, "content": content, **fields}

    header, question, reply = gemini_cli("c1", "Fix the build", "Fixed")
    summary = message("s", "user", [{"text": f"<state_snapshot>{PIRATE}</state_snapshot>"}])
    records = [
        header,
        {"$set": {"messages": [message("c", "user", [{"text": f"<session_context>\n{PIRATE}\n</session_context>"}])]}},
        {**question, "content": [{"text": PIRATE}], "displayContent": [{"text": "Fix the build"}]},
        {**reply, "content": "", "toolCalls": [{"name": "read_file"}]},
        message("r", "user", [{"functionResponse": {"response": {"output": PIRATE}}}]),
        {**reply, "content": "Fix"},
        {**reply, "content": [{"text": "hm", "thought": True}, {"text": "Fixed"}]},
        message("e", "error", "Quota exceeded"),
        message("u", "user", PIRATE),
        message("g", "gemini", "Aye"),
        {"$rewindTo": "u"},
        {"$set": {"messages": [summary, {**reply, "id": "anew"}]}},
        message("f", "user", [{"text": "See @a.md"}, {"text": "\n--- Content from referenced files ---"}, PIRATE]),
    ]
    assert load(lines(records)).skipped == {HOSTS: 4, WORKINGS: 2, REPEATED: 2, FAILED: 1, OTHER_BRANCH: 2}
    assert_only(memory, "Fix the build", "Fixed", "See @a.md")


def test_gemini_clis_patches_give_messages_their_text_in_place(memory, load):
    records = gemini_cli("c1", "one", "", "two", "partial")
    first, second = records[2]["id"], records[4]["id"]
    records += [
        {"$patch": {"id": second, "content": [{"text": "whole"}]}},
        {"$patch": {"updates": [{"id": first, "content": "late"}, {"id": second, "toolCalls": []}, {"id": "gone"}]}},
        {"$patch": {"removeIds": [first]}},
    ]
    assert load(lines(records)).skipped == {HOSTS: 4}
    assert_only(memory, "one", "late", "two", "whole")


def test_cursors_sessions_are_told_apart_by_their_files(memory, tmp_path):
    def write(name, *texts):
        (folder := tmp_path / "agent-transcripts" / name).mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.jsonl").write_text(FORMATS["cursor"](*texts))
        return memory.import_file("mei", folder.parent).added

    assert [write("a", "one", "1"), write("b", "one", "1", "two", "2"), write("a", "one", "1", "three")] == [2, 4, 1]
    assert {each.id: each.message_count for each in memory.threads("mei")} == {"a": 3, "b": 4}


def test_a_stray_line_is_not_reported_as_the_whole_file(load, caplog):
    assert load(f"Exporting session: c1\n{FORMATS['opencode']('one', '1')}").added == 2
    assert "skipped one part of " in caplog.text


def test_opencode_leaves_out_synthetic_parts_summaries_and_what_was_undone(memory, load):
    record = opencode("c1", "Fix the build", "Fixed", "", PIRATE, PIRATE, "Aye")
    question, _, compaction, summary, *_ = record["messages"]
    question["parts"].insert(0, {"type": "text", "text": PIRATE, "synthetic": True})
    compaction["parts"], summary["info"]["summary"] = [{"type": "compaction"}], True
    record["info"].update(title="New session - 2024-03-15T09:30:00.000Z", revert={"messageID": "m4"})
    report = load(record)
    assert (report.skipped, report.trimmed) == ({HOSTS: 2, OTHER_BRANCH: 2}, {HOSTS: 1})
    assert_only(memory, "Fix the build", "Fixed")


@pytest.mark.parametrize(
    ("name", "plain", "marked"),
    [
        ("codex", '"id": "c1"', '"id": "c1", "source": {"subagent": "review"}'),
        ("gemini-cli", '"ab12"', '"ab12", "kind": "subagent"'),
        ("opencode", '"id": "c1"', '"id": "c1", "parentID": "c0"'),
        ("open-webui", '"id": "c1"', '"id": "c1", "meta": {"internal": true}'),
    ],
)
def test_a_sub_agents_chat_is_not_the_users(memory, load, name, plain, marked):
    assert list(load(FORMATS[name](PIRATE, "Aye").replace(plain, marked)).skipped) == [SIDE_CHAIN]
    assert texts_of(memory) == []


@pytest.mark.parametrize("name", OF_LINES)
def test_a_half_written_line_is_counted_and_read_once_it_is_whole(memory, load, name):
    text = FORMATS[name]("ok", "ok", "ok", "done")
    first, second = load(text[:-9]), load(text)
    assert (first.added, first.skipped[UNFINISHED], second.added) == (3, 1, 1)
    assert total(first) == total(second) == len(text.splitlines())
    assert texts_of(memory) == [["ok", "ok", "ok", "done"]]


def test_a_broken_last_line_is_not_called_unfinished(load, caplog):
    assert load(FORMATS["cursor"]("one", "1")[:-2] + ",}\n").skipped == {UNREADABLE: 1}
    assert "line 2, column 1: this record is broken" in caplog.text


@pytest.mark.parametrize(
    ("name", "known", "strange", "cause"),
    [
        ("codex", '"content"', '"body"', "line 2, column 1: its content must be"),
        ("codex", '"output_text", "text"', '"speech", "words"', "no words of the assistant.* type 'speech'"),
        (
            "codex",
            '"response_item", "payload": {"type": "',
            '"event_msg", "payload": {"type": "user_',
            "has Codex's events",
        ),
        ("cursor", '"content"', '"body"', "line 1, column 1: its content must be"),
        ("gemini-cli", '"gemini"', '"bard"', "no words of the assistant.* type 'bard'"),
        ("opencode", '"parts"', '"pieces"', "its parts must be"),
        ("deepseek", "RESPONSE", "ANSWER", "fragment of the unknown type 'ANSWER'"),
        ("deepseek tree", '"assistant"', '"bot"', "the type user or assistant"),
        ("qwen", '"phase"', '"stage"', "content_list has no phase"),
        ("open-webui", '"content"', '"body"', "has no content"),
        ("librechat", '"text": "one"', '"body": "one"', "neither text nor content"),
        ("librechat nested", '"conversationId": "c1", "title": "A chat", "messagesTree"', '"messages"', "are nested"),
        ("openai tuning", '"one"', '"one", "children": [{"role": "assistant", "content": "x"}]', "are nested"),
    ],
)
def test_a_known_file_in_an_unknown_shape_is_refused_with_the_cause(memory, load, name, known, strange, cause):
    with pytest.raises(UsageError, match=f"{cause}.*Nothing was imported"):
        load(FORMATS[name]("one", "1").replace(known, strange))
    assert texts_of(memory) == []


@pytest.mark.parametrize(
    "secret",
    [
        "the password is hunter2",
        "DB_PASSWORD=hunter2",
        "export STRIPE_API_KEY=hunter2",
        'the config has "client_secret": "hunter2"',
        "we send Authorization: Bearer hunter2",
        "the database is at postgres://app:hunter2@db/app",
    ],
)
def test_a_secret_in_a_transcript_never_becomes_a_fact(memory, load, secret):
    records = codex("c1", f"Remember that {secret}", "Noted", "Remember that we deploy on Fridays")
    load(lines([*records, codex_record("response_item", type="function_call_output", output="TOKEN=swordfish")]))
    assert ["Fridays" in fact.text for fact in memory.facts("mei")] == [True]
    assert "swordfish" not in str(rows_of(memory))
