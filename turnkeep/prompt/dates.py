"""Tells a model the date, and where time has passed in a thread. A message's mark never changes once it is sent."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from langchain_core.messages import BaseMessage

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Dates(NamedTuple):
    opening: str = ""
    """For the system message: the day on which the window starts."""
    marks: Mapping[str | None, str] = {}
    """By id: what goes before each user's message that was sent on a later day than the one before."""
    today: str = ""
    is_one_day: bool = True
    """Whether the opening says all there is to say."""


def dates_of(messages: Sequence[BaseMessage], times: Mapping[str | None, float], now: datetime) -> Dates:
    marks, first, last = {}, None, None
    for message in messages:
        if message.type == "human" and message.id in times:
            day = (_EPOCH + timedelta(seconds=times[message.id])).astimezone(now.tzinfo).date()
            if last and (days := (day - last).days):
                later = f", {days} day{'s' * (days > 1)} later" if days > 0 else ""
                marks[message.id] = f"[{_named(day)}{later}]"
            first, last = first or day, day
    today = now.date()
    opening = f"Date: {_named(first or today)}, until a message is marked with another."
    return Dates(opening, marks, f"Today is {today}.", not marks and first in (None, today))


def _named(day: date) -> str:
    return f"{_DAYS[day.weekday()]} {day}"
