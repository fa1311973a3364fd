"""Keeping API keys from other servers, and out of text and exceptions, which LangGraph checkpoints."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from turnkeep.settings import environment_names
from turnkeep.text import map_strings

HIDDEN = "[hidden]"
NO_KEY = "no-key"
"""Sent to a server that needs no key, since the OpenAI SDK insists on one."""

_PLACEHOLDERS = {NO_KEY, "ollama", "empty", "none"}
_KEY_SHAPES = re.compile(
    r"""
      \b (?: sk- | (?:sk|gsk|hf|lsv2)_(?=\w{20}) | AIza ) [\w*-]{4,}
    | (?<= Bearer[ ] ) [\w.~+/=*-]{8,}
    | (?<= :// ) [^\s/@:]* : [^\s/@]+ (?= @ )
    | (?: (?<= [?&]key= ) | (?<= api[_-]key= ) | (?<= password= ) ) [^\s&'"]+
    | (?<= key[ ]provided:[ ] ) [^\s'"]* [^\s'".]
    """,
    re.VERBOSE | re.ASCII,
)
_keys_in_use: set[str] = set()


def overriding_headers(url: str | None, key: str) -> dict[str, Any]:
    """Headers that cancel those the OpenAI SDK takes from the environment, for a server that it does not name."""
    if url is None or environment_names(url):
        return {}
    from openai import omit

    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = [
        "OpenAI-Organization",
        "OpenAI-Project",
        *(line.partition(":")[0].strip() for line in lines if ":" in line),
    ]
    return {**{name: omit for name in names if name.lower() != "authorization"}, "Authorization": f"Bearer {key}"}


def keep_secret(key: str | None) -> None:
    """Have `without_secrets` hide this key from now on, whatever its shape."""
    if key:
        _keys_in_use.add(key.strip())


def without_secrets(text: str) -> str:
    """Hide the keys in use, those in the environment, and anything shaped like a key or a URL's password."""
    keys = _keys_in_use | {value.strip() for name, value in os.environ.items() if name.endswith("_API_KEY")}
    for key in sorted(keys, key=len, reverse=True):
        if len(key) >= 8:
            for spelling in (key, repr(key)[1:-1], json.dumps(key)[1:-1], quote(key, safe="", errors="replace")):
                text = text.replace(spelling, HIDDEN)
        elif len(key) >= 3 and key.lower() not in _PLACEHOLDERS:  # a short key may be part of an ordinary word
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", HIDDEN, text, flags=re.ASCII)
    return _KEY_SHAPES.sub(HIDDEN, text)


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, and each one that it was raised from or while handling."""
    chain = [error]
    for link in chain:
        yield link
        chain.extend(cause for cause in (link.__cause__, link.__context__) if cause is not None and cause not in chain)


def scrub(error: BaseException) -> None:
    """Take keys out of an exception and its causes, in place, so that callers can still catch it by its type."""
    for link in causes(error):
        link.args = map_strings(link.args, without_secrets)
        vars(link).update({name: _scrubbed(value) for name, value in vars(link).items()})


def _scrubbed(value: Any) -> Any:
    kind = type(value)
    if not kind.__module__.startswith("httpx"):
        return map_strings(value, without_secrets)
    if kind.__name__ == "Request":
        return kind(value.method, value.url.copy_with(userinfo=b"", query=None))
    if kind.__name__ == "Response":
        try:
            body, request = without_secrets(value.text), _scrubbed(value.request)
        except RuntimeError:  # a stream that was never read
            body, request = "", None
        headers = {name: without_secrets(text).encode() for name, text in value.headers.items()}
        for stale in ("content-encoding", "content-length"):
            headers.pop(stale, None)
        return kind(value.status_code, headers=headers, text=body, request=request)
    return value
