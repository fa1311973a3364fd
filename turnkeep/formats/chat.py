"""OpenAI's Chat Completions, with what compatible servers and LiteLLM add to it."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_openai_messages

from turnkeep.errors import UsageError
from turnkeep.formats.blocks import (
    ANTHROPIC,
    ANTHROPIC_INPUTS,
    ATTACHMENTS,
    CUSTOM_TOOLS,
    GOOGLE,
    OPENAI,
    Json,
    as_text,
    attachment,
    can_open,
    free_text,
    from_data_url,
    held_by,
    name_of,
    present,
    provider_of,
    standard,
    text_block,
    with_files_marked,
    without,
)
from turnkeep.models.reasoning_fields import ReasoningReader, reasoning_fields, sign_calls
from turnkeep.prompt.budget import CALL_BLOCKS
from turnkeep.prompt.reasoning import REASONING, THINKING_BLOCKS, is_reasoning


def read(item: Json) -> Json:
    """A message as LangChain takes it."""
    if isinstance(item.get("content"), list):
        item = {**item, "content": [_read_block(block) for block in item["content"]]}
    if item.get("role") != "assistant" or not isinstance(calls := item.get("tool_calls") or [], list):
        return item
    if item.get("function_call") and not (item.get("content") or calls):
        raise UsageError("it has only a function_call, which is deprecated: give the model tools in place of functions")
    reader = ReasoningReader()
    item = without(item, "reasoning") | reader.read(item) | reader.signed()
    if isinstance(audio := item.get("audio"), dict) and audio.get("transcript"):
        # The sound is not kept, since forgetting could not cut words from it.
        item |= {"content": item.get("content") or audio["transcript"], "audio": without(audio, "data", "transcript")}
    if thinking := item.get(THINKING_BLOCKS):
        item[REASONING] = item.get(REASONING) or "".join(block.get("thinking", "") for block in thinking)  # to count
        item["provider_specific_fields"] = without(item.get("provider_specific_fields") or {}, THINKING_BLOCKS)
    if custom := [call["custom"]["name"] for call in calls if call.get("custom")]:
        item |= {"tool_calls": [_read_call(call) for call in calls], CUSTOM_TOOLS: custom}
    return item


def _read_call(call: Json) -> Json:
    if not (custom := call.get("custom")):
        return call
    return {"id": call.get("id"), "name": custom["name"], "args": {"input": custom["input"]}}


def _read_block(block: Any) -> Any:
    if not (isinstance(block, dict) and block.get("type") == "file" and isinstance(file := block.get("file"), dict)):
        return block
    if "file_data" in file:
        return from_data_url(file["file_data"], name=file.get("filename"))
    return held_by(OPENAI, attachment("", name=file.get("filename"), file_id=file["file_id"]))


def write(messages: Sequence[BaseMessage], tools: Sequence[Json]) -> Json:
    """The keyword arguments of `chat.completions.create`."""
    return {"messages": [_message(message, has_tools=bool(tools)) for message in messages]}


def _message(message: BaseMessage, *, has_tools: bool) -> Json:
    if not isinstance(message.content, str):
        message = message.model_copy(update={"content": _content(message)})
    sent: Json = convert_to_openai_messages([message])[0]
    if sent["role"] == "tool":
        sent.pop("name", None)  # the Chat Completions API has no such field
    elif has_tools or sent.get("tool_calls"):
        sent |= reasoning_fields(message) | present(thinking_blocks=message.additional_kwargs.get(THINKING_BLOCKS))
        sign_calls(message, sent.get("tool_calls", []))
    for call, written in zip(getattr(message, "tool_calls", ()), sent.get("tool_calls", ()), strict=False):
        if (text := free_text(message, call["name"], call["args"])) is not None:
            del written["function"]
            written |= {"type": "custom", "custom": {"name": call["name"], "input": text}}
    return sent


def _content(message: BaseMessage) -> list[Json]:
    blocks = [text_block(block) if isinstance(block, str) else block for block in message.content]
    if message.type != "ai":
        return [_block(block, is_result=message.type == "tool") for block in blocks]
    if provider_of(message) in (OPENAI, ANTHROPIC, GOOGLE):  # its other blocks belong to another API
        return [block for block in with_files_marked(blocks) if block.get("type") in ("text", "refusal")]
    return [block for block in blocks if not is_reasoning(block) and block.get("type") not in CALL_BLOCKS]


def _block(block: Json, *, is_result: bool) -> Json:
    if (kind := block.get("type")) in ("text", "image_url", "input_audio"):
        return block if kind == "text" or block.get(kind) else text_block(as_text(block))
    if (found := standard(block)).get("type") not in ATTACHMENTS:
        is_data = is_result or kind in (None, *ANTHROPIC_INPUTS)
        return text_block(as_text(found)) if is_data else block  # a compatible server may have blocks of its own
    sources = {"image": {"base64", "url"}, "file": {"base64", "file_id"}, "audio": {"base64"}}.get(found["type"], set())
    if is_result or not found.keys() & sources or not can_open(OPENAI, found):
        return text_block(as_text(found))
    return {**found, "filename": name_of(found) or "file"} if found["type"] == "file" else found
