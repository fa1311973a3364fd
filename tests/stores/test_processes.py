"""Real processes on one file: together, on its first start, and killed."""

import subprocess
import sys

from benchmarks.crashes import crash_and_check
from tests.fakes import texts
from turnkeep import Memory

TOGETHER = """
import sys
from langchain_core.language_models import FakeListChatModel
from turnkeep import Memory, build_graph

print("ready", flush=True)
sys.stdin.read()
memory = Memory(sys.argv[1], embeddings=None)
graph = build_graph(FakeListChatModel(responses=["ok"]), memory, memory_model=None)
for turn in range(5):
    for thread in ("shared", sys.argv[2]):
        graph.invoke({"messages": f"{sys.argv[2]}-{turn}"}, {"configurable": {"thread_id": thread, "user_id": "mei"}})
"""


def test_eight_processes_start_one_file_share_a_thread_and_exit_without_closing(url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", TOGETHER, url, f"p{n}"], **pipes) for n in range(8)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.close()
    assert [(worker.stderr.read(), worker.wait()) for worker in workers] == [(b"", 0)] * 8
    with Memory(url, embeddings=None) as memory:
        shared = texts(memory.history("mei", "shared"))
    assert sorted(shared[::2]) == [f"p{n}-{turn}" for n in range(8) for turn in range(5)]
    assert shared[1::2] == ["ok"] * 40


def test_killed_processes_lose_no_returned_turn(url):
    assert crash_and_check(url, kills=3, seed=0)["turns returned"] > 0
