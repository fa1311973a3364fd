"""Gives imported messages stable ids, and finds their thread: one that an earlier import made, or a new one.

Thread ids are global, so a conversation's own id may be taken. It then gets a suffix; the threads whose ids differ
only by such a suffix are a family, and their messages tell them apart.
"""

import hashlib
import itertools
import json
import re
import time
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from turnkeep.archive.late_indexing import batches
from turnkeep.limits import MAX_ID_CHARACTERS
from turnkeep.messages import time_of
from turnkeep.stores.archive import REPLACED, Archive, StoredMessage
from turnkeep.stores.threads import StoredThread, Threads
from turnkeep.transfer.readers.conversation import REPEATED, Conversation, Place, Skipped
from turnkeep.transfer.readers.spool import Spool, Spooled

Rows = Spooled[StoredMessage]

MADE_UP = "import-"
"""Starts the ids that are hashes, of threads and of messages."""

_UUID_CHARACTERS = 32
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


class StagedConversation:
    """A conversation turned into rows and set aside, so that nothing can go wrong once the database is locked.

    A message with no id gets a hash of the conversation up to it: stable as the chat grows, and new for each "ok".
    """

    def __init__(self, conversation: Conversation, spool: Spool, skipped: Skipped) -> None:
        self.rows: Rows = Spooled(spool)
        self.place, self._known_ids = conversation.place, conversation.known_ids
        self.has_own_ids = True
        self._hashes = array("Q")
        self._first_time: float | None = None
        seen: dict[str, int] = {}
        chain = hashlib.blake2b(digest_size=8)
        for message in conversation.messages:
            written = time_of(message)
            row = StoredMessage.of(message, 0)._replace(created_at=written or 0)
            identity = _identity(message, row)
            if message.id and seen.get(message.id) == hash(identity):
                skipped[REPEATED] += 1
                continue
            chain.update(identity)
            self._hashes.append(int.from_bytes(chain.digest()))
            if message.id and message.id not in seen:
                seen[message.id] = hash(identity)
            else:
                row, self.has_own_ids = row._replace(id=MADE_UP + chain.hexdigest()), False
            self.rows.append(row)
            self._first_time = self._first_time or written
        self._first_time = conversation.started_at or self._first_time or time.time()

    @cached_property
    def known_ids(self) -> set[str | None]:
        return set(self._known_ids)

    def names(self) -> Iterator[str]:
        """A name for each opening of the conversation, shortest first."""
        return (f"{MADE_UP}{opening:016x}" for opening in self._hashes)

    def dated_rows(self) -> Iterator[StoredMessage]:
        """A message without a time takes that of the one before it."""
        written = self._first_time or 0
        for row in self.rows:
            written = row.created_at or written
            yield row._replace(created_at=written)


class ThreadMatcher:
    """Finds the stored thread that a conversation repeats or continues. It serves one import of one user."""

    def __init__(self, threads: Threads, archive: Archive, user_id: str) -> None:
        self._threads, self._archive, self._user_id = threads, archive, user_id
        self._families: dict[str, dict[str, tuple[int, Place]]] = {}
        self._withheld: list[str] = []
        self._tries: dict[str, Iterator[int]] = defaultdict(itertools.count)
        for partition in threads.partitions(user_id):
            for thread in reversed(threads.in_partition(partition.key)):
                self.offer(thread)

    def offer(self, thread: StoredThread) -> None:
        """Let later conversations match a thread."""
        place = Place(thread.space, bool(thread.private))
        self._families.setdefault(_family(thread.id), {})[thread.id] = thread.key, place

    def withhold(self, thread_id: str) -> None:
        """Keep later conversations from matching a thread: two in one file are two threads, however alike."""
        self._families.setdefault(_family(thread_id), {}).pop(thread_id, None)
        self._withheld.append(thread_id)

    def release(self) -> None:
        """End a file: the next may be a copy of it."""
        while self._withheld:
            if thread := self._threads.find(self._user_id, self._withheld.pop()):
                self.offer(thread)

    def knows(self, name: str) -> bool:
        return _family(name) in self._families

    def by_ids(self, name: str, rows: Rows, place: Place) -> Match | None:
        """The thread of that name which shares messages with a conversation whose ids came with it."""
        family = self._candidates(name, place)
        for thread_id in sorted(family, key=lambda thread_id: thread_id != name):
            if (shared := self._shared_ids(family[thread_id], rows)) is not None:
                return Match(shared, True, thread_id)
        return None

    def by_other_branch(self, name: str, staged: StagedConversation) -> Match | None:
        """The thread of that name which holds another branch of a chat whose very first message was edited."""
        for thread_id, key in self._candidates(name, staged.place).items():
            unique = [each for each in staged.known_ids if each and len(each) >= _UUID_CHARACTERS]
            if any(self._archive.by_ids(key, unique)):
                return Match(0, False, thread_id)
        return None

    def by_opening(self, names: Iterable[str], rows: Rows, place: Place) -> Match | None:
        """Of the threads with these names, the best that the conversation continues, equals or is the start of."""
        best = None
        for name in names:
            for thread_id, key in self._candidates(name, place).items():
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

    def is_in(self, thread_id: str, place: Place) -> bool:
        """Whether a thread is at least as secluded as a place, and so need not move."""
        _, here = self._families[_family(thread_id)][thread_id]
        return here.private or bool((here.space or not place.space) and not place.private)

    def beside_stored(
        self, key: int, rows: Iterable[StoredMessage]
    ) -> Iterator[tuple[StoredMessage, StoredMessage | None]]:
        """Pair each row with the one that a thread has under its id."""
        for batch in batches(rows):
            stored = {row.id: row for row in self._archive.by_ids(key, [row.id for row in batch])}
            yield from ((row, stored.get(row.id)) for row in batch)

    def copied(self, name: str, rows: Rows, place: Place) -> int:
        """Count the opening rows that other threads of the space have, as a resumed chat repeats an earlier one."""
        own = dict(self._families.get(_family(name), {}).values())
        space = place.space or next((here.space for here in own.values()), None)
        partition, count = self._threads.partition(self._user_id, space or ""), 0
        while partition and count < len(rows) and len(rows[count].id) >= _UUID_CHARACTERS:
            holders = self._archive.threads_with(partition, rows[count].id)
            if not holders or own.keys() & holders:
                break
            pairs = self.beside_stored(holders[0], rows.after(count))
            count += sum(1 for _ in itertools.takewhile(lambda pair: pair[1], pairs))
        return count

    def _candidates(self, name: str, place: Place) -> dict[str, int]:
        """The keys of a family's threads, by id, less those that are settled outside the conversation's space."""
        family = self._families.get(_family(name), {}).items()
        return {id: key for id, (key, here) in family if not (place.space and any(here)) or here.space == place.space}

    def _shared_ids(self, key: int, rows: Rows) -> int | None:
        """Count the rows that a thread has. None for another conversation, whose ids (1, 2, 3) match by chance."""
        if not rows or not any(self._archive.everything(key)):
            return 0
        shared, alike, beyond_chance = 0, True, False
        for row, stored in self.beside_stored(key, rows):
            if stored:
                shared += 1
                alike = alike and _alike(stored, row)
                is_unique = len(row.id) >= _UUID_CHARACTERS
                beyond_chance = beyond_chance or is_unique or stored.created_at == row.created_at != 0
        return shared if beyond_chance or (shared and alike) else None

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


def _identity(message: BaseMessage, row: StoredMessage) -> bytes:
    """What is hashed for a made-up id. Changing it would make the next import of every old file a duplicate."""
    calls = [(call["name"], call["args"]) for call in message.tool_calls] if isinstance(message, AIMessage) else []
    parts = [] if isinstance(message.content, str) else message.content
    media = [part for part in parts if isinstance(part, dict) and part.get("type") != "text"]
    return json.dumps([row.role, gist(row.text), int(row.created_at), calls, media], sort_keys=True).encode()


def _family(thread_id: str) -> str:
    return _SUFFIX.sub("", thread_id)[: MAX_ID_CHARACTERS - 9]


def _alike(first: StoredMessage, second: StoredMessage) -> bool:
    """Whether two rows are one message. Where an id is a hash, or text was forgotten, the id alone tells."""
    id_tells = first.id.startswith(MADE_UP) or any(row.status == "erased" or row.redacted for row in (first, second))
    return first.id == second.id and (id_tells or first.text == second.text or gist(first.text) == gist(second.text))
