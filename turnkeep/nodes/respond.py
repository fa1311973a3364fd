"""Assemble the prompt and call the model. The budget holds again after each tool round."""

import logging
import uuid
from collections.abc import Callable
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage

from turnkeep.archive.writer import READ_TOOL
from turnkeep.messages import checked_message
from turnkeep.models.failures import is_overflow, overflow_limit
from turnkeep.nodes.recall import recollect
from turnkeep.nodes.state import MemoryState, RecalledContext, Update
from turnkeep.policy import Policy
from turnkeep.prompt.assembly import Prompt, PromptInputs, assemble
from turnkeep.prompt.budget import LEAST_ROOM, plan_budget
from turnkeep.prompt.pairing import turns_of
from turnkeep.turn.turn import Turn

log = logging.getLogger("turnkeep")

Answer = Callable[[Prompt, RecalledContext], BaseMessage]


def respond(state: MemoryState, turn: Turn, answer: Answer) -> Update:
    update: Update = {}
    state = _archived(state, turn)
    recalled, turns = state.get("recalled"), turns_of(state["messages"])
    if not recalled or not turns or recalled["question"] != turns[-1][0].id:
        recalled = update["recalled"] = recollect(state, turn)  # it is not checkpointed, so a resumed run has none
    inputs = PromptInputs(
        system_prompt=turn.frame.system_prompt,
        tool_tokens=turn.tool_tokens,
        messages=state["messages"],
        preferences=recalled["preferences"],
        summary=state.get("summary", ""),
        recalled=recalled["text"],
        readable=any(schema.get("function", {}).get("name") == READ_TOOL for schema in turn.frame.tool_schemas),
    )
    prompt = assemble(inputs, turn.budget, turn.count)
    try:
        reply = answer(prompt, recalled)
    except Exception as error:
        if not is_overflow(error):
            raise
        refused, limit = prompt.tokens, overflow_limit(error)
        # The provider's tokenizer is unknown, so aim well under its limit.
        target = limit * 3 // 4 if limit and limit < refused else refused // 2
        log.warning("the model refused %d tokens, so trying %d: lower max_prompt_tokens", refused, target)
        prompt = assemble(inputs, plan_budget(_within(turn, target), turn.fixed_tokens), turn.count)
        reply = answer(prompt, recalled)
        turn.setup.provider_limit = _within(turn, min(limit or refused, refused) * 3 // 4).max_prompt_tokens
    shown = prompt.messages[1].id
    sent = {"budget": turn.budget.total, "parts": prompt.parts, "id": shown}
    sent |= recalled["sources"] if prompt.parts["recalled"] else {}
    return {**update, "messages": [_with_own_id(reply, state, turn)], "sent": sent}


def _archived(state: MemoryState, turn: Turn) -> MemoryState:
    """Tool results are archived before the model sees them, so that it can read back what is shortened."""
    if turn.is_archived(state) or not (window := turn.archive(state)):
        return state
    return {**state, "messages": [*window.messages], "summary": window.thread.summary}  # type: ignore[list-item]


def _within(turn: Turn, tokens: int) -> Policy:
    return replace(turn.policy, max_prompt_tokens=max(tokens, turn.fixed_tokens + 2 * LEAST_ROOM, 64))


def _with_own_id(reply: BaseMessage, state: MemoryState, turn: Turn) -> BaseMessage:
    """A cache or a provider may use an id twice, which would overwrite the earlier reply."""
    reply, mark = checked_message(reply), state.get("archive_mark")
    taken = any(message.id == reply.id for message in state["messages"])
    if taken or (mark and turn.setup.parts.archive.find(mark["thread"], str(reply.id))):
        reply.id = str(uuid.uuid4())
    if isinstance(reply, AIMessage):
        reply.tool_calls = [{**call, "id": call["id"] or f"call_{uuid.uuid4().hex[:16]}"} for call in reply.tool_calls]
    return reply
