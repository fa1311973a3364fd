"""Judges whether a memory model's answer may take a summary's place, by what it keeps of its input.

A refusal or an error page has few of the input's words, whatever its wording or language. A summary may have few too,
if it is brief or translated, so a report on the user in the third person need only show that it is about its source.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from turnkeep.prompt.tokens import token_ids
from turnkeep.recall.terms import runs, segmented, split, terms
from turnkeep.text import sentences

_ROLE_TERMS = frozenset(("user", "assist", "用户", "助手"))
_EVERYDAY_WORDS = 6000  # the tokenizer numbers words roughly by frequency
_LEAST_TRANSLATION = 30  # terms: an error message has fewer

_LINE_LABEL = re.compile(r"^\([^)]*\) ")
_TOOL_LABEL = re.compile(r"\((?:[\d-]+ )?tool\) ")
_QUOTATION = re.compile(r'(?<=\w )"[^"\n]*"|“.*?”|「.*?」|`.*?`')
_TO_THE_READER = re.compile(
    r"\b(?:I(?![/.-])|(?i:me|my|your?|please|sorry|ich|je|vous|siento|я|вы))\b|[我你您]|抱歉|\b[请請]|ません"
)
_OF_THE_USER = re.compile(
    r"(?:^|[.。:：])\W*(?:the user|user(?='s| \w+(?:s|ed)\b)|用[户戶]|ユーザー|der nutzer|el usuario|пользователь)",
    re.IGNORECASE | re.MULTILINE,
)


def is_summary_of(answer: str, summary: str, lines: Sequence[str], max_tokens: int, task: str = "") -> bool:
    """Whether an answer keeps enough of the old summary and the new lines, which may be the steps of a `task`."""
    new = "\n".join(_LINE_LABEL.sub("", line) for line in lines)
    steps = "\n".join(_LINE_LABEL.sub("", _without_output(line)) for line in lines)
    words, old_words, new_words = map(_vocabulary, (answer, summary, new))
    if not (given := old_words | new_words):
        return True
    keeps_the_old = len(old_words) < 8 or len(words & old_words) >= len(old_words) / 8
    if _is_report(answer):
        is_about_the_new = _evidence(answer, new_words) >= 2 / 3 or (
            _script(answer) != _script(steps) and len(words) >= _LEAST_TRANSLATION
        )
        translates_the_old = _script(answer) != _script(summary) and len(words) >= len(old_words) / 2
        if is_about_the_new and (keeps_the_old or translates_the_old):
            return True
    if not keeps_the_old or len(words & (given | _vocabulary(task))) < len(words) / 4:
        return False
    if len(words & given) >= min(len(given) / 3, 4 + len(given) / 40, max_tokens / 10):
        return True
    done = old_words | _vocabulary(steps)  # good notes may have few words of a tool's output
    quotations = (each for each in sentences(answer) if each in new or each in summary)  # one may be all that matters
    return len(words & done) >= 4 + len(done) / 40 or any(len(_vocabulary(each)) >= 4 for each in quotations)


def _is_report(answer: str) -> bool:
    """Whether an answer speaks of the user, and not to its reader."""
    return bool(_OF_THE_USER.search(answer)) and not _TO_THE_READER.search(_QUOTATION.sub("", answer))


def _evidence(answer: str, given: set[str]) -> float:
    """How much an answer shares with its source. A rare word counts as one, and an everyday word as a third."""
    spelt = (word for run, unspaced in runs(answer) for word in (segmented if unspaced else split)(run))
    shared = {found[-1]: word for word in spelt if (found := terms(word)) and found[-1] in given}
    return sum(1 if _is_rare(word) else 1 / 3 for word in shared.values())


def _is_rare(word: str) -> bool:
    first, *more = token_ids(word if _script(word) == "CJK" else f" {word}")
    return len(word) > 1 and bool(more or (word.isascii() and first > _EVERYDAY_WORDS))


def _script(text: str) -> str:
    """The name of the script that most of a text is written in."""
    letters = Counter(unicodedata.name(letter, "?").split()[0] for letter in text[:2000] if letter.isalpha())
    letters["CJK"] *= 4  # a character says as much as several letters
    return max(letters, key=letters.__getitem__)


def _without_output(line: str) -> str:
    if not _TOOL_LABEL.match(line):
        return line
    call, arrow, _ = line.partition(" → ")
    return call if arrow else ""


def _vocabulary(text: str) -> set[str]:
    return set(terms(" ".join(set(text.split())))) - _ROLE_TERMS
