"""Checks a database, its index and its backlog for `turnkeep doctor`, and rebuilds the index from the archive."""

from collections.abc import Callable

from turnkeep.archive.writer import TranscriptWriter, is_original
from turnkeep.errors import ModelError, StorageError
from turnkeep.recall.recaller import Recaller
from turnkeep.stores.archive import Archive
from turnkeep.stores.census import Census
from turnkeep.stores.database import Database
from turnkeep.stores.extraction_queue import ExtractionQueue
from turnkeep.stores.threads import Threads


class Health:
    """A check returns a line that says what it found, or raises an error that names the cure."""

    def __init__(
        self,
        *,
        db: Database,
        threads: Threads,
        archive: Archive,
        census: Census,
        queue: ExtractionQueue,
        recaller: Recaller,
        writer: TranscriptWriter,
    ) -> None:
        self._db, self._threads, self._archive, self._recaller, self._writer = db, threads, archive, recaller, writer
        self._census, self._queue = census, queue

    def check_database(self) -> str:
        self._db.check_integrity()
        return f"{self._db.label} is sound; users: {self._census.count_users():,}, messages: {self._archive.count():,}"

    def caution(self) -> str | None:
        return self._db.caution()

    def check_backlog(self) -> str:
        self._threads.wait_for_all_erasures()  # one that was interrupted still has its text on disk
        stats = self._census.stats(None)
        if stats.set_aside:
            raise ModelError(
                f"items set aside, as a model kept failing on them: {stats.set_aside:,}; waiting: {stats.backlog:,}; "
                "keywords still find them, and `turnkeep work --once --retry` tries again"
            )
        return f"items waiting: {stats.backlog:,}; `turnkeep work` does them" if stats.backlog else "nothing is waiting"

    def retry_set_aside(self) -> None:
        self._queue.retry()
        if self._recaller.job:
            self._recaller.job.queue.retry()

    def check_index(self) -> str:
        if missing := sum(is_original(row) and any(map(str.isalnum, row.text)) for row in self._archive.unindexed()):
            raise StorageError(f"{missing:,} messages are not indexed: run `turnkeep doctor --rebuild`")
        if owed := self._recaller.job.owed() if self._recaller.job else 0:
            return f"every message is indexed; passages still to embed: {owed:,}, by a chat or by --embed"
        return "every message is indexed"

    def rebuild_index(self, progress: Callable[[int, int], None]) -> None:
        partitions = self._threads.all_partitions()
        for done, partition in enumerate(partitions, start=1):
            with self._db.transaction():
                if self._threads.lock_partition(partition) is not None:
                    self._writer.rebuild(partition)
            progress(done, len(partitions))
