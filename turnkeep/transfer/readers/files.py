"""The text inside a file, a gzip file or a zip. Nothing is unpacked to disk."""

import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO

from turnkeep.errors import UsageError
from turnkeep.transfer.readers.encodings import encoding_of
from turnkeep.transfer.readers.jsonstream import at

MAX_BYTES = 20 * 10**9
"""Of JSON in one import, counted as it is unpacked."""

_CHUNK = 2**20
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


class Document:
    """One stream of JSON. It is read through at once, so that damage and excess show before anything is stored."""

    def __init__(self, label: str, opener: Callable[[], Any], allowance: int) -> None:
        self.label = label
        self.size = 0
        self._open: Callable[[], IO[bytes]] = opener
        self._allowance = allowance
        self._reading: IO[bytes] | None = None
        with _readable(label):
            self._encoding = encoding_of(self._chunks)

    @property
    def position(self) -> int:
        return self._reading.tell() if self._reading else 0

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        with self._open() as self._reading:
            yield io.TextIOWrapper(self._reading, self._encoding, errors="replace")

    def _chunks(self) -> Iterator[bytes]:
        with self._open() as file:
            while chunk := file.read(_CHUNK):
                self.size = max(self.size, file.tell())
                if self.size > self._allowance:
                    raise UsageError(f"it holds over {MAX_BYTES:,} bytes of JSON, the limit: split it")
                yield chunk


@contextmanager
def documents_in(path: Path) -> Iterator[list[Document]]:
    """The kind of file is told from its bytes, not from its name."""
    with ExitStack() as stack:
        with _readable(str(path)):
            openers = _openers(path, stack)
        documents: list[Document] = []
        allowance = MAX_BYTES
        for label, opener in openers.items():
            documents.append(Document(label, opener, allowance))
            allowance -= documents[-1].size
        yield documents


def _openers(path: Path, stack: ExitStack) -> dict[str, Callable[[], Any]]:
    if path.is_dir():
        raise UsageError("this is a folder: give the export's zip, or the conversations.json in it")
    if path.exists() and not path.is_file():
        raise UsageError("this is a pipe or a device, and an import reads twice: save it to a file first")
    with path.open("rb") as file:
        magic = file.read(2)
    if magic == b"\x1f\x8b":
        return {str(path): partial(gzip.open, path)}
    if magic == b"PK":
        archive = stack.enter_context(zipfile.ZipFile(path))
        return {f"{path}, {member.filename}": partial(archive.open, member) for member in _chats_in(archive)}
    return {str(path): partial(path.open, "rb")}


def _chats_in(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    names = {member: PurePosixPath(member.filename.replace("\\", "/")).name for member in members}
    chats = [member for member, name in names.items() if _CONVERSATIONS.fullmatch(name)]
    if not chats:  # a zip of the user's own making; macOS adds a hidden twin of each file
        chats = [member for member, name in names.items() if re.fullmatch(r"[^.].*\.jsonl?", name.lower())]
        if len(chats) != 1:
            raise UsageError("this zip has no conversations.json: unzip it and import the file that holds the chats")
    if any(member.flag_bits & 1 for member in chats):
        raise UsageError("this zip has a password: unzip it and import the file that holds the chats")
    return chats


@contextmanager
def _readable(label: str) -> Iterator[None]:
    with at(label):
        try:
            yield
        except _DAMAGE as error:
            raise UsageError(f"it cannot be unpacked ({error}): download it again, or unpack it yourself") from None
        except OSError as error:
            raise UsageError(f"{error.strerror or error}: check the path and its permissions") from None
