"""`turnkeep migrate`."""

import argparse
import sys

_SHOWN = {
    "users": "Users",
    "threads": "Threads",
    "messages": "Messages",
    "statements": "Stated facts",
    "vectors": "Vectors",
    "store": "Store items",
    "checkpoints": "Checkpoints",
}


def run_migrate(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from turnkeep.transfer.migrate import migrate

    with tqdm(desc="Migrating", unit=" rows", unit_scale=True, leave=False, disable=not sys.stderr.isatty()) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        counts = migrate(str(args.source), str(args.destination), progress)
    print(f"Copied {sum(counts.values()):,} rows. All {len(counts)} tables have the same count on both sides.")
    for table, name in _SHOWN.items():
        print(f"  {name:<13}{counts[table]:>12,}")
    print("Set TURNKEEP_DB to the new URL. The SQLite file is still there, and forgetting no longer reaches it.")
