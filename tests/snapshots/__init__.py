"""The requests that models receive, kept as text files. UPDATE_SNAPSHOTS=1 rewrites them."""

import os
from pathlib import Path


def assert_snapshot(name, messages):
    path = Path(__file__).with_name(f"{name}.txt")
    text = "\n".join(f"=== {message.type} ===\n{message.text}\n" for message in messages)
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        path.write_text(text, encoding="utf-8", newline="\n")
    assert text == path.read_text(encoding="utf-8"), f"if the change to {path.name} is meant, set UPDATE_SNAPSHOTS=1"
