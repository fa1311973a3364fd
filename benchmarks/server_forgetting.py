"""What a large forget costs the other users, how its time grows, and what a kill in the middle leaves.

Each function takes `new_url`, which gives an empty database. `python -m benchmarks.server` runs them.
"""

import multiprocessing
import os
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from random import Random

from langchain_core.messages import AIMessage, HumanMessage

from benchmarks.scale_parts import sentence
from turnkeep import Memory
from turnkeep.forgetting import steps
from turnkeep.memory import services_of

SECRET = "zebra4711"
PROCESSES = multiprocessing.get_context("forkserver")  # which imports once for all of them
PROCESSES.set_forkserver_preload([__name__, "turnkeep.graph.build"])


def _timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def _said(random, characters):
    """A message with the secret in it once."""
    return f"The code is {SECRET}. " + ". ".join(sentence(random) for _ in range(characters // 140))


def _chat(memory, name, ready, stop):
    """Ten turns each for one new user after another. Returns when each ended and its time, but for the first."""

    def turn(user):
        with memory.turn(user, user, "When is the ferry?") as turn:
            turn.add({"role": "assistant", "content": "At noon."})

    times = []
    while not stop.wait(0.05):
        seconds, _ = _timed(turn, f"{name}{len(times) // 10}")
        times.append((time.time(), seconds))
        ready.set()
    return times[1:]


def _chat_elsewhere(url, ready, stop, results):
    with Memory(url, embeddings=None) as memory:
        results.put(_chat(memory, "far", ready, stop))


def large_forget(new_url: Callable[[], str], megabytes: int = 20) -> None:
    """One user has 5 kB messages in threads of 2 MB, and all of them match. SQLite's rewrite is timed apart."""
    url, random = new_url(), Random(1)
    with Memory(url, embeddings=None, purge_within=timedelta(hours=1)) as memory, ThreadPoolExecutor() as pool:
        services = services_of(memory)
        for number in range(megabytes // 2):  # stored as an import is, less the index, which the forget builds anew
            with services.db.transaction():
                thread = services.threads.claim("mei", f"t{number}")
                said = [(AIMessage if n % 2 else HumanMessage)(_said(random, 5000), id=str(n)) for n in range(400)]
                services.writer.store(thread, services.writer.rows_for(thread, said, from_turn=False), None)
        near_ready, far_ready, stop, results = (
            PROCESSES.Event(),
            PROCESSES.Event(),
            PROCESSES.Event(),
            PROCESSES.Queue(),
        )
        PROCESSES.Process(target=_chat_elsewhere, args=(url, far_ready, stop, results), daemon=True).start()
        chatting = pool.submit(_chat, memory, "near", near_ready, stop)
        try:
            assert near_ready.wait(120) and far_ready.wait(120)
            seconds, erasure = _timed(memory.forget, "mei", text=SECRET)
            erased_at = time.time()
            assert services.purger.flush()
        finally:
            stop.set()
        near, far = chatting.result(), results.get(timeout=120)
    size = sum(len(message.text.encode()) for message in erasure.messages) / 10**6
    slowest = [max(took for at, took in turns if at <= erased_at) for turns in (near, far)]
    print(
        f"a forget over {size:.0f} MB of matches took {seconds:.0f} s; the slowest of {len(near) + len(far):,} turns "
        f"of other users: {slowest[0]:.2f} s in its process, {slowest[1]:.2f} s in another (target: under 2 s)"
    )
    if "://" not in url:
        longest = max((took for at, took in near + far if at > erased_at), default=0)
        print(f"during the rewrite of the file's {os.path.getsize(url) / 10**6:.0f} MB: {longest:.2f} s")


def many_spaces(new_url: Callable[[], str], spaces: int = 200) -> None:
    """Each space has a fact, a preference and a message with three codes. The quickest of three forgets counts."""
    times, codes = [], [f"{SECRET}{letter}" for letter in "abc"]
    for size in (spaces, 10 * spaces):
        with Memory(new_url(), embeddings=None) as memory:
            for number in range(size):
                said = f"Call me Mei{number}. I live in Town{number}. The codes are {', '.join(codes)}."
                memory.add("mei", f"t{number}", [("user", said)], space=f"space{number}")
            runs = [(memory.flush(), *_timed(memory.forget, "mei", text=code)) for code in codes]
            assert all(len(erasure.messages) == size for _, _, erasure in runs)
            times.append(min(seconds for _, seconds, _ in runs))
    few, many = times
    print(
        f"a forget in {spaces:,} spaces took {few:.2f} s, and in {10 * spaces:,} {many:.2f} s: "
        f"{many / few:.1f} times as long (target: at most 15)"
    )


_TARGETS = ({"text": SECRET}, {"thread_id": "{user}-0"}, {"space": "work"}, {"everything": True}, {"message_id": "m0"})


def _fill(memory, user):
    random = Random(2)
    for number in range(6):
        said = [
            {"role": "assistant" if n % 2 else "user", "content": _said(random, 600), "id": f"m{number * 100 + n}"}
            for n in range(20)
        ]
        said += [("user", f"Remember that locker {number} opens with {SECRET}"), ("user", f"I live in Town{number}.")]
        memory.add(user, f"{user}-{number}", said, space="work" if number % 2 else None)


def _target(user, number):
    target = _TARGETS[number % len(_TARGETS)]
    return {name: value.format(user=user) if isinstance(value, str) else value for name, value in target.items()}


def _all_of(memory, user):
    """What can be read of a user, and how much of it is indexed."""
    spaces, services = (None, "work"), services_of(memory)
    threads = sorted(thread.id for space in spaces for thread in memory.threads(user, space=space))
    said = [[message.text for message in memory.history(user, thread)] for thread in threads]
    facts = [sorted(fact.text for fact in memory.facts(user, space=space, history=True)) for space in spaces]
    sql = "SELECT count(*) FROM passages WHERE owner = ?"
    return said, facts, [services.db.value(sql, each.key) for each in services.threads.partitions(user)]


def _forget_until_killed(url, user, target, pipe):
    steps.STEP_SECONDS, steps.PAUSE_SECONDS = 0.005, 0  # many steps in a short time
    with Memory(url, embeddings=None, workers=0) as memory:
        memory.forget(user, **target, dry_run=True)  # loads what a forget needs
        pipe.send("starting")
        pipe.send(_timed(memory.forget, user, **target)[0])


def killed_forgets(new_url: Callable[[], str], kills: int = 25) -> None:
    """After each kill, a user must be just as before, or just as one whose forget ran to its end."""
    url, random, tally = new_url(), Random(3), Counter()
    with Memory(url, embeddings=None) as memory:
        _fill(memory, "bystander")
        untouched, finished, durations = _all_of(memory, "bystander"), [], []
        for number in range(len(_TARGETS)):
            _fill(memory, user := f"model{number}")
            with _forgetting(url, user, number) as pipe:
                durations.append(pipe.recv())
            finished.append(_all_of(memory, user))
            assert finished[-1] != untouched
    for number in range(kills):
        with Memory(url, embeddings=None) as memory:
            _fill(memory, user := f"user{number}")
        with _forgetting(url, user, number):
            time.sleep(random.uniform(0, durations[number % len(_TARGETS)]))
        with Memory(url, embeddings=None) as memory:
            was_half_done = bool(services_of(memory).threads.being_erased())
            left = _all_of(memory, user)
            is_finished = left == finished[number % len(_TARGETS)]
            assert is_finished or (left == untouched and not was_half_done), f"{user} is half erased"
            assert _all_of(memory, "bystander") == untouched
            durations[number % len(_TARGETS)] /= 2 if is_finished and not was_half_done else 1  # that kill came late
            tally["resumed" if was_half_done else "over" if is_finished else "not begun"] += 1
    print(
        f"{kills} forgets killed: {tally['resumed']} half done and finished by the next reader, "
        f"{tally['over']} already over, {tally['not begun']} not begun; nothing half erased, and nothing else lost"
    )


@contextmanager
def _forgetting(url, user, number):
    """A process that has just begun a forget, and is killed when the block ends."""
    ours, theirs = PROCESSES.Pipe()
    child = PROCESSES.Process(target=_forget_until_killed, args=(url, user, _target(user, number), theirs))
    child.start()
    theirs.close()
    try:
        ours.recv()
        yield ours
    finally:
        child.kill()
        child.join()
