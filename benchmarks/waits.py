"""What a user waits for: a question during an import, a slow summariser, the start of a search, and PostgreSQL.

Run from the checkout: python -m benchmarks.waits import beam.json.gz | summary | search | postgres URL
"""

import argparse
import itertools
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from random import Random
from urllib.parse import urlsplit

from benchmarks.cost import CONFIG, LIMIT, Instant, made_up_turns, real_turns
from turnkeep import Memory, Policy, build_graph


class Chat:
    """A thread of made-up turns that notes how long each question took to reach the model."""

    def __init__(self, memory, summarise=lambda _: "They talked about Python.", **policy):
        self._turns, self._asked_at, self._reply, self.delays = iter(made_up_turns(1000, Random(0), False)), 0, "", []

        def help_with(messages):
            return '{"facts": []}' if "json" in messages[0].text.lower()[:2000] else summarise(messages)

        model, helper = Instant(answer=self._answer, requests=[]), Instant(answer=help_with, requests=[])
        self._graph = build_graph(model, memory, memory_model=helper, policy=Policy(max_prompt_tokens=LIMIT, **policy))

    def talk(self, turns, pause):
        for question, reply in itertools.islice(self._turns, turns):
            self._reply, self._asked_at = reply, time.perf_counter()
            self._graph.invoke({"messages": [("user", question)]}, CONFIG)
            time.sleep(pause)
        return self.delays[-turns:]

    def _answer(self, messages):
        self.delays.append(time.perf_counter() - self._asked_at)
        return self._reply


def during_an_import(path, args):
    with Memory(path) as memory:
        chat = Chat(memory)
        chat.talk(20, pause=0)
        memory.flush()
        idle = chat.talk(30, pause=0.2)
        said = [each for turn in real_turns(args.data)[:400] for each in zip(("user", "assistant"), turn, strict=True)]
        began = time.process_time()
        memory.add(CONFIG["configurable"]["user_id"], "imported", said)
        chat.talk(1, pause=0)  # reads the new passages
        busy = chat.talk(30, pause=0.2)
        if not memory._recaller.job.owed():
            raise SystemExit("the backlog ran out before the questions did: give a larger set")
        memory.flush()
        cpu = time.process_time() - began
        idle_after = chat.talk(30, pause=0.2)
    for name, delays in (("idle, before", idle), ("busy", busy), ("idle, after", idle_after)):
        print(f"{name}: median {statistics.median(delays) * 1000:.0f} ms, slowest {max(delays) * 1000:.0f} ms")
    print(f"{len(said)} messages and 31 turns took {cpu:.0f} s of CPU")


def with_a_slow_summariser(path, args):
    calls = []

    def summarise(messages):
        calls.append(messages)
        time.sleep(2)
        return "They talked about Python."

    with Memory(path, embeddings=None) as memory:
        delays = Chat(memory, summarise).talk(300, args.pause)
    waited = sum(delay > 0.5 for delay in delays[1:])  # the first loads the vocabulary
    print(f"{len(calls)} summaries; {waited} of 300 replies waited over 0.5 s, the slowest {max(delays[1:]):.2f} s")


def starting_a_search(path, args):
    with Memory(path) as memory:
        Chat(memory).talk(50, pause=0)
        memory.flush()
    search = ["-m", "turnkeep", "search", "--db", path, "--user", CONFIG["configurable"]["user_id"], "class attributes"]
    commands = {"import langgraph.graph": ["-c", "import langgraph.graph"], "turnkeep search": search}
    runs = [[_measured(command) for command in commands.values()] for _ in range(5)]
    for name, results in zip(commands, zip(*runs, strict=True), strict=True):
        seconds, megabytes = map(statistics.median, zip(*results, strict=True))
        print(f"{name}: {seconds:.2f} s of CPU, {megabytes:.0f} MB")


def _measured(arguments):
    """A command's CPU and peak memory. A small process starts it, since a child's peak begins at its parent's size."""
    script = """import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)"""
    return [*map(float, subprocess.check_output([sys.executable, "-c", script, *arguments]).split())]


def postgres_round_trips(path, args):
    """Counted at a relay: a trip is each time that a client speaks after the server has."""
    import psycopg

    url, schema, trips = urlsplit(args.url), f"waits_{uuid.uuid4().hex[:8]}", itertools.count()

    def forward(source, target, last_sender, is_client):
        with suppress(OSError), target:
            while data := source.recv(1 << 20):
                if is_client and last_sender[0] is not source:
                    next(trips)
                last_sender[0] = source
                target.sendall(data)

    def serve(listener):
        while True:
            client, server, last = listener.accept()[0], socket.create_connection((url.hostname, url.port or 5432)), [0]
            for source, target in ((client, server), (server, client)):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=forward, args=(source, target, last, source is client), daemon=True).start()

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=serve, args=(listener,), daemon=True).start()
    login = "".join(url.netloc.rpartition("@")[:2])
    relayed = url._replace(netloc=f"{login}127.0.0.1:{listener.getsockname()[1]}", query=f"schema={schema}").geturl()
    try:
        with Memory(relayed, embeddings=None) as memory:
            chat = Chat(memory)
            chat.talk(30, pause=0)
            before = next(trips)
            chat.talk(100, pause=0.02)
            print(f"{(next(trips) - before) / 100:.1f} round trips a turn, background work included")
    finally:
        with psycopg.connect(args.url) as connection:
            connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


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
    command("postgres", postgres_round_trips).add_argument("url")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        args.measure(os.path.join(folder, "memory.db"), args)


if __name__ == "__main__":
    main()
