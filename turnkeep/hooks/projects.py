"""A project's space is the path of its folder."""

import json
import os
import re
from pathlib import Path, PurePosixPath, PureWindowsPath

from turnkeep.limits import MAX_ID_CHARACTERS
from turnkeep.text import digest, storable

_WORKTREE = re.compile(r"[/\\]\.claude[/\\]worktrees[/\\].*", re.DOTALL)


def space_of(folder: str) -> str:
    """The space of a folder, by whatever link it is reached. Claude Code's worktrees belong to their project."""
    path = _WORKTREE.sub("", os.path.realpath(folder) if os.path.isabs(folder) else folder)
    if len(path) <= MAX_ID_CHARACTERS and storable(path) == path:
        return path
    return f"{storable(path[-MAX_ID_CHARACTERS // 2 :])} {digest(path)}"


def current_space(folder: str | None = None) -> str:
    """The space of the project in which Claude Code was started, wherever it has gone since; or else of a folder."""
    return space_of(os.environ.get("CLAUDE_PROJECT_DIR") or folder or os.getcwd())


def project_of(transcript: Path, folder: str) -> str:
    """The project among a folder and those above it: Claude Code files a transcript under that one's name."""
    path = PurePosixPath(folder) if folder.startswith("/") else PureWindowsPath(folder)
    named = (each for each in (path, *path.parents) if _letters(str(each)) == _letters(transcript.parent.name))
    return str(next(named, folder))


def first_folder(transcript: Path) -> str | None:
    """The folder that a transcript's session began in, if a record says."""
    with transcript.open(encoding="utf-8-sig", errors="replace") as lines:
        for line in lines:
            try:
                record = json.loads(line)
            except ValueError:
                continue  # the import reports it
            if isinstance(record, dict) and isinstance(folder := record.get("cwd"), str) and folder:
                return folder
    return None


def _letters(name: str) -> str:
    """A path as Claude Code names its folder of transcripts."""
    return re.sub("[^A-Za-z0-9]", "-", name)
