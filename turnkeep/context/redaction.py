"""Finding forgotten text however it is cased, spaced or composed, and cutting it out."""

import dataclasses
import hashlib
import json
import re
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, Self

from langchain_core.messages import BaseMessage, HumanMessage
from langgraph.types import Send
from pydantic import BaseModel

from turnkeep.text import FORGOTTEN, map_strings

_PREFIX = 6
_SPACES = re.compile(" {2,}")
_SHORT_WORD = re.compile("[a-z]{1,4}")
_LETTER = re.compile("[a-z]")
_WORD_ENDING = re.compile("s?(?![a-z])")
_LOOKALIKES = {"‹": "<", "’": "'", "‘": "'", "“": '"', "”": '"', "\0": "\ufffd"}
_STRUCTURE = ("type", "id", "tool_call_id", "status", "role", "mime_type", "base64")


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        plain = " " if character.isspace() else unicodedata.normalize("NFKD", character).casefold()
        self[code] = _LOOKALIKES.get(plain, plain)
        return self[code]


_FOLDING = _Folding()


def folded(text: str) -> str:
    return _SPACES.sub(" ", text.translate(_FOLDING))


def _origins(text: str) -> list[int]:
    """For each character of `folded(text)`, where in `text` it came from."""
    origins, previous = [], ""
    for position, original in enumerate(text):
        for character in _FOLDING[ord(original)]:
            if character != " " or previous != " ":
                origins.append(position)
            previous = character
    return origins


@lru_cache(maxsize=1)
def _hasher(salt: str) -> Callable[[str], str]:
    return lambda text: hashlib.blake2s((salt + text).encode(errors="replace"), digest_size=10).hexdigest()


class Needles:
    """Texts to find. One of up to four Latin letters matches only as a word: "Ann" is not in "planning"."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        # A tool's JSON may spell a text with escapes.
        spellings = (spelling for text in texts for spelling in (text, json.dumps(text)[1:-1]))
        self.texts = {needle for spelling in spellings if (needle := folded(spelling).strip())}
        self._digest: Callable[[str], str] = str
        self._index(self._entries(str))

    def sealed(self) -> list[Any]:
        """The same needles as JSON that holds only salted hashes."""
        salt = secrets.token_hex(8)
        return [salt, self._entries(_hasher(salt))]

    @classmethod
    def unsealed(cls, sealed: list[Any]) -> Self:
        needles = cls()
        needles._digest = _hasher(sealed[0])
        needles._index(sealed[1])
        return needles

    def _entries(self, digest: Callable[[str], str]) -> list[tuple[str, int, str, bool]]:
        return [
            (digest(text[:_PREFIX]), len(text), digest(text), bool(_SHORT_WORD.fullmatch(text))) for text in self.texts
        ]

    def _index(self, entries: Iterable[tuple[str, int, str, bool]]) -> None:
        self._by_prefix: dict[int, dict[str, list[tuple[int, str, bool]]]] = defaultdict(dict)
        for prefix, length, whole, is_word in entries:
            self._by_prefix[min(length, _PREFIX)].setdefault(prefix, []).append((length, whole, is_word))

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        if 0 < len(self.texts) <= 200 and not any(needle in text for needle in self.texts):
            return
        for width, candidates in self._by_prefix.items():
            for start in range(len(text) - width + 1):
                for length, whole, is_word in candidates.get(self._digest(text[start : start + width]), ()):
                    end = start + length
                    if self._digest(text[start:end]) == whole and (not is_word or _stands_alone(text, start, end)):
                        yield start, end

    def found_in(self, text: str) -> set[str]:
        plain = folded(text) if self._by_prefix else ""
        return {plain[start:end] for start, end in self._spans(plain)}

    def cut_from(self, text: str) -> str:
        spans = sorted(self._spans(folded(text))) if self._by_prefix else []
        if not spans:
            return text
        origins, kept, position = _origins(text), [], 0
        for start, end in spans:
            if origins[start] >= position:
                kept += [text[position : origins[start]], FORGOTTEN]
            position = max(position, origins[end - 1] + 1)
        return "".join([*kept, text[position:]])


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not (start and _LETTER.match(text, start - 1)) and bool(_WORD_ENDING.match(text, end))


@dataclasses.dataclass(frozen=True)
class Redaction:
    everywhere: Needles = dataclasses.field(default_factory=Needles)
    echoes: Needles = dataclasses.field(default_factory=Needles)
    """Cut from everything but the user's own messages: the places where erased words may have been repeated."""
    message_ids: frozenset[str] = frozenset()
    """Messages of one thread that go whole."""

    def tombstone(self) -> str:
        return json.dumps([self.everywhere.sealed(), self.echoes.sealed(), sorted(self.message_ids)])

    @classmethod
    def from_tombstone(cls, tombstone: str) -> Self:
        everywhere, echoes, message_ids = json.loads(tombstone)
        return cls(Needles.unsealed(everywhere), Needles.unsealed(echoes), frozenset(message_ids))

    def text(self, text: str) -> str:
        return self.echoes.cut_from(self.everywhere.cut_from(text))

    def message(self, message: BaseMessage) -> BaseMessage:
        cut = self.everywhere.cut_from if isinstance(message, HumanMessage) else self.text
        fields = {name: value for name, value in message if value}
        redacted = _redacted_fields(fields, cut)
        return message if redacted == fields else message.model_copy(update=redacted)

    def state(self, value: Any) -> Any:
        """Any value that a graph may hold or write."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, BaseMessage):
            emptied = {"content": FORGOTTEN, "additional_kwargs": {}}
            return value.model_copy(update=emptied) if value.id in self.message_ids else self.message(value)
        if isinstance(value, dict):
            return {key: item if key in _STRUCTURE else self.state(item) for key, item in value.items()}
        if type(value) in (list, tuple, set):
            kept = (item for item in value if not (isinstance(item, BaseMessage) and item.id in self.message_ids))
            return type(value)(map(self.state, kept))
        if isinstance(value, Send):
            return Send(value.node, self.state(value.arg))
        if isinstance(value, BaseModel):
            return value.model_copy(update=self.state(dict(value)))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
            return dataclasses.replace(value, **self.state(fields))
        return value


def _redacted_fields(value: Any, cut: Callable[[str], str]) -> Any:
    """Spares what gives a message its shape, and inline media, where a match could only be chance."""
    if isinstance(value, str):
        return value if value.startswith("data:") and ";base64," in value[:100] else cut(value)
    if isinstance(value, list):
        return [_redacted_fields(item, cut) for item in value]
    if not isinstance(value, dict):
        return value
    spared = (*_STRUCTURE, "created_at", *(("name",) if "args" in value else ()))
    return {
        key: item if key in spared else (map_strings if key in ("args", "artifact") else _redacted_fields)(item, cut)
        for key, item in value.items()
    }
