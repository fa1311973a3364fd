"""The graph that the flags and the environment ask for."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from langchain_core.language_models import BaseChatModel

from turnkeep.graph.build import build_graph
from turnkeep.graph.compiled import MemoryGraph
from turnkeep.graph.environment import model_from_env, policy_from_env
from turnkeep.memory import Memory
from turnkeep.models.chat import name_of
from turnkeep.policy import Policy


@contextmanager
def agent(args: argparse.Namespace, memory: Memory) -> Iterator[tuple[MemoryGraph, str | None]]:
    """The graph, and its model's name if it has a model."""
    model: BaseChatModel | None
    with ExitStack() as stack:
        if args.local is None:
            model, policy = model_from_env(), policy_from_env()
            name = name_of(model) if model else None
        else:
            from turnkeep.models.local_chat import local_model

            local = stack.enter_context(local_model(args.local or None))
            model, name = local.chat, local.name
            policy = Policy(max_prompt_tokens=local.max_prompt_tokens, token_counter=local.count)
        if args.max_prompt_tokens is not None:
            policy = replace(policy, max_prompt_tokens=args.max_prompt_tokens)
        by_model = args.memory_by == "model" if args.memory_by else args.local is None  # small models invent facts
        graph = build_graph(model, memory, policy=policy, memory_model=model if by_model else None)
        memory.parts.wake(None)
        yield graph, name
