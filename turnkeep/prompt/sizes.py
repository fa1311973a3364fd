"""What messages and tool schemas cost in a request."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.text import Count

REASONING = "reasoning_content"
MESSAGE_FRAMING = 4
REQUEST_FRAMING = 3
IMAGE_TOKENS = 1445  # the most that OpenAI's tiling charges for one image
LOW_DETAIL_IMAGE_TOKENS = 85

IMAGE_BLOCKS = ("image", "image_url", "input_image")
MEDIA_BLOCKS = (*IMAGE_BLOCKS, "audio", "input_audio", "video", "file", "input_file", "document")


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def size_of(messages: Iterable[BaseMessage], count: Count) -> int:
    return sum(message_size(message, count) for message in messages)


def message_size(message: BaseMessage, count: Count) -> int:
    content = message.content
    size = count(content) if isinstance(content, str) else sum(block_size(block, count) for block in content)
    if message.name:
        size += count(message.name) + 1
    if reasoning := message.additional_kwargs.get(REASONING):
        size += count(str(reasoning))
    fields = message.__dict__  # this runs for every message, and `isinstance` on a pydantic class is slow
    if "tool_call_id" in fields:
        size += count(fields["tool_call_id"])
    for call in (*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ())):
        function = {"name": call["name"], "arguments": as_json(call["args"])}
        size += count(as_json({"id": call["id"], "type": "function", "function": function}))
    return size + MESSAGE_FRAMING


def block_size(block: str | dict[str, Any], count: Count) -> int:
    if isinstance(block, str):
        return count(block)
    kind = block.get("type")
    if kind == "text":
        return count(str(block.get("text", ""))) + 1
    if kind in IMAGE_BLOCKS:
        source = block["image_url"] if isinstance(block.get("image_url"), dict) else block
        return LOW_DETAIL_IMAGE_TOKENS if source.get("detail") == "low" else IMAGE_TOKENS
    if kind in MEDIA_BLOCKS:
        return max(IMAGE_TOKENS, len(as_json(block)) // 40)  # only the provider knows; scale with the file
    return count(as_json(block))


def schemas_size(schemas: Iterable[Mapping[str, Any]], count: Count) -> int:
    return sum(count(as_json(schema)) + MESSAGE_FRAMING for schema in schemas)
