"""What the nodes of one graph share, and what holds for one run of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from types import EllipsisType
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langgraph.types import Overwrite

from turnkeep.archive.diff import Cause
from turnkeep.archive.reconcile import CURSOR, Window, reconcile, turn_lease
from turnkeep.archive.summarizer import Summarizer
from turnkeep.errors import Superseded, UsageError
from turnkeep.memory import Memory
from turnkeep.models.chat import adapted, ask, default_prompt_tokens, name_of
from turnkeep.nodes.state import MemoryState, Update
from turnkeep.policy import DEFAULT_POLICY, Policy, policy_for_run
from turnkeep.prompt.assembly import fixed_size
from turnkeep.prompt.budget import Budget, plan_budget, schemas_size
from turnkeep.prompt.tokens import cached, counter_for
from turnkeep.settings import Settings
from turnkeep.stores.keyvalue import Namespace
from turnkeep.text import Count
from turnkeep.turn.checkpointer import LEASE_HOLDER
from turnkeep.turn.identity import run_options, thread_of, user_of

Namespaces = Sequence[Namespace] | Callable[[str], Sequence[Namespace]]

COMPACTING = "__turnkeep_compact"


class AgentConfig:
    def __init__(
        self, memory: Memory, policy: Policy, memory_model: BaseChatModel | EllipsisType | None, namespaces: Namespaces
    ) -> None:
        """`...` stands for a memory model that is not known until the first request."""
        if not isinstance(memory, Memory):
            raise UsageError(f"memory must be a turnkeep.Memory, not {type(memory).__name__}")
        if not isinstance(policy, Policy):
            raise UsageError("policy must be a turnkeep.Policy, such as Policy() or Policy.window(5)")
        self.parts = memory.parts
        self.policy = policy
        self.namespaces = namespaces
        self.provider_limit: int | None = None
        """Set once a provider has refused a request as too long and taken a shorter one."""
        self.wants_a_model = memory_model is not None
        self.use_memory_model(None if memory_model is ... else memory_model)

    def use_memory_model(self, model: BaseChatModel | None) -> None:
        self.memory_model = model = model and adapted(model)
        self.summarizer = Summarizer(self.parts, partial(ask, model) if model else None)
        self._extract = partial(ask, model, wants_json=True) if model else None
        if self.policy.learn:
            self.extract_for(None, self.policy)

    def extract_for(self, owner: int | None, policy: Policy) -> None:
        """A user's words go to the model and budget of their own latest turn; with None, anyone else's do."""
        if self._extract:
            request_tokens = policy.max_memory_prompt_tokens or policy.max_prompt_tokens
            self.parts.learner.attach(self._extract, counter(policy, self.memory_model), request_tokens, owner)


@cache
def _budget_for(base_url: str | None) -> int | None:
    """Ollama drops what does not fit without an error, so the default budget must not pass its window."""
    return default_prompt_tokens(Settings(base_url=base_url))


_cached_counter = lru_cache(maxsize=16)(cached)


def counter(policy: Policy, model: BaseChatModel | None) -> Count:
    return _cached_counter(policy.token_counter) if policy.token_counter else counter_for(model and name_of(model))


@dataclass(frozen=True)
class RequestOverhead:
    """What every request of a turn carries besides the conversation."""

    model: BaseChatModel | None
    system_prompt: str
    tool_schemas: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Turn:
    setup: AgentConfig
    frame: RequestOverhead
    user_id: str
    thread_id: str
    policy: Policy
    count: Count
    tool_tokens: int
    fixed_tokens: int
    budget: Budget
    cause: Cause
    compacting: bool
    lease_holder: str | None

    @classmethod
    def of(cls, setup: AgentConfig, frame: RequestOverhead, config: RunnableConfig) -> Self:
        options = run_options(config)
        user_id, thread_id, policy = user_of(options), thread_of(config), policy_for_run(setup.policy, options)
        if policy is DEFAULT_POLICY and (suited := _budget_for(getattr(frame.model, "openai_api_base", None))):
            policy = replace(policy, max_prompt_tokens=suited)
        if setup.provider_limit and setup.provider_limit < policy.max_prompt_tokens:
            policy = replace(policy, max_prompt_tokens=setup.provider_limit)
        count = counter(policy, frame.model)
        tool_tokens = schemas_size(frame.tool_schemas, count)
        fixed = fixed_size(frame.system_prompt, tool_tokens, count)
        # LangGraph copies a checkpoint id into the metadata only when the caller chose that checkpoint.
        cause: Cause = "fork" if config.get("metadata", {}).get("checkpoint_id") else "turn"
        compacting = bool(config["configurable"].get(COMPACTING))
        budget, holder = plan_budget(policy, fixed), config["configurable"].get(LEASE_HOLDER)
        return cls(
            setup, frame, user_id, thread_id, policy, count, tool_tokens, fixed, budget, cause, compacting, holder
        )

    def archive(self, state: MemoryState, *, begin: bool = False) -> Window | None:
        """Archive the state's new messages and return the window; None if the thread was forgotten meanwhile.

        Only the step that may `begin` a turn can make the thread anew.
        """
        mark, learn = state.get("archive_mark"), self.policy.learn
        parts, threads = self.setup.parts, self.setup.parts.threads
        thread = (threads.claim if begin or not mark else threads.find)(self.user_id, self.thread_id)
        if not thread or (
            mark and not begin and mark["thread"] != thread.key and threads.was_forgotten(mark["thread"])
        ):
            return None
        extract = learn and self.setup.wants_a_model
        if extract:
            self.setup.extract_for(thread.owner, self.policy)
        with parts.db.transaction():
            self.check_lease()
            return reconcile(parts, thread.key, state["messages"], mark, cause=self.cause, learn=learn, extract=extract)

    def is_archived(self, state: MemoryState) -> bool:
        """Whether the state has gained nothing since it was last archived."""
        mark, messages = state.get("archive_mark"), state["messages"]
        return bool(mark and messages and mark["id"] == messages[-1].id and self.cause == "turn")

    def check_lease(self) -> None:
        if self.lease_holder and self.setup.parts.leases.holder(turn_lease(self.thread_id)) != self.lease_holder:
            raise Superseded


def update_to(window: Window, state: MemoryState) -> Update:
    """The update that makes a state hold this window."""
    update: Update = {CURSOR: window.mark}
    if window.messages != state["messages"]:
        update["messages"] = Overwrite(window.messages)  # unlike a list, it is not streamed as if it were a reply
    if window.thread.summary != state.get("summary"):
        update["summary"] = window.thread.summary
    return update
