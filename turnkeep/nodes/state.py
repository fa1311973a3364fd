"""A graph's state. Checkpoints hold the window, the summary and a mark; the archive holds the rest."""

from datetime import datetime
from typing import Annotated, Any, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.channels import UntrackedValue
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from turnkeep.archive.reconcile import ArchiveCursor

Update = dict[str, Any]


class RecalledContext(TypedDict):
    """What recall found for the live question."""

    question: str | None  # its id
    preferences: str
    text: str
    quotes: list[tuple[datetime, str]]  # for a reply without a model, best first
    sources: dict[str, Any]  # references to what `text` shows


class Conversation(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]
    summary: NotRequired[str]


class MemoryState(Conversation):
    """The state that turnkeep's nodes need. Subclass it to add keys of your own."""

    archive_mark: NotRequired[ArchiveCursor]
    # Never checkpointed: they would copy other threads' text into this one.
    recalled: NotRequired[Annotated[RecalledContext, UntrackedValue]]
    sent: NotRequired[Annotated[dict[str, Any], UntrackedValue]]
