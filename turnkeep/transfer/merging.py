"""What an import does to a thread that is already here: moves it to a safer place, or follows an edit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from langgraph.checkpoint.base import CheckpointTuple

from turnkeep.archive.diff import CURSOR
from turnkeep.archive.writer import VERSION_MARK, TranscriptWriter, replaced_version
from turnkeep.learning.learner import Learner
from turnkeep.learning.readers import PLAIN
from turnkeep.recall.recaller import Recaller
from turnkeep.stores.archive import ACTIVE, ERASED, REPLACED, Archive, StoredMessage, UnindexedRun
from turnkeep.stores.checkpoints import Checkpoints
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.transfer.matching import Rows
from turnkeep.transfer.readers.conversation import Place
from turnkeep.transfer.readers.tree import PIECE


@dataclass(frozen=True, kw_only=True)
class Merger:
    """Call it inside a transaction that has locked the thread's owner."""

    threads: Threads
    archive: Archive
    writer: TranscriptWriter
    recaller: Recaller
    learner: Learner
    checkpoints: Checkpoints

    def claim(self, user_id: str, thread_id: str, place: Place, *, learn: bool) -> StoredThread:
        """Begin a thread in its place, or move one that is less secluded there. Late indexing finishes a move."""
        thread = self.threads.find(user_id, thread_id) or self.threads.claim(user_id, thread_id, *place)
        space = thread.space or place.space or ""
        if thread.private or (space == thread.space and not place.private):
            return thread
        keys = [row.key for row in self.archive.everything(thread.key)]
        self.learner.unlearn(thread, keys)
        self.recaller.drop_thread(thread.partition, thread.key)
        self.threads.revise(thread.partition)
        partition = self.threads.lock_space(user_id, space, private=place.private)
        self.archive.move_thread(thread.key, partition, space, private=place.private)
        if keys:
            self.archive.add_unindexed(partition, UnindexedRun(keys[-1], keys[0], thread.key, int(learn)))
        thread = thread._replace(partition=partition, space=space, private=int(place.private))
        self.recaller.index_summary(thread)
        return thread

    def switch_branch(self, thread: StoredThread, rows: Rows, known_ids: set[str | None]) -> None:
        """Make `rows` the active branch, if the thread holds another of the messages that their file knows."""
        current = {row.id for row in rows}
        left = [
            row
            for row in self.archive.active(thread.key)
            if row.id not in current and row.id.partition(PIECE)[0] in known_ids
        ]
        if left:
            back = (row for row in self.archive.everything(thread.key) if row.status == REPLACED and row.id in current)
            changed = [*(row._replace(status=REPLACED) for row in left), *(row._replace(status=ACTIVE) for row in back)]
            self._amend(thread, changed, learn=True)

    def merge(self, thread: StoredThread, rows: Rows, append: Callable[[Iterable[StoredMessage]], int]) -> int:
        """Merge an export's rows into a thread, and return how many were new.

        The export's edits are followed if the thread has not changed here since. Otherwise the version here stays
        active, and the export's is kept as replaced. What either has hidden is hidden.
        """
        shared, has_forked, differing, hidden = 0, False, [], {}
        for row in rows:
            if here := self.archive.find(thread.key, row.id):
                shared += 1
                if row.hidden > here.hidden and here.status != ERASED:
                    hidden[here.key] = row.hidden
                if VERSION_MARK not in row.id:  # so it tells of the last message that both have
                    has_forked = REPLACED in (here.status, row.status)
                if ERASED not in (here.status, row.status) and (here.status != row.status or _is_edit(here, row)):
                    differing.append((here, row))
        changes = {(here.status, row.status) for here, row in differing}
        # Only a return to an earlier branch makes a replaced message active again, and that replaces others.
        is_edited_here = (REPLACED, ACTIVE) in changes and not ((ACTIVE, REPLACED) in changes and shared < len(rows))
        is_newer = not is_edited_here and shared == sum(1 for _ in self.archive.everything(thread.key))

        new = (row for row in rows if not self._is_version_of_forgotten(thread, row))
        if has_forked and not is_newer:
            new = (row._replace(status=REPLACED) if row.status == ACTIVE else row for row in new)
        added = append(new) if shared < len(rows) else 0
        amended = []
        for here, row in differing:
            merged = here._replace(status=row.status) if is_newer else here
            if _is_edit(here, row):
                if is_newer and added and self._has_version(thread, here):
                    merged = row._replace(key=here.key, thread=thread.key, hidden=here.hidden)
                elif not (row.redacted or self._has_version(thread, row)):
                    added += append([replaced_version(row)])
            if merged != here:
                amended.append(merged)
        if amended:
            self._amend(thread, amended, learn=False)
        if hidden:
            self._hide(thread, hidden)
        return added

    def _hide(self, thread: StoredThread, hidden: dict[int, int]) -> None:
        """`hidden` says, by key, what each message is to be hidden from."""
        rows = self.archive.by_keys(hidden)
        for level in sorted(set(hidden.values())):
            thread = self.threads.by_key(thread.key) or thread
            self.writer.hide(thread, [row for row in rows if hidden[row.key] == level], level)
        self.checkpoints.rewrite(thread.id, _without_window)

    def _has_version(self, thread: StoredThread, row: StoredMessage) -> bool:
        """Whether what a row says is kept as an earlier version of its message, or may have been forgotten there."""
        versions = self.archive.with_id_prefix(thread.key, row.id + VERSION_MARK)
        return any(_is_forgotten(version) or not _is_edit(version, row) for version in versions)

    def _is_version_of_forgotten(self, thread: StoredThread, row: StoredMessage) -> bool:
        message_id, mark, _ = row.id.partition(VERSION_MARK)
        return bool(mark and (here := self.archive.find(thread.key, message_id)) and _is_forgotten(here))

    def _amend(self, thread: StoredThread, rows: list[StoredMessage], *, learn: bool) -> None:
        for row in rows:
            self.archive.replace(row)  # first, or the writer would keep a second copy of an edited one
        self.writer.amend(thread, rows, PLAIN if learn else None)
        self.checkpoints.rewrite(thread.id, _without_window)


def _is_forgotten(row: StoredMessage) -> bool:
    return bool(row.redacted) or row.status == ERASED


def _is_edit(here: StoredMessage, row: StoredMessage) -> bool:
    return (here.text, here.extra) != (row.text, row.extra) and not here.redacted and not here.says(row.to_message())


def _without_window(saved: CheckpointTuple) -> CheckpointTuple:
    """Empty a state's messages, which the next turn would write back as an edit. It reads the archive instead."""
    if CURSOR not in (values := saved.checkpoint["channel_values"]):
        return saved
    checkpoint = saved.checkpoint.copy()
    checkpoint["channel_values"] = {name: value for name, value in values.items() if name != CURSOR} | {"messages": []}
    return saved._replace(checkpoint=checkpoint)
