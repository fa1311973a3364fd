import shutil
from contextlib import ExitStack

import pytest

from tests.inspector.client import Client


@pytest.fixture
def launch(memory):
    with ExitStack() as stack:

        def launch(model=None, user="mei", **options):
            client = Client(memory, model, user, **options)
            stack.callback(client.stop)
            return client

        yield launch


@pytest.fixture
def client(launch):
    return launch()


@pytest.fixture(scope="module")
def chromium():
    """For one module at a time: Playwright keeps an event loop running, which `asyncio.run` elsewhere refuses."""
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which("chromium") or pytest.fail("the browser tests need `chromium` on PATH")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def expect(chromium):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def visit(chromium, launch):
    """Opens the page. A script error, a breach of its policy or a request to another origin fails the test."""
    faults = []
    with ExitStack() as stack:

        def visit(client, url=None, **options):
            context = stack.enter_context(
                chromium.new_context(**{"viewport": {"width": 1400, "height": 800}, **options})
            )
            page = context.new_page()
            page.on("pageerror", faults.append)
            page.on(
                "console", lambda said: "Failed to load" in said.text or said.type != "error" or faults.append(said)
            )
            page.on("request", lambda sent: sent.url.startswith(client.inspector.origin) or faults.append(sent))
            page.goto(url or client.inspector.url)
            return page

        yield visit
    assert not faults
