"""Archive the reply, note what the model was sent, and start the slow work."""

from contextlib import suppress

from turnkeep.archive.reconcile import CURSOR, ArchiveCursor, Window, append_reply
from turnkeep.errors import Superseded
from turnkeep.nodes.state import MemoryState, Update
from turnkeep.turn.turn import Turn, update_to


def archive_reply(state: MemoryState, response: Update, turn: Turn) -> Update:
    """Done before the reply is handed on, since its reader may stop there and tools may crash the process."""
    if mark := _appended(state, response, turn):
        return {CURSOR: mark}
    messages = [*state["messages"], *response["messages"]]
    window = _archived({**state, "messages": messages, "sent": response["sent"]}, turn)
    return {CURSOR: window.mark} if window and window.messages == messages else {}


def remember(state: MemoryState, turn: Turn) -> Update:
    parts, mark, window = turn.setup.parts, state.get("archive_mark"), None
    if not mark or mark["id"] != state["messages"][-1].id:
        with suppress(Superseded):  # it has its reply, and the newer turn has the thread
            window = _archived(state, turn)
    if thread := parts.threads.by_id(turn.thread_id):
        parts.nudge(thread.owner)
    return update_to(window, state) if window else {}


def _appended(state: MemoryState, response: Update, turn: Turn) -> ArchiveCursor | None:
    """The usual case: the turn holds its thread, so it would have been told of an erasure, and nothing else is new."""
    parts, (reply,), sent = turn.setup.parts, response["messages"], response["sent"]
    if not (turn.lease_holder and turn.is_archived(state) and reply.type == "ai"):
        return None
    with parts.db.transaction():
        thread = parts.threads.locked(state["archive_mark"]["thread"])
        if not thread or (thread.user_id, thread.id) != (turn.user_id, turn.thread_id):
            return None
        turn.check_lease()
        if mark := append_reply(parts, thread, state["archive_mark"], reply):
            first = parts.archive.find(thread.key, sent["id"])
            _record(turn, mark["seen"], sent, first.key if first else 0)
    return mark


def _archived(state: MemoryState, turn: Turn) -> Window | None:
    with turn.setup.parts.db.transaction():
        if window := turn.archive(state):
            keys = {message.id: key for message, key in zip(window.messages, window.keys, strict=True)}
            if (sent := state.get("sent")) and (reply := keys.get(state["messages"][-1].id)):
                _record(turn, reply, sent, keys.get(sent["id"], 0))
    return window


def _record(turn: Turn, reply: int, sent: Update, window_start: int) -> None:
    context = {name: value for name, value in sent.items() if name != "id"}
    turn.setup.parts.archive.record_context(reply, {**context, "window_start": window_start})
