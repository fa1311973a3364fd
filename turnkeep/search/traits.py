"""What a passage is like, whatever the query."""

import re

ASKS = 1
PERSONAL = 2
"""It speaks more of its speaker than of the listener, so it is likelier to tell something than to react."""

DATED = 4

_SELF = re.compile(r"\b(?:i|me|my|we|our)\b|我", re.IGNORECASE)
_LISTENER = re.compile(r"\byour?\b|[你您]", re.IGNORECASE)
_TIME = re.compile(
    r"\b(?:yesterday|today|tomorrow|tonight|ago|recently|(?:last|next|this) (?:night|week|month|year|summer|\w+day)\w*"
    r"|(?:jan|febr)uary|march|april|june|july|august|(?:septem|octo|novem|decem)ber|20\d\d|\w+ (?:week|month|year)s)\b"
    r"|[昨今明前后]天|[上下]个?[周月]|[去今明]年|\d[月号日点]|最近|刚",
    re.IGNORECASE,
)


def traits_of(text: str) -> int:
    asks = "?" in text or "？" in text
    personal = len(_SELF.findall(text)) > len(_LISTENER.findall(text))
    return ASKS * asks | PERSONAL * personal | DATED * bool(_TIME.search(text))
