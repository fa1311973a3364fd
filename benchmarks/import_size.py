"""An import's peak memory, the cost of repeating it, and how long it keeps another writer waiting.

Exits 1 if memory grows with the file.

python benchmarks/import_size.py
"""

import json
import multiprocessing
import random
import resource
import sqlite3
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from turnkeep import Memory

EXPORTS = [(10, 40), (3000, 40), (1, 30_000)]  # conversations, and messages in each
TRANSCRIPTS = [120, 2400]  # turns
MOST_GROWTH_MB = 60


def made_up_words(chance):
    return ["".join(chance.choices("aeioubdklmnprst", k=chance.randint(2, 8))) for _ in range(5000)]


def write_export(path, conversations, length):
    """ChatGPT's layout. As in real exports, most of the bytes are metadata."""
    chance = random.Random(0)
    words = made_up_words(chance)
    with path.open("w", encoding="utf-8") as out:
        for number in range(conversations):
            out.write(f'{"," if number else "["}{{"id": "c{number}", "current_node": "{length - 1}", "mapping": {{')
            for position in range(length):
                role, size = ("assistant", 130) if position % 2 else ("user", 20)
                message = {
                    "author": {"role": role},
                    "create_time": 1.7e9 + number * 3600 + position,
                    "content": {"content_type": "text", "parts": [" ".join(chance.choices(words, k=size))]},
                    "metadata": {"citations": [{"title": word, "text": "snippet " * 20} for word in words[:10]]},
                }
                node = {"parent": str(position - 1), "message": message}
                out.write(f'{"," if position else ""}"{position}": {json.dumps(node)}')
            out.write("}}")
        out.write("]")


def write_transcript(path, turns, first_turn=0):
    """Claude Code's layout. A turn has ten tool calls, and their results, written twice, are most of the bytes."""
    chance = random.Random(0)
    words = made_up_words(chance)
    chance.seed(first_turn)

    def text(size):
        return " ".join(chance.choices(words, k=size))

    def turn():
        yield "user", text(20), {}
        for _ in range(10):
            result = "\n".join(f"    {text(6)}[0] = {{}}" for _ in range(80))
            yield "assistant", [{"type": "tool_use", "id": "t", "name": "Read", "input": {"path": text(1)}}], {}
            yield "user", [{"type": "tool_result", "tool_use_id": "t", "content": result}], {"toolUseResult": result}
        yield "assistant", [{"type": "text", "text": text(130)}], {}

    records = (record for _ in range(turns) for record in turn())
    with path.open("a", encoding="utf-8") as out:
        for number, (role, content, more) in enumerate(records, start=first_turn * 22 + 1):
            ids = {"parentUuid": str(uuid.UUID(int=number - 1)), "uuid": str(uuid.UUID(int=number)), "sessionId": "s"}
            message = {"type": role, "timestamp": 1.7e9 + number, "message": {"role": role, "content": content}}
            print(json.dumps(ids | message | more), file=out)


def run_import(database, path):
    steps = set()
    with Memory(database, embeddings=None) as memory:
        started = time.process_time()
        report = memory.import_file("mei", path, progress=lambda done, total: steps.add(100 * done // total))
        seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return report, seconds, peak / 1e6, len(steps)


def longest_wait(database, running):
    longest = 0.0
    with closing(sqlite3.connect(database, timeout=600, isolation_level=None)) as connection:
        while not running.done():
            started = time.monotonic()
            connection.execute("BEGIN IMMEDIATE")
            longest = max(longest, time.monotonic() - started)
            connection.execute("END")
            time.sleep(0.2)
    return longest


def measure(label, database, path, expected):
    """Import in a new process, print a row, and return the peak memory."""
    Memory(database, embeddings=None).close()
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        running = pool.submit(run_import, database, path)
        wait = longest_wait(database, running)
        report, seconds, peak, steps = running.result()
    assert report.added == expected
    counts = f"{path.stat().st_size / 1e6:7.0f}  {report.threads:7,}  {report.added:8,}"
    print(f"{label:<19}{counts}  {seconds:5.1f}  {peak:7.0f}  {wait:14.1f}  {steps:14}", flush=True)
    return peak


def main():
    peaks = []
    print(f"{'':19}file MB  threads  messages  CPU s  peak MB  longest wait s  progress steps")
    for conversations, length in EXPORTS:
        with tempfile.TemporaryDirectory() as folder:
            write_export(path := Path(folder, "conversations.json"), conversations, length)
            peaks.append(measure("ChatGPT", Path(folder, "memory.db"), path, conversations * length))
    for turns in TRANSCRIPTS:
        with tempfile.TemporaryDirectory() as folder:
            path, database = Path(folder, "session.jsonl"), Path(folder, "memory.db")
            write_transcript(path, turns)
            peaks.append(measure("Claude Code", database, path, 2 * turns))
            write_transcript(path, 1, first_turn=turns)
            peaks.append(measure("  and one more turn", database, path, 2))
    return int(max(peaks) - peaks[0] > MOST_GROWTH_MB)


if __name__ == "__main__":
    sys.exit(main())
