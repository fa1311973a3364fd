"""What to cut from one thread's messages and state, and how its running turn is told."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.messages import BaseMessage, RemoveMessage

from turnkeep.forgetting.matcher import Span, TextMatcher, hasher, unescaped
from turnkeep.forgetting.walk import Find, Walk, is_message_dict, refilled
from turnkeep.recall.terms import index_terms
from turnkeep.stores.archive import ERASED, FROM_MODELS, StoredMessage
from turnkeep.stores.checkpoints import PLACE_KEYS, USER_KEYS
from turnkeep.stores.leases import Leases, turn_lease
from turnkeep.text import FORGOTTEN, HIDDEN

_WHOLE_THREAD = "*"
_CURSOR_KEYS = {"thread", "start", "seen", "id"}
_OWN_METADATA = (
    "source",
    "step",
    "parents",
    "run_id",
    "counters_since_delta_snapshot",
    "thread_id",
    *USER_KEYS,
    *PLACE_KEYS,
)


@dataclass(frozen=True)
class Redaction:
    everywhere: TextMatcher = field(default_factory=TextMatcher)
    """The text that was asked to be forgotten."""
    own_words: TextMatcher = field(default_factory=TextMatcher)
    """The very words of a forgotten message or fact, which a graph's state may hold outside that message."""
    spared_ids: frozenset[str] = frozenset()
    """The other stored messages that have those words, and keep them."""
    erased_ids: frozenset[str] = frozenset()
    """The messages that go whole."""
    hidden_ids: frozenset[str] = frozenset()
    """The messages that no model may see, and so no node either."""
    rare: frozenset[str] = frozenset()
    """The rare terms of what is forgotten, hashed with `salt`. A reply yet to be stored is hidden if it has one."""
    salt: str = ""
    files: frozenset[str] = frozenset()
    """The keys of the files that hold the text. A checkpoint may have a copy from before one was read."""

    def spans(self, text: str) -> list[Span]:
        return self.everywhere.spans(text) + self.own_words.spans(text)

    def state(self, value: Any) -> Any:
        """Any value that a graph may hold or write, as the very same object if nothing is cut."""
        return self.walk().value(value)

    def row(self, row: StoredMessage) -> StoredMessage:
        """An archived message, as the very same object if nothing is cut."""
        walk = self.walk()
        if not (row.extra or row.name or walk.finds(row.text)):  # most rows, and building a message costs far more
            return row
        if row.status == ERASED or (left := walk.value(message := row.to_message())) is message:
            return row
        new = StoredMessage.of(left, row.thread)
        return row._replace(name=new.name, text=new.text, extra=new.extra, redacted=1)

    def channels(self, values: dict[str, Any]) -> dict[str, Any]:
        """A checkpoint's values, whose keys are the graph's own."""
        walk = self.walk()
        return {name: walk.value(value) for name, value in values.items()}

    def metadata(self, metadata: Any) -> Any:
        """A checkpoint's metadata, but for what LangGraph and the check of ownership need."""
        own = {key: metadata[key] for key in _OWN_METADATA if key in metadata}
        given = {key: value for key, value in metadata.items() if key not in own}
        return metadata if (left := self.state(given)) is given else {**left, **own}

    def walk(self) -> Walk:
        """Keep it for all of a thread's checkpoints: they repeat each other, and it searches each string once."""
        return _StateWalk(self)

    def shares_a_rare_word(self, text: str) -> bool:
        return bool(self.rare) and not self.rare.isdisjoint(map(hasher(self.salt), index_terms(unescaped(text))))

    def hashed(self, rare: Iterable[str]) -> str:
        """The stored form, which holds only ids and salted hashes."""
        ids, salt = map(sorted, (self.spared_ids, self.erased_ids, self.hidden_ids)), secrets.token_hex(8)
        return json.dumps([self.everywhere.sealed(), self.own_words.sealed(), *ids, [*map(hasher(salt), rare)], salt])

    @classmethod
    def from_hashed(cls, stored: str) -> Self:
        everywhere, own_words, spared, erased, hidden, rare, salt = json.loads(stored)
        matchers = TextMatcher.unsealed(everywhere), TextMatcher.unsealed(own_words)
        return cls(*matchers, frozenset(spared), frozenset(erased), frozenset(hidden), frozenset(rare), salt)


class _StateWalk(Walk):
    """Cuts a message in a graph's state exactly as its row is cut, or the next turn would take it for an edit."""

    def __init__(self, redaction: Redaction) -> None:
        self._redaction = redaction
        self._find_text: Find = _remembering(redaction.everywhere.spans)
        super().__init__(_remembering(redaction.spans))

    def value(self, value: Any) -> Any:
        is_cursor = isinstance(value, dict) and value.keys() >= _CURSOR_KEYS
        return value if is_cursor else super().value(value)

    def items(self, items: Any) -> Any:
        if isinstance(items, list):
            items = refilled(items, [item for item in items if _id_of(item) not in self._redaction.erased_ids])
        is_message = type(items) is tuple and len(items) == 2 and is_message_dict({"role": items[0], "content": ""})
        return refilled(items, [items[0], self.value(items[1])]) if is_message else super().items(items)

    def message(self, message: Any) -> Any:
        if (message_id := _id_of(message)) in self._redaction.erased_ids:
            return _emptied(message)
        if message_id in self._redaction.hidden_ids and isinstance(message, BaseMessage) and message.content != HIDDEN:
            return StoredMessage.of(message, 0)._replace(hidden=FROM_MODELS).as_shown()
        message = self.with_files_opened(message, lambda file: file.words is None and file.key in self._redaction.files)
        is_spared = message_id in self._redaction.spared_ids
        return Walk(self._find_text).message(message) if is_spared else super().message(message)


def _remembering(find: Find) -> Find:
    found: dict[str, list[Span]] = {}
    return lambda text: found[text] if text in found else found.setdefault(text, find(text))


def _emptied(message: Any) -> Any:
    """What stands for an erased message where a value cannot be left out."""
    if isinstance(message, RemoveMessage):
        return message
    kept = {name: value for name, value in dict(message).items() if name in ("id", "type", "role", "tool_call_id")}
    return type(message)(**kept, content=FORGOTTEN)


def _id_of(value: Any) -> str:
    if isinstance(value, BaseMessage):
        return str(value.id)
    return str(value.get("id")) if is_message_dict(value) else ""


class PendingRedactions:
    """What was forgotten while a turn runs, which that turn must cut from whatever it writes.

    They are stored as salted hashes beside the turn's lease, and deleted with it.
    """

    def __init__(self, leases: Leases) -> None:
        self._leases = leases

    def is_running(self, thread_id: str) -> bool:
        return self._leases.holder(turn_lease(thread_id)) is not None

    def add(self, thread_id: str, redaction: Redaction | None, rare: Iterable[str] = ()) -> None:
        """Tell the thread's running turn, if it has one. None says that the thread itself was forgotten."""
        if self.is_running(thread_id):
            stored = _WHOLE_THREAD if redaction is None else redaction.hashed(rare)
            self._leases.add_pending_redaction(turn_lease(thread_id), stored)

    def forbids(self, thread_id: str, text: str) -> bool:
        """Whether a text that the thread's running turn wrote holds something that was forgotten meanwhile."""
        redactions = self.for_thread(thread_id)
        return redactions is None or any(each.spans(text) or each.shares_a_rare_word(text) for each in redactions)

    def for_thread(self, thread_id: str, holder: str | None = None) -> list[Redaction] | None:
        """What the thread's running turn must cut; None if the thread itself was forgotten.

        Raises `Superseded` if another turn has taken the thread from `holder`.
        """
        stored = self._leases.pending_redactions(turn_lease(thread_id), holder)
        return None if _WHOLE_THREAD in stored else [Redaction.from_hashed(each) for each in stored]
