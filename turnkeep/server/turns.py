"""Runs a client's request as one `Turn`, against the server's model."""

import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from types import EllipsisType

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks

from turnkeep.archive.reconcile import clipped
from turnkeep.errors import UsageError
from turnkeep.formats.reading import read_replies
from turnkeep.memory import Memory, services_of
from turnkeep.messages import CUT, text_of
from turnkeep.models.chat import adapted, name_of
from turnkeep.policy import Policy
from turnkeep.prompt.assembly import DEFAULT_SYSTEM_PROMPT, Prompt
from turnkeep.prompt.cache_marks import cache_setting, marked_for
from turnkeep.prompt.pairing import turns_of
from turnkeep.server.errors import model_refusal
from turnkeep.server.model_settings import settings_of, with_settings
from turnkeep.server.protocol import ChatRequest, Json
from turnkeep.text import FORGOTTEN, HIDDEN, storable
from turnkeep.turn.agent import AgentConfig, RequestOverhead, checked_model
from turnkeep.turn.context import RecalledContext
from turnkeep.turn.keyless import keyless_reply
from turnkeep.turn.turn import Turn
from turnkeep.waiting import Task, in_thread, run_async


class Turns:
    """What holds for every turn of one server."""

    def __init__(
        self,
        memory: Memory,
        model: BaseChatModel | None,
        policy: Policy,
        memory_model: BaseChatModel | EllipsisType | None,
    ) -> None:
        services, model = services_of(memory), checked_model(model, "model")
        self.model = model = model and adapted(model)
        self.model_name = (model and name_of(model)) or "turnkeep"
        self.new_turn = services.new_turn
        self.agent = AgentConfig(policy, (model or services.memory_model) if memory_model is ... else memory_model, ())
        self.overhead = RequestOverhead(model, DEFAULT_SYSTEM_PROMPT, (), is_keyless=model is None)
        self.agent.plan(policy, self.overhead)  # a budget that cannot work is refused now, not at the first turn


class ServedTurn:
    """One request's turn. `options` are a run's; `is_transcript` is None if the client has not said."""

    def __init__(
        self, turns: Turns, request: ChatRequest, thread_id: str, options: Json, is_transcript: bool | None
    ) -> None:
        self.reply_id = f"chatcmpl-{uuid.uuid4().hex}"
        self._turns, self._request = turns, request
        self._detects_edits = is_transcript is None and not turns.agent.policy.input_is_transcript
        said = {} if is_transcript is None else {"policy": {"input_is_transcript": is_transcript}}
        self._turn: Turn = turns.new_turn(thread_id, options | said)
        self._pieces: list[AIMessage] = []
        self._prompt: Prompt
        self._recalled: RecalledContext

    async def answer(self, show: Callable[[AIMessage], None]) -> AIMessage:
        """Store the input, ask the model, and store its reply. A streamed one's pieces go to `show` as they come.

        If this is cancelled, what there is of the reply is stored, marked as cut.
        """
        try:
            await run_async(self._open())
            reply = await self._ask(show) if self._turns.model else self._quote(show)
        except BaseException as error:
            await in_thread(partial(self._give_up, error))
            raise
        return await in_thread(partial(self._finish, reply))

    def _open(self) -> Task[None]:
        request, turn = self._request, self._turn
        given = read_replies([message.model_dump(exclude_unset=True) for message in request.messages], clipped)
        said = [message for message in given if message.type != "system"]
        if not said or said[-1].type == "ai":
            raise UsageError("there is nothing to answer: end the messages with the user's, or with a tool's result")
        settings = settings_of(request)
        system_prompt = "\n\n".join(text_of(message) for message in given if message.type == "system")
        overhead = replace(self._turns.overhead, tool_schemas=settings.get("tools", ()))
        turn.configure(self._turns.agent, replace(overhead, system_prompt=system_prompt or overhead.system_prompt))
        self._model = self._turns.model and with_settings(self._turns.model, settings)
        yield from self._store(said)
        turn.cut()
        yield from turn.summarize()
        self._recalled = yield from turn.recall()
        self._prompt = turn.request(self._recalled)

    def _store(self, said: list[BaseMessage]) -> Task[None]:
        turn = self._turn
        if said[-1].type == "tool":
            yield from turn.open([])
            if state := _with_results(turn.window.messages, said):
                yield from turn.follow(state, turn.window.cursor)
                return
            if not any(message.type == "human" for message in said):
                raise UsageError("the tool's result answers no call in this thread: check tool_call_id and X-Thread-Id")
        turn.given = said
        yield from turn.open(said, keeps_answer=False, detects_edits=self._detects_edits)
        if turn.window.messages[-1].type == "ai":
            raise UsageError("that tool's result was answered earlier in this thread: send the user's message again")

    async def _ask(self, show: Callable[[AIMessage], None]) -> AIMessage:
        """Get the model's reply. A request that is refused as too long is tried once more, shorter."""
        try:
            try:
                return await self._call(show)
            except Exception as error:
                if self._pieces or not self._turn.lower_budget(self._prompt, error):
                    raise
            self._prompt = await in_thread(partial(self._turn.request, self._recalled))
            return await self._call(show)
        except Exception as error:
            raise model_refusal(error) from None

    async def _call(self, show: Callable[[AIMessage], None]) -> AIMessage:
        assert self._model
        caching = cache_setting(self._turns.model)  # passed again, since `bind_tools` drops what was bound
        messages = marked_for(caching, self._prompt.messages, getattr(self._model, "kwargs", {}).get("tools", ()))
        if not self._request.stream:
            return await self._model.ainvoke(messages, **caching)
        async for piece in self._model.astream(messages, **caching):
            self._pieces.append(piece)
            show(piece)
        chunks = [piece for piece in self._pieces if isinstance(piece, AIMessageChunk)]
        return add_ai_message_chunks(*chunks) if chunks else self._pieces[-1]  # a model that cannot stream gives one

    def _quote(self, show: Callable[[AIMessage], None]) -> AIMessage:
        window = self._turn.window
        is_first = not (window.thread.window_start or any(message.type == "ai" for message in window.messages))
        show(
            reply := keyless_reply(
                text_of(turns_of(window.messages)[-1][0]), self._recalled.quoted, with_notice=is_first
            )
        )
        return reply

    def _noted(self, reply: AIMessage) -> AIMessage:
        reply = reply.model_copy(update={"id": self.reply_id})
        noted = self._turn.note_reply(clipped(reply), self._prompt, self._recalled)
        assert isinstance(noted, AIMessage)
        return noted

    def _finish(self, reply: AIMessage) -> AIMessage:
        try:
            self._turn.add(reply := self._noted(reply))
        finally:
            self._turn.close(failure=sys.exception())
        return reply

    def _give_up(self, error: BaseException) -> None:
        seen = "" if isinstance(error, Exception) else "".join(piece.text for piece in self._pieces)
        self._turn.close(self._noted(AIMessage(seen, response_metadata={CUT: True})) if seen else None, error)


def _with_results(window: Sequence[BaseMessage], said: Sequence[BaseMessage]) -> list[BaseMessage] | None:
    """The window with the input's last results, if their ids show that they answer a call of its last turn.

    Results that it has already are a retry or a regeneration, so what followed them is left out.
    """
    given = dict(reversed(_leading_results(said[::-1]).items()))
    for at, call in reversed(list(enumerate(window))):
        if call.type == "human":
            break
        calls = [*call.tool_calls, *call.invalid_tool_calls] if isinstance(call, AIMessage) else []
        if given.keys() <= {each["id"] for each in calls}:
            stored = _leading_results(window[at + 1 :])
            new = {id: result for id, result in given.items() if id not in stored or _differs(result, stored[id])}
            return [*window[: at + 1], *(result for id, result in stored.items() if id not in new), *new.values()]
    return None


def _leading_results(messages: Sequence[BaseMessage]) -> dict[str, BaseMessage]:
    results = takewhile(lambda message: message.type == "tool", messages)
    return {result.tool_call_id: result for result in results if isinstance(result, ToolMessage)}


def _differs(given: BaseMessage, stored: BaseMessage) -> bool:
    """Whether a result has changed. One that was forgotten, whole or in part, must not come back."""
    text = text_of(stored)
    return text != storable(text_of(given)) and text != HIDDEN and FORGOTTEN not in text
