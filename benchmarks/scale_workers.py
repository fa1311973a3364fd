"""Four workers serve 200 users while one is killed and PostgreSQL crashes. Is a returned turn lost, doubled or leaked?

eval "$(.ci/services start)"
python benchmarks/scale_workers.py "$TURNKEEP_TEST_POSTGRES" --restart ".ci/services restart"

Failed turns are sent again. The budget is 1,000 tokens, so every thread is summarised. The models are stand-ins: every
message names its user, and the reply lists the users named in its prompt. The figures in docs/benchmarks.md had `fsync`
on, which `.ci/services` turns off.
"""

import argparse
import logging
import multiprocessing
import re
import shlex
import subprocess
import sys
import time
import uuid
from collections import Counter, deque
from multiprocessing.connection import wait
from random import Random
from typing import NamedTuple

from langchain_core.language_models import SimpleChatModel
from scale_parts import SyntheticVectors, scratch_schema, sentence, table_sizes

from turnkeep import Memory, Policy, StorageError, build_graph
from turnkeep.memory import services_of

WORKERS = 4
THREADS_PER_USER = 2


class Turn(NamedTuple):
    user: str
    thread: str
    id: str
    text: str

    @property
    def config(self):
        return {"configurable": {"user_id": self.user, "thread_id": self.thread}}


def users_in(text):
    """Every message names its user."""
    return set(re.findall(r"user\d{4}", text))


class Witness(SimpleChatModel):
    """Replies with the users whose words were in its prompt."""

    @property
    def _llm_type(self):
        return "witness"

    def _call(self, messages, *args, **options):
        return f"{uuid.uuid4().hex[:10]} saw {' '.join(sorted(users_in(' '.join(each.text for each in messages))))}"


def graph_of(memory):
    return build_graph(Witness(), memory, memory_model=None, policy=Policy(max_prompt_tokens=1000))


def serve(url, pipe):
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    with Memory(url, embeddings=SyntheticVectors()) as memory:
        graph = graph_of(memory)
        while turn := pipe.recv():
            try:
                state = graph.invoke({"messages": [{"role": "user", "content": turn.text, "id": turn.id}]}, turn.config)
                pipe.send((state["messages"][-1].text, users_in(str(state))))
            except StorageError:
                pipe.send(None)


def run(url, turns, restart):
    """Any free worker takes the next turn. A turn that fails is sent again, as a client would."""
    waiting, busy, workers, returned, events = deque(turns), {}, {}, {}, Counter()
    spawn, restarting = multiprocessing.get_context("spawn"), None

    def hire():
        pipe, theirs = spawn.Pipe()
        workers[pipe] = spawn.Process(target=serve, args=(url, theirs), daemon=True)
        workers[pipe].start()
        theirs.close()

    for _ in range(WORKERS):
        hire()
    while waiting or busy:
        for pipe in workers.keys() - busy.keys():
            if waiting:
                busy[pipe] = waiting.popleft()
                pipe.send(busy[pipe])
        if len(returned) >= len(turns) // 3 and not events["workers killed"]:
            victim = next(iter(busy))  # the one furthest into its turn
            workers.pop(victim).kill()
            waiting.appendleft(busy.pop(victim))
            events["workers killed"] += 1
            hire()
        if len(returned) >= 2 * len(turns) // 3 and not restarting:
            restarting = subprocess.Popen(shlex.split(restart))
        for pipe in wait(busy):
            turn = busy.pop(pipe)
            if answer := pipe.recv():
                returned[turn] = answer
                if not len(returned) % 1000:
                    print(f"{len(returned):,} turns", file=sys.stderr)
            else:
                events["turns that raised StorageError"] += 1
                waiting.appendleft(turn)
    for pipe, worker in workers.items():
        pipe.send(None)
        worker.join()
    restarting.wait()
    return returned, events


def faults_in(memory, returned):
    graph, faults = graph_of(memory), Counter()
    threads = {(turn.user, turn.thread): turn.config for turn in returned}
    histories = {thread: [message.text for message in memory.history(user, thread)] for user, thread in threads}
    for turn, (reply, users_returned) in returned.items():
        history = histories[turn.thread]
        asked, answered = history.count(turn.text), history.count(reply)
        faults["lost"] += not (asked and answered and history.index(turn.text) < history.index(reply))
        faults["doubled"] += asked > 1 or answered > 1
        faults["seen by another user"] += users_in(reply) | users_returned != {turn.user}
    for (user, thread), config in threads.items():
        window = [message.text for message in graph.get_state(config).values["messages"]]
        faults["threads with another user's words"] += users_in(str(histories[thread])) != {user}
        faults["threads whose state is not the end of their history"] += window != histories[thread][-len(window) :]
    memory.flush()
    unembedded = "SELECT count(*) FROM passages WHERE stop > 0 AND key NOT IN (SELECT passage FROM vectors)"
    faults["passages with no vector"] = services_of(memory).db.value(unembedded)
    return faults, sum(map(len, histories.values())) - 2 * len(returned)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("server", help="a postgresql:// URL; the benchmark works in a schema of its own")
    parser.add_argument("--restart", required=True, help="a command that restarts the server")
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--users", type=int, default=200)
    args = parser.parse_args()

    random, turns = Random(0), []
    for number in range(args.turns):
        user = f"user{random.randrange(args.users):04}"
        thread = f"{user}/{random.randrange(THREADS_PER_USER)}"
        turns.append(Turn(user, thread, f"q{number}", f"{user} asks {number}: {sentence(random)}"))
    with scratch_schema(args.server) as url:
        began = time.time()
        returned, events = run(url, turns, args.restart)
        seconds = time.time() - began
        with Memory(url, embeddings=SyntheticVectors()) as memory:
            db = services_of(memory).db
            faults, unreturned = faults_in(memory, returned)
            events["server restarts"] = int(db.value("SELECT date_part('epoch', pg_postmaster_start_time())") > began)
            events["replies stored by a turn that failed before it returned"] = unreturned
            events["threads with a summary"] = db.value("SELECT count(*) FROM threads WHERE summary <> ''")
            checkpoints = sum(size for table, size in table_sizes(db).items() if table.startswith("checkpoint"))
            events["bytes of checkpoints a thread"] = checkpoints // db.value("SELECT count(*) FROM threads")
            print(f"{len(returned):,} turns returned in {seconds:.0f} s, with fsync {db.value('SHOW fsync')}")
    for name, count in (*events.items(), *faults.items()):
        print(f"{count:>9,}  {name}")
    sys.exit(any(faults.values()) or not events["server restarts"])


if __name__ == "__main__":
    main()
