"""Puts the server's routes together, behind the gate."""

from collections.abc import Collection
from importlib.metadata import version
from types import EllipsisType

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from langchain_core.language_models import BaseChatModel
from starlette.exceptions import HTTPException

from turnkeep.errors import UsageError
from turnkeep.limits import check_count
from turnkeep.memory import Memory
from turnkeep.policy import DEFAULT_POLICY, Policy
from turnkeep.server import chat, memory_routes
from turnkeep.server.errors import ErrorReply, answer_error
from turnkeep.server.gate import MAX_BODY_BYTES, Access, Gate, UserOf
from turnkeep.server.turns import Turns


def create_app(
    memory: Memory,
    model: BaseChatModel | None,
    *,
    api_key: str | None = None,
    user_of: UserOf | None = None,
    policy: Policy = DEFAULT_POLICY,
    memory_model: BaseChatModel | EllipsisType | None = ...,
    origins: Collection[str] = (),
    max_body_bytes: int = MAX_BODY_BYTES,
) -> FastAPI:
    """Make the app that `turnkeep serve` runs, to run or mount yourself. It needs `api_key`, `user_of` or both.

    Args:
        model: Any LangChain chat model. With None, replies quote what is remembered.
        api_key: Whoever sends it can act for any user.
        user_of: Gives a request's user, or None to refuse it. That request then reaches no other user. May be async.
        memory_model: Writes summaries and extracts facts. Left out, it is `model`; with None, sentences are copied.
        origins: The origins, besides the app's own, whose pages may call.
    """
    if api_key is None and user_of is None:
        raise UsageError("the server would be open to anyone: give api_key, user_of or both")
    if api_key is not None and not (isinstance(api_key, str) and api_key.isascii() and api_key.split() == [api_key]):
        raise UsageError("the server's key must be ASCII text with no spaces, since it travels in a header")
    if isinstance(origins, str):
        raise UsageError(f"origins must be a list, such as [{origins!r}]")
    if "*" in origins:
        raise UsageError("origins must name each site, such as 'https://chat.example.com'")
    check_count(max_body_bytes, "max_body_bytes", least=1)
    access = Access(api_key, user_of, origins, max_body_bytes=max_body_bytes)
    return build_app(memory, model, access, policy=policy, memory_model=memory_model)


def build_app(
    memory: Memory,
    model: BaseChatModel | None,
    access: Access,
    *,
    policy: Policy,
    memory_model: BaseChatModel | EllipsisType | None,
) -> FastAPI:
    app = FastAPI(
        title="turnkeep",
        summary="Conversation memory, in OpenAI's protocol.",
        version=version("turnkeep"),
        docs_url=None,  # those pages load scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        responses={status: {"model": ErrorReply, "description": "An error."} for status in ("4XX", "5XX")},
        exception_handlers={HTTPException: answer_error, RequestValidationError: answer_error},
        generate_unique_id_function=lambda route: route.name,
        telemetry={"logs": False, "auto_configure": False},  # its records quote requests
    )
    app.state.memory, app.state.turns = memory, Turns(memory, model, policy, memory_model)
    app.add_middleware(Gate, access)
    if access.origins:  # in front of the gate, since a browser's preflight carries no key
        app.add_middleware(
            CORSMiddleware, list(access.origins), allow_methods=["*"], allow_headers=["*"], allow_credentials=True
        )
    app.get("/health")(health)
    app.include_router(memory_routes.router)
    app.include_router(chat.router)
    return app


async def health() -> dict[str, str]:
    """Say that the server is up. Needs no key."""
    return {"status": "ok"}
