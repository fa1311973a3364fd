"""The routes of OpenAI's protocol: a turn, streamed or not, and the list of models."""

import asyncio
import json
import time
from typing import Annotated, Any
from urllib.parse import unquote_to_bytes

from fastapi import APIRouter, Header, Request, Response
from langchain_core.messages import AIMessage
from pydantic import AfterValidator
from starlette.types import Receive, Scope, Send

from turnkeep.learning.preferences import zone_of
from turnkeep.limits import checked_id
from turnkeep.server.callers import Admitted
from turnkeep.server.errors import Refusal, refusal_for
from turnkeep.server.protocol import ChatRequest, Completion, Json, calls_of, finish_reason_of, usage_of, words_of
from turnkeep.server.turns import ServedTurn

router = APIRouter(prefix="/v1", tags=["chat"])

_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]
_ON_TRANSCRIPTS = (
    "True: the messages are the whole thread. False: they replace nothing. "
    "Left out: only an exact match with the thread counts as an edit."
)


def _decoded(value: str) -> str:
    """A header's text, which browsers can send only percent-encoded, and curl sends as UTF-8."""
    return unquote_to_bytes(value.encode("latin-1")).decode(errors="surrogateescape")


def _header(name: str, description: str, example: object) -> Any:
    return Header(alias=name, description=description, examples=[example])


_DECODED = AfterValidator(_decoded)


@router.post(
    "/chat/completions",
    response_model=Completion,
    responses={200: {"description": "The reply, or with `stream` its chunks.", "content": {"text/event-stream": {}}}},
)
async def complete_chat(
    request: Request,
    body: ChatRequest,
    caller: Admitted,
    thread_id: Annotated[str, _header("X-Thread-Id", "The conversation.", "monday"), _DECODED],
    space: Annotated[str | None, _header("X-Space", "A project of that user.", "work"), _DECODED] = None,
    private: Annotated[bool, _header("X-Private", "Keep a new thread apart from all other memory.", False)] = False,
    timezone: Annotated[str | None, _header("X-Timezone", "The user's.", "Europe/London"), _DECODED] = None,
    is_transcript: Annotated[bool | None, _header("X-Transcript", _ON_TRANSCRIPTS, False)] = None,
) -> Response:
    """Run a turn: store the new message, ask the model with a bounded window and memory, and store the reply."""
    if timezone and not zone_of(timezone):
        raise Refusal(400, "invalid_request", "that time zone is unknown: name one like Europe/London", "X-Timezone")
    options = {"user_id": caller.acting_for(body.user), "space": space, "private": private, "timezone": timezone}
    turns = request.app.state.turns
    turn = ServedTurn(turns, body, checked_id(thread_id, "X-Thread-Id"), options, is_transcript)
    return _TurnResponse(turn, body, turns.model_name)


@router.get("/models")
async def list_models(request: Request, caller: Admitted) -> Json:
    """List the one model that the server was started with."""
    model = {"id": request.app.state.turns.model_name, "object": "model", "created": 0, "owned_by": "turnkeep"}
    return {"object": "list", "data": [model]}


class _TurnResponse(Response):
    """Runs a turn in a task of its own: a slow reader does not hold the thread, and one who leaves stops the turn.

    Nothing is sent before the model's first words, so that an error until then has its own status.
    """

    def __init__(self, turn: ServedTurn, request: ChatRequest, model_name: str) -> None:
        super().__init__()
        self._turn, self._request = turn, request
        self._head = {"id": turn.reply_id, "created": int(time.time()), "model": model_name}
        self._unsent: list[str] = []
        self._has_news = asyncio.Event()
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.create_task(self._turn.answer(self._show))
        answering.add_done_callback(lambda _: self._has_news.set())
        watching = asyncio.create_task(_stop_on_disconnect(receive, answering))
        try:
            while await self._has_news.wait() and not answering.done():
                self._has_news.clear()
                await self._flush(send)
            if answering.cancelled():  # nobody reads this, but a middleware may insist on a response
                await (
                    self._flush(send, is_last=True) if self._has_begun else Response(None, 499)(scope, receive, send)
                )
            elif self._request.stream:
                await self._end_stream(answering, send)
            else:
                await Response(self._whole(answering.result()), media_type="application/json")(scope, receive, send)
        finally:
            watching.cancel()
            _stop(answering)
            await asyncio.gather(answering, return_exceptions=True)

    def _whole(self, reply: AIMessage) -> str:
        message = {"role": "assistant", "content": "", "refusal": reply.additional_kwargs.get("refusal")}
        if calls := calls_of(reply):
            message |= {"content": None, "tool_calls": calls}
        choice = {"index": 0, "message": message | words_of(reply), "finish_reason": finish_reason_of(reply)}
        return json.dumps({**self._head, "object": "chat.completion", "choices": [choice], "usage": usage_of(reply)})

    def _show(self, piece: AIMessage) -> None:
        if self._request.stream and (words := words_of(piece)):
            self._add_delta(words)
            self._has_news.set()

    def _add_delta(self, delta: Json, finish_reason: str | None = None) -> None:
        role = {} if self._has_begun or self._unsent else {"role": "assistant"}
        self._add_chunk(choices=[{"index": 0, "delta": role | delta, "finish_reason": finish_reason}])

    def _add_chunk(self, **fields: object) -> None:
        self._unsent.append(json.dumps({**self._head, "object": "chat.completion.chunk", **fields}))

    async def _end_stream(self, answering: asyncio.Task[AIMessage], send: Send) -> None:
        try:
            reply = answering.result()
        except Exception as error:
            if not self._has_begun:
                raise
            self._unsent.append(refusal_for(error).body)
        else:
            if calls := calls_of(reply):  # whole, and only now that they are stored with the ids that they keep
                self._add_delta({"tool_calls": [{"index": index, **call} for index, call in enumerate(calls)]})
            self._add_delta({}, finish_reason_of(reply))
            if self._request.stream_options and self._request.stream_options.include_usage:
                self._add_chunk(choices=[], usage=usage_of(reply))
            self._unsent.append("[DONE]")
        await self._flush(send, is_last=True)

    async def _flush(self, send: Send, *, is_last: bool = False) -> None:
        events, self._unsent = "".join(f"data: {event}\n\n" for event in self._unsent), []
        if not self._has_begun:
            self._has_begun = True
            await send({"type": "http.response.start", "status": 200, "headers": list(_STREAM_HEADERS)})
        await send({"type": "http.response.body", "body": events.encode(), "more_body": not is_last})


async def _stop_on_disconnect(receive: Receive, answering: asyncio.Task[AIMessage]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    _stop(answering)


def _stop(answering: asyncio.Task[AIMessage]) -> None:
    if not answering.cancelling():  # a second time would interrupt the storing of the reply
        answering.cancel()
