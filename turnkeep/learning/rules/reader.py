"""What a message plainly states about its writer, found without a model. In doubt, nothing is learned."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from turnkeep.learning.facts import CONSTRAINT, DETAIL, WEIGHTS, Claim, normalised, singular
from turnkeep.learning.own_words import CUT, holds_secret, own_words
from turnkeep.learning.preferences import Choice, zone_of
from turnkeep.learning.rules.clauses import Clause, clauses
from turnkeep.learning.rules.grammar import Grammar, Rule, compiled, matches
from turnkeep.text import FORGOTTEN

LONGEST_MESSAGE = 2400
"""A longer one is taken for a pasted document, and only the sentences at its two ends are read."""
LONGEST_CLAUSE = 300

_ENDS = 400
_LONGEST_INTEREST = 30
_JOKE = re.compile(r"\b(?:just kidding|only joking|jk)\b|开玩笑|骗你的|逗你", re.IGNORECASE)
_STANDING = re.compile(
    r"\b(?:from (?:now|here) on|always|going forward|in (?:the )?future|by default|at all times|any ?more|stop)\b"
    r"|以后|今后|往后|从现在|从今|一律|一直|始终|总是|默认|[别要]再",
    re.IGNORECASE,
)
_ONE_OFF = re.compile(
    r"\b(?:this (?:time|once|one|question)|for (?:now|this)|just once|today)\b|这次|这[一道个]?[题回]|这个问题"
    r"|暂时|今天",
    re.IGNORECASE,
)
_PLEASANTRY = re.compile(r"(?:hi|hey|hello|ok|okay|please|thanks|thank you|[你您]好|谢谢你?|好的|对了)", re.IGNORECASE)
_REASON = re.compile(r"(?:,| (?:so|but|because|due|since|as they|-) ).*")
_PHRASE = re.compile(r"\S+ (?<!ing )\S|\S+ \S+ \S+ |.*的|[\u3400-\u9fff]{6}|.*一起|.*(?:聊天|[人友])$")


class Reading(NamedTuple):
    claims: list[Claim]
    choices: list[Choice]


def read(message: str) -> Reading:
    text = _ends(own_words(message))
    reading = Reading([], [])
    if _JOKE.search(text):
        return reading
    unless_one_off: list[Choice] = []
    more_is_said = False
    before, before_stated = "", False
    for clause in clauses(text):
        usable = not clause.unreal and len(clause.text) <= LONGEST_CLAUSE and FORGOTTEN not in clause.text
        if usable and (request := _request(clause)):
            choice, standing = request
            (reading.choices if standing else unless_one_off).append(choice)
            continue
        lends_subject = before_stated or compiled(clause.grammar.resumes).match(clause.text)
        whole = clause.grammar.completed(clause.text, before if lends_subject else "")
        whole = whole if usable and not clause.asked else None
        found = list(_statements(whole, clause.text, clause.grammar)) if whole else []
        reading.claims.extend(claim for claim, _ in found)
        reading.choices.extend(interest for _, interest in found if interest)
        more_is_said = more_is_said or not (found or _PLEASANTRY.fullmatch(clause.text))
        still_user = whole and (found or whole == clause.text) and clause.grammar.about_user(whole)
        before, before_stated = whole if whole and still_user else "", bool(found)
    # "Answer in French" beside a question is about that question. On its own, it is about what comes next.
    choices = reading.choices + ([] if more_is_said else unless_one_off)
    return Reading(
        [claim for claim in dict.fromkeys(reading.claims) if _keepable(claim.text, claim.quote, message)],
        [choice for choice in dict.fromkeys(choices) if _keepable(choice.text, choice.quote, message)],
    )


def claim_of(text: str, quote: str) -> Claim:
    """A fact from elsewhere, in the slot that the rules would give it, so that it merges and supersedes like theirs."""
    claims = read(text).claims
    return claims[0]._replace(text=text, quote=quote) if len(claims) == 1 else Claim(text, quote)


def _ends(text: str) -> str:
    return text if len(text) <= LONGEST_MESSAGE else text[:_ENDS] + CUT + text[-_ENDS:]


def _keepable(text: str, quote: str, message: str) -> bool:
    return quote in message and not holds_secret(text)


def _request(clause: Clause) -> tuple[Choice, bool] | None:
    """The preference that a clause asks for, and whether it is plainly meant to last."""
    for request, found in matches(clause.grammar.requests, clause.text):
        value = clause.text[slice(*found.span("value"))]
        if request.name == "timezone" and not zone_of(value):
            continue
        lasting = bool(_STANDING.search(clause.sentence))
        idiom = request.name == "nickname" and value.islower() and f"{value}, but" in clause.sentence
        if idiom or (_ONE_OFF.search(clause.sentence) and not lasting):
            return None
        choice = Choice(request.name, value, clause.text, clause.text, withdrawn=bool(found.groupdict().get("no")))
        return choice, request.standing or lasting
    return None


def _statements(text: str, quote: str, grammar: Grammar) -> Iterator[tuple[Claim, Choice | None]]:
    """The claims in a clause, each with the interest that it implies. `text` is `quote` with its subject."""
    if not (first := next(matches(grammar.rules, text), None)) or compiled(grammar.doubtful).search(text):
        return
    rule, found = first
    groups = found.groupdict(default="")
    added = len(text) - len(quote)
    slot = f"{rule.slot}:{grammar.same(groups['kind'])}" if groups.get("kind") else rule.slot
    named = groups.get("value") or groups.get("called", "")
    value = named and grammar.same(named)
    if groups.get("over"):
        slot = ":".join([slot, *sorted([value, grammar.same(groups["over"])])])
    negated = rule.negated or bool(groups.get("no"))
    adds = rule.slot == "has"
    if adds and not (value or negated):  # a beagle and a poodle are two dogs
        value = normalised(groups["kind"])
    weight = WEIGHTS.get(rule.slot, CONSTRAINT if negated else DETAIL)
    claim = Claim(text, quote, slot, value, negated, weight, adds, rule.if_known and negated, named)
    if groups.get("items"):
        for item, item_text, (start, end) in _listed(text, found.span("items"), rule, grammar):
            # Being interested in something and liking it are one fact.
            slot = f"{claim.slot.replace('interest', 'like')}:{singular(grammar.same(item))}"
            one = claim._replace(text=item_text, quote=text[max(start, added) : end].strip(), slot=slot, named=item)
            yield one, _interest(one, item, rule, grammar)
    elif groups.get("rest"):
        head = compiled(r"(?:,? and|[和跟、,])? ?$").sub("", text[: found.start("rest")])
        yield claim._replace(text=head, quote=head[added:]), None
        rest = text[found.start("rest") :]
        if whole := grammar.completed(rest, head):
            yield from _statements(whole, rest, grammar)
    else:
        yield claim, None


def _listed(text: str, span: tuple[int, int], rule: Rule, grammar: Grammar) -> list[tuple[str, str, tuple[int, int]]]:
    """Each item of a list, the clause with that item alone, and the item's share of the clause.

    The shares do not overlap, so that forgetting one item spares the others.
    """
    start, end = span
    gaps = compiled(grammar.separator).finditer(text, start, end)
    cuts = [start, *(edge for gap in gaps for edge in gap.span()), end]
    spans = list(zip(cuts[::2], cuts[1::2], strict=True))
    items = [text[first:last] for first, last in spans]
    named = rule.slot in ("allergy", "interest", "speaks")
    if len(items) == 1 or rule.slot in ("prefer", "only") or not all(_is_item(item, named=named) for item in items):
        return [(text[start:end], text, (0, len(text)))]
    shares = pairwise([0, *(last for _, last in spans[:-1]), len(text)])
    ending = _REASON.sub("", text[end:])
    return [(item, text[:start] + item + ending, share) for item, share in zip(items, shares, strict=True)]


def _is_item(text: str, *, named: bool) -> bool:
    """Whether it can stand alone: "hybrid and electric cars" is not a list of two things."""
    if named:
        return 0 < len(text.split()) <= 3 and not compiled(r"(?:avoid|can\S*|need|must|carry|get|not)\b").match(text)
    return bool(text) and not _PHRASE.match(text)


def _interest(claim: Claim, item: str, rule: Rule, grammar: Grammar) -> Choice | None:
    if rule.slot not in ("interest", "like") or len(item) > _LONGEST_INTEREST:
        return None
    if rule.slot == "interest" or claim.negated or compiled(grammar.hobby).fullmatch(item):
        return Choice("interests", item.removeprefix("to "), claim.text, claim.quote, withdrawn=claim.negated)
    return None
