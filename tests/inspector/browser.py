"""What a person does on the page, and a model whose reply they can watch."""

import asyncio
import threading
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from pydantic import Field

from tests.fakes import StrictModel

PHONE = {"viewport": {"width": 390, "height": 750}, "has_touch": True, "is_mobile": True}


class Pausing(StrictModel):
    """Writes `first`, and then `second` once `finish` is set."""

    first: str = "First half, "
    second: str = "second half."
    finish: Any = Field(default_factory=threading.Event)

    async def _astream(self, *_, **__):
        yield ChatGenerationChunk(message=AIMessageChunk(self.first))
        for _ in range(3000):
            if not self.finish.is_set():
                await asyncio.sleep(0.01)
        yield ChatGenerationChunk(message=AIMessageChunk(self.second))


def box(page):
    return page.get_by_role("textbox", name="Message")


def send(page, text):
    box(page).fill(text)
    box(page).press("Enter")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def stored(page):
    return page.locator(".message:not(.live) > .text")


def live(page):
    return page.locator(".live > .text")


def search(page, query):
    go(page, "Search")
    page.get_by_role("searchbox").fill(query)
