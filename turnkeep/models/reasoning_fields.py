"""Reads and writes the reasoning that OpenAI-compatible servers add to a reply, and that `ChatOpenAI` drops."""

from typing import Any

from langchain_core.messages import BaseMessage

from turnkeep.prompt.reasoning import CALL_SIGNATURES, REASONING, REASONING_DETAILS

_CALLED_REASONING = "called_reasoning"
"""In `additional_kwargs`: the server's name for the field was `reasoning`, as Ollama's and vLLM's is."""


class ReasoningReader:
    """Collects the reasoning of one reply, from the whole of it or from each delta of its stream."""

    def __init__(self) -> None:
        self._details: list[dict[str, Any]] = []
        self._signatures: list[Any] = []

    def read(self, source: dict[str, Any]) -> dict[str, Any]:
        """Return the plain reasoning as `additional_kwargs`, and hold what is signed until `signed` is asked for."""
        for detail in source.get(REASONING_DETAILS) or ():
            self._add_detail(detail)
        for call in source.get("tool_calls") or ():
            if (call.get("function") or {}).get("name") or not self._signatures:
                self._signatures.append(None)
            self._signatures[-1] = call.get("extra_content") or self._signatures[-1]
        for name, note in ((REASONING, {}), ("reasoning", {_CALLED_REASONING: True})):
            if (text := source.get(name)) and isinstance(text, str):
                return {REASONING: text, **note}
        return {}

    def signed(self) -> dict[str, Any]:
        """OpenRouter's details and Gemini's signatures, as `additional_kwargs`. LangChain would garble their pieces."""
        found = {REASONING_DETAILS: self._details, CALL_SIGNATURES: self._signatures}
        return {name: values for name, values in found.items() if any(values)}

    def _add_detail(self, detail: dict[str, Any]) -> None:
        last = self._details[-1] if self._details else {}
        is_same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if not is_same or last.get("signature") or "data" in detail or not last:
            self._details.append(dict(detail))
            return
        for name, value in detail.items():
            if value:
                last[name] = (last.get(name) or "") + value if name in ("text", "summary") else value


def reasoning_fields(reply: BaseMessage) -> dict[str, Any]:
    """A reply's reasoning, under the name that it came with."""
    kept = reply.additional_kwargs
    if details := kept.get(REASONING_DETAILS):
        return {REASONING_DETAILS: details}
    return {"reasoning" if kept.get(_CALLED_REASONING) else REASONING: kept[REASONING]} if kept.get(REASONING) else {}


def sign_calls(reply: BaseMessage, calls: list[dict[str, Any]]) -> None:
    """Put Gemini's signatures back on a reply's calls, which are in OpenAI's form."""
    for call, signature in zip(calls, reply.additional_kwargs.get(CALL_SIGNATURES, ()), strict=False):
        if signature:
            call["extra_content"] = signature
