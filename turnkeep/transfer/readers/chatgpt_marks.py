"""Turns the marks in ChatGPT's text, which its own page draws as names, links and pictures, into Markdown.

A mark is U+E200, a kind, arguments that each follow U+E202, and U+E201. Older citations look like 【4†source】
or name an `oaicite`. A drafted email or document stands between the lines `:::writing{…}` and `:::`.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from turnkeep.transfer.readers.conversation import ATTACHMENT, Skipped

_MARK = re.compile("\ue200([a-zA-Z_]+)(?:\ue202([^\ue200\ue201]*))?\ue201")
_MARK_OR_REMNANT = re.compile(
    rf"{_MARK.pattern}|【[^【】†\n]{{1,40}}†[^【】\n]{{0,300}}】"
    r"|(?:&#8203;)?(?:::?contentReference\[oaicite:\d+\]\{index=\d+\}|``【oaicite:\d+】``)(?:&#8203;)?"
    "|(?:\ue200[a-z_]+(?=\ue202))|\ue202turn[0-9]+[a-z]+[0-9]+|[\ue200-\ue206]"
)
_DRAFT = re.compile(r"^:::writing(\{[^\n]*)\n(.*?)(?:\n::: *$|\Z)", re.DOTALL | re.MULTILINE)
_DRAFT_TITLE = re.compile(r'\b(?:subject|title)="([^"]+)"')
_NOT_A_LABEL = re.compile(r"turn\d+[a-z]|[\[{]")  # points into tool output, or describes a picture or a widget
_WEB = ("http://", "https://")


def without_marks(text: str, metadata: dict[str, Any], skipped: Skipped, *, is_reply: bool) -> str:
    """In a user's own words only whole marks are changed: a lone one may be a font's symbol."""
    sources = _sources(text, metadata)

    def shown(mark: re.Match[str]) -> str:
        kind, arguments = mark[1] or "cite", (mark[2] or "").split("\ue202")
        cited = list(dict.fromkeys(_cited(sources.get(mark[0], {}))))
        if kind.endswith("entity") or kind == "product":
            return _entity_name(arguments[0])
        if kind == "genui" and (formula := _formula(arguments[0])):
            return formula
        label = "" if kind.endswith("cite") or _NOT_A_LABEL.match(arguments[0]) else arguments[0]
        urls = [url for url in (*arguments, *(url for _, url in cited)) if url.startswith(_WEB)]
        if label and urls and kind != "navlist":
            return _link(label, urls[0])
        if not (label or cited or kind.endswith("cite")):
            skipped[ATTACHMENT] += 1
        space = " " if label or mark.string[mark.start() - 1 : mark.start()].strip() else ""
        return label + (f"{space}({', '.join(_link(*source) for source in cited)})" if cited else "")

    return _DRAFT.sub(_draft, _MARK_OR_REMNANT.sub(shown, text)) if is_reply else _MARK.sub(shown, text)


def _draft(block: re.Match[str]) -> str:
    title = _DRAFT_TITLE.search(block[1])
    return f"**{title[1]}**\n\n{block[2]}" if title else block[2]


def _formula(widget: str) -> str:
    """The LaTeX in `{"math_block_widget…": {"content": "E=mc^2"}}`. Other widgets have no text."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for name, settings in json.loads(widget, strict=False).items():
            if name.startswith("math_block"):
                return f"$${settings['content']}$$"
    return ""


def _sources(text: str, metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """What the export says about each mark, by the mark's text."""
    sources = {}
    for citation in _objects(metadata.get("citations")):
        start, end, source = citation.get("start_ix"), citation.get("end_ix"), citation.get("metadata")
        if isinstance(start, int) and isinstance(end, int) and isinstance(source, dict):
            sources[text[start:end]] = source
    return sources | {str(each.get("matched_text")): each for each in _objects(metadata.get("content_references"))}


def _cited(reference: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The title and address of each page or file that a reference names. A file has no address."""
    lists = (reference.get("items"), reference.get("products"), [reference.get("item")])
    for source in [each for given in lists for each in _objects(given)] or [reference]:
        url = str(source.get("url")) if str(source.get("url")).startswith(_WEB) else ""
        if title := source.get("title") or source.get("name") or source.get("attribution") or url:
            yield " ".join(str(title).split()), url


def _entity_name(argument: str) -> str:
    """The second item of `["place", "Tokyo Skytree", "Tokyo"]`."""
    if not argument.startswith(("[", "{")):
        return argument
    with suppress(ValueError, LookupError):
        return str(json.loads(argument, strict=False)[1])
    return ""


def _link(title: str, url: str) -> str:
    label = re.sub(r"[\\\[\]]", r"\\\g<0>", title)
    return f"[{label}]({quote(url, safe='%/:?#[]@!$&*+,;=', errors='replace')})" if url else title


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
