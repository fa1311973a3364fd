"""Opens the JSON inside a file, a gzip file or a zip, which may hold more zips."""

import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import tempfile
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

NOT_JSON = "this is HTML or XML: export the chats as JSON"

_SQLITE = b"SQLite format 3\0"
_CHUNK = 2**20
_CONVERSATIONS = re.compile(r"conversations(-\d+)?\.json", re.IGNORECASE)
_ACTIVITY = re.compile(r"My ?Activity\.json", re.IGNORECASE)
_INNER_ZIP = re.compile(r"conversations.*\.zip", re.IGNORECASE)
_ANY_JSON = re.compile(r"[^.].*\.jsonl?", re.IGNORECASE)  # macOS adds a hidden twin of each file
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".zip")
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
    with ExitStack() as stack:
        with _readable(str(path)):
            openers = _openers(path, stack)
        documents: list[Document] = []
        allowance = MAX_BYTES
        for label, opener in openers.items():
            documents.append(Document(label, opener, allowance, encoding))
            allowance -= documents[-1].size
        yield documents


def files_in(folder: Path, leave_out: Callable[[Path, str], None]) -> list[tuple[Path, int]]:
    """The files under a folder that may hold chats, with their sizes. The oldest is first, as a later one may go on."""

    def unreadable(error: OSError) -> None:
        leave_out(Path(error.filename), error.strerror or "it cannot be read")

    found = []
    for parent, folders, names in os.walk(folder, onerror=unreadable):
        for name in sorted([*folders, *names]):
            path = Path(parent, name)
            if reason := _why_left_out(path):
                leave_out(path, reason)
            elif path.is_file():
                status = path.stat()
                found.append((status.st_mtime, path, status.st_size))
        folders[:] = sorted(name for name in folders if not _why_left_out(Path(parent, name)))
    return [(path, size) for _, path, size in sorted(found)]


def _why_left_out(path: Path) -> str:
    if path.name.startswith("."):
        return "it is hidden"
    if os.path.isdir(path):
        if path.is_symlink():
            return "it is a link to a folder"
        return "it holds sub-agents' transcripts" if path.name == "subagents" else ""
    if not os.path.isfile(path):
        return "it is not a file that can be read"
    if path.suffix.lower() == ".html":
        return NOT_JSON
    return "" if path.suffix.lower() in _SUFFIXES else "it is not named as JSON, a zip or a gzip file"


def is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with _readable(str(path)), path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def checked_encoding(name: str | None) -> str | None:
    try:
        return None if name is None else codecs.lookup(io.TextIOWrapper(io.BytesIO(), name).encoding).name
    except (LookupError, TypeError, ValueError):
        raise UsageError(f"{name!r:.40} is not an encoding: give one such as utf-8, gbk, big5 or cp1252") from None


def _openers(path: Path, stack: ExitStack) -> dict[str, Callable[[], Any]]:
    if path.exists() and not path.is_file():
        raise UsageError("this is a pipe or a device, and an import reads twice: save it to a file first")
    with path.open("rb") as file:
        magic = file.read(len(_SQLITE))
    if magic == _SQLITE:
        raise UsageError("this is a SQLite database: give a saver's to `turnkeep import`, or use import_checkpoints")
    if magic.startswith(b"\x1f\x8b"):
        return {str(path): partial(gzip.open, path)}
    if magic.startswith(b"PK"):
        return _zipped(stack.enter_context(zipfile.ZipFile(path)), str(path), stack)
    return {str(path): partial(path.open, "rb")}


def _zipped(outer: zipfile.ZipFile, label: str, stack: ExitStack) -> dict[str, Callable[[], Any]]:
    archives = {label: outer}
    inner = _members(outer, _INNER_ZIP)
    if sum(member.file_size for member in inner) > MAX_BYTES:
        raise UsageError(f"the zips inside it hold over {MAX_BYTES:,} bytes, the limit: unzip it and import each")
    for member in inner:  # unpacked, since each seek within a zipped file reads it again from its start
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with outer.open(member) as packed:
            shutil.copyfileobj(packed, copy)
        archives[f"{label}, {member.filename}"] = stack.enter_context(zipfile.ZipFile(copy))
    chats = [(name, each, member) for name, each in archives.items() for member in _members(each, _CONVERSATIONS)]
    chats += [(label, outer, member) for member in _members(outer, _ACTIVITY) if "gemini" in member.filename.lower()]
    if not chats:  # a zip of the user's own making
        chats = [(label, outer, member) for member in _members(outer, _ANY_JSON)]
        if len(chats) != 1:
            raise UsageError("this zip has no conversations.json: unzip it and import the file that holds the chats")
    return {f"{name}, {member.filename}": partial(archive.open, member) for name, archive, member in chats}


def _members(archive: zipfile.ZipFile, name: re.Pattern[str]) -> list[zipfile.ZipInfo]:
    members = sorted(archive.infolist(), key=lambda member: member.filename)
    named = [member for member in members if name.fullmatch(PurePosixPath(member.filename.replace("\\", "/")).name)]
    if any(member.flag_bits & 1 for member in named):
        raise UsageError("this zip has a password: unzip it and import the file that holds the chats")
    return named


@contextmanager
def _readable(label: str) -> Iterator[None]:
    with at(label):
        try:
            yield
        except _DAMAGE as error:
            raise UsageError(f"it cannot be unpacked ({error}): download it again, or unpack it yourself") from None
        except OSError as error:
            raise UsageError(f"{error.strerror or error}: check the path and its permissions") from None
