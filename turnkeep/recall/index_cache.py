"""The indexes of recent users, kept in memory and brought up to date on every use."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from turnkeep.recall.index import Index
from turnkeep.recall.passages import VERSION, described
from turnkeep.stores.database import Database
from turnkeep.stores.passages import Passage, Passages
from turnkeep.stores.threads import Threads
from turnkeep.stores.vectors import Searcher

MAX_BYTES = 256 * 2**20
"""For all users together. The latest user is kept whatever their size."""

MAX_REPLACED = 256
"""Dead rows that an index may carry, if they are also a quarter of it, before it is loaded afresh."""

_REINDEXED_AT_ONCE = 1000


@dataclass
class Cached:
    lock: threading.Lock = field(default_factory=threading.Lock)
    revision: int | None = None
    expiries: int = 0
    index: Index = field(default_factory=Index)
    searcher: Searcher | None = None
    nbytes: int = 0


class IndexCache:
    def __init__(self, db: Database) -> None:
        self._db, self._passages, self._threads = db, Passages(db), Threads(db)
        self._lock = threading.Lock()
        self._users: OrderedDict[int, Cached] = OrderedDict()
        self.nbytes = 0

    @contextmanager
    def current(self, partition: int) -> Iterator[Cached]:
        """A user's index as the database has it now, for this thread alone. Not for use inside a transaction."""
        with self._lock:
            cached = self._users[partition] = self._users.get(partition) or Cached()
            self._users.move_to_end(partition)
        with cached.lock:
            try:
                self._catch_up(partition, cached)
                yield cached
            finally:
                self._account(partition, cached)

    def evict(self, partition: int) -> None:
        with self._lock:
            if cached := self._users.pop(partition, None):
                self.nbytes -= cached.nbytes

    def _catch_up(self, partition: int, cached: Cached) -> None:
        (revision, expiries), index = self._threads.changes(partition), cached.index
        reusable = revision == cached.revision is not None and index.replaced <= max(MAX_REPLACED, len(index) // 4)
        cached.revision = None  # until it is whole again, should this be interrupted
        added = self._read(partition, index.last_key) if reusable else []
        if not (reusable and index.continues_with(added)):
            cached.index, cached.searcher = Index(), None
            added = self._read(partition, 0)
        if added:
            cached.index.extend(added)
        if reusable and expiries != cached.expiries:
            cached.index.retire_threads_except(self._threads.keys_of(partition))
        cached.revision, cached.expiries = revision, expiries

    def _read(self, partition: int, after: int) -> list[Passage]:
        """A user's passages past a key. Those that an older turnkeep indexed are first indexed again."""
        passages = self._passages.after(partition, after)
        outdated = [passage for passage in passages if passage.version < VERSION]
        for start in range(0, len(outdated), _REINDEXED_AT_ONCE):
            self._reindex(partition, outdated[start : start + _REINDEXED_AT_ONCE])
        return self._passages.after(partition, after) if outdated else passages

    def _reindex(self, partition: int, passages: list[Passage]) -> None:
        """Each batch is committed, so an interruption loses little. Spans stay as they are, and so do the vectors."""
        keys = [passage.key for passage in passages]
        texts = {key: excerpt.text for key, excerpt in self._passages.excerpts(keys).items()}
        texts |= self._passages.fact_texts(keys)
        descriptions = {
            each.key: described(texts.get(each.key, ""), is_output=each.role == "tool", is_message=bool(each.message))
            for each in passages
        }
        with self._db.transaction():
            self._threads.lock_partition(partition)
            self._passages.update(descriptions)

    def _account(self, partition: int, cached: Cached) -> None:
        size = cached.index.nbytes + (cached.searcher.nbytes if cached.searcher else 0)
        with self._lock:
            if self._users.get(partition) is cached:
                self.nbytes += size - cached.nbytes
                cached.nbytes = size
            while self.nbytes > MAX_BYTES and len(self._users) > 1:
                self.nbytes -= self._users.popitem(last=False)[1].nbytes
