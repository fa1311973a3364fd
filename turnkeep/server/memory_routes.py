"""A route for each method of `Memory`. They block, so each is a plain function, which FastAPI runs in a thread."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Annotated, TypeVar

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.responses import StreamingResponse

from turnkeep.errors import TurnkeepError, UsageError
from turnkeep.memory import services_of
from turnkeep.results import Erasure, Fact, ImportReport, ReadingCost, Recall, Stats, Thread
from turnkeep.server import memory_shapes as shapes
from turnkeep.server.callers import PathId, ServedMemory, User, for_all_users
from turnkeep.server.errors import Refusal

Item = TypeVar("Item")

_USER = "/users/{user}"
_THREAD = f"{_USER}/threads/{{thread}}"
_FILE = {"schema": {"type": "string", "format": "binary"}}
_CHUNK_BYTES = 1 << 16


async def _refuse_query(request: Request) -> None:
    """Were it ignored, `/forget?dry_run=true` would erase."""
    for name in request.query_params:
        raise Refusal(400, "invalid_request", f"{name!r:.60} is in the URL's query, and this route takes none", name)


async def _refuse_place_headers(request: Request) -> None:
    """Were it ignored, `X-Space` on a forget of everything would erase all spaces."""
    if request.headers.get("x-space"):
        advice = "only a chat completion reads X-Space: give `space` in this route's body or query"
        raise Refusal(400, "invalid_request", advice, "X-Space")
    if request.headers.get("x-private", "false").lower() != "false":
        advice = "only a chat completion reads X-Private: begin a private thread there, and it stays private"
        raise Refusal(400, "invalid_request", advice, "X-Private")


_NO_QUERY, _ALL_USERS = Depends(_refuse_query), Depends(for_all_users)

router = APIRouter(prefix="/v1", tags=["memory"], dependencies=[Depends(_refuse_place_headers)])


@router.get("/users", dependencies=[_ALL_USERS])
def users(memory: ServedMemory, page: Annotated[shapes.Paging, Query()]) -> shapes.Users:
    """List the users, most recently active first."""
    found = memory.users(limit=_one_more(page), before=page.before)
    return shapes.Users(found[: page.limit], has_more=len(found) == _one_more(page))


@router.get("/stats", dependencies=[_ALL_USERS, _NO_QUERY])
def all_stats(memory: ServedMemory) -> Stats:
    """Count what everyone has."""
    return memory.stats()


@router.post("/flush", dependencies=[_ALL_USERS, _NO_QUERY])
def flush(memory: ServedMemory) -> shapes.Flushed:
    """Wait for the backlog. It is not done if a model kept failing."""
    return shapes.Flushed(memory.flush())


@router.get(f"{_USER}/stats", dependencies=[_NO_QUERY])
def stats(memory: ServedMemory, user: User) -> Stats:
    """Count what a user has, in all spaces."""
    return memory.stats(user)


@router.get(f"{_USER}/spaces", dependencies=[_NO_QUERY])
def spaces(memory: ServedMemory, user: User) -> shapes.Spaces:
    """List a user's spaces. The default one has no name, and is left out."""
    return shapes.Spaces(memory.spaces(user))


@router.get(f"{_USER}/threads")
def threads(memory: ServedMemory, user: User, page: Annotated[shapes.ThreadPaging, Query()]) -> shapes.Threads:
    """List a space's threads, most recently used first."""
    found = memory.threads(user, limit=_one_more(page), before=page.before, space=page.space)
    return shapes.Threads(found[: page.limit], has_more=len(found) == _one_more(page))


@router.get(_THREAD, dependencies=[_NO_QUERY])
def get_thread(memory: ServedMemory, user: User, thread: PathId) -> Thread:
    """Give a thread's title, metadata, summary and size."""
    services = services_of(memory)
    if not (found := services.catalog.thread(user, thread)):
        raise Refusal(404, "no_such_thread", "this user has no such thread: send or add a message to it first")
    return services.reader.describe(found)


@router.patch(_THREAD, dependencies=[_NO_QUERY])
def update_thread(memory: ServedMemory, user: User, thread: PathId, body: shapes.ThreadChanges) -> Thread:
    """Set a thread's title, replace its metadata, or both. `""` and `{}` clear them."""
    get_thread(memory, user, thread)
    return memory.update_thread(user, thread, **dict(body))


@router.get(f"{_THREAD}/messages", response_model_exclude_unset=True)
def history(
    memory: ServedMemory, user: User, thread: PathId, page: Annotated[shapes.Paging, Query()]
) -> shapes.Messages:
    """Read a thread's transcript, oldest first."""
    found = memory.history(user, thread, limit=_one_more(page), before=page.before)
    latest, has_more = _latest(found, page)
    return shapes.Messages([*map(shapes.StoredMessage.of, latest)], has_more)


@router.post(f"{_THREAD}/messages", dependencies=[_NO_QUERY])
def add(memory: ServedMemory, user: User, thread: PathId, body: shapes.NewMessages) -> shapes.Added:
    """Append messages to a thread, all or none, and count those whose id was new to it. No reply is made."""
    return shapes.Added(memory.add(user, thread, **dict(body)))


@router.get(f"{_THREAD}/context")
def context(
    memory: ServedMemory, user: User, thread: PathId, reply: Annotated[shapes.WhichReply, Query()]
) -> shapes.Context:
    """Say what the model was sent for a reply."""
    if not (found := memory.context(user, thread, reply.message_id)):
        raise Refusal(404, "no_such_reply", "no turn made such a reply: added and imported ones have no context")
    return shapes.Context.model_validate(found)


@router.post(f"{_USER}/recall", dependencies=[_NO_QUERY])
def recall(memory: ServedMemory, user: User, body: shapes.Question) -> Recall:
    """Find the past messages and summaries that bear on a query."""
    return memory.recall(user, **dict(body))


@router.post(f"{_USER}/forget", dependencies=[_NO_QUERY])
def forget(memory: ServedMemory, user: User, body: Annotated[shapes.Forgetting, Body()]) -> Erasure:
    """Erase one thing, from everywhere, and say what went. `dry_run` only reports it."""
    return memory.forget(user, **body)


@router.get(f"{_USER}/facts")
def facts(memory: ServedMemory, user: User, page: Annotated[shapes.FactPaging, Query()]) -> shapes.Facts:
    """List a space's facts, oldest first."""
    found = memory.facts(user, history=page.history, space=page.space)
    if page.before is not None:
        if page.before not in (ids := [fact.id for fact in found]):
            raise UsageError(f"before is {page.before!r:.60}, and the list has no such fact: list again without it")
        found = found[: ids.index(page.before)]
    return shapes.Facts(*_latest(found, page))


@router.post(f"{_USER}/facts", dependencies=[_NO_QUERY])
def add_fact(memory: ServedMemory, user: User, body: shapes.NewFact) -> Fact:
    """State a fact, or correct the one that it `replaces`. With no `kind`, it is in every prompt."""
    return memory.add_fact(user, **dict(body))


@router.get(f"{_USER}/profile")
def profile(memory: ServedMemory, user: User, where: Annotated[shapes.InSpace, Query()]) -> shapes.Profile:
    """Give the preferences, profile, safety facts and instructions, as the text that a model gets."""
    return shapes.Profile(memory.profile(user, space=where.space))


@router.post(f"{_USER}/learn", dependencies=[_NO_QUERY])
def learn(memory: ServedMemory, user: User, body: shapes.Learning) -> ReadingCost:
    """Have the memory model read, in the background, the messages that none has read. Gives an estimate."""
    return memory.learn(user, **dict(body))


@router.get(f"{_USER}/preferences", dependencies=[_NO_QUERY])
def preferences(memory: ServedMemory, user: User) -> shapes.Preferences:
    """Give a user's preferences, by their keys."""
    return shapes.Preferences(memory.preferences(user))


@router.put(f"{_USER}/preferences/{{key}}", dependencies=[_NO_QUERY])
def set_preference(memory: ServedMemory, user: User, key: PathId, body: shapes.NewValue) -> shapes.Preferences:
    """Set a preference, and give them all."""
    memory.set_preference(user, key, body.value)
    return preferences(memory, user)


@router.delete(f"{_USER}/preferences/{{key}}", dependencies=[_NO_QUERY])
def remove_preference(memory: ServedMemory, user: User, key: PathId) -> shapes.Preferences:
    """Remove a preference, and give those that are left."""
    memory.set_preference(user, key, None)
    return preferences(memory, user)


async def _upload(request: Request) -> bytes:
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise Refusal(415, "invalid_request", "send the file itself as the body, as `curl --data-binary @FILE` does")
    return await request.body()


@router.post(
    f"{_USER}/import", openapi_extra={"requestBody": {"required": True, "content": {"application/octet-stream": _FILE}}}
)
def import_file(
    memory: ServedMemory,
    user: User,
    upload: Annotated[bytes, Depends(_upload)],
    options: Annotated[shapes.Importing, Query()],
) -> ImportReport:
    """Import a file of chats, such as ChatGPT's export, or restore turnkeep's own. The body is the file."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "upload")).write_bytes(upload)
        try:
            return memory.import_file(user, path, **dict(options))
        except TurnkeepError as error:
            raise type(error)(str(error).replace(str(path), "the upload")) from None


@router.get(
    f"{_USER}/export",
    dependencies=[_NO_QUERY],
    response_class=StreamingResponse,
    responses={200: {"content": {"application/x-ndjson": _FILE}}},
)
def export(memory: ServedMemory, user: User) -> StreamingResponse:
    """Give all of a user's data as JSON Lines, which `import` restores."""
    with ExitStack() as until_written:  # written first, so that a failure has a status and a slow reader holds nothing
        file = until_written.enter_context(tempfile.TemporaryFile())
        memory.export(user, file)
        until_written.pop_all()
    return StreamingResponse(_drained(file), media_type="application/x-ndjson")


def _drained(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def _one_more(page: shapes.Paging) -> int | None:
    """How many items to read, so as to know whether there is another page."""
    return page.limit and page.limit + 1


def _latest(items: list[Item], page: shapes.Paging) -> tuple[list[Item], bool]:
    """Cut a page from the end of a list, and say whether anything is left."""
    kept = items[-page.limit :] if page.limit else items
    return kept, len(kept) < len(items)
