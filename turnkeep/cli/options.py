"""The flags that commands share, and the `Memory` that they open."""

import getpass
import os
import re
from typing import TYPE_CHECKING

import click

from turnkeep.errors import UsageError
from turnkeep.limits import DEFAULT_WORKERS

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from turnkeep.memory import Memory
    from turnkeep.services import Services

_DASHED_TEXT = re.compile(r"-\d*\.?\d+|-[^=]* .*", re.DOTALL)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        raise UsageError("your login name is unknown: give --user") from None


user_option = click.option("--user", default=_login_name, help="Whose memory. Default: your login name.")
db_option = click.option("--db", help="A file or a postgresql:// URL. Default: TURNKEEP_DB or ~/.turnkeep/memory.db.")
space_option = click.option("--space", help="A project or application of that user. Default: the default space.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")


class TextCommand(click.Command):
    """A command whose argument may begin with a dash, as `-100123` and `- buy milk` do."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = [param.opts[0] for param in self.params if isinstance(param, click.Option) and not param.is_flag]
        others: list[str] = []
        texts: list[str] = []
        for before, given in zip(["", *args], args, strict=False):
            is_text = _DASHED_TEXT.fullmatch(given) and before not in takes_value
            (texts if is_text else others).append(given)
        return super().parse_args(ctx, args if "--" in args or not texts else [*others, "--", *texts])


def open_memory(
    db: str | None,
    *,
    creates: bool = False,
    embeds: bool = False,
    memory_model: "BaseChatModel | None" = None,
    workers: int = DEFAULT_WORKERS,
) -> "Memory":
    """Open the database until the running command ends."""
    from turnkeep.memory import Memory

    if not creates:
        require_existing(db)
    memory = Memory(db, embeddings=... if embeds else None, memory_model=memory_model, workers=workers)
    if memory_model:
        from turnkeep.models.chat import policy_from_env

        services = services_of(memory)
        services.learner.readers.default = services.models.of(memory_model, policy_from_env())  # a chat's budget
    return click.get_current_context().with_resource(memory)


def services_of(memory: "Memory") -> "Services":
    """`turnkeep.memory.services_of`, which is imported only once a command runs."""
    from turnkeep.memory import services_of

    return services_of(memory)


def require_existing(db: str | None) -> None:
    """Refuse a path with no file, since a mistyped one would make an empty database."""
    if db and "://" not in db and not os.path.exists(os.path.expanduser(db)):
        raise UsageError(f"there is no database at {db}: check --db")
