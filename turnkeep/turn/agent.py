"""What holds for every turn of one graph or agent, and the budget that follows from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

from langchain_core import runnables

from turnkeep.backoff import Backoff
from turnkeep.errors import UsageError
from turnkeep.learning.readers import MemoryModel
from turnkeep.models.chat import adapted, name_of, silent_limit
from turnkeep.policy import DefaultBudget, Policy
from turnkeep.prompt.assembly import SystemPrompt, fixed_size
from turnkeep.prompt.budget import Budget, plan_budget, schemas_size
from turnkeep.prompt.tokens import counter_for
from turnkeep.stores.keyvalue import Namespace
from turnkeep.text import Count, cached, digest

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

Namespaces = Sequence[Namespace] | Callable[[str], Sequence[Namespace]]

FIRST_REST_SECONDS, LONGEST_REST_SECONDS = 5.0, 300.0

_MOST_MODELS = 32

_cached_counter = lru_cache(maxsize=16)(cached)


@dataclass(frozen=True)
class RequestOverhead:
    """What every request carries besides the conversation, and the model that gets it."""

    model: BaseChatModel | None
    system_prompt: SystemPrompt
    tool_schemas: Sequence[Mapping[str, Any]]
    can_read_back: bool = False
    """Whether the model has turnkeep's tool that reads a shortened message."""
    is_keyless: bool = False
    """Whether no model answers at all, rather than one that turnkeep is not told of."""
    family: str | None = None
    """What is known of the name of a model that turnkeep is not given."""

    @property
    def model_name(self) -> str | None:
        return name_of(self.model) if self.model else self.family


class Plan(NamedTuple):
    """A policy worked out for one kind of request."""

    overhead: RequestOverhead
    policy: Policy
    count: Count
    tool_tokens: int
    fixed_tokens: int
    budget: Budget

    def with_policy(self, **changes: Any) -> Plan:
        policy = replace(self.policy, **changes)
        return self._replace(policy=policy, budget=plan_budget(policy, self.fixed_tokens))


class AgentConfig:
    def __init__(
        self, policy: Policy, memory_model: BaseChatModel | EllipsisType | None, namespaces: Namespaces
    ) -> None:
        """`...` stands for the model of each turn's own request."""
        if not isinstance(policy, Policy):
            raise UsageError("policy must be a turnkeep.Policy, such as Policy() or Policy.window(5)")
        self.policy, self.namespaces = policy, namespaces
        self.memory_model = memory_model if memory_model is ... else checked_model(memory_model, "memory_model")
        self.stated_limits: dict[str | None, int] = {}
        """By model: the budget that suits the limit which its provider named when it refused a request."""

    def plan(self, policy: Policy, overhead: RequestOverhead) -> Plan:
        """Share out a request's tokens. Raises if the overhead leaves no room."""
        model, count = overhead.model, _counter(policy, overhead.model_name)
        limit = _budget(policy, model)
        limit = min(limit, self.stated_limits.get(overhead.model_name, limit))
        if limit != policy.max_prompt_tokens:
            policy = replace(policy, max_prompt_tokens=limit)
        tool_tokens = schemas_size(overhead.tool_schemas, count)
        fixed = fixed_size(overhead.system_prompt, tool_tokens, count)
        return Plan(overhead, policy, count, tool_tokens, fixed, plan_budget(policy, fixed))


class MemoryModels:
    """Keeps the last few models that were used for memory work, so that one which is failing rests for every turn."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[BaseChatModel, BaseChatModel, Backoff]] = {}
        self._rests: WeakValueDictionary[object, Backoff] = WeakValueDictionary()

    def of(self, model: BaseChatModel, policy: Policy) -> MemoryModel:
        if not (known := self._known.get(id(model))):
            self._known = dict(list(self._known.items())[-_MOST_MODELS:])
            rest = self._rests.setdefault(_account_of(model), Backoff(FIRST_REST_SECONDS, LONGEST_REST_SECONDS))
            known = self._known[id(model)] = (model, adapted(model), rest)  # `model` is held, so its id stays its own
        budget = policy.max_memory_prompt_tokens or _budget(policy, model)
        return MemoryModel(*known[1:], _counter(policy, name_of(model)), budget, _endpoint_of(model))


def _account_of(model: BaseChatModel) -> object:
    """Equal for models that fail together, even where an application builds one for each request."""
    endpoint, key = _endpoint_of(model), getattr(getattr(model, "root_client", None), "api_key", None)
    return digest(endpoint, key) if endpoint and isinstance(key, str) else id(model)


def _endpoint_of(model: BaseChatModel) -> str:
    places = (getattr(model, "root_client", None), model)
    urls = (getattr(place, field, None) for place in places for field in ("base_url", "anthropic_api_url"))
    return digest(str(url), name_of(model)) if (url := next(filter(None, urls), None)) else ""


def checked_model(model: BaseChatModel | None, name: str) -> BaseChatModel | None:
    if model is not None and not isinstance(model, runnables.Runnable):
        raise UsageError(f"{name} must be a LangChain chat model or None, not {type(model).__name__}")
    return model


def checked_system_prompt(text: object) -> str:
    if not isinstance(text, str | None):
        raise UsageError(f"system_prompt must be a string, not {type(text).__name__}")
    return text or ""


def _counter(policy: Policy, model_name: str | None) -> Count:
    return _cached_counter(policy.token_counter) if policy.token_counter else counter_for(model_name)


def _budget(policy: Policy, model: BaseChatModel | None) -> int:
    """The budget that was given, or else the default as far as the model and its server take it."""
    given = policy.max_prompt_tokens
    if not (model and isinstance(given, DefaultBudget)):
        return given
    window = (getattr(model, "profile", None) or {}).get("max_input_tokens")
    with_room_to_reply = max(window * 3 // 4, 64) if window else given
    return min(given, silent_limit(model) or given, with_room_to_reply)
