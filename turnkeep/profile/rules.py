"""What a message plainly states about its writer, found without a model."""

import re
from typing import NamedTuple

from turnkeep.profile.facts import CORE, VITAL, Claim, normalised
from turnkeep.profile.preferences import Choice


class Reading(NamedTuple):
    claims: list[Claim]
    choices: list[Choice]


def read(text: str) -> Reading:
    reading = Reading([], [])
    for clause in (part.strip() for part in re.split(r"[.,!。，！\n]", text[:4000])):
        if found := re.fullmatch(r"(?:I live in |I moved to |我住在|我搬到)(\w+?)了?", clause):
            reading.claims.append(Claim(clause, clause, "home", normalised(found[1]), weight=CORE))
        elif found := re.fullmatch(r"I'm allergic to (\w+)|我?对(\w+)过敏", clause):
            reading.claims.append(Claim(clause, clause, f"allergy:{normalised(found[1] or found[2])}", weight=VITAL))
        elif found := re.fullmatch(r"(?:以后叫我|[Cc]all me )(\w+)", clause):
            reading.choices.append(Choice("nickname", found[1], clause, clause))
    return reading


def claim_of(text: str, quote: str) -> Claim:
    """A fact from elsewhere, in the slot that the rules would give it, so that it merges and supersedes like theirs."""
    claims = read(text).claims
    return claims[0]._replace(text=text, quote=quote) if len(claims) == 1 else Claim(text, quote)
