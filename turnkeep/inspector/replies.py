"""Runs the turns that the page starts. A turn outlives the request that began it, so any tab can follow or stop it."""

import asyncio
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage

from turnkeep.errors import UsageError
from turnkeep.graph.compiled import MemoryGraph

_REFRESH_SECONDS = 0.05
_CHARACTERS_PER_SECOND = 50_000  # a long reply is shown less often, as each showing parses all of it


@dataclass
class LiveReply:
    """A reply that is being written."""

    text: str = ""
    has_begun: bool = False
    """Whether the question has been stored."""
    is_hidden: bool = False
    error: Exception | None = None
    task: asyncio.Task[None] | None = None
    ended: threading.Event = field(default_factory=threading.Event)

    def follow(self) -> Iterator[str]:
        """Yield the text so far whenever it has changed, until the turn ends. Raises what the turn raised."""
        shown, has_ended = None, False
        while not has_ended:
            has_ended = self.ended.wait(_REFRESH_SECONDS + len(shown or "") / _CHARACTERS_PER_SECOND)
            text = "" if self.is_hidden else self.text
            if self.has_begun and text != shown:
                yield (shown := text)
        if self.error:
            raise self.error


class Replies:
    """One user's turns under way, by thread id. They run on an event loop, where a waiting one can be cancelled."""

    def __init__(self, graph: MemoryGraph, user_id: str) -> None:
        self._graph, self._user_id = graph, user_id
        self._live: dict[str, LiveReply] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="turnkeep-inspector", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._live)

    def get(self, thread_id: str) -> LiveReply | None:
        return self._live.get(thread_id)

    def start(self, thread_id: str, question: str, options: dict[str, Any]) -> LiveReply:
        """Begin a turn. `options` go into the run's `configurable`."""
        reply = LiveReply()
        if self._live.setdefault(thread_id, reply) is not reply:
            raise UsageError("a reply is still being written in this thread: wait for it, or stop it")
        asyncio.run_coroutine_threadsafe(self._run(reply, thread_id, question, options), self._loop)
        return reply

    def stop(self, thread_id: str) -> None:
        """Cancel a thread's turn. What was written so far is stored, marked as cut."""
        if (reply := self.get(thread_id)) and reply.task:
            self._loop.call_soon_threadsafe(_cancel_once, reply.task)

    def hide(self) -> None:
        """Show no more of the replies under way until they are stored, since they may repeat forgotten text."""
        for reply in list(self._live.values()):
            reply.is_hidden = True

    def close(self) -> None:
        """Wait for the turns under way, so that their replies are stored."""
        for reply in list(self._live.values()):
            reply.ended.wait()
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._loop.shutdown_asyncgens(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _run(self, reply: LiveReply, thread_id: str, question: str, options: dict[str, Any]) -> None:
        reply.task = asyncio.current_task()
        configurable = {**options, "user_id": self._user_id, "thread_id": thread_id}
        events = self._graph.astream(
            {"messages": [("user", question)]}, {"configurable": configurable}, stream_mode=["messages", "updates"]
        )
        try:
            async for mode, event in events:
                reply.has_begun = True
                if mode == "updates" and "tools" in event:
                    reply.text = ""  # that message is stored, and the next one begins
                elif mode == "messages":
                    message, origin = event
                    if isinstance(message, AIMessage) and origin.get("langgraph_node") == "respond":
                        reply.text += message.text
        except Exception as error:
            reply.error = error
        finally:
            del self._live[thread_id]
            reply.ended.set()


def _cancel_once(task: asyncio.Task[None]) -> None:
    if not task.cancelling():  # a second time would interrupt the storing of the reply
        task.cancel()
