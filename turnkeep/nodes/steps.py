"""turnkeep's nodes, bound to a model and a memory, ready for any `StateGraph`."""

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from turnkeep.errors import UsageError
from turnkeep.memory import Memory
from turnkeep.messages import text_of
from turnkeep.models.chat import adapted
from turnkeep.nodes.recall import recall
from turnkeep.nodes.remember import archive_reply, remember
from turnkeep.nodes.respond import respond
from turnkeep.nodes.state import MemoryState, RecalledContext, Update
from turnkeep.nodes.summarize import summarize
from turnkeep.nodes.trim import trim
from turnkeep.policy import DEFAULT_POLICY, Policy
from turnkeep.prompt.assembly import DEFAULT_SYSTEM_PROMPT, Prompt, fixed_size
from turnkeep.prompt.budget import plan_budget, schemas_size
from turnkeep.prompt.pairing import turns_of
from turnkeep.tools import read_message
from turnkeep.turn.keyless import quoting_reply
from turnkeep.turn.turn import AgentConfig, Namespaces, RequestOverhead, Turn, counter

Tools = Sequence[BaseTool | Callable[..., Any]]


class MemoryNodes:
    """Run `trim`, `summarize`, `recall`, `respond` and `remember` in that order, on a `MemoryState`.

    The arguments are `build_graph`'s. Give `.tools` to your `ToolNode`, and lead it back to `respond`.
    """

    def __init__(
        self,
        model: BaseChatModel | None,
        memory: Memory,
        *,
        tools: Tools = (),
        system_prompt: str = DEFAULT_SYSTEM_PROMPT,
        policy: Policy = DEFAULT_POLICY,
        memory_model: BaseChatModel | EllipsisType | None = ...,
        namespaces: Namespaces = (),
    ) -> None:
        memory_model = model if memory_model is ... else memory_model
        for name, given in (("model", model), ("memory_model", memory_model)):
            if given is not None and not isinstance(given, Runnable):
                raise UsageError(f"{name} must be a LangChain chat model or None, not {type(given).__name__}")
        if not isinstance(system_prompt, str | None):
            raise UsageError(f"system_prompt must be a string, not {type(system_prompt).__name__}")
        model = model and adapted(model)
        self._setup = AgentConfig(memory, policy, memory_model, namespaces)
        self.tools: Tools = [*tools, read_message(memory, policy)] if tools else []
        schemas = [convert_to_openai_tool(tool) for tool in self.tools]
        self._model = model.bind_tools(self.tools) if model and tools else model
        self._frame = RequestOverhead(
            model, system_prompt or "", [*schemas, *getattr(model, "kwargs", {}).get("tools", ())]
        )
        self._owes_notice = True
        count = counter(policy, model)  # a budget that cannot work is refused now, not at the first turn
        plan_budget(policy, fixed_size(system_prompt or "", schemas_size(self._frame.tool_schemas, count), count))

    def trim(self, state: MemoryState, config: RunnableConfig) -> Update:
        return trim(state, self._turn(config))

    def summarize(self, state: MemoryState, config: RunnableConfig) -> Update:
        return summarize(state, self._turn(config))

    def recall(self, state: MemoryState, config: RunnableConfig) -> Update:
        return recall(state, self._turn(config))

    def respond(self, state: MemoryState, config: RunnableConfig) -> Update:
        def answer(prompt: Prompt, recalled: RecalledContext) -> BaseMessage:
            if self._model:
                return self._model.invoke(prompt.messages)
            with_notice, self._owes_notice = self._owes_notice, False
            return quoting_reply(
                text_of(turns_of(state["messages"])[-1][0]), recalled["quotes"], with_notice=with_notice
            )

        turn = self._turn(config)
        update = respond(state, turn, answer)
        update |= archive_reply(state, update, turn)
        return update

    def remember(self, state: MemoryState, config: RunnableConfig) -> Update:
        return remember(state, self._turn(config))

    def _turn(self, config: RunnableConfig) -> Turn:
        return Turn.of(self._setup, self._frame, config)
