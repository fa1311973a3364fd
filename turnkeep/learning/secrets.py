"""Finds passwords and keys by the shape of a value. Each find is a guess, so none may erase anything.

A word is judged by its shape alone, and more strictly where the text calls it a password or a key. Speaking of
secrets withholds nothing.
"""

import re
from collections.abc import Collection, Iterator
from itertools import groupby, takewhile

from turnkeep.prompt.tokens import count_tokens
from turnkeep.recall.terms import IRREGULAR, STOP_CHARACTERS, STOP_WORDS
from turnkeep.text import HIDDEN, sentences, simplified

_FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII
_PASSWORD = r"(?:pass(?:word|code|phrase|wd)|(?<![a-z])pwd?|_pass|(?:seed|recovery)\ phrase|密码|口令|助记词)"
_KEY = r"""(?: (?:api|secret|private|access|ssh|license)[ -]?key | _key | token | [密秘私]钥 | 令牌
    | (?:client|app|api|jwt|signing)\ ?secret | secret(?=["']?\ ?[:=]) )"""
_NUMBER = r"""(?: \b(?:pin|cvv|ssn) | (?:card|account|passport|security)\ number | 验证码 | (?:卡|身份证|护照)号码?
    | (?:door|security|verification|access)\ code )"""
_IS = r"""(?: (?:\ (?:code|number)|\ (?:for|to|at|on|of)(?:\ \S{1,60}){1,4}?)? ["'`*]{0,2} \ ?
    (?:(?:is|are|was)[ :]|[:=：]) | \ ?(?:[就还都也]?是|为|(?:[改换设]|设置|重置)[成为]了?) ) [\s*:：]{0,4}"""
_WORD = r"[!#-&(-+\--:<-_a-~]{1,200}"
_OPENING = r"""["'`“「]"""
_QUOTED = rf"""(?<={_OPENING})[^"'`”」\n]{{1,200}}(?=["'`”」])"""

# In each of these four, the last group is the value.
_CLOSED_FORM = re.compile(
    rf"""(?:{_NUMBER}|{_PASSWORD}) (?:{_IS}|\ ?) ([a-z]{{0,2}}\d(?:[ -]?\d){{2,30}}x?)\b
    | ( -----BEGIN[A-Z ]{{0,20}}PRIVATE\ KEY-----[^-]* | (?<!\d)\d(?:[\ -]?\d){{14,}}
      | (?<![a-z0-9]) (?:(?:sk|pk|rk|hf|gh[opsu]|xox[a-z]|glpat|whsec)[-_](?=[\w-]{{0,40}}\d) | (?-i:AKIA|AIza|eyJ))
        [\w.-]{{8,}} )""",
    _FLAGS,
)
_IN_SYNTAX = re.compile(
    rf"""(?: {_PASSWORD} (?:["']?\ ?=\ ?|>|(?:{_IS}|[ ])(?={_OPENING}(?!\ ))) | --{_PASSWORD}[ ]
        | identified\ by\ (?=["']) | mysql[^\n]{{0,80}}?\ (?-i:-p) | sshpass\ -p\ ?
        | (?:\ -u|--user)\ [^\s:]{{1,64}}:(?=\D) ) {_OPENING}? ({_QUOTED}|{_WORD})
    | ://[^\s/:]{{0,64}}:([^\s/]{{1,64}})@""",
    _FLAGS,
)
_IN_PROSE = re.compile(
    rf"""{_PASSWORD}{_IS} (?<!=)(?<!=\ )
    (?=( {_WORD}(?:(?<![.!?])\ {_WORD}){{0,23}} | [\u3400-\u9fff]{{2,12}}(?![\u3400-\u9fff]|\ ?\w) ))""",
    _FLAGS,
)
_BESIDE_NAME = re.compile(
    rf"""(?: (?:{_PASSWORD}|{_KEY})s?{_IS} | (?:with\ (?:the\ )?{_PASSWORD}|{_PASSWORD}\ to|Bearer|:\ Basic)[ ]
        | (?:密码|口令)\ ? | (?:\blogin|credentials|creds|[账帐]号)[^\n/]{{0,40}}\ /[ ] ) {_OPENING}? ({_WORD})""",
    _FLAGS,
)
_SUBJECT = re.compile(rf"{_PASSWORD}|credential|creds|log(?:ged)?\ ?in\ (?:as|with)|凭[据证]|[账帐]号", _FLAGS)
_AS_PASSWORD = re.compile(rf"""["'`”]?\ ?(?:(?:as|is)\ (?:\w+\ ){{1,2}}|作为|当作?){_PASSWORD}""", _FLAGS)
_REFERENCE = re.compile(
    r"(?:\$?[{(]|[<\[/]|[~.]/).*|\.env|\$[A-Z_]+|[A-Z]+(?:_[A-Z\d]+)+|[a-z_.]+[(\[].*|[a-z]+(?:\.[A-Za-z_]+)+|None|null|\**"
)
_RUN = re.compile(r"[!#-&*+\--:?-Z\\^_a-z~]+")
_PART = re.compile(r"^[A-Z][a-z]+[_-]\d+$|[^/\\._:+?-]+")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}(?::[\w/.-]+)?")
_NUMBERED = re.compile(r"[A-Za-z]{2,}(?P<digits>\d+)[!@#$%^&*]*")
_MIXED = re.compile(r"(?=.*\w[!@#$%^&*]+\w)(?=.*[a-z]).*(?:[A-Z]|\d[a-z]|\d{3})|(?=.*[a-z]{3}).*\d{4}")
_NUMBER_OR_PAIR = re.compile(r"\b\d{6,}\b|\b[a-z]\w{1,64}:[a-z]\w{5,}", _FLAGS)
_SHORTEST, _NEAR = 6, 30
_WRAPPING = "\"'`*()[]{}<>|,.;:!?#"


def masked(text: str, passwords: Collection[str] = ()) -> str:
    """A text without each word that is a secret, or may be one. `passwords` are known from the text around it."""
    hidden = [False] * len(text)
    known = (it.span() for each in {*passwords, *passwords_in(text)} for it in re.finditer(re.escape(each), text, re.I))
    for start, end in (*_named(text), *_odd(text), *known):
        hidden[start:end] = [True] * (end - start)
    stretches = groupby(zip(hidden, text, strict=True), key=lambda pair: pair[0])
    return "".join(HIDDEN if is_hidden else "".join(each for _, each in pairs) for is_hidden, pairs in stretches)


def masked_strictly(text: str, passwords: Collection[str] = ()) -> str:
    """As `masked`, and without long numbers or pairs like a login's, for talk that is shown unasked."""
    return _NUMBER_OR_PAIR.sub(HIDDEN, masked(text, passwords))


def holds_secret(text: str, passwords: Collection[str] = ()) -> bool:
    """Whether a text surely gives a password, a key or a card's number. `masked` withholds the doubtful too."""
    return bool(passwords_in(text)) or any(password in text.lower() for password in passwords)


def passwords_in(text: str) -> set[str]:
    """The secrets that a text names, in lower case, to be known where nothing says what they are."""
    values = (text[start:end] for start, end in _named(text))
    words = (word for value in values for word in (value.split() if value[0].isalpha() else [value]))
    return {word.lower() for word in words if word.isascii() and _is_rare(word)}


def passwords_listed(text: str) -> set[str]:
    """The rare words that stand alone, on a line or in a table's cell, soon after a line about secrets."""
    found, lines_left = set[str](), 0
    for line in filter(str.strip, simplified(text).splitlines()):
        cells = (cell.strip(f"{_WRAPPING} -\t") for cell in line.split("|") if lines_left > 0)
        found |= {cell.lower() for cell in cells if re.fullmatch(_WORD, cell) and _is_value(cell) and _is_rare(cell)}
        lines_left = 4 if speaks_of_secrets(line) else lines_left - 1
    return found


def speaks_of_secrets(text: str) -> bool:
    return bool(_SUBJECT.search(simplified(text)))


def longest_shown(text: str) -> str:
    """The longest stretch of a masked text. It is still word for word what was said, so a fact can cite it."""
    return max(text.split(HIDDEN), key=len).strip() if HIDDEN in text else text


def _named(text: str) -> Iterator[tuple[int, int]]:
    """Where the values are that a text itself marks as secrets."""
    text = simplified(text)
    for form in (_CLOSED_FORM, _IN_SYNTAX, _IN_PROSE, _BESIDE_NAME):  # in the first two, any word is a secret
        for found in form.finditer(text):
            start, value = found.start(found.lastindex or 0), found[found.lastindex or 0]
            if form is _IN_PROSE:  # a password may be several common words
                value = " ".join(takewhile(_is_value, value.split(" ")))
            elif form is _BESIDE_NAME and not _may_be_key(value.strip(_WRAPPING)):
                continue
            if (value := value.rstrip(".:!?*)]}")) and not _REFERENCE.fullmatch(value):
                yield start, start + len(value)


def _odd(text: str) -> Iterator[tuple[int, int]]:
    """Where the words are that have the shape of a secret."""
    for run in _RUN.finditer(text := simplified(text)):
        word = run[0].rstrip(".:?*")
        if len(word) >= _SHORTEST and not _EMAIL.fullmatch(word):
            before = sentences(f"{text[max(run.start() - _NEAR, 0) : run.start()]}_")[-1]
            is_by_name = bool(_SUBJECT.search(before) or _AS_PASSWORD.match(text, run.end()))
            if any(_is_odd(part, is_by_name) for part in _PART.findall(word)):
                yield run.start(), run.start() + len(word)


def _is_odd(part: str, is_by_name: bool) -> bool:
    """Whether a word is one that people make up for a password, or that a machine makes up for a key."""
    part = part.strip("*#")
    if len(part) < _SHORTEST or part.isdigit() or (part.isupper() and part.isalnum() and len(part) < 20):
        return False  # a number, or a code such as a flight's
    if numbered := _NUMBERED.fullmatch(part):  # names have versions, as python3 has, but short ones
        weight = len(part) + len(numbered["digits"]) + part[0].isupper()
        return (is_by_name and part.islower()) or (weight >= 10 and len(part) >= 8)
    if re.fullmatch(r"[\da-f]+", part):  # a commit's hash is cut short
        return len(part) >= 12
    if is_by_name and re.fullmatch("[a-z]{7,}", part) and _is_value(part) and _is_rare(part):
        return True
    # A tokenizer knows words, so it cuts only random text into very short pieces.
    is_random = len(part) / count_tokens(part) < (2 if len(part) < 16 else 2.6)
    return len(part) >= 8 and (is_random or bool(_MIXED.match(part)))


def _may_be_key(word: str) -> bool:
    """A common word is none, and nor is a count of tokens."""
    return _is_value(word) and _is_rare(word) and not (word.isdigit() and len(word) < _SHORTEST)


def _is_rare(word: str) -> bool:
    """Whether a word is more than a common one, or a name from code that is made of those."""
    parts = re.split("[_-]", word)
    return len(word) > 3 and any(count_tokens(f" {part.lower()}") > 1 for part in parts)


def _is_value(word: str) -> bool:
    """Whether a word after "the password is" may be it, and does not go on to say something about it."""
    if not (word := word.strip(_WRAPPING)).isascii():
        return STOP_CHARACTERS.isdisjoint(word)
    is_verb = word in IRREGULAR or word in ("set", "read") or bool(re.fullmatch("[a-z-]+ed", word))
    return not (is_verb or word in STOP_WORDS or _REFERENCE.fullmatch(word))
