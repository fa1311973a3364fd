"""Checks and answers the inspector's HTTP requests.

A GET serves the page's files, which hold no data. All else is a POST of JSON, so no URL holds a user's text.
"""

import json
import logging
import secrets
import threading
from collections.abc import Iterator
from functools import cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from typing import Any

from pydantic_core import to_jsonable_python

from turnkeep.errors import TurnkeepError, UsageError
from turnkeep.inspector.routes import ROUTES, Routes
from turnkeep.models.failures import explain

log = logging.getLogger("turnkeep")

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 1_000_000

_MOST_BODIES_DISCARDED = 32
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NO_TOKEN = "this page has no valid token: open the address that `turnkeep ui` printed"


class Access:
    """Decides who may use the inspector: a page from its own origin that holds this launch's token.

    The token travels in a URL's fragment, which no request or referrer carries, and then in a header.
    A cookie would be sent to every other port of this machine.
    """

    def __init__(self, port: int) -> None:
        self.origin = f"http://{LOOPBACK}:{port}"
        self.token = secrets.token_urlsafe(32)
        names = (LOOPBACK, "localhost")
        self._hosts = {f"{name}:{port}" for name in names} | set(names if port == 80 else ())
        self._ticket: str | None = None
        self._lock = threading.Lock()

    @property
    def url(self) -> str:
        return f"{self.origin}/#token={self.token}"

    def single_use_url(self) -> str:
        """Make an address that works once, for a browser's command line, which other accounts can read."""
        self._ticket = secrets.token_urlsafe(32)
        return f"{self.origin}/#ticket={self._ticket}"

    def is_own_site(self, hosts: list[str], origins: list[str]) -> bool:
        """Check the Host header, against DNS rebinding, and the Origin header, against another site's page."""
        host = hosts[0].lower() if len(hosts) == 1 else ""
        return host in self._hosts and origins in ([], [f"http://{host}"])

    def admits(self, authorization: str) -> bool:
        return _bears(authorization, self.token)

    def redeem(self, authorization: str) -> bool:
        with self._lock:
            if self._ticket is None or not _bears(authorization, self._ticket):
                return False
            self._ticket = None
            return True


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Handler(BaseHTTPRequestHandler):
    timeout = 30  # seconds that a silent client may hold a thread

    def __init__(self, access: Access, routes: Routes, *connection: Any) -> None:
        self._access, self._routes = access, routes
        super().__init__(*connection)

    def do_GET(self) -> None:
        try:
            self._check_site()
            if not (file := _static_files().get(self.path.partition("?")[0])):
                raise _Refusal(HTTPStatus.NOT_FOUND, "there is no such page")
        except _Refusal as refusal:
            self.send_error(refusal.status, str(refusal))
        else:
            self._send(HTTPStatus.OK, *file)

    def do_POST(self) -> None:
        try:
            answer = self._answer()
        except _Refusal as refusal:
            self.send_error(refusal.status, str(refusal))
            if refusal.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                self._discard_body()
        except UsageError as error:
            self.send_error(HTTPStatus.BAD_REQUEST, explain(error))
        except Exception as error:
            self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR, _reported(error))
        else:
            if isinstance(answer, Iterator):
                self._stream(answer)
            else:
                self._send(HTTPStatus.OK, "application/json", _encoded(answer))

    def _answer(self) -> object:
        body = self._body()  # first, since closing on unread bytes resets the connection and loses the refusal
        self._check_site()
        authorization = self.headers.get("Authorization", "")
        if self.path == "/api/token" and self._access.redeem(authorization):
            return {"token": self._access.token}
        if not self._access.admits(authorization):
            raise _Refusal(HTTPStatus.UNAUTHORIZED, _NO_TOKEN)
        if not (route := ROUTES.get(self.path)):
            raise _Refusal(HTTPStatus.NOT_FOUND, "there is no such route: reload the page")
        try:
            arguments = json.loads(body)
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            raise UsageError("the request must be a JSON object")
        return route(self._routes, arguments)

    def _check_site(self) -> None:
        if not self._access.is_own_site(self.headers.get_all("Host", []), self.headers.get_all("Origin", [])):
            raise _Refusal(HTTPStatus.FORBIDDEN, f"the inspector answers only its own page, at {self._access.origin}")

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 20):
            raise _Refusal(HTTPStatus.LENGTH_REQUIRED, "the request needs a Content-Length")
        if int(length) > MAX_BODY_BYTES:
            reason = f"that is over the limit of {MAX_BODY_BYTES:,} bytes: shorten or split it"
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
        try:
            return self.rfile.read(int(length))
        except OSError:
            raise _Refusal(HTTPStatus.REQUEST_TIMEOUT, "the request did not arrive whole: send it again") from None

    def _discard_body(self) -> None:
        """Read and drop an oversized body, since a browser reads no answer until it has sent everything."""
        self.connection.settimeout(1)
        for _ in range(_MOST_BODIES_DISCARDED):
            if not self.rfile.read(MAX_BODY_BYTES):
                return

    def _stream(self, events: Iterator[object]) -> None:
        """Send one JSON event a line."""
        self._begin(HTTPStatus.OK, "application/x-ndjson")
        for event in _concluded(events):
            self.wfile.write(_encoded(event) + b"\n")

    def _send(self, status: int, content_type: str, body: bytes) -> None:
        self._begin(status, content_type, len(body))
        self.wfile.write(body)

    def _begin(self, status: int, content_type: str, length: int | None = None) -> None:
        self.send_response_only(status)
        sized = {} if length is None else {"Content-Length": str(length)}
        for name, value in {"Content-Type": f"{content_type}; charset=utf-8", **sized, **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self._send(code, "application/json", _encoded({"error": message or HTTPStatus(code).phrase}))

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""


def _bears(authorization: str, secret: str) -> bool:
    return secrets.compare_digest(authorization.encode(errors="replace"), f"Bearer {secret}".encode())


def _concluded(events: Iterator[object]) -> Iterator[object]:
    try:
        yield from events
    except Exception as error:
        yield {"error": explain(error)}
    else:
        yield {"done": True}


def _reported(error: Exception) -> str:
    if not isinstance(error, TurnkeepError):
        log.error("an inspector request failed: %s", type(error).__name__)  # its words could quote the user
    return explain(error)


def _encoded(value: object) -> bytes:
    return json.dumps(value, default=to_jsonable_python, separators=(",", ":")).encode()


@cache
def _static_files() -> dict[str, tuple[str, bytes]]:
    """Load the page's files, by URL path. A request's path is only ever a key here, never a file's name."""
    found = {
        f"/{file.name}": (content_type, file.read_bytes())
        for file in files("turnkeep.inspector").joinpath("static").iterdir()
        if (content_type := _TYPES.get(file.name.rpartition(".")[2]))
    }
    return {"/": found.pop("/index.html"), **found}
