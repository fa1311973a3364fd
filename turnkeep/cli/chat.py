"""`turnkeep chat` and `turnkeep ui`: the commands that run an agent."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from turnkeep.cli.learning import finish_reading
from turnkeep.cli.options import db_option, open_memory, services_of, space_option, user_option
from turnkeep.cli.terminal import line_reader, note
from turnkeep.settings import settings_file

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from turnkeep.graph.compiled import MemoryGraph
    from turnkeep.memory import Memory
    from turnkeep.policy import Policy

F = TypeVar("F", bound=Callable[..., Any])


def model_options(command: F) -> F:
    budget = click.option("--max-prompt-tokens", type=int, metavar="N", help="Each request's budget. Default: 8000.")
    local = click.option(
        "--local", is_flag=False, flag_value="", metavar="[MODEL]", help="Run a GGUF file or hub model in this process."
    )
    memory_by = click.option(
        "--memory-by",
        type=click.Choice(["model", "rules"]),
        help="What writes summaries and facts. Default: the model, or rules with --local.",
    )
    return budget(local(memory_by(command)))


@click.command()
@user_option
@db_option
@click.option("--thread", help="The thread to begin or resume. Default: a new one.")
@click.option("-c", "--continue", "latest", is_flag=True, help="Resume your latest thread.")
@model_options
@space_option
@click.option("--private", is_flag=True, help="Begin threads that neither use your other memory nor add to it.")
def chat(
    user: str, db: str | None, thread: str | None, latest: bool, space: str | None, private: bool, **model_flags: Any
) -> int:
    """Talk, with memory. Piped input is one message a line."""
    from turnkeep.cli.repl import Chat

    if latest and thread is not None:
        raise click.UsageError("give --thread or --continue, not both")
    memory = open_memory(db, creates=True, embeds=True)
    if latest:
        thread = next((each.id for each in memory.threads(user, limit=1, space=space)), None)
    graph, model_name = _build_agent(memory, **model_flags)
    session = Chat(memory, graph, user, line_reader(), space=space, private=private)
    if session.is_watched:
        note(f"turnkeep · {user} · {model_name or 'no model'} · /help lists the commands")
    session.open(thread)
    status = session.run()
    finish_reading(memory, user)
    return status


@click.command()
@user_option
@db_option
@click.option("--port", default=0, help="Default: any free port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@model_options
def ui(user: str, db: str | None, port: int, no_browser: bool, **model_flags: Any) -> None:
    """Open the memory inspector in a browser."""
    from turnkeep.server.running import listen  # first, since it names the extra if that is missing

    # isort: split
    from turnkeep.inspector.server import Inspector

    with listen(port) as listener:
        memory = open_memory(db, creates=True, embeds=True)
        model, _, policy, memory_model = chosen_models(**model_flags)
        inspector = Inspector(memory, user, listener, model=model, policy=policy, memory_model=memory_model)
        services_of(memory).backlog.wake(None)
        inspector.serve(open_browser=not no_browser)
    finish_reading(memory, user)


@click.command()
@user_option
@space_option
@db_option
@click.option("--env-file", metavar="FILE", help="A file of settings. The current folder's .env is not read.")
@click.option("--project", is_flag=True, help="Use the open project's space, as `turnkeep hooks` does.")
def mcp(user: str, space: str | None, db: str | None, env_file: str | None, project: bool) -> None:
    """Serve the memory tools over MCP, on standard input and output."""
    if project and space is not None:
        raise click.UsageError("give --space or --project, not both")
    # A client starts this in whatever project is open, whose .env could name any server to send the archive to.
    click.get_current_context().with_resource(settings_file(env_file))
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"  # pymilvus loads one on import

    from turnkeep.hooks.projects import current_space
    from turnkeep.mcp import build_server
    from turnkeep.tools import Toolbox

    space = current_space() if project else space
    memory = open_memory(db, creates=True, embeds=True)
    services = services_of(memory)
    services.backlog.wake(services.catalog.partition(user, space))  # refuses a bad user or space before a client waits
    build_server(Toolbox(memory, user, space)).run()


class Models(NamedTuple):
    model: BaseChatModel | None
    name: str | None
    policy: Policy
    memory_model: BaseChatModel | None


def chosen_models(max_prompt_tokens: int | None, local: str | None, memory_by: str | None) -> Models:
    """The models and the policy that the flags and the environment ask for."""
    from turnkeep.models.chat import model_from_env, name_of, policy_from_env
    from turnkeep.policy import Policy

    model: BaseChatModel | None
    if local is None:
        model, policy = model_from_env(), policy_from_env()
        name = name_of(model) if model else None
    else:
        from turnkeep.models.local_chat import local_model

        running = click.get_current_context().with_resource(local_model(local or None))
        model, name = running.chat, running.name
        policy = Policy(max_prompt_tokens=running.max_prompt_tokens, token_counter=running.count)
    if max_prompt_tokens is not None:
        policy = replace(policy, max_prompt_tokens=max_prompt_tokens)
    by_model = memory_by == "model" if memory_by else local is None  # small models invent facts
    return Models(model, name, policy, model if by_model else None)


def _build_agent(memory: Memory, **model_flags: Any) -> tuple[MemoryGraph, str | None]:
    """Build the graph that the flags and the environment ask for. Returns its model's name too, if it has one."""
    from turnkeep.graph.build import build_graph

    model, name, policy, memory_model = chosen_models(**model_flags)
    graph = build_graph(model, memory, policy=policy, memory_model=memory_model)
    services_of(memory).backlog.wake(None)
    return graph, name
