import logging
import re
import signal
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import httpx
import pytest

from tests.inspector.client import error
from turnkeep.cli import main
from turnkeep.inspector.routes import PageRoutes
from turnkeep.inspector.server import MAX_BODY_BYTES

STATIC = files("turnkeep.inspector") / "static"


@pytest.fixture
def url(path):
    """One back end is enough here: the routes are tested on each."""
    return path


def test_it_listens_on_loopback_with_a_token_of_its_own(launch):
    first, second = launch(), launch()
    assert first.listener.getsockname()[0] == "127.0.0.1"
    assert first.inspector.url == f"http://127.0.0.1:{first.port}/#token={first.inspector.token}"
    assert first.http.get("/inspector/session", headers=second.http.headers).status_code == 401


def test_every_route_needs_the_token(client, memory):
    memory.add("mei", "t1", [("user", "hello")])
    token, own = (
        client.inspector.token,
        (f"/inspector{route.path}" for route in PageRoutes(memory, "mei").router().routes),
    )
    paths = [*own, "/inspector/token", "/v1/chat/completions", f"/v1/users/mei/forget?token={token}"]
    for given in (b"", b"Bearer", "Bearer é".encode(), token, f"Bearer {token[:-1]}"):
        for path in paths:
            method = "POST" if "/v1/" in path or "token" in path or "forget" in path else "GET"
            answer = client.http.request(method, path, json={"everything": True}, headers={"Authorization": given})
            assert answer.status_code == 401
    assert memory.threads("mei")


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:{port}"},
        {"Host": "127.0.0.1.other.example:{port}"},
        {"Host": "127.0.0.1"},
        {"Host": "other.example:{port}", "Origin": "http://other.example:{port}"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(client, headers):
    headers = {name: value.format(port=client.port) for name, value in headers.items()}
    for path in ("/", "/inspector/session", "/v1/users/mei/threads"):
        assert client.http.get(path, headers=headers).status_code == 403


def test_localhost_is_its_own_site(client):
    headers = {"Host": f"localhost:{client.port}", "Origin": f"http://localhost:{client.port}"}
    assert client.http.get("/inspector/session", headers=headers).status_code == 200


def test_the_ticket_on_a_browsers_command_line_buys_the_token_once(client):
    url = client.inspector.single_use_url()
    assert client.inspector.token not in url
    ticket = {"Authorization": f"Bearer {url.partition('#ticket=')[2]}"}
    assert client.http.get("/inspector/session", headers=ticket).status_code == 401
    assert client.http.post("/inspector/token", headers=ticket).json() == {"token": client.inspector.token}
    assert client.http.post("/inspector/token", headers=ticket).status_code == 401


def test_no_file_is_served_but_the_pages_own(client):
    assert (
        client.http.get("/app.js", headers={"Authorization": ""}).headers["Content-Type"].startswith("text/javascript")
    )
    for path in ("/..%2Fserver.py", "/%2e%2e/server.py", "/static/app.js"):
        assert client.http.get(path).status_code == 404


def test_every_answer_carries_the_policy_and_is_not_cached(client):
    refused = client.http.get("/v1/users", headers={"Authorization": ""})
    for answer in (client.http.get("/"), client.ask("session"), client.chat("hi"), client.http.options("/"), refused):
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert (answer.headers["Cache-Control"], answer.headers["Referrer-Policy"]) == ("no-store", "no-referrer")
        assert "Access-Control-Allow-Origin" not in answer.headers


def test_the_page_is_whole_and_names_no_other_site(client):
    for file in STATIC.iterdir():
        source = file.read_text(encoding="utf-8").replace("http://www.w3.org/2000/svg", "")
        assert not re.search(r"https?://|innerHTML|outerHTML|insertAdjacentHTML", source), file.name
        for path in re.findall(r'"\.?(/\w+\.\w+)"', source):
            assert client.http.get(path).status_code == 200, path


def test_every_label_has_its_chinese_and_no_other_is_kept():
    scripts = {file.name: file.read_text(encoding="utf-8") for file in STATIC.iterdir() if file.name.endswith(".js")}
    chinese = dict(re.findall(r'"(.+)":\s+"(.+)",', scripts.pop("chinese.js")))
    labels = re.findall(r"\bt`([^`]*)`", "".join(scripts.values()))
    assert {re.sub(r"\$\{.*?}", "{}", label) for label in labels} == chinese.keys()
    assert all(label.count("{}") == words.count("{}") for label, words in chinese.items())


def test_every_translated_error_is_still_worded_so():
    source = "".join(file.read_text(encoding="utf-8") for file in Path(str(STATIC)).parents[1].rglob("*.py"))
    for english, chinese in re.findall(
        r'"(.+)":\s+"(.+)",', (STATIC / "chinese_errors.js").read_text(encoding="utf-8")
    ):
        assert re.search(r"\{.*".join(map(re.escape, english.split("{}"))), source), english
        assert english.count("{}") == chinese.count("{}")


def test_bodies_are_bounded(client):
    assert client.chat("x" * 5 * MAX_BODY_BYTES).status_code == 413
    assert client.http.post("/v1/chat/completions", content=iter([b" " * MAX_BODY_BYTES] * 2)).status_code == 413


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("search", b"\xff"),
        ("search", "[]"),
        pytest.param("search", "[" * 100_000, id="nested"),
        ("search", '{"query": "", "user_id": "other"}'),
        ("search", '{"query": "", "\\ud800": 1}'),
        ("save_draft", '{"thread_id": "\\ud800", "text": ""}'),
        ("thread?thread_id=", None),
        ("thread?thread_id=t1&mark=1", None),
        ("page?thread_id=t1&side=later&key=100000000000000000000", None),
        ("forget", '{"everything": "no"}'),
        ("forget", '{"dry_run": false}'),
    ],
)
def test_a_bad_request_gets_one_line_and_changes_nothing(client, memory, route, body):
    memory.add("mei", "t1", [("user", "hello")])
    method, headers = "POST" if body else "GET", {"Content-Type": "application/json"}
    answer = client.http.request(method, f"/inspector/{route}", content=body, headers=headers)
    assert answer.status_code == 400 and len(error(answer).splitlines()) == 1
    assert len(memory.history("mei", "t1")) == 1


def test_nothing_of_a_request_is_logged(client, memory, monkeypatch, caplog, capfd):
    def broken(user_id, query, **_):
        raise RuntimeError(query)

    monkeypatch.setattr(memory, "recall", broken)
    with caplog.at_level(logging.DEBUG, "turnkeep"):
        client.http.get(f"/missing?token={client.inspector.token}")
        assert client.ask("search", query="private words").status_code == 500
    assert caplog.messages == [f"a request failed: RuntimeError at {__file__}:{broken.__code__.co_firstlineno + 1}"]
    assert capfd.readouterr() == ("", "")


def test_a_port_or_a_user_that_cannot_be_used_is_named(client, capsys):
    for option, value, named in (
        ("--port", client.port, client.port),
        ("--port", 70_000, 70_000),
        ("--user", " ", "user"),
    ):
        assert main(["ui", "--no-browser", option, str(value)]) == 1
        assert str(named) in capsys.readouterr().err


LAUNCHER = """
import asyncio, select, signal, sys, webbrowser
from langchain_core.language_models import FakeListChatModel
from turnkeep import Memory, services
from turnkeep.cli import main
from turnkeep.models import chat

class Waiting(FakeListChatModel):
    async def _astream(self, *arguments, **options):
        async for chunk in super()._astream(*arguments, **options):
            yield chunk
            await asyncio.to_thread(select.select, [sys.stdin], [], [], 60)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
webbrowser.open = lambda url: print(url, flush=True)
chat.model_from_env = lambda: Waiting(responses=["kept"])
services.open_embedder = lambda *_: None
assert not main(["ui", "--user", "mei", "--memory-by", "rules"])
with Memory(embeddings=None) as memory:
    print([message.text for message in memory.history("mei", "t1")])
"""


def test_ui_prints_its_address_opens_a_browser_and_keeps_the_reply_under_way_at_ctrl_c():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", LAUNCHER], text=True, **pipes) as process:
        try:
            origin, token = process.stdout.readline().strip().split("/#token=")
            assert process.stdout.readline().startswith(f"{origin}/#ticket=")
            body = {"messages": [{"role": "user", "content": "hello"}], "stream": True}
            headers = {"Authorization": f"Bearer {token}", "X-Thread-Id": "t1"}
            with httpx.stream(
                "POST", f"{origin}/v1/chat/completions", json=body, headers=headers, timeout=60
            ) as answer:
                assert answer.status_code == 200
            process.send_signal(signal.SIGINT)
            assert any(line.startswith("Waiting for a reply") for line in process.stderr)
            assert process.communicate("\n", 60) == ("['hello', 'kept']\n", "")
            assert process.returncode == 0
        finally:
            process.kill()
