"""Fold what was cut into the thread's summary."""

from turnkeep.archive.reconcile import ArchiveCursor
from turnkeep.nodes.state import MemoryState, Update
from turnkeep.parts import Parts
from turnkeep.policy import Policy
from turnkeep.turn.turn import Turn, counter


def has_unsummarized(mark: ArchiveCursor | None, parts: Parts, policy: Policy) -> bool:
    thread = parts.threads.by_key(mark["thread"]) if mark and policy.summarize else None
    return thread is not None and thread.model_summary_end < thread.window_start


def summarize(state: MemoryState, turn: Turn) -> Update:
    setup, policy = turn.setup, turn.policy
    if not has_unsummarized(state.get("archive_mark"), setup.parts, policy):
        return {}
    summary = setup.summarizer.fold(
        state["archive_mark"]["thread"],
        max_tokens=turn.budget.summary,
        count=turn.count,
        request_tokens=policy.max_memory_prompt_tokens or policy.max_prompt_tokens,
        request_count=counter(policy, setup.memory_model),
    )
    return {"summary": summary}
