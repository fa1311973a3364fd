"""Tells passwords and keys in what people write. Each is a guess, so none may erase anything."""

import re
from collections.abc import Collection

from turnkeep.prompt.tokens import count_tokens
from turnkeep.text import HIDDEN, sentences, simplified

_FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII
_PASSWORD = "(?:pass(?:word|code|phrase|wd)|(?<![a-z])pwd?|_pass)"
_IS = r"(?:\ (?:code|number)|\ (?:for|to|at|on|of)(?:\ \S+){1,4}?)? [\"'`*]{0,2} \ ? (?:is\ |are\ |was\ |[:=：])"
_CHINESE_IS = r"\ ?(?:[就还都也]?是|[为:：=]|(?:[改换设]|设置|重置)[成为])"
_GIVEN_PASSWORD = re.compile(
    rf"""(?: {_PASSWORD}s? (?: {_IS} | \ (?=["'`“]) ) | (?:--|with\ (?:the\ )?){_PASSWORD}\ | {_PASSWORD}\ to[ ]
        | (?:密码|口令) (?:{_CHINESE_IS}|用|[ ]) | identified\ by\ (?=["'])
        | mysql[^\n]{{0,80}}?\ (?-i:-p)(?!\s) | sshpass\ -p | (?:\ -u|--user)\ [^\s:]{{1,64}}:(?=\D)
        | ://[^\s/:]{{0,64}}:(?=[^\s/@]{{1,64}}@) | (?:\blogin|credentials|creds|[账帐]号)[^\n/]{{0,40}}\ /[ ]
    ) [\s"'`*“「]{{0,4}} ([!-?A-~]{{4,100}})""",
    _FLAGS,
)
_SECRET = re.compile(
    rf"""\b(?:{_PASSWORD}|pin|cvv|ssn|(?:api|secret|private|access|ssh|license)[ _-]?(?:key|token)|token
            |(?:client|app|api|jwt|signing|webhook)[ _-]?secret|(?:seed|recovery)\ phrase
            |(?:card|account|passport|security)\ number|(?:door|security|verification|access)\ code)s?
        (?: {_IS} | \ \S*\d )
    | (?:{_PASSWORD}|secret|_token|(?:api|secret|access)_key)["']?\ ?[:=]
    | \bas\ (?:the|my|its|our)\ (?:\w+\ )?{_PASSWORD}(?:$|[.,]|\ for) | [!-~]\ ?(?:作为|当作?)密码
    | (?:密码|口令|密钥|秘钥|私钥|验证码|助记词|令牌|卡号|身份证号|护照号)码?(?:{_CHINESE_IS}|\ ?[a-z]*\d)
    | (?:Bearer|Authorization:\ Basic)\ [\w.+/-]{{16}} | PRIVATE\ KEY-----
    | (?<![a-z0-9])(?:(?:sk|pk|rk|hf|gh[opsu]|xox[a-z]|glpat|whsec)[-_][\w-]{{8}}|(?-i:AKIA|AIza|eyJ)[\w-]{{12}})
    | (?<![a-z0-9])(?=[a-z]{{0,23}}\d)[a-z0-9]{{24}} | (?<!\d)(?:\d[\ -]?){{15}}
    | ://[^\s/:]{{0,64}}:[^\s/@]{{1,64}}@""",
    _FLAGS,
)
_SUBJECT = re.compile(
    rf"{_PASSWORD}(?![a-z]{{2}})|secret|credential|creds|log(?:ged)?\ ?in\ (?:as|with)"
    "|密码|口令|[密秘私]钥|凭[据证]|助记词|[账帐]号",
    _FLAGS,
)
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_RUN = re.compile("[!-~]+")
_WRAPPING = "\"'`*()[]{}<>|,.;:!?#"
_SEPARATOR = re.compile(r"://|:(?=\d)|[/\\._'`,()-]")
_PLAIN_PART = re.compile(
    r"[A-Z]+s?|[A-Z]{0,5}[a-z]+(?:[A-Z][a-z]{2,})*[A-Z]{0,5}|\d{0,4}%?|[A-Za-z]{1,7}\d{1,2}[a-z]?|[-+&=~]"
)
_SHORTEST_RANDOM, _SHORTEST_KEY, _LONGEST_NUMBERED = 10, 20, 6


def holds_secret(text: str, passwords: Collection[str] = ()) -> bool:
    """Whether a text gives a password, a key or a card's number. One that only speaks of them does not."""
    if passwords_in(text) or any(password in text.lower() for password in passwords):
        return True
    return bool(_SECRET.search(simplified(text))) or any(map(_is_scrambled, _RUN.findall(text)))


def passwords_in(text: str) -> set[str]:
    """The values that a text calls passwords, in lower case, to be known where nothing says what they are."""
    values = (value.strip(_WRAPPING) for value in _GIVEN_PASSWORD.findall(simplified(text)))
    return {
        value.lower() for value in values if len(value) > 3 and count_tokens(f" {value}") > 1
    }  # "the password is wrong" gives none


def speaks_of_secrets(text: str) -> bool:
    return bool(_SUBJECT.search(simplified(text)))


def without_doubtful(fact: str) -> str:
    """A fact without the odd words that may be secrets: the long ones, and all of them if that is its subject."""
    shortest = 0 if speaks_of_secrets(fact) else _SHORTEST_KEY
    return _RUN.sub(lambda run: run[0] if len(run[0]) < shortest or _is_plain(run[0], ()) else HIDDEN, fact)


def only_prose(text: str, passwords: Collection[str]) -> str:
    """A text with only what is plainly no secret: ordinary words and names, in sentences on other subjects.

    It withholds far more than `holds_secret` finds, so it suits text that is shown unasked and can be looked up.
    """
    shown: list[str] = []
    for sentence in sentences(_CODE_BLOCK.sub("\n", text)):
        plain = _RUN.sub(lambda run: run[0] if _is_plain(run[0], passwords) else HIDDEN, sentence)
        is_on_secrets = speaks_of_secrets(sentence)
        shown.append(HIDDEN if is_on_secrets or holds_secret(plain) else plain)
        if is_on_secrets and not sentence.endswith(tuple(".。!！")):  # a heading or a question, which the rest answers
            break
    return re.sub(rf"{re.escape(HIDDEN)}(?: {re.escape(HIDDEN)})+", HIDDEN, " ".join(shown))


def _is_plain(run: str, passwords: Collection[str]) -> bool:
    """Whether some characters are a word, a small number, a name from code or a path."""
    parts = _SEPARATOR.split(run.strip(_WRAPPING))
    return all(map(_is_word, parts)) and not any(password in run.lower() for password in passwords)


def _is_word(part: str) -> bool:
    if not _PLAIN_PART.fullmatch(part):
        return False
    if not part.isalpha():
        return len(part) <= _LONGEST_NUMBERED
    return len(part) < _SHORTEST_RANDOM or count_tokens(f" {part.lower()}") <= 1 + len(part) // 4


def _is_scrambled(run: str) -> bool:
    """Whether a word mixes cases, digits and signs as only a password does."""
    word = run.strip(_WRAPPING)
    if len(word) < 8 or not re.fullmatch(r"[A-Za-z0-9!#$%^&*@+]+", word) or word.islower() or word.isupper():
        return False
    return len(re.findall(r"[0-9!#$%^&*@+]+", word)) >= 3 or bool(
        re.search(r"\d", word) and re.search("[!#$%^&*@]", word)
    )
