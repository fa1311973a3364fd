"""What the converters share: files and images as LangChain's standard blocks, and who wrote a reply."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from turnkeep.attachments.files import charset_in
from turnkeep.prompt.budget import MEDIA_BLOCKS, as_json
from turnkeep.prompt.pairing import EMPTY

Json = dict[str, Any]

OPENAI, ANTHROPIC, GOOGLE = "openai", "anthropic", "google_genai"
"""LangChain's names for the providers, as in `response_metadata["model_provider"]`."""

ATTACHMENTS = ("image", "file", "text-plain", "audio", "video")

ANTHROPIC_INPUTS = ("document", "search_result", "container_upload", "tool_reference")
"""Blocks of a user or a tool that only Anthropic takes, where LangChain has no standard one."""

CUSTOM_TOOLS = "custom_tools"
"""The key in `additional_kwargs` that names the tools which a reply called with free text, kept as `input`."""

_HELD_BY = "held_by"
"""The key in an attachment's `extras` that names the only provider that can open it."""


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def attachment(mime_type: str, *, name: str | None = None, **source: Any) -> Json:
    """A standard block for a file, from its `base64`, `url` or `file_id`."""
    mime_type, charset = mime_type.partition(";")[0], charset_in(mime_type)
    if mime_type.startswith("text/") and "base64" in source and charset.lower() in ("", "utf-8"):
        with suppress(ValueError):  # as text, its words can be found and forgotten
            text = base64.b64decode(source["base64"]).decode("utf-8-sig")
            if "\0" not in text:  # or it is UTF-16
                return {"type": "text-plain", "text": text, "mime_type": mime_type, **present(title=name)}
    kind = mime_type.partition("/")[0]
    extras = present(extras=present(filename=name, charset=charset))
    return {"type": kind if kind in ATTACHMENTS else "file", **source, **present(mime_type=mime_type), **extras}


def from_data_url(url: str, *, name: str | None = None) -> Json:
    """A standard block for OpenAI's `file_data`, which is a data URL or a PDF's bare base64."""
    head, _, data = url.rpartition(",")
    return attachment(head.removeprefix("data:").removesuffix(";base64") or "application/pdf", name=name, base64=data)


def held_by(provider: str, block: Json) -> Json:
    return {**block, "extras": {**block.get("extras", {}), _HELD_BY: provider}}


def can_open(provider: str, block: Json) -> bool:
    """Whether an attachment is whole, and was not uploaded to another provider."""
    is_whole = "mime_type" in block if "base64" in block else bool(block.keys() & {"url", "file_id"})
    return is_whole and (block.get("extras") or {}).get(_HELD_BY) in (None, provider)


def standard(block: Json) -> Json:
    """An attachment in any shape that LangChain knows as its standard block, and any other block as it is."""
    if block.get("type") == "non_standard":
        block = block["value"]
    if block.get("type") == "text-plain" and "base64" in block:
        return attachment(block.get("mime_type") or "text/plain", name=name_of(block), base64=block["base64"])
    if not block.keys() & {"source", "source_type", "image_url", "input_audio", "file", "data"}:
        return block
    with suppress(KeyError, TypeError, AttributeError):
        found: Json = dict(HumanMessage([block]).content_blocks[0])
        if found["type"] in ATTACHMENTS:
            found.pop("id", None)  # a random one, so that two readings would differ
            return found
    return block


def name_of(block: Json) -> str | None:
    places = (block, block.get("extras") or {})
    return next((place[key] for place in places for key in ("filename", "title") if place.get(key)), None)


def as_text(block: Json) -> str:
    """What stands for a block that a format cannot carry: a text document's words, a mark, or a tool's data."""
    name = name_of(block)
    if block.get("type") == "text-plain" and "text" in block:
        return f"[{name}]\n{block['text']}" if name else str(block["text"])
    if block.get("type") not in (*ATTACHMENTS, *MEDIA_BLOCKS):
        return as_json(block)
    return f"[{block['type']} omitted{f': {name}' if name else ''}]"


def blocks_of(message: BaseMessage) -> list[Json]:
    """A message's content as blocks, without blank texts. These formats have no field for a user's name."""
    given = [message.content] if isinstance(message.content, str) else message.content
    blocks = [text_block(block) if isinstance(block, str) else block for block in given]
    blocks = [block for block in blocks if block.get("type") != "text" or block.get("text", "").strip()]
    if message.type == "human":
        return [*([text_block(f"{message.name}:")] if message.name else []), *(blocks or [text_block(EMPTY)])]
    return blocks


def with_files_marked(blocks: Iterable[Json]) -> list[Json]:
    """A reply's blocks for a format in which a reply cannot carry a file, such as an image that Gemini drew."""
    return [text_block(as_text(block)) if block.get("type") in ATTACHMENTS else block for block in blocks]


def system_text(system: BaseMessage) -> str:
    return "\n\n".join(block["text"] for block in blocks_of(system) if block.get("type") == "text")


def provider_of(message: BaseMessage) -> str | None:
    return message.response_metadata.get("model_provider")


def free_text(message: BaseMessage, name: str, arguments: Json) -> str | None:
    """The input of a call to one of OpenAI's custom tools, or None for a function's call."""
    is_custom = name in message.additional_kwargs.get(CUSTOM_TOOLS, ())
    return "".join(map(str, arguments.values())) if is_custom else None


def typed_blocks(item: Json) -> list[Json]:
    content = item.get("content")
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def sharing_origin(item: Json, messages: Iterable[Json]) -> list[Json]:
    """The messages that one of the caller's became, each with its time and an id that follows from its id."""
    shared = present(created_at=item.get("created_at"))
    return [
        {**shared, **message, **present(id=item.get("id") and (f"{item['id']}:{number}" if number else item["id"]))}
        for number, message in enumerate(messages)
    ]


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
