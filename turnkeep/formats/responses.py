"""OpenAI's Responses API. A reply's items are kept as the blocks of one message, as `ChatOpenAI` keeps them."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage, convert_to_openai_data_block

from turnkeep.errors import UsageError
from turnkeep.formats.blocks import (
    CUSTOM_TOOLS,
    OPENAI,
    Json,
    as_text,
    attachment,
    blocks_of,
    can_open,
    free_text,
    from_data_url,
    held_by,
    name_of,
    present,
    provider_of,
    standard,
    system_text,
    text_block,
    typed_blocks,
    with_files_marked,
    without,
)
from turnkeep.prompt.budget import CALL_BLOCKS, as_json
from turnkeep.prompt.pairing import FROM_ITEMS

_BLOCKS = ("input_text", "output_text", "input_image", "input_file")
_ITEM_ENDINGS = ("_call", "_output", "_tools", "_request", "_response", "_reference")
_RESULTS = ("function_call_output", "custom_tool_call_output")


def recognises(item: Json) -> bool:
    if "role" not in item:
        return item.get("type") == "reasoning" or str(item.get("type")).endswith(_ITEM_ENDINGS)
    is_item = item.get("type") == "message" or "phase" in item
    return is_item or any(block.get("type") in _BLOCKS for block in typed_blocks(item))


def read(item: Json) -> Json:
    """One item as a message. `joined` makes one reply of several."""
    kind, origin = item.get("type", "message"), present(id=item.get("id"), created_at=item.get("created_at"))
    if kind in _RESULTS:
        return {"role": "tool", "tool_call_id": item["call_id"], "content": _read_content(item["output"]), **origin}
    if kind == "message" and item["role"] != "assistant":
        return {**without(item, "type", "status"), "content": _read_content(item["content"])}
    metadata = {**item.get("response_metadata", {}), "model_provider": OPENAI, FROM_ITEMS: True}
    reply = {"role": "assistant", "response_metadata": metadata, **origin}
    if kind == "message":
        blocks = _read_content([text_block(text)] if isinstance(text := item["content"], str) else text)
        return {**reply, "content": [block | present(id=item.get("id"), phase=item.get("phase")) for block in blocks]}
    item = without(item, "parsed_arguments", "created_at")
    if kind == "custom_tool_call":
        reply[CUSTOM_TOOLS] = [item["name"]]
        item = {**without(item, "input"), "type": "function_call", "arguments": as_json({"input": item["input"]})}
    if item["type"] == "function_call":
        function = {"name": item["name"], "arguments": item["arguments"]}
        return {**reply, "content": [item], "tool_calls": [{"id": item["call_id"], "function": function}]}
    if "call_id" in item or kind.endswith(("_reference", "_response")):
        raise UsageError(f"an item of type {kind!r} cannot be kept: give it as a message or a function's call")
    return {**reply, "content": [item]}


def joined(first: Json, second: Json) -> Json | None:
    """Two items of one reply as one message, or None if they are not that."""
    if not all(FROM_ITEMS in each.get("response_metadata", ()) for each in (first, second)):
        return None
    lists = {name: [*first.get(name, ()), *second.get(name, ())] for name in ("content", "tool_calls", CUSTOM_TOOLS)}
    return second | first | present(**lists)


def _read_content(content: Any) -> Any:
    return content if isinstance(content, str) else [_read_block(block) for block in content]


def _read_block(block: Json) -> Json:
    kind, name = block["type"], block.get("filename")
    if kind in ("input_text", "output_text", "refusal"):
        text = block["refusal" if kind == "refusal" else "text"]
        return text_block(text) | present(annotations=block.get("annotations"))
    if kind not in ("input_image", "input_file"):
        return block
    if kind == "input_image" and block.get("image_url"):
        image = {"url": block["image_url"], **present(detail=block.get("detail"))}
        return standard({"type": "image_url", "image_url": image})
    if block.get("file_data"):
        return from_data_url(block["file_data"], name=name)
    if block.get("file_url"):
        return attachment("", name=name, url=block["file_url"])
    return held_by(OPENAI, attachment("", name=name, file_id=block["file_id"]) | {"type": kind.removeprefix("input_")})


def write(messages: Sequence[BaseMessage], tools: Sequence[Json]) -> Json:
    """The keyword arguments of `responses.create`."""
    items: list[Json] = []
    called: dict[str, str] = {}
    for message in messages[1:]:
        if isinstance(message, AIMessage):
            items += (reply := list(_reply(message)))
            called |= {item["call_id"]: item["type"] for item in reply if "call_id" in item}
        elif isinstance(message, ToolMessage):
            call_id = message.tool_call_id
            items.append({"type": f"{called[call_id]}_output", "call_id": call_id, "output": _content(message)})
        else:
            items.append({"type": "message", "role": "user", "content": _content(message)})
    return {"instructions": system_text(messages[0]), "input": items}


def _reply(message: AIMessage) -> Iterator[Json]:
    blocks, calls = with_files_marked(blocks_of(message)), {call["id"]: call for call in message.tool_calls}
    is_own = provider_of(message) == OPENAI
    # An item's id makes the server look for the reasoning that led to it.
    has_ids = is_own and any(map(_is_reasoning_item, blocks))
    said: Json = {}
    for block in blocks:
        kind, item_id = block.get("type"), block.get("id") if has_ids else None
        if kind == "text" and item_id:
            part = {"type": "output_text", "text": block["text"], "annotations": block.get("annotations", [])}
            if said.get("id") == item_id:
                said["content"].append(part)
            else:
                head = {"type": "message", "role": "assistant", "id": item_id, "status": "completed"}
                yield (said := {**head, "content": [part], **present(phase=block.get("phase"))})
        elif kind == "text":
            phase = present(phase=block.get("phase"))
            yield {"type": "message", "role": "assistant", "content": block["text"], **phase}
        elif kind == "function_call" and (call := calls.pop(block.get("call_id"), None)):
            yield _call(message, call) | present(id=item_id, namespace=block.get("namespace"))
        elif (has_ids and (_is_reasoning_item(block) or (item_id and kind not in (*CALL_BLOCKS, "reasoning")))) or (
            is_own and str(kind).startswith(("mcp_", "tool_search_"))
        ):
            yield without(block, "index")
    for call in calls.values():
        yield _call(message, call)


def _is_reasoning_item(block: Json) -> bool:
    return block.get("type") == "reasoning" and "summary" in block


def _call(message: AIMessage, call: ToolCall) -> Json:
    head = {"call_id": call["id"], "name": call["name"]}
    if (text := free_text(message, call["name"], call["args"])) is not None:
        return {"type": "custom_tool_call", **head, "input": text}
    return {"type": "function_call", **head, "arguments": as_json(call["args"])}


def _content(message: BaseMessage) -> str | list[Json]:
    if isinstance(message.content, str) and not (message.name and message.type == "human"):
        return message.content
    return [_block(standard(block)) for block in blocks_of(message)]


def _block(block: Json) -> Json:
    kind = block.get("type")
    if kind in ("image", "file") and can_open(OPENAI, block):
        if kind == "file":
            return convert_to_openai_data_block({**block, "filename": name_of(block) or "file"}, api="responses")
        if "file_id" in block:
            return {"type": "input_image", "file_id": block["file_id"], "detail": "auto"}
        return {"detail": "auto", **convert_to_openai_data_block(block, api="responses")}
    return {"type": "input_text", "text": block["text"] if kind == "text" else as_text(block)}
