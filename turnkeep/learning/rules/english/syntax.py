"""How English divides into clauses, and which of them speak of the user."""

from turnkeep.learning.facts import normalised
from turnkeep.learning.rules.english import life, requests, tastes, words
from turnkeep.learning.rules.english.phrases import (
    ADV,
    COMPANION,
    DIET,
    ROLE,
)
from turnkeep.learning.rules.grammar import Grammar, compiled, one_of

_VERB = (
    rf"{ADV}(?:no longer |don't |do not )?(?:am|live|work|have|love|(?<!, )like|hate|enjoy|moved|speak|study"
    r"|drive|grew up|was born|eat|drink) "
)
_STATE = (
    r"(?:an? (?:[\w-]+ ){0,3}?"
    + words.JOB
    + r"\b|\d\d years old|from (?-i:[A-Z])|(?:living|based) in|allergic|(?:vegan|vegetarian|married)(?:$|,| and))"
)
_NEW_CLAUSE = (
    r"(?:(?:now|then|also|actually|please|just|from now on|these days) )?(?:I\b|im\b|my\b|we\b|let's\b|you can\b"
    r"|call me|(?:always |never )?(?:answer|reply|respond|keep (?:your|it))\b)"
)
_OTHER_CLAUSE = one_of("""what what's which where when who how why can could would should do does did is are any
    please it it's they they're he she that's there this you don't give tell help recommend suggest find show use be
    no not right correct remember thanks nice""")
_INTRODUCTION = r"I'?m\b|I am\b|my name\b"
_SPELLINGS = {
    "dog": "dog|pupp(?:y|ie)|pup|retriever|labrador|poodle|beagle|corgi|husk(?:y|ie)|terrier|bulldog|shepherd|pug",
    "cat": "cat|kitten",
    "child": "kid|child(?:ren)?",
    "new york": "nyc|new york city",
    "smoke": "smoking",
    "alcohol": "drink|drinking",
    "drive": "driving",
}


def _same(value: str) -> str:
    value = compiled(r"^(?:to )?(?:eat|drink|play|watch|wear|go|do|listen)(?:ing)?(?: to)? (?=\w)").sub("", value)
    return normalised(next((name for name, ways in _SPELLINGS.items() if compiled(ways).fullmatch(value)), value))


def _completed(clause: str, before: str) -> str | None:
    if compiled(r"(?:I|im|my|we)\b").match(clause):
        return clause
    if compiled(rf"as an? (?:{DIET}|diabetic)").fullmatch(clause):
        return f"I'm{clause[2:]}"
    if not before or clause[0].isupper() or compiled(r"like (?:the |an? |I |(?-i:[A-Z])|\w+ing)").match(clause):
        return None
    if compiled(_VERB).match(clause):
        return f"I {clause}"
    if compiled(r"(?:at|for|as) ").match(clause) and compiled(rf"work|teach|{words.JOB}").search(before):
        return f"I work {clause}"
    if compiled(rf"{words.NUMBER} {COMPANION}\b").match(clause):
        return f"I have {clause}"
    if before.lower().endswith("old") and compiled(ROLE).match(clause):
        return f"I'm {'an' if clause[0] in 'aeiou' else 'a'} {clause}"
    return f"I'm {clause}" if compiled(_INTRODUCTION).match(before) and compiled(_STATE).match(clause) else None


def _about_user(clause: str) -> bool:
    other = r"\b(?:who|that|which|he|she|they|to \w+ (?!(?-i:[A-Z]))|friends?|will|would|could|might|want|plan|hope)\b"
    return bool(compiled(r"I\b|my name\b").match(clause)) and not compiled(other).search(clause)


GRAMMAR = Grammar(
    life.RULES + tastes.RULES,
    requests.REQUESTS,
    boundary=(
        r"(?=[\s,;:—–])(?:\s*(?:;|—|–|\s--?\s|:\s)\s*"  # the first test spares the rest at each letter
        rf"|(?:,? (?:and|but|so|because|since|as(?= I)|though|although|plus|yet),?|,) (?={_NEW_CLAUSE})"
        rf"|(?:,? (?:and|but)|,) (?={_VERB})|(?:, (?:and |but |so )?| so )(?={_OTHER_CLAUSE}\b)"
        rf"|(?:,(?: and)?| and) (?={_STATE})| (?:and|but) (?=(?:it|she|he|they)\b))"
    ),
    opener=one_of("""I_(?:should|forgot_to)_(?:mention|say|add|tell_you)(?:_that)? hi hey hello oh ok okay well yes
        yeah yep no so and but also plus now btw by_the_way fyi actually anyway honestly personally unfortunately
        sadly these_days nowadays currently since because as(?=_I) lately just_so_you_know for_context
        for_the_record (?:please_)?(?:remember|note|keep_in_mind|don't_forget)(?:_that)?(?!_to)
        (?:it_)?turns_out(?:_that)? you_should_know(?:_that)? from_(?:now|here)_on going_forward in_(?:the_)?future
        last_(?:week|month) recently""")
    + r"\b[,!]? ",
    unreal=(
        r"^(?:if|unless|when(?:ever)?|once|say|suppose|supposing|assum\w+|imagine|maybe|perhaps|what if|someday"
        r"|one day"
        r"|tomorrow|tonight|next \w+|for example|e\.g|(?:do|did|does|is|are|am|was|have|should|would) "
        r"(?:I|you|we|it)\b(?! please| call)"
        r"|in (?:(?:the|this|my|that|our) (?:\w+ )?(?:story|game|dream|novel|book|scenario|play|film|movie)"
        r"|(?-i:[A-Z])))\b"
        r"|\b(?:sa(?:id|ys)|told|tells|wr(?:ote|ites)|claim(?:s|ed)|thinks|asked|dream(?:t|ed)|wish|pretend\w*|lied"
        r"|not true)\b"
    ),
    doubtful=(
        r"\b(?:I wish|maybe|probably|might|in my dreams?|in (?:the|this|my) (?:game|story|novel|scenario|example)"
        r"|from now on|tomorrow|tonight"
        r"|for now|this time|next (?:week|month|year)|when I was|as a (?:kid|child)|yeah right|or (?:not|am I))\b"
        r"|^(?!.*\b(?:turned|moved|started|adopted|quit|got)\b).*\btoday\b"
    ),
    separator=r"(?<!fish)(?<!rock)(?<!mac)(?<!salt)(?<!black),? (?:and|or|&) |(?<=fish),? and (?!chips)|, ",
    hobby=rf"(?:to |playing |watching |listening to |going |doing |the |rock |mountain )*{words.HOBBY}",
    same=_same,
    completed=_completed,
    about_user=_about_user,
    resumes=r"(?:now )?(?:live in|work (?:at|for|as)|am allergic) ",
)
