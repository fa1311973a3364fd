"""`turnkeep serve` as a real process, and the clients that the docs show."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import openai
import pytest

from tests.fakes import texts
from tests.providers import server as providers
from tests.providers.server import Failure, Reply
from tests.server.serving import KEY, ask, until
from turnkeep import Memory
from turnkeep.cli import main
from turnkeep.server.running import listen

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "serve.md").read_text("utf-8")


@contextmanager
def served(**environment):
    """Yield the process and its base URL. What it complains of goes to errors.txt."""
    command = [sys.executable, "-m", "turnkeep", "serve", "--port", "0"]
    with (
        open("errors.txt", "w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=os.environ | environment) as it,
    ):
        try:
            yield it, it.stdout.readline().strip()
        finally:
            it.kill()


def client_of(url, key=KEY):
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, default_headers={"X-Thread-Id": "t1"})


def test_it_makes_a_key_if_none_is_set_and_the_docs_curl_is_answered():
    with served() as (process, url):
        name, _, key = process.stdout.readline().strip().partition("=")
        assert url.startswith("http://127.0.0.1:") and len(key) > 40
        curl = re.search(r"^curl .*?(?=```)", PAGE, re.DOTALL | re.MULTILINE)[0].replace(
            "http://127.0.0.1:8765/v1", url
        )
        done = subprocess.run(curl, shell=True, capture_output=True, text=True, env=os.environ | {name: key})
        assert "Your message is saved" in done.stdout
        assert "Leeds" in ask(client_of(url, key), "Where do I live?").choices[0].message.content
        with pytest.raises(openai.AuthenticationError):
            client_of(url).models.list()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_it_logs_no_users_text_and_no_key_and_stops_only_once_its_replies_are_stored(provider):
    def answer(body):
        is_turn = body["messages"][0]["content"].startswith("You are a helpful")
        return Reply("Slowly.", delay=0.5) if is_turn else Failure(400, "cannot read 'zx884213'")

    def logged():
        return Path("errors.txt").read_text()

    provider.answer = answer
    model = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": providers.KEY, "MODEL_NAME": "m"}
    file = {"type": "file", "file": {"filename": "zx884213.pdf", "file_data": "data:application/pdf;base64,QUJD"}}
    with served(TURNKEEP_API_KEY=KEY, **model) as (process, url):
        ask(client_of(url), [{"role": "user", "content": [{"type": "text", "text": "I am zx884213"}, file]}])
        ask(client_of(url), "Who am I?", headers={"X-Thread-Id": "t2"})
        until(lambda: "HTTP 400" in logged())
        provider.answer = lambda body: process.terminate() or answer(body) if "Bye" in str(body) else answer(body)
        assert ask(client_of(url), "Bye", stream=True).choices[0].message.content == "Slowly."
        assert process.wait(60) == 0
        assert not any(secret in logged() + process.stdout.read() for secret in ("zx884213", KEY, providers.KEY))
    with Memory(embeddings=None) as memory:
        assert texts(memory.history("mei", "t1"))[-2:] == ["Bye", "Slowly."]


def test_a_port_that_is_taken_or_is_no_port_is_named(capsys):
    with listen(0) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1])]) == main(["serve", "--port", "70000"]) == 1
    assert re.fullmatch(
        "turnkeep: .* in use; choose another port.*\nturnkeep: the port must .*\n", capsys.readouterr().err
    )


def test_the_docs_show_the_typescript_example():
    assert (ROOT / "examples" / "typescript" / "chat.ts").read_text("utf-8") in PAGE


@pytest.mark.packaging
def test_the_typescript_example_runs():
    shutil.copytree(ROOT / "examples" / "typescript", "example", ignore=shutil.ignore_patterns("node_modules"))
    for command in (["install", "--ignore-scripts", "--no-audit", "--no-fund"], ["run", "check"]):
        subprocess.run(["npm", *command], cwd="example", check=True)
    with served(TURNKEEP_API_KEY=KEY) as (_, url):
        environment = os.environ | {"TURNKEEP_URL": url, "TURNKEEP_API_KEY": KEY}
        printed = subprocess.check_output(["npm", "start"], cwd="example", env=environment, text=True)
    assert "“I am allergic to peanuts.”" in printed
