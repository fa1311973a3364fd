"""The one walk through a chat's edits and regenerations. Each entry becomes a message, or is counted with a reason."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from turnkeep.limits import checked_id
from turnkeep.messages import CREATED_AT, checked_message
from turnkeep.transfer.readers.conversation import EMPTY, OTHER_BRANCH, Conversation, Skipped, unknown
from turnkeep.transfer.readers.jsonstream import at
from turnkeep.transfer.readers.records import Entries, Entry
from turnkeep.transfer.readers.spool import Spool
from turnkeep.transfer.readers.times import iso

START = ""
"""The id of a `Log`'s root, which no message has."""


class Node(NamedTuple):
    """An entry's id, its parent's, and its time."""

    id: str | None
    parent: str | None
    written: float | None


class Said(NamedTuple):
    role: str
    text: str
    cut: Mapping[str, int] = {}
    """The parts that were left out of it, by reason."""


NodeOf = Callable[[Entry], Node]
SaidIn = Callable[[Any], Said | str | None]
"""Gives an entry's words, or the reason to skip it, or None if it only joins others."""


def read_tree(
    form: str,
    name: str | None,
    entries: Entries,
    node_of: NodeOf,
    said_in: SaidIn,
    skipped: Skipped,
    *,
    leaf: str | None = None,
    started: float | None = None,
    title: str = "",
) -> Conversation:
    """Read the branch that ends at `leaf`, or else the newest. Entries that name no parents are read in order."""
    nodes = []
    for entry in entries:
        with at(entry.place):
            nodes.append(node_of(entry))
    branch, trimmed = _branch(nodes, leaf), Counter[str]()
    skipped[OTHER_BRANCH] += len(nodes) - len(branch)

    def messages() -> Iterator[BaseMessage]:
        for position in branch:
            with at((entry := entries[position]).place):
                said = said_in(entry.value)
                if isinstance(said, Said) and not why_skipped(said):
                    trimmed.update(said.cut)
                    yield _message(said, nodes[position])
                elif said is not None:
                    skipped[why_skipped(said)] += 1

    return Conversation(form, name, started, messages(), title, (node.id for node in nodes), trimmed=trimmed)


class Log:
    """Builds the tree of a transcript, a record at a time. Only words are set aside: most of its bytes are not."""

    def __init__(self, spool: Spool, skipped: Skipped) -> None:
        self._entries: Entries = spool.keep([Entry("", (Node(START, None, None), None))])
        self._skipped = skipped
        self.last: str | None = START
        """The id of the message that the next one follows. Set it to rewind."""

    def add(self, place: str, message_id: str | None, written: float | None, said: Said | str) -> bool:
        """Keep a message, or count why there is none. Returns whether it was kept."""
        if reason := why_skipped(said):
            self._skipped[reason] += 1
            return False
        self._entries.append(Entry(place, (Node(message_id, self.last, written), said)))
        self.last = message_id
        return True

    def conversation(self, form: str, name: str | None, title: str = "") -> Conversation:
        return read_tree(
            form,
            name,
            self._entries,
            lambda entry: entry.value[0],
            lambda kept: kept[1],
            self._skipped,
            leaf=self.last,
            title=title,
        )


def why_skipped(said: Said | str) -> str:
    """The reason not to store something, if there is one."""
    if isinstance(said, str):
        return said
    if said.role not in ("user", "assistant", "system"):
        return unknown("role", said.role)
    return "" if said.text.strip() else next((reason for reason, count in said.cut.items() if count), EMPTY)


def branch_to(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """The ids from the root of a tree of messages to a leaf. A missing parent or a loop ends the climb."""
    branch: dict[str, None] = {}
    while leaf is not None and leaf in parents and leaf not in branch:
        branch[leaf] = None
        leaf = parents[leaf]
    return list(reversed(branch))


def _branch(nodes: list[Node], leaf: str | None) -> Sequence[int]:
    positions = {node.id: position for position, node in enumerate(nodes) if node.id is not None}
    parents = {key: nodes[position].parent for key, position in positions.items()}
    if any(node.id is None for node in nodes) or not any(parent in parents for parent in parents.values()):
        return range(len(nodes))
    if leaf not in parents:
        leaves = parents.keys() - parents.values()
        newest_first = (key for key in reversed(parents) if key in leaves)
        leaf = max(newest_first, key=lambda key: nodes[positions[key]].written or 0, default=None)
    return [positions[key] for key in branch_to(leaf, parents)]


def _message(said: Said, node: Node) -> BaseMessage:
    message = checked_message({"role": said.role, "content": said.text, CREATED_AT: iso(node.written)})
    message.id = None if node.id is None else checked_id(node.id, "its id")
    return message
