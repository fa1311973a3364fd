"""START → trim → (summarize) → recall → respond ⇄ (tools) → remember → END"""

from types import EllipsisType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send
from typing_extensions import TypedDict

from turnkeep.graph.compiled import MemoryGraph
from turnkeep.memory import Memory
from turnkeep.nodes.state import Conversation, MemoryState, Update
from turnkeep.nodes.steps import MemoryNodes, Tools
from turnkeep.nodes.summarize import has_unsummarized
from turnkeep.nodes.threads import InOwnThread
from turnkeep.policy import DEFAULT_POLICY, Policy, policy_for_run
from turnkeep.prompt.assembly import DEFAULT_SYSTEM_PROMPT
from turnkeep.prompt.pairing import turns_of
from turnkeep.turn.identity import run_options
from turnkeep.turn.turn import COMPACTING, Namespaces

_TRIES_AT_VALID_ARGUMENTS = 3


class RunContext(TypedDict, total=False):
    user_id: str
    max_prompt_tokens: int
    policy: dict[str, Any]


def build_graph(
    model: BaseChatModel | None,
    memory: Memory,
    *,
    tools: Tools = (),
    system_prompt: str = DEFAULT_SYSTEM_PROMPT,
    policy: Policy = DEFAULT_POLICY,
    memory_model: BaseChatModel | EllipsisType | None = ...,
    namespaces: Namespaces = (),
) -> MemoryGraph:
    """A compiled graph that answers with memory. Each run needs a `thread_id` and a `user_id`.

    Args:
        model: Any LangChain chat model. With None, replies quote what is remembered.
        memory_model: Writes summaries and extracts facts. Left out, it is `model`; with None, rules do both.
        namespaces: More store namespaces of preferences for the prompt, or a function from a user's id to them.
    """
    nodes = MemoryNodes(
        model,
        memory,
        tools=tools,
        system_prompt=system_prompt,
        policy=policy,
        memory_model=memory_model,
        namespaces=namespaces,
    )

    def trim(state: MemoryState, config: RunnableConfig) -> Command[str]:
        """Chooses the next step itself, which costs less than a conditional edge."""
        update = nodes.trim(state, config)
        is_owed = has_unsummarized(
            update.get("archive_mark"), memory.parts, policy_for_run(policy, run_options(config))
        )
        goto = "summarize" if is_owed else _after_summary(state, config)
        if _asks_nothing(state, update) and not config["configurable"].get(COMPACTING):
            goto = END
        return Command(update=update, goto=goto)

    graph = StateGraph(MemoryState, RunContext, input_schema=MessagesState, output_schema=Conversation)
    graph.add_node("trim", trim, destinations=("summarize", "recall", END))
    graph.add_node("summarize", InOwnThread(nodes.summarize))
    graph.add_node("recall", nodes.recall)
    graph.add_node("respond", InOwnThread(nodes.respond))
    graph.add_node("remember", nodes.remember)

    graph.add_edge(START, "trim")
    graph.add_conditional_edges("summarize", _after_summary, ["recall", END])
    graph.add_edge("recall", "respond")
    if tools:
        graph.add_node("tools", ToolNode(nodes.tools))
        graph.add_conditional_edges("respond", _after_reply, ["tools", "respond", "remember"])
        graph.add_edge("tools", "respond")
    else:
        graph.add_edge("respond", "remember")
    graph.add_edge("remember", END)
    return MemoryGraph.of(graph.compile(memory.checkpointer, store=memory.store, name="turnkeep"), memory)


def _asks_nothing(state: MemoryState, update: Update) -> bool:
    """Whether the input was all answered before, as when a client retries a request that succeeded."""
    before, after = state.get("archive_mark"), update.get("archive_mark")
    messages = update["messages"].value if "messages" in update else state["messages"]
    is_unchanged = bool(before and after and before["seen"] == after["seen"])
    return is_unchanged and any(isinstance(last, AIMessage) and not last.tool_calls for last in messages[-1:])


def _after_summary(state: MemoryState, config: RunnableConfig) -> str:
    return END if config["configurable"].get(COMPACTING) else "recall"


def _after_reply(state: MemoryState) -> str | list[Send]:
    replies = [message for message in turns_of(state["messages"])[-1] if isinstance(message, AIMessage)]
    if replies[-1].tool_calls:
        return [Send("tools", [call]) for call in replies[-1].tool_calls]  # a finished call is not run again
    failed_tries = sum(bool(reply.invalid_tool_calls) for reply in replies)
    return "respond" if replies[-1].invalid_tool_calls and failed_tries < _TRIES_AT_VALID_ARGUMENTS else "remember"
