"""The transcript: every message of every thread, in order. All else can be rebuilt from it."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage
from pydantic_core import to_jsonable_python

from turnkeep.attachments.files import FILE_BLOCKS, File, FullText, files_in
from turnkeep.messages import CREATED_AT, CUT, ONLY_QUOTES, ROLES, role_of, text_of, time_of
from turnkeep.stores.database import Database, among
from turnkeep.text import HIDDEN, encodable, storable

Status = Literal["standing", "retired", "erased"]
ACTIVE: Status = "standing"
REPLACED: Status = "retired"
"""Edited, regenerated, or left behind on another branch."""
ERASED: Status = "erased"
"""Forgotten: only the id is left."""

FROM_OTHER_THREADS, FROM_RECALL, FROM_MODELS = 1, 2, 3
"""What a message is `hidden` from. Each includes those before it, and `history` shows it all the same."""

END = 2**62
"""Beyond every key."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_COLUMNS = "thread, message_id, role, name, created_at, text, extra, status, from_turn, redacted, hidden, unread"
_VALUES = ",".join("?" for _ in _COLUMNS.split())
_INSERT = f"""INSERT INTO messages ({_COLUMNS}, follows) VALUES ({_VALUES}, {{}})
    ON CONFLICT DO NOTHING RETURNING key"""
_IN_PARTITION = "thread IN (SELECT key FROM threads WHERE owner = ?)"
_LAST_ACTIVE = "SELECT key FROM messages WHERE thread = ? AND status = 'standing' ORDER BY 1 DESC LIMIT 1"
_INSERT_FIRST, _INSERT_NEXT = _INSERT.format(f"coalesce(({_LAST_ACTIVE}), 0)"), _INSERT.format("NULL")


def moment(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)  # `fromtimestamp` refuses times before 1970 on Windows


def full_text(text: str, extra: str) -> FullText:
    """A row's text, and the words of its files."""
    return FullText.of(text, *_file_fields(extra)) if extra else FullText(text, [])


def _file_fields(extra: str) -> tuple[Any, dict[str, Any]]:
    """A row's content and `additional_kwargs`, if it may have a file."""
    fields = json.loads(extra) if extra and any(f'"{kind}"' in extra for kind in FILE_BLOCKS) else {}
    return fields.get("content"), fields.get("additional_kwargs", {})


class StoredMessage(NamedTuple):
    key: int
    thread: int
    id: str
    role: str
    name: str | None
    created_at: float
    text: str
    extra: str
    status: Status = ACTIVE
    from_turn: int = 0
    redacted: int = 0
    hidden: int = 0
    unread: int = 0
    """1 if a memory model may yet read it for facts."""

    @classmethod
    def of(
        cls, message: BaseMessage, thread: int, *, from_turn: bool = False, now: float | None = None
    ) -> "StoredMessage":
        """A row to insert; its key is 0 until then. A message that gives no time of its own was written `now`."""
        text = storable(text_of(message))
        name = storable(message.name) if message.name else None
        written = time_of(message)
        at = (now or time.time()) if written is None else written
        extra = _extra(message, text)
        return cls(0, thread, str(message.id), role_of(message), name, at, text, extra, from_turn=int(from_turn))

    @property
    def written(self) -> datetime:
        return moment(self.created_at)

    @property
    def files(self) -> list[File]:
        return list(files_in(*_file_fields(self.extra)))

    @property
    def full_text(self) -> FullText:
        """Its text, and the words of the files that a user attached. Those are not the user's own words."""
        return full_text(self.text, self.extra if self.role == "user" else "")

    @property
    def calls_tools(self) -> bool:
        return '"tool_calls"' in self.extra and "tool_calls" in json.loads(self.extra)

    @property
    def is_answer(self) -> bool:
        """Whether this is a reply that ends its turn."""
        return self.role == "assistant" and not self.calls_tools

    @property
    def is_forgotten(self) -> bool:
        """Whether this was forgotten, whole or in part."""
        return bool(self.redacted) or self.status == ERASED

    @property
    def differs_for_models(self) -> bool:
        """Whether a state's copy of this may say more than a model is to be shown."""
        return bool(self.redacted) or self.hidden == FROM_MODELS

    @property
    def only_quotes(self) -> bool:
        """Whether this is a reply made without a model, which repeats the memory and says nothing new."""
        return f'"response_metadata":{{"{ONLY_QUOTES}":true}}' in self.extra

    @property
    def is_cut(self) -> bool:
        """Whether this is a reply that was stopped before its end."""
        return f'"{CUT}":true' in self.extra

    def says(self, message: BaseMessage) -> bool:
        """Whether a message has this row's content and tool calls. Its metadata may differ."""
        calls = vars(message).get("tool_calls")  # a missing attribute is slow on a pydantic class
        if message.content == self.text and not calls and '"tool_calls"' not in self.extra:
            return '"content"' not in self.extra or "content" not in json.loads(self.extra)
        mine = json.loads(self.extra or "{}")
        if (mine.get("content", self.text), mine.get("tool_calls")) == (message.content, calls or None):
            return True
        theirs = json.loads(_extra(message, self.text) or "{}")  # storing changes what JSON or UTF-8 cannot hold
        return all(mine.get(field) == theirs.get(field) for field in ("content", "tool_calls"))

    def to_message(self, *, dated: bool = False) -> BaseMessage:
        fields = {"content": self.text, "id": self.id, "name": self.name, **json.loads(self.extra or "{}")}
        if dated:
            fields["additional_kwargs"] = {**fields.get("additional_kwargs", {}), CREATED_AT: self.written.isoformat()}
        return ROLES[self.role](**fields)

    def as_shown(self) -> BaseMessage:
        """The message for a model. A hidden one keeps only its place, and its calls' ids, so that rounds stay whole."""
        if self.hidden < FROM_MODELS:
            return self.to_message()
        fields = json.loads(self.extra or "{}")
        calls = [{**call, "args": {}} for call in fields.get("tool_calls", ())]
        shape = {"tool_call_id": fields.get("tool_call_id")} if self.role == "tool" else {"tool_calls": calls}
        return ROLES[self.role](HIDDEN, id=self.id, name=self.name, **shape)


class UnindexedRun(NamedTuple):
    """Messages of an imported thread that are stored, and still to be indexed."""

    last: int
    next: int
    thread: int
    learn: int


def _extra(message: BaseMessage, text: str) -> str:
    fields: dict[str, Any] = dict(message)
    fields["additional_kwargs"] = {key: item for key, item in message.additional_kwargs.items() if key != CREATED_AT}
    columns = ("id", "name", "type", "content") if message.content == text else ("id", "name", "type")
    extra = {name: value for name, value in fields.items() if name not in columns and value not in (None, [], {})}
    return encodable(json.dumps(extra, ensure_ascii=False, separators=(",", ":"), default=_plain)) if extra else ""


def _plain(value: object) -> Any:
    """A tool's artifact can be any object."""
    return to_jsonable_python(value, fallback=repr, bytes_mode="base64")


class Archive:
    def __init__(self, db: Database) -> None:
        self._db = db

    def insert(self, rows: Iterable[StoredMessage]) -> list[StoredMessage]:
        """Append the rows of one thread whose ids are new to it, and return those with their keys."""
        added: list[StoredMessage] = []
        for row in rows:
            insert = (_INSERT_NEXT, *row[1:]) if added else (_INSERT_FIRST, *row[1:], row.thread)
            if key := self._db.value(*insert):
                added.append(StoredMessage(key, *row[1:]))
        if added:
            self._note_in_thread(added)
        return added

    def parent(self, row: StoredMessage) -> StoredMessage | None:
        """The message that this one followed when it was written, whatever has become of it."""
        follows = self._db.value("SELECT follows FROM messages WHERE key = ?", row.key)
        last = row.key - 1 if follows is None else follows
        return next(iter(self._select("thread = ? AND key <= ? ORDER BY key DESC LIMIT 1", row.thread, last)), None)

    def replace(self, row: StoredMessage) -> None:
        was_active = self._db.value("SELECT status FROM messages WHERE key = ?", row.key) == ACTIVE
        if change := (row.status == ACTIVE) - was_active:
            self._db.query("UPDATE threads SET message_count = message_count + ? WHERE key = ?", change, row.thread)
        self._db.query(f"UPDATE messages SET ({_COLUMNS}) = ({_VALUES}) WHERE key = ?", *row[1:], row.key)

    def find(self, thread: int, message_id: str) -> StoredMessage | None:
        """A message by its id, whatever its status."""
        return next(iter(self._select("thread = ? AND message_id = ?", thread, message_id)), None)

    def by_ids(self, thread: int, ids: Sequence[str]) -> Iterator[StoredMessage]:
        """The messages that have these ids, whatever their status."""
        for start in range(0, len(ids), 500):
            some = ids[start : start + 500]
            yield from self._select(f"thread = ? AND message_id IN ({','.join('?' * len(some))})", thread, *some)

    def threads_with(self, partition: int, message_id: str) -> list[int]:
        """The keys of a partition's threads that have a message with this id."""
        sql = f"SELECT thread FROM messages WHERE {_IN_PARTITION} AND message_id = ? ORDER BY thread"
        return [key for (key,) in self._db.query(sql, partition, message_id)]

    def hidden_in(self, thread: int) -> list[StoredMessage]:
        """The messages that no model may be shown, whatever their status."""
        return self._select("thread = ? AND hidden = ?", thread, FROM_MODELS)

    def with_id_prefix(self, thread: int, prefix: str) -> list[StoredMessage]:
        return self._select("thread = ? AND substr(message_id, 1, ?) = ? ORDER BY key", thread, len(prefix), prefix)

    def by_keys(self, keys: Iterable[int]) -> list[StoredMessage]:
        return self._select(f"key IN {among(keys)} ORDER BY key")

    def active(self, thread: int, start: int = 0, end: int = END, *, page: int = 500) -> Iterator[StoredMessage]:
        """The active messages from key `start` to before key `end`, read a page at a time."""
        return (row for row in self.everything(thread, start, end, page=page) if row.status == ACTIVE)

    def everything(self, thread: int, start: int = 0, end: int = END, *, page: int = 500) -> Iterator[StoredMessage]:
        """Like `active`, with the replaced messages and the stubs of erased ones."""
        while True:
            rows = self._select("thread = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?", thread, start, end, page)
            yield from rows
            if len(rows) < page:
                return
            start = rows[-1].key + 1

    def conversation(self, thread: int, start: int = 0, *, page: int = 500) -> Iterator[StoredMessage]:
        """What a client may have a copy of: the active messages but for system ones, and the stubs of erased ones."""
        rows = self.everything(thread, start, page=page)
        return (row for row in rows if row.status != REPLACED and row.role != "system")

    def last_turns(self, thread: int, turns: int) -> tuple[list[StoredMessage], bool]:
        """The end of `conversation`, and whether that is all of it."""
        questions = "SELECT key FROM messages WHERE thread = ? AND role = 'user' AND status = 'standing'"
        start = self._db.value(f"{questions} ORDER BY key DESC LIMIT 1 OFFSET ?", thread, turns)
        return list(self.conversation(thread, start or 0)), start is None

    def question_before(self, thread: int, end: int) -> list[StoredMessage]:
        """The user's last active message before key `end`, if there is one."""
        condition = "thread = ? AND key < ? AND role = 'user' AND status = 'standing' ORDER BY key DESC LIMIT 1"
        return self._select(condition, thread, end)

    def reply_to(self, question: StoredMessage) -> list[StoredMessage]:
        """The last thing that the assistant said in a question's turn, if it said any."""
        following = (
            "SELECT min(key) FROM messages WHERE thread = ? AND key > ? AND role = 'user' AND status = 'standing'"
        )
        condition = f"""thread = ? AND key > ? AND key < coalesce(({following}), {END})
            AND role = 'assistant' AND status = 'standing' AND text <> '' ORDER BY key DESC LIMIT 1"""
        return self._select(condition, *[question.thread, question.key] * 2)

    def set_aside(self, thread: int) -> list[StoredMessage]:
        """The last of the user's messages that they asked not to have remembered."""
        return self._select("thread = ? AND hidden IN (1, 2) AND role = 'user' ORDER BY key DESC LIMIT 50", thread)

    def latest(self, thread: int, limit: int, end: int = END) -> list[StoredMessage]:
        """The last active messages before key `end`, oldest first."""
        condition = "thread = ? AND key < ? AND status = 'standing' ORDER BY key DESC LIMIT ?"
        return self._select(condition, thread, end, limit)[::-1]

    def openings(self, threads: Iterable[int]) -> dict[int, str]:
        """Read the start of each thread's first question, if there is one among its first 20 messages."""
        first = "SELECT key, role FROM messages WHERE thread = t.key AND status = 'standing' ORDER BY key LIMIT 20"
        question = f"SELECT min(key) FROM ({first}) AS early WHERE role = 'user'"
        text = f"SELECT substr(text, 1, 20000) FROM messages WHERE key = ({question})"
        return dict(self._db.query(f"SELECT key, coalesce(({text}), '') FROM threads t WHERE key IN {among(threads)}"))

    def id_before(self, thread: int, key: int) -> str | None:
        """The id of the thread's last message with a smaller key, whatever its status."""
        sql = "SELECT message_id FROM messages WHERE thread = ? AND key < ? ORDER BY key DESC LIMIT 1"
        message_id: str | None = self._db.value(sql, thread, key)
        return message_id

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM messages"))

    def unindexed(self) -> list[StoredMessage]:
        """Everyone's active messages that have text but no passage in the index."""
        indexed = "SELECT 1 FROM passages WHERE message = messages.key"
        return self._select(f"status = 'standing' AND role <> 'system' AND text <> '' AND NOT EXISTS ({indexed})")

    def delete_thread(self, thread: int) -> None:
        self._db.query("DELETE FROM turns WHERE reply IN (SELECT key FROM messages WHERE thread = ?)", thread)
        self._db.query("DELETE FROM messages WHERE thread = ?", thread)

    def move_thread(self, thread: int, partition: int, space: str, *, private: bool) -> None:
        """File a thread under another partition. The caller has it indexed there."""
        sql = "UPDATE threads SET owner = ?, space = ?, private = ? WHERE key = ?"
        self._db.query(sql, partition, space, int(private), thread)
        self._db.query("DELETE FROM unindexed_runs WHERE thread = ?", thread)

    def record_context(self, reply: int, context: dict[str, Any]) -> None:
        sql = "INSERT INTO turns VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._db.query(sql, reply, json.dumps(context, separators=(",", ":")))

    def latest_reply(self, thread: int) -> int | None:
        """Find the key of the latest reply that a turn made, among the thread's last 200 messages."""
        recent = "SELECT key FROM messages WHERE thread = ? AND status = 'standing' ORDER BY key DESC LIMIT 200"
        key: int | None = self._db.value(f"SELECT max(reply) FROM turns WHERE reply IN ({recent})", thread)
        return key

    def contexts_in(self, partition: int) -> Iterator[tuple[int, int, dict[str, Any]]]:
        """The thread, the key and the record of each reply that a turn has made in a partition."""
        sql = f"SELECT thread, reply, context FROM messages JOIN turns ON reply = key WHERE {_IN_PARTITION}"
        return ((thread, reply, json.loads(context)) for thread, reply, context in self._db.query(sql, partition))

    def with_role(
        self, partition: int, role: Literal["user", "tool"], names: Sequence[str] = ()
    ) -> list[StoredMessage]:
        """A partition's messages of one role, under any name or under one of `names`."""
        named = f"AND name IN ({','.join('?' * len(names))})" if names else ""
        return self._select(f"{_IN_PARTITION} AND role = '{role}' {named}", partition, *names)

    def contexts(self, replies: Sequence[int]) -> dict[int, dict[str, Any]]:
        rows = self._db.query(f"SELECT reply, context FROM turns WHERE reply IN {among(replies)}")
        return {reply: json.loads(context) for reply, context in rows}

    def add_unindexed(self, partition: int, run: UnindexedRun) -> None:
        self._db.query("INSERT INTO unindexed_runs VALUES (?, ?, ?, ?, ?)", *run[:3], partition, run.learn)

    def partitions_with_unindexed(self) -> list[int]:
        return [partition for (partition,) in self._db.query("SELECT DISTINCT owner FROM unindexed_runs")]

    def next_unindexed(self, partition: int) -> UnindexedRun | None:
        sql = "SELECT last_message, next_message, thread, learn FROM unindexed_runs WHERE owner = ? ORDER BY 1 LIMIT 1"
        return next(map(UnindexedRun._make, self._db.query(sql, partition)), None)

    def advance_unindexed(self, run: UnindexedRun, next_key: int) -> None:
        if next_key > run.last:
            self._db.query("DELETE FROM unindexed_runs WHERE last_message = ?", run.last)
        else:
            self._db.query("UPDATE unindexed_runs SET next_message = ? WHERE last_message = ?", next_key, run.last)

    def indexed_among(self, keys: Iterable[int]) -> set[int]:
        return {key for (key,) in self._db.query(f"SELECT message FROM passages WHERE message IN {among(keys)}")}

    def _note_in_thread(self, added: Sequence[StoredMessage]) -> None:
        """Update a thread's count and times. The times are those of its messages, which an import may date far back."""
        times, active = [row.created_at for row in added], sum(row.status == ACTIVE for row in added)
        earliest, latest = min(times), max(times)
        sql = """UPDATE threads SET created_at = CASE WHEN created_at > ? THEN ? ELSE created_at END,
            updated_at = CASE WHEN updated_at < ? OR has_messages = 0 THEN ? ELSE updated_at END,
            has_messages = 1, message_count = message_count + ? WHERE key = ?"""
        self._db.query(sql, earliest, earliest, latest, latest, active, added[0].thread)

    def _select(self, condition: str, *values: object) -> list[StoredMessage]:
        rows = self._db.query(f"SELECT key, {_COLUMNS} FROM messages WHERE {condition}", *values)
        return [StoredMessage(*row) for row in rows]
