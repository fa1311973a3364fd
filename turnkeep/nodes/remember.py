"""Archive the reply, note what the model was sent, and start the slow work."""

from langchain_core.messages import AnyMessage

from turnkeep.errors import Superseded
from turnkeep.memory.window import MARK
from turnkeep.nodes.state import MemoryState, Update
from turnkeep.nodes.turn import Turn, update_to


def archive_reply(state: MemoryState, reply: list[AnyMessage], turn: Turn) -> Update:
    """Done before the reply is handed on, since its reader may stop there and tools may crash the process."""
    messages = [*state["messages"], *reply]
    window = turn.archive({**state, "messages": messages})
    return {MARK: window.mark} if window and window.messages == messages else {}


def remember(state: MemoryState, turn: Turn) -> Update:
    parts, last, update = turn.setup.parts, state["messages"][-1], {}
    if (mark := state.get("archive_mark")) is None or mark["id"] != last.id:
        try:
            window = turn.archive(state)
        except Superseded:  # it has its reply, and the newer turn has the thread
            window = None
        if not window:
            return {}
        update, mark = update_to(window, state), window.mark
    with parts.db.transaction():
        if not (thread := parts.threads.locked(mark["thread"])):
            return {}
        if (sent := state.get("sent")) and (reply := parts.archive.find(thread.key, str(last.id))):
            first = parts.archive.find(thread.key, sent["id"])
            context = {name: value for name, value in sent.items() if name != "id"}
            parts.archive.record_context(reply.key, {**context, "window_start": first.key if first else 0})
    parts.wake(thread.owner)
    return update
