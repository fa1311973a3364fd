"""Which encoding a file was saved in. One that cannot be told for sure is refused, not guessed."""

import codecs
import json
import re
from collections.abc import Callable, Iterator

from turnkeep.errors import UsageError

_NOT_ASCII = re.compile("[^\0-\x7f]")
_SAMPLE = 2000


def encoding_of(chunks: Callable[[], Iterator[bytes]]) -> str:
    """Reads the whole file: the first byte that tells UTF-8 from GBK may be its last."""
    declared = json.detect_encoding(next(chunks(), b""))
    fault = _first_fault(chunks(), declared)
    if fault is None:
        return declared
    if declared != "utf-8" or _is_mostly_utf8(chunks()):
        raise UsageError(f"byte {fault:,} is not valid {declared.removesuffix('-sig').upper()}, unlike the rest")
    if _first_fault(chunks(), "gb18030") is None and _is_chinese(_sample(chunks(), "gb18030")):
        return "gb18030"
    raise UsageError(f"byte {fault:,} is not UTF-8, UTF-16 or GBK text: if this is a chat export, save it as UTF-8")


def _first_fault(chunks: Iterator[bytes], encoding: str) -> int | None:
    """A character cut by the end of the file is no fault here: the JSON reader reports the cut."""
    decoder, read = codecs.getincrementaldecoder(encoding)(), 0
    for chunk in chunks:
        read += len(chunk)
        try:
            decoder.decode(chunk)
        except UnicodeDecodeError as error:
            return read - len(error.object) + error.start
    return None


def _sample(chunks: Iterator[bytes], encoding: str) -> list[str]:
    """The first characters beyond ASCII."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    sample: list[str] = []
    for chunk in chunks:
        sample += _NOT_ASCII.findall(decoder.decode(chunk))
        if len(sample) >= _SAMPLE:
            break
    return sample


def _is_mostly_utf8(chunks: Iterator[bytes]) -> bool:
    sample = _sample(chunks, "utf-8")
    return sample.count("\ufffd") * 3 <= len(sample)


def _is_chinese(sample: list[str]) -> bool:
    """Other code pages often decode as GBK too, into rare characters or into only part of the common ones."""
    leads = [code[0] for character in sample if (code := character.encode("gb2312", "ignore"))]
    common = [lead for lead in leads if lead in (0xA1, 0xA3) or 0xB0 <= lead <= 0xD7]  # punctuation and level 1
    beyond_korean_and_big5 = len(set(sample)) < 12 or any(lead > 0xC8 for lead in common)
    return len(common) * 5 >= len(sample) * 2 and beyond_korean_and_big5
