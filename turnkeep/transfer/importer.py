"""Imports a file of chats or the threads of a checkpointer, or restores an export."""

import hashlib
import logging
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from turnkeep.archive.late_indexing import LateIndexing
from turnkeep.archive.writer import TranscriptWriter
from turnkeep.errors import StorageError, TurnkeepError, UsageError
from turnkeep.limits import checked_id
from turnkeep.results import ImportReport
from turnkeep.stores.archive import Archive
from turnkeep.stores.database import Database
from turnkeep.stores.leases import Leases
from turnkeep.stores.threads import Threads
from turnkeep.text import printable
from turnkeep.transfer.merging import Merger
from turnkeep.transfer.readers import cursor
from turnkeep.transfer.readers.backup import is_backup, read_backup
from turnkeep.transfer.readers.conversation import UNREADABLE
from turnkeep.transfer.readers.detect import conversations_in
from turnkeep.transfer.readers.files import NOT_JSON, checked_encoding, documents_in, files_in
from turnkeep.transfer.readers.jsonstream import JsonStream, at
from turnkeep.transfer.readers.spool import Spool
from turnkeep.transfer.restore import Restorer
from turnkeep.transfer.run import ImportRun

NO_OWNER = "thread with no owner"
SEVERAL_USERS = "thread with several users"
ALREADY_KEPT = "thread that already runs on this memory"
_UNTOLD = (
    "%d threads are imported as private, since an earlier turnkeep wrote their checkpoints and did not say: "
    "to undo that, forget them and import from the `checkpointer` of the Memory that they ran on"
)

log = logging.getLogger("turnkeep")

Progress = Callable[[int, int], None]
"""Called with the bytes read so far and the bytes in all."""


class Importer:
    def __init__(
        self,
        *,
        db: Database,
        threads: Threads,
        archive: Archive,
        leases: Leases,
        writer: TranscriptWriter,
        late_indexing: LateIndexing,
        merger: Merger,
        restorer: Restorer,
        expire: Callable[[str], None],
        wake: Callable[[int], None],
    ) -> None:
        self._threads, self._leases, self._restorer, self._expire, self._wake = threads, leases, restorer, expire, wake
        self._archive = archive
        self._new_run = partial(
            ImportRun,
            db=db,
            threads=threads,
            archive=archive,
            writer=writer,
            late_indexing=late_indexing,
            merger=merger,
        )

    def import_file(
        self, user_id: str, path: Path, *, space: str | None, progress: Progress | None, encoding: str | None
    ) -> ImportReport:
        with self._importing(user_id, space) as run:
            try:
                read = self._read_folder if os.path.isdir(path := path.expanduser()) else self._read_file
                read(run, path, checked_encoding(encoding), progress or (lambda done, total: None))
                run.finish_indexing()
            except TurnkeepError as error:
                raise type(error)(f"{error}. {_outcome(run.report())}") from None
            except OSError as error:
                cure = f"an import needs room in {tempfile.gettempdir()}, or in another folder named by TMPDIR"
                raise StorageError(
                    f"cannot import {path}: {error.strerror}; {cure}. {_outcome(run.report())}"
                ) from error
        return run.report()

    def import_checkpoints(
        self, saver: BaseCheckpointSaver[Any], user_of: Callable[[str], object] | None, *, otherwise: str | None = None
    ) -> ImportReport:
        """Import a checkpointer's threads. Those that name no user at all go to `otherwise`."""
        from turnkeep.transfer.readers import checkpoints  # it needs all of LangGraph, which is slow to import

        if not isinstance(saver, BaseCheckpointSaver):
            raise UsageError(
                f"saver must be a LangGraph checkpointer, not {type(saver).__name__}: "
                "open one, as in `with SqliteSaver.from_conn_string(path) as saver`"
            )
        if user_of is not None and not callable(user_of):
            raise UsageError("user_of must be a function from a thread's id to its user's, such as a dict's `get`")
        skipped: Counter[str] = Counter()
        by_user, unowned = defaultdict(list), []
        for thread in checkpoints.threads_in(saver):
            user = thread.owner(user_of, otherwise)
            if self._ran_here(thread.id, thread.last_messages):
                skipped[ALREADY_KEPT] += 1
            elif user in (None, ""):
                skipped[SEVERAL_USERS if thread.users else NO_OWNER] += 1
                unowned.append(thread.id)
            else:
                by_user[checked_id(user, f"the user of thread {thread.id!r}")].append(thread)
        if untold := sum(thread.is_untold for threads in by_user.values() for thread in threads):
            log.warning(_UNTOLD, untold)
        reports = []
        for user_id, threads in by_user.items():
            with self._importing(user_id) as run:
                for thread in threads:
                    run.add(partial(checkpoints.read, saver, thread))
            _warn_of(run.faults)
            reports.append(run.report())
            skipped.update(run.skipped)
        return ImportReport(
            format="langgraph",
            threads=sum(report.threads for report in reports),
            added=sum(report.added for report in reports),
            already_there=sum(report.already_there for report in reports),
            skipped=dict(+skipped),
            unowned=tuple(unowned),
        )

    def _ran_here(self, thread_id: str, message_ids: set[str]) -> bool:
        """Whether these messages are from turns of this memory's thread, whose archive is then the better copy."""
        thread = self._threads.by_id(thread_id)
        return bool(thread and any(row.from_turn for row in self._archive.by_ids(thread.key, [*message_ids])))

    @contextmanager
    def _importing(self, user_id: str, space: str | None = None) -> Iterator[ImportRun]:
        # Side by side, two imports of one file would each find its threads missing.
        lease = self._leases.lease(f"import:{hashlib.sha256(user_id.encode()).hexdigest()}")
        lease.acquire()
        try:
            self._expire(user_id)  # an expired thread must not count as already there
            yield self._new_run(user_id, space)
        finally:
            lease.release()
        for partition in self._threads.partitions(user_id):
            self._wake(partition.key)

    def _read_folder(self, run: ImportRun, folder: Path, encoding: str | None, progress: Progress) -> None:
        def leave_out(path: Path, reason: str) -> None:
            run.unread[printable(path.relative_to(folder).as_posix())] = reason

        files = files_in(folder, leave_out)
        done, total = 0, sum(size for _, size in files)
        for path, size in files:
            unreadable = run.skipped[UNREADABLE]
            try:
                self._read_file(run, path, encoding, lambda read, of: progress(done + size * read // (of or 1), total))  # noqa: B023
            except UsageError as error:
                run.skipped[UNREADABLE] = unreadable  # the file is reported in their place
                leave_out(path, str(error).removeprefix(f"{path}: "))
            run.matcher.release()
            progress(done := done + size, total)
        if not run.formats:
            example = "".join(f" ({name}: {reason})" for name, reason in list(run.unread.items())[-1:])
            raise UsageError(f"{folder} has no file of chats{example}")

    def _read_file(self, run: ImportRun, path: Path, encoding: str | None, progress: Progress) -> None:
        kept, run.faults, run.names = run.kept, [], {cursor.FORMAT: cursor.session_of(path)}
        with documents_in(path, encoding) as documents:
            done, total = 0, sum(document.size for document in documents)
            for document in documents:
                run.source, run.encodings[document.encoding] = document.label, None
                with document.text() as text, at(document.label):
                    self._read_json(run, JsonStream(text, lambda: progress(done + document.position, total)))  # noqa: B023
                done += document.size
            progress(total, total)
        if run.faults and run.kept == kept:
            raise UsageError(run.faults[0])
        _warn_of(run.faults)

    def _read_json(self, run: ImportRun, stream: JsonStream) -> None:
        if not stream.peek():
            raise UsageError("the file is empty: export or download it again")
        if stream.peek() == "<":
            raise UsageError(NOT_JSON)
        if is_backup(stream):
            if run.space:
                raise UsageError("this is turnkeep's export, whose threads keep their own spaces: give no space")
            with Spool() as spool:
                self._restorer.restore(run, read_backup(stream, spool))
        else:
            for found in conversations_in(stream, run.user_id, run.skipped, run.reject):
                run.add(found.read)


def _warn_of(faults: list[str]) -> None:
    for fault in faults:
        log.warning("skipped one part of %s", fault)


def _outcome(report: ImportReport) -> str:
    if not report.added:
        return "Nothing was imported."
    counts = f"threads: {report.threads:,}; messages: {report.added:,}"
    return f"What came before it was imported ({counts}), and importing the mended file adds only the rest."
