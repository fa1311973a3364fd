"""Times Claude Code's hooks, each as a whole process: python -m benchmarks.hooks"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

RUNS, TOOL_ROUNDS = 5, 10


def add_turns(transcript: Path, turns: int) -> None:
    """Each turn has a request, ten tool rounds with results of 4 kB, and a reply."""
    call = ("assistant", [{"type": "tool_use", "id": "t", "name": "Read", "input": {}}])
    result = ("user", [{"type": "tool_result", "tool_use_id": "t", "content": "a line of the file\n" * 210}])
    with transcript.open("a") as file:
        for number in range(turns):
            request = ("user", f"Fix the rounding in invoice {number}")
            reply = ("assistant", [{"type": "text", "text": f"Invoice {number} now rounds to whole cents. " * 10}])
            for role, content in [request, *[call, result] * TOOL_ROUNDS, reply]:
                record = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": transcript.stem, "isSidechain": False}
                message = {"timestamp": datetime.now(UTC).isoformat(), "message": {"role": role, "content": content}}
                print(json.dumps(record | message), file=file)


def timed(name: str, transcript: Path) -> tuple[float, float]:
    """The seconds that a hook takes on the clock, and of the processor."""
    event = json.dumps({"hook_event_name": name, "transcript_path": str(transcript), "cwd": str(transcript.parent)})
    command = [sys.executable, "-m", "turnkeep", "hook", "--user=mei", f"--db={transcript.with_suffix('.db')}"]
    began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, input=event.encode(), stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> None:
    for turns in (20, 500):
        with tempfile.TemporaryDirectory() as folder:
            add_turns(transcript := Path(folder, "session.jsonl"), turns)
            timed("Stop", transcript)
            times: dict[str, list[tuple[float, float]]] = {"Stop": [], "SessionStart": []}
            for _ in range(RUNS):
                add_turns(transcript, 1)
                for name, each in times.items():
                    each.append(timed(name, transcript))
            for name, each in times.items():
                clock, processor = map(statistics.median, zip(*each, strict=True))
                size = transcript.stat().st_size / 1e6
                print(f"{name:<13}{turns:>4} turns, {size:4.1f} MB: {clock:.2f} s, {processor:.2f} s of the processor")


if __name__ == "__main__":
    main()
