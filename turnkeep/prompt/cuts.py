"""Decides when the window is too large, and which messages leave it."""

from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.messages import text_of
from turnkeep.policy import Policy
from turnkeep.prompt.budget import Budget, message_size
from turnkeep.prompt.pairing import turns_of
from turnkeep.text import Count

KEPT_SHARE = 0.3
"""A cut goes this far below the limit, so that cuts are rare and the prompt's prefix holds between them."""

_UNLIMITED = 2**62


class Extent(NamedTuple):
    turns: int
    messages: int
    tokens: int


def shown_size(size: int, budget: Budget) -> int:
    """The tokens that a past message takes in a request. One that would fill the window is shown as an excerpt."""
    return size if size <= budget.window * 3 // 4 else budget.window // 4


def instructions_in(messages: Sequence[BaseMessage]) -> str:
    """The text of a thread's own system messages. It is sent as part of the request's one system message."""
    texts = (text_of(message).strip() for message in messages if message.type == "system")
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def first_kept(messages: Sequence[BaseMessage], policy: Policy, budget: Budget, count: Count) -> BaseMessage | None:
    """The message that the window should start at, or None while it is within its limits."""
    turns = turns_of([message for message in messages if message.type != "system"])
    if len(turns) < 2:
        return None
    *past, live = turns
    room = budget.window - min(count(instructions_in(messages)), budget.window // 2)
    asked = min(sum(message_size(message, count) for message in live), room * 3 // 4)
    limit = Extent(
        _or(policy.max_turns, _UNLIMITED),
        _or(policy.max_messages, _UNLIMITED),
        min(_or(policy.max_window_tokens, _UNLIMITED), room - asked),
    )
    allowed = _turns_within(past, limit, budget, count)
    if allowed == len(past):
        return None
    kept = _turns_within(past, _kept_extent(policy, limit), budget, count)
    if policy.keep_turns is None and policy.keep_messages is None and policy.keep_tokens is None:
        kept = max(kept, 1)  # a follow-up needs the last exchange
    return turns[-1 - min(kept, allowed)][0]


def _kept_extent(policy: Policy, limit: Extent) -> Extent:
    given = (policy.keep_turns, policy.keep_messages, policy.keep_tokens)
    if given == (None, None, None):
        return Extent(*(int(size * KEPT_SHARE) for size in limit))
    return Extent(*(_or(size, _UNLIMITED) for size in given))


def _turns_within(turns: list[list[BaseMessage]], limit: Extent, budget: Budget, count: Count) -> int:
    """How many of the last turns fit."""
    messages = tokens = 0
    for fitting, turn in enumerate(reversed(turns)):
        messages += len(turn)
        tokens += sum(_weight(message_size(message, count), budget) for message in turn)
        if fitting >= limit.turns or messages > limit.messages or tokens > limit.tokens:
            return fitting
    return len(turns)


def _weight(size: int, budget: Budget) -> int:
    """What a message counts for in the window. A huge one counts for more than is shown: checkpoints copy it whole."""
    return max(shown_size(size, budget), size // 30)


def _or(value: int | None, default: int) -> int:
    return default if value is None else value
