"""Gemini's `MyActivity.json` from Google Takeout: a question and its reply in each entry, newest first."""

import re
from collections import Counter
from html.parser import HTMLParser
from typing import Any

from turnkeep.transfer.readers.conversation import (
    ATTACHMENT,
    HOSTS,
    Conversation,
    Skipped,
    as_array,
    as_object,
    text_in,
    unknown,
)
from turnkeep.transfer.readers.records import Entries, Entry
from turnkeep.transfer.readers.times import iso, seconds_of
from turnkeep.transfer.readers.tree import Node, Said, read_tree

_GEMINI = re.compile("gemini|bard", re.IGNORECASE)
_CHAT = re.compile(r"gemini\.google\.com/(?:u/\d+/)?(?:app|gem/[\w-]+)/([\w-]{1,100})")
_ASKED = re.compile(r"\s*(?:Prompted|Live Prompt|Asked|Said)(?:\s+|$)")
_ASKED_IN_ANY_LANGUAGE = re.compile(r"[^:：\n]{1,20}(?::\s|：)\s*")
_ASKED_IN_CHINESE = re.compile(r"已\w{2}\s+")
_BREAKS = dict.fromkeys(["p", "pre", "blockquote", "table", "ul", "ol", "hr", *(f"h{n}" for n in range(1, 7))], "\n\n")
_BREAKS |= {"br": "\n", "div": "\n", "tr": "\n", "li": "\n- ", "td": " | ", "th": " | "}


def is_message(record: dict[str, Any]) -> bool:
    return {"header", "title", "time"} <= record.keys()


def chat_of(record: dict[str, Any]) -> str | None:
    """The chat that an entry links to. Those with no link are gathered by their day."""
    if not _is_gemini(record):
        return None
    link = _CHAT.search(str([record.get("details"), record.get("titleurl")]))
    return f"gemini-{link[1] if link else str(iso(seconds_of(record['time'])))[:10]}"


def read(record: dict[str, Any], entries: Entries, skipped: Skipped) -> Conversation:
    times = [seconds_of(entry.value["time"]) or 0 for entry in entries]
    oldest_first = sorted(range(len(entries)), key=lambda position: (times[position], -position))
    entries = entries.spool.keep(entries[position] for position in oldest_first)
    return read_tree("gemini", record["id"], entries, _node, _said, skipped)


def _is_gemini(raw: dict[str, Any]) -> bool:
    return bool(_GEMINI.search(str([raw["header"], raw.get("products")])))


def _node(entry: Entry) -> Node:
    return Node(iso(written := seconds_of(entry.value["time"])), None, written)


def _said(raw: dict[str, Any]) -> list[Said] | str:
    if not _is_gemini(raw):
        return unknown("product", str(raw["header"]))
    title, items = text_in(raw["title"]) or "", as_array(raw.get("safehtmlitem") or [], "its safeHtmlItem")
    label = _ASKED.match(title)
    if not label and (not items or title.startswith(("Created ", "Used "))):  # feedback, a canvas and the like
        return HOSTS
    label = label or _ASKED_IN_CHINESE.match(title)
    if not label and raw["header"] != "Gemini Apps":
        label = _ASKED_IN_ANY_LANGUAGE.match(title)
    files = Counter({ATTACHMENT: len(as_array(raw.get("attachedfiles") or [], "its attachedFiles"))})
    pages = (text_in(as_object(item, "a reply").get("html", {"type": "text"})) or "" for item in items)
    replies = [Said("assistant", _PlainText.of("<p>".join(pages)))] if items else []
    return [Said("user", title[label.end() if label else 0 :], files), *replies]


class _PlainText(HTMLParser):
    """A reply's words, with its paragraphs, lists and table rows on lines of their own."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []
        self._break = ""
        self._open: Counter[str] = Counter()

    @classmethod
    def of(cls, html: str) -> str:
        parser = cls()
        parser.feed(html)
        parser.close()
        return "".join(parser._pieces).strip()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._open[tag] += 1
        if tag == "li":
            self._break = self._break.removesuffix("- ") + "- " if "\n" in self._break else _BREAKS[tag]
        elif not self._break.endswith("- "):
            self._break = max(self._break, _BREAKS.get(tag, ""), key=lambda mark: (mark.count("\n"), len(mark)))

    def handle_endtag(self, tag: str) -> None:
        self._open[tag] = max(self._open[tag] - 1, 0)
        if _BREAKS.get(tag) == "\n\n":
            self._break = "\n\n"

    def handle_data(self, data: str) -> None:
        if self._open["script"] or self._open["style"] or (self._break and data.isspace()):
            return
        text = data if self._open["pre"] else re.sub(r"[ \t\r\n]+", " ", data)
        self._pieces += [self._break, text.lstrip(" ") if self._break and not self._open["pre"] else text]
        self._break = ""
