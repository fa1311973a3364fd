"""Errors as a client gets them: in OpenAI's shape, with the right status and a `code` that never changes."""

import json
import logging
import traceback
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from turnkeep.errors import ModelError, OwnershipError, StorageError, Superseded, UsageError
from turnkeep.models.failures import explain, is_broken_off, is_overflow, status_of

log = logging.getLogger("turnkeep")

_OWN_ERRORS = (
    (OwnershipError, 403, "thread_of_another_user"),
    (UsageError, 400, "invalid_request"),
    (Superseded, 409, "superseded"),
    (ModelError, 502, "model_failed"),
    (StorageError, 503, "storage_failed"),
)
_NOT_JSON = "the body must be a JSON object in UTF-8, sent as Content-Type: application/json"
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Fault(BaseModel):
    message: str = Field(description="The cause and the cure, for a person.")
    type: str
    param: str | None = Field(description="The field, header or part of the path that is wrong.")
    code: str = Field(description="For a program. It never changes.")


class ErrorReply(BaseModel):
    error: Fault


class Refusal(HTTPException):
    """An error that is ready for the client. A route raises one to give a `code` of its own."""

    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, message, headers)
        self.code, self.param = code, param

    @property
    def body(self) -> str:
        kind = _TYPES.get(self.status_code, "invalid_request_error" if self.status_code < 500 else "server_error")
        return json.dumps({"error": {"message": self.detail, "type": kind, "param": self.param, "code": self.code}})

    def response(self) -> Response:
        return Response(self.body, self.status_code, self.headers, "application/json")


def refusal_for(error: Exception) -> Refusal:
    """Say what a client is told of an error. One that nobody expected is logged by its type and place alone."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, UnicodeDecodeError | RecursionError):  # FastAPI could not parse the body
            return Refusal(400, "invalid_json", _NOT_JSON)
        code = "invalid_request" if error.status_code == 400 else HTTPStatus(error.status_code).name.lower()
        return Refusal(error.status_code, code, str(error.detail), headers=error.headers)
    if isinstance(error, RequestValidationError):
        return _invalid(error)
    for kind, status, code in _OWN_ERRORS:
        if isinstance(error, kind):
            return Refusal(status, code, explain(error))
    places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    log.error("a request failed: %s", " at ".join([kind_of(error), *places[-1:]]))
    return Refusal(500, "internal_error", f"the server failed with {type(error).__name__}: try again")


def model_refusal(error: Exception) -> Refusal:
    """Say what a client is told of its model's error. A status that would blame the client's key or URL becomes 502."""
    status, kinds = status_of(error), " ".join(kind.__name__ for kind in type(error).__mro__)
    log.warning("the model failed: %s", kind_of(error))
    if is_overflow(error):
        return Refusal(400, "context_length_exceeded", explain(error))
    if status in (400, 413, 422):
        return Refusal(400, "model_refused", explain(error))
    if status == 429:
        wait = getattr(getattr(error, "response", None), "headers", {}).get("retry-after")
        return Refusal(429, "model_rate_limited", explain(error), headers={"Retry-After": wait} if wait else None)
    if status in (408, 504) or "Timeout" in kinds:
        return Refusal(504, "model_timeout", explain(error))
    if "Connect" in kinds and not is_broken_off(error):
        return Refusal(502, "model_unreachable", explain(error))
    is_final = status in (401, 402, 403, 404)  # OpenAI's clients would try a 502 twice more
    return Refusal(502, "model_failed", explain(error), headers={"X-Should-Retry": "false"} if is_final else None)


def kind_of(error: Exception) -> str:
    """What a log may say of an error, whose words could quote a user."""
    return f"HTTP {status}" if (status := status_of(error)) else type(error).__name__


async def answer_error(request: Request, error: Exception) -> Response:
    return refusal_for(error).response()


def _invalid(error: RequestValidationError) -> Refusal:
    fault = max(error.errors(), key=lambda fault: len(fault["loc"]))  # of a union's forms, the one that got furthest
    source, *path = fault["loc"]
    if source == "body" and (fault["type"] == "json_invalid" or not path):
        if fault["type"] == "value_error":
            return Refusal(400, "invalid_request", fault["msg"].removeprefix("Value error, "))
        return Refusal(400, "invalid_json", _NOT_JSON)
    param = ".".join(map(str, path))[:200]
    cause = "is missing" if fault["type"] == "missing" else f"is wrong: {fault['msg'].removeprefix('Value error, ')}"
    return Refusal(400, "invalid_request", f"{param!r} in the request's {source} {cause}", param)
