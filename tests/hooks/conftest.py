import os
from unittest import mock

import pytest

from tests.hooks.agent import Agent


@pytest.fixture
def agent(url, tmp_path, capsys, monkeypatch):
    with mock.patch.dict(os.environ):  # a hook changes its own process's variables
        os.environ.pop("CLAUDE_PROJECT_DIR", None)
        os.environ["CLAUDE_CONFIG_DIR"] = str(tmp_path / "claude")
        yield Agent(url, tmp_path, capsys, monkeypatch)
