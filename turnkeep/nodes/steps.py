"""turnkeep's five nodes, ready for any `StateGraph`. Each is a thin caller of the run's `Turn`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import Any
from uuid import UUID

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool

from turnkeep.archive.writer import READ_TOOL
from turnkeep.errors import UsageError
from turnkeep.memory import Memory, services_of
from turnkeep.messages import text_of
from turnkeep.models.chat import adapted
from turnkeep.nodes.state import MemoryState, Update, update_to
from turnkeep.policy import DEFAULT_POLICY, Policy
from turnkeep.prompt.assembly import DEFAULT_SYSTEM_PROMPT, Prompt
from turnkeep.prompt.budget import schema_of
from turnkeep.prompt.cache_marks import cache_setting, marked_for
from turnkeep.prompt.pairing import turns_of
from turnkeep.tools import read_message
from turnkeep.turn.agent import (
    AgentConfig,
    Namespaces,
    RequestOverhead,
    checked_model,
    checked_system_prompt,
)
from turnkeep.turn.keyless import keyless_reply
from turnkeep.turn.runs import Run, joined_run
from turnkeep.turn.turn import Turn
from turnkeep.waiting import Task, Wait, run_async, run_sync

Tools = Sequence[BaseTool | Callable[..., Any] | dict[str, Any]]
"""A dict is a tool that the provider runs itself."""

SystemPromptSource = str | Callable[[RunnableConfig], str]
Step = Callable[["MemoryNodes", Run, MemoryState], Task[Update] | Update]


class _BoundNode(Runnable[MemoryState, Update]):
    """A node for sync and async runs, which can also be called like a function."""

    def __init__(self, nodes: "MemoryNodes", step: Step) -> None:
        self.name = self.__name__ = step.__name__
        self._task = partial(nodes._in_turn, step)

    def __call__(self, state: MemoryState, config: RunnableConfig) -> Update:
        return run_sync(self._task(state, config))

    def invoke(self, input: MemoryState, config: RunnableConfig | None = None, **options: Any) -> Update:
        return self(input, config or {})

    async def ainvoke(self, input: MemoryState, config: RunnableConfig | None = None, **options: Any) -> Update:
        return await run_async(self._task(input, config or {}))


class _node:
    """Decorates a step of `MemoryNodes`, so that callers see a node that takes the state and the config."""

    def __init__(self, step: Step) -> None:
        self._step = step

    def __get__(self, nodes: "MemoryNodes | None", owner: type) -> Any:
        step = self._step
        return _BoundNode(nodes, step) if nodes else lambda self, state, config: _BoundNode(self, step)(state, config)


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
        system_prompt: SystemPromptSource = DEFAULT_SYSTEM_PROMPT,
        policy: Policy = DEFAULT_POLICY,
        memory_model: BaseChatModel | EllipsisType | None = ...,
        namespaces: Namespaces = (),
    ) -> None:
        self._write_prompt = system_prompt if callable(system_prompt) else None
        system_prompt = "" if callable(system_prompt) else checked_system_prompt(system_prompt)
        services, model = services_of(memory), checked_model(model, "model")
        model = model and adapted(model)
        self._new_turn = services.new_turn
        self._agent = AgentConfig(
            policy, (model or services.memory_model) if memory_model is ... else memory_model, namespaces
        )
        own = [tool for tool in tools if not isinstance(tool, dict)]
        names = [schema_of(tool).get("function", {}).get("name") for tool in own]
        reads_back = bool(own) and READ_TOOL not in names  # the application's own tool of that name stays
        added = [read_message(memory, policy)] if reads_back else []
        self.tools: Sequence[BaseTool | Callable[..., Any]] = [*own, *added]
        self._model = model.bind_tools([*tools, *added]) if model and tools else model
        schemas = [*map(schema_of, [*tools, *added]), *getattr(model, "kwargs", {}).get("tools", ())]
        self._overhead = RequestOverhead(model, system_prompt, schemas, reads_back, is_keyless=model is None)
        self._agent.plan(policy, self._overhead)  # a budget that cannot work is refused now, not at the first turn
        self._owes_notice = True

    @_node
    def trim(self, run: Run, state: MemoryState) -> Update:
        """Cut the window if it is over its limit."""
        run.turn.cut()
        return update_to(run.turn.window, state)

    @_node
    def summarize(self, run: Run, state: MemoryState) -> Task[Update]:
        """Fold what was cut into the thread's summary."""
        yield from run.turn.summarize()
        return update_to(run.turn.window, state)

    @_node
    def recall(self, run: Run, state: MemoryState) -> Task[Update]:
        """Find the preferences, facts and passages for the live question. They stay out of the state."""
        yield from run.turn.recall()
        return {}

    @_node
    def respond(self, run: Run, state: MemoryState) -> Task[Update]:
        """Call the model, and archive its reply before a reader can stop there or a tool can crash."""
        turn, held = run.turn, run.turn.window.keys
        replies = [message for message in state["messages"] if isinstance(message, AIMessage)]
        if replies and replies[-1].tool_calls:  # a tool round does not pass through `trim`
            turn.cut()
            yield from turn.summarize()
        left = held.keys() - turn.window.keys.keys()
        reply = yield from run.answer(partial(self._ask, turn))
        if turn.ends_with_checkpoint and not (
            getattr(reply, "tool_calls", ()) or getattr(reply, "invalid_tool_calls", ())
        ):
            turn.last_reply = reply
        else:
            turn.add(reply)
        kept = [message for message in state["messages"] if message.id not in left]
        update = update_to(turn.window, {**state, "messages": kept if turn.last_reply else [*kept, reply]})
        if "messages" in update:  # the state is out of step: the next node sees to that
            return {"messages": [reply]}
        removals = [RemoveMessage(str(message.id)) for message in state["messages"] if message.id in left]
        return {**update, "messages": [*removals, reply]}

    @_node
    def remember(self, run: Run, state: MemoryState) -> Update:
        """Leave the state as the archive has it, with whatever other nodes have added."""
        run.turn.thread.note_final_result()
        return update_to(run.turn.window, state)

    def _new_run(self, config: RunnableConfig, run_id: UUID, context: object) -> Run:
        """Make the run of a graph that begins its turn itself, before any node."""
        run = Run.of(self._new_turn, config, run_id, context)
        run.turn.configure(self._agent, self._overhead)
        return run

    def _in_turn(self, step: Step, state: MemoryState, config: RunnableConfig) -> Task[Update]:
        """The first node opens the turn, and each later one stores what the state has gained."""
        with joined_run(self._new_turn, config) as run:
            run.turn.configure(self._agent, None if self._write_prompt else self._overhead)
            yield from run.turn.follow(state["messages"], state.get("archive_mark"))
            if self._write_prompt:
                run.turn.configure(self._agent, self._overhead_for(run, self._write_prompt, config))
            done = step(self, run, state)
            return done if isinstance(done, dict) else (yield from done)

    def _overhead_for(
        self, run: Run, write: Callable[[RunnableConfig], str], config: RunnableConfig
    ) -> RequestOverhead:
        if write not in run.system_prompts:
            known = {"user_id": run.turn.user_id, "space": run.turn.window.thread.space or None}
            written = write({**config, "configurable": {**config["configurable"], **known}})
            if not isinstance(written, str):
                raise UsageError(f"what system_prompt returns must be a string, not {type(written).__name__}")
            run.system_prompts[write] = written
        return replace(self._overhead, system_prompt=run.system_prompts[write])

    def _ask(self, turn: Turn, prompt: Prompt) -> Task[BaseMessage]:
        if model := self._model:
            caching = cache_setting(self._overhead.model)  # passed again, since `bind_tools` drops what was bound
            messages = marked_for(caching, prompt.messages, getattr(model, "kwargs", {}).get("tools", ()))
            reply: BaseMessage = yield Wait(
                partial(model.invoke, messages, **caching), partial(model.ainvoke, messages, **caching)
            )
            return reply
        with_notice, self._owes_notice = self._owes_notice, False
        recalled = yield from turn.recall()
        return keyless_reply(text_of(turns_of(turn.window.messages)[-1][0]), recalled.quoted, with_notice=with_notice)
