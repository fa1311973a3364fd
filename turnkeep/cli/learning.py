"""Has a model read a user's messages for facts: their old history on request, and a chat's own before it exits."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from turnkeep.cli.options import db_option, open_memory, services_of, space_option, user_option, yes_option
from turnkeep.cli.terminal import agrees, complain, counted, line_reader, note, progress_bar, show
from turnkeep.errors import ModelError, UsageError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from turnkeep.memory import Memory


@click.command()
@user_option
@db_option
@space_option
@yes_option
def learn(user: str, db: str | None, space: str | None, yes: bool) -> int:
    """Have the model read old messages for facts, after an estimate."""
    return 0 if learn_after_asking(configured_model(), db, user, [space or ""], yes=yes) else 1


def configured_model() -> BaseChatModel:
    from turnkeep.models.chat import model_from_env

    if not (model := model_from_env()):
        raise UsageError("no model is set to read with: set OPENAI_API_KEY, or OPENAI_BASE_URL and MODEL_NAME")
    return model


def require_consent(yes: bool) -> None:
    """Refuse to go on if nobody has agreed, and nobody can be asked."""
    if not (yes or sys.stdin.isatty()):
        raise UsageError("there is no terminal to ask on: give --yes to send the messages to the model")


def learn_after_asking(
    model: BaseChatModel,
    db: str | None,
    user_id: str,
    spaces: Sequence[str],
    *,
    yes: bool,
    say: Callable[[str], None] = show,
) -> bool:
    """Show the estimate, ask, and have the model read what none has read. Returns False if the user declined."""
    from turnkeep.models.failures import explain

    memory = open_memory(db, memory_model=model)
    services = services_of(memory)
    costs = [memory.learn(user_id, space=space, dry_run=True) for space in spaces]
    if not (total := sum(cost.messages for cost in costs)):
        say(f"Nothing to read: {user_id} has no unread messages.")
        return True
    requests, tokens = sum(cost.requests for cost in costs), sum(cost.tokens for cost in costs)
    say(f"To read: {counted(total, 'message')} of {user_id}, with the replies in brief.")
    say(f"That is about {counted(requests, 'request')} and {counted(tokens, 'token')}, and the answers come on top.")
    say(f"The text goes to {destination(model)}.")
    require_consent(yes)
    if not (yes or agrees(line_reader(), "Send it?")):
        say("Nothing was sent.")
        return False

    partitions = _partitions(memory, user_id, spaces)

    def unread() -> int:
        return sum(len(services.learner.queue.unread(partition)) for partition in partitions)

    try:
        with progress_bar("Reading", " messages") as progress:
            progress(0, total)
            for partition in partitions:
                services.extraction.read_all(partition)
                services.backlog.finish(  # waking the backlog would send the model other users' messages too
                    services.extraction, partition, after_step=lambda: progress(max(total - unread(), 0), total)
                )
    except Exception as error:
        left = f"{unread():,} of {counted(total, 'message')}"
        raise ModelError(f"reading stopped with {left} left, for `turnkeep learn` to go on: {explain(error)}") from None
    if skipped := unread():
        raise ModelError(f"{skipped:,} of {counted(total, 'message')} could not be read: `turnkeep learn` tries again")
    known = sum(len(memory.facts(user_id, space=space)) for space in spaces)
    say(f"Read {counted(total, 'message')}. `turnkeep facts` lists the {counted(known, 'current fact')}.")
    return True


def finish_reading(memory: Memory, user_id: str) -> None:
    """Have the model of this process's turns read the messages that they queued. A failure loses none."""
    from turnkeep.models.failures import explain

    services = services_of(memory)
    try:
        for partition in _partitions(memory, user_id, services.reader.spaces(user_id)):
            if sys.stderr.isatty() and services.extraction.waiting(partition):
                note("Reading the last messages for facts. Ctrl-C leaves them for later.")
            services.backlog.finish(services.extraction, partition, tries=1)
    except Exception as error:
        complain(f"the last messages are left for the next chat or `turnkeep learn` to read: {explain(error)}")


def _partitions(memory: Memory, user_id: str, spaces: Sequence[str]) -> list[int]:
    return [key for space in spaces if (key := services_of(memory).catalog.partition(user_id, space))]


def destination(model: BaseChatModel) -> str:
    from turnkeep.models.chat import name_of

    url = urlsplit(str(model.root_client.base_url))  # type: ignore[attr-defined]
    return f"{name_of(model)} at {url.netloc.rpartition('@')[2]}"  # without any password
