"""What every request passes before a route sees it, and before its body is read."""

import inspect
import secrets
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from urllib.parse import quote, unquote
from uuid import UUID

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnkeep.limits import checked_id
from turnkeep.server.errors import Refusal, refusal_for

MAX_BODY_BYTES = 20_000_000
OPEN_PATHS = frozenset({"/health", "/openapi.json"})

Identity = str | int | UUID | None
UserOf = Callable[[Request], Identity | Awaitable[Identity]]

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True)
class Access:
    """Who may call. The holder of `api_key` acts for any user; one whom `user_of` names, for that user alone."""

    api_key: str | None = field(default=None, repr=False)
    user_of: UserOf | None = None
    origins: Collection[str] = ()
    """The origins, besides the server's own, whose pages may call."""
    hosts: Collection[str] | None = None
    """If given, the only values that the Host header may have, against DNS rebinding."""
    open_paths: Collection[str] = OPEN_PATHS
    max_body_bytes: int = MAX_BODY_BYTES

    def check_site(self, headers: Headers) -> None:
        hosts = headers.getlist("host")
        host = hosts[0].lower() if len(hosts) == 1 else ""
        if self.hosts is not None and host not in self.hosts:
            raise Refusal(403, "wrong_host", "this server does not go by that name: use the address that it printed")
        if set(headers.getlist("origin")) - {f"http://{host}", f"https://{host}", *self.origins}:
            raise Refusal(403, "wrong_origin", "a page of another origin may not call this server: use a back end")

    async def only_user(self, request: Request) -> str | None:
        """The one user that a request may act for, or None if it holds the key. Any other request is refused."""
        if self.api_key and bears(request, self.api_key):
            return None
        challenge = {"WWW-Authenticate": "Bearer"}
        if not self.user_of:
            advice = "the key is missing or wrong: send the server's TURNKEEP_API_KEY as `Authorization: Bearer ...`"
            raise Refusal(401, "invalid_api_key", advice, headers=challenge)
        is_async = inspect.iscoroutinefunction(self.user_of)
        found = self.user_of(request) if is_async else await run_in_threadpool(self.user_of, request)
        if (user := await found if inspect.isawaitable(found) else found) in (None, ""):
            raise Refusal(401, "not_signed_in", "the request names nobody: sign in first", headers=challenge)
        return checked_id(user, "what user_of returns")


def bears(request: Request, secret: str) -> bool:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(token.strip().encode("latin-1"), secret.encode())


class Gate:
    """Applies an `Access`, and answers every error itself, since a traceback in a server's log could quote a user."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            request, access = Request(scope), self._access
            access.check_site(request.headers)
            if scope["path"].removeprefix(scope.get("root_path", "")) not in access.open_paths:
                scope["turnkeep.only_user"] = await access.only_user(request)
            limited = _limited(receive, request.headers, access.max_body_bytes)
            await self._app({**scope, "path": _path_with_whole_ids(scope)}, limited, send_with_headers)
        except Exception as error:
            refusal = refusal_for(error)
            if not has_begun:
                await refusal.response()(scope, receive, send_with_headers)


def _limited(receive: Receive, headers: Headers, limit: int) -> Receive:
    """Refuse a body that is over the limit. FastAPI's own limit answers in plain text, which no SDK explains."""
    size = 0

    def check(length: int) -> None:
        if length > limit:
            raise Refusal(413, "body_too_large", f"that is over the limit of {limit:,} bytes: shorten or split it")

    async def receive_counted() -> Message:
        nonlocal size
        message = await receive()
        check(size := size + len(message.get("body", b"")))
        return message

    check(int(headers.get("content-length", 0)))
    return receive_counted


def _path_with_whole_ids(scope: Scope) -> str:
    """The path with `/` and `%` still escaped inside each part, since an id may hold either. `PathId` undoes that."""
    raw = (scope.get("raw_path") or b"").decode("latin-1")
    parts = (raw if unquote(raw) == scope["path"] else quote(scope["path"])).split("/")
    # Bytes that are not UTF-8 become lone surrogates, which no id may have. Replacing them would merge two people.
    return "/".join(unquote(part, errors="surrogateescape").replace("%", "%25").replace("/", "%2F") for part in parts)
