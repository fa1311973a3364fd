"""What forgetting and expiry cost the other users of one SQLite file. It needs no key and no download.

    python benchmarks/forgetting.py [--megabytes 400]

Another process chats all the while, with a model that answers at once. Its usual turn is timed before and after.
"""

import argparse
import multiprocessing
import os
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import ToolMessage

from turnkeep import Memory, build_graph

FORGETS = 100
PAUSE_SECONDS = 0.1
USUAL_SECONDS = 8
THREADS = 5000


def fill(path, megabytes):
    """Other users' tool results make up the bulk. Mei has 20 threads of 20 messages, each with a code."""
    with Memory(path, embeddings=None) as memory:
        for user in count():
            if os.path.getsize(path) >= megabytes * 10**6:
                break
            results = [ToolMessage("Done", tool_call_id="c", artifact=os.urandom(5000).hex()) for _ in range(100)]
            memory.add(f"user{user}", f"theirs{user}", results)
        for thread in range(20):
            said = [("user", f"The code for locker {n} is zx{thread * 20 + n:04}q.") for n in range(20)]
            memory.add("mei", f"mine{thread}", said)


def graph_on(memory):
    return build_graph(FakeListChatModel(responses=["Noted."]), memory, memory_model=None)


def timed(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def turn(graph, user, thread):
    return timed(
        graph.invoke, {"messages": "When is the ferry?"}, {"configurable": {"user_id": user, "thread_id": thread}}
    )


def chat(path, ready, stop, results):
    """Ten turns each for one new user after another, so that every turn costs about the same."""
    turns = []
    with Memory(path, embeddings=None) as memory:
        graph = graph_on(memory)
        while not stop.is_set():
            user = f"chatter{len(turns) // 10}"
            turns.append((time.time(), turn(graph, user, user)))
            ready.set()
            time.sleep(0.03)
    results.put(turns[1:])


def ask(path, sql):
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        return connection.execute(sql).fetchone()[0]


def batched_forgets(path):
    context = multiprocessing.get_context("spawn")
    ready, stop, results = context.Event(), context.Event(), context.Queue()
    context.Process(target=chat, args=(path, ready, stop, results), daemon=True).start()
    ready.wait()
    with Memory(path, embeddings=None, purge_within=timedelta(hours=1)) as memory:
        time.sleep(USUAL_SECONDS)
        version, start, forgets = ask(path, "PRAGMA schema_version"), time.time(), []
        for number in range(FORGETS):
            forgets.append(timed(memory.forget, "mei", text=f"zx{number:04}q"))
            time.sleep(PAUSE_SECONDS)
        forgotten = time.time()
        while not memory.flush():  # as when the hour is up
            time.sleep(1)
        end, rewrites = time.time(), ask(path, "PRAGMA schema_version") - version  # each VACUUM adds one
        time.sleep(USUAL_SECONDS)
    stop.set()
    turns = results.get(timeout=30)
    usual = statistics.median(took for at, took in turns if not start <= at <= end)
    meanwhile = statistics.median(took for at, took in turns if start <= at <= forgotten)
    print(
        f"{FORGETS} forgets with purge_within: {rewrites} rewrite(s), median {statistics.median(forgets) * 1000:.0f} ms"
    )
    print(f"others' median turn: {meanwhile * 1000:.1f} ms, usually {usual * 1000:.1f} ms ({meanwhile / usual:.2f}x)")
    print(f"others' longest turn: {max(took for _, took in turns):.2f} s")


def default_forgets(path):
    with Memory(path, embeddings=None) as memory:
        print(f"a forget by default: {timed(memory.forget, 'mei', text='zx0399q'):.2f} s")
        print(f"a forget that matches nothing: {timed(memory.forget, 'mei', text='zx0399q') * 1000:.0f} ms")


def expiry(path):
    """The turn that finds one of a user's many threads expired, against the same user's other turns."""
    then = (datetime.now(UTC) - timedelta(100)).isoformat()
    with Memory(path, embeddings=None, thread_ttl=timedelta(90)) as memory:
        for number in range(THREADS):
            memory.add("mei", f"t{number}", [("user", f"Note {number} is about the garden."), ("assistant", "Noted.")])
        graph, usual, expiring = graph_on(memory), [], []
        with Memory(path, embeddings=None) as without_expiry:
            for number in range(9):
                usual.append(turn(graph, "mei", "today"))
                without_expiry.add("mei", f"old{number}", [{"role": "user", "content": "Old news", "created_at": then}])
                expiring.append(turn(graph, "mei", "today"))
    usual, expiring = statistics.median(usual), statistics.median(expiring)
    print(f"a turn that expires 1 of {THREADS:,} threads: {expiring * 1000:.0f} ms, usually {usual * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=400)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        fill(path := os.path.join(folder, "memory.db"), megabytes)
        print(f"a file of {os.path.getsize(path) / 10**6:.0f} MB")
        batched_forgets(path)
        default_forgets(path)
        expiry(os.path.join(folder, "expiry.db"))


if __name__ == "__main__":
    main()
