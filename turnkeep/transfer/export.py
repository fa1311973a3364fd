"""Writes all that is kept of a user as JSON Lines. The records are those of `importers.backup`."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from pydantic import BaseModel

from turnkeep.errors import StorageError, UsageError
from turnkeep.limits import checked_id
from turnkeep.parts import Parts
from turnkeep.stores.keyvalue import items_under, user_namespace
from turnkeep.stores.threads import StoredThread
from turnkeep.transfer.readers.backup import HEADER, VERSION, ItemRecord, LearnedRecord, MessageRecord, ThreadRecord

# JSON allows these raw, but they end a line for some readers, or drive the terminal that an export is printed on.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SQLITE = b"SQLite format 3\0"


def export_user(parts: Parts, user_id: str, out: TextIO) -> None:
    user_id = checked_id(user_id, "user_id")
    _write(out, {"type": HEADER, "version": VERSION})
    count = 0
    for record in _records(parts, user_id):
        _write(out, dict(record))
        count += 1
    _write(out, {"type": "end", "records": count})


def export_to_file(parts: Parts, user_id: str, path: Path) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    try:
        path = Path(os.path.realpath(Path(path).expanduser()))
        _check_destination(path, parts.db.label)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".turnkeep-", suffix=".part")
        try:
            with open(descriptor, "w", encoding="utf-8", newline="\n") as out:
                export_user(parts, user_id, out)
                out.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}; choose a writable folder with room") from error


def _check_destination(path: Path, database: str) -> None:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a regular file: give a file's name, such as export.jsonl")
    # By name first: closing any descriptor of the open database would drop this process's locks on it.
    own = [Path(os.path.realpath(database) + suffix) for suffix in ("", "-wal", "-shm", "-journal")]
    if any(path == file or (path.exists() and file.exists() and path.samefile(file)) for file in own) or _is_sqlite(
        path
    ):
        raise UsageError(f"{path} is a database, which the export would replace: choose another name")


def _is_sqlite(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def _write(out: TextIO, record: dict[str, Any]) -> None:
    out.write(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(record, ensure_ascii=False)) + "\n")


def _records(parts: Parts, user_id: str) -> Iterator[BaseModel]:
    if (owner := parts.current_owner(user_id)) is not None:
        for thread in sorted(parts.threads.for_user(owner), key=lambda thread: thread.key):
            yield from _thread(parts, thread)
        yield from (LearnedRecord(data=data) for data in parts.learner.dump(owner))
    root = user_namespace(user_id)
    for item in sorted(items_under(parts.store, root), key=lambda item: (item.namespace, item.key)):
        yield ItemRecord.model_construct(namespace=list(item.namespace[len(root) :]), key=item.key, value=item.value)


def _thread(parts: Parts, thread: StoredThread) -> Iterator[BaseModel]:
    def last_before(key: int) -> str | None:
        sql = "SELECT message_id FROM messages WHERE thread = ? AND key < ? ORDER BY key DESC LIMIT 1"
        message_id: str | None = parts.db.value(sql, thread.key, key)
        return message_id

    yield ThreadRecord(
        id=thread.id,
        created_at=thread.created_at,
        updated_at=thread.updated_at,
        window_after=last_before(thread.window_start),
        instructions=next((row.id for row in parts.archive.by_keys([thread.instructions])), None),
        summary=thread.summary,
        settled_summary=thread.model_summary,
        settled_through=last_before(thread.model_summary_end),
    )
    for row in parts.archive.everything(thread.key):
        yield MessageRecord(**{**row._asdict(), "thread_id": thread.id, "extra": json.loads(row.extra or "{}")})
