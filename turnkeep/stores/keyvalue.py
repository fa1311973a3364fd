"""LangGraph's key-value store, serving sync and async callers."""

import asyncio
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import orjson
from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchOp

from turnkeep.errors import UsageError
from turnkeep.limits import MAX_QUERY_CHARACTERS, check_depth, check_length
from turnkeep.stores.database import Database
from turnkeep.stores.threads import Threads
from turnkeep.text import map_strings, storable

Namespace = tuple[str, ...]

_RESERVED = re.compile(r"[.%*]")
_PAGE = 200


def user_namespace(user_id: str, *kind: str) -> Namespace:
    """Percent-escapes what LangGraph refuses (`.`) or reads as a wildcard (`*`); no two ids share a label."""
    return ("users", _RESERVED.sub(lambda match: f"%{ord(match[0]):02X}", user_id), *kind)


def items_under(store: BaseStore, prefix: Namespace) -> Iterator[Item]:
    """All items at or below a namespace. Some stores match a prefix loosely.

    They come from one search, because stores order by time alone, and so pages of items written together overlap.
    """
    limit = _PAGE
    while len(items := store.search(prefix, limit=limit, refresh_ttl=False)) >= limit:
        limit *= 4
    return (item for item in items if item.namespace[: len(prefix)] == prefix)


def preferences_in(store: BaseStore, namespace: Namespace) -> dict[str, Any]:
    """Values by key, in a stable order, without their `{"data": ...}` wrapper."""
    items = sorted(items_under(store, namespace), key=lambda item: (item.namespace, item.key))
    return {"/".join((*item.namespace[len(namespace) :], item.key)): unwrapped(item.value) for item in items}


def checked_value(value: Any) -> Any:
    check_depth({"data": value}, "the preference")  # as it is stored
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
        orjson.dumps(stored := map_strings(json.loads(text), storable))  # as the store will: no integer past 64 bits
    except (TypeError, ValueError) as error:
        raise UsageError(f"a preference must be a JSON value, such as a string or a list: {error}") from None
    check_length(text, MAX_QUERY_CHARACTERS, "the preference")
    return stored


def unwrapped(value: dict[str, Any]) -> Any:
    return value["data"] if value.keys() == {"data"} else value


def _prefix_read_by(op: Op) -> Namespace:
    return tuple(op.namespace if isinstance(op, GetOp) else op.namespace_prefix if isinstance(op, SearchOp) else ())


class KeyValueStore(BaseStore):
    """Items do not expire: the stock stores go on showing an expired item until a sweep."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._threads = Threads(db)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        puts = [op for op in ops if isinstance(op, PutOp)]
        for put in puts:
            check_depth(put.value, "the value")
        writes = {put.namespace[:2] for put in puts}
        with self.db.reading():
            for prefix in {_prefix_read_by(op)[:2] for op in ops if not isinstance(op, PutOp)}:
                self._wait_for_erasures_under(prefix)
            with self.db.transaction() if writes else self.db.session():
                for namespace in sorted(writes):  # a write comes wholly before or after an erasure
                    if len(namespace) == 2 and namespace[0] == "users" and (key := self._partition_of(namespace[1])):
                        self._threads.lock_partition(key)
                return self.db.store().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _wait_for_erasures_under(self, prefix: Namespace) -> None:
        if prefix in ((), ("users",)):
            self._threads.wait_for_all_erasures()
        elif prefix[0] == "users":
            self._partition_of(prefix[1])

    def _partition_of(self, label: str) -> int | None:
        return self._threads.partition(storable(unquote(label)))
