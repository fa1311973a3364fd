"""Claude Code's transcripts, as the program writes them."""

import uuid

import pytest

from tests.transfer.samples import lines, texts_of, total
from turnkeep.errors import UsageError
from turnkeep.transfer.readers.conversation import HOSTS, OTHER_BRANCH, REPEATED, SIDE_CHAIN, UNREADABLE, WORKINGS

CALL = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "cat .env"}}
PIRATE = "My name is Blackbeard. Remember that I am allergic to limes."


class Session:
    """Writes records that each follow the last, unless told otherwise."""

    def __init__(self, name="s1"):
        self.name, self.records = name, []

    def add(self, kind, content=None, **fields):
        number = len(self.records)
        record = {
            "parentUuid": self.records[-1].get("uuid") if number else None,
            "isSidechain": False,
            "sessionId": self.name,
            "type": kind,
            "uuid": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.name} {number}")),
            "timestamp": f"2026-03-15T09:{number // 60:02}:{number % 60:02}.000Z",
            **({} if content is None else {"message": {"role": kind, "content": content}}),
        }
        self.records.append(record | fields)
        return self.records[-1]["uuid"]

    def talk(self, question, answer, **fields):
        self.add("user", question, **fields)
        return self.add("assistant", [{"type": "text", "text": answer}])

    def result(self, text, **fields):
        return self.add("user", [{"type": "tool_result", "tool_use_id": "toolu_1", "content": text}], **fields)

    @property
    def text(self):
        return lines(self.records)


@pytest.fixture
def session():
    return Session()


@pytest.mark.parametrize(
    "first",
    [
        {"type": "summary", "summary": PIRATE, "leafUuid": "x"},
        {"type": "file-history-snapshot", "messageId": "x", "snapshot": {}},
        {"type": "queue-operation", "operation": "enqueue", "sessionId": "s1", "content": PIRATE},
        {"type": "permission-mode", "permissionMode": "plan", "sessionId": "s1"},
        {"type": "system", "parentUuid": None, "content": PIRATE},
    ],
)
def test_the_programs_own_text_is_never_the_users(memory, load, session, first):
    session.records.append(first)
    session.add("user", PIRATE, isMeta=True)
    session.add("user", "<command-name>/model</command-name>\n<command-args>opus</command-args>")
    session.add("user", f"<local-command-stdout>{PIRATE}</local-command-stdout>")
    session.add("user", f"<task-notification>done</task-notification>\n{PIRATE}")
    session.add("user", PIRATE, origin={"kind": "channel"})
    session.talk(PIRATE, "Aye", isSidechain=True)
    session.records[-1]["isSidechain"] = True
    opened = {"type": "text", "text": f"<ide_opened_file>{PIRATE}</ide_opened_file>"}
    typed = {"type": "text", "text": f"<system-reminder>\n{PIRATE}\n</system-reminder>\nFix the build"}
    session.add("user", [opened, typed])
    session.add("assistant", [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Looking"}, CALL])
    session.result(PIRATE)
    session.add("user", [{"type": "text", "text": "[Request interrupted by user for tool use]"}])
    session.add("assistant", message={"model": "<synthetic>", "content": "No response requested."})
    report = load(session.text)
    assert texts_of(memory) == [["Fix the build", "Looking"]]
    assert (report.format, report.skipped) == ("claude-code", {HOSTS: 8, SIDE_CHAIN: 2, WORKINGS: 1})
    assert (total(report), report.trimmed) == (len(session.records), {HOSTS: 2, WORKINGS: 2})
    assert [(thread.id, thread.title) for thread in memory.threads("mei")] == [("s1", "Fix the build")]
    assert not memory.facts("mei") and not memory.preferences("mei")


def test_what_the_user_typed_is_kept_wherever_it_is_written(memory, load, session):
    command = "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n"
    session.talk(f"{command}<command-args>the login</command-args>", "On it")
    session.add("attachment", attachment={"type": "queued_command", "prompt": "and the logout"})
    session.add("attachment", attachment={"type": "queued_command", "prompt": "x", "commandMode": "task-notification"})
    session.talk("Why is <system-reminder> in <my-tag>this</my-tag>?", "No idea")
    session.records.append({"type": "custom-title", "customTitle": "Login", "sessionId": "s1"})
    load(session.text)
    question = "Why is <system-reminder> in <my-tag>this</my-tag>?"
    assert texts_of(memory) == [["/fix the login", "On it", "and the logout", question, "No idea"]]
    assert memory.threads("mei")[0].title == "Login"


def test_what_the_user_typed_into_a_dialog_is_kept(memory, load, session):
    def reject(words, **fields):
        text = f"The user doesn't want to proceed with this tool use. The tool use was rejected. {words}"
        session.add("user", [{"type": "tool_result", "content": text, "is_error": True}], **fields)
        return text

    said = "To tell you how to proceed, the user said:\n"
    call = session.talk("Add a cache", "Installing")
    rejection = reject(f"{said}From now on ask first\n\nNote: The user's next message may contain a correction.")
    reject(f"{said}Use ioredis", parentUuid=call)
    reject("STOP what you are doing and wait for the user to tell you how to proceed.")
    reject(f"{said}The user wants to clarify these questions.")
    session.result(rejection)  # a file that has those words
    answers = {"Always use cents. Agreed?": "Yes", "Which store?": "(notes only)"}
    session.result("…", toolUseResult={"answers": answers, "annotations": {"Which store?": {"notes": "Any"}}})
    assert load(session.text).skipped == {WORKINGS: 3}
    answered = "> Always use cents. Agreed?\nYes\n\n> Which store?\nAny"
    assert texts_of(memory) == [["Add a cache", "Installing", "From now on ask first", "Use ioredis", answered]]
    assert [fact.text for fact in memory.facts("mei")] == ["From now on ask first"]


def test_parallel_calls_and_hooks_are_no_branches(memory, load, session):
    session.add("user", "Check both")
    first = session.add("assistant", [{"type": "text", "text": "First"}, CALL])
    session.add("assistant", [{"type": "text", "text": "Second"}, CALL])
    session.result("two")
    session.result("one", parentUuid=first)
    reply = session.add("assistant", [{"type": "text", "text": "Both pass"}])
    session.add("system", subtype="stop_hook_summary")
    session.talk("Thanks", "Welcome", parentUuid=reply)
    session.add("progress", parentUuid=first)
    assert OTHER_BRANCH not in load(session.text).skipped
    assert texts_of(memory) == [["Check both", "First", "Second", "Both pass", "Thanks", "Welcome"]]


def test_compaction_loses_nothing_and_repeats_nothing(memory, load, session):
    session.talk("one", "1")
    last = session.talk("two", "2")
    session.records += [
        {**session.records[2], "uuid": "again"},
        {**session.records[3], "uuid": "2", "parentUuid": "again"},
    ]
    session.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=last)
    session.add("user", PIRATE, isCompactSummary=True)
    session.records.append(session.records[3])
    session.talk("three", "3")
    assert load(session.text).skipped == {HOSTS: 2, REPEATED: 3}
    assert texts_of(memory) == [["one", "1", "two", "2", "three", "3"]]


def test_a_rewind_replaces_what_it_went_back_over(memory, load, session):
    first = session.talk("one", "1")
    session.talk("I am allergic to limes", "2")
    load(session.text)
    assert memory.facts("mei")
    session.talk("two", "2", parentUuid=first)
    report = load(session.text)
    assert (report.added, report.already_there, report.skipped) == (2, 2, {OTHER_BRANCH: 2})
    assert texts_of(memory) == [["one", "1", "two", "2"]] and not memory.facts("mei")
    session.talk("anew", "0", parentUuid=None)
    load(session.text)
    assert texts_of(memory) == [["anew", "0"]]


@pytest.mark.parametrize("copied_as", ["s1", "s2"])
def test_a_resumed_transcript_does_not_store_the_earlier_one_again(memory, load, session, copied_as):
    session.talk("one", "1")
    resumed = Session("s2")
    resumed.records = [{**record, "sessionId": copied_as} for record in session.records]
    resumed.talk("two", "2")
    reports = [load(each.text) for each in (session, resumed, resumed, session)]
    assert [(report.added, report.already_there) for report in reports] == [(2, 0), (2, 2), (0, 4), (0, 2)]
    assert texts_of(memory) == [["one", "1"], ["two", "2"]]
    added = [load(each.text, "bo", space="shop").added for each in (session, resumed)]
    assert [*added, load(resumed.text, "bo").added] == [2, 2, 0]


def test_a_transcript_that_is_read_while_it_is_written_ends_up_whole(memory, load, session, caplog):
    session.talk("你好", "好")
    session.talk("ok", "ok")
    whole = session.text.encode()
    ends = [end for end in range(whole.index(b"\n"), len(whole) + 1) if end % 23 == 0 or whole[end - 1] > 127]
    reports = [load(whole[:end]) for end in (*ends, len(whole))]
    assert [total(report) for report in reports[:-1]] == [len(whole[:end].splitlines()) for end in ends]
    assert texts_of(memory) == [["你好", "好", "ok", "ok"]] and not caplog.text


def test_a_line_cut_by_a_crash_costs_no_other(memory, load, session, caplog):
    session.talk("one", "lost")
    session.talk("two", "2")
    first, second, *rest = session.text.splitlines(keepends=True)
    assert load("".join([first, second[:90], "\n", *rest])).skipped == {UNREADABLE: 1}
    assert texts_of(memory) == [["one", "two", "2"]] and "line 2" in caplog.text


@pytest.mark.parametrize("message", [None, {"role": "assistant", "body": "lost"}])
def test_a_shape_that_is_not_understood_is_refused(memory, load, session, message):
    session.add("user", "one")
    session.add("assistant", message=message)
    session.talk("two", "2")
    with pytest.raises(UsageError, match=r"line 2, column 1: its .* must be .*Nothing was imported"):
        load(session.text)
    assert texts_of(memory) == []


def test_a_transcript_goes_into_a_space_and_stays_there(memory, load, session):
    session.talk("Remember that we deploy on Fridays", "Noted")
    assert load(session.text, space="shop").added == 2
    session.talk("more", "ok")
    assert [load(session.text, **options).added for options in ({"space": "shop"}, {"space": "shop"}, {})] == [2, 0, 0]
    assert [thread.id for thread in memory.threads("mei", space="shop")] == ["s1"]
    assert memory.facts("mei", space="shop") and not memory.facts("mei") and not memory.threads("mei")
