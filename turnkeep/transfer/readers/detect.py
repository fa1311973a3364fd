"""Finds the conversations in a stream of JSON, and hands each to the reader of its format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.transfer.readers import chatgpt, chatlog, claude
from turnkeep.transfer.readers.conversation import Conversation, Entry, Skipped, first_given, id_in, read_record
from turnkeep.transfer.readers.jsonstream import JsonStream, at
from turnkeep.transfer.readers.spool import Spool, Spooled

OTHER_USER = "message of another user"

_KEY = r'"(?:[^"\\]|\\.)*"\s*:\s*'
_EMPTY_MEMBERS = rf"(?:{_KEY}\{{\s*\}}\s*,\s*)*"
_LANGCHAIN_JS = re.compile(rf'(?:\{{\s*{_EMPTY_MEMBERS}{_KEY}){{2}}\{{\s*"(?:messages"\s*:\s*\[|context"\s*:\s*\{{)')
_FORMATS = "a ChatGPT, Claude, LangChain or turnkeep export, or messages with a role and a content"


@dataclass
class _Log:
    user: str | None
    name: str | None
    entries: Spooled[Entry]
    started: object = None
    format: str | None = None

    def read(self, skipped: Skipped) -> Conversation:
        conversation = chatlog.read(self.entries, self.name, self.started, skipped)
        return conversation._replace(format=self.format or conversation.format)


def conversations_in(stream: JsonStream, user_id: str, skipped: Skipped) -> Iterator[Conversation]:
    """Where a file says whose each chat is, several people's chats never become one person's memory."""
    with Spool() as spool:
        finder = _Finder(stream, spool, skipped)
        if stream.continues_with(_LANGCHAIN_JS):
            finder.read_langchain_js()
        yield from finder.among(stream.documents(), depth=0)
        users = list(dict.fromkeys(str(log.user) for log in finder.owned))
        if len(users) > 1 and user_id not in users:
            names = ", ".join(repr(name[:40]) for name in users[:5]) + (", …" if len(users) > 5 else "")
            raise UsageError(f"it holds the chats of {len(users)} users ({names}): import it for each, under that id")
        for log in finder.owned:
            if len(users) == 1 or log.user == user_id:
                yield log.read(skipped)
            else:
                skipped[OTHER_USER] += len(log.entries)


class _Finder:
    def __init__(self, stream: JsonStream, spool: Spool, skipped: Skipped) -> None:
        self._stream, self._spool, self._skipped = stream, spool, skipped
        self.owned: list[_Log] = []
        """Chats that name their user. They wait until all of the file's users are known."""

    def read_langchain_js(self) -> None:
        """`FileSystemChatMessageHistory` keeps everyone in one file, as {user: {session: {messages}}}."""
        for user in self._stream.keys():  # noqa: SIM118
            for session in self._stream.keys():  # noqa: SIM118
                place = self._stream.place()
                entries = read_record(self._stream, self._spool).get("messages") or Spooled(self._spool)
                with at(place):
                    if not isinstance(entries, Spooled):
                        raise UsageError("its messages must be a JSON array")
                    self.owned.append(_Log(user, id_in({"id": session}, "id"), entries, format="langchain-js"))

    def among(self, values: Iterator[None], depth: int) -> Iterator[Conversation]:
        """Each value is a conversation, an array of more values, or a message that belongs with its siblings."""
        stream = self._stream
        loose: dict[str | None, list[_Log]] = {}
        for _ in values:
            if stream.peek() == "[" and depth < 2:
                yield from self.among(stream.items(), depth + 1)
                continue
            if stream.peek() != "{":
                raise stream.unexpected("a message or a conversation in JSON")
            with Spool() as spool:
                place, record = stream.place(), read_record(stream, spool)
                with at(place):
                    conversation = self._take(Entry(place, record), loose)
                if conversation:
                    yield conversation
        for logs in loose.values():
            self.owned += [log for log in logs if log.user is not None]
            yield from (log.read(self._skipped) for log in logs if log.user is None)

    def _take(self, entry: Entry, loose: dict[str | None, list[_Log]]) -> Conversation | None:
        """Returns a conversation that is complete and need not wait."""
        record: dict[str, Any] = entry.value
        if isinstance(record.get("mapping"), Spooled):
            return chatgpt.read(record, self._skipped)
        if isinstance(record.get("chat_messages"), Spooled):
            return claude.read(record, self._skipped)
        user = id_in(record, *chatlog.USER_KEYS)
        if isinstance(entries := record.get("messages"), Spooled):
            log = _Log(user, id_in(record, *chatlog.THREAD_KEYS, "id"), entries, first_given(record, chatlog.TIME_KEYS))
            if user is None:
                return log.read(self._skipped)
            log.entries = Spooled(self._spool)
            for message in entries:
                log.entries.append(message)
            self.owned.append(log)
        elif chatlog.is_message(record):
            name = id_in(record, *chatlog.THREAD_KEYS)
            self._log_among(loose.setdefault(name, []), user, name).entries.append(entry)
        elif record:
            raise UsageError(f"expected {_FORMATS}, but found an object with the keys {list(record)[:6]!r:.100}")
        return None

    def _log_among(self, logs: list[_Log], user: str | None, name: str | None) -> _Log:
        """A message that names no user, as replies often do not, goes with the one before it in its thread."""
        if logs and (user is None or logs[-1].user in (None, user)):
            log = logs.pop()
            log.user = log.user or user
        elif theirs := [position for position, log in enumerate(logs) if log.user == user]:
            log = logs.pop(theirs[0])
        else:
            log = _Log(user, name, Spooled(self._spool))
        logs.append(log)
        return log
