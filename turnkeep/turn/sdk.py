"""A turn with no graph, for callers who talk to a model's SDK themselves."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage

from turnkeep.archive.reconcile import clipped
from turnkeep.errors import UsageError
from turnkeep.formats import chat
from turnkeep.formats.reading import read_replies
from turnkeep.formats.writing import Write
from turnkeep.prompt.assembly import Prompt
from turnkeep.turn.context import RecalledContext
from turnkeep.turn.runs import enter_block
from turnkeep.turn.turn import Turn
from turnkeep.waiting import Task, in_thread, run_async, run_sync


class SdkTurn:
    """What `Memory.turn` returns. Inside its `with` or `async with` block, it holds the thread."""

    def __init__(self, new_turn: Callable[[], Turn], messages: list[BaseMessage], write: Write) -> None:
        self._new_turn, self._input, self._write = new_turn, messages, write
        self._is_async = self._is_entered = self._is_stale = False
        self._request: tuple[Prompt, RecalledContext] | None = None

    @property
    def request(self) -> dict[str, Any]:
        """The next request, within the budget, as keyword arguments for the SDK of the turn's format."""
        return self._written(self._write)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The next request as Chat Completions dicts, whatever the format."""
        messages: list[dict[str, Any]] = self._written(chat.write)["messages"]
        return messages

    async def arequest(self) -> dict[str, Any]:
        """`request` for async code. It can wait for the memory model to write the notes on a long tool loop."""
        await run_async(self._refresh())
        return self.request

    async def amessages(self) -> list[dict[str, Any]]:
        """`messages` for async code, which can wait as `arequest` does."""
        await run_async(self._refresh())
        return self.messages

    def add(self, *messages: Any) -> list[str]:
        """Store replies and tool results, in any SDK's shape or LangChain's, and return the stored messages' ids."""
        self._check_open()
        assert self._request
        given = [each for item in messages for each in (item if isinstance(item, list) else [item])]
        new = [
            self._turn.note_reply(each, *self._request) if isinstance(each, AIMessage) else each
            for each in read_replies(given, clipped)
        ]
        self._turn.add(*new)
        self._is_stale = True
        return [str(message.id) for message in new]

    async def aadd(self, *messages: Any) -> list[str]:
        """`add`, with the database's work off the event loop."""
        return await in_thread(partial(self.add, *messages))

    def __enter__(self) -> Self:
        self._enter()
        try:
            enter_block(self._turn)
            run_sync(self._open())
        except BaseException as error:
            self._turn.close(failure=error)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._leave(error)
        except KeyboardInterrupt:  # it may have come just before the closing began
            self._turn.close()
            raise

    async def __aenter__(self) -> Self:
        self._enter()
        try:
            enter_block(self._turn)
            await run_async(self._open())
        except BaseException as error:
            await in_thread(partial(self._turn.close, failure=error))
            raise
        self._is_async = True
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await in_thread(partial(self._leave, error))

    def _leave(self, error: BaseException | None) -> None:
        try:
            if not error:
                self._turn.thread.note_final_result()
        finally:
            self._turn.close(failure=error)

    def _enter(self) -> None:
        if self._is_entered:
            raise UsageError("a turn is entered once: call memory.turn again for the next one")
        self._turn, self._is_entered = self._new_turn(), True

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

    def _refresh(self, *, asks_model: bool = True) -> Task[None]:
        self._check_open()
        if self._is_stale:
            yield from self._prepare(asks_model=asks_model)

    def _written(self, write: Write) -> dict[str, Any]:
        run_sync(self._refresh(asks_model=not self._is_async))  # a property cannot await the memory model
        assert self._request
        # A copy, so that a caller who adds a cache mark does not change the thread.
        return deepcopy(write(self._request[0].messages, self._turn.plan.overhead.tool_schemas))

    def _check_open(self) -> None:
        if not self._is_entered or self._turn.is_closed:
            raise UsageError("use a turn inside its block: `with memory.turn(...) as turn:`")
