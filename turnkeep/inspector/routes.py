"""What the page needs beyond the API: views of what is stored, drafts, and the replies under way."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query, Response
from pydantic import Field

from turnkeep.archive.reader import summary_kind
from turnkeep.errors import UsageError
from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.inspector.fact_form import save_fact, zone_for
from turnkeep.inspector.markdown import parse
from turnkeep.inspector.replies import LiveReply
from turnkeep.inspector.search import Words
from turnkeep.inspector.views import (
    Json,
    describe_erasure,
    describe_facts,
    describe_hits,
    describe_message,
    describe_past_hits,
    describe_preferences,
)
from turnkeep.learning.preferences import zone_of
from turnkeep.limits import checked_id
from turnkeep.memory import Memory, services_of
from turnkeep.results import Fact, FactKind
from turnkeep.server.memory_shapes import Forgetting, Keywords
from turnkeep.text import encodable

PAGE = 50

Place = Annotated[int, Field(ge=0, le=2**62)]
Mark = Annotated[tuple[Place, Place] | None, Query()]

_SEARCH_TOKENS = 3000
_QUESTION_CHARACTERS = 200


class Search(Keywords):
    query: str
    space: str = ""
    timezone: str | None = None


class FactForm(Keywords):
    text: str
    replaces: str | None = None
    space: str = ""
    kind: FactKind | None = None
    until: str | None = None
    timezone: str | None = None


class Draft(Keywords):
    thread_id: str
    text: str
    private: bool = False


class PageRoutes:
    """No route takes a user: it is fixed at launch. A user's text comes in a body, so that no URL holds any."""

    def __init__(self, memory: Memory, user_id: str) -> None:
        services = services_of(memory)
        self.memory, self.catalog, self.reader, self.user_id = memory, services.catalog, services.reader, user_id
        self.replies: dict[str, LiveReply] = {}
        self._drafts: dict[str, Draft] = {}  # here they outlast a reload, reach no disk, and can be forgotten

    def router(self) -> APIRouter:
        router = APIRouter(include_in_schema=False)
        for view in (self.session, self.thread, self.page, self.message, self.turn, self.profile, self.drafts):
            router.get(f"/{view.__name__}")(view)
        router.get("/follow")(self.follow)
        for action in (self.stop, self.markdown, self.search, self.save_fact, self.forget, self.save_draft):
            router.post(f"/{action.__name__}")(action)
        return router

    def session(self, timezone: str | None = None) -> Json:
        """Name the user and their spaces, the one used last first. A time zone is given back if it is known."""
        known = timezone if zone_of(timezone) else None
        return {"user": self.user_id, "spaces": self.reader.spaces(self.user_id), "timezone": known}

    def thread(self, thread_id: str, around: str | None = None, mark: Mark = None) -> Json:
        """Open a thread at its last page, or around a message. `mark` is the span to highlight in that message."""
        reader = self.reader
        # Read first: a turn that ends meanwhile is then either in the page or still reported.
        live = {"answering": thread_id in self.replies}
        if not (thread := self.catalog.thread(self.user_id, thread_id)):
            return {"thread": None, **live}
        outline = {**vars(reader.describe(thread)), "space": thread.space, "kind": summary_kind(thread.summary)}
        if around is None or not (target := reader.entry(thread, checked_id(around, "message_id"))):
            entries, earlier = reader.entries_before(thread, None, PAGE)
            messages = [describe_message(entry, whole=entry is entries[-1] and entry.has_context) for entry in entries]
            return {"thread": outline, "messages": messages, "earlier": earlier, **live}
        before, earlier = reader.entries_before(thread, target.message.key, PAGE // 2)
        after, later = reader.entries_after(thread, target.message.key, PAGE // 2)
        messages = [*map(describe_message, before), describe_message(target, mark), *map(describe_message, after)]
        return {"thread": outline, "messages": messages, "earlier": earlier, "later": later, **live}

    def page(self, thread_id: str, side: Literal["earlier", "later"], key: Place) -> Json:
        reader = self.reader
        if not (thread := self.catalog.thread(self.user_id, thread_id)):
            raise UsageError("that thread is no longer stored: reload the page")
        entries, more = (reader.entries_before if side == "earlier" else reader.entries_after)(thread, key, PAGE)
        return {"messages": [*map(describe_message, entries)], side: more}

    def message(self, thread_id: str, message_id: str) -> Json:
        """Give the whole of a message that was folded."""
        thread = self.catalog.thread(self.user_id, thread_id)
        if not (entry := thread and self.reader.entry(thread, checked_id(message_id, "message_id"))):
            raise UsageError("that message is no longer stored: reload the page")
        return describe_message(entry, whole=True)

    def turn(self, thread_id: str, message_id: str, timezone: str | None = None) -> Json | None:
        """Say what the model was sent for a reply. Its sources are shown as they are now."""
        reader, thread = self.reader, self.catalog.thread(self.user_id, thread_id)
        if not thread or not (reply := reader.entry(thread, checked_id(message_id, "message_id"))):
            return None
        if not (context := reader.context(thread, message_id)):
            return None
        window, shortened = reader.window_of(thread, reply)
        question = reader.question_of(reply)
        earlier = [row for row in window if question and row.key < question.key]
        return {
            "budget": context.budget,
            "parts": context.parts,
            "question": question.text[:_QUESTION_CHARACTERS] if question else "",
            "question_forgotten": question is not None and question.role != "user",
            "window": {"size": len(earlier), "first": earlier[0].id} if earlier else None,
            "question_shortened": question is not None and question.id in shortened,
            "tool_rounds": sum(row.calls_tools for row in window[len(earlier) :]),
            "hits": describe_past_hits(self.reader, context.hits),
            "facts": self._describe_facts(context.facts, timezone),
            "only_quotes": reply.message.only_quotes,
        }

    async def follow(self, thread_id: str) -> Response:
        """Repeat the answer of the completion that is under way in a thread."""
        return await reply.response() if (reply := self.replies.get(thread_id)) else Response()

    async def stop(self, thread_id: Annotated[str, Body(embed=True)]) -> None:
        """End a thread's turn. What was written so far is stored, marked as cut."""
        if reply := self.replies.get(thread_id):
            reply.stopped.set()

    def markdown(self, text: Annotated[str, Body(embed=True)]) -> Json:
        return {"tree": parse(encodable(text))}

    def search(self, form: Search) -> Json:
        """Find what holds every word that was typed, and then what else recall finds."""
        user_id, space, words = self.user_id, form.space, Words(form.query)
        now = datetime.now(zone) if (zone := zone_of(form.timezone)) else None
        recalled = self.memory.recall(user_id, form.query, max_tokens=_SEARCH_TOKENS, now=now, space=space).hits
        partition = self.catalog.partition(user_id, space)
        hits = words.passages(recalled, self.reader.searchable(partition) if partition else ())
        facts = [fact for fact in self.memory.facts(user_id, space=space) if words.are_in(fact.text)]
        found = {"similar" if words.are_missing_from(hits) else "hits": describe_hits(self.reader, hits)}
        return {"hits": [], "similar": [], **found, "facts": self._describe_facts(facts, form.timezone)}

    def profile(self, space: str = "", timezone: str | None = None) -> Json:
        facts = self._describe_facts(self.memory.facts(self.user_id, history=True, space=space)[::-1], timezone)
        values, sources = self.memory.preferences(self.user_id), self.reader.preference_sources(self.user_id)
        text = self.memory.profile(self.user_id, space=space)
        return {"text": text, "preferences": describe_preferences(values, sources), "facts": facts}

    def _describe_facts(self, facts: Sequence[Fact], timezone: str | None) -> list[Json]:
        return describe_facts(self.reader, facts, zone_for(self.memory, self.user_id, timezone))

    def save_fact(self, form: FactForm) -> Fact:
        """Add or correct a fact. `until` is its last day, or "never". A correction keeps what is left out."""
        zone = zone_for(self.memory, self.user_id, form.timezone)
        return save_fact(self.memory, self.user_id, **form.model_dump(exclude={"timezone"}), zone=zone)

    def forget(self, target: Annotated[Forgetting, Body()]) -> Json:
        """Forget as the API does, and in the drafts and the replies under way too. Says it briefly."""
        erasure = self.memory.forget(self.user_id, **target)
        if not target.get("dry_run"):
            for reply in list(self.replies.values()):
                reply.task.get_loop().call_soon_threadsafe(reply.hide)
            self._forget_in_drafts(target, erasure.threads)
        return describe_erasure(erasure, self.reader)

    def _forget_in_drafts(self, target: Forgetting, thread_ids: Sequence[str]) -> None:
        takes_all = not target.keys() & {"text", "fact_id", "message_id", "thread_id"} or target.get("everything")
        for thread_id, draft in list(self._drafts.items()):
            if takes_all or thread_id in thread_ids:
                self._drafts.pop(thread_id, None)
            elif "text" in target:
                draft.text = TextMatcher([target["text"]]).cut_from(draft.text)

    def drafts(self) -> list[Json]:
        return [
            {**dict(draft), "is_new": not self.catalog.thread(self.user_id, draft.thread_id)}
            for draft in list(self._drafts.values())
        ]

    def save_draft(self, draft: Draft) -> None:
        self.catalog.thread(self.user_id, draft.thread_id)  # refuses another user's
        self._drafts.pop(draft.thread_id, None)
        if draft.text:
            self._drafts[draft.thread_id] = draft.model_copy(update={"text": encodable(draft.text)})
