from contextlib import ExitStack

import openai
import pytest

from tests.providers.server import Provider
from tests.server.serving import KEY, serving
from turnkeep.server import create_app


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def connect(memory):
    """Start a server for a model, and return OpenAI's client for its thread t1."""
    with ExitStack() as stack:

        def connect(model, **options):
            app = create_app(memory, model, **{"api_key": KEY, "memory_model": None, **options})
            url = stack.enter_context(serving(app)) + "/v1"
            client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, default_headers={"X-Thread-Id": "t1"})
            return stack.enter_context(client)

        yield connect
