"""The speakers whom a query names."""

import re
from collections.abc import Iterable

from turnkeep.recall.terms import normalised, terms

Speaker = tuple[str, str | None]
"""A role and a name."""

ROLE_WORDS = ("user", "human", "assistant", "ai", "tool", "system", "developer", "summary")


def first_name(speaker: Speaker) -> str:
    """Normalised; empty for a tool, whose name is as likely to be a subject."""
    role, name = speaker
    return "".join(normalised(name).split()[:1]) if name and role != "tool" else ""


def names_in(words: str, speakers: Iterable[Speaker]) -> list[str]:
    """The first names in a normalised text, in order."""
    names = {name for name in map(first_name, speakers) if name in words and name not in ROLE_WORDS and terms(name)}
    places = [(found.start(), name) for name in names if (found := re.search(_whole(name), words))]
    return [name for _, name in sorted(places)]


def in_first_person(text: str, names: Iterable[str]) -> str:
    """People say "I" of themselves. With their name left in, a question is closest to the greetings they were sent."""
    for name in names:
        text = re.sub(f"{_whole(name)}['’]s", "my", text, flags=re.IGNORECASE)
        text = re.sub(_whole(name), "I" if name.isascii() else "我", text, flags=re.IGNORECASE)
    return text


def _whole(name: str) -> str:
    return rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"
