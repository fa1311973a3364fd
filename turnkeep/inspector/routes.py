"""What the page can ask for. No route takes a user: it is fixed at launch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError, validate_call

from turnkeep.archive.reader import ArchiveReader, summary_kind
from turnkeep.errors import UsageError
from turnkeep.forgetting.expiry import Catalog
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.inspector.fact_form import save_fact, zone_for
from turnkeep.inspector.markdown import parse
from turnkeep.inspector.replies import LiveReply, Replies
from turnkeep.inspector.views import (
    Form,
    Json,
    describe_erasure,
    describe_facts,
    describe_hits,
    describe_message,
    describe_past_hits,
    describe_preferences,
    editable,
    parse_preference,
)
from turnkeep.learning.preferences import zone_of
from turnkeep.limits import checked_id
from turnkeep.memory import Memory
from turnkeep.results import Fact, FactKind, Thread

ROUTES: dict[str, Callable[["Routes", Json], object]] = {}
PAGE = 50

Place = Annotated[int, Field(ge=0, le=2**62)]
Mark = Annotated[list[Place], Field(min_length=2, max_length=2)]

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
    catalog: Catalog
    reader: ArchiveReader
    user_id: str
    replies: Replies
    _drafts: dict[str, Json] = field(default_factory=dict)
    """Unsent messages, by thread. Here they outlast a reload, reach no disk, and can be forgotten."""

    @route
    def threads(self, limit: Place = 100, space: str | None = None) -> Json:
        """List the user's spaces, and the threads of one: `space` if it exists, or else the one used last."""
        spaces = self.reader.spaces(self.user_id)
        if space not in spaces:
            space = spaces[0]
        found = self.memory.threads(self.user_id, limit=limit + 1, space=space)
        threads = [*map(_describe_thread, found[:limit])]
        return {
            "user": self.user_id,
            "spaces": sorted(spaces),
            "space": space,
            "threads": threads,
            "more": len(found) > limit,
        }

    @route
    def thread(self, thread_id: str, around: str | None = None, mark: Mark | None = None) -> Json:
        """Open a thread at its last page, or around a message. `mark` is the span to highlight in that message."""
        reader = self.reader
        # Read first: a turn that ends meanwhile is then either in the page or still reported.
        live = {"answering": bool(self.replies.get(thread_id))}
        if not (thread := self.catalog.thread(self.user_id, thread_id)):
            return {"thread": None, **live}
        described = reader.describe(thread)
        outline = {**_describe_thread(described), "summary": thread.summary, "kind": summary_kind(thread.summary)}
        if around is None or not (target := reader.entry(thread, checked_id(around, "message_id"))):
            entries, earlier = reader.entries_before(thread, None, PAGE)
            messages = [describe_message(entry, whole=entry is entries[-1] and entry.has_context) for entry in entries]
            return {"thread": outline, "messages": messages, "earlier": earlier, **live}
        before, earlier = reader.entries_before(thread, target.message.key, PAGE // 2)
        after, later = reader.entries_after(thread, target.message.key, PAGE // 2)
        marked = describe_message(target, (mark[0], mark[1]) if mark else None)
        messages = [*map(describe_message, before), marked, *map(describe_message, after)]
        return {"thread": outline, "messages": messages, "earlier": earlier, "later": later, **live}

    @route
    def page(self, thread_id: str, side: Literal["earlier", "later"], key: Place) -> Json:
        reader = self.reader
        if not (thread := self.catalog.thread(self.user_id, thread_id)):
            raise UsageError("that thread is no longer stored: reload the page")
        entries, more = (reader.entries_before if side == "earlier" else reader.entries_after)(thread, key, PAGE)
        return {"messages": [*map(describe_message, entries)], side: more}

    @route
    def message(self, thread_id: str, message_id: str) -> Json:
        """Give the whole of a message that was folded."""
        thread = self.catalog.thread(self.user_id, thread_id)
        if not (entry := thread and self.reader.entry(thread, checked_id(message_id, "message_id"))):
            raise UsageError("that message is no longer stored: reload the page")
        return describe_message(entry, whole=True)

    @route
    def rename(self, thread_id: str, title: str) -> None:
        self.memory.update_thread(self.user_id, thread_id, title=title)

    @route
    def turn(self, thread_id: str, message_id: str, timezone: str | None = None) -> Json | None:
        """Say what the model was sent for a reply. Its sources are shown as they are now."""
        reader, thread = self.reader, self.catalog.thread(self.user_id, thread_id)
        if not thread or not (reply := reader.entry(thread, checked_id(message_id, "message_id"))):
            return None
        if not (context := reader.context(thread, message_id)):
            return None
        window, shortened = reader.window_of(thread, reply)
        asked = max((index for index, row in enumerate(window) if row.role == "user"), default=0)
        return {
            "budget": context.budget,
            "parts": context.parts,
            "question": window[asked].text[:_QUESTION_CHARACTERS] if window else "",
            "window": {"size": asked, "first": window[0].id} if asked else None,
            "question_shortened": bool(window) and window[asked].id in shortened,
            "tool_rounds": sum(row.calls_tools for row in window[asked:]),
            "hits": describe_past_hits(self.reader, context.hits),
            "facts": self._describe_facts(context.facts, timezone),
            "only_quotes": reply.message.only_quotes,
        }

    @route
    def chat(
        self, thread_id: str, text: str, timezone: str | None = None, space: str = "", private: bool = False
    ) -> Iterator[Json]:
        """Begin a turn, and follow it. `timezone` is the browser's; `space` and `private` are for a new thread."""
        self.catalog.thread(self.user_id, thread_id)  # refuses another user's
        if not text.strip():
            raise UsageError("the message is empty: type something")
        options = {"timezone": timezone if zone_of(timezone) else None, "space": space, "private": private}
        return _events(self.replies.start(thread_id, text, options))

    @route
    def follow(self, thread_id: str) -> Iterator[Json]:
        reply = self.replies.get(thread_id)
        return _events(reply) if reply else iter(())

    @route
    def stop(self, thread_id: str) -> None:
        self.replies.stop(thread_id)

    @route
    def search(self, query: str, space: str = "", timezone: str | None = None) -> Json:
        hits = self.memory.recall(self.user_id, query, max_tokens=_SEARCH_TOKENS, space=space).hits
        words = query.casefold().split()
        known = self.memory.facts(self.user_id, space=space) if words else []
        facts = [fact for fact in known if all(word in fact.text.casefold() for word in words)]
        return {"hits": describe_hits(self.reader, hits), "facts": self._describe_facts(facts, timezone)}

    @route
    def profile(self, space: str = "", timezone: str | None = None) -> Json:
        facts = self._describe_facts(self.memory.facts(self.user_id, history=True, space=space)[::-1], timezone)
        values, sources = self.memory.preferences(self.user_id), self.reader.preference_sources(self.user_id)
        text = self.memory.profile(self.user_id, space=space)
        return {"text": text, "preferences": describe_preferences(values, sources), "facts": facts}

    def _describe_facts(self, facts: Sequence[Fact], timezone: str | None) -> list[Json]:
        return describe_facts(self.reader, facts, zone_for(self.memory, self.user_id, timezone))

    @route
    def save_fact(
        self,
        text: str,
        replaces: str | None = None,
        space: str = "",
        kind: FactKind | None = None,
        until: str | None = None,
        timezone: str | None = None,
    ) -> Json:
        """Add or correct a fact. `until` is its last day, or "never". A correction keeps what is left out."""
        zone = zone_for(self.memory, self.user_id, timezone)
        fact = save_fact(
            self.memory, self.user_id, text, replaces=replaces, space=space, kind=kind, until=until, zone=zone
        )
        return {"id": fact.id}

    @route
    def save_preference(self, key: str, text: str, form: Form = "text", replace: bool = False) -> Json:
        """Save a preference. One that is already set is reported instead, unless `replace` is given."""
        value = parse_preference(text, form)
        if not replace and key in (current := self.memory.preferences(self.user_id)):
            return {"existing": editable(current[key])["text"]}
        self.memory.set_preference(self.user_id, key, value)
        return {}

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
        space: str | None = None,
        related: bool = False,
    ) -> Json:
        target: dict[str, Any] = {"text": text, "fact_id": fact_id, "message_id": message_id, "thread_id": thread_id}
        named = {name: value for name, value in target.items() if value is not None}
        named |= {"everything": True} if everything else {}
        erasure = self.memory.forget(self.user_id, **named, space=space, dry_run=dry_run, related=related)
        if not dry_run:
            self.replies.hide()
            self._forget_in_drafts(text, erasure.threads, all_of_them=everything or not named)
        return describe_erasure(erasure, self.reader.titles({each.thread_id for each in erasure.related}))

    def _forget_in_drafts(self, text: str | None, thread_ids: Sequence[str], *, all_of_them: bool) -> None:
        for thread_id, draft in list(self._drafts.items()):
            if all_of_them or thread_id in thread_ids:
                self._drafts.pop(thread_id, None)
            elif text:
                draft["text"] = TextMatcher([text]).cut_from(draft["text"])

    @route
    def drafts(self) -> list[Json]:
        return [
            {**draft, "id": thread_id, "is_new": not self.catalog.thread(self.user_id, thread_id)}
            for thread_id, draft in list(self._drafts.items())
        ]

    @route
    def save_draft(self, thread_id: str, text: str, private: bool = False) -> None:
        self.catalog.thread(self.user_id, thread_id)  # refuses another user's
        self._drafts.pop(thread_id, None)
        if text:
            self._drafts[thread_id] = {"text": text, "private": private}


def _describe_thread(thread: Thread) -> Json:
    return {
        "id": thread.id,
        "title": thread.title,
        "at": thread.updated_at,
        "size": thread.message_count,
        "space": thread.space or "",
        "private": thread.private,
    }


def _events(reply: LiveReply) -> Iterator[Json]:
    return ({"text": text, "tree": parse(text)} for text in reply.follow())
