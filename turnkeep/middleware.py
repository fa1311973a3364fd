"""The same memory for `langchain.agents.create_agent`, by calling the graph's own nodes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import Annotated, Any, NotRequired, TypeVar, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config
from langgraph.runtime import Runtime

from turnkeep.archive.reconcile import ArchiveCursor
from turnkeep.errors import missing_extra
from turnkeep.memory import Memory
from turnkeep.models.chat import adapted
from turnkeep.nodes.remember import remember
from turnkeep.nodes.respond import respond
from turnkeep.nodes.state import MemoryState, RecalledContext, Update
from turnkeep.nodes.summarize import summarize
from turnkeep.nodes.threads import in_thread
from turnkeep.nodes.trim import trim
from turnkeep.policy import DEFAULT_POLICY, Policy
from turnkeep.prompt.assembly import Prompt
from turnkeep.tools import read_message
from turnkeep.turn.identity import thread_of
from turnkeep.turn.lock import Holds
from turnkeep.turn.turn import AgentConfig, Namespaces, RequestOverhead, Turn, update_to

try:
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr
except ImportError as error:
    raise ImportError(str(missing_extra("MemoryMiddleware", "agents"))) from error

__all__ = ["MemoryMiddleware"]

Request = TypeVar("Request")
Result = TypeVar("Result")

_BEFORE_THE_REQUEST = RequestOverhead(None, "", ())


class _State(AgentState[Any]):
    summary: NotRequired[Annotated[str, OmitFromInput]]
    archive_mark: NotRequired[Annotated[ArchiveCursor, PrivateStateAttr]]


class MemoryMiddleware(AgentMiddleware[_State, Any]):
    """List it last, so that the budget counts what other middleware adds to the system prompt and the tools.

    The arguments are `build_graph`'s. Left out, `memory_model` is the agent's model.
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
        self._setup = AgentConfig(memory, policy, memory_model, namespaces)
        self._holds = Holds(memory._leases)
        self._adapted: tuple[BaseChatModel, BaseChatModel] | None = None
        self.tools = [read_message(memory, policy)]

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> None:
        turn = self._turn()
        self._setup.parts.expire(turn.user_id)
        self._setup.parts.threads.claim(turn.user_id, turn.thread_id)
        self._holds.begin(turn.thread_id).notes["is_new"] = True

    def before_model(self, state: _State, runtime: Runtime[Any]) -> Update:
        """Archiving waits until here, after the middleware that redacts or rewrites input."""
        turn, known = self._turn(), cast(MemoryState, state)
        hold = self._holds.current(turn.thread_id)
        with hold.working():
            window = turn.archive(known, begin=hold.notes.pop("is_new", False))
        return update_to(window, known) if window else {}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        request = self._prepared(request)
        turn = self._turn(_frame_of(request))
        hold = self._holds.current(turn.thread_id)
        responses: list[ModelResponse[Any]] = []

        def answer(prompt: Prompt, recalled: RecalledContext) -> BaseMessage:
            system, *messages = prompt.messages
            sent = request.override(system_message=cast(SystemMessage, system), messages=cast(Any, messages))
            responses.append(handler(sent))
            return responses[-1].result[0]

        try:
            with hold.working():
                state = _updated(request.state, hold.notes)
                state = _updated(state, trim(state, turn, begin=False))
                state = _updated(state, summarize(state, turn))
                update = respond(state, turn, answer)
        except BaseException:
            self._holds.end(turn.thread_id)
            raise
        reply = update.pop("messages")
        hold.notes |= update
        return replace(responses[-1], result=[*reply, *responses[-1].result[1:]])

    def wrap_tool_call(self, request: Request, handler: Callable[[Request], Result]) -> Result:
        with self._holds.current(thread_of(get_config())).working():
            return handler(request)

    def after_agent(self, state: _State, runtime: Runtime[Any]) -> Update:
        turn = self._turn()
        hold = self._holds.current(turn.thread_id)
        try:
            with hold.working():
                return remember(_updated(state, hold.notes), turn)
        finally:
            self._holds.end(turn.thread_id)

    async def abefore_agent(self, state: _State, runtime: Runtime[Any]) -> None:
        await in_thread(partial(self.before_agent, state, runtime))

    async def abefore_model(self, state: _State, runtime: Runtime[Any]) -> Update:
        return await in_thread(partial(self.before_model, state, runtime))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await _around(self.wrap_model_call, request, handler)

    async def awrap_tool_call(self, request: Request, handler: Callable[[Request], Awaitable[Result]]) -> Result:
        return await _around(self.wrap_tool_call, request, handler)

    async def aafter_agent(self, state: _State, runtime: Runtime[Any]) -> Update:
        return await in_thread(partial(self.after_agent, state, runtime))

    def _turn(self, frame: RequestOverhead = _BEFORE_THE_REQUEST) -> Turn:
        return Turn.of(self._setup, frame, get_config())

    def _prepared(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        known = self._adapted
        if not known or known[0] is not request.model:
            known = self._adapted = (request.model, adapted(request.model))
        if self._setup.wants_a_model and not self._setup.memory_model:
            self._setup.use_memory_model(request.model)
        # An agent without tools has no results to read back, and its model may not take tools at all.
        only_ours = all(tool in self.tools for tool in request.tools)
        return request.override(model=known[1], tools=[] if only_ours else request.tools)


def _frame_of(request: ModelRequest[Any]) -> RequestOverhead:
    schemas = [convert_to_openai_tool(tool) for tool in request.tools]
    strategy = request.response_format
    for spec in getattr(strategy, "schema_specs", None) or filter(None, [getattr(strategy, "schema_spec", None)]):
        schemas.append({"name": spec.name, "description": spec.description, "parameters": spec.json_schema})
    if (
        strategy
        and isinstance(schema := getattr(strategy, "schema", None), type)
        and len(schemas) == len(request.tools)
    ):
        schemas.append(convert_to_openai_tool(schema))
    return RequestOverhead(request.model, request.system_message.text if request.system_message else "", schemas)


def _updated(state: Any, update: Update) -> MemoryState:
    messages = update["messages"].value if "messages" in update else state["messages"]
    return cast(MemoryState, {**state, **update, "messages": messages})


async def _around(
    hook: Callable[[Request, Callable[[Request], Result]], Result],
    request: Request,
    handler: Callable[[Request], Awaitable[Result]],
) -> Result:
    """Run a sync hook in a thread, and its handler back on this event loop, where it can be cancelled."""
    loop, calls = asyncio.get_running_loop(), []

    async def handle(request: Request) -> Result:
        return await handler(request)

    def blocking(request: Request) -> Result:
        calls.append(call := asyncio.run_coroutine_threadsafe(handle(request), loop))
        return call.result()

    try:
        return await in_thread(partial(hook, request, blocking))
    finally:
        for call in calls:
            call.cancel()
