"""The shape of a language's rules. Patterns are compiled on first use."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar


class Rule(NamedTuple):
    """A pattern for a whole clause. The first rule that matches decides.

    Its named groups: `value` or `called`; `kind`, which is added to the slot; `items`, a list with a slot for each;
    `over`, what the value is preferred to; `no`, a negation; and `rest`, an ending that is read as a clause of its own.
    """

    slot: str
    pattern: str
    negated: bool = False
    if_known: bool = False
    """Its negation is kept only where it ends a fact: "I left Acme" says little unless they worked there."""
    named: bool = False
    """It matches only where the value is a proper name: "I live in Leeds", but not "I live in dog hair"."""


class Request(NamedTuple):
    """A pattern for a clause that sets a preference to its `value` group, or with a `no` group withdraws it."""

    name: str
    pattern: str
    standing: bool = True
    """False if the same words could be meant for one answer only."""


AnyRule = TypeVar("AnyRule", Rule, Request)


class Grammar(NamedTuple):
    rules: Sequence[Rule]
    requests: Sequence[Request]
    announcements: Sequence[Rule]
    """Clauses that tell of a new home or job and leave it to another clause to name: "I've moved!"."""
    boundary: str
    """Between two clauses."""
    opener: str
    """Words that begin a clause and add nothing."""
    unreal: str
    """After this, the rest of a sentence is supposed, reported or asked."""
    doubtful: str
    """A clause with this in it states nothing lasting."""
    separator: str
    """Between the items of a list."""
    hobby: str
    """Something liked that is also an interest."""
    same: Callable[[str], str]
    """Gives one spelling for the ways to name a value."""
    completed: Callable[[str, str], str | None]
    """A clause with its subject, given the user's clause before it, if any. None if it has no such reading."""
    about_user: Callable[[str], bool]
    """Whether a clause leaves the user as the subject of the next."""
    resumes: str
    """A clause that may borrow its subject from one that stated no fact."""
    subjectless: str
    """A clause that is about the user even with no subject, if it comes before any other talk."""
    is_name: Callable[[str], bool]
    """Whether a value is known to be a proper name."""


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


def matches(rules: Sequence[AnyRule], clause: str) -> Iterator[tuple[AnyRule, re.Match[str]]]:
    plain = clause.replace("’", "'")
    return ((rule, found) for rule in rules if (found := compiled(rule.pattern).fullmatch(plain)))


def one_of(words: str) -> str:
    """A pattern for any of the words, in which `_` stands for a space."""
    return f"(?:{'|'.join(sorted(words.split(), key=len, reverse=True)).replace('_', ' ')})"
