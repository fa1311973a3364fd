"""Archive the reply, note what the model was sent, and start the slow work."""

from turnkeep.nodes.state import MemoryState, Update
from turnkeep.nodes.turn import Turn, update_to


def remember(state: MemoryState, turn: Turn) -> Update:
    parts = turn.setup.parts
    with parts.db.transaction():
        if not (window := turn.archive(state)):
            return {}
        keys = {message.id: key for message, key in zip(window.messages, window.keys, strict=True)}
        if (sent := state.get("sent")) and (reply := keys.get(state["messages"][-1].id)):
            context = {name: value for name, value in sent.items() if name != "id"}
            parts.archive.record_context(reply, {**context, "window_start": keys.get(sent["id"], 0)})
    parts.wake(window.thread.owner)
    return update_to(window, state)
