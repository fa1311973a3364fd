"""Reading from and writing to a terminal or a pipe."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from turnkeep.errors import UsageError
from turnkeep.text import encodable, printable

Read = Callable[[str], str | None]
"""Shows a prompt and returns a line, or None at the end of input."""


def show(text: str = "", *, end: str = "\n") -> None:
    print(printable(text), end=end, flush=True)


def show_json(value: Any) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2, default=_plain)
    if printable(text) != text or (sys.stdout.encoding or "").lower() != "utf-8":
        text = json.dumps(value, indent=2, default=_plain)  # escaped, so that it reads back the same
    print(text)


def note(text: str) -> None:
    """Tell the person watching, on standard error, so that pipes carry only replies."""
    dim = sys.stderr.isatty() and "NO_COLOR" not in os.environ
    print(f"\x1b[2m{printable(text)}\x1b[0m" if dim else printable(text), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    print(f"turnkeep: {printable(' '.join(message.split()))}", file=sys.stderr)


@contextmanager
def progress_bar(title: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar on a terminal. Yields a function that takes how much is done, and of how much."""
    from tqdm import tqdm

    with tqdm(desc=title, unit=unit, unit_scale=True, leave=False, disable=not sys.stderr.isatty()) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield progress


def one_line(text: str, most: int = 100) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def minute(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def agrees(read: Read, question: str) -> bool:
    return (read(f"{question} [y/N] ") or "").strip().lower() in ("y", "yes", "是", "好")


def line_reader() -> Read:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        if isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(errors="surrogateescape")  # so that a bad line does not take its neighbours with it
        return _read_piped
    from prompt_toolkit import PromptSession
    from prompt_toolkit.patch_stdout import patch_stdout

    session: PromptSession[str] = PromptSession()  # its history stays in memory, where forgetting need not reach

    def read(prompt: str) -> str | None:
        try:
            with patch_stdout(raw=True):
                return session.prompt(prompt)
        except EOFError:
            return None

    return read


def _read_piped(prompt: str) -> str | None:
    if sys.stdin.isatty() or "?" in prompt:
        print(prompt, end="" if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
    if not (line := sys.stdin.readline()):
        return None
    if encodable(line) != line:
        cure = "convert it, or name its encoding, as in PYTHONIOENCODING=gbk"
        raise UsageError(f"a line of the input is not {sys.stdin.encoding} text: {cure}")
    return line.removeprefix("\ufeff").rstrip("\r\n")


def _plain(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)
