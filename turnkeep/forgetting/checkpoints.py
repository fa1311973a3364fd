"""Cutting forgotten text out of a thread's checkpoints: values, pending writes and metadata, in every namespace."""

from collections.abc import Sequence
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from turnkeep.forgetting.redaction import Redaction
from turnkeep.stores.threads import StoredThread

_SUMMARY = "summary"


def redacted_checkpoints(
    saved: Sequence[CheckpointTuple], thread: StoredThread, redaction: Redaction, summary: str | None
) -> list[CheckpointTuple] | None:
    """All of them, or None if none changes. A `summary` takes the place of older ones, which may paraphrase a text."""
    if not any(each.checkpoint["channel_values"].get(_SUMMARY) == thread.summary for each in saved):
        summary = None  # an application may have such a key of its own
    walk, changed = redaction.walk(), False

    def cut(channel: str, value: Any) -> Any:
        if channel == _SUMMARY and summary is not None and value and value != summary:
            return summary
        return walk.value(value)

    def redacted(saved: CheckpointTuple) -> CheckpointTuple:
        nonlocal changed
        values, writes = saved.checkpoint["channel_values"], saved.pending_writes or []
        new_values = {channel: cut(channel, value) for channel, value in values.items()}
        new_writes = [(task, channel, cut(channel, value)) for task, channel, value in writes]
        metadata = redaction.metadata(saved.metadata)
        before = [saved.metadata, *values.values(), *(value for *_, value in writes)]
        after = [metadata, *new_values.values(), *(value for *_, value in new_writes)]
        if all(old is new for old, new in zip(before, after, strict=True)):
            return saved
        changed = True
        checkpoint = saved.checkpoint.copy()
        checkpoint["channel_values"] = new_values
        return saved._replace(checkpoint=checkpoint, metadata=metadata, pending_writes=new_writes)

    left = list(map(redacted, saved))
    return left if changed else None
