"""The `turnkeep` command. Its modules import LangGraph only once a command runs, so that `--help` is instant."""

import io
import logging
import os
import sys
from collections.abc import Sequence

import click

from turnkeep.cli.chat import chat, mcp, ui
from turnkeep.cli.doctor import doctor
from turnkeep.cli.hooks import hook, hooks, import_projects
from turnkeep.cli.learning import learn
from turnkeep.cli.memories import facts, forget, history, prefs, profile, search, threads
from turnkeep.cli.operating import spaces, stats, users, work
from turnkeep.cli.serve import serve
from turnkeep.cli.terminal import complain
from turnkeep.cli.transfer import backup, export, import_, migrate
from turnkeep.errors import TurnkeepError

INTERRUPTED = 130


@click.group(
    "turnkeep",
    commands=[
        *(chat, ui, serve, mcp),
        *(hooks, hook, import_projects),
        *(search, threads, history, profile, facts, prefs, learn, forget),
        *(import_, export, doctor, backup, migrate),
        *(users, spaces, stats, work),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    no_args_is_help=False,
)
@click.version_option(package_name="turnkeep", message="%(prog)s %(version)s")
def commands() -> None:
    """Conversation memory for LangGraph agents."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Any failure is one line on standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    log = logging.getLogger("turnkeep")
    log.addHandler(warnings := _Warnings())
    try:
        with commands.make_context("turnkeep", list(sys.argv[1:] if argv is None else argv)) as context:
            status: int = commands.invoke(context) or 0
        sys.stdout.flush()
        return status
    except click.exceptions.Exit as done:  # after --help or --version
        return done.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "turnkeep"
        complain(f"{error.format_message().rstrip('.')}; see `{command} --help`")
        return error.exit_code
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


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())
