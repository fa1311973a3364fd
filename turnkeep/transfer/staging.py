"""A conversation made into rows and set aside, so that nothing can go wrong with it once the database is locked."""

import hashlib
import json
import time
from array import array
from collections.abc import Iterator

from langchain_core.messages import AIMessage, BaseMessage

from turnkeep.messages import time_of
from turnkeep.stores.archive import StoredMessage
from turnkeep.transfer.matching import MADE_UP, Rows, gist
from turnkeep.transfer.readers.conversation import Conversation, Skipped
from turnkeep.transfer.readers.spool import Spool, Spooled

REPEATED = "second copy of a message"


class StagedConversation:
    """A made-up id is a hash of the conversation up to that message: stable as it grows, and new for each "ok"."""

    def __init__(self, conversation: Conversation, spool: Spool, skipped: Skipped) -> None:
        self.rows: Rows = Spooled(spool)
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

    def names(self) -> Iterator[str]:
        """A name for each opening of the conversation, shortest first."""
        return (f"{MADE_UP}{opening:016x}" for opening in self._hashes)

    def dated_rows(self) -> Iterator[StoredMessage]:
        """A message without a time takes that of the one before it."""
        written = self._first_time or 0
        for row in self.rows:
            written = row.created_at or written
            yield row._replace(created_at=written)


def _identity(message: BaseMessage, row: StoredMessage) -> bytes:
    """Stored ids depend on this. Changing it would make the next import of every old file a duplicate."""
    calls = [(call["name"], call["args"]) for call in message.tool_calls] if isinstance(message, AIMessage) else []
    parts = [] if isinstance(message.content, str) else message.content
    media = [part for part in parts if isinstance(part, dict) and part.get("type") != "text"]
    return json.dumps([row.role, gist(row.text), int(row.created_at), calls, media], sort_keys=True).encode()
