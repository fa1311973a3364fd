"""Sets and undoes learned preferences, writes their block for the prompt, and reads time zones."""

import json
import re
import time
import unicodedata
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from langgraph.store.base import BaseStore, Item

from turnkeep.errors import UsageError
from turnkeep.stores.keyvalue import checked_value, preferences_in, unwrapped, user_namespace
from turnkeep.stores.preferences import Change, PreferenceChanges
from turnkeep.stores.preferences import PreferenceSource as PreferenceSource
from turnkeep.text import Count, block, digest, normalised, quoted

WELL_KNOWN = ("nickname", "language", "style", "timezone", "interests")
MOST_INTERESTS = 50

_MOMENT_SECONDS = 60  # what is said now follows all that was set by hand, though a clock may have gone back
_LONGEST_KEY = 60
_SHORTEST_LINE = 80
_STYLE_SIDES = {
    "emoji": re.compile("emoji|emoticon|表情|颜文字", re.IGNORECASE),
    "format": re.compile("bullet|markdown|plain text|lists?\\b|prose|列表|分点|要点|纯文本", re.IGNORECASE),
    "length": re.compile(
        "brief|short|concise|terse|succinct|point|detail|thorough|long|verbose|wordy|depth|words|sentence"
        "|简[短洁单练明]|精简|短|长|详|啰嗦|罗嗦|废话|字|句",
        re.IGNORECASE,
    ),
    "tone": re.compile("formal|casual|friendly|professional|playful|正式|随意|口语|轻松|严肃|幽默|专业", re.IGNORECASE),
}
_OFFSET = re.compile(r"(?:utc|gmt)?([+-])(\d{1,2})(?::?([0-5]\d)|(\.5|\.75))?")
_NUMBERED_ZONE = re.compile(r"([东西])(\d{1,2}|十?[一二三四五六七八九十])区?")
_ZONE_WORDS = re.compile(r"\b(?:standard|daylight|time ?zone|time|the|us)\b|标准|时间|时区|[\s_]")
_ZONE_NAMES = {
    "Asia/Shanghai": "北京 中国 上海 beijing china",
    "Asia/Hong_Kong": "香港 hkt",
    "Asia/Taipei": "台北 台湾 taiwan",
    "Asia/Tokyo": "东京 日本 jst",
    "Asia/Seoul": "首尔 韩国 korea kst",
    "Asia/Singapore": "新加坡 sgt",
    "Asia/Kolkata": "印度 india ist",
    "Australia/Sydney": "悉尼 aest aedt",
    "Europe/London": "伦敦 英国 uk british bst",
    "Europe/Paris": "巴黎 法国 中欧 centraleuropean cest",
    "Europe/Berlin": "柏林 德国",
    "Europe/Moscow": "莫斯科 msk",
    "America/New_York": "纽约 美东 美国东部 eastern et est edt",
    "America/Chicago": "芝加哥 美国中部 central ct cdt",
    "America/Denver": "mountain mt mst mdt",
    "America/Los_Angeles": "洛杉矶 美西 美国西部 太平洋 pacific pt pst pdt",
}


class Choice(NamedTuple):
    """A preference as the user stated it."""

    name: str
    value: str
    text: str
    quote: str
    withdrawn: bool = False
    speaker: str = ""
    """Set when it is one speaker's among several, and so is kept under a key such as "nickname (Kofi)"."""

    def withdraws(self, held: object) -> bool:
        """Only the value named is withdrawn. An interest may be dropped before an import brings it in."""
        return self.name == "interests" or (isinstance(held, str) and normalised(held) == normalised(self.value))


class Preferences:
    """Keeps the values in the key-value store in step with their history. The caller holds the user's lock."""

    def __init__(self, changes: PreferenceChanges, store: BaseStore) -> None:
        self._changes = changes
        self._store = store

    def set(self, user_id: str, key: str, value: Any) -> None:
        """Set a preference by hand, or remove it with None. "Time zone" and the like mean the well-known key."""
        namespace, squeezed = user_namespace(user_id, "prefs"), re.sub(r"[\s_-]", "", key).casefold()
        name = squeezed if squeezed in WELL_KNOWN else key
        if value is None:
            self._store.delete(namespace, name)
        elif name == "timezone" and zone_of(checked_value(value)) is None:
            raise UsageError(f"{value!r:.60} is not a time zone: use a name such as Asia/Shanghai, or UTC+8")
        else:
            self._store.put(namespace, name, {"data": checked_value(value)})
        if name != key:
            self._store.delete(namespace, key)

    def choose(self, user_id: str, choice: Choice, partition: int, message: int | None, stated_at: float) -> None:
        """Record a choice, and put it in force unless there is a newer one."""
        name = f"{choice.name} ({choice.speaker})" if choice.speaker else choice.name
        part, value = digest(_part(choice.name, choice.value)), None if choice.withdrawn else choice.value
        change = Change(0, partition, message, stated_at, name, part, value, choice.text, choice.quote)
        parts, written_at = self._read(user_id, name)
        held, last = parts.get(part), self._changes.last(change)
        if choice.withdrawn and not choice.withdraws(held):
            return
        newest = last.stated_at if last else float("-inf")
        if held != (last.value if last else None):  # an application wrote it: that is history too
            newest = newest if held is None else max(newest, written_at)
            self._changes.insert(last := Change(0, partition, None, newest, name, part, held))
        if last and (message is None or last.message is None) and stated_at > time.time() - _MOMENT_SECONDS:
            stated_at = max(stated_at, newest)
        self._changes.insert(change._replace(stated_at=stated_at))
        if stated_at >= newest and held != value:
            self._write(user_id, name, {**parts, part: value})

    def get(self, user_id: str, name: str) -> Any:
        item = self._store.get(user_namespace(user_id, "prefs"), name, refresh_ttl=False)
        return item and unwrapped(item.value)

    def shown(self, user_id: str, space: str, speakers: Collection[str] = ()) -> dict[str, Any]:
        """The preferences for a prompt: without another space's interests, or those of a speaker who is not there."""
        values = preferences_in(self._store, user_namespace(user_id, "prefs"))
        origins = self._changes.origins(user_id, space) if values else []
        shown = {}
        for key, value in values.items():
            name, own = _without_speaker(key), [each for each in origins if each.name == key]
            if name == "interests" and isinstance(value, list):
                elsewhere = [each.value for each in own if each.space != space]
                value = [it for it in value if it not in elsewhere]
            speaker = own[0].speaker if own and own[0].value in parts_of(key, value).values() else ""
            if not speaker or {*speakers} == {speaker}:
                shown[name if speaker else key] = value
            elif not speakers or speaker in speakers:
                shown[key if name == "timezone" and not speakers else f"{name} ({speaker})"] = value
        return shown

    def withdraw(self, user_id: str, change: Change, at: float) -> None:
        """Take a value out of force. No message is cited, so forgetting one does not bring it back."""
        parts, _ = self._read(user_id, change.name)
        if parts.get(change.part) == change.value:
            self._changes.insert(
                Change(0, change.partition, None, max(at, change.stated_at), change.name, change.part, None)
            )
            self._write(user_id, change.name, {**parts, change.part: None})

    def undo(self, user_id: str, changes: Sequence[Change]) -> None:
        """Delete changes, and go back to the value before wherever one of them is still in force."""
        one_of_each = {(change.name, change.part): change for change in changes}.values()
        lasts = [self._changes.last(change) for change in one_of_each]
        keys = {change.key for change in changes}
        self._changes.delete(keys)
        for last in lasts:
            if last and last.key in keys and last.quote:
                parts, _ = self._read(user_id, last.name)
                if _is_same(parts.get(last.part), last.value):
                    before = self._changes.last(last)
                    self._write(user_id, last.name, {**parts, last.part: before.value if before else None})

    def _read(self, user_id: str, name: str) -> tuple[dict[str, Any], float]:
        """A preference's parts, and when it was written."""
        if not (item := self._store.get(user_namespace(user_id, "prefs"), name, refresh_ttl=False)):
            return {}, 0.0
        parts = parts_of(name, unwrapped(item.value))
        return {digest(part): held for part, held in parts.items()}, _written_at(item).timestamp()

    def _write(self, user_id: str, name: str, parts: dict[str, Any]) -> None:
        if values := [value for value in parts.values() if value is not None]:
            self._store.put(user_namespace(user_id, "prefs"), name, {"data": _joined(name, values)}, index=False)
        else:
            self._store.delete(user_namespace(user_id, "prefs"), name)


def _is_same(held: object, stated: object) -> bool:
    """Whether a value is still the one that was stated, though it may have been typed again by hand."""
    return held == stated or (isinstance(held, str) and normalised(held) == normalised(str(stated)))


def _written_at(item: Item) -> datetime:
    return item.updated_at if item.updated_at.tzinfo else item.updated_at.replace(tzinfo=UTC)


def parts_of(name: str, value: Any) -> dict[str, Any]:
    """The parts of a value that change separately: each interest, each side of the style, or else the whole."""
    items, name = [value], _without_speaker(name)
    if name == "interests":
        items = re.split(r"\s*[,，、;；]\s*", value) if isinstance(value, str) else value
    elif name == "style" and isinstance(value, str):
        items = value.split("; ")
    elif name == "style":
        items = value
    parts: dict[str, Any] = {}
    for item in items if isinstance(items, list) else [items]:
        if item not in (None, ""):
            part = _part(name, str(item))
            parts[f"{part}:{len(parts)}" if part in parts else part] = item
    return parts


def _joined(name: str, values: list[Any]) -> Any:
    """The inverse of `parts_of`."""
    name = _without_speaker(name)
    if name == "interests":
        return values[-MOST_INTERESTS:]
    if name == "style":
        return "; ".join(values) if all(isinstance(value, str) for value in values) else values
    return values[-1]


def _without_speaker(key: str) -> str:
    return key.partition(" (")[0]


def _part(name: str, item: str) -> str:
    if name == "style":
        return next((side for side, words in _STYLE_SIDES.items() if words.search(item)), normalised(item))
    return normalised(item) if name == "interests" else ""


def preferences_block(groups: Sequence[Mapping[str, Any]], *, max_tokens: int, count: Count) -> str:
    """Write preferences for the prompt, within `max_tokens`. Where groups share a key, the first wins.

    To fit, the longest values are cut first, and then the last keys are left out.
    """
    merged: dict[str, Any] = {}
    for group in groups:
        for key in sorted(group, key=str):
            if group[key] not in (None, "", [], {}):
                merged.setdefault(str(key), group[key])
    keys = [key for key in WELL_KNOWN if key in merged] + [key for key in merged if key not in WELL_KNOWN]
    longest = max(max_tokens, 0) * 12
    lines = [
        f"{_cut(quoted(key), _LONGEST_KEY)}: {quoted(_shown(merged[key])[:longest])}"
        for key in keys[: max(max_tokens, 0) // 3]
    ]

    def rendered(size: int, width: int) -> str:
        return block("preferences", [_cut(line, width) for line in lines[:size]])

    def fits(size: int, width: int) -> bool:
        text = rendered(size, width)
        return len(text) < longest and count(text) <= max_tokens

    if not lines or fits(len(lines), longest):
        return rendered(len(lines), longest)
    size = bisect_left(range(1, len(lines) + 1), True, key=lambda size: not fits(size, _SHORTEST_LINE))
    widths = range(_SHORTEST_LINE, longest)
    wider = bisect_left(widths, True, key=lambda width: not fits(size, width)) if size else 0
    return rendered(size, _SHORTEST_LINE + max(wider - 1, 0))


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def zone_of(value: object) -> tzinfo | None:
    """The zone named by an IANA name or its city, an offset such as UTC+8, or a common name such as 北京时间."""
    if not isinstance(value, str) or len(value) > 64:
        return None
    name = _zone_key(value)
    if name in ("utc", "gmt", "z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        return _fixed(int(offset[2]) + int(offset[3] or 0) / 60 + float(offset[4] or 0), east=offset[1] == "+")
    if numbered := _NUMBERED_ZONE.fullmatch(name):
        digits = numbered[2]
        hours = int(digits) if digits.isdecimal() else sum("一二三四五六七八九十".index(digit) + 1 for digit in digits)
        return _fixed(hours, east=numbered[1] == "东")
    return ZoneInfo(key) if (key := _zones().get(name)) else None


def _fixed(hours: float, *, east: bool) -> tzinfo | None:
    return timezone(timedelta(hours=hours if east else -hours)) if hours <= 14 else None


def _zone_key(name: str) -> str:
    return _ZONE_WORDS.sub("", unicodedata.normalize("NFKC", name).casefold().replace("\u2212", "-"))


@cache
def _zones() -> dict[str, str]:
    keys = sorted(available_timezones() - {"localtime", "Factory"})
    cities = {_zone_key(key.rpartition("/")[2]): key for key in keys}
    common = {name: key for key, names in _ZONE_NAMES.items() for name in names.split()}
    return cities | {_zone_key(key): key for key in keys} | common


def local_time(now: datetime | None, preferred_zone: object) -> datetime:
    """`now`, or the present, in the user's time zone, or else its own, or else this machine's."""
    zone: tzinfo | None = zone_of(preferred_zone) if preferred_zone else None
    if now is None:
        return datetime.now(UTC).astimezone(zone)
    if now.tzinfo is None:
        return now.replace(tzinfo=zone or UTC)
    return now.astimezone(zone) if zone else now
