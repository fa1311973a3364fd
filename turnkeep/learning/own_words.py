"""Closed forms in a user's message: the blocks that a host adds to it, and secrets."""

import re

from turnkeep.recall.envelope import envelope_length
from turnkeep.text import simplified

# A host names its blocks like <system-reminder> or <environment_context>. <user_query> wraps the user's own words.
_HOST_BLOCK = re.compile(
    r"<(?!user[-_])([a-z]+(?:[-_][a-z]+)+|system|context|memory|memories|attachments?|documents?|files?)"
    r"(?: [^<>]{0,500})?>.*?</\1>",
    re.DOTALL | re.IGNORECASE,
)
_OPENING = re.compile(r"<([\w-]{1,60})[ >]")
_CLOSING = re.compile(r"</([\w-]{1,60})>")
_SECRET = re.compile(
    r"""\b(?:pass(?:word|code|phrase|wd)|pwd|pin|cvv|ssn|(?:api|secret|private|access|ssh|license)[ _-]?(?:key|token)
            |token|(?:seed|recovery)\ phrase|(?:card|account|passport|security)\ number
            |(?:door|security|verification|access)\ code)s?
        (?: (?:\ (?:code|number)|\ (?:for|to|at|on)(?:\ \S+){1,4}?)? \ ?(?:is\ |are\ |was\ |[:=]) | \ \S*\d )
    | (?:密码|口令|密钥|秘钥|私钥|验证码|助记词|令牌|卡号|身份证号|护照号)码?\ ?(?:[是为:：=]|改成|[a-z]*\d)
    | (?<![a-z0-9])(?:(?:sk|pk|rk|hf|ghp|gho|xox[a-z]|glpat)[-_][\w-]{8}|(?-i:AKIA|AIza|eyJ)[\w-]{12})
    | (?<![a-z0-9])(?=[a-z]{0,23}\d)[a-z0-9]{24} | (?<!\d)(?:\d[\ -]?){15} | ://[^\s/:]{1,64}:[^\s/@]{1,64}@""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def own_words(text: str) -> str:
    """A message without the blocks that its host put in it."""
    closed = {tag[1].lower(): tag.start() for tag in _CLOSING.finditer(text)}
    kept, done = [], 0
    for tag in _OPENING.finditer(text) if closed else ():  # only tags that close are tried, which keeps this linear
        is_closed = tag.start() >= done and closed.get(tag[1].lower(), 0) > tag.start()
        if is_closed and (block := _HOST_BLOCK.match(text, tag.start())):
            kept.append(text[done : block.start()])
            done = block.end()
    own = "\n".join([*kept, text[done:]])
    return own[envelope_length(own) :]


def holds_secret(text: str) -> bool:
    """Whether a text gives a password, a key or a card's number. One that only speaks of them does not."""
    return bool(_SECRET.search(simplified(text)))
