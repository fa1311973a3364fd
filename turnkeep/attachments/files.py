"""Finds the files in a message, in each provider's form, and the words that have been read from them."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from turnkeep.text import cached, quoted

WORDS = "turnkeep_files"
"""The key in `additional_kwargs` that holds the words of a message's encoded files, by each file's `key`."""

CAUSE = ":cause"
"""After a file's key there, it holds why the file gave no words."""

FILE_BLOCKS = ("file", "input_file", "document", "text-plain")
PAGE_BREAK = "\f"
"""Ends each page in a file's words."""

_LONGEST_NAME = 80
_CHARSET = re.compile(r';\s*charset="?([\w.:-]+)', re.IGNORECASE)
_key_of = cached(lambda data: hashlib.blake2b(data.encode(errors="replace"), digest_size=12).hexdigest())


class File(NamedTuple):
    name: str
    media_type: str
    data: str
    """Its bytes as base64 or as a data URL. Empty if it came as text."""
    words: str | None
    """None until it has been read."""
    charset: str = ""
    """The encoding that its sender named."""
    cause: str = ""
    """Why it gave no words, as in "is empty"."""

    @property
    def key(self) -> str:
        return _key_of(self.data)

    @property
    def is_pdf(self) -> bool:
        return self.media_type == "application/pdf"

    @property
    def has_words(self) -> bool:
        return bool(self.words and not self.words.isspace())

    @property
    def is_unusable(self) -> bool:
        """Whether it could not even be opened. A provider would refuse each request that had it."""
        return self.words == "" and (self.is_pdf or bool(self.cause))

    @property
    def mark(self) -> str:
        """What a model is shown in the place of a file that gave no words."""
        return f"[file {quoted(self.name)[:_LONGEST_NAME]} omitted: it {self.cause or 'could not be read'}]"

    @property
    def pages(self) -> list[tuple[str, str]]:
        """The label and the words of each page that has any. A file without pages is one."""
        pages, name = (self.words or "").split(PAGE_BREAK), quoted(self.name)[:_LONGEST_NAME]
        labels = (f"[file {name}, page {n}]" if pages[1:] else f"[file {name}]" for n in range(1, len(pages) + 1))
        return [(label, page) for label, page in zip(labels, pages, strict=True) if page.strip()]

    @property
    def labelled(self) -> str:
        """Its words as a model is shown them."""
        return "\n\n".join(f"{label}\n{page}" for label, page in self.pages)


def charset_in(media_type: str) -> str:
    return found[1] if (found := _CHARSET.search(media_type)) else ""


def file_in(block: Any, extras: Mapping[str, Any]) -> File | None:
    """The file that a content block holds, given its message's `additional_kwargs`. A link or an id holds none."""
    if not isinstance(block, dict) or block.get("type") not in FILE_BLOCKS:
        return None
    fields: dict[str, Any] = {}
    for part in (block.get("metadata"), block.get("extras"), block, block.get("file"), block.get("source")):
        fields |= part if isinstance(part, dict) else {}

    def first(*names: str) -> str:
        return next((value for name in names if isinstance(value := fields.get(name), str) and value), "")

    name, media_type = first("filename", "title", "name") or "attachment", first("mime_type", "media_type")
    data = first("base64", "file_data", "data") or (first("url") if first("url").startswith("data:") else "")
    is_encoded = fields["type"] == "base64" or any(fields.get(key) == "" for key in ("base64", "file_data"))
    is_empty = is_encoded and not first("url", "file_url", "file_id")
    if fields["type"] == "text" or first("text") or not (data or is_empty):
        is_text = any(isinstance(fields.get(key), str) for key in ("text", "data"))
        return File(name, "text/plain", "", first("text", "data")) if is_text else None
    if data.startswith("data:"):
        media_type = data[5:200].partition(",")[0]
    if not media_type:  # OpenAI's `file` is a PDF unless it says otherwise
        media_type = "text/plain" if block["type"] == "text-plain" else "application/pdf"
    known, key = extras[WORDS] if isinstance(extras.get(WORDS), dict) else {}, _key_of(data)
    words = known[key] if isinstance(known.get(key), str) else None
    charset = charset_in(media_type) or first("charset")
    return File(name, media_type.partition(";")[0].lower(), data, words, charset, str(known.get(key + CAUSE, "")))


def files_in(content: Any, extras: Mapping[str, Any]) -> Iterator[File]:
    blocks = content if isinstance(content, list) else ()
    return (file for block in blocks if (file := file_in(block, extras)))


def without_bytes(content: Any, extras: Mapping[str, Any], goes: Callable[[File], bool]) -> dict[str, Any]:
    """The changes to a message's fields that put a file's words in the place of its bytes, for each that `goes`."""
    gone = {file.key for file in files_in(content, extras) if file.data and goes(file)}
    if not gone:
        return {}

    def left_of(block: Any) -> Any:
        if not (file := file_in(block, extras)) or file.key not in gone:
            return block
        return {"type": "text-plain", "mime_type": "text/plain", "title": file.name, "text": file.words or " "}

    changes: dict[str, Any] = {"content": [left_of(block) for block in content]}
    if isinstance(known := extras.get(WORDS), dict):
        changes["additional_kwargs"] = {**extras, WORDS: {key: known[key] for key in known if key not in gone}}
    return changes


class Page(NamedTuple):
    """Where a page's words lie in a `FullText`."""

    label: str
    start: int
    stop: int


class FullText(NamedTuple):
    """A message's own text, followed by its files' words. Passages and `read_message` count their offsets in it."""

    text: str
    pages: list[Page]

    @classmethod
    def of(cls, own: str, content: Any, extras: Mapping[str, Any]) -> "FullText":
        parts, pages, end = [own], [], len(own)
        for label, words in (page for file in files_in(content, extras) for page in file.pages):
            parts.append(f"\n\n{label}\n{words}")
            end += len(parts[-1])
            pages.append(Page(label, end - len(words), end))
        return cls("".join(parts), pages)

    def passage(self, start: int, stop: int) -> str:
        """A part of the text, after its file's name and page if it is from one."""
        label = next((f"{page.label} " for page in self.pages if page.start <= start < page.stop), "")
        return label + self.text[start:stop]
