"""What the readers of coding agents' transcripts share.

Only typed prompts and the words of replies are kept. Tool calls and results are most of the bytes, and hold the keys.
"""

import re
from collections.abc import Iterator

from turnkeep.errors import UsageError
from turnkeep.learning.own_words import own_words
from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    HOSTS,
    REPEATED,
    UNKNOWN,
    WORKINGS,
    Conversation,
    Skipped,
    folded,
    text_in,
    unknown,
)
from turnkeep.transfer.readers.records import Entry
from turnkeep.transfer.readers.spool import Spool
from turnkeep.transfer.readers.tree import Node, Said, read_tree, why_skipped

START = ""
"""The id of a `Log`'s root, which no message has."""

_STEP = re.compile("think|thought|reason|tool|function|code")
_FILE = re.compile("image|audio|video|file|document|inline")


class Log:
    """Builds the tree of a transcript, a record at a time."""

    def __init__(self, spool: Spool, skipped: Skipped) -> None:
        self._entries = spool.keep([Entry("", (Node(START, None, None), None))])
        self._skipped = skipped
        self._positions: dict[str, int] = {}
        self._unheard = {"user", "assistant"}
        self.last: str | None = START
        """The id of the message that the next one follows. Set it to rewind."""

    def add(self, place: str, message_id: str | None, written: float | None, said: Said | str) -> None:
        """Keep a message, or count why there is none. One that is written again keeps its place."""
        if isinstance(said, str) or why_skipped(said):
            self._skipped[why_skipped(said)] += 1
        elif message_id and (position := self._positions.get(message_id)):
            self._entries[position] = Entry(place, (self._entries[position].value[0], said))
            self._skipped[REPEATED] += 1
        else:
            self._positions[message_id or START] = len(self._entries)
            self._entries.append(Entry(place, (Node(message_id, self.last, written), said)))
            self._unheard.discard(said.role)
            self.last = message_id

    def conversation(self, form: str, name: str | None, title: str = "") -> Conversation:
        strange = [reason for reason in self._skipped if reason.startswith(UNKNOWN)]
        if strange and self._unheard:
            raise UsageError(f"this {form} transcript has no words of the {max(self._unheard)}, but a {strange[0]}")
        node_of, said_in = (lambda entry: entry.value[0]), (lambda kept: kept[1])
        return read_tree(form, name, self._entries, node_of, said_in, self._skipped, leaf=self.last, title=title)


def texts_in(content: object, cut: Skipped) -> Iterator[str]:
    """The texts among a message's parts. The other parts are counted."""
    if not isinstance(content, str | list | dict):
        raise UsageError(f"its content must be text or a list of parts, not {content!r:.40}")
    for part in content if isinstance(content, list) else [content]:
        if _STEP.search(kind := _kind(part)):
            cut[WORKINGS] += 1
        elif _FILE.search(kind):
            cut[ATTACHMENT] += 1
        elif (text := text_in(part)) is None:
            cut[unknown("content type", kind)] += 1
        elif text:
            yield text


def typed_in(text: str, cut: Skipped, *, tags: str, notices: tuple[str, ...] = ()) -> str:
    """What the user typed of a text that is in their name.

    `tags` is a pattern for the elements that the program puts in, and `notices` begin the texts that are all its own.
    """

    def kept(block: re.Match[str]) -> str:
        cut[HOSTS] += bool(block[2])
        return "" if block[2] else block[0]

    rest = re.sub(rf"(?:^[ \t]*|(?<=>))<({tags})(?: [^<>]*)?>.*?(?:(</\1>)|\Z)", kept, text, flags=re.S | re.M)
    words = rest.strip()
    if words.startswith(notices) or (words and not own_words(words).strip()):
        cut[HOSTS] += 1
        return ""
    return text if rest == text else words


def _kind(part: object) -> str:
    """A part's type. Gemini gives none, and tells parts apart by their keys."""
    if not isinstance(part, dict) or ("type" not in part and "text" in part and not part.get("thought")):
        return "text"
    return folded(part.get("type")) or " ".join(part).lower()
