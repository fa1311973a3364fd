"""The plain ways to state a fact or a standing request in English."""

from turnkeep.profile import english_words as words
from turnkeep.profile.facts import CONSTRAINT, CORE, VITAL, normalised
from turnkeep.profile.grammar import Grammar, Request, Rule, compiled, one_of

_ADV = rf"(?:{words.ADVERB} ){{0,3}}"
_I = rf"I {_ADV}"
_AM = rf"(?:I'?m|{_I}am) {_ADV}"
_HAVE = rf"(?:{_I}have|I've) {_ADV}(?:got )?"
_DID = rf"(?:I|we)(?:'ve| have)? {_ADV}"
_DONT = rf"(?:don'?t|do not|no longer|never) {_ADV}"
_NOT = rf"(?:not|no longer) {_ADV}"
_CANT = r"(?:can'?t|cannot|can not|can no longer)"

_TAIL_WORD = one_of("""with and but now these since for as at in on near from last this because due so though too right
    any_?more any_longer again currently recently today yesterday by_the_way btw if which where when a_(?:few|couple)
    (?:a|two|three|four|five|six|\\d+)_(?:day|week|month|year)s? originally full-time part-time remotely here""")
_TAIL = rf"(?:(?:,| [-(]| {_TAIL_WORD}\b).*)?"
_REASON = r"(?:(?:,? (?:because|due to|since|as (?:they|it)|so|but|though|which|after all|by the way|btw)\b| [-(]).*)?"
_END = rf"(?:,? (?:any ?more|any longer|now|again|too|as well|a lot|very much|so much|at all|either|these days))*{_REASON}"
_WORD = r"[^\W\d_][\w'&.-]*"
_CAPITAL = rf"(?-i:[^\W\d_a-z])[\w'&.-]*"
_NAME = rf"[\"“']?(?!{words.NOT_A_NAME}(?![\w'-]))(?P<value>{_WORD}?(?: {_CAPITAL}?){{0,3}})[\"”']?"
_PLACE = rf"(?:the (?={_CAPITAL}))?(?!(?:the|{words.NOT_A_PLACE})\b)(?P<value>{_WORD}(?: {_WORD}){{0,3}}?){_TAIL}"
_NOT_A_FIRM = r"(?:home|night|nights|weekends?|least|most|it|this|that|free|hours|days|money|fun|you|your|\d+|my own)\b"
_FIRM = rf"(?!{_NOT_A_FIRM}|an? (?:\w+ )?(?:living|while|pace|desk|time)\b)(?P<value>[\w&'.-]+(?: [\w&'.-]+){{0,5}}?){_TAIL}"
_ROLE = (
    r"(?!(?:an? )?(?:bad|terrible|good|great|slow|fast|better|lousy|awful|horrible|poor|hard|big|huge)\b)"
    rf"(?P<value>(?:(?!(?:of|to|for|with|not|like)\b)[\w/+#-]+ ){{0,3}}?{words.JOB})"
)
_AT_FIRM = rf"(?: (?P<rest>(?:at|for) (?:an? |the |{_CAPITAL}).*|(?:living in|based in|from) {_CAPITAL}.*)|{_TAIL})"
_POINTER = one_of("""it its it's that this these those them you your yours u him her his their how what when where why
    which who whatever both either neither all_(?:of|the|th\\w+) everything one ones option such so there here to_say
    to_think to_admit to_ask to_be_(?:a_bother|that) to_bother to_break to_interrupt to_hear to_see to_know myself if
    not$ anything$ any$ much$ more$ \\w$ our we me about""")
_GENERAL = r"(?:(?-i:[A-Z])|(?:smell|scent|taste|sound|look|feel|texture|use) of|outdoors|ocean|sea|beach|mountains|dark|colou?r \w)"
_THINGS = (
    rf"(?!{_POINTER}(?![\w-])|the (?!{_GENERAL}))"
    r"(?P<items>(?:(?! (?:you|your|this|these|those|here)\b| (?:it|them|that|one)(?:$|,| with| too| so| a lot)).)+?)"
)
_COMPANION = rf"(?:(?!(?:of|for|to|with|about|in|on|and|question|problem|hot|toy|stuffed)\b)[\w-]+ ){{0,3}}?(?P<kind>{words.PET}|{words.KIN})s?"
_CALLED = rf"(?:,? (?:named|called|whose name is) |, (?={_CAPITAL})| (?={_CAPITAL}))"
_DIET = r"(?P<value>vegan|vegetarian|pesc[ae]tarian)"
_USE = one_of("eat drink consume have wear use buy purchase drive watch play read smoke shop dine fly listen take own")
_FEELING = one_of("aversion dislike distaste hatred objection fear phobia preference passion love sensitivity")
_DEGREE = rf"(?:(?:[\w-]+ly |very )?[\w-]+ )??"

RULES = (
    Rule("name", rf"my (?:full |first |real )?name(?: is|'s) {_ADV}(?P<no>not )?{_NAME}{_TAIL}", CORE),
    Rule("name", rf"(?:{_AM}called|{_DID}changed my name to) {_NAME}{_TAIL}", CORE),
    Rule("surname", rf"my (?:last name|surname|family name) is {_NAME}{_TAIL}", CORE),
    Rule("home", rf"(?:I|we) {_ADV}(?P<no>{_DONT})?(?:live|reside) in {_PLACE}", CORE),
    Rule("home", rf"(?:{_AM}|we(?:'re| are) {_ADV})(?P<no>{_NOT})?(?:living|based|located|settled) in {_PLACE}", CORE),
    Rule("home", rf"(?:{_HAVE}(?:been living|lived) in(?=.* (?:for|since) )|my home is {_ADV}in) {_PLACE}", CORE),
    Rule("home", rf"{_DID}(?:moved|relocated)(?: back| house| over)?(?: from [\w ]{{2,30}})? to {_PLACE}", CORE),
    Rule("home", rf"{_DID}moved (?:out of|away from) {_PLACE}", CORE, negated=True),
    Rule("dwelling", rf"{_I}live (?P<value>alone|with my .+|(?:in|on) an? (?:\S+ ){{0,3}}(?:flat|apartment|house|farm|town|city|village|studio|dorm)\b.*)"),
    Rule("origin", rf"(?:{_AM}(?:originally )?from|{_I}(?:originally )?come from|my home ?town is) {_PLACE}", CORE),
    Rule("childhood", rf"{_I}grew up in {_PLACE}"),
    Rule("birth", rf"I was born (?:on|in) (?P<value>(?=.*(?:\d|\b{words.MONTH}\b)).{{3,40}})", CORE),
    Rule("birthplace", rf"I was born (?:and raised )?in {_PLACE}"),
    Rule("birthday", rf"my (?:birthday|date of birth)(?: is|'s) (?:on |in )?(?P<value>(?=.*(?:\d[/.-]\d|\b{words.MONTH}\b)).{{3,30}})", CORE),
    Rule("age", rf"(?:{_AM}|{_DID}turned |my age is )(?P<value>[1-9]\d|\d{{1,3}}(?= years? old)|(?:twen|thir|for|fif|six|seven|eigh)ty(?:[ -]\w{{3,5}})??)(?: years? old{_TAIL}| ?y/?o| now| today| yesterday| (?:this|last) \w+)?", CORE),
    Rule("age", rf"{_AM}an? (?P<value>\d\d)[ -]years?[ -]old,?(?: (?P<rest>.*))?", CORE),
    Rule("job", rf"(?:{_I}(?P<no>{_DONT})?work|{_AM}working|{_HAVE}been working|{_DID}(?:started working|got a (?:new )?job)) as (?:an? |the )(?P<value>[\w/+#-]+(?: [\w/+#-]+){{0,3}}?){_AT_FIRM}", CORE),
    Rule("job", rf"(?:{_AM}(?P<no>{_NOT})?|my (?:job|profession|occupation) is |{_DID}(?:became|(?:got|was|been) promoted to) (?:an? )?)(?:an? |(?<=is )|(?<=to )){_ROLE}{_AT_FIRM}", CORE),
    Rule("employer", rf"(?:{_I}(?P<no>{_DONT})?(?:work|teach)|{_AM}(?:working|employed)|{_HAVE}been working) (?:remotely )?(?:at|for) (?=.* as an? ){_FIRM.removesuffix(_TAIL)} (?P<rest>as an? .*)", CORE),
    Rule("employer", rf"(?:{_I}(?P<no>{_DONT})?work|{_AM}(?:working|employed)|{_HAVE}been working) (?:remotely )?(?:at|for) {_FIRM}", CORE),
    Rule("employer", rf"(?:{_DID}(?:(?:started|got|took|landed) (?:a |my )?(?:new )?(?:job|work|working|position|role) (?:at|with|for)|(?:started|got hired) at(?= {_CAPITAL})|joined(?= {_CAPITAL}.* as an? )|(?:switched|changed) jobs to)|my employer is) {_FIRM}", CORE),
    Rule("employer", rf"{_DID}(?:(?:quit|left|lost) my job at|resigned from|(?:quit|left)(?= {_CAPITAL})|stopped working (?:at|for)) {_FIRM}", CORE, negated=True),
    Rule("employer", rf"(?:{_DID}(?:(?:quit|left|lost) my job|(?:got|was|been) laid off|retired)|{_AM}(?:retired|unemployed|between jobs)){_TAIL}", CORE, negated=True),
    Rule("field", rf"{_I}work in (?!this|that|it\b)(?P<value>{_WORD}(?: {_WORD}){{0,3}}?){_TAIL}", CORE),
    Rule("studies", rf"(?:{_I}study|{_AM}(?:majoring in|studying(?=.* at {_CAPITAL}))|my major is) (?!for|hard|best|better|every|in|with|at night|a lot){_THINGS.replace('items', 'value')}{_TAIL}", CORE),
    Rule("allergy", rf"(?:{_AM}(?P<no>{_NOT})?|{_HAVE}become )(?:allergic|intolerant) to {_THINGS}{_END}", VITAL),
    Rule("allergy", rf"(?:{_HAVE}|{_DID}developed )(?:an? )?{_DEGREE}(?:allerg(?:y|ies)|intolerance) to {_THINGS}{_END}", VITAL),
    Rule("allergy", rf"(?:{_I}(?P<no>{_DONT})?have|{_HAVE}|{_DID}developed) ?(?:an? )?(?:(?:very )?(?:severe|serious|mild|bad|slight|life-threatening) )?(?P<items>[\w ,-]{{2,40}}?) (?:allerg(?:y|ies)|intolerance){_END}", VITAL),
    Rule("allergy", rf"{_DID}(?:outgrew|outgrown|grew out of|got over) my (?P<items>[\w -]{{2,30}}) allergy{_END}", VITAL, negated=True),
    Rule("allergy", rf"{_AM}(?P<no>{_NOT})?(?P<items>\w+)[ -]intolerant{_TAIL}", VITAL),
    Rule("health", rf"(?:{_AM}|{_HAVE}|{_I}suffer from |{_DID}(?:was|been) diagnosed with )(?P<no>{_NOT}|no )?(?:an? )?(?:(?:type [12]|severe|mild|chronic|\w+ly|very|\w+ (?:weeks|months)) )?(?P<items>{words.CONDITION}){_TAIL}", VITAL),
    Rule("health", rf"{_I}{_DONT}have (?P<items>{words.CONDITION}){_END}", VITAL, negated=True),
    Rule("diet", rf"(?:{_AM}(?P<no>{_NOT})?|{_HAVE}been |{_DID}(?:went|gone|became|become|turned) )(?:an? )?(?:strict |ethical |lifelong )?{_DIET}{_TAIL}", VITAL),
    Rule("diet", rf"(?:I used to be|{_DID}(?:stopped|quit) being) (?:an? )?{_DIET}{_TAIL}", VITAL, negated=True),
    Rule("diet", rf"{_I}(?:follow|eat|keep|adhere to) an? (?:strict(?:ly)? )?{_DIET} diet{_TAIL}", VITAL),
    Rule("diet", rf"{_DID}(?:eat|started eating) meat (?:again|now){_TAIL}", VITAL, negated=True),
    Rule("regimen", rf"(?:{_I}(?:only )?(?:follow|eat|keep to|adhere to|stick to)|{_AM}(?P<no>{_NOT})?on) (?:an? |the )(?:strict(?:ly)? )?(?P<items>[\w -]{{3,30}}) diet{_TAIL}", VITAL),
    Rule("regimen", rf"(?:{_AM}(?P<no>{_NOT})?|{_I}(?:only )?(?:keep|eat) (?:only )?)(?:on )?(?P<items>\w+[ -]free|kosher|halal|keto|paleo|teetotal)(?: food)?{_TAIL}", VITAL),
    Rule("status", rf"(?:{_AM}(?P<no>{_NOT})?|{_HAVE}been |{_DID}got(?:ten)? )(?P<value>married|single|divorced|engaged(?! (?:in|with))|widowed)(?: to {_CAPITAL}.*|{_TAIL})", CORE),
    Rule("has", rf"(?:(?:I|we) {_ADV}(?:have|own|adopted|rescued|got(?= an? (?:new )?{words.PET}\b))|(?:I|we)'ve {_ADV}(?:got|adopted)|{_AM}an? (?:single )?(?:mom|mum|mother|dad|father|parent) (?:of|to)) {words.NUMBER} {_COMPANION}(?:{_CALLED}{_NAME})?(?:,? and (?P<rest>{words.NUMBER} .*)| (?:who|that|aged)\b.*|{_TAIL})", CORE, adds=True),
    Rule("has", rf"{_AM}an? (?:single )?(?P<kind>mom|mum|mother|dad|father|parent)(?: of {words.NUMBER})?", CORE, adds=True),
    Rule("has", rf"my {_COMPANION}(?:'s name is| is (?:named|called)) {_NAME}{_TAIL}", CORE, adds=True),
    Rule("has", rf"(?:(?:I|we) {_ADV}{_DONT}have (?:an? |any |the |my )?|{_HAVE}no )(?P<kind>{words.PET}|{words.KIN})s?{_END}", CORE, negated=True),
    Rule("has", rf"my (?P<kind>{words.PET})(?:,? {_NAME},?)? {_ADV}(?:died|passed away|has died){_TAIL}", CORE, negated=True),
    Rule("favourite", rf"my (?:all-time )?favou?rite (?P<kind>(?!part|thing|one|bit)\w+(?: \w+)?) (?:is|are) {_ADV}(?!th(?:is|at|ese|ose)\b|when|the one)(?P<value>.+?){_END}"),
    Rule("native", rf"my (?:native|first|mother) (?:language|tongue) is (?P<value>{words.LANGUAGE}){_TAIL}", CORE),
    Rule("speaks", rf"(?:{_I}(?P<no>{_DONT}|{_CANT} )?speak|{_AM}fluent in) (?:fluent |some |a little )?(?P<items>{words.LANGUAGE}(?:(?:,|,? and|,? or) {words.LANGUAGE})*){_END}"),
    Rule("identity", rf"{_AM}(?P<no>{_NOT})?(?P<items>{words.NATIONALITY}){_END}"),
    Rule("car", rf"{_I}drive an? (?P<value>(?!lot|bit|hard).+?){_TAIL}"),
    Rule("interest", rf"(?:{_AM}(?:interested in(?! (?:\w+ing (?:more|an?|about|how|wh\w+|if|the|some|my)|an?)\b)|into|passionate about|keen on)|my (?:main )?(?:hobb(?:y is|ies are|ies include)|interests (?:are|include))) {_THINGS}{_END}"),
    Rule("like", rf"(?:{_I}{_DONT}(?:like|love|enjoy|care for)|{_I}(?:dislike|hate|detest|despise|loathe|used to (?:like|love|enjoy))|{_I}{_CANT} (?:stand|bear|tolerate|handle|stomach)|{_AM}{_NOT}(?:a (?:big |huge )?fan of|interested in|into|keen on|fond of)|{_HAVE}(?:no|zero|little|lost) interest in) {_THINGS}{_END}", CONSTRAINT, negated=True),
    Rule("like", rf"(?:{_I}(?:do )?(?:like|love|enjoy|adore)|{_HAVE}always (?:loved|liked|enjoyed)|{_AM}(?:a (?:big |huge )?fan of|fond of)) {_THINGS}{_END}"),
    Rule("like", rf"{_AM}an? (?:big |huge |avid )?(?P<items>[\w -]{{3,30}}?)(?<!big)(?<!huge) (?:fan|lover|enthusiast){_END}"),
    Rule("use", rf"{_I}(?:{_DONT}(?!have|take|read|use|own|buy|play|watch)|never |{_CANT} (?=eat|drink|consume|wear|have (?!an? )))(?:{_USE} ){_THINGS}{_END}", CONSTRAINT, negated=True),
    Rule("use", rf"{_I}(?:{_DONT}(?:use|buy|play|watch|own)(?! the\b)|avoid|refuse to(?= (?!believe|accept|give up|let))|stay away from|steer clear of|must avoid) {_THINGS}{_END}", CONSTRAINT, negated=True),
    Rule("use", rf"(?:{_I}{_DONT}|{_DID}(?:quit|stopped|gave up|given up) )(?P<items>smok(?:e|ing)|drink(?:ing)?|driv(?:e|ing)|(?:eating|drinking) \w+|coffee|alcohol|caffeine|sugar|meat|dairy){_TAIL}", CONSTRAINT, negated=True),
    Rule("use", rf"(?:{_I}(?:can )?(?:eat|drink)|{_DID}started (?:eating|drinking)) {_THINGS} (?:again|now)", CONSTRAINT),
    Rule("prefer", rf"{_I}(?:only |exclusively )?(?:prefer|prioriti[sz]e|favou?r|insist on|(?:learn|work|study) (?:best|better)) {_THINGS}{_END}", CONSTRAINT),
    Rule("only", rf"{_I}(?:can )?(?:only|exclusively|strictly) (?!have|take|read)(?:{_USE}|like|enjoy|adopt|date|travel|stay|feed) {_THINGS}{_END}", CONSTRAINT),
    Rule("feeling", rf"{_HAVE}an? {_DEGREE}(?P<kind>{_FEELING}) (?:to|for|of|towards?|against) {_THINGS}{_END}", CONSTRAINT),
    Rule("feeling", rf"(?:{_AM}|{_I}(?:get|feel) {_ADV})(?P<no>{_NOT})?(?P<kind>(?:afraid|scared|terrified) of|(?:opposed|sensitive|averse) to|against|uncomfortable (?:with|around|in)|prone to) {_THINGS}{_END}", CONSTRAINT),
    Rule("name", rf"(?:I'm|I am) (?={_CAPITAL})(?!(?-i:[A-Z]{{2}})){_NAME}(?:,.*| by the way| btw)?", CORE),
)  # fmt: skip

_PLEASE = r"(?:(?:please|pls|just|always|only|you (?:can|may|should)|(?:can|could|would|will) you|feel free to|I(?:'d like| would like| want| need| prefer|'d prefer) (?:you to|that you|if you|you)|remember to|make sure (?:to|you)|let's|try to) )*"
_THANKS = r"(?:,? (?:please|thanks|thank you|instead|only|for short|ok|okay|any ?more|again|always|by default|at all times|from (?:now|here) on(?:wards?)?|going forward|in (?:the )?future))*"
_ANSWERS = r"(?:answers|replies|responses|explanations|messages)"
_QUALITY = one_of("""brief(?:ly|er)? short(?:er)? concise(?:ly)? terse succinct(?:ly)? to_the_point detailed in_detail
    thorough(?:ly)? long(?:er)? verbose wordy formal(?:ly)? informal(?:ly)? casual(?:ly)? friendly professional(?:ly)?
    direct simple in_(?:bullet_points|plain_text|markdown|prose|one_sentence) under_\\d+_words""")
_MANNER = rf"(?:(?:very|more|less|really|a bit) )*{_QUALITY}(?:(?:,| and|, and) (?:more |less )?{_QUALITY})*"
_DEVICE = r"(?:emojis?|emoticons|bullet points|bullets|markdown|lists|plain text|jargon|metric(?: units)?|imperial units)"
_ZONE = r"(?P<value>[\w/+:. -]{2,40}?)"

REQUESTS = (
    Request("nickname", rf"(?:{_PLEASE}(?:(?P<no>don'?t|do not|never|stop) )?(?:call(?:ing)? me|address me as|refer to me as)|I (?:go by|(?:prefer|like|want) to be called)|I'd (?:like|prefer) to be called|my nickname is|(?:everyone|everybody|(?:most )?people|(?:my )?friends) (?:just )?calls? me) {_NAME}{_THANKS}"),
    Request("timezone", rf"(?:my time ?zone is|{_PLEASE}(?:set|change) my time ?zone to) (?:now )?{_ZONE}(?: now)?{_THANKS}"),
    Request("timezone", rf"(?:{_AM}(?:in|on)|{_I}(?:live in|use)) (?:the )?(?=.*(?:\btime|utc|gmt|/|\b(?-i:[A-Z]{{1,3}}T)\b)){_ZONE}(?: time ?zone)?(?: now)?"),
    Request("timezone", rf"{_PLEASE}(?:use|(?:show|give)(?: me)?(?: all)? times in) (?=.*(?:\btime|utc|gmt|/|\b(?-i:[A-Z]{{1,3}}T)\b)){_ZONE}{_THANKS}", standing=False),
    Request("language", rf"(?:I(?:'d| would)? (?:prefer|like|want) (?:all )?(?:your |my )?{_ANSWERS} (?:to be )?in|my preferred language is|I prefer to (?:chat|talk|speak|communicate) in|{_PLEASE}(?:keep|give|write) (?:me )?(?:all )?(?:your )?{_ANSWERS} in) (?P<value>{words.LANGUAGE}){_THANKS}"),
    Request("language", rf"{_PLEASE}(?:(?P<no>don'?t|do not|stop) )?(?:(?:answer|reply|respond|speak|talk|write|chat|communicate|continue)(?:ing)?(?: back)?(?: (?:to |with )?me| everything| (?:all )?my questions)?(?: only)?(?: in)?|use|using|switch(?: back)? to|stick (?:to|with)) (?P<value>{words.LANGUAGE})(?: with me| to me)?{_THANKS}", standing=False),
    Request("style", rf"{_PLEASE}(?P<value>(?:keep|make) (?:all )?(?:your |the )?{_ANSWERS} {_MANNER}){_THANKS}"),
    Request("style", rf"(?:I(?:'d| would)? (?:prefer|like|want)|{_PLEASE}give me) (?P<value>{_MANNER} {_ANSWERS}|(?:your |my )?{_ANSWERS} (?:to be |that are |kept )?{_MANNER}|{_DEVICE}){_THANKS}"),
    Request("style", rf"{_PLEASE}(?P<value>(?:never use|stop using|no more) {_DEVICE}|stop being so {_QUALITY})(?: in your {_ANSWERS})?{_THANKS}"),
    Request("style", rf"{_PLEASE}(?P<value>(?:be|keep (?:it|things)|answer|reply|respond|speak|write) {_MANNER}|(?:(?:don'?t|do not) use|use|no|avoid|skip the) {_DEVICE}|use an? {_MANNER} (?:tone|style))(?: with me| in your {_ANSWERS})?{_THANKS}", standing=False),
)  # fmt: skip

_VERB = rf"{_ADV}(?:no longer |don't |do not )?(?:am|live|work|have|love|like|hate|enjoy|moved|speak|study|drive|grew up|was born|eat|drink) "
_STATE = r"(?:an? (?:[\w-]+ ){0,3}?" + words.JOB + r"\b|\d\d(?: years old|,|$| and)|from (?-i:[A-Z])|(?:living|based) in|allergic|vegan\b|vegetarian\b|married\b)"
_NEW_CLAUSE = rf"(?:(?:now|then|also|actually|please|just|from now on|these days) )?(?:I\b|im\b|my\b|we\b|you can\b|call me|(?:always |never )?(?:answer|reply|respond|keep (?:your|it))\b)"
_OTHER_CLAUSE = one_of("""what what's which where when who how why can could would should do does did is are any please it
    it's they they're he she that's there this you don't give tell help recommend suggest find show use be no not right
    correct remember thanks nice""")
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
    if not before:
        return None
    if compiled(_VERB).match(clause):
        return f"I {clause}"
    if compiled(r"(?:at|for|as) ").match(clause):
        return f"I work {clause}"
    if compiled(rf"{words.NUMBER} {_COMPANION}\b").match(clause):
        return f"I have {clause}"
    if before.lower().endswith("old") and compiled(_ROLE).match(clause):
        return f"I'm {'an' if clause[0] in 'aeiou' else 'a'} {clause}"
    return f"I'm {clause}" if compiled(_INTRODUCTION).match(before) and compiled(_STATE).match(clause) else None


def _about_user(clause: str) -> bool:
    other = rf"\b(?:who|that|which|he|she|they|to \w+ (?!(?-i:[A-Z]))|friends?|will|would|could|might|want|plan|hope)\b"
    return bool(compiled(r"I\b|my name\b").match(clause)) and not compiled(other).search(clause)


_INTRODUCTION = r"I'?m\b|I am\b|my name\b"

GRAMMAR = Grammar(
    RULES,
    REQUESTS,
    boundary=(
        r"\s*(?:;|—|–|\s--?\s|:\s)\s*"
        rf"|(?:,? (?:and|but|so|because|since|as|though|although|plus|yet),?|,) (?={_NEW_CLAUSE})"
        rf"|(?:,? (?:and|but)|,) (?={_VERB})|(?:, (?:and |but |so )?| so )(?={_OTHER_CLAUSE}\b)"
        rf"|(?:,(?: and)?| and) (?={_STATE})(?!\d\d and|an? {words.PET})"
    ),
    opener=one_of("""hi hey hello oh ok okay well yes yeah yep no so and but also plus now btw by_the_way fyi actually
        anyway honestly personally unfortunately sadly these_days nowadays currently since because as(?=_I) lately
        just_so_you_know for_context for_the_record (?:please_)?(?:remember|note|keep_in_mind|don't_forget)(?:_that)?(?!_to)
        (?:it_)?turns_out(?:_that)? you_should_know(?:_that)? from_(?:now|here)_on going_forward in_(?:the_)?future
        last_(?:week|month) recently""") + r"\b[,!]? ",
    unreal=(
        r"^(?:if|unless|when(?:ever)?|once|say|suppose|supposing|assum\w+|imagine|maybe|perhaps|what if|someday|one day"
        r"|tomorrow|tonight|next \w+|for example|e\.g|(?:do|did|does|is|are|am|was|have|should|would) (?:I|you|we|it)\b(?! please| call)"
        r"|in (?:(?:the|this|my|that|our) (?:\w+ )?(?:story|game|dream|novel|book|scenario|play|film|movie)|(?-i:[A-Z])))\b"
        r"|\b(?:sa(?:id|ys)|told|tells|wr(?:ote|ites)|claim(?:s|ed)|thinks|asked|dream(?:t|ed)|wish|pretend\w*|lied|not true)\b"
    ),
    doubtful=(
        r"\b(?:I wish|maybe|probably|might|in my dreams?|in (?:the|this|my) (?:game|story|novel)|tomorrow|tonight"
        r"|for now|this time|next (?:week|month|year)|when I was|as a (?:kid|child)|yeah right|or (?:not|am I))\b"
        r"|^(?!.*\b(?:turned|moved|started|adopted|quit|got)\b).*\btoday\b"
    ),
    separator=r"(?<!fish)(?<!rock)(?<!mac)(?<!salt)(?<!black),? (?:and|or|&) |(?<=fish),? and (?!chips)|, ",
    hobby=rf"(?:to |playing |watching |listening to |going |doing |the |rock |mountain )*{words.HOBBY}",
    same=_same,
    completed=_completed,
    about_user=_about_user,
)  # fmt: skip
