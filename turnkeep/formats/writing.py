"""Chooses the converter that writes a request, and reads the tools that will go with it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from turnkeep.errors import UsageError
from turnkeep.formats import anthropic, chat, gemini, responses
from turnkeep.formats.blocks import Json
from turnkeep.messages import dumped
from turnkeep.prompt.assembly import SystemPrompt
from turnkeep.prompt.budget import schema_of

Format = Literal["openai", "responses", "anthropic", "gemini"]
Write = Callable[[Sequence[BaseMessage], Sequence[Any]], Json]
"""Takes a prompt's messages, of which the first is the system's, and the tools' schemas."""

_WRITERS: dict[str, Write] = {
    "openai": chat.write,
    "responses": responses.write,
    "anthropic": anthropic.write,
    "gemini": gemini.write,
}

MODEL_FAMILIES: dict[Format, str] = {"anthropic": "claude", "gemini": "gemini"}
"""The formats that tell whose tokens to count."""


def writer_for(format: object) -> Write:
    if not isinstance(format, str) or format not in _WRITERS:
        raise UsageError(f"format is {format!r:.40}: use one of {', '.join(map(repr, _WRITERS))}")
    return _WRITERS[format]


def checked_blocks(system_prompt: list[Any]) -> SystemPrompt:
    """A system prompt in Anthropic's shape, whose blocks may carry cache marks."""
    for block in system_prompt:
        if not (isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)):
            raise UsageError("system_prompt must be a string, or a list of blocks like {'type': 'text', 'text': ...}")
    return [dict(block) for block in system_prompt]


def checked_schemas(tools: Sequence[Any] | None) -> list[Json]:
    """Tools as JSON, each in the shape that it will be sent in."""
    cure = "give a list of schemas such as {'type': 'function', 'function': {'name': ..., 'parameters': ...}}"
    if not isinstance(tools, list | tuple | None):
        raise UsageError(f"tools is a {type(tools).__name__}: {cure}")
    try:
        return [_schema(tool) for tool in tools or ()]
    except (TypeError, ValueError):
        raise UsageError(f"one of the tools is no schema: {cure}") from None


def _schema(tool: Any) -> Json:
    if isinstance(tool, BaseModel) and not hasattr(tool, "invoke"):  # LangChain's BaseTool is slow to import
        return dumped(tool)
    if isinstance(tool, dict) and isinstance(declared := tool.get("function_declarations"), list):
        return {**tool, "function_declarations": [_schema(each) for each in declared]}
    return tool if isinstance(tool, dict) else schema_of(tool)
