"""Tells a user's own words from the blocks that a host adds to their message."""

import re

from turnkeep.recall.envelope import envelope_length

# A host names its blocks like <system-reminder> or <environment_context>. <user_query> wraps the user's own words.
_HOST_BLOCK = re.compile(
    r"<(?!user[-_])([a-z]+(?:[-_][a-z]+)+|system|context|memory|memories|attachments?|documents?|files?)"
    r"(?: [^<>]{0,500})?>.*?</\1>",
    re.DOTALL | re.IGNORECASE,
)
_OPENING = re.compile(r"<([\w-]{1,60})[ >]")
_CLOSING = re.compile(r"</([\w-]{1,60})>")


def own_words(text: str) -> str:
    """A message without the blocks that its host put in it."""
    closed = {tag[1].lower(): tag.start() for tag in _CLOSING.finditer(text)}
    kept, done = [], 0
    for tag in _OPENING.finditer(text) if closed else ():  # only tags that close are tried, which keeps this linear
        is_closed = tag.start() >= done and closed.get(tag[1].lower(), 0) > tag.start()
        if is_closed and (block := _HOST_BLOCK.match(text, tag.start())):
            kept.append(text[done : block.start()])
            done = block.end()
    own = "\n".join([*kept, text[done:]])
    return own[envelope_length(own) :]
