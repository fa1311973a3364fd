"""The times that a text names, in English or Chinese, as periods in the time zone of `now`."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

Days = tuple[date, date]
"""From the first day up to, but not including, the second."""

YEARS_BACK = 5
"""A month or day named without a year may be in any of this many."""


class Period(NamedTuple):
    start: float
    stop: float


_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_COUNTS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
_NUMBERS = {word: n for n, word in enumerate(_COUNTS, 1)} | {"a": 1, "an": 1, "couple": 2, "两": 2, "few": 3, "几": 3}
_DIGITS = str.maketrans("〇零一二三四五六七八九", "00123456789")
_UNITS = {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}
_YEARS_AGO = {"今": 0, "去": 1, "前": 2, "大前": 3, "this": 0, "last": 1}
_DAYS_AGO = {"今": 0, "昨": 1, "前": 2, "大前": 3, "yesterday": 1, "last night": 1, "day before yesterday": 2}

_MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:(?P<year>(?:19|20)\d\d)|(?P<ago>this|last) year)"
_COUNT = rf"(?:a )?(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}|an?|couple|few)(?: of)? (?P<unit>day|week|month|year)s?"
_ZH_SMALL = r"\d\d?|[一二三四五六七八九十]{1,3}"
_ZH_YEAR = r"(?:(?P<year>(?:19|20)\d\d|[一二][〇零九][〇零一二三四五六七八九]{2})|(?P<ago>今|去|大?前)) ?年"
_ZH_COUNT = r"(?P<count>\d{1,3}|[一二三四五六七八九十]{1,3}|两|几) ?个?(?P<unit>天|日|周|星期|礼拜|月|年)"
_ZH_WEEK = "(?:周|星期|礼拜)"


def named_periods(text: str, now: datetime) -> tuple[list[Period], str]:
    """The periods that a normalised text names, and the text without those words."""
    found: list[Days] = []
    for pattern, read in _RULES:

        def take(match: re.Match[str], read: _Reader = read) -> str:
            try:
                found.extend(read({name: part for name, part in match.groupdict().items() if part}, now.date()))
                return " "
            except (ValueError, OverflowError):  # such as 31 February
                return match[0]

        text = pattern.sub(take, text)
    days = dict.fromkeys(days for days in found if days[0].year > 1900)
    return [Period(*(datetime.combine(day, time(), now.tzinfo).timestamp() for day in pair)) for pair in days], text


def _number(word: str) -> int:
    if word in _NUMBERS:
        return _NUMBERS[word]
    if word[:3] in _MONTHS:
        return _MONTHS.index(word[:3]) + 1
    tens, ten, ones = word.translate(_DIGITS).partition("十")
    return int(tens or 1) * 10 + int(ones or 0) if ten else int(tens)


def _months(year: int, month: int, count: int = 1) -> Days:
    first, after = (date(year + months // 12, months % 12 + 1, 1) for months in (month - 1, month - 1 + count))
    return first, after


def _days(first: date, count: int = 1) -> Days:
    return first, first + timedelta(count)


def _back(unit: str, steps: int, today: date) -> Days:
    """The calendar day, week, month or year that lies some steps before today's. Weeks start on Monday."""
    match _UNITS.get(unit, unit):
        case "day":
            return _days(today - timedelta(steps))
        case "week":
            return _days(today - timedelta(today.weekday() + 7 * steps), 7)
        case "month":
            return _months(today.year, today.month - steps)
    return _months(today.year - steps, 1, 12)


def _calendar(parts: dict[str, str], today: date) -> list[Days]:
    def within(year: int) -> Days:
        if "day" in parts:
            return _days(date(year, _number(parts["month"]), _number(parts["day"])))
        if "month" in parts:
            return _months(date(year, _number(parts["month"]), 1).year, _number(parts["month"]))
        return _months(year, _SEASONS[parts["season"]], 3) if "season" in parts else _months(year, 1, 12)

    if "year" in parts or "ago" in parts:
        return [within(_number(parts["year"]) if "year" in parts else today.year - _YEARS_AGO[parts["ago"]])]
    within(2000)  # a leap year: what fails here is no date in any year
    leap_day = "day" in parts and (_number(parts["month"]), _number(parts["day"])) == (2, 29)
    years = [year for year in range(today.year, today.year - YEARS_BACK, -1) if not (leap_day and year % 4)]
    past = [days for days in map(within, years) if days[0] <= today]
    if parts.get("which") == "last":
        return [days for days in past if days[1] <= today][:1]
    return past[:1] if "which" in parts else past


def _named_day(parts: dict[str, str], today: date) -> list[Days]:
    return [_back("day", _DAYS_AGO.get(parts["name"], 0), today)]


def _ago(parts: dict[str, str], today: date) -> list[Days]:
    count, leeway = _number(parts["count"]), parts["count"] in ("few", "几", "couple")
    return [(_back(parts["unit"], count + 2 * leeway, today)[0], _back(parts["unit"], count - leeway, today)[1])]


def _past(parts: dict[str, str], today: date) -> list[Days]:
    length = {"day": 1, "week": 7, "month": 31, "year": 366}[_UNITS.get(parts["unit"], parts["unit"])]
    return [(today - timedelta(length * _number(parts.get("count", "1"))), today + timedelta(1))]


def _relative(parts: dict[str, str], today: date) -> list[Days]:
    which, unit = parts.get("which", ""), parts.get("unit", "week")
    steps = which.count("上") + (which in ("last", "previous"))
    if unit in ("weekend", "末"):
        saturday = _back("week", steps, today)[0] + timedelta(5)
        return [_days(saturday - timedelta(7 * (saturday > today and not which)), 2)]
    if weekday := parts.get("weekday"):
        number = _WEEKDAYS.index(weekday) if weekday in _WEEKDAYS else min("一二三四五六日天".index(weekday), 6)
        if which in ("", "last"):  # the latest one
            return [_days(today - timedelta((today.weekday() - number) % 7 or 7 * steps))]
        return [_days(_back("week", steps, today)[0] + timedelta(number))]
    first, after = _back(unit, steps, today)
    return [_days(first.replace(day=_number(parts["day"]))) if "day" in parts else (first, after)]


_Reader = Callable[[dict[str, str], date], list[Days]]


def _words(pattern: str) -> str:
    """Whole words, which unlike with `\\b` may touch Chinese."""
    return rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])"


# The longest forms come first, as each rule takes its words out of the text.
_RULES: list[tuple[re.Pattern[str], _Reader]] = [
    (re.compile(pattern), reader)
    for pattern, reader in [
        (_words(r"(?P<year>(?:19|20)\d\d)(?P<mark>[-/.])(?P<month>\d\d?)(?:(?P=mark)(?P<day>\d\d?))?"), _calendar),
        (_words(rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?"), _calendar),
        (_words(rf"{_MONTH}\.? {_DAY}(?:,? ?{_YEAR})?"), _calendar),
        (_words(rf"{_MONTH},? (?:of )?{_YEAR}"), _calendar),
        (_words(rf"(?P<season>spring|summer|autumn|fall|winter) (?:of )?{_YEAR}"), _calendar),
        (_words(rf"(?:(?P<which>last|this(?! may))|in|during|of|since|early|late|mid|from)[ -]{_MONTH}"), _calendar),
        (_words(r"(?P<which>last|this) (?P<season>spring|summer|autumn|fall|winter)"), _calendar),
        (_words(r"(?:in|during|of|since|from) (?P<year>(?:19|20)\d\d)"), _calendar),
        (_words(rf"{_COUNT} (?:ago|back)"), _ago),
        (_words(rf"(?:last|past) {_COUNT}"), _past),
        (_words(r"(?:past|(?:in|over) the last) (?P<unit>day|week|month|year)(?! of)"), _past),
        (_words(r"(?P<which>last|this|previous) (?P<unit>weekend|week|month|year)(?! of)"), _relative),
        (_words(rf"(?:(?P<which>last|this)|on) (?P<weekday>{'|'.join(_WEEKDAYS)})"), _relative),
        (_words("(?P<name>(?:day before )?yesterday|last night|today|tonight|this (?:morning|afternoon))"), _named_day),
        (rf"(?:最近|过去|这|近|前(?=[两几]))的? ?{_ZH_COUNT}(?![以之]?前)", _past),
        (rf"(?<!\d){_ZH_COUNT}[以之]?前", _ago),
        (rf"(?P<which>上上?|这|本)个?(?P<unit>月)(?: ?(?P<day>{_ZH_SMALL}) ?[日号])?", _relative),
        (rf"(?:{_ZH_YEAR}的? ?)?(?<!\d)(?P<month>{_ZH_SMALL}) ?月份?(?: ?(?P<day>{_ZH_SMALL}) ?[日号])?", _calendar),
        (rf"{_ZH_YEAR}(?:的?(?P<season>[春夏秋冬])[天季])?", _calendar),
        (
            rf"(?<![每下])(?<!下个)(?P<which>上上?|这|本)?个?{_ZH_WEEK}(?:(?P<unit>末)|(?P<weekday>[一二三四五六日天])(?![共起直些下]))",
            _relative,
        ),
        (rf"(?<![马晚早网])(?P<which>上上?|这|本)个?{_ZH_WEEK}", _relative),
        ("(?P<name>(?<![如至])今|昨|(?<![之以目提])大?前(?=[天晚]))[天日晚早]", _named_day),
    ]
]
