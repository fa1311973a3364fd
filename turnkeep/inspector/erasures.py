"""An erasure's report, cut to what a person can review."""

from turnkeep.inspector.transcript import Json
from turnkeep.results import ErasedMessage, Erasure

MOST_LISTED = 50

_LEAD_IN = 60
_EXCERPT = 240


def describe_erasure(erasure: Erasure) -> Json:
    return {
        "description": str(erasure),
        "counts": {kind: len(items) for kind, items in vars(erasure).items()},
        "messages": [_change(message) for message in erasure.messages[:MOST_LISTED]],
        "facts": [fact.text for fact in erasure.facts[:MOST_LISTED]],
        "preferences": erasure.preferences[:MOST_LISTED],
    }


def _change(message: ErasedMessage) -> Json:
    """Before and after, from just ahead of the first difference."""
    if message.remainder is None:
        return {"before": _excerpt(message.text, 0), "after": None}
    pairs = enumerate(zip(message.text, message.remainder, strict=False))
    start = max(next((index for index, (old, new) in pairs if old != new), 0) - _LEAD_IN, 0)
    return {"before": _excerpt(message.text, start), "after": _excerpt(message.remainder, start)}


def _excerpt(text: str, start: int) -> str:
    return ("…" if start else "") + text[start : start + _EXCERPT] + ("…" if len(text) > start + _EXCERPT else "")
