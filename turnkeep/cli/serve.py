"""`turnkeep serve`: memory over HTTP."""

import ipaddress
import logging
import secrets
import sys
from typing import Any

import click

from turnkeep.cli.chat import chosen_models, model_options
from turnkeep.cli.options import db_option, open_memory, services_of
from turnkeep.cli.terminal import note
from turnkeep.errors import TurnkeepError
from turnkeep.settings import Settings


@click.command()
@click.option("--host", default="127.0.0.1", help="Default: 127.0.0.1, which only this machine can reach.")
@click.option("--port", default=8765, help="Default: 8765. With 0, any free port.")
@db_option
@model_options
def serve(host: str, port: int, db: str | None, **model_flags: Any) -> None:
    """Serve memory over HTTP, in OpenAI's protocol. The key is TURNKEEP_API_KEY."""
    from turnkeep.server import create_app
    from turnkeep.server.running import listen, origin_of, run

    logging.getLogger("turnkeep").addFilter(_without_users_text)
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it quotes a damaged file's bytes
    set_key = Settings.load().server_key
    key = set_key or f"tk-{secrets.token_urlsafe(32)}"
    with listen(port, host) as listener:
        model, name, policy, memory_model = chosen_models(**model_flags)
        memory = open_memory(db, creates=True, embeds=True, memory_model=memory_model)
        app = create_app(memory, model, api_key=key, policy=policy, memory_model=memory_model)
        services_of(memory).backlog.wake(None)
        note(f"turnkeep · {name or 'no model'} · Ctrl-C stops")
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            note("Other machines can reach this server, and its traffic is not encrypted: put it behind HTTPS.")
        if not set_key:
            note("No TURNKEEP_API_KEY is set, so the key below lasts until the server stops.")
        print(f"{origin_of(listener)}/v1", *[f"TURNKEEP_API_KEY={key}"] * (not set_key), sep="\n", flush=True)
        run(app, listener)


def _without_users_text(record: logging.LogRecord) -> bool:
    """Keep out of a server's log the names of users' files, and a provider's own words, which may quote a request."""
    from turnkeep.attachments.reading import with_files_read
    from turnkeep.models.failures import explain
    from turnkeep.server.errors import kind_of

    if isinstance(error := sys.exception(), Exception) and not isinstance(error, TurnkeepError):
        record.msg, record.args = record.getMessage().replace(explain(error), kind_of(error)), ()
    return record.funcName != with_files_read.__name__
