"""How a request's tokens are shared out."""

from dataclasses import dataclass

from turnkeep.errors import UsageError
from turnkeep.policy import Policy

LEAST_ROOM = 24
"""Enough for a shortened question and its mark."""


@dataclass(frozen=True)
class Budget:
    """Upper bounds. The window's leaves the summary, the facts and most of recall their room."""

    total: int
    window: int
    preferences: int
    summary: int
    facts: int
    recall: int


def plan_budget(policy: Policy, fixed: int) -> Budget:
    """`fixed` is what every request carries: the system prompt and the tool schemas."""
    room = policy.max_prompt_tokens - fixed
    if room < LEAST_ROOM:
        raise UsageError(
            f"the system prompt and tool schemas take {fixed} of max_prompt_tokens={policy.max_prompt_tokens}: "
            "raise the budget or shorten them"
        )
    summary = min(policy.max_summary_tokens or min(room // 8, 1000), room // 3) if policy.summarize else 0
    facts = min(room // 20, 800) if policy.learn else 0
    recall = min(policy.max_recall_tokens or min(room * 3 // 10, 2000), room // 2) if policy.recall else 0
    # A window is seldom full, so recall's default share is only partly set aside.
    window = room - summary - facts - (recall if policy.max_recall_tokens else recall * 2 // 3)
    return Budget(policy.max_prompt_tokens, window, room // 6, summary, facts, recall)
