"""Google's Gemini API, whose messages are contents with parts."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from turnkeep.errors import UsageError
from turnkeep.formats.blocks import (
    ATTACHMENTS,
    GOOGLE,
    Json,
    as_text,
    attachment,
    blocks_of,
    can_open,
    held_by,
    present,
    provider_of,
    sharing_origin,
    standard,
    system_text,
    text_block,
)
from turnkeep.prompt.budget import as_json
from turnkeep.prompt.pairing import EMPTY, NO_ID, id_by_name

_SIGNATURES = "gemini_signatures"
"""The key in `additional_kwargs`. They are its `encrypted_content`, which forgetting drops from a message it cuts."""

_UNSIGNED = "skip_thought_signature_validator"
"""What Google says to send with a call that Gemini did not sign, such as another model's."""

_OWN_TOOL_PARTS = ("executable_code", "code_execution_result", "tool_call", "tool_response")
_PARTS = ("text", "inline_data", "file_data", "function_call", "function_response", *_OWN_TOOL_PARTS)
_UPLOADS = ("gs://", "https://generativelanguage.googleapis.com/")


def recognises(item: Json) -> bool:
    return "content" not in item and ("parts" in item or item.get("role") == "model")


def is_part(item: Any) -> bool:
    """Whether this is a part with no content around it, which the SDK also takes."""
    if not isinstance(item, dict) or item.keys() & {"role", "type", "content"}:
        return False
    return bool(_snake(item).keys() & _PARTS)


def content_of(parts: list[Any]) -> Json:
    """The content that bare parts and texts stand for. As in the SDK, it is the user's unless it has a call."""
    has_call = any("function_call" in _snake(part) for part in parts if isinstance(part, dict))
    return {"role": "model" if has_call else "user", "parts": parts}


def read(item: Json) -> list[Json]:
    """A content as LangChain's messages: a user's becomes one for each function response, and one for the rest."""
    if not (given := item.get("parts")):
        raise UsageError("it has no parts")
    listed = given if isinstance(given, list) else [given]
    parts = [{"text": part} if isinstance(part, str) else _snake(part) for part in listed]
    if (role := item.get("role", "user")) in ("model", "assistant"):
        return sharing_origin(item, [_read_reply(parts)])
    results = [_read_result(_snake(part["function_response"])) for part in parts if "function_response" in part]
    rest = [_read_part(part) for part in parts if "function_response" not in part]
    return sharing_origin(item, [*results, *([{"role": role, "content": _simplest(rest)}] if rest else [])])


def _read_reply(parts: list[Json]) -> Json:
    blocks: list[Json] = []
    calls: list[Json] = []
    signatures: Json = {"calls": []}
    for part in parts:
        signature = part.get("thought_signature") and _base64(part["thought_signature"])
        if call := part.get("function_call"):
            name = call["name"]
            calls.append({"id": call.get("id") or id_by_name(name), "name": name, "args": call.get("args") or {}})
            signatures["calls"].append(signature)
        elif part.get("thought") and "text" in part:
            extras = present(thought_signature=signature)
            blocks.append({"type": "reasoning", "reasoning": part["text"], **present(extras=extras)})
        elif part.keys() & _OWN_TOOL_PARTS:
            blocks.append({"type": "gemini_part", "part": part | present(thought_signature=signature)})
        else:
            signatures |= present(last=signature)
            if part.get("text") and blocks and blocks[-1]["type"] == "text":  # the pieces of a stream
                blocks[-1]["text"] += part["text"]
            elif part.get("text") or part.keys() - {"text", "thought", "thought_signature"}:
                blocks.append(_read_part(part))
    reply = {"role": "assistant", "content": _simplest(blocks), "response_metadata": {"model_provider": GOOGLE}}
    is_signed = "last" in signatures or any(signatures["calls"])
    return reply | present(tool_calls=calls) | ({_SIGNATURES: {"encrypted_content": signatures}} if is_signed else {})


def _read_result(result: Json) -> Json:
    blocks = [text_block(as_json(result.get("response", {})))]
    blocks += [_read_part(_snake(part)) for part in result.get("parts", ())]
    call_id = result.get("id") or id_by_name(result["name"])
    return {"role": "tool", "tool_call_id": call_id, "name": result["name"], "content": _simplest(blocks)}


def _read_part(part: Json) -> Json:
    if "text" in part:
        return text_block(part["text"])
    if not (file := _snake(part.get("inline_data") or part.get("file_data") or {})):
        raise UsageError(f"a part with {', '.join(part) or 'nothing in it'} cannot be read: give a text or a file")
    mime_type, name = file.get("mime_type", ""), file.get("display_name")
    if "inline_data" in part:
        return attachment(mime_type, name=name, base64=_base64(file["data"]))
    block = attachment(mime_type, name=name, url=file["file_uri"])
    return held_by(GOOGLE, block) if file["file_uri"].startswith(_UPLOADS) else block


def _simplest(blocks: list[Json]) -> str | list[Json]:
    return blocks[0]["text"] if len(blocks) == 1 and blocks[0]["type"] == "text" else blocks


def _snake(fields: Any) -> Json:
    """The SDK takes each field's name in two spellings, and None for one that is left out."""
    return {re.sub("(?=[A-Z])", "_", str(name)).lower(): value for name, value in fields.items() if value is not None}


def _base64(data: str | bytes) -> str:
    """Bytes in the usual alphabet. The SDK writes them in the one for URLs, which other providers refuse."""
    return base64.b64encode(data).decode() if isinstance(data, bytes) else data.replace("-", "+").replace("_", "/")


def write(messages: Sequence[BaseMessage], tools: Sequence[Json]) -> Json:
    """The keyword arguments of `models.generate_content`."""
    contents: list[Json] = []
    names: dict[str | None, str] = {}
    last_type = None
    for message in messages[1:]:
        if isinstance(message, AIMessage):
            parts, names = list(_reply(message)), {call["id"]: call["name"] for call in message.tool_calls}
        elif isinstance(message, ToolMessage):
            parts = [_result(message, names[message.tool_call_id])]
        else:
            parts = [_part(block) for block in blocks_of(message)]
        if message.type == last_type:  # a round's results must be one content, and a call must follow the user's
            contents[-1]["parts"] += parts
        elif parts:
            contents.append({"role": "model" if message.type == "ai" else "user", "parts": parts})
            last_type = message.type
    if contents[0]["role"] != "user":
        contents.insert(0, {"role": "user", "parts": [{"text": EMPTY}]})
    return {"contents": contents, "config": {"system_instruction": system_text(messages[0])}}


def _reply(message: AIMessage) -> Iterator[Json]:
    signatures = message.additional_kwargs.get(_SIGNATURES, {}).get("encrypted_content", {})
    blocks = blocks_of(message)
    said = [block for block in blocks if block.get("type") in ("text", *ATTACHMENTS)]
    for block in blocks:
        if block.get("type") in ("text", *ATTACHMENTS):
            yield _part(block) | present(thought_signature=block is said[-1] and signatures.get("last"))
        elif block.get("type") == "gemini_part":
            yield dict(block["part"])
        elif block.get("type") == "reasoning" and provider_of(message) == GOOGLE:
            signature = block.get("extras", {}).get("thought_signature")
            yield {"text": block.get("reasoning", ""), "thought": True, **present(thought_signature=signature)}
    signed = dict(enumerate(signatures.get("calls", ())))
    for position, call in enumerate(message.tool_calls):
        signature = signed.get(position) or (None if position else _UNSIGNED)  # only a round's first is signed
        function = {"name": call["name"], "args": call["args"], **_id(call["id"])}
        yield {"function_call": function, **present(thought_signature=signature)}


def _result(message: ToolMessage, name: str) -> Json:
    parts = [_part(block) for block in blocks_of(message)]
    text = "\n".join(part["text"] for part in parts if "text" in part)
    response = {"error" if message.status == "error" else "output": text}
    with suppress(ValueError, RecursionError):
        response = parsed if isinstance(parsed := json.loads(text), dict) else response
    files = present(parts=[part for part in parts if "text" not in part])
    return {"function_response": {"name": name, "response": response, **_id(message.tool_call_id), **files}}


def _id(call_id: str | None) -> Json:
    return {} if NO_ID in str(call_id) else {"id": call_id}


def _part(given: Json) -> Json:
    block = standard(given)
    if block.get("type") in ATTACHMENTS and can_open(GOOGLE, block):
        if "base64" in block and "mime_type" in block:
            return {"inline_data": {"mime_type": block["mime_type"], "data": block["base64"]}}
        if "url" in block:
            return {"file_data": {"file_uri": block["url"], **present(mime_type=block.get("mime_type"))}}
    return {"text": block["text"] if block.get("type") == "text" else as_text(block)}
