"""Who the user is, in English: name, home, work, health and household."""

from turnkeep.learning.rules.english import words
from turnkeep.learning.rules.english.phrases import (
    ADV,
    AM,
    AT_FIRM,
    CALLED,
    CAPITAL,
    COMPANION,
    DEGREE,
    DID,
    DIET,
    DONT,
    END,
    FIRM,
    FIRM_NAME,
    HAVE,
    NAME,
    NOT,
    PLACE,
    ROLE,
    SELF,
    TAIL,
    THING,
    THINGS,
    WORD,
)
from turnkeep.learning.rules.grammar import Rule

RULES = (
    Rule("name", "name", rf"my (?:full |first |real )?name(?: is|'s) {ADV}(?P<no>not )?{NAME}{TAIL}"),
    Rule("name", "called name", rf"(?:{AM}called|{DID}changed my name to) {NAME}{TAIL}"),
    Rule("surname", "name", rf"my (?:last name|surname|family name) is {NAME}{TAIL}"),
    Rule("home", "live reside", rf"(?:I|we) {ADV}(?P<no>{DONT})?(?:live|reside) (?:in|near|outside(?: of)?) {PLACE}"),
    Rule("address", "address", r"my (?:home )?address is (?P<value>\d+\w? .{3,80})"),
    Rule(
        "home",
        "living based located settled",
        rf"(?:{AM}|we(?:'re| are) {ADV})(?P<no>{NOT})?(?:living|based|located|settled) in {PLACE}",
    ),
    Rule(
        "home",
        "living lived home",
        rf"(?:{HAVE}(?:been living|lived) in(?=.* (?:for|since) )|my home is {ADV}in) {PLACE}",
    ),
    Rule(
        "home",
        "moved relocated",
        rf"{DID}(?:moved|relocated)(?: back| house| over)?(?: from [\w ]{{2,30}})? to {PLACE}",
    ),
    Rule("home", "moved", rf"{DID}moved (?:out of|away from) {PLACE}", negated=True),
    Rule("home", "used longer not", rf"(?:I used to live|{AM}no longer) in {PLACE}", negated=True, if_known=True),
    Rule(
        "dwelling",
        "live",
        rf"{SELF}live (?P<value>alone|with my .+|(?:in|on) an? (?:\S+ ){{0,3}}(?:flat|apartment|house|farm|town|city"
        r"|village|studio|dorm)\b.*)",
    ),
    Rule(
        "origin", "from town", rf"(?:{AM}(?:originally )?from|{SELF}(?:originally )?come from|my home ?town is) {PLACE}"
    ),
    Rule("childhood", "grew", rf"{SELF}grew up in {PLACE}"),
    Rule("birth", "born", rf"I was born (?:on|in) (?P<value>(?=.*(?:\d|\b{words.MONTH}\b)).{{3,40}})"),
    Rule("birthplace", "born", rf"I was born (?:and raised )?in {PLACE}"),
    Rule(
        "birthday",
        "birth",
        r"my (?:birthday|date of birth)(?: is|'s) (?:on |in )?"
        rf"(?P<value>(?=.*(?:\d[/.-]\d|\b{words.MONTH}\b)).{{3,30}})",
    ),
    Rule(
        "age",
        "'m_ im_ am_ turned age",
        rf"(?:{AM}|{DID}turned |my age is )(?P<value>[1-9]\d|\d{{1,3}}(?= years? old)"
        rf"|(?:twen|thir|for|fif|six|seven|eigh)ty(?:[ -]\w{{3,5}})??)(?: years? old{TAIL}| ?y/?o| now| today"
        r"| yesterday| (?:this|last) \w+)?",
    ),
    Rule("age", "old", rf"{AM}an? (?P<value>\d\d)[ -]years?[ -]old,?(?: (?P<rest>.*))?"),
    Rule(
        "job",
        "work job",
        rf"(?:{SELF}(?P<no>{DONT})?work|{AM}working|{HAVE}been working"
        rf"|{DID}(?:started working|got a (?:new )?job)) as (?:an? |the )(?P<value>[\w/+#-]+(?: [\w/+#-]+){{0,3}}?)"
        rf"{AT_FIRM}",
    ),
    Rule(
        "job",
        "'m_ im_ am_ job profession occupation became promoted",
        rf"(?:{AM}(?P<no>{NOT})?|my (?:job|profession|occupation) is |{DID}(?:became|(?:got|was|been) promoted to) "
        rf"(?:an? )?)(?:an? |(?<=is )|(?<=to )){ROLE}(?:(?<=student){TAIL}|{AT_FIRM})",
        if_known=True,
    ),
    Rule(
        "employer",
        "work teach employ",
        rf"(?:{SELF}(?P<no>{DONT})?(?:work|teach)|{AM}(?:working|employed)|{HAVE}been working) (?:remotely )?"
        rf"(?:at|for) (?=.* as an? ){FIRM_NAME} (?P<rest>as an? .*)",
    ),
    Rule(
        "employer",
        "work employ",
        rf"(?:{SELF}(?P<no>{DONT})?work|{AM}(?:working|employed)|{HAVE}been working) (?:remotely )?(?:at|for) {FIRM}",
    ),
    Rule("employer", "joined", rf"{DID}(?:left|quit) {CAPITAL} and joined (?={CAPITAL}){FIRM}"),
    Rule(
        "employer",
        "job work position role start hired joined employer",
        rf"(?:{DID}(?:(?:started|got|took|landed) (?:a |my )?(?:new )?(?:job|work|working|position|role) "
        rf"(?:at|with|for)|(?:started|got hired) at(?= {CAPITAL})"
        rf"|joined(?= {CAPITAL}.* (?:as an? |(?:last|this) (?:month|year)|(?:months?|years?) ago))"
        rf"|(?:switched|changed) jobs to)|my employer is) {FIRM}",
    ),
    Rule(
        "employer",
        "job resigned stopped",
        rf"{DID}(?:(?:quit|left|lost) my job at|resigned from|stopped working (?:at|for)) {FIRM}",
        negated=True,
    ),
    Rule(
        "employer",
        "quit left used longer not",
        rf"(?:{DID}(?:quit|left)|I used to work (?:at|for)|{AM}{NOT}(?:at|with|working (?:at|for))) {FIRM}",
        negated=True,
        if_known=True,
    ),
    Rule(
        "employer",
        "job laid retired unemployed",
        rf"(?:{DID}(?:(?:quit|left|lost) my job|(?:got|was|been) laid off|retired)"
        rf"|{AM}(?:retired|unemployed|between jobs)){TAIL}",
        negated=True,
    ),
    Rule(
        "job",
        "teach run own",
        rf"{SELF}(?P<value>teach (?:{words.SUBJECT}|{words.LANGUAGE})|(?:run|own) an? "
        rf"(?:\w+ ){{0,2}}{words.BUSINESS}){TAIL}",
    ),
    Rule("workplace", "work", rf"{SELF}work (?P<value>from home|remotely){END}"),
    Rule("workplace", "work", rf"{SELF}work in (?={CAPITAL})(?!IT\b|HR\b){PLACE}"),
    Rule("field", "work", rf"{SELF}work in (?!this|that|it\b)(?P<value>{WORD}(?: {WORD}){{0,3}}?){TAIL}"),
    Rule(
        "studies",
        "stud major",
        rf"(?:{SELF}study|{AM}(?:majoring in|studying(?=.* at {CAPITAL}))|my major is) (?!for|hard|best|better|every"
        rf"|in|with|at night|a lot){THING}{TAIL}",
    ),
    Rule(
        "allergy",
        "allerg intoleran",
        rf"(?:{AM}(?P<no>{NOT})?|{HAVE}become )(?:allergic|intolerant) to (?:both )?{THINGS}{END}",
    ),
    Rule(
        "allergy",
        "allerg intoleran",
        rf"(?:{HAVE}|{DID}developed )(?:an? )?{DEGREE}(?:allerg(?:y|ies)|intolerance) to {THINGS}{END}",
    ),
    Rule(
        "allergy",
        "allerg intoleran",
        rf"(?:{SELF}(?P<no>{DONT})?have|{HAVE}|{DID}developed) ?(?:an? )?"
        r"(?:(?:very )?(?:severe|serious|mild|bad|slight|life-threatening) )?(?P<items>[\w ,-]{2,40}?) "
        rf"(?:allerg(?:y|ies)|intolerance){END}",
    ),
    Rule(
        "allergy",
        "allergy",
        rf"{DID}(?:outgrew|outgrown|grew out of|got over) my (?P<items>[\w -]{{2,30}}) allergy{END}",
        negated=True,
    ),
    Rule("allergy", "intolerant", rf"{AM}(?P<no>{NOT})?(?P<items>\w+)[ -]intolerant{TAIL}"),
    Rule(
        "health",
        "'m_ im_ am_ have 've suffer diagnosed",
        rf"(?:{AM}|{HAVE}|{SELF}suffer from |{DID}(?:was|been) diagnosed with )(?P<no>{NOT}|no )?(?:an? )?"
        rf"(?:(?:type [12]|severe|mild|chronic|\w+ly|very|\w+ (?:weeks|months)) )?(?P<items>{words.CONDITION}){TAIL}",
    ),
    Rule("health", "have", rf"{SELF}{DONT}have (?P<items>{words.CONDITION}){END}", negated=True),
    Rule(
        "diet",
        "vegan tarian",
        rf"(?:{AM}(?P<no>{NOT})?|{HAVE}been |{DID}(?:went|gone|became|become|turned) )(?:an? )?(?:strict |ethical "
        rf"|lifelong )?{DIET}{TAIL}",
    ),
    Rule("diet", "vegan tarian", rf"(?:I used to be|{DID}(?:stopped|quit) being) (?:an? )?{DIET}{TAIL}", negated=True),
    Rule("diet", "diet", rf"{SELF}(?:follow|eat|keep|adhere to) an? (?:strict(?:ly)? )?{DIET} diet{TAIL}"),
    Rule("diet", "meat", rf"{DID}(?:eat|started eating) meat (?:again|now){TAIL}", negated=True),
    Rule(
        "regimen",
        "diet",
        rf"(?:{SELF}(?:only )?(?:follow|eat|keep to|adhere to|stick to)|{AM}(?P<no>{NOT})?on) (?:an? |the )"
        rf"(?:strict(?:ly)? )?(?P<items>[\w -]{{3,30}}) diet{TAIL}",
    ),
    Rule(
        "regimen",
        "free kosher halal keto paleo teetotal",
        rf"(?:{AM}(?P<no>{NOT})?|{SELF}(?:only )?(?:keep|eat) (?:only )?)(?:on )?(?P<items>\w+[ -]free|kosher|halal"
        rf"|keto|paleo|teetotal)(?: food)?{TAIL}",
    ),
    Rule(
        "status",
        "married single divorced engaged widowed",
        rf"(?:{AM}(?P<no>{NOT})?|{HAVE}been |{DID}got(?:ten)? )(?P<value>married|single|divorced"
        rf"|engaged(?! (?:in|with))|widowed)(?: to {CAPITAL}.*|{TAIL})",
    ),
    Rule(
        "has",
        "have own adopted rescued got 'm_ im_ am_",
        rf"(?:(?:I|we) {ADV}(?:have|own|adopted|rescued|got(?= an? (?:new )?{words.PET}\b))"
        rf"|(?:I|we)'ve {ADV}(?:got|adopted)|{AM}an? (?:single )?(?:mom|mum|mother|dad|father|parent) (?:of|to)) "
        rf"{words.NUMBER} {COMPANION}(?:{CALLED}{NAME})?(?:,? and (?P<rest>{words.NUMBER} .*)| (?:who|that|aged)\b.*"
        rf"|{TAIL})",
    ),
    Rule(
        "has",
        "mom mum ther dad parent",
        rf"{AM}an? (?:single )?(?P<kind>mom|mum|mother|dad|father|parent)(?: of {words.NUMBER})?",
    ),
    Rule("has", "name called", rf"my {COMPANION}(?:'s name is| is (?:named|called)) {NAME}{TAIL}"),
    Rule(
        "has",
        "no_ n't dont not_ never",
        rf"(?:(?:I|we) {ADV}{DONT}have (?:an? |any |the |my )?|{HAVE}no )(?P<kind>{words.PET}|{words.KIN})s?{END}",
        negated=True,
    ),
    Rule(
        "has",
        "died passed",
        rf"my (?P<kind>{words.PET})(?:,? {NAME},?)? {ADV}(?:died|passed away|has died){TAIL}",
        negated=True,
    ),
    Rule(
        "has",
        "is_a",
        rf"my (?P<kind>dog|puppy|cat|kitten) is an? (?:\w+ )?(?P<value>{words.PET}|tabby|siamese|ragdoll|rescue)",
    ),
)
