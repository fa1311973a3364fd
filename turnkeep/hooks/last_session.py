"""Where the work left off: the last sessions' final requests and replies, quoted in brief and with no secret."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import islice, pairwise
from typing import NamedTuple

from turnkeep.learning.own_words import own_words
from turnkeep.learning.secrets import masked_strictly, passwords_in, passwords_listed, speaks_of_secrets
from turnkeep.prompt.tokens import head, tail
from turnkeep.stores.archive import END, Archive
from turnkeep.text import Count, block, quoted, sentences

_MOST_SESSIONS, _TURNS_QUOTED, _TURNS_SEARCHED = 3, 4, 50
_REQUEST_TOKENS, _REPLY_TOKENS, _LEAST_REPLY_TOKENS = 50, 150, 30
_LONGEST_READ, _QUESTION_CHARACTERS, _ANSWER_WORDS, _ASSENT_CHARACTERS = 20_000, 200, 3, 12
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


class Exchange(NamedTuple):
    at: datetime
    request: str
    reply: str
    """The last thing that the agent said in that turn."""


Session = Sequence[Exchange]
"""Newest first."""


def last_sessions(archive: Archive, threads: Iterable[int]) -> list[Session]:
    """The newest session. One of a single exchange may have been an aside, so the one before it comes too."""
    sessions: list[Session] = []
    for thread in threads:
        if session := list(islice(_exchanges(archive, thread), _TURNS_SEARCHED)):
            sessions.append(session)
        if len(session) > 1 or len(sessions) == _MOST_SESSIONS:
            break
    return sessions


def passwords_of(session: Session) -> set[str]:
    """What a session gave as a password, which other words may repeat without calling it one."""
    texts = [text for each in session for text in (each.request, each.reply)]
    for each, before in pairwise(session):
        words = "".join(sentences(each.request)[:1]).split()
        if len(words) <= _ANSWER_WORDS and speaks_of_secrets(before.reply[-_QUESTION_CHARACTERS:]):
            texts.append("\n".join(["password", *words]))  # the agent may have asked for one
    return {password for text in texts for password in passwords_in(text) | passwords_listed(text)}


def quotable(session: Session, passwords: Collection[str], facts: Collection[str]) -> Session:
    """A session's last exchanges, without code or secrets, and without those that only gave one of the facts."""

    def prose(text: str) -> str:
        return masked_strictly(_CODE_BLOCK.sub("\n", text), passwords)

    def is_repeat(each: Exchange) -> bool:
        return len(each.reply) <= _ASSENT_CHARACTERS and each.request.rstrip(".。!！ \n") in facts

    news = [each for each in session if not is_repeat(each)]
    return [Exchange(at, prose(request), prose(reply)) for at, request, reply in news[:_TURNS_QUOTED]]


def handover(sessions: Sequence[Session], max_tokens: int, count: Count, zone: tzinfo) -> str:
    """As many of the latest exchanges as fit, oldest first. Each session leaves room for the one before it."""
    blocks: list[str] = []
    for number, session in enumerate(sessions := [each for each in sessions if each], 1):
        heading = (
            f"How {'an earlier' if blocks else 'the last'} session ended, on {session[0].at.astimezone(zone).date()}:"
        )
        share = max_tokens if number == len(sessions) else max_tokens * 3 // 5
        if text := _transcript(heading, session, share, count):
            blocks, max_tokens = [text, *blocks], max_tokens - count(text) - 1
    return "\n".join(blocks)


def _transcript(heading: str, session: Session, max_tokens: int, count: Count) -> str:
    lines: list[str] = []
    for _, request, reply in session:
        asked = f"User: “{_brief(request, min(_REQUEST_TOKENS, max_tokens // 4), count)}”"
        room = max_tokens - count(block("transcript", [heading, asked, "Agent: “ … ”", *lines]))
        if room < min(_LEAST_REPLY_TOKENS, count(reply)):
            break
        answered = f"Agent: “{_brief(reply, min(room, _REPLY_TOKENS), count)}”" if reply else "(no reply)"
        lines = [asked, answered, *lines]
    return block("transcript", [heading, *lines]) if lines else ""


def _exchanges(archive: Archive, thread: int) -> Iterator[Exchange]:
    """Newest first, without what the user has had hidden."""
    end = END
    while requests := archive.question_before(thread, end):
        request, end = requests[0], requests[0].key
        if not request.hidden:
            reply = "".join(row.text for row in archive.reply_to(request) if not row.hidden)
            yield Exchange(request.written, own_words(request.text)[:_LONGEST_READ], reply[:_LONGEST_READ])


def _brief(text: str, max_tokens: int, count: Count) -> str:
    """A text's start and end, in whole words. A reply begins with what was done, and ends with what is left."""
    if count(text := quoted(text)) <= max_tokens:
        return text
    start, end = head(text, max_tokens // 2, count), tail(text, max_tokens // 2, count)
    return f"{re.sub('[!-~]+$', '', start)} … {re.sub('^[!-~]+', '', end)}".replace("  ", " ")
