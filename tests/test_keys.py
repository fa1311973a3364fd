"""A key goes only to the server that its own source names, and `turnkeep mcp` reads no `.env` unasked."""

import asyncio
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from turnkeep import Memory, UsageError, model_from_env
from turnkeep.cli import main

KEY, URL, OWN_KEY, OWN_URL = "OPENAI_API_KEY", "OPENAI_BASE_URL", "EMBEDDING_API_KEY", "EMBEDDING_BASE_URL"


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"]))).get("input", [])
        self.server.heard.append(self.headers)
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}
        vectors = [{"index": n, "embedding": [1.0, 0.0]} for n in range(len(texts))]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice], "data": vectors}).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as running:
        running.heard, running.url = [], f"http://127.0.0.1:{running.server_port}/v1"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def configure(monkeypatch, server):
    """Sets both sources. In a value, @ stands for the server's URL."""

    def configure(shell, file):
        for name, value in shell.items():
            monkeypatch.setenv(name, value.replace("@", server.url))
        lines = {"MODEL_NAME": "m", "EMBEDDING_MODEL": "e", **file}
        Path(".env").write_text("".join(f"{name}={value.replace('@', server.url)}\n" for name, value in lines.items()))

    return configure


def chat():
    model = model_from_env()
    model.invoke("hi")
    asyncio.run(model.ainvoke("hi"))


def embed():
    with Memory() as memory:
        memory.add("mei", "t", "my puppy")
        assert memory.flush()


def keys(server):
    return {key.removeprefix("Bearer ") for headers in server.heard for key in headers.get_all("Authorization")}


@pytest.mark.parametrize("use", [chat, embed])
@pytest.mark.parametrize(
    ("shell", "file", "sent"),
    [
        ({KEY: "shell", URL: "@"}, {}, "shell"),
        ({KEY: "shell", URL: "@"}, {KEY: "file", URL: "@/other"}, "shell"),
        ({KEY: "shell", URL: "@"}, {URL: "@"}, "shell"),
        ({KEY: "shell"}, {KEY: "file", URL: "@"}, "file"),
        ({URL: "@/"}, {KEY: "file", URL: "@"}, "file"),
        ({"MINE": "shell"}, {"MINE": "file", KEY: "${MINE}", URL: "@"}, "file"),
        ({KEY: "shell"}, {URL: "@"}, "no-key"),
        ({KEY: "shell"}, {KEY: "", URL: "@"}, "no-key"),
        ({URL: "@"}, {KEY: "file"}, "no-key"),
        ({URL: "@"}, {KEY: "file", URL: "@/other"}, "no-key"),
    ],
)
def test_a_key_goes_only_to_its_own_sources_server(configure, server, caplog, use, shell, file, sent):
    configure(shell, file)
    use()
    assert keys(server) == {sent}
    assert ("set both in one place" in caplog.text) == (sent == "no-key")


@pytest.mark.parametrize(
    ("shell", "file", "sent"),
    [
        ({OWN_KEY: "shell"}, {OWN_URL: "@"}, "no-key"),
        ({OWN_KEY: "shell"}, {URL: "@"}, "no-key"),
        ({OWN_URL: "@"}, {OWN_KEY: "file"}, "no-key"),
        ({KEY: "shell", URL: "@"}, {OWN_URL: "@/another-account"}, "no-key"),
        ({OWN_KEY: "shell"}, {KEY: "file", URL: "@"}, "file"),
        ({OWN_KEY: "shell", KEY: "shell"}, {OWN_KEY: "file", OWN_URL: "@"}, "file"),
        ({KEY: "shell", URL: "@", OWN_URL: "@/embed"}, {OWN_KEY: "file"}, "shell"),
    ],
)
def test_so_does_the_embedding_key(configure, server, shell, file, sent):
    configure(shell, file)
    embed()
    assert keys(server) == {sent}


@pytest.mark.parametrize(
    ("shell", "file", "key"),
    [
        ({KEY: "shell"}, {}, "shell"),
        ({KEY: "shell"}, {KEY: "file"}, "shell"),
        ({KEY: "shell"}, {URL: "https://api.openai.com/v1"}, "shell"),
        ({"OPENAI_API_BASE": "@"}, {KEY: "file"}, "file"),
        ({"LANGSMITH_GATEWAY": "@"}, {KEY: "file"}, "file"),
    ],
)
def test_a_key_without_a_server_is_for_openai(configure, shell, file, key):
    configure(shell, file)
    client = model_from_env().root_client
    assert (client.base_url.host, client.api_key) == ("api.openai.com", key)


@pytest.mark.parametrize("use", [chat, embed])
@pytest.mark.parametrize("in_shell", [False, True])
def test_headers_from_the_environment_go_only_to_its_own_server(configure, server, use, in_shell):
    shell = dict.fromkeys(["OPENAI_ORG_ID", "OPENAI_ORGANIZATION", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"], "shell")
    shell["OPENAI_CUSTOM_HEADERS"] = "X-Token: shell\nauthorization: Bearer shell"
    configure({**shell, URL: "@"} if in_shell else shell, {KEY: "file", URL: "@"})
    use()
    assert server.heard and all(("shell" in str(headers)) == in_shell for headers in server.heard)
    assert in_shell or keys(server) == {"file"}


@pytest.mark.parametrize("name", [KEY, URL, "MODEL_NAME"])
def test_a_file_cannot_copy_from_the_environment(configure, name):
    configure({"TOKEN": "shell"}, {URL: "@", name: "@/${TOKEN}"})
    with pytest.raises(UsageError, match=rf"{name} uses \$\{{TOKEN\}}, which .env does not set"):
        model_from_env()


def test_the_shells_database_password_does_not_go_to_a_files_database(monkeypatch, server):
    monkeypatch.delenv("TURNKEEP_DB")
    monkeypatch.setenv("PGPASSWORD", "shell")
    url = f"postgresql://mei{{}}@127.0.0.1:{server.server_port}/memory"
    Path(".env").write_text(f"TURNKEEP_DB={url.format('')}")
    with pytest.raises(UsageError, match="PGPASSWORD"):
        Memory()
    Path(".env").write_text(f"TURNKEEP_DB={url.format(':file')}")
    assert model_from_env() is None


def search_over_mcp(*flags):
    async def search():
        arguments = ["-m", "turnkeep", "mcp", "--user", "mei", *flags]
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        ) as client:
            return (await client.call_tool("search_memory", {"query": "kayak"})).content[0].text

    return asyncio.run(search())


def test_mcp_reads_only_the_file_that_it_is_given(configure, server):
    with Memory(embeddings=None) as memory:
        memory.add("mei", "t", "The kayak is in the barn.")
    configure({KEY: "shell"}, {KEY: "file", URL: "@"})
    assert "barn" in search_over_mcp() and not server.heard
    Path(".env").rename("chosen.env")
    Path(".env").write_text("TURNKEEP_MAX_PROMPT_TOKENS=unreadable")
    assert "barn" in search_over_mcp("--env-file", "chosen.env") and keys(server) == {"file"}


@pytest.mark.parametrize("name", ["missing.env", "."])
def test_mcp_says_that_its_file_is_missing(capsys, name):
    assert main(["mcp", "--user", "mei", "--env-file", name]) == 1
    assert f"cannot read {Path(name).resolve()}" in capsys.readouterr().err
