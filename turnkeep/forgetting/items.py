"""Forgetting in a user's store items: preferences, and whatever else an application keeps there."""

import json
from typing import Any

from langgraph.store.base import BaseStore, Item

from turnkeep.forgetting.matcher import TextMatcher
from turnkeep.stores.keyvalue import items_under, user_namespace


def items_of(store: BaseStore, user_id: str) -> dict[tuple[str, ...], Item]:
    """By their path."""
    return {(*item.namespace, item.key): item for item in items_under(store, user_namespace(user_id))}


def text_of_item(item: Item) -> str:
    return json.dumps(item.value, ensure_ascii=False, default=str)


def cut_from_item(store: BaseStore, item: Item, matcher: TextMatcher) -> bool:
    """Cut a text out of an item, and say whether it was there. One that it names, or that says no more, goes whole."""
    is_named = any(map(matcher.found_in, (*item.namespace[3:], item.key)))
    if (remainder := None if is_named else _remainder(item.value, matcher)) is None:
        store.delete(item.namespace, item.key)
    elif remainder != item.value:
        store.put(item.namespace, item.key, remainder)
    return bool(remainder != item.value)


def _remainder(value: Any, matcher: TextMatcher) -> Any:
    """A stored value without the text; None if that was all it said."""
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key == "data" or not matcher.found_in(str(key))}
        rests = ((key, item, _remainder(item, matcher)) for key, item in kept.items())
        left = {key: rest for key, item, rest in rests if rest is not None or item is None}
        return left if left or not value else None
    if isinstance(value, list):
        items = [rest for item in value if (rest := _remainder(item, matcher)) is not None or item is None]
        return items if items or not value else None
    if value is None or isinstance(value, bool) or not matcher.found_in(str(value)):
        return value
    rest = matcher.cut_from(value) if isinstance(value, str) else ""
    return rest if any(map(str.isalnum, rest)) else None
