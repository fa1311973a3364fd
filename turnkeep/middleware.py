"""The same memory for `langchain.agents.create_agent`. Each hook is a thin caller of the run's `Turn`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import Annotated, Any, NotRequired, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime

from turnkeep.archive.diff import ArchiveCursor
from turnkeep.errors import missing_extra
from turnkeep.memory import Memory, services_of
from turnkeep.models.chat import adapted
from turnkeep.nodes.state import SummaryChannel, Update, update_to
from turnkeep.policy import DEFAULT_POLICY, Policy
from turnkeep.prompt.assembly import Prompt
from turnkeep.prompt.budget import schema_of
from turnkeep.prompt.cache_marks import cache_setting, marked_for
from turnkeep.tools import read_message
from turnkeep.turn.agent import AgentConfig, Namespaces, RequestOverhead
from turnkeep.turn.runs import joined_run
from turnkeep.waiting import Task, Wait, run_async, run_sync

try:
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr
    from langchain.agents.structured_output import (
        OutputToolBinding,
        ProviderStrategy,
        ProviderStrategyBinding,
        ToolStrategy,
    )
except ImportError as error:
    raise ImportError(str(missing_extra("MemoryMiddleware", "agents"))) from error

__all__ = ["MemoryMiddleware"]


class _State(AgentState[Any]):
    summary: NotRequired[Annotated[str, OmitFromInput, SummaryChannel]]
    archive_mark: NotRequired[Annotated[ArchiveCursor, PrivateStateAttr]]


class MemoryMiddleware(AgentMiddleware[_State, Any]):
    """List it last, so that the budget counts what other middleware adds to the system prompt and the tools.

    The arguments are `build_graph`'s. Left out, `memory_model` is the model that each turn's request goes to.
    """

    state_schema = _State

    def __init__(
        self,
        memory: Memory,
        *,
        policy: Policy = DEFAULT_POLICY,
        memory_model: BaseChatModel | EllipsisType | None = ...,
        namespaces: Namespaces = (),
    ) -> None:
        self._new_turn = services_of(memory).new_turn
        self._agent = AgentConfig(policy, memory_model, namespaces)
        self._adapted: tuple[BaseChatModel, BaseChatModel] | None = None
        self.tools = [read_message(memory, policy)]

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> Update:
        return run_sync(self._archive(None))

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> Update:
        return await run_async(self._archive(None))

    def before_model(self, state: _State, runtime: Runtime[Any]) -> Update:
        return run_sync(self._archive(state))

    async def abefore_model(self, state: _State, runtime: Runtime[Any]) -> Update:
        return await run_async(self._archive(state))

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> ModelResponse[Any]:
        return run_sync(self._respond(request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> ModelResponse[Any]:
        return await run_async(self._respond(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return run_sync(self._call_tool(request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return await run_async(self._call_tool(request, handler))

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> Update:
        return run_sync(self._archive(state, is_last=True))

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> Update:
        return await run_async(self._archive(state, is_last=True))

    def _archive(self, state: _State | None, *, is_last: bool = False) -> Task[Update]:
        """Hold the thread, and archive the state if one is given. Input waits for the middleware that redacts it."""
        with joined_run(self._new_turn, get_config()) as run:
            run.turn.configure(self._agent)
            if state is None:
                yield from run.turn.thread.hold()
                return {}
            yield from run.turn.follow(state["messages"], state.get("archive_mark"))
            if is_last:
                run.turn.thread.note_final_result()
            return update_to(run.turn.window, state)

    def _respond(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Task[ModelResponse[Any]]:
        """Cut, summarise and recall here, where the system prompt and the tools are known."""
        request = self._prepared(request)
        responses: list[ModelResponse[Any]] = []

        def ask(prompt: Prompt) -> Task[BaseMessage]:
            caching = cache_setting(request.model, request.model_settings)
            system, *messages = marked_for(caching, prompt.messages, request.tools)
            call = partial(
                handler, request.override(system_message=cast(SystemMessage, system), messages=cast(Any, messages))
            )
            responses.append((yield Wait(call, call)))
            return responses[-1].result[0]

        with joined_run(self._new_turn, get_config()) as run:
            turn, state = run.turn, cast(_State, request.state)
            turn.configure(self._agent, _overhead_of(request, can_read_back=self.tools[0] in request.tools))
            yield from turn.follow(state["messages"], state.get("archive_mark"))
            is_repeat, turn.is_repeat = turn.is_repeat, False  # other middleware may send the agent back for more
            if is_repeat and (stored := _structured_reply(turn.window.messages, request.response_format)):
                turn.stored_answer = None
                return stored
            turn.cut(_as_requested(turn.window.messages, state["messages"], request.messages))
            yield from turn.summarize()
            reply = yield from run.answer(ask, _as_requested(turn.window.messages, state["messages"], request.messages))
        response = responses[-1] if responses else ModelResponse(result=[reply])
        return replace(response, result=[reply, *response.result[1:]])

    def _call_tool(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Task[Any]:
        """Hold the thread during a call, which may be the first step of a resumed run, and store the call."""
        with joined_run(self._new_turn, request.runtime.config) as run:
            run.turn.configure(self._agent)
            yield from run.turn.thread.hold()
            if run.turn.thread.shown:  # once a round, and only now that other middleware has had its say
                yield from run.turn.follow(request.state["messages"], request.state.get("archive_mark"))
            return (yield Wait(partial(handler, request), partial(handler, request)))

    def _prepared(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        known = self._adapted
        if not known or known[0] is not request.model:
            known = self._adapted = (request.model, adapted(request.model))
        # An agent without tools has no results to read back, and its model may not take tools at all.
        only_ours = all(tool in self.tools for tool in request.tools)
        return request.override(model=known[1], tools=[] if only_ours else request.tools)


def _structured_reply(window: Sequence[BaseMessage], strategy: Any) -> ModelResponse[Any] | None:
    """The reply that ends the window, parsed again, if it is in the shape that the agent asks for."""
    start = max((at for at, message in enumerate(window) if message.type != "tool"), default=0)
    if not (strategy and window and isinstance(reply := window[start], AIMessage)):
        return None
    result = list(window[start:])
    with suppress(ValueError):  # the model is asked again, or its plain reply is given
        if not reply.tool_calls and not isinstance(strategy, ToolStrategy):
            binding = ProviderStrategyBinding.from_schema_spec(ProviderStrategy(strategy.schema).schema_spec)
            return ModelResponse(result, binding.parse(reply))
        if len(reply.tool_calls) == len(result) - 1 == 1 and not isinstance(strategy, ProviderStrategy):
            (call,) = reply.tool_calls
            for spec in (
                strategy if isinstance(strategy, ToolStrategy) else ToolStrategy(strategy.schema)
            ).schema_specs:
                if spec.name == call["name"]:
                    return ModelResponse(result, OutputToolBinding.from_schema_spec(spec).parse(call["args"]))
    return None


def _as_requested(
    window: Sequence[BaseMessage], state: Sequence[BaseMessage], requested: Sequence[BaseMessage]
) -> list[BaseMessage]:
    """The window, with the changes that earlier middleware made to this request's messages alone."""
    if requested == state:  # quick, where they are the same objects
        return list(window)
    original = {message.id: message for message in state}
    leading: list[BaseMessage] = []
    in_place: dict[str | None, list[BaseMessage]] = {id: [] for id in original}
    shown, place = {message.id: message for message in window}, leading
    for message in requested:
        if message.id in original and message.id in shown:
            place = in_place[message.id]
            place.append(shown[message.id] if message == original[message.id] else message)
        elif message.id not in original:
            place.append(message)
    return [*leading, *(each for message in window for each in in_place.get(message.id, [message]))]


def _overhead_of(request: ModelRequest[Any], *, can_read_back: bool) -> RequestOverhead:
    schemas = [schema_of(tool) for tool in request.tools]
    strategy = request.response_format
    for spec in getattr(strategy, "schema_specs", None) or filter(None, [getattr(strategy, "schema_spec", None)]):
        schemas.append({"name": spec.name, "description": spec.description, "parameters": spec.json_schema})
    if (
        strategy
        and isinstance(schema := getattr(strategy, "schema", None), type)
        and len(schemas) == len(request.tools)
    ):
        schemas.append(convert_to_openai_tool(schema))
    system_prompt = request.system_message.content if request.system_message else ""
    return RequestOverhead(request.model, system_prompt, schemas, can_read_back)
