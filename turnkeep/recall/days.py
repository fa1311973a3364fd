"""The days that a text speaks of, such as "tomorrow" or 下周三, so that a message is found by them.

A passage is indexed under what it says, "one day on", and not under a date. Which date that is depends on the user's
time zone, which is known only when they ask.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np

from turnkeep.arrays import Ints, Mask
from turnkeep.recall.dates import CARDINAL, DAY, MONTH, WEEKDAYS, ZH_SMALL, ZH_WEEK, Days, number_of, parts_of
from turnkeep.recall.index import Index
from turnkeep.recall.postings import hashed
from turnkeep.recall.terms import normalised

_FURTHEST = 31
_EPOCH = date(1970, 1, 1)  # a Thursday
_NAMED = {"tomorrow": 1, "day after tomorrow": 2, "yesterday": -1, "last night": -1, "day before yesterday": -2}
_NAMED |= {"明": 1, "后": 2, "大后": 3, "昨": -1, "前": -2, "大前": -3}
_WEEKS_ON = {"this": 0, "这": 0, "本": 0, "next": 1, "下": 1, "下下": 2, "上": -1, "上上": -2}
_WEEKDAY = f"(?P<weekday>{'|'.join(WEEKDAYS)})"

# Most texts name no day, and this tells so cheaply.
_HINT = re.compile(r"day|tomorrow|night|week|\d|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec|[天日晚早周週期拜月]")
_ENGLISH = [
    re.compile(rf"(?<![a-z0-9])(?:{form})(?![a-z0-9])")
    for form in (
        r"(?P<name>(?:day after )?tomorrow|(?:day before )?yesterday|last night)",
        rf"in (?P<on>{CARDINAL}|a) (?P<unit>day|week)s?",
        rf"(?P<back>{CARDINAL}|a) days? ago",
        rf"(?:(?P<which>this|next|last) (?:week,? )?(?:on )?)?{_WEEKDAY}(?: (?P<week>next|this) week)?",
        rf"{MONTH}\.? (?:the )?{DAY}",
        rf"{DAY} (?:of )?{MONTH}",
        r"on the (?P<day>\d\d?)(?:st|nd|rd|th)(?! of)",
    )
]
_NUMERIC = re.compile(r"(?<!\d)(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?!\d)")
_CHINESE = [
    re.compile(form)
    for form in (
        r"(?P<name>(?<![说聪证表发])明|昨|(?<![之以目提然最])大?[前后](?=天))[天日晚早]",
        rf"(?<!\d)(?P<on>{ZH_SMALL}|两)个?(?P<unit>天|{ZH_WEEK})[以之]?后",
        rf"(?<!\d)(?P<back>{ZH_SMALL}|两)天[以之]?前",
        rf"(?<![每个上下这本])(?P<which>上上?|下下?|这|本)?个?{ZH_WEEK}(?P<weekday>[一二三四五六日天])(?![共起直些次])",
        rf"(?<!\d)(?P<month>{ZH_SMALL}) ?月 ?(?P<day>{ZH_SMALL}) ?[日号]",
        r"(?<![\d月第])(?<!月 )(?P<day>\d\d?) ?号(?![线楼门房])",
    )
]
_NEXT_WEEK = re.compile(rf"\bnext week\b|(?<![一下])下个?{ZH_WEEK}")

# Each relative term, with the days that it adds to the day it was said, by the weekday on which it was said.
_STEPS = {f"@{days}": [days] * 7 for days in range(-_FURTHEST, _FURTHEST + 1) if days}
for _day in range(7):
    _STEPS[f"@coming {_day}"] = [(_day - said) % 7 for said in range(7)]
    _STEPS[f"@last {_day}"] = [-((said - _day) % 7 or 7) for said in range(7)]
    _STEPS |= {f"@week {on} {_day}": [7 * on + _day - said for said in range(7)] for on in range(-2, 3)}
_STEP_TERMS, _STEP_TABLE = hashed(_STEPS), np.array(list(_STEPS.values()))


def day_terms(text: str) -> list[str]:
    """The index terms for the days that a text speaks of. No word is spelled like them."""
    if not _HINT.search(text.lower()):
        return []
    text = normalised(text)
    forms = [_NUMERIC, *_ENGLISH, *(() if text.isascii() else _CHINESE)]
    return list(dict.fromkeys(term for form in forms for found in form.finditer(text) if (term := _term(found))))


def days_ahead(words: str, today: date) -> Iterator[Days]:
    """The days to come that a normalised query names."""
    terms = day_terms(words)
    if not terms and _NEXT_WEEK.search(words):
        terms = [f"@week 1 {day}" for day in range(7)]
    for term in terms:
        if term in _STEPS:
            days = [today + timedelta(_STEPS[term][today.weekday()])]
        else:
            days = [day for on in range(366) if _date_term(day := today + timedelta(on)) == term]
        yield from ((day, day + timedelta(1)) for day in days if day > today)


def speak_of(index: Index, periods: Sequence[Days], utc_offset: float, allowed: Mask) -> Mask:
    """Which rows speak of a day in some periods, whenever they were said. A period of over a month is too vague."""
    speaks = np.zeros(len(index), np.bool_)
    lengths = ((first, (after - first).days) for first, after in periods)
    days = [first + timedelta(on) for first, length in lengths if length <= _FURTHEST for on in range(length)]
    if not days:
        return speaks
    wanted = np.array([(day - _EPOCH).days for day in days])

    def said_on(rows: Ints) -> Ints:
        return ((index.time.values[rows] + utc_offset) // 86400).astype(np.int64)

    which, rows, _ = index.find(_STEP_TERMS, allowed)
    speaks[rows[np.isin(said_on(rows) + _STEP_TABLE[which, (said_on(rows) + 3) % 7], wanted)]] = True
    which, rows, _ = index.find(hashed(map(_date_term, days)), allowed)
    speaks[rows[np.abs(said_on(rows) - wanted[which]) < 330]] = True  # no year is kept, so it is one close by
    which, rows, _ = index.find(hashed(f"@day {day.day}" for day in days), allowed)
    speaks[rows[np.abs(said_on(rows) - wanted[which]) < _FURTHEST]] = True  # nor a month
    return speaks & allowed


def _date_term(day: date) -> str:
    return f"@{day.month}/{day.day}"


def _term(found: re.Match[str]) -> str | None:
    parts = parts_of(found)
    try:
        if "month" in parts:
            return _date_term(date(2000, number_of(parts["month"]), number_of(parts["day"])))
        if "day" in parts:
            return f"@day {int(parts['day'])}"
        if weekday := parts.get("weekday"):
            day = WEEKDAYS.index(weekday) if weekday in WEEKDAYS else min("一二三四五六日天".index(weekday), 6)
            which = parts.get("week") or parts.get("which", "coming")
            return f"@week {_WEEKS_ON[which]} {day}" if which in _WEEKS_ON else f"@{which} {day}"
        if "on" in parts:
            days = number_of(parts["on"]) * (1 if parts["unit"] in ("day", "天") else 7)
        else:
            days = -number_of(parts["back"]) if "back" in parts else _NAMED[parts["name"]]
    except ValueError:  # such as 31 February
        return None
    return f"@{days}" if 0 < abs(days) <= _FURTHEST else None
