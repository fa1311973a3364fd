"""Shortens texts and messages that are too large to send, and marks the place."""

from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from turnkeep.attachments.files import WORDS, FullText, file_in
from turnkeep.messages import text_of
from turnkeep.prompt.budget import MEDIA_BLOCKS, as_json, block_size, message_size
from turnkeep.prompt.long_questions import Terms, relevant_parts
from turnkeep.prompt.pairing import with_calls
from turnkeep.prompt.reasoning import REASONING, has_sealed_reasoning, without_reasoning
from turnkeep.prompt.tokens import head, tail
from turnkeep.text import Count

BRIEF_MARK = " [shortened] "

_WORDS_ONLY = "\n[shortened: a PDF is shown as text, without its pictures]"


def excerpt(text: str, max_tokens: int, count: Count, *, message_id: str | None = None) -> str:
    """The start and the end of a text. With `message_id`, the mark says how to read the rest."""
    if len(text) <= max_tokens * 12 and count(text) <= max_tokens:
        return text
    mark = partial(_mark, message_id)
    longest_mark = mark(len(text), len(text))
    is_brief = count(longest_mark) > max_tokens * 2 // 3
    room = max_tokens - count(BRIEF_MARK if is_brief else longest_mark)
    while True:
        start = head(text, room - room // 3, count)
        end = tail(text[len(start) :], room // 3, count)
        result = start + (BRIEF_MARK if is_brief else mark(len(start), len(text) - len(start) - len(end))) + end
        if room <= 0 or (over := count(result) - max_tokens) <= 0:
            return result
        room -= over


def _mark(message_id: str | None, offset: int, omitted: int) -> str:
    rest = f"; read_message(id={as_json(message_id)}, offset={offset}) continues" if message_id else ""
    return f"\n[shortened: {omitted} characters omitted{rest}]\n"


def as_sent(message: BaseMessage) -> BaseMessage:
    """A message with its text documents as text, which every provider takes. One that asks for citations stays.

    A file that could not be opened becomes a mark.
    """
    if isinstance(message.content, str):
        return message

    def sent(block: Any) -> Any:
        file = file_in(block, message.additional_kwargs)
        if not file or file.words is None:
            return block
        mark = {"cache_control": block["cache_control"]} if "cache_control" in block else {}
        if file.is_unusable:
            return {"type": "text", "text": file.mark, **mark}
        if file.is_pdf or "citations" in (*block, *(block.get("extras") or ())):
            return block
        return {"type": "text", "text": file.labelled or "[a file with no text]", **mark}

    content = [sent(block) for block in message.content]
    if content == message.content and WORDS not in message.additional_kwargs:
        return message
    extras = {key: value for key, value in message.additional_kwargs.items() if key != WORDS}
    return message.model_copy(update={"content": content, "additional_kwargs": extras})


def shortened(
    message: BaseMessage, max_tokens: int, count: Count, *, readable: bool, terms: Terms | None = None
) -> BaseMessage:
    """A message within `max_tokens`, or as near as its ids and marks allow.

    A file that does not fit gives its words. With `terms`, the parts that bear on the message's own question stay.
    """
    if message_size(message, count) <= max_tokens:
        return message
    if isinstance(message, AIMessage):
        if has_sealed_reasoning(message):  # if it is the reasoning that is too large, the rest can stay whole
            bare = without_reasoning(message)
            if message_size(bare, count) <= max_tokens:
                return bare
        message = _with_short_workings(message, max_tokens, count)
        if message_size(message, count) > max_tokens and has_sealed_reasoning(message):
            message = without_reasoning(message)
    without_content = message_size(message.model_copy(update={"content": ""}), count)
    if message_size(message, count) <= max(max_tokens, without_content):
        return message
    room = max_tokens - without_content
    text, extras, omitted = text_of(message), message.additional_kwargs, ""
    full = FullText.of(text, message.content, extras)
    media: list[Any] = []
    if not isinstance(message.content, str):
        text_share = min(count(full.text) + 16, room // 4)
        for block in message.content:
            if isinstance(block, dict) and block.get("type") in MEDIA_BLOCKS:
                if (file := file_in(block, extras)) and file.has_words:
                    omitted += _WORDS_ONLY if file.is_pdf and _WORDS_ONLY not in omitted else ""
                    continue
                if (size := block_size(block, count, extras) + 1) <= room - text_share:
                    media.append(block)
                    room -= size
                elif file and file.cause:
                    omitted += f"\n{file.mark}"
                else:
                    omitted += f"\n[shortened: {block['type']} omitted]"
    message_id = message.id if readable else None
    if terms and count(full.text + omitted) > room:
        left = room - count(omitted) - 1
        parts = relevant_parts(full, text, left, count, terms, partial(_mark, message_id))
        full = full._replace(text=parts or full.text)
    text = excerpt(full.text + omitted, room, count, message_id=message_id) or BRIEF_MARK
    return message.model_copy(update={"content": [{"type": "text", "text": text}, *media] if media else text})


def _with_short_workings(message: AIMessage, max_tokens: int, count: Count) -> AIMessage:
    """Shorten the plain reasoning and the tool arguments of a reply, and leave its text and its sealed reasoning."""
    if (reasoning := message.additional_kwargs.get(REASONING)) and not has_sealed_reasoning(message):
        brief = excerpt(str(reasoning), max_tokens // 4, count)
        message = message.model_copy(update={"additional_kwargs": {**message.additional_kwargs, REASONING: brief}})
    share = max_tokens // (3 * len(message.tool_calls) or 1)
    calls = message.tool_calls.copy()
    for position, call in enumerate(calls):
        if count(arguments := as_json(call["args"])) > share:
            calls[position] = {**call, "args": {"arguments": excerpt(arguments, share, count)}}
    return with_calls(message, calls)
