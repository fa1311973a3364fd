"""`turnkeep doctor`: each check prints one line, and a failed one names the cure."""

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import click

from turnkeep.cli.options import db_option, open_memory, services_of
from turnkeep.cli.terminal import progress_bar, show
from turnkeep.errors import ModelError
from turnkeep.settings import Settings

if TYPE_CHECKING:
    from turnkeep.memory import Memory


@click.command()
@db_option
@click.option("--rebuild", is_flag=True, help="Rebuild the keyword and vector indexes.")
@click.option("--embed", is_flag=True, help="Embed the passages that have no vector yet.")
def doctor(db: str | None, rebuild: bool, embed: bool) -> int:
    """Check the settings, the model, the database and the backlog."""
    memory = cache(lambda: open_memory(db, embeds=True))  # opened inside a check, which reports a failure to open
    passed = [_check("settings", _settings), _check("model", _model), _check("embeddings", _embeddings)]
    passed.append(is_sound := _check("database", lambda: services_of(memory()).health.check_database()))
    if is_sound and (caution := services_of(memory()).health.caution()):
        show(f"note    {'database':<11} {caution}")
    if is_sound and rebuild:
        passed.append(_check("rebuild", lambda: _rebuild(memory())))
    if is_sound and embed:
        passed.append(_check("embed", lambda: finish_embedding(memory())))
    if is_sound:
        passed.append(_check("index", services_of(memory()).health.check_index))
        passed.append(_check("backlog", services_of(memory()).health.check_backlog))
    return 0 if all(passed) else 1


def finish_embedding(memory: "Memory") -> str:
    """Embed what is owed. What an interruption or a failure leaves stays owed."""
    _flush(memory)
    if (job := services_of(memory).recaller.job) and (owed := job.owed()):
        raise ModelError(f"passages left to embed: {owed:,}; keywords find them, and `turnkeep doctor --embed` goes on")
    return "every passage has its vector"


def _flush(memory: "Memory") -> bool:
    """Work off the backlog, with a bar for the embedding."""
    if not (job := services_of(memory).recaller.job):
        return memory.flush()
    with progress_bar("Embedding", " passages") as progress:
        progress(0, total := job.owed())
        return services_of(memory).backlog.flush(lambda: progress(min(job.finished, total), total))


def _check(name: str, check: Callable[[], str]) -> bool:
    from turnkeep.models.failures import explain

    try:
        show(f"ok      {name:<11} {check()}")
    except Exception as error:
        show(f"FAILED  {name:<11} {explain(error)}")
        return False
    return True


def _settings() -> str:
    from turnkeep.models.chat import policy_from_env

    source = "the environment and .env" if os.path.isfile(".env") else "the environment; there is no .env here"
    return f"a budget of {policy_from_env().max_prompt_tokens:,} tokens; read from {source}"


def _model() -> str:
    from turnkeep.models.chat import model_from_env, name_of

    if not (model := model_from_env()):
        return "none is set, so replies quote from memory; set OPENAI_API_KEY for answers"
    model.invoke("Reply with one word: ready")
    return f"{name_of(model)} answers"


def _embeddings() -> str:
    from turnkeep.models.embeddings import default_embedder

    settings = Settings.load()
    if not (embedder := default_embedder(settings)):
        return "none, so recall is by keywords"
    if settings.embedding_model:
        return f"{settings.embedding_model} gives {embedder.documents(['ready']).shape[1]} dimensions"
    if embedder.query("ready") is None:
        return "the local model is not here yet, so recall uses keywords; a chat or --rebuild fetches it"
    return "the local model works"


def _rebuild(memory: "Memory") -> str:
    with progress_bar("Indexing", " users") as progress:
        services_of(memory).health.rebuild_index(progress)
    if not _flush(memory):
        raise ModelError("keywords are rebuilt, but embedding keeps failing: it goes on in the next chat")
    return "the indexes are rebuilt from the archive"
