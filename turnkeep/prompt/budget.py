"""What the parts of a request cost in tokens, and how the budget is shared among them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.attachments.files import FILE_BLOCKS, PAGE_BREAK, file_in
from turnkeep.attachments.images import size_of_image
from turnkeep.errors import UsageError
from turnkeep.policy import Policy
from turnkeep.prompt.reasoning import REASONING, is_reasoning, readable_part
from turnkeep.prompt.tokens import media_rates
from turnkeep.text import Count

MESSAGE_FRAMING = 4
REQUEST_FRAMING = 3
LEAST_ROOM = 24  # enough for a shortened question and its mark
LOW_DETAIL_IMAGE_TOKENS = 85

DEFERRED = "defer_loading"
"""Marks a tool that is not in the prompt until a search finds it."""

CALL_BLOCKS = ("tool_use", "tool_call", "invalid_tool_call", "function_call")
"""Content blocks in which some providers repeat a reply's `tool_calls`."""

IMAGE_BLOCKS = ("image", "image_url", "input_image")
MEDIA_BLOCKS = (*IMAGE_BLOCKS, "audio", "input_audio", "video", *FILE_BLOCKS)

as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


@dataclass(frozen=True)
class Budget:
    """The most tokens that a request may take in all, and that each of its parts may take."""

    total: int
    window: int
    task: int
    """The user's message is sent word for word up to this size, whatever else must give way."""
    preferences: int
    summary: int
    notes: int
    """Takes the place of `summary` once that holds progress notes."""
    standing: int
    """For the profile and the standing facts."""
    facts: int
    recall: int


def plan_budget(policy: Policy, fixed: int) -> Budget:
    """Share out what is left after the `fixed` tokens of the system prompt and the tool schemas."""
    room = policy.max_prompt_tokens - fixed
    if room < LEAST_ROOM:
        raise UsageError(
            f"the system prompt and tool schemas take {fixed} of max_prompt_tokens={policy.max_prompt_tokens}: "
            "raise the budget or shorten them"
        )
    summary = min(policy.max_summary_tokens or min(room // 8, 1000), room // 3) if policy.summarize else 0
    notes = max(summary, min(room // 4, 4000)) if summary and not policy.max_summary_tokens else summary
    standing, facts = (min(room // 7, 2000), min(room // 10, 1200)) if policy.learn else (0, 0)
    recall = min(policy.max_recall_tokens or min(room * 3 // 10, 2000), room // 2) if policy.recall else 0
    # A window is seldom full, so these shares are only partly set aside. A cut makes room for the standing facts.
    window = room - summary - facts // 2 - (recall if policy.max_recall_tokens else recall * 2 // 3)
    return Budget(policy.max_prompt_tokens, window, room // 2, room // 6, summary, notes, standing, facts, recall)


def size_of(messages: Iterable[BaseMessage], count: Count) -> int:
    return sum(message_size(message, count) for message in messages)


def message_size(message: BaseMessage, count: Count) -> int:
    content = message.content
    fields = message.__dict__  # this runs for every message, and `isinstance` on a pydantic class is slow
    size = count(content) if isinstance(content, str) else _blocks_size(message, count)
    if message.name:
        size += count(message.name) + 1
    if reasoning := message.additional_kwargs.get(REASONING):
        size += count(str(reasoning))
    if "tool_call_id" in fields:
        size += count(fields["tool_call_id"])
    for call in (*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ())):
        function = {"name": call["name"], "arguments": as_json(call["args"])}
        size += count(as_json({"id": call["id"], "type": "function", "function": function}))
    return size + MESSAGE_FRAMING


def _blocks_size(message: BaseMessage, count: Count) -> int:
    fields, reasoning, rest = vars(message), 0, 0
    has_calls = fields.get("tool_calls") or fields.get("invalid_tool_calls")
    for block in message.content:
        if is_reasoning(block):
            reasoning += block_size(block, count)
        elif not (has_calls and isinstance(block, dict) and block.get("type") in CALL_BLOCKS):
            rest += block_size(block, count, message.additional_kwargs)
    if reasoning:  # what can be read of it may be a mere summary, but the provider has said what it took
        reasoning = max(
            reasoning, (fields.get("usage_metadata") or {}).get("output_token_details", {}).get("reasoning") or 0
        )
    return reasoning + rest


def block_size(block: str | dict[str, Any], count: Count, extras: Mapping[str, Any] | None = None) -> int:
    """`extras` are the `additional_kwargs` of the block's message, which hold its files' words."""
    if isinstance(block, str):
        return count(block)
    kind = block.get("type")
    if kind == "text":
        return count(str(block.get("text", ""))) + 1
    if kind in IMAGE_BLOCKS:
        return _image_size(block, count)
    if (file := file_in(block, extras or {})) and file.is_unusable:
        return count(file.mark) + 1
    if file and file.words:
        pictures = file.words.count(PAGE_BREAK) * media_rates(count).page if file.is_pdf else 0
        return count(file.labelled) + 1 + pictures
    if kind in MEDIA_BLOCKS:
        return max(media_rates(count).page, len(as_json(block)) // 40)  # only the provider knows; scale with the file
    return count(as_json(readable_part(block)))


def _image_size(block: dict[str, Any], count: Count) -> int:
    rates, source = media_rates(count), block["image_url"] if isinstance(block.get("image_url"), dict) else block
    if not rates.pixels_per_token:
        return LOW_DETAIL_IMAGE_TOKENS if source.get("detail") == "low" else rates.image
    size = size_of_image(block)
    return min(size[0] * size[1] // rates.pixels_per_token + 1, rates.image) if size else rates.image


def schema_of(tool: Any) -> dict[str, Any]:
    """A tool as it is counted. A provider's own is a dict with no function, and stays as it is."""
    from langchain_core.utils.function_calling import convert_to_openai_tool  # slow to import

    try:
        schema = convert_to_openai_tool(tool)
    except ValueError:
        if not isinstance(tool, dict):
            raise
        schema = tool
    options = tool if isinstance(tool, dict) else getattr(tool, "extras", None) or {}
    return {**schema, DEFERRED: True} if options.get(DEFERRED) else schema


def schemas_size(schemas: Iterable[Mapping[str, Any]], count: Count) -> int:
    """The tokens of the tools that every request carries. A deferred one is not among them."""
    return sum(count(as_json(schema)) + MESSAGE_FRAMING for schema in _unnested(schemas) if not schema.get(DEFERRED))


def loaded_size(schemas: Iterable[Mapping[str, Any]], messages: Iterable[BaseMessage], count: Count) -> int:
    return sum(count(as_json(schema)) + MESSAGE_FRAMING for schema in loaded_tools(schemas, messages))


def loaded_tools(schemas: Iterable[Mapping[str, Any]], messages: Iterable[BaseMessage]) -> list[Mapping[str, Any]]:
    """The deferred tools that these messages have found or called, and so brought into the request."""
    if not (deferred := [schema for schema in _unnested(schemas) if schema.get(DEFERRED)]):
        return []
    said = (message for message in messages if message.type in ("ai", "tool"))
    named = as_json([(it.content if isinstance(it.content, list) else "", vars(it).get("tool_calls")) for it in said])
    return [schema for schema in deferred if as_json(tool_name(schema)) in named]


def tool_name(schema: Mapping[str, Any]) -> str:
    return str(schema.get("function", schema).get("name"))


def _unnested(schemas: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """A namespace of the Responses API as its heading and its tools, since each of those may be deferred."""
    for schema in schemas:
        if schema.get("type") == "namespace":
            yield {**schema, "tools": []}
            yield from schema.get("tools") or ()
        else:
            yield schema
