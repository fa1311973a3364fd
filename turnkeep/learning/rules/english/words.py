"""Word lists for the English rules."""

from turnkeep.learning.rules.grammar import one_of

ADVERB = one_of("""also actually really just now still currently recently finally always usually generally mostly
    definitely absolutely totally completely honestly truly personally simply strongly strictly severely highly
    deeply seriously extremely very quite pretty so super much kind_of kinda mildly slightly deathly deadly
    particularly especially adamantly firmly greatly typically normally happily officially newly already a_bit
    tend_to""")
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
