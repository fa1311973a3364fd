from contextlib import ExitStack

import pytest

from tests.providers.server import Provider
from turnkeep.models import secrets


@pytest.fixture(autouse=True)
def no_known_keys(monkeypatch):
    """No test may lean on a key that an earlier one made known."""
    monkeypatch.setattr(secrets, "_keys_in_use", set())


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Provider(*args, **kwargs))
