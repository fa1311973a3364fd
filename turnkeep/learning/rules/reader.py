"""Reads what a message plainly states about its writer, with no model. In doubt, nothing is learned."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from turnkeep.learning.facts import CONSTRAINT, DETAIL, VITAL, WEIGHTS, Claim, normalised, singular
from turnkeep.learning.own_words import CUT, by_speaker, holds_secret, own_words
from turnkeep.learning.preferences import Choice, zone_of
from turnkeep.learning.rules import chinese, english
from turnkeep.learning.rules.clauses import Clause, clauses, is_pleasantry, is_question
from turnkeep.learning.rules.frames import Frame, is_framed, is_playful, is_remark, might_be_framed, opens_with_laugh
from turnkeep.learning.rules.grammar import Grammar, Rule, compiled, matches
from turnkeep.learning.rules.memos import Memo, memos_in, opens_with_request
from turnkeep.text import FORGOTTEN, simplified

LONGEST_MESSAGE = 2400
"""A longer one is taken for a pasted document, and only the sentences at its two ends are read."""
LONGEST_CLAUSE = 300

_ENDS = 400
_LONGEST_INTEREST = 30
_IDENTITY = ("name", "home", "job", "employer")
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
_CORRECTION = re.compile(
    r"\b(?:that'?s (?:wrong|incorrect|not (?:right|true))|(?:you )?got (?:it|that) wrong|correction|typo"
    r"|I meant|misspoke"
    r"|was never|never been)\b|[说记写打搞弄]错了|更正|纠正",
    re.IGNORECASE,
)
_EVENT = re.compile(
    r"\b(?:moved|relocated|(?:new|got a|accepted a) job|started|became|promoted|joined|hired|changed|switched)\b"
    r"|搬|移居|跳槽|入职|转行|改名|换工作",
    re.IGNORECASE,
)
_NOWADAYS = re.compile(r"\bnow\b|现在|目前", re.IGNORECASE)
_MOVE = re.compile(r"\b(?:moved|relocated)\b|搬", re.IGNORECASE)
_MOVE_OF_TOOLS = re.compile(r"^we\b.* moved|moved from", re.IGNORECASE)  # as in "we moved to Oracle"
_EXPLICIT = re.compile(
    r"\b(?:work\w* a[st]|job|profession|occupation|name|called)\b|[叫名职当]|工作|上班", re.IGNORECASE
)
_REASON = re.compile(r"(?:,| (?:so|but|because|due|since|as they|-) ).*")
_PHRASE = re.compile(r"\S+ (?<!ing )\S|\S+ \S+ \S+ |.*的|[\u3400-\u9fff]{6}|.*一起|.*(?:聊天|[人友])$")


class Reading(NamedTuple):
    claims: list[Claim]
    choices: list[Choice]


class _Findings(NamedTuple):
    claims: list[tuple[Claim, Clause, bool]]
    """Each with its clause, and whether other talk comes before it."""
    choices: list[Choice]
    other_talk: list[Clause]
    """The clauses around them, which the rules do not understand."""
    announced: set[str]
    """The slots that the text says have changed, as "I've moved!" does of the home."""


def read(message: str, frame: Frame = "none") -> Reading:
    """Read a message in either script. What is learned keeps the user's own characters."""
    reading = Reading([], [])
    if frame == "open":
        return reading
    asks_to_remember = opens_with_request(simplified(message[:200]))  # then even code or a quotation is to be kept
    typed = _ends(message if asks_to_remember else own_words(message))
    besides_memos = []
    for speaker, part in by_speaker(typed):
        if might_be_framed(speaker):  # "In Spanish:" sets a task, and names no one
            continue
        plain = simplified(part)
        memos = [memo for memo in memos_in(plain) if FORGOTTEN not in memo.text]
        besides_memos.append(rest := own_words(_without(memos, plain)) if memos or asks_to_remember else plain)
        claims, choices = _read_part(rest, memos, frame)
        for claim in claims:
            text, quote, named = (_as_typed(words, part) for words in (claim.text, claim.quote, claim.named))
            text = f"{speaker}: {text}" if speaker else text
            reading.claims.append(claim._replace(text=text, quote=quote, named=named, speaker=speaker))
        for choice in choices:
            value, text, quote = (_as_typed(words, part) for words in (choice.value, choice.text, choice.quote))
            reading.choices.append(choice._replace(value=value, text=text, quote=quote, speaker=speaker))
    if any(reading) and is_framed("\n".join(besides_memos)):
        return Reading([], [])
    return Reading(
        [claim for claim in dict.fromkeys(reading.claims) if _keepable(claim.text, claim.quote, message)],
        [choice for choice in dict.fromkeys(reading.choices) if _keepable(choice.text, choice.quote, message)],
    )


def claim_of(text: str, quote: str) -> Claim:
    """Give a fact from elsewhere the slot that the rules would, so that it merges and supersedes like theirs."""
    claims = read(text).claims
    return claims[0]._replace(text=text, quote=quote, tentative=False) if len(claims) == 1 else Claim(text, quote)


def is_understood(message: str) -> bool:
    """Whether a message holds only questions, pleasantries and statements that the rules can read."""
    return all(clause.asked or is_question(clause.text) for clause in _findings(simplified(message)).other_talk)


def is_ordinary(message: str) -> bool:
    """Whether a message holds only those and small talk, so that it sets no frame for the next."""
    found = _findings(text := simplified(message))
    is_idle = all(clause.asked or is_question(clause.text) or is_remark(clause.text) for clause in found.other_talk)
    return is_idle and not _is_near_task(found, text)


def is_correction(message: str) -> bool:
    """Whether a message says that something was a mistake."""
    return bool(_CORRECTION.search(simplified(message).replace("’", "'")))


def mentions_health(text: str) -> bool:
    return bool(
        compiled(rf"\b(?:allerg|intoleran|{english.CONDITION}\b)|过敏|{chinese.CONDITION}").search(simplified(text))
    )


def _without(memos: list[Memo], text: str) -> str:
    for memo in reversed(memos):
        text = text[: memo.span[0]] + text[memo.span[1] :]
    return text


def _read_part(text: str, memos: list[Memo], frame: Frame) -> Reading:
    """Read one speaker's words: their memos, and the `text` around those."""
    found = _findings(text)
    reading = Reading(_weighed(found, text, frame) if found.claims else [], found.choices)
    for memo in memos:
        inner = _findings(memo.text, lasting=True)
        reading.choices.extend(inner.choices)
        claims = [claim for claim, _, _ in inner.claims]
        if inner.other_talk or not (claims or inner.choices):
            claims.append(Claim(memo.text, memo.text, memo.slot, negated=memo.negated))
        reading.claims.extend(claim._replace(weight=VITAL) for claim in claims)
    return reading


def _weighed(found: _Findings, text: str, frame: Frame) -> list[Claim]:
    """Mark the claims that are too unsure to supersede anything, and those that correct a mistake."""
    playful, corrects = is_playful(text), is_correction(text)
    near_a_task = _is_near_task(found, text)
    claims = []
    for claim, clause, is_introduced in found.claims:
        if claim.slot.startswith("allergy:") and _is_figure_of_speech(claim, text):
            continue
        happened = _tells_of_event(claim, clause, found.announced)
        changes = happened or bool(_NOWADAYS.search(clause.sentence))
        plain = corrects or _is_plain(claim, clause, found.other_talk, playful=playful, happened=happened)
        # No list of cues is complete, so any words that lead up to a statement may be setting a task.
        may_be_pasted = is_introduced and "\n" in text.partition(clause.sentence)[0]
        in_doubt = near_a_task or is_introduced or (frame == "recent" and claim.slot in _IDENTITY)
        may_be_material = in_doubt and not (corrects or changes)
        tentative = not plain or may_be_pasted or may_be_material
        if_unknown = tentative and claim.slot in _IDENTITY and not changes
        claims.append(claim._replace(tentative=tentative, if_unknown=if_unknown, corrects=corrects))
    return claims


def _is_near_task(found: _Findings, text: str) -> bool:
    """Whether there is a hint of a task outside the claims. "I'm an English teacher" is no task on English."""
    for claim, _, _ in found.claims:
        text = text.replace(claim.named, "", 1)
    return might_be_framed(text)


def _is_figure_of_speech(allergy: Claim, text: str) -> bool:
    """Followed by a laugh, an allergy is believed only of a common allergen: "allergic to Mondays lol" is none."""
    is_common = compiled(rf"\b{english.ALLERGEN}|{chinese.ALLERGEN}").search(allergy.named)
    after = text.partition(allergy.named.partition(",")[0] or text)[2].removeprefix("过敏")
    return opens_with_laugh(after) and not (is_common or allergy.negated)


def _tells_of_event(claim: Claim, clause: Clause, announced: set[str]) -> bool:
    """Whether a claim comes with the news of a change. The end of a job is such news in itself."""
    subject = claim.slot.replace("employer", "job")
    return subject in announced or (claim.slot == "employer" and claim.negated) or bool(_EVENT.search(clause.sentence))


def _is_plain(claim: Claim, clause: Clause, other_talk: list[Clause], *, playful: bool, happened: bool) -> bool:
    """Whether a claim is sure enough to replace a known value. "I'm a taxi driver for these kids" is not."""
    runs_on = bool(claim.named) and len(claim.text.partition(claim.named)[2].split()) > 2
    in_passing = runs_on or bool(other_talk)
    if claim.slot == "home" and claim.named and clause.grammar.is_name(claim.named):
        if in_passing and _MOVE_OF_TOOLS.search(claim.text):
            return False
        return not playful or bool(_MOVE.search(claim.text))
    if playful or claim.slot == "home":
        return not (playful or in_passing)
    explicit = bool(_EXPLICIT.search(claim.text))
    only_asks = not runs_on and all(other.asked for other in other_talk)
    is_new = happened or bool(_NOWADAYS.search(clause.sentence))
    if claim.slot == "name":  # names seldom change, and are often quoted: "My name is Bond. James Bond."
        return explicit and (only_asks or is_new)
    known_firm = claim.slot == "employer" and bool(claim.named) and clause.grammar.is_name(claim.named)
    if claim.slot == "employer" and claim.named.islower() and not known_firm:  # "I work for peanuts"
        return is_new if only_asks else happened
    if claim.slot in ("job", "employer") and claim.named and in_passing:
        return explicit or known_firm or (is_new if only_asks else happened)
    return True


def _findings(text: str, *, lasting: bool = False) -> _Findings:
    claims: list[tuple[Claim, Clause, bool]] = []
    choices: list[Choice] = []
    unless_one_off: list[Choice] = []
    other_talk: list[Clause] = []
    announced: set[str] = set()
    before, before_stated = "", False
    for clause in clauses(text):
        grammar = clause.grammar
        usable = not clause.unreal and len(clause.text) <= LONGEST_CLAUSE and FORGOTTEN not in clause.text
        if usable and (request := _request(clause)):
            choice, standing = request
            (choices if standing or lasting else unless_one_off).append(choice)
            continue
        lender = before if before_stated or compiled(grammar.resumes).match(clause.text) else ""
        if not (lender or other_talk or claims) and compiled(grammar.subjectless).match(clause.text):
            lender = clause.text
        whole = grammar.completed(clause.text, lender) if usable and not clause.asked else None
        found = list(_statements(whole, clause.text, grammar)) if whole else []
        claims.extend((claim, clause, bool(other_talk)) for claim, _ in found)
        choices.extend(interest for _, interest in found if interest)
        if whole and (news := {rule.slot for rule, _ in matches(grammar.announcements, whole)}):
            announced |= news
            before, before_stated = whole, True
            continue
        if not (found or is_pleasantry(clause.text) or compiled(grammar.opener).fullmatch(f"{clause.text} ")):
            other_talk.append(clause)
        still_user = whole and (found or whole == clause.text) and grammar.about_user(whole)
        before, before_stated = whole if whole and still_user else "", bool(found)
    # "Answer in French" beside a question is about that question. On its own, it is about what comes next.
    return _Findings(claims, choices + ([] if other_talk else unless_one_off), other_talk, announced)


def _as_typed(words: str, typed: str) -> str:
    """Put words that were read from `simplified(typed)` back into the characters that were typed."""
    plain = simplified(typed)
    if (start := plain.find(words)) >= 0:
        return typed[start : start + len(words)]
    return words.translate(str.maketrans(plain, typed))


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
    fitting = (match for match in matches(grammar.rules, text) if not match[0].named or _names(match[1], grammar))
    if not (first := next(fitting, None)) or compiled(grammar.doubtful).search(text):
        return
    rule, found = first
    groups = found.groupdict(default="")
    added = len(text) - len(quote)
    typed = text[:added] + quote  # filling in a subject can change the case of the first letter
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
            one = claim._replace(text=item_text, quote=typed[max(start, added) : end].strip(), slot=slot, named=item)
            yield one, _interest(one, item, rule, grammar)
    elif groups.get("rest"):
        head = compiled(r"(?:,? and|[和跟、,])? ?$").sub("", text[: found.start("rest")])
        yield claim._replace(text=head, quote=typed[added : len(head)]), None
        rest = text[found.start("rest") :]
        if whole := grammar.completed(rest, head):
            yield from _statements(whole, rest, grammar)
    else:
        yield claim, None


def _names(found: re.Match[str], grammar: Grammar) -> bool:
    return found["value"][0].isupper() or grammar.is_name(found["value"])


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
