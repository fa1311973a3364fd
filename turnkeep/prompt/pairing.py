"""Splits messages into turns, and repairs what a provider would refuse. The archive keeps the originals."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

INTERRUPTED = "This call was interrupted and gave no result."
INVALID_ARGUMENTS = "This call did not run: its arguments were not a JSON object."
EMPTY = "(empty)"

_CALL_BLOCKS = ("tool_use", "tool_call", "invalid_tool_call", "function_call")
_REFUSED_IN_NAMES = re.compile(r"[\s<|\\/>]")


def split_before(messages: Sequence[BaseMessage], *kinds: str) -> list[list[BaseMessage]]:
    groups: list[list[BaseMessage]] = []
    for message in messages:
        if not groups or message.type in kinds:
            groups.append([])
        groups[-1].append(message)
    return groups


def turns_of(messages: Sequence[BaseMessage]) -> list[list[BaseMessage]]:
    """Split messages into turns. A turn is a user's message and all that follows it, up to their next."""
    return split_before(messages, "human")


def well_formed(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Give each tool call a unique id and one result right after it. Leave out system messages and stray results."""
    repaired: list[BaseMessage] = []
    used_ids: set[str] = set()
    for message, *results in split_before(messages, "human", "ai"):
        if message.type == "human":
            repaired.append(_sendable(message))
        elif isinstance(message, AIMessage):
            if message.tool_calls or message.invalid_tool_calls:
                repaired += _tool_round(message, results, used_ids)
            elif not _is_blank(message):
                repaired.append(_sendable(message))
    return repaired


def content_without_calls(message: AIMessage) -> str | list[Any]:
    """A reply's content without the blocks that repeat its calls, which would contradict changed `tool_calls`."""
    if isinstance(message.content, str):
        return message.content
    return [block for block in message.content if isinstance(block, str) or block.get("type") not in _CALL_BLOCKS] or ""


def _tool_round(request: AIMessage, results: list[BaseMessage], used_ids: set[str]) -> list[BaseMessage]:
    unclaimed: dict[str, deque[ToolMessage]] = defaultdict(deque)
    for result in results:
        if isinstance(result, ToolMessage):
            unclaimed[result.tool_call_id].append(result)
    given = [(call, INTERRUPTED) for call in request.tool_calls] + [
        (ToolCall(name=call["name"] or "unnamed", args={}, id=call["id"], type="tool_call"), INVALID_ARGUMENTS)
        for call in request.invalid_tool_calls
    ]
    calls: list[ToolCall] = []
    answers: list[BaseMessage] = []
    for call, excuse in given:
        call_id = call["id"]
        while not call_id or call_id in used_ids:
            call_id = f"{(call_id or 'call')[:30]}_{len(used_ids)}" if call_id == call["id"] else f"_{call_id}"
        used_ids.add(call_id)
        calls.append({**call, "id": call_id})
        found = unclaimed[call["id"] or ""]
        result = found.popleft() if found else ToolMessage(excuse, tool_call_id=call_id, status="error")
        answers.append(_sendable(result.model_copy(update={"tool_call_id": call_id})))
    if calls != request.tool_calls:
        changes = {"tool_calls": calls, "invalid_tool_calls": [], "content": content_without_calls(request)}
        request = request.model_copy(update=changes)
    return [_sendable(request), *answers]


def _is_blank(message: BaseMessage) -> bool:
    return not (message.content.strip() if isinstance(message.content, str) else message.content)


def _sendable(message: BaseMessage) -> BaseMessage:
    changes: dict[str, Any] = {}
    if _is_blank(message) and not isinstance(message, AIMessage):
        changes["content"] = EMPTY
    if message.name and (name := _REFUSED_IN_NAMES.sub("_", message.name[:64])) != message.name:
        changes["name"] = name
    if "tool_calls" in message.additional_kwargs:  # a raw copy, which is neither counted nor repaired
        changes["additional_kwargs"] = {k: v for k, v in message.additional_kwargs.items() if k != "tool_calls"}
    return message.model_copy(update=changes) if changes else message
