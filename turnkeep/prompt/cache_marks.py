"""Marks for Claude's prompt cache, which keeps only what ends at a mark.

A mark on the question is no use to the next turn, in which that question has lost its recalled block. So one goes on
the last message before it. A read looks back 20 blocks from a mark, so where there is room another goes where the last
turn's was.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

MARK = "cache_control"

_MOST_MARKS = 4
_DEFAULT = {"type": "ephemeral"}


def cache_setting(model: object, settings: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The keyword argument by which a LangChain model, or a call's `settings`, asks for caching. Empty if none does."""
    places = (settings, getattr(model, "kwargs", None), getattr(model, "model_kwargs", None))
    return next(({MARK: place[MARK]} for place in places if isinstance(place, Mapping) and place.get(MARK)), {})


def marked_for(setting: Mapping[str, Any], messages: list[BaseMessage], tools: Sequence[Any]) -> list[BaseMessage]:
    """A request for a LangChain model, with marks if it has a `cache_setting`."""
    return with_cache_marks(messages, tools, request_mark=setting[MARK]) if setting else messages


def with_cache_marks(
    messages: Sequence[BaseMessage],
    tools: Sequence[Any],
    *,
    request_mark: Mapping[str, Any] | None = None,
    marks_end: bool = False,
) -> list[BaseMessage]:
    """A request with marks beside the caller's own, and no more than the provider takes.

    `request_mark` is the one that the caller sets on the whole request. `marks_end` adds one for the next tool round.
    """
    marked = list(messages)
    questions = [at for at, message in enumerate(marked) if message.type == "human"]
    on_tools = [mark for tool in tools if (mark := _mark_of(tool))]

    def spare() -> int:
        return _MOST_MARKS - len(on_tools) - bool(request_mark) - len(list(_marks(marked)))

    # One-hour marks must come before five-minute ones. Where a stored mark would break that order, it gives way.
    is_late_for_hour = not all(map(_lasts_an_hour, [*on_tools, *_marks(marked[:1])]))
    hour_follows = any(map(_lasts_an_hour, [*_marks(marked[questions[-1] :]), request_mark or _DEFAULT]))
    for at in reversed(range(1, questions[-1])):
        hours = list(map(_lasts_an_hour, _marks([marked[at]])))
        if (is_late_for_hour and any(hours)) or (hour_follows and not all(hours)):
            marked[at] = _unmarked(marked[at])
        elif any(hours):
            hour_follows = True

    for at in range(1, questions[-1]):  # the marks that were stored with past messages pile up
        if any(_marks([marked[at]])) and spare() < 1:
            marked[at] = _unmarked(marked[at])

    ends = [questions[-1], *[len(marked)] * marks_end, *questions[-2:-1]]
    for rank, end in enumerate(ends):
        kept_free = 1 if rank and not request_mark else 0  # for a mark on the request that turnkeep cannot see
        place = next((at for at in reversed(range(1, end)) if _last_text(marked[at]) is not None), None)
        if place and spare() > kept_free and not any(_marks(marked[place:end])):
            # A mark may not outlive one before it, so this lasts as long as its neighbour.
            later, earlier = [*_marks(marked[end:]), request_mark], [*on_tools, *_marks(marked[:end])]
            marked[place] = _marked(marked[place], later[0] or (earlier[-1] if earlier else _DEFAULT))
    return marked


def _lasts_an_hour(mark: Any) -> bool:
    return isinstance(mark, Mapping) and mark.get("ttl") == "1h"


def _mark_of(holder: Any) -> Any:
    """The mark on a block or a tool. LangChain's own keep it in `extras`."""
    fields = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
    return fields.get(MARK) or (fields.get("extras") or {}).get(MARK)


def _marks(messages: Sequence[BaseMessage]) -> Iterator[Any]:
    blocks = (block for message in messages if not isinstance(message.content, str) for block in message.content)
    return filter(None, map(_mark_of, blocks))


def _blocks(message: BaseMessage) -> list[dict[str, Any]]:
    given = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in given]


def _last_text(message: BaseMessage) -> int | None:
    """Where a message can take a mark. `ChatAnthropic` drops those of a reply in LangChain's standard content."""
    if message.response_metadata.get("output_version") == "v1":
        return None
    texts = (at for at, it in enumerate(_blocks(message)) if it.get("type") == "text" and it.get("text", "").strip())
    return max(texts, default=None)


def _marked(message: BaseMessage, mark: Mapping[str, Any]) -> BaseMessage:
    place = _last_text(message)
    blocks = [{**block, MARK: dict(mark)} if at == place else block for at, block in enumerate(_blocks(message))]
    return message.model_copy(update={"content": blocks})


def _unmarked(message: BaseMessage) -> BaseMessage:
    blocks = [{key: value for key, value in block.items() if key != MARK} for block in _blocks(message)]
    return message.model_copy(update={"content": blocks})
