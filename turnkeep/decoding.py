"""Names the encoding that a file was saved in."""

import codecs
import re
from collections.abc import Iterable

_USUAL = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "gb18030", "cp1252"]
_OTHERS = ["big5", "cp932", "cp949", "cp1251"]
_ENOUGH_FOR_OTHERS = 80  # characters beyond ASCII; with fewer, GBK is often taken for Big5 or Korean
_SAMPLE_BYTES = 2**16
_ASCII_RUN = re.compile(rb"([\x01-\x7f]{8})[\x01-\x7f]{12,}")


def encoding_of(chunks: Iterable[bytes]) -> str:
    """The likeliest encoding of a file. UTF-8 if none fits, so that decoding shows where it goes wrong."""
    sample = _sample(chunks)
    # Decoded as unfinished, since a file that is being written may end within a character.
    unusual = re.sub("[\x01-\x7f]", "", codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample))
    # UTF-8 is not put to a guess, which a stray byte or odd symbols would turn into Chinese.
    if len(re.findall("[\0\udc80-\udcff]", unusual)) * 3 <= len(unusual):
        return "utf-8"
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_USUAL if len(unusual) < _ENOUGH_FOR_OTHERS else _USUAL + _OTHERS).best()
    return codecs.lookup(best.encoding).name if best else "utf-8"


def _sample(chunks: Iterable[bytes]) -> bytes:
    """The start of a file without its long runs of ASCII, which tell nothing. Cuts keep UTF-16 and UTF-32 aligned."""
    sample = b""
    for chunk in chunks:
        sample += _ASCII_RUN.sub(lambda run: run[1] + run[0][-8 - len(run[0]) % 4 :], chunk)
        if len(sample) > _SAMPLE_BYTES:
            between_characters = (at for at in range(_SAMPLE_BYTES, len(sample), 4) if sample[at - 4 : at].isascii())
            return sample[: next(between_characters, None)]
    return sample
