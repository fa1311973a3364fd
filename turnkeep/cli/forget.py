"""`turnkeep forget` and `/forget`: show what will go, ask, erase."""

import argparse
from typing import Any

from turnkeep.cli.terminal import Read, line_reader, one_line, show
from turnkeep.errors import UsageError
from turnkeep.memory import Memory
from turnkeep.results import ErasedMessage, Erasure
from turnkeep.text import FORGOTTEN

_MOST_LISTED = 15


def run_forget(args: argparse.Namespace, memory: Memory) -> int:
    text = args.text if args.text is not None else args.text_flag
    given = {"text": text, "fact_id": args.fact, "message_id": args.message, "thread_id": args.thread}
    target = {name: value for name, value in given.items() if value is not None}
    if (len(target) - ({"message_id", "thread_id"} <= target.keys()) + args.everything) != 1:
        raise UsageError("say what to forget, with exactly one of TEXT, --fact, --message, --thread, --everything")
    read = None if args.yes else line_reader()
    return 0 if forget_after_asking(memory, args.user, read, everything=args.everything, **target) else 1


def forget_after_asking(memory: Memory, user_id: str, read: Read | None, **target: Any) -> bool:
    """False if the user declined."""
    if not (preview := memory.forget(user_id, dry_run=True, **target)):
        memory.forget(user_id, **target)  # for what no preview lists: checkpoints, and an interrupted erasure's bytes
        show("Nothing matches.")
        return True
    _show_preview(preview)
    if read and (read(f"Erase {preview} for good? [y/N] ") or "").strip().lower() not in ("y", "yes", "是", "好"):
        show("Nothing was erased.")
        return False
    show(f"Erased {memory.forget(user_id, **target)}.")
    return True


def _show_preview(preview: Erasure) -> None:
    kinds = {
        "thread": preview.threads,
        "message": [_change(message) for message in preview.messages],
        "fact": [fact.text for fact in preview.facts],
        "preference": preview.preferences,
        "summary of": preview.summaries,
    }
    for kind, lines in kinds.items():
        for line in lines[:_MOST_LISTED]:
            show(f"  {kind:<11}{one_line(line, 180)}")
        if len(lines) > _MOST_LISTED:
            show(f"  {'':<11}and {len(lines) - _MOST_LISTED:,} more")


def _change(message: ErasedMessage) -> str:
    if message.remainder is None:
        return f"{message.thread_id}: {message.text}"
    start = max(message.remainder.find(FORGOTTEN) - 25, 0)
    before, after = (one_line("…" * bool(start) + text[start:], 70) for text in (message.text, message.remainder))
    return f"{message.thread_id}: {before}  →  {after}"
