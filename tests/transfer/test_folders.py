"""Importing a folder, and importing into a space."""

import os

import pytest

from tests.transfer.samples import (
    FORMATS,
    MARCH_15,
    chat,
    exported,
    texts_of,
)
from turnkeep import Memory
from turnkeep.cli import main
from turnkeep.errors import UsageError


@pytest.fixture
def folder(tmp_path):
    files = {
        "b/old.jsonl": FORMATS["cursor"]("one", "1"),
        "a/grown.JSONL": FORMATS["cursor"]("one", "1", "two", "2"),
        "a/s1.jsonl": FORMATS["claude-code"]("three", "3"),
        "a/s1/subagents/agent.jsonl": FORMATS["cursor"]("You are a sub-agent", "Yes"),
        "a/settings.json": '{"theme": "dark"}',
        "cut.json": "[",
        "notes.md": "# Notes",
        ".git/index.json": FORMATS["openai"]("hidden"),
    }
    for age, (name, text) in enumerate(files.items()):
        (path := tmp_path / "chats" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        os.utime(path, (MARCH_15 + age,) * 2)
    return tmp_path / "chats"


def test_a_folders_chats_are_imported_and_its_other_files_named(memory, folder):
    steps = []
    report = memory.import_file("mei", folder, progress=lambda *step: steps.append(step))
    assert (report.format, report.added, report.already_there, report.skipped) == ("cursor, claude-code", 6, 2, {})
    assert texts_of(memory) == [["one", "1", "two", "2"], ["three", "3"]]
    assert sorted(report.unread) == [".git", "a/s1/subagents", "a/settings.json", "cut.json", "notes.md"]
    assert report.unread["cut.json"].startswith("line 1, column 2: the file ends")
    assert "['theme']" in report.unread["a/settings.json"]
    assert steps == sorted(steps) and steps[-1][0] == steps[-1][1]
    again = memory.import_file("mei", folder)
    assert (again.added, again.already_there) == (0, 8)


def test_a_page_in_a_folder_gets_the_advice_that_it_gets_alone(memory, folder):
    (folder / "MyActivity.html").write_text("<html></html>")
    assert memory.import_file("mei", folder).unread["MyActivity.html"].endswith("export the chats as JSON")


def test_the_command_imports_a_folder_into_a_space(folder, capsys):
    assert main(["import", str(folder), "--user", "mei", "--space", "shop", "--no-embed"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("Imported 6 messages into 2 threads (cursor, claude-code).\nAlready there: 2 messages.\n")
    assert "Not read: 5 files.\n" in out and "\n  cut.json: line 1" in out
    with Memory(embeddings=None) as memory:
        assert (len(memory.threads("mei", space="shop")), memory.threads("mei")) == (2, [])


@pytest.mark.parametrize("name", ["chatgpt", "cursor"])
def test_a_space_takes_an_ordinary_thread_but_never_another_spaces(memory, load, name):
    content = FORMATS[name]("I am allergic to limes", "Noted")
    assert [load(content, space=space).added for space in (None, "a", "a", "b", "b", None)] == [2, 0, 0, 2, 0, 0]
    assert [len(memory.threads("mei", space=space)) for space in (None, "a", "b")] == [0, 1, 1]
    assert [len(memory.facts("mei", space=space)) for space in (None, "a", "b")] == [0, 1, 1]


def test_an_export_keeps_its_own_spaces(memory, load, tmp_path):
    load(chat("hi"))
    with pytest.raises(UsageError, match=r"keep their own spaces.*Nothing was imported"):
        load(exported(memory, tmp_path / "mei.jsonl"), "bo", space="shop")
