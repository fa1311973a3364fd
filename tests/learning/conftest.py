import pytest

from tests.fakes import StrictModel
from turnkeep import Memory


@pytest.fixture
def reader():
    return StrictModel(reply=lambda messages: "{}")


@pytest.fixture
def modelled(url, reader):
    """A memory whose memory model is `reader`."""
    with Memory(url, embeddings=None, memory_model=reader) as memory:
        yield memory
