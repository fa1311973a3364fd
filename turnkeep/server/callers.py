"""What a route asks for: the `Memory`, and a user that its caller may act for."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from pydantic import AfterValidator

from turnkeep.limits import checked_id
from turnkeep.memory import Memory
from turnkeep.server.errors import Refusal

PathId = Annotated[str, AfterValidator(unquote)]
"""The type of every id in a path."""


@dataclass(frozen=True)
class Caller:
    only_user: str | None
    """None for the holder of the key, who acts for any user."""

    def acting_for(self, named: str | None) -> str:
        """Check the user that a request names. A caller who is one user need not name that user."""
        if named is None:
            if self.only_user is None:
                raise Refusal(400, "invalid_request", "'user' is missing: say whose memory to use", "user")
            return self.only_user
        if self.only_user not in (None, named):
            raise Refusal(403, "wrong_user", "you may use only your own memory", "user")
        return checked_id(named, "user")


class _Admitted(HTTPBearer):
    """Gives the caller that the gate admitted, and puts the key into the OpenAPI description."""

    async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
        return Caller(request.scope["turnkeep.only_user"])


Admitted = Annotated[Caller, Depends(_Admitted(scheme_name="key", description="The server's TURNKEEP_API_KEY."))]


async def _user_in_path(user: PathId, caller: Admitted) -> str:
    return caller.acting_for(user)


async def for_all_users(caller: Admitted) -> None:
    """The dependency of a route that shows more than one user."""
    if caller.only_user is not None:
        raise Refusal(403, "wrong_user", "you may use only your own memory, and this is about all users")


async def _memory(request: Request) -> Memory:
    memory: Memory = request.app.state.memory
    return memory


User = Annotated[str, Depends(_user_in_path)]
"""The path's `{user}`, checked."""

ServedMemory = Annotated[Memory, Depends(_memory)]
