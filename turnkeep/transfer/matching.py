"""Which thread an imported conversation belongs in: one that an earlier import made, or a new one.

Thread ids are global, so a conversation's own id may be taken. It then gets a suffix; the threads whose ids differ
only by such a suffix are a family, and their messages tell them apart.
"""

import hashlib
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from turnkeep.limits import MAX_ID_CHARACTERS
from turnkeep.stores.archive import REPLACED, Archive, StoredMessage
from turnkeep.stores.threads import Threads
from turnkeep.transfer.readers.spool import Spooled

Rows = Spooled[StoredMessage]

MADE_UP = "import-"
"""Starts the ids that are hashes, of threads and of messages."""

_SUFFIX = re.compile(r"~[0-9a-f]{8}$")


class Match(NamedTuple):
    shared: int
    """How many of the conversation's messages the thread has."""
    covered: bool
    """Whether the thread has nothing imported beyond them."""
    thread_id: str


def gist(text: str) -> str:
    """A text without the differences that saving it elsewhere makes."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


class ThreadMatcher:
    """Serves one import, during which no other import writes for this user."""

    def __init__(self, threads: Threads, archive: Archive, user_id: str) -> None:
        self._threads, self._archive, self._user_id = threads, archive, user_id
        self._families: dict[str, dict[str, int]] = {}
        self._tries: dict[str, Iterator[int]] = defaultdict(itertools.count)
        owner = threads.owner(user_id)
        for thread in [] if owner is None else reversed(threads.for_user(owner)):
            self.offer(thread.id, thread.key)

    def offer(self, thread_id: str, key: int) -> None:
        """Let later conversations match a thread."""
        self._families.setdefault(_family(thread_id), {})[thread_id] = key

    def withhold(self, thread_id: str) -> None:
        """Two conversations of one file are two threads, however alike they are."""
        self._families.setdefault(_family(thread_id), {}).pop(thread_id, None)

    def knows(self, name: str) -> bool:
        return _family(name) in self._families

    def by_ids(self, name: str, rows: Rows) -> Match | None:
        """The thread of that name which shares messages with a conversation whose ids came with it."""
        family = self._families.get(_family(name), {})
        for thread_id in sorted(family, key=lambda thread_id: thread_id != name):
            if (shared := self._shared_ids(family[thread_id], rows)) is not None:
                return Match(shared, True, thread_id)
        return None

    def by_opening(self, names: Iterable[str], rows: Rows) -> Match | None:
        """Of the threads with these names, the best that the conversation continues, equals or is the start of."""
        best = None
        for name in names:
            for thread_id, key in self._families.get(_family(name), {}).items():
                if match := self._compared(thread_id, key, rows):
                    if match.covered and match.shared == len(rows):
                        return match
                    best = max(best or match, match)
        return best

    def free_id(self, name: str, *, plain: bool) -> str:
        """An id that nobody has: if `plain`, the name itself where it can be."""
        if plain and not self._threads.by_id(name):
            return name
        while True:
            seed = f"{next(self._tries[_family(name)])} {self._user_id}"
            thread_id = f"{_family(name)}~{hashlib.sha256(seed.encode()).hexdigest()[:8]}"
            if not self._threads.by_id(thread_id):
                return thread_id

    def _shared_ids(self, key: int, rows: Rows) -> int | None:
        """None for another conversation, whose ids (1, 2, 3, say) are at most the same by chance."""
        if not rows or not any(self._archive.everything(key)):
            return 0
        shared, alike, simultaneous = 0, True, False
        for row in rows:
            if stored := self._archive.find(key, row.id):
                shared += 1
                alike = alike and _alike(stored, row)
                simultaneous = simultaneous or stored.created_at == row.created_at != 0
        return shared if simultaneous or (shared and alike) else None

    def _compared(self, thread_id: str, key: int, rows: Rows) -> Match | None:
        shared = 0
        for stored in self._archive.everything(key):
            expected = rows[shared] if shared < len(rows) else None
            if stored.from_turn or (stored.status == REPLACED and not (expected and expected.id == stored.id)):
                continue  # the user went on chatting in the thread, or edited it
            if not expected:
                return Match(shared, False, thread_id)
            if not _alike(stored, expected):
                return None
            shared += 1
        return Match(shared, True, thread_id) if shared else None


def _family(thread_id: str) -> str:
    return _SUFFIX.sub("", thread_id)[: MAX_ID_CHARACTERS - 9]


def _alike(first: StoredMessage, second: StoredMessage) -> bool:
    """Where an id is a hash of the text, or text was forgotten, the id alone tells."""
    id_tells = first.id.startswith(MADE_UP) or any(row.status == "erased" or row.redacted for row in (first, second))
    return first.id == second.id and (id_tells or first.text == second.text or gist(first.text) == gist(second.text))
