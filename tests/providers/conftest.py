import os
from contextlib import ExitStack

import pytest

from tests.providers.server import Provider
from turnkeep.models import secrets


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    """No test may lean on the developer's provider, or on a key that an earlier test made known."""
    for name in list(os.environ):
        if name.startswith("OPENAI_"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(secrets, "_keys_in_use", set())


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Provider(*args, **kwargs))
