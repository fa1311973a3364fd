"""What the user likes, does and avoids, in English."""

from turnkeep.learning.rules.english import words
from turnkeep.learning.rules.english.phrases import (
    ADV,
    AM,
    CANT,
    CAPITAL,
    DEGREE,
    DID,
    DONT,
    END,
    FEELING,
    HAVE,
    NAME,
    NOT,
    POINTER,
    SELF,
    TAIL,
    THINGS,
    USE,
)
from turnkeep.learning.rules.grammar import Rule

RULES = (
    Rule(
        "favourite",
        "favo",
        rf"my (?:all-time )?favou?rite (?P<kind>(?!part|thing|one|bit)\w+(?: \w+)?) (?:is|are) {ADV}"
        rf"(?!th(?:is|at|ese|ose)\b|when|the one)(?P<value>.+?){END}",
    ),
    Rule(
        "native",
        "language tongue",
        rf"my (?:native|first|mother) (?:language|tongue) is (?P<value>{words.LANGUAGE}){TAIL}",
    ),
    Rule(
        "speaks",
        "speak fluent",
        rf"(?:{SELF}(?P<no>{DONT}|{CANT} )?speak|{AM}fluent in) (?:fluent |some |a little )?"
        rf"(?P<items>{words.LANGUAGE}(?:(?:,|,? and|,? or) {words.LANGUAGE})*){END}",
    ),
    Rule("identity", "'m_ im_ am_", rf"{AM}(?P<no>{NOT})?(?P<items>{words.NATIONALITY}){END}"),
    Rule(
        "contact",
        "mail number",
        r"my (?P<kind>(?:work |personal )?e-?mail|(?:phone|mobile|cell) number)(?: address)? is "
        r"(?P<value>\S+@\S+|[\d+() .-]{7,20})",
    ),
    Rule(
        "plays",
        "play",
        rf"{SELF}(?P<no>{DONT})?play (?:the )?(?P<items>{words.HOBBY}|drums|cello|flute|bass)"
        rf"(?: (?:every|twice|once|most) .*|{TAIL})",
    ),
    Rule(
        "learns",
        "learning studying",
        rf"(?:{AM}|{HAVE}been )(?:learning|studying) (?:to play )?(?:the )?(?P<items>{words.LANGUAGE}|{words.HOBBY}"
        rf"|{CAPITAL}){TAIL}",
    ),
    Rule(
        "use",
        "use",
        rf"{SELF}use (?:an? )?(?P<items>{CAPITAL}(?: {CAPITAL})?)(?: at (?:work|home)| daily| every day| for work"
        r"| as my .*| now| again)?",
    ),
    Rule("car", "drive", rf"{SELF}drive an? (?P<value>(?!lot|bit|hard).+?){TAIL}"),
    Rule(
        "interest",
        "interest into passionate keen hobb",
        rf"(?:{AM}(?:interested in(?! (?:\w+ing (?:more|an?|about|how|wh\w+|if|the|some|my)|an?)\b)|into"
        r"|passionate about|keen on)|my (?:main )?(?:hobb(?:y is|ies are|ies include)|interests (?:are|include))) "
        rf"{THINGS}{END}",
    ),
    Rule(
        "like",
        "like love enjoy care hate detest despise loathe can fan interest into keen fond",
        rf"(?:{SELF}{DONT}(?:like|love|enjoy|care for)|{SELF}(?:dislike|hate|detest|despise|loathe"
        rf"|used to (?:like|love|enjoy))|{SELF}{CANT} (?:stand|bear|tolerate|handle|stomach)"
        rf"|{AM}{NOT}(?:a (?:big |huge )?fan of|interested in|into|keen on|fond of)"
        rf"|{HAVE}(?:no|zero|little|lost) interest in) {THINGS}{END}",
        negated=True,
    ),
    Rule(
        "like",
        "like love enjoy adore fan fond",
        rf"(?:{SELF}(?:do )?(?:like|love|enjoy|adore)|{HAVE}always (?:loved|liked|enjoyed)"
        rf"|{AM}(?:a (?:big |huge )?fan of|fond of)) {THINGS}{END}",
    ),
    Rule(
        "like",
        "fan lover enthusiast",
        rf"{AM}an? (?:big |huge |avid )?(?P<items>[\w -]{{3,30}}?)(?<!big)(?<!huge) (?:fan|lover|enthusiast){END}",
    ),
    Rule(
        "use",
        "no_ n't dont not_ never cant",
        rf"{SELF}(?:{DONT}(?!have|take|read|use|own|buy|play|watch)|never "
        rf"|{CANT} (?=eat|drink|consume|wear|have (?!an? )))(?:{USE} ){THINGS}{END}",
        negated=True,
    ),
    Rule(
        "use",
        "no_ n't dont not_ never avoid refuse away clear",
        rf"{SELF}(?:{DONT}(?:use|buy|play|watch|own)(?! the\b)|avoid|refuse to(?= (?!believe|accept|give up|let))"
        rf"|stay away from|steer clear of|must avoid) {THINGS}{END}",
        negated=True,
    ),
    Rule(
        "use",
        "no_ n't dont not_ never quit stopped up_",
        rf"(?:{SELF}{DONT}|{DID}(?:quit|stopped|gave up|given up) )(?P<items>smok(?:e|ing)|drink(?:ing)?"
        rf"|driv(?:e|ing)|(?:eating|drinking) \w+|coffee|alcohol|caffeine|sugar|meat|dairy){TAIL}",
        negated=True,
    ),
    Rule(
        "use", "again now", rf"(?:{SELF}(?:can )?(?:eat|drink)|{DID}started (?:eating|drinking)) {THINGS} (?:again|now)"
    ),
    Rule(
        "prefer",
        "prefer",
        rf"{SELF}prefer (?!{POINTER} |to |the |not )(?P<value>[\w-]+(?: [\w-]+)?) (?:over|to) (?!th(?:at|is)|it\b)"
        rf"(?P<over>[\w-]+(?: [\w-]+)??){END}",
    ),
    Rule(
        "prefer",
        "prefer priorit favo insist best better",
        rf"{SELF}(?:only |exclusively )?(?:prefer|prioriti[sz]e|favou?r|insist on|(?:learn|work|study) "
        rf"(?:best|better)) {THINGS}{END}",
    ),
    Rule(
        "only",
        "only exclusively strictly",
        rf"{SELF}(?:can )?(?:only|exclusively|strictly) (?:want to )?(?!have|take|read)(?:{USE}|like|enjoy|adopt|date"
        rf"|travel|stay|feed) {THINGS}{END}",
    ),
    Rule("feeling", "have 've", rf"{HAVE}an? {DEGREE}(?P<kind>{FEELING}) (?:to|for|of|towards?|against) {THINGS}{END}"),
    Rule(
        "feeling",
        "afraid scared terrified opposed sensitive averse against uncomfortable prone",
        rf"(?:{AM}|{SELF}(?:get|feel) {ADV})(?P<no>{NOT})?(?P<kind>(?:afraid|scared|terrified) of"
        r"|(?:opposed|sensitive|averse) to|against|uncomfortable(?: with| around| in|(?= \w+ing\b))|prone to) "
        rf"{THINGS}{END}",
    ),
    Rule(
        "feeling",
        "find",
        rf"{SELF}find (?!an? |my ){THINGS} (?:too |very |really )?(?:boring|stressful|distracting|confusing"
        r"|uncomfortable|overwhelming|annoying|relaxing|disorienting|exhausting|ineffective|tedious)(?: and .*)?"
        rf"{END}",
    ),
    Rule(
        "prefer",
        "believe advocate",
        rf"(?:{SELF}believe in(?= \w+ing\b)|{AM}an? {DEGREE}advocate (?:for|of)) {THINGS}{END}",
    ),
    Rule("name", "'m_ im_ am_", rf"(?:I'm|I am) (?={CAPITAL})(?!(?-i:[A-Z]{{2}})){NAME}(?:,.*| by the way| btw)?"),
)
