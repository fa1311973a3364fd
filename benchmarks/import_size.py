"""An import's peak memory, and how long it keeps another writer waiting. Exits 1 if memory grows with the file.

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
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from turnkeep import Memory

CASES = [(10, 40), (3000, 40), (1, 30_000)]  # conversations, and messages in each
MOST_GROWTH_MB = 60


def write_export(path, conversations, length):
    """ChatGPT's layout. As in real exports, most of the bytes are metadata."""
    chance = random.Random(0)
    words = ["".join(chance.choices("aeioubdklmnprst", k=chance.randint(2, 8))) for _ in range(5000)]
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


def run_import(database, path):
    with Memory(database, embeddings=None) as memory:
        started = time.process_time()
        report = memory.import_file("mei", path)
        seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return report.added, seconds, peak / 1e6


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


def main():
    peaks = []
    print("file MB  threads  messages  CPU s  peak MB  longest wait s")
    for conversations, length in CASES:
        with tempfile.TemporaryDirectory() as folder:
            path, database = Path(folder, "conversations.json"), Path(folder, "memory.db")
            write_export(path, conversations, length)
            Memory(database, embeddings=None).close()
            with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
                running = pool.submit(run_import, database, path)
                wait = longest_wait(database, running)
                added, seconds, peak = running.result()
            assert added == conversations * length
            size = path.stat().st_size / 1e6
        peaks.append(peak)
        print(f"{size:7.0f}  {conversations:7,}  {added:8,}  {seconds:5.0f}  {peak:7.0f}  {wait:14.1f}", flush=True)
    return int(max(peaks) - peaks[0] > MOST_GROWTH_MB)


if __name__ == "__main__":
    sys.exit(main())
