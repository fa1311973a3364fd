"""The `turnkeep` command. Nothing heavy is imported until a command needs it."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from turnkeep.cli.arguments import parser
from turnkeep.errors import TurnkeepError, UsageError
from turnkeep.text import printable

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    args = parser().parse_args(argv)
    log = logging.getLogger("turnkeep")
    log.addHandler(warnings := _Warnings())
    try:
        return _run(args) or 0
    except TurnkeepError as error:
        complain(str(error))
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    finally:
        log.removeHandler(warnings)


def complain(message: str) -> None:
    print(f"turnkeep: {printable(' '.join(message.split()))}", file=sys.stderr)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())


def _run(args: argparse.Namespace) -> int | None:
    module, name = args.run.split(":")
    run: Callable[..., int | None] = getattr(import_module(f"turnkeep.cli.{module}"), name)
    if not args.opens:
        return run(args)
    from turnkeep.memory import Memory

    args.user = _login_name() if args.user is None else args.user
    if args.opens == "existing":
        require_existing(args.db)
    with Memory(args.db, embeddings=... if args.embeds else None) as memory:
        status = run(args, memory)
    sys.stdout.flush()
    return status


def require_existing(database: str | None) -> None:
    """A mistyped path should not make an empty database."""
    if database and "://" not in database and not os.path.exists(os.path.expanduser(database)):
        raise UsageError(f"there is no database at {database}: check --db")


def _login_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (OSError, KeyError):
        raise UsageError("your login name is unknown: give --user") from None
