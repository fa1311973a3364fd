"""Decides when the window is too large, and which messages leave it."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from turnkeep.policy import Policy
from turnkeep.prompt.budget import Budget, message_size, size_of
from turnkeep.prompt.pairing import rounds_of, turns_of
from turnkeep.text import Count

KEPT_SHARE = 0.3
"""A cut goes this far below the limit, so that cuts are rare and the prompt's prefix holds between them."""

_NEAR_SHARE = 0.1  # of the window's turns: any earlier, and many threads would end with a summary that no cut used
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
    blocks = (block for message in messages if message.type == "system" for block in message.content_blocks)
    texts = (block["text"].strip() for block in blocks if block["type"] == "text")
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def first_kept(
    messages: Sequence[BaseMessage], policy: Policy, budget: Budget, count: Count, *, free: int | None = None
) -> BaseMessage | None:
    """The message that the window should start at, or None while it is within its limits.

    `free` is what the rest of the request leaves for the window. If the message is a reply, the cut is inside a turn,
    and the user's message that began that turn stays too.
    """
    *past, live = turns_of([message for message in messages if message.type != "system"]) or [[]]
    room = budget.window - min(count(instructions_in(messages)), budget.window // 2)
    free = room if free is None else free
    room, asked = min(room, free), size_of(live, count)
    room -= min(asked, room * 3 // 4)
    if rounds := rounds_of(live):  # an agent at work may use all that is free, and is cut only when it must be
        task = min(message_size(live[0], count), budget.task)
        asked = task + size_of(live[1:], count)
        if asked + sum(_size_as_past(turn, budget, count) for turn in past) <= free:
            room = _UNLIMITED
        elif len(rounds) > 1 and asked > free * 3 // 4:
            return _first_kept_round(rounds, free - task, count)
    return _first_kept_turn(past, live, room, policy, budget, count) if past else None


def turns_leaving_soon(messages: Sequence[BaseMessage], policy: Policy, budget: Budget, count: Count) -> int:
    """How many turns the next cut will take if the chat goes on as it has, or 0 unless that cut is very near.

    A policy that says exactly what to keep is never guessed for: the answer is 0 until the next question must cut.
    It is also 0 where the next question empties the window, since the thread may well end before that.
    """
    turns = turns_of([message for message in messages if message.type != "system"])
    ahead = int(len(turns) * _NEAR_SHARE) if may_move_cut(policy) else 0
    coming = [[question.model_copy(), *rest] for question, *rest in turns[len(turns) - ahead :]]
    last_question = turns[-1][0].model_copy() if may_move_cut(policy) else HumanMessage("")

    def first_after(more: int) -> BaseMessage | None:
        return first_kept([*messages, *chain(*coming[:more]), last_question], policy, budget, count)

    if not first_after(ahead):
        return 0
    more = bisect_left(range(ahead), True, key=lambda more: first_after(more) is not None)
    first, questions = first_after(more), [turn[0] for turn in (*turns, *coming[:1])]
    return next((place for place, question in enumerate(questions) if question is first), 0)


def may_move_cut(policy: Policy) -> bool:
    """Whether the policy leaves it to turnkeep how much a cut keeps."""
    return policy.keep_turns is None and policy.keep_messages is None and policy.keep_tokens is None


def from_first_kept(messages: Sequence[BaseMessage], first: BaseMessage) -> list[BaseMessage]:
    """The messages from `first` on, after the user's message that began its turn."""
    start = [message.id for message in messages].index(first.id)
    questions = [message for message in messages[:start] if message.type == "human" and first.type != "human"]
    return [*questions[-1:], *messages[start:]]


def _first_kept_round(rounds: list[list[BaseMessage]], room: int, count: Count) -> BaseMessage:
    """The newest round always stays: the model has yet to read its results."""
    kept, tokens = 1, size_of(rounds[-1], count)
    while kept < len(rounds) - 1 and (tokens := tokens + size_of(rounds[-kept - 1], count)) <= room * KEPT_SHARE:
        kept += 1
    return rounds[-kept][0]


def _first_kept_turn(
    past: list[list[BaseMessage]], live: list[BaseMessage], room: int, policy: Policy, budget: Budget, count: Count
) -> BaseMessage | None:
    limit = Extent(
        _or(policy.max_turns, _UNLIMITED),
        _or(policy.max_messages, _UNLIMITED),
        min(_or(policy.max_window_tokens, _UNLIMITED), room),
    )
    allowed = _turns_within(past, limit, budget, count)
    if allowed == len(past):
        return None
    kept = _turns_within(past, _kept_extent(policy, limit), budget, count)
    if may_move_cut(policy):
        kept = max(kept, 1)  # a follow-up needs the last exchange
        question, rounds = past[-1][0], rounds_of(past[-1])
        if not allowed and len(rounds) > 1 and _turns_within([[question, *rounds[-1]]], limit, budget, count):
            return rounds[-1][0]  # of a long turn, that is its task and its answer
    return [*past, live][-1 - min(kept, allowed)][0]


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
        tokens += _size_as_past(turn, budget, count)
        if fitting >= limit.turns or messages > limit.messages or tokens > limit.tokens:
            return fitting
    return len(turns)


def _size_as_past(turn: list[BaseMessage], budget: Budget, count: Count) -> int:
    """What a past turn counts for. A huge message counts for more than is shown of it: checkpoints copy it whole."""
    sizes = (message_size(message, count) for message in turn)
    return sum(max(shown_size(size, budget), size // 30) for size in sizes)


def _or(value: int | None, default: int) -> int:
    return default if value is None else value
