"""Where the work left off: a session's last requests and their replies, quoted in brief and with no secret."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import islice, pairwise
from typing import NamedTuple

from turnkeep.learning.own_words import own_words
from turnkeep.learning.secrets import only_prose, passwords_in, speaks_of_secrets
from turnkeep.prompt.tokens import head, tail
from turnkeep.stores.archive import END, Archive
from turnkeep.text import HIDDEN, Count, block, quoted, sentences

_TURNS_QUOTED, _TURNS_SEARCHED = 4, 50
_REQUEST_TOKENS, _REPLY_TOKENS, _LEAST_REPLY_TOKENS = 50, 150, 30
_LONGEST_READ, _QUESTION_CHARACTERS = 20_000, 200


class Exchange(NamedTuple):
    at: datetime
    request: str
    reply: str
    """The last thing that the agent said in that turn."""


class LastSession(NamedTuple):
    exchanges: Sequence[Exchange] = ()
    """Newest first, with only what may be quoted."""
    passwords: frozenset[str] = frozenset()
    """What the session gave as a password, which other words may repeat without calling it one."""

    def text(self, max_tokens: int, count: Count, zone: tzinfo) -> str:
        """As many of the latest exchanges as fit."""
        if not self.exchanges:
            return ""
        heading = f"How the last session ended, on {self.exchanges[0].at.astimezone(zone).date()}:"
        lines: list[str] = []
        for _, request, reply in self.exchanges:
            asked = f"User: “{_brief(request, _REQUEST_TOKENS, count)}”"
            room = max_tokens - count(block("transcript", [heading, asked, "Agent: “ … ”", *lines]))
            if room < _LEAST_REPLY_TOKENS:
                break
            answered = f"Agent: “{_brief(reply, min(room, _REPLY_TOKENS), count)}”" if reply else "(no reply)"
            lines = [asked, answered, *lines]
        return block("transcript", [heading, *lines]) if lines else ""


def last_session(archive: Archive, thread: int) -> LastSession:
    exchanges = list(islice(_exchanges(archive, thread), _TURNS_SEARCHED))
    passwords = {value for each in exchanges for value in passwords_in(f"{each.request}\n{each.reply}")}
    for at, (each, before) in enumerate(pairwise(exchanges)):
        if speaks_of_secrets(before.reply[-_QUESTION_CHARACTERS:]):  # the agent may have asked for one
            answer, *rest = sentences(each.request) or [""]
            passwords |= passwords_in(f"password: {answer}") if " " not in answer else set()
            exchanges[at] = each._replace(request="\n".join([HIDDEN, *rest]))
    quotable = [
        Exchange(at, only_prose(request, passwords), only_prose(reply, passwords))
        for at, request, reply in exchanges[:_TURNS_QUOTED]
    ]
    return LastSession(quotable, frozenset(passwords))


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
