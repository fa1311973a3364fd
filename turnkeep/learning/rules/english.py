"""The patterns that read plain English statements and requests."""

import re

from turnkeep.learning.facts import normalised
from turnkeep.learning.rules.grammar import Grammar, Request, Rule, compiled, one_of
from turnkeep.prompt.tokens import token_ids

# Word lists

ADVERB = one_of("""also actually really just now still currently recently finally always usually generally mostly
    definitely absolutely totally completely honestly truly personally simply strongly strictly severely highly
    deeply seriously extremely very quite pretty so super much kind_of kinda mildly slightly deathly deadly
    particularly especially adamantly firmly greatly typically normally happily officially newly already a_bit
    tend_to only(?=_mildly|_slightly)""")
JOB = one_of("""teacher tutor professor lecturer student undergrad(?:uate)? postdoc researcher nurse doctor
    physician surgeon dentist vet(?:erinarian)? midwife paramedic engineer dev(?:eloper)? programmer coder sysadmin
    designer architect analyst manager director founder ceo cto cfo consultant accountant auditor banker trader
    lawyer attorney solicitor barrister paralegal judge writer author editor translator interpreter photographer
    illustrator animator producer actor actress singer dancer painter composer chef cook baker barista bartender
    waiter waitress cashier driver pilot mechanic plumber carpenter welder builder farmer gardener firefighter
    officer soldier librarian assistant secretary clerk recruiter marketer salesman saleswoman salesperson realtor
    agent broker coach trainer instructor counsell?or worker freelancer contractor entrepreneur
    (?:business|shop|store|restaurant|product)_owner intern administrator attendant homemaker housewife reporter
    servant principal pastor priest hairdresser barber cleaner nanny operator supervisor executive artist scientist
    journalist pharmacist \\w*therapist \\w+ologist psychiatrist economist chemist physicist florist receptionist
    stylist specialist nutritionist dietitian \\w+ician copywriter surveyor actuary coordinator""")
PET = one_of("""dog pupp(?:y|ie) pup cat kitten rabbit bunn(?:y|ie) hamster guinea_pig parrot bird budgie cockatiel
    turtle tortoise snake lizard gecko ferret goldfish horse pon(?:y|ie) pet retriever labrador poodle beagle corgi
    husk(?:y|ie) terrier bulldog shepherd pug dachshund collie spaniel chihuahua""")
KIN = one_of("""son daughter kid child(?:ren)? boy girl twin bab(?:y|ie) toddler brother sister sibling wife husband
    partner girlfriend boyfriend fianc[eé]e? mother mom mum father dad grand(?:son|daughter|kid|child(?:ren)?)""")
CONDITION = one_of("""diabet(?:es|ic) asthma(?:tic)? epilep(?:sy|tic) co?eliac(?:_disease)? adhd autis(?:m|tic) gout
    ibs dyslexi[ac] arthritis hypertension high_(?:blood_pressure|cholesterol) migraines eczema insomnia hay_fever
    anaemia anemia crohn's(?:_disease)? colou?r-?_?blind deaf hard_of_hearing left-handed pregnant sensitive_skin
    bad_knees? (?:heart|kidney|liver)_(?:disease|condition) bad_back
    (?:knee|back|joint|respiratory)_(?:issues|problems|pain)""")
ALLERGEN = one_of(r"""\w*nuts? almond cashew pecan pistachio sesame soy wheat gluten milk dairy lactose egg \w*fish
    seafood shrimp prawn crab kiwi mango \w+berr pollen grass dust mou?ld cat dog bee wasp latex \w+cillin aspirin""")
NATIONALITY = one_of("""american british english irish scottish welsh canadian australian chinese japanese korean
    indian french german italian spanish portuguese dutch swedish norwegian danish finnish polish russian ukrainian
    greek turkish swiss mexican brazilian nigerian egyptian vietnamese thai filipino taiwanese singaporean asian
    european african latin[oa] muslim jewish christian catholic hindu buddhist""")
LANGUAGE = "(?:simplified |traditional |british |american |brazilian |plain |simple )?" + one_of("""english chinese
    mandarin cantonese japanese korean french german spanish italian portuguese russian arabic hindi dutch swedish
    norwegian danish finnish polish czech greek turkish hebrew thai vietnamese indonesian ukrainian 中文""")
MONTH = one_of("""jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)? sep(?:t|tember)?
    oct(?:ober)? nov(?:ember)? dec(?:ember)?""")
NUMBER = one_of(r"an? another one two three four five six seven eight nine ten \d{1,2}")
HOBBY = one_of("""hiking running jogging swimming cycling biking climbing bouldering skiing snowboarding surfing
    skating camping fishing sailing kayaking reading writing painting drawing cooking baking gardening knitting
    sewing singing dancing travell?ing travel gaming birdwatching woodworking photography pottery yoga chess tennis
    golf football soccer basketball baseball badminton volleyball music jazz movies films anime poetry history
    astronomy guitar piano violin (?:board|video)_games science_fiction sci-fi""")
NOT_A_NAME = one_of("""a (?-i:an) the not no so too very just also still now here there back again later soon today
    tonight tomorrow next this that it its your my his her on in at by to for from of off out up over with when
    whenever if once after before as and or but about around anytime any sometime some whatever what anything
    something nothing names asap maybe please first instead right ok okay fine good great well sorry sure ready done
    new home late busy tired happy sad glad curious nosy cautious sick lost stuck bored hungry confused crazy mad
    stupid dumb silly naive lazy old weird picky paranoid old-fashioned cynical s[kc]eptical biased wrong hard short
    common spelled spelt missing unknown irrelevant important secret private \\w+day
    (?-i:[a-z]{4,}(?:ed|ly)|(?!xiao)[a-z]{3,}ing)""")
NOT_A_PLACE = one_of("""a an my your his her their our this that these those another one it here there fear hope
    denial pain peace sin poverty luxury harmony constant reality hell bed town step page section line version plan
    python java javascript typescript rust go linux windows mac macos android ios iphone ubuntu postgres(?:ql)?
    mysql aws azure react vue vim neovim emacs vs vscode excel slack gmail chrome firefox docker kubernetes github
    gitlab notion management marketing sales engineering jeans sweatpants hr it night nights home work""")
SUBJECT = one_of("maths? science physics chemistry biology history geography art music piano yoga kindergarten")
BUSINESS = one_of("business company startup shop store bakery restaurant caf[eé] bar farm agency studio salon clinic")

# Phrases that the patterns share

ADV = rf"(?:{ADVERB} ){{0,3}}"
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
NAME = rf"[\"“']?(?!{NOT_A_NAME}(?![\w'-]))(?P<value>{WORD}?(?: {CAPITAL}?){{0,3}})[\"”']?"
PLACE = rf"(?:the (?={CAPITAL}))?(?!(?:the|{NOT_A_PLACE})\b)(?P<value>{WORD}(?: {WORD}){{0,3}}?){TAIL}"
NOT_A_FIRM = r"(?:home|nights?|weekends?|least|most|it|this|that|free|hours|days|money|fun|your?|\d+|my (?:own|job))\b"
FIRM_NAME = (
    rf"(?!{NOT_A_FIRM}|an? (?:\w+ )?(?:living|while|pace|desk|time)\b)(?P<value>[\w&'.-]+(?: [\w&'.-]+){{0,5}}?)"
)
FIRM = FIRM_NAME + TAIL
ROLE = (
    r"(?!(?:an? )?(?:bad|terrible|good|great|slow|fast|better|lousy|awful|horrible|poor|hard|big|huge|former"
    r"|aspiring|amateur|future|wannabe|hobby|beginner|real|total)\b)"
    rf"(?P<value>(?:(?!(?:of|to|for|with|not|like)\b)[\w/+#-]+ ){{0,3}}?{JOB})"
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
    rf"(?P<kind>{PET}|{KIN})s?"
)
CALLED = rf"(?:,? (?:named|called|whose name is) |, (?={CAPITAL})| (?={CAPITAL}))"
NEW_JOB = rf"{DID}(?:started|got|have(?= a new)|took|landed|accepted) (?:a |my )?(?:new )?(?:job|position|role)"
DIET = r"(?P<value>vegan|vegetarian|pesc[ae]tarian)"
USE = one_of("eat drink consume have wear use buy purchase drive watch play read smoke shop dine fly listen take own")
FEELING = one_of("aversion dislike distaste hatred objection fear phobia preference passion love sensitivity")
DEGREE = r"(?:(?:[\w-]+ly |very )?[\w-]+ )??"

# Who the user is: name, home, work, health and household

_LIFE = (
    Rule("name", rf"my (?:full |first |real )?name(?: is|'s) {ADV}(?P<no>not )?{NAME}{TAIL}"),
    Rule("name", rf"(?:{AM}called|{DID}changed my name to) {NAME}{TAIL}"),
    Rule("surname", rf"my (?:last name|surname|family name) is {NAME}{TAIL}"),
    Rule("home", rf"(?:I|we) {ADV}(?P<no>{DONT})?(?:live|reside) (?:in|near|outside(?: of)?) {PLACE}", named=True),
    Rule("address", r"my (?:home )?address is (?P<value>\d+\w? .{3,80})"),
    Rule(
        "home", rf"(?:{AM}|we(?:'re| are) {ADV})(?P<no>{NOT})?(?:living|based|located|settled) in {PLACE}", named=True
    ),
    Rule("home", rf"(?:{HAVE}(?:been living|lived) in(?=.* (?:for|since) )|my home is {ADV}in) {PLACE}", named=True),
    Rule("home", rf"{DID}(?:moved|relocated)(?: back| house| over)?(?: from [\w ]{{2,30}})? to {PLACE}", named=True),
    Rule("home", rf"{DID}moved (?:out of|away from) {PLACE}", negated=True),
    Rule("home", rf"(?:I used to live|{AM}no longer) in {PLACE}", negated=True, if_known=True),
    Rule(
        "dwelling",
        rf"{SELF}live (?P<value>alone|with my .+|(?:in|on) an? (?:\S+ ){{0,3}}(?:flat|apartment|house|farm|town|city"
        r"|village|studio|dorm)\b.*)",
    ),
    Rule("origin", rf"(?:{AM}(?:originally )?from|{SELF}(?:originally )?come from|my home ?town is) {PLACE}"),
    Rule("childhood", rf"{SELF}grew up in {PLACE}"),
    Rule("birth", rf"I was born (?:on|in) (?P<value>(?=.*(?:\d|\b{MONTH}\b)).{{3,40}})"),
    Rule("birthplace", rf"I was born (?:and raised )?in {PLACE}"),
    Rule(
        "birthday",
        r"my (?:birthday|date of birth)(?: is|'s) (?:on |in )?"
        rf"(?P<value>(?=.*(?:\d[/.-]\d|\b{MONTH}\b)).{{3,30}})",
    ),
    Rule(
        "age",
        rf"(?:{AM}|{DID}turned |my age is )(?P<value>[1-9]\d|\d{{1,3}}(?= years? old)"
        rf"|(?:twen|thir|for|fif|six|seven|eigh)ty(?:[ -]\w{{3,5}})??)(?: years? old{TAIL}| ?y/?o| now| today"
        r"| yesterday| (?:this|last) \w+)?",
    ),
    Rule("age", rf"{AM}an? (?P<value>\d\d)[ -]years?[ -]old,?(?: (?P<rest>.*))?"),
    Rule(
        "job",
        rf"(?:{SELF}(?P<no>{DONT})?work|{AM}working|{HAVE}been working"
        rf"|{DID}started working|{NEW_JOB}) as (?:an? |the )(?P<value>[\w/+#-]+(?: [\w/+#-]+){{0,3}}?)"
        rf"{AT_FIRM}",
    ),
    Rule(
        "job",
        rf"(?:{AM}(?P<no>{NOT})?|my (?:job|profession|occupation) is |{DID}(?:became|(?:got|was|been) promoted to) "
        rf"(?:an? )?)(?:an? |(?<=is )|(?<=to )){ROLE}(?:(?<=student){TAIL}|{AT_FIRM})",
        if_known=True,
    ),
    Rule(
        "employer",
        rf"(?:{SELF}(?P<no>{DONT})?(?:work|teach)|{AM}(?:working|employed)|{HAVE}been working) (?:remotely )?"
        rf"(?:at|for) (?=.* as an? ){FIRM_NAME} (?P<rest>as an? .*)",
    ),
    Rule(
        "employer",
        rf"(?:{SELF}(?P<no>{DONT})?work|{AM}(?:working|employed)|{HAVE}been working) (?:remotely )?(?:at|for) {FIRM}",
    ),
    Rule("employer", rf"{DID}(?:left|quit) {CAPITAL} and joined (?={CAPITAL}){FIRM}"),
    Rule(
        "employer",
        rf"(?:(?:{NEW_JOB}|{DID}started work(?:ing)?) (?:at|with|for)|{DID}(?:(?:started|got hired) at(?= {CAPITAL})"
        rf"|joined(?= {CAPITAL}.* (?:as an? |(?:last|this) (?:week|month|year)|(?:week|month|year)s? ago))"
        rf"|(?:switched|changed) jobs to)|my employer is) {FIRM}",
    ),
    Rule(
        "employer",
        rf"{DID}(?:(?:quit|left|lost) my job at|resigned from|stopped working (?:at|for)) {FIRM}",
        negated=True,
    ),
    Rule(
        "employer",
        rf"(?:{DID}(?:quit|left)|I used to work (?:at|for)|{AM}{NOT}(?:at|with|working (?:at|for))) {FIRM}",
        negated=True,
        if_known=True,
    ),
    Rule(
        "employer",
        rf"(?:{DID}(?:(?:quit|left|lost) my job|(?:got|was|been) laid off|retired)"
        rf"|{AM}(?:retired|unemployed|between jobs)){TAIL}",
        negated=True,
    ),
    Rule(
        "job",
        rf"{SELF}(?P<value>teach (?:{SUBJECT}|{LANGUAGE})|(?:run|own) an? "
        rf"(?:\w+ ){{0,2}}{BUSINESS}){TAIL}",
    ),
    Rule("workplace", rf"{SELF}work (?P<value>from home|remotely){END}"),
    Rule("workplace", rf"{SELF}work in (?={CAPITAL})(?!IT\b|HR\b){PLACE}"),
    Rule("field", rf"{SELF}work in (?!this|that|it\b)(?P<value>{WORD}(?: {WORD}){{0,3}}?){TAIL}"),
    Rule(
        "studies",
        rf"(?:{SELF}study|{AM}(?:majoring in|studying(?=.* at {CAPITAL}))|my major is) (?!for|hard|best|better|every"
        rf"|in|with|at night|a lot){THING}{TAIL}",
    ),
    Rule(
        "allergy",
        rf"(?:(?:{AM}|{DID}(?=was never|never been)(?:was )?)(?P<no>{NOT}|never (?:been )?)?|{HAVE}become )"
        rf"(?:allergic|intolerant) to (?:both )?{THINGS}{END}",
    ),
    Rule("allergy", rf"(?:{HAVE}|{DID}developed )(?:an? )?{DEGREE}(?:allerg(?:y|ies)|intolerance) to {THINGS}{END}"),
    Rule(
        "allergy",
        rf"(?:{SELF}(?P<no>{DONT})?have|{HAVE}|{DID}developed) ?(?:an? )?"
        r"(?:(?:very )?(?:severe|serious|mild|bad|slight|life-threatening) )?(?P<items>[\w ,-]{2,40}?) "
        rf"(?:allerg(?:y|ies)|intolerance){END}",
    ),
    Rule(
        "allergy",
        rf"{DID}(?:outgrew|outgrown|grew out of|got over) my (?P<items>[\w -]{{2,30}}) allergy{END}",
        negated=True,
    ),
    Rule("allergy", rf"{AM}(?P<no>{NOT})?(?P<items>\w+)[ -]intolerant{TAIL}"),
    Rule(
        "health",
        rf"(?:{AM}|{HAVE}|{SELF}suffer from |{DID}(?:was|been) diagnosed with )(?P<no>{NOT}|no )?(?:an? )?"
        rf"(?:(?:type [12]|severe|mild|chronic|\w+ly|very|\w+ (?:weeks|months)) )?(?P<items>{CONDITION}){TAIL}",
    ),
    Rule("health", rf"{SELF}{DONT}have (?P<items>{CONDITION}){END}", negated=True),
    Rule(
        "diet",
        rf"(?:{AM}(?P<no>{NOT})?|{HAVE}been |{DID}(?:went|gone|became|become|turned) )(?:an? )?(?:strict |ethical "
        rf"|lifelong )?{DIET}{TAIL}",
    ),
    Rule("diet", rf"(?:I used to be|{DID}(?:stopped|quit) being) (?:an? )?{DIET}{TAIL}", negated=True),
    Rule("diet", rf"{SELF}(?:follow|eat|keep|adhere to) an? (?:strict(?:ly)? )?{DIET} diet{TAIL}"),
    Rule("diet", rf"{DID}(?:eat|started eating) meat (?:again|now){TAIL}", negated=True),
    Rule(
        "regimen",
        rf"(?:{SELF}(?:only )?(?:follow|eat|keep to|adhere to|stick to)|{AM}(?P<no>{NOT})?on) (?:an? |the )"
        rf"(?:strict(?:ly)? )?(?P<items>[\w -]{{3,30}}) diet{TAIL}",
    ),
    Rule(
        "regimen",
        rf"(?:{AM}(?P<no>{NOT})?|{SELF}(?:only )?(?:keep|eat) (?:only )?)(?:on )?(?P<items>\w+[ -]free|kosher|halal"
        rf"|keto|paleo|teetotal)(?: food)?{TAIL}",
    ),
    Rule(
        "status",
        rf"(?:{AM}(?P<no>{NOT})?|{HAVE}been |{DID}got(?:ten)? )(?P<value>married|single|divorced"
        rf"|engaged(?! (?:in|with))|widowed)(?: to {CAPITAL}.*|{TAIL})",
    ),
    Rule(
        "has",
        rf"(?:(?:I|we) {ADV}(?:have|own|adopted|rescued|got(?= an? (?:new )?{PET}\b))"
        rf"|(?:I|we)'ve {ADV}(?:got|adopted)|{AM}an? (?:single )?(?:mom|mum|mother|dad|father|parent) (?:of|to)) "
        rf"{NUMBER} {COMPANION}(?:{CALLED}{NAME})?(?:,? and (?P<rest>{NUMBER} .*)| (?:who|that|aged)\b.*"
        rf"|{TAIL})",
    ),
    Rule("has", rf"{AM}an? (?:single )?(?P<kind>mom|mum|mother|dad|father|parent)(?: of {NUMBER})?"),
    Rule("has", rf"my {COMPANION}(?:'s name is| is (?:named|called)) {NAME}{TAIL}"),
    Rule(
        "has",
        rf"(?:(?:I|we) {ADV}{DONT}have (?:an? |any |the |my )?|{HAVE}no )(?P<kind>{PET}|{KIN})s?{END}",
        negated=True,
    ),
    Rule("has", rf"my (?P<kind>{PET})(?:,? {NAME},?)? {ADV}(?:died|passed away|has died){TAIL}", negated=True),
    Rule("has", rf"my (?P<kind>dog|puppy|cat|kitten) is an? (?:\w+ )?(?P<value>{PET}|tabby|siamese|ragdoll|rescue)"),
)

_LATELY = r"(?: (?:recently|again|(?:last|this) \w+))?"
_ANNOUNCEMENTS = (
    Rule("home", rf"{DID}(?:moved|relocated)(?: house)?{_LATELY}"),
    Rule("job", rf"(?:{NEW_JOB}|{DID}(?:changed|switched) (?:jobs|careers?)){_LATELY}"),
)

# What the user likes, does and avoids

_TASTES = (
    Rule(
        "favourite",
        rf"my (?:all-time )?favou?rite (?P<kind>(?!part|thing|one|bit)\w+(?: \w+)?) (?:is|are) {ADV}"
        rf"(?!th(?:is|at|ese|ose)\b|when|the one)(?P<value>.+?){END}",
    ),
    Rule("native", rf"my (?:native|first|mother) (?:language|tongue) is (?P<value>{LANGUAGE}){TAIL}"),
    Rule(
        "speaks",
        rf"(?:{SELF}(?P<no>{DONT}|{CANT} )?speak|{AM}fluent in) (?:fluent |some |a little )?"
        rf"(?P<items>{LANGUAGE}(?:(?:,|,? and|,? or) {LANGUAGE})*){END}",
    ),
    Rule("identity", rf"{AM}(?P<no>{NOT})?(?P<items>{NATIONALITY}){END}"),
    Rule(
        "contact",
        r"my (?P<kind>(?:work |personal )?e-?mail|(?:phone|mobile|cell) number)(?: address)? is "
        r"(?P<value>\S+@\S+|[\d+() .-]{7,20})",
    ),
    Rule(
        "plays",
        rf"{SELF}(?P<no>{DONT})?play (?:the )?(?P<items>{HOBBY}|drums|cello|flute|bass)"
        rf"(?: (?:every|twice|once|most) .*|{TAIL})",
    ),
    Rule(
        "learns",
        rf"(?:{AM}|{HAVE}been )(?:learning|studying) (?:to play )?(?:the )?(?P<items>{LANGUAGE}|{HOBBY}"
        rf"|{CAPITAL}){TAIL}",
    ),
    Rule(
        "use",
        rf"{SELF}use (?:an? )?(?P<items>{CAPITAL}(?: {CAPITAL})?)(?: at (?:work|home)| daily| every day| for work"
        r"| as my .*| now| again)?",
    ),
    Rule("car", rf"{SELF}drive an? (?P<value>(?!lot|bit|hard).+?){TAIL}"),
    Rule(
        "interest",
        rf"(?:{AM}(?:interested in(?! (?:\w+ing (?:more|an?|about|how|wh\w+|if|the|some|my)|an?)\b)|into"
        r"|passionate about|keen on)|my (?:main )?(?:hobb(?:y is|ies are|ies include)|interests (?:are|include))) "
        rf"{THINGS}{END}",
    ),
    Rule(
        "like",
        rf"(?:{SELF}{DONT}(?:like|love|enjoy|care for)|{SELF}(?:dislike|hate|detest|despise|loathe"
        rf"|used to (?:like|love|enjoy))|{SELF}{CANT} (?:stand|bear|tolerate|handle|stomach)"
        rf"|{AM}{NOT}(?:a (?:big |huge )?fan of|interested in|into|keen on|fond of)"
        rf"|{HAVE}(?:no|zero|little|lost) interest in) {THINGS}{END}",
        negated=True,
    ),
    Rule(
        "like",
        rf"(?:{SELF}(?:do )?(?:like|love|enjoy|adore)|{HAVE}always (?:loved|liked|enjoyed)"
        rf"|{AM}(?:a (?:big |huge )?fan of|fond of)) {THINGS}{END}",
    ),
    Rule(
        "like",
        rf"{AM}an? (?:big |huge |avid )?(?P<items>[\w -]{{3,30}}?)(?<!big)(?<!huge) (?:fan|lover|enthusiast){END}",
    ),
    Rule(
        "use",
        rf"{SELF}(?:{DONT}(?!have|take|read|use|own|buy|play|watch)|never "
        rf"|{CANT} (?=eat|drink|consume|wear|have (?!an? )))(?:{USE} ){THINGS}{END}",
        negated=True,
    ),
    Rule(
        "use",
        rf"{SELF}(?:{DONT}(?:use|buy|play|watch|own)(?! the\b)|avoid|refuse to(?= (?!believe|accept|give up|let))"
        rf"|stay away from|steer clear of|must avoid) {THINGS}{END}",
        negated=True,
    ),
    Rule(
        "use",
        rf"(?:{SELF}{DONT}|{DID}(?:quit|stopped|gave up|given up) )(?P<items>smok(?:e|ing)|drink(?:ing)?"
        rf"|driv(?:e|ing)|(?:eating|drinking) \w+|coffee|alcohol|caffeine|sugar|meat|dairy){TAIL}",
        negated=True,
    ),
    Rule("use", rf"(?:{SELF}(?:can )?(?:eat|drink)|{DID}started (?:eating|drinking)) {THINGS} (?:again|now)"),
    Rule(
        "prefer",
        rf"{SELF}prefer (?!{POINTER} |to |the |not )(?P<value>[\w-]+(?: [\w-]+)?) (?:over|to) (?!th(?:at|is)|it\b)"
        rf"(?P<over>[\w-]+(?: [\w-]+)??){END}",
    ),
    Rule(
        "prefer",
        rf"{SELF}(?:only |exclusively )?(?:prefer|prioriti[sz]e|favou?r|insist on|(?:learn|work|study) "
        rf"(?:best|better)) {THINGS}{END}",
    ),
    Rule(
        "only",
        rf"{SELF}(?:can )?(?:only|exclusively|strictly) (?:want to )?(?!have|take|read)(?:{USE}|like|enjoy|adopt|date"
        rf"|travel|stay|feed) {THINGS}{END}",
    ),
    Rule("feeling", rf"{HAVE}an? {DEGREE}(?P<kind>{FEELING}) (?:to|for|of|towards?|against) {THINGS}{END}"),
    Rule(
        "feeling",
        rf"(?:{AM}|{SELF}(?:get|feel) {ADV})(?P<no>{NOT})?(?P<kind>(?:afraid|scared|terrified) of"
        r"|(?:opposed|sensitive|averse) to|against|uncomfortable(?: with| around| in|(?= \w+ing\b))|prone to) "
        rf"{THINGS}{END}",
    ),
    Rule(
        "feeling",
        rf"{SELF}find (?!an? |my ){THINGS} (?:too |very |really )?(?:boring|stressful|distracting|confusing"
        r"|uncomfortable|overwhelming|annoying|relaxing|disorienting|exhausting|ineffective|tedious)(?: and .*)?"
        rf"{END}",
    ),
    Rule("prefer", rf"(?:{SELF}believe in(?= \w+ing\b)|{AM}an? {DEGREE}advocate (?:for|of)) {THINGS}{END}"),
    Rule("name", rf"(?:I'm|I am) (?={CAPITAL})(?!(?-i:[A-Z]{{2}})){NAME}(?:,.*| by the way| btw)?"),
)

# Requests that set a preference

_PLEASE = (
    r"(?:(?:please|pls|just|always|only|you (?:can|may|should)|(?:can|could|would|will) you|feel free to"
    r"|I(?:'d like| would like| want| need| prefer|'d prefer|'d rather) (?:you to|that you|if you|you)"
    r"|remember to"
    r"|make sure (?:to|you)|let's|try to) )*"
)
_THANKS = (
    r"(?:,? (?:please|thanks|thank you|instead|only|for short|ok|okay|any ?more|again|always|by default"
    r"|at all times|from (?:now|here) on(?:wards?)?|going forward|in (?:the )?future))*"
)
_ANSWERS = r"(?:answers|replies|responses|explanations|messages)"
_QUALITY = one_of("""brief(?:ly|er)? short(?:er)? concise(?:ly)? terse succinct(?:ly)? to_the_point detailed
    in_detail thorough(?:ly)? long(?:er)? verbose wordy formal(?:ly)? informal(?:ly)? casual(?:ly)? friendly
    professional(?:ly)? direct simple in_(?:bullet_points|plain_text|markdown|prose|one_sentence) under_\\d+_words""")
_MANNER = rf"(?:(?:very|more|less|really|a bit) )*{_QUALITY}(?:(?:,| and|, and) (?:more |less )?{_QUALITY})*"
_DEVICE = (
    r"(?:emojis?|emoticons|bullet points|bullets|markdown|lists|plain text|jargon|metric(?: units)?" r"|imperial units)"
)
_ZONE = r"(?P<value>[\w/+:. -]{2,40}?)"

_REQUESTS = (
    Request(
        "nickname",
        rf"(?:{_PLEASE}(?:(?P<no>don'?t|do not|never|stop) )?(?:call(?:ing)? me|address me as|refer to me as)"
        r"|I (?:go by|(?:prefer|like|want) to be called)|I'd (?:like|prefer) to be called|my nickname is"
        rf"|(?:everyone|everybody|(?:most )?people|(?:my )?friends) (?:just )?calls? me) {NAME}{_THANKS}",
    ),
    Request(
        "timezone", rf"(?:my time ?zone is|{_PLEASE}(?:set|change) my time ?zone to) (?:now )?{_ZONE}(?: now)?{_THANKS}"
    ),
    Request(
        "timezone",
        rf"(?:{AM}(?:in|on)|{SELF}(?:live in|use)) (?:the )?(?=.*(?:\btime|utc|gmt|/|\b(?-i:[A-Z]{{1,3}}T)\b)){_ZONE}"
        r"(?: time ?zone)?(?: now)?",
    ),
    Request(
        "timezone",
        rf"{_PLEASE}(?:use|(?:show|give)(?: me)?(?: all)? times in) "
        rf"(?=.*(?:\btime|utc|gmt|/|\b(?-i:[A-Z]{{1,3}}T)\b)){_ZONE}{_THANKS}",
        standing=False,
    ),
    Request(
        "language",
        rf"(?:I(?:'d| would)? (?:prefer|like|want) (?:all )?(?:your |my )?{_ANSWERS} (?:to be )?in"
        rf"|my preferred language is|I prefer to (?:chat|talk|speak|communicate) in|{_PLEASE}(?:keep|give|write) "
        rf"(?:me )?(?:all )?(?:your )?{_ANSWERS} in) (?P<value>{LANGUAGE}){_THANKS}",
    ),
    Request(
        "language",
        rf"{_PLEASE}(?:(?P<no>don'?t|do not|stop) )?(?:(?:answer|reply|respond|speak|talk|write|chat|communicate"
        r"|continue)(?:ing)?(?: back)?(?: (?:to |with )?me| everything| (?:all )?my questions)?(?: only)?(?: in)?"
        rf"|use|using|switch(?: back)? to|stick (?:to|with)) (?P<value>{LANGUAGE})(?: with me| to me)?{_THANKS}",
        standing=False,
    ),
    Request("style", rf"{_PLEASE}(?P<value>(?:keep|make) (?:all )?(?:your |the )?{_ANSWERS} {_MANNER}){_THANKS}"),
    Request(
        "style",
        rf"(?:I(?:'d| would)? (?:prefer|like|want)|{_PLEASE}give me) (?P<value>{_MANNER} {_ANSWERS}"
        rf"|(?:your |my )?{_ANSWERS} (?:to be |that are |kept )?{_MANNER}|{_DEVICE}){_THANKS}",
    ),
    Request(
        "style",
        rf"{_PLEASE}(?P<value>(?:never use|stop using|(?:stop|enough) with(?: the)?|no more) {_DEVICE}"
        rf"|stop being so {_QUALITY})"
        rf"(?: in your {_ANSWERS})?{_THANKS}",
    ),
    Request(
        "style",
        rf"{_PLEASE}(?P<value>(?:be|keep (?:it|things)|answer|reply|respond|speak|write) {_MANNER}"
        rf"|(?:(?:don'?t|do not) use|use|no|avoid|skip the) {_DEVICE}"
        rf"|(?:use|(?:answer|reply|respond|write) in) an? {_MANNER} (?:tone|style))"
        rf"(?: with me| in your {_ANSWERS})?{_THANKS}",
        standing=False,
    ),
)

# How a sentence divides into clauses, and which of them speak of the user

_VERB = (
    rf"{ADV}(?:no longer |don't |do not )?(?:am|live|work|have|love|(?<!, )like|hate|enjoy|moved|speak|study"
    r"|drive|grew up|was born|eat|drink) "
)
_STATE = (
    r"(?:an? (?:[\w-]+ ){0,3}?"
    + JOB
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


def is_proper_name(value: str) -> bool:
    """Whether a phrase ends in a word that is usually written with a capital, however it was typed here.

    A tokenizer's vocabulary serves as the dictionary: it spends fewer or earlier tokens on the commoner spelling.
    """
    word = re.split(r"[\s-]", value.strip())[-1]
    capital, lower = token_ids(f" {word.capitalize()}"), token_ids(f" {word.lower()}")
    return capital < lower if len(capital) == len(lower) == 1 else len(capital) < len(lower)


def _completed(clause: str, before: str) -> str | None:
    if compiled(r"(?:I|im|my|we)\b").match(clause):
        return clause
    if compiled(rf"as an? (?:{DIET}|diabetic)").fullmatch(clause):
        return f"I'm{clause[2:]}"
    if before and compiled(GRAMMAR.subjectless).match(clause):
        subject = "I'm" if "allergic" in clause.lower() else "I"
        return f"{subject} {clause[0].lower()}{clause[1:]}"
    if not before or clause[0].isupper() or compiled(r"like (?:the |an? |I |(?-i:[A-Z])|\w+ing)").match(clause):
        return None
    if compiled(_VERB).match(clause):
        return f"I {clause}"
    if compiled(r"(?:at|for|as) ").match(clause) and compiled(rf"work|teach|{JOB}").search(before):
        return f"I work {clause}"
    if compiled(rf"{NUMBER} {COMPANION}\b").match(clause):
        return f"I have {clause}"
    if before.lower().endswith("old") and compiled(ROLE).match(clause):
        return f"I'm {'an' if clause[0] in 'aeiou' else 'a'} {clause}"
    return f"I'm {clause}" if compiled(_INTRODUCTION).match(before) and compiled(_STATE).match(clause) else None


def _about_user(clause: str) -> bool:
    other = r"\b(?:who|that|which|he|she|they|to \w+ (?!(?-i:[A-Z]))|friends?|will|would|could|might|want|plan|hope)\b"
    return bool(compiled(r"I\b|my name\b").match(clause)) and not compiled(other).search(clause)


GRAMMAR = Grammar(
    _LIFE + _TASTES,
    _REQUESTS,
    _ANNOUNCEMENTS,
    boundary=(
        r"(?=[\s,;:—–])(?:\s*(?:;|—|–|\s--?\s|:\s)\s*"  # the first test spares the rest at each letter
        rf"|(?:,? (?:and|but|so|because|since|as(?= I)|though|although|plus|yet),?|,) (?={_NEW_CLAUSE})"
        rf"|(?:,? (?:and|but)|,) (?={_VERB})|(?:, (?:and |but |so )?| so )(?={_OTHER_CLAUSE}\b)"
        rf"|, and (?=the |our )|(?:,(?: and)?| and) (?={_STATE})| (?:and|but) (?=(?:it|she|he|they)\b))"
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
    hobby=rf"(?:to |playing |watching |listening to |going |doing |the |rock |mountain )*{HOBBY}",
    same=_same,
    completed=_completed,
    about_user=_about_user,
    subjectless=(
        r"(?:(?:just|recently|finally) )*(?:(?:moved|relocated) (?:back )?to|started (?:a|my) new job|got a new job"
        r"|got (?:married|engaged)|quit my job)\b|(?:\w+ly )?allergic to "
    ),
    is_name=is_proper_name,
    resumes=r"(?:now )?(?:live in|work (?:at|for|as)|am allergic) ",
)
