"""What the routes for `Memory` take and give, where that is not one of its own results."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from turnkeep.limits import checked_time
from turnkeep.messages import CREATED_AT, CUT, role_of
from turnkeep.prompt.reasoning import REASONING
from turnkeep.results import Fact, FactKind, Hit, Thread, User
from turnkeep.server.protocol import calls_of

MOST = 1_000_000
"""Of a page's items, or of a recall's tokens."""

Time = Annotated[datetime, Field(strict=False), AfterValidator(lambda time: checked_time(time, "it"))]

_EXACT = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Parameters(BaseModel):
    """A URL's query. An unknown parameter is refused, since a misspelt one would silently change the call."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class InSpace(Parameters):
    space: str | None = None


class Paging(Parameters):
    limit: int | None = Field(None, ge=1, le=MOST)
    """Keeps only the latest. Left out, all are given."""
    before: str | None = None
    """For the next page, the id of the oldest on this one."""


class ThreadPaging(Paging, InSpace):
    pass


class FactPaging(Paging, InSpace):
    history: bool = False
    """Include those that have ended."""


class WhichReply(Parameters):
    message_id: str | None = None
    """Left out, the thread's latest reply."""


class Importing(InSpace):
    encoding: str | None = None
    """Left out, it is told from the bytes."""


class Keywords(BaseModel):
    """A body. Its fields are the keywords of a method of `Memory`, and have exactly their types."""

    model_config = _EXACT


class NewMessages(Keywords):
    messages: list[dict[str, Any]]
    """In any SDK's shape, such as `role` and `content`, each with an optional `id`, `name` and `created_at`."""
    extract: bool = True
    space: str | None = None


class ThreadChanges(Keywords):
    title: str | None = None
    metadata: dict[str, Any] | None = None


class Question(Keywords):
    query: str
    max_tokens: int = Field(ge=0, le=MOST)
    now: Time | None = None
    thread_id: str | None = None
    space: str | None = None


class NewFact(Keywords):
    text: str
    replaces: str | None = None
    space: str | None = None
    kind: FactKind | None = None
    valid_until: Time | None = None


class NewValue(Keywords):
    value: Any
    """Any JSON. Null removes the preference."""


class Learning(Keywords):
    space: str | None = None
    dry_run: bool = False


@with_config(_EXACT)
class Forgetting(TypedDict, total=False):
    """One thing to erase. No field may be null: a `message_id` that a client failed to fill would erase its thread."""

    text: str
    fact_id: str
    message_id: str
    thread_id: str
    everything: bool
    dry_run: bool
    space: str
    related: bool


class StoredMessage(BaseModel):
    """A message in the shape of Chat Completions, with its id and its time. Its content is as it was stored."""

    id: str
    role: Literal["system", "user", "assistant", "tool"]
    name: str | None
    content: str | list[str | dict[str, Any]]
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    cut: bool = Field(False, description="The reply was stopped before its end.")
    created_at: datetime

    @classmethod
    def of(cls, message: BaseMessage) -> Self:
        kept = message.additional_kwargs
        fields: dict[str, Any] = {"id": message.id, "name": message.name, "content": message.content}
        if isinstance(message, AIMessage):
            fields |= {name: text for name in ("refusal", REASONING) if isinstance(text := kept.get(name), str)}
            rest = {"tool_calls": calls_of(message), "cut": bool(message.response_metadata.get(CUT))}
            fields |= {name: value for name, value in rest.items() if value}
        if isinstance(message, ToolMessage):
            fields["tool_call_id"] = message.tool_call_id
        return cls.model_validate({**fields, "role": role_of(message), "created_at": kept[CREATED_AT]})


@dataclass(frozen=True)
class Messages:
    messages: list[StoredMessage]
    has_more: bool


@dataclass(frozen=True)
class Threads:
    threads: list[Thread]
    has_more: bool


@dataclass(frozen=True)
class Facts:
    facts: list[Fact]
    has_more: bool


@dataclass(frozen=True)
class Users:
    users: list[User]
    has_more: bool


@dataclass(frozen=True)
class Spaces:
    spaces: list[str]


@dataclass(frozen=True)
class Preferences:
    preferences: dict[str, Any]


@dataclass(frozen=True)
class Profile:
    text: str


@dataclass(frozen=True)
class Added:
    added: int


@dataclass(frozen=True)
class Flushed:
    done: bool


class Context(BaseModel):
    """What the model was sent for one reply."""

    model_config = ConfigDict(from_attributes=True)

    message_id: str
    budget: int
    tokens: int
    parts: dict[str, int]
    hits: list[Hit]
    facts: list[Fact]
