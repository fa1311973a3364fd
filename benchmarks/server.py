"""Many users on one server: whether memory keeps up, others wait for a forget, or a crash loses work.

python -m benchmarks.server [--db "$TURNKEEP_TEST_POSTGRES"] [--only steady_load ...]

With no --db it uses SQLite files. The memory model is a stand-in that takes a set time, and finds one fact in each
message. The reply model answers at once. `steady_load` has the default embeddings; the rest need no download.
"""

import argparse
import json
import re
import statistics
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from itertools import chain, count
from pathlib import Path
from random import Random

from langchain_core.language_models import FakeListChatModel, SimpleChatModel

from benchmarks.scale_parts import SyntheticVectors, scratch_schema, sentence
from benchmarks.server_forgetting import PROCESSES, killed_forgets, large_forget, many_spaces
from turnkeep import Memory, build_graph
from turnkeep.memory import services_of


class Reader(SimpleChatModel):
    seconds: float
    _llm_type = "stand-in"

    def _call(self, messages, *args, **options):
        time.sleep(self.seconds)
        if "<summary></summary>" in messages[0].text:
            return "<summary>They talked about lockers.</summary>"
        said = re.findall(r"^(\d+): .*(locker \d+)", messages[-1].text, re.MULTILINE)
        facts = [{"message": int(at), "quote": words, "text": f"Has {words}", "kind": "about"} for at, words in said]
        return json.dumps({"facts": facts})


def _serve(url, users, every, rounds):
    """One server process under steady load. Gives each turn's time, each fact's delay, the backlogs, and the unread."""
    random, unlearned, delays, backlogs = Random(users[0]), {}, [], []
    with Memory(url) as memory, ThreadPoolExecutor(32) as pool:
        graph = build_graph(FakeListChatModel(responses=["Noted."]), memory, memory_model=Reader(seconds=1))
        memory.add("warm", "up", ["Load the embedding model."]), memory.flush()
        memory.recall("warm", "Which model?", max_tokens=100)

        def turn(user, number):
            config, began = {"configurable": {"thread_id": user, "user_id": user}}, time.monotonic()
            unlearned[user, f"Has locker {number}"] = began
            graph.invoke({"messages": [("user", f"I have locker {number}. {sentence(random)}")]}, config)
            return time.monotonic() - began

        def watch():
            """In one query, since asking for each user's facts every second would cost more than the load itself."""
            backlogs.append(memory.stats().backlog)
            waiting, sql = list(unlearned), "SELECT user_id, text FROM statements JOIN users u ON u.key = owner"
            known = set(services_of(memory).db.query(sql))
            delays.extend(time.monotonic() - unlearned.pop(each) for each in waiting if each in known)

        turns, start, watching = [], time.monotonic(), pool.submit(int)
        for number in range(len(users) * rounds):
            time.sleep(max(start + number * every / len(users) - time.monotonic(), 0))
            turns.append(pool.submit(turn, users[number % len(users)], number))
            if number % (len(users) // every) == 0 and watching.done():
                watching.result()
                watching = pool.submit(watch)
        took, under_load = [each.result() for each in turns], list(backlogs)
        watching.result()
        while unlearned and time.monotonic() < start + every * rounds + 120:
            time.sleep(1), watch()
    return took, delays, under_load, list(unlearned)


def steady_load(new_url, users=200, every=20, rounds=6):
    """Each user sends a turn every 20 seconds, and the memory model takes one. Nothing is flushed or hurried.

    On PostgreSQL two processes serve half each, and then, as on SQLite, one serves them all.
    """
    for processes in (2, 1):
        if "://" not in (url := new_url()) and processes > 1:
            continue
        shares = [[f"u{number}" for number in range(first, users, processes)] for first in range(processes)]
        with ProcessPoolExecutor(processes, PROCESSES) as pool:
            serving = [pool.submit(_serve, url, share, every, rounds) for share in shares]
            results = [each.result() for each in serving]
        took, delays, _, unlearned = ([*chain(*parts)] for parts in zip(*results, strict=True))
        third = len(backlogs := results[0][2]) // 3
        median, slowest = statistics.median(took) * 1000, max(took)
        print(f"steady load, {processes} serving: {len(took):,} turns, median {median:.0f} ms, slowest {slowest:.2f} s")
        print(f"  the backlog's peak: {max(backlogs[third:-third])} in the middle third, {max(backlogs[-third:])} last")
        print(f"  a fact took a median of {statistics.median(delays):.1f} s, at most {max(delays):.1f} s")
        print(f"  facts never learned: {len(unlearned)}")


def _working(url):
    return Memory(url, embeddings=SyntheticVectors(), memory_model=Reader(seconds=0.03), learn_within=timedelta(0))


def _add_until_killed(url, first, acknowledge):
    with _working(url) as memory:
        for number in count(first):
            user = f"u{number % 8}"
            memory.add(user, user, [{"role": "user", "content": f"I have locker {number}.", "id": str(number)}])
            acknowledge.send(number)
            time.sleep(0.005)


def killed_work(new_url, kills=25):
    """Kill a process at random while it stores, reads and embeds. The next one must finish the work, and only once."""
    url, random, added, interrupted = new_url(), Random(2), set(), 0
    for kill in range(kills):
        heard, acknowledge = PROCESSES.Pipe(duplex=False)
        child = PROCESSES.Process(target=_add_until_killed, args=(url, kill * 100_000, acknowledge))
        child.start()
        heard.poll(120)
        time.sleep(random.uniform(0.1, 1))
        child.kill(), child.join()
        while heard.poll():
            added.add(heard.recv())
        with Memory(url, embeddings=None, workers=0) as memory:
            interrupted += bool(services_of(memory).db.value("SELECT count(*) FROM leases"))
    with _working(url) as memory:
        memory.flush()
        users, db = [user.id for user in memory.users()], services_of(memory).db
        stored = {int(message.id) for user in users for message in memory.history(user, user)}
        learned = {int(fact.text.split()[-1]) for user in users for fact in memory.facts(user)}
        twice = db.value("SELECT count(*) - count(DISTINCT message) FROM statements")
        unembedded = db.value("SELECT count(*) FROM passages WHERE key NOT IN (SELECT passage FROM vectors)")
    print(f"killed work: {kills} kills, {interrupted} of them with a step in progress; {len(added):,} messages")
    print(
        f"  lost {len(added - stored)}, unread {len(stored - learned)}, learned twice {twice}, unembedded {unembedded}"
    )


def _add_crowd(db, first, last):
    """Users with one message each, made in SQL, since `add` would take too long."""
    known = db.value("SELECT coalesce(max(key), 0) FROM users")
    db.execute_many("INSERT INTO users (user_id, written_at) VALUES (?, ?)", [(f"u{n}", n) for n in range(first, last)])
    sql = """INSERT INTO threads (owner, user_key, thread_id, created_at, updated_at, message_count)
        SELECT key, key, user_id, 0, 0, 1 FROM users WHERE key > ?"""
    db.query(sql, known)
    sql = """INSERT INTO messages (thread, message_id, role, created_at, text, extra, from_turn)
        SELECT key, 'm', 'user', 0, 'I have a locker.', '', 0 FROM threads WHERE owner > ?"""
    db.query(sql, known)
    for table in ("users", "threads", "messages"):
        db.query(f"ANALYZE {table}")


def many_users(new_url, sizes=(10_000, 100_000)):
    """The time and Python's peak memory for `users` and `stats`."""
    with Memory(new_url(), embeddings=SyntheticVectors(), workers=0) as memory:
        calls = {
            "a first page of users": lambda: memory.users(limit=100),
            "a last page": lambda: memory.users(limit=100, before="u100"),
            "a user's stats": lambda: memory.stats("u5"),
            "everyone's": memory.stats,
        }
        for first, last in zip((0, *sizes), sizes, strict=False):
            _add_crowd(services_of(memory).db, first, last)
            results = []
            for name, call in calls.items():
                tracemalloc.start()
                began = time.perf_counter()
                call()
                took, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                results.append(f"{name} {took * 1000:.0f} ms, {peak / 1000:.0f} kB")
            print(f"{memory.stats().threads:,} users: {'; '.join(results)}")


CASES = {
    case.__name__: case for case in (steady_load, large_forget, many_spaces, killed_work, killed_forgets, many_users)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", metavar="URL", help="A PostgreSQL server, in which it makes and drops its own schemas.")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    for name in arguments.only:
        with ExitStack() as stack:

            def new_url(stack=stack):
                if arguments.db:
                    return stack.enter_context(scratch_schema(arguments.db))
                return str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "memory.db"))

            CASES[name](new_url)


if __name__ == "__main__":
    main()
