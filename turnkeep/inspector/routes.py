"""What the page can ask for. No route takes a user: it is fixed at launch."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from langchain_core.messages import AIMessage
from pydantic import ConfigDict, Field, ValidationError, validate_call

from turnkeep.errors import UsageError
from turnkeep.graph.compiled import MemoryGraph
from turnkeep.inspector.views import (
    Form,
    Json,
    describe_erasure,
    describe_message,
    describe_preferences,
    parse_preference,
)
from turnkeep.limits import checked_id
from turnkeep.memory import Memory
from turnkeep.results import Hit

ROUTES: dict[str, Callable[["Routes", Json], object]] = {}
PAGE = 50

Place = Annotated[int, Field(ge=0, le=2**62)]

_SEARCH_TOKENS = 3000
_QUESTION_CHARACTERS = 200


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
        found = self.memory.threads(self.user_id, limit=limit + 1)
        listed = [
            {"id": thread.id, "title": thread.title, "at": thread.updated_at, "size": thread.message_count}
            for thread in found[:limit]
        ]
        return {"user": self.user_id, "threads": listed, "more": len(found) > limit}

    @route
    def thread(self, thread_id: str, around: str | None = None, mark: Place = 0) -> Json:
        """Open a thread at its last page, or around a message, which is then shown from near the offset `mark`."""
        reader = self.memory._reader
        if not (thread := self.memory._thread(self.user_id, thread_id)):
            return {"thread": None}
        described = reader.describe(thread)
        outline = {"title": described.title, "size": described.message_count, "summary": described.summary}
        if around is None or not (target := reader.entry(thread, checked_id(around, "message_id"))):
            entries, earlier = reader.entries_before(thread, None, PAGE)
            return {"thread": outline, "messages": [*map(describe_message, entries)], "earlier": earlier}
        before, earlier = reader.entries_before(thread, target.message.key, PAGE // 2)
        after, later = reader.entries_after(thread, target.message.key, PAGE // 2)
        messages = [*map(describe_message, before), describe_message(target, mark), *map(describe_message, after)]
        return {"thread": outline, "messages": messages, "earlier": earlier, "later": later}

    @route
    def page(self, thread_id: str, side: Literal["earlier", "later"], key: Place) -> Json:
        reader = self.memory._reader
        if not (thread := self.memory._thread(self.user_id, thread_id)):
            raise UsageError("that thread is no longer stored: reload the page")
        entries, more = (reader.entries_before if side == "earlier" else reader.entries_after)(thread, key, PAGE)
        return {"messages": [*map(describe_message, entries)], side: more}

    @route
    def message(self, thread_id: str, message_id: str) -> Json:
        thread = self.memory._thread(self.user_id, thread_id)
        if not (entry := thread and self.memory._reader.entry(thread, checked_id(message_id, "message_id"))):
            raise UsageError("that message is no longer stored: reload the page")
        return {"text": entry.message.text}

    @route
    def turn(self, thread_id: str, message_id: str) -> Json | None:
        """Say what the model was sent for a reply. Its sources are shown as they are now."""
        reader, thread = self.memory._reader, self.memory._thread(self.user_id, thread_id)
        if not thread or not (reply := reader.entry(thread, checked_id(message_id, "message_id"))):
            return None
        if not (context := reader.context(thread, message_id)):
            return None
        window = reader.window_of(thread, reply)
        asked = max((index for index, row in enumerate(window) if row.role == "user"), default=0)
        return {
            "budget": context.budget,
            "parts": context.parts,
            "question": window[asked].text[:_QUESTION_CHARACTERS] if window else "",
            "window": {"size": asked, "first": window[0].id} if asked else None,
            "hits": self._with_titles(context.hits),
            "facts": context.facts,
            "only_quotes": reply.message.only_quotes,
        }

    @route
    def chat(self, thread_id: str, text: str) -> Iterator[Json]:
        self.memory._thread(self.user_id, thread_id)  # refuses another user's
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
        return {"hits": self._with_titles(hits), "facts": facts if words else []}

    @route
    def profile(self) -> Json:
        facts = self.memory.facts(self.user_id, history=True)
        return {"preferences": describe_preferences(self.memory, self.user_id), "facts": facts[::-1]}

    @route
    def save_fact(self, text: str, replaces: str | None = None) -> Json:
        return {"id": self.memory.add_fact(self.user_id, text, replaces=replaces).id}

    @route
    def save_preference(self, key: str, text: str, form: Form = "text") -> None:
        self.memory.set_preference(self.user_id, key, parse_preference(text, form))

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

    def _with_titles(self, hits: Sequence[Hit]) -> list[Json]:
        titles = self.memory._reader.titles(hit.thread_id for hit in hits)
        return [{**vars(hit), "title": titles.get(hit.thread_id, "")} for hit in hits]
