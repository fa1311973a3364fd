"""`turnkeep import` and `turnkeep export`."""

import argparse
import dataclasses
import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from turnkeep.errors import StorageError, UsageError
from turnkeep.text import printable

if TYPE_CHECKING:
    from turnkeep.memory import Memory
    from turnkeep.results import ImportReport


def run_import(args: argparse.Namespace, memory: "Memory") -> None:
    from tqdm import tqdm

    from turnkeep.transfer.importing import import_file

    with tqdm(desc="Importing", unit="B", unit_scale=True, leave=False, disable=not sys.stderr.isatty()) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        report = import_file(memory.parts, args.user, Path(args.file), progress=progress)
    print(json.dumps(dataclasses.asdict(report)) if args.json else printable(_described(report)))


def run_export(args: argparse.Namespace, memory: "Memory") -> None:
    from turnkeep.stores.keyvalue import items_under, user_namespace
    from turnkeep.transfer.export import export_to_file, export_user

    parts = memory.parts
    # A mistyped id must not replace a good export with an empty one.
    if parts.threads.owner(args.user) is None and not any(items_under(parts.store, user_namespace(args.user))):
        raise UsageError(f"{parts.db.label} has nothing of the user {args.user!r}: check --user and --db")
    if args.output is not None and str(args.output) != "-":
        export_to_file(parts, args.user, Path(args.output))
        return
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    try:
        export_user(parts, args.user, sys.stdout)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(f"cannot write the export: {error.strerror}; send it somewhere with room") from error


def _described(report: "ImportReport") -> str:
    lines = [
        f"Imported {_counted(report.added, 'message')} into {_counted(report.threads, 'thread')} ({report.format})."
    ]
    if report.already_there:
        lines.append(f"Already there: {_counted(report.already_there, 'message')}.")
    if report.skipped:
        lines += ["Skipped:", *(f"{count:>8,}  {reason}" for reason, count in report.skipped.items())]
    if report.added:
        lines.append("Keyword recall finds them now. Embedding, if it is on, catches up whenever turnkeep is running.")
    return "\n".join(lines)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
