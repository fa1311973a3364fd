"""Finds the conversations in a stream of JSON, and hands each to the reader of its format.

A reader is a module of one of three kinds, by what a record of its format is:

- A chat. `entries_in(record)` finds its messages, and `read` reads them.
- A message. `is_message(record)` tells, `chat_of(record)` names its chat, and `read` reads those of one chat.
- A line of a transcript. `claims(record)` tells from the first, and `read_lines` reads the rest as they come.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from types import ModuleType
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.transfer.readers import (
    chatgpt,
    chatlog,
    claude,
    claude_code,
    codex,
    cursor,
    deepseek,
    gemini_cli,
    librechat,
    mcp_memory,
    nested,
    opencode,
    openwebui,
    sharegpt,
    takeout,
)
from turnkeep.transfer.readers.conversation import (
    Conversation,
    Skipped,
    as_object,
    id_in,
)
from turnkeep.transfer.readers.jsonstream import JsonStream, at
from turnkeep.transfer.readers.records import Entries, Entry, entries_at, read_record, wrapped_in
from turnkeep.transfer.readers.spool import Spool, Spooled

OF_CHATS = (deepseek, chatgpt, claude, openwebui, librechat, gemini_cli, opencode, sharegpt, chatlog)
OF_MESSAGES = (nested, takeout, mcp_memory, chatlog)
OF_LINES = (claude_code, codex, cursor, gemini_cli)

UNFINISHED = "last line, not yet written whole"
OTHER_USER = "message of another user"

_KEY = r'"(?:[^"\\]|\\.)*"\s*:\s*'
_EMPTY_MEMBERS = rf"(?:{_KEY}\{{\s*\}}\s*,\s*)*"
_LANGCHAIN_JS = re.compile(rf'(?:\{{\s*{_EMPTY_MEMBERS}{_KEY}){{2}}\{{\s*"(?:messages"\s*:\s*\[|context"\s*:\s*\{{)')
_EXPECTED = "a message or a conversation in JSON"
_FORMATS = "a ChatGPT, Claude or other chat in a format that turnkeep knows, or a message with a role"

ReadTranscript = Callable[[Iterable[Entry], Spool, Skipped], Conversation]
Loose = dict[tuple[ModuleType, str | None], list["Found"]]
"""The chats that single messages are gathered into, by their reader and name."""
Reject = Callable[[UsageError], None]
"""Told of an entry that cannot be read, so that the rest of the file still can be."""


@dataclass
class Found:
    """A conversation that has yet to be read, which may fail."""

    place: str
    user: str | None
    entries: Entries
    reader: Callable[[Entries, Skipped], Conversation]

    def read(self, skipped: Skipped) -> Conversation:
        with at(self.place):
            return self.reader(self.entries, skipped)


def conversations_in(stream: JsonStream, user_id: str, skipped: Skipped, reject: Reject) -> Iterator[Found]:
    """Yield the chats of a file. Where it says whose each is, several people's never become one person's memory."""
    with Spool() as spool:
        finder = _Finder(stream, spool, reject)
        if stream.continues_with(_LANGCHAIN_JS):
            finder.read_langchain_js()
        yield from finder.among(stream.documents(), depth=0)
        users = list(dict.fromkeys(str(found.user) for found in finder.owned))
        if len(users) > 1 and user_id not in users:
            names = ", ".join(repr(name[:40]) for name in users[:5]) + (", …" if len(users) > 5 else "")
            raise UsageError(f"it holds the chats of {len(users)} users ({names}): import it for each, under that id")
        for found in finder.owned:
            if len(users) == 1 or found.user == user_id:
                yield found
            else:
                skipped[OTHER_USER] += len(found.entries)


class _Finder:
    def __init__(self, stream: JsonStream, spool: Spool, reject: Reject) -> None:
        self._stream, self._spool, self._reject = stream, spool, reject
        self.owned: list[Found] = []
        """Chats that name their user. They wait until all of the file's users are known."""

    def read_langchain_js(self) -> None:
        """`FileSystemChatMessageHistory` keeps everyone in one file, as {user: {session: {messages}}}."""
        for user in self._stream.keys():  # noqa: SIM118
            for session in self._stream.keys():  # noqa: SIM118
                place = self._stream.place()
                entries = read_record(self._stream, self._spool).get("messages") or Spooled(self._spool)
                if isinstance(entries, Spooled):
                    self.owned.append(Found(place, user, entries, partial(_read_langchain_js, session)))
                else:
                    self._reject(UsageError(f"{place}: its messages must be a JSON array"))

    def among(self, values: Iterator[None], depth: int) -> Iterator[Found]:
        """Each value is a conversation, an array of more values, or a message that belongs with its siblings."""
        stream = self._stream
        loose: Loose = {}
        broken: UsageError | None = None
        for _ in values:
            if stream.peek() == "[" and depth < 2:
                yield from self.among(stream.items(), depth + 1)
            elif stream.peek() == "{" or depth == 0:
                try:
                    if stream.peek() != "{":
                        raise stream.unexpected(_EXPECTED)
                    yield from self._read_object(loose, values, depth)
                except UsageError as error:
                    if depth or not stream.skip_document():
                        raise broken or error from None
                    self._reject(error)
                    broken = broken or error
            else:
                stray = stream.unexpected(_EXPECTED)
                if stream.peek() == "[":
                    raise stray
                stream.value()
                self._reject(stray)
        if broken and loose:  # with one message a line, some thread would have a hole
            raise broken
        for chats in loose.values():
            self.owned += [found for found in chats if found.user is not None]
            yield from (found for found in chats if found.user is None)

    def _read_object(self, loose: Loose, rest: Iterator[None], depth: int) -> Iterator[Found]:
        with Spool() as spool:
            place, record = self._stream.place(), read_record(self._stream, spool)
            claude.refuse_manifest(record)
            claimants = () if loose or "messages" in record else (each for each in OF_LINES if each.claims(record))
            if reader := next(iter(claimants), None):
                yield from self._transcript(reader.read_lines, Entry(place, record), rest, depth)
            else:
                yield from self._take(place, record, loose)

    def _transcript(self, read: ReadTranscript, first: Entry, rest: Iterator[None], depth: int) -> Iterator[Found]:
        """Take all the values that are left as one chat."""

        def read_all(_: Entries, skipped: Skipped) -> Conversation:
            return read(chain([first], self._records(rest, depth, skipped)), self._spool, skipped)

        yield Found(first.place, None, Spooled(self._spool), read_all)
        deque(self._records(rest, depth, Counter()), 0)  # if it was refused, the rest is not another chat

    def _records(self, values: Iterator[None], depth: int, skipped: Skipped) -> Iterator[Entry]:
        """A program may be writing its last line, or may have crashed in any other."""
        for _ in values:
            place = self._stream.place()
            try:
                record = {key.lower(): item for key, item in as_object(self._stream.value(), "it").items()}
            except UsageError as error:
                if depth:
                    raise
                if not self._stream.skip_document() and self._stream.ends_within_a_line:
                    skipped[UNFINISHED] += 1
                    return
                self._reject(UsageError(f"{place}: this record is broken ({error})"))
            else:
                yield Entry(place, record)

    def _take(self, place: str, record: dict[str, Any], loose: Loose) -> Iterator[Found]:
        """Yield the conversations in a record that are complete and need not wait."""
        try:
            with at(place):
                user = id_in(record, *chatlog.USER_KEYS)
                found = _chat_in(place, user, record)
                inside = [] if found else self._gather(Entry(place, record), user, loose)
        except UsageError as error:
            self._reject(error)
            return
        if not found:
            for each in inside:
                yield from self._take(each.place, each.value, loose)
        elif user is None:
            yield found
        else:
            self.owned.append(replace(found, entries=self._spool.keep(found.entries)))

    def _gather(self, entry: Entry, user: str | None, loose: Loose) -> list[Entry]:
        """Put a message with the others of its chat. Of any other record, return those that it wraps."""
        record = entry.value
        if reader := next((each for each in OF_MESSAGES if each.is_message(record)), None):
            name = reader.chat_of(record)
            empty = Found(entry.place, user, Spooled(self._spool), partial(reader.read, {"id": name}))
            entries = self._chat_among(loose.setdefault((reader, name), []), empty).entries
            for child in entries_at(record, "children") or ():
                entries.append(child._replace(depth=child.depth + 1))
            entries.append(
                entry._replace(value={key: item for key, item in record.items() if not isinstance(item, Spooled)})
            )
            return []
        if "mapping" in record or "current_node" in record:
            raise UsageError("this conversation has no mapping of messages")
        if not (inside := wrapped_in(entry.place, record)) and record:
            raise UsageError(f"expected {_FORMATS}, but found an object with the keys {list(record)[:6]!r:.100}")
        return inside

    def _chat_among(self, chats: list[Found], empty: Found) -> Found:
        """A message that names no user, as replies often do not, goes with the one before it in its thread."""
        user = empty.user
        if chats and (user is None or chats[-1].user in (None, user)):
            found = chats.pop()
            found.user = found.user or user
        elif theirs := [position for position, found in enumerate(chats) if found.user == user]:
            found = chats.pop(theirs[0])
        else:
            found = empty
        chats.append(found)
        return found


def _chat_in(place: str, user: str | None, record: dict[str, Any]) -> Found | None:
    for reader in OF_CHATS:
        if (entries := reader.entries_in(record)) is not None:
            return Found(place, user, entries, partial(reader.read, record))
    return None


def _read_langchain_js(session: str, entries: Entries, skipped: Skipped) -> Conversation:
    return chatlog.read({"id": session}, entries, skipped)._replace(format="langchain-js")
