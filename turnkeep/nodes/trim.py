"""Archive the new messages, then cut the window if it is over its limit."""

from turnkeep.archive.reconcile import Window
from turnkeep.nodes.state import MemoryState, Update
from turnkeep.prompt.cuts import first_kept
from turnkeep.prompt.pairing import turns_of
from turnkeep.turn.turn import Turn, update_to


def trim(state: MemoryState, turn: Turn, *, begin: bool = True) -> Update:
    parts = turn.setup.parts
    parts.expire(turn.user_id)
    with parts.db.transaction():
        window = turn.archive(state, begin=begin)
        if window is None:
            return {}
        if turn.compacting:
            first = turns_of(window.messages)[-1][0] if window.messages else None
        else:
            first = first_kept(window.messages, turn.policy, turn.budget, turn.count)
        if first is not None:
            start = window.keys[[message.id for message in window.messages].index(first.id)]
            thread = parts.threads.update(window.thread, window_start=max(start, window.thread.window_start))
            kept = {row.key for row in parts.writer.instructions(thread)} | {key for key in window.keys if key >= start}
            messages = [message for message, key in zip(window.messages, window.keys, strict=True) if key in kept]
            window = Window(thread, messages, sorted(kept))
    return update_to(window, state)
