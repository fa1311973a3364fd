"""Standing requests in English: nickname, time zone, language and style."""

from turnkeep.learning.rules.english import words
from turnkeep.learning.rules.english.phrases import (
    AM,
    NAME,
    SELF,
)
from turnkeep.learning.rules.grammar import Request, one_of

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

REQUESTS = (
    Request(
        "nickname",
        "call address refer go_by nickname",
        rf"(?:{_PLEASE}(?:(?P<no>don'?t|do not|never|stop) )?(?:call(?:ing)? me|address me as|refer to me as)"
        r"|I (?:go by|(?:prefer|like|want) to be called)|I'd (?:like|prefer) to be called|my nickname is"
        rf"|(?:everyone|everybody|(?:most )?people|(?:my )?friends) (?:just )?calls? me) {NAME}{_THANKS}",
    ),
    Request(
        "timezone",
        "zone",
        rf"(?:my time ?zone is|{_PLEASE}(?:set|change) my time ?zone to) (?:now )?{_ZONE}(?: now)?{_THANKS}",
    ),
    Request(
        "timezone",
        "time utc gmt / _in_ _on_ use",
        rf"(?:{AM}(?:in|on)|{SELF}(?:live in|use)) (?:the )?(?=.*(?:\btime|utc|gmt|/|\b(?-i:[A-Z]{{1,3}}T)\b)){_ZONE}"
        r"(?: time ?zone)?(?: now)?",
    ),
    Request(
        "timezone",
        "use times",
        rf"{_PLEASE}(?:use|(?:show|give)(?: me)?(?: all)? times in) "
        rf"(?=.*(?:\btime|utc|gmt|/|\b(?-i:[A-Z]{{1,3}}T)\b)){_ZONE}{_THANKS}",
        standing=False,
    ),
    Request(
        "language",
        "answer repl respons explanation message prefer",
        rf"(?:I(?:'d| would)? (?:prefer|like|want) (?:all )?(?:your |my )?{_ANSWERS} (?:to be )?in"
        rf"|my preferred language is|I prefer to (?:chat|talk|speak|communicate) in|{_PLEASE}(?:keep|give|write) "
        rf"(?:me )?(?:all )?(?:your )?{_ANSWERS} in) (?P<value>{words.LANGUAGE}){_THANKS}",
    ),
    Request(
        "language",
        "answer repl respond speak talk writ chat communicat continu use using switch stick",
        rf"{_PLEASE}(?:(?P<no>don'?t|do not|stop) )?(?:(?:answer|reply|respond|speak|talk|write|chat|communicate"
        r"|continue)(?:ing)?(?: back)?(?: (?:to |with )?me| everything| (?:all )?my questions)?(?: only)?(?: in)?"
        rf"|use|using|switch(?: back)? to|stick (?:to|with)) (?P<value>{words.LANGUAGE})(?: with me| to me)?{_THANKS}",
        standing=False,
    ),
    Request(
        "style",
        "keep make",
        rf"{_PLEASE}(?P<value>(?:keep|make) (?:all )?(?:your |the )?{_ANSWERS} {_MANNER}){_THANKS}",
    ),
    Request(
        "style",
        "prefer like want give",
        rf"(?:I(?:'d| would)? (?:prefer|like|want)|{_PLEASE}give me) (?P<value>{_MANNER} {_ANSWERS}"
        rf"|(?:your |my )?{_ANSWERS} (?:to be |that are |kept )?{_MANNER}|{_DEVICE}){_THANKS}",
    ),
    Request(
        "style",
        "never stop no_more",
        rf"{_PLEASE}(?P<value>(?:never use|stop using|no more) {_DEVICE}|stop being so {_QUALITY})"
        rf"(?: in your {_ANSWERS})?{_THANKS}",
    ),
    Request(
        "style",
        "be_ keep answer reply respond speak write use no_ avoid skip",
        rf"{_PLEASE}(?P<value>(?:be|keep (?:it|things)|answer|reply|respond|speak|write) {_MANNER}"
        rf"|(?:(?:don'?t|do not) use|use|no|avoid|skip the) {_DEVICE}"
        rf"|(?:use|(?:answer|reply|respond|write) in) an? {_MANNER} (?:tone|style))"
        rf"(?: with me| in your {_ANSWERS})?{_THANKS}",
        standing=False,
    ),
)
