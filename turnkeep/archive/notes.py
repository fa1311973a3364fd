"""Progress notes: what a summary keeps of the tool rounds that have left the window, with or without a model.

They are lines of three kinds: the user's sentences, the assistant's sentences, and tool calls with their results' ids.
An id costs more than most calls do, so older calls go without, in one list for each tool.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from turnkeep.archive.summary import CALL_LINE, CALL_LIST, USER_LABELS, SummaryLine, extracts_of, worth
from turnkeep.prompt.tokens import head
from turnkeep.recall.terms import terms
from turnkeep.text import Count, quoted, without_base64

_LONGEST_CALL = 40
_LONGEST_SENTENCE = 120
_MOST_CANDIDATES = 1000
_LEAST_NOVELTY = 1 / 3
_BETWEEN_CALLS = " · "

_ONLY_ARGUMENT = re.compile(r'^\{"\w+": ("(?:[^"\\]|\\.)*"|[^,]*)\}$')
_DIGITS = re.compile(r"\d+")
_CONCLUSION = re.compile(
    r"\b(?:found|finding|cause[sd]?|because|turns out|important|must|confirmed|decided)\b"
    r"|发现|原因|因为|重要|必须|确认|决定",
    re.IGNORECASE,
)
_IN_VAIN = re.compile(r"\b(?:nothing|(?:found|find) no|not found)\b|[没未]有?发现", re.IGNORECASE)

_T = TypeVar("_T")


class _Call(NamedTuple):
    tool: str
    arguments: str


def has_notes(summary: str) -> bool:
    return bool(CALL_LINE.search(summary))


def last_result(notes: str) -> str | None:
    """The id of the newest tool result that the notes cover."""
    return next(reversed(CALL_LINE.findall(notes)), None)


def brief_call(call: str, count: Count) -> str:
    """The start of a tool call, as one line of data."""
    return head(without_base64(quoted(call[:2000])), _LONGEST_CALL, count)


def with_progress(notes: str, said: Iterable[SummaryLine], max_tokens: int, count: Count) -> str:
    """Add messages to the notes. Of a tool's output they keep only its id."""
    lines = notes.split("\n")
    for message in said:
        if message.call:
            lines.append(f"Called {brief_call(message.call, count)} → id={message.id}")
        else:
            lines += extracts_of(message, min(_LONGEST_SENTENCE, max_tokens // 2), count)
        if len(lines) > _MOST_CANDIDATES:
            lines = _chosen(lines, max_tokens, count)
    return "\n".join(_chosen(lines, max_tokens, count))


class _Room:
    """The lines chosen so far, and the tokens that they leave."""

    def __init__(self, max_tokens: int, count: Count) -> None:
        self.chosen: set[str] = set()
        self.left = self._total = max_tokens
        self._count = count

    def take(self, ranked: Iterable[str], share: float = 1) -> None:
        """Choose the lines that fit in a share of the whole room, best first."""
        floor = max(self.left - self._total * share, 0)
        for line in ranked:
            if line not in self.chosen and self.left - (size := self._count(line) + 2) >= floor:
                self.chosen.add(line)
                self.left -= size

    def take_listed(self, calls: Sequence[_Call], share: float) -> list[str]:
        """List each tool's latest calls on one line, as far as they fit in a share of the whole room."""
        floor = max(self.left - self._total * share, 0)
        listed: dict[str, list[str]] = {}
        for tool, arguments in _in_turns(list(dict.fromkeys(reversed(calls))), lambda call: call.tool):
            size = self._count(_BETWEEN_CALLS + arguments) + (0 if tool in listed else self._count(_list(tool, [])) + 2)
            if self.left - size < floor:
                break
            listed.setdefault(tool, []).append(arguments)
            self.left -= size
        return [_list(tool, latest[::-1]) for tool, latest in listed.items()]


def _chosen(lines: Sequence[str], max_tokens: int, count: Count) -> list[str]:
    """The lines that fit, in their order. Each kind has a share of the room, and may then use what the others leave."""
    lines = [line for line in dict.fromkeys(reversed(lines)) if line][::-1]
    lists = [line for line in lines if CALL_LIST.match(line)]
    calls = _in_turns([line for line in reversed(lines) if CALL_LINE.match(line)], lambda line: _calls_in(line)[0].tool)
    users = sorted((line for line in reversed(lines) if line.startswith(USER_LABELS)), key=worth, reverse=True)
    others = {*lists, *calls, *users}
    findings, routine = _by_novelty([line for line in lines if line not in others], [*calls, *lists], users)
    room = _Room(max_tokens, count)
    for ranked, share in [(calls[:1], 1), (findings, 1 / 2), (calls, 1 / 5), (users, 1 / 4), (findings, 1)]:
        room.take(ranked, share)
    room.take(users, 1 / 4)
    if sum(count(line) + 2 for line in calls if line not in room.chosen) <= room.left / 2:
        room.take(calls)
    older = [call for line in lines if line not in room.chosen for call in _calls_in(line)]
    lists = room.take_listed(older, 1 / 2)
    room.take([*users, *routine])
    return [*lists, *(line for line in lines if line in room.chosen)]


def _calls_in(line: str) -> list[_Call]:
    if listed := CALL_LIST.match(line):
        return [_Call(listed[1], arguments) for arguments in listed[2].split(_BETWEEN_CALLS)]
    if not CALL_LINE.match(line):
        return []
    tool, _, arguments = line.removeprefix("Called ").rpartition(" → id=")[0].partition("(")
    return [_Call(tool, _ONLY_ARGUMENT.sub(r"\1", arguments.removesuffix(")")) or "{}")]


def _list(tool: str, arguments: Sequence[str]) -> str:
    return f"Earlier calls of {tool} include: {_BETWEEN_CALLS.join(arguments)}"


def _in_turns(items: Sequence[_T], kind_of: Callable[[_T], str]) -> list[_T]:
    """Let the kinds take turns, so that one question to the user outlasts a hundred file reads."""
    by_kind: dict[str, list[_T]] = {}
    for item in items:
        by_kind.setdefault(kind_of(item), []).append(item)
    return [item for turn in zip_longest(*by_kind.values()) for item in turn if item is not None]


def _by_novelty(lines: list[str], calls: list[str], users: list[str]) -> tuple[list[str], list[str]]:
    """Split the assistant's sentences into findings and routine, each best first.

    An agent narrates each step in much the same words, so a finding shows by its share of words that other lines lack.
    It may also report many findings in the same words. So a value or a conclusion makes a finding of any line, and in
    the routine each series of lines that open alike has an equal claim.
    """
    said = {line: line.partition("→ id=")[0] for line in (*lines, *calls)}
    words = {line: [*dict.fromkeys(terms(_DIGITS.sub("0", text))[1:])] for line, text in said.items()}  # no label
    uses = Counter(word for each in words.values() for word in each)
    openings = Counter("".join(words[line][:1]) for line in lines)
    numbers = Counter(number for line in lines for number in _DIGITS.findall(line))
    steps = {number for line in calls for number in _DIGITS.findall(said[line])}
    asked = {word for line in users for word in terms(line)[1:]}

    def series(line: str) -> str:
        return opening if openings[opening := "".join(words[line][:1])] > 2 else ""

    def novelty(line: str) -> float:
        rare = sum(1 / uses[word] ** 2 for word in words[line])
        share = min(rare / max(len(words[line]), 2), 1 / 2) / (2 if series(line) else 1)
        on_task = min(sum(1 / uses[word] for word in words[line] if word in asked), 1)
        has_value = any(number not in steps and numbers[number] <= 2 for number in _DIGITS.findall(line))
        signs = has_value + bool(_CONCLUSION.search(line) and not _IN_VAIN.search(line))
        return share * min(rare, 2) * (1 + on_task + signs) + signs / 2

    scores = {line: novelty(line) for line in reversed(lines)}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    findings = [line for line in ranked if scores[line] >= _LEAST_NOVELTY]
    return findings, _in_turns(ranked[len(findings) :], series)
