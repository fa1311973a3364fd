"""What a user waits for: a question during an import, a slow summariser, the start of a search, and PostgreSQL.

Run from the checkout: python -m benchmarks.waits import beam.json.gz | summary | search | postgres
The last needs TURNKEEP_TEST_POSTGRES, which `.ci/services start` prints.
"""

import argparse
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from random import Random

from benchmarks.cost import CONFIG, LIMIT, Instant, help_with, made_up_turns, real_turns, wants_facts
from turnkeep import Memory, Policy, build_graph
from turnkeep.memory import services_of

REQUEST = re.compile(rb"S\0\0\0\x04|Q\0\0..[A-Z]{3}", re.DOTALL)  # PostgreSQL's Sync, or a simple query


class Chat:
    """A thread of made-up turns that notes how long each question took to reach the model."""

    def __init__(self, memory, answer_as_helper=help_with):
        self._turns = iter(made_up_turns(1000, Random(0), chinese=False))
        self._asked_at, self._reply, self.waits = 0, "", []

        model, helper = Instant(answer=self._answer, requests=[]), Instant(answer=answer_as_helper, requests=[])
        self._graph = build_graph(model, memory, memory_model=helper, policy=Policy(max_prompt_tokens=LIMIT))

    def talk(self, turns, pause):
        for question, reply in itertools.islice(self._turns, turns):
            self._reply, self._asked_at = reply, time.perf_counter()
            self._graph.invoke({"messages": [("user", question)]}, CONFIG)
            time.sleep(pause)
        return [end - start for start, end in self.waits[-turns:]]

    def _answer(self, messages):
        self.waits.append((self._asked_at, time.perf_counter()))
        return self._reply


def during_an_import(path, args):
    with Memory(path) as memory:
        chat = Chat(memory)
        chat.talk(20, pause=0)
        memory.flush()
        idle = chat.talk(30, pause=0.2)
        said = [each for turn in real_turns(args.data)[:400] for each in zip(("user", "assistant"), turn, strict=True)]
        memory.add(CONFIG["configurable"]["user_id"], "imported", said)
        chat.talk(1, pause=0)  # reads the new passages
        busy = chat.talk(30, pause=0.2)
        if not services_of(memory).recaller.job.owed():
            raise SystemExit("the backlog ran out before the questions did: give a larger set")
    for name, delays in (("idle", idle), ("busy", busy)):
        print(f"{name}: median {statistics.median(delays) * 1000:.0f} ms, slowest {max(delays) * 1000:.0f} ms")


def with_a_slow_summariser(path, args):
    """A reply counts as waiting if a summary came back between its question and its request."""
    finished = []

    def summarise(messages):
        if not wants_facts(messages):
            time.sleep(2)
            finished.append(time.perf_counter())
        return help_with(messages)

    with Memory(path, embeddings=None) as memory:
        (chat := Chat(memory, summarise)).talk(300, args.pause)
    waited = [end - start for start, end in chat.waits if any(start < moment < end for moment in finished)]
    print(f"{len(finished)} summaries; {len(waited)} of 300 replies waited, the longest {max(waited, default=0):.2f} s")


def starting_a_search(path, args):
    with Memory(path) as memory:
        Chat(memory).talk(50, pause=0)
        memory.flush()
    search = ["-m", "turnkeep", "search", "--db", path, "--user", CONFIG["configurable"]["user_id"], "class attributes"]
    commands = {"import langgraph.graph": ["-c", "import langgraph.graph"], "turnkeep search": search}
    runs = [[_measured(command) for command in commands.values()] for _ in range(7)]
    for name, results in zip(commands, zip(*runs, strict=True), strict=True):
        seconds, megabytes = map(statistics.median, zip(*results, strict=True))
        print(f"{name}: {seconds:.2f} s of CPU, {megabytes:.0f} MB")


def _measured(arguments):
    """A command's CPU and peak memory. A small process starts it, since a child's peak begins at its parent's size.

    `-E` ignores PYTHONDONTWRITEBYTECODE, so that a checkout starts from bytecode as an installed package does.
    """
    script = """import resource, subprocess, sys
subprocess.run([sys.executable, "-E", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)"""
    return [*map(float, subprocess.check_output([sys.executable, "-c", script, *arguments]).split())]


def postgres_round_trips(path, args):
    """Counted at a relay, as the requests that the client waits on."""
    from tests.backends.servers import Relay, fresh_postgres

    with fresh_postgres() as url, closing(Relay(url)) as relay, Memory(relay.url, embeddings=None) as memory:
        chat = Chat(memory)
        chat.talk(30, pause=0)
        relay.sent.clear()
        chat.talk(100, pause=0.02)
        print(f"{len(REQUEST.findall(relay.sent)) / 100:.1f} round trips a turn, background work included")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(name, measure):
        added = commands.add_parser(name)
        added.set_defaults(measure=measure)
        return added

    command("import", during_an_import).add_argument("data", help="a recall set with long replies")
    command("summary", with_a_slow_summariser).add_argument("--pause", type=float, default=1.0, help="between turns")
    command("search", starting_a_search)
    command("postgres", postgres_round_trips)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        args.measure(os.path.join(folder, "memory.db"), args)


if __name__ == "__main__":
    main()
