"""Authentication for LangGraph's server. turnkeep takes the user from here, whatever `user_id` a client sends.

Run from this folder:  API_TOKENS='{"some-long-token": "mei@example.com"}' langgraph dev
"""

import hmac
import json
import os

from langgraph_sdk import Auth

from turnkeep import Memory, OwnershipError
from turnkeep.graph.server import checkpointer

auth = Auth()


@auth.authenticate
async def authenticate(authorization: str | None) -> str:
    """Put your own check here, such as verifying a JWT."""
    given = (authorization or "").removeprefix("Bearer ").encode()
    for token, user_id in json.loads(os.environ["API_TOKENS"]).items():
        if hmac.compare_digest(given, token.encode()):
            return user_id
    raise Auth.exceptions.HTTPException(401, "Send your token as 'Authorization: Bearer TOKEN'")


@auth.on
async def refuse_the_rest(ctx, value) -> bool:
    return False


@auth.on(resources="assistants", actions=["read", "search"])
async def anyone_may_see_the_assistant(ctx, value) -> bool:
    return True


@auth.on.threads
async def own_threads(ctx, value) -> dict:
    # The server does not know who owns a thread that a script or the CLI began. turnkeep does.
    if value.get("thread_id"):
        try:
            await checkpointer.aget_tuple(
                {"configurable": {"thread_id": value["thread_id"], "user_id": ctx.user.identity}}
            )
        except OwnershipError:
            raise Auth.exceptions.HTTPException(404, "Thread not found") from None
    owner = {"owner": ctx.user.identity}
    value.setdefault("metadata", {}).update(owner)
    return owner


@auth.on.store
async def own_namespace(ctx, value) -> bool:
    """The store's routes do not go through the graph, so they need a rule of their own."""
    users, label, _ = Memory.namespace(ctx.user.identity, "prefs")
    return tuple(value.get("namespace") or ())[:2] == (users, label)
