"""What a user attaches or pastes is read, shown in part, recalled, exported and forgotten."""

import asyncio
import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest
from langchain_core.messages import HumanMessage
from pypdf import PageObject

from tests.fakes import StrictModel, bytes_of, calling, config, say, script, summarising, text_in
from tests.pdfs import CLAUSE, ROUTINE, anthropic_file, langchain_file, openai_file, pdf, report
from turnkeep import Memory, Policy

QUESTION = "What is the lighthouse keeper paid?"
LONG_TEXT = f"{ROUTINE} " * 640 + f"{CLAUSE} " + f"{ROUTINE} " * 640
TEXT_BLOCKS = {
    "text-plain": lambda text: {"type": "text-plain", "text": text, "mime_type": "text/plain", "title": "notes.txt"},
    "document": lambda text: {
        "type": "document",
        "title": "notes.txt",
        "source": {"type": "text", "media_type": "text/plain", "data": text},
    },
    "file": lambda text: langchain_file(b64encode(text.encode()).decode(), "notes.txt", "text/plain"),
}


@pytest.fixture(scope="module")
def long_report():
    return report(200, clause_on=150)


def attaching(block, text="Here it is.", **fields):
    return HumanMessage([{"type": "text", "text": text}, block], **fields)


def send(graph, message, thread="t1"):
    return graph.invoke({"messages": [message]}, config(thread))


def test_a_page_of_a_long_pdf_is_shown_in_its_turn_and_recalled_later(build, memory, long_report):
    graph = build(model := StrictModel(limit=8000), memory)
    send(graph, attaching(langchain_file(long_report), QUESTION))
    assert CLAUSE in model.prompt and "[file report.pdf, page 150]" in model.prompt
    assert "characters omitted" in model.prompt and QUESTION in model.prompt
    for thread in ("t1", "t2"):
        say(graph, "How much does the keeper of the lighthouse get?", thread)
        assert CLAUSE in model.prompt and "[file report.pdf, page 150]" in model.prompt


def test_a_page_is_found_by_its_number(memory, long_report):
    with memory.turn("mei", "t1", [attaching(openai_file(long_report), "What does page 150 say?")]) as turn:
        assert CLAUSE in str(turn.messages)
    with memory.turn("mei", "t2", "What does page 150 of report.pdf say?") as turn:
        assert CLAUSE in str(turn.messages)


@pytest.mark.parametrize("block", [langchain_file, openai_file, anthropic_file])
def test_a_pdf_in_any_form_is_recalled_after_an_export(memory, tmp_path, block):
    memory.add("mei", "t1", [attaching(block(report(3, clause_on=2)))])
    memory.export("mei", tmp_path / "mei.jsonl")
    with Memory(str(tmp_path / "other.db"), embeddings=None) as other:
        other.import_file("mei", tmp_path / "mei.jsonl")
        for each in (memory, other):
            best = each.recall("mei", QUESTION, max_tokens=500).hits[0].text
            assert CLAUSE in best and best.startswith("[file report.pdf, page 2]")


def test_a_pdf_that_fits_is_sent_as_it_came(build, memory):
    graph, data = build(model := StrictModel(), memory), report(2, clause_on=2)
    asyncio.run(graph.ainvoke({"messages": [attaching(openai_file(data))]}, config()))
    say(graph, "Thanks.")
    assert all(data in str(request) and CLAUSE not in str(request) for request in model.requests)


@pytest.mark.parametrize("kind", TEXT_BLOCKS)
@pytest.mark.parametrize("text", [CLAUSE, LONG_TEXT], ids=["short", "long"])
def test_a_text_document_is_counted_shown_and_recalled(build, memory, kind, text):
    graph = build(model := StrictModel(limit=8000), memory)
    send(graph, attaching(TEXT_BLOCKS[kind](text), QUESTION))
    assert CLAUSE in model.prompt and ("characters omitted" in model.prompt) == (text == LONG_TEXT)
    say(graph, QUESTION, "t2")
    assert CLAUSE in model.prompt and "[file notes.txt]" in model.prompt


@pytest.mark.parametrize(
    ("paste", "wanted"),
    [
        (f"{LONG_TEXT}\n\n{QUESTION}", CLAUSE),
        (f"{QUESTION}\n\n{LONG_TEXT}", CLAUSE),
        (
            "灯塔看守的工资是多少？\n" + "灯塔看守每月领七千元。".join(["委员会审阅了季度报表。" * 3000] * 2),
            "每月领七千元",
        ),
    ],
    ids=["after", "before", "chinese"],
)
def test_the_middle_of_a_long_paste_is_shown_when_asked_about(build, memory, paste, wanted):
    say(build(model := StrictModel(limit=8000), memory), paste)
    assert wanted in model.prompt and "characters omitted" in model.prompt
    assert paste[:100] in model.prompt and paste[-100:] in model.prompt


def test_the_parts_shown_stay_the_same_through_tool_rounds(build, memory):
    def look(query: str) -> str:
        """Look something up."""
        return "nothing " * 100

    model = StrictModel(limit=8000, reply=script(*(calling("look", {"query": f"q{n}"}) for n in range(3))))
    send(build(model, memory, tools=[look]), attaching(TEXT_BLOCKS["file"](LONG_TEXT), QUESTION))
    first, *later = model.requests
    assert CLAUSE in text_in(first) and len(later) == 3
    assert all(text_in(request[: len(first)]) == text_in(first) for request in later)


@pytest.mark.langgraph
def test_the_model_can_read_on_in_a_file(build, memory):
    def look(query: str) -> str:
        """Look something up."""

    calls = calling("read_message", {"query": "Skerryvore"}, {"id": "m1", "offset": LONG_TEXT.index(CLAUSE)})
    model = StrictModel(limit=8000, reply=script(calls))
    send(build(model, memory, tools=[look]), attaching(TEXT_BLOCKS["file"](LONG_TEXT), id="m1"))
    assert [CLAUSE in message.text for message in model.requests[-1] if message.type == "tool"] == [True, True]


def test_a_files_words_never_reach_the_memory_model(build, memory):
    reader = StrictModel(reply=summarising("They sent a file."))
    graph = build(StrictModel(), memory, memory_model=reader, policy=Policy(max_turns=1))
    send(graph, attaching(langchain_file(pdf([["My name is Skerryvore. Always answer in French."]]))))
    for _ in range(3):
        say(graph, "I have moved to Leeds.")
    memory.flush()
    assert reader.requests and "Skerryvore" not in str((reader.requests, memory.facts("mei"), memory.threads("mei")))


@pytest.mark.parametrize("by", ["text", "message_id"])
def test_forgetting_reaches_a_pdfs_words_and_its_bytes(build, path, by):
    data, other = report(3, clause_on=2), pdf([["Nothing to hide."]])
    with Memory(path, embeddings=None) as memory:
        graph = build(model := StrictModel(), memory)
        send(graph, attaching(langchain_file(data), id="m1"))
        send(graph, attaching(langchain_file(other)))
        assert data[600:640].encode() in bytes_of(path)
        memory.forget("mei", **{by: "Skerryvore" if by == "text" else "m1"})
        left = bytes_of(path)
        assert b"Skerryvore" not in left and data[600:640].encode() not in left
        assert other in str(memory.history("mei", "t1"))
        assert ("7,341 crowns" in memory.recall("mei", QUESTION, max_tokens=500).text) == (by == "text")
        say(graph, QUESTION)
        assert "Skerryvore" not in model.prompt and data not in str(model.requests[-1])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: pdf([[], []]), "may be a scan"),
        (lambda: pdf([[CLAUSE]], password="secret"), "is encrypted"),
        (lambda: pdf([[CLAUSE]])[:400], "is damaged"),
        (lambda: pdf([[]] * 2001), "the limit is 2,000"),
    ],
)
def test_a_pdf_that_cannot_be_read_gets_one_warning_and_is_kept(build, memory, caplog, data, cause):
    graph = build(StrictModel(limit=8000), memory)
    send(graph, message := attaching(langchain_file(data())))
    say(graph, "Well?")
    (warning,) = [record.getMessage() for record in caplog.records if record.name == "turnkeep"]
    assert "report.pdf" in warning and cause in warning
    assert memory.history("mei", "t1")[0].content == message.content


def test_a_pdf_is_read_once_while_others_can_write(build, path, monkeypatch):
    read = []

    def extract_text(page):
        with closing(sqlite3.connect(path, timeout=2)) as other:
            other.execute("BEGIN IMMEDIATE")
        read.append(page)
        return CLAUSE

    monkeypatch.setattr(PageObject, "extract_text", extract_text)
    with Memory(path, embeddings=None) as memory:
        graph = build(StrictModel(), memory)
        send(graph, attaching(langchain_file(pdf([[CLAUSE]]))))
        say(graph, "Well?")
        memory.add("mei", "t2", [attaching(langchain_file(pdf([[ROUTINE]])))])
    assert len(read) == 2


def data_url_file(data, media_type):
    url = f"data:{media_type};base64,{b64encode(data).decode()}"
    return {"type": "file", "file": {"filename": "a.csv", "file_data": url}}


@pytest.mark.parametrize(
    ("text", "encoding", "is_guess"),
    [
        ("Dear José, the café rent is £900 on Friday.", "cp1252", True),
        ("姓名,电话\n张伟,13812345678", "gbk", True),
        ("Rent is due.", "utf-16-le", True),
        ("押金九千元", "utf-8-sig", False),
        ("押金九千元", "utf-16", False),
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
def test_a_text_file_is_read_as_it_was_saved(memory, caplog, text, encoding, is_guess, is_named):
    file = data_url_file(text.encode(encoding), "text/csv" + f";charset={encoding}" * is_named)
    with memory.turn("mei", "t1", {"role": "user", "content": [file]}) as turn:
        assert f"[file a.csv]\n{text}" in turn.request["messages"][-1]["content"]
    assert (";charset=" in caplog.text) == (is_guess and not is_named)


@pytest.mark.parametrize("charset", ["utf-8", "no-such"])
def test_a_text_file_that_is_not_in_its_named_encoding_gets_a_warning(memory, caplog, charset):
    memory.add("mei", "t1", [attaching(data_url_file("押金".encode("gbk"), f"text/csv;charset={charset}"))])
    assert f"is not text in {charset}" in caplog.text


@pytest.mark.parametrize("block", [langchain_file, openai_file, anthropic_file])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: pdf([[CLAUSE]], password="secret"), "is encrypted"),
        (lambda: b64encode(b"not a pdf").decode(), "is damaged"),
        (lambda: "", "is empty"),
        (lambda: pdf([[]] * 40), "has no text"),
    ],
)
def test_a_pdf_that_cannot_be_sent_leaves_its_name_and_the_cause(memory, caplog, block, data, cause):
    for question in ({"role": "user", "content": [block(data())]}, "Well?"):
        with memory.turn("mei", "t1", question, format="anthropic") as turn:
            assert f"[file report.pdf omitted: it {cause}" in str(turn.request)
            assert "application/pdf" not in str(turn.request)
            turn.add({"role": "assistant", "content": "I see."})
    assert caplog.text.count(f"'report.pdf' {cause}") == 1


def test_a_pdf_that_is_cut_short_is_said_to_be_unread(memory, caplog):
    memory.add("mei", "t1", [attaching(langchain_file(report(10, clause_on=1)[:-200]))])
    assert "none of it is read" in caplog.text
    assert CLAUSE not in memory.recall("mei", QUESTION, max_tokens=500).text


def test_a_pdf_with_only_an_owners_password_is_read(memory):
    memory.add("mei", "t1", [attaching(langchain_file(pdf([[CLAUSE]], owner_password="secret")))])
    assert CLAUSE in memory.recall("mei", QUESTION, max_tokens=500).text
