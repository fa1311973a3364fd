"""Requests that schemathesis makes from the OpenAPI description, valid and not, never get a server error."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends.servers import driver
from tests.fakes import StrictModel
from tests.server.serving import KEY, serving
from turnkeep import Memory
from turnkeep.server import create_app

pytestmark = pytest.mark.services

# Most requests name what is stored, so that they get further than the first look-up.
CONFIG = """
[[operations]]
include-path-regex = "^/v1/users/"
parameters = { "path.user" = "mei", "path.thread" = "t1" }
"""


@pytest.mark.parametrize("config", ["", CONFIG], ids=["any ids", "stored ids"])
def test_no_request_gets_a_500(url, config, caplog):
    driver("schemathesis")
    Path("schemathesis.toml").write_text(config)
    model = StrictModel(reply=lambda messages: "{}")
    with (
        Memory(url, embeddings=None, memory_model=model) as memory,
        serving(create_app(memory, model, api_key=KEY)) as origin,
    ):
        memory.add("mei", "t1", ["I live in Leeds", {"role": "assistant", "content": "Noted."}])
        command = [str(Path(sys.executable).with_name("schemathesis")), "run", f"{origin}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {KEY}", "--checks", "not_a_server_error", "--mode", "all"]
        command += ["--seed", "1", "--max-examples", "30", "--phases", "coverage,fuzzing", "--request-timeout", "120"]
        command += ["--generation-database", "none", "--suppress-health-check", "all", "--continue-on-failure"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert model.requests and not model.refusals and "a request failed" not in caplog.text
