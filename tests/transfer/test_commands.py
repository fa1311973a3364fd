import json
import sys
from pathlib import Path

import pytest

from tests.transfer.samples import chat, dumped
from turnkeep.cli import main


@pytest.fixture
def run(capsys):
    Path("chat.json").write_text(
        dumped([*chat("你好", "Hello"), {"role": "\x1b[2J", "content": "x"}]), encoding="utf-8"
    )

    def run(command, user="mei"):
        return main([*command.split(), "--user", user]), *capsys.readouterr()

    return run


def test_import_says_what_it_did(run):
    status, out, err = run("import chat.json --no-embed")
    assert (status, err) == (0, "")
    assert out.startswith(
        "Imported 2 messages into 1 thread (openai).\nSkipped:\n       1  message with the unknown role"
    )
    assert "\x1b" not in out
    report = json.loads(run("import chat.json --json")[1])
    assert (report["added"], report["already_there"]) == (0, 2)


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Importing" in run("import chat.json")[2]


def test_a_broken_file_is_one_line(run):
    Path("cut.json").write_text("[")
    status, out, err = run("import cut.json")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert err.startswith("turnkeep: cut.json: line 1, column 2: the file ends")


def test_export_prints_what_it_would_write_and_refuses_a_mistyped_user(run):
    run("import chat.json")
    assert run("export --output mei.jsonl") == (0, "", "")
    status, _, err = run("export --output mei.jsonl", user="mie")
    assert (status, "nothing of the user 'mie'" in err) == (1, True)
    assert run("export")[1] == Path("mei.jsonl").read_text(encoding="utf-8")
