import os

import pytest

from tests.backends.servers import fresh_postgres
from turnkeep import Memory

SETTINGS = ("OPENAI_", "TURNKEEP_", "MODEL_NAME", "EMBEDDING_", "LANGSMITH_", "LANGCHAIN_")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path, request):
    """No test sees the developer's keys, `.env` or memory, and only marked tests reach the model hub."""
    for name in list(os.environ):
        if name.startswith(SETTINGS) and not name.startswith("TURNKEEP_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TURNKEEP_DB", str(tmp_path / "default.db"))
    monkeypatch.setenv("LANGGRAPH_CLI_NO_ANALYTICS", "1")
    monkeypatch.setenv("LANGGRAPH_NO_VERSION_CHECK", "true")
    if not request.node.get_closest_marker("download"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))


@pytest.fixture
def path(tmp_path):
    """For what only SQLite does."""
    return str(tmp_path / "memory.db")


@pytest.fixture
def postgres():
    """For what only PostgreSQL does. Mark the test `services`."""
    with fresh_postgres() as url:
        yield url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def url(request):
    """An empty database of each kind in turn."""
    return request.getfixturevalue("postgres" if request.param == "postgres" else "path")


@pytest.fixture
def memory(url):
    with Memory(url, embeddings=None) as memory:
        yield memory
