"""Finds the conversations in a stream of JSON, and hands each to the reader of its format.

A reader is a module with `entries_in(record)`, which finds the messages in a record of its format, and `read`.
Where a whole file is one chat, a record a line, its reader has `claims(record)` and `read`.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.transfer.readers import chatgpt, chatlog, claude, claude_code, librechat, openwebui, sharegpt
from turnkeep.transfer.readers.conversation import (
    Conversation,
    Skipped,
    as_object,
    id_in,
)
from turnkeep.transfer.readers.jsonstream import JsonStream, at
from turnkeep.transfer.readers.records import Entries, Entry, read_record
from turnkeep.transfer.readers.spool import Spool, Spooled

READERS = (chatgpt, claude, openwebui, librechat, sharegpt, chatlog)
TRANSCRIPTS = (claude_code,)
UNFINISHED = "last line, not yet written whole"
OTHER_USER = "message of another user"

_KEY = r'"(?:[^"\\]|\\.)*"\s*:\s*'
_EMPTY_MEMBERS = rf"(?:{_KEY}\{{\s*\}}\s*,\s*)*"
_LANGCHAIN_JS = re.compile(rf'(?:\{{\s*{_EMPTY_MEMBERS}{_KEY}){{2}}\{{\s*"(?:messages"\s*:\s*\[|context"\s*:\s*\{{)')
_EXPECTED = "a message or a conversation in JSON"
_FORMATS = "a ChatGPT, Claude, Open WebUI, LibreChat, ShareGPT or LangChain chat, or a message with a role"

ReadTranscript = Callable[[Iterable[Entry], Spool, Skipped], Conversation]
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
        loose: dict[str | None, list[Found]] = {}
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

    def _read_object(self, loose: dict[str | None, list[Found]], rest: Iterator[None], depth: int) -> Iterator[Found]:
        with Spool() as spool:
            place, record = self._stream.place(), read_record(self._stream, spool)
            claude.refuse_manifest(record)
            if not loose and (reader := next((each for each in TRANSCRIPTS if each.claims(record)), None)):
                yield from self._transcript(reader.read, Entry(place, record), rest, depth)
                return
            try:
                with at(place):
                    found = self._take(place, record, loose)
            except UsageError as error:
                self._reject(error)
                return
            if found:
                yield found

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
                if not self._stream.skip_document():
                    skipped[UNFINISHED] += 1
                    return
                self._reject(UsageError(f"{place}: this record is broken ({error})"))
            else:
                yield Entry(place, record)

    def _take(self, place: str, record: dict[str, Any], loose: dict[str | None, list[Found]]) -> Found | None:
        """Return a conversation that is complete and need not wait."""
        user = id_in(record, *chatlog.USER_KEYS)
        for reader in READERS:
            if (entries := reader.entries_in(record)) is not None:
                if user is None:
                    return Found(place, user, entries, partial(reader.read, record))
                self.owned.append(Found(place, user, self._spool.keep(entries), partial(reader.read, record)))
                return None
        if chatlog.is_message(record):
            name = id_in(record, *chatlog.THREAD_KEYS)
            self._chat_among(loose.setdefault(name, []), place, user, name).entries.append(Entry(place, record))
        elif "mapping" in record or "current_node" in record:
            raise UsageError("this conversation has no mapping of messages")
        elif record:
            raise UsageError(f"expected {_FORMATS}, but found an object with the keys {list(record)[:6]!r:.100}")
        return None

    def _chat_among(self, chats: list[Found], place: str, user: str | None, name: str | None) -> Found:
        """A message that names no user, as replies often do not, goes with the one before it in its thread."""
        if chats and (user is None or chats[-1].user in (None, user)):
            found = chats.pop()
            found.user = found.user or user
        elif theirs := [position for position, found in enumerate(chats) if found.user == user]:
            found = chats.pop(theirs[0])
        else:
            found = Found(place, user, Spooled(self._spool), partial(chatlog.read, {"id": name}))
        chats.append(found)
        return found


def _read_langchain_js(session: str, entries: Entries, skipped: Skipped) -> Conversation:
    return chatlog.read({"id": session}, entries, skipped)._replace(format="langchain-js")
