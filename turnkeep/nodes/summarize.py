"""Fold what was cut into the thread's summary."""

from turnkeep.nodes.state import MemoryState, Update
from turnkeep.nodes.turn import Turn, counter


def has_unsummarized(state: MemoryState, turn: Turn) -> bool:
    mark = state.get("archive_mark")
    thread = turn.setup.parts.threads.keyed(mark["thread"]) if mark and turn.policy.summarize else None
    return thread is not None and thread.settled_before < thread.window_start


def summarize(state: MemoryState, turn: Turn) -> Update:
    if not has_unsummarized(state, turn):
        return {}
    setup, policy = turn.setup, turn.policy
    summary = setup.summarizer.fold(
        state["archive_mark"]["thread"],
        max_tokens=turn.budget.summary,
        count=turn.count,
        request_tokens=policy.max_memory_prompt_tokens or policy.max_prompt_tokens,
        request_count=counter(policy, setup.memory_model),
    )
    return {"summary": summary}
