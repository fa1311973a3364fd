"""Runs the inspector: the API for one user, with the page and its views, on loopback."""

import mimetypes
import secrets
import socket
import sys
import threading
import webbrowser
from importlib.resources import files

from fastapi import Request
from fastapi.staticfiles import StaticFiles
from langchain_core.language_models import BaseChatModel
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.types import Message, Receive, Scope, Send

from turnkeep.inspector.replies import OutlivingReplies
from turnkeep.inspector.routes import PageRoutes
from turnkeep.limits import checked_id
from turnkeep.memory import Memory
from turnkeep.policy import Policy
from turnkeep.server.app import build_app
from turnkeep.server.errors import Refusal
from turnkeep.server.gate import Access, bears
from turnkeep.server.running import LOOPBACK, origin_of, run
from turnkeep.text import printable

MAX_BODY_BYTES = 1_000_000

_STATIC = files("turnkeep.inspector") / "static"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


class Inspector:
    """An app that admits only its own page, which holds this launch's token, and only to one user's memory.

    The token travels in a URL's fragment, which no request or referrer carries, and then in a header.
    A cookie would be sent to every other port of this machine.
    """

    def __init__(
        self,
        memory: Memory,
        user_id: str,
        listener: socket.socket,
        *,
        model: BaseChatModel | None,
        policy: Policy,
        memory_model: BaseChatModel | None,
    ) -> None:
        self._user_id, self._listener = checked_id(user_id, "user_id"), listener
        self.origin, self.token = origin_of(listener), secrets.token_urlsafe(32)
        self.url = f"{self.origin}/#token={self.token}"
        self._ticket: str | None = None
        names, port = (LOOPBACK, "localhost"), listener.getsockname()[1]
        access = Access(
            user_of=self._user_of,
            hosts={f"{name}:{port}" for name in names} | set(names if port == 80 else ()),
            open_paths={"/", "/inspector/token", *(f"/{file.name}" for file in _STATIC.iterdir())},
            max_body_bytes=MAX_BODY_BYTES,
        )
        routes = PageRoutes(memory, self._user_id)
        self._app = app = build_app(memory, model, access, policy=policy, memory_model=memory_model)
        app.user_middleware.append(Middleware(OutlivingReplies, routes.replies))  # last, so behind the gate
        app.include_router(routes.router(), prefix="/inspector")
        app.post("/inspector/token")(self._redeem)
        mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
        app.mount("/", StaticFiles(directory=str(_STATIC), html=True))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await self._app(scope, receive, send_with_policy)

    def serve(self, *, open_browser: bool) -> None:
        """Print the page's address, and serve it until Ctrl-C."""
        print(f"Inspecting the memory of {printable(self._user_id)}. Ctrl-C stops.", file=sys.stderr)
        print(self.url, flush=True)
        if open_browser:  # in a thread, since some browsers hold the call until they quit
            threading.Thread(target=webbrowser.open, args=(self.single_use_url(),), daemon=True).start()
        run(self, self._listener)

    def single_use_url(self) -> str:
        """Make an address that works once, for a browser's command line, which other accounts can read."""
        self._ticket = secrets.token_urlsafe(32)
        return f"{self.origin}/#ticket={self._ticket}"

    async def _user_of(self, request: Request) -> str:
        if not bears(request, self.token):
            raise _no_token()
        return self._user_id

    async def _redeem(self, request: Request) -> dict[str, str]:
        if not (self._ticket and bears(request, self._ticket)):
            raise _no_token()
        self._ticket = None
        return {"token": self.token}


def _no_token() -> Refusal:
    return Refusal(401, "not_signed_in", "this page has no valid token: open the address that `turnkeep ui` printed")
