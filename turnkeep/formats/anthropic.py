"""Anthropic's Messages API. A reply's blocks are kept as they came, as `ChatAnthropic` keeps them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from turnkeep.formats.blocks import (
    ANTHROPIC,
    ANTHROPIC_INPUTS,
    Json,
    as_text,
    blocks_of,
    can_open,
    held_by,
    name_of,
    present,
    provider_of,
    sharing_origin,
    standard,
    system_text,
    text_block,
    typed_blocks,
    with_files_marked,
    without,
)
from turnkeep.prompt.budget import CALL_BLOCKS
from turnkeep.prompt.cache_marks import MARK, with_cache_marks
from turnkeep.prompt.pairing import EMPTY

_REFUSED_IN_IDS = re.compile(r"[^a-zA-Z0-9_-]")


def recognises(item: Json) -> bool:
    return (item.get("type") == "message" and "model" in item) or any(map(_is_own, typed_blocks(item)))


def _is_own(block: Json) -> bool:
    is_tools = str(block.get("type")).endswith(("tool_use", "tool_result"))
    return is_tools or block.get("type") == "redacted_thinking" or bool(block.keys() & {"source", "signature"})


def read(item: Json) -> list[Json]:
    """A message as LangChain's: a user's becomes one for each tool result, and one for the rest."""
    blocks = [text_block(block) if isinstance(block, str) else block for block in item["content"]]
    if item["role"] == "assistant":
        uses = [block for block in blocks if block["type"] == "tool_use"]
        calls = [{"id": use["id"], "name": use["name"], "args": use["input"]} for use in uses]
        metadata = {**item.get("response_metadata", {}), "model_provider": ANTHROPIC}
        content = [without(block, "parsed_output") for block in blocks]
        reply = {"role": "assistant", "content": content, "response_metadata": metadata}
        return sharing_origin(item, [reply | present(tool_calls=calls, name=item.get("name"))])
    results = [_read_result(block) for block in blocks if block["type"] == "tool_result"]
    rest = [_read_block(block) for block in blocks if block["type"] != "tool_result"]
    return sharing_origin(item, [*results, *([{**item, "content": rest}] if rest else [])])


def _read_result(block: Json) -> Json:
    content = block.get("content") or ""
    return {
        "role": "tool",
        "tool_call_id": block["tool_use_id"],
        "content": content if isinstance(content, str) else [_read_block(each) for each in content],
        "status": "error" if block.get("is_error") else "success",
    }


def _read_block(block: Json) -> Json:
    if block["type"] == "document" and (source := block["source"])["type"] == "content":
        parts = [text_block(source["content"])] if isinstance(source["content"], str) else source["content"]
        if all(part["type"] == "text" for part in parts):
            block = {**block, "source": {"type": "text", "data": "\n\n".join(part["text"] for part in parts)}}
    if (found := standard(block)) is block:
        return block
    extras = found.pop("extras", {})
    found |= present(extras=without(extras, MARK), cache_control=extras.get(MARK))
    if found["type"] == "text-plain":
        found |= present(title=extras.get("title"))
    return held_by(ANTHROPIC, found) if "file_id" in found else found


def write(messages: Sequence[BaseMessage], tools: Sequence[Json]) -> Json:
    """The keyword arguments of `messages.create`, with cache marks."""
    system, *rest = with_cache_marks(messages, tools, marks_end=bool(tools))
    sent: list[Json] = []
    for message in rest:
        role = "assistant" if isinstance(message, AIMessage) else "user"
        if not (blocks := list(_blocks(message))):
            continue
        if sent and sent[-1]["role"] == role:
            sent[-1]["content"] += blocks
        else:
            sent.append({"role": role, "content": blocks})
    if sent[0]["role"] != "user":
        sent.insert(0, {"role": "user", "content": [text_block(EMPTY)]})
    return {"system": system_text(system) if isinstance(system.content, str) else blocks_of(system), "messages": sent}


def _blocks(message: BaseMessage) -> Iterator[Json]:
    if isinstance(message, AIMessage):
        yield from _reply(message)
    elif isinstance(message, ToolMessage):
        blocks = [_block(block) for block in blocks_of(message)]
        mark = next((block[MARK] for block in blocks if MARK in block), None)  # it goes on the result itself
        content = [without(block, MARK) for block in blocks]
        result = {"type": "tool_result", "tool_use_id": _id(message.tool_call_id)}
        is_plain = len(content) == 1 and content[0].keys() == {"type", "text"}
        fields = {"content": content[0]["text"] if is_plain else content, "is_error": message.status == "error"}
        yield result | present(**fields, cache_control=mark)
    else:
        yield from map(_block, blocks_of(message))


def _reply(message: AIMessage) -> Iterator[Json]:
    calls, is_own = {call["id"]: call for call in message.tool_calls}, provider_of(message) == ANTHROPIC
    for block in with_files_marked(blocks_of(message)):
        kind = str(block.get("type"))
        if kind == "text":
            yield _text(block) | present(citations=is_own and block.get("citations"))
        elif kind in CALL_BLOCKS:
            if call := calls.pop(block.get("call_id", block.get("id")), None):
                yield _call(call) | present(caller=block.get("caller"), cache_control=block.get(MARK))
        elif is_own and kind == "reasoning" and (signature := block.get("extras", {}).get("signature")):
            yield {"type": "thinking", "thinking": block.get("reasoning", ""), "signature": signature}
        elif is_own and (_is_own(block) or kind == "compaction") and kind != "server_tool_result":
            yield without(block, "index", "partial_json")
    yield from map(_call, calls.values())


def _call(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": _id(call["id"]), "name": call["name"], "input": call["args"]}


def _id(call_id: str | None) -> str:
    return _REFUSED_IN_IDS.sub("_", call_id or "")


def _text(block: Json) -> Json:
    return text_block(block["text"]) | present(cache_control=block.get(MARK))


def _block(given: Json) -> Json:
    block, mark = standard(given), present(cache_control=given.get(MARK))
    kind = block.get("type")
    if kind == "text":
        return _text(block)
    if kind in ANTHROPIC_INPUTS:
        return block
    if not (source := _source(block)):
        return text_block(as_text(block)) | mark
    if kind == "image":
        return {"type": "image", "source": source, **mark}
    notes: dict[str, Any] = {name: block.get("extras", {}).get(name) for name in ("context", "citations")}
    return {"type": "document", "source": source, **present(title=name_of(block), **notes), **mark}


def _source(block: Json) -> Json | None:
    kind = block.get("type")
    if kind == "text-plain" and "text" in block:
        return {"type": "text", "media_type": "text/plain", "data": block["text"]}
    is_pdf = kind == "file" and block.get("mime_type", "application/pdf") == "application/pdf"
    if not (kind == "image" or is_pdf) or not can_open(ANTHROPIC, block):
        return None
    if "base64" in block:
        return {"type": "base64", "media_type": block.get("mime_type", "application/pdf"), "data": block["base64"]}
    if "url" in block:
        return {"type": "url", "url": block["url"]}
    return {"type": "file", "file_id": block["file_id"]} if "file_id" in block else None
