"""Tools that let a model look further into its memory. They read only the run's own user."""

from functools import partial

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, tool

from turnkeep.archive.writer import READ_TOOL, SEARCH_TOOL
from turnkeep.limits import check_count
from turnkeep.memory import Memory
from turnkeep.policy import Policy, policy_for_run
from turnkeep.prompt.budget import plan_budget
from turnkeep.prompt.tokens import count_tokens, head
from turnkeep.results import Hit, Recall
from turnkeep.stores.archive import ACTIVE
from turnkeep.text import quoted
from turnkeep.turn.identity import run_options, thread_of, user_of

__all__ = ["search_memory"]

_SEARCH_DESCRIPTION = (
    "Search your past conversations with this user, and your earlier tool results. Use it when you need something "
    "that is not in view. Give distinctive words: a topic, a name, an identifier or a date."
)
_READ_DESCRIPTION = (
    "Read a message or tool result that was shortened or has left this conversation. Give its id, and an offset to "
    "read on. If you have no id, give a query of distinctive words to find it."
)


def search_memory(memory: Memory, *, max_tokens: int = 1000) -> BaseTool:
    """A tool that searches the past conversations of the run's user."""
    check_count(max_tokens, "max_tokens", least=1)

    @tool(SEARCH_TOOL, description=_SEARCH_DESCRIPTION)
    def search(query: str, config: RunnableConfig) -> str:
        find = partial(memory.recall, user_of(run_options(config)), query)
        found = find(max_tokens=max_tokens)
        if ids := _result_ids(found, config["configurable"].get("thread_id"), max_tokens // 4):
            return f"{find(max_tokens=max_tokens - count_tokens(ids) - 1).text}\n{ids}"
        return found.text or "Nothing was found."

    return search


def _result_ids(found: Recall, thread_id: object, max_tokens: int) -> str:
    """Say how to read on in the tool results among the hits. `read_message` reaches only those of its own thread."""
    hits = [hit for hit in found.hits if hit.role == "tool" and hit.thread_id == str(thread_id)]
    text = ""
    for hit in hits:
        line = f"{_place(hit)}: {quoted(hit.text[:40])}…"
        if (
            count_tokens(longer := f"{text or 'To read a tool result whole, give read_message its id:'}\n{line}")
            > max_tokens
        ):
            break
        text = longer
    return text


def _place(hit: Hit) -> str:
    return f"id={hit.message_id} offset={hit.span[0]}"


def read_message(memory: Memory, policy: Policy) -> BaseTool:
    """A tool that reads and searches the messages of the run's own thread."""

    @tool(READ_TOOL, description=_READ_DESCRIPTION)
    def read(config: RunnableConfig, id: str = "", offset: int = 0, query: str = "") -> str:
        options = run_options(config)
        user_id, thread_id = user_of(options), thread_of(config)
        room = plan_budget(policy_for_run(policy, options), 0).window // 3
        if query and not id:
            hits = memory.recall(user_id, query, max_tokens=min(room, 1500) * 2 // 3, thread_id=thread_id).hits
            lines = [f"{_place(hit)} ({hit.role}): {quoted(hit.text)}" for hit in hits if hit.message_id]
            return "\n".join(lines) or "Nothing was found. Try other words."
        thread = memory._threads.find(user_id, thread_id)
        row = thread and memory._archive.find(thread.key, id)
        if not row or row.status != ACTIVE:
            return "This thread has no message with that id. Give a query to search for it."
        start = max(offset, 0)
        text = head(row.text[start:], room, count_tokens)
        end = start + len(text)
        return f"{text}\n[continues at offset={end}]" if end < len(row.text) else f"{text}\n[end of message]"

    return read
