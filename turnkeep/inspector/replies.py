"""Lets a turn outlive the request that began it, so that any tab can follow or stop it."""

import asyncio
from collections.abc import AsyncIterator
from urllib.parse import unquote

from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnkeep.server.errors import Refusal

_TAKE_BACK = b'data: {"hidden": true}\n\n'


class LiveReply:
    """Is the client of one request for a completion, and repeats the answer to whoever asks."""

    def __init__(self, app: ASGIApp, scope: Scope, body: bytes) -> None:
        self.stopped = asyncio.Event()
        self._unread: list[Message] = [{"type": "http.request", "body": body}]
        self._start: Message = {}
        self._events: list[bytes] = []
        self._is_hidden = False
        self._news = asyncio.Event()
        self.task = asyncio.ensure_future(app(scope, self._receive, self._send))
        self.task.add_done_callback(lambda _: self._announce())

    async def response(self) -> StreamingResponse:
        """The answer, from its start. Raises what the route raised."""
        while not (self._start or self.task.done()):
            await self._news.wait()
        if not self._start:
            self.task.result()
        headers = {"Content-Type": Headers(scope=self._start).get("Content-Type", "text/event-stream")}
        return StreamingResponse(self._repeated(), self._start["status"], headers)

    def hide(self) -> None:
        """Show no more of the text until it is stored, since it may repeat what has just been forgotten."""
        self._is_hidden, self._events = True, [b""] * len(self._events) + [_TAKE_BACK]
        self._announce()

    async def _repeated(self) -> AsyncIterator[bytes]:
        sent = 0
        while sent < len(self._events) or not self.task.done():
            if sent == len(self._events):
                await self._news.wait()
            unsent, sent = self._events[sent:], len(self._events)
            yield b"".join(unsent)

    async def _receive(self) -> Message:
        if self._unread:
            return self._unread.pop()
        await self.stopped.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        self._start = self._start or message
        events = message.get("body", b"").splitlines(keepends=True)
        self._events += (event for event in events if not (self._is_hidden and b'"choices"' in event))
        self._announce()

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()


class OutlivingReplies:
    """A middleware that runs each completion as a `LiveReply`, and keeps it in `live` by its thread's id."""

    def __init__(self, app: ASGIApp, live: dict[str, LiveReply]) -> None:
        self._app, self._live = app, live

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/v1/chat/completions":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        thread_id, body = unquote(request.headers.get("X-Thread-Id", "")), await request.body()
        if thread_id in self._live:
            raise Refusal(409, "thread_busy", "a reply is still being written in this thread: wait for it, or stop it")
        reply = self._live[thread_id] = LiveReply(self._app, scope, body)
        reply.task.add_done_callback(lambda _: self._live.pop(thread_id))
        response = await reply.response()
        await response(scope, receive, send)
        return await reply.task  # though the page has gone, so that the server waits for it when it stops
