"""Writes transcripts and fires hooks, as Claude Code does."""

import io
import json
import re
import sys
import uuid
from datetime import UTC, datetime, timedelta

from turnkeep.cli import main


class Agent:
    def __init__(self, db, root, capsys, monkeypatch):
        self.db, self.root, self._capsys, self._monkeypatch = db, root, capsys, monkeypatch
        self.now = datetime.now(UTC) - timedelta(hours=1)
        self.begin(root / "shop")

    def begin(self, project=None):
        """Begin a new session, by default in the same project."""
        self.project = self.cwd = str(project or self.project)
        self.session, self._last = str(uuid.uuid4()), None
        folder = self.root / "claude" / "projects" / re.sub("[^A-Za-z0-9]", "-", self.project)[:200]
        folder.mkdir(parents=True, exist_ok=True)
        self.transcript = folder / f"{self.session}.jsonl"

    def write(self, kind, content=None, **fields):
        self.now += timedelta(seconds=1)
        record = {"type": kind, "parentUuid": self._last, "uuid": str(uuid.uuid4()), "sessionId": self.session}
        record |= {"cwd": self.cwd, "timestamp": self.now.isoformat(), **fields}
        record |= {} if content is None else {"message": {"role": kind, "content": content}}
        self._last = record["uuid"]
        with self.transcript.open("a") as file:
            print(json.dumps(record), file=file)

    def talk(self, request, reply="Done.", result=None):
        self.write("user", request)
        if result:
            self.write("assistant", [{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": result}}])
            self.write("user", [{"type": "tool_result", "tool_use_id": "t", "content": result}])
        self.write("assistant", [{"type": "text", "text": reply}])

    def event(self, name, **fields):
        return json.dumps(
            {"hook_event_name": name, "transcript_path": str(self.transcript), "cwd": self.cwd, **fields}
        ).encode()

    def run(self, command, *flags, given=b""):
        """Returns the status, the output and the errors."""
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
        return main([command, "--user", "mei", "--db", self.db, *flags]), *self._capsys.readouterr()

    def stop(self, *flags, name="Stop"):
        assert self.run("hook", *flags, given=self.event(name)) == (0, "", "")

    def start(self, project=None, source="startup"):
        """Begin a new session, and return the text that it is given."""
        self.begin(project)
        status, out, errors = self.run("hook", given=self.event("SessionStart", source=source))
        assert (status, errors) == (0, "")
        return out and json.loads(out)["hookSpecificOutput"]["additionalContext"]
