"""Cutting forgotten text out of a thread's checkpoints: values, pending writes and metadata, in every namespace."""

from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from turnkeep.forgetting.redaction import Redaction
from turnkeep.stores.checkpoints import Checkpoints, thread_config
from turnkeep.stores.threads import StoredThread

_SUMMARY = "summary"


def redact_checkpoints(
    checkpoints: Checkpoints, thread: StoredThread, redaction: Redaction, summary: str | None
) -> bool:
    """Returns whether any changed. A `summary` takes the place of the older ones, which may paraphrase the text."""
    if summary is not None and not _holds_summary(checkpoints, thread):
        summary = None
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

    checkpoints.rewrite(thread.id, redacted)
    return changed


def _holds_summary(checkpoints: Checkpoints, thread: StoredThread) -> bool:
    """Whether the state's key `summary` is the thread's summary. An application may have such a key of its own."""
    saved = checkpoints.list(thread_config(thread.id))
    return any(each.checkpoint["channel_values"].get(_SUMMARY) == thread.summary for each in saved)
