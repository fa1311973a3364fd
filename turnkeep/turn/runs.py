"""Tying a turn to the LangGraph run that it belongs to, so that the turn ends however the run does."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, Self
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from turnkeep.archive.diff import Cause
from turnkeep.errors import UsageError
from turnkeep.langgraph_private import GraphRun, ambient_config
from turnkeep.messages import CUT
from turnkeep.prompt.assembly import Prompt
from turnkeep.turn.identity import run_options, thread_of
from turnkeep.turn.turn import Turn
from turnkeep.waiting import Task

_ATTACHING = threading.Lock()  # parallel tool calls may all be a resumed run's first step
_STREAMING_MODULES = ("langgraph.", "langchain_core.tracers.event_stream", "langchain_core.tracers.log_stream")


_SDK_TURNS: ContextVar[tuple[Turn, ...]] = ContextVar("turnkeep_turns", default=())
"""The blocks of `Memory.turn` that the running code is inside, and perhaps some that have ended."""


class NewTurn(Protocol):
    def __call__(
        self, thread_id: str, options: Mapping[str, Any], cause: Cause, *, is_nested: bool, outer: Turn | None
    ) -> Turn: ...


class _ReaderLeft(BaseException):
    """Ends a model's stream that nobody reads any more. It is no `Exception`, so that nothing retries it."""


class Run(BaseCallbackHandler):
    """One run of a graph, and its turn.

    It is a callback handler because LangChain hands those down to all that a run starts. So it hears the reply's
    tokens, and an agent that is called from a tool finds it.
    """

    run_inline = True

    stops_with_graph = False
    """Whether `stop` is called when the graph winds up. After Ctrl-C, it would else wait for the whole reply."""

    def __init__(self, new_turn: NewTurn, turn: Turn, run_id: UUID | None) -> None:
        self.new_turn, self.turn, self.id = new_turn, turn, run_id
        self.system_prompts: dict[object, str] = {}
        """What each function for a system prompt has returned. It is asked once, so that the prompt stays the same."""
        self._is_stopping = False
        self._answering_node: UUID | None = None
        self._tokens: list[str] = []
        self._as_reply: Callable[[BaseMessage], BaseMessage] | None = None
        self._reply: BaseMessage | None = None

    @classmethod
    def of(cls, new_turn: NewTurn, config: RunnableConfig, run_id: UUID | None, context: object = None) -> Self:
        """Make the turn that a config asks for. It has yet to `open`."""
        # A node's config has the id of a checkpoint in its metadata, and only when the caller chose that checkpoint.
        is_fork = config["configurable"].get("checkpoint_id") or config.get("metadata", {}).get("checkpoint_id")
        in_a_tool = any(node.startswith("tools:") for node in cls._nodes_above(config))
        thread_id, options = thread_of(config), run_options(config, context)
        turn = turn_inside(new_turn, thread_id, options, config, "fork" if is_fork else "turn", in_a_tool=in_a_tool)
        return cls(new_turn, turn, run_id)

    @staticmethod
    def _nodes_above(config: RunnableConfig) -> list[str]:
        return str(config["configurable"].get("checkpoint_ns", "")).split("|")

    def answer(
        self, ask: Callable[[Prompt], Task[BaseMessage]], messages: list[BaseMessage] | None = None
    ) -> Task[BaseMessage]:
        """Get a reply from a front end's `ask`. A request that is refused as too long is tried once more, shorter."""
        turn = self.turn
        if stored := turn.stored_answer:
            turn.stored_answer = None  # a graph may come back for another reply
            return stored
        recalled = yield from turn.recall()
        prompt = turn.request(recalled, messages)
        self._as_reply = lambda message: turn.note_reply(message, prompt, recalled)
        self._answering_node = getattr(ambient_config().get("callbacks"), "parent_run_id", None)
        self._tokens, self._reply = [], None
        try:
            reply = yield from ask(prompt)
        except Exception as error:
            if not turn.lower_budget(prompt, error):
                raise
            prompt = turn.request(recalled, messages)
            reply = yield from ask(prompt)
        self._answering_node, self._reply = None, self._as_reply(reply)
        return self._reply

    def on_llm_new_token(self, token: Any, *, parent_run_id: UUID | None = None, **event: Any) -> None:
        if self._answering_node and parent_run_id == self._answering_node:
            if self._is_stopping:
                raise _ReaderLeft
            self._tokens.append(getattr(event.get("chunk"), "text", token))

    def stop(self) -> None:
        """Have a reply that is still streaming end at its next token."""
        self._is_stopping = True

    def close(self, error: BaseException | None = None) -> None:
        """End the turn. If the run was cancelled or its reader left, keep what there was of the reply."""
        unsaved = None
        if error is not None and not isinstance(error, Exception) and self._as_reply:
            if self._reply:
                unsaved = None if self.turn.is_archived(self._reply) else self._reply
            elif seen := "".join(self._tokens):
                unsaved = self._as_reply(AIMessage(seen, response_metadata={CUT: True}))
        self.turn.close(unsaved, error)


class _JoinedRun(Run):
    """The run of a graph that the application compiled. Its lock is paused whenever none of its nodes is working."""

    def __init__(self, new_turn: NewTurn, turn: Turn, run_id: UUID | None) -> None:
        super().__init__(new_turn, turn, run_id)
        self._working: set[UUID] = set()

    @staticmethod
    def _nodes_above(config: RunnableConfig) -> list[str]:
        return Run._nodes_above(config)[:-1]  # the config is that of one of its own nodes

    def on_chain_start(self, *event: Any, run_id: UUID, parent_run_id: UUID | None = None, **more: Any) -> None:
        if parent_run_id == self.id:
            self._working.add(run_id)
            self.turn.thread.lease.resume()

    def on_chain_end(self, *event: Any, run_id: UUID, **more: Any) -> None:
        self._working.discard(run_id)
        if not self._working:
            self.turn.thread.lease.pause()

    on_chain_error = on_chain_end


class _RunEnd(BaseCallbackHandler):
    """Closes a run after its last checkpoint. It does not run inline, since it writes to the database."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def on_chain_end(self, outputs: Any, **event: Any) -> None:
        self._run.close()

    def on_chain_error(self, error: BaseException, **event: Any) -> None:
        self._run.close(error)


@contextmanager
def joined_run(new_turn: NewTurn, config: RunnableConfig) -> Iterator[Run]:
    """Enter the run of the graph whose node or tool is calling. Outside a graph, the block is a run of its own."""
    if not (graph_run := GraphRun.current()):
        with closing(Run.of(new_turn, config, None)) as run:
            yield run
        return
    wanted = (graph_run.id, new_turn, thread_of(config))
    with _ATTACHING:
        runs = (each for each in graph_run.handlers if isinstance(each, Run))
        if found := next((each for each in runs if (each.id, each.new_turn, each.turn.thread_id) == wanted), None):
            run = found
        else:
            run = _JoinedRun.of(new_turn, config, graph_run.id)
            graph_run.add_handler(run, inherit=True)
            graph_run.add_handler(_RunEnd(run), inherit=False)
        if not run.stops_with_graph:
            run.stops_with_graph = True
            graph_run.before_exit(run.stop)
    if isinstance(graph_run.input, Mapping):
        run.turn.given = graph_run.input.get("messages")
    for callbacks in (ambient_config().get("callbacks"), config.get("callbacks")):
        if isinstance(callbacks, BaseCallbackManager):
            callbacks.add_handler(run)  # this node may have begun before the run had the handler
    step = uuid4()  # the run may not have heard this node start
    run.on_chain_start({}, {}, run_id=step, parent_run_id=run.id)
    try:
        yield run
    finally:
        run.on_chain_end({}, run_id=step)


def turn_inside(
    new_turn: NewTurn,
    thread_id: str,
    options: Mapping[str, Any],
    config: RunnableConfig,
    cause: Cause = "turn",
    *,
    in_a_tool: bool = False,
) -> Turn:
    """Make a turn, which is nested if the running code is inside another on the same thread."""
    blocks = blocks_on(thread_id)
    if blocks and not blocks[0].is_in_tool_round:  # so this is no sub-agent, and it would wait for ever
        raise UsageError(f"a turn on thread {thread_id!r} is still open here: leave its `with` block first")
    around = open_turns(config, ambient_config())
    outer = [turn for turn in around if turn.thread_id == thread_id]
    options = inherited(options, around)
    if outer:
        options = {"user_id": outer[-1].user_id, **options}
    # Under a graph that turnkeep does not run, only the metadata tells which thread the tool was called on.
    tool_thread = around[-1].thread_id if around else str(config.get("metadata", {}).get("thread_id", thread_id))
    is_nested = (in_a_tool and tool_thread == thread_id) or any(turn.thread.lease.is_held() for turn in outer)
    turn = new_turn(
        thread_id, options, cause, is_nested=is_nested, outer=next(iter(outer if is_nested else around[-1:]), None)
    )
    turn.callbacks = _applications_handlers(config, ambient_config())
    return turn


def inherited(options: Mapping[str, Any], around: Sequence[Turn]) -> Mapping[str, Any]:
    """A run's options, with the space and the privacy of the turn that it is inside, unless it names its own."""
    if not (outer := next((turn.window.thread for turn in reversed(around) if turn.has_thread), None)):
        return options
    return {**({"space": outer.space} if outer.space else {}), "private": bool(outer.private), **options}


def enter_block(turn: Turn) -> None:
    """Let the agents that are called inside a block of `Memory.turn` find it."""
    # It is never reset, since a streaming response may end the block in another context.
    _SDK_TURNS.set((*(each for each in _SDK_TURNS.get() if not each.is_closed), turn))


def open_turns(*configs: RunnableConfig) -> list[Turn]:
    """The open turns that the running code is inside, on any thread, outermost first."""
    turns = (*_SDK_TURNS.get(), *(run.turn for run in _runs_in(configs)))
    return [turn for turn in dict.fromkeys(turns) if not turn.is_closed]


def blocks_on(thread_id: str) -> list[Turn]:
    """The open blocks of `Memory.turn` on a thread that the running code is inside, outermost first."""
    return [turn for turn in _SDK_TURNS.get() if turn.thread_id == thread_id and not turn.is_closed]


def runs_on(thread_id: str, *configs: RunnableConfig) -> list[Run]:
    """The open runs on a thread that these configs descend from, outermost first."""
    return [run for run in _runs_in(configs) if run.turn.thread_id == thread_id and not run.turn.is_closed]


def _runs_in(configs: Sequence[RunnableConfig]) -> Iterator[Run]:
    callbacks: list[Any] = [config.get("callbacks") or () for config in configs]
    return (run for each in callbacks for run in getattr(each, "handlers", each) if isinstance(run, Run))


def _applications_handlers(*configs: RunnableConfig) -> list[BaseCallbackHandler]:
    """The handlers that were passed to a run, without turnkeep's own and those that feed the run's streams."""
    callbacks: list[Any] = [config.get("callbacks") or () for config in configs]
    handlers = {id(handler): handler for each in callbacks for handler in getattr(each, "inheritable_handlers", each)}
    return [
        handler
        for handler in handlers.values()
        if not isinstance(handler, Run | _RunEnd) and not type(handler).__module__.startswith(_STREAMING_MODULES)
    ]
