"""Facts as a person writes and reads them, on the page or the command line: with whole days for dates."""

from datetime import date, datetime, time, tzinfo

from turnkeep.errors import UsageError
from turnkeep.learning.preferences import zone_of
from turnkeep.memory import Memory
from turnkeep.results import Fact, FactKind

NEVER = "never"


def zone_for(memory: Memory, user_id: str, fallback: str | None = None) -> tzinfo | None:
    """The user's time zone, or else `fallback`. None stands for this machine's."""
    return zone_of(memory.preferences(user_id).get("timezone")) or zone_of(fallback)


def day_of(moment: datetime | None, zone: tzinfo | None) -> str | None:
    return moment.astimezone(zone).date().isoformat() if moment else None


def save_fact(
    memory: Memory,
    user_id: str,
    text: str,
    *,
    replaces: str | None,
    space: str | None,
    kind: FactKind | None,
    until: str | None,
    zone: tzinfo | None,
) -> Fact:
    """Add or correct a fact. `until` is its last day, or `NEVER`. A correction keeps what is given as None."""
    known = memory.facts(user_id, history=True, space=space) if replaces else []
    old = next((fact for fact in known if fact.id == replaces), None)
    valid_until = (old.valid_until if old else None) if until is None else _end_of(until, zone)
    return memory.add_fact(user_id, text, replaces=replaces, space=space, kind=kind, valid_until=valid_until)


def _end_of(day: str, zone: tzinfo | None) -> datetime | None:
    if day == NEVER:
        return None
    try:
        return datetime.combine(date.fromisoformat(day), time(23, 59, 59), zone).astimezone(zone)
    except (ValueError, OverflowError, OSError):
        raise UsageError(f"{day!r:.40} is not a day: write it like 2027-03-01") from None
