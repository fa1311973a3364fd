"""OpenAI's Chat Completions on the wire: the request that a client sends, and the completion that it gets."""

import json
from typing import Annotated, Any, Literal

from langchain_core.messages import AIMessage
from pydantic import BaseModel, ConfigDict, Field, model_validator

from turnkeep.limits import check_depth
from turnkeep.messages import CUT
from turnkeep.prompt.reasoning import REASONING

Json = dict[str, Any]
FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]

_FINISH_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "incomplete"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety"), "content_filter"),
}


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Audio(_Open):
    data: str = Field(min_length=1)


class Block(_Open):
    type: str
    input_audio: Audio | None = None


class Message(_Open):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Block] | None = None


class Function(_Open):
    name: str = Field(min_length=1)
    description: str | None = None
    parameters: Json | None = None


class Tool(BaseModel):
    type: Literal["function"]
    function: Function


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Sampling(BaseModel):
    """The settings that any model is given. They are listed, since a gateway may read an address from others."""

    model_config = ConfigDict(allow_inf_nan=False)

    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stop: str | list[str] | None = None
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logit_bias: dict[str, float] | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    response_format: Json | None = None


class CompatibleSampling(BaseModel):
    """Those that compatible servers add, and OpenAI's SDK has no argument for."""

    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    enable_thinking: bool | None = None
    thinking: Json | None = None


class ChatRequest(Sampling, CompatibleSampling):
    """Any other field is ignored."""

    messages: list[Message] = Field(
        min_length=1,
        description="The new message alone, or the transcript up to it.",
        examples=[[{"role": "user", "content": "I live in Leeds."}]],
    )
    user: str | None = Field(None, description="Whose memory to use. It is not sent to the model.", examples=["mei"])
    model: str | None = Field(None, description="Ignored: the server has one model.")
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[Tool] | None = None
    tool_choice: Literal["none", "auto", "required"] | Tool | None = None
    parallel_tool_calls: bool | None = None
    n: Literal[1] | None = Field(None, description="A thread takes one reply.")
    logprobs: Literal[False] | None = None
    modalities: list[Literal["text"]] | None = None
    functions: Annotated[list[Json], Field(max_length=0)] | None = Field(None, description="Use `tools`.")

    @model_validator(mode="before")
    @classmethod
    def _checked(cls, body: object) -> object:
        check_depth(body, "the body")
        for name in ("space", "private"):  # were it ignored, the words would be filed where others can recall them
            if isinstance(body, dict) and body.get(name):
                raise ValueError(f"{name!r} is in the body: send it as the header X-{name.title()}")
        return body


class Reply(BaseModel):
    role: Literal["assistant"]
    content: str | None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[Json] | None = None


class Choice(BaseModel):
    index: int
    message: Reply
    finish_reason: FinishReason


class Completion(BaseModel):
    id: str = Field(description="The id of the stored reply.")
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[Choice]
    usage: Json | None = Field(description="The model's own count for the request that turnkeep sent it.")


def words_of(message: AIMessage) -> Json:
    """The text and the reasoning of a reply, or of a piece of one. Empty if it has neither."""
    words = {"content": str(message.text), REASONING: message.additional_kwargs.get(REASONING)}
    return {name: text for name, text in words.items() if text}


def calls_of(reply: AIMessage) -> list[Json]:
    """A reply's tool calls. Arguments that are not JSON go to the client as the model wrote them."""
    sound = [(call["id"], call["name"], json.dumps(call["args"], ensure_ascii=False)) for call in reply.tool_calls]
    broken = [(call["id"] or "", call["name"] or "", call["args"] or "") for call in reply.invalid_tool_calls]
    return [
        {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id, name, arguments in (*sound, *broken)
    ]


def finish_reason_of(reply: AIMessage) -> FinishReason:
    metadata = reply.response_metadata
    said = (str(metadata.get(field)).lower() for field in ("finish_reason", "stop_reason", "done_reason", "status"))
    early = next(filter(None, map(_FINISH_REASONS.get, said)), "length" if metadata.get(CUT) else None)
    return early or ("tool_calls" if reply.tool_calls or reply.invalid_tool_calls else "stop")


def usage_of(reply: AIMessage) -> Json | None:
    if not (usage := reply.usage_metadata):
        return None
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "prompt_tokens_details": {"cached_tokens": usage.get("input_token_details", {}).get("cache_read", 0)},
        "completion_tokens_details": {"reasoning_tokens": usage.get("output_token_details", {}).get("reasoning", 0)},
    }
