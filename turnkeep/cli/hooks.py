"""The commands for Claude Code: its settings, the hook that they run, and the import of its earlier sessions."""

from __future__ import annotations

import json
import os
import shlex
import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

import click

from turnkeep.cli.learning import configured_model, learn_after_asking, require_consent
from turnkeep.cli.options import db_option, open_memory, user_option, yes_option
from turnkeep.cli.terminal import complain, counted, note, one_line, progress_bar, show, show_json
from turnkeep.errors import TurnkeepError, UsageError
from turnkeep.hooks.projects import current_space, first_folder, project_of, space_of
from turnkeep.limits import checked_id
from turnkeep.settings import Settings, settings_file

if TYPE_CHECKING:
    from turnkeep.memory import Memory
    from turnkeep.results import ImportReport

_EVENTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    # A resumed session still has the text that it started with.
    "SessionStart": ({"matcher": "startup|clear|compact"}, {"timeout": 10}),
    "Stop": ({}, {"async": True}),
    # Stop may fire before the last reply is written, and does not fire after an interruption.
    "SessionEnd": ({}, {"timeout": 30}),
}
_SETTINGS = ("OPENAI_", "MODEL_NAME", "EMBEDDING_", "TURNKEEP_", "LANGSMITH_", "LANGCHAIN_")

env_file_option = click.option(
    "--env-file", metavar="FILE", help="A file of settings that names a model to read for decisions. Default: no model."
)


@click.command()
@user_option
@db_option
@env_file_option
@click.option("--preview", is_flag=True, help="Print instead the text that a session in this folder would start with.")
def hooks(user: str, db: str | None, env_file: str | None, preview: bool) -> None:
    """Print the settings that give Claude Code a memory. Nothing is written."""
    if env_file:
        db = db or os.environ.get("TURNKEEP_DB")  # naming a model must not change the database
        _use_only(env_file)
    if preview:
        _preview(open_memory(db), user)
        return
    flags = [f"--user={checked_id(user, 'user')}", *_database_flag(db, env_file)]
    if env_file:
        _say_where_text_goes(env_file)
        flags.append(f"--env-file={Path(env_file).expanduser().resolve()}")
    # With -P, a project's own modules cannot stand in for ours.
    program = [sys.executable, "-P", "-m", "turnkeep"]
    # Status 2 would keep the agent from stopping, and a release without this command gives it.
    handler = {"type": "command", "command": f"{shlex.join([*program, 'hook', *flags])} || exit 1"}
    show_json({"hooks": {name: [{**when, "hooks": [handler | how]}] for name, (when, how) in _EVENTS.items()}})
    note("Add that to ~/.claude/settings.json. To let the agent search its memory and save notes too, run:")
    note(f"claude mcp add --scope user turnkeep -- {shlex.join([*program, 'mcp', '--project', *flags])}")


class _NeverBlocking(click.Command):
    """A command whose usage errors give status 1. Claude Code takes 2 as an order to go on working."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise UsageError(f"{error.format_message().rstrip('.')}; run `turnkeep hooks` for new settings") from None


@click.command(cls=_NeverBlocking, hidden=True)
@user_option
@db_option
@env_file_option
def hook(user: str, db: str | None, env_file: str | None) -> None:
    """Handle the event that Claude Code writes to standard input. `turnkeep hooks` prints the settings."""
    _use_only(env_file)
    event = _read_event()
    name, transcript = event["hook_event_name"], Path(str(event.get("transcript_path"))).expanduser()
    space = current_space(project_of(transcript, event["cwd"]))
    if name == "SessionStart":
        is_new = event.get("source") != "compact"  # or else the agent has its own account of the work
        if text := _start_text(open_memory(db, creates=True), user, space, with_last_session=is_new):
            print(json.dumps({"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}))
    elif transcript.is_file() and transcript.stat().st_size:  # a session in which nothing was said has none
        with open_memory(db, creates=True) as memory:  # closed now, or its backlog would compete with the model
            memory.import_file(user, transcript, space=space)
        if env_file and name == "Stop":  # the only event that nobody waits for
            _read_for_decisions(db, user, space)


@click.command("import-projects")
@user_option
@db_option
@click.argument("folder", required=False)
@click.option("--learn", is_flag=True, help="Then have the model read the unread messages, after an estimate.")
@yes_option
def import_projects(user: str, db: str | None, folder: str | None, learn: bool, yes: bool) -> int:
    """Import Claude Code's sessions, each into its project's space.

    FOLDER is ~/.claude/projects unless you give another, or one project's folder in it.
    """
    if model := configured_model() if learn else None:
        require_consent(yes)
    root = Path(folder or Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", "projects")).expanduser()
    # Deeper files are those of subagents, which the user never spoke to.
    if not (transcripts := sorted(list(root.glob("*.jsonl")) or root.glob("*/*.jsonl"), key=os.path.getmtime)):
        raise UsageError(f"there are no transcripts in {root}: give the folder that Claude Code keeps its projects in")
    memory, failures = open_memory(db, creates=True), 0
    reports: dict[str, list[ImportReport]] = defaultdict(list)
    with progress_bar("Importing", " sessions") as progress:
        for done, transcript in enumerate(transcripts):
            progress(done, len(transcripts))
            try:
                if began_in := first_folder(transcript):
                    space = space_of(project_of(transcript, began_in))
                    report = memory.import_file(user, transcript, space=space)
                    reports[space].append(report)
            except (TurnkeepError, OSError) as error:
                complain(str(error))
                failures += 1
    for space, each in sorted(reports.items()):
        added, known = sum(it.added for it in each), sum(it.already_there for it in each)
        skipped = sum(sum(it.skipped.values()) for it in each)
        show(f"{space}: {counted(added, 'new message')}, {known:,} already there, {skipped:,} other records skipped")
    if unplaced := len(transcripts) - failures - sum(map(len, reports.values())):
        show(f"Left out: {counted(unplaced, 'file')} in which no record names a project's folder.")
    if model:
        learn_after_asking(model, db, user, list(reports), yes=yes)
    return 1 if failures else 0


def _preview(memory: Memory, user_id: str) -> None:
    """Show the start text of this folder, or else of the nearest project above it."""
    here, known = current_space(), memory.spaces(user_id)
    space = next((each for each in (here, *map(space_of, map(str, Path.cwd().parents))) if each in known), here)
    if space != here:
        note(f"This folder has no memory of its own. A session started in {one_line(space, 400)} gets this:")
    show(_start_text(memory, user_id, space) or "Nothing is remembered for this folder.")


def _use_only(env_file: str | None) -> None:
    """Take settings from this file alone. A project's `.env` and variables could send its sessions to any server."""
    click.get_current_context().with_resource(settings_file(env_file))
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"  # pymilvus loads one on import
    for name in [name for name in os.environ if env_file and name.startswith(_SETTINGS)]:
        del os.environ[name]


def _say_where_text_goes(env_file: str) -> None:
    from turnkeep.models.chat import model_from_env, name_of

    model = model_from_env()
    note(f"{name_of(model)} will read your messages for decisions." if model else f"{env_file} names no model.")


def _database_flag(db: str | None, env_file: str | None) -> list[str]:
    """The flag that names this database from any folder, unless the file of settings does."""
    configured = Settings.load().database
    if "://" not in (database := db or configured):
        if database == ":memory:":
            raise UsageError("each hook is a process of its own, so the database cannot be :memory:")
        return [f"--db={Path(database).expanduser().resolve()}"]
    if env_file and database == configured:
        return []
    if urlsplit(database).password or "password" in parse_qs(urlsplit(database).query):
        raise UsageError(
            "the settings would show the database's password: set TURNKEEP_DB in a file, and give --env-file"
        )
    return [f"--db={database}"]


def _read_event() -> dict[str, Any]:
    try:
        event = None if sys.stdin.isatty() else json.loads(sys.stdin.buffer.read())
    except ValueError:
        event = None
    fields = ("hook_event_name", "cwd")
    if not (isinstance(event, dict) and all(isinstance(event.get(field), str) for field in fields)):
        raise UsageError("this command reads an event from Claude Code: `turnkeep hooks` prints the settings for that")
    if event["hook_event_name"] not in _EVENTS:
        raise UsageError(f"{event['hook_event_name']!r:.40} is not handled: use this hook for {', '.join(_EVENTS)}")
    return event


def _start_text(memory: Memory, user_id: str, space: str, *, with_last_session: bool = True) -> str:
    from turnkeep.hooks.briefing import briefing

    return briefing(memory, user_id, space, with_last_session=with_last_session)


def _read_for_decisions(db: str | None, user_id: str, space: str) -> None:
    from turnkeep.hooks.decisions import read_recent
    from turnkeep.models.chat import model_from_env

    if model := model_from_env():
        read_recent(open_memory(db, memory_model=model), user_id, space)
