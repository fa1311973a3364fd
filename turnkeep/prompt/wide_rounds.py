"""Folds a round of more parallel calls than fit into one call, whose result lists them all."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from turnkeep.messages import text_of
from turnkeep.prompt.budget import CALL_BLOCKS, as_json, message_size, size_of
from turnkeep.prompt.excerpts import excerpt, shortened
from turnkeep.text import Count, quoted

_RESULT_CHARACTERS = 200
_BRIEF_CHARACTERS = 40


class _Outcome(NamedTuple):
    ran: bool
    name: str
    arguments: str
    result: str


def folded(round: list[BaseMessage], room: int, count: Count, *, readable: bool) -> list[BaseMessage]:
    """A well-formed round as its first call and one result, within `room`. Empty if even that cannot fit."""
    reply, *results = round
    if not isinstance(reply, AIMessage) or len(results) < 2:
        return []
    first = shortened(_with_first_call(reply), room // 2, count, readable=readable)
    left = room - message_size(first, count) - message_size(results[0].model_copy(update={"content": ""}), count)
    failed = sum(getattr(result, "status", None) == "error" for result in results)
    heading = (
        f"[shortened: you made {len(results)} calls at once, and only the first is shown as a call. "
        + (f"{failed} failed and the others ran." if failed else "Each one ran.")
        + " Do not repeat those that ran."
        + " read_message(query=...) finds a result." * readable
        + "]\n"
    )
    listing = _fullest_listing(reply.tool_calls, results, lambda text: count(heading + text) <= left)
    if count(heading + listing) > left:
        listing = excerpt(listing, left - count(heading) - 2, count)
    fitted = [first, results[0].model_copy(update={"content": heading + listing, "status": "success"})]
    return fitted if size_of(fitted, count) <= room else []


def _with_first_call(reply: AIMessage) -> AIMessage:
    """The first call is the one that carries a provider's signature."""
    call, content = reply.tool_calls[0], reply.content
    if not isinstance(content, str):
        content = [
            block
            for block in content
            if isinstance(block, str)
            or block.get("type") not in CALL_BLOCKS
            or block.get("call_id", block.get("id")) == call["id"]
        ]
    return reply.model_copy(update={"tool_calls": [call], "content": content})


def _fullest_listing(calls: list[ToolCall], results: list[BaseMessage], fits: Callable[[str], bool]) -> str:
    """Every call, with the start of every result if that fits, and otherwise of as many as do. Failures come first."""
    outcomes = [
        _Outcome(getattr(result, "status", None) != "error", call["name"], as_json(call["args"]), text_of(result))
        for call, result in zip(calls, results, strict=True)
    ]
    outcomes.sort(key=lambda outcome: outcome.ran)
    for length in (_RESULT_CHARACTERS, _BRIEF_CHARACTERS):
        if fits(listing := _listing(outcomes, len(outcomes), length)):
            return listing
    shown = bisect_left(range(1, len(outcomes)), True, key=lambda shown: not fits(_listing(outcomes, shown)))
    return _listing(outcomes, shown)


def _listing(outcomes: list[_Outcome], shown: int, length: int = _RESULT_CHARACTERS) -> str:
    """The calls, grouped by tool and outcome. The first `shown` have the start of their results."""
    groups: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    for place, (ran, name, arguments, text) in enumerate(outcomes):
        start = quoted(text[:length]) + "…" * (length < len(text)) if place < shown else ""
        groups[ran, name, start].append(arguments)
    return "\n".join(
        f"{name} {'ran' if ran else 'failed'} with {_compact(arguments)}{f' -> {start}' if start else ''}"
        for (ran, name, start), arguments in groups.items()
    )


def _common_start(texts: list[str]) -> str:
    same = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in same).rstrip("0123456789")  # a number stays whole


def _compact(arguments: list[str]) -> str:
    """Write once what all the arguments start and end with."""
    if len(set(arguments)) == 1:
        return arguments[0] + f" {len(arguments)} times" * (len(arguments) > 1)
    start = _common_start(arguments)
    end = _common_start([each[len(start) :][::-1] for each in arguments])[::-1]
    return f"{start}<X>{end} for each X of: " + "|".join(each[len(start) : len(each) - len(end)] for each in arguments)
