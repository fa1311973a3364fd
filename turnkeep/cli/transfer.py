"""The commands that move data: import, export, backup and migrate."""

import dataclasses
import json
import sys
from pathlib import Path

import click

from turnkeep.cli.doctor import finish_embedding
from turnkeep.cli.learning import configured_model, learn_after_asking, require_consent
from turnkeep.cli.options import (
    db_option,
    json_option,
    open_memory,
    require_existing,
    services_of,
    space_option,
    user_option,
    yes_option,
)
from turnkeep.cli.terminal import complain, counted, note, progress_bar, show
from turnkeep.errors import TurnkeepError, UsageError
from turnkeep.results import ImportReport
from turnkeep.settings import Settings

_OWNERS = "--user takes those that name nobody; for those that name several, give user_of to import_checkpoints."
_FILES_SHOWN = 20
_TABLES_SHOWN = {
    "users": "Users",
    "threads": "Threads",
    "messages": "Messages",
    "statements": "Stated facts",
    "vectors": "Vectors",
    "store": "Store items",
    "checkpoints": "Checkpoints",
}


@click.command("import")
@user_option
@space_option
@db_option
@json_option
@click.argument("file")
@click.option("--encoding", help="The file's encoding, such as gbk or cp1252. Default: detected.")
@click.option("--no-embed", is_flag=True, help="Leave the embedding to a later chat or `turnkeep doctor --embed`.")
@click.option("--learn", is_flag=True, help="Then have the model read this user's unread messages, after an estimate.")
@yes_option
def import_(
    user: str,
    space: str | None,
    db: str | None,
    as_json: bool,
    file: str,
    encoding: str | None,
    no_embed: bool,
    learn: bool,
    yes: bool,
) -> None:
    """Import chats from a file or a folder, or restore an export.

    The threads in a LangGraph SqliteSaver's file go to the users that they name. --user takes those that name nobody.
    """
    from turnkeep.transfer.readers.files import is_sqlite

    if model := configured_model() if learn else None:
        require_consent(yes)
    if is_sqlite(path := Path(file).expanduser()):
        if space:
            raise UsageError("a checkpointer's threads keep their own spaces: leave out --space")
        report = _import_saver_file(path, user, db)
    else:
        with progress_bar("Importing", "B") as progress:
            report = open_memory(db, creates=True).import_file(
                user, file, space=space, progress=progress, encoding=encoding
            )
    show(json.dumps(dataclasses.asdict(report)) if as_json else _described(report))
    if model:
        memory = open_memory(db)
        memory.flush()  # a long thread's quotations are taken late, and must not follow the model's reading
        spaces = services_of(memory).reader.spaces(user)
        learn_after_asking(model, db, user, spaces, yes=yes, say=note if as_json else show)
    if not no_embed:
        try:
            finish_embedding(open_memory(db, embeds=True))
        except TurnkeepError as error:  # the import itself has succeeded
            complain(str(error))


@click.command()
@user_option
@db_option
@click.option("-o", "--output", default="-", metavar="FILE", help="Default: standard output.")
def export(user: str, db: str | None, output: str) -> None:
    """Write all of a user's data as JSON Lines."""
    memory = open_memory(db)
    services_of(memory).exporter.check_user(user)
    memory.export(user, getattr(sys.stdout, "buffer", sys.stdout) if output == "-" else output)


@click.command()
@db_option
@click.argument("destination")
def backup(db: str | None, destination: str) -> None:
    """Copy the database, even while it is in use."""
    from turnkeep.transfer.databases import back_up

    source, copy = db or Settings.load().database, Path(destination).expanduser()
    require_existing(source)
    back_up(source, copy)
    show(f"Copied {source} to {copy} ({copy.stat().st_size / 1e6:,.1f} MB).")


@click.command()
@click.argument("source")
@click.argument("destination")
def migrate(source: str, destination: str) -> None:
    """Copy everything from SQLite to PostgreSQL."""
    from turnkeep.transfer import databases

    with progress_bar("Migrating", " rows") as progress:
        counts = databases.migrate(source, destination, progress)
    show(f"Copied {sum(counts.values()):,} rows. All {len(counts)} tables have the same count on both sides.")
    for table, name in _TABLES_SHOWN.items():
        show(f"  {name:<13}{counts[table]:>12,}")
    show("Set TURNKEEP_DB to the new URL. The SQLite file is still there, and forgetting no longer reaches it.")


def _import_saver_file(path: Path, user: str, db: str | None) -> ImportReport:
    from turnkeep.transfer.databases import open_saver_file

    is_given = click.get_current_context().get_parameter_source("user") is click.core.ParameterSource.COMMANDLINE
    with open_saver_file(path) as saver:
        importer = services_of(open_memory(db, creates=True)).importer
        report = importer.import_checkpoints(saver, None, otherwise=user if is_given else None)
    if report.unowned and not (report.added or report.already_there):
        raise UsageError(f"no thread in {path} names one user. {_OWNERS} Nothing was imported.")
    return report


def _described(report: ImportReport) -> str:
    stored = f"{counted(report.added - report.notes, 'message')} into {counted(report.threads, 'thread')}"
    notes = f", and {counted(report.notes, 'note')}" if report.notes else ""
    lines = [f"Imported {stored}{notes} ({report.format})."]
    if report.encoding not in (None, "utf-8"):
        lines.append(f"Read as {report.encoding}. If the text looks wrong, forget those threads and give --encoding.")
    if report.already_there:
        lines.append(
            f"Already there: {counted(report.already_there, 'note' if report.format == 'mcp-memory' else 'message')}."
        )
    for heading, counts in {"Skipped:": report.skipped, "Left out of the messages:": report.trimmed}.items():
        if counts:
            lines += [heading, *(f"{count:>8,}  {reason}" for reason, count in counts.items())]
    if report.unread:
        lines.append(f"Not read: {counted(len(report.unread), 'file')}.")
        # Those that were tried come last, and tell most.
        lines += [f"  {name}: {cause}" for name, cause in list(report.unread.items())[-_FILES_SHOWN:]]
        if len(report.unread) > _FILES_SHOWN:
            lines.append("  --json lists them all.")
    if report.unowned:
        names = ", ".join(report.unowned[:10]) + (", …" if len(report.unowned) > 10 else "")
        lines.append(f"Left out for want of one owner: {names}. {_OWNERS}")
    if report.added:
        lines.append("Keyword recall finds them now. Embedding, if it is on, catches up whenever turnkeep is running.")
    return "\n".join(lines)
