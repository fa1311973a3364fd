"""What the model is shown, and how much of it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from turnkeep.errors import UsageError
from turnkeep.limits import check_count
from turnkeep.text import Count

_LEAST = {
    "max_memory_prompt_tokens": 64,
    "max_summary_tokens": 16,
    "max_recall_tokens": 16,
    "max_messages": 0,
    "max_turns": 0,
    "max_window_tokens": 0,
    "keep_messages": 0,
    "keep_turns": 0,
    "keep_tokens": 0,
}
_KEPT_WITHIN = {"keep_messages": "max_messages", "keep_turns": "max_turns", "keep_tokens": "max_window_tokens"}
_WINDOW_ONLY = {"summarize": False, "recall": False, "learn": False}


class DefaultBudget(int):
    """A number that can be told from the same number given by the user, also in a copy."""


DEFAULT_BUDGET = DefaultBudget(8000)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The default trims, summarizes, recalls and learns. A size left as None follows from `max_prompt_tokens`."""

    max_prompt_tokens: int = DEFAULT_BUDGET
    """Bounds every request, tool schemas included. It leaves no room for the reply."""

    # The window is cut when the turns before the live one pass any `max_`, and cut back to within every `keep_`.
    max_messages: int | None = None
    max_turns: int | None = None
    max_window_tokens: int | None = None
    keep_messages: int | None = None
    keep_turns: int | None = None
    keep_tokens: int | None = None

    summarize: bool = True
    max_summary_tokens: int | None = None

    recall: bool = True
    recall_scope: Literal["user", "thread"] = "user"
    max_recall_tokens: int | None = None

    learn: bool = True
    """Learn facts and preferences from the user's words, and show the facts. Stored preferences always show."""

    input_is_transcript: bool = False
    """Each input is the client's whole transcript, so stored messages that it has changed or dropped are replaced."""

    max_memory_prompt_tokens: int | None = None
    """Bounds the memory model's requests, where its window differs from the main model's."""

    token_counter: Count | None = None
    """Counts the tokens of a text, in place of the built-in count."""

    def __post_init__(self) -> None:
        check_count(self.max_prompt_tokens, "max_prompt_tokens", least=64)
        for name, least in _LEAST.items():
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name, least=least)
        for kept, limit in _KEPT_WITHIN.items():
            if getattr(self, limit) is not None and (getattr(self, kept) or 0) > getattr(self, limit):
                raise UsageError(f"{kept} is more than {limit}: lower it, or leave it out")
        for name in (*_WINDOW_ONLY, "input_is_transcript"):
            if not isinstance(getattr(self, name), bool):
                raise UsageError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.recall_scope not in ("user", "thread"):
            raise UsageError(f"recall_scope must be 'user' or 'thread', not {self.recall_scope!r}")
        if self.token_counter is not None and not callable(self.token_counter):
            raise UsageError("token_counter must be a function from a text to its number of tokens")

    @classmethod
    def buffer(cls, **overrides: Any) -> Self:
        """As much of the thread as fits, word for word."""
        return cls._preset({"keep_tokens": 2**31}, overrides)

    @classmethod
    def window(cls, k: int = 5, **overrides: Any) -> Self:
        """The last `k` turns."""
        check_count(k, "k", least=0)
        return cls._preset({"max_turns": k, "keep_turns": k, "keep_tokens": 2**31}, overrides)

    @classmethod
    def token_window(cls, max_tokens: int = 2000, **overrides: Any) -> Self:
        """The last turns that fit in `max_tokens`."""
        check_count(max_tokens, "max_tokens", least=0)
        return cls._preset({"max_window_tokens": max_tokens, "keep_tokens": max_tokens}, overrides)

    @classmethod
    def summary(cls, **overrides: Any) -> Self:
        """A summary of all earlier turns, renewed every turn."""
        return cls._preset({"summarize": True, "max_turns": 0}, overrides)

    @classmethod
    def summary_buffer(cls, max_tokens: int = 2000, **overrides: Any) -> Self:
        """The last turns, up to `max_tokens`, and a summary of the rest."""
        check_count(max_tokens, "max_tokens", least=0)
        return cls._preset({"summarize": True, "max_window_tokens": max_tokens}, overrides)

    @classmethod
    def retrieval(cls, **overrides: Any) -> Self:
        """Only the past messages that bear on the question."""
        return cls._preset({"recall": True, "max_turns": 0}, overrides)

    @classmethod
    def _preset(cls, values: dict[str, Any], overrides: dict[str, Any]) -> Self:
        return _changed(cls(**{**_WINDOW_ONLY, **values}), overrides)  # type: ignore[return-value]


DEFAULT_POLICY = Policy()

_FIELDS = tuple(field.name for field in fields(Policy))


def policy_for_run(policy: Policy, options: Mapping[str, Any]) -> Policy:
    """Apply a run's `policy`, which is a Policy or a dict of changes, and its `max_prompt_tokens`."""
    given = options.get("policy")
    if isinstance(given, Mapping):
        policy = _changed(policy, given)
    elif isinstance(given, Policy):
        policy = given
    elif given is not None:
        raise UsageError(f"a run's policy must be a Policy or a dict of its fields, not {type(given).__name__}")
    budget = options.get("max_prompt_tokens")
    return policy if budget is None else replace(policy, max_prompt_tokens=budget)


def _changed(policy: Policy, changes: Mapping[str, Any]) -> Policy:
    if unknown := [name for name in changes if name not in _FIELDS]:
        raise UsageError(f"Policy has no field {unknown[0]!r}: its fields are {', '.join(_FIELDS)}")
    # A lowered limit takes an inherited `keep_` down with it.
    lowered = {
        kept: min(getattr(policy, kept), changes[limit])
        for kept, limit in _KEPT_WITHIN.items()
        if getattr(policy, kept) is not None and isinstance(changes.get(limit), int) and changes[limit] >= 0
    }
    return replace(policy, **{**lowered, **changes})
