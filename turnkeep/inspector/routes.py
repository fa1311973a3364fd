"""What the page can ask for. No route takes a user: it is fixed at launch."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from langchain_core.messages import AIMessage
from pydantic import ConfigDict, Field, ValidationError, validate_call

from turnkeep.archive.reader import describe_thread
from turnkeep.errors import UsageError
from turnkeep.graph.compiled import MemoryGraph
from turnkeep.inspector import preferences, transcript
from turnkeep.inspector.erasures import describe_erasure
from turnkeep.inspector.transcript import Json
from turnkeep.inspector.turns import describe_hits, explain_turn
from turnkeep.limits import checked_id
from turnkeep.memory import Memory
from turnkeep.stores.archive import ACTIVE, END, StoredMessage
from turnkeep.stores.threads import StoredThread

ROUTES: dict[str, Callable[["Routes", Json], object]] = {}

Place = Annotated[int, Field(ge=0, le=END)]

_SEARCH_TOKENS = 3000


def route(method: Callable[..., object]) -> Callable[..., object]:
    """Serve a method at /api/<its name>, with its arguments checked against its signature."""
    checked = validate_call(config=ConfigDict(strict=True))(method)

    def call(routes: "Routes", arguments: Json) -> object:
        if "self" in arguments:
            raise UsageError("the request's 'self' is wrong: there is no such argument")
        try:
            return checked(routes, **arguments)
        except ValidationError as error:
            fault = error.errors()[0]
            raise UsageError(f"the request's {next(iter(fault['loc']), 'text')!r} is wrong: {fault['msg']}") from None

    ROUTES[f"/api/{method.__name__}"] = call
    return method


@dataclass(frozen=True)
class Routes:
    memory: Memory
    graph: MemoryGraph
    user_id: str
    answering: set[threading.Thread] = field(default_factory=set)
    """The server's threads that are running a turn."""

    @route
    def threads(self, limit: Place = 100) -> Json:
        parts = self.memory.parts
        owner = parts.current_owner(self.user_id)
        listed: list[Json] = []
        for stored in parts.threads.for_user(owner) if owner else []:
            if (thread := describe_thread(parts, stored)).message_count:
                if len(listed) == limit:
                    return {"user": self.user_id, "threads": listed, "more": True}
                listed.append(
                    {"id": thread.id, "title": thread.title, "at": thread.updated_at, "size": thread.message_count}
                )
        return {"user": self.user_id, "threads": listed, "more": False}

    @route
    def thread(self, thread_id: str, around: str | None = None, mark: Place = 0) -> Json:
        """A thread and its last page, or the page around a message, which is then shown from near `mark`."""
        parts, thread = self.memory.parts, self._thread(thread_id)
        if not thread:
            return {"thread": None}
        target = None if around is None else self._message(thread, around)
        page = transcript.around(parts, thread, target, mark) if target else transcript.before(parts, thread, END)
        return {"thread": transcript.outline(parts, thread), **page}

    @route
    def page(self, thread_id: str, side: Literal["earlier", "later"], key: Place) -> Json:
        read = transcript.before if side == "earlier" else transcript.after
        return read(self.memory.parts, self._existing(thread_id), key)

    @route
    def message(self, thread_id: str, message_id: str) -> Json:
        if not (row := self._message(self._existing(thread_id), message_id)):
            raise UsageError("that message is no longer stored: reload the page")
        return {"text": row.text}

    @route
    def turn(self, thread_id: str, message_id: str) -> Json | None:
        context = self.memory.context(self.user_id, thread_id, message_id)
        return explain_turn(self.memory.parts, self._existing(thread_id), context) if context else None

    @route
    def chat(self, thread_id: str, text: str) -> Iterator[Json]:
        self._thread(thread_id)
        if not text.strip():
            raise UsageError("the message is empty: type something")
        return self._reply(thread_id, text)

    @route
    def search(self, query: str) -> Json:
        hits = self.memory.recall(self.user_id, query, max_tokens=_SEARCH_TOKENS).hits
        words = query.casefold().split()
        facts = [
            fact for fact in self.memory.facts(self.user_id) if all(word in fact.text.casefold() for word in words)
        ]
        return {"hits": describe_hits(self.memory.parts, hits), "facts": facts if words else []}

    @route
    def profile(self) -> Json:
        facts = self.memory.facts(self.user_id, history=True)
        return {"preferences": preferences.listed(self.memory, self.user_id), "facts": facts[::-1]}

    @route
    def save_fact(self, text: str, replaces: str | None = None) -> Json:
        return {"id": self.memory.add_fact(self.user_id, text, replaces=replaces).id}

    @route
    def save_preference(self, key: str, text: str, form: preferences.Form = "text") -> None:
        self.memory.set_preference(self.user_id, key, preferences.parsed(text, form))

    @route
    def remove_preference(self, key: str) -> None:
        self.memory.set_preference(self.user_id, key, None)

    @route
    def forget(
        self,
        dry_run: bool,
        text: str | None = None,
        fact_id: str | None = None,
        message_id: str | None = None,
        thread_id: str | None = None,
        everything: bool = False,
    ) -> Json:
        target: dict[str, Any] = {"text": text, "fact_id": fact_id, "message_id": message_id, "thread_id": thread_id}
        return describe_erasure(self.memory.forget(self.user_id, **target, everything=everything, dry_run=dry_run))

    def _reply(self, thread_id: str, text: str) -> Iterator[Json]:
        ids = {"user_id": self.user_id, "thread_id": thread_id}
        chunks = self.graph.stream({"messages": [("user", text)]}, {"configurable": ids}, stream_mode="messages")
        self.answering.add(threading.current_thread())
        try:
            for message, origin in chunks:
                if isinstance(message, AIMessage) and origin.get("langgraph_node") == "respond" and message.text:
                    yield {"id": message.id, "text": str(message.text)}
        finally:
            self.answering.discard(threading.current_thread())

    def _thread(self, thread_id: str) -> StoredThread | None:
        self.memory.parts.expire(self.user_id)
        return self.memory._threads.find(self.user_id, checked_id(thread_id, "thread_id"))

    def _existing(self, thread_id: str) -> StoredThread:
        if not (thread := self._thread(thread_id)):
            raise UsageError("that thread is no longer stored: reload the page")
        return thread

    def _message(self, thread: StoredThread, message_id: str) -> StoredMessage | None:
        row = self.memory._archive.find(thread.key, checked_id(message_id, "message_id"))
        return row if row and row.status == ACTIVE else None
