"""Progress notes: what a summary keeps of the tool rounds that have left the window, with or without a model.

They are lines of three kinds: the user's sentences, the assistant's sentences, and tool calls with their results' ids.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from turnkeep.archive.summary import CALL_LINE, USER_LABELS, SummaryLine, extracts_of, worth
from turnkeep.prompt.tokens import head
from turnkeep.recall.terms import terms
from turnkeep.text import Count, quoted, without_base64

_LONGEST_CALL = 40
_LONGEST_SENTENCE = 120
_MOST_CANDIDATES = 1000

_DIGITS = re.compile(r"\d+")
_CONCLUSION = re.compile(
    r"\b(?:found|finding|cause[sd]?|because|turns out|important|must|confirmed|decided)\b"
    r"|发现|原因|因为|重要|必须|确认|决定",
    re.IGNORECASE,
)
_INTENTION = re.compile(r"\b(?:let me|let's|i'll|i will|going to)\b|接下来|下一步|让我|我[来先再]", re.IGNORECASE)


def has_notes(summary: str) -> bool:
    return bool(CALL_LINE.search(summary))


def last_result(notes: str) -> str | None:
    """The id of the newest tool result that the notes cover."""
    return next(reversed(CALL_LINE.findall(notes)), None)


def with_progress(notes: str, said: Iterable[SummaryLine], max_tokens: int, count: Count) -> str:
    """Add messages to the notes. Of a tool's output they keep only its id."""
    lines = notes.split("\n")
    for message in said:
        if message.call:
            call = head(without_base64(quoted(message.call[:2000])), _LONGEST_CALL, count)
            lines.append(f"Called {call} → id={message.id}")
        else:
            lines += extracts_of(message, min(_LONGEST_SENTENCE, max_tokens // 2), count)
        if len(lines) > _MOST_CANDIDATES:
            lines = _chosen(lines, max_tokens, count)
    return "\n".join(_chosen(lines, max_tokens, count))


def _chosen(lines: Sequence[str], max_tokens: int, count: Count) -> list[str]:
    """The lines that fit, in their order. Each kind has a share of the room, and may then use what the others leave."""
    lines = [line for line in dict.fromkeys(reversed(lines)) if line][::-1]
    calls = [line for line in reversed(lines) if CALL_LINE.match(line)]
    users = sorted((line for line in reversed(lines) if line.startswith(USER_LABELS)), key=worth, reverse=True)
    others = {*calls, *users}
    findings, routine = _by_novelty([line for line in lines if line not in others], calls)
    shares = [(calls[:1], 1), (findings, 1 / 2), (calls, 1 / 4), (users, 1 / 4), (findings, 1), (calls, 1 / 4)]
    chosen: set[str] = set()
    room = max_tokens
    for ranked, share in [*shares, (users, 1), (routine, 1), (calls, 1)]:
        left = min(room, max_tokens * share)
        for line in ranked:
            if line not in chosen and (size := count(line) + 2) <= left:
                chosen.add(line)
                left, room = left - size, room - size
    return [line for line in lines if line in chosen]


def _by_novelty(lines: list[str], calls: list[str]) -> tuple[list[str], list[str]]:
    """Split the assistant's sentences into findings and routine, each best first.

    An agent narrates each step in much the same words, so a finding shows by the words that no other line has.
    """
    words = {line: terms(_DIGITS.sub("0", line.partition("→ id=")[0])) for line in (*lines, *calls)}
    uses = Counter(word for line_words in words.values() for word in set(line_words))
    openings = Counter(tuple(words[line][:2]) for line in lines)  # the speaker's label and the first word
    novelty = {}
    for line in lines:
        rare = min(sum(1 / uses[word] ** 2 for word in set(words[line][1:])), 12)
        is_narration = openings[tuple(words[line][:2])] > 2 or _INTENTION.search(line)
        novelty[line] = (4 * rare + 1 if _CONCLUSION.search(line) else rare) / (4 if is_narration else 1)
    ranked = sorted(lines, key=novelty.__getitem__)[::-1]
    return [line for line in ranked if novelty[line] >= 1 / 4], [line for line in ranked if novelty[line] < 1 / 4]
