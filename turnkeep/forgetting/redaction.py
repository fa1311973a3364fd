"""Cutting forgotten text out of messages and graph state, leaving their shape intact."""

import dataclasses
import json
import re
from collections.abc import Callable
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langgraph.types import Send
from pydantic import BaseModel

from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.stores.leases import Leases, turn_lease
from turnkeep.text import FORGOTTEN

Cut = Callable[[str], str]

_SENTENCE = re.compile(r".+?(?:[.!?](?=\s)|[。！？\n]|\Z)", re.DOTALL)
_ABOUT_THE_USER = re.compile(r"\b(?:you|your|yours|user|i|my)\b|[你您我]|用户", re.IGNORECASE | re.ASCII)
_SHAPE = ("type", "id", "tool_call_id", "status", "role", "mime_type", "base64", "created_at")
_DATA = ("args", "input", "artifact")
_WHOLE_THREAD = "*"
_LEAST_DIGITS = 4  # a smaller number in a graph's state is more likely a counter


@dataclasses.dataclass(frozen=True)
class Redaction:
    everywhere: TextMatcher = dataclasses.field(default_factory=TextMatcher)
    echoes: TextMatcher = dataclasses.field(default_factory=TextMatcher)
    """Cut from everything but the user's own messages: the places where erased words may have been repeated."""
    mentions: TextMatcher = dataclasses.field(default_factory=TextMatcher)
    """Echoes as common as "Paris". Outside the source's own thread, cut only from sentences about the user."""
    is_source: bool = False
    message_ids: frozenset[str] = frozenset()
    """Messages of one thread that go whole."""

    def tombstone(self) -> str:
        sealed = [needles.sealed() for needles in (self.everywhere, self.echoes, self.mentions)]
        return json.dumps([*sealed, self.is_source, sorted(self.message_ids)])

    @classmethod
    def from_tombstone(cls, tombstone: str) -> Self:
        *sealed, is_source, message_ids = json.loads(tombstone)
        everywhere, echoes, mentions = map(TextMatcher.unsealed, sealed)
        return cls(everywhere, echoes, mentions, is_source, frozenset(message_ids))

    def text(self, text: str) -> str:
        text = self.echoes.cut_from(self.everywhere.cut_from(text))
        if self.is_source or not self.mentions.found_in(text):
            return self.mentions.cut_from(text)
        cut = self.mentions.cut_from
        return _SENTENCE.sub(lambda found: cut(found[0]) if _ABOUT_THE_USER.search(found[0]) else found[0], text)

    def message(self, message: BaseMessage) -> BaseMessage:
        fields = {name: value for name, value in message if value}
        redacted = _in_fields(fields, self.everywhere.cut_from if message.type == "human" else self.text)
        return message if redacted == fields else message.model_copy(update=redacted)

    def state(self, value: Any) -> Any:
        """Any value that a graph may hold or write."""
        if isinstance(value, BaseMessage):
            emptied = {"content": FORGOTTEN, "additional_kwargs": {}}
            return value.model_copy(update=emptied) if value.id in self.message_ids else self.message(value)
        if isinstance(value, dict):
            if value.keys() == {"thread", "start", "seen", "id"}:  # the archive's mark
                return value
            if value.get("type") == "tool_call" or {"role", "content"} <= value.keys():
                return _in_fields(value, self.text)
            return {key: self.state(item) for key, item in value.items()}
        if type(value) in (list, tuple, set):
            kept = (item for item in value if not (isinstance(item, BaseMessage) and item.id in self.message_ids))
            return type(value)(map(self.state, kept))
        if isinstance(value, Send):
            return Send(value.node, self.state(value.arg))
        if isinstance(value, BaseModel):
            return value.model_copy(update=self.state(dict(value)))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in dataclasses.fields(value) if field.init and field.name != "id"]
            return dataclasses.replace(value, **{name: self.state(getattr(value, name)) for name in names})
        return value if isinstance(value, int) and len(str(value)) < _LEAST_DIGITS else _in_data(value, self.text)


class PendingRedactions:
    """What was forgotten while a turn runs, which that turn must cut from whatever it writes.

    They are stored as salted hashes beside the turn's lease, and deleted with it.
    """

    def __init__(self, leases: Leases) -> None:
        self._leases = leases

    def add(self, thread_id: str, redaction: Redaction | None) -> None:
        """Tell the thread's running turn, if it has one. None says that the thread itself was forgotten."""
        if self._leases.holder(lease := turn_lease(thread_id)):
            self._leases.add_pending_redactions(lease, [redaction.tombstone() if redaction else _WHOLE_THREAD])

    def for_thread(self, thread_id: str) -> list[Redaction] | None:
        """What the thread's running turn must cut; None if the thread itself was forgotten."""
        stored = self._leases.pending_redactions(turn_lease(thread_id))
        return None if _WHOLE_THREAD in stored else [Redaction.from_tombstone(each) for each in stored]


def _in_fields(value: Any, cut: Cut) -> Any:
    """Spares what gives a message its shape, and inline media, where a match could only be chance."""
    if isinstance(value, str):
        return value if value.startswith("data:") and ";base64," in value[:100] else cut(value)
    if isinstance(value, list):
        return [_in_fields(item, cut) for item in value]
    if not isinstance(value, dict):
        return value
    spared = (*_SHAPE, "name") if "args" in value or "input" in value else _SHAPE
    return {
        key: item if key in spared else (_in_data if key in _DATA else _in_fields)(item, cut)
        for key, item in value.items()
    }


def _in_data(value: Any, cut: Cut) -> Any:
    """Spares nothing: keys and numbers may be the secret."""
    if isinstance(value, dict):
        return {_in_data(key, cut): _in_data(item, cut) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_in_data(item, cut) for item in value)
    if isinstance(value, str | int | float) and not isinstance(value, bool) and (left := cut(str(value))) != str(value):
        return left
    return value
