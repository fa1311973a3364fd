"""LangGraph's key-value store, serving sync and async callers."""

import asyncio
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from langgraph.store.base import BaseStore, Item, Op, PutOp, Result

from turnkeep.errors import UsageError
from turnkeep.limits import MAX_QUERY_CHARACTERS, check_length
from turnkeep.stores.database import Database
from turnkeep.text import map_strings, storable

Namespace = tuple[str, ...]

_RESERVED = re.compile(r"[.%*]")
_PAGE = 200


def user_namespace(user_id: str, *kind: str) -> Namespace:
    """Percent-escapes what LangGraph refuses (`.`) or reads as a wildcard (`*`); no two ids share a label."""
    return ("users", _RESERVED.sub(lambda match: f"%{ord(match[0]):02X}", user_id), *kind)


def items_under(store: BaseStore, prefix: Namespace) -> Iterator[Item]:
    """All items at or below a namespace. Stores page their results, and some match a prefix loosely."""
    offset = 0
    while True:
        page = store.search(prefix, limit=_PAGE, offset=offset, refresh_ttl=False)
        yield from (item for item in page if item.namespace[: len(prefix)] == prefix)
        if len(page) < _PAGE:
            return
        offset += _PAGE


def preferences_in(store: BaseStore, namespace: Namespace) -> dict[str, Any]:
    """Values by key, in a stable order, without their `{"data": ...}` wrapper."""
    items = sorted(items_under(store, namespace), key=lambda item: (item.namespace, item.key))
    return {"/".join((*item.namespace[len(namespace) :], item.key)): _unwrapped(item.value) for item in items}


def checked_value(value: Any) -> Any:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise UsageError(f"a preference must be a JSON value, such as a string or a list: {error}") from None
    check_length(text, MAX_QUERY_CHARACTERS, "the preference")
    return map_strings(json.loads(text), storable)


def _unwrapped(value: dict[str, Any]) -> Any:
    return value["data"] if value.keys() == {"data"} else value


class KeyValueStore(BaseStore):
    """Items do not expire: the stock stores go on showing an expired item until a sweep."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        writes = any(isinstance(op, PutOp) for op in ops)
        with self._db.transaction() if writes else self._db.session():
            return self._db.store().batch(ops)

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)
