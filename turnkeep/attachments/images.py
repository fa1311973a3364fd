"""Measures an image by its header."""

import struct
from base64 import b64decode
from typing import Any

from turnkeep.text import cached

_HEADER_CHARACTERS = 400_000  # a photo's metadata comes before its size
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)


def size_of_image(block: dict[str, Any]) -> tuple[int, int] | None:
    """The width and height of the PNG or JPEG in a content block. None for a link, or for another format."""
    parts = [part for part in (block, block.get("source"), block.get("image_url")) if isinstance(part, dict)]
    values = (part.get(name) for part in parts for name in ("base64", "data", "url", "image_url"))
    return _measured(next((value for value in values if isinstance(value, str)), "")) or None


@cached
def _measured(data: str) -> tuple[int, int] | tuple[()]:
    try:
        header = b64decode(data.rpartition(",")[2][:_HEADER_CHARACTERS])
        if header.startswith(b"\x89PNG"):
            return struct.unpack_from(">II", header, 16)
        at = 2
        while header.startswith(b"\xff\xd8"):
            marker, length, height, width = struct.unpack_from(">xBHxHH", header, at)
            if marker in _JPEG_FRAMES:
                return width, height
            at += 2 + length
    except (ValueError, struct.error):
        pass
    return ()
