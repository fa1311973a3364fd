"""`turnkeep chat` as a real process: piped, and on a terminal."""

import os
import pty
import re
import select
import subprocess
import sys

import pytest

from tests.fakes import texts
from tests.providers.server import KEY, Failure, Provider, Reply
from turnkeep import Memory

TURNKEEP = [sys.executable, "-m", "turnkeep"]


def chat(lines, *flags, **environment):
    typed = lines if isinstance(lines, bytes) else lines.encode()
    done = subprocess.run(
        [*TURNKEEP, "chat", *flags], input=typed, capture_output=True, env={**os.environ, **environment}
    )
    return done.returncode, done.stdout.decode(errors="replace"), done.stderr.decode()


def test_one_process_recalls_what_another_was_told():
    status, out, _ = chat("\ufeff我叫小梅，对花生过敏\nI am allergic to peanuts\r\n", "--user", "mei")
    assert status == 0 and out.count("OPENAI_API_KEY") == 1
    questions = "我对什么过敏？\n/new\nWhat am I allergic to?\n"
    out = chat(questions, "--user", "mei")[1]
    assert re.search(r"\d{4}-\d\d-\d\d “我叫小梅，对花生过敏”", out) and "“I am allergic to peanuts”" in out
    out = chat(questions, "--user", "other")[1]
    assert "花生" not in out and "peanuts" not in out


def test_piped_input_in_another_encoding_is_named_not_guessed(path):
    typed, flags = "Grüße aus München\nHello\n".encode("cp1252"), ("--user", "mei", "--thread", "t", "--db", path)
    status, _, errors = chat(typed, *flags, PYTHONIOENCODING="utf-8")
    assert status == 1 and "not utf-8 text" in errors and "PYTHONIOENCODING" in errors
    assert chat(typed[:18], *flags, PYTHONIOENCODING="cp1252")[0] == 0
    with Memory(path, embeddings=None) as memory:
        assert texts(memory.history("mei", "t"))[::2] == ["Hello", "Grüße aus München"]


def test_commands_and_a_model_named_in_dotenv(tmp_path, path):
    lines = "one\ntwo\n/context\n/compact\n/threads\n/help\n/forget one\nn\n/forget two\ny\n/nope\nlast\n"

    def answer(body):
        if "<summary></summary>" in str(body):
            return Reply("<summary>They began to count.</summary>")
        return Reply("{}") if "response_format" in body else Reply()

    with Provider(answer=answer) as provider:
        (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={provider.url}\nOPENAI_API_KEY={KEY}\nMODEL_NAME=m\n")
        status, out, errors = chat(lines, "--thread", "t1", "--db", path, LOGNAME="someone")
        assert provider.requests[0]["stream"]
        provider.script = [Failure(401)]
        failed = chat("hello\nagain\n", "--continue", "--db", path, LOGNAME="someone")
    assert out.startswith("Noted, thank you.\nNoted, thank you.\n")
    assert re.search(r"^window +\d+", out, re.MULTILINE) and "of 8,000 tokens" in out and "── user ──\ntwo" in out
    assert re.search(r"^t1 .* 4 messages  one$", out, re.MULTILINE) and "/compact  " in out
    assert "Nothing was erased." in out and "Erased 1 message." in out
    assert status == 1 and "turnkeep: there is no command /nope" in errors
    (complaint,) = [line for line in failed[2].splitlines() if "keywords alone" not in line]
    assert failed[:2] == (1, "Noted, thank you.\n") and "OPENAI_API_KEY" in complaint and KEY not in complaint
    with Memory(path, embeddings=None) as memory:
        asked = [message for message in memory.history("someone", "t1") if message.type == "human"]
        assert texts(asked) == ["one", "[…]", "last", "hello", "again"] and memory.threads("someone")[0].summary


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_on_a_terminal_backspace_takes_a_whole_character_and_a_meter_shows(path):
    keyboard, terminal = pty.openpty()
    command = [*TURNKEEP, "chat", "--user", "mei", "--thread", "t1", "--db", path]
    environment = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment)
    screen = b""

    def wait_for(pattern):
        nonlocal screen
        while not re.search(pattern, screen.decode(errors="ignore"), re.DOTALL):
            assert select.select([keyboard], [], [], 60)[0], screen.decode()
            screen += os.read(keyboard, 4096)

    try:
        wait_for("›")
        os.write(keyboard, "我喜欢猫狗\x7f\r".encode())
        wait_for("/8,000 tokens.*›")
        os.write(keyboard, b"\x04")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)
    with Memory(path, embeddings=None) as memory:
        assert memory.history("mei", "t1")[0].text == "我喜欢猫"


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "turnkeep", "--help"], capture_output=True, text=True
    )
    assert "chat" in done.stdout and "turnkeep.cli" in done.stderr
    assert not re.search("langchain|langgraph|numpy|pydantic", done.stderr)


@pytest.mark.download
def test_exiting_while_the_local_model_loads_or_embeds_is_clean(path):
    with Memory(":memory:") as memory:
        memory.add("mei", "t1", ["fetch the model"])
        memory.flush()
    code = """import sys, time, turnkeep
turnkeep.Memory(sys.argv[1]).add('u', 't', ['a note'] * 300)
time.sleep(float(sys.argv[2]))"""
    for pause in ("0.2", "0.5", "0.8", "1.1", "1.5"):
        done = subprocess.run([sys.executable, "-c", code, path, pause], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
