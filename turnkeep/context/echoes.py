"""Which parts of erased messages are distinctive enough to be erased where they were repeated."""

import re
from collections.abc import Iterator

from turnkeep.text import FORGOTTEN, sentences

_HAN = re.compile("[\u3400-\u9fff]")
_YEAR = re.compile(r"(19|20)\d\d")
_CODE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]+(?:[-_@.][A-Za-z0-9]+)*")
_ENDS = " .!?。！？，,；;：:"


def is_distinctive(text: str) -> bool:
    """ "Thanks a lot" is in many conversations by chance; a phone number or a longer phrase is not."""
    return len(text) >= 16 or len(_HAN.findall(text)) >= 4 or _is_code(text)


def distinctive_parts(text: str) -> Iterator[str]:
    """Its sentences, since recall and summaries repeat those, and the codes and numbers in it."""
    for sentence in sentences(text.replace(FORGOTTEN, "\n")):
        if is_distinctive(sentence := sentence.strip(_ENDS)):
            yield sentence
    yield from filter(_is_code, _CODE.findall(text))


def _is_code(text: str) -> bool:
    has_digit = any(character.isdigit() for character in text)
    return len(text) >= 4 and (has_digit or "@" in text) and not _YEAR.fullmatch(text)
