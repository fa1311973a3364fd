"""Tells what a user says from what they paste, quote or must not have repeated."""

import re

from turnkeep.text import FORGOTTEN, simplified

MOST_CHARACTERS = 60_000
"""Of a longer message only the two ends are read: the middle is a pasted document."""

CUT = f"{FORGOTTEN}\n{FORGOTTEN}"
"""Marks a cut, so that the clauses on both sides of it are passed over."""

_OMITTED = f"\n{FORGOTTEN}\n"
_FENCED = re.compile(r"(```|~~~|\"\"\"|''').*?(?:\1|\Z)", re.DOTALL)
_TAGGED = re.compile(r"<([a-z_]{3,20})(?: [^<>\n]{0,200})?>.*?(?:</\1>|\Z)", re.DOTALL)
_SET_OFF = re.compile(
    r"^(?: {0,3}>|(?:user|assistant|human|ai|system|customer|agent|[A-B]|用户|助手|客服|客户|[甲乙]) ?[:：]).*",
    re.MULTILINE | re.IGNORECASE,
)
_INTRODUCES = re.compile(
    r"""(?: \b(?:translat|proofread|rewrit|rephras|paraphras|summari[sz]|polish|wrote|writes|said|says|reads|texted
            |replied|grammar|lyrics|transcript|forwarded|excerpt|quote\b|example|e-?mail|letter|text\b|message|essay
            |draft|story|poem|post\b|review|article|paragraph|sentence|document|passage|script|dialogue|bio\b|sent\b)
        | 翻译|译成|润色|改写|修改|校对|总结|概括|写道|(?<![我来话])说(?=[:：])
        | 发来|原文|例句|造句|台词|歌词|这[段篇封句条] )
        [^\n:：.!。！]{0,80}[:：](?![/\d)(])(?=\s*\S)""",
    re.IGNORECASE | re.VERBOSE,
)
_HANDS_OVER = re.compile(
    r"""(?: (?:^|(?<=[.!?,]\ )|\b(?:please|pls|you|u)\ )
            (?:translate|proofread|rewrite|rephrase|(?:summari[sz]e|correct|fix|edit|answer|reply\ to)\ th(?:is|e))
        | \b(?:answer|reply\ to|respond\ to)\ this\b | (?:^|(?<=[。，请我]))(?:翻译|润色|改写|校对)|怎么回 )
        [^\n.。]{0,60}[.。]?\n(?=\s*\S)""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_SPEAKER = re.compile(
    r"""^[ \t]*
        (?! (?:update|edit|note|fyi|btw|p\.?s\.?|correction|context|background|q|question|reminder|remember|also|me|i|my
            |important|news|info|tldr|ok|okay|so|hi|hey|well|actually|anyway|again|oops|sorry|warning|rule|please)\b
          | 更新|提醒|注意|补充|更正|纠正|背景|问题|记|另外|对了|顺便|备注|总之|还有|请|别忘|\w{0,3}[我你] )
        ( [\u3400-\u9fff]{2,4} | [^\W\d_\u3400-\u9fff]{2,20}(?:[ '-](?-i:[A-Z])[^\W\d_]{1,19})? )
        \ ?(?::\s|：)
        (?=.{0,200}(?:\b(?:I|im|my|me)\b|我)|(?:\S{1,30}\ ){3}|[\u3400-\u9fff]{6})  # speech, not a field of a form""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_SECRET = re.compile(
    r"""\b(?:pass(?:word|code|phrase|wd)s?|pwd|(?-i:PIN)|pin\ (?:is|code|number)|cvv|ssn|social\ security\ number
            |(?:api|secret|private|access|ssh|license)[\ _-]?(?:key|token)s?|(?:my|auth|bearer)\ (?:token|key|secret)
            |(?:seed|recovery)\ phrase|(?:card|account|passport)\ number|(?:door|security|verification|access)\ code)\b
    | 密码(?!学)|口令|密钥|秘钥|私钥|验证码|助记词|令牌|卡号|身份证号|护照号
    | (?<![a-z0-9])(?:(?:sk|pk|rk|hf|ghp|gho|xox[a-z]|glpat)[-_][\w-]{8}|(?-i:AKIA|AIza|eyJ)[\w-]{12})
    | (?<![a-z0-9])(?=[a-z]{0,23}\d)[a-z0-9]{24} | (?<!\d)(?:\d[\ -]?){15} | ://[^\s/:]{1,64}:[^\s/@]{1,64}@""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def own_words(text: str) -> str:
    """A message without its code, block quotations, and whatever follows a lead-in such as "translate this:"."""
    text = _TAGGED.sub(_OMITTED, _FENCED.sub(_OMITTED, text))
    text = _SET_OFF.sub(_OMITTED, text)
    if len(text) > MOST_CHARACTERS:
        text = f"{text[: MOST_CHARACTERS // 2]}{CUT}{text[-MOST_CHARACTERS // 2 :]}"
    plain = simplified(text)
    starts = [found.start() for found in (_INTRODUCES.search(plain), _HANDS_OVER.search(plain)) if found]
    return text[: min(starts)] + CUT if starts else text


def introduces(text: str) -> bool:
    """Whether a text ends in a lead-in, such as "my friend texted me this", with nothing after it."""
    return own_words(text) == text and own_words(f"{text.rstrip(' .:。：')}: …").endswith(CUT)


def by_speaker(text: str) -> list[tuple[str, str]]:
    """Divide a text where a line begins with a name, as in "Kofi: I'm vegan". The first part has an empty name."""
    labels = list(_SPEAKER.finditer(simplified(text)))
    names = ["", *(text[slice(*label.span(1))] for label in labels)]
    cuts = [0, *(edge for label in labels for edge in label.span()), len(text)]
    return [(name, text[start:end]) for name, start, end in zip(names, cuts[::2], cuts[1::2], strict=True)]


def holds_secret(text: str) -> bool:
    return bool(_SECRET.search(simplified(text)))
