"""JSON read a piece at a time. The caller steps into containers; Python's own parser reads the values in them.

Unlike event parsers, this gives the line of an error, and reads what Python and JavaScript really write:
NaN, long integers and halves of emoji.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from turnkeep.errors import UsageError
from turnkeep.limits import check_depth, too_deep

MAX_VALUE_CHARACTERS = 100_000_000
MAX_DEPTH = 200

_CHUNK = 2**18
_LONGEST_TOKEN = 16  # nearer than this to the end of the buffer, a number, a literal or an escape may be cut
_NOT_SPACE = re.compile("[^ \t\n\ufeff]")  # files joined with `cat` have byte-order marks in the middle
_DECODER = json.JSONDecoder()


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put a place in front of the errors raised inside."""
    try:
        yield
    except UsageError as error:
        if str(error).startswith("line ") and place.startswith("line "):  # it has a more exact place already
            raise
        raise UsageError(f"{place}: {error}") from None
    except RecursionError:
        raise UsageError(f"{place}: {too_deep('it', MAX_DEPTH)}") from None


class JsonStream:
    def __init__(self, text: TextIO, on_read: Callable[[], None]) -> None:
        self._text = text
        self._on_read = on_read
        self._buffer = ""
        self._position = self._document_start = 0
        self._ended = False
        self._line, self._line_start, self._counted = 1, 0, 0

    @property
    def ends_within_a_line(self) -> bool:
        return self._ended and not self._buffer.endswith("\n")

    def place(self) -> str:
        """Where the next value starts."""
        self.peek()
        self._count_lines()
        return f"line {self._line}, column {self._position - self._line_start + 1}"

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._position)):
            self._position = len(self._buffer)
            if not self._read_more():
                return ""
        self._position = found.start()
        return found[0]

    def continues_with(self, pattern: re.Pattern[str]) -> bool:
        self.peek()
        if len(self._buffer) - self._position < _CHUNK and not self._ended:
            self._read_more()
        return bool(pattern.match(self._buffer, self._position))

    def value(self) -> Any:
        self.peek()
        value, end = self._decoded()
        if sum(self._buffer.count(bracket, self._position, end) for bracket in "[{") > MAX_DEPTH:
            with at(self.place()):
                check_depth(value, "it", MAX_DEPTH)
        self._position = end
        return value

    def documents(self) -> Iterator[None]:
        """Stop before each top-level value, for the caller to read. JSON Lines has many."""
        while self.peek():
            self._document_start = self._position
            yield

    def skip_document(self) -> bool:
        """Leave a broken top-level value for the next line that opens an object, which it may have swallowed."""
        self._count_lines()
        self._position = max(self._document_start, 0)
        self._line -= self._buffer.count("\n", self._position, self._counted)
        self._counted = self._position
        while (found := self._buffer.find("\n{", self._position)) < 0:
            self._position = max(len(self._buffer) - 1, self._position)
            if not self._read_more():
                self._position = len(self._buffer)
                return False
        self._position = found + 1
        return True

    def items(self) -> Iterator[None]:
        """Stop before each item of an array."""
        return self._members("[", "]")

    def keys(self) -> Iterator[str]:
        """Stop before each value of an object."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise self.unexpected("a name in double quotes")
            key = self.value()
            self._take(":")
            yield key

    def unexpected(self, expected: str) -> UsageError:
        if not self.peek():
            return self._cut_short()
        found = self._buffer[self._position : self._position + 20].partition("\n")[0]
        return UsageError(f"{self.place()}: expected {expected} but found {found!r}")

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.peek() != character:
            raise self.unexpected(repr(character))
        self._position += 1

    def _decoded(self) -> tuple[Any, int]:
        while True:
            sure = len(self._buffer) - _LONGEST_TOKEN
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
                if end < sure or self._ended:
                    return value, end
            except json.JSONDecodeError as error:
                open_string = error.msg.startswith("Unterminated string")
                if self._ended or (error.pos < sure and not open_string):
                    self._position = len(self._buffer) if open_string else error.pos
                    raise self._malformed(error.msg) from None
            except RecursionError:
                raise UsageError(f"{self.place()}: {too_deep('it', MAX_DEPTH)}") from None
            except ValueError:
                raise UsageError(f"{self.place()}: a number has thousands of digits") from None
            self._read_more()

    def _malformed(self, cause: str) -> UsageError:
        if cause.startswith("Expecting"):
            return self.unexpected(cause.removeprefix("Expecting ").replace("value", "a value"))
        if self._position == len(self._buffer):
            return self._cut_short()
        self._count_lines()
        cause = cause.removesuffix(" at").lower()
        cause = cause.replace("invalid control character", "a raw line break or tab in text, or a line cut short")
        return UsageError(f"line {self._line}, column {self._position - self._line_start + 1}: {cause}")

    def _cut_short(self) -> UsageError:
        return UsageError(f"{self.place()}: the file ends in the middle of its JSON, as an unfinished download does")

    def _read_more(self) -> bool:
        """Doubles what is unread, so that a long value is parsed only a few times."""
        unread = len(self._buffer) - self._position
        if unread > MAX_VALUE_CHARACTERS:
            raise UsageError(f"{self.place()}: one value has over {MAX_VALUE_CHARACTERS:,} characters, the limit")
        more = self._text.read(max(_CHUNK, min(unread, MAX_VALUE_CHARACTERS - unread)))
        self._on_read()
        self._count_lines()
        self._line_start -= self._position
        self._document_start -= self._position
        self._buffer, self._position, self._counted = self._buffer[self._position :] + more, 0, 0
        self._ended = not more
        return bool(more)

    def _count_lines(self) -> None:
        if breaks := self._buffer.count("\n", self._counted, self._position):
            self._line += breaks
            self._line_start = self._buffer.rfind("\n", self._counted, self._position) + 1
        self._counted = self._position
