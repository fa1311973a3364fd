"""Pieces that the English patterns share."""

from turnkeep.learning.rules.english import words
from turnkeep.learning.rules.grammar import one_of

ADV = rf"(?:{words.ADVERB} ){{0,3}}"
SELF = rf"I {ADV}"
AM = rf"(?:I'?m|{SELF}am) {ADV}"
HAVE = rf"(?:{SELF}have|I've) {ADV}(?:got )?"
DID = rf"(?:I|we)(?:'ve| have)? {ADV}"
DONT = rf"(?:don'?t|do not|no longer|never) {ADV}"
NOT = rf"(?:not|no longer) {ADV}"
CANT = r"(?:can'?t|cannot|can not|can no longer)"

TAIL_WORD = one_of("""with and but now these since for as at in on near from last this because due so though too
    right any_?more any_longer again currently recently today yesterday by_the_way btw if which where when
    a_(?:few|couple) (?:a|two|three|four|five|six|\\d+)_(?:day|week|month|year)s? originally full-time part-time
    remotely here""")
TAIL = rf"(?:(?:,| [-(]| {TAIL_WORD}\b).*)?"
REASON = r"(?:(?:,? (?:because|due to|since|as (?:they|it)|so|but|though|which|after all|by the way|btw)\b| [-(]).*)?"
END = (
    r"(?:,? (?:any ?more|any longer|(?:right )?now|again|too|as well|a lot|very much|so much|at all|either"
    rf"|these days))*{REASON}"
)
WORD = r"[^\W\d_][\w'&.-]*"
CAPITAL = r"(?-i:[^\W\d_a-z])[\w'&.-]*"
NAME = rf"[\"“']?(?!{words.NOT_A_NAME}(?![\w'-]))(?P<value>{WORD}?(?: {CAPITAL}?){{0,3}})[\"”']?"
PLACE = rf"(?:the (?={CAPITAL}))?(?!(?:the|{words.NOT_A_PLACE})\b)(?P<value>{WORD}(?: {WORD}){{0,3}}?){TAIL}"
NOT_A_FIRM = r"(?:home|night|nights|weekends?|least|most|it|this|that|free|hours|days|money|fun|you|your|\d+|my own)\b"
FIRM_NAME = (
    rf"(?!{NOT_A_FIRM}|an? (?:\w+ )?(?:living|while|pace|desk|time)\b)(?P<value>[\w&'.-]+(?: [\w&'.-]+){{0,5}}?)"
)
FIRM = FIRM_NAME + TAIL
ROLE = (
    r"(?!(?:an? )?(?:bad|terrible|good|great|slow|fast|better|lousy|awful|horrible|poor|hard|big|huge|former"
    r"|aspiring|amateur|future|wannabe|hobby|beginner|real|total)\b)"
    rf"(?P<value>(?:(?!(?:of|to|for|with|not|like)\b)[\w/+#-]+ ){{0,3}}?{words.JOB})"
)
AT_FIRM = rf"(?: (?P<rest>(?:at|for) (?:an? |the |{CAPITAL}).*|(?:living in|based in|from) {CAPITAL}.*)|{TAIL})"
POINTER = one_of("""two three up$ not_to_say it its it's that this these those them you your yours u him her his their
    how what when where why which who whatever both either neither all_(?:of|the|th\\w+) everything one ones option
    number version \\w+'s_(?:idea|plan|point|suggestion) such so there here to_say to_think to_admit to_ask
    to_be_(?:a_bother|that) to_bother to_break to_interrupt to_hear to_see to_know myself if I to$ also not$
    anything$ any$ much$ more$ \\w$ our we me about""")
GENERAL = (
    r"(?:(?-i:[A-Z])|(?:smell|scent|taste|sound|look|feel|texture|use) of|outdoors|ocean|sea|beach|mountains"
    r"|dark$|colou?r (?!and|of)\w)"
)
THINGS = (
    rf"(?!{POINTER}(?![\w-])|\w+ing them\b|the (?!{GENERAL}))"
    r"(?P<items>(?:(?! (?:you|your|this|these|those|here|him|her)\b| (?:to|in|of|at|with|about) that\b"
    r"|(?<!s on)(?<! in)(?<! with) (?:it|them|that|one)(?:$|,| with| too| so| a lot)).)+?)"
)
THING = THINGS.replace("<items>", "<value>")
COMPANION = (
    r"(?:(?!(?:of|for|to|with|about|in|on|and|question|problem|hot|toy|stuffed)\b)[\w-]+ ){0,3}?"
    rf"(?P<kind>{words.PET}|{words.KIN})s?"
)
CALLED = rf"(?:,? (?:named|called|whose name is) |, (?={CAPITAL})| (?={CAPITAL}))"
DIET = r"(?P<value>vegan|vegetarian|pesc[ae]tarian)"
USE = one_of("eat drink consume have wear use buy purchase drive watch play read smoke shop dine fly listen take own")
FEELING = one_of("aversion dislike distaste hatred objection fear phobia preference passion love sensitivity")
DEGREE = r"(?:(?:[\w-]+ly |very )?[\w-]+ )??"
