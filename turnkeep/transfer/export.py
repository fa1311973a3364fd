"""Writes all that is kept of a user as JSON Lines. The records are those of `readers.backup`."""

import codecs
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from langgraph.store.base import BaseStore

from turnkeep.archive.late_indexing import batches
from turnkeep.errors import StorageError, UsageError
from turnkeep.learning.records import LearnedRecords
from turnkeep.stores.archive import Archive
from turnkeep.stores.database import Database
from turnkeep.stores.keyvalue import items_under, user_namespace
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.transfer.readers.backup import (
    HEADER,
    VERSION,
    ItemRecord,
    LearnedRecord,
    MessageRecord,
    Shown,
    ThreadRecord,
)
from turnkeep.transfer.readers.files import is_sqlite

# JSON allows these raw, but they end a line for some readers, or drive the terminal that an export is printed on.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Exporter:
    def __init__(
        self,
        *,
        db: Database,
        threads: Threads,
        archive: Archive,
        store: BaseStore,
        records: LearnedRecords,
        expire: Callable[[str], None],
    ) -> None:
        self._db, self._threads, self._archive, self._store = db, threads, archive, store
        self._learned, self._expire = records, expire

    def check_user(self, user_id: str) -> None:
        """Refuse a user of whom nothing is kept, or a mistyped id would replace a good export with an empty one."""
        if self._threads.partition(user_id) is None and not any(items_under(self._store, user_namespace(user_id))):
            raise UsageError(f"{self._db.label} has nothing of the user {user_id!r}: check --user and --db")

    def write(self, user_id: str, out: IO[Any]) -> None:
        """Write an export to an open file, text or binary, and leave it open."""
        try:
            write = _line_writer(out)
            self._expire(user_id)
            write({"type": HEADER, "version": VERSION})
            count = 0
            for record in self._records(user_id):
                write(record)
                count += 1
            write({"type": "end", "records": count})
        except BrokenPipeError:
            raise
        except OSError as error:
            raise StorageError(f"cannot write the export: {error.strerror}; send it somewhere with room") from error

    def write_file(self, user_id: str, path: Path) -> None:
        """Write an export to a file, which appears whole or not at all, and which only its owner can read."""
        try:
            path = Path(os.path.realpath(Path(path).expanduser()))
            _check_destination(path, self._db.label)
            descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".turnkeep-", suffix=".part")
            try:
                with open(descriptor, "w", encoding="utf-8", newline="\n") as out:
                    self.write(user_id, out)
                    out.flush()
                    os.fsync(descriptor)
                os.replace(draft, path)
            finally:
                Path(draft).unlink(missing_ok=True)
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror}; choose a writable folder with room") from error

    def _records(self, user_id: str) -> Iterator[dict[str, Any]]:
        partitions = self._threads.partitions(user_id)
        threads = sorted(thread for partition in partitions for thread in self._threads.in_partition(partition.key))
        thread_ids = {thread.key: thread.id for thread in threads}
        for thread in threads:
            yield from self._thread(thread, thread_ids)
        for partition, space, _ in (partition for partition in partitions if not partition.private):
            yield from (dict(LearnedRecord(data=data)) for data in self._learned.dump(partition, space))
        root = user_namespace(user_id)
        for item in sorted(items_under(self._store, root), key=lambda item: (item.namespace, item.key)):
            namespace = list(item.namespace[len(root) :])
            yield dict(ItemRecord.model_construct(namespace=namespace, key=item.key, value=item.value))

    def _thread(self, thread: StoredThread, thread_ids: dict[int, str]) -> Iterator[dict[str, Any]]:
        record = ThreadRecord(
            id=thread.id,
            created_at=thread.created_at,
            updated_at=thread.updated_at,
            window_after=self._archive.id_before(thread.key, thread.window_start),
            instructions=next((row.id for row in self._archive.by_keys([thread.instructions])), None),
            summary=thread.summary,
            settled_summary=thread.model_summary,
            settled_through=self._archive.id_before(thread.key, thread.model_summary_end),
            title=thread.title,
            metadata=json.loads(thread.metadata or "{}"),
            space=thread.space or None,
            private=bool(thread.private),
        )
        yield {"type": record.type, **record.model_dump(exclude_defaults=True)}
        for rows in batches(self._archive.everything(thread.key)):
            contexts = self._archive.contexts([row.key for row in rows])
            for row in rows:
                fields = {**row._asdict(), "thread_id": thread.id, "extra": json.loads(row.extra or "{}")}
                yield dict(MessageRecord(**fields))
                if context := contexts.get(row.key):
                    shown = self._with_ids(context, thread.key, thread_ids).model_dump(exclude_defaults=True)
                    yield {"type": "shown", "thread_id": thread.id, "message_id": row.id, "data": shown}

    def _with_ids(self, context: dict[str, Any], thread: int, thread_ids: dict[int, str]) -> Shown:
        """Turn the keys in the record of a reply into ids. A hit in a thread that is gone is left out."""
        hits, start = context.get("hits", ()), context.get("window_start")
        rows = self._archive.by_keys(key for kind, key, *_ in hits if kind == "message")
        places: dict[tuple[str, int], tuple[int, str | None]] = {("summary", key): (key, None) for _, key, *_ in hits}
        places |= {("message", row.key): (row.thread, row.id) for row in rows}
        found = ((kind, *places[kind, key], rest) for kind, key, *rest in hits if (kind, key) in places)
        first = next(self._archive.everything(thread, start, page=1), None) if start else None
        ids = {
            "window_start": first and first.id,
            "hits": [
                (kind, thread_ids[key], message, *rest) for kind, key, message, rest in found if key in thread_ids
            ],
            "nested": [self._with_ids(each, thread, thread_ids) for each in context.get("nested", ())],
        }
        return Shown.model_validate(context | ids)


def _check_destination(path: Path, database: str) -> None:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a regular file: give a file's name, such as export.jsonl")
    # By name first: closing any descriptor of the open database would drop this process's locks on it.
    own = [Path(os.path.realpath(database) + suffix) for suffix in ("", "-wal", "-shm", "-journal")]
    is_own = any(path == file or (path.exists() and file.exists() and path.samefile(file)) for file in own)
    if is_own or is_sqlite(path):
        raise UsageError(f"{path} is a database, which the export would replace: choose another name")


def _line_writer(out: IO[Any]) -> Callable[[dict[str, Any]], None]:
    is_binary = _takes_bytes(out)
    # In a file of another encoding, only ASCII reads back as the UTF-8 that an export is.
    ascii_only = codecs.lookup(getattr(out, "encoding", None) or "utf-8").name != "utf-8"

    def write(record: dict[str, Any]) -> None:
        line = _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(record, ensure_ascii=ascii_only)) + "\n"
        out.write(line.encode() if is_binary else line)

    return write


def _takes_bytes(out: IO[Any]) -> bool:
    """Ask the file itself, as wrappers such as `NamedTemporaryFile` hide their class."""
    for nothing in ("", b""):
        with suppress(TypeError, ValueError, AttributeError):
            out.write(nothing)
            return nothing == b""
    raise UsageError("export to a path, or to a file that is open for writing")
