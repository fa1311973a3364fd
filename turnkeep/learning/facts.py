"""Claims, which are facts as they are read from text, and the keys that tell when two are about the same thing."""

import re
import time
import unicodedata
from typing import NamedTuple

from turnkeep.stores.facts import Statement, digest
from turnkeep.text import simplified

MAX_FACT_CHARACTERS = 1000

VITAL, CORE, CONSTRAINT, DETAIL = 4, 3, 2, 1
"""Weights: when not all facts fit in a prompt, the heavier go first."""

WEIGHTS = {
    **dict.fromkeys(("allergy", "health", "diet", "regimen"), VITAL),
    **dict.fromkeys(("name", "surname", "home", "address", "origin", "age", "birth", "birthday", "native"), CORE),
    **dict.fromkeys(("job", "employer", "workplace", "field", "studies", "status", "has"), CORE),
    **dict.fromkeys(("use", "prefer", "only", "feeling"), CONSTRAINT),
}

_MOMENT_SECONDS = 60
_FILLER = re.compile(r"\b(?:an?|the|my|any|some)\b")
_ENDING = re.compile(r"(?<=[a-z]{2})(?:ies?|y|oes|os?|es?|(?<!s)s)$")
_NOT_A_WORD = re.compile(r"[^\w+#]+")


class Claim(NamedTuple):
    """One statement of a fact. Claims that agree in slot, value and negation are repeats.

    A slot holds one value at a time: `home` is a slot, and so is `allergy:peanut`, which is how allergies add up.
    A claim that `adds` stands beside the slot's other values, as a second dog does. A negated claim ends the value
    that it names, or all if it names none. With no slot, only the same words are a repeat.
    """

    text: str
    quote: str
    slot: str = ""
    value: str = ""
    negated: bool = False
    weight: int = DETAIL
    adds: bool = False
    if_known: bool = False
    """To be kept only if the opposite was stated before."""
    named: str = ""
    """The value or item in the user's own spelling."""
    tentative: bool = False
    """Said in passing: it stands beside the slot's other values, until a plain statement ends it."""
    if_unknown: bool = False
    """Too doubtful even for that: it is kept only if it contradicts nothing."""
    corrects: bool = False
    """The user says that what it supersedes was wrong, not merely out of date."""
    speaker: str = ""


def normalised(text: str) -> str:
    """A key that ignores case, width, punctuation and articles."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _NOT_A_WORD.sub("", _FILLER.sub("", folded)) or folded


def singular(key: str) -> str:
    """One key for a noun and its plural. It need not be a word."""
    return _ENDING.sub("", key)


def statement_of(claim: Claim, partition: int, message: int | None, stated_at: float) -> Statement:
    """Turn a claim into a row to record. It has no key or fact id until then."""
    keys = digest(claim.slot or normalised(simplified(claim.text))), claim.value and digest(claim.value)
    kind = int(claim.negated), int(claim.adds), claim.weight
    row = Statement(0, partition, "", message, stated_at, claim.text, claim.quote, *keys, *kind)
    return row._replace(tentative=int(claim.tentative), speaker=claim.speaker)


def replacing(new: Statement, old: Statement, *, slotless: bool) -> Statement:
    """Make `new` supersede `old`. With no slot of its own it takes over the old one, so the next move ends it too."""
    new = new._replace(replaces=old.fact_id, weight=max(new.weight, old.weight))
    return new._replace(slot=old.slot, value=new.slot) if slotless and old.value and not old.adds else new


def in_time(row: Statement) -> tuple[float, int]:
    """The order in which statements were made."""
    return row.stated_at, row.key


def is_now(stated_at: float) -> bool:
    """Whether something is being said now rather than imported. It then follows all that was set by hand before.

    The times alone would not show that, since a clock can go back between two processes.
    """
    return stated_at > time.time() - _MOMENT_SECONDS
