"""Tools that let a model look further into its memory. They read only the run's own user."""

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, tool

from turnkeep.archive.writer import READ_TOOL, SEARCH_TOOL
from turnkeep.limits import check_count
from turnkeep.memory import Memory
from turnkeep.policy import Policy, policy_for_run
from turnkeep.prompt.budget import plan_budget
from turnkeep.prompt.tokens import count_tokens, head
from turnkeep.stores.archive import ACTIVE
from turnkeep.turn.identity import run_options, thread_of, user_of

__all__ = ["search_memory"]


def search_memory(memory: Memory, *, max_tokens: int = 1000) -> BaseTool:
    """A tool that searches the past conversations of the run's user."""
    check_count(max_tokens, "max_tokens", least=1)

    @tool(SEARCH_TOOL, description="Search your past conversations with this user, by topic, name or date.")
    def search(query: str, config: RunnableConfig) -> str:
        return memory.recall(user_of(run_options(config)), query, max_tokens=max_tokens).text or "Nothing was found."

    return search


def read_message(memory: Memory, policy: Policy) -> BaseTool:
    @tool(READ_TOOL, description="Read on in a shortened message.")
    def read(id: str, offset: int, config: RunnableConfig) -> str:
        options = run_options(config)
        thread = memory._threads.find(user_of(options), thread_of(config))
        row = thread and memory._archive.find(thread.key, id)
        if not row or row.status != ACTIVE:
            return "This thread has no message with that id."
        start = max(offset, 0)
        room = plan_budget(policy_for_run(policy, options), 0).window // 4
        text = head(row.text[start:], room, count_tokens)
        end = start + len(text)
        return f"{text}\n[continues at offset={end}]" if end < len(row.text) else f"{text}\n[end of message]"

    return read
