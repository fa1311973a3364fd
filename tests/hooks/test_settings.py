"""The settings that `turnkeep hooks` prints, run by a real shell."""

import asyncio
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from turnkeep.cli import main


@pytest.fixture
def url():
    return "it's $HOME/记忆.db"


def test_the_printed_commands_work_from_any_folder_and_share_a_space(agent, tmp_path):
    status, out, notes = agent.run("hooks")
    assert status == 0 and not Path(agent.db).parent.exists()
    settings = json.loads(out)["hooks"]
    assert list(settings) == ["SessionStart", "Stop", "SessionEnd"] and settings["Stop"][0]["hooks"][0]["async"]
    (project := Path(agent.project)).mkdir()
    (project / "click.py").write_text("raise SystemExit(2)")

    def fire(name):
        command = settings[name][0]["hooks"][0]["command"]
        return subprocess.run(
            command, shell=True, input=agent.event(name), cwd=project, capture_output=True, check=True
        )

    async def save():
        program, *arguments = shlex.split(notes.partition(" -- ")[2])
        environment = {**os.environ, "CLAUDE_PROJECT_DIR": agent.project}
        async with Client(StdioServerParameters(command=program, args=arguments, env=environment)) as client:
            await client.call_tool("save_memory", {"text": "Money is kept in cents"})

    agent.talk("Add refunds")
    assert fire("Stop").stdout == b""
    asyncio.run(save())
    text = json.loads(fire("SessionStart").stdout)["hookSpecificOutput"]["additionalContext"]
    assert "Add refunds" in text and "Money is kept in cents" in text
    assert "Nothing is remembered" in agent.run("hooks", "--preview")[1]
    os.environ["CLAUDE_PROJECT_DIR"] = agent.project
    assert agent.run("hooks", "--preview")[1] == f"{text}\n"


@pytest.mark.parametrize(
    ("flags", "given", "cause"),
    [
        (["--no-such-flag"], None, "new settings"),
        (["--env-file"], None, "new settings"),
        (["--env-file", "missing.env"], None, "cannot read"),
        (["--user", " "], None, "user_id is empty"),
        (["--db", "."], None, "folder"),
        ([], b"", "reads an event"),
        ([], b"\xff[", "reads an event"),
        ([], b"[]", "reads an event"),
        ([], b'{"hook_event_name": "UserPromptSubmit", "cwd": "/"}', "is not handled"),
    ],
)
def test_a_failing_hook_says_why_and_never_gives_the_status_that_blocks(agent, flags, given, cause):
    agent.talk("Add refunds")
    status, out, errors = agent.run("hook", *flags, given=agent.event("Stop") if given is None else given)
    assert (status, out) == (1, "") and cause in errors


def test_a_databases_password_is_never_printed(agent, capsys):
    url = "postgresql://mei:hunter2@localhost/memory"
    status, out, errors = agent.run("hooks", "--db", url)
    assert (status, out) == (1, "") and "--env-file" in errors and "hunter2" not in errors
    Path("memory.env").write_text(f"TURNKEEP_DB={url}")
    assert main(["hooks", "--user", "mei", "--env-file", "memory.env"]) == 0
    printed = "".join(capsys.readouterr())
    assert f"--env-file={Path('memory.env').resolve()}" in printed and "hunter2" not in printed


def test_naming_a_model_keeps_the_database(agent, capsys, tmp_path):
    Path("model.env").write_text("OPENAI_API_KEY=a-key-of-mine\nMODEL_NAME=m")
    assert main(["hooks", "--user", "mei", "--env-file", "model.env"]) == 0
    out, notes = capsys.readouterr()
    assert f"--db={tmp_path / 'default.db'}" in out and "m will read" in notes and "a-key-of-mine" not in out + notes
