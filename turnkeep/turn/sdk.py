"""A turn with no graph, for callers who talk to a model's SDK themselves."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.utils.function_calling import convert_to_openai_tool

from turnkeep.errors import UsageError
from turnkeep.messages import checked_messages, fields_of
from turnkeep.models.reasoning_fields import ReasoningReader, reasoning_fields, sign_calls
from turnkeep.prompt.assembly import Prompt
from turnkeep.turn.context import RecalledContext
from turnkeep.turn.runs import enter_block
from turnkeep.turn.turn import Turn
from turnkeep.waiting import Task, in_thread, run_async, run_sync


class SdkTurn:
    """What `Memory.turn` returns. Inside its `with` or `async with` block, it holds the thread."""

    def __init__(self, new_turn: Callable[[], Turn], messages: list[BaseMessage]) -> None:
        self._new_turn, self._input = new_turn, messages
        self._is_async = self._is_entered = self._is_stale = False
        self._request: tuple[Prompt, RecalledContext] | None = None

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The next request as OpenAI-style dicts, within the budget."""
        self._check_open()
        if self._is_stale:
            run_sync(self._prepare(asks_model=not self._is_async))  # a property cannot await the memory model
        assert self._request
        has_tools = bool(self._turn.plan.overhead.tool_schemas)
        return [_as_openai(message, has_tools=has_tools) for message in self._request[0].messages]

    async def amessages(self) -> list[dict[str, Any]]:
        """`messages` for async code. It can wait for the memory model to write the notes on a long tool loop."""
        self._check_open()
        if self._is_stale:
            await run_async(self._prepare())
        return self.messages

    def add(self, *messages: Any) -> None:
        """Store replies and tool results: dicts, the SDK's message objects or LangChain messages."""
        self._check_open()
        assert self._request
        prompt, recalled = self._request
        given = messages[0] if len(messages) == 1 and isinstance(messages[0], list) else messages
        if any(isinstance(each, str) for each in given):  # it would be stored as the user's own words
            raise UsageError("a bare text has no role: add {'role': 'assistant', 'content': text}")
        self._turn.add(
            *(
                self._turn.note_reply(_with_reasoning(each, original), prompt, recalled)
                if isinstance(each, AIMessage)
                else each
                for each, original in zip(checked_messages(given), given, strict=True)
            )
        )
        self._is_stale = True

    def __enter__(self) -> Self:
        self._enter()
        try:
            run_sync(self._open())
        except BaseException:
            self._turn.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._turn.close()

    async def __aenter__(self) -> Self:
        self._enter()
        try:
            await run_async(self._open())
        except BaseException:
            await in_thread(self._turn.close)
            raise
        self._is_async = True
        return self

    async def __aexit__(self, *exception: object) -> None:
        await in_thread(self._turn.close)

    def _enter(self) -> None:
        if self._is_entered:
            raise UsageError("a turn is entered once: call memory.turn again for the next one")
        self._turn, self._is_entered = self._new_turn(), True
        enter_block(self._turn)

    def _open(self) -> Task[None]:
        self._turn.given = self._input
        yield from self._turn.open(self._input, keeps_answer=False)
        yield from self._prepare()

    def _prepare(self, *, asks_model: bool = True) -> Task[None]:
        turn = self._turn
        turn.cut()
        yield from turn.summarize(asks_model=asks_model)
        recalled = yield from turn.recall()
        self._request, self._is_stale = (turn.request(recalled), recalled), False

    def _check_open(self) -> None:
        if not self._is_entered or self._turn.is_closed:
            raise UsageError("use a turn inside its block: `with memory.turn(...) as turn:`")


def checked_schemas(tools: Sequence[Any] | None) -> list[dict[str, Any]]:
    cure = "give a list of schemas such as {'type': 'function', 'function': {'name': ..., 'parameters': ...}}"
    if not isinstance(tools, list | tuple | None):
        raise UsageError(f"tools is a {type(tools).__name__}: {cure}")
    try:
        return [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in tools or ()]
    except (TypeError, ValueError):
        raise UsageError(f"one of the tools is no schema: {cure}") from None


def _with_reasoning(reply: AIMessage, original: Any) -> AIMessage:
    """Keep what a compatible server added to a reply in OpenAI's form, and will want back."""
    original = fields_of(original)
    if isinstance(original, dict) and isinstance(original.get("tool_calls") or [], list):
        reader = ReasoningReader()
        reply.additional_kwargs.pop("reasoning", None)
        reply.additional_kwargs |= reader.read(original) | reader.signed()
    return reply


def _as_openai(message: BaseMessage, *, has_tools: bool) -> dict[str, Any]:
    sent: dict[str, Any] = convert_to_openai_messages([message])[0]
    if sent["role"] == "tool":
        sent.pop("name", None)  # the Chat Completions API has no such field
    elif has_tools or sent.get("tool_calls"):
        sent |= reasoning_fields(message)
        sign_calls(message, sent.get("tool_calls", []))
    return sent
