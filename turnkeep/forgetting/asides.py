"""Sets messages aside at the user's word, as in "forget that". It hides them, and erases nothing."""

from collections.abc import Sequence
from itertools import groupby, takewhile

from turnkeep.archive.writer import TranscriptWriter
from turnkeep.forgetting.related import RelatedFinder
from turnkeep.stores.archive import Archive
from turnkeep.stores.facts import Statement
from turnkeep.stores.threads import Threads


def set_aside(
    partition: int,
    keys: Sequence[int],
    facts: Sequence[Statement],
    hidden: int,
    *,
    threads: Threads,
    archive: Archive,
    writer: TranscriptWriter,
) -> None:
    """Hide some of the user's messages, the replies to them, and the replies that repeat them or some facts."""
    finder, rows = RelatedFinder(archive, [partition]), archive.by_keys(keys)
    for fact in facts:
        finder.add(("fact", fact.fact_id), fact.text)
    for row in list(rows):
        finder.add_message(row, row.text)
        rows += takewhile(lambda later: later.role != "user", archive.active(row.thread, row.key + 1, page=8))
    rows += finder.find([], set()).messages
    for key, of_thread in groupby(sorted(set(rows), key=lambda row: (row.thread, row.key)), lambda row: row.thread):
        if thread := threads.by_key(key):
            writer.hide(thread, list(of_thread), hidden)
