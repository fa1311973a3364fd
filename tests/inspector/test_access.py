import json
import logging
import re
import signal
import subprocess
import sys
import urllib.request
from importlib.resources import files
from pathlib import Path

import pytest

from turnkeep.errors import UsageError
from turnkeep.inspector.handler import MAX_BODY_BYTES
from turnkeep.inspector.routes import ROUTES
from turnkeep.inspector.server import Inspector, serve

STATIC = files("turnkeep.inspector") / "static"


@pytest.fixture
def url(path):
    """One back end is enough here: the routes are tested on each."""
    return path


def test_it_listens_on_loopback_with_a_token_of_its_own(launch):
    first, second = launch(), launch()
    assert first.server.socket.getsockname()[0] == "127.0.0.1"
    assert first.access.url == f"http://127.0.0.1:{first.port}/#token={first.access.token}"
    foreign = {"Authorization": f"Bearer {second.access.token}"}
    assert first.request("POST", "/api/threads", "{}", foreign).status == 401


def test_every_route_needs_the_token(client, memory):
    memory.add("mei", "t1", [("user", "hello")])
    body = json.dumps({"everything": True, "dry_run": False})
    for given in (None, "", "Bearer ", "Bearer é", client.access.token, f"Bearer {client.access.token[:-1]}"):
        for path in (*ROUTES, "/api/token", f"/api/forget?token={client.access.token}"):
            assert client.request("POST", path, body, {"Authorization": given}).status == 401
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
    assert client.request("POST", "/api/threads", "{}", headers).status == 403
    assert client.request("GET", "/", headers=headers).status == 403


def test_localhost_is_its_own_site(client):
    headers = {"Host": f"localhost:{client.port}", "Origin": f"http://localhost:{client.port}"}
    assert client.request("POST", "/api/threads", "{}", headers).status == 200


def test_the_ticket_on_a_browsers_command_line_buys_the_token_once(client):
    url = client.access.single_use_url()
    assert client.access.token not in url
    ticket = {"Authorization": f"Bearer {url.partition('#ticket=')[2]}"}
    assert client.request("POST", "/api/threads", "{}", ticket).status == 401
    assert json.loads(client.request("POST", "/api/token", "{}", ticket).body) == {"token": client.access.token}
    assert client.request("POST", "/api/token", "{}", ticket).status == 401


def test_a_get_reaches_only_the_pages_files(client):
    assert client.request("GET", "/app.js").headers.get_content_type() == "text/javascript"
    for path in ("/api/threads", "/../server.py", "/%2e%2e/server.py", "/static/app.js"):
        assert client.request("GET", path).status == 404


def test_every_answer_carries_the_policy_and_is_not_cached(client):
    streamed = client.post("chat", thread_id="t1", text="hello")
    for answer in (client.request("GET", "/"), client.post("threads"), streamed, client.request("OPTIONS", "/")):
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert (answer.headers["Cache-Control"], answer.headers["Referrer-Policy"]) == ("no-store", "no-referrer")
        assert "Access-Control-Allow-Origin" not in answer.headers


def test_the_page_is_whole_and_names_no_other_site(client):
    for file in STATIC.iterdir():
        source = file.read_text(encoding="utf-8").replace("http://www.w3.org/2000/svg", "")
        assert not re.search(r"https?://|innerHTML|outerHTML|insertAdjacentHTML", source), file.name
        for path in re.findall(r'"\.?(/\w+\.\w+)"', source):
            assert client.request("GET", path).status == 200, path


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
    assert client.post("chat", thread_id="t1", text="x" * 5 * MAX_BODY_BYTES).status == 413
    assert client.request("POST", "/api/threads", headers={"Content-Length": str(10**12)}).status == 413
    assert client.request("POST", "/api/threads", headers={"Content-Length": "-1"}).status == 411


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("threads", b"\xff"),
        ("threads", "[]"),
        pytest.param("threads", "[" * 100_000, id="nested"),
        ("threads", '{"user_id": "other"}'),
        ("threads", '{"self": 1}'),
        ("threads", '{"limit": -1}'),
        ("threads", '{"\\ud800": 1}'),
        ("thread", '{"thread_id": "\\ud800"}'),
        ("thread", '{"thread_id": ""}'),
        ("page", '{"thread_id": "t1", "side": "later", "key": 100000000000000000000}'),
        ("chat", '{"thread_id": "t1", "text": " "}'),
        ("forget", '{"everything": true}'),
        ("forget", '{"everything": "no", "dry_run": false}'),
        ("forget", '{"dry_run": false}'),
    ],
)
def test_a_bad_request_gets_one_line_and_changes_nothing(client, memory, route, body):
    memory.add("mei", "t1", [("user", "hello")])
    answer = client.request("POST", f"/api/{route}", body)
    assert answer.status == 400 and len(answer.error.splitlines()) == 1
    assert len(memory.history("mei", "t1")) == 1


def test_nothing_of_a_request_is_logged(client, memory, monkeypatch, caplog, capfd):
    def broken(user_id, query, **_):
        raise RuntimeError(query)

    monkeypatch.setattr(memory, "recall", broken)
    with caplog.at_level(logging.DEBUG, "turnkeep"):
        client.request("GET", f"/missing?token={client.access.token}")
        assert client.post("search", query="private words").status == 500
    assert caplog.messages == ["an inspector request failed: RuntimeError"]
    assert capfd.readouterr() == ("", "")


def test_a_port_that_cannot_be_used_is_named(client, memory):
    for port in (client.port, 70_000, "80"):
        with pytest.raises(UsageError, match=f"port.*{port}"):
            serve(memory, client.graph, "mei", port=port, open_browser=False)
    with pytest.raises(UsageError, match="user_id"):
        Inspector(memory, client.graph, "")


LAUNCHER = """
import select, signal, sys, webbrowser
from langchain_core.language_models import FakeListChatModel
from turnkeep import Memory, build_graph
from turnkeep.inspector.server import serve

class Waiting(FakeListChatModel):
    async def _astream(self, *arguments, **options):
        print("asked", flush=True)
        select.select([sys.stdin], [], [], 20)
        async for chunk in super()._astream(*arguments, **options):
            yield chunk

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
webbrowser.open = lambda url: print(url, flush=True)
with Memory(":memory:", embeddings=None) as memory:
    serve(memory, build_graph(Waiting(responses=["kept"]), memory, memory_model=None), "mei")
    print([message.text for message in memory.history("mei", "t1")])
"""


def test_serve_prints_its_address_opens_a_browser_and_keeps_the_reply_under_way_at_ctrl_c():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", LAUNCHER], text=True, **pipes) as process:
        try:
            origin, token = process.stdout.readline().strip().split("/#token=")
            assert process.stdout.readline().startswith(f"{origin}/#ticket=")
            body = b'{"thread_id": "t1", "text": "hello"}'
            request = urllib.request.Request(f"{origin}/api/chat", body, {"Authorization": f"Bearer {token}"})
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
            assert process.stdout.readline() == "asked\n"
            process.send_signal(signal.SIGINT)
            assert any(line.startswith("Waiting for a reply") for line in process.stderr)
            assert process.communicate("\n", 20) == ("['hello', 'kept']\n", "")
            assert process.returncode == 0
        finally:
            process.kill()
