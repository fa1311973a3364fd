"""START → trim → (summarize) → recall → respond ⇄ (tools) → remember → END"""

from collections.abc import Callable
from functools import partial
from types import EllipsisType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from typing_extensions import TypedDict

from turnkeep.context.pairing import turns_of
from turnkeep.context.prompt import DEFAULT_SYSTEM_PROMPT
from turnkeep.graph.compiled import MemoryGraph
from turnkeep.graph.nodes import MemoryNodes, Tools
from turnkeep.memory.core import Memory
from turnkeep.nodes.state import Conversation, MemoryState, Update
from turnkeep.nodes.summarize import has_unsummarized
from turnkeep.nodes.threads import in_thread
from turnkeep.nodes.turn import COMPACTING, Namespaces
from turnkeep.policy import DEFAULT_POLICY, Policy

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

    def after_trim(state: MemoryState, config: RunnableConfig) -> str:
        return "summarize" if has_unsummarized(state, nodes._turn(config)) else _after_summary(state, config)

    graph = StateGraph(MemoryState, RunContext, input_schema=MessagesState, output_schema=Conversation)
    graph.add_node("trim", nodes.trim)
    graph.add_node("summarize", _waiting_on_a_model(nodes.summarize))
    graph.add_node("recall", nodes.recall)
    graph.add_node("respond", _waiting_on_a_model(nodes.respond))
    graph.add_node("remember", nodes.remember)

    graph.add_edge(START, "trim")
    graph.add_conditional_edges("trim", after_trim, ["summarize", "recall", END])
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


def _after_summary(state: MemoryState, config: RunnableConfig) -> str:
    return END if config["configurable"].get(COMPACTING) else "recall"


def _after_reply(state: MemoryState) -> str:
    replies = [message for message in turns_of(state["messages"])[-1] if isinstance(message, AIMessage)]
    if replies[-1].tool_calls:
        return "tools"
    failed_tries = sum(bool(reply.invalid_tool_calls) for reply in replies)
    return "respond" if replies[-1].invalid_tool_calls and failed_tries < _TRIES_AT_VALID_ARGUMENTS else "remember"


def _waiting_on_a_model(node: Callable[[MemoryState, RunnableConfig], Update]) -> RunnableLambda[MemoryState, Update]:
    async def in_own_thread(state: MemoryState, config: RunnableConfig) -> Update:
        return await in_thread(partial(node, state, config))

    return RunnableLambda(node, in_own_thread, name=node.__name__)
