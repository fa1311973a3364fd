"""Hands a client's tools and sampling settings to a LangChain model."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langchain_openai.chat_models.base import BaseChatOpenAI

from turnkeep.server.protocol import ChatRequest, CompatibleSampling, Json, Sampling
from turnkeep.text import encodable, map_strings

_PASSED_ON = {*Sampling.model_fields, *CompatibleSampling.model_fields, "tools", "tool_choice", "parallel_tool_calls"}
# As a plain argument, a response format would bring in the SDK's parser, which raises on a reply that was cut short.
_IN_EXTRA_BODY = {*CompatibleSampling.model_fields, "response_format"}


def settings_of(request: ChatRequest) -> Json:
    """What a request sets of all that the model may be given, safe to encode."""
    settings: Json = map_strings(request.model_dump(include=_PASSED_ON, exclude_none=True), encodable)
    return settings


def with_settings(model: BaseChatModel, settings: Json) -> Runnable[Any, AIMessage]:
    sampling = _sampling(model, settings)
    if not settings.get("tools"):
        return model.bind(**sampling)
    options = {name: settings[name] for name in ("tool_choice", "parallel_tool_calls") if name in settings}
    if isinstance(choice := options.get("tool_choice"), dict):
        options["tool_choice"] = choice["function"]["name"]
    elif choice == "required":
        options["tool_choice"] = "any"
    return model.bind_tools(settings["tools"], **options).bind(**sampling)


def _sampling(model: BaseChatModel, settings: Json) -> Json:
    """The sampling settings under LangChain's names."""
    sampling = {name: settings[name] for name in Sampling.model_fields if name in settings}
    if isinstance(stop := sampling.get("stop"), str):
        sampling["stop"] = [stop]
    if "max_completion_tokens" in sampling:
        sampling["max_tokens"] = sampling.pop("max_completion_tokens")
    unbound = getattr(model, "bound", model)
    body = {name: settings[name] for name in settings.keys() & _IN_EXTRA_BODY}
    if body and isinstance(unbound, BaseChatOpenAI) and not unbound.use_responses_api:
        sampling.pop("response_format", None)
        sampling["extra_body"] = {**(unbound.extra_body or {}), **body}
    return sampling
