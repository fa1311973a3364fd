"""Stores what an import has read, a whole thread at a time, and keeps count."""

from collections import Counter
from collections.abc import Iterable

from turnkeep.archive.late_indexing import LateIndexing, batches
from turnkeep.parts import Parts
from turnkeep.stores.archive import StoredMessage
from turnkeep.stores.threads import StoredThread
from turnkeep.transfer.matching import ThreadMatcher
from turnkeep.transfer.readers.conversation import Conversation, Skipped
from turnkeep.transfer.readers.spool import Spool
from turnkeep.transfer.staging import StagedConversation

NOTHING_TO_KEEP = "conversation with nothing to keep"

_LONG_THREAD_BYTES = 2**20


class Importer:
    def __init__(self, parts: Parts, user_id: str) -> None:
        self.parts, self.user_id = parts, user_id
        self.placement = ThreadMatcher(parts.threads, parts.archive, user_id)
        self.formats: dict[str, None] = {}
        self.threads: set[str] = set()
        self.added = self.already_there = 0
        self.skipped: Skipped = Counter()
        self._late = LateIndexing(parts)

    def add(self, conversation: Conversation) -> None:
        self.formats[conversation.format] = None
        with Spool() as spool:
            draft = StagedConversation(conversation, spool, self.skipped)
            if not draft.rows:
                self.skipped[NOTHING_TO_KEEP] += 1
            elif conversation.name:
                self._add_named(conversation.name, draft)
            else:
                self._add_nameless(draft)

    def append(self, thread: StoredThread, rows: Iterable[StoredMessage], size: int, *, learn: bool) -> int:
        """In the caller's transaction. `size` is the rows' in bytes. Returns how many of them were new."""
        placed = (row._replace(thread=thread.key) for row in rows)
        if size > _LONG_THREAD_BYTES:
            return self._late.append(thread, placed, learn=learn)
        return sum(len(self.parts.writer.append(thread, batch, learn=learn)) for batch in batches(placed))

    def count(self, thread_id: str, added: int, given: int) -> None:
        """Call it once the transaction has ended."""
        self.added += added
        self.already_there += given - added
        if added:
            self.threads.add(thread_id)

    def finish_indexing(self) -> None:
        """Also whatever an interrupted import left."""
        owner = self.parts.threads.owner(self.user_id)
        while owner is not None and self._late.waiting(owner, eager=True):
            self._late.step(owner)

    def _add_named(self, name: str, draft: StagedConversation) -> None:
        placement = self.placement
        match = placement.by_ids(name, draft.rows) if draft.has_own_ids else placement.by_opening([name], draft.rows)
        if match and match.shared == len(draft.rows):
            self.already_there += match.shared
            return
        thread = self._store(match.thread_id if match else placement.free_id(name, plain=True), draft)
        placement.offer(thread.id, thread.key)

    def _add_nameless(self, draft: StagedConversation) -> None:
        placement = self.placement
        if match := placement.by_opening(draft.names(), draft.rows):
            thread_id = match.thread_id
        else:
            # Named after its shortest opening that is new, so that a shorter or a longer copy finds it.
            for name in draft.names():
                if not placement.knows(name):
                    break
            thread_id = placement.free_id(name, plain=False)
        if match and match.shared == len(draft.rows):
            self.already_there += match.shared
        else:
            self._store(thread_id, draft)
        if not match or match.covered:
            placement.withhold(thread_id)

    def _store(self, thread_id: str, draft: StagedConversation) -> StoredThread:
        with self.parts.db.transaction():
            self.parts.threads.lock_user(self.user_id)
            thread = self.parts.threads.claim(self.user_id, thread_id)
            added = self.append(thread, draft.dated_rows(), draft.rows.size, learn=True)
        self.count(thread_id, added, len(draft.rows))
        self.finish_indexing()
        return thread
