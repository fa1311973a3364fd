"""The text inside a file, a gzip file or a zip. Nothing is unpacked to disk."""

import codecs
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

from turnkeep.decoding import encoding_of
from turnkeep.errors import UsageError
from turnkeep.transfer.readers.jsonstream import at

MAX_BYTES = 20 * 10**9
"""Of JSON in one import, counted as it is unpacked."""

_CHUNK = 2**20
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


class Document:
    """One stream of JSON. It is read through at once, so that damage and excess show before anything is stored."""

    def __init__(self, label: str, opener: Callable[[], Any], allowance: int, encoding: str | None) -> None:
        self.label = label
        self.size = 0
        self._open: Callable[[], IO[bytes]] = opener
        self._allowance = allowance
        self._reading: IO[bytes] | None = None
        with _readable(label):
            self.encoding = encoding or encoding_of(self._chunks())
            self._check_encoding()

    @property
    def position(self) -> int:
        return self._reading.tell() if self._reading else 0

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        with self._open() as self._reading:
            yield io.TextIOWrapper(self._reading, self.encoding, errors="replace")

    def _check_encoding(self) -> None:
        """A character cut by the end of the file passes: the JSON reader reports the cut."""
        decoder, read = codecs.getincrementaldecoder(self.encoding)(), 0
        for chunk in self._chunks():
            read += len(chunk)
            try:
                decoder.decode(chunk)
            except UnicodeError as error:
                fault = read - len(error.object) + error.start if isinstance(error, UnicodeDecodeError) else 0
                cure = "save it as UTF-8, or name its encoding with --encoding"
                raise UsageError(f"byte {fault:,} is not valid {self.encoding.upper()}: {cure}") from None

    def _chunks(self) -> Iterator[bytes]:
        with self._open() as file:
            while chunk := file.read(_CHUNK):
                self.size = max(self.size, file.tell())
                if self.size > self._allowance:
                    raise UsageError(f"it holds over {MAX_BYTES:,} bytes of JSON, the limit: split it")
                yield chunk


@contextmanager
def documents_in(path: Path, encoding: str | None) -> Iterator[list[Document]]:
    """Open the JSON in a file. Its kind is told from its bytes, not from its name."""
    encoding = None if encoding is None else _checked_encoding(encoding)
    with ExitStack() as stack:
        with _readable(str(path)):
            openers = _openers(path, stack)
        documents: list[Document] = []
        allowance = MAX_BYTES
        for label, opener in openers.items():
            documents.append(Document(label, opener, allowance, encoding))
            allowance -= documents[-1].size
        yield documents


def _checked_encoding(name: str) -> str:
    try:
        return codecs.lookup(io.TextIOWrapper(io.BytesIO(), name).encoding).name
    except (LookupError, TypeError, ValueError):
        raise UsageError(f"{name!r:.40} is not an encoding: give one such as utf-8, gbk, big5 or cp1252") from None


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
