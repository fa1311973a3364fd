"""The commands for whoever runs a server: users, spaces, stats and work."""

from __future__ import annotations

import signal
import sys
import time
from dataclasses import asdict

import click

from turnkeep.cli.learning import destination
from turnkeep.cli.options import db_option, json_option, open_memory, services_of, user_option
from turnkeep.cli.terminal import counted, minute, note, one_line, show, show_json
from turnkeep.errors import ModelError
from turnkeep.limits import DEFAULT_WORKERS


@click.command()
@db_option
@json_option
@click.option("--limit", default=100, metavar="N", help="Default: 100.")
@click.option("--before", metavar="USER", help="For the next page: the last user of this one.")
def users(db: str | None, as_json: bool, limit: int, before: str | None) -> None:
    """List the users, most recently active first."""
    listed = open_memory(db).users(limit=limit, before=before)
    if as_json:
        show_json([asdict(user) for user in listed])
    else:
        show("\n".join(f"{minute(user.updated_at)}  {one_line(user.id, 512)}" for user in listed) or "No users.")
    if len(listed) == limit:
        note("There may be more: give the last user as --before, or raise --limit.")


@click.command()
@user_option
@db_option
@json_option
def spaces(user: str, db: str | None, as_json: bool) -> None:
    """List a user's spaces."""
    names = open_memory(db).spaces(user)
    if as_json:
        show_json(names)
    else:
        show("\n".join(one_line(name, 512) for name in names) or f"{user} has only the default space.")


@click.command()
@click.option("--user", help="Count for this user alone. Default: everyone.")
@db_option
@json_option
def stats(user: str | None, db: str | None, as_json: bool) -> None:
    """Count threads, messages, facts, bytes and the backlog."""
    counts = asdict(open_memory(db, embeds=True).stats(user))
    if as_json:
        show_json(counts)
    else:
        show("\n".join(f"{name.replace('_', ' '):<10}{count:>15,}" for name, count in counts.items()))


@click.command()
@db_option
@click.option("--once", is_flag=True, help="Do what is waiting, and exit.")
@click.option("--retry", is_flag=True, help="Try again what was set aside.")
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    default=DEFAULT_WORKERS,
    metavar="N",
    help=f"The most requests at once to each model. Default: {DEFAULT_WORKERS}.",
)
def work(db: str | None, once: bool, retry: bool, workers: int) -> None:
    """Do the backlog, until stopped: read messages for facts, index and embed."""
    from turnkeep.backlog import CONSTANT
    from turnkeep.models.chat import model_from_env

    model = model_from_env()
    memory = open_memory(db, embeds=True, memory_model=model, workers=workers)
    services = services_of(memory)
    note(
        f"Messages are read by {destination(model)}." if model else "No model is set, so no message is read for facts."
    )
    if retry:
        services.health.retry_set_aside()
    if once:
        is_done, left = memory.flush(), memory.stats()
        if not is_done:
            raise ModelError(f"a model keeps failing, so the backlog still has {counted(left.backlog, 'item')}")
        show(f"Done. Backlog: {left.backlog:,}. Set aside: {left.set_aside:,}.")
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that its leases are given up
    services.backlog.sweep = CONSTANT
    services.backlog.wake()
    note("Working. Ctrl-C stops.")
    while True:
        time.sleep(3600)
