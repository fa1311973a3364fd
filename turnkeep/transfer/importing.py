"""Imports a file of chats, or restores an export."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

from turnkeep.errors import StorageError, TurnkeepError, UsageError
from turnkeep.limits import checked_id
from turnkeep.parts import Parts
from turnkeep.results import ImportReport
from turnkeep.transfer.importer import Importer
from turnkeep.transfer.readers.backup import is_backup, read_backup
from turnkeep.transfer.readers.conversation import at
from turnkeep.transfer.readers.detect import conversations_in
from turnkeep.transfer.readers.files import documents_in
from turnkeep.transfer.readers.jsonstream import JsonStream
from turnkeep.transfer.readers.spool import Spool
from turnkeep.transfer.restore import restore

Progress = Callable[[int, int], None]
"""Called with the bytes read so far and the bytes in all."""


def import_file(parts: Parts, user_id: str, path: Path, *, progress: Progress | None = None) -> ImportReport:
    user_id = checked_id(user_id, "user_id")
    # Side by side, two imports of one file would each find its threads missing.
    lease = parts.leases.lease(f"import:{hashlib.sha256(user_id.encode()).hexdigest()}")
    lease.acquire()
    try:
        parts.expire(user_id)  # an expired thread must not count as already there
        intake = Importer(parts, user_id)
        try:
            _read(intake, Path(path).expanduser(), progress or (lambda done, total: None))
            intake.finish_indexing()
        except TurnkeepError as error:
            raise type(error)(f"{error}. {_outcome(intake)}") from None
        except OSError as error:
            cure = f"an import needs room in {tempfile.gettempdir()}, or in another folder named by TMPDIR"
            raise StorageError(f"cannot import {path}: {error.strerror}; {cure}. {_outcome(intake)}") from error
    finally:
        lease.release()
    if (owner := parts.threads.owner(user_id)) is not None:
        parts.wake(owner)
    formats = ", ".join(intake.formats) or "empty"
    return ImportReport(formats, len(intake.threads), intake.added, intake.already_there, dict(+intake.skipped))


def _read(intake: Importer, path: Path, progress: Progress) -> None:
    with documents_in(path) as documents:
        done, total = 0, sum(document.size for document in documents)
        for document in documents:
            with document.text() as text, at(document.label):
                _take_in(intake, JsonStream(text, lambda: progress(done + document.position, total)))  # noqa: B023
            done += document.size
        progress(total, total)


def _take_in(intake: Importer, stream: JsonStream) -> None:
    if not stream.peek():
        raise UsageError("the file is empty: export or download it again")
    if is_backup(stream):
        with Spool() as spool:
            restore(intake, read_backup(stream, spool))
    else:
        for conversation in conversations_in(stream, intake.user_id, intake.skipped):
            intake.add(conversation)


def _outcome(intake: Importer) -> str:
    if not intake.added:
        return "Nothing was imported."
    counts = f"threads: {len(intake.threads):,}; messages: {intake.added:,}"
    return f"What came before it was imported ({counts}), and importing the mended file adds only the rest."
