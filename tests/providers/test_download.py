"""Downloads from a hub on the loopback. Each has its own process, as the hub's library reads its settings once."""

import hashlib
import json
import os
import random
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

CONTENT = b"GGUF" + random.Random(0).randbytes(299_996)
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()
FETCH = "from turnkeep.models.gguf_files import gguf_file; print(gguf_file('maker/m-GGUF'))"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked += 1
        self.redirect()

    def do_GET(self):
        if "/tree/" in self.path:
            listing = json.dumps([{"type": "file", "path": "m.gguf", "size": len(CONTENT), "oid": "0"}]).encode()
            self.begin(200, {"Content-Length": len(listing)})
            self.wfile.write(listing)
        elif "/resolve/" in self.path:
            self.redirect()
        elif self.path == "/file":
            self.send_file()
        else:
            self.send_error(404)

    def redirect(self):
        """As the hub does for a large file, to another host."""
        hub = self.server
        hub.hub_tokens.add(self.headers["Authorization"])
        commit = revision if (revision := self.path.split("/")[4]) != "main" else "a" * 40
        linked = {"X-Repo-Commit": commit, "X-Linked-ETag": f'"{hub.etag}"', "X-Linked-Size": len(CONTENT)}
        self.begin(302, {**linked, "Location": f"http://localhost:{hub.server_port}/file", "Content-Length": 0})

    def send_file(self):
        hub = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.knows_ranges else 0
        hub.starts.append(start)
        hub.file_tokens.add(self.headers["Authorization"])
        self.begin(206 if start else 200, {"Content-Length": len(CONTENT) - start})
        self.wfile.write(hub.content[start:][: hub.cuts.pop(0) if hub.cuts else None])
        hub.may_hang_up.wait()

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *entry):
        pass


class Hub(ThreadingHTTPServer):
    """`cuts` says after how many bytes each of the next answers breaks off. `starts` records where each began."""

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.home, self.content, self.etag, self.knows_ranges = home, CONTENT, CHECKSUM, True
        self.cuts, self.starts, self.asked, self.hub_tokens, self.file_tokens = [], [], 0, set(), set()
        self.may_hang_up, self.clients = threading.Event(), []
        self.may_hang_up.set()

    def start(self, program=FETCH, **settings):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        own = {"HF_HOME": str(self.home), "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "no_proxy": "*"}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.clients.append(
            subprocess.Popen([sys.executable, "-c", program], env=inherited | own | settings, **options)
        )
        return self.clients[-1]

    def run(self, program=FETCH, **settings):
        return output_of(self.start(program, **settings))

    def stored(self):
        """The size of each file in the cache that holds any of the model."""
        files = (path for path in self.home.rglob("*") if path.is_file() and not path.is_symlink())
        return {path.name: path.stat().st_size for path in files if path.read_bytes().startswith(b"GGUF")}

    def is_finished(self, output):
        return Path(output.splitlines()[-1]).read_bytes() == CONTENT and list(self.stored().values()) == [len(CONTENT)]


def output_of(process):
    return process.communicate(timeout=120)[0]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hub") as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        yield hub
        hub.may_hang_up.set()
        hub.shutdown()
        for client in hub.clients:
            client.kill()
            client.wait()


def test_a_connection_that_keeps_dropping_fetches_each_byte_once_and_only_the_hub_sees_the_token(hub):
    hub.cuts = [100_000, 50_000]
    assert hub.is_finished(hub.run(HF_TOKEN="hf_mine"))
    assert hub.starts == [0, 100_000, 150_000]
    assert (hub.hub_tokens, hub.file_tokens) == ({"Bearer hf_mine"}, {None})


def test_a_process_that_waits_takes_over_from_one_that_is_killed(hub):
    hub.cuts = [100_000]
    hub.may_hang_up.clear()
    killed = hub.start()
    wait_until(lambda: list(hub.stored().values()) == [100_000])
    waiting = [hub.start(), hub.start()]
    wait_until(lambda: hub.asked == 3)
    killed.kill()
    killed.wait()
    hub.may_hang_up.set()
    assert all(hub.is_finished(output) for output in [output_of(each) for each in waiting])
    assert hub.starts == [0, 100_000]


def test_a_damaged_download_is_refused_and_dropped(hub):
    hub.content = CONTENT[:-1] + b"?"
    assert "does not match the hub's checksum; try again" in hub.run()
    assert hub.stored() == {}


def test_a_mirror_without_ranges_starts_again_and_what_an_older_release_left_is_removed(hub):
    blobs = hub.home / "hub" / "models--maker--m-GGUF" / "blobs"
    blobs.mkdir(parents=True)
    (blobs / f"{CHECKSUM}.0a1b2c3d.incomplete").write_bytes(CONTENT[:10])
    hub.cuts, hub.knows_ranges = [100_000], False
    assert hub.is_finished(hub.run())


def test_a_mirror_without_checksums_still_serves(hub):
    hub.etag = "v1"
    assert hub.is_finished(hub.run())


def test_a_cache_without_links_has_one_copy(hub):
    assert hub.is_finished(hub.run(HF_HUB_DISABLE_SYMLINKS="1"))


SERVER = """
import time, types, numpy, turnkeep.models.bert
from turnkeep import Memory

class Bert:
    def __init__(self, *files, max_tokens): pass
    def encode(self, text): return numpy.ones(1, "f")

turnkeep.models.bert.Bert, clock = Bert, time.monotonic
with Memory(":memory:") as memory:
    memory.add("mei", "t", [{"role": "user", "content": "I am allergic to peanuts"}])
    for hours in (0, 0, 1, 2):
        turnkeep.backoff.time = types.SimpleNamespace(time=time.time, monotonic=lambda: clock() + 3600 * hours)
        print("flushed:", memory.flush(), "waiting:", min(memory.stats().backlog, 1))
"""


def test_the_embedder_warns_once_and_goes_on_after_a_pause(hub):
    hub.cuts = [100_000, 0, 0]
    output = hub.run(SERVER)
    assert [line for line in output.splitlines() if line.startswith("flushed")] == [
        *["flushed: True waiting: 1"] * 3,
        "flushed: True waiting: 0",
    ]
    assert output.count("keywords alone") == 1
    assert hub.starts == [0, 100_000, 100_000, 100_000]  # both of its files have the same content here
    asked = hub.asked
    assert hub.run(SERVER).count("waiting: 0") == 4 and hub.asked == asked


def test_offline_mode_asks_nothing(hub):
    assert hub.run(SERVER, HF_HUB_OFFLINE="1").count("flushed: True") == 4
    assert hub.asked == 0
