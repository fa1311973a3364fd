"""Reads the words of the files that a user attaches. It can take seconds, so call it outside a transaction."""

import io
import logging
import time
from base64 import b64decode

from langchain_core.messages import BaseMessage

from turnkeep.attachments.files import CAUSE, PAGE_BREAK, WORDS, File, files_in
from turnkeep.decoding import encoding_of
from turnkeep.limits import MAX_PDF_PAGES, MAX_PDF_SECONDS, MAX_TEXT_CHARACTERS
from turnkeep.text import storable

log = logging.getLogger("turnkeep")

_TEXT_TYPES = ("application/json", "application/xml", "application/yaml", "application/x-yaml")
_SELF_EVIDENT = ("utf-8", "utf-16", "utf-32")  # the last two begin with a byte order mark


def has_unread_files(message: BaseMessage) -> bool:
    return not isinstance(message.content, str) and bool(_unread(message))


def with_files_read(message: BaseMessage) -> BaseMessage:
    """A message that carries its files' words. Where some cannot be read, a warning says why."""
    if not (unread := _unread(message)):
        return message
    files = [file for file in files_in(message.content, message.additional_kwargs) if file.data or file.cause]
    known = {file.key: file.words for file in files} | {file.key + CAUSE: file.cause for file in files if file.cause}
    for file in unread:
        words, problem = _read_pdf(file) if file.is_pdf else _read_text(file)
        if len(words) > MAX_TEXT_CHARACTERS:
            problem = f"has over {MAX_TEXT_CHARACTERS:,} characters, and the rest is not read: split it"
        if problem:
            log.warning("the attached file %.80r %s. Its message is kept", file.name, problem)
            if not words.strip():
                known[file.key + CAUSE] = problem.partition(": ")[0]  # the cure is for the developer
        known[file.key] = storable(words[:MAX_TEXT_CHARACTERS])
    return message.model_copy(update={"additional_kwargs": {**message.additional_kwargs, WORDS: known}})


def _unread(message: BaseMessage) -> list[File]:
    files = files_in(message.content, message.additional_kwargs) if message.type == "human" else ()
    return [
        file
        for file in files
        if file.words is None and (file.is_pdf or file.media_type.startswith(("text/", *_TEXT_TYPES)))
    ]


def _bytes_of(file: File) -> bytes:
    return b64decode(file.data.rpartition(",")[2])


def _read_text(file: File) -> tuple[str, str]:
    """A text file's words, and what went wrong."""
    cure = "save it as UTF-8, or name its encoding in its media type, as in text/plain;charset=gbk"
    try:
        data = _bytes_of(file)
    except ValueError:
        return "", "is not valid base64, so it is not read: encode it again"
    encoding = file.charset or encoding_of([data])
    try:
        words = data.decode(encoding).removeprefix("\ufeff")
    except (LookupError, ValueError):
        return "", f"is not text in {encoding:.40}, so it is not read: {cure}"
    is_guess = not file.charset and encoding not in _SELF_EVIDENT
    return words, f"is read as {encoding}, which is a guess: {cure}" if is_guess else ""


def _read_pdf(file: File) -> tuple[str, str]:
    """A PDF's words, as far as they could be read, and what went wrong."""
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError

    pages: list[str] = []
    deadline, characters, problem = time.monotonic() + MAX_PDF_SECONDS, 0, ""
    try:
        if not (data := _bytes_of(file)):
            return "", "is empty: attach it again"
        reader = PdfReader(io.BytesIO(data))
        if (total := len(reader.pages)) > MAX_PDF_PAGES:
            return PAGE_BREAK * total, f"has {total:,} pages and the limit is {MAX_PDF_PAGES:,}: split it"
        pages = [""] * total
        for number, page in enumerate(reader.pages):
            if time.monotonic() > deadline:
                problem = f"took over {MAX_PDF_SECONDS} seconds, and is read up to page {number}: split it"
            if problem or characters > MAX_TEXT_CHARACTERS:
                break
            pages[number] = page.extract_text().replace(PAGE_BREAK, "\n").strip()
            characters += len(pages[number])
    except (FileNotDecryptedError, DependencyError):
        problem = "is encrypted, so it is not read: attach a copy with no password or restrictions"
    except Exception as error:  # pypdf raises errors of any kind on a damaged file
        extent = "only the pages before the damage are read" if characters else "none of it is read"
        problem = (
            f"is damaged{'' if pages else ' or is not a PDF'}, so {extent}: save it again ({type(error).__name__})"
        )
    if not (problem or characters):
        problem = "has no text, and may be a scan: run OCR on it to have its words recalled"
    return "".join(page + PAGE_BREAK for page in pages), problem
