"""Who a run is for, and which thread it continues."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig

from turnkeep.errors import UsageError
from turnkeep.langgraph_private import context_of
from turnkeep.limits import check_flag, checked_id, checked_space

_OPTIONS = ("user_id", "space", "private", "policy", "max_prompt_tokens", "timezone")
_UNSET = (None, "")  # LangGraph's server fills in an empty user_id
_SERVER_USER = "langgraph_auth_user"
_EXAMPLE = "{'configurable': {'thread_id': ..., 'user_id': ...}}"
_ON_A_SERVER = "In Studio, set User Id under Manage Assistants; from the server's SDK, pass context={'user_id': ...}"


class Place(NamedTuple):
    """Where a run asks its thread to be."""

    space: str | None
    """None if it names none: a new thread then begins in the default space, and any other stays where it is."""
    private: bool


def run_options(config: RunnableConfig, context: object = None) -> dict[str, Any]:
    """Read turnkeep's options from a run's `configurable` and `context`. An authenticated identity overrides both."""
    configurable = config.get("configurable") or {}
    context = context_of(config) if context is None else context
    options = {name: configurable[name] for name in _OPTIONS if configurable.get(name) not in _UNSET}
    in_context = {name: value for name in _OPTIONS if (value := _field(context, name)) not in _UNSET}
    if identity := getattr(configurable.get(_SERVER_USER), "identity", None):
        return {**options, **in_context, "user_id": identity}
    if "user_id" in options and str(in_context.get("user_id", options["user_id"])) != str(options["user_id"]):
        raise UsageError("the run's config and context name different users: give one user_id")
    if any(in_context.get(name, options[name]) != options[name] for name in ("space", "private") if name in options):
        raise UsageError("the run's config and context differ in space or private: give each in one place")
    return {**options, **in_context}


def user_of(options: Mapping[str, Any]) -> str:
    if "user_id" not in options:
        raise UsageError(f"user_id is missing, and there is no default user: pass {_EXAMPLE}. {_ON_A_SERVER}")
    return checked_id(options["user_id"], "user_id")


def place_of(options: Mapping[str, Any]) -> Place:
    check_flag(private := options.get("private", False), "private")
    return Place(checked_space(options.get("space")), private)


def caller_of(config: RunnableConfig) -> str | None:
    """The user whom a config names, or None for the application's own config, which has no `user_id` key.

    An empty `user_id` is refused: it is what a request with nobody logged in looks like.
    """
    options, configurable = run_options(config), config.get("configurable") or {}
    is_anonymous = "user_id" in configurable and _SERVER_USER not in configurable
    return user_of(options) if "user_id" in options or is_anonymous else None


def thread_of(config: RunnableConfig) -> str:
    thread_id = (config.get("configurable") or {}).get("thread_id")
    if thread_id is None:
        raise UsageError(f"thread_id is missing: pass {_EXAMPLE}")
    return checked_id(thread_id, "thread_id")


def _field(context: object, name: str) -> Any:
    return context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)
