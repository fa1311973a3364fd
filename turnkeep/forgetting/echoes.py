"""Which parts of erased messages are distinctive enough to be erased where they were repeated."""

import re
from collections.abc import Iterator

from turnkeep.text import FORGOTTEN, HAN, sentences

_YEAR = re.compile(r"(19|20)\d\d")
_CODE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]+(?:[-_@.][A-Za-z0-9]+)*")
_ENDS = " .!?。！？，,；;：:"


def distinctive_parts(text: str) -> Iterator[str]:
    """Its sentences, since recall and summaries repeat those, and the codes and numbers in it."""
    for sentence in sentences(text.replace(FORGOTTEN, "\n")):
        # "Thanks a lot" is in many conversations by chance; a longer phrase is not.
        if len(sentence := sentence.strip(_ENDS)) >= 16 or len(HAN.findall(sentence)) >= 4 or _is_code(sentence):
            yield sentence
    yield from filter(_is_code, _CODE.findall(text))


def is_common(part: str) -> bool:
    """Whether a short number, such as 1500, could as well stand for something else."""
    return part.replace(".", "").isdigit() and len(part) < 6


def _is_code(text: str) -> bool:
    has_digit = any(character.isdigit() for character in text)
    return len(text) >= 4 and (has_digit or "@" in text) and not _YEAR.fullmatch(text)
