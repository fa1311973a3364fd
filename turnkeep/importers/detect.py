"""Finds the conversations in a stream of JSON, and hands each to the reader of its format."""

import re
from collections.abc import Iterator
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.importers import chatgpt, chatlog, claude
from turnkeep.importers.conversation import Conversation, Skipped, at, first_given, id_in
from turnkeep.importers.jsonstream import JsonStream
from turnkeep.importers.records import Entry, read_record
from turnkeep.importers.spool import Spool, Spooled

OTHER_USER = "message of another user"

_KEY = r'"(?:[^"\\]|\\.)*"\s*:\s*'
_EMPTY_MEMBERS = rf"(?:{_KEY}\{{\s*\}}\s*,\s*)*"
_LANGCHAIN_JS = re.compile(rf'(?:\{{\s*{_EMPTY_MEMBERS}{_KEY}){{2}}\{{\s*"(?:messages"\s*:\s*\[|context"\s*:\s*\{{)')
_FORMATS = "a ChatGPT, Claude, LangChain or turnkeep export, or messages with a role and a content"


def conversations_in(stream: JsonStream, user_id: str, skipped: Skipped) -> Iterator[Conversation]:
    if stream.continues_with(_LANGCHAIN_JS):
        yield from _langchain_js(stream, user_id, skipped)
    yield from _among(stream, stream.documents(), user_id, skipped, depth=0)


def _among(
    stream: JsonStream, values: Iterator[None], user_id: str, skipped: Skipped, depth: int
) -> Iterator[Conversation]:
    """Each value is a conversation, an array of more values, or one message of a conversation made of its siblings."""
    with Spool() as shared:
        loose: dict[str, dict[str | None, Spooled[Entry]]] = {}
        for _ in values:
            if stream.peek() == "[" and depth < 2:
                yield from _among(stream, stream.items(), user_id, skipped, depth + 1)
                continue
            if stream.peek() != "{":
                raise stream.unexpected("a message or a conversation in JSON")
            place = stream.place()
            with Spool() as spool:
                record = read_record(stream, spool)
                with at(place):
                    conversation = _conversation(record, skipped)
                if conversation:
                    yield conversation
            if conversation or not record:
                continue
            with at(place):
                threads = loose.setdefault(id_in(record, *chatlog.USER_KEYS) or "", {})
                name = id_in(record, *chatlog.THREAD_KEYS)
            threads.setdefault(name, Spooled(shared)).append(Entry(place, record))
        for name, entries in _sessions_of(user_id, loose, skipped):
            yield chatlog.read(entries, name, None, skipped)


def _conversation(record: dict[str, Any], skipped: Skipped) -> Conversation | None:
    """None for a single message, or for an empty object."""
    if isinstance(record.get("mapping"), Spooled):
        return chatgpt.read(record, skipped)
    if isinstance(record.get("chat_messages"), Spooled):
        return claude.read(record, skipped)
    if isinstance(record.get("messages"), Spooled):
        name = id_in(record, *chatlog.THREAD_KEYS, "id")
        return chatlog.read(record["messages"], name, first_given(record, chatlog.TIME_KEYS), skipped)
    if chatlog.is_message(record) or not record:
        return None
    raise UsageError(f"expected {_FORMATS}, but found an object with the keys {list(record)[:6]!r:.100}")


def _langchain_js(stream: JsonStream, user_id: str, skipped: Skipped) -> Iterator[Conversation]:
    """`FileSystemChatMessageHistory` keeps every user in one file, as {user: {session: {messages}}}."""
    with Spool() as spool:
        users: dict[str, dict[str | None, Spooled[Entry]]] = {}
        for user in stream.keys():  # noqa: SIM118
            for session in stream.keys():  # noqa: SIM118
                place = stream.place()
                entries = read_record(stream, spool).get("messages") or Spooled(spool)
                with at(place):
                    if not isinstance(entries, Spooled):
                        raise UsageError("its messages must be a JSON array")
                    users.setdefault(user, {})[id_in({"id": session}, "id")] = entries
        for name, entries in _sessions_of(user_id, users, skipped):
            yield chatlog.read(entries, name, None, skipped)._replace(format="langchain-js")


def _sessions_of(
    user_id: str, users: dict[str, dict[str | None, Spooled[Entry]]], skipped: Skipped
) -> Iterator[tuple[str | None, Spooled[Entry]]]:
    """Several people's chats never become one person's memory."""
    if len(users) > 1:
        if user_id not in users:
            names = ", ".join(repr(name[:40]) for name in list(users)[:5]) + (", …" if len(users) > 5 else "")
            raise UsageError(f"it holds the chats of {len(users)} users ({names}): import it for each, under that id")
        others = (sessions for user, sessions in users.items() if user != user_id)
        skipped[OTHER_USER] += sum(len(entries) for sessions in others for entries in sessions.values())
        users = {user_id: users[user_id]}
    for sessions in users.values():
        yield from sessions.items()
