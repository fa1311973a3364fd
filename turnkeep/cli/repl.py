"""The prompt loop of `turnkeep chat`, and its slash commands."""

import re
import secrets
import sys
from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from turnkeep.cli.memories import forget_after_asking, hit_line, show_facts, show_threads
from turnkeep.cli.terminal import Read, complain, note, one_line, show
from turnkeep.errors import UsageError
from turnkeep.graph.compiled import MemoryGraph
from turnkeep.inspector.fact_form import zone_for
from turnkeep.memory import Memory
from turnkeep.messages import role_of, text_of
from turnkeep.models.failures import explain

HELP = """\
/new            begin a new thread
/threads        list your threads
/resume THREAD  go back to one of them
/compact        fold this thread into its summary now
/context        what the model was sent for the last reply
/facts          what is known about you
/forget TEXT    erase a text from everywhere, after a preview
/help           this list
/quit           leave (or Ctrl-D); Ctrl-C stops a reply"""

_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)
_METER_CELLS = 12


class _LastRequest(BaseCallbackHandler):
    def __init__(self) -> None:
        self.messages: list[BaseMessage] = []

    def on_chat_model_start(self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **run: Any) -> None:
        if (run.get("metadata") or {}).get("langgraph_node") == "respond":
            self.messages = messages[0]


class Chat:
    def __init__(
        self, memory: Memory, graph: MemoryGraph, user_id: str, read: Read, *, space: str | None, private: bool
    ) -> None:
        self._memory, self._graph, self._user_id, self._read = memory, graph, user_id, read
        self._space, self._private = space, private
        self._thread_id = ""
        self._request = _LastRequest()
        self.is_watched = sys.stdin.isatty() and sys.stderr.isatty()
        self._commands: dict[str, Callable[[str], object]] = {
            "new": lambda _: self.open(None),
            "threads": lambda _: show_threads(memory.threads(user_id, space=space)),
            "resume": self._resume,
            "compact": self._compact,
            "context": self._context,
            "facts": lambda _: show_facts(memory.facts(user_id, space=space), zone_for(memory, user_id)),
            "forget": self._forget,
            "help": lambda _: show(HELP),
        }

    def open(self, thread_id: str | None) -> None:
        thread_id = secrets.token_hex(4) if thread_id is None else thread_id
        earlier = self._memory.history(self._user_id, thread_id)
        self._thread_id, self._request = thread_id, _LastRequest()
        if self.is_watched:
            note(f"Thread {thread_id}, {len(earlier):,} messages so far:" if earlier else f"New thread {thread_id}.")
            for message in earlier[-4:]:
                note(f"  {role_of(message)}: {one_line(text_of(message))}")

    def run(self) -> int:
        """Chat until the input ends. A failed line does not end it, but a script learns of it from the exit status."""
        failed = False
        while True:
            try:
                line = self._read("› ")
                if line is None or line.strip() in ("/quit", "/exit"):
                    return int(failed and not self.is_watched)
                self._handle(line)
            except KeyboardInterrupt:
                if not self.is_watched:
                    raise
                note("Stopped. Ctrl-D leaves.")
            except BrokenPipeError:
                raise
            except Exception as error:
                complain(explain(error))
                failed = True

    def _handle(self, line: str) -> None:
        if not (command := _COMMAND.fullmatch(line.strip())):
            if line.strip():
                self._say(line)
        elif command[1] in self._commands:
            self._commands[command[1]](command[2] or "")
        else:
            raise UsageError(f"there is no command /{command[1]}: /help lists them")

    def _config(self) -> RunnableConfig:
        ids = {"thread_id": self._thread_id, "user_id": self._user_id}
        return {"configurable": {**ids, "space": self._space, "private": self._private}, "callbacks": [self._request]}

    def _say(self, text: str) -> None:
        began = False
        try:
            for message, _ in self._graph.stream(
                {"messages": [("user", text)]}, self._config(), stream_mode="messages"
            ):
                if isinstance(message, AIMessage) and (words := text_of(message)):
                    show(words, end="")
                    began = True
        finally:
            if began:
                show()
        if self.is_watched and (sent := self._memory.context(self._user_id, self._thread_id)):
            used = f"{_bar(sent.tokens, sent.budget)} {sent.tokens:,}/{sent.budget:,} tokens"
            note(f"{used} · {len(sent.hits)} recalled\n")

    def _resume(self, thread_id: str) -> None:
        if thread_id not in [thread.id for thread in self._memory.threads(self._user_id, space=self._space)]:
            raise UsageError(f"you have no thread {thread_id!r}: /threads lists them")
        self.open(thread_id)

    def _compact(self, _: str) -> None:
        show(self._graph.compact(self._config()) or "Nothing to summarise yet: the last turn always stays.")

    def _context(self, _: str) -> None:
        if not (sent := self._memory.context(self._user_id, self._thread_id)):
            show("Nothing has been sent in this thread yet.")
            return
        for part, size in sent.parts.items():
            show(f"{part:<12}{size:>7,}  {_bar(size, sent.budget)}")
        show(f"{'total':<12}{sent.tokens:>7,}  of {sent.budget:,} tokens")
        if sent.hits:
            show("\n".join(["", "Recalled:", *map(hit_line, sent.hits)]))
        for message in self._request.messages:
            show(f"\n── {role_of(message)} ──\n{text_of(message)}")

    def _forget(self, text: str) -> None:
        if not text:
            raise UsageError("say what to forget, as in /forget 4821")
        self._request = _LastRequest()
        forget_after_asking(self._memory, self._user_id, self._read, text=text)


def _bar(size: int, budget: int) -> str:
    filled = -(-size * _METER_CELLS // budget)
    return "▰" * filled + "▱" * (_METER_CELLS - filled)
