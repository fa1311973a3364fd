"""The passages that recall ranks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from turnkeep.stores.archive import ACTIVE, full_text
from turnkeep.stores.database import Database, among
from turnkeep.text import without_base64

KEPT_TO_THREAD = 64
"""Among a loaded passage's traits: no other thread may recall it."""


class Description(NamedTuple):
    """What is kept of a passage's text, and which version of the code worked it out."""

    tokens: int
    terms: bytes
    traits: int
    digest: int
    version: int


class NewPassage(NamedTuple):
    thread: int
    message: int
    start: int
    stop: int
    tokens: int
    terms: bytes
    traits: int
    digest: int
    version: int
    summarised_at: float | None = None
    fact: str | None = None
    """The id of the fact whose text this is. Its thread and message are then 0."""


class Passage(NamedTuple):
    """A stored passage, with who said it and when. A summary's role is "summary", as is a fact's, whose thread is 0."""

    key: int
    thread: int
    message: int  # 0 in a summary
    start: int
    stop: int
    tokens: int
    terms: bytes
    traits: int
    digest: int
    version: int
    role: str
    name: str | None
    created_at: float


class Excerpt(NamedTuple):
    """A passage with its text."""

    thread: int
    thread_id: str
    message: int
    message_id: str | None
    start: int
    stop: int
    text: str
    is_last: bool


class Ending(NamedTuple):
    message: int
    quote: str
    fact: str
    at: float


class Passages:
    def __init__(self, db: Database) -> None:
        self._db = db

    def insert(self, partition: int, passages: Iterable[NewPassage]) -> None:
        sql = f"INSERT INTO passages (owner, {', '.join(NewPassage._fields)}) VALUES (?,?,?,?,?,?,?,?,?,?,?,?)"
        self._db.execute_many(sql, [(partition, *passage) for passage in passages])

    def update(self, descriptions: Mapping[int, Description]) -> None:
        sql = f"UPDATE passages SET {', '.join(f'{field} = ?' for field in Description._fields)} WHERE key = ?"
        self._db.execute_many(sql, [(*description, key) for key, description in descriptions.items()])

    def after(self, partition: int, key: int) -> list[Passage]:
        """A user's passages with a higher key: summaries first, then messages in the order of the archive."""
        aside = "SELECT 1 FROM messages WHERE thread = p.thread AND hidden IN (1, 2)"  # a summary may repeat it
        is_kept = f"m.hidden > 0 OR (message = 0 AND EXISTS ({aside}))"
        sql = f"""SELECT p.key, p.thread, message, start, stop, tokens, terms,
            traits + CASE WHEN {is_kept} THEN {KEPT_TO_THREAD} ELSE 0 END, digest, version,
            coalesce(role, 'summary'), name, coalesce(created_at, summarised_at, 0)
            FROM passages p LEFT JOIN messages m ON m.key = message WHERE owner = ? AND p.key > ?"""
        return sorted(map(Passage._make, self._db.query(sql, partition, key)), key=lambda row: (row.message, row.key))

    def last_said(self, thread: int, before: int) -> float | None:
        """The time of a thread's last message before a key. It dates a summary the same after a restore."""
        sql = f"SELECT created_at FROM messages WHERE thread = ? AND key < ? AND status = '{ACTIVE}'"
        at: float | None = self._db.value(f"{sql} ORDER BY key DESC LIMIT 1", thread, before)
        return at

    def excerpts(self, keys: Iterable[int]) -> dict[int, Excerpt]:
        """The texts of those passages that still exist. It is one statement, so that spans and texts agree."""
        chosen, listed = f"FROM passages WHERE key IN ({self._db.listed_keys})", str([*map(int, keys)])
        sql = f"""SELECT p.key, thread, message, start, stop, thread_id, CASE WHEN message = 0 THEN summary END, ''
            FROM passages p JOIN threads t ON t.key = thread WHERE p.key IN ({self._db.listed_keys})
            UNION ALL SELECT 0, 0, key, 0, 0, message_id, text, CASE WHEN role = 'user' THEN extra ELSE '' END
            FROM messages WHERE key IN (SELECT message {chosen})"""
        rows = self._db.query(sql, listed, listed)
        messages = {
            message: (message_id, full_text(*text)) for key, _, message, _, _, message_id, *text in rows if not key
        }
        found = {}
        for key, thread, message, start, stop, thread_id, summary, _ in rows:
            message_id, whole = messages.get(message, (None, full_text(summary or "", "")))
            if key and (text := without_base64(whole.passage(start, stop))).strip():
                is_last = not whole.text[stop : stop + 100].strip()
                found[key] = Excerpt(thread, thread_id, message, message_id, start, stop, text, is_last)
        return found

    def fact_texts(self, keys: Iterable[int]) -> dict[int, str]:
        """The texts of those passages that are facts."""
        sql = f"""SELECT p.key, text FROM passages p
            JOIN statements s ON s.owner = p.owner AND fact_id = fact AND latest = 1
            WHERE p.key IN {among(keys)}"""
        return dict(self._db.query(sql))

    def fact_ids(self, keys: Sequence[int]) -> list[str]:
        """The ids of those passages that are facts, in the order given."""
        sql = f"SELECT key, fact FROM passages WHERE key IN ({self._db.listed_keys})"
        ids: dict[int, str] = dict(self._db.query(sql, str([*map(int, keys)]))) if keys else {}
        return [ids[key] for key in keys if ids.get(key)]

    def endings(self, messages: Sequence[int], now: float) -> list[Ending]:
        """The facts that these messages stated, and that have since ended or lapsed."""
        sql = f"""SELECT message, quote, text, coalesce(superseded_at, valid_until) FROM statements
            WHERE message IN ({self._db.listed_keys}) AND quote <> '' AND coalesce(superseded_at, valid_until) <= ?"""
        return [Ending(*row) for row in self._db.query(sql, str([*messages]), now)] if messages else []

    def existing(self, keys: Iterable[int]) -> set[int]:
        return {key for (key,) in self._db.query(f"SELECT key FROM passages WHERE key IN {among(keys)}")}

    def delete_messages(self, messages: Sequence[int]) -> list[int]:
        return self._delete(f"message IN {among(messages)}")

    def delete_facts(self, partition: int, fact_ids: Sequence[str]) -> list[int]:
        return [key for fact_id in fact_ids for key in self._delete("owner = ? AND fact = ?", partition, fact_id)]

    def delete_summary(self, thread: int) -> list[int]:
        return self._delete("message = 0 AND thread = ?", thread)

    def delete_thread(self, thread: int) -> list[int]:
        said = self._delete("message IN (SELECT key FROM messages WHERE thread = ?)", thread)
        return said + self.delete_summary(thread)

    def delete_all(self, partition: int) -> None:
        self._db.query("DELETE FROM passages WHERE owner = ?", partition)
        self._db.query("DELETE FROM embedded WHERE owner = ?", partition)

    def _delete(self, condition: str, *values: object) -> list[int]:
        return [key for (key,) in self._db.query(f"DELETE FROM passages WHERE {condition} RETURNING key", *values)]
