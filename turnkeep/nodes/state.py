"""A graph's state. Checkpoints hold the window, the summary and a cursor; the archive holds the rest."""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired

from langchain_core.messages import AnyMessage
from langgraph.channels import LastValue
from langgraph.graph import add_messages
from langgraph.types import Overwrite
from typing_extensions import TypedDict

from turnkeep.archive.diff import CURSOR, ArchiveCursor
from turnkeep.archive.reconcile import Window
from turnkeep.langgraph_private import GraphRun

Update = dict[str, Any]


class SummaryChannel(LastValue[str]):
    """Marks the state key `summary` as turnkeep's. An application that declares the key itself keeps it."""


class Conversation(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]
    summary: NotRequired[Annotated[str, SummaryChannel]]


class MemoryState(Conversation):
    """The state that turnkeep's nodes need. Subclass it to add keys of your own."""

    archive_mark: NotRequired[ArchiveCursor]


def update_to(window: Window, state: Mapping[str, Any]) -> Update:
    """The update that makes a state hold this window. A window that is not stored changes nothing."""
    if not window.keys:
        return {}
    update: Update = {CURSOR: window.cursor}
    if window.messages != state["messages"]:
        update["messages"] = Overwrite(window.messages)  # unlike a list, it is not streamed as if it were a reply
    graph_run = GraphRun.current()
    is_ours = not graph_run or isinstance(graph_run.channels.get("summary"), SummaryChannel)
    if is_ours and window.thread.summary != state.get("summary"):
        update["summary"] = window.thread.summary
    return update
