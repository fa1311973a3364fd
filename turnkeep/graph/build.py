"""START → trim → (summarize) → recall → respond ⇄ (tools) → (remember) → END"""

from types import EllipsisType
from typing import Annotated, Any, Required

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send
from pydantic import Field
from typing_extensions import TypedDict

from turnkeep.graph.compiled import MemoryGraph
from turnkeep.memory import Memory
from turnkeep.nodes.state import Conversation, MemoryState
from turnkeep.nodes.steps import MemoryNodes, SystemPromptSource, Tools
from turnkeep.policy import DEFAULT_POLICY, Policy
from turnkeep.prompt.assembly import DEFAULT_SYSTEM_PROMPT
from turnkeep.prompt.pairing import turns_of
from turnkeep.turn.agent import Namespaces
from turnkeep.turn.identity import thread_of
from turnkeep.turn.runs import runs_on
from turnkeep.turn.turn import Turn

_TRIES_AT_VALID_ARGUMENTS = 3


class RunContext(TypedDict, total=False):
    """What a run takes as `context`. Studio shows these as the assistant's settings."""

    user_id: Required[Annotated[str, Field(description="Whose memory to use. Any name will do; there is no default.")]]
    space: Annotated[str, Field(description="A project or application of that user. Recall and facts stay inside it.")]
    private: Annotated[bool, Field(description="Begin threads that neither use the user's other memory nor add to it.")]
    max_prompt_tokens: Annotated[int, Field(description="The most tokens that a request to the model may have.")]
    policy: Annotated[dict[str, Any], Field(description="Fields of the Policy to change for this run.")]


def build_graph(
    model: BaseChatModel | None,
    memory: Memory,
    *,
    tools: Tools = (),
    system_prompt: SystemPromptSource = DEFAULT_SYSTEM_PROMPT,
    policy: Policy = DEFAULT_POLICY,
    memory_model: BaseChatModel | EllipsisType | None = ...,
    namespaces: Namespaces = (),
) -> MemoryGraph:
    """A compiled graph that answers with memory. Each run needs a `thread_id` and a `user_id`.

    Args:
        model: Any LangChain chat model. With None, replies quote what is remembered.
        system_prompt: A text, or a function from the run's config to one, which is called once a turn.
        memory_model: Writes summaries and extracts facts. Left out, it is `model`; with None, sentences are copied.
        namespaces: More store namespaces of preferences for the prompt, or a function from a user's id to them.
    """
    options: dict[str, Any] = {"policy": policy, "memory_model": memory_model, "namespaces": namespaces}
    nodes = MemoryNodes(model, memory, tools=tools, system_prompt=system_prompt, **options)

    graph = StateGraph(MemoryState, RunContext, input_schema=MessagesState, output_schema=Conversation)
    for node in (nodes.trim, nodes.summarize, nodes.recall, nodes.respond, nodes.remember):
        graph.add_node(node)
    graph.add_edge(START, "trim")
    graph.add_conditional_edges("trim", _after_trim, ["summarize", "recall", END])
    graph.add_edge("summarize", "recall")
    graph.add_edge("recall", "respond")
    if tools:
        graph.add_node("tools", ToolNode(nodes.tools))
        graph.add_edge("tools", "respond")
    graph.add_conditional_edges(
        "respond", _after_reply if tools else _after_answer, [*["tools", "respond"] * bool(tools), "remember", END]
    )
    graph.add_edge("remember", END)
    return MemoryGraph.of(graph.compile(memory.checkpointer, store=memory.store, name="turnkeep"), nodes)


def _after_trim(state: MemoryState, config: RunnableConfig) -> str:
    turn = _turn_of(config)
    return "recall" if not turn else END if turn.is_answered else "summarize" if turn.owes_summary else "recall"


def _after_reply(state: MemoryState, config: RunnableConfig) -> str | list[Send]:
    replies = [
        message for turn in turns_of(state["messages"])[-1:] for message in turn if isinstance(message, AIMessage)
    ]
    if replies and replies[-1].tool_calls:
        return [Send("tools", [call]) for call in replies[-1].tool_calls]  # a finished call is not run again
    failed_tries = sum(bool(reply.invalid_tool_calls) for reply in replies)
    may_try_again = replies and replies[-1].invalid_tool_calls and failed_tries < _TRIES_AT_VALID_ARGUMENTS
    return "respond" if may_try_again else _after_answer(state, config)


def _after_answer(state: MemoryState, config: RunnableConfig) -> str:
    """End the run, unless the archive has changed under it, so that the state must catch up."""
    turn = _turn_of(config)
    return END if not turn or turn.last_reply or state.get("archive_mark") == turn.window.cursor else "remember"


def _turn_of(config: RunnableConfig) -> Turn | None:
    """The running turn. `update_state` follows the edges too, and has none."""
    return next((run.turn for run in reversed(runs_on(thread_of(config), config))), None)
