"""The block of metadata that a chat gateway puts before each message, which says nothing of its subject."""

import re

_LABEL = (
    r"(?:(?:conversation|chat|message|sender|session|channel) (?:info(?:rmation)?|metadata)(?: \([^()\n]{1,60}\))?"
    r"|[\w ]{1,40} \(untrusted metadata\)|(?:会话|會話|对话|對話|消息|发送者|發送者)(?:信息|資訊|元数据))"
)
_FENCED = r"```\w*\n[^`]{0,2000}```"
_OBJECT = r"\{(?:[^{}]|\{[^{}]{0,500}\}){0,2000}\}"
_FIELDS = r"(?:[^\n:：]{1,40}[:：][^\n]{1,200}\n){1,20}(?=\r?\n)"
_ENVELOPE = re.compile(
    rf"(?:\s{{0,9}}[\[#* ]{{0,4}}{_LABEL}[\]*:：]{{0,3}}\s{{1,9}}(?:{_FENCED}|{_OBJECT}|{_FIELDS}))+", re.I
)


def envelope_length(text: str) -> int:
    """How many of a text's first characters are such blocks."""
    found = _ENVELOPE.match(text)
    return found.end() if found else 0
