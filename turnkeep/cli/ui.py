"""`turnkeep ui`."""

import argparse

from turnkeep.cli.agent import agent
from turnkeep.inspector.server import serve
from turnkeep.memory import Memory


def run_ui(args: argparse.Namespace, memory: Memory) -> None:
    with agent(args, memory) as (graph, _):
        serve(memory, graph, args.user, port=args.port, open_browser=not args.no_browser)
