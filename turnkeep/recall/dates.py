"""Reads the times that a text names, in English or Chinese: days and longer periods, and earlier conversations.

Seasons are northern. "Since May" counts as May, and "two hours ago" as today. A conversation is a run of one thread's
messages with no pause of over half an hour.
"""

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


class Times(NamedTuple):
    periods: list[Period]
    calendar_names: list[str]
    """The words for them that an earlier message could have used too: "april 9", but not "yesterday"."""
    rest: str
    """The text without the words for any time."""
    days: list[Days]
    """The periods, as dates."""


_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_CARDINALS = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth
fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth fiftieth sixtieth seventieth
eightieth ninetieth"""
_NUMBERS = {"a": 1, "an": 1, "couple": 2, "两": 2, "few": 3, "几": 3} | {
    word: number
    for words in (_CARDINALS, _ORDINALS)
    for word, number in zip(words.split(), [*range(1, 20), *range(20, 100, 10)], strict=True)
}
_DIGITS = str.maketrans("〇零一二三四五六七八九", "00123456789")
_UNITS = {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12, "春": 3, "夏": 6, "秋": 9, "冬": 12}
_YEARS_AGO = {"今": 0, "去": 1, "前": 2, "大前": 3, "this": 0, "last": 1}
_PARTS_OF_MONTH = {"初": (0, 10), "上旬": (0, 10), "中旬": (10, 20), "下旬": (20, 31), "底": (20, 31), "末": (20, 31)}
_PARTS_OF_YEAR = {"年初": (1, 2), "上半年": (1, 6), "下半年": (7, 6), "年底": (11, 2), "年末": (11, 2)}
_DAYS_AGO = {"今": 0, "昨": 1, "前": 2, "大前": 3, "yesterday": 1, "last night": 1, "day before yesterday": 2}

MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_NOT_THE_VERB = "".join(rf"(?<!\b{subject} may)" for subject in ("i", "you", "we", "they", "he", "she", "it"))
_TENS = f"(?:(?:{'|'.join(_CARDINALS.split()[19:])})[ -])?"
CARDINAL = rf"\d{{1,3}}|{_TENS}(?:{'|'.join(_CARDINALS.split())})"
_ORDINAL = rf"\d{{1,3}}(?:st|nd|rd|th)|{_TENS}(?:{'|'.join(_ORDINALS.split())})"
DAY = rf"(?P<day>\d\d?|{_ORDINAL})"
_YEAR = r"(?:(?P<year>(?:19|20)\d\d)|(?P<ago>this|last) year)"
_SOME = f"(?:a )?(?P<count>{CARDINAL}|an?|couple|few)(?: of)?"
_COUNT = f"{_SOME} (?P<unit>day|week|month|year)s?"
_DAYTIME = "(?:morning|afternoon|evening)"
_TALKED = "(?:talked|spoke|chatted)"
_CONVERSATION = "(?:conversation|discussion|chat|session)"
ZH_SMALL = r"\d\d?|[一二三四五六七八九十]{1,3}"
_ZH_YEAR = r"(?:(?P<year>(?:19|20)\d\d|[一二][〇零九][〇零一二三四五六七八九]{2})|(?P<ago>今|去|大?前)) ?年"
_ZH_SOME = r"(?P<count>\d{1,3}|[一二三四五六七八九十]{1,3}|两|几) ?个?"
_ZH_COUNT = f"{_ZH_SOME}(?P<unit>天|日|周|星期|礼拜|月|年)"
_ZH_DAY = rf"(?: ?(?P<day>{ZH_SMALL}) ?[日号]|的?(?P<part>[上中下]旬|初(?![一二三中])|底|末))?"
_ZH_TALK = "(?:聊|说|谈|讲|提|问|讨论|对话|会话|交流|告诉|推荐|建议)"
ZH_WEEK = "(?:周|星期|礼拜)"
_RELATIVE_PARTS = ("which", "ago", "count", "unit", "name")
_AROUND_A_NAME = re.compile(r"^(?:since|early|late|mid)|(?<=\d)(?:st|nd|rd|th)")


def named_times(text: str, now: datetime) -> Times:
    """Read the times that a normalised text names."""
    found, rest = _read(text, now.date())
    days = dict.fromkeys(days for _, each in found for days in each if days[0].year > 1900)
    periods = [Period(*(datetime.combine(day, time(), now.tzinfo).timestamp() for day in pair)) for pair in days]
    absolute = (match for match, _ in found if (parts := parts_of(match)) and parts.keys().isdisjoint(_RELATIVE_PARTS))
    return Times(periods, [_AROUND_A_NAME.sub("", match[0]) for match in absolute], rest, list(days))


def _read(text: str, today: date) -> tuple[list[tuple[re.Match[str], list[Days]]], str]:
    """Each time that a text names, with its days, and the text without those words."""
    found: list[tuple[re.Match[str], list[Days]]] = []
    for pattern, read in _RULES:

        def take(match: re.Match[str], read: _Reader = read) -> str:
            try:
                found.append((match, read(parts_of(match), today)))
                return " "
            except (ValueError, OverflowError):  # such as 31 February
                return match[0]

        text = pattern.sub(take, text)
    return found, text


def parts_of(match: re.Match[str]) -> dict[str, str]:
    return {name: part for name, part in match.groupdict().items() if part}


def named_conversations(text: str) -> tuple[list[int], str]:
    """The conversations that a normalised text names, and the text without those words. 0 is the first, -1 the last."""
    found: list[int] = []

    def take(match: re.Match[str]) -> str:
        parts = parts_of(match)
        try:
            if "nth" in parts:
                found.append(number_of(parts["nth"]) - 1)
            else:
                found.append(-number_of(parts.get("count", "2" if "earlier" in parts else "1")))
        except ValueError:  # such as 十十
            return match[0]
        return " talk " if match[0].isascii() else " 聊 "

    for pattern in _CONVERSATION_RULES:
        text = pattern.sub(take, text)
    return found, text


def number_of(word: str) -> int:
    if len(parts := re.split("[ -]", word)) > 1:
        return sum(map(number_of, parts))
    if word in _NUMBERS:
        return _NUMBERS[word]
    if word[:3] in _MONTHS:
        return _MONTHS.index(word[:3]) + 1
    tens, ten, ones = word.rstrip("stndrh").translate(_DIGITS).partition("十")
    return int(tens or 1) * 10 + int(ones or 0) if ten else int(tens)


def _months(year: int, month: int, count: int = 1) -> Days:
    first, after = (date(year + months // 12, months % 12 + 1, 1) for months in (month - 1, month - 1 + count))
    return first, after


def _days(first: date, count: int = 1) -> Days:
    return first, first + timedelta(count)


def _within_month(month: Days, parts: dict[str, str]) -> Days:
    first, after = month
    if "day" in parts:
        return _days(first.replace(day=number_of(parts["day"])))
    start, stop = _PARTS_OF_MONTH.get(parts.get("part", ""), (0, 31))
    return first + timedelta(start), min(first + timedelta(stop), after)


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
        if "month" in parts:
            return _within_month(_months(year, date(year, number_of(parts["month"]), 1).month), parts)
        if "months" in parts:
            return _months(year, *_PARTS_OF_YEAR[parts["months"]])
        return _months(year, _SEASONS[parts["season"]], 3) if "season" in parts else _months(year, 1, 12)

    if "year" in parts or "ago" in parts:
        return [within(number_of(parts["year"]) if "year" in parts else today.year - _YEARS_AGO[parts["ago"]])]
    within(2000)  # a leap year: what fails here is no date in any year
    leap_day = "day" in parts and (number_of(parts["month"]), number_of(parts["day"])) == (2, 29)
    years = [year for year in range(today.year, today.year - YEARS_BACK, -1) if not (leap_day and year % 4)]
    past = [days for days in map(within, years) if days[0] <= today]
    if parts.get("which") == "last":
        return [days for days in past if days[1] <= today][:1]
    return past[:1] if "which" in parts else past


def _day_of_month(parts: dict[str, str], today: date) -> list[Days]:
    """The latest day with that number."""
    number = number_of(parts["day"])
    return [_days(day) for back in range(62) if (day := today - timedelta(back)).day == number][:1]


def _named_day(parts: dict[str, str], today: date) -> list[Days]:
    return [_back("day", _DAYS_AGO.get(parts.get("name", ""), 0), today)]


def _ago(parts: dict[str, str], today: date) -> list[Days]:
    count, leeway = number_of(parts["count"]), parts["count"] in ("few", "几", "couple")
    return [(_back(parts["unit"], count + 2 * leeway, today)[0], _back(parts["unit"], count - leeway, today)[1])]


def _past(parts: dict[str, str], today: date) -> list[Days]:
    length = {"day": 1, "week": 7, "month": 31, "year": 366}[_UNITS.get(parts["unit"], parts["unit"])]
    return [(today - timedelta(length * number_of(parts.get("count", "1"))), today + timedelta(1))]


def _relative(parts: dict[str, str], today: date) -> list[Days]:
    which, unit = parts.get("which", ""), parts.get("unit", "week")
    steps = which.count("上") + (which in ("last", "previous"))
    if unit in ("weekend", "末"):
        saturday = _back("week", steps, today)[0] + timedelta(5)
        return [_days(saturday - timedelta(7 * (saturday > today and not which)), 2)]
    if weekday := parts.get("weekday"):
        number = WEEKDAYS.index(weekday) if weekday in WEEKDAYS else min("一二三四五六日天".index(weekday), 6)
        if which in ("", "last"):  # the latest one
            return [_days(today - timedelta((today.weekday() - number) % 7 or 7 * steps))]
        return [_days(_back("week", steps, today)[0] + timedelta(number))]
    return [_within_month(_back(unit, steps, today), parts) if unit in ("month", "月") else _back(unit, steps, today)]


_Reader = Callable[[dict[str, str], date], list[Days]]


def _words(pattern: str) -> str:
    """Whole words, which unlike with `\\b` may touch Chinese."""
    return rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])"


# The longest forms come first, as each rule takes its words out of the text.
_RULES: list[tuple[re.Pattern[str], _Reader]] = [
    (re.compile(pattern), reader)
    for pattern, reader in [
        (_words(r"(?P<year>(?:19|20)\d\d)(?P<mark>[-/.])(?P<month>\d\d?)(?:(?P=mark)(?P<day>\d\d?))?"), _calendar),
        (_words(rf"(?!(?:first|second|third) may){DAY} (?:of )?{MONTH}(?:,? ?{_YEAR})?"), _calendar),
        (_words(rf"{MONTH}{_NOT_THE_VERB}\.? (?:the )?{DAY}(?:,? ?{_YEAR})?"), _calendar),
        (_words(rf"{MONTH},? (?:of )?{_YEAR}"), _calendar),
        (_words(rf"(?P<season>spring|summer|autumn|fall|winter) (?:of )?{_YEAR}"), _calendar),
        (_words(rf"(?:(?P<which>last|this(?! may))|in|during|of|since|early|late|mid|from)[ -]{MONTH}"), _calendar),
        (_words(r"(?P<which>last|this) (?P<season>spring|summer|autumn|fall|winter)"), _calendar),
        (_words(r"(?:in|during|of|since|from) (?P<year>(?:19|20)\d\d)"), _calendar),
        (_words(rf"the (?P<day>{_ORDINAL}) of (?P<which>last|this) (?P<unit>month)"), _relative),
        (_words(r"on the (?P<day>\d\d?(?:st|nd|rd|th))(?= ?(?:[,.?!]|$)| (?:about|when|i|we|you)\b)"), _day_of_month),
        (_words(rf"{_COUNT} (?:ago|back)"), _ago),
        (_words(rf"(?:last|past) {_COUNT}"), _past),
        (_words(r"(?:past|(?:in|over) the last) (?P<unit>day|week|month|year)(?! of)"), _past),
        (_words(r"(?P<which>last|this|previous) (?P<unit>weekend|week|month|year)(?! of)"), _relative),
        (_words(rf"(?:(?P<which>last|this)|on) (?P<weekday>{'|'.join(WEEKDAYS)})"), _relative),
        (_words(f"(?P<name>(?:day before )?yesterday|last night)(?: {_DAYTIME})?"), _named_day),
        (_words(f"today|tonight|this {_DAYTIME}|earlier in the (?:morning|day)"), _named_day),
        (_words(f"just now|{_SOME} (?:moment|minute|hour)s? ago"), _named_day),
        (rf"^\W*{MONTH}\W*$", _calendar),
        (rf"^\W*(?P<weekday>{'|'.join(WEEKDAYS)})\W*$", _relative),
        (rf"刚才|{_ZH_SOME}(?:分钟|小时)[以之]?前", _named_day),
        (rf"(?:最近|过去|这|近|前(?=[两几]))的? ?{_ZH_COUNT}(?![以之]?前)", _past),
        (rf"(?<!\d){_ZH_COUNT}[以之]?前", _ago),
        (rf"(?P<which>上上?|这|本)个?(?P<unit>月){_ZH_DAY}", _relative),
        (rf"(?:{_ZH_YEAR}的? ?)?(?<!\d)(?P<month>{ZH_SMALL}) ?月份?{_ZH_DAY}", _calendar),
        (
            rf"(?:^|(?<=[我你们,]))(?P<day>{ZH_SMALL}) ?[日号](?=[我咱你]|[那当]天|[早晚]上|[上中下]午|{_ZH_TALK})",
            _day_of_month,
        ),
        (rf"(?:{_ZH_YEAR}?的?)?(?<![明后])(?<![明后]年)(?P<months>年[初底末]|[上下]半年)", _calendar),
        (rf"{_ZH_YEAR}(?:的?(?P<season>[春夏秋冬])[天季])?", _calendar),
        (
            rf"(?<![每下])(?<!下个)(?P<which>上上?|这|本)?个?{ZH_WEEK}(?:(?P<unit>末)|(?P<weekday>[一二三四五六日天])(?![共起直些下]))",
            _relative,
        ),
        (rf"(?<![马晚早网])(?P<which>上上?|这|本)个?{ZH_WEEK}", _relative),
        (
            "(?P<name>(?<![如至])今|昨|(?<![之以目提])大?前(?=[天晚]))[天日晚早](?:[早晚]上|[上中下]午)?",
            _named_day,
        ),
    ]
]

_CONVERSATION_RULES = [
    re.compile(pattern)
    for pattern in [
        _words(rf"(?P<earlier>(?:the last {_CONVERSATION},? but the one|the {_CONVERSATION}) before (?:that|last))"),
        _words(rf"(?:our|the) (?:very )?(?P<nth>{_ORDINAL}) (?:{_CONVERSATION}(?! of| with)|time we {_TALKED})"),
        _words(rf"{_SOME} {_CONVERSATION}s? (?:ago|back)"),
        _words(rf"(?:our|the|in) (?:last|previous|latest|most recent) {_CONVERSATION}(?! of| with)"),
        _words(rf"(?<!the )last time(?=\W*$|[,?]| you)|last time we {_TALKED}"),
        rf"第(?P<nth>{ZH_SMALL})次的?(?:对话|会话|谈话|聊天|聊(?=[的了过]))",
        rf"(?<![马晚早网])(?P<earlier>上)?上一?[次回](?=\W*$|的?(?:我们|咱们|[我你您跟和给对都还]){{0,4}}{_ZH_TALK})",
    ]
]
