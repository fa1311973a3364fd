"""Keeps forgotten text out of the records that `langgraph dev` has of its threads and runs.

Another process may forget at any time, even while the server is down. So the server's files get no text, and what its
API shows of a thread is brought up to date with the checkpoint before each request.
"""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from langgraph_sdk import get_client
from langgraph_sdk.errors import APIStatusError
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response

from turnkeep.langgraph_private import DevServer
from turnkeep.memory import Memory

REPLAY_TIME = timedelta(minutes=1)
"""How long after a run's end a client that lost its stream may still resume it."""

_THREAD_ROUTE = re.compile(r"/threads(?:/(?P<thread>[^/]+))?(?P<rest>/.*)?$")
_NO_STATE: dict[str, Any] = {"values": None, "interrupts": {}}


def server_app(memory: Memory) -> Starlette:
    """The `http.app` for `langgraph.json`. It adds no route, and does nothing under a server other than `dev`."""
    records = _Records(memory)
    return Starlette(lifespan=records.lifespan, middleware=[Middleware(BaseHTTPMiddleware, dispatch=records.dispatch)])


class _Records:
    def __init__(self, memory: Memory) -> None:
        self._checkpointer = memory.checkpointer
        self._versions: dict[str, int] = {}

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        if server := DevServer.current():
            server.save_instead(lambda: _without_text(server))
        yield

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        if server := DevServer.current():
            for run in filter(_has_ended, server.runs):
                run.update(_without_input(run))
                if datetime.now(UTC) - run["updated_at"] > REPLAY_TIME:
                    server.drop_events(run)
            for thread in await _threads_shown_by(request, server):
                await self._refresh(thread)
        return await call_next(request)

    async def _refresh(self, thread: dict[str, Any]) -> None:
        """Copy a thread's state into its record, if either has changed."""
        thread_id, written_at = str(thread["thread_id"]), thread.get("state_updated_at")
        saved = await self._checkpointer.aget_tuple({"configurable": {"thread_id": thread_id}})
        version = hash((written_at, repr(saved)))  # forgetting rewrites a checkpoint under the same id
        if self._versions.get(thread_id) == version:
            return
        current = await _state_of(thread_id) if saved else _NO_STATE
        if thread.get("state_updated_at") == written_at:  # or else a run has just ended, with a newer state
            thread.update(current)
            self._versions[thread_id] = version


async def _threads_shown_by(request: Request, server: DevServer) -> list[dict[str, Any]]:
    route = _THREAD_ROUTE.search(request.scope["path"])
    if not route or (route["rest"] or "").startswith(("/state", "/history")):  # these read the checkpoints
        return []
    named = route["thread"]
    if named in ("search", "count"):
        return server.threads
    if named is None:  # creating a thread that exists may return it
        with suppress(ValueError, AttributeError, RecursionError):
            named = (await request.json()).get("thread_id")
    spelled = str(named).lower().replace("-", "")
    return [thread for thread in server.threads if thread["thread_id"].hex in spelled]


async def _state_of(thread_id: str) -> dict[str, Any]:
    """Ask the server, in this process: it knows which of its graphs the thread belongs to."""
    try:
        async with get_client(api_key=None) as client:
            state = await client.threads.get_state(thread_id)
    except APIStatusError:  # such as for a graph that is no longer served
        return _NO_STATE
    interrupts = {task["id"]: task["interrupts"] for task in state["tasks"] if task["interrupts"]}
    return {"values": state["values"] or None, "interrupts": interrupts}


def _without_text(server: DevServer) -> dict[str, Any]:
    """The records to save. A run that has not ended keeps its input, since a restarted server runs it."""
    return {
        "threads": [{**thread, **_NO_STATE, "error": _kind_of(thread.get("error"))} for thread in server.threads],
        "runs": [_without_input(run) if _has_ended(run) else run for run in server.runs],
    }


def _has_ended(run: Mapping[str, Any]) -> bool:
    return run["status"] not in ("pending", "running")


def _without_input(run: Mapping[str, Any]) -> dict[str, Any]:
    return {**run, "kwargs": {**run["kwargs"], "input": None, "command": None}}


def _kind_of(error: object) -> dict[str, Any] | None:
    """An error without its message, which may quote the request."""
    return {"error": error.get("error"), "message": "see the server's log"} if isinstance(error, dict) else None
