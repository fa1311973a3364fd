"""Tells what a user says from what they paste, quote or must not have repeated."""

import re

from turnkeep.text import FORGOTTEN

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
        [^\n:：.!。！]{0,80}[:：](?![/\d])""",
    re.IGNORECASE | re.VERBOSE,
)
_HANDS_OVER = re.compile(
    r"""\b(?:translate|proofread|rewrite|rephrase|summari[sz]e|correct|fix|edit)\ (?:this|these|the\ following)
        \b[^\n]{0,60}\n
    | \b(?:translate|proofread)\ (?:this|these|the\ following)\b
    | (?:翻译|润色|改写|校对|总结|修改)一?下?(?:下面|以下|这[段篇封句])
    | \b(?:role-?play(?:ing)?\ (?:as|with)|let's\ (?:pretend|say|role)|hypothetically
        |(?:pretend|imagine|suppose)\ (?:that\ )?(?:I|we)\b)
    | (?m:^(?:dear\ |尊敬的)) | 角色扮演|假设我|假装我|假设一下|想象一下""",
    re.IGNORECASE | re.VERBOSE,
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
    starts = [found.start() for found in (_INTRODUCES.search(text), _HANDS_OVER.search(text)) if found]
    return text[: min(starts)] + CUT if starts else text


def holds_secret(text: str) -> bool:
    return bool(_SECRET.search(text))
