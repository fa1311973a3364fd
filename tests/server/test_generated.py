"""Generated requests, valid and not, never get a server error."""

import copy
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from random import Random

import httpx
import pytest

from tests.backends.servers import driver
from tests.fakes import StrictModel
from tests.server.serving import AUTHORIZED, KEY, serving
from turnkeep import Memory
from turnkeep.server import create_app

# The requests name what is stored, so that they get further than the first look-up.
STORED_IDS = """
[parameters]
"path.user" = "mei"
"path.thread" = "t1"
"header.X-Thread-Id" = "t1"
"header.X-Timezone" = "UTC"
"""
ODD_IDS = ["%00", "%20", "%FF", "%ED%A0%80", "%2F", "%25", "'%22%5C", "x" * 600]
ODD_VALUES = [
    None,
    True,
    -1,
    10**30,
    1e308,
    "",
    " ",
    "\0",
    "\ud800",
    "data:",
    "{",
    [],
    [[]],
    [None],
    [{}],
    {},
    {"": {}},
]
CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
BLOCKS = [
    {"type": "text", "text": "Look"},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD", "detail": "low"}},
    {"type": "file", "file": {"filename": "a.txt", "file_data": "data:text/plain;base64,QUJD"}},
    {"type": "input_audio", "input_audio": {"data": "QUJD", "format": "wav"}},
]
FULL_REQUEST = {
    "user": "mei",
    "stream": False,
    "tools": [
        {"type": "function", "function": {"name": "look", "description": "Look.", "parameters": {"type": "object"}}}
    ],
    "messages": [
        {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": BLOCKS, "name": "Mei", "id": "q", "created_at": "2026-01-01T00:00:00Z"},
        {"role": "assistant", "content": None, "tool_calls": [CALL], "reasoning_content": "Hm", "refusal": None},
        {"role": "tool", "tool_call_id": "c", "content": "rain"},
    ],
}


@pytest.fixture
def answers():
    """How often the server gave each status, by path."""
    return Counter()


@pytest.fixture
def origin(url, answers):
    async def counting(scope, receive, send):
        async def counted(message):
            answers.update([(scope["path"], message["status"])] if "status" in message else [])
            await send(message)

        await app(scope, receive, counted)

    model = StrictModel(reply=lambda messages: "{}")
    with Memory(url, embeddings=None, memory_model=model) as memory:
        memory.add("mei", "t1", ["I live in Leeds", {"role": "assistant", "content": "Noted."}])
        app = create_app(memory, model, api_key=KEY)
        with serving(counting) as origin:
            yield origin


@pytest.mark.services
def test_requests_made_from_the_openapi_description(origin, answers):
    driver("schemathesis")
    Path("schemathesis.toml").write_text(STORED_IDS)
    command = [str(Path(sys.executable).with_name("schemathesis")), "run", f"{origin}/openapi.json"]
    command += ["--header", f"Authorization: Bearer {KEY}", "--checks", "not_a_server_error", "--mode", "all"]
    command += ["--seed", "1", "--max-examples", "10", "--phases", "coverage,fuzzing", "--request-timeout", "120"]
    command += ["--generation-database", "none", "--suppress-health-check", "all", "--continue-on-failure"]
    done = subprocess.run(command, capture_output=True, text=True)
    # Its exit status also tells of its own luck in making requests, so the server's answers are counted instead.
    assert answers.total() > 500 and answers["/v1/chat/completions", 200], done.stdout + done.stderr
    assert max(status for _, status in answers) < 500 and "Network Error" not in done.stdout, done.stdout


def test_odd_ids_in_every_path(origin):
    with httpx.Client(base_url=origin, headers=AUTHORIZED) as http:
        for path, methods in http.get("/openapi.json").json()["paths"].items():
            for name in re.findall(r"\{\w+\}", path):
                for odd, method in ((odd, method) for odd in ODD_IDS for method in methods):
                    target = re.sub(r"\{\w+\}", "mei", path.replace(name, odd))
                    assert http.request(method, target, json={}).status_code < 500, (method, target)


def places_in(value, path=()):
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in inside:
        yield (*path, key)
        yield from places_in(item, (*path, key))


def test_a_full_chat_request_with_one_value_spoilt(origin):
    """The description leaves messages open, so this goes where a schema does not lead."""
    random, failures = Random(0), []
    cases = [(path, odd) for path in places_in(FULL_REQUEST) for odd in ODD_VALUES]
    with httpx.Client(base_url=origin, headers={**AUTHORIZED, "Content-Type": "application/json"}) as http:
        for number, (path, odd) in enumerate(random.sample(cases, 150)):
            holder = body = copy.deepcopy(FULL_REQUEST)
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = odd
            response = http.post(
                "/v1/chat/completions", content=json.dumps(body), headers={"X-Thread-Id": f"n{number}"}
            )
            failures += [(path, odd, response.text)] * response.is_server_error
    assert not failures
