"""Times as exports and people spell them. One without a zone is UTC, as everywhere in turnkeep."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from turnkeep.errors import UsageError

_EARLIEST, _LATEST = 10**8, 10**10  # 1973 to 2286: within this, seconds and milliseconds cannot be confused
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ])|\d{8}(?:$|T)")
_NUMBER = re.compile(r"\d+(?:\.\d*)?(?:e\+?\d+)?", re.IGNORECASE)
_YEAR_LAST = re.compile(r"\s*(\d\d?)[-/.](\d\d?)[-/.]\d{4}")
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?:星期|周)[一二三四五六日天]")
_CLOCK = re.compile(
    r"""(?:t|\bat\ )?(?P<half>上午|下午)?\s*
    (?P<hour>\d\d?)[:时点](?P<minute>\d\d?)分?(?::?(?P<second>\d\d?(?:[.,]\d+)?)秒?)?
    \s*(?P<meridiem>[ap]\.?m\.?)?
    \s*(?:z|utc|gmt)?\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?:\s*\(.*\))?)?""",
    re.VERBOSE,
)


def shows_day_first(values: Iterable[object]) -> bool | None:
    """Whether dates like 15/03/2024 put the day first, if some of them show it and none disagrees."""
    pairs = (found for value in values if isinstance(value, str) and (found := _YEAR_LAST.match(value)))
    shown = {int(pair[1]) > 12 for pair in pairs if max(int(pair[1]), int(pair[2])) > 12}
    return shown.pop() if len(shown) == 1 else None


def seconds_of(value: object, *, day_first: bool | None = None) -> float | None:
    """Seconds since 1970, or None for the ways in which files say that they have no time."""
    text = "" if value is None else str(value).strip()
    if text in ("", "0", "0.0"):
        return None
    try:
        seconds = _parsed(text, day_first)
    except UsageError:
        raise
    except (ValueError, OverflowError):
        seconds = 0
    if not _EARLIEST <= seconds < _LATEST:
        raise UsageError(f"cannot read the time {value!r:.60}: write it like 2024-03-15T09:30:00+08:00")
    return seconds


def iso(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat()


def _parsed(text: str, day_first: bool | None) -> float:
    if _ISO.match(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if _NUMBER.fullmatch(text):
        return next((seconds for unit in (1, 1e3, 1e6, 1e9) if (seconds := float(text) / unit) < _LATEST), 0)
    return _spelled(text[:100], day_first).timestamp()


def _spelled(text: str, day_first: bool | None) -> datetime:
    lowered = _WEEKDAY.sub(" ", text.lower())
    clock = _CLOCK.search(lowered)
    day = _day(lowered.replace(clock[0], " ") if clock else lowered, day_first)
    if not day:
        raise UsageError(f"the date {text!r} could have the day or the month first: write it year first, as 2024-03-15")
    if not clock:
        return day
    hour = int(clock["hour"])
    if (half := clock["meridiem"] or clock["half"]) and hour <= 12:
        hour = hour % 12 + (12 if half[0] in "p下" else 0)
    offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
    zone = timezone(-offset if clock["sign"] == "-" else offset)
    seconds = timedelta(seconds=float((clock["second"] or "0").replace(",", ".")))
    return day.replace(hour=hour, minute=int(clock["minute"]), tzinfo=zone) + seconds


def _day(text: str, day_first: bool | None) -> datetime | None:
    """None if it is ambiguous. Any word but a month is refused: CST alone names three zones."""
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|[年月日]", " ", text)
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    if words := re.findall(r"[^\W\d]+", text):
        (word,) = words
        (month,) = (number for number, name in enumerate(_MONTHS, start=1) if name.startswith(word))
        day, year = sorted(numbers)
    elif numbers and numbers[0] > 31:
        year, month, day = numbers
    else:
        month, day, year = numbers
        if day_first is None and month != day and max(month, day) <= 12:
            return None
        if month > 12 or (day_first and day <= 12):
            month, day = day, month
    return datetime(year, month, day, tzinfo=UTC)
