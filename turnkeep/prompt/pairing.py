"""Splits messages into turns, and repairs what a provider would refuse. The archive keeps the originals."""

import re
import zlib
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from turnkeep.prompt.budget import CALL_BLOCKS, as_json
from turnkeep.prompt.reasoning import is_reasoning

INTERRUPTED = "This call was interrupted and gave no result."
INVALID_ARGUMENTS = "This call did not run: its arguments were not a JSON object."
EMPTY = "(empty)"
NO_ID = "no_id_"

FROM_ITEMS = "turnkeep_items"
"""The key in `response_metadata` of a reply made of Responses items, which a caller may add one at a time."""

_REFUSED_IN_NAMES = re.compile(r"[\s<|\\/>]")


def id_by_name(tool: str) -> str:
    """The id of a call or a result that came with none. Gemini pairs those by the tool's name and their order."""
    return f"{NO_ID}{zlib.crc32(tool.encode(errors='replace')):08x}"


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


def rounds_of(turn: Sequence[BaseMessage]) -> list[list[BaseMessage]]:
    """Split what follows a turn's first message into rounds. A round is a reply and the results of its tool calls."""
    return split_before(turn[1:], "ai")


def well_formed(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Give each tool call a unique id and one result right after it. Leave out system messages and stray results."""
    repaired: list[BaseMessage] = []
    used_ids: set[str] = set()
    for message, *results in split_before(_with_items_joined(messages), "human", "ai"):
        if message.type == "human":
            repaired.append(_sendable(message))
        elif isinstance(message, AIMessage):
            message = _without_trailing_reasoning(message)
            if message.tool_calls or message.invalid_tool_calls:
                repaired += _tool_round(message, results, used_ids)
            elif not _is_blank(message):
                repaired.append(_sendable(message))
    return repaired


def _with_items_joined(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Make one reply of items that were stored apart, since its reasoning and its calls are valid only together."""
    joined: list[BaseMessage] = []
    for message in messages:
        if joined and _continues(joined[-1], message):
            first, second = vars(joined[-1]), vars(message)
            lists = {name: first[name] + second[name] for name in ("content", "tool_calls", "invalid_tool_calls")}
            old, new = first["additional_kwargs"], second["additional_kwargs"]
            notes = old | {key: [*old.get(key, ()), *it] if isinstance(it, list) else it for key, it in new.items()}
            joined[-1] = joined[-1].model_copy(update={**lists, "additional_kwargs": notes})
        else:
            joined.append(message)
    return joined


def _continues(first: BaseMessage, second: BaseMessage) -> bool:
    for each in (first, second):
        if FROM_ITEMS not in each.response_metadata or isinstance(each.content, str) or each.type != "ai":
            return False
    # Reasoning after reasoning is a second try: the first led to nothing, and would be refused.
    return not all(map(is_reasoning, (*first.content[-1:], *second.content[:1])))


def with_calls(message: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """A reply with new ids or arguments for its calls, also in the content blocks that repeat them."""
    old = [*message.tool_calls, *message.invalid_tool_calls]
    changed: dict[str | None, deque[ToolCall]] = defaultdict(deque)
    for before, after in zip(old, calls, strict=True):
        changed[before["id"]].append(after)
    content = message.content
    if not isinstance(content, str):
        content = []
        for block in message.content:
            if isinstance(block, str) or block.get("type") not in CALL_BLOCKS:
                content.append(block)
            elif found := changed[block.get("call_id", block.get("id"))]:
                content.append(_call_block(block, found.popleft()))
    return message.model_copy(update={"tool_calls": calls, "invalid_tool_calls": [], "content": content or ""})


def _call_block(block: dict[str, Any], call: ToolCall) -> dict[str, Any]:
    if block["type"] == "function_call":  # its `id` ties it to the reasoning before it
        return {**block, "call_id": call["id"], "arguments": as_json(call["args"])}
    if block["type"] == "tool_use":
        return {**block, "id": call["id"], "input": call["args"]}
    return {**call, "type": "tool_call", **({"extras": block["extras"]} if "extras" in block else {})}


def _without_trailing_reasoning(reply: AIMessage) -> AIMessage:
    """Providers refuse reasoning that led to nothing, as that of a reply which ran out of tokens."""
    if isinstance(reply.content, str) or reply.tool_calls or reply.invalid_tool_calls:
        return reply
    said = (at for at, block in enumerate(reply.content, 1) if not is_reasoning(block) and not _is_blank_text(block))
    end = max(said, default=0)
    return reply if end == len(reply.content) else reply.model_copy(update={"content": reply.content[:end]})


def _is_blank_text(block: str | dict[str, Any]) -> bool:
    return not block.strip() if isinstance(block, str) else block.get("type") == "text" and not block.get("text")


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
        found = unclaimed[call["id"] or ""] or unclaimed[id_by_name(call["name"])]
        result = found.popleft() if found else ToolMessage(excuse, tool_call_id=call_id, status="error")
        if result.tool_call_id != call_id:
            result = result.model_copy(update={"tool_call_id": call_id})
        answers.append(_sendable(result))
    if calls != request.tool_calls:
        request = with_calls(request, calls)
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
